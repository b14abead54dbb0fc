//! Finding the functions that GCC optimised without tracking their variables.
//!
//! It does so under `-fno-var-tracking`, and by itself for a function past `--param max-vartrack-size`. Each variable
//! then gets one register for its whole scope: the one that it had at some point. Tracking is also what finds the
//! call sites, so such a function has neither location lists nor call-site entries.
//!
//! That alone is also true of a small tracked function, so one more sign is needed: the flag, a call that the function
//! does not describe, or a whole unit without lists in which another function has such a call.

use bstr::ByteSlice;
use gimli::constants as dw;

use super::{Body, Damage, Entry, Program, Shape, Unit, Value};

/// A tracked function with this many variables in registers would have to move one, and so have a list.
const TOO_MANY_REGISTERS: usize = 32;

impl Program<'_> {
    /// Whether GCC did not track the function, and gave some variable a register that need not hold it at any given
    /// address.
    pub fn is_untracked(&self, body: &Body<'_>) -> bool {
        let function = body.frames[0].entry;
        let unit = function.unit;
        if !unit.is_from_gcc() || body.frames.iter().any(|frame| frame.call_sites > 0) {
            return false;
        }
        let mut in_registers = 0;
        for holder in body.variables.iter().filter_map(|variable| variable.location) {
            match holder.get(dw::DW_AT_location) {
                None => {}
                Some(Value::Block(expression)) => in_registers += usize::from(is_in_registers(holder.unit, expression)),
                Some(_list) => return false,
            }
        }
        if in_registers == 0 || !self.is_optimised_by_gcc(unit) {
            return false;
        }
        // A tracked function that makes no calls can look just the same, with a parameter that never moves.
        has_flag(unit, "-fno-var-tracking")
            || has_undescribed_calls(function)
            || in_registers >= TOO_MANY_REGISTERS
            || *unit.compilation.is_untracked.get_or_init(|| is_whole_unit_untracked(unit).unwrap_or(false))
    }

    /// At `-O0` nothing is tracked either, but a `register` variable does stay in its register.
    fn is_optimised_by_gcc(&self, unit: &Unit<'_>) -> bool {
        let are_flags_recorded = unit.producer.contains_str(" -");
        if are_flags_recorded { !self.is_unoptimised(unit) } else { unit.has_statement_markers() }
    }
}

fn is_in_registers(unit: &Unit<'_>, expression: &[u8]) -> bool {
    match unit.shape(expression, &mut Vec::new()) {
        Shape::Whole(kind) | Shape::Value { kind, .. } | Shape::Pieces { kind, .. } => kind.is_registers(),
        Shape::Nothing | Shape::Undecodable => false,
    }
}

fn has_flag(unit: &Unit<'_>, flag: &str) -> bool {
    unit.producer.split_str(" ").any(|word| word == flag.as_bytes())
}

/// Whether GCC admits that the function makes calls which it has not described.
fn has_undescribed_calls(function: Entry<'_>) -> bool {
    let unit = function.unit;
    // Strict DWARF 4 has no way to describe calls, or to say that all are described.
    let could_say_so = unit.header.version() >= 5
        || function.has(dw::DW_AT_GNU_all_tail_call_sites)
        || (has_flag(unit, "-gdwarf-4") && !has_flag(unit, "-gstrict-dwarf"));
    could_say_so && !function.describes_all_calls()
}

/// Whether some function of the unit has undescribed calls, and none shows a sign of tracking.
fn is_whole_unit_untracked(unit: &Unit<'_>) -> Result<bool, Damage> {
    let mut has_untracked_function = false;
    let mut cursor = unit.root()?.descendants()?;
    while let Some((entry, _)) = cursor.next()? {
        match (entry.tag(), entry.get(dw::DW_AT_location)) {
            (dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site, _) => return Ok(false),
            (dw::DW_TAG_subprogram, _) if entry.has(dw::DW_AT_frame_base) => {
                has_untracked_function |= has_undescribed_calls(entry);
            }
            (_, None | Some(Value::Block(_))) => {}
            (_, Some(_list)) => return Ok(false),
        }
    }
    Ok(has_untracked_function)
}
