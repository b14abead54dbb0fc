//! Decides which variables stay in the frame for their whole scope, and what each `#dbg_assign` means.
//!
//! Afterwards a variable has either declares of allocas, which do not overlap, or records that take effect where they
//! stand. A `#dbg_assign` whose store survives puts the variable in memory; one whose store was deleted gives only its
//! value. If all of a variable's stores survive, it never leaves the frame.

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Expression, Fragment, Function, Instance, Location, Metadata, Op, Record, RecordId, RecordKind};
use crate::sim::machine::is_static_alloca;

/// Whether the record gives its variable one address for its whole scope.
pub fn is_declare_in_frame(record: &Record, function: &Function) -> bool {
    record.kind == RecordKind::Declare && is_in_frame(&record.location, function)
}

fn is_in_frame(location: &Location, function: &Function) -> bool {
    matches!(location.operands[..], [only] if function.definition(only.value).is_some_and(is_static_alloca))
}

/// Rewrites each `#dbg_assign` whose store survives to give the variable's address. The record's entry in `originals`,
/// which the checker compares against, is changed to match.
pub fn settle<'a>(function: &mut Function<'a>, originals: &mut IndexVec<RecordId, Location<'a>>, metadata: &Metadata) {
    let live = || function.instructions.iter().filter(|instruction| !instruction.deleted);
    let stores: FxHashSet<_> = live().filter_map(|instruction| instruction.assign_id).collect();
    let allocas: FxHashSet<_> = live().filter(|i| is_static_alloca(i)).filter_map(|alloca| alloca.assign_id).collect();
    let mut variables: FxHashMap<Instance, Vec<RecordId>> = FxHashMap::default();
    for (id, record) in function.records.iter_enumerated().filter(|(_, record)| !record.deleted) {
        variables.entry(record.instance(metadata)).or_default().push(id);
    }
    for records in variables.values() {
        // The address of an assign whose store survives, and whether that store is the alloca itself.
        let stored_at = |record: &Record<'a>| {
            let assignment = record.assignment.as_ref()?;
            if !stores.contains(&assignment.id.node) || assignment.address.is_killed() {
                return None;
            }
            Some((assignment.address.clone(), allocas.contains(&assignment.id.node)))
        };
        let addresses: Vec<_> = records.iter().map(|&id| stored_at(&function.records[id])).collect();
        let stays_in_memory = addresses.iter().all(Option::is_some);
        for (&id, stored) in records.iter().zip(addresses) {
            let Some((mut address, is_alloca)) = stored else { continue };
            let record = &mut function.records[id];
            record.kind = if stays_in_memory && is_alloca { RecordKind::Declare } else { RecordKind::Value };
            let mut ops = address.expression.body().to_vec();
            if record.kind == RecordKind::Value {
                ops.push(Op::Deref);
            }
            if let Some(fragment) = record.location.expression.fragment() {
                ops.push(Op::Fragment(fragment));
            }
            address.expression = Expression(ops);
            record.location = address.clone();
            originals[id] = address;
        }
        keep_only_declares_in_frame(function, records);
    }
}

/// As in LLVM, a place in the frame overrides whatever else is said about the variable.
fn keep_only_declares_in_frame(function: &mut Function, records: &[RecordId]) {
    if !records.iter().any(|&id| is_declare_in_frame(&function.records[id], function)) {
        return;
    }
    let mut taken: Vec<Fragment> = Vec::new();
    for &id in records {
        let fragment = function.records[id].fragment();
        if is_declare_in_frame(&function.records[id], function) && !taken.iter().any(|other| other.overlaps(fragment)) {
            taken.push(fragment);
        } else {
            function.records[id].deleted = true;
        }
    }
}
