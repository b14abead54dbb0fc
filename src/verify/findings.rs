//! The result of a verification: verdicts counted by variable, and one example for each variable with a finding.
//!
//! `verdict/mod.rs` defines the verdicts. One is given to each *observation*: what a debugger shows for one number or
//! pointer of a variable, at one address.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;
use std::path::PathBuf;

use super::baseline::KnownVariable;
use super::misleading::MisleadingStop;
use super::modules::UnwatchedReason;
use super::not_judged::NotJudgedReason;
use super::run::{Launch, Run};
use super::saved::Rerun;
use super::shape::LocationShape;
use super::verdict::Verdict;
use crate::model::paths::Root;
use crate::model::{Build, Cause, FunctionId, Ratio, VariableId};

/// How many observations have each verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub right: u64,
    pub unassigned: u64,
    pub stale: u64,
    pub wrong: u64,
    pub unreadable: u64,
    pub not_judged: u64,
}

impl Tally {
    pub fn named(&self) -> [(&'static str, u64); 6] {
        [
            ("right", self.right),
            ("unassigned", self.unassigned),
            ("stale", self.stale),
            ("wrong", self.wrong),
            ("unreadable", self.unreadable),
            ("not_judged", self.not_judged),
        ]
    }

    pub fn values(&self) -> u64 {
        self.named().iter().map(|(_, count)| count).sum()
    }

    pub(super) fn count(&mut self, verdict: Verdict) {
        match verdict {
            Verdict::Right => self.right += 1,
            Verdict::Unassigned => self.unassigned += 1,
            Verdict::Stale => self.stale += 1,
            Verdict::Wrong => self.wrong += 1,
            Verdict::Unreadable => self.unreadable += 1,
            Verdict::NotJudged(_) => self.not_judged += 1,
        }
    }
}

impl AddAssign<&Self> for Tally {
    fn add_assign(&mut self, other: &Self) {
        self.right += other.right;
        self.unassigned += other.unassigned;
        self.stale += other.stale;
        self.wrong += other.wrong;
        self.unreadable += other.unreadable;
        self.not_judged += other.not_judged;
    }
}

/// How much of the code that has variables was run.
#[derive(Clone, Copy, Debug, Default)]
pub struct RunCoverage {
    pub functions: Ratio,
    pub lines: Ratio,
}

/// A variable that is shown wrong or stale, with the example that is easiest to look at.
#[derive(Clone, Debug)]
pub struct Finding {
    pub variable: VariableId,
    pub verdict: Verdict,
    /// The part of the variable that is shown wrongly, such as `.size`. Empty if it is the whole variable.
    pub member: String,
    /// Relative to the build's root.
    pub file: String,
    pub line: u32,
    /// The name of the program or library in which `address` is.
    pub module: String,
    pub address: u64,
    /// Whether the example is in a caller's frame, and not in the innermost one.
    pub is_outer: bool,
    /// The value that a debugger prints.
    pub shown: String,
    /// Some of the values that it holds at this line.
    pub expected: Vec<String>,
    pub has_more_expected: bool,
    pub location: String,
    pub shape: LocationShape,
    /// The source file whose compile made the code at `address`, relative to the build's root.
    pub unit: String,
    /// An index into the inputs.
    pub input: usize,
    /// What the audit of the machine code says of the location.
    pub cause: Option<Cause>,
    /// A gdb command line that prints the value.
    pub command: String,
    /// The lines of `file` at which it is wrong.
    pub wrong_lines: Vec<u32>,
    /// The lines of `file` at which it is stale, and never wrong.
    pub stale_lines: Vec<u32>,
    /// Set if an `[[accept]]` in the configuration covers it. It holds the reason given there, which may be empty.
    pub accepted: Option<String>,
    /// Whether the variable is wrong in the baseline too.
    pub is_known: bool,
}

impl Finding {
    /// Adds what another input has found for the same variable. The example with the worse verdict is kept, or the
    /// earlier one if their verdicts are the same.
    pub(super) fn absorb(&mut self, mut other: Self) {
        if other.verdict > self.verdict {
            std::mem::swap(self, &mut other);
        }
        if other.file == self.file {
            let wrong: BTreeSet<u32> = self.wrong_lines.iter().copied().chain(other.wrong_lines).collect();
            let stale: BTreeSet<u32> = self.stale_lines.iter().copied().chain(other.stale_lines).collect();
            self.stale_lines = stale.difference(&wrong).copied().collect();
            self.wrong_lines = wrong.into_iter().collect();
        }
    }
}

/// The runs on one input.
pub struct InputRuns {
    pub launch: Launch,
    /// The build's first run.
    pub build_run: Run,
    /// How often the build was run.
    pub build_runs: usize,
    pub reference_runs: Vec<Run>,
    /// The reason why no value at all could become a finding, if there is one.
    pub nothing_judged_because: Option<NotJudgedReason>,
}

#[derive(Default)]
pub struct Verification {
    pub reference: String,
    pub build: Build,
    pub root: Root,
    /// The verdicts on values in the innermost frame of a stop.
    pub first_frames: Tally,
    /// The verdicts on values in its callers.
    pub outer_frames: Tally,
    pub by_variable: BTreeMap<VariableId, Tally>,
    pub not_judged_counts: BTreeMap<NotJudgedReason, u64>,
    /// Sorted by their numbers of wrong values and then of stale values, the most first.
    pub findings: Vec<Finding>,
    /// By file and line.
    pub misleading_stops: Vec<MisleadingStop>,
    pub reach: RunCoverage,
    /// For each function that `reach` counts, the lines at which the run stopped.
    pub reached_lines: BTreeMap<FunctionId, BTreeSet<u32>>,
    pub inputs: Vec<InputRuns>,
    /// The build's own program first.
    pub watched_modules: Vec<String>,
    pub unwatched_modules: BTreeMap<PathBuf, UnwatchedReason>,
    pub has_met_stop_limit: bool,
    pub has_other_compiler: bool,
    /// The reference's optimised units, whose variables are not judged.
    pub optimised_units: Vec<String>,
    pub rerun: Rerun,
    /// The variables that are wrong in the baseline, if there is one.
    pub baseline: Option<Vec<KnownVariable>>,
}

impl Verification {
    /// Whether every input could be judged, and some value was compared with the reference's.
    pub fn is_judged(&self) -> bool {
        let totals = self.totals();
        self.inputs.iter().all(|input| input.nothing_judged_because.is_none())
            && totals.right + totals.stale + totals.wrong > 0
    }

    pub fn totals(&self) -> Tally {
        let mut totals = self.first_frames;
        totals += &self.outer_frames;
        totals
    }

    /// The wrong values that neither an `[[accept]]` nor the baseline covers, as a share of all values.
    pub fn unaccepted_wrong(&self) -> Ratio {
        let uncovered = self.findings.iter().filter(|finding| finding.accepted.is_none() && !finding.is_known);
        let wrong_values = uncovered.map(|finding| self.by_variable[&finding.variable].wrong).sum();
        Ratio::new(wrong_values, self.totals().values())
    }
}
