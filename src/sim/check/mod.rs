//! Checkers: they ask what a debugger would show, and compare it with what the IR computes.
//!
//! [`arithmetic`] gives IR its meaning and `dwarf::evaluate` gives DWARF its own. Neither shares any arithmetic
//! with the salvage rules or the trackers.

mod arithmetic;
mod intent;
mod interpreter;
mod lockstep;
#[cfg(test)]
mod planted_faults;
mod readback;
mod salvage;

use lockstep::check_lowering;
use readback::Emitted;
pub use salvage::check_salvage;

use crate::error::{Error, Result};
use crate::ir::{Context, Function, Record};
use crate::model::names::demangle;
use crate::sim::emit::DebugInfo;
use crate::sim::model::Lowered;
use crate::sim::parallel::in_parallel;

/// Checks the DWARF that the model wrote for one side.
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
    checked.into_iter().for_each(|part| findings.add(part));
    Ok(findings)
}

/// A record for which a debugger shows a value that the variable does not have.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Counterexample {
    /// The file of IR.
    pub input: String,
    /// The symbol.
    pub function: String,
    pub demangled: String,
    pub variable: String,
    /// Where the variable is declared.
    pub line: u64,
    /// The record or the DWARF that is at fault.
    pub location: String,
    /// The inputs, or the point of the run, at which it shows.
    pub when: String,
    pub expected: String,
    pub shown: String,
}

impl Counterexample {
    /// Fills in who it is about.
    fn about(record: &Record, function: &Function, context: &Context) -> Self {
        let (metadata, variable) = (&context.metadata, record.variable.node);
        Self {
            input: context.file.clone(),
            function: function.name.to_owned(),
            demangled: demangle(function.name),
            variable: metadata.string(variable, "name").unwrap_or("(unnamed)".into()).into_owned(),
            line: metadata.number(variable, "line").unwrap_or(0),
            location: String::new(),
            when: String::new(),
            expected: String::new(),
            shown: String::new(),
        }
    }
}

/// Counts of records.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    /// Compared on at least one input.
    pub checked: u64,
    /// Not compared, or not in every way that could have shown it wrong.
    pub unchecked: u64,
    /// A debugger reports an error, not a value: for one, an integer added to a converted value.
    pub unreadable: u64,
    /// One for each wrong record.
    pub wrong: Vec<Counterexample>,
}

impl Findings {
    pub fn add(&mut self, other: Self) {
        self.checked += other.checked;
        self.unchecked += other.unchecked;
        self.unreadable += other.unreadable;
        self.wrong.extend(other.wrong);
    }
}

/// A seeded function of its arguments that has no pattern. SplitMix64's finaliser does the mixing.
fn scramble(parts: impl IntoIterator<Item = u64>) -> u64 {
    parts.into_iter().fold(0, |state: u64, part| {
        let z = (state ^ part).wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    })
}
