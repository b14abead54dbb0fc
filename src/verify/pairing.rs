//! Telling which scalar in one build is the same as a scalar in the other.
//!
//! Functions and variables are paired as in a diff. All instances of a template then count as one function, because
//! compilers merge those that have the same code, and a debugger shows all their values under the name of one.

use rustc_hash::{FxHashMap, FxHashSet};

use super::executable::Executable;
use super::reference_runner::ReferenceAnalysis;
use crate::diff::Pairing;
use crate::dwarf::Scalar;
use crate::model::names::without_template_arguments;
use crate::model::{SourceFunction, SourceVariable, VariableId, paths};

/// One scalar of one source variable, in both builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ScalarId(pub usize);

/// What identifies a scalar, by the names and lines that the reference has for it.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    declaration: (String, u32),
    function: String,
    variable: Box<str>,
    variable_line: u32,
    path: String,
    bits: u64,
}

/// The name of the function's file, without its folder, and its line.
fn declaration_of(function: &SourceFunction) -> (String, u32) {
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

/// What the reference has for a function of the build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counterpart {
    /// The reference has the same function, and their values can be compared.
    Comparable,
    Missing,
    /// The reference has the same function, but its path through it depends on an address, the clock or a process id.
    TaintedControlFlow,
}

pub struct ScalarPairing<'b> {
    /// For each paired variable of the build, the reference's function and variable.
    partners: FxHashMap<VariableId, (&'b SourceFunction, &'b SourceVariable)>,
    /// The functions of the build that the reference has too.
    paired: FxHashMap<usize, Counterpart>,
    /// The functions of the build that may stand for others as well.
    merged: FxHashSet<usize>,
    ids: FxHashMap<Key, ScalarId>,
    /// The scalars of each function, by where the function is declared.
    by_function: FxHashMap<(String, u32), Vec<ScalarId>>,
}

impl<'b> ScalarPairing<'b> {
    pub fn new(pairing: &Pairing<'b>, analysis: &ReferenceAnalysis<'_, '_>) -> Self {
        let (reference, build, mut partners) = (pairing.old, pairing.new, FxHashMap::default());
        let certain = pairing.functions.pairs.iter().filter(|pair| !pair.is_uncertain);
        for functions in certain.clone() {
            let (old, new) = (&reference.functions[functions.old], &build.functions[functions.new]);
            for pair in pairing.open(old, new).variables.pairs.iter().filter(|pair| !pair.is_uncertain) {
                // If the variable has moved to another line, the two builds are not of the same source.
                if old.variables[pair.old].line == new.variables[pair.new].line {
                    let id = new.variables[pair.new].id;
                    partners.insert(id, (old, &old.variables[pair.old]));
                }
            }
        }
        let tainted: FxHashSet<_> = analysis.functions_with_tainted_control_flow().map(declaration_of).collect();
        let counterpart = |old: usize| {
            if tainted.contains(&declaration_of(&reference.functions[old])) {
                Counterpart::TaintedControlFlow
            } else {
                Counterpart::Comparable
            }
        };
        let in_build: FxHashMap<_, _> =
            certain.clone().map(|pair| (declaration_of(&reference.functions[pair.old]), pair.new)).collect();
        let merged = merged_functions(&analysis.twins, &in_build);
        let paired = certain.map(|pair| (pair.new, counterpart(pair.old))).collect();
        Self { partners, paired, merged, ids: FxHashMap::default(), by_function: FxHashMap::default() }
    }

    pub fn counterpart(&self, function: usize) -> Counterpart {
        self.paired.get(&function).copied().unwrap_or(Counterpart::Missing)
    }

    pub fn may_be_merged(&self, function: usize) -> bool {
        self.merged.contains(&function)
    }

    /// The scalars that the build has shown for a function of the reference.
    pub fn in_function(&self, function: &SourceFunction) -> &[ScalarId] {
        self.by_function.get(&declaration_of(function)).map_or(&[], Vec::as_slice)
    }

    pub fn count(&self) -> usize {
        self.ids.len()
    }

    /// The id for a scalar of the build, which is given out on first use. None if the reference has no such variable.
    pub fn of_build(&mut self, variable: VariableId, scalar: &Scalar) -> Option<ScalarId> {
        let &(function, variable) = self.partners.get(&variable)?;
        let key = Key::new(function, variable, scalar);
        if let Some(&id) = self.ids.get(&key) {
            return Some(id);
        }
        let id = ScalarId(self.ids.len());
        self.ids.insert(key, id);
        self.by_function.entry(declaration_of(function)).or_default().push(id);
        Some(id)
    }

    /// The id for a scalar of the reference. None if the build has not shown it.
    pub fn of_reference(
        &self,
        function: &SourceFunction,
        variable: &SourceVariable,
        scalar: &Scalar,
    ) -> Option<ScalarId> {
        self.ids.get(&Key::new(function, variable, scalar)).copied()
    }
}

/// GCC and rustc keep one of several functions that have the same code, and often only its symbol. So if the build
/// lacks one of a group of twins, any of the others may be doing its work.
fn merged_functions(twins: &[Vec<&SourceFunction>], in_build: &FxHashMap<(String, u32), usize>) -> FxHashSet<usize> {
    let mut merged = FxHashSet::default();
    for group in twins {
        let kept: Vec<usize> = group.iter().filter_map(|twin| in_build.get(&declaration_of(twin)).copied()).collect();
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
