//! Which frame of a function each row of the line table belongs to.
//!
//! An address is not enough: GCC writes a caller's row and its inlined callee's at the same one. Of the
//! frames at an address, a row goes to the one declared last before its line, in its file.

use std::sync::Arc;

use crate::dwarf::{Body, Row, Unit};
use crate::model::Span;

/// Refilled for each function.
#[derive(Default)]
pub struct FrameRows {
    /// Each row with its frame, by frame and then by address.
    owned: Vec<(usize, Row)>,
}

/// The index range of the rows in `span`, of rows sorted by address.
pub fn rows_in<T>(rows: &[T], address: impl Fn(&T) -> u64, span: Span) -> std::ops::Range<usize> {
    let first = rows.partition_point(|row| address(row) < span.start);
    first..first + rows[first..].partition_point(|row| address(row) < span.end)
}

impl FrameRows {
    /// `declared` gives the file and line of a frame's function. Returns the steps taken.
    pub fn read<'a>(
        &mut self,
        body: &Body<'_>,
        unit: &Unit<'_>,
        table: &[Row],
        declared: impl Fn(usize) -> (&'a Arc<str>, u32),
    ) -> u64 {
        const NOBODY: usize = usize::MAX;
        self.owned.clear();
        for &span in body.spans(0) {
            self.owned.extend(table[rows_in(table, |row| row.address, span)].iter().map(|&row| (NOBODY, row)));
        }
        let mut steps = 0;
        for (index, frame) in body.frames.iter().enumerate() {
            let (file, first_line) = declared(index);
            let mut last_file = None;
            for &span in body.spans(frame.scope) {
                let range = rows_in(&self.owned, |owned| owned.1.address, span);
                steps += range.len() as u64;
                for (owner, row) in self.owned[range].iter_mut().filter(|owned| owned.1.line >= first_line.max(1)) {
                    let is_own_file = match last_file {
                        Some((number, is_own)) if number == row.file => is_own,
                        _ => last_file.insert((row.file, unit.file_path(row.file.into()) == Some(file))).1,
                    };
                    if is_own_file && (*owner == NOBODY || declared(*owner).1 <= first_line) {
                        *owner = index;
                    }
                }
            }
        }
        self.owned.retain(|owned| owned.0 != NOBODY);
        self.owned.sort_by_key(|owned| owned.0);
        steps
    }

    /// How many rows `within` would give.
    pub fn count_within(&self, frame: usize, scope: &[Span]) -> usize {
        let own = self.of_frame(frame);
        scope.iter().map(|&span| rows_in(own, |owned| owned.1.address, span).len()).sum()
    }

    fn of_frame(&self, frame: usize) -> &[(usize, Row)] {
        &self.owned[rows_in(&self.owned, |owned| owned.0 as u64, Span::sized(frame as u64, 1))]
    }

    pub fn clear(&mut self) {
        self.owned.clear();
    }

    pub fn owner(&self, row: Row) -> Option<usize> {
        let is_it = |it: &Row| (it.address, it.file, it.line) == (row.address, row.file, row.line);
        self.owned.iter().find(|owned| is_it(&owned.1)).map(|owned| owned.0)
    }

    pub fn all(&self) -> &[(usize, Row)] {
        &self.owned
    }

    /// The frame's rows that fall in `scope`, by address.
    pub fn within<'a>(&'a self, frame: usize, scope: &'a [Span]) -> impl Iterator<Item = Row> + 'a {
        let own = self.of_frame(frame);
        scope.iter().flat_map(move |&span| own[rows_in(own, |owned| owned.1.address, span)].iter().map(|owned| owned.1))
    }
}
