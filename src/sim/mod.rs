//! The simulator of LLVM's debug-info handling.
//!
//! Each part reads only those before it: `parallel`, `findings`, `lowered_expression` and `encode` (DWARF
//! expressions), `salvage`, `policy`, `machine` (the model's code), `track` (its location lists), `model`, `emit` (its
//! object), `check`, `trace`, `focus` (the functions asked for), `figures`, `program`, `side`, `tool`, `llc` (the other
//! back end), `back_end`, `pipeline` (a policy in the real optimiser), `prepare` and `simulate`.

mod back_end;
mod check;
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
pub use pipeline::{Cause, Cost, Reason};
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

pub fn salvage_file(source: &Source, policy: &Policy, check: bool, write: bool) -> Result<SalvagedFile> {
    let mut module = source.parse()?;
    let context = &module.context;
    let results = module.functions.par_iter_mut().map(|function| {
        let salvaged = salvage::salvage(function, context, policy.rules, None);
        let findings = check.then(|| check::check_salvage(function, &salvaged, context));
        (salvaged.tally, findings.unwrap_or_default())
    });
    let (mut tally, mut findings) = (SalvageCounts::default(), Findings::default());
    for result in results.collect::<Vec<_>>() {
        tally.add(result.0);
        findings.add(result.1);
    }
    Ok(SalvagedFile { tally, findings, text: write.then(|| ir::write(&module)) })
}
