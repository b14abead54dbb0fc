//! The figures that only the model, the simulator's own back end, can give for a policy. A run with llc has none.

use super::emit::{DebugInfo, Stepping, savings_from_calls, single_location};
use super::focus::Focus;
use super::machine::{Scope, VariableId};
use super::model::Lowered;
use super::policy::HoistLocation;
use super::track::LocationList;
use crate::error::Result;

/// The byte counts cover only the variables of the functions that the user asked for. The other figures cover all the
/// functions that were lowered.
#[derive(Clone, Copy, Debug)]
pub struct ModelFigures {
    pub functions: u64,
    pub location_list_bytes: u64,
    /// Scope bytes over which a variable is in registers or memory.
    pub assignable_bytes: u64,
    /// The bytes of location lists that `DW_OP_call` could save by sharing repeated expressions.
    pub savings_from_calls: u64,
    pub stepping: Stepping,
}

impl ModelFigures {
    pub fn of(lowered: &[Lowered], side: usize, info: &DebugInfo, hoist: HoistLocation, focus: &Focus) -> Result<Self> {
        let wanted = |function: &Lowered, variable: VariableId| {
            focus.has_variable(function.scopes.variables[variable].0.node, &function.context.metadata)
        };
        let location_list_bytes = if focus.is_everything() {
            info.location_list_bytes()
        } else {
            DebugInfo::for_variables(lowered, side, hoist, wanted)?.location_list_bytes()
        };
        let (mut assignable_bytes, mut savings) = (0, 0);
        // Savings are counted for each unit, since `DW_OP_call4` can call only a procedure in its own unit.
        for unit in lowered.chunk_by(Lowered::shares_unit_with) {
            let mut variables: Vec<(&LocationList, &Scope)> = Vec::new();
            for function in unit {
                let lists = function.versions[side].lists.iter_enumerated();
                let in_focus = lists.filter(|&(variable, _)| wanted(function, variable));
                variables.extend(in_focus.map(|(variable, list)| (list, function.scopes.scope_of_variable(variable))));
            }
            for (list, scope) in &variables {
                let assignable = list.iter().filter(|entry| entry.assignable);
                assignable_bytes += assignable.map(|entry| u64::from(scope.overlap(&entry.range))).sum::<u64>();
            }
            let in_lists = variables.iter().filter(|(list, scope)| single_location(list, scope).is_none());
            savings += savings_from_calls(in_lists.flat_map(|(list, _)| list.iter()));
        }
        Ok(Self {
            functions: lowered.len() as u64,
            location_list_bytes,
            assignable_bytes,
            savings_from_calls: savings,
            stepping: info.stepping,
        })
    }
}
