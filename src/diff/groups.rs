//! Rolling changes up by file, function and so on.

use std::cmp::Reverse;

use super::{Change, Diff, Score, Status};
use crate::model::groups::{By, Sort, Subject};
use crate::model::paths::{Root, UNKNOWN_FILE};
use crate::model::{Build, SourceFunction, SourceVariable};

/// A subject, with the root that its paths are relative to.
pub type Placed<'d> = (Subject<'d>, &'d Root);

pub struct ChangeGroup<'d> {
    /// One of its members, which stands for all.
    pub change: &'d Change<'d>,
    pub score: Score,
    /// Whether all that changed in it is accepted.
    pub is_accepted: bool,
    /// Whether all that changed in it is of a kind that is never judged.
    pub is_exempt: bool,
    pub children: Vec<ChangeGroup<'d>>,
}

impl ChangeGroup<'_> {
    pub fn status(&self) -> Status {
        match Status::of(&self.score) {
            // Its members' changes cancel out.
            Status::Unchanged => Status::Changed,
            status => status,
        }
    }
}

/// A variable goes with the unit that holds most of its scope.
fn subject<'d>(build: &'d Build, function: &'d SourceFunction, variable: &'d SourceVariable) -> Subject<'d> {
    let unit =
        variable.by_unit.iter().min_by_key(|share| Reverse(share.counts().scope_bytes)).map_or(0, |share| share.unit);
    Subject { unit: &build.units[unit as usize], function: Some(function), variable: Some(variable) }
}

impl<'d> Diff<'d> {
    /// The change as the old build has it, or else as the new one does. It decides the change's groups.
    pub fn filed(&'d self, change: &Change<'d>) -> Placed<'d> {
        let pairing = &self.pairing;
        match (change.old.function, change.old.variable, change.new.function, change.new.variable) {
            (Some(function), Some(variable), ..) => (subject(pairing.old, function, variable), &pairing.old_root),
            (Some(function), None, _, Some(variable)) => {
                let unit = &pairing.old.units[function.by_unit.first().map_or(0, |share| share.0 as usize)];
                (Subject { unit, function: Some(function), variable: Some(variable) }, &pairing.old_root)
            }
            (.., Some(function), Some(variable)) => (subject(pairing.new, function, variable), &pairing.new_root),
            _ => unreachable!("a change has a variable on at least one side"),
        }
    }

    /// The change at its place in the new source, if it has one there, since that is what a reviewer has open.
    pub fn shown(&'d self, change: &Change<'d>, by: By) -> Placed<'d> {
        let (filed, root) = self.filed(change);
        let function = change.new.function.filter(|function| &*function.file != UNKNOWN_FILE);
        match (by, function, change.new.variable) {
            (By::Variable, Some(_), variable @ Some(_)) | (By::Function, Some(_), variable) => {
                (Subject { function, variable, ..filed }, &self.pairing.new_root)
            }
            _ => (filed, root),
        }
    }

    /// The groups in which something changed, worst first. Their scores include the variables that did not.
    pub fn groups(&'d self, levels: &[By], sort: Sort) -> Vec<ChangeGroup<'d>> {
        self.level(levels, sort, &mut self.changes.iter().collect::<Vec<_>>())
    }

    fn level(&'d self, levels: &[By], sort: Sort, changes: &mut [&'d Change<'d>]) -> Vec<ChangeGroup<'d>> {
        let Some((&by, deeper)) = levels.split_first() else { return Vec::new() };
        let key = |change: &Change<'d>| {
            let (subject, root) = self.filed(change);
            subject.key(by, root)
        };
        if by != By::Variable {
            changes.sort_by_cached_key(|change| key(change));
        }
        let has_changed = |change: &&&Change<'_>| !change.score.is_unchanged();
        let mut groups = Vec::new();
        for members in changes.chunk_by_mut(|a, b| by != By::Variable && key(a) == key(b)) {
            let Some(&change) = members.iter().find(has_changed) else { continue };
            let is_exempt = members.iter().filter(has_changed).all(|change| change.is_exempt);
            let score =
                members.iter().filter(|change| is_exempt || !change.is_exempt).map(|change| &change.score).sum();
            let is_accepted = members.iter().filter(has_changed).all(|change| change.is_accepted);
            groups.push(ChangeGroup {
                change,
                score,
                is_accepted,
                is_exempt,
                children: self.level(deeper, sort, members),
            });
        }
        match sort {
            Sort::Name => groups.sort_by_cached_key(|group| key(group.change)),
            _ => groups.sort_by_cached_key(|group| rank(group, sort)),
        }
        groups
    }
}

/// Lower is worse. What is never judged comes last but for code that was removed or added.
fn rank(group: &ChangeGroup<'_>, sort: Sort) -> impl Ord + use<> {
    let score = &group.score;
    let first = match sort {
        Sort::Uncovered | Sort::Name => -(score.live.lost as i64),
        Sort::Coverage => (score.change().unwrap_or(0.0) * 1e6) as i64,
        Sort::Scope => -(score.weight.min(i64::MAX as u64) as i64),
        Sort::Variables => -((score.paired + score.lost) as i64),
    };
    let status = group.status();
    (status == Status::Added, status == Status::Removed, group.is_exempt, first, score.net_gain())
}
