//! The simulator of LLVM's debug-info handling.
//!
//! Each part reads only those before it: `parallel`, `lowered_expression` and `encode` (DWARF expressions),
//! `salvage`, `policy`, `machine` (the model's code), `track` (its location lists), `model`, `emit` (its object),
//! `check`, `trace`, `focus` (the functions asked for), `figures`, `llc` (the other back end), `simulate` and
//! `report`.

mod check;
mod emit;
mod encode;
mod figures;
mod focus;
#[cfg(fuzzing)]
pub mod fuzz;
mod llc;
mod lowered_expression;
mod machine;
mod model;
mod parallel;
pub mod policy;
mod report;
mod salvage;
mod simulate;
mod trace;
mod track;

use rayon::prelude::*;

use crate::error::Result;
use crate::ir::{self, Source};
use check::Findings;
pub use parallel::in_parallel;
use policy::Policy;
pub use report::{Catalogue, Listing, SalvageReport, SimulationReport};
use salvage::SalvageCounts;
pub use simulate::{Backend, Request, SIDES, Side};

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
        let salvaged = salvage::salvage(function, context, policy.rules);
        let findings = check.then(|| check::check_salvage(function, &salvaged.originals, context));
        (salvaged.tally, findings.unwrap_or_default())
    });
    let (mut tally, mut findings) = (SalvageCounts::default(), Findings::default());
    for result in results.collect::<Vec<_>>() {
        tally.add(result.0);
        findings.add(result.1);
    }
    Ok(SalvagedFile { tally, findings, text: write.then(|| ir::write(&module)) })
}
