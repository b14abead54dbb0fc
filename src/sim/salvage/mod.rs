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
/// means what DWARF says it means. The entry is `None` for any other, which has to be read back as the instructions
/// that LLVM salvaged.
pub type Provenance = IndexVec<RecordId, Option<Verdict>>;

/// What salvage did to one function.
pub struct Salvaged<'a> {
    pub tally: SalvageCounts,
    /// Each record's location before any rule touched it: what it has to go on meaning.
    pub originals: IndexVec<RecordId, Location<'a>>,
    /// Has an entry for each of `originals`.
    pub provenance: Provenance,
}

/// Promotes allocas, holds earlier salvages to the rules, and deletes dead instructions. Records that have a
/// `provenance` were held to the rules on their way through the optimiser.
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
