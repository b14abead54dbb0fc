//! Telling an unoptimised unit from an optimised one.
//!
//! Only GCC records its flags by default. For other compilers the evidence is where the variables live:
//! without optimisation nearly all have one stack slot throughout, and with it few do.

use gimli::constants as dw;

use super::{Damage, Program, Unit, Value};

/// The variables that are looked at, so that the answer costs the same for any unit.
const SAMPLE: u32 = 256;
/// rustc leaves a few without a slot even at level 0.
const LEAST_PERCENT_IN_SLOTS: u32 = 80;

impl Program<'_> {
    /// False too if the unit has nothing to tell by.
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
    // The depth of the function with code that the cursor is in.
    let mut function_depth = usize::MAX;
    let mut cursor = unit.root()?.descendants()?;
    while let Some((entry, depth)) = cursor.next()?.filter(|_| seen < SAMPLE) {
        if depth <= function_depth {
            function_depth = usize::MAX;
        }
        match entry.tag() {
            dw::DW_TAG_subprogram if entry.has(dw::DW_AT_low_pc) || entry.has(dw::DW_AT_ranges) => {
                // LLVM describes calls only when it optimises.
                let describes_calls = entry.has(dw::DW_AT_call_all_calls) || entry.has(dw::DW_AT_GNU_all_call_sites);
                if describes_calls && !is_gcc || entry.has(dw::DW_AT_APPLE_optimized) {
                    return Ok(false);
                }
                function_depth = function_depth.min(depth);
            }
            // Rust inlines its standard library's small functions at any level, and keeps few of their variables.
            dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine | dw::DW_TAG_subroutine_type => {
                cursor.skip_children(&entry)?
            }
            dw::DW_TAG_formal_parameter | dw::DW_TAG_variable if depth > function_depth => {
                let is_in_slot = match entry.get(dw::DW_AT_location) {
                    _ if entry.has(dw::DW_AT_declaration) => continue,
                    Some(Value::Block([first, ..])) => match gimli::DwOp(*first) {
                        dw::DW_OP_fbreg => true,
                        dw::DW_OP_addr | dw::DW_OP_addrx | dw::DW_OP_GNU_addr_index => continue,
                        _ => (dw::DW_OP_breg0.0..=dw::DW_OP_breg31.0).contains(first) && !is_value(&entry),
                    },
                    _ => false,
                };
                (seen, in_slots) = (seen + 1, in_slots + u32::from(is_in_slot));
            }
            _ => {}
        }
    }
    Ok(seen > 0 && 100 * in_slots >= LEAST_PERCENT_IN_SLOTS * seen)
}

fn is_value(variable: &super::Entry<'_>) -> bool {
    matches!(variable.get(dw::DW_AT_location), Some(Value::Block([.., last])) if *last == dw::DW_OP_stack_value.0)
}
