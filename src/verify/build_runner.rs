//! Running the build under test, and looking at its frames as gdb's `backtrace full` would.
//!
//! Like gdb, this trusts a caller's register that the callee has not saved.
//!
//! What is seen goes into a [`BuildRecording`]. The *reference* is the unoptimised build with which it will be
//! compared, and a number is *tainted* if it may differ between two correct builds, as `taint/mod.rs` explains.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Options;
use super::backtrace::Backtrace;
use super::build_recording::{AnchorFrame, BuildRecording, Moment, Observation, ObservedValue, ObservedValueId};
use super::executable::Executable;
use super::pairing::{Counterpart, ScalarPairing};
use super::run::{Address, Clock, Conditions, Exit, Launch, Resume, StoppedProcess, ThreadId};
use super::sites::Sites;
use super::tail_calls::TailCalls;
use crate::dwarf::evaluate::Failure;
use crate::error::Result;
use crate::progress::Progress;

const MAX_FRAMES: usize = 32;
/// A branch on a tainted number, or a look-up by one, is taken to affect callees up to this many calls away. Without a
/// limit, one tainted branch in `main` would leave nothing to judge.
const TAINTED_CALLER_DISTANCE: usize = 3;
/// Under another schedule, threads get to a statement in another order. So a rerun of a program with threads looks at
/// this many times more hits of each breakpoint than the first run did.
const HITS_FACTOR_FOR_THREADS: u32 = 8;

/// Where a machine frame stands in a backtrace. With inlining it holds several functions, and this is the position of
/// the innermost.
struct FramePosition {
    /// An index into the counterparts that `list_functions` returns.
    counterpart: usize,
    /// The frame's number in gdb.
    gdb_frame: usize,
    anchor: Option<Rc<AnchorFrame>>,
}

pub struct BuildRunner<'b, 'p> {
    executable: &'b Executable<'p>,
    options: &'b Options,
    tail_calls: TailCalls<'b, 'p>,
    pub sites: Sites<'b, 'p>,
    pub recording: BuildRecording,
}

/// Counts the hits of each breakpoint.
#[derive(Default)]
struct HitCounts {
    by_all: FxHashMap<Address, u32>,
    by_thread: FxHashMap<(ThreadId, Address), u32>,
}

impl HitCounts {
    /// Returns the number of this hit among those of all threads, and among those of its own. Both count from 1.
    fn add(&mut self, process: &dyn StoppedProcess) -> (u32, u32) {
        let by_all = self.by_all.entry(process.address()).or_default();
        let by_thread = self.by_thread.entry((process.thread(), process.address())).or_default();
        *by_all += 1;
        *by_thread += 1;
        (*by_all, *by_thread)
    }
}

impl<'b, 'p> BuildRunner<'b, 'p> {
    pub fn new(executable: &'b Executable<'p>, pairing: ScalarPairing<'b>, options: &'b Options) -> Self {
        let (sites, tail_calls) = (Sites::new(executable, pairing, &options.filter), TailCalls::new(executable));
        Self { executable, options, tail_calls, sites, recording: BuildRecording::default() }
    }

    /// Makes the first run on an input, with a breakpoint at each of these statements. Its values replace those of any
    /// earlier input.
    pub fn record(&mut self, launch: &Launch, statements: &[Address], progress: &Progress) -> Result<()> {
        let (executable, options) = (self.executable, self.options);
        progress.announce(&format!("Running {}", executable.name));
        for observation in &mut self.recording.observations {
            *observation =
                Observation::new(observation.site.clone(), observation.subject.clone(), observation.is_in_memory);
        }
        let mut hits = HitCounts::default();
        let conditions = Conditions { has_fixed_layout: true, clock: Clock::Recorded, ..Conditions::default() };
        self.recording.run = executable.run(launch, conditions, statements, &mut |process| {
            let (hit, hit_in_thread) = hits.add(process);
            self.observe(process, hit_in_thread, |observation, observed| match observed {
                Ok(observed) => observation.add(observed),
                Err(Failure::Unreadable) => observation.is_unreadable = true,
                Err(Failure::Unsupported) => observation.is_unsupported = true,
                Err(_) => {}
            });
            if hit >= options.hits {
                process.remove_breakpoint(process.address());
            }
            progress.count_one();
            if process.run().stops == options.max_stops {
                self.recording.has_met_stop_limit = true;
                for &address in statements {
                    process.remove_breakpoint(address);
                }
            }
            Resume::Step
        })?;
        Ok(())
    }

    /// Runs the build again, and adds to each of these values what is shown at the same moment of this run.
    pub fn rerun(
        &mut self,
        suspects: &[ObservedValueId],
        launch: &Launch,
        conditions: Conditions,
        progress: &Progress,
    ) -> Result<()> {
        let executable = self.executable;
        progress.announce(&format!("Running {}", executable.name));
        let first_run = &self.recording.run;
        let is_concurrent = first_run.is_concurrent();
        let is_endless = first_run.exit == Exit::TimedOut;
        let has_same_layout = conditions.has_fixed_layout && first_run.has_fixed_layout;
        // For each breakpoint, the hit after which it can be removed.
        let mut last_wanted_hit = FxHashMap::<Address, u32>::default();
        let mut wanted_hits = FxHashSet::default();
        for id in suspects {
            let observed = &mut self.recording.observations[id.observation].values[id.value];
            // This stays None unless the run gets to that moment and shows a value there.
            observed.reruns_mut(has_same_layout).push(None);
            let Moment { breakpoint, hit, .. } = observed.moment;
            let last = last_wanted_hit.entry(breakpoint).or_default();
            *last =
                if is_concurrent { self.options.hits.saturating_mul(HITS_FACTOR_FOR_THREADS) } else { hit.max(*last) };
            wanted_hits.insert((breakpoint, hit));
        }
        let mut breakpoints: Vec<Address> = last_wanted_hit.keys().copied().collect();
        breakpoints.sort_unstable();

        let add_rerun = |observation: &mut Observation, now: Result<ObservedValue, Failure>| {
            let Ok(now) = now else { return };
            for from_first_run in &mut observation.values {
                from_first_run.add_rerun(&now, has_same_layout, is_concurrent);
            }
        };
        let mut hits = HitCounts::default();
        executable.run(launch, conditions, &breakpoints, &mut |process| {
            let (hit, hit_in_thread) = hits.add(process);
            if is_concurrent || wanted_hits.contains(&(process.address(), hit)) {
                self.observe(process, hit_in_thread, add_rerun);
            }
            if last_wanted_hit.get(&process.address()).is_some_and(|&last| hit >= last) {
                process.remove_breakpoint(process.address());
                last_wanted_hit.remove(&process.address());
            }
            progress.count_one();
            // Only a program that would time out is killed early. Any other may have files that it must finish writing.
            if is_endless && last_wanted_hit.is_empty() { Resume::EndRun } else { Resume::Step }
        })?;
        Ok(())
    }

    /// Reads every scalar of every frame, and calls `visit` with its observation and what it shows now.
    fn observe(
        &mut self,
        process: &dyn StoppedProcess,
        hit: u32,
        mut visit: impl FnMut(&mut Observation, Result<ObservedValue, Failure>),
    ) {
        let backtrace = Backtrace::new(self.executable, &self.tail_calls, process, MAX_FRAMES);
        let (counterparts, positions) = list_functions(&backtrace, &mut self.sites, &mut self.recording);
        let (thread, breakpoint) = (process.thread(), process.address());
        let io_calls = process.run().thread(thread).map_or(0, |record| record.io_calls);
        let outermost_missing = counterparts.iter().rposition(|&it| it == Counterpart::Missing);
        for (index, (frame, position)) in backtrace.frames.iter().zip(positions).enumerate() {
            let Some(function) = frame.function else { continue };
            let site = self.sites.at(function.module.at(frame.address), index > 0, &mut self.recording);
            for local in &site.locals {
                let own_index = position.counterpart + local.depth;
                let mut near_callers = counterparts[own_index + 1..].iter().take(TAINTED_CALLER_DISTANCE);
                let gdb_frame = (position.gdb_frame + local.depth) as u32;
                // All the local's scalars have everything but their values in common.
                let template = ObservedValue {
                    moment: Moment { thread, breakpoint, hit, frame: gdb_frame },
                    anchor: position.anchor.clone(),
                    io_calls,
                    has_unpaired_caller: outermost_missing.is_some_and(|missing| missing > own_index),
                    has_tainted_caller: near_callers.any(|&it| it == Counterpart::TaintedBranchOrLookup),
                    ..ObservedValue::default()
                };
                let values = backtrace.read(index, &function.locals[local.local]);
                let observations = &mut self.recording.observations[local.first_observation..];
                for (raw, observation) in values.into_iter().zip(observations) {
                    let value = raw.map(|raw| observation.subject.scalar.canonical(raw));
                    visit(observation, value.map(|value| ObservedValue { value, ..template.clone() }));
                }
            }
        }
    }
}

/// Lists each source function in the backtrace, innermost first, by what the reference has for it. That includes
/// inlined functions, and those that have left by a tail call. Also returns the position of each machine frame in that
/// list.
fn list_functions(
    backtrace: &Backtrace<'_, '_, '_>,
    sites: &mut Sites<'_, '_>,
    recording: &mut BuildRecording,
) -> (Vec<Counterpart>, Vec<FramePosition>) {
    let (mut counterparts, mut positions, mut gdb_frame) = (Vec::new(), Vec::new(), 0);
    let (mut anchor, mut follows_unwatched_code) = (None, false);
    for (index, frame) in backtrace.frames.iter().enumerate() {
        if follows_unwatched_code && let Some(function) = frame.function {
            anchor = Some(Rc::new(AnchorFrame { function: function.start_address(), frame: gdb_frame as u32 }));
            follows_unwatched_code = false;
        }
        positions.push(FramePosition { counterpart: counterparts.len(), gdb_frame, anchor: anchor.clone() });
        let Some(module) = frame.module else {
            counterparts.push(Counterpart::Comparable);
            gdb_frame += 1;
            follows_unwatched_code = true;
            continue;
        };
        let site = sites.at(module.at(frame.address), index > 0, recording);
        counterparts.extend_from_slice(&site.counterparts);
        gdb_frame += site.counterparts.len();
        if let Some(function) = frame.function
            && let Some(tail_caller) = backtrace.tail_caller(index)
        {
            counterparts.extend(sites.counterpart_at(tail_caller));
            gdb_frame += backtrace.tail_calls.frames_between(tail_caller, function.start_address());
        }
    }
    (counterparts, positions)
}
