//! Telling an unoptimised unit from an optimised one.
//!
//! Only GCC records its flags by default. For other compilers, the evidence is where the variables live. Without
//! optimisation nearly all of them have one stack slot throughout, and with optimisation few do.

use gimli::constants as dw;

use super::{Damage, Entry, Program, Unit, Value};

/// Only this many variables are looked at, so that the answer costs the same for any unit.
const SAMPLE: u32 = 256;
/// This is below 100 because rustc leaves a few variables without a slot even when it does not optimise.
const LEAST_PERCENT_IN_SLOTS: u32 = 80;

impl Program<'_> {
    /// Returns false if the unit has no evidence either way.
    pub fn is_unoptimised(&self, unit: &Unit<'_>) -> bool {
        let producer = String::from_utf8_lossy(unit.producer);
        match producer.split(' ').rfind(|flag| flag.starts_with("-O")) {
            Some(level) => level == "-O0",
            None => keeps_variables_in_slots(unit, producer.starts_with("GNU")).unwrap_or(false),
        }
    }
}

fn keeps_variables_in_slots(unit: &Unit<'_>, is_gcc: bool) -> Result<bool, Damage> {
    let (mut seen, mut in_slots) = (0, 0);
    // The depth of the outermost function with code around the cursor, or `usize::MAX` outside any.
    let mut function_depth = usize::MAX;
    let mut cursor = unit.root()?.descendants()?;
    while seen < SAMPLE
        && let Some((entry, depth)) = cursor.next()?
    {
        if depth <= function_depth {
            function_depth = usize::MAX;
        }
        match entry.tag() {
            dw::DW_TAG_subprogram if entry.has(dw::DW_AT_low_pc) || entry.has(dw::DW_AT_ranges) => {
                // LLVM describes calls only when it optimises.
                let describes_calls = entry.has(dw::DW_AT_call_all_calls) || entry.has(dw::DW_AT_GNU_all_call_sites);
                if (describes_calls && !is_gcc) || entry.has(dw::DW_AT_APPLE_optimized) {
                    return Ok(false);
                }
                function_depth = function_depth.min(depth);
            }
            // Rust inlines its standard library's small functions at any level, and keeps few of their variables.
            dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine | dw::DW_TAG_subroutine_type => {
                cursor.skip_children(&entry)?
            }
            dw::DW_TAG_formal_parameter | dw::DW_TAG_variable if depth > function_depth => {
                if let Some(is_in_slot) = is_in_stack_slot(&entry) {
                    seen += 1;
                    in_slots += u32::from(is_in_slot);
                }
            }
            _ => {}
        }
    }
    Ok(seen > 0 && 100 * in_slots >= LEAST_PERCENT_IN_SLOTS * seen)
}

/// None for a static or a declaration, which looks the same at any level of optimisation.
fn is_in_stack_slot(variable: &Entry<'_>) -> Option<bool> {
    if variable.has(dw::DW_AT_declaration) {
        return None;
    }
    let Some(Value::Block(expression @ [first, ..])) = variable.get(dw::DW_AT_location) else { return Some(false) };
    match gimli::DwOp(*first) {
        dw::DW_OP_fbreg => Some(true),
        dw::DW_OP_addr | dw::DW_OP_addrx | dw::DW_OP_GNU_addr_index => None,
        _ => {
            let starts_from_register = (dw::DW_OP_breg0.0..=dw::DW_OP_breg31.0).contains(first);
            Some(starts_from_register && !expression.ends_with(&[dw::DW_OP_stack_value.0]))
        }
    }
}
