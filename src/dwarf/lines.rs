//! A unit's line table, one sequence of rows at a time.

use super::{Damage, Unit};
use crate::model::Span;

#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub address: u64,
    pub file: u32,
    /// 0 for code that belongs to no line.
    pub line: u32,
    pub is_statement: bool,
}

impl Unit<'_> {
    /// Calls `visit` with the addresses and rows of each sequence.
    pub fn each_sequence(&self, mut visit: impl FnMut(Span, &[Row])) -> Result<(), Damage> {
        let Some(program) = self.line_program() else { return Ok(()) };
        let read = || -> gimli::Result<()> {
            let mut table = program?.rows();
            let mut rows: Vec<Row> = Vec::new();
            while let Some((_, row)) = table.next_row()? {
                if !row.end_sequence() {
                    let line = row.line().map_or(0, |line| line.get() as u32);
                    rows.push(Row {
                        address: row.address(),
                        file: row.file_index() as u32,
                        line,
                        is_statement: row.is_stmt(),
                    });
                } else if let Some(first) = rows.first() {
                    visit(Span { start: first.address, end: row.address() }, &rows);
                    rows.clear();
                }
            }
            Ok(())
        };
        read().map_err(|cause| Damage::new(format_args!("its line table is unreadable ({})", Damage::from(cause))))
    }
}
