//! How one variable fared, in figures that add up.

use std::ops::AddAssign;

use super::line_outcomes::{LineComparison, Outcome};
use crate::model::{Ratio, add};

/// How many lines a variable had in the old build, and what became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LineScore {
    pub lines: u32,
    pub old_available: u32,
    /// Those that still have code.
    pub kept: u32,
    pub old_available_at_kept: u32,
    /// Kept lines at which the variable is available now.
    pub new_available: u32,
    /// Kept lines at which it was available and is not. A line before its first assignment is never lost or gained.
    pub lost: u32,
    pub gained: u32,
}

/// The lines that are statements in a variable's scope in both builds. Swapping the builds swaps the figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SharedLines {
    pub lines: u32,
    pub old_available: u32,
    pub new_available: u32,
}

impl LineScore {
    #[inline]
    fn count(&mut self, outcome: Outcome) {
        self.lines += outcome.lines.count_ones();
        self.old_available += outcome.was_available.count_ones();
        self.kept += outcome.kept.count_ones();
        self.old_available_at_kept += (outcome.kept & outcome.was_available).count_ones();
        self.new_available += outcome.is_available.count_ones();
        self.lost += outcome.lost.count_ones();
        self.gained += outcome.gained.count_ones();
    }

    pub fn old_coverage(&self) -> Ratio {
        Ratio::new(self.old_available.into(), self.lines.into())
    }

    /// The product of `kept_share` and `availability_at_kept`.
    pub fn new_coverage(&self) -> Ratio {
        Ratio::new(self.new_available.into(), self.lines.into())
    }

    pub fn kept_share(&self) -> Ratio {
        Ratio::new(self.kept.into(), self.lines.into())
    }

    pub fn availability_at_kept(&self) -> Ratio {
        Ratio::new(self.new_available.into(), self.kept.into())
    }
}

impl AddAssign<&Self> for LineScore {
    fn add_assign(&mut self, other: &Self) {
        self.lines += other.lines;
        self.old_available += other.old_available;
        self.kept += other.kept;
        self.old_available_at_kept += other.old_available_at_kept;
        self.new_available += other.new_available;
        self.lost += other.lost;
        self.gained += other.gained;
    }
}

/// Gains less losses, ordered from worst to best. Lines decide, since bytes only compare within the same code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NetGain {
    pub lines: i64,
    pub bytes: i64,
    pub variables: i64,
}

impl NetGain {
    pub const NONE: Self = Self { lines: 0, bytes: 0, variables: 0 };
}

/// Only paired, lost and restored variables have bytes and lines here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Score {
    pub paired: u64,
    pub lost: u64,
    pub restored: u64,
    pub removed: u64,
    pub added: u64,
    /// The paired variables for which another partner would fit as well.
    pub uncertain: u64,
    pub old_located: u64,
    pub new_located: u64,
    /// Scope bytes in the old build, or in the new one for a restored variable.
    pub weight: u64,
    pub old_covered: u64,
    /// The new share of covered bytes, applied to the weight.
    pub new_covered: u64,
    pub statements: LineScore,
    pub any_rows: LineScore,
    pub shared: SharedLines,
    /// The statement lines at which the program needs the value.
    pub live: LineScore,
    /// The statement lines at which the variable has a value, needed or not.
    pub assigned: LineScore,
    pub unassigned_lines: u32,
    /// The lost lines among `assigned` at which the code does not say whether the value is needed.
    pub undecided_lost: u32,
}

impl Score {
    /// The variables that are in the source of both builds.
    pub fn compared(&self) -> u64 {
        self.paired + self.lost + self.restored
    }

    pub fn old_coverage(&self) -> Ratio {
        Ratio::new(self.old_covered, self.weight)
    }

    pub fn new_coverage(&self) -> Ratio {
        Ratio::new(self.new_covered, self.weight)
    }

    /// The change of coverage in points. It is taken from whole bytes, so that equal coverage gives exactly zero.
    pub fn change(&self) -> Option<f64> {
        (self.weight > 0).then(|| 100.0 * self.bytes_gained() as f64 / self.weight as f64)
    }

    pub fn bytes_gained(&self) -> i64 {
        self.new_covered.wrapping_sub(self.old_covered) as i64
    }

    pub fn net_gain(&self) -> NetGain {
        NetGain {
            lines: self.statements.gained as i64 - self.statements.lost as i64,
            bytes: self.bytes_gained(),
            variables: self.restored as i64 - self.lost as i64,
        }
    }

    pub fn is_unchanged(&self) -> bool {
        self.net_gain() == NetGain::NONE && self.statements.lost == 0 && self.lost + self.removed + self.added == 0
    }

    /// Whether the need is known at any of its lines.
    pub fn has_needs(&self) -> bool {
        self.assigned.lines + self.unassigned_lines > 0
    }

    /// The lost lines at which the program needs the value. None, and not 0, if some lost line may be such a line and
    /// none is known to be.
    pub fn live_lines_lost(&self) -> Option<u32> {
        let is_known = self.has_needs() && (self.live.lost > 0 || self.undecided_lost == 0);
        is_known.then_some(self.live.lost)
    }

    #[inline]
    pub(super) fn count_lines(&mut self, comparison: &LineComparison<'_>) {
        for block in comparison.outcomes() {
            let statements = block.statements;
            self.statements.count(statements);
            self.any_rows.count(block.any_rows);

            let shared = statements.lines & block.is.statement;
            self.shared.lines += shared.count_ones();
            self.shared.old_available += (shared & block.was.available).count_ones();
            self.shared.new_available += (shared & block.is.available).count_ones();

            if let Some(needs) = block.needs {
                self.live.count(statements.only(needs.live));
                self.assigned.count(statements.only(needs.assigned));
                self.unassigned_lines += (statements.lines & needs.unassigned).count_ones();
                self.undecided_lost += (statements.lost & needs.undecided).count_ones();
            }
        }
    }
}

impl AddAssign<&Self> for Score {
    fn add_assign(&mut self, other: &Self) {
        self.paired += other.paired;
        self.lost += other.lost;
        self.restored += other.restored;
        self.removed += other.removed;
        self.added += other.added;
        self.uncertain += other.uncertain;
        self.old_located += other.old_located;
        self.new_located += other.new_located;
        add(&mut self.weight, other.weight);
        add(&mut self.old_covered, other.old_covered);
        add(&mut self.new_covered, other.new_covered);
        self.statements += &other.statements;
        self.any_rows += &other.any_rows;
        self.shared.lines += other.shared.lines;
        self.shared.old_available += other.shared.old_available;
        self.shared.new_available += other.shared.new_available;
        self.live += &other.live;
        self.assigned += &other.assigned;
        self.unassigned_lines += other.unassigned_lines;
        self.undecided_lost += other.undecided_lost;
    }
}

impl<'a> std::iter::Sum<&'a Self> for Score {
    fn sum<I: Iterator<Item = &'a Self>>(scores: I) -> Self {
        let mut total = Self::default();
        scores.for_each(|score| total += score);
        total
    }
}
