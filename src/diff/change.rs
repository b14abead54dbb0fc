//! One source variable in either build or both.

use std::cell::LazyCell;
use std::cmp::Ordering;

use super::deletion::DeletionEvidence;
use super::follow::has_place;
use super::hidden::has_lost_lines;
use super::line_map::LineMap;
use super::line_outcomes::LineComparison;
use super::matching::{Pair, Side};
use super::pairing::Pairing;
use super::score::{NetGain, Score};
use super::spelling;
use crate::model::{Counts, FunctionId, LineSet, SourceFunction, SourceVariable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It is still in the source and its function still has code, but the debug info no longer has it.
    Lost,
    Regressed,
    /// It gained as many lines as it lost.
    Changed,
    Improved,
    /// The old build had lost it.
    Restored,
    Removed,
    Added,
    Unchanged,
}

impl Status {
    pub const GAINS: [Self; 2] = [Self::Improved, Self::Restored];

    /// The status of one variable, or of the sum of several.
    pub fn of(score: &Score) -> Self {
        if score.is_unchanged() {
            return Self::Unchanged;
        }
        if score.lost > 0 && score.lost == score.compared() {
            return Self::Lost;
        }
        if score.restored > 0 && score.restored == score.compared() {
            return Self::Restored;
        }
        match score.net_gain().cmp(&NetGain::NONE) {
            Ordering::Less => Self::Regressed,
            Ordering::Greater => Self::Improved,
            Ordering::Equal if score.statements.lost > 0 || score.lost > 0 => Self::Changed,
            Ordering::Equal if score.removed > 0 && score.added > 0 => Self::Changed,
            Ordering::Equal if score.removed > 0 => Self::Removed,
            Ordering::Equal => Self::Added,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::Regressed => "regressed",
            Self::Changed => "changed",
            Self::Improved => "improved",
            Self::Restored => "restored",
            Self::Removed => "removed",
            Self::Added => "added",
            Self::Unchanged => "unchanged",
        }
    }
}

/// What one build has of a variable: the variable and its function, only the function, or neither.
#[derive(Clone, Copy, Default)]
pub struct Presence<'a> {
    pub function: Option<&'a SourceFunction>,
    pub variable: Option<&'a SourceVariable>,
}

impl<'a> Presence<'a> {
    fn new(function: &'a SourceFunction, variable: Option<&'a SourceVariable>) -> Self {
        Self { function: Some(function), variable }
    }

    pub fn function_id(&self) -> Option<FunctionId> {
        self.function.map(|function| function.id)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Change<'a> {
    pub old: Presence<'a>,
    pub new: Presence<'a>,
    pub score: Score,
    /// Whether the configuration accepts it, which keeps it out of the verdict.
    pub is_accepted: bool,
    /// Whether it is of a kind that is never judged. Its score then has no bytes or lines.
    pub is_exempt: bool,
    /// Whether both builds have it, with the same instances, scope bytes and kinds of location.
    pub has_same_locations: bool,
}

impl<'a> Change<'a> {
    pub fn is_judged(&self) -> bool {
        !self.is_accepted && !self.is_exempt
    }

    /// Either build can show this, since the other may have no location for it.
    pub fn is_static_or_constant(&self) -> bool {
        [self.old.variable, self.new.variable].into_iter().flatten().any(|variable| variable.is_static_or_constant)
    }

    /// Whether it has no name in either build, so that nobody can ask a debugger for it. Compilers add such variables
    /// for their own ends, as clang does under `-fdebug-info-for-profiling`.
    fn is_unnamed(&self) -> bool {
        [self.old.variable, self.new.variable].into_iter().flatten().all(|variable| variable.name.is_empty())
    }

    fn removed(old: Presence<'a>, new: Presence<'a>) -> Self {
        Self { old, new, score: Score { removed: 1, ..Score::default() }, ..Self::default() }
    }

    fn added(old: Presence<'a>, new: Presence<'a>) -> Self {
        Self { old, new, score: Score { added: 1, ..Score::default() }, ..Self::default() }
    }
}

/// The lines with code in the function that now holds a variable, and the map from its old lines to those.
#[derive(Clone, Copy)]
pub(super) struct NewCode<'c> {
    pub lines: &'c LineSet,
    pub map: &'c LineMap<'c>,
}

impl<'a> Pairing<'a> {
    /// Visits the paired variables of a pair of functions, then those that are gone, then those that are new.
    pub(super) fn each_change_in_pair(&self, pair: Pair, mut visit: impl FnMut(Change<'a>)) {
        let (old, new) = (&self.old.functions[pair.old], &self.new.functions[pair.new]);
        if old.variables.is_empty() && new.variables.is_empty() {
            return;
        }
        let functions = self.open(old, new);
        let identity = LineMap::identity(old);
        let code = if has_place(new) && !has_lost_lines(new, old) {
            NewCode { lines: &new.lines, map: &functions.lines }
        } else {
            // Its code is still there, so all the old lines are taken as kept.
            NewCode { lines: &old.lines, map: &identity }
        };
        for variables in &functions.variables.pairs {
            let (was, is) = (&old.variables[variables.old], &new.variables[variables.new]);
            let is_uncertain = variables.is_uncertain || pair.is_uncertain;
            visit(match self.side_that_hides((old, was), (new, is)) {
                None => self.compare(old, was, Presence::new(new, Some(is)), code, is_uncertain),
                Some(Side::New) => self.compare(old, was, Presence::new(new, None), code, is_uncertain),
                // `find_restored` gives it its score.
                Some(Side::Old) => Change::added(Presence::new(old, None), Presence::new(new, Some(is))),
            });
        }
        let evidence = LazyCell::new(|| DeletionEvidence::new(self, &functions));
        for variable in functions.variables.old.iter().map(|&index| &old.variables[index]) {
            if evidence.shows_removal_of(variable) {
                visit(Change::removed(Presence::new(old, Some(variable)), Presence::new(new, None)));
            } else {
                visit(self.compare(old, variable, Presence::new(new, None), code, false));
            }
        }
        for variable in functions.variables.new.iter().map(|&index| &new.variables[index]) {
            visit(Change::added(Presence::new(old, None), Presence::new(new, Some(variable))));
        }
    }

    /// The variables of a function that only the old build describes.
    pub(super) fn changes_in_old(&self, function: &'a SourceFunction) -> Vec<Change<'a>> {
        let still_has_code = self.survival.still_has_code(function, self.source_of_unpaired(function));
        let identity = LineMap::identity(function);
        let code = NewCode { lines: &function.lines, map: &identity };
        let change = |variable| {
            if still_has_code {
                self.compare(function, variable, Presence::default(), code, false)
            } else {
                Change::removed(Presence::new(function, Some(variable)), Presence::default())
            }
        };
        function.variables.iter().map(change).collect()
    }

    /// The variables of a function that only the new build describes.
    pub(super) fn changes_in_new(function: &'a SourceFunction) -> impl Iterator<Item = Change<'a>> {
        let change = |variable| Change::added(Presence::default(), Presence::new(function, Some(variable)));
        function.variables.iter().map(change)
    }

    /// Scores a variable that is still in the source. It is lost if `new` has no variable.
    #[inline]
    pub(super) fn compare(
        &self,
        function: &'a SourceFunction,
        variable: &'a SourceVariable,
        new: Presence<'a>,
        code: NewCode<'_>,
        is_uncertain: bool,
    ) -> Change<'a> {
        let was = variable.counts();
        let is = new.variable.map(SourceVariable::counts).unwrap_or_default();
        let has_same_locations = new.variable.is_some() && was == is;

        // Instances in a unit that lost its variables count as zero, however the others fare.
        let mut described_bytes = was.scope_bytes;
        for share in variable.by_unit.iter().filter(|share| self.survival.has_lost_variables(share.unit)) {
            described_bytes = described_bytes.saturating_sub(share.counts().scope_bytes);
        }
        let mut score = Score {
            paired: u64::from(new.variable.is_some()),
            lost: u64::from(new.variable.is_none()),
            uncertain: u64::from(is_uncertain),
            old_located: u64::from(was.with_location() > 0),
            new_located: u64::from(is.with_location() > 0),
            weight: was.scope_bytes,
            old_covered: was.covered_bytes(),
            new_covered: is.coverage().applied_to(described_bytes),
            ..Score::default()
        };
        let no_lines = LineSet::default();
        score.count_lines(&LineComparison {
            old: &variable.lines,
            new: new.variable.map_or(&no_lines, |new| &new.lines),
            code: code.lines,
            map: code.map,
            counts_changes: !has_same_locations,
        });

        // Nobody can stop in a scope that has no bytes, unless its lines still have code outside it.
        let has_no_scope_now = new.variable.is_some() && is.scope_bytes == 0 && score.any_rows.kept == 0;
        let old = Presence::new(function, Some(variable));
        let mut change = Change { old, new, score, is_accepted: false, is_exempt: false, has_same_locations };
        change.is_exempt = was.scope_bytes == 0
            || has_no_scope_now
            || spelling::is_function_name(&variable.name)
            || change.is_static_or_constant()
            || change.is_unnamed()
            || self.may_have_been_untracked(&was, new);
        if change.is_exempt {
            // A static that has lost its location is as good as gone.
            let has_lost_location = change.is_static_or_constant() && score.new_located < score.old_located;
            let is_lost = score.lost > 0 || (has_lost_location && !has_no_scope_now);
            change.score = Score { paired: u64::from(!is_lost), lost: u64::from(is_lost), ..Score::default() };
        }
        change
    }

    /// Snapshots from before `untracked_functions` counted an untracked variable's register as covering its whole
    /// scope, and we no longer do. This is true if that difference could be all that changed for the variable.
    fn may_have_been_untracked(&self, was: &Counts, new: Presence<'_>) -> bool {
        self.old.untracked_functions.is_none()
            && new.variable.is_some_and(|variable| variable.is_untracked)
            && was.wholly_covered() > 0
    }
}
