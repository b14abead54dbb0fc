//! Makes location lists from debug records and the simulator's machine code. A *tracker* is the part that follows
//! variables through the code, as LLVM's LiveDebugValues does.
//!
//! [`storage`] settles which variables live in the frame, and [`bind`] ties each remaining record to virtual registers.
//! [`instr_ref`] then says where those are at each address, by following values. [`within_blocks`] takes its place
//! under `tracker=none`. [`lists`] writes the result as DWARF.

mod bind;
mod history;
mod instr_ref;
mod join;
mod lists;
mod machine_values;
mod storage;
#[cfg(test)]
mod tests;
mod variable_values;
mod within_blocks;

pub use lists::{ListEntry, LocationList};
pub use machine_values::{MachineValue, MachineValues, ValueTable};
pub use storage::is_declare_in_frame;

use index_vec::IndexVec;

use crate::ir::{Context, Function};
use crate::sim::machine::{MachineCode, Scopes, VariableId};
use crate::sim::policy::{Policy, Tracker};
use crate::sim::salvage::Salvaged;

/// A list for each of `scopes.variables`. Records that instruction selection loses are killed in
/// `function`, and `salvaged` is kept up to date.
pub fn locate_variables<'a>(
    (function, salvaged): (&mut Function<'a>, &mut Salvaged<'a>),
    (code, scopes): (&MachineCode<'a>, &Scopes),
    context: &Context<'a>,
    policy: &Policy,
) -> IndexVec<VariableId, LocationList> {
    storage::settle(function, &mut salvaged.originals, &context.metadata);
    bind::salvage_folded_values(function, code, context, policy, &mut salvaged.tally);
    let bindings = bind::Bindings::new(function, code, scopes, context, &policy.lowering);
    let history = match policy.lowering.tracker {
        Tracker::InstrRef => instr_ref::track(code, scopes, &bindings, &policy.lowering),
        Tracker::Varloc => unreachable!("a request for the model refuses this tracker"),
        Tracker::None => within_blocks::track(code, &bindings),
    };
    lists::location_lists(history, &bindings, code, scopes)
}
