//! Whether a variable of an unoptimised function has anything to show at each line.
//!
//! There a variable has one stack slot, and every use of it in the source is a load or a store. Where that does
//! not hold, the need is `Assigned`, which claims nothing.

use gimli::constants as dw;

use super::FunctionAudit;
use super::demands::Demands;
use super::function::Code;
use crate::code::SlotHistory;
use crate::dwarf::{Entry, Places, Row, Value, Variable};
use crate::model::Need;

impl<'p> FunctionAudit<'_, 'p> {
    /// The need at each of these rows, which are in the variable's scope and in address order. A row that only
    /// carries on with its line has none. Empty if there is no code to read.
    pub fn needs(&mut self, variable: &Variable<'p>, rows: &[Row], places: &Places<'_>) -> Vec<Option<Need>> {
        let Some(code) = self.code() else { return Vec::new() };
        let history = self.history_of_home(code, variable);
        // Uses of a constant are folded, and rustc writes some slots for the debugger alone.
        let hides_reads = |it: &SlotHistory<'_>| {
            self.is_constant(variable.entry) || self.language() == Some(dw::DW_LANG_Rust) && !it.is_ever_read()
        };
        let least = if history.as_ref().is_some_and(hides_reads) { Need::Assigned } else { Need::Dead };
        let declaring_line = (!variable.is_parameter()).then(|| self.program.declaration(variable.entry).line);
        let previous_lines = [0].into_iter().chain(rows.iter().map(|row| row.line));
        let needs = Vec::from_iter(rows.iter().zip(previous_lines).map(|(row, previous_line)| {
            let Some(at) = code.routine.at(row.address) else { return Some(Need::Assigned) };
            let is_elsewhere = |from| places.of_code(code.routine[from].address).is_none_or(|it| it.line != row.line);
            if row.line == previous_line && !code.routine.before(at).into_iter().any(is_elsewhere) {
                return None;
            }
            Some(match history.as_ref().map_or(Need::Assigned, |history| history.need(at)) {
                Need::Dead if least == Need::Dead && Some(row.line) == declaring_line => Need::Redeclared,
                Need::Dead => least,
                need => need,
            })
        }));
        let steps = self.frame(code).stack.steps_per_slot(code.routine);
        drop(history);
        self.steps += steps + rows.len() as u64;
        needs
    }

    fn history_of_home<'s>(&'s self, code: Code<'s>, variable: &Variable<'p>) -> Option<SlotHistory<'s>> {
        let holder = variable.location?;
        let Some(Value::Block(expression)) = holder.get(dw::DW_AT_location) else { return None };
        let demands = Demands::of(holder.unit, expression);
        let offset = self.frame(code).offset(demands.home()?, *self.body.spans(0).first()?)?;
        let slot = self.tenant(variable, None, false)?.slot_at(offset)?;
        let mut history = self.history(code, &slot).filter(|_| self.has_data(variable.entry))?;
        if variable.is_parameter() {
            history.make_parameter();
        }
        // Outside C, a slot that is never written may stand for a value that was not worth a store.
        (history.first_writer().is_some() || variable.is_parameter() || holder.unit.is_c()).then_some(history)
    }

    fn is_constant(&self, variable: Entry<'p>) -> bool {
        const DEEPEST: usize = 16;
        let inner = |entry: &Entry<'p>| self.program.follow(entry, dw::DW_AT_type);
        let first = self.program.holder(variable, dw::DW_AT_type).and_then(|holder| inner(&holder));
        let is_wrapper = |it: &Entry<'_>| {
            matches!(
                it.tag(),
                dw::DW_TAG_typedef | dw::DW_TAG_const_type | dw::DW_TAG_array_type | dw::DW_TAG_reference_type
            )
        };
        let is_fixed = |it: Entry<'_>| matches!(it.tag(), dw::DW_TAG_const_type | dw::DW_TAG_reference_type);
        // A parameter's value is not known when the function is compiled.
        variable.tag() != dw::DW_TAG_formal_parameter
            && std::iter::successors(first, inner).take(DEEPEST).take_while(is_wrapper).any(is_fixed)
    }
}
