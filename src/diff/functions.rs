//! Pairing source functions, in rounds of ever looser keys.
//!
//! Within a file they pair by symbol, then by qualified name, then by a spelling that GCC and clang share, then by
//! template. Last, a name that is unique in both builds pairs across files. Functions that share a name pair by line if
//! that finds a partner for each, and otherwise in source order. If the variables of such a pair disagree, they pair by
//! their variables instead.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::files::FileNumbers;
use super::matching::{Matching, Pair, Pairs, Prehashed, Side, by_line, if_alone};
use super::spelling;
use crate::model::SourceFunction;

/// The functions of both builds, which pairs refer to by index.
#[derive(Clone, Copy)]
struct Functions<'a> {
    old: &'a [SourceFunction],
    new: &'a [SourceFunction],
}

pub fn pair_functions(old: &[SourceFunction], new: &[SourceFunction], files: &FileNumbers<'_>) -> Matching {
    let all = Functions { old, new };
    let file = |side, index| files.of(side, &all.get(side, index).file);
    let name = |side, index| &*all.get(side, index).name;
    let symbol = |side, index| &*all.get(side, index).linkage_name;
    // Closures are numbered, in names and symbols alike, so a new one takes over the name and symbol of the next.
    let stable_name = |side, index| {
        let name = name(side, index);
        let is_closure = name.contains('{') && (name.contains("{closure") || name.contains("{lambda}::"));
        if is_closure { None } else { Some(name) }
    };
    let namesakes = |olds: &[usize], news: &[usize]| all.pair_namesakes(olds, news);
    let instances = |olds: &[usize], news: &[usize]| all.pair_instances(olds, news);
    let mut matching = Matching::new(old.len(), new.len());

    // Nearly all pair in the first round. Its keys can be thousands of bytes long, so all threads hash them.
    let exact_keys = |side, count| -> Vec<_> {
        let key = |index| Some(Prehashed::new((file(side, index), stable_name(side, index)?, symbol(side, index))));
        (0..count).into_par_iter().map(key).collect()
    };
    let (old_keys, new_keys) = (exact_keys(Side::Old, old.len()), exact_keys(Side::New, new.len()));
    matching.round(|side, index| side.of(&old_keys, &new_keys)[index].as_ref(), namesakes);

    let by_symbol = |side, index| {
        let has_stable_symbol = stable_name(side, index).is_some() && !symbol(side, index).is_empty();
        has_stable_symbol.then(|| (file(side, index), symbol(side, index)))
    };
    matching.round(by_symbol, namesakes);
    matching.round(|side, index| Some((file(side, index), stable_name(side, index)?)), namesakes);
    matching.round(|side, index| Some((file(side, index), spelling::function(name(side, index)))), namesakes);
    matching.round(|side, index| Some((file(side, index), spelling::template(name(side, index)))), instances);

    // Compilers nest local classes and inline namespaces differently.
    let by_place =
        |side, index| Some((file(side, index)?, all.line(side, index), spelling::unqualified(name(side, index))));
    matching.round(by_place, instances);

    // What is left has moved to another file, or has lost its place to -gline-tables-only.
    let across_files = |olds: &[usize], news: &[usize]| {
        let has_moved = file(Side::Old, olds[0]).is_some() && file(Side::New, news[0]).is_some();
        if has_moved && !shares_variables(&old[olds[0]], &new[news[0]]) {
            return Pairs::new();
        }
        if_alone(olds, news, has_moved)
    };
    matching.round(|side, index| Some(spelling::function(name(side, index))), across_files);
    matching
}

impl<'a> Functions<'a> {
    fn get(self, side: Side, index: usize) -> &'a SourceFunction {
        &side.of(self.old, self.new)[index]
    }

    fn line(self, side: Side, index: usize) -> i64 {
        self.get(side, index).line.into()
    }

    fn variable_names(self, side: Side, index: usize) -> Vec<&'a str> {
        let variables = &self.get(side, index).variables;
        let mut names: Vec<&str> = variables.iter().map(|variable| spelling::variable(&variable.name)).collect();
        names.sort_unstable();
        names
    }

    /// Instances of one template share a line, so only the order of their names tells which is which.
    fn pair_instances(self, olds: &[usize], news: &[usize]) -> Pairs {
        let sorted_by_name = |side, indices: &[usize]| {
            let mut indices = indices.to_vec();
            indices.sort_by_cached_key(|&index| spelling::function(&self.get(side, index).name));
            indices
        };
        let shares_line =
            |side, indices: &[usize]| indices.windows(2).any(|two| self.line(side, two[0]) == self.line(side, two[1]));
        let is_guess = shares_line(Side::Old, olds) || shares_line(Side::New, news);
        let mut pairs = self.pair_namesakes(&sorted_by_name(Side::Old, olds), &sorted_by_name(Side::New, news));
        for pair in &mut pairs {
            pair.is_uncertain |= is_guess;
        }
        pairs
    }

    /// Pairs by line. Overloads and closures can take over each other's lines, so their variables have to agree too.
    fn pair_namesakes(self, olds: &[usize], news: &[usize]) -> Pairs {
        let line = |side, index| self.line(side, index);
        let has_same_line = |pair: &Pair| self.old[pair.old].line == self.new[pair.new].line;
        let has_same_variables =
            |pair: &Pair| self.variable_names(Side::Old, pair.old) == self.variable_names(Side::New, pair.new);
        let is_plausible = |pair: &Pair| shares_variables(&self.old[pair.old], &self.new[pair.new]);

        let mut pairs = by_line(olds, news, line);
        let none_moved = olds.len() == news.len() && pairs.iter().all(has_same_line);
        if none_moved || pairs.iter().all(has_same_variables) {
            return pairs;
        }
        if let (&[old], &[new]) = (olds, news) {
            let (old, new) = (&self.old[old], &self.new[new]);
            let is_certain = old.linkage_name == new.linkage_name && !old.name.contains('{');
            pairs.retain(|pair| is_certain || is_plausible(pair));
            return pairs;
        }

        // The lines mislead, so those with the same variables pair first.
        let mut matching = Matching { pairs: Vec::new(), old: olds.to_vec(), new: news.to_vec() };
        matching.round(|side, index| Some(self.variable_names(side, index)), |olds, news| by_line(olds, news, line));
        for pair in by_line(&matching.old, &matching.new, line).into_iter().filter(is_plausible) {
            matching.pairs.push(Pair { is_uncertain: !has_same_line(&pair), ..pair });
        }
        matching.pairs.into()
    }
}

/// Whether at least half of the shorter list of variables is in the other.
fn shares_variables(old: &SourceFunction, new: &SourceFunction) -> bool {
    fn names(function: &SourceFunction) -> FxHashSet<&str> {
        let names = function.variables.iter().map(|variable| spelling::variable(&variable.name));
        names.filter(|name| *name != "this").collect()
    }
    let (old, new) = (names(old), names(new));
    2 * old.intersection(&new).count() >= old.len().min(new.len())
}
