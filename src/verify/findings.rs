//! The result of a verification: verdicts counted by variable, and one example for each variable with a finding.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::AddAssign;
use std::path::PathBuf;

use super::baseline::KnownVariable;
use super::build_recording::{BuildRecording, Moment, Observation, ObservedValue};
use super::executable::Executable;
use super::misleading::{MisleadingStop, MisleadingStops};
use super::modules::UnwatchedReason;
use super::not_judged::NotJudgedReason;
use super::run::{Launch, Run, ThreadId};
use super::saved::Rerun;
use super::shape::Shape;
use super::verdict::{Recordings, Verdict};
use super::{Options, gdb};
use crate::audit::Auditor;

use crate::model::groups::Subject;
use crate::model::paths::Root;
use crate::model::{Build, Cause, FunctionId, LineMark, Ratio, VariableId};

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
    /// The name of the program or library in which `address` is.
    pub module: String,
    pub address: u64,
    pub is_outer: bool,
    pub shown: String,
    /// Some of the values that it holds at this line.
    pub expected: Vec<String>,
    pub has_more_expected: bool,
    pub location: String,
    pub shape: Shape,
    /// The source file whose compile made the code at `address`, relative to the build's root.
    pub unit: String,
    /// An index into the inputs.
    pub input: usize,
    /// What the audit of the machine code says of the location.
    pub cause: Option<Cause>,
    pub command: String,
    /// The lines of that file at which it is wrong.
    pub wrong_lines: Vec<u32>,
    /// The lines of that file at which it is stale, and never wrong.
    pub stale_lines: Vec<u32>,
    /// The reason of the `[[accept]]` that covers it, which may be empty.
    pub accepted: Option<String>,
    /// Whether the variable is wrong in the baseline too.
    pub is_known: bool,
}

impl Finding {
    /// Adds what another input has found of the same variable. The example is the first with the worst verdict.
    fn absorb(&mut self, mut other: Self) {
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
    /// The first of them.
    pub build_run: Run,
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
    pub first_frames: Tally,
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

/// The verdicts so far. With several inputs, an observation has the worst verdict of any.
pub(super) struct Judgements<'a, 'p> {
    executable: &'a Executable<'p>,
    options: &'a Options,
    root: Root,
    /// Indexed by `ModuleId`.
    auditors: Vec<Auditor>,
    /// One for each observation.
    verdicts: Vec<Option<Verdict>>,
    findings: BTreeMap<VariableId, Finding>,
    misleading_stops: MisleadingStops,
    inputs: Vec<InputRuns>,
}

impl<'a, 'p> Judgements<'a, 'p> {
    pub fn new(executable: &'a Executable<'p>, options: &'a Options) -> Self {
        let auditors = executable.binaries.iter().map(|it| Auditor::of(Ok(it.module.machine.clone()))).collect();
        let (verdicts, findings, misleading_stops, inputs) = Default::default();
        let root = Root::of(&executable.build);
        Self { executable, options, root, auditors, verdicts, findings, misleading_stops, inputs }
    }

    pub fn add(&mut self, recordings: Recordings<'_>, launch: &Launch, build_runs: usize) {
        let observations = &recordings.build.observations;
        self.verdicts.resize(observations.len(), None);
        let mut found: BTreeMap<VariableId, Vec<(Verdict, &Observation)>> = BTreeMap::new();
        for (observation, worst) in observations.iter().zip(&mut self.verdicts) {
            let Some(verdict) = recordings.verdict_of_observation(observation) else { continue };
            *worst = Some(verdict).max(*worst);
            if verdict.is_finding() {
                found.entry(observation.subject.variable).or_default().push((verdict, observation));
            }
        }
        for (variable, found) in found {
            let Some(finding) = self.finding(recordings, &found, launch) else { continue };
            match self.findings.get_mut(&variable) {
                Some(earlier) => earlier.absorb(finding),
                None => _ = self.findings.insert(variable, finding),
            }
        }
        self.misleading_stops.add(self.executable, &self.root, recordings, launch);
        let mut nothing_judged_because = recordings.why_nothing_is_judged();
        if recordings.is_cut_short_throughout() {
            nothing_judged_because = Some(NotJudgedReason::CutShort);
        }
        self.inputs.push(InputRuns {
            launch: launch.clone(),
            build_run: recordings.build.run.clone(),
            build_runs,
            reference_runs: recordings.reference_runs().cloned().collect(),
            nothing_judged_because,
        });
    }

    /// The result has only what the runs have shown. The caller adds what is known of the builds.
    pub fn finish(self, shown: &BuildRecording) -> Verification {
        let reached_lines = reached_lines(shown, &self.executable.build, &self.root, self.options);
        let mut result = Verification {
            reach: run_coverage(&reached_lines, &self.executable.build),
            reached_lines,
            root: self.root,
            inputs: self.inputs,
            findings: self.findings.into_values().collect(),
            misleading_stops: self.misleading_stops.finish(),
            has_met_stop_limit: shown.has_met_stop_limit,
            ..Verification::default()
        };
        for (observation, verdict) in shown.observations.iter().zip(self.verdicts) {
            let Some(verdict) = verdict else { continue };
            if observation.site.is_outer {
                result.outer_frames.count(verdict);
            } else {
                result.first_frames.count(verdict);
            }
            result.by_variable.entry(observation.subject.variable).or_default().count(verdict);
            if let Verdict::NotJudged(reason) = verdict {
                *result.not_judged_counts.entry(reason).or_default() += 1;
            }
        }
        let tallies = &result.by_variable;
        result.findings.sort_by_key(|it| Reverse((tallies[&it.variable].wrong, tallies[&it.variable].stale)));
        result
    }

    /// `found` holds the stale and wrong observations of one variable.
    fn finding(
        &self,
        recordings: Recordings<'_>,
        found: &[(Verdict, &Observation)],
        launch: &Launch,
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
        let (binary, address) = (self.executable.binary(site.address.module), site.address.offset);
        let subprogram = self.executable.function_at(site.address)?;
        let local = &subprogram.locals[subject.local];
        let Subject { function, variable, .. } = Subject::of_variable(&self.executable.build, subject.variable);
        let (function, variable) = (function?, variable?);
        let acceptance = self.options.accepted.iter().find(|it| it.covers(&self.root, function, variable));
        let (location, shape) = self.executable.location_in(example)?;
        let unit = self.executable.unit_at(site.address).map_or("", |unit| self.root.relative(unit.source()));
        Some(Finding {
            variable: subject.variable,
            verdict,
            member: subject.scalar.path.clone(),
            file: self.root.relative(&site.file).to_owned(),
            line: example.line().number,
            module: binary.module.name.clone(),
            address,
            is_outer: site.is_outer,
            shown: subject.scalar.in_words(observed.value),
            expected: expected.examples.iter().map(|&value| subject.scalar.in_words(value)).collect(),
            has_more_expected: expected.has_more_examples,
            location,
            shape,
            unit: unit.to_owned(),
            input: self.inputs.len(),
            cause: subprogram.cause_at(binary.program, &self.auditors[binary.id.0], local, address),
            command: gdb::command(
                self.executable,
                launch,
                &recordings.build.run,
                &variable.name,
                &subject.scalar,
                observed,
            ),
            stale_lines: stale_lines.difference(&wrong_lines).copied().collect(),
            wrong_lines: wrong_lines.into_iter().collect(),
            accepted: acceptance.map(|it| it.reason.clone()),
            is_known: false,
        })
    }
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
        let open = self.findings.iter().filter(|finding| finding.accepted.is_none() && !finding.is_known);
        Ratio::new(open.map(|finding| self.by_variable[&finding.variable].wrong).sum(), self.totals().values())
    }
}

/// Of the values with this verdict, the one that is easiest to see in gdb. It should not depend on the address layout,
/// and should be in the first thread, in an inner frame and at an early hit of its breakpoint.
fn easiest_example<'r>(
    recordings: Recordings<'_>,
    found: &[(Verdict, &'r Observation)],
    verdict: Verdict,
) -> Option<(&'r Observation, &'r ObservedValue)> {
    let values = found.iter().flat_map(|&(_, observation)| observation.values.iter().map(move |it| (observation, it)));
    let examples =
        values.filter(|(observation, observed)| recordings.verdict_of_value(observation, observed) == verdict);
    examples.min_by_key(|(observation, observed)| {
        let Moment { thread, frame, hit, .. } = observed.moment;
        (
            observed.depends_on_layout(),
            thread != ThreadId(0),
            observed.landmark.is_some(),
            frame,
            hit,
            observation.site.address,
        )
    })
}

type LinesByFunction = BTreeMap<FunctionId, BTreeSet<u32>>;

fn reached_lines(shown: &BuildRecording, build: &Build, root: &Root, options: &Options) -> LinesByFunction {
    let counted = build.functions.iter().filter(|it| !it.variables.is_empty() && options.filter.keeps(root, it));
    let mut reached: LinesByFunction = counted.map(|function| (function.id, BTreeSet::new())).collect();
    for &(function, line) in &shown.reached {
        if let Some(lines) = reached.get_mut(&build.functions[function].id) {
            lines.insert(line);
        }
    }
    reached
}

fn run_coverage(reached: &LinesByFunction, build: &Build) -> RunCoverage {
    let mut reach = RunCoverage::default();
    for (&id, lines) in reached {
        reach.functions.whole += 1;
        reach.functions.part += u64::from(!lines.is_empty());
        for mark in build.function(id).lines.iter().filter(|mark| mark.has(LineMark::STATEMENT)) {
            reach.lines.whole += 1;
            reach.lines.part += u64::from(lines.contains(&mark.line));
        }
    }
    reach
}
