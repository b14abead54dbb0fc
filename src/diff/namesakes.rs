//! Aligning the variables of one name in a function, when an edit added or deleted some.
//!
//! Edits keep namesakes in order. Of the alignments that do, the best is the one in which most variables moved as far
//! as a declaration next to them, and then the one in which most kept the size of their scope.

use super::matching::{Pair, Pairs};

/// The limit on the search's table, which has a cell for each item and each number of items skipped before it.
const MAX_CELLS: usize = 1 << 16;

/// How badly an old variable and a new one fit.
#[derive(Clone, Copy)]
pub struct Mismatch {
    /// Whether it moved by another number of lines than the declarations on either side of it.
    pub moved_alone: bool,
    pub changed_size: bool,
}

impl Mismatch {
    fn cost(self) -> u32 {
        2 * u32::from(self.moved_alone) + u32::from(self.changed_size)
    }
}

/// Pairs all of the shorter list. Both are in source order. None if there are too many to search.
pub fn align(old: &[usize], new: &[usize], mismatch: impl Fn(usize, usize) -> Mismatch) -> Option<Pairs> {
    let (count, spare) = (old.len().min(new.len()), old.len().abs_diff(new.len()));
    if spare > 0 && count.saturating_mul(spare + 1) > MAX_CELLS {
        return None;
    }
    // Pairs an item of the shorter list with the one that is `skipped` further on in the longer list.
    let pair = |item: usize, skipped: usize| {
        if old.len() <= new.len() { (old[item], new[item + skipped]) } else { (old[item + skipped], new[item]) }
    };
    let fit = |item, skipped| {
        let (old, new) = pair(item, skipped);
        mismatch(old, new)
    };
    // `costs[item][skipped]` is the least cost of pairing that item and all later ones, with that many skipped.
    let mut costs = vec![vec![0; spare + 1]; count + 1];
    for item in (0..count).rev() {
        let mut rest = u32::MAX;
        for skipped in (0..=spare).rev() {
            rest = rest.min(costs[item + 1][skipped]);
            costs[item][skipped] = rest + fit(item, skipped).cost();
        }
    }
    // There may be several best alignments. `earliest` follows the one that skips fewest items, and `latest` the one
    // that skips most. Wherever the two differ, the pair is uncertain.
    let (mut earliest, mut latest) = (0, 0);
    let choose = |item: usize| {
        let cost = |skipped: &usize| costs[item][*skipped];
        earliest = (earliest..=spare).min_by_key(cost).unwrap_or(spare);
        latest = (latest..=spare).rev().min_by_key(cost).unwrap_or(spare);
        let Mismatch { moved_alone, changed_size } = fit(item, earliest);
        let fits_badly = moved_alone && (changed_size || spare > 0);
        let (old, new) = pair(item, earliest);
        Pair { old, new, is_uncertain: earliest != latest || fits_badly }
    };
    Some((0..count).map(choose).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The pairs of lines, where the declarations around them moved by `shifts`.
    fn pairs(old: &[usize], new: &[usize], shifts: [usize; 2]) -> Vec<(usize, usize, bool)> {
        let mismatch =
            |old, new| Mismatch { moved_alone: !shifts.iter().any(|shift| old + shift == new), changed_size: true };
        align(old, new, mismatch).unwrap().iter().map(|pair| (pair.old, pair.new, pair.is_uncertain)).collect()
    }

    #[test]
    fn one_added_above_takes_no_place_though_it_lies_on_an_old_line() {
        assert_eq!(pairs(&[3, 4], &[4, 5, 6], [0, 2]), [(3, 5, false), (4, 6, false)]);
    }

    #[test]
    fn one_that_the_compiler_dropped_leaves_the_rest_on_their_lines() {
        assert_eq!(pairs(&[2, 5, 9], &[5, 9], [0, 0]), [(5, 5, false), (9, 9, false)]);
    }

    #[test]
    fn alignments_that_fit_equally_well_are_uncertain() {
        assert_eq!(pairs(&[3], &[3, 4], [0, 1]), [(3, 3, true)]);
    }
}
