//! Running a program, to find the values that a debugger shows wrongly.
//!
//! The build under test runs first, and a `BuildRecording` keeps what a debugger would print at each statement. An
//! unoptimised reference runs next, and a `ReferenceRecording` keeps whether its variables really hold those values.
//! `verdict` compares the two. A value becomes a finding only if it survives further runs of both builds, under other
//! conditions.

mod backtrace;
mod binary;
mod build_recording;
mod build_runner;
mod findings;
mod frame_layout;
mod function;
mod gdb;
mod not_judged;
mod pairing;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "no_process.rs")]
mod process;
mod reference_recording;
mod reference_runner;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), allow(dead_code))]
mod run;
mod sampler;
mod sites;
mod tail_calls;
mod taint;
mod verdict;
mod watch_plan;

use std::collections::BTreeSet;
use std::path::Path;

pub use self::findings::{Finding, Tally, Verification};
pub use self::not_judged::NotJudgedReason;
pub use self::run::{Exit, Launch, Run};
pub use self::verdict::Verdict;

use self::binary::Binary;
use self::build_runner::BuildRunner;
use self::pairing::ScalarPairing;
use self::reference_runner::{ReferenceAnalysis, ReferenceRunner};
use self::run::{Clock, Conditions};
use self::verdict::Recordings;
use crate::diff::Acceptance;
use crate::dwarf::Program;
use crate::error::{Error, Result};
use crate::load::Loader;
use crate::model::paths::Root;
use crate::model::{Build, Filter};
use crate::progress::Progress;

/// For each further run of the build, whether it has the same addresses as the first. Suppose that a value is one
/// random bit, and the two runs of the reference agree on it by luck. To become a finding, the bit would have to come
/// out the other way in all six runs of the build.
const RERUN_HAS_FIXED_LAYOUT: [bool; 5] = [true, false, true, false, true];

pub struct Options {
    /// `verify` fills in its `own_name`.
    pub launch: Launch,
    pub filter: Filter,
    pub accepted: Vec<Acceptance>,
    /// How often to stop at each statement of the build.
    pub hits: u32,
    /// The limit on the stops of each run.
    pub most_stops: u64,
}

/// `check` may refuse the build before anything is run.
pub fn verify(
    [reference, build]: [&Path; 2],
    loader: &Loader,
    mut options: Options,
    check: impl FnOnce(&Build) -> Result<()>,
) -> Result<Verification> {
    if !process::IS_SUPPORTED {
        return Err(Error::new("verify runs programs under ptrace, which it can do only on x86-64 Linux"));
    }
    let (reference_image, reference_machine) = binary::load(reference, loader)?;
    let (build_image, build_machine) = binary::load(build, loader)?;
    let (reference_program, build_program) = (Program::open(&reference_image), Program::open(&build_image));
    let reference = Binary::new(reference, &reference_program, reference_machine, loader)?;
    let build = Binary::new(build, &build_program, build_machine, loader)?;
    check(&build.build)?;
    let optimised_units = optimised_units(&reference)?;
    if build.build.tally().all().variables() == 0 {
        return Err(Error::in_file(&build.name, "describes no variables; build with -g"));
    }
    options.launch.own_name.clone_from(&build.path);
    let verification = crate::interrupt::deferred(|| run_both(&reference, &build, &options)).map_err(Error::new)??;
    let compilers = |binary: &Binary<'_>| -> BTreeSet<String> {
        // GCC's flags follow its version.
        binary.build.units.iter().filter_map(|unit| Some(unit.producer.split(" -").next()?.to_owned())).collect()
    };
    let has_other_compiler = compilers(&reference) != compilers(&build);
    Ok(Verification { optimised_units, has_other_compiler, ..verification })
}

/// The paths of the reference's units that have variables and are optimised. The reference is refused if all of its
/// units are like that, or if the one with `main` is.
fn optimised_units(reference: &Binary<'_>) -> Result<Vec<String>> {
    let (program, build, root) = (reference.program, &reference.build, Root::of(&reference.build));
    let (mut optimised, mut has_unoptimised) = (Vec::new(), false);
    for (&id, unit) in program.code_units.iter().zip(&build.units) {
        if unit.tally.all().variables() == 0 {
            continue;
        }
        if program.is_unoptimised(program.unit(id)) {
            has_unoptimised = true;
        } else {
            optimised.push(&unit.path);
        }
    }
    let refusal = |path: &str| {
        let path = root.relative(path);
        let cause = format_args!("is optimised ({path}), so it cannot be the reference; give a build with -O0 first");
        Error::in_file(&reference.name, cause)
    };
    let mains = build.functions.iter().filter(|function| &*function.name == "main");
    let units_with_main: Vec<_> = mains.flat_map(|it| &it.by_unit).map(|it| &build.units[it.0 as usize].path).collect();
    if let Some(path) = optimised.iter().find(|path| units_with_main.contains(path)) {
        return Err(refusal(path));
    }
    if !has_unoptimised {
        return Err(match optimised.first() {
            Some(path) => refusal(path),
            None => Error::in_file(&reference.name, "describes no variables; build with -O0 -g"),
        });
    }
    Ok(optimised.iter().map(|path| root.relative(path).to_owned()).collect())
}

fn run_both(reference: &Binary<'_>, build: &Binary<'_>, options: &Options) -> Result<Verification> {
    let progress = Progress::start("stops")?;
    let announce = |binary: &Binary<'_>| progress.announce(&format!("Running {}", binary.name));

    announce(build);
    let analysis = ReferenceAnalysis::of(reference);
    let pairing = ScalarPairing::new(&reference.build, &build.build, analysis.functions_with_tainted_control_flow());
    let mut build_runner = BuildRunner::new(build, pairing, options);
    build_runner.record(&progress)?;

    announce(reference);
    let reference_runner = ReferenceRunner::new(reference, &analysis, &build_runner.sites.pairing, options);
    let shown = &mut build_runner.recording;
    let every_observation: Vec<usize> = (0..shown.observations.len()).collect();
    let first = reference_runner.record(shown, &every_observation, true, Conditions::default(), &progress)?;

    let suspects = Recordings { build: shown, reference: &first, second_reference: None }.suspect_values();
    let has_timed_out = first.run.exit == Exit::TimedOut || shown.run.exit == Exit::TimedOut;
    let outputs_differ = !has_timed_out && !first.run.has_same_output(&shown.run);
    let mut second = None;
    if !suspects.is_empty() || outputs_differ {
        // This run is given the times and random bytes that the build got. A value that is made from those then
        // differs between the two runs of the reference if it differs between the build and the first run.
        let clock = Clock::Replayed(std::mem::take(&mut shown.run.syscall_results));
        let conditions = Conditions { has_fixed_layout: false, clock };
        let mut observations: Vec<usize> = suspects.iter().map(|id| id.observation).collect();
        observations.dedup();
        announce(reference);
        second = Some(reference_runner.record(shown, &observations, false, conditions, &progress)?);
    }

    let (first, second) = (&first, second.as_ref());
    let mut build_runs = 1;
    for has_fixed_layout in RERUN_HAS_FIXED_LAYOUT {
        let recordings = Recordings { build: &build_runner.recording, reference: first, second_reference: second };
        let suspects = recordings.suspect_values();
        if suspects.is_empty() {
            break;
        }
        announce(build);
        build_runner.rerun(&suspects, has_fixed_layout, &progress)?;
        build_runs += 1;
    }
    let recordings = Recordings { build: &build_runner.recording, reference: first, second_reference: second };
    Ok(Verification { build_runs, ..Verification::new(recordings, &reference.name, build, options) })
}
