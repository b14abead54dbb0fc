//! Adding up the verdicts of all inputs, and choosing an example for each variable that has a finding.
//!
//! `verdict/mod.rs` gives a verdict to each [`Observation`]. A variable has a *finding* if one of its verdicts is stale
//! or wrong.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::build_recording::{BuildRecording, Moment, Observation, ObservedValue};
use super::executable::Executable;
use super::findings::{Finding, InputRuns, RunCoverage, Verification};
use super::misleading::MisleadingStops;
use super::not_judged::NotJudgedReason;
use super::run::{Launch, ThreadId};
use super::verdict::{Recordings, Verdict};
use super::{Options, gdb};
use crate::audit::Auditor;
use crate::model::groups::Subject;
use crate::model::paths::Root;
use crate::model::{Build, FunctionId, LineMark, VariableId};

/// The verdicts so far. With several inputs, an observation has the worst verdict of any.
pub(super) struct Judgements<'a, 'p> {
    executable: &'a Executable<'p>,
    options: &'a Options,
    root: Root,
    /// Indexed by `ModuleId`.
    auditors: Vec<Auditor>,
    /// The worst verdict so far of each observation. None while it has shown nothing.
    verdicts: Vec<Option<Verdict>>,
    findings: BTreeMap<VariableId, Finding>,
    misleading_stops: MisleadingStops,
    inputs: Vec<InputRuns>,
}

impl<'a, 'p> Judgements<'a, 'p> {
    pub fn new(executable: &'a Executable<'p>, options: &'a Options) -> Self {
        let auditors = executable.binaries.iter().map(|it| Auditor::of(Ok(it.module.machine.clone()))).collect();
        Self {
            executable,
            options,
            root: Root::of(&executable.build),
            auditors,
            verdicts: Vec::new(),
            findings: BTreeMap::new(),
            misleading_stops: MisleadingStops::default(),
            inputs: Vec::new(),
        }
    }

    /// Judges the recordings of one input.
    pub fn add(&mut self, recordings: Recordings<'_>, launch: &Launch, build_runs: usize) {
        let observations = &recordings.build.observations;
        self.verdicts.resize(observations.len(), None);
        let mut found: BTreeMap<VariableId, Vec<(Verdict, &Observation)>> = BTreeMap::new();
        for (observation, worst) in observations.iter().zip(&mut self.verdicts) {
            let Some(verdict) = recordings.verdict_of_observation(observation) else { continue };
            if worst.is_none_or(|worst| verdict > worst) {
                *worst = Some(verdict);
            }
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

/// Of the values with this verdict, the one that is easiest to see in gdb. It should not depend on the address layout,
/// and should be in the first thread, in an inner frame and at an early hit of its breakpoint.
fn easiest_example<'r>(
    recordings: Recordings<'_>,
    found: &[(Verdict, &'r Observation)],
    verdict: Verdict,
) -> Option<(&'r Observation, &'r ObservedValue)> {
    let mut examples = Vec::new();
    for &(_, observation) in found {
        for observed in &observation.values {
            if recordings.verdict_of_value(observation, observed) == verdict {
                examples.push((observation, observed));
            }
        }
    }
    examples.into_iter().min_by_key(|(observation, observed)| {
        let Moment { thread, frame, hit, .. } = observed.moment;
        (
            observed.depends_on_layout(),
            thread != ThreadId(0),
            observed.anchor.is_some(),
            frame,
            hit,
            observation.site.address,
        )
    })
}

type LinesByFunction = BTreeMap<FunctionId, BTreeSet<u32>>;

/// The lines at which the run stopped, for each function that has variables and that the filter keeps.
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
