//! The entry point of `fuzz/fuzz_targets/ir.rs`.

use std::path::Path;

use super::emit::DebugInfo;
use super::model::Lowered;
use super::policy::Policy;
use super::salvage_file;
use crate::ir::{Module, Source};

/// Reads, salvages, checks, writes and lowers any text. Errors are fine; a panic or a hang is a bug.
pub fn fuzz_ir(text: &str) {
    let source = Source::new(Path::new("fuzz.ll"), text);
    let Ok(Module { functions, context }) = source.parse() else { return };
    let policies = ["llvm-22,+load,tracker=varloc", "exact,isel-salvage=variadic,direct=on"];
    let policies = policies.map(|text| text.parse::<Policy>().expect("a valid policy"));
    drop(salvage_file(&source, &policies[text.len() % 2], text.len().is_multiple_of(7), true));

    let lowered: Vec<_> = functions
        .into_iter()
        .filter(|_| context.types.address_bits() == 64)
        .filter_map(|function| Lowered::new(function.clone(), function.subprogram?, &context, &policies, None).ok())
        .collect();
    for (side, policy) in policies.iter().enumerate().filter(|_| !lowered.is_empty()) {
        if let Ok(info) = DebugInfo::new(&lowered, side, policy.lowering.hoist_location) {
            drop((info.object(&lowered), super::check::check_side(&lowered, side, &info)));
        }
    }
}
