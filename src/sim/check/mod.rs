//! Checkers: they ask what a debugger would show, and compare it with what the IR computes.
//!
//! [`arithmetic`] gives IR its meaning and gimli gives DWARF its own. Neither shares any arithmetic
//! with the salvage rules or the trackers.

mod arithmetic;
mod debugger;
mod intent;
mod interpreter;
mod lockstep;
#[cfg(test)]
mod planted_faults;
mod readback;
mod salvage;

pub use lockstep::check_lowering;
pub use readback::Emitted;
pub use salvage::check_salvage;

use crate::sim::ir::{Context, Function, Record};

/// A record for which a debugger shows a value that the variable does not have.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Counterexample {
    pub function: String,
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
            function: function.name.to_owned(),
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
    /// A debugger reports an error, not a value: for one, an integer added to a converted value.
    pub unreadable: u64,
    /// One for each wrong record.
    pub wrong: Vec<Counterexample>,
}

impl Findings {
    pub fn add(&mut self, other: Self) {
        self.checked += other.checked;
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
