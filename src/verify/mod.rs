//! Running a program, to find the values that a debugger shows wrongly.
//!
//! The build under test runs first, and a `BuildRecording` keeps what a debugger would print at each statement. An
//! unoptimised reference runs next, and a `ReferenceRecording` keeps whether its variables really hold those values.
//! `verdict` compares the two. A value becomes a finding only if it survives further runs of both builds, under other
//! conditions.
//!
//! Types in here share two lifetimes: `'p` is that of the modules' debug info, and `'b` that of the `Executable` which
//! is made from it.
//!
//! This file finds the modules to watch. `schedule_of_runs` says which runs are made on each input.
//!
//! These words are used throughout. A *module* is an executable or a shared library, and it is *watched* if we put
//! breakpoints in it. A *scalar* is one number or pointer in a variable, and values are compared scalar by scalar. A
//! *finding* is a variable that is shown with a wrong or stale value.

mod allowed_differences;
mod backtrace;
mod baseline;
mod binary;
mod build_recording;
mod build_runner;
mod code_file;
mod executable;
mod findings;
mod frame_layout;
mod function;
mod gdb;
mod judgements;
mod misleading;
mod modules;
mod not_judged;
mod pairing;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "no_process.rs")]
mod process;
mod reference_analysis;
mod reference_recording;
mod reference_runner;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), allow(dead_code))]
mod run;
mod sampler;
mod saved;
mod schedule_of_runs;
mod segments;
mod shape;
mod sites;
mod suitability;
mod tail_calls;
mod taint;
mod trial_judge;
mod verdict;
mod watch_plan;

use std::path::Path;

pub use self::baseline::{BaselineOutcome, KnownVariable};
pub use self::findings::{Finding, InputRuns, Tally, Verification};
pub use self::misleading::{MisleadingStop, Mistake};
pub use self::modules::UnwatchedReason;
pub use self::not_judged::NotJudgedReason;
pub use self::run::{Exit, Launch, Run};
pub use self::saved::{Rerun, SavedFinding, SavedResult};
pub use self::shape::LocationShape;
pub use self::trial_judge::{ShownValue, TrialFile, TrialJudge};
pub use self::verdict::Verdict;

use self::code_file::CodeFiles;
use self::executable::Executable;
use self::modules::{Module, ModuleSearch, WatchedModules};
use self::run::ModuleId;
use self::saved::{SavedInput, SavedModule};
use self::schedule_of_runs::run_inputs;
use crate::diff::Acceptance;
use crate::dwarf::Program;
use crate::error::{Error, Result};
use crate::load::Loader;
use crate::model::provenance::Provenance;
use crate::model::{Build, Filter};

pub struct Options {
    /// There is at least one. `verify` fills in the `argv0` and `environment` of each.
    pub inputs: Vec<Launch>,
    pub filter: Filter,
    pub accepted: Vec<Acceptance>,
    /// How often to stop at each statement of the build.
    pub hits: u32,
    /// The limit on the stops of each run.
    pub max_stops: u64,
}

/// Runs both programs on each input, and judges the values that the build shows. The caller can refuse the build in
/// `check`, which is called once all the build's modules are known. That is before the first full run, unless the build
/// may load a module while it runs.
pub fn verify(
    [reference, build]: [&Path; 2],
    loader: &Loader,
    options: Options,
    check: impl Fn(&Build) -> Result<()>,
) -> Result<Verification> {
    check_system()?;
    let watched = WatchedModules {
        reference: vec![Module::load_program(reference, loader)?],
        build: vec![Module::load_program(build, loader)?],
    };
    verify_modules(watched, loader, options, &check)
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
    mut watched: WatchedModules,
    loader: &Loader,
    mut options: Options,
    check: &dyn Fn(&Build) -> Result<()>,
) -> Result<Verification> {
    let reference_program = &watched.reference[ModuleId::PROGRAM.0];
    let build_program = &watched.build[ModuleId::PROGRAM.0];
    for launch in &mut options.inputs {
        // Both programs get the same `argv[0]`, so that it cannot make their values differ.
        launch.argv0.clone_from(&build_program.path);
        allow_tracing_of(reference_program, launch);
        allow_tracing_of(build_program, launch);
    }
    let files = CodeFiles::default();
    let linked_by_reference = reference_program.linked_files(&options.inputs[0], &files)?;
    let linked_by_build = build_program.linked_files(&options.inputs[0], &files)?;
    let may_load_more = linked_by_build.iter().filter_map(|path| files.get(path)).any(|file| file.may_load_modules());
    let mut search = ModuleSearch::default();
    search.add([&linked_by_reference, &linked_by_build], &watched, loader);
    loop {
        search.move_found_into(&mut watched);
        let reference_debug_info = open_debug_info(&watched.reference);
        let build_debug_info = open_debug_info(&watched.build);
        let reference = Executable::new(&watched.reference, &reference_debug_info, loader, &files)?;
        let build = Executable::new(&watched.build, &build_debug_info, loader, &files)?;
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
            search.add([&reference.files, &build.files], &watched, loader);
            !search.found.is_empty()
        };
        // Ctrl-C takes effect only once the traced processes have been killed.
        let outcome = crate::interrupt::deferred(|| run_inputs(&reference, &build, &options, &mut finds_more_modules));
        let Some(verification) = outcome.map_err(Error::new)?? else { continue };
        if may_load_more {
            check_builds()?;
        }
        // A report needs the checksums, to tell whether the source that it finds is the one that was compiled.
        let provenance = Some(Provenance { checksums: suitability::checksums_of(&build), ..Provenance::default() });
        return Ok(Verification {
            reference: reference.name.clone(),
            optimised_units,
            has_other_compiler: reference.compilers() != build.compilers(),
            watched_modules: watched.build.iter().map(|module| module.name.clone()).collect(),
            unwatched_modules: search.unwatched,
            build: Build { provenance, ..build.build },
            rerun: rerun_of(&watched, &options),
            ..verification
        });
    }
}

fn open_debug_info(modules: &[Module]) -> Vec<Program<'_>> {
    modules.iter().map(|module| Program::open(&module.image)).collect()
}

/// LeakSanitizer, which is part of AddressSanitizer, traces the program at its exit. That fails in a program which we
/// are already tracing, so leak detection is turned off.
fn allow_tracing_of(program: &Module, launch: &mut Launch) {
    const OPTIONS: &str = "LSAN_OPTIONS";
    let mut symbols = program.machine.text.symbols.iter();
    let checks_for_leaks = symbols.any(|symbol| matches!(&*symbol.name, "__asan_init" | "__lsan_init"));
    if checks_for_leaks && launch.environment.iter().all(|&(name, _)| name != OPTIONS) {
        let own_options = std::env::var(OPTIONS).unwrap_or_default();
        launch.environment.push((OPTIONS, format!("{own_options}:detect_leaks=0")));
    }
}

fn rerun_of(watched: &WatchedModules, options: &Options) -> Rerun {
    let pair = |(reference, build): (&Module, &Module)| SavedModule {
        reference: reference.name.clone(),
        build: build.name.clone(),
    };
    Rerun {
        folder: std::env::current_dir().unwrap_or_default().to_string_lossy().into_owned(),
        modules: watched.reference.iter().zip(&watched.build).map(pair).collect(),
        inputs: options.inputs.iter().map(SavedInput::of).collect(),
        hits: options.hits,
        max_stops: options.max_stops,
        timeout_seconds: options.inputs[0].timeout.as_secs_f64(),
    }
}
