//! Where the source assigns a variable of an unoptimised function, in which every assignment is a store to its slot.
//!
//! `repair` uses this to tell whether a value that an optimised build still holds is the variable's current one.

use std::collections::BTreeMap;

use super::FunctionAudit;
use super::function::DecodedFunction;
use crate::code::{Definitions, Flow, InstructionId, ValueOrigin};
use crate::dwarf::{DebuggerView, Row, Variable, steps_over};
use crate::model::{Assignments, SourceFunction};

impl<'p> FunctionAudit<'_, 'p> {
    /// `rows` are the line-table rows of the variable's function that lie in the variable's scope. Returns None if the
    /// code may hide an assignment.
    pub fn assignments(
        &mut self,
        variable: &Variable<'p>,
        function: &SourceFunction,
        rows: &[Row],
        view: &DebuggerView<'_>,
    ) -> Option<Assignments> {
        let code @ DecodedFunction { routine, .. } = self.code()?;
        if !routine.orphans.is_empty() || self.calls_itself(code) {
            return None;
        }
        let (history, slot) = self.history_of_variable(code, variable)?;
        let is_in_callers_frame = slot.bytes.start >= 0;
        let mut stores = history.plain_stores()?;
        if variable.is_parameter() && !is_in_callers_frame && !stores.is_empty() {
            // The first store only copies the argument into its slot.
            stores.remove(0);
        }
        let line_of = |id: InstructionId| {
            let place = view.line_of_frame(variable.frame, routine[id].address)?;
            (*place.file == function.file && place.line > 0).then_some(place.line)
        };
        match (variable.is_parameter(), &stores[..]) {
            (true, []) => return Some(Assignments::Once { line: function.line, is_in_loop: false }),
            (false, []) => return None,
            (false, &[store]) => {
                return Some(Assignments::Once { line: line_of(store)?, is_in_loop: routine.is_in_loop(store) });
            }
            _ => {}
        }

        let definitions = Definitions::new(routine, &stores, self.body.scope_of(variable));
        // For each line, the line at which the value seen there was assigned. None if there is no single such line.
        let mut lines: BTreeMap<u32, Option<u32>> = BTreeMap::new();
        for row in rows {
            let since = match definitions.origin_at(routine.at(row.address)?) {
                Some(ValueOrigin::Entry) if variable.is_parameter() => Some(function.line),
                Some(ValueOrigin::Instruction(origin)) => line_of(origin),
                Some(ValueOrigin::Entry) | None => None,
            };
            let known = lines.entry(row.line).or_insert(since);
            if *known != since {
                *known = None;
            }
        }
        for &store in &stores {
            lines.insert(line_of(store)?, None);
        }
        // An inlined function that runs again starts at its own line, with new variables.
        lines.insert(function.line, None);
        self.steps += steps_over(definitions.steps + rows.len());
        Some(Assignments::Several(Vec::from_iter(lines)))
    }

    /// An optimiser can turn recursion into a loop, in which every variable is assigned again.
    fn calls_itself(&self, code: DecodedFunction<'_>) -> bool {
        let own_call = Flow::Call(Some(self.body.function_start));
        *self.calls_itself.get_or_init(|| code.routine.instructions().iter().any(|it| it.flow == own_call))
    }
}
