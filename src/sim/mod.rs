//! The simulator of LLVM's debug-info handling. It compiles the same IR under two policies, and measures both results.
//!
//! These terms are used throughout:
//!
//! - A *record* is a debug record, such as a `#dbg_value`. A *declare* is a `#dbg_declare`.
//! - To *salvage* a record is to rewrite it over the operands of an instruction that is going away.
//! - A record is *killed* when it is left with no value. Such a record is also called a *kill*.
//! - A *policy* is a set of salvage rules and back-end settings: one version of the compiler's behaviour.
//! - A *side* is one of the two policies that are compared, with its results. Side 0 is "before" and 1 is "after".
//! - The *model* is the simulator's own x86-64 back end, which runs unless the user chooses llc.
//!
//! The modules are listed here from the lowest up, and each uses only earlier ones.
//!
//! - Shared parts: `parallel`, `findings`, and `lowered_expression` and `encode` for DWARF expressions.
//! - Salvage: `salvage` and `policy`.
//! - The model back end: `machine` makes code, `track` makes location lists, `model` runs both, and `emit` writes
//!   the object.
//! - Looking at the result: `check`, `trace`, `focus` (the functions asked for) and `figures`.
//! - Running a back end: `program`, `side`, `tool`, `llc` and `code_generator`.
//! - Running the real optimiser under a policy: `pipeline` and `prepare`.
//! - `simulate`, which ties them together.

pub mod check;
mod code_generator;
mod emit;
mod encode;
mod figures;
pub mod findings;
mod focus;
#[cfg(fuzzing)]
pub mod fuzz;
mod llc;
mod lowered_expression;
mod machine;
mod model;
mod parallel;
mod pipeline;
pub mod policy;
mod prepare;
mod program;
pub mod salvage;
mod side;
mod simulate;
mod tool;
mod trace;
mod track;

use rayon::prelude::*;

use crate::error::Result;
use crate::ir::{self, Source};
use findings::Findings;
pub use parallel::in_parallel;
pub use pipeline::{KillCause, KillCost, KillReason};
use policy::Policy;
pub use prepare::{Pipeline, PipelineFacts};
use salvage::SalvageCounts;
pub use side::{SIDES, Side};
pub use simulate::{Backend, Optimise, Request, Simulation};

/// What salvage did to one file.
pub struct SalvagedFile {
    pub tally: SalvageCounts,
    pub findings: Findings,
    /// The rewritten IR, if it was asked for.
    pub text: Option<String>,
}

/// Salvages every function of a file. `check` also checks the salvaged records, and `write` keeps the rewritten IR.
pub fn salvage_file(source: &Source, policy: &Policy, check: bool, write: bool) -> Result<SalvagedFile> {
    let mut module = source.parse()?;
    let context = &module.context;
    let results = module.functions.par_iter_mut().map(|function| {
        let salvaged = salvage::salvage(function, context, policy.rules, None);
        let findings = if check { check::check_salvage(function, &salvaged, context) } else { Findings::default() };
        (salvaged.tally, findings)
    });
    let (mut tally, mut findings) = (SalvageCounts::default(), Findings::default());
    for (function_tally, function_findings) in results.collect::<Vec<_>>() {
        tally.add(function_tally);
        findings.add(function_findings);
    }
    Ok(SalvagedFile { tally, findings, text: write.then(|| ir::write(&module)) })
}
