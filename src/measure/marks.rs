//! Turning rows, which come by address, into marks, which go by line.
//!
//! Each variable has a mark for each of its lines, so this is a large part of a diff's work. A frame's lines are
//! therefore sorted once, and each row keeps the position of its own. A variable's rows then only set flags there.

use std::ops::Range;

use crate::dwarf::{Row, steps_over};
use crate::model::{Copies, LineMark, Span};

/// Beside a mark's own flags, which may all be clear.
const IN_SCOPE: u8 = 0x80;

/// What a row gives to the mark of its line.
#[derive(Clone, Copy, Default)]
struct Contribution {
    address: u64,
    /// An index into the function's lines.
    line: u32,
    if_in_scope: u8,
    if_covered: u8,
}

/// Refilled for each function.
#[derive(Default)]
pub struct Marks {
    /// One for each row, frame after frame.
    rows: Vec<Contribution>,
    /// The lines of each frame in order, frame after frame.
    lines: Vec<LineMark>,
    /// For each of `lines`. All are zero between calls.
    flags: Vec<u8>,
    /// The marks of one instance, by line.
    list: Vec<LineMark>,
    /// Kept for their room.
    order: Vec<u64>,
    merged: Vec<LineMark>,
}

impl Marks {
    pub fn start_function(&mut self) {
        self.rows.clear();
        self.lines.clear();
    }

    /// Takes the rows of the next frame, by address, and leaves the frame's own marks to be added.
    pub fn fill_for_frame(&mut self, rows: &[Row]) {
        let (first_row, first_line) = (self.rows.len(), self.lines.len());
        self.rows.extend(rows.iter().map(|row| Contribution {
            address: row.address,
            line: 0,
            if_in_scope: IN_SCOPE | at_row(row, false).flags,
            if_covered: at_row(row, true).flags,
        }));
        self.order.clear();
        self.order.extend((0..).zip(rows).map(|(index, row)| u64::from(row.line) << 32 | index));
        self.order.sort_unstable();
        for same_line in self.order.chunk_by(|a, b| a >> 32 == b >> 32) {
            let mut mark = LineMark::new((same_line[0] >> 32) as u32, 0);
            for &key in same_line {
                let row = &mut self.rows[first_row + key as u32 as usize];
                row.line = self.lines.len() as u32;
                mark.flags |= row.if_in_scope & LineMark::STATEMENT;
            }
            self.lines.push(mark);
        }
        self.flags.resize(self.flags.len().max(self.lines.len()), 0);
        self.list.clear();
        self.list.extend_from_slice(&self.lines[first_line..]);
    }

    /// Makes a variable's marks from `first_line` on, given where its frame's rows lie among the function's.
    /// `covered` is sorted and within `scope`. Returns the number of rows and lines that it took.
    pub fn fill_for_variable(
        &mut self,
        rows: Range<usize>,
        scope: &[Span],
        covered: impl Iterator<Item = Span>,
        first_line: u32,
    ) -> u64 {
        let (rows, flags) = (&self.rows[rows], &mut self.flags[..]);
        let (mut first, mut end, mut work) = (u32::MAX, 0, 0);
        each_in(rows, scope.iter().copied(), |row| {
            flags[row.line as usize] |= row.if_in_scope;
            (first, end, work) = (first.min(row.line), end.max(row.line + 1), work + 1);
        });
        each_in(rows, covered, |row| flags[row.line as usize] |= row.if_covered);
        self.list.clear();
        let touched = first.min(end) as usize..end as usize;
        for (line, flags) in self.lines[touched.clone()].iter().zip(&mut flags[touched.clone()]) {
            if let flags @ IN_SCOPE.. = std::mem::take(flags)
                && line.line >= first_line
            {
                self.list.push(one_copy(LineMark::new(line.line, flags - IN_SCOPE)));
            }
        }
        work + steps_over(touched.len())
    }

    /// Takes a variable's mark at each row, in any order. Unlike the others, these may hold more than flags.
    pub fn fill_from(&mut self, rows: impl Iterator<Item = LineMark>) {
        self.list.clear();
        self.list.extend(rows);
        LineMark::unite(&mut self.list);
        self.list.iter_mut().for_each(|mark| *mark = one_copy(*mark));
    }

    pub fn list(&self) -> &[LineMark] {
        &self.list
    }

    /// Adds the marks to those of earlier instances. Most bring no line that those lack.
    pub fn add_to(&mut self, known: &mut Vec<LineMark>) {
        if known.is_empty() {
            return *known = self.list.clone();
        }
        let mut next = 0;
        self.list.retain(|mark| {
            let index = LineMark::find_from(known, &mut next, mark.line);
            index.map(|index| known[index].absorb(*mark)).is_none()
        });
        if !self.list.is_empty() {
            self.merged.clear();
            let mut rest = &known[..];
            for mark in &self.list {
                let (before, after) = rest.split_at(rest.iter().take_while(|it| it.line < mark.line).count());
                self.merged.extend(before.iter().chain([mark]));
                rest = after;
            }
            *known = [&self.merged, rest].concat();
        }
    }
}

#[inline]
fn one_copy(mark: LineMark) -> LineMark {
    LineMark { copies: Copies::one(mark.is_available()), ..mark }
}

/// Visits the rows that lie in these sorted spans.
#[inline(always)]
fn each_in(mut rows: &[Contribution], spans: impl Iterator<Item = Span>, mut visit: impl FnMut(&Contribution)) {
    for span in spans {
        if rows.first().is_some_and(|row| row.address < span.start) {
            rows = &rows[rows.partition_point(|row| row.address < span.start)..];
        }
        while let [row, rest @ ..] = rows
            && row.address < span.end
        {
            visit(row);
            rows = rest;
        }
    }
}

/// The mark that one row gives a variable.
#[inline]
pub fn at_row(row: &Row, is_covered: bool) -> LineMark {
    let flags = match (row.is_statement, is_covered) {
        (true, true) => LineMark::STATEMENT | LineMark::AVAILABLE | LineMark::AVAILABLE_AT_ANY_ROW,
        (true, false) => LineMark::STATEMENT,
        (false, true) => LineMark::AVAILABLE_AT_ANY_ROW,
        (false, false) => 0,
    };
    LineMark::new(row.line, flags)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::spans::{self, tests::any_span, tests::seeded};

    fn any_set() -> impl Strategy<Value = Vec<Span>> {
        prop::collection::vec(any_span(), 0..4).prop_map(|mut set| {
            spans::normalize(&mut set);
            set
        })
    }

    fn any_rows() -> impl Strategy<Value = Vec<Row>> {
        let row = |(address, line, is_statement)| Row { address, line, is_statement, ..Row::default() };
        prop::collection::vec((0..60u64, 1..12u32, any::<bool>()).prop_map(row), 0..16).prop_map(|mut rows| {
            rows.sort_by_key(|row| row.address);
            rows
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn instances_add_up_as_a_mark_for_each_of_their_rows_would(
            instances in prop::collection::vec((any_rows(), any_set(), any_set()), 0..4),
            first_line in 0..4u32,
        ) {
            let (mut marks, mut known, mut expected, mut first_row) = (Marks::default(), Vec::new(), Vec::new(), 0);
            for (rows, scope, located) in instances {
                let counted = rows.iter().filter(|row| spans::contains(&scope, row.address) && row.line >= first_line);
                marks.fill_from(counted.map(|row| at_row(row, spans::contains(&located, row.address))));
                expected.extend_from_slice(marks.list());

                marks.fill_for_frame(&rows);
                let own = first_row..first_row + rows.len();
                first_row = own.end;
                marks.fill_for_variable(own, &scope, spans::intersection(&located, &scope), first_line);
                marks.add_to(&mut known);
            }
            LineMark::unite(&mut expected);
            prop_assert_eq!(known, expected);
        }
    }
}
