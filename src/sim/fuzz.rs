//! The entry point of `fuzz/fuzz_targets/ir.rs`.

use std::path::Path;

use super::emit::DebugInfo;
use super::model::{Lowered, ModuleId};
use super::policy::Policy;
use super::salvage_file;
use crate::ir::{Module, Source};

/// Reads, salvages, checks, writes and lowers any text. Errors are fine; a panic or a hang is a bug.
pub fn fuzz_ir(text: &str) {
    let source = Source::new(Path::new("fuzz.ll"), text);
    let Ok(Module { functions, context }) = source.parse() else { return };
    let policies = ["llvm-22,+load,tracker=none", "exact,isel-salvage=variadic,direct=on"];
    let policies = policies.map(|text| text.parse::<Policy>().expect("a valid policy"));
    drop(salvage_file(&source, &policies[text.len() % 2], text.len().is_multiple_of(7), true));

    if context.types.address_bits() != 64 {
        return;
    }

    let mut lowered = Vec::new();
    for function in functions {
        let Some(subprogram) = function.subprogram else { continue };
        if let Ok(function) = Lowered::new(function, subprogram, ModuleId(0), &context, &policies, None) {
            lowered.push(function);
        }
    }
    if lowered.is_empty() {
        return;
    }
    for (side, policy) in policies.iter().enumerate() {
        if let Ok(info) = DebugInfo::new(&lowered, side, policy.lowering.hoist_location) {
            drop((info.object(&lowered), super::check::check_side(&lowered, side, &info)));
        }
    }
}
