//! What a debugger sees at an address of one function: the inline frames, the line of each, and the variables in
//! scope. `explain`, `audit` and `verify` all ask here, so they name the same line for the same address.
//!
//! The rule for the line is gdb's. Rows with line 0 are ignored, so code that has no line of its own continues the
//! line before it. Of several rows at one address, the last statement wins, or the last row if none is a statement.

use std::sync::Arc;

use super::{Body, Entry, Row, Unit};
use crate::model::{IntervalTree, paths};

#[derive(Clone, Copy)]
pub struct SourceLine<'p> {
    pub file: &'p Arc<str>,
    pub line: u32,
}

impl std::fmt::Display for SourceLine<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}", paths::file_name(self.file), self.line)
    }
}

/// One entry of a backtrace: the function itself, or an instance inlined into it.
#[derive(Clone, Copy)]
pub struct FrameAtAddress<'p> {
    /// An index into the body's frames.
    pub frame: usize,
    /// None if the debug info names no file.
    pub file: Option<&'p Arc<str>>,
    /// The line that is running, or the line that calls the frame inside this one. It is 0 if it is not known.
    pub line: u32,
}

impl<'p> FrameAtAddress<'p> {
    fn source_line(&self) -> Option<SourceLine<'p>> {
        Some(SourceLine { file: self.file?, line: self.line })
    }
}

/// Frames, scopes and variables are named by their indices in the [`Body`] that the view was made from.
pub struct DebuggerView<'p> {
    unit: &'p Unit<'p>,
    /// The rows that describe the function's code, by address.
    rows: Vec<Row>,
    /// Each frame's entry, and the frame that it is inlined into.
    frames: Vec<(Entry<'p>, Option<usize>)>,
    frame_of_scope: Vec<usize>,
    scopes_by_address: IntervalTree<u64, usize>,
    /// Pairs of a scope and a variable that it declares, sorted.
    variables_by_scope: Vec<(usize, usize)>,
}

impl<'p> DebuggerView<'p> {
    /// `line_table` holds the rows of the function's unit, by address.
    pub fn new(body: &Body<'p>, line_table: &[Row]) -> Self {
        let mut rows = Vec::new();
        // The rows before this index have been dealt with. One row can cover the starts of two spans.
        let mut copied_to = 0;
        for span in body.spans(0) {
            // The row that covers the span's first byte may start before the span.
            let covering_address = last_rows_at(line_table, span.start).first().map_or(span.start, |row| row.address);
            let first = line_table.partition_point(|row| row.address < covering_address);
            let end = line_table.partition_point(|row| row.address < span.end);
            rows.extend_from_slice(&line_table[first.max(copied_to)..end]);
            copied_to = end;
        }
        let ranges_of = |scope: usize| body.spans(scope).iter().map(move |span| (span.start..span.end, scope));
        let mut variables_by_scope: Vec<(usize, usize)> =
            body.variables.iter().enumerate().filter_map(|(index, variable)| Some((variable.scope?, index))).collect();
        variables_by_scope.sort();
        Self {
            unit: body.frames[0].entry.unit,
            rows,
            frames: body.frames.iter().map(|frame| (frame.entry, frame.parent)).collect(),
            frame_of_scope: body.scopes.iter().map(|scope| scope.frame).collect(),
            scopes_by_address: (0..body.scopes.len()).flat_map(ranges_of).collect(),
            variables_by_scope,
        }
    }

    /// The rows that cover this address. They all start at one address, where GCC writes a row for each statement
    /// that has no code of its own.
    pub fn rows_at(&self, address: u64) -> &[Row] {
        last_rows_at(&self.rows, address)
    }

    fn row_at(&self, address: u64) -> Option<Row> {
        row_shown_at(&self.rows, address)
    }

    /// The line of the innermost frame.
    pub fn line_at(&self, address: u64) -> Option<SourceLine<'p>> {
        let row = self.row_at(address)?;
        Some(SourceLine { file: self.unit.file_path(row.file.into())?, line: row.line })
    }

    /// The line at which one frame stands: that of the call, if the address is in code inlined into the frame.
    pub fn line_of_frame(&self, frame: usize, address: u64) -> Option<SourceLine<'p>> {
        let is_inlined_into_frame = |&inner: &usize| self.frames[inner].1 == Some(frame);
        let frames_here = self.scopes_at(address).map(|scope| self.frame_of_scope[scope]);
        match frames_here.filter(is_inlined_into_frame).max() {
            Some(callee) => self.caller_of(callee)?.source_line(),
            None => self.line_at(address),
        }
    }

    /// The frames at this address, innermost first.
    pub fn frames_at(&self, address: u64) -> Vec<FrameAtAddress<'p>> {
        let innermost = self.frame_of_scope[self.innermost_scope(address, None)];
        self.frames_from(innermost, self.row_at(address))
    }

    /// The frame `innermost`, standing at `row`, and then the frames that it is inlined into.
    pub fn frames_from(&self, innermost: usize, row: Option<Row>) -> Vec<FrameAtAddress<'p>> {
        let file = row.and_then(|row| self.unit.file_path(row.file.into()));
        let first = FrameAtAddress { frame: innermost, file, line: row.map_or(0, |row| row.line) };
        std::iter::successors(Some(first), |callee| self.caller_of(callee.frame)).collect()
    }

    fn caller_of(&self, callee: usize) -> Option<FrameAtAddress<'p>> {
        let (entry, parent) = self.frames[callee];
        let (file, line) = entry.call_place();
        Some(FrameAtAddress { frame: parent?, file, line })
    }

    fn scopes_at(&self, address: u64) -> impl Iterator<Item = usize> {
        let found = self.scopes_by_address.overlapping(&(address..address.saturating_add(1)));
        found.into_iter().map(|(_, &scope)| scope)
    }

    /// The innermost scope that holds this address, among the scopes of `frame` if one is given.
    pub fn innermost_scope(&self, address: u64, frame: Option<usize>) -> usize {
        let is_candidate = |&scope: &usize| frame.is_none_or(|frame| frame == self.frame_of_scope[scope]);
        // Scopes are numbered in file order, so a scope comes after all that enclose it.
        self.scopes_at(address).filter(is_candidate).max().unwrap_or(0)
    }

    /// The frame's variables that are in scope at this address, in the body's order.
    pub fn variables_at(&self, frame: usize, address: u64) -> Vec<usize> {
        let mut variables = Vec::new();
        for scope in self.scopes_at(address).filter(|&scope| self.frame_of_scope[scope] == frame) {
            let first = self.variables_by_scope.partition_point(|&(other, _)| other < scope);
            let declared = self.variables_by_scope[first..].iter().take_while(|&&(other, _)| other == scope);
            variables.extend(declared.map(|&(_, variable)| variable));
        }
        variables.sort_unstable();
        variables
    }
}

/// The row whose line a debugger shows at this address.
fn row_shown_at(rows: &[Row], address: u64) -> Option<Row> {
    /// Bounds the search in a file that has nothing but rows with line 0.
    const MAX_ROWS_SKIPPED: usize = 256;
    let before = &rows[..rows.partition_point(|row| row.address <= address)];
    let last = before.iter().rev().take(MAX_ROWS_SKIPPED).find(|row| row.line > 0)?;
    let last_statement = last_rows_at(before, last.address).iter().rfind(|row| row.is_statement && row.line > 0);
    Some(*last_statement.unwrap_or(last))
}

/// The rows at the highest address that is not above this one.
fn last_rows_at(rows: &[Row], address: u64) -> &[Row] {
    let before = &rows[..rows.partition_point(|row| row.address <= address)];
    let Some(last) = before.last() else { return &[] };
    &before[before.partition_point(|row| row.address < last.address)..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_statement_at_an_address_wins_and_line_0_continues_the_line_before() {
        let row = |address, line, is_statement| Row { address, line, is_statement, ..Row::default() };
        let rows = [
            row(8, 1, true),
            row(8, 2, true),
            row(8, 3, false),
            row(16, 0, false),
            row(24, 4, false),
            row(24, 5, false),
        ];
        let line_at = |address| row_shown_at(&rows, address).map(|row| row.line);
        assert_eq!([7, 8, 15, 16, 24].map(line_at), [None, Some(2), Some(2), Some(2), Some(5)]);
    }
}
