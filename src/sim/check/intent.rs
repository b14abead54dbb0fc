//! What a record says about its variable, and whether a debugger's answer agrees.

use super::arithmetic::{self, Computed, WIDEST, signed, truncated};
use crate::dwarf::evaluate::{Found, Target};
use crate::ir::{Context, Formula, Fragment, Location, Record};

/// The meaning of a record before salvage or lowering touched it.
pub struct Intent<'a> {
    pub location: Location<'a>,
    formula: Formula,
    /// Whether the formula gives the variable's address.
    in_memory: bool,
    /// How many bits a debugger shows.
    bits: u32,
    is_signed: bool,
}

/// The expected and the shown value, for people.
pub struct Disagreement {
    pub expected: String,
    pub shown: String,
}

impl<'a> Intent<'a> {
    /// `None` if the expression does not say for certain.
    pub fn of(record: &Record, original: &Location<'a>, context: &Context) -> Option<Self> {
        let address = record.address_in(original);
        let in_memory = address.is_some();
        let location = address.unwrap_or_else(|| original.clone());
        let variable_bits = record.bits(&context.metadata);
        let formula = Formula::of(&location, variable_bits, &context.types).filter(|formula| formula.certain)?;
        let value_bits = if in_memory { WIDEST } else { formula.bits.checked_next_multiple_of(8)? };
        let bits = variable_bits.unwrap_or(value_bits).min(value_bits);
        let is_signed = context.metadata.is_signed(record.variable.node);
        (formula.bits <= WIDEST).then_some(Self { location, formula, in_memory, bits, is_signed })
    }

    /// The value or the address, given the values of the location's operands.
    pub fn evaluate(&self, operands: &[Computed], memory: &dyn Fn(u64, u32) -> u128) -> Computed {
        let result = arithmetic::evaluate(&self.formula.term, operands, memory);
        Computed { value: truncated(result.value, self.formula.bits), ..result }
    }

    /// Compares the bits `part` of what the record describes, which the debugger has `found`.
    pub fn compare(&self, intended: u128, part: Fragment, found: Found, target: &dyn Target) -> Option<Disagreement> {
        let bits = self.bits.saturating_sub(part.offset).min(part.bits);
        let read = |address| target.memory(address, bits.div_ceil(8));
        let intended_address = (intended as u64).wrapping_add((part.offset / 8).into());
        let shown = match found {
            Found::Nowhere => return None,
            Found::Memory(address) if self.in_memory => {
                let place = |address| format!("the memory at {address:#x}");
                return (address != intended_address)
                    .then(|| Disagreement { expected: place(intended_address), shown: place(address) });
            }
            Found::Memory(address) => read(address)?,
            Found::Value(value) => value,
        };
        let expected = if self.in_memory { read(intended_address)? } else { intended.checked_shr(part.offset)? };
        let [expected, shown] = [expected, shown].map(|value| truncated(value, bits));
        let text = |value: u128| if self.is_signed { signed(value, bits).to_string() } else { value.to_string() };
        (expected != shown).then(|| Disagreement { expected: text(expected), shown: text(shown) })
    }
}
