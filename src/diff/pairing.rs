//! Which function, variable and line of the new build corresponds to each of the old.

use std::cell::LazyCell;

use rustc_hash::FxHashMap;

use super::files::FileNumbers;
use super::functions::pair_functions;
use super::hidden::MissingTypes;
use super::line_map::{Anchor, LineMap};
use super::matching::{Matching, Pair, Side};
use super::survival::{SourceEvidence, Survival};
use super::units::UnitPairing;
use super::variables::{declaration_anchors, pair_variables};
use crate::model::paths::Root;
use crate::model::{Build, FunctionId, SourceFunction, VariableId};

pub struct Pairing<'a> {
    pub old: &'a Build,
    pub new: &'a Build,
    pub old_root: Root,
    pub new_root: Root,
    /// Its pairs are in the order of the old functions.
    pub functions: Matching,
    pub units: UnitPairing<'a>,
    pub survival: Survival,
    pub lost_types: MissingTypes<'a>,
    pub restored_types: MissingTypes<'a>,
    files: FileNumbers<'a>,
    /// For each old file, the first lines of its functions that paired for certain, in order.
    function_anchors: FxHashMap<&'a str, Vec<Anchor>>,
}

pub struct FunctionPair<'a> {
    pub old: &'a SourceFunction,
    pub new: &'a SourceFunction,
    pub variables: Matching,
    pub lines: LineMap<'a>,
    /// The function's first line, and those of its variables that paired for certain, in order.
    pub declarations: Vec<Anchor>,
    pub last_line: Option<Anchor>,
    pub next_function: Option<Anchor>,
}

impl<'a> Pairing<'a> {
    pub fn new(old: &'a Build, new: &'a Build) -> Self {
        let (old_root, new_root) = (Root::of(old), Root::of(new));
        let files = FileNumbers::new((old, &old_root), (new, &new_root));
        let mut functions = pair_functions(&old.functions, &new.functions, &files);
        functions.pairs.sort_by_key(|pair| pair.old);
        let pair_units = || {
            let units = UnitPairing::new(old, new, &files, &functions);
            let survival = Survival::new(old, new, &files, &functions, &units);
            (units, survival)
        };
        let ((units, survival), function_anchors) = rayon::join(pair_units, || function_anchors(old, new, &functions));
        let is_edited = |pair: &Pair| is_file_edited(old, &old.functions[pair.old], new, &new.functions[pair.new]);
        let is_source_edited = LazyCell::new(|| functions.pairs.iter().any(|pair| is_edited(pair) == Some(true)));
        let lost_types = MissingTypes::new(new, old, &units, || *is_source_edited);
        let restored_types = MissingTypes::new(old, new, &units, || *is_source_edited);
        Self {
            old,
            new,
            old_root,
            new_root,
            functions,
            units,
            survival,
            lost_types,
            restored_types,
            files,
            function_anchors,
        }
    }

    pub(super) fn is_same_file(&self, old: &SourceFunction, new: &SourceFunction) -> bool {
        self.files.of(Side::Old, &old.file) == self.files.of(Side::New, &new.file)
    }

    /// Whether the two functions' files differ. None unless both builds have a checksum.
    pub fn is_file_edited(&self, old: &SourceFunction, new: &SourceFunction) -> Option<bool> {
        is_file_edited(self.old, old, self.new, new)
    }

    /// None unless the code of both builds was read.
    pub fn has_same_code(&self) -> Option<bool> {
        Some(self.old.code_checksum? == self.new.code_checksum? && self.old.code_bytes == self.new.code_bytes)
    }

    /// Whether an edit above it moved the last function of an old file.
    pub(super) fn has_shifted(&self, file: &str) -> bool {
        self.anchors_in(file).last().is_some_and(|anchor| anchor.shift != 0)
    }

    /// What became of the source of an old function that has no partner.
    pub(super) fn source_of_unpaired(&self, function: &SourceFunction) -> SourceEvidence {
        let checksum = self.old.checksum_of(&function.file);
        if checksum.is_some() && checksum == self.new.checksum_of(&function.file) {
            return SourceEvidence::Unchanged;
        }
        let anchors = self.anchors_in(&function.file);
        let (before, after) = anchors.split_at(anchors.partition_point(|anchor| anchor.line <= function.line));
        let shift_before = before.last().map_or(0, |anchor| anchor.shift);
        if after.first().is_some_and(|next| next.shift != shift_before) {
            SourceEvidence::Edited
        } else {
            SourceEvidence::Unknown
        }
    }

    fn anchors_in(&self, file: &str) -> &[Anchor] {
        self.function_anchors.get(file).map_or(&[], Vec::as_slice)
    }

    pub(super) fn pair_of(&self, old: FunctionId) -> Option<Pair> {
        let pairs = &self.functions.pairs;
        let index = pairs.binary_search_by_key(&old.index(), |pair| pair.old).ok()?;
        Some(pairs[index])
    }

    /// The function of the other build that pairs with this one, which is from `side`.
    pub fn partner(&self, side: Side, function: &SourceFunction) -> Option<&'a SourceFunction> {
        match side {
            Side::Old => Some(&self.new.functions[self.pair_of(function.id)?.new]),
            Side::New => {
                let pair = self.functions.pairs.iter().find(|pair| pair.new == function.id.index())?;
                Some(&self.old.functions[pair.old])
            }
        }
    }

    /// For each variable of an old function, the new build's variable that pairs with it.
    pub fn partners_of_variables(&self, old: &'a SourceFunction) -> Vec<Option<VariableId>> {
        let mut partners = vec![None; old.variables.len()];
        if let Some(new) = self.partner(Side::Old, old) {
            for pair in &self.open(old, new).variables.pairs {
                partners[pair.old] = Some(new.variables[pair.new].id);
            }
        }
        partners
    }

    /// Pairs the variables and lines of two functions.
    pub fn open(&self, old: &'a SourceFunction, new: &'a SourceFunction) -> FunctionPair<'a> {
        let end = old.lines.last_line().unwrap_or(old.line);
        let in_file = self.anchors_in(&old.file);
        let next_function = in_file.get(in_file.partition_point(|anchor| anchor.line <= end)).copied();
        let variables = pair_variables(old, new, next_function);
        let declarations = declaration_anchors(old, new, &variables.pairs);
        let lines = LineMap::new(old, new, &declarations, next_function);
        let last_line = Anchor::at_last_line(old, new);
        FunctionPair { old, new, variables, lines, declarations, last_line, next_function }
    }
}

fn is_file_edited(old: &Build, was: &SourceFunction, new: &Build, is: &SourceFunction) -> Option<bool> {
    Some(old.checksum_of(&was.file)? != new.checksum_of(&is.file)?)
}

fn function_anchors<'a>(old: &'a Build, new: &Build, functions: &Matching) -> FxHashMap<&'a str, Vec<Anchor>> {
    let mut anchors: FxHashMap<&str, Vec<Anchor>> = FxHashMap::default();
    for pair in functions.pairs.iter().filter(|pair| !pair.is_uncertain) {
        let (was, is) = (&old.functions[pair.old], &new.functions[pair.new]);
        if let Some(anchor) = Anchor::if_known(was.line, is.line) {
            anchors.entry(&was.file).or_default().push(anchor);
        }
    }
    anchors
}
