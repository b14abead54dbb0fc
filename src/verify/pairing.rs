//! Telling which scalar in the build under test is the same as a scalar in the unoptimised reference. A *scalar* is one
//! number or pointer in a variable.
//!
//! Functions and variables are paired as in a diff. All instances of a template then count as one function, because
//! compilers merge those that have the same code, and a debugger shows all their values under the name of one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::executable::Executable;
use crate::diff::Pairing;
use crate::dwarf::Scalar;
use crate::model::names::without_template_arguments;
use crate::model::{SourceFunction, SourceVariable, VariableId, paths};

/// One scalar of one source variable, in both builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScalarId(pub usize);

/// What identifies a scalar, by the names and lines that the reference has for it.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    declaration: Declaration,
    function: String,
    variable: Box<str>,
    variable_line: u32,
    path: String,
    bits: u64,
}

/// The name of a function's file, without its folder, and its line.
pub type Declaration = (String, u32);

pub fn declaration_of(function: &SourceFunction) -> Declaration {
    (paths::file_name(&function.file).to_owned(), function.line)
}

impl Key {
    fn new(function: &SourceFunction, variable: &SourceVariable, scalar: &Scalar) -> Self {
        Self {
            declaration: declaration_of(function),
            function: without_template_arguments(&function.name),
            variable: variable.name.as_str().into(),
            variable_line: variable.line,
            path: scalar.path.clone(),
            bits: scalar.bits.length(),
        }
    }
}

/// The scalars of the reference that are watched.
#[derive(Clone, Default)]
pub struct ScalarIds {
    by_key: FxHashMap<Key, ScalarId>,
    by_function: FxHashMap<Declaration, Vec<ScalarId>>,
}

impl ScalarIds {
    pub fn count(&self) -> usize {
        self.by_key.len()
    }

    pub fn in_function(&self, function: &SourceFunction) -> &[ScalarId] {
        self.by_function.get(&declaration_of(function)).map_or(&[], Vec::as_slice)
    }

    pub fn get(&self, function: &SourceFunction, variable: &SourceVariable, scalar: &Scalar) -> Option<ScalarId> {
        self.by_key.get(&Key::new(function, variable, scalar)).copied()
    }

    pub fn get_or_add(&mut self, function: &SourceFunction, variable: &SourceVariable, scalar: &Scalar) -> ScalarId {
        let next = ScalarId(self.count());
        let id = *self.by_key.entry(Key::new(function, variable, scalar)).or_insert(next);
        if id == next {
            self.by_function.entry(declaration_of(function)).or_default().push(id);
        }
        id
    }
}

/// What the reference's code shows of its functions.
pub struct ReferenceFacts {
    pub with_tainted_branch_or_lookup: FxHashSet<Declaration>,
    /// The groups of two or more that have the same code.
    pub identical_functions: Vec<Vec<Declaration>>,
}

/// What the reference has for a function of the build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counterpart {
    /// The reference has the same function, and their values can be compared.
    Comparable,
    Missing,
    /// The reference has the same function, but it branches on, or looks something up by, a number that is made from an
    /// address, the clock or a process id.
    TaintedBranchOrLookup,
}

pub struct ScalarPairing<'b> {
    /// For each paired variable of the build, the reference's function and variable.
    partners: FxHashMap<VariableId, (&'b SourceFunction, &'b SourceVariable)>,
    /// The functions of the build that the reference has too, by their indices in the build.
    counterparts: FxHashMap<usize, Counterpart>,
    /// The functions of the build whose code may also be running for other source functions.
    merged: FxHashSet<usize>,
    /// The ids given out so far. `of_build` adds one for each scalar that the build shows.
    pub ids: ScalarIds,
}

impl<'b> ScalarPairing<'b> {
    /// Every function is paired, since any may be a caller. Variables are paired only in those functions of the
    /// reference for which `pairs_variables` is true.
    pub fn new(
        pairing: &Pairing<'b>,
        facts: &ReferenceFacts,
        ids: ScalarIds,
        pairs_variables: impl Fn(&SourceFunction) -> bool,
    ) -> Self {
        let mut partners = FxHashMap::default();
        let mut counterparts = FxHashMap::default();
        let mut index_in_build = FxHashMap::default();
        for functions in pairing.functions.pairs.iter().filter(|pair| !pair.is_uncertain) {
            let in_reference = &pairing.old.functions[functions.old];
            let in_build = &pairing.new.functions[functions.new];
            let declaration = declaration_of(in_reference);
            let counterpart = if facts.with_tainted_branch_or_lookup.contains(&declaration) {
                Counterpart::TaintedBranchOrLookup
            } else {
                Counterpart::Comparable
            };
            counterparts.insert(functions.new, counterpart);
            index_in_build.insert(declaration, functions.new);
            if !pairs_variables(in_reference) {
                continue;
            }
            let variables = pairing.open(in_reference, in_build).variables;
            for pair in variables.pairs.iter().filter(|pair| !pair.is_uncertain) {
                let (old, new) = (&in_reference.variables[pair.old], &in_build.variables[pair.new]);
                // If the variable has moved to another line, the two builds are not of the same source.
                if old.line == new.line {
                    partners.insert(new.id, (in_reference, old));
                }
            }
        }
        Self { partners, counterparts, merged: merged_functions(&facts.identical_functions, &index_in_build), ids }
    }

    pub fn counterpart(&self, function: usize) -> Counterpart {
        self.counterparts.get(&function).copied().unwrap_or(Counterpart::Missing)
    }

    pub fn may_be_merged(&self, function: usize) -> bool {
        self.merged.contains(&function)
    }

    /// The id for a scalar of the build, which is given out on first use. None if the reference has no such variable.
    pub fn of_build(&mut self, variable: VariableId, scalar: &Scalar) -> Option<ScalarId> {
        let &(function, variable) = self.partners.get(&variable)?;
        Some(self.ids.get_or_add(function, variable, scalar))
    }
}

/// GCC and rustc keep one of several functions that have the same code, and often only its symbol. So if the build
/// lacks one of a group of identical functions, any of the others may be doing its work.
fn merged_functions(
    identical_functions: &[Vec<Declaration>],
    in_build: &FxHashMap<Declaration, usize>,
) -> FxHashSet<usize> {
    let mut merged = FxHashSet::default();
    for group in identical_functions {
        let kept: Vec<usize> = group.iter().filter_map(|function| in_build.get(function).copied()).collect();
        if kept.len() < group.len() {
            merged.extend(kept);
        }
    }
    merged
}

impl Executable<'_> {
    /// The index of the build's function that a frame is a copy of.
    pub fn source_function(&self, source: &SourceFunction) -> Option<usize> {
        let file = self.mapped(&source.file);
        let wanted = (file.as_str(), source.line, &source.name);
        self.build.functions.binary_search_by(|it| (&*it.file, it.line, &it.name).cmp(&wanted)).ok()
    }

    /// The build's variable that a local is a copy of. If one line declares several of the same name, this is the
    /// first.
    pub fn source_variable(&self, function: usize, source: &SourceVariable) -> Option<VariableId> {
        let is_same = |it: &SourceVariable| {
            (it.line, it.is_parameter, &it.name) == (source.line, source.is_parameter, &source.name)
        };
        Some(self.build.functions[function].variables.iter().find(|variable| is_same(variable))?.id)
    }
}
