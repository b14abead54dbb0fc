//! Which frame of a function each row of the line table belongs to.
//!
//! An address is not enough: GCC writes a caller's row and its inlined callee's at the same one. Of the
//! frames at an address, a row goes to the one declared last before its line, in its file.

use std::ops::Range;
use std::sync::Arc;

use crate::dwarf::{Body, Row, Unit};
use crate::model::Span;

const NOBODY: u32 = u32::MAX;

/// The best frame for a row so far.
#[derive(Clone, Copy)]
struct Owner {
    frame: u32,
    declared_at: u32,
}

/// Refilled for each function.
#[derive(Default)]
pub struct FrameRows {
    /// By frame, and then by address.
    rows: Vec<Row>,
    /// Where each frame's rows start, and where the last one's end.
    starts: Vec<usize>,
    /// All rows of the function by address, and an owner for each.
    unsorted: Vec<Row>,
    owners: Vec<Owner>,
}

/// The index range of the rows in `span`, of rows sorted by address.
#[inline]
pub fn rows_in<T>(rows: &[T], address: impl Fn(&T) -> u64, span: Span) -> Range<usize> {
    let first = rows.partition_point(|row| address(row) < span.start);
    first..first + rows[first..].partition_point(|row| address(row) < span.end)
}

impl FrameRows {
    /// `declared` gives the file and line of a frame's function. Returns the number of rows visited.
    pub fn read<'a>(
        &mut self,
        body: &Body<'_>,
        unit: &Unit<'_>,
        table: &[Row],
        declared: impl Fn(usize) -> (&'a Arc<str>, u32),
    ) -> usize {
        self.unsorted.clear();
        for &span in body.spans(0) {
            self.unsorted.extend_from_slice(&table[rows_in(table, |row| row.address, span)]);
        }
        self.owners.clear();
        self.owners.resize(self.unsorted.len(), Owner { frame: NOBODY, declared_at: 0 });
        let mut visited = 0;
        for (index, frame) in body.frames.iter().enumerate() {
            let (file, declared_at) = declared(index);
            let is_own =
                |number: u32| unit.file_path(number.into()).is_some_and(|it| Arc::ptr_eq(it, file) || it == file);
            let mut last_file = None;
            for &span in body.spans(frame.scope) {
                let first = self.unsorted.partition_point(|row| row.address < span.start);
                let rows = self.unsorted[first..].iter().take_while(|row| row.address < span.end);
                for (row, owner) in rows.zip(&mut self.owners[first..]) {
                    visited += 1;
                    let is_own_file = match last_file {
                        Some((number, is_own)) if number == row.file => is_own,
                        _ => last_file.insert((row.file, is_own(row.file))).1,
                    };
                    if is_own_file && row.line >= declared_at.max(1) && owner.declared_at <= declared_at {
                        *owner = Owner { frame: index as u32, declared_at };
                    }
                }
            }
        }
        self.sort_by_frame(body.frames.len());
        visited
    }

    /// A counting sort. Each frame's place is filled from its end, which leaves `starts` at the starts.
    fn sort_by_frame(&mut self, frames: usize) {
        self.starts.clear();
        self.starts.resize(frames + 1, 0);
        let owned = self.unsorted.iter().zip(&self.owners).filter(|(_, owner)| owner.frame != NOBODY);
        owned.clone().for_each(|(_, owner)| self.starts[owner.frame as usize] += 1);
        (0..frames).for_each(|frame| self.starts[frame + 1] += self.starts[frame]);
        self.rows.resize(self.starts[frames], Row::default());
        for (row, owner) in owned.rev() {
            let start = &mut self.starts[owner.frame as usize];
            *start -= 1;
            self.rows[*start] = *row;
        }
    }

    /// How many rows `within` would give.
    pub fn count_within(&self, frame: usize, scope: &[Span]) -> usize {
        let own = &self.rows[self.of_frame(frame)];
        scope.iter().map(|&span| rows_in(own, |row| row.address, span).len()).sum()
    }

    /// Where a frame's rows lie in `all`.
    #[inline]
    pub fn of_frame(&self, frame: usize) -> Range<usize> {
        self.starts[frame]..self.starts[frame + 1]
    }

    /// Leaves every frame without rows.
    pub fn clear(&mut self) {
        self.rows.clear();
        self.starts.fill(0);
    }

    pub fn owner(&self, row: Row) -> Option<usize> {
        let is_it = |it: &Row| (it.address, it.file, it.line) == (row.address, row.file, row.line);
        let index = self.rows.iter().position(is_it)?;
        Some(self.starts.partition_point(|&start| start <= index) - 1)
    }

    pub fn all(&self) -> &[Row] {
        &self.rows
    }

    /// The frame's rows that fall in `scope`, by address.
    pub fn within<'a>(&'a self, frame: usize, scope: &'a [Span]) -> impl Iterator<Item = Row> + 'a {
        let own = &self.rows[self.of_frame(frame)];
        scope.iter().flat_map(move |&span| own[rows_in(own, |row| row.address, span)].iter().copied())
    }
}
