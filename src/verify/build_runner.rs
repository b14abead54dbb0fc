//! Running the build under test, and looking at its frames as gdb's `backtrace full` would.

use rustc_hash::{FxHashMap, FxHashSet};

use super::backtrace::Backtrace;
use super::binary::Binary;
use super::build_recording::{BuildRecording, Moment, Observation, ObservedValue, ObservedValueId};
use super::pairing::{Counterpart, ScalarPairing};
use super::run::{Clock, Conditions, Resume, Run, StoppedProcess};
use super::sites::Sites;
use super::tail_calls::TailCalls;
use super::{Options, Progress};
use crate::dwarf::evaluate::Failure;
use crate::error::Result;

const MAX_FRAMES: usize = 32;
/// Tainted control flow is taken to affect callees up to this many calls away. Without a limit, one tainted branch
/// in `main` would leave nothing to judge.
const TAINTED_CALLER_DISTANCE: usize = 3;

/// Where the innermost inline frame of a machine frame stands in a backtrace.
struct FramePosition {
    /// An index into the counterparts of all the backtrace's functions.
    counterpart: usize,
    gdb_frame: usize,
}

pub struct BuildRunner<'b, 'p> {
    binary: &'b Binary<'p>,
    options: &'b Options,
    tail_calls: TailCalls<'b, 'p>,
    pub sites: Sites<'b, 'p>,
    pub recording: BuildRecording,
}

/// Counts the hits of each breakpoint.
#[derive(Default)]
struct HitCounts(FxHashMap<u64, u32>);

impl HitCounts {
    /// Returns the number of this hit, counting from 1.
    fn add(&mut self, breakpoint: u64) -> u32 {
        let hits = self.0.entry(breakpoint).or_default();
        *hits += 1;
        *hits
    }
}

impl<'b, 'p> BuildRunner<'b, 'p> {
    pub fn new(binary: &'b Binary<'p>, pairing: ScalarPairing<'b>, options: &'b Options) -> Self {
        let sites = Sites::new(binary, pairing, &options.filter);
        Self { binary, options, tail_calls: TailCalls::new(binary), sites, recording: BuildRecording::default() }
    }

    /// The first run, which stops at every statement.
    pub fn record(&mut self, progress: &Progress) -> Result<()> {
        let (binary, options) = (self.binary, self.options);
        let (mut hits, mut stops) = (HitCounts::default(), 0);
        let conditions = Conditions { has_fixed_layout: true, clock: Clock::Recorded };
        self.recording.run = binary.run(&options.launch, conditions, &binary.statements, &mut |process| {
            let hit = hits.add(process.address());
            self.observe(process, hit, |observation, observed| match observed {
                Ok(observed) => observation.add(observed),
                Err(Failure::Unreadable) => observation.is_unreadable = true,
                Err(Failure::Unsupported) => observation.is_unsupported = true,
                Err(_) => {}
            });
            if hit >= options.hits {
                process.remove_breakpoint(process.address());
            }
            stops += 1;
            progress.count_one();
            if stops == options.most_stops {
                self.recording.has_met_stop_limit = true;
                for &address in &binary.statements {
                    process.remove_breakpoint(address);
                }
            }
            Resume::Step
        })?;
        Ok(())
    }

    /// Runs the build again, and adds to each of these values what is shown at the same moment of this run.
    pub fn rerun(&mut self, suspects: &[ObservedValueId], has_fixed_layout: bool, progress: &Progress) -> Result<Run> {
        let (mut last_wanted_hit, mut wanted_hits) = (FxHashMap::<u64, u32>::default(), FxHashSet::default());
        for id in suspects {
            let observed = &mut self.recording.observations[id.observation].values[id.value];
            // This stays None unless the run gets to that moment and shows a value there.
            observed.reruns_mut(has_fixed_layout).push(None);
            let Moment { breakpoint, hit, .. } = observed.moment;
            let last = last_wanted_hit.entry(breakpoint).or_default();
            *last = hit.max(*last);
            wanted_hits.insert((breakpoint, hit));
        }
        let mut breakpoints: Vec<u64> = last_wanted_hit.keys().copied().collect();
        breakpoints.sort_unstable();

        let add_rerun = |observation: &mut Observation, now: Result<ObservedValue, Failure>| {
            let Ok(now) = now else { return };
            for first in &mut observation.values {
                if first.moment == now.moment
                    && first.reruns.is_some()
                    && let Some(latest) = first.reruns_mut(has_fixed_layout).last_mut()
                {
                    *latest = Some(now.value);
                }
            }
        };
        let (binary, options, mut hits) = (self.binary, self.options, HitCounts::default());
        binary.run(&options.launch, Conditions { has_fixed_layout, clock: Clock::Real }, &breakpoints, &mut |process| {
            let hit = hits.add(process.address());
            if wanted_hits.contains(&(process.address(), hit)) {
                self.observe(process, hit, add_rerun);
            }
            if hit >= last_wanted_hit[&process.address()] {
                process.remove_breakpoint(process.address());
            }
            progress.count_one();
            Resume::Step
        })
    }

    /// Reads every scalar of every frame, and calls `visit` with its observation and what it shows now.
    fn observe(
        &mut self,
        process: &dyn StoppedProcess,
        hit: u32,
        mut visit: impl FnMut(&mut Observation, Result<ObservedValue, Failure>),
    ) {
        let backtrace = Backtrace::new(self.binary, &self.tail_calls, process, MAX_FRAMES);
        let (counterparts, positions) = list_functions(&backtrace, &mut self.sites, &mut self.recording);
        let outermost_missing = counterparts.iter().rposition(|&it| it == Counterpart::Missing);
        for (index, (frame, position)) in backtrace.frames.iter().zip(positions).enumerate() {
            let Some(function) = frame.function else { continue };
            let site = self.sites.at(frame.address, index > 0, &mut self.recording);
            for local in &site.locals {
                let own_index = position.counterpart + local.depth;
                let mut near_callers = counterparts[own_index + 1..].iter().take(TAINTED_CALLER_DISTANCE);
                let gdb_frame = (position.gdb_frame + local.depth) as u32;
                let template = ObservedValue {
                    moment: Moment { breakpoint: process.address(), hit, frame: gdb_frame },
                    has_unpaired_caller: outermost_missing.is_some_and(|missing| missing > own_index),
                    has_tainted_caller: near_callers.any(|&it| it == Counterpart::TaintedControlFlow),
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

/// The counterpart of each function on the way to the stop, innermost first. That includes inlined functions, and
/// those that left by a tail call. Also returns the position of each of the backtrace's machine frames.
fn list_functions(
    backtrace: &Backtrace<'_, '_, '_>,
    sites: &mut Sites<'_, '_>,
    recording: &mut BuildRecording,
) -> (Vec<Counterpart>, Vec<FramePosition>) {
    let (mut counterparts, mut positions, mut gdb_frame) = (Vec::new(), Vec::new(), 0);
    for (index, frame) in backtrace.frames.iter().enumerate() {
        let site = sites.at(frame.address, index > 0, recording);
        positions.push(FramePosition { counterpart: counterparts.len(), gdb_frame });
        counterparts.extend_from_slice(&site.counterparts);
        gdb_frame += site.counterparts.len();
        if let Some(function) = frame.function
            && let Some(tail_caller) = backtrace.tail_caller(index)
        {
            counterparts.extend(sites.counterpart_at(tail_caller));
            gdb_frame += backtrace.tail_calls.frames_between(tail_caller, function.start);
        }
    }
    (counterparts, positions)
}
