//! Which runs are made on each input, and under which conditions.
//!
//! The build under test runs first, and then the unoptimised reference. If that leaves a value that looks wrong, the
//! reference runs once more and the build up to five more times, to rule out that the value merely differs from run to
//! run.

use std::path::PathBuf;

use rustc_hash::FxHashSet;

use super::build_recording::{BuildRecording, ObservedValueId};
use super::build_runner::BuildRunner;
use super::executable::Executable;
use super::findings::Verification;
use super::judgements::Judgements;
use super::pairing::{ScalarIds, ScalarPairing};
use super::reference_analysis::ReferenceAnalysis;
use super::reference_recording::ReferenceRecording;
use super::reference_runner::{Purpose, ReferenceRunner};
use super::run::{Clock, Conditions, Launch, ModuleId, Run, Schedule};
use super::verdict::Recordings;
use super::{Options, suitability};
use crate::diff::Pairing;
use crate::error::Result;
use crate::progress::Progress;

/// For each further run of the build, whether it has the same addresses as the first, and its schedule.
///
/// Five are enough to make a false alarm rare. Suppose that a value is one random bit, and the two runs of the
/// reference agree on it by luck. To become a finding, the bit would have to come out the other way in all six runs of
/// the build.
const RERUNS: [(bool, Schedule); 5] = [
    (true, Schedule::OldestFirst),
    (false, Schedule::OldestFirst),
    (true, Schedule::NewestFirst),
    (false, Schedule::NewestFirst),
    (true, Schedule::OldestFirst),
];

/// These tunables make glibc's `malloc` fill each new block with 0xa5, the complement of 90, which is the byte by which
/// `sampler.rs` recognises unwritten memory. The per-thread cache of `malloc` is turned off, since a block from there
/// would not be filled.
const MARKED_HEAP: &str = "glibc.malloc.perturb=90:glibc.malloc.tcache_count=0";

/// Runs both builds on every input. Returns None as soon as `finds_more_modules` is true of a run of the reference and
/// a run of the build, since everything then has to be done again.
pub fn run_inputs(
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
        let mut first = reference_runner.record(Purpose::FirstRun(shown), launch, Conditions::default(), &progress)?;
        if finds_more_modules(&first.run, &shown.run) {
            return Ok(None);
        }
        let is_builds_own = |path: &PathBuf| reference.paths().all(|other| other != path);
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

/// Runs the reference a second time if some value or stop would be a finding, or if the outputs differ.
///
/// This run changes everything that a correct program may depend on. It has other addresses, another schedule and other
/// junk in new memory. It gets the path, the times and the random bytes that the build got. If one of those has made a
/// value differ between the build and the reference, that value now differs between the reference's own two runs, and
/// is not judged.
fn run_reference_again(
    runner: &ReferenceRunner<'_, '_, '_>,
    build: &Executable<'_>,
    shown: &mut BuildRecording,
    first: &ReferenceRecording,
    launch: &Launch,
    progress: &Progress,
) -> Result<Option<ReferenceRecording>> {
    let recordings = Recordings { build: shown, reference: first, second_reference: None };
    let suspects = recordings.suspect_values();
    let line_of = |id: &ObservedValueId| shown.observations[id.observation].line();
    let lines_never_run: FxHashSet<_> = recordings.values_at_lines_never_run().iter().map(line_of).collect();
    let have_both_ended = !first.run.is_cut_short() && !shown.run.is_cut_short();
    let outputs_differ = have_both_ended && !first.run.has_same_output(&shown.run);
    if suspects.is_empty() && lines_never_run.is_empty() && !outputs_differ {
        return Ok(None);
    }

    // Threads wait for each other with deadlines, which a clock from the past would make them miss.
    let syscall_results = std::mem::take(&mut shown.run.syscall_results);
    let clock = if shown.run.has_threads() { Clock::Real } else { Clock::Replayed(syscall_results) };
    let own_path = Some(build.binary(ModuleId::PROGRAM).module.real_path.clone());
    let conditions = Conditions { has_fixed_layout: false, clock, schedule: Schedule::NewestFirst, own_path };
    let mut observations: Vec<usize> = suspects.iter().map(|id| id.observation).collect();
    observations.dedup();
    let purpose = Purpose::SecondRun { build: shown, observations: &observations, lines: &lines_never_run };
    runner.record(purpose, &with_marked_heap(launch), conditions, progress).map(Some)
}

fn with_marked_heap(launch: &Launch) -> Launch {
    const VARIABLE: &str = "GLIBC_TUNABLES";
    let tunables = match std::env::var(VARIABLE) {
        Ok(users_own) => format!("{users_own}:{MARKED_HEAP}"),
        Err(_) => MARKED_HEAP.to_owned(),
    };
    let mut launch = launch.clone();
    launch.environment.push((VARIABLE, tunables));
    launch
}
