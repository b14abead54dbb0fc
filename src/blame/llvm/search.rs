//! Chooses which *limits*, or values of `-opt-bisect-limit`, to try next, given a variable's coverage at those tried so
//! far. A *suspect* is a pass that runs on the variable's function.
//!
//! Coverage is not monotonic in the limit, so this is no plain bisection. It narrows every interval over
//! which coverage falls, and a fall is known only once both of its sides have been measured.
//!
//! A *fall* is a step down that crosses the threshold, or is large. It counts as undone once half of it is regained
//! and, if it crossed the threshold, coverage is above that again. Only a fall that is never undone is blamed, or one
//! that comes shortly before such a fall.

use std::collections::BTreeMap;

use crate::blame::measurement::{NEARLY_WHOLE, SMALLEST_LOSS};

/// A fall of this many points is worth naming even if it does not cross the threshold.
const NOTABLE_FALL: f64 = 25.0;
/// Passes near a fall often undo and redo it. So every `NEARBY_STRIDE`th pass on the function is tried too, for
/// `NEARBY_STRIDES` strides on each side.
const NEARBY_STRIDE: usize = 8;
const NEARBY_STRIDES: usize = 4;
/// Once a function is inlined away, no pass names it any more. Its caller is usually optimised next. So the limits that
/// lie this far after the last suspect are tried before the rest of the file is bisected.
const AFTER_INLINING: [u32; 2] = [1, 16];

#[derive(Default)]
pub struct LimitSearch {
    /// The numbers of the passes that name the variable's function, in order. They are tried first, but another pass
    /// can be the answer.
    pub suspects: Vec<u32>,
    /// The metric in percent by limit, or `None` where the compiler fails.
    pub tried: BTreeMap<u32, Option<f64>>,
    /// The coverage, in percent, below which the variable counts as lost.
    pub threshold: f64,
    /// The ends of the falls that only the unoptimised code generator has caused. They do not count as falls.
    pub dismissed: Vec<u32>,
}

impl LimitSearch {
    pub fn measured(&self) -> impl DoubleEndedIterator<Item = (u32, f64)> + Clone {
        self.tried.iter().filter_map(|(&limit, &percent)| Some((limit, percent?)))
    }

    pub fn is_fall(&self, before: f64, after: f64) -> bool {
        let crosses_threshold = before >= self.threshold && after < self.threshold;
        crosses_threshold || before - after >= NOTABLE_FALL
    }

    /// Each fall, as the two neighbouring measured limits between which it happens.
    pub fn falls(&self) -> Vec<(u32, u32)> {
        let mut falls = Vec::new();
        for ((low, before), (high, after)) in self.measured().zip(self.measured().skip(1)) {
            if self.is_fall(before, after) && !self.dismissed.contains(&high) {
                falls.push((low, high));
            }
        }
        falls
    }

    /// Halfway down from the best coverage seen to the final one, unless that is no loss.
    pub fn halfway(&self) -> Option<f64> {
        let best = self.measured().map(|(_, percent)| percent).fold(0.0, f64::max);
        let (_, last) = self.measured().next_back()?;
        if best - last >= SMALLEST_LOSS { Some((best + last) / 2.0) } else { None }
    }

    /// A prologue alone keeps a variable a little below 100%, which is no loss. Suppose that the variable falls far,
    /// and then comes back to nearly whole, but not to the threshold. This lowers the threshold, so that the fall
    /// counts as undone.
    pub fn excuse_prologue(&mut self) {
        let is_nearly_whole = |limit| self.tried[&limit].is_some_and(|percent| percent >= NEARLY_WHOLE);
        let mut lasting = self.falls().into_iter().filter(|&fall| self.recovery(fall).is_none());
        let ends_nearly_whole = self.measured().next_back().is_some_and(|(last, _)| is_nearly_whole(last));
        if ends_nearly_whole && lasting.all(|(_, high)| !is_nearly_whole(high)) {
            self.threshold = self.threshold.min(NEARLY_WHOLE);
        }
    }

    /// The limits to try next. Empty once every fall is as narrow as it can get.
    pub fn narrowing(&self) -> Vec<u32> {
        let mut limits = Vec::new();
        for (low, high) in self.falls() {
            // If a limit inside a fall has been tried, the compiler failed there. Only the parts of the fall before the
            // first such limit and after the last can be narrowed.
            let mut failed = self.tried.range(low + 1..high).map(|(&limit, _)| limit);
            if let Some(first_failed) = failed.next() {
                let last_failed = failed.next_back().unwrap_or(first_failed);
                limits.extend(self.between(low, first_failed));
                limits.extend(self.between(last_failed, high));
            } else {
                limits.extend(self.between(low, high));
            }
        }
        limits
    }

    /// The positions among the suspects of those that lie between two limits.
    fn inside(&self, low: u32, high: u32) -> std::ops::Range<usize> {
        let start = self.suspects.partition_point(|&it| it <= low);
        let end = self.suspects.partition_point(|&it| it < high);
        start..end.max(start)
    }

    /// The first two limits to try: about a half and a quarter of the way from `low` to `high`.
    pub fn samples(&self, low: u32, high: u32) -> Vec<u32> {
        let Some(half) = self.between(low, high) else { return Vec::new() };
        let mut samples = vec![half];
        samples.extend(self.between(low, half));
        samples
    }

    /// The limit that best splits an interval, or None if no limit lies inside it. It is a round number near the
    /// middle, and not the exact middle, so that the searches for different variables ask for the same compiles.
    pub fn between(&self, low: u32, high: u32) -> Option<u32> {
        if high <= low + 1 {
            return None;
        }
        let inside = self.inside(low, high);
        if !inside.is_empty() {
            let position_from_1 = roundest(inside.start, inside.end + 1);
            return Some(self.suspects[position_from_1 - 1]);
        }
        if self.suspects.binary_search(&high).is_ok() {
            // The pass at the interval's end is probably the cause, which the limit just before it will show.
            return Some(high - 1);
        }
        if let Some(last_suspect) = self.suspects.last() {
            let soon_after = AFTER_INLINING.map(|step| last_suspect + step);
            if let Some(&limit) = soon_after.iter().find(|&&limit| low < limit && limit < high) {
                return Some(limit);
            }
        }
        Some(roundest(low as usize, high as usize) as u32)
    }

    /// The coverage at which this fall counts as undone.
    pub fn needed_to_undo(&self, (low, high): (u32, u32)) -> Option<f64> {
        let (before, after) = (self.tried[&low]?, self.tried[&high]?);
        let midway = (before + after) / 2.0;
        Some(if before >= self.threshold { midway.max(self.threshold) } else { midway })
    }

    /// The first limit after this fall at which it is undone.
    pub fn recovery(&self, (low, high): (u32, u32)) -> Option<u32> {
        let needed = self.needed_to_undo((low, high))?;
        self.measured().find(|&(limit, percent)| limit > high && percent >= needed).map(|(limit, _)| limit)
    }

    /// Whether the fall is never undone, or comes shortly before another fall that is never undone.
    pub fn matters(&self, fall: (u32, u32)) -> bool {
        let position = |limit| self.suspects.partition_point(|&it| it < limit);
        let (_, end) = fall;
        let is_near = |later @ (_, later_end): (u32, u32)| {
            later >= fall && position(later_end) - position(end) <= NEARBY_STRIDE * NEARBY_STRIDES
        };
        self.falls().into_iter().any(|later| is_near(later) && self.recovery(later).is_none())
    }

    /// More limits to try around each fall. `is_wanted` chooses the falls, by the limit at which they end.
    pub fn nearby(&self, is_wanted: impl Fn(u32) -> bool) -> Vec<u32> {
        let mut limits = Vec::new();
        for (_, high) in self.falls() {
            if !is_wanted(high) {
                continue;
            }
            // Positions among the suspects count from 1, as in `between`, so that both choose the same limits.
            let position_from_1 = self.suspects.partition_point(|&it| it < high) + 1;
            let own_stride = position_from_1 / NEARBY_STRIDE;
            let first_stride = (own_stride + 1).saturating_sub(NEARBY_STRIDES).max(1);
            for stride in first_stride..=own_stride + NEARBY_STRIDES {
                limits.extend(self.suspects.get(stride * NEARBY_STRIDE - 1));
            }
        }
        limits
    }
}

/// The number strictly between these two that is divisible by the highest power of two.
fn roundest(low: usize, high: usize) -> usize {
    let last = high - 1;
    let highest_differing_bit = (low ^ last).ilog2();
    last >> highest_differing_bit << highest_differing_bit
}

#[cfg(test)]
mod tests {
    use super::*;

    fn falls(suspects: Vec<u32>, coverage: impl Fn(u32) -> Option<f64>) -> (Vec<(u32, u32)>, usize) {
        let mut search = LimitSearch { suspects, threshold: 50.0, ..LimitSearch::default() };
        for round in 0..2 {
            let mut limits = if round == 0 { vec![0, 5000] } else { search.nearby(|_| true) };
            while !limits.is_empty() {
                search.tried.extend(limits.iter().map(|&limit| (limit, coverage(limit))));
                limits = search.narrowing();
            }
        }
        (search.falls(), search.tried.len())
    }

    #[test]
    fn a_fall_is_found_wherever_it_is_and_whether_or_not_it_is_a_suspect() {
        for at in [1, 2, 700, 703, 4999, 5000] {
            let (found, tries) = falls((1..200).map(|it| it * 7).collect(), |n| Some(if n < at { 90.0 } else { 5.0 }));
            assert_eq!(found, [(at - 1, at)]);
            assert!(tries < 25, "{tries}");
        }
    }

    #[test]
    fn a_fall_just_after_the_last_suspect_is_found_without_halving_the_rest() {
        let tries = |at| falls((1..9).collect(), |n| Some(if n < at { 90.0 } else { 5.0 })).1;
        assert!(tries(9) + 10 < tries(3000), "{} and {}", tries(9), tries(3000));
    }

    #[test]
    fn a_fall_that_is_undone_matters_only_next_to_one_that_lasts() {
        let coverage = [(9, 99.0), (10, 0.0), (11, 99.0), (289, 99.0), (290, 9.0), (299, 90.0), (300, 9.0)];
        let tried = coverage.map(|(limit, percent)| (limit, Some(percent))).into();
        let search = LimitSearch { suspects: (1..400).collect(), tried, threshold: 50.0, ..LimitSearch::default() };
        let judged: Vec<_> = search.falls().into_iter().map(|it| (search.recovery(it), search.matters(it))).collect();
        assert_eq!(judged, [(Some(11), false), (Some(299), true), (None, true)]);
    }

    #[test]
    fn a_fall_lasts_until_the_threshold_that_it_crossed_is_regained() {
        let coverage = [(7, 100.0), (8, 0.0), (14, 66.0), (99, 66.0), (100, 0.0), (101, 66.0)];
        let tried = coverage.map(|(limit, percent)| (limit, Some(percent))).into();
        let search = LimitSearch { suspects: (1..400).collect(), tried, threshold: 83.0, ..LimitSearch::default() };
        let judged: Vec<_> = search.falls().into_iter().map(|it| (search.recovery(it), search.matters(it))).collect();
        assert_eq!(judged, [(None, true), (Some(101), false)]);
    }

    #[test]
    fn coming_back_nearly_whole_is_no_loss_but_falling_to_there_is() {
        for (between, threshold) in [(0.0, NEARLY_WHOLE), (92.0, 96.0)] {
            let tried = [(7, Some(100.0)), (8, Some(between)), (14, Some(92.0))].into();
            let mut search = LimitSearch { suspects: Vec::new(), tried, threshold: 96.0, ..LimitSearch::default() };
            search.excuse_prologue();
            assert_eq!(search.threshold, threshold);
        }
    }

    #[test]
    fn a_nearby_dip_is_a_second_fall() {
        let coverage = |n| Some(if (970..980).contains(&n) || n >= 1000 { 10.0 } else { 95.0 });
        assert_eq!(falls((800..1100).collect(), coverage).0, [(969, 970), (999, 1000)]);
    }

    #[test]
    fn limits_that_crash_the_compiler_are_stepped_over_or_bound_the_fall() {
        let crashing = |at| {
            move |limit| {
                let coverage = if limit < at { 90.0 } else { 5.0 };
                if (100..110).contains(&limit) { None } else { Some(coverage) }
            }
        };
        assert_eq!(falls((90..130).collect(), crashing(120)).0, [(119, 120)]);
        assert_eq!(falls((90..130).collect(), crashing(104)).0, [(99, 110)]);
    }
}
