//! Measures the coverage that is lost to *kills*, by cause. A kill is a debug record that has lost its value.
//!
//! A copy of the module gets a marker variable for each variable and cause. The marker holds a constant from each such
//! kill until the variable's next record. The copy is then compiled, and the markers are measured like any variable. A
//! constant is never clobbered, so this is the most that a new salvage rule could win: a real rule also needs its
//! operands to survive.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::history::{Histories, KillCause, KillReason, RecordHistory};
use super::twins::gets_twins;
use crate::ir::{self, Expression, Item, Location, Module, NewNodes, NodeId, Op, Operand, Record, TypeId, Value};
use crate::model::{Build, LineMark};

/// How a marker's name begins. The number of its cause follows, and then its variable's name.
const MARKER: &str = "dbgstats.kill ";

#[derive(Clone, Debug, Default)]
pub struct KillCost {
    pub variables: u64,
    pub bytes: u64,
    pub lines: u64,
}

/// A number for a cause that is the same in every input.
fn number_of(cause: &KillCause) -> u32 {
    crc32fast::hash(format!("{cause:?}").as_bytes())
}

/// The module's text with markers in place of its records, and the causes that they stand for.
pub fn mark(mut module: Module, histories: &[Histories]) -> (String, Vec<KillCause>) {
    let (context, metadata) = (&module.context, &module.context.metadata);
    let mut nodes = NewNodes::after(metadata);
    let mut markers: FxHashMap<NodeId, Vec<(KillCause, NodeId)>> = FxHashMap::default();
    let cause_of = |record: &Record, history: &RecordHistory| {
        // A variable that is never given a value is `undef`. Older LLVMs also write that for a kill.
        let is_unset = record.location.operands.iter().any(|operand| operand.value == Value::Constant("undef"));
        let is_in_memory = record.assignment.as_ref().is_some_and(|assignment| !assignment.address.is_killed());
        if !record.location.is_killed() || !gets_twins(record) || is_in_memory {
            return None;
        }
        match &history.cause {
            Some(cause) => Some(cause.clone()),
            None if is_unset && !context.debug_intrinsics => None,
            None => Some(KillCause::new("other", KillReason::Unseen)),
        }
    };
    // First define a marker for each variable and each cause that kills it.
    for (function, histories) in module.functions.iter().zip(histories) {
        for (id, record) in function.records_in_order() {
            let variable = record.variable.node;
            let (Some(cause), Some(scope)) = (cause_of(record, &histories[id]), metadata.node(variable, "scope"))
            else {
                continue;
            };
            let own = markers.entry(variable).or_default();
            if own.iter().all(|(known, _)| *known != cause) {
                let name = metadata.word(variable, "name").unwrap_or_default().trim_matches('"');
                let field =
                    |name| metadata.node(variable, name).map(|node| format!(", {name}: {node}")).unwrap_or_default();
                let (number, line) = (number_of(&cause), metadata.number(variable, "line").unwrap_or(0));
                let rest = format!("scope: {scope}, line: {line}{}{}", field("file"), field("type"));
                let marker = nodes.define(format_args!("!DILocalVariable(name: \"{MARKER}{number} {name}\", {rest})"));
                own.push((cause, marker));
            }
        }
    }
    // Then replace each record with one for each marker of its variable. Only the marker of its own cause has a value.
    for (function, histories) in module.functions.iter_mut().zip(histories) {
        for block in function.blocks.indices() {
            let mut items = Vec::new();
            for item in std::mem::take(&mut function.blocks[block].items) {
                items.push(item);
                let Item::Record(id) = item else { continue };
                if !gets_twins(&function.records[id]) || function.records[id].deleted {
                    continue;
                }
                function.records[id].deleted = true;
                let record = function.records[id].clone();
                let own = cause_of(&record, &histories[id]);
                for (cause, marker) in markers.get(&record.variable.node).into_iter().flatten() {
                    let value = if own.as_ref() == Some(cause) { Value::Constant("1") } else { Value::POISON };
                    let expression =
                        Expression(Vec::from_iter(record.location.expression.fragment().map(Op::Fragment)));
                    let location = Location::new(Operand::new(TypeId::I32, value), expression);
                    items.push(function.add_record(Record::new(location, *marker, record.debug_location)));
                }
            }
            function.blocks[block].items = items;
        }
    }
    let mut causes: Vec<_> = markers.into_values().flatten().map(|(cause, _)| cause).collect();
    causes.sort_unstable();
    causes.dedup();
    (ir::write(&module) + &nodes.text, causes)
}

/// What each cause costs in a build of marked modules, the costliest first.
pub fn costs(marked: &Build, causes: &[KillCause]) -> Vec<(KillCause, KillCost)> {
    let causes: FxHashMap<_, _> = causes.iter().map(|cause| (number_of(cause), cause)).collect();
    let cause_of = |marker_name: &str| {
        let number = marker_name.strip_prefix(MARKER)?.split(' ').next()?;
        causes.get(&number.parse().ok()?).copied()
    };
    let mut costs: BTreeMap<&KillCause, KillCost> = BTreeMap::new();
    for variable in marked.functions.iter().flat_map(|function| &function.variables) {
        let bytes = variable.counts().covered_bytes();
        if bytes > 0
            && let Some(cause) = cause_of(&variable.name)
        {
            let cost = costs.entry(cause).or_default();
            cost.variables += 1;
            cost.bytes += bytes;
            cost.lines += variable.lines.iter().filter(|mark| mark.has(LineMark::AVAILABLE)).count() as u64;
        }
    }
    let mut costs: Vec<_> = costs.into_iter().map(|(cause, cost)| (cause.clone(), cost)).collect();
    costs.sort_by_key(|(_, cost)| std::cmp::Reverse((cost.bytes, cost.lines)));
    costs
}
