//! Pairing variables that moved to another function with their code.
//!
//! A name alone proves little, as every function has an `i`. What shows a move is several declarations that went
//! the same distance, or one whose scope has as many lines as before.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::change::Change;
use super::lines::LineMap;
use super::pairing::Pairing;
use crate::model::{SourceFunction, SourceVariable};

/// A name that was added more often says nothing of where a variable went.
const MOST_NAMESAKES: usize = 64;

/// Indices into the changes: of a variable that is gone, and of an added one with its name.
#[derive(Clone, Copy)]
struct Candidate {
    gone: usize,
    added: usize,
}

/// Where candidates went: to the function whose first change has this index, and by so many lines.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Destination {
    function: usize,
    shift: i64,
}

#[derive(Clone, Copy)]
struct Declared<'a> {
    function: &'a SourceFunction,
    variable: &'a SourceVariable,
}

impl<'a> Change<'a> {
    fn gone(&self) -> Option<Declared<'a>> {
        Some(Declared {
            function: self.old.function?,
            variable: self.old.variable.filter(|_| self.new.variable.is_none())?,
        })
    }

    fn added(&self) -> Option<Declared<'a>> {
        Some(Declared {
            function: self.new.function?,
            variable: self.new.variable.filter(|_| self.old.variable.is_none())?,
        })
    }
}

impl<'a> Pairing<'a> {
    /// Joins each such pair of changes into one, at the end. A function's changes have to be adjacent.
    pub(super) fn pair_moved(&self, changes: &mut Vec<Change<'a>>) {
        let mut by_name: FxHashMap<(&str, bool), Vec<usize>> = FxHashMap::default();
        let mut first_change: FxHashMap<*const SourceFunction, usize> = FxHashMap::default();
        let added: Vec<_> =
            changes.par_iter().enumerate().filter_map(|(index, it)| Some((index, it.added()?))).collect();
        for (index, added) in added {
            by_name.entry((&added.variable.name, added.variable.is_parameter)).or_default().push(index);
            first_change.entry(added.function).or_insert(index);
        }
        by_name.retain(|(name, _), added| !name.is_empty() && added.len() <= MOST_NAMESAKES);

        let is_gone = |&index: &usize| changes[index].gone().is_some_and(|gone| self.may_have_moved(gone));
        let gone: Vec<usize> = (0..changes.len()).into_par_iter().filter(is_gone).collect();
        let function_of = |index: usize| changes[index].old.function.map(std::ptr::from_ref);
        let (mut used, mut moved) = (FxHashSet::default(), Vec::new());
        for siblings in gone.chunk_by(|&a, &b| function_of(a) == function_of(b)) {
            let mut destinations: BTreeMap<Destination, Vec<Candidate>> = BTreeMap::new();
            for (gone, was) in siblings.iter().filter_map(|&index| Some((index, changes[index].gone()?))) {
                let namesakes = by_name.get(&(&*was.variable.name, was.variable.is_parameter)).into_iter().flatten();
                for (added, is) in namesakes.filter_map(|&index| Some((index, changes[index].added()?))) {
                    let shift = i64::from(is.variable.line) - i64::from(was.variable.line);
                    let destination = Destination { function: first_change[&std::ptr::from_ref(is.function)], shift };
                    destinations.entry(destination).or_default().push(Candidate { gone, added });
                }
            }
            let mut destinations = Vec::from_iter(destinations);
            destinations.sort_by_key(|(_, candidates)| std::cmp::Reverse(candidates.len()));
            for (destination, mut candidates) in destinations {
                candidates.retain(|it| !used.contains(&it.gone) && !used.contains(&it.added));
                if !self.is_move(changes, &candidates) {
                    continue;
                }
                for &Candidate { gone, added } in &candidates {
                    if !used.contains(&gone) && used.insert(added) && used.insert(gone) {
                        moved.extend(self.joined(
                            &changes[gone],
                            &changes[added],
                            destination.shift,
                            candidates.len() == 1,
                        ));
                    }
                }
            }
        }
        if used.is_empty() {
            return;
        }
        let mut indices = 0..;
        changes.retain(|_| indices.next().is_some_and(|index| !used.contains(&index)));
        changes.append(&mut moved);
    }

    /// A library's functions come and go with their callers, and are often written alike.
    fn may_have_moved(&self, gone: Declared<'_>) -> bool {
        let file = &gone.function.file;
        let is_dark = gone.variable.by_unit.units().any(|unit| self.survival.is_dark(unit));
        gone.variable.line > 0 && !is_dark && (self.old_root.inside(file).is_some() || self.has_shifted(file))
    }

    fn is_move(&self, changes: &[Change<'a>], candidates: &[Candidate]) -> bool {
        let both = |it: &Candidate| changes[it.gone].gone().zip(changes[it.added].added());
        let Some((first, (was, is))) = candidates.first().and_then(|it| Some((&changes[it.gone], both(it)?))) else {
            return false;
        };
        let is_local = |(was, _): &(Declared<'_>, Declared<'_>)| !was.variable.is_parameter;
        let locals = candidates.iter().filter_map(both).filter(is_local).count();
        let is_whole = |function: &SourceFunction| function.variables.len() == candidates.len();
        let is_same_file = self.is_same_file(was.function, is.function);
        match candidates.len() {
            _ if first.new.function.is_some_and(|function| std::ptr::eq(function, is.function)) => false,
            // A function that was renamed.
            2.. if is_whole(was.function)
                && is_whole(is.function)
                && was.function.lines.len() == is.function.lines.len() =>
            {
                true
            }
            2.. => locals >= if is_same_file { 2 } else { 3 } || locals == 1 && is_same_file && is_as_long(was, is),
            _ => {
                locals == 1
                    && is_same_file
                    && first.new.function.is_some()
                    && first.score.removed > 0
                    && is_as_long(was, is)
            }
        }
    }

    fn joined(&self, gone: &Change<'a>, added: &Change<'a>, shift: i64, is_uncertain: bool) -> Option<Change<'a>> {
        let (was, is) = (gone.gone()?, added.added()?);
        let lines = LineMap::shifted(was.function, shift);
        let mut score = self.score(was.variable, Some(is.variable), is.function, &lines);
        score.uncertain = u64::from(is_uncertain);
        Some(Change { old: gone.old, new: added.new, score, ..Change::default() })
    }
}

/// Give or take a closing line.
fn is_as_long(was: Declared<'_>, is: Declared<'_>) -> bool {
    !was.variable.lines.is_empty() && was.variable.lines.len().abs_diff(is.variable.lines.len()) <= 1
}
