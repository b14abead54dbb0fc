//! The result of a verification: verdicts counted by variable, and one example for each variable with a finding.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;

use super::binary::Binary;
use super::build_recording::{BuildRecording, Observation, ObservedValue};
use super::not_judged::NotJudgedReason;
use super::run::Run;
use super::verdict::{Recordings, Verdict};
use super::{Options, gdb};
use crate::audit::Auditor;
use crate::model::VariableId;
use crate::model::groups::Subject;
use crate::model::paths::Root;
use crate::model::{Build, Cause, LineMark, Ratio};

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

    fn count(&mut self, verdict: Verdict) {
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
    /// Such as `.size`, or empty.
    pub member: String,
    /// Relative to the build's root.
    pub file: String,
    pub line: u32,
    pub address: u64,
    pub is_outer: bool,
    pub shown: String,
    /// Some of the values that it holds at this line.
    pub expected: Vec<String>,
    pub has_more_expected: bool,
    pub location: String,
    /// What the audit of the machine code says of the location.
    pub cause: Option<Cause>,
    pub command: String,
    /// The lines of that file at which it is wrong.
    pub wrong_lines: Vec<u32>,
    /// The lines of that file at which it is stale, and never wrong.
    pub stale_lines: Vec<u32>,
    /// The reason of the `[[accept]]` that covers it, which may be empty.
    pub accepted: Option<String>,
}

#[derive(Default)]
pub struct Verification {
    pub reference: String,
    pub build: Build,
    pub root: Root,
    pub first_frames: Tally,
    pub outer_frames: Tally,
    pub by_variable: BTreeMap<VariableId, Tally>,
    pub not_judged_counts: BTreeMap<NotJudgedReason, u64>,
    /// The reason why no value at all could become a finding, if there is one.
    pub nothing_judged_because: Option<NotJudgedReason>,
    /// Sorted by their numbers of wrong values and then of stale values, the most first.
    pub findings: Vec<Finding>,
    pub reach: RunCoverage,
    pub build_run: Run,
    pub build_runs: usize,
    pub reference_runs: Vec<Run>,
    pub has_met_stop_limit: bool,
    pub has_other_compiler: bool,
    /// The reference's optimised units, whose variables are not judged.
    pub optimised_units: Vec<String>,
}

impl Verification {
    pub(super) fn new(recordings: Recordings<'_>, reference: &str, binary: &Binary<'_>, options: &Options) -> Self {
        let root = Root::of(&binary.build);
        let mut result = Self {
            reference: reference.to_owned(),
            build: binary.build.clone(),
            nothing_judged_because: recordings.why_nothing_is_judged(),
            reach: run_coverage(recordings.build, &binary.build, &root, options),
            root,
            build_run: recordings.build.run.clone(),
            reference_runs: recordings.reference_runs().cloned().collect(),
            has_met_stop_limit: recordings.build.has_met_stop_limit,
            ..Self::default()
        };
        let mut found: BTreeMap<VariableId, Vec<(Verdict, &Observation)>> = BTreeMap::new();
        for observation in &recordings.build.observations {
            let Some(verdict) = recordings.verdict_of_observation(observation) else { continue };
            let variable = observation.subject.variable;
            if observation.site.is_outer {
                result.outer_frames.count(verdict);
            } else {
                result.first_frames.count(verdict);
            }
            result.by_variable.entry(variable).or_default().count(verdict);
            match verdict {
                Verdict::NotJudged(reason) => *result.not_judged_counts.entry(reason).or_default() += 1,
                Verdict::Stale | Verdict::Wrong => found.entry(variable).or_default().push((verdict, observation)),
                _ => {}
            }
        }
        let auditor = Auditor::of(Ok(binary.machine.clone()));
        result.findings =
            found.values().filter_map(|found| result.finding(recordings, found, binary, &auditor, options)).collect();
        let tallies = &result.by_variable;
        result.findings.sort_by_key(|it| Reverse((tallies[&it.variable].wrong, tallies[&it.variable].stale)));
        result
    }

    /// `found` holds the stale and wrong observations of one variable.
    fn finding(
        &self,
        recordings: Recordings<'_>,
        found: &[(Verdict, &Observation)],
        binary: &Binary<'_>,
        auditor: &Auditor,
        options: &Options,
    ) -> Option<Finding> {
        let verdict = found.iter().map(|&(verdict, _)| verdict).max()?;
        let (example, observed) = easiest_example(recordings, found, verdict)?;
        let Observation { site, subject, .. } = example;
        let lines_with = |wanted: Verdict| -> BTreeSet<u32> {
            let same = found.iter().filter(|&&(verdict, other)| verdict == wanted && other.site.file == site.file);
            same.map(|(_, other)| other.line().number).collect()
        };
        let (wrong_lines, stale_lines) = (lines_with(Verdict::Wrong), lines_with(Verdict::Stale));
        let expected = recordings.reference.scalars[subject.id?.0].at_line(example.line())?;
        let subprogram = binary.function(subject.function)?;
        let local = &subprogram.locals[subject.local];
        let Subject { function, variable, .. } = Subject::of_variable(&self.build, subject.variable);
        let (function, variable) = (function?, variable?);
        let acceptance = options.accepted.iter().find(|it| it.covers(&self.root, function, variable));
        let location = local.location_at(site.address)?;
        Some(Finding {
            variable: subject.variable,
            verdict,
            member: subject.scalar.path.clone(),
            file: self.root.relative(&site.file).to_owned(),
            line: example.line().number,
            address: site.address,
            is_outer: site.is_outer,
            shown: subject.scalar.in_words(observed.value),
            expected: expected.examples.iter().map(|&value| subject.scalar.in_words(value)).collect(),
            has_more_expected: expected.has_more_examples,
            location: crate::explain::in_words(binary.program, local.variable.location?, location),
            cause: subprogram.cause_at(binary.program, auditor, local, site.address),
            command: gdb::command(
                binary,
                &options.launch,
                self.build_run.load_bias,
                &variable.name,
                &subject.scalar,
                observed,
            ),
            stale_lines: stale_lines.difference(&wrong_lines).copied().collect(),
            wrong_lines: wrong_lines.into_iter().collect(),
            accepted: acceptance.map(|it| it.reason.clone()),
        })
    }

    /// Whether any value got a verdict that can be trusted.
    pub fn is_judged(&self) -> bool {
        let totals = self.totals();
        self.nothing_judged_because.is_none() && totals.values() > totals.not_judged
    }

    pub fn totals(&self) -> Tally {
        let mut totals = self.first_frames;
        totals += &self.outer_frames;
        totals
    }

    /// The wrong values that no `[[accept]]` covers, as a share of all values.
    pub fn unaccepted_wrong(&self) -> Ratio {
        let open = self.findings.iter().filter(|finding| finding.accepted.is_none());
        Ratio::new(open.map(|finding| self.by_variable[&finding.variable].wrong).sum(), self.totals().values())
    }
}

/// Of the values with this verdict, the one that is easiest to see in gdb. It should not depend on the address layout,
/// and should be in an inner frame at an early hit of its breakpoint.
fn easiest_example<'r>(
    recordings: Recordings<'_>,
    found: &[(Verdict, &'r Observation)],
    verdict: Verdict,
) -> Option<(&'r Observation, &'r ObservedValue)> {
    let values = found.iter().flat_map(|&(_, observation)| observation.values.iter().map(move |it| (observation, it)));
    let examples =
        values.filter(|(observation, observed)| recordings.verdict_of_value(observation, observed) == verdict);
    examples.min_by_key(|(observation, observed)| {
        (observed.depends_on_layout(), observed.moment.frame, observed.moment.hit, observation.site.address)
    })
}

fn run_coverage(shown: &BuildRecording, build: &Build, root: &Root, options: &Options) -> RunCoverage {
    let entered: BTreeSet<usize> = shown.reached.iter().map(|&(function, _)| function).collect();
    let mut reach = RunCoverage::default();
    for (index, function) in build.functions.iter().enumerate() {
        if function.variables.is_empty() || !options.filter.keeps(root, function) {
            continue;
        }
        reach.functions.whole += 1;
        reach.functions.part += u64::from(entered.contains(&index));
        for mark in function.lines.iter().filter(|mark| mark.has(LineMark::STATEMENT)) {
            reach.lines.whole += 1;
            reach.lines.part += u64::from(shown.reached.contains(&(index, mark.line)));
        }
    }
    reach
}
