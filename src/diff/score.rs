//! How one variable fared, in figures that add up.

use std::ops::AddAssign;

use super::lines::LineMap;
use crate::model::{LineMark, Need, Ratio, SourceFunction, SourceVariable, add};

/// The old build's lines of a variable, and what became of them. Every variable has four, so the counts are narrow.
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

/// A line that counts in a score.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineChange {
    Lost,
    Gained,
}

/// What became of one line of a variable.
#[derive(Clone, Copy)]
pub(super) struct Fate {
    was_available: bool,
    is_kept: bool,
    is_available: bool,
    /// Whether a change here is the variable's loss or gain.
    matters: bool,
}

impl Fate {
    /// None unless the old line is a statement. `kept` is the new function's mark there, and `now` the variable's.
    #[inline]
    pub(super) fn at_statement(
        was: LineMark,
        kept: Option<LineMark>,
        now: Option<LineMark>,
        is_relocated: bool,
    ) -> Option<Self> {
        let is_kept = kept.is_some_and(|it| it.has(LineMark::STATEMENT));
        was.has(LineMark::STATEMENT).then(|| Self::by_flag(LineMark::AVAILABLE, was, is_kept, now, is_relocated))
    }

    #[inline]
    fn by_flag(available: u8, was: LineMark, is_kept: bool, now: Option<LineMark>, is_relocated: bool) -> Self {
        Self {
            was_available: was.has(available),
            is_kept,
            is_available: now.is_some_and(|it| it.has(available)),
            matters: is_relocated && !Need::is_before_assignment(was.need),
        }
    }

    pub(super) fn change(self) -> Option<LineChange> {
        let counts = self.matters && self.is_kept && self.was_available != self.is_available;
        counts.then_some(if self.was_available { LineChange::Lost } else { LineChange::Gained })
    }
}

/// The lines that are statements in a variable's scope in both builds. Swapping the builds swaps the figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SharedLines {
    pub lines: u32,
    pub old_available: u32,
    pub new_available: u32,
}

impl LineScore {
    fn count(&mut self, fate: Fate) {
        let Fate { was_available, is_kept, is_available, .. } = fate;
        self.lines += 1;
        self.old_available += u32::from(was_available);
        self.kept += u32::from(is_kept);
        self.old_available_at_kept += u32::from(is_kept && was_available);
        self.new_available += u32::from(is_kept && is_available);
        self.lost += u32::from(fate.change() == Some(LineChange::Lost));
        self.gained += u32::from(fate.change() == Some(LineChange::Gained));
    }

    pub fn old_coverage(&self) -> Ratio {
        Ratio::new(self.old_available.into(), self.lines.into())
    }

    /// The product of the next two.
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

/// Only paired and lost variables have bytes and lines here.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Score {
    pub paired: u64,
    pub lost: u64,
    pub removed: u64,
    pub added: u64,
    /// Of the paired.
    pub uncertain: u64,
    pub old_located: u64,
    pub new_located: u64,
    /// Scope bytes in the old build.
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
    pub fn old_coverage(&self) -> Ratio {
        Ratio::new(self.old_covered, self.weight)
    }

    pub fn new_coverage(&self) -> Ratio {
        Ratio::new(self.new_covered, self.weight)
    }

    /// In points. Taken from the bytes, so that no change is exactly zero.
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
            variables: -(self.lost as i64),
        }
    }

    pub fn is_unchanged(&self) -> bool {
        self.net_gain() == NetGain::NONE && u64::from(self.statements.lost) + self.removed + self.added == 0
    }

    /// Whether the need is known at any of its lines.
    pub fn has_needs(&self) -> bool {
        self.assigned.lines + self.unassigned_lines > 0
    }

    /// None where a zero would only mean that the need at the lost lines is not known.
    pub fn live_lines_lost(&self) -> Option<u32> {
        Some(self.live.lost).filter(|&lost| self.has_needs() && (lost > 0 || self.undecided_lost == 0))
    }

    /// `code` is the function that has the variable's code now. If the variable's locations are the same as before,
    /// its lines differ only in which rows are statements, and that is a change to stepping.
    pub fn count_lines(
        &mut self,
        old: &SourceVariable,
        new: Option<&SourceVariable>,
        code: &SourceFunction,
        map: &LineMap<'_>,
        has_same_locations: bool,
    ) {
        let has = |mark: Option<LineMark>, flag| mark.is_some_and(|mark| mark.has(flag));
        let (new_lines, [mut in_map, mut in_code, mut in_new]) = (new.map_or(&[][..], |new| &new.lines), [0; 3]);
        for was in &old.lines {
            let Some(line) = map.get_from(&mut in_map, was.line) else { continue };
            let kept = LineMark::find_from(&code.lines, &mut in_code, line).map(|index| code.lines[index]);
            let now = LineMark::find_from(new_lines, &mut in_new, line).map(|index| new_lines[index]);
            self.any_rows.count(Fate::by_flag(
                LineMark::AVAILABLE_AT_ANY_ROW,
                *was,
                kept.is_some(),
                now,
                !has_same_locations,
            ));
            if let Some(fate) = Fate::at_statement(*was, kept, now, !has_same_locations) {
                self.count_statement(fate, was.need);
            }
            if was.has(LineMark::STATEMENT) && has(now, LineMark::STATEMENT) {
                self.shared.lines += 1;
                self.shared.old_available += u32::from(was.has(LineMark::AVAILABLE));
                self.shared.new_available += u32::from(has(now, LineMark::AVAILABLE));
            }
        }
    }

    fn count_statement(&mut self, fate: Fate, need: Option<Need>) {
        self.statements.count(fate);
        self.undecided_lost += u32::from(need == Some(Need::Assigned) && fate.change() == Some(LineChange::Lost));
        match need {
            None => {}
            Some(Need::Unassigned) => self.unassigned_lines += 1,
            Some(Need::Redeclared | Need::Dead | Need::Assigned) => self.assigned.count(fate),
            Some(Need::Live) => [&mut self.assigned, &mut self.live].into_iter().for_each(|score| score.count(fate)),
        }
    }
}

impl AddAssign<&Self> for Score {
    fn add_assign(&mut self, other: &Self) {
        self.paired += other.paired;
        self.lost += other.lost;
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
