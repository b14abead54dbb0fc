//! Which function, variable and line of the new build answers to each of the old.

use rustc_hash::FxHashMap;

use super::files::FileNumbers;
use super::functions::{pair_functions, pair_variables};
use super::lines::{Landmark, LineMap};
use super::matching::{Matching, Side};
use super::survival::Survival;
use crate::model::paths::Root;
use crate::model::{Build, SourceFunction};

pub struct Pairing<'a> {
    pub old: &'a Build,
    pub new: &'a Build,
    pub old_root: Root,
    pub new_root: Root,
    pub functions: Matching,
    pub survival: Survival,
    /// For each old file, its functions that paired for certain, in order.
    landmarks: FxHashMap<&'a str, Vec<Landmark>>,
}

pub struct FunctionPair<'a> {
    pub old: &'a SourceFunction,
    pub new: &'a SourceFunction,
    pub variables: Matching,
    pub lines: LineMap<'a>,
}

fn landmark(old: u32, new: u32) -> Option<Landmark> {
    (old > 0 && new > 0).then(|| (old, i64::from(new) - i64::from(old)))
}

impl<'a> Pairing<'a> {
    pub fn new(old: &'a Build, new: &'a Build) -> Self {
        let (old_root, new_root) = (Root::of(old), Root::of(new));
        let files = FileNumbers::new((old, &old_root), (new, &new_root));
        let mut functions = pair_functions(&old.functions, &new.functions, &files);
        functions.pairs.sort_unstable_by_key(|pair| pair.old);
        let mut landmarks: FxHashMap<&str, Vec<Landmark>> = FxHashMap::default();
        for pair in functions.pairs.iter().filter(|pair| !pair.is_uncertain) {
            let function = &old.functions[pair.old];
            landmarks.entry(&function.file).or_default().extend(landmark(function.line, new.functions[pair.new].line));
        }
        let survival = Survival::new(old, new, &files, &functions);
        Self { old, new, old_root, new_root, functions, survival, landmarks }
    }

    /// The function of the other build that pairs with this one, which is from `side`.
    pub fn partner(&self, side: Side, function: &SourceFunction) -> Option<&'a SourceFunction> {
        let both =
            self.functions.pairs.iter().map(|pair| (&self.old.functions[pair.old], &self.new.functions[pair.new]));
        both.map(|(old, new)| if side == Side::Old { (old, new) } else { (new, old) })
            .find(|it| std::ptr::eq(it.0, function))
            .map(|it| it.1)
    }

    pub fn open(&self, old: &'a SourceFunction, new: &'a SourceFunction) -> FunctionPair<'a> {
        let variables = pair_variables(old, new);
        let declared = variables
            .pairs
            .iter()
            .filter(|pair| !pair.is_uncertain)
            .map(|it| (&old.variables[it.old], &new.variables[it.new]));
        let inside = declared
            .filter(|(old, new)| old.file.is_none() && new.file.is_none())
            .filter_map(|(old, new)| landmark(old.line, new.line));
        let last_line = old.lines.last().map_or(old.line, |mark| mark.line);
        let in_file = self.landmarks.get(&*old.file).map_or(&[][..], Vec::as_slice);
        let after = in_file.get(in_file.partition_point(|landmark| landmark.0 <= last_line)).copied();
        let lines = LineMap::new(old, new, inside.collect(), after);
        FunctionPair { old, new, variables, lines }
    }
}
