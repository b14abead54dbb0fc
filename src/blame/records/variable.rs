//! Finds the variable under study, the [`Subject`], in the metadata of an IR module.

use std::collections::{BTreeMap, BTreeSet};

use crate::blame::subject::Subject;
use crate::error::{InFile, Result};
use crate::ir::{Metadata, Module, NodeId};

pub fn subprogram_of(scope: NodeId, metadata: &Metadata<'_>) -> Option<NodeId> {
    metadata.chain(scope, "scope").find(|&scope| metadata.kind(scope) == Some("DISubprogram"))
}

pub fn is_at(node: NodeId, line: u32, metadata: &Metadata<'_>) -> bool {
    metadata.number(node, "line").unwrap_or(0) == u64::from(line)
}

/// The variable's `DILocalVariable` in each instance of its function that has records of it.
pub fn nodes_of(subject: &Subject, module: &Module<'_>) -> Vec<NodeId> {
    let metadata = &module.context.metadata;
    let is_named = |&node: &NodeId| {
        is_at(node, subject.line, metadata) && metadata.string(node, "name").is_some_and(|it| it == subject.variable)
    };
    let recorded = module.functions.iter().flat_map(|function| &function.records).map(|record| record.variable.node);
    let mut by_function: BTreeMap<NodeId, BTreeSet<NodeId>> = BTreeMap::new();
    for node in recorded.filter(is_named) {
        if let Some(function) = subprogram_of(node, metadata).filter(|&it| is_at(it, subject.function_line, metadata)) {
            by_function.entry(function).or_default().insert(node);
        }
    }
    let choose = |(function, mut nodes): (NodeId, BTreeSet<NodeId>)| {
        nodes.extend(metadata.elements(function, "retainedNodes").filter(is_named));
        let mut nodes = Vec::from_iter(nodes);
        // A reduced module may have lost the other variables of this name and line.
        if subject.namesakes == 1 || nodes.len() == 1 {
            return nodes;
        }
        // The subject's ordinal counts in the order of DWARF, where a scope's own variables come before those of the
        // scopes within it.
        nodes.sort_by_cached_key(|&node| {
            let mut scopes: Vec<_> =
                metadata.chain(node, "scope").skip(1).take_while(|&scope| scope != function).collect();
            scopes.reverse();
            scopes
        });
        Vec::from_iter(nodes.get(subject.ordinal as usize).copied())
    };
    by_function.into_iter().flat_map(choose).collect()
}

/// The symbols of the functions that have records of the variable: its own, and those that it is inlined into.
pub fn functions_holding(subject: &Subject, text: &str) -> Result<Vec<String>> {
    let module = Module::parse(text).in_file("the compiler's IR")?;
    let nodes = nodes_of(subject, &module);
    let holders = module.functions.iter().filter(|it| it.records.iter().any(|it| nodes.contains(&it.variable.node)));
    Ok(holders.map(|function| function.name.to_owned()).collect())
}
