//! Checking whether a trial build shows the same wrong values as the user's build. `blame` makes many such builds, each
//! with fewer passes, in its search for the cause.
//!
//! The unoptimised reference runs once for each input, and every value of the variables concerned is kept. A trial
//! build then needs one run, with breakpoints only where those variables can be seen. No run is repeated with other
//! addresses or another schedule, since `verify` has already shown that these variables do not depend on them.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::build_recording::{Observation, ObservedValue};
use super::build_runner::BuildRunner;
use super::code_file::CodeFiles;
use super::executable::Executable;
use super::function::Function;
use super::modules::Module;
use super::pairing::{ReferenceFacts, ScalarIds, ScalarPairing};
use super::reference_analysis::ReferenceAnalysis;
use super::reference_recording::ReferenceRecording;
use super::reference_runner::{Purpose, ReferenceRunner};
use super::run::{Address, Conditions, Launch};
use super::saved::{Rerun, SavedFinding};
use super::shape::LocationShape;
use super::verdict::{Recordings, Verdict};
use super::{Options, allow_tracing_of, open_debug_info};
use crate::diff::Pairing;
use crate::error::{Error, Result};
use crate::load::Loader;
use crate::model::names::without_template_arguments;
use crate::model::{Build, Filter, NamePatterns, SourceFunction, SourceVariable, paths};
use crate::progress::Progress;

/// A trial inlines and unrolls less than the user's build, so one of its statements does the work of several there. To
/// see the same values, we look at this many times more hits of each breakpoint.
const HITS_FACTOR: u32 = 16;

/// What a debugger shows for a variable at a line. Of several values, it is one with the worst verdict.
#[derive(Clone, Debug)]
pub struct ShownValue {
    /// Right, stale or wrong.
    pub verdict: Verdict,
    pub shown: String,
    pub location: String,
    pub shape: LocationShape,
    /// The symbol of the machine function that has the code.
    pub symbol: String,
}

/// A file that was linked to stand in for one of the build's.
#[derive(Clone, Copy)]
pub enum TrialFile<'a> {
    Program(&'a Path),
    Library(&'a Path),
}

pub struct TrialJudge {
    rerun: Rerun,
    loader: Loader,
    reference: Build,
    facts: ReferenceFacts,
    ids: ScalarIds,
    /// By the index of the input.
    recordings: BTreeMap<usize, (Launch, ReferenceRecording)>,
    /// Held during a run, since two at once could write the same files.
    run_lock: Mutex<()>,
}

fn is_about(finding: &SavedFinding, function: &SourceFunction, variable: &SourceVariable) -> bool {
    *variable.name == *finding.variable
        && variable.line == finding.declared_line
        && without_template_arguments(&function.name) == without_template_arguments(&finding.function)
}

/// Runs `work` on a new thread. A tracer waits for any child of its own thread, so that thread must not have started a
/// compiler. It gets a rayon pool of its own too, because every thread of the global pool may be blocked in here.
fn on_own_thread<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().map_err(Error::new)?;
    // `install` is called from a plain thread. A thread of the global pool would start another search while it waits.
    let outcome = std::thread::scope(|scope| scope.spawn(|| pool.install(work)).join());
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

impl TrialJudge {
    /// Runs the reference on the inputs of these findings.
    pub fn new(rerun: &Rerun, findings: &[&SavedFinding], loader: Loader) -> Result<Self> {
        on_own_thread(|| Self::record(rerun, findings, loader))
    }

    fn record(rerun: &Rerun, findings: &[&SavedFinding], loader: Loader) -> Result<Self> {
        super::check_system()?;
        let load = |module: &super::saved::SavedModule| Module::load(&rerun.path(&module.reference), &loader);
        let modules = rerun.modules.iter().map(load).collect::<Result<Vec<_>>>()?;
        let programs = open_debug_info(&modules);
        let files = CodeFiles::default();
        let reference = Executable::new(&modules, &programs, &loader, &files)?;
        // There is no trial yet, so the reference also stands for the build.
        let analysis = ReferenceAnalysis::of(&reference, &reference);

        let mut ids = ScalarIds::default();
        for function in reference.binaries.iter().flat_map(|binary| binary.functions()) {
            for local in &function.locals {
                let source = &function.sources[local.variable.frame];
                if findings.iter().any(|finding| is_about(finding, source, &local.source)) {
                    for scalar in local.scalars.iter() {
                        ids.get_or_add(source, &local.source, scalar);
                    }
                }
            }
        }
        let options = options_of(rerun, rerun.hits, Filter::default());
        let runner = ReferenceRunner::new(&reference, &analysis, &ids, &options);
        let mut recordings = BTreeMap::new();
        for (index, input) in rerun.inputs.iter().enumerate() {
            if findings.iter().any(|finding| finding.input == index) {
                let mut launch = rerun.launch(input);
                allow_tracing_of(&modules[0], &mut launch);
                let recording =
                    runner.record(Purpose::EveryValue, &launch, Conditions::default(), &Progress::silent())?;
                recordings.insert(index, (launch, recording));
            }
        }
        let (facts, reference) = (analysis.facts(), reference.build.clone());
        Ok(Self { rerun: rerun.clone(), loader, reference, facts, ids, recordings, run_lock: Mutex::new(()) })
    }

    /// What the trial shows for each finding's variable at that finding's line: None if it shows no value that can be
    /// judged. It is an error if the trial and the reference behave differently.
    pub fn shown_values_in(&self, trial: TrialFile<'_>, findings: &[&SavedFinding]) -> Result<Vec<Option<ShownValue>>> {
        on_own_thread(|| self.run_trial(trial, findings))
    }

    fn run_trial(&self, trial: TrialFile<'_>, findings: &[&SavedFinding]) -> Result<Vec<Option<ShownValue>>> {
        let modules = match trial {
            TrialFile::Program(path) => vec![Module::load_program(path, &self.loader)?],
            TrialFile::Library(path) => {
                let program = Module::load_program(&self.rerun.path(&self.rerun.modules[0].build), &self.loader)?;
                vec![program, Module::load(path, &self.loader)?]
            }
        };
        let programs = open_debug_info(&modules);
        let files = CodeFiles::default();
        let build = Executable::new(&modules, &programs, &self.loader, &files)?;

        let names: Vec<String> = findings.iter().map(|finding| finding.function.clone()).collect();
        let filter = Filter { functions: NamePatterns::new(&names)?, ..Filter::default() };
        // A caller's frame is seen only from a stop in a callee, which may be anywhere.
        let (breakpoints, hits) = if findings.iter().any(|finding| finding.is_outer()) {
            (build.statements(), self.rerun.hits)
        } else {
            (statements_concerned(&build, findings), self.rerun.hits.saturating_mul(HITS_FACTOR))
        };
        let options = options_of(&self.rerun, hits, filter);
        // Each trial inlines and removes other functions, so it has to be paired with the reference anew.
        let functions = Pairing::new(&self.reference, &build.build);
        let has_finding = |function: &SourceFunction| !self.ids.in_function(function).is_empty();
        let pairing = ScalarPairing::new(&functions, &self.facts, self.ids.clone(), has_finding);
        let mut runner = BuildRunner::new(&build, pairing, &options);

        let mut shown_values = vec![None; findings.len()];
        for (&input, (launch, reference)) in &self.recordings {
            if !findings.iter().any(|finding| finding.input == input) {
                continue;
            }
            let lock = self.run_lock.lock().unwrap_or_else(PoisonError::into_inner);
            runner.record(&self.launch_of(trial, launch), &breakpoints, &Progress::silent())?;
            drop(lock);
            let recordings = Recordings { build: &runner.recording, reference, second_reference: None };
            if recordings.why_nothing_is_judged().is_some() {
                let (exit, wanted) = (&runner.recording.run.exit, &reference.run.exit);
                return Err(Error::new(format_args!("the rebuilt program {exit}, and the reference {wanted}")));
            }
            for (finding, shown_value) in findings.iter().zip(&mut shown_values) {
                if finding.input == input {
                    *shown_value = self.shown_value(&build, recordings, finding);
                }
            }
        }
        Ok(shown_values)
    }

    /// A trial library is preloaded, so that it takes the place of the build's own. A trial program lies in another
    /// folder than the build, so it has to be told where the libraries are.
    fn launch_of(&self, trial: TrialFile<'_>, launch: &Launch) -> Launch {
        let mut launch = launch.clone();
        match trial {
            TrialFile::Library(path) => {
                let mut libraries = vec![path.display().to_string()];
                libraries.extend(std::env::var("LD_PRELOAD").ok());
                launch.environment.push(("LD_PRELOAD", libraries.join(":")));
            }
            TrialFile::Program(_) => {
                let mut folders = Vec::from_iter(std::env::var("LD_LIBRARY_PATH").ok());
                for module in &self.rerun.modules {
                    let folder = self.rerun.path(&module.build).with_file_name("");
                    folders.push(folder.display().to_string());
                }
                launch.environment.push(("LD_LIBRARY_PATH", folders.join(":")));
            }
        }
        launch
    }

    fn shown_value(
        &self,
        build: &Executable<'_>,
        recordings: Recordings<'_>,
        finding: &SavedFinding,
    ) -> Option<ShownValue> {
        let is_concerned = |observation: &&Observation| {
            let id = observation.subject.variable;
            // A function from a header has copies in other files too, which the trial does not change.
            let is_in_unit = build
                .unit_at(observation.site.address)
                .is_some_and(|unit| paths::file_name(unit.source()) == paths::file_name(&finding.unit));
            // The trial gives new ids to the scalars that the reference's recording does not have.
            let is_recorded = observation.subject.id.is_some_and(|id| id.0 < self.ids.count());
            observation.line().number == finding.line
                && is_recorded
                && observation.subject.scalar.path == finding.member.as_deref().unwrap_or_default()
                && is_about(finding, build.build.function(id.function), build.build.variable(id))
                && is_in_unit
        };
        let mut worst: Option<(Verdict, &Observation, &ObservedValue)> = None;
        for observation in recordings.build.observations.iter().filter(is_concerned) {
            for observed in &observation.values {
                let verdict = recordings.verdict_of_value(observation, observed);
                let is_judged = verdict == Verdict::Right || verdict.is_finding();
                if is_judged && worst.is_none_or(|(known, ..)| verdict > known) {
                    worst = Some((verdict, observation, observed));
                }
            }
        }
        let (verdict, observation, observed) = worst?;
        let (location, shape) = build.location_in(observation)?;
        let machine_function = &build.function_at(observation.site.address)?.sources[0];
        let shown = observation.subject.scalar.in_words(observed.value);
        Some(ShownValue { verdict, shown, location, shape, symbol: machine_function.symbol().to_owned() })
    }
}

fn options_of(rerun: &Rerun, hits: u32, filter: Filter) -> Options {
    Options { inputs: Vec::new(), filter, accepted: Vec::new(), hits, max_stops: rerun.max_stops }
}

/// The statements of the machine functions that have a copy of one of the findings' variables.
fn statements_concerned(build: &Executable<'_>, findings: &[&SavedFinding]) -> Vec<Address> {
    let has_variable = |function: &Function<'_>| {
        function.locals.iter().any(|local| {
            let source = &function.sources[local.variable.frame];
            findings.iter().any(|finding| is_about(finding, source, &local.source))
        })
    };
    let mut answer_by_function = BTreeMap::new();
    let mut statements = build.statements();
    statements.retain(|&address| {
        let Some(function) = build.function_at(address) else { return false };
        *answer_by_function.entry(function.start_address()).or_insert_with(|| has_variable(function))
    });
    statements
}
