//! Telling which number in one build is the same as one in the other.
//!
//! Functions and variables pair as in a diff. The instances of a template then count as one, since compilers merge
//! those that have the same code, and a debugger shows all their values under one's name.

use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::Binary;
use crate::diff::Pairing;
use crate::dwarf::Scalar;
use crate::model::names::without_template_arguments;
use crate::model::{Build, SourceFunction, SourceVariable, paths};

/// One scalar of one source variable, in both builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PartId(pub usize);

/// Indices into the functions of the build under test, and into that one's variables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VariableId {
    pub function: usize,
    pub variable: usize,
}

/// In the reference's words.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    place: (String, u32),
    function: String,
    variable: Box<str>,
    variable_line: u32,
    path: String,
    bits: u64,
}

fn place_of(function: &SourceFunction) -> (String, u32) {
    (paths::file_name(&function.file).to_owned(), function.line)
}

impl Key {
    fn new(function: &SourceFunction, variable: &SourceVariable, scalar: &Scalar) -> Self {
        Self {
            place: place_of(function),
            function: without_template_arguments(&function.name),

            variable: variable.name.clone(),
            variable_line: variable.line,
            path: scalar.path.clone(),
            bits: scalar.bits.length(),
        }
    }
}

/// What the reference says of a frame's function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Plain,
    Unpaired,
    Steered,
}

pub struct Parts<'b> {
    partners: FxHashMap<VariableId, (&'b SourceFunction, &'b SourceVariable)>,
    /// The functions of the build that the reference has too.
    paired: FxHashMap<usize, Standing>,
    ids: FxHashMap<Key, PartId>,
    /// By the last name of the function's file, and its line.
    by_function: FxHashMap<(String, u32), Vec<PartId>>,
}

impl<'b> Parts<'b> {
    /// `steered` are the reference's functions whose path depends on chance.
    pub fn new<'s>(reference: &'b Build, build: &'b Build, steered: impl Iterator<Item = &'s SourceFunction>) -> Self {
        let (pairing, mut partners) = (Pairing::new(reference, build), FxHashMap::default());
        let certain = pairing.functions.pairs.iter().filter(|pair| !pair.is_uncertain);
        for functions in certain.clone() {
            let (old, new) = (&reference.functions[functions.old], &build.functions[functions.new]);
            for pair in pairing.open(old, new).variables.pairs.iter().filter(|pair| !pair.is_uncertain) {
                // One that has moved shows that the source is not the same.
                if old.variables[pair.old].line == new.variables[pair.new].line {
                    let id = VariableId { function: functions.new, variable: pair.new };
                    partners.insert(id, (old, &old.variables[pair.old]));
                }
            }
        }
        let steered: FxHashSet<_> = steered.map(place_of).collect();
        let standing = |old: usize| {
            if steered.contains(&place_of(&reference.functions[old])) { Standing::Steered } else { Standing::Plain }
        };
        let paired = certain.map(|pair| (pair.new, standing(pair.old))).collect();
        Self { partners, paired, ids: FxHashMap::default(), by_function: FxHashMap::default() }
    }

    pub fn standing(&self, function: usize) -> Standing {
        self.paired.get(&function).copied().unwrap_or(Standing::Unpaired)
    }

    /// Those of a function of the reference.
    pub fn in_function(&self, function: &SourceFunction) -> &[PartId] {
        self.by_function.get(&place_of(function)).map_or(&[], Vec::as_slice)
    }

    pub fn count(&self) -> usize {
        self.ids.len()
    }

    /// None if the reference has no such variable.
    pub fn of_build(&mut self, variable: VariableId, scalar: &Scalar) -> Option<PartId> {
        let (&(function, variable), next) = (self.partners.get(&variable)?, PartId(self.ids.len()));
        Some(*self.ids.entry(Key::new(function, variable, scalar)).or_insert_with(|| {
            self.by_function.entry(place_of(function)).or_default().push(next);
            next
        }))
    }

    /// None if the build has not shown it.
    pub fn of_reference(
        &self,
        function: &SourceFunction,
        variable: &SourceVariable,
        scalar: &Scalar,
    ) -> Option<PartId> {
        self.ids.get(&Key::new(function, variable, scalar)).copied()
    }
}

impl Binary<'_> {
    /// The index of the build's function that a frame is a copy of.
    pub fn source_function(&self, source: &SourceFunction) -> Option<usize> {
        let file = self.mapped(&source.file);
        let wanted = (file.as_str(), source.line, &source.name);
        self.build.functions.binary_search_by(|it| (&*it.file, it.line, &it.name).cmp(&wanted)).ok()
    }

    /// Of namesakes on one line, this is the first.
    pub fn source_variable(&self, function: usize, source: &SourceVariable) -> Option<VariableId> {
        let is_it = |it: &SourceVariable| {
            (it.line, it.is_parameter, &it.name) == (source.line, source.is_parameter, &source.name)
        };
        Some(VariableId { function, variable: self.build.functions[function].variables.iter().position(is_it)? })
    }
}
