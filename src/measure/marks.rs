//! Turning rows, which come by address, into marks, which go by line. Most of a diff's time is spent here.

use crate::model::LineMark;

/// Marks further apart than this are sorted instead. A function's lines nearly never are.
const WIDEST_SPREAD: usize = 1 << 12;

/// The marks of one instance. Refilled for each.
pub struct Marks {
    list: Vec<LineMark>,
    /// By distance from the first line. Valid only where `is_set` says so.
    by_line: Box<[LineMark]>,
    /// A bit for each of `by_line`. All are clear between calls.
    is_set: [u64; WIDEST_SPREAD / 64],
    merged: Vec<LineMark>,
}

impl Marks {
    pub fn new() -> Self {
        Self { list: Vec::new(), by_line: Box::default(), is_set: [0; _], merged: Vec::new() }
    }

    /// A mark for each row, in any order.
    pub fn refill(&mut self) -> &mut Vec<LineMark> {
        self.list.clear();
        &mut self.list
    }

    /// As [`LineMark::unite`], in linear time.
    pub fn unite(&mut self) -> &mut [LineMark] {
        if self.list.is_sorted_by(|a, b| a.line < b.line) {
            return &mut self.list;
        }
        let (first, last) =
            self.list.iter().fold((u32::MAX, 0), |(first, last), it| (first.min(it.line), last.max(it.line)));
        let spread = (last - first) as usize;
        if spread >= WIDEST_SPREAD {
            LineMark::unite(&mut self.list);
            return &mut self.list;
        }
        if self.by_line.len() <= spread {
            self.by_line = vec![LineMark::default(); (spread + 1).next_power_of_two()].into();
        }
        for mark in self.list.drain(..) {
            let index = (mark.line - first) as usize;
            let (word, bit) = (&mut self.is_set[index / 64], 1 << (index % 64));
            if *word & bit == 0 {
                self.by_line[index] = mark
            } else {
                self.by_line[index].absorb(mark)
            }
            *word |= bit;
        }
        for (lines, word) in self.by_line.chunks(64).zip(&mut self.is_set[..=spread / 64]) {
            while *word != 0 {
                self.list.push(lines[word.trailing_zeros() as usize]);
                *word &= *word - 1;
            }
        }
        &mut self.list
    }

    /// Adds the marks, once united, to those of earlier instances. Most bring no line that those lack.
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
                marks.refill().extend(rows);
                marks.unite();
                marks.add_to(&mut known);
            }
            LineMark::unite(&mut expected);
            prop_assert_eq!(known, expected);
        }
    }
}
