//! Salvage: when an instruction is deleted, the debug records that use it are rewritten over its operands. A record
//! that cannot be rewritten is *killed*: it gives its variable no value.
//!
//! [`rules`] says what each instruction becomes, and [`rewrite`] splices that into a record. The other files supply the
//! expressions, apply the rewrites and count the outcomes. Which instructions are deleted never depends on the rules.

mod delete;
mod exact;
mod fold;
mod inherited;
mod llvm;
mod promote;
mod recipe;
mod rewrite;
mod rules;
mod tally;
mod walk;

pub use fold::fold;
pub use inherited::hold_to_rules;
pub use promote::is_unoptimised;
pub use rewrite::{Describes, Rewrite};
pub use rules::{LIST, RULES, Rule, RuleSet, Rules};
pub use tally::{Miss, Outcomes, SalvageCounts, SalvageStage};
pub use walk::{Blocked, walk_back, walk_to_available};

use index_vec::IndexVec;

use super::findings::Verdict;
use crate::ir::{Context, Function, Location, RecordId};

/// Has an entry for each record of a function that has been through the optimiser under a policy.
///
/// The entry is the checker's verdict if the simulator knows how the record's expression came about. Such an expression
/// means what DWARF says it means. The entry is `None` for any other expression, whose meaning is that of the
/// instructions that LLVM salvaged into it.
pub type Provenance = IndexVec<RecordId, Option<Verdict>>;

/// What salvage did to one function.
pub struct Salvaged<'a> {
    pub tally: SalvageCounts,
    /// Each record's location before any rule touched it. The checker compares the salvaged location with this one.
    pub originals: IndexVec<RecordId, Location<'a>>,
    /// Has an entry for each of `originals`.
    pub provenance: Provenance,
}

/// Promotes allocas, applies the rules to the records that were salvaged before, and deletes dead instructions. Records
/// that have a `provenance` had the rules applied on their way through the optimiser.
pub fn salvage<'a>(
    function: &mut Function<'a>,
    context: &Context<'a>,
    rules: Rules,
    provenance: Option<&Provenance>,
) -> Salvaged<'a> {
    let mut tally = SalvageCounts::default();
    if rules.set.has(rules::COROUTINE) {
        walk::walk_to_coroutine_frame(function, context, rules, &mut tally);
    }
    tally.promoted_allocas = promote::promote_allocas(function, context) as u64;
    let originals = function.records.iter().map(|record| record.location.clone()).collect();
    if provenance.is_none() {
        inherited::apply_rules(function, context, rules, &mut tally);
    }
    delete::delete_dead_instructions(function, context, rules, &mut tally);
    tally.count_records(function);
    let mut provenance = provenance.cloned().unwrap_or_default();
    provenance.resize(function.records.len(), None);
    Salvaged { tally, originals, provenance }
}
