//! Pairing variables that moved to another function with their code.
//!
//! A name alone proves little, as every function has an `i`. What shows a move is several declarations that went
//! the same distance, or one whose scope has as many lines as before.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::change::{Change, NewCode};
use super::line_map::{Anchor, LineMap};
use super::pairing::Pairing;
use crate::model::{FunctionId, SourceFunction, SourceVariable};

/// A name that was added more often than this says nothing about where a variable went.
const MAX_NAMESAKES: usize = 64;

/// A variable that only one build has.
#[derive(Clone, Copy)]
struct Unpaired<'a> {
    /// Its index among the changes.
    change: usize,
    function: &'a SourceFunction,
    variable: &'a SourceVariable,
}

impl<'a> Unpaired<'a> {
    fn gone((index, change): (usize, &Change<'a>)) -> Option<Self> {
        match (change.old.function, change.old.variable, change.new.variable) {
            (Some(function), Some(variable), None) => Some(Self { change: index, function, variable }),
            _ => None,
        }
    }

    fn added((index, change): (usize, &Change<'a>)) -> Option<Self> {
        match (change.new.function, change.new.variable, change.old.variable) {
            (Some(function), Some(variable), None) => Some(Self { change: index, function, variable }),
            _ => None,
        }
    }

    fn name_and_kind(&self) -> (&'a str, bool) {
        (&self.variable.name, self.variable.is_parameter)
    }
}

/// A variable that is gone, and an added one with its name.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    gone: Unpaired<'a>,
    added: Unpaired<'a>,
}

impl Candidate<'_> {
    fn shift(&self) -> i64 {
        Anchor::new(self.gone.variable.line, self.added.variable.line).shift
    }

    /// Whether its scope has as many lines as before, give or take a closing line.
    fn is_as_long(&self) -> bool {
        let (was, is) = (&self.gone.variable.lines, &self.added.variable.lines);
        !was.is_empty() && was.len().abs_diff(is.len()) <= 1
    }
}

/// The added variables, as the places that others may have moved to.
struct Destinations<'a> {
    by_name: FxHashMap<(&'a str, bool), Vec<Unpaired<'a>>>,
    /// The index of each function's first added variable, which puts functions in the order of the changes.
    first_change: FxHashMap<FunctionId, usize>,
}

impl<'a> Destinations<'a> {
    fn new(changes: &[Change<'a>]) -> Self {
        let mut all = Self { by_name: FxHashMap::default(), first_change: FxHashMap::default() };
        for added in changes.iter().enumerate().filter_map(Unpaired::added) {
            all.by_name.entry(added.name_and_kind()).or_default().push(added);
            all.first_change.entry(added.function.id).or_insert(added.change);
        }
        all.by_name.retain(|(name, _), added| !name.is_empty() && added.len() <= MAX_NAMESAKES);
        all
    }

    /// The candidates for some variables of one function, in groups that went equally far into the same function.
    /// The largest group comes first.
    fn candidates_for(&self, siblings: &[Unpaired<'a>]) -> Vec<Vec<Candidate<'a>>> {
        let mut groups: BTreeMap<(usize, i64), Vec<Candidate<'a>>> = BTreeMap::new();
        for &gone in siblings {
            for &added in self.by_name.get(&gone.name_and_kind()).into_iter().flatten() {
                let candidate = Candidate { gone, added };
                groups.entry((self.first_change[&added.function.id], candidate.shift())).or_default().push(candidate);
            }
        }
        let mut groups: Vec<_> = groups.into_values().collect();
        groups.sort_by_key(|group| Reverse(group.len()));
        groups
    }
}

impl<'a> Pairing<'a> {
    /// A variable that moved has two changes: gone from one function, and added to another. This removes both, and
    /// appends one that pairs them. The changes of each function have to be adjacent.
    pub(super) fn pair_moved(&self, changes: &mut Vec<Change<'a>>) {
        let destinations = Destinations::new(changes);
        let gone = changes.iter().enumerate().filter_map(Unpaired::gone);
        let gone: Vec<Unpaired<'a>> = gone.filter(|gone| self.may_have_moved(gone)).collect();
        let mut used = FxHashSet::default();
        let mut moved = Vec::new();
        for siblings in gone.chunk_by(|a, b| a.function.id == b.function.id) {
            for mut group in destinations.candidates_for(siblings) {
                let is_free = |it: &Candidate<'a>, used: &FxHashSet<usize>| {
                    !used.contains(&it.gone.change) && !used.contains(&it.added.change)
                };
                group.retain(|candidate| is_free(candidate, &used));
                if !self.is_move(changes, &group) {
                    continue;
                }
                for candidate in &group {
                    if is_free(candidate, &used) {
                        used.extend([candidate.gone.change, candidate.added.change]);
                        moved.push(self.compare_moved(changes, candidate, group.len() == 1));
                    }
                }
            }
        }
        let mut index = 0;
        changes.retain(|_| {
            let is_replaced = used.contains(&index);
            index += 1;
            !is_replaced
        });
        changes.append(&mut moved);
    }

    /// A library's functions come and go with their callers, and are often written alike. So a variable can only
    /// have moved if it is in the project's own source, or in a file that was edited.
    fn may_have_moved(&self, gone: &Unpaired<'_>) -> bool {
        if gone.variable.line == 0 || gone.variable.by_unit.units().any(|unit| self.survival.has_lost_variables(unit)) {
            return false;
        }
        let file = &gone.function.file;
        self.old_root.inside(file).is_some() || self.has_shifted(file)
    }

    /// Whether these candidates, which all went the same way, are enough to show a move.
    fn is_move(&self, changes: &[Change<'a>], group: &[Candidate<'a>]) -> bool {
        let Some(first) = group.first() else { return false };
        let (from, to) = (first.gone.function, first.added.function);
        let change = &changes[first.gone.change];
        if change.new.function_id() == Some(to.id) {
            return false;
        }
        let locals = group.iter().filter(|candidate| !candidate.gone.variable.is_parameter).count();
        let is_same_file = self.is_same_file(from, to);
        let has_one_matching_local = locals == 1 && is_same_file && first.is_as_long();
        if group.len() == 1 {
            // One variable alone must also look deleted from a function that is still there.
            return has_one_matching_local && change.new.function.is_some() && change.score.removed > 0;
        }
        let is_renamed_function = from.variables.len() == group.len()
            && to.variables.len() == group.len()
            && from.lines.len() == to.lines.len();
        let locals_needed = if is_same_file { 2 } else { 3 };
        is_renamed_function || locals >= locals_needed || has_one_matching_local
    }

    fn compare_moved(&self, changes: &[Change<'a>], candidate: &Candidate<'a>, is_uncertain: bool) -> Change<'a> {
        let Candidate { gone, added } = candidate;
        let map = LineMap::shifted(gone.function, candidate.shift());
        let code = NewCode { lines: &added.function.lines, map: &map };
        self.compare(gone.function, gone.variable, changes[added.change].new, code, is_uncertain)
    }
}
