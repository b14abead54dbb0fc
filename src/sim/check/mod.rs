//! Checkers: they ask what a debugger would show, and compare it with what the IR computes.
//!
//! [`arithmetic`] gives IR its meaning and `dwarf::evaluate` gives DWARF its own. Neither shares any arithmetic with
//! the code that is checked, in `sim::salvage` and `sim::track`.

mod across_pass;
mod arithmetic;
mod execution;
mod intent;
mod interpreter;
mod lockstep;
#[cfg(test)]
mod planted_faults;
mod readback;
mod salvage;

pub use across_pass::{Side, check_across_pass};
pub use intent::Interpretation;
use lockstep::check_lowering;
use readback::Emitted;
pub use salvage::{Claim, check_salvage};

use crate::error::{Error, Result};
use crate::sim::emit::DebugInfo;
use crate::sim::findings::Findings;
use crate::sim::model::Lowered;
use crate::sim::parallel::in_parallel;

/// Checks the DWARF that the simulator's own back end wrote for the policy whose index is `side`.
pub fn check_side(lowered: &[Lowered], side: usize, info: &DebugInfo) -> Result<Findings> {
    let unreadable =
        |cause: &dyn std::fmt::Display| Error::new(format_args!("cannot read the model's DWARF back: {cause}"));
    let Emitted(emitted) = Emitted::read(info).map_err(|cause| unreadable(&cause))?;
    let checked = in_parallel(lowered.iter().zip(&info.starts).collect(), |(function, start)| {
        let emitted = emitted.get(start).filter(|emitted| emitted.variables.len() == function.scopes.variables.len());
        let emitted =
            emitted.ok_or_else(|| unreadable(&format_args!("the variables of @{} do not match", function.symbol())))?;
        Ok(check_lowering(function, &function.versions[side], emitted))
    })?;
    let mut findings = Findings::default();
    for part in checked {
        findings.add(part);
    }
    Ok(findings)
}
