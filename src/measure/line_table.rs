//! The figures of a unit's line table, over the code that the unit really supplies.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::UnitPlan;
use crate::dwarf::{Damage, Program, Row};
use crate::model::{LineTable, Oddities, Span, add};

const RECENT_LINES: usize = 2048;

/// Where a unit's functions start, and where they end.
type Edges = OnceCell<(FxHashSet<u64>, FxHashSet<u64>)>;

#[derive(Default)]
pub struct UnitLines {
    pub figures: LineTable,
    /// By address. Only kept on request.
    pub rows: Vec<Row>,
    pub oddities: Oddities,
}

pub fn read(program: &Program<'_>, plan: &UnitPlan, keep_rows: bool) -> Result<UnitLines, Damage> {
    let unit = program.unit(plan.unit);
    let mut lines = UnitLines::default();
    let mut starts = FxHashSet::default();
    // Drops most repeats at less cost than a set. The rest go when the build is merged.
    let mut recent = [(0, 0); RECENT_LINES];
    let mut by_file: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    let (mut steps, edges) = (0, Edges::new());
    unit.each_sequence(|span, rows| {
        steps += rows.len() as u64;
        if !is_supplied(program, plan, &edges, span) || !starts.insert(span.start) {
            return;
        }
        let figures = &mut lines.figures;
        figures.rows += rows.len() as u64;
        add(&mut figures.bytes, span.length());
        for (index, row) in rows.iter().enumerate() {
            figures.statement_rows += u64::from(row.is_statement);
            if row.line == 0 {
                let end = rows.get(index + 1).map_or(span.end, |next| next.address);
                add(&mut figures.line_zero_bytes, end.saturating_sub(row.address));
                continue;
            }
            let slot = row.file.wrapping_mul(1021).wrapping_add(row.line) as usize % RECENT_LINES;
            if std::mem::replace(&mut recent[slot], (row.file, row.line)) != (row.file, row.line) {
                by_file.entry(row.file).or_default().push(row.line);
            }
        }
        if keep_rows {
            lines.rows.extend_from_slice(rows);
        }
    })?;
    program.spend(steps)?;

    for (file, numbers) in by_file {
        match unit.file_path(file.into()) {
            Some(path) => lines.figures.lines.entry(path.clone()).or_default().extend(numbers),
            None => lines.oddities.bad_file_indices += 1,
        }
    }
    lines.rows.sort_by_key(|row| row.address);
    Ok(lines)
}

/// Sequences of discarded and folded functions stay in the table, at a tombstone or at the kept copy's address.
fn is_supplied(program: &Program<'_>, plan: &UnitPlan, edges: &Edges, span: Span) -> bool {
    let code = &program.image.code;
    if span.start == 0 && code.at_zero.is_some() || plan.false_starts.contains(&span.start) {
        // The real sequence starts and ends where functions of this unit do.
        let (starts, ends) =
            edges.get_or_init(|| plan.functions.iter().map(|it| (it.first.start, it.first.end)).unzip());
        return starts.contains(&span.start) && ends.contains(&span.end);
    }
    !span.is_empty() && code.contains(span.start) && !plan.foreign_starts.contains(&span.start)
}
