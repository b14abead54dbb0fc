//! Following a function's lines through an edit, with no source at hand.
//!
//! Declarations that pair serve as anchors. Between two anchors that moved equally far, nothing was edited.

use crate::model::{LineBlock, LineSet, SourceFunction};

/// A line of the old build that is known in the new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Anchor {
    pub line: u32,
    /// How many lines it moved down.
    pub shift: i64,
}

impl Anchor {
    pub fn new(old: u32, new: u32) -> Self {
        Self { line: old, shift: i64::from(new) - i64::from(old) }
    }

    /// None if either line is 0, which means that it is unknown.
    pub fn if_known(old: u32, new: u32) -> Option<Self> {
        (old > 0 && new > 0).then(|| Self::new(old, new))
    }

    /// The last line with code in each function. It is a weaker anchor, since the optimiser can change which it is.
    pub fn at_last_line(old: &SourceFunction, new: &SourceFunction) -> Option<Self> {
        Self::if_known(old.lines.last_line()?, new.lines.last_line()?)
    }
}

/// The index of the last anchor at or before the line, or of the first anchor if none is.
pub fn anchor_before(anchors: &[Anchor], line: u32) -> usize {
    anchors.partition_point(|anchor| anchor.line <= line).saturating_sub(1)
}

fn shifted(line: u32, shift: i64) -> Option<u32> {
    u32::try_from(i64::from(line) + shift).ok()
}

/// For each of the old function's lines, its number in the new build.
pub struct LineMap<'a> {
    old: &'a LineSet,
    mapping: Mapping,
}

enum Mapping {
    /// All lines moved equally far, as in any function that was not edited.
    Shift(i64),
    /// Each old line in order, with its new number. None if an edit removed it.
    Table(Vec<(u32, Option<u32>)>),
}

impl<'a> LineMap<'a> {
    pub fn identity(old: &'a SourceFunction) -> Self {
        Self::shifted(old, 0)
    }

    pub fn shifted(old: &'a SourceFunction, shift: i64) -> Self {
        Self { old: &old.lines, mapping: Mapping::Shift(shift) }
    }

    /// `declarations` are the anchors within the function, in order. `next_function` is the one after it in its file.
    pub fn new(
        old: &'a SourceFunction,
        new: &SourceFunction,
        declarations: &[Anchor],
        next_function: Option<Anchor>,
    ) -> Self {
        let start = Anchor::new(old.line, new.line);
        let is_unedited = match next_function {
            Some(next) => next.shift == start.shift,
            None => declarations.iter().all(|anchor| anchor.shift == start.shift),
        };
        let has_as_many_lines = old.lines.len() == new.lines.len();
        let mapping = if has_as_many_lines && (!is_unedited || old.code() == new.code()) {
            Mapping::in_order(&old.lines, &new.lines)
        } else if new.line == 0 {
            Mapping::Shift(0)
        } else if is_unedited {
            Mapping::Shift(start.shift)
        } else {
            let mut anchors = declarations.to_vec();
            anchors.push(start);
            anchors.extend(next_function);
            anchors.sort_unstable();
            anchors.dedup_by_key(|anchor| anchor.line);
            Mapping::between_anchors(&old.lines, &new.lines, &anchors)
        };
        Self { old: &old.lines, mapping }
    }

    /// The old line that became `line`.
    pub fn source_of(&self, line: u32) -> Option<u32> {
        self.old.numbers().find(|&old| self.get(old) == Some(line))
    }

    /// None if the old function has no code at this line, or an edit removed it.
    pub fn get(&self, line: u32) -> Option<u32> {
        match &self.mapping {
            Mapping::Shift(shift) if self.old.contains(line) => shifted(line, *shift),
            Mapping::Shift(_) => None,
            Mapping::Table(table) => table[table.binary_search_by_key(&line, |&(old, _)| old).ok()?].1,
        }
    }

    /// The mask of the lines in this block of the old build that the new build has too.
    #[inline]
    pub fn surviving(&self, block: &LineBlock) -> u32 {
        if let Mapping::Shift(shift) = self.mapping
            && shifted(block.first_line, shift).is_some()
            && shifted(block.first_line + (LineBlock::LINES - 1), shift).is_some()
        {
            return block.present;
        }
        block.lines().filter(|&line| self.get(line).is_some()).map(LineBlock::bit_of).sum()
    }

    /// What a set of the new build says about the lines of this block of the old, at the old lines' positions.
    #[inline]
    pub fn look_up(&self, block: &LineBlock, new: &LineSet) -> LineBlock {
        if let Mapping::Shift(shift) = self.mapping {
            return new.window(i64::from(block.first_line) + shift);
        }
        let mut found = LineBlock::default();
        for line in block.lines() {
            if let Some(new_line) = self.get(line) {
                // Bit 0 of the window is the new line. It is moved to the old line's position.
                let window = new.window(new_line.into());
                found.add(&window.map(|mask| (mask & 1) * LineBlock::bit_of(line)));
            }
        }
        found
    }
}

impl Mapping {
    /// Maps the first line to the first, and so on. The two sets must have the same number of lines.
    fn in_order(old: &LineSet, new: &LineSet) -> Self {
        let pairs = || old.numbers().zip(new.numbers());
        let mut shifts = pairs().map(|(old, new)| Anchor::new(old, new).shift);
        let first = shifts.next().unwrap_or(0);
        if shifts.all(|shift| shift == first) {
            Self::Shift(first)
        } else {
            Self::Table(pairs().map(|(old, new)| (old, Some(new))).collect())
        }
    }

    fn between_anchors(old: &LineSet, new: &LineSet, anchors: &[Anchor]) -> Self {
        let old: Vec<u32> = old.numbers().collect();
        let mut table = Vec::with_capacity(old.len());
        for lines in old.chunk_by(|&a, &b| anchor_before(anchors, a) == anchor_before(anchors, b)) {
            let index = anchor_before(anchors, lines[0]);
            let shift_before = anchors[index].shift;
            let shift_after = anchors.get(index + 1).map_or(shift_before, |next| next.shift);
            if shift_before == shift_after {
                table.extend(lines.iter().map(|&line| (line, shifted(line, shift_before))));
            } else {
                map_across_edit(lines, new, [shift_before, shift_after], &mut table);
            }
        }
        Self::Table(table)
    }
}

/// Maps lines among which an edit lies. Those above it take the first shift, and those below it the second.
/// The edit is taken to be where the most lines then land on lines with code.
fn map_across_edit(lines: &[u32], new: &LineSet, [above, below]: [i64; 2], table: &mut Vec<(u32, Option<u32>)>) {
    let landing = |line: u32, shift: i64| shifted(line, shift).filter(|&landed| new.contains(landed));
    // How many more of the lines so far land under the first shift than under the second.
    let mut advantage = 0;
    let (mut best_advantage, mut lines_above) = (0, 0);
    for (index, &line) in lines.iter().enumerate() {
        advantage += i64::from(landing(line, above).is_some()) - i64::from(landing(line, below).is_some());
        if advantage >= best_advantage {
            best_advantage = advantage;
            lines_above = index + 1;
        }
    }
    let mut last_landed = None;
    for (index, &line) in lines.iter().enumerate() {
        let shift = if index < lines_above { above } else { below };
        // An edit keeps lines in order, so one that would land on or above an earlier one was deleted.
        let landed = landing(line, shift).filter(|&landed| Some(landed) > last_landed);
        last_landed = last_landed.max(landed);
        table.push((line, landed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::LineMark;

    fn function(line: u32, lines: &[u32]) -> SourceFunction {
        let lines = lines.iter().map(|&line| LineMark::new(line, LineMark::STATEMENT)).collect();
        SourceFunction { line, lines, ..SourceFunction::default() }
    }

    /// The new number of each old line, where the next function starts at line 30 and has moved by `shift`.
    fn mapped(old: &SourceFunction, new: &SourceFunction, shift: i64) -> Vec<Option<u32>> {
        let map = LineMap::new(old, new, &[], Some(Anchor { line: 30, shift }));
        old.lines.numbers().map(|line| map.get(line)).collect()
    }

    #[test]
    fn a_line_that_the_optimiser_dropped_keeps_its_number() {
        let (old, new) = (function(10, &[11, 12, 14]), function(13, &[14, 17]));
        assert_eq!(mapped(&old, &new, 3), [Some(14), Some(15), Some(17)]);
    }

    #[test]
    fn lines_after_an_inserted_statement_move_and_those_before_stay() {
        let (old, new) = (function(10, &[11, 13, 16, 19]), function(10, &[11, 13, 14, 17, 20]));
        assert_eq!(mapped(&old, &new, 1), [Some(11), Some(13), Some(17), Some(20)]);
    }

    #[test]
    fn a_deleted_statement_maps_to_nothing() {
        let (old, new) = (function(10, &[11, 13, 16, 19]), function(10, &[11, 15, 18]));
        assert_eq!(mapped(&old, &new, -1), [Some(11), None, Some(15), Some(18)]);
    }
}
