//! A unit's line table, one sequence of rows at a time.

use std::sync::Arc;

use super::line_program::{self, Step};
use super::{Damage, Program, Row, Unit, highest_address};
use crate::model::Span;

const MAX_ROWS_RESERVED: usize = 1 << 15;

/// An address at which the line table switches to another file. The file is None at the end of a sequence.
pub struct FileChange {
    address: u64,
    file: Option<u32>,
}

impl Program<'_> {
    /// The file that the unit's line table gives for the code at an address.
    pub fn file_at<'u>(&self, unit: &'u Unit<'_>, address: u64) -> Option<&'u Arc<str>> {
        let changes = unit.file_changes.get_or_init(|| {
            let mut changes = Vec::new();
            // Damage is reported by the walk that measures the table.
            let _ = unit.each_sequence(|span, rows| {
                if self.image.code.contains(span.start) {
                    let runs = rows.chunk_by(|a, b| a.file == b.file);
                    changes.extend(runs.map(|run| FileChange { address: run[0].address, file: Some(run[0].file) }));
                    changes.push(FileChange { address: span.end, file: None });
                }
            });
            // Where one sequence ends and another starts at the same address, the start must come last.
            changes.sort_by_key(|change| (change.address, change.file.is_some()));
            changes
        });
        let change = changes[..changes.partition_point(|change| change.address <= address)].last()?;
        unit.file_path(change.file?.into())
    }
}

impl Unit<'_> {
    /// Calls `visit` with the addresses and rows of each sequence.
    pub fn each_sequence(&self, mut visit: impl FnMut(Span, &[Row])) -> Result<(), Damage> {
        let keep_none = |span, rows: &[Row]| {
            visit(span, rows);
            false
        };
        self.collect_sequences(keep_none).map(drop)
    }

    /// As `each_sequence`, and returns the rows of the sequences for which `keep` returns true, in the table's order.
    pub fn collect_sequences(&self, keep: impl FnMut(Span, &[Row]) -> bool) -> Result<Vec<Row>, Damage> {
        self.read_sequences(keep).map_err(|cause| Damage::new(format_args!("its line table is unreadable ({cause})")))
    }

    fn read_sequences(&self, mut keep: impl FnMut(Span, &[Row]) -> bool) -> Result<Vec<Row>, Damage> {
        let Some(program) = self.line_program().transpose()? else { return Ok(Vec::new()) };
        let header = program.header();
        self.learn_files(header);
        let least_tombstone = highest_address(header.address_size()) - 1;
        // A row takes three or four bytes of the program.
        let mut rows: Vec<Row> = Vec::with_capacity(MAX_ROWS_RESERVED.min(header.raw_program_buf().len() / 3));
        // The rows before this index are those of earlier sequences that were kept.
        let mut sequence_start = 0;
        // This is set while the rows belong to discarded code. It is the address at which the live rows stopped.
        let mut live_end: Option<u64> = None;
        let mut is_sorted = true;
        line_program::run(header, |step| match step {
            Step::Row(row) if live_end.is_none() => rows.push(row),
            Step::Jump { from, to } => {
                // Addresses only rise within a sequence. So a lower one stands for discarded code: it is the 0 that
                // most linkers write, or the bare addend that gold leaves.
                let reached = live_end.unwrap_or(from);
                let is_discarded = to < reached || to >= least_tombstone;
                live_end = is_discarded.then_some(reached);
            }
            Step::End(end) => {
                let step = u64::from(header.minimum_instruction_length());
                let end = live_end.take().map_or(end, |reached| reached.saturating_add(step));
                let sequence = &rows[sequence_start..];
                is_sorted &= sequence.is_sorted_by_key(|row| row.address);
                is_sorted &= sequence.last().is_none_or(|last| last.address <= end);
                if is_sorted
                    && let Some(first) = sequence.first()
                    && keep(Span { start: first.address, end }, sequence)
                {
                    sequence_start = rows.len();
                }
                rows.truncate(sequence_start);
            }
            Step::Row(_) | Step::File(..) => {}
        })?;
        // A last sequence that has no end is dropped.
        rows.truncate(sequence_start);
        if is_sorted { Ok(rows) } else { Err(Damage::new("its addresses overflow")) }
    }
}
