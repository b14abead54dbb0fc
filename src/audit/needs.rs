//! The liveness of an unoptimised function's variable at each line, as a [`Need`].
//!
//! In unoptimised code a variable has one stack slot, and every use of it in the source is a load or a store. Where
//! that does not hold, the need is `Assigned`, which claims nothing.
//!
//! The need is `Assigned` for a variable whose address is taken, for statics, for arguments that are passed by a hidden
//! pointer, for constants whose uses the compiler may fold, and for the slots that rustc writes only for the debugger.
//!
//! Where control enters a line in several places, as in a `for` header, the line has the greatest need among them. A
//! variable that is declared in a loop is dead on its own declaring line. Its need there is `Redeclared`, and a diff
//! never counts that line as lost or gained.

use gimli::constants as dw;

use super::FunctionAudit;
use super::function::DecodedFunction;
use crate::code::{InstructionId, Routine, Slot, SlotHistory};
use crate::dwarf::{DebuggerView, Entry, Row, Value, Variable};
use crate::model::Need;

impl<'p> FunctionAudit<'_, 'p> {
    /// The need at each of these rows, which must be in the variable's scope and in address order. A row that only
    /// continues its line has none. The result is empty if there is no code to read.
    pub fn needs(&mut self, variable: &Variable<'p>, rows: &[Row], view: &DebuggerView<'_>) -> Vec<Option<Need>> {
        let Some(code) = self.code() else { return Vec::new() };
        let mut needs = vec![Some(Need::Assigned); rows.len()];
        // The rows that start a line, by their index, and the first instruction of each.
        let (mut line_starts, mut instructions) = (Vec::new(), Vec::new());
        for (index, row) in rows.iter().enumerate() {
            let Some(at) = code.routine.at(row.address) else { continue };
            let previous_line = rows[..index].last().map_or(0, |previous| previous.line);
            if row.line == previous_line && is_reached_only_from(row.line, at, code.routine, view) {
                needs[index] = None;
            } else {
                line_starts.push(index);
                instructions.push(at);
            }
        }

        let mut steps = rows.len() as u64;
        if let Some((mut history, _)) = self.history_of_variable(code, variable) {
            // Uses of a constant are folded away, and rustc writes some slots only for the debugger. For those, the
            // lack of a later load does not show that the source has no later use.
            let is_only_for_debugger = self.language() == Some(dw::DW_LANG_Rust) && !history.is_ever_read();
            let may_have_unseen_uses = self.is_constant(variable.entry) || is_only_for_debugger;
            let declaring_line = self.program.declaration(variable.entry).line;
            for (index, need) in line_starts.into_iter().zip(history.needs(code.routine, &instructions)) {
                needs[index] = Some(match need {
                    Need::Dead if may_have_unseen_uses => Need::Assigned,
                    Need::Dead if !variable.is_parameter() && rows[index].line == declaring_line => Need::Redeclared,
                    need => need,
                });
            }
            steps += history.take_steps();
        }
        self.steps += steps;
        needs
    }

    /// The variable's one stack slot and its history, if it has one and that can be trusted.
    pub(super) fn history_of_variable(
        &self,
        code: DecodedFunction<'_>,
        variable: &Variable<'p>,
    ) -> Option<(SlotHistory, Slot)> {
        let holder = variable.location?;
        let Some(Value::Block(expression)) = holder.get(dw::DW_AT_location) else { return None };
        let frame = self.frame(code);
        let offset = frame.base.slot_of(holder.unit, expression, |register| frame.register_offset(register))?;
        let slot = self.stack_object(variable, None, false)?.slot_at(offset)?;
        if !self.has_data(variable.entry) {
            return None;
        }
        let mut history = self.slot_history(code, &slot)?;
        if variable.is_parameter() {
            history.treat_as_parameter(code.routine);
        } else if history.first_writer().is_none() && !holder.unit.is_c() {
            // In other languages than C, the variable may have a value that the compiler saw no reason to store.
            return None;
        }
        Some((history, slot))
    }

    /// Whether the variable is a `const` or a reference, whose value the compiler may know and use directly.
    fn is_constant(&self, variable: Entry<'p>) -> bool {
        const DEEPEST_TYPE: usize = 16;
        // A parameter's value is never known when the function is compiled.
        if variable.tag() == dw::DW_TAG_formal_parameter {
            return false;
        }
        let Some(mut entry) = self.program.holder(variable, dw::DW_AT_type) else { return false };
        for _ in 0..DEEPEST_TYPE {
            let Some(inner) = self.program.follow(&entry, dw::DW_AT_type) else { return false };
            match inner.tag() {
                dw::DW_TAG_const_type | dw::DW_TAG_reference_type => return true,
                dw::DW_TAG_typedef | dw::DW_TAG_array_type => entry = inner,
                _ => return false,
            }
        }
        false
    }
}

/// Whether every instruction that can run just before this one belongs to `line`.
fn is_reached_only_from(line: u32, at: InstructionId, routine: &Routine, view: &DebuggerView<'_>) -> bool {
    let is_in_line = |before: InstructionId| view.line_at(routine[before].address).is_some_and(|it| it.line == line);
    routine.before(at).into_iter().all(is_in_line)
}
