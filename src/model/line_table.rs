//! The figures of a build's line tables.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{LineSet, add};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LineTable {
    pub rows: u64,
    pub statement_rows: u64,
    pub bytes: u64,
    pub line_zero_bytes: u64,
    /// The lines of each file that have a row, and which of them have a statement row.
    pub lines: FxHashMap<Arc<str>, LineSet>,
    /// Statement rows of an earlier line than the statement before, in the same function and file. None if stepping
    /// was not measured, as in a version 1 snapshot. `lines` then does not say which lines are statements either.
    pub backward_steps: Option<u64>,
}

impl LineTable {
    pub fn distinct_lines(&self) -> u64 {
        self.lines.values().map(|lines| lines.len() as u64).sum()
    }

    /// The lines that have a statement row, and so can take a breakpoint.
    pub fn breakpoint_lines(&self) -> Option<u64> {
        self.backward_steps?;
        let blocks = self.lines.values().flat_map(LineSet::blocks);
        Some(blocks.map(|block| u64::from(block.statement.count_ones())).sum())
    }

    pub fn absorb(&mut self, other: Self) {
        // If any part that has rows lacks this count, the total is unknown.
        self.backward_steps = match (self.backward_steps, other.backward_steps) {
            (Some(own), Some(others)) => Some(own.saturating_add(others)),
            (Some(own), None) if other.rows == 0 => Some(own),
            (None, Some(others)) if self.rows == 0 => Some(others),
            _ => None,
        };
        add(&mut self.rows, other.rows);
        add(&mut self.statement_rows, other.statement_rows);
        add(&mut self.bytes, other.bytes);
        add(&mut self.line_zero_bytes, other.line_zero_bytes);
        for (file, lines) in other.lines {
            self.lines.entry(file).or_default().absorb(lines);
        }
    }
}
