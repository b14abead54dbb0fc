//! Telling an unoptimised unit from an optimised one.
//!
//! Only GCC records its flags by default. Otherwise the evidence is what a compiler writes only when it optimises,
//! and where the scalars live: in one stack slot throughout, or in registers. Arrays and structures say nothing, since
//! they can have a slot at `-O2` and lack one at `-O0`.
//!
//! So if a unit records its flags, the last `-O` among them decides. Any other unit is unoptimised if it has neither
//! GCC's statement markers nor LLVM's call sites, and more than half of its scalars have a single stack slot. A Rust
//! unit with few scalars is judged together with the rest of its crate.

use std::sync::OnceLock;

use gimli::constants as dw;

use super::{Damage, Entry, Program, Row, Unit, Value};

/// The walk stops after this many scalars, so that the answer costs the same for any unit.
const ENOUGH_SCALARS: u32 = 256;
/// rustc can put as little as one function in a unit. One with fewer scalars than this is judged with its crate.
const FEW_SCALARS: u32 = 16;

/// What has been worked out about how a unit was compiled. Each answer takes a walk over the unit.
#[derive(Default)]
pub(super) struct CompilationFacts {
    evidence: OnceLock<OptimisationSigns>,
    is_unoptimised: OnceLock<bool>,
    has_statement_markers: OnceLock<bool>,
    pub is_untracked: OnceLock<bool>,
    pub has_own_convention: OnceLock<bool>,
}

/// What a walk over a unit's functions finds.
#[derive(Clone, Copy, Default)]
struct OptimisationSigns {
    /// Whether a function says that all its calls are described, as LLVM does only when it optimises.
    describes_calls: bool,
    scalars_in_slots: u32,
    scalars: u32,
}

impl Program<'_> {
    /// Returns false if the unit has no evidence either way.
    pub fn is_unoptimised(&self, unit: &Unit<'_>) -> bool {
        *unit.compilation.is_unoptimised.get_or_init(|| {
            let producer = String::from_utf8_lossy(unit.producer);
            match producer.split(' ').rfind(|flag| flag.starts_with("-O")) {
                Some(level) => level == "-O0",
                // GCC has recorded flags, and without a level among them its default is `-O0`.
                None if unit.is_from_gcc() && producer.contains(" -") => true,
                None if unit.has_statement_markers() => false,
                None if !unit.is_from_gcc() && self.evidence(unit).describes_calls => false,
                // GCC and clang leave one of the signs above when they optimise, so a unit without scalars passes.
                None if unit.is_from_gcc() || producer.contains("clang version") => {
                    self.evidence(unit).scalars == 0 || self.keeps_scalars_in_slots(unit)
                }
                None => self.keeps_scalars_in_slots(unit),
            }
        })
    }

    fn keeps_scalars_in_slots(&self, unit: &Unit<'_>) -> bool {
        let mut evidence = vec![self.evidence(unit)];
        if evidence[0].scalars < FEW_SCALARS
            && let Some(root) = crate_root(unit)
        {
            let units = self.code_units.iter().map(|&id| self.unit(id));
            let of_crate = units.filter(|other| crate_root(other) == Some(root) && other.directory == unit.directory);
            evidence = of_crate.map(|other| self.evidence(other)).collect();
        }
        let in_slots: u32 = evidence.iter().map(|it| it.scalars_in_slots).sum();
        let all: u32 = evidence.iter().map(|it| it.scalars).sum();
        // Even unoptimised code has a few others: `register` variables, and those that rustc knows to be constant.
        2 * in_slots > all
    }

    fn evidence(&self, unit: &Unit<'_>) -> OptimisationSigns {
        // Any damage is reported by the walk that measures the unit.
        *unit.compilation.evidence.get_or_init(|| self.gather_evidence(unit).unwrap_or_default())
    }

    fn gather_evidence(&self, unit: &Unit<'_>) -> Result<OptimisationSigns, Damage> {
        let mut evidence = OptimisationSigns::default();
        // The depth of the outermost function with code around the cursor, or `usize::MAX` outside any.
        let mut function_depth = usize::MAX;
        let mut cursor = unit.root()?.descendants()?;
        while evidence.scalars < ENOUGH_SCALARS
            && let Some((entry, depth)) = cursor.next()?
        {
            if depth <= function_depth {
                function_depth = usize::MAX;
            }
            match entry.tag() {
                dw::DW_TAG_subprogram if entry.has(dw::DW_AT_low_pc) || entry.has(dw::DW_AT_ranges) => {
                    evidence.describes_calls |= entry.describes_all_calls() || entry.has(dw::DW_AT_APPLE_optimized);
                    function_depth = function_depth.min(depth);
                }
                // Rust inlines its standard library's small functions at any level, and keeps few of their variables.
                dw::DW_TAG_subprogram | dw::DW_TAG_inlined_subroutine | dw::DW_TAG_subroutine_type => {
                    cursor.skip_children(&entry)?
                }
                dw::DW_TAG_formal_parameter | dw::DW_TAG_variable
                    if depth > function_depth && self.is_automatic_scalar(entry) =>
                {
                    evidence.scalars += 1;
                    if let Some(Value::Block(expression)) = entry.get(dw::DW_AT_location) {
                        evidence.scalars_in_slots += u32::from(is_stack_slot(expression));
                    }
                }
                _ => {}
            }
        }
        Ok(evidence)
    }

    fn is_automatic_scalar(&self, variable: Entry<'_>) -> bool {
        let is_scalar = |of: Entry<'_>| {
            matches!(of.tag(), dw::DW_TAG_base_type | dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type)
        };
        !variable.has(dw::DW_AT_declaration)
            && !self.is_static_or_constant(variable)
            && self.type_of(variable).is_some_and(is_scalar)
    }
}

/// rustc names its units `ROOT/@/PART`, where ROOT is the crate's first file.
fn crate_root<'d>(unit: &Unit<'d>) -> Option<&'d [u8]> {
    Some(&unit.name[..memchr::memmem::find(unit.name, b"/@/")?])
}

fn is_stack_slot(expression: &[u8]) -> bool {
    let Some(first) = expression.first() else { return false };
    let starts_from_register = (dw::DW_OP_breg0.0..=dw::DW_OP_breg31.0).contains(first);
    *first == dw::DW_OP_fbreg.0 || (starts_from_register && !expression.ends_with(&[dw::DW_OP_stack_value.0]))
}

impl Unit<'_> {
    /// When GCC optimises, it marks each statement with a row of its own, even one that has no code left. The
    /// statement's first instruction then has a second row at the same address, which is not a statement.
    pub fn has_statement_markers(&self) -> bool {
        let is_marker =
            |pair: &[Row]| pair[0].address == pair[1].address && pair[0].is_statement && !pair[1].is_statement;
        let search = || {
            let mut is_found = false;
            // Any damage is reported when the unit's lines are measured.
            _ = self.each_sequence(|_, rows| is_found = is_found || rows.windows(2).any(is_marker));
            is_found
        };
        self.is_from_gcc() && *self.compilation.has_statement_markers.get_or_init(search)
    }
}
