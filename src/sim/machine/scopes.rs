//! The tree of a function's lexical scopes and inlined calls, with the code and the variables of each.
//!
//! Scopes may nest 400 deep, and deeper ones count as the function's own. A function inside more than 200 namespaces
//! and classes loses their names.

use std::ops::Range;

use index_vec::{IndexVec, define_index_type, index_vec};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{MachineBlockId, MachineCode};
use crate::ir::{Function, Instance, Metadata, NodeId};

define_index_type! {
    /// An index into [`Scopes::scopes`]. Parents come before their children.
    pub struct ScopeId = u32;
}

define_index_type! {
    /// An index into [`Scopes::variables`].
    pub struct VariableId = u32;
}

impl ScopeId {
    /// The function itself.
    pub const ROOT: Self = Self::from_raw_unchecked(0);
}

/// Deeper scopes are counted with the function's, which bounds every walk over the tree.
const DEEPEST: usize = 400;

pub struct Scope {
    pub instance: Instance,
    pub parent: Option<ScopeId>,
    pub children: Vec<ScopeId>,
    /// Sorted and disjoint. Includes the children's.
    pub ranges: Vec<Range<u32>>,
    /// The blocks with an instruction that names this scope or one inside it, sorted.
    pub blocks: Vec<MachineBlockId>,
    pub variables: Vec<VariableId>,
    depth: usize,
}

/// Only scopes that have code are here, and only their variables.
pub struct Scopes {
    pub scopes: IndexVec<ScopeId, Scope>,
    pub variables: IndexVec<VariableId, (Instance, ScopeId)>,
    /// For each block, whether none of its instructions has a line.
    pub is_artificial: IndexVec<MachineBlockId, bool>,
    scope_ids: FxHashMap<Instance, ScopeId>,
    variable_ids: FxHashMap<Instance, VariableId>,
}

/// The scope that a node names. A `DILexicalBlockFile` is skipped, since it only changes the file.
pub fn scope_of(node: NodeId, metadata: &Metadata) -> Option<NodeId> {
    metadata.chain(node, "scope").skip(1).find(|&scope| metadata.kind(scope) != Some("DILexicalBlockFile"))
}

fn scope_at(location: NodeId, metadata: &Metadata) -> Option<Instance> {
    Some(Instance { node: scope_of(location, metadata)?, inlined_at: metadata.node(location, "inlinedAt") })
}

impl Scope {
    fn new(instance: Instance, parent: Option<ScopeId>, depth: usize) -> Self {
        Self {
            instance,
            parent,
            children: Vec::new(),
            ranges: Vec::new(),
            blocks: Vec::new(),
            variables: Vec::new(),
            depth,
        }
    }

    /// How many bytes of `range` lie in the scope.
    pub fn overlap(&self, range: &Range<u32>) -> u32 {
        let first = self.ranges.partition_point(|own| own.end <= range.start);
        let touched = self.ranges[first..].iter().take_while(|own| own.start < range.end);
        touched.map(|own| own.end.min(range.end) - own.start.max(range.start)).sum()
    }
}

impl Scopes {
    pub fn new(code: &MachineCode, function: &Function, subprogram: NodeId, metadata: &Metadata) -> Self {
        let root = Instance { node: subprogram, inlined_at: None };
        let mut scopes = Self {
            scopes: index_vec![Scope::new(root, None, 0)],
            variables: IndexVec::new(),
            is_artificial: index_vec![true; code.blocks.len()],
            scope_ids: [(root, ScopeId::ROOT)].into_iter().collect(),
            variable_ids: FxHashMap::default(),
        };
        scopes.find_code(code, metadata);
        scopes.find_variables(function, metadata);
        scopes
    }

    pub fn variable(&self, instance: Instance) -> Option<VariableId> {
        self.variable_ids.get(&instance).copied()
    }

    /// The scope in which a variable is declared.
    pub fn scope_of_variable(&self, variable: VariableId) -> &Scope {
        &self.scopes[self.variables[variable].1]
    }

    /// The scopes in the order of their DIEs: each before its children.
    pub fn in_order(&self) -> impl Iterator<Item = (ScopeId, &Scope)> {
        let mut pending = vec![ScopeId::ROOT];
        std::iter::from_fn(move || {
            let id = pending.pop()?;
            pending.extend(self.scopes[id].children.iter().rev());
            Some((id, &self.scopes[id]))
        })
    }

    fn intern(&mut self, instance: Instance, metadata: &Metadata) -> ScopeId {
        let parent_of = |scope: &Instance| match metadata.kind(scope.node) {
            Some("DILexicalBlock") => Some(Instance { node: scope_of(scope.node, metadata)?, ..*scope }),
            Some("DISubprogram") => scope_at(scope.inlined_at?, metadata),
            _ => None,
        };
        // Walk outwards to a scope that is already in the tree.
        let (mut new, mut known) = (Vec::new(), None);
        for scope in std::iter::successors(Some(instance), parent_of).take(DEEPEST) {
            known = self.scope_ids.get(&scope).copied();
            if known.is_some() {
                break;
            }
            new.push(scope);
        }
        let Some(mut innermost) = known else { return ScopeId::ROOT };
        if self.scopes[innermost].depth + new.len() > DEEPEST {
            return ScopeId::ROOT;
        }
        for instance in new.into_iter().rev() {
            let parent = innermost;
            innermost = self.scopes.push(Scope::new(instance, Some(parent), self.scopes[parent].depth + 1));
            self.scopes[parent].children.push(innermost);
            self.scope_ids.insert(instance, innermost);
        }
        innermost
    }

    /// An instruction without a location goes with the one before it in its block, or else with the
    /// innermost scope that the code on both sides of it shares.
    fn find_code(&mut self, code: &MachineCode, metadata: &Metadata) {
        // Where the last instruction that has a scope ends.
        let mut previous_end = 0;
        for block in code.blocks.indices() {
            let mut current = None;
            for (_, step) in code.steps_in(block).filter(|(_, step)| step.size > 0) {
                if let Some(location) = step.location
                    && current.is_none_or(|(last, _)| last != location)
                {
                    self.is_artificial[block] &= metadata.number(location, "line").unwrap_or(0) == 0;
                    let scope =
                        scope_at(location, metadata).map_or(ScopeId::ROOT, |scope| self.intern(scope, metadata));
                    current = Some((location, scope));
                }
                let Some((_, innermost)) = current else { continue };
                let mut next = Some(innermost);
                while let Some(id) = next {
                    let scope = &mut self.scopes[id];
                    match scope.ranges.last_mut() {
                        Some(last) if last.end == previous_end => last.end = step.end(),
                        _ => scope.ranges.push(step.address..step.end()),
                    }
                    if scope.blocks.last() != Some(&block) {
                        scope.blocks.push(block);
                    }
                    next = scope.parent;
                }
                previous_end = step.end();
            }
        }
        self.scopes[ScopeId::ROOT].ranges = std::iter::once(0..code.size()).collect();
        self.scopes[ScopeId::ROOT].blocks = code.blocks.indices().collect();
    }

    /// Finds the variables that a subprogram retains or that have a debug record, even a killed one. So the set does
    /// not depend on which records were salvaged.
    fn find_variables(&mut self, function: &Function, metadata: &Metadata) {
        let mut subprograms = FxHashSet::default();
        let nodes = self.scopes.iter().map(|scope| scope.instance.node).filter(|&node| subprograms.insert(node));
        let retained = nodes.flat_map(|node| metadata.elements(node, "retainedNodes"));
        let mut variables: Vec<_> =
            retained.chain(function.records.iter().map(|record| record.variable.node)).collect();
        variables.sort_unstable();
        variables.dedup();
        let mut by_scope: FxHashMap<NodeId, Vec<NodeId>> = FxHashMap::default();
        for variable in variables.into_iter().filter(|&node| metadata.kind(node) == Some("DILocalVariable")) {
            if let Some(scope) = scope_of(variable, metadata) {
                by_scope.entry(scope).or_default().push(variable);
            }
        }
        for variables in by_scope.values_mut() {
            variables.sort_by_key(|&variable| metadata.number(variable, "arg").unwrap_or(u64::MAX));
        }
        for (id, scope) in self.scopes.iter_mut_enumerated() {
            for &node in by_scope.get(&scope.instance.node).into_iter().flatten() {
                let instance = Instance { node, ..scope.instance };
                let variable = self.variables.push((instance, id));
                scope.variables.push(variable);
                self.variable_ids.insert(instance, variable);
            }
        }
    }
}
