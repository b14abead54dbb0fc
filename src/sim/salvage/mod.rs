//! Salvage: when an instruction goes, its debug records are rewritten over its operands, or killed.
//!
//! [`rules`] says what each instruction becomes, and [`rewrite`] splices that into a record. The rest
//! are their callers. Which instructions are deleted never depends on the rules.

mod delete;
mod exact;
mod fold;
mod inherited;
mod llvm;
mod promote;
mod rewrite;
mod rules;
mod tally;
mod walk;

pub use rewrite::Describes;
pub use rules::{LIST, RULES, RuleSet};
pub use tally::{Miss, Outcomes, SalvageCounts, Stage};
pub use walk::walk_to_available;

use crate::ir::{Context, Function, Location, Metadata, Record, RecordKind};

/// The part of a policy that governs salvage.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub set: RuleSet,
    /// Whether expressions are right at every width, or as LLVM writes them.
    pub exact: bool,
    /// Inclusive, and binding on the input's records too. `None` is LLVM's own limit, which binds only
    /// salvage: other passes write larger records.
    pub max_operands: Option<usize>,
    /// Likewise.
    pub max_elements: Option<usize>,
}

const LLVM_MAX_OPERANDS: usize = 16;
const LLVM_MAX_ELEMENTS: usize = 128;

/// What salvage did to one function.
pub struct Salvaged<'a> {
    pub tally: SalvageCounts,
    /// Each record's location before any rule touched it: what it has to go on meaning.
    pub originals: Vec<Location<'a>>,
}

/// Promotes allocas, holds earlier salvages to the rules, and deletes dead instructions.
pub fn salvage<'a>(function: &mut Function<'a>, context: &Context<'a>, rules: Rules) -> Salvaged<'a> {
    let mut tally = SalvageCounts::default();
    if rules.set.has(rules::COROUTINE) {
        walk::walk_to_coroutine_frame(function, context, rules, &mut tally);
    }
    tally.promoted_allocas = promote::promote_allocas(function, context) as u64;
    let originals = function.records.iter().map(|record| record.location.clone()).collect();
    inherited::apply_rules(function, context, rules, &mut tally);
    delete::delete_dead_instructions(function, context, rules, &mut tally);
    tally.count_records(function);
    Salvaged { tally, originals }
}

pub fn describes(record: &Record, metadata: &Metadata) -> Describes {
    match record.kind {
        RecordKind::Declare => Describes::Address,
        _ => Describes::Value(record.bits(metadata)),
    }
}
