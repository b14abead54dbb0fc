//! What the reference's code shows before anything is run: its frame layouts, its taint, and its identical functions.
//!
//! The *reference* is the unoptimised build. Its *taint* says which of its numbers may differ between two correct
//! builds, as `taint/mod.rs` explains. Taint is followed within each *module*, which is an executable or a shared
//! library.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::allowed_differences::AllowedDifferences;
use super::binary::Binary;
use super::executable::Executable;
use super::frame_layout::FrameLayout;
use super::function::Function;
use super::pairing::{ReferenceFacts, declaration_of};
use super::taint::{Functions, TaintAnalysis};
use crate::code::Flow;
use crate::model::SourceFunction;

pub struct ReferenceAnalysis<'b, 'p> {
    /// Indexed by `ModuleId`.
    pub modules: Vec<ModuleAnalysis<'b, 'p>>,
    pub allowed_differences: AllowedDifferences,
    /// The groups of two or more functions that have the same code.
    identical_functions: Vec<Vec<&'b SourceFunction>>,
}

pub struct ModuleAnalysis<'b, 'p> {
    /// Each function, with its frame layout if it is unoptimised.
    pub functions: Vec<(&'b Function<'p>, Option<FrameLayout>)>,
    /// It knows each function by its index in `functions`.
    pub taint: TaintAnalysis,
}

impl<'b, 'p> ReferenceAnalysis<'b, 'p> {
    /// The build is needed only to tell in which ways the two may rightly differ.
    pub fn of(reference: &'b Executable<'p>, build: &Executable<'_>) -> Self {
        let allowed_differences = AllowedDifferences::between(reference, build);
        let mut modules = Vec::new();
        let mut by_code_hash = FxHashMap::<u64, Vec<_>>::default();
        for binary in &reference.binaries {
            let mut is_unit_unoptimised = FxHashMap::default();
            let mut functions = Vec::new();
            for function in binary.functions() {
                let unit = function.entry.unit;
                let is_unoptimised =
                    *is_unit_unoptimised.entry(unit.id).or_insert_with(|| binary.program.is_unoptimised(unit));
                let layout = if is_unoptimised { FrameLayout::of(binary, function) } else { None };
                functions.push((function, layout));
                by_code_hash.entry(code_hash(binary, function)).or_default().push(&function.sources[0]);
            }
            let taint = TaintAnalysis::run(binary, &functions, allowed_differences);
            modules.push(ModuleAnalysis { functions, taint });
        }
        let identical_functions = by_code_hash.into_values().filter(|group| group.len() > 1).collect();
        Self { modules, allowed_differences, identical_functions }
    }

    pub fn unoptimised_functions(&self) -> Functions<'_, 'p> {
        let mut by_start = Functions::default();
        for (function, layout) in self.modules.iter().flat_map(|module| &module.functions) {
            if let Some(layout) = layout {
                by_start.insert(function.start_address(), (*function, layout));
            }
        }
        by_start
    }

    /// What pairing needs to know, in a form that can outlive the reference's debug info.
    pub fn facts(&self) -> ReferenceFacts {
        let mut with_tainted_branch_or_lookup = FxHashSet::default();
        for module in &self.modules {
            for (index, (function, _)) in module.functions.iter().enumerate() {
                if module.taint.has_tainted_branch_or_lookup(index) {
                    with_tainted_branch_or_lookup.insert(declaration_of(&function.sources[0]));
                }
            }
        }
        let groups = self.identical_functions.iter().map(|group| group.iter().copied().map(declaration_of).collect());
        ReferenceFacts { with_tainted_branch_or_lookup, identical_functions: groups.collect() }
    }
}

/// A hash of a function's code that does not depend on its address. A compiler may merge functions with the same hash.
fn code_hash(binary: &Binary<'_>, function: &Function<'_>) -> u64 {
    let machine = binary.machine;
    let mut hasher = FxHasher::default();
    for &span in function.spans() {
        machine.decode(span, false, |instruction| {
            if matches!(instruction.flow, Flow::Call(_)) {
                // The target is left out, since two different callees may be merged too.
                "call".hash(&mut hasher);
            } else if instruction.reference != 0 {
                // The bytes would hold the distance to the address, which depends on where the function lies.
                instruction.reference.hash(&mut hasher);
            } else {
                machine.text.bytes_at(instruction.address).get(..instruction.length.into()).hash(&mut hasher);
            }
        });
    }
    hasher.finish()
}
