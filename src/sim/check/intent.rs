//! A debug record's *intent* is the value or address that it is meant to give its variable. This file computes that,
//! and compares it with what a debugger would show.

use super::arithmetic::{self, Computed, Overflow, WIDEST, signed, truncated};
use crate::dwarf::evaluate::{Found, Target};
use crate::ir::{Ambiguity, Formula, Fragment, Function, Location, Record, Type, Types, VariableType};
use crate::sim::findings::{UncheckedReason, Verdict};

/// How to find out what an expression means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interpretation {
    /// Work out which IR instructions LLVM salvaged into it, and take their meaning. See [`Formula`].
    AsInstructions,
    /// Take its operations as DWARF defines them.
    Literal,
}

impl Interpretation {
    /// An expression has a provenance if the simulator knows how it came about. It then means just what DWARF says.
    pub fn given(provenance: &Option<Verdict>) -> Self {
        if provenance.is_some() { Self::Literal } else { Self::AsInstructions }
    }
}

/// The meaning of a record before salvage or lowering touched it.
pub struct Intent<'a> {
    pub location: Location<'a>,
    /// Set if a value that agrees with it may still be wrong.
    pub unchecked_reason: Option<UncheckedReason>,
    formula: Formula,
    /// Whether the formula gives the variable's address.
    in_memory: bool,
    /// How many bits a debugger shows.
    bits: u32,
    variable: VariableType,
}

/// The variable's value or address.
#[derive(Clone, Copy)]
pub struct Intended {
    pub value: u128,
    /// Whether a step wrapped round. The real program may never have such inputs, so a disagreement proves nothing.
    pub overflowed: bool,
}

/// The expected and the shown value, as text for a report.
pub struct Disagreement {
    pub expected: String,
    pub shown: String,
}

impl<'a> Intent<'a> {
    /// Fails if the expression is too ambiguous for any value to be called wrong.
    pub fn of(
        record: &Record,
        original: &Location<'a>,
        (variable, interpretation): (VariableType, Interpretation),
        (function, types): (&Function, &Types),
    ) -> Result<Self, UncheckedReason> {
        let address = record.address_in(original);
        let in_memory = address.is_some();
        let location = address.unwrap_or_else(|| original.clone());
        let formula = match interpretation {
            Interpretation::Literal if location.expression.computes() => Formula::literal(&location, types),
            _ => Formula::of(&location, variable, function, types),
        };
        let formula = formula.ok_or(UncheckedReason::UnknownOperation)?;
        let mut unchecked_reason = formula.ambiguity.map(UncheckedReason::Ambiguous);
        if let Some(ambiguity) = formula.ambiguity
            && ambiguity > Ambiguity::ComparedWidth
        {
            return Err(UncheckedReason::Ambiguous(ambiguity));
        }
        if formula.bits > WIDEST {
            return Err(UncheckedReason::TooComplex);
        }
        let value_bits = if in_memory { WIDEST } else { formula.bits.next_multiple_of(8) };
        let is_integer = matches!(location.operands[..], [only] if matches!(types.get(only.ty), Type::Integer(_)));
        let is_in_register = !in_memory && location.locals().next().is_some();
        if is_integer && is_in_register && variable.bits > Some(value_bits) {
            // The variable is wider than its value, so a debugger shows the rest of the register too.
            unchecked_reason = Some(UncheckedReason::Ambiguous(Ambiguity::Widths));
        }
        let bits = variable.bits.unwrap_or(value_bits).min(value_bits);
        Ok(Self { location, unchecked_reason, formula, in_memory, bits, variable })
    }

    /// The intended value for these operands. `None` if it is poison or undefined, or if the variable cannot hold it.
    pub fn evaluate(&self, operands: &[Computed], memory: &dyn Fn(u64, u32) -> u128) -> Option<Intended> {
        let run = |overflow| arithmetic::evaluate(&self.formula.term, operands, memory, overflow);
        let strict = run(Overflow::IsUndefined);
        let result = if strict.defined { strict } else { run(Overflow::Wraps) };
        let value = truncated(result.value, self.formula.bits);
        let is_possible = self.in_memory || !self.variable.is_boolean || truncated(value, self.bits) <= 1;
        if result.defined && is_possible { Some(Intended { value, overflowed: !strict.defined }) } else { None }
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
                if address == intended_address {
                    return None;
                }
                return Some(Disagreement { expected: place(intended_address), shown: place(address) });
            }
            Found::Memory(address) => read(address)?,
            Found::Value(value) => value,
        };
        let expected = if self.in_memory { read(intended_address)? } else { intended.checked_shr(part.offset)? };
        let [expected, shown] = [expected, shown].map(|value| truncated(value, bits));
        let text =
            |value: u128| if self.variable.is_signed { signed(value, bits).to_string() } else { value.to_string() };
        if expected != shown { Some(Disagreement { expected: text(expected), shown: text(shown) }) } else { None }
    }
}
