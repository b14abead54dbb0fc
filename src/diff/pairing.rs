//! Which function, variable and line of the new build answers to each of the old.

use rustc_hash::FxHashMap;

use super::files::FileNumbers;
use super::functions::{declarations, pair_functions, pair_variables};
use super::lines::{Landmark, LineMap, landmark, last_line};
use super::matching::{Matching, Side};
use super::survival::Survival;
use super::units::UnitPairing;
use crate::model::paths::Root;
use crate::model::{Build, SourceFunction};

pub struct Pairing<'a> {
    pub old: &'a Build,
    pub new: &'a Build,
    pub old_root: Root,
    pub new_root: Root,
    pub functions: Matching,
    pub units: UnitPairing<'a>,
    pub survival: Survival,
    files: FileNumbers<'a>,
    /// For each old file, its functions that paired for certain, in order.
    landmarks: FxHashMap<&'a str, Vec<Landmark>>,
}

pub struct FunctionPair<'a> {
    pub old: &'a SourceFunction,
    pub new: &'a SourceFunction,
    pub variables: Matching,
    pub lines: LineMap<'a>,
    /// The function's first line and its variables that paired for certain, in order.
    pub landmarks: Vec<Landmark>,
    pub last_line: Option<Landmark>,
    pub next_function: Option<Landmark>,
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
        let units = UnitPairing::new(old, new, &files, &functions);
        let survival = Survival::new(old, new, &files, &functions, &units);
        Self { old, new, old_root, new_root, functions, units, survival, files, landmarks }
    }

    pub(super) fn is_same_file(&self, old: &SourceFunction, new: &SourceFunction) -> bool {
        self.files.of(Side::Old, &old.file) == self.files.of(Side::New, &new.file)
    }

    /// Whether the two functions' files differ. None unless both builds have a checksum.
    pub(super) fn is_file_edited(&self, old: &SourceFunction, new: &SourceFunction) -> Option<bool> {
        let checksum = |build: &Build, file: &str| build.provenance.as_ref()?.checksums.get(file).copied();
        Some(checksum(self.old, &old.file)? != checksum(self.new, &new.file)?)
    }

    /// Whether an edit above it moved the last function of an old file.
    pub(super) fn has_shifted(&self, file: &str) -> bool {
        self.landmarks.get(file).and_then(|landmarks| landmarks.last()).is_some_and(|landmark| landmark.1 != 0)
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
        let end = old.lines.last().map_or(old.line, |mark| mark.line);
        let in_file = self.landmarks.get(&*old.file).map_or(&[][..], Vec::as_slice);
        let next_function = in_file.get(in_file.partition_point(|landmark| landmark.0 <= end)).copied();
        let variables = pair_variables(old, new, next_function);
        let landmarks = declarations(old, new, &variables.pairs);
        let lines = LineMap::new(old, new, landmarks.clone(), next_function);
        FunctionPair { old, new, variables, lines, landmarks, last_line: last_line(old, new), next_function }
    }
}
