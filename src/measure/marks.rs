//! Turning rows, which come by address, into marks, which go by line. Most of a diff's time is spent here.

use crate::model::LineMark;

/// Lines further than this from the first are sorted instead. A function's lines nearly never are.
const WIDEST_SPREAD: usize = 1 << 12;
/// Beside a mark's own flags, which may all be clear.
const HAS_ROW: u8 = 0x80;

/// The marks of one instance, by line. Refilled for each.
pub struct Marks {
    list: Vec<LineMark>,
    /// By distance from the first line. All are zero between calls.
    flags: Box<[u8; WIDEST_SPREAD]>,
    merged: Vec<LineMark>,
}

impl Marks {
    pub fn new() -> Self {
        Self { list: Vec::new(), flags: Box::new([0; _]), merged: Vec::new() }
    }

    /// Takes a mark for each row, in any order.
    pub fn fill(&mut self, rows: impl Iterator<Item = LineMark>) -> &mut [LineMark] {
        self.list.clear();
        self.list.extend(rows);
        LineMark::unite(&mut self.list);
        &mut self.list
    }

    /// As `fill`, without sorting, for marks that hold only flags and whose lines mostly come soon after `first`.
    #[inline]
    pub fn fill_plain(&mut self, first: u32, rows: impl Iterator<Item = LineMark>) -> &mut [LineMark] {
        self.list.clear();
        let (mut start, mut end) = (WIDEST_SPREAD, 0);
        // Unlike a loop, this runs nested iterators as nested loops.
        rows.for_each(|mark| {
            let index = mark.line.wrapping_sub(first) as usize;
            if index < WIDEST_SPREAD {
                self.flags[index] |= mark.flags | HAS_ROW;
                (start, end) = (start.min(index), end.max(index + 1));
            } else {
                self.list.push(mark);
            }
        });
        let has_strays = !self.list.is_empty();
        for index in start..end {
            if let flags @ HAS_ROW.. = std::mem::take(&mut self.flags[index]) {
                self.list.push(LineMark::new(first.wrapping_add(index as u32), flags - HAS_ROW));
            }
        }
        if has_strays || first.checked_add(end as u32).is_none() {
            LineMark::unite(&mut self.list);
        }
        &mut self.list
    }

    /// Adds the marks to those of earlier instances. Most bring no line that those lack.
    pub fn add_to(&mut self, known: &mut Vec<LineMark>) {
        let mut rest = &mut known[..];
        self.list.retain(|mark| {
            let passed = if rest.first().is_some_and(|it| it.line == mark.line) {
                0
            } else {
                rest.partition_point(|it| it.line < mark.line)
            };
            rest = &mut std::mem::take(&mut rest)[passed..];
            let is_known = rest.first().is_some_and(|it| it.line == mark.line);
            if is_known {
                rest.split_off_first_mut().into_iter().for_each(|it| it.absorb(*mark));
            }
            !is_known
        });
        if !self.list.is_empty() {
            self.merged.clear();
            self.merged.extend(known.iter().chain(&self.list));
            // The stable sort finds the two runs, and merges them.
            self.merged.sort_by_key(|mark| mark.line);
            *known = self.merged.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::spans::tests::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn instances_add_up_as_all_their_rows_would_by_sorting(
            instances in prop::collection::vec(prop::collection::vec((prop_oneof![1..9u32, 1..200u32, 4000..4200u32], 0..8u8), 0..12), 0..4),
        ) {
            let (mut marks, mut known, mut expected) = (Marks::new(), Vec::new(), Vec::new());
            for rows in instances {
                let rows = rows.into_iter().map(|(line, flags)| LineMark::new(line, flags));
                expected.extend(rows.clone());
                marks.fill_plain(5, rows);
                marks.add_to(&mut known);
            }
            LineMark::unite(&mut expected);
            prop_assert_eq!(known, expected);
        }
    }
}
