//! Rolling changes up by file, function and so on.

use std::cmp::Reverse;

use super::score::NetGain;
use super::{Change, Diff, Score, Status};
use crate::model::groups::{By, Key, Sort, Subject};
use crate::model::paths::{Root, UNKNOWN_FILE};
use crate::model::roll_up::{Group, RollUp};
use crate::model::{Build, SourceFunction, SourceVariable};

/// A subject, with the root that its paths are relative to.
pub type SubjectAndRoot<'d> = (Subject<'d>, &'d Root);

/// The sum of a group in which something changed. It includes the variables that did not.
pub struct ChangeSum<'d> {
    /// One of the members that changed, which stands for all.
    pub change: &'d Change<'d>,
    pub score: Score,
    /// Whether all that changed in it is accepted.
    pub is_accepted: bool,
    /// Whether all that changed in it is of a kind that is never judged.
    pub is_exempt: bool,
}

impl ChangeSum<'_> {
    pub fn status(&self) -> Status {
        match Status::of(&self.score) {
            // Its members' changes cancel out.
            Status::Unchanged => Status::Changed,
            status => status,
        }
    }

    pub fn is_judged(&self) -> bool {
        !self.is_accepted && !self.is_exempt
    }
}

/// The unit that holds most of the variable's scope, which is the one that it is grouped under.
pub(super) fn main_unit(variable: &SourceVariable) -> u32 {
    match variable.by_unit.as_slice() {
        [only] => only.unit,
        shares => shares.iter().min_by_key(|share| Reverse(share.counts().scope_bytes)).map_or(0, |share| share.unit),
    }
}

fn subject<'d>(build: &'d Build, unit: u32, function: &'d SourceFunction, variable: &'d SourceVariable) -> Subject<'d> {
    Subject { unit: &build.units[unit as usize], function: Some(function), variable: Some(variable) }
}

impl<'d> Diff<'d> {
    /// The change as the old build has it, or else as the new one does. This decides which groups it is in.
    pub fn filed(&'d self, change: &Change<'d>) -> SubjectAndRoot<'d> {
        let pairing = &self.pairing;
        match (change.old.function, change.old.variable, change.new.function, change.new.variable) {
            (Some(function), Some(variable), ..) => {
                (subject(pairing.old, main_unit(variable), function, variable), &pairing.old_root)
            }
            // A variable that was added to a function goes with that function's other variables.
            (Some(function), None, _, Some(variable)) => {
                let unit = function.by_unit.first().map_or(0, |&(unit, _)| unit);
                (subject(pairing.old, unit, function, variable), &pairing.old_root)
            }
            (.., Some(function), Some(variable)) => {
                (subject(pairing.new, main_unit(variable), function, variable), &pairing.new_root)
            }
            _ => unreachable!("a change has a variable on at least one side"),
        }
    }

    /// The change at its place in the new source, if it has one there, since that is what a reviewer has open.
    pub fn shown(&'d self, change: &Change<'d>, by: By) -> SubjectAndRoot<'d> {
        let (filed, root) = self.filed(change);
        if change.is_shown_in_new(by) {
            (Subject { function: change.new.function, variable: change.new.variable, ..filed }, &self.pairing.new_root)
        } else {
            (filed, root)
        }
    }

    /// The groups in which something changed, worst first.
    pub fn groups(&'d self, levels: &[By], sort: Sort) -> Vec<Group<ChangeSum<'d>>> {
        let mut members: Vec<&Change<'d>> = if levels.first() == Some(&By::Variable) {
            self.changes.iter().filter(|change| !change.score.is_unchanged()).collect()
        } else {
            self.all_scores().collect()
        };
        Changes(self).roll_up(&mut members, levels, sort)
    }
}

impl Change<'_> {
    /// Whether the new build has a place for its function or variable, whichever the level names.
    pub fn is_shown_in_new(&self, by: By) -> bool {
        let has_file = self.new.function.is_some_and(|function| &*function.file != UNKNOWN_FILE);
        match by {
            By::Function => has_file,
            By::Variable => has_file && self.new.variable.is_some(),
            _ => false,
        }
    }
}

struct Changes<'d>(&'d Diff<'d>);

/// The fields are compared in this order, and the least is the worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_added: bool,
    is_removed: bool,
    is_exempt: bool,
    chosen_figure: i64,
    net_gain: NetGain,
}

impl<'d> RollUp<'d> for Changes<'d> {
    type Member = &'d Change<'d>;
    type Sum = ChangeSum<'d>;
    type Rank = Rank;

    fn key_of_member(&self, change: &&'d Change<'d>, by: By) -> Key<'d> {
        let (subject, root) = self.0.filed(change);
        subject.key(by, root)
    }

    fn key_of_sum(&self, sum: &ChangeSum<'d>, by: By) -> Key<'d> {
        self.key_of_member(&sum.change, by)
    }

    fn partition<'m>(&self, changes: &'m mut [&'d Change<'d>], by: By) -> Vec<&'m mut [&'d Change<'d>]> {
        if by == By::Variable { changes.chunks_mut(1).collect() } else { self.partition_by_key(changes, by) }
    }

    fn sum(&self, changes: &[&'d Change<'d>]) -> Option<ChangeSum<'d>> {
        let changed = || changes.iter().copied().filter(|change| !change.score.is_unchanged());
        let first = changed().next()?;
        let is_exempt = changed().all(|change| change.is_exempt);
        let counted = changes.iter().filter(|change| is_exempt || !change.is_exempt);
        Some(ChangeSum {
            change: first,
            score: counted.map(|change| &change.score).sum(),
            is_accepted: changed().all(|change| change.is_accepted),
            is_exempt,
        })
    }

    fn rank(&self, sum: &ChangeSum<'d>, sort: Sort) -> Rank {
        let score = &sum.score;
        let chosen_figure = match sort {
            Sort::Uncovered | Sort::Name => -i64::from(score.live.lost),
            Sort::Coverage => (score.change().unwrap_or(0.0) * 1e6) as i64,
            Sort::Scope => -i64::try_from(score.weight).unwrap_or(i64::MAX),
            Sort::Variables => -(score.compared() as i64),
        };
        let status = sum.status();
        Rank {
            is_added: status == Status::Added,
            is_removed: status == Status::Removed,
            is_exempt: sum.is_exempt,
            chosen_figure,
            net_gain: score.net_gain(),
        }
    }
}
