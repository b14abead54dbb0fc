//! Pairing the variables of two functions that pair.

use super::line_map::{Anchor, anchor_before};
use super::matching::{Matching, Pair, Pairs, Side, by_line, if_alone};
use super::namesakes::{Mismatch, align};
use super::spelling;
use crate::model::{SourceFunction, SourceVariable};

/// The function's first line, and those of its variables that paired for certain, in order.
pub fn declaration_anchors(old: &SourceFunction, new: &SourceFunction, pairs: &[Pair]) -> Vec<Anchor> {
    let mut anchors = Vec::with_capacity(pairs.len() + 1);
    anchors.push(Anchor::new(old.line, new.line));
    for pair in pairs.iter().filter(|pair| !pair.is_uncertain) {
        let (was, is) = (&old.variables[pair.old], &new.variables[pair.new]);
        if was.is_declared_in_function() && is.is_declared_in_function() {
            anchors.push(Anchor::new(was.line, is.line));
        }
    }
    anchors.sort_unstable();
    anchors
}

pub fn pair_variables(old: &SourceFunction, new: &SourceFunction, next_function: Option<Anchor>) -> Matching {
    if has_same_distinct_names(&old.variables, &new.variables) {
        return Matching::in_order(old.variables.len());
    }
    let variable = |side: Side, index: usize| &side.of(old, new).variables[index];
    let name = |side, index| spelling::variable(&variable(side, index).name);
    let name_and_kind = |side, index| Some((name(side, index), variable(side, index).is_parameter));
    // A line relative to its function, so that an edit above the function does not change it.
    let relative_line = |side: Side, index| {
        let variable = variable(side, index);
        let base = if variable.is_declared_in_function() { side.of(old, new).line } else { 0 };
        i64::from(variable.line) - i64::from(base)
    };

    let mut matching = Matching::new(old.variables.len(), new.variables.len());
    matching.round(name_and_kind, |olds, news| if_alone(olds, news, false));
    if matching.is_exhausted() {
        return matching;
    }

    // The variables with unique names are now paired, and show how far the lines around the others moved.
    let anchors = declaration_anchors(old, new, &matching.pairs);
    let anchors_at_end = [next_function, Anchor::at_last_line(old, new)];
    let mismatch = |was: usize, is: usize| {
        let (was, is) = (&old.variables[was], &new.variables[is]);
        Mismatch {
            moved_alone: !moved_with_an_anchor(was, is, &anchors, anchors_at_end),
            changed_size: was.counts().scope_bytes != is.counts().scope_bytes,
        }
    };
    let namesakes = |olds: &[usize], news: &[usize]| match (olds, news) {
        ([_], [_]) => if_alone(olds, news, false),
        _ => align(olds, news, mismatch).unwrap_or_else(|| by_line(olds, news, relative_line)),
    };
    matching.round(name_and_kind, namesakes);
    matching.round(|side, index| Some(name(side, index)), namesakes);

    // GCC leaves the members of a parameter pack unnamed, and clang the holder of a structured binding.
    let are_unnamed = |side, indices: &[usize]| indices.iter().all(|&index| name(side, index).is_empty());
    let if_unnamed = |olds: &[usize], news: &[usize]| {
        if are_unnamed(Side::Old, olds) || are_unnamed(Side::New, news) { namesakes(olds, news) } else { Pairs::new() }
    };
    // All parameters share one key, and locals have none.
    matching.round(|side, index| variable(side, index).is_parameter.then_some(()), if_unnamed);

    // One gone and one new on the same line is most likely a rename.
    let line_and_kind = |side, index| {
        let variable = variable(side, index);
        (variable.line > 0).then(|| (relative_line(side, index), variable.is_parameter))
    };
    matching.round(line_and_kind, |olds, news| if_alone(olds, news, true));
    matching
}

/// Whether the first round would pair the lists in order, which for most functions is much quicker to check.
fn has_same_distinct_names(old: &[SourceVariable], new: &[SourceVariable]) -> bool {
    const MAX_COMPARED: usize = 16;
    let is_same =
        |(old, new): (&SourceVariable, &SourceVariable)| old.name == new.name && old.is_parameter == new.is_parameter;
    if old.len() != new.len() || old.len() > MAX_COMPARED || !old.iter().zip(new).all(is_same) {
        return false;
    }
    let names: smallvec::SmallVec<[&str; MAX_COMPARED]> = old.iter().map(|it| spelling::variable(&it.name)).collect();
    (1..names.len()).all(|index| !names[..index].contains(&names[index]))
}

/// Whether a variable moved as far as the anchor before it or the one after it.
fn moved_with_an_anchor(
    was: &SourceVariable,
    is: &SourceVariable,
    anchors: &[Anchor],
    anchors_at_end: [Option<Anchor>; 2],
) -> bool {
    let shift = Anchor::new(was.line, is.line).shift;
    if !was.is_declared_in_function() {
        return shift == 0;
    }
    let before = anchor_before(anchors, was.line);
    let has_shift = |anchor: &Anchor| anchor.shift == shift;
    match anchors.get(before + 1) {
        _ if has_shift(&anchors[before]) => true,
        Some(after) => has_shift(after),
        None => anchors_at_end.iter().flatten().any(has_shift),
    }
}
