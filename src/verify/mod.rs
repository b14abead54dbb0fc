//! Running a program, to find the values that a debugger shows wrongly.
//!
//! The build under test runs first, and a `BuildRecording` keeps what a debugger would print at each statement. An
//! unoptimised reference runs next, and a `ReferenceRecording` keeps whether its variables really hold those values.
//! `verdict` compares the two. A value becomes a finding only if it survives further runs of both builds, under other
//! conditions.

mod backtrace;
mod baseline;
mod binary;
mod build_recording;
mod build_runner;
mod code_file;
mod executable;
mod findings;
mod frame_layout;
mod freedoms;
mod function;
mod gdb;
mod judge;
mod misleading;
mod modules;
mod not_judged;
mod pairing;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "no_process.rs")]
mod process;
mod reference_recording;
mod reference_runner;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), allow(dead_code))]
mod run;
mod sampler;
mod saved;
mod shape;
mod sites;
mod suitability;
mod tail_calls;
mod taint;
mod verdict;
mod watch_plan;

use std::path::Path;

use rustc_hash::FxHashSet;

pub use self::baseline::{Fate, KnownVariable};
pub use self::findings::{Finding, InputRuns, Tally, Verification};
pub use self::judge::{Judge, Sighting, TrialFile};
pub use self::misleading::{MisleadingStop, Mistake};
pub use self::modules::UnwatchedReason;
pub use self::not_judged::NotJudgedReason;
pub use self::run::{Exit, Launch, Run};
pub use self::saved::{Rerun, SavedFinding, SavedResult};
pub use self::shape::Shape;
pub use self::verdict::Verdict;

use self::build_recording::ObservedValueId;
use self::build_runner::BuildRunner;
use self::code_file::CodeFiles;
use self::executable::Executable;
use self::findings::Judgements;
use self::modules::{Module, Selection, Survey};
use self::pairing::{ScalarIds, ScalarPairing};
use self::reference_recording::ReferenceRecording;
use self::reference_runner::{Purpose, ReferenceAnalysis, ReferenceRunner};
use self::run::{Clock, Conditions, ModuleId, Schedule};
use self::saved::{SavedInput, SavedModule};
use self::verdict::Recordings;
use crate::diff::{Acceptance, Pairing};
use crate::dwarf::Program;
use crate::error::{Error, Result};
use crate::load::Loader;
use crate::model::provenance::Provenance;
use crate::model::{Build, Filter};
use crate::progress::Progress;

/// For each further run of the build, whether it has the same addresses as the first, and its schedule. Suppose that a
/// value is one random bit, and the two runs of the reference agree on it by luck. To become a finding, the bit would
/// have to come out the other way in all six runs of the build.
const RERUNS: [(bool, Schedule); 5] = [
    (true, Schedule::OldestFirst),
    (false, Schedule::OldestFirst),
    (true, Schedule::NewestFirst),
    (false, Schedule::NewestFirst),
    (true, Schedule::OldestFirst),
];

/// This makes glibc's `malloc` fill each new block with the marker of unwritten memory. Its cache would skip that.
const MARKED_HEAP: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.perturb=90:glibc.malloc.tcache_count=0");

pub struct Options {
    /// There is at least one. `verify` fills in the `own_name` and `environment` of each.
    pub inputs: Vec<Launch>,
    pub filter: Filter,
    pub accepted: Vec<Acceptance>,
    /// How often to stop at each statement of the build.
    pub hits: u32,
    /// The limit on the stops of each run.
    pub most_stops: u64,
}

/// `check` may refuse the build, once all of its modules are known. That is before any whole run, unless the build may
/// load a module late.
pub fn verify(
    [reference, build]: [&Path; 2],
    loader: &Loader,
    options: Options,
    check: impl Fn(&Build) -> Result<()>,
) -> Result<Verification> {
    check_system()?;
    let reference = vec![Module::load_program(reference, loader)?];
    let selection = Selection { reference, build: vec![Module::load_program(build, loader)?] };
    verify_modules(selection, loader, options, &check)
}

fn check_system() -> Result<()> {
    if !process::IS_SUPPORTED {
        return Err(Error::new("verify runs programs under ptrace, which it can do only on x86-64 Linux"));
    }
    Ok(())
}

/// Starts with the libraries that the programs link. If a run loads another module that can be watched, everything is
/// done again with that one too.
fn verify_modules(
    mut selection: Selection,
    loader: &Loader,
    mut options: Options,
    check: &dyn Fn(&Build) -> Result<()>,
) -> Result<Verification> {
    let (files, mut survey) = (CodeFiles::default(), Survey::default());
    let programs = [&selection.reference, &selection.build].map(|modules| &modules[ModuleId::PROGRAM.0]);
    for launch in &mut options.inputs {
        launch.own_name.clone_from(&programs[1].path);
        for program in programs {
            allow_tracing_of(program, launch);
        }
    }
    let [of_reference, of_build] = programs.map(|program| program.linked_files(&options.inputs[0], &files));
    let (of_reference, of_build) = (of_reference?, of_build?);
    survey.add([&of_reference, &of_build], &selection, loader);
    let may_load_more = of_build.iter().filter_map(|path| files.get(path)).any(|file| file.may_load_modules());
    loop {
        survey.extend(&mut selection);
        let [reference_programs, build_programs] = [&selection.reference, &selection.build]
            .map(|modules| modules.iter().map(|module| Program::open(&module.image)).collect::<Vec<_>>());
        let reference = Executable::new(&selection.reference, &reference_programs, loader, &files)?;
        let build = Executable::new(&selection.build, &build_programs, loader, &files)?;
        let optimised_units = suitability::optimised_units(&reference)?;
        let check_builds = || {
            suitability::check_variables(&reference, "-O0 -g")?;
            suitability::check_variables(&build, "-g")?;
            check(&build.build)
        };
        if !may_load_more {
            check_builds()?;
        }
        let mut finds_more_modules = |reference: &Run, build: &Run| {
            survey.add([&reference.files, &build.files], &selection, loader);
            !survey.found.is_empty()
        };
        let run_all = || run_inputs(&reference, &build, &options, &mut finds_more_modules);
        if let Some(verification) = crate::interrupt::deferred(run_all).map_err(Error::new)?? {
            if may_load_more {
                check_builds()?;
            }
            // A report needs the checksums, to tell whether the source that it finds is the one that was compiled.
            let provenance = Some(Provenance { checksums: suitability::checksums_of(&build), ..Provenance::default() });
            return Ok(Verification {
                reference: reference.name.clone(),
                optimised_units,
                has_other_compiler: reference.compilers() != build.compilers(),
                watched_modules: selection.build.iter().map(|module| module.name.clone()).collect(),
                unwatched_modules: survey.unwatched,
                build: Build { provenance, ..build.build },
                rerun: rerun_of(&selection, &options),
                ..verification
            });
        }
    }
}

/// LeakSanitizer, which is part of AddressSanitizer, traces the program at its exit. It fails if we already do.
fn allow_tracing_of(program: &Module, launch: &mut Launch) {
    const OPTIONS: &str = "LSAN_OPTIONS";
    let mut symbols = program.machine.text.symbols.iter();
    let checks_for_leaks = symbols.any(|symbol| matches!(&*symbol.name, "__asan_init" | "__lsan_init"));
    if checks_for_leaks && launch.environment.iter().all(|&(name, _)| name != OPTIONS) {
        let own_options = std::env::var(OPTIONS).unwrap_or_default();
        launch.environment.push((OPTIONS, format!("{own_options}:detect_leaks=0")));
    }
}

fn rerun_of(selection: &Selection, options: &Options) -> Rerun {
    let pair = |(reference, build): (&Module, &Module)| SavedModule {
        reference: reference.name.clone(),
        build: build.name.clone(),
    };
    Rerun {
        folder: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
        modules: selection.reference.iter().zip(&selection.build).map(pair).collect(),
        inputs: options.inputs.iter().map(SavedInput::of).collect(),
        hits: options.hits,
        max_stops: options.most_stops,
        timeout_seconds: options.inputs[0].timeout.as_secs_f64(),
    }
}

/// Returns None as soon as `finds_more_modules` is true of a run of the reference and one of the build.
fn run_inputs(
    reference: &Executable<'_>,
    build: &Executable<'_>,
    options: &Options,
    finds_more_modules: &mut dyn FnMut(&Run, &Run) -> bool,
) -> Result<Option<Verification>> {
    let functions = Pairing::new(&reference.build, &build.build);
    suitability::check_same_source(reference, build, &functions)?;
    let progress = Progress::start("stops")?;
    let analysis = ReferenceAnalysis::of(reference, build);
    let scalars = ScalarPairing::new(&functions, &analysis.facts(), ScalarIds::default(), |_| true);
    let mut build_runner = BuildRunner::new(build, scalars, options);
    let mut judgements = Judgements::new(build, options);
    for launch in &options.inputs {
        build_runner.record(launch, &build.statements(), &progress)?;
        let reference_runner = ReferenceRunner::new(reference, &analysis, &build_runner.sites.pairing.ids, options);
        let shown = &mut build_runner.recording;
        let mut first = reference_runner.record(Purpose::FirstLook(shown), launch, Conditions::default(), &progress)?;
        if finds_more_modules(&first.run, &shown.run) {
            return Ok(None);
        }
        let is_builds_own = |path: &std::path::PathBuf| reference.paths().all(|other| other != path);
        first.has_run_the_build = build.paths().any(|path| is_builds_own(path) && first.run.files.contains(path));
        let second = run_reference_again(&reference_runner, build, shown, &first, launch, &progress)?;

        let (first, second) = (&first, second.as_ref());
        let mut build_runs = 1;
        for (has_fixed_layout, schedule) in RERUNS {
            let recordings = Recordings { build: &build_runner.recording, reference: first, second_reference: second };
            let mut suspects = recordings.suspect_values();
            suspects.extend(recordings.values_at_lines_never_run());
            if suspects.is_empty() {
                break;
            }
            let conditions = Conditions { has_fixed_layout, schedule, ..Conditions::default() };
            build_runner.rerun(&suspects, launch, conditions, &progress)?;
            build_runs += 1;
        }
        let recordings = Recordings { build: &build_runner.recording, reference: first, second_reference: second };
        judgements.add(recordings, launch, build_runs);
    }
    Ok(Some(judgements.finish(&build_runner.recording)))
}

/// Runs the reference a second time if some value or stop would be a finding, or the outputs differ.
///
/// This run changes all that a right program may depend on. It has other addresses, another schedule and other junk in
/// new memory, and it gets the path, the times and the random bytes that the build got. So a value that is made from
/// any of those differs between the two runs of the reference if it differs between the build and the first run.
fn run_reference_again(
    runner: &ReferenceRunner<'_, '_, '_>,
    build: &Executable<'_>,
    shown: &mut build_recording::BuildRecording,
    first: &ReferenceRecording,
    launch: &Launch,
    progress: &Progress,
) -> Result<Option<ReferenceRecording>> {
    let recordings = Recordings { build: shown, reference: first, second_reference: None };
    let suspects = recordings.suspect_values();
    let line_of = |id: &ObservedValueId| shown.observations[id.observation].line();
    let lines: FxHashSet<_> = recordings.values_at_lines_never_run().iter().map(line_of).collect();
    let is_cut_short = first.run.is_cut_short() || shown.run.is_cut_short();
    if suspects.is_empty() && lines.is_empty() && (is_cut_short || first.run.has_same_output(&shown.run)) {
        return Ok(None);
    }
    // Threads wait for each other with deadlines, which a clock from the past would make them miss.
    let syscall_results = std::mem::take(&mut shown.run.syscall_results);
    let clock = if shown.run.has_threads() { Clock::Real } else { Clock::Replayed(syscall_results) };
    let own_path = Some(build.binary(ModuleId::PROGRAM).module.real_path.clone());
    let conditions = Conditions { has_fixed_layout: false, clock, schedule: Schedule::NewestFirst, own_path };
    let mut launch = launch.clone();
    let (name, marked_heap) = MARKED_HEAP;
    let own_tunables = std::env::var(name).map(|own| format!("{own}:")).unwrap_or_default();
    launch.environment.push((name, own_tunables + marked_heap));
    let mut observations: Vec<usize> = suspects.iter().map(|id| id.observation).collect();
    observations.dedup();
    let purpose = Purpose::SecondLook { build: shown, observations: &observations, lines: &lines };
    runner.record(purpose, &launch, conditions, progress).map(Some)
}
