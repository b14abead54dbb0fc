//! The source lines of a function, a variable or a file, as bit sets.
//!
//! A large build has millions of pairs of a variable and a line. Each takes four bits here, so merging copies and
//! comparing builds work on 32 lines at a time. Blocks start at multiples of 32, which lines up any two sets, and
//! a block without lines is left out, so a `#line` directive that jumps far costs nothing.

use smallvec::SmallVec;

use super::{Cause, Copies, LineMark, MissingCopy, Need};

/// 32 lines in a row. Bit N of each mask stands for line `first_line + N`.
///
/// The masks after `present` are the flags of [`LineMark`], and have no bit that `present` lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LineBlock {
    pub first_line: u32,
    pub present: u32,
    pub statement: u32,
    pub available: u32,
    pub available_at_any_row: u32,
}

impl LineBlock {
    pub const LINES: u32 = u32::BITS;

    /// An empty block in which this line has a place.
    #[inline]
    pub fn around(line: u32) -> Self {
        Self { first_line: line - line % Self::LINES, ..Self::default() }
    }

    /// The bit that stands for a line in the block around it.
    #[inline]
    pub fn bit_of(line: u32) -> u32 {
        1 << (line % Self::LINES)
    }

    #[inline]
    pub fn insert(&mut self, line: u32, flags: u8) {
        let bit = Self::bit_of(line);
        let bit_if = |flag: u8| if flags & flag != 0 { bit } else { 0 };
        self.present |= bit;
        self.statement |= bit_if(LineMark::STATEMENT);
        self.available |= bit_if(LineMark::AVAILABLE);
        self.available_at_any_row |= bit_if(LineMark::AVAILABLE_AT_ANY_ROW);
    }

    /// Its line numbers, in order.
    #[inline]
    pub fn lines(&self) -> impl Iterator<Item = u32> + use<> {
        let (first_line, mut remaining) = (self.first_line, self.present);
        std::iter::from_fn(move || {
            if remaining == 0 {
                return None;
            }
            let position = remaining.trailing_zeros();
            remaining ^= 1 << position;
            Some(first_line + position)
        })
    }

    /// The block with each of its masks changed in the same way.
    #[inline]
    pub fn map(self, change: impl Fn(u32) -> u32) -> Self {
        Self {
            first_line: self.first_line,
            present: change(self.present),
            statement: change(self.statement),
            available: change(self.available),
            available_at_any_row: change(self.available_at_any_row),
        }
    }

    #[inline]
    pub fn add(&mut self, other: &Self) {
        self.present |= other.present;
        self.statement |= other.statement;
        self.available |= other.available;
        self.available_at_any_row |= other.available_at_any_row;
    }

    #[inline]
    fn flags_at(&self, line: u32) -> u8 {
        let flag_if = |mask: u32, flag: u8| if mask & Self::bit_of(line) != 0 { flag } else { 0 };
        flag_if(self.statement, LineMark::STATEMENT)
            | flag_if(self.available, LineMark::AVAILABLE)
            | flag_if(self.available_at_any_row, LineMark::AVAILABLE_AT_ANY_ROW)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LineSet {
    /// In order, and none is empty.
    blocks: SmallVec<[LineBlock; 2]>,
    /// None if no line has a need, a cause or a count of copies, as in a plain diff of optimised builds.
    details: Option<Box<Details>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Details {
    /// One for each line of the set, in order.
    by_line: Vec<LineDetail>,
    missing_copies: Vec<MissingCopy>,
}

/// The part of a [`LineMark`] that does not fit in a bit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct LineDetail {
    need: Option<Need>,
    cause: Option<Cause>,
    copies: Copies,
}

impl LineDetail {
    fn of(mark: LineMark) -> Self {
        Self { need: mark.need, cause: mark.cause, copies: mark.copies }
    }

    fn mark(self, line: u32, flags: u8) -> LineMark {
        LineMark { line, flags, need: self.need, cause: self.cause, copies: self.copies }
    }
}

impl LineSet {
    pub fn is_empty(&self) -> bool {
        self.blocks.is_empty()
    }

    pub fn len(&self) -> usize {
        count_lines(&self.blocks)
    }

    pub fn blocks(&self) -> &[LineBlock] {
        &self.blocks
    }

    pub fn first_line(&self) -> Option<u32> {
        self.numbers().next()
    }

    pub fn last_line(&self) -> Option<u32> {
        let block = self.blocks.last()?;
        Some(block.first_line + block.present.ilog2())
    }

    /// Its line numbers, in order.
    pub fn numbers(&self) -> impl Iterator<Item = u32> {
        self.blocks.iter().flat_map(LineBlock::lines)
    }

    /// A mark for each line, in order.
    pub fn iter(&self) -> impl Iterator<Item = LineMark> {
        // Empty if the set has no details, and then every line gets the default.
        let mut details = self.line_details().iter();
        let lines = self.blocks.iter().flat_map(|block| block.lines().map(|line| (line, block.flags_at(line))));
        lines.map(move |(line, flags)| {
            let detail = details.next().copied().unwrap_or_default();
            detail.mark(line, flags)
        })
    }

    pub fn contains(&self, line: u32) -> bool {
        self.window(line.into()).present & 1 != 0
    }

    fn line_details(&self) -> &[LineDetail] {
        self.details.as_ref().map_or(&[], |details| &details.by_line)
    }

    pub fn has_needs(&self) -> bool {
        self.line_details().iter().any(|detail| detail.need.is_some())
    }

    pub fn has_uncounted_copies(&self) -> bool {
        self.iter().any(|mark| mark.copies.all == 0)
    }

    /// The masks of the 32 lines from `start` on, which need not be a multiple of 32. Bit 0 stands for `start`.
    #[inline]
    pub fn window(&self, start: i64) -> LineBlock {
        let width = i64::from(LineBlock::LINES);
        let first = self.blocks.partition_point(|block| i64::from(block.first_line) + width <= start);
        let mut window = LineBlock::default();
        for block in &self.blocks[first..] {
            let offset = i64::from(block.first_line) - start;
            if offset >= width {
                break;
            }
            window.add(&block.map(|mask| if offset >= 0 { mask << offset } else { mask >> -offset }));
        }
        window
    }

    /// Adds lines to a set that has no details. The block must not come before the set's last one.
    #[inline]
    pub fn push_block(&mut self, block: LineBlock) {
        debug_assert!(self.details.is_none());
        match self.blocks.last_mut() {
            Some(last) if last.first_line == block.first_line => last.add(&block),
            _ if block.present == 0 => {}
            _ => self.blocks.push(block),
        }
    }

    /// These blocks have to be in order, and none of them empty.
    pub fn from_blocks(blocks: &[LineBlock]) -> Self {
        Self { blocks: SmallVec::from_slice(blocks), details: None }
    }

    /// Adds the lines of another copy of the same function or variable.
    #[inline]
    pub fn absorb(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
        } else if self.details.is_none() && other.details.is_none() {
            self.absorb_blocks(&other.blocks);
        } else if !other.is_empty() {
            self.absorb_with_details(other);
        }
    }

    /// As `absorb`, for the set that `from_blocks` would make.
    #[inline]
    pub fn absorb_blocks(&mut self, blocks: &[LineBlock]) {
        if self.details.is_some() {
            return self.absorb(Self::from_blocks(blocks));
        }
        let known = self.blocks.len();
        for block in blocks {
            match self.blocks[..known].binary_search_by_key(&block.first_line, |known| known.first_line) {
                Ok(index) => self.blocks[index].add(block),
                Err(_) => self.blocks.push(*block),
            }
        }
        if known > 0 && self.blocks.len() > known {
            self.blocks.sort_by_key(|block| block.first_line);
        }
    }

    fn absorb_with_details(&mut self, other: Self) {
        let mut marks: Vec<LineMark> = self.iter().chain(other.iter()).collect();
        LineMark::unite(&mut marks);
        let mut missing_copies = self.details.take().map(|details| details.missing_copies).unwrap_or_default();
        if let Some(details) = other.details {
            missing_copies.extend(details.missing_copies);
        }
        *self = Self::from_sorted(&marks);
        self.set_missing_copies(missing_copies);
    }

    /// The set of these marks, which must be in order, with one for each line.
    fn from_sorted(marks: &[LineMark]) -> Self {
        let mut set = Self::default();
        for same_block in marks.chunk_by(|a, b| a.line / LineBlock::LINES == b.line / LineBlock::LINES) {
            let mut block = LineBlock::around(same_block[0].line);
            for mark in same_block {
                block.insert(mark.line, mark.flags);
            }
            set.blocks.push(block);
        }
        if marks.iter().any(|&mark| LineDetail::of(mark) != LineDetail::default()) {
            let by_line = marks.iter().map(|&mark| LineDetail::of(mark)).collect();
            set.details = Some(Box::new(Details { by_line, missing_copies: Vec::new() }));
        }
        set
    }

    /// Starts the count of copies, for a set that comes from one instance of a variable.
    pub fn count_as_one_copy(&mut self) {
        if self.is_empty() {
            return;
        }
        let mut by_line = Vec::with_capacity(self.len());
        for mark in self.iter() {
            by_line.push(LineDetail { copies: Copies::one(mark.is_available()), ..LineDetail::of(mark) });
        }
        self.details.get_or_insert_default().by_line = by_line;
    }

    /// The copies that lack the variable at lines where other copies have it, in order.
    pub fn missing_copies(&self) -> &[MissingCopy] {
        self.details.as_ref().map_or(&[], |details| &details.missing_copies)
    }

    /// Has no effect unless copies are counted.
    pub fn set_missing_copies(&mut self, missing_copies: Vec<MissingCopy>) {
        if let Some(details) = &mut self.details {
            details.missing_copies = missing_copies;
        }
    }

    /// To be called once all copies are in. Keeps a missing copy only if another copy of its line has the variable.
    /// Where every copy lacks it, naming them would add nothing.
    pub fn settle_missing_copies(&mut self) {
        if self.missing_copies().is_empty() {
            return;
        }
        let marks: Vec<LineMark> = self.iter().collect();
        let is_worth_naming = |copy: &&MissingCopy| {
            LineMark::find(&marks, copy.line)
                .is_some_and(|mark| mark.is_only_in_some_copies() && mark.has(LineMark::STATEMENT) == copy.is_statement)
        };
        let mut kept: Vec<MissingCopy> = self.missing_copies().iter().filter(is_worth_naming).cloned().collect();
        kept.sort_unstable();
        self.set_missing_copies(kept);
    }

    /// Gives these lines their needs. Returns whether the set has any of them.
    pub fn set_needs(&mut self, needs: &[(u32, Need)]) -> bool {
        let numbers: Vec<u32> = self.numbers().collect();
        let mut has_any = false;
        for &(line, need) in needs {
            let Ok(index) = numbers.binary_search(&line) else { continue };
            let by_line = &mut self.details.get_or_insert_default().by_line;
            by_line.resize(numbers.len(), LineDetail::default());
            by_line[index].need = Some(need);
            has_any = true;
        }
        has_any
    }
}

fn count_lines(blocks: &[LineBlock]) -> usize {
    blocks.iter().map(|block| block.present.count_ones() as usize).sum()
}

/// The marks may come in any order, and several may be of one line.
impl FromIterator<LineMark> for LineSet {
    fn from_iter<I: IntoIterator<Item = LineMark>>(marks: I) -> Self {
        let mut marks = Vec::from_iter(marks);
        LineMark::unite(&mut marks);
        Self::from_sorted(&marks)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::spans::tests::seeded;

    /// Either all marks count their copies, or none does, as in a real build.
    fn any_marks(counts_copies: bool) -> impl Strategy<Value = Vec<LineMark>> {
        let mark = move |(line, flags)| {
            let mark = LineMark::new(line, flags);
            if counts_copies { LineMark { copies: Copies::one(mark.is_available()), ..mark } } else { mark }
        };
        prop::collection::vec((0..130u32, 0..8u8).prop_map(mark), 0..12)
    }

    fn any_two_lists() -> impl Strategy<Value = (Vec<LineMark>, Vec<LineMark>)> {
        any::<bool>().prop_flat_map(|counts_copies| (any_marks(counts_copies), any_marks(counts_copies)))
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn sets_merge_as_plain_lists_of_marks_do((first, second) in any_two_lists()) {
            let mut set = LineSet::from_iter(first.clone());
            set.absorb(LineSet::from_iter(second.clone()));
            let mut expected = [first, second].concat();
            LineMark::unite(&mut expected);

            prop_assert_eq!(&Vec::from_iter(set.iter()), &expected);
            prop_assert_eq!(set.len(), expected.len());
            prop_assert_eq!(set.last_line(), expected.last().map(|mark| mark.line));
            for line in 0..140 {
                prop_assert_eq!(set.contains(line), LineMark::find(&expected, line).is_some());
            }
        }

        #[test]
        fn a_window_may_start_anywhere(marks in any_marks(false), start in -40..140i64) {
            let mut expected = LineBlock::default();
            for mark in &marks {
                if let Ok(position @ 0..32) = u32::try_from(i64::from(mark.line) - start) {
                    expected.insert(position, mark.flags);
                }
            }
            prop_assert_eq!(LineSet::from_iter(marks).window(start), expected);
        }
    }
}
