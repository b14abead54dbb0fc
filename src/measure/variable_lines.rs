//! Turning rows of the line table, which come by address, into the sets of lines of frames and variables.
//!
//! Each row is first given its bit in one of its frame's blocks of lines. The lines of a scope, and those at which a
//! variable is covered, are then only the bitwise or of the rows in some ranges of addresses.

use std::ops::Range;

use super::coverage::Coverage;
use crate::dwarf::{Body, Row, Variable, steps_over};
use crate::model::{LineBlock, LineMark, Span};

/// Where a row's line lies among the function's blocks.
#[derive(Clone, Copy)]
struct RowBit {
    address: u64,
    block: u32,
    /// The line's position in that block.
    position: u8,
    is_statement: bool,
}

impl RowBit {
    #[inline(always)]
    fn bit(self) -> u32 {
        1 << (self.position % 32)
    }

    #[inline(always)]
    fn statement_bit(self) -> u32 {
        u32::from(self.is_statement) << (self.position % 32)
    }
}

/// Refilled for each function.
#[derive(Default)]
pub struct LineSetBuilder {
    /// One for each row, frame after frame.
    rows: Vec<RowBit>,
    /// Where each frame's rows start, and where the last one's end.
    frame_starts: Vec<usize>,
    /// The blocks of each frame in order, frame after frame. Only those of the current scope have bits set.
    blocks: Vec<LineBlock>,
    /// The frame and scope of the last variable.
    current_scope: Option<(usize, Option<usize>)>,
    /// The rows of the current scope's frame.
    scope_rows: Range<usize>,
    /// The blocks in which the current scope has lines.
    scope_blocks: Range<usize>,
    /// The lines that were last returned.
    result: Vec<LineBlock>,
    /// The work done since this was last taken: each row visited, and a share for each block.
    pub work: u64,
}

impl LineSetBuilder {
    pub fn start_function(&mut self) {
        self.rows.clear();
        self.frame_starts.clear();
        self.frame_starts.push(0);
        self.blocks.clear();
        self.current_scope = None;
        self.scope_blocks = 0..0;
    }

    /// Takes the rows of the next frame, sorted by address, and returns its lines.
    pub fn add_frame(&mut self, rows: &[Row]) -> &[LineBlock] {
        let first_block = self.blocks.len();
        self.add_blocks_for(rows);
        let blocks = &mut self.blocks[first_block..];
        self.rows.extend(rows.iter().map(|row| {
            let index = index_of_block(blocks, row.line);
            let row = RowBit {
                address: row.address,
                block: (first_block + index) as u32,
                position: (row.line % LineBlock::LINES) as u8,
                is_statement: row.is_statement,
            };
            blocks[index].present |= row.bit();
            blocks[index].statement |= row.statement_bit();
            row
        }));
        self.frame_starts.push(self.rows.len());
        self.result.clear();
        for block in blocks.iter_mut().filter(|block| block.present != 0) {
            self.result.push(std::mem::replace(block, LineBlock::around(block.first_line)));
        }
        &self.result
    }

    /// Appends empty blocks, in order, that have a place for the line of each row.
    fn add_blocks_for(&mut self, rows: &[Row]) {
        let Some(least) = rows.iter().map(|row| row.line).min() else { return };
        let greatest = rows.iter().fold(least, |greatest, row| greatest.max(row.line));
        let numbers = least / LineBlock::LINES..=greatest / LineBlock::LINES;
        let block = |number: u32| LineBlock::around(number * LineBlock::LINES);
        if (numbers.end() - numbers.start()) as usize <= rows.len() {
            self.blocks.extend(numbers.map(block));
            return;
        }
        // The lines are far apart, so most blocks between them would stay empty.
        let mut numbers: Vec<u32> = rows.iter().map(|row| row.line / LineBlock::LINES).collect();
        numbers.sort_unstable();
        numbers.dedup();
        self.blocks.extend(numbers.into_iter().map(block));
    }

    /// The lines from `first_line` on of the variable that `coverage` has just read.
    #[inline]
    pub fn of_variable(
        &mut self,
        body: &Body<'_>,
        variable: &Variable<'_>,
        coverage: &Coverage<'_>,
        first_line: u32,
    ) -> &[LineBlock] {
        // The variables of one scope mostly come one after another.
        let scope = Some((variable.frame, variable.scope));
        if self.current_scope != scope {
            self.current_scope = scope;
            self.enter_scope(variable.frame, body.scope_of(variable));
        }
        let covered = coverage.ranges.iter().map(|range| range.span);
        if covered.clone().map(Span::length).sum::<u64>() == body.scope_bytes_of(variable) {
            self.fully_covered(first_line)
        } else {
            self.partly_covered(covered, first_line)
        }
    }

    /// Makes this scope of a frame the one of the variables that follow.
    fn enter_scope(&mut self, frame: usize, scope: &[Span]) {
        let frame_rows = self.frame_starts[frame]..self.frame_starts[frame + 1];
        for block in &mut self.blocks[self.scope_blocks.clone()] {
            *block = LineBlock::around(block.first_line);
        }
        let blocks = &mut self.blocks[..];
        let (mut first, mut end) = (u32::MAX, 0);
        self.work += each_row_in(&self.rows[frame_rows.clone()], scope.iter().copied(), |row| {
            let block = &mut blocks[row.block as usize];
            block.present |= row.bit();
            block.statement |= row.statement_bit();
            first = first.min(row.block);
            end = end.max(row.block + 1);
        });
        self.scope_rows = frame_rows;
        self.scope_blocks = first.min(end) as usize..end as usize;
    }

    /// The lines from `first_line` on of a variable that is covered throughout the current scope.
    fn fully_covered(&mut self, first_line: u32) -> &[LineBlock] {
        for block in &mut self.blocks[self.scope_blocks.clone()] {
            block.available = block.statement;
            block.available_at_any_row = block.present;
        }
        self.take_lines(first_line)
    }

    /// The lines from `first_line` on of a variable of the current scope. `covered` is sorted and within that scope.
    fn partly_covered(&mut self, covered: impl Iterator<Item = Span>, first_line: u32) -> &[LineBlock] {
        let blocks = &mut self.blocks[..];
        self.work += each_row_in(&self.rows[self.scope_rows.clone()], covered, |row| {
            let block = &mut blocks[row.block as usize];
            block.available |= row.statement_bit();
            block.available_at_any_row |= row.bit();
        });
        self.take_lines(first_line)
    }

    /// Copies out the current scope's blocks, and clears their availability for the next variable.
    fn take_lines(&mut self, first_line: u32) -> &[LineBlock] {
        self.result.clear();
        for block in &mut self.blocks[self.scope_blocks.clone()] {
            let lines_before = first_line.saturating_sub(block.first_line);
            let from_first_line = u32::MAX.checked_shl(lines_before).unwrap_or(0);
            if block.present & from_first_line != 0 {
                self.result.push(block.map(|mask| mask & from_first_line));
            }
            block.available = 0;
            block.available_at_any_row = 0;
        }
        self.work += steps_over(self.scope_blocks.len());
        &self.result
    }
}

/// Which of these sorted blocks has a place for the line.
#[inline(always)]
fn index_of_block(blocks: &[LineBlock], line: u32) -> usize {
    // This is right unless blocks were left out, which is rare.
    let index = ((line - blocks[0].first_line) / LineBlock::LINES) as usize;
    let first_line = LineBlock::around(line).first_line;
    if blocks.get(index).is_some_and(|block| block.first_line == first_line) {
        index
    } else {
        blocks.partition_point(|block| block.first_line < first_line)
    }
}

/// Visits the rows that lie in these sorted spans, and returns their number.
#[inline(always)]
fn each_row_in(mut rows: &[RowBit], spans: impl Iterator<Item = Span>, mut visit: impl FnMut(RowBit)) -> u64 {
    let mut visited = 0;
    for span in spans {
        if rows.first().is_some_and(|row| row.address < span.start) {
            rows = &rows[rows.partition_point(|row| row.address < span.start)..];
        }
        while let [row, rest @ ..] = rows
            && row.address < span.end
        {
            visit(*row);
            visited += 1;
            rows = rest;
        }
    }
    visited
}

/// What one row says about a variable's line.
#[inline]
pub fn mark_at_row(row: &Row, is_covered: bool) -> LineMark {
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
    use crate::model::LineSet;
    use crate::model::spans::{self, tests::any_span, tests::seeded};

    fn any_set() -> impl Strategy<Value = Vec<Span>> {
        prop::collection::vec(any_span(), 0..4).prop_map(|mut set| {
            spans::normalize(&mut set);
            set
        })
    }

    fn any_rows() -> impl Strategy<Value = Vec<Row>> {
        let line = prop_oneof![20 => 1..80u32, 1 => any::<u32>()];
        let row = |(address, line, is_statement)| Row { address, line, is_statement, ..Row::default() };
        prop::collection::vec((0..60u64, line, any::<bool>()).prop_map(row), 0..16).prop_map(|mut rows| {
            rows.sort_by_key(|row| row.address);
            rows
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn sets_are_those_of_a_mark_for_each_row(
            frames in prop::collection::vec((any_rows(), any_set(), any_set()), 0..4),
            first_line in 0..50u32,
        ) {
            let mut builder = LineSetBuilder::default();
            builder.start_function();
            for (rows, ..) in &frames {
                let expected: LineSet = rows.iter().map(|row| mark_at_row(row, false)).collect();
                prop_assert_eq!(builder.add_frame(rows), expected.blocks());
            }
            for (frame, (rows, scope, located)) in frames.iter().enumerate() {
                let expected = |located: &[Span]| -> LineSet {
                    let counted = rows.iter().filter(|row| spans::contains(scope, row.address) && row.line >= first_line);
                    counted.map(|row| mark_at_row(row, spans::contains(located, row.address))).collect()
                };
                let (everywhere, somewhere) = (expected(scope), expected(located));
                builder.enter_scope(frame, scope);
                prop_assert_eq!(builder.fully_covered(first_line), everywhere.blocks());
                let covered = spans::intersection(located, scope);
                prop_assert_eq!(builder.partly_covered(covered, first_line), somewhere.blocks());
            }
        }
    }
}
