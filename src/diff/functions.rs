//! Pairing source functions, and then the variables within each pair.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::files::FileNumbers;
use super::lines::{Landmark, landmark, last_line};
use super::matching::{Matching, Pair, Pairs, Prehashed, Side, by_line, if_alone};
use super::namesakes::{Misfit, align};
use super::spelling;
use crate::model::SourceFunction;

pub fn pair_functions(old: &[SourceFunction], new: &[SourceFunction], files: &FileNumbers<'_>) -> Matching {
    let at = |side, index: usize| if side == Side::Old { &old[index] } else { &new[index] };
    let file = |side, index| files.of(side, &at(side, index).file);
    let line = |side, index| i64::from(at(side, index).line);
    let namesakes = |olds: &[usize], news: &[usize]| pair_namesakes(olds, news, &at);
    // Instances of one template share a line, so only the order of their names tells which is which.
    let instances = |olds: &[usize], news: &[usize]| {
        let sorted = |side, indices: &[usize]| {
            let mut indices = indices.to_vec();
            indices.sort_by_cached_key(|&index| spelling::function(&at(side, index).name));
            indices
        };
        let shares_line =
            |side, indices: &[usize]| indices.windows(2).any(|two| line(side, two[0]) == line(side, two[1]));
        let is_guess = shares_line(Side::Old, olds) || shares_line(Side::New, news);
        let pairs = namesakes(&sorted(Side::Old, olds), &sorted(Side::New, news));
        pairs.into_iter().map(|pair| Pair { is_uncertain: pair.is_uncertain || is_guess, ..pair }).collect()
    };

    let mut matching = Matching::new(old.len(), new.len());
    let name = |side, index| &*at(side, index).name;
    let linkage = |side, index| &*at(side, index).linkage_name;
    // Closures are numbered, in names and symbols alike, so a new one takes over those of the next.
    let fixed_name =
        |side, it| Some(name(side, it)).filter(|name| !name.contains("{closure") && !name.contains("{lambda}::"));
    // Nearly all pair in the first round, whose keys can be thousands of bytes long.
    let exact_keys = |side, count| -> Vec<_> {
        let key = |it| Some(Prehashed::new((file(side, it), fixed_name(side, it)?, linkage(side, it))));
        (0..count).into_par_iter().map(key).collect()
    };
    let (old_keys, new_keys) = (exact_keys(Side::Old, old.len()), exact_keys(Side::New, new.len()));
    matching.round(|side, it| if side == Side::Old { &old_keys } else { &new_keys }[it].as_ref(), namesakes);
    matching.round(
        |side, it| fixed_name(side, it).map(|_| (file(side, it), linkage(side, it))).filter(|key| !key.1.is_empty()),
        namesakes,
    );
    matching.round(|side, it| Some((file(side, it), fixed_name(side, it)?)), namesakes);
    matching.round(|side, it| Some((file(side, it), spelling::function(name(side, it)))), namesakes);
    matching.round(|side, it| Some((file(side, it), spelling::template(name(side, it)))), instances);
    // Compilers nest local classes and inline namespaces differently.
    matching
        .round(|side, it| Some((file(side, it)?, line(side, it), spelling::unqualified(name(side, it)))), instances);
    // What is left has moved to another file, or has lost its place to -gline-tables-only.
    matching.round(
        |side, it| Some(spelling::function(name(side, it))),
        |olds, news| {
            let has_moved = file(Side::Old, olds[0]).is_some() && file(Side::New, news[0]).is_some();
            let is_same = !has_moved || shares_variables(&old[olds[0]], &new[news[0]]);
            if is_same { if_alone(olds, news, has_moved) } else { Pairs::new() }
        },
    );
    matching
}

/// Overloads and closures can take over each other's lines, so their variables are a second witness.
fn pair_namesakes<'a>(olds: &[usize], news: &[usize], at: &impl Fn(Side, usize) -> &'a SourceFunction) -> Pairs {
    let line = |side, index| i64::from(at(side, index).line);
    let variables = |side, index| {
        let mut names: Vec<&str> = at(side, index).variables.iter().map(|it| spelling::variable(&it.name)).collect();
        names.sort_unstable();
        names
    };
    let both = |pair: &Pair| (at(Side::Old, pair.old), at(Side::New, pair.new));
    let mut pairs = by_line(olds, news, line);
    let stands_still = olds.len() == news.len() && pairs.iter().map(both).all(|(old, new)| old.line == new.line);
    if stands_still || pairs.iter().all(|pair| variables(Side::Old, pair.old) == variables(Side::New, pair.new)) {
        return pairs;
    }
    if let ([_], [_]) = (olds, news) {
        let is_certain = |(old, new): (&SourceFunction, &SourceFunction)| {
            old.linkage_name == new.linkage_name && !old.name.contains('{')
        };
        pairs.retain(|pair| is_certain(both(pair)) || shares_variables(both(pair).0, both(pair).1));
        return pairs;
    }
    let mut matching = Matching { pairs: Vec::new(), old: olds.to_vec(), new: news.to_vec() };
    matching.round(|side, index| Some(variables(side, index)), |olds, news| by_line(olds, news, line));
    let rest = by_line(&matching.old, &matching.new, line)
        .into_iter()
        .filter(|pair| shares_variables(both(pair).0, both(pair).1));
    matching.pairs.extend(rest.map(|pair| Pair { is_uncertain: both(&pair).0.line != both(&pair).1.line, ..pair }));
    matching.pairs.into()
}

/// Whether half of the shorter list of variables is in the other.
fn shares_variables(old: &SourceFunction, new: &SourceFunction) -> bool {
    fn names(function: &SourceFunction) -> FxHashSet<&str> {
        function
            .variables
            .iter()
            .map(|variable| spelling::variable(&variable.name))
            .filter(|name| *name != "this")
            .collect()
    }
    let (old, new) = (names(old), names(new));
    2 * old.intersection(&new).count() >= old.len().min(new.len())
}

/// The function's first line, and those of its variables that paired for certain, in order.
pub fn declarations(old: &SourceFunction, new: &SourceFunction, pairs: &[Pair]) -> Vec<Landmark> {
    let certain =
        pairs.iter().filter(|pair| !pair.is_uncertain).map(|it| (&old.variables[it.old], &new.variables[it.new]));
    let own = certain.filter(|(old, new)| old.file.is_none() && new.file.is_none());
    let mut landmarks: Vec<Landmark> = own.filter_map(|(old, new)| landmark(old.line, new.line)).collect();
    landmarks.push((old.line, i64::from(new.line) - i64::from(old.line)));
    landmarks.sort_unstable();
    landmarks
}

pub fn pair_variables(old: &SourceFunction, new: &SourceFunction, next_function: Option<Landmark>) -> Matching {
    let function = |side| if side == Side::Old { old } else { new };
    let at = |side, index: usize| &function(side).variables[index];
    let offset = |side, index| {
        let variable = at(side, index);
        let base = if variable.file.is_none() && variable.line > 0 { function(side).line } else { 0 };
        i64::from(variable.line) - i64::from(base)
    };
    let name = |side, index| spelling::variable(&at(side, index).name);

    let mut matching = Matching::new(old.variables.len(), new.variables.len());
    let name_and_kind = |side, it| Some((name(side, it), at(side, it).is_parameter));
    matching.round(name_and_kind, |old, new| if_alone(old, new, false));

    // The variables that have their name to themselves now show how far the lines around the others moved.
    let landmarks = std::cell::LazyCell::new({
        let pairs = if matching.old.is_empty() { Vec::new() } else { matching.pairs.clone() };
        move || declarations(old, new, &pairs)
    });
    let misfit = |was: usize, is: usize| {
        let (was, is) = (&old.variables[was], &new.variables[is]);
        let next = landmarks.partition_point(|landmark| landmark.0 <= was.line).max(1);
        let after = landmarks.get(next).map_or([next_function, last_line(old, new)], |&after| [Some(after), None]);
        let shift = i64::from(is.line) - i64::from(was.line);
        let moved_along = match was.file.is_none() && was.line > 0 {
            true => after.into_iter().flatten().chain([landmarks[next - 1]]).any(|landmark| landmark.1 == shift),
            false => shift == 0,
        };
        Misfit { moved_alone: !moved_along, changed_size: was.counts().scope_bytes != is.counts().scope_bytes }
    };
    let namesakes = |old: &[usize], new: &[usize]| match (old, new) {
        ([_], [_]) => if_alone(old, new, false),
        _ => align(old, new, misfit).unwrap_or_else(|| by_line(old, new, offset)),
    };
    matching.round(name_and_kind, namesakes);
    matching.round(|side, it| Some(name(side, it)), namesakes);
    // GCC leaves the members of a parameter pack unnamed, and clang a structured binding's holder.
    matching.round(
        |side, it| at(side, it).is_parameter.then_some(()),
        |olds, news| {
            let is_unnamed = |side, indices: &[usize]| indices.iter().all(|&it| name(side, it).is_empty());
            if is_unnamed(Side::Old, olds) || is_unnamed(Side::New, news) {
                namesakes(olds, news)
            } else {
                Pairs::new()
            }
        },
    );
    // One gone and one new on the same line is most likely a rename.
    matching.round(
        |side, it| (at(side, it).line > 0).then(|| (offset(side, it), at(side, it).is_parameter)),
        |old, new| if_alone(old, new, true),
    );
    matching
}
