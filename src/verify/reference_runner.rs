//! Running the unoptimised reference, to learn whether it holds the values that a debugger has shown in the build under
//! test.
//!
//! A function's breakpoints are removed once further stops in it cannot change a verdict, so a hot loop costs little
//! unless it has a *finding*: a value that is stale or wrong.
//!
//! `watch_plan.rs` says where to stop in each function, and `sampler.rs` reads the variables there. The *marker* is a
//! byte with which each new frame is filled, so that a variable that has not been written can be recognised.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::build_recording::BuildRecording;
use super::executable::Executable;
use super::function::Line;
use super::not_judged::NotJudgedReason;
use super::pairing::{ScalarId, ScalarIds};
use super::reference_analysis::ReferenceAnalysis;
use super::reference_recording::ReferenceRecording;
use super::run::{Address, Conditions, Launch, Resume};
use super::sampler::{Sampler, mark_new_frame};
use super::tail_calls::TailCalls;
use super::taint::{LowBitsAnalysis, Probes};
use super::watch_plan::{Stop, WatchPlan, marker_fills};
use super::{Options, verdict};
use crate::error::Result;
use crate::progress::Progress;

/// A function is watched as long as it may change any verdict, but only for this many of its stops. After that, it is
/// watched only as long as it may make or undo a finding.
const STOPS_FOR_ALL_VERDICTS: u64 = 2048;
/// In the second run, a function that is not watched gets its frame filled with the marker in this many of its calls.
const MAX_MARKED_CALLS: u32 = 256;

/// What a run of the reference is for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// To judge all that the build has shown. A function is no longer watched once it cannot change a verdict.
    FirstRun(&'a BuildRecording),
    /// To judge the observations with these indices again, and to see whether any code of these lines runs.
    ///
    /// The frames of unwatched functions are filled with the marker too. A struct may be copied out of such a frame,
    /// along with a member that was never set.
    SecondRun { build: &'a BuildRecording, observations: &'a [usize], lines: &'a FxHashSet<Line> },
    /// To keep every value of the watched scalars, for builds that have not run yet.
    EveryValue,
}

pub struct ReferenceRunner<'r, 'b, 'p> {
    executable: &'b Executable<'p>,
    options: &'r Options,
    analysis: &'r ReferenceAnalysis<'b, 'p>,
    tail_calls: TailCalls<'b, 'p>,
    scalar_count: usize,
    /// The plan for each function that is watched, with that function's index in its module's analysis.
    plans: Vec<(WatchPlan<'b, 'p>, usize)>,
    /// The functions that cannot be watched, such as those of Rust's standard library, which comes optimised. Each is
    /// listed by its first address, with the scalars that it may give values to.
    unwatched: FxHashMap<Address, Vec<ScalarId>>,
}

/// What one function has cost in a run so far, and what it is still watched for.
#[derive(Default)]
struct WatchState {
    stops: u64,
    /// The number of stops at which `open` is next brought up to date.
    next_review: u64,
    /// The indices of the observations whose verdicts this function may yet change.
    open: Vec<usize>,
    /// Whether it is watched to the end of the run, even with no observation open.
    never_ends: bool,
}

impl WatchState {
    fn is_done(&self) -> bool {
        self.open.is_empty() && !self.never_ends
    }

    /// Drops the observations that are settled. The reviews get rarer as the stops add up, to keep their cost down.
    fn review_if_due(&mut self, build: &BuildRecording, reference: &ReferenceRecording) {
        if self.stops < self.next_review {
            return;
        }
        self.next_review = self.stops + 4 + self.stops / 8;
        let only_findings = self.stops >= STOPS_FOR_ALL_VERDICTS;
        self.open.retain(|&index| verdict::may_change(&build.observations[index], reference, only_findings));
    }
}

impl<'r, 'b, 'p> ReferenceRunner<'r, 'b, 'p> {
    pub fn new(
        executable: &'b Executable<'p>,
        analysis: &'r ReferenceAnalysis<'b, 'p>,
        ids: &ScalarIds,
        options: &'r Options,
    ) -> Self {
        let (mut plans, mut unwatched) = (Vec::new(), FxHashMap::default());
        let functions = analysis.modules.iter().flat_map(|module| module.functions.iter().enumerate());
        for (index, (function, layout)) in functions {
            let binary = executable.binary(function.module);
            let shown: Vec<ScalarId> =
                function.sources.iter().flat_map(|source| ids.in_function(source)).copied().collect();
            if shown.is_empty() {
                continue;
            }
            if let Some(plan) = layout.as_ref().and_then(|layout| WatchPlan::new(binary, function, layout, ids)) {
                plans.push((plan, index));
            } else {
                unwatched.insert(function.start_address(), shown);
            }
        }
        let tail_calls = TailCalls::new(executable);
        Self { executable, options, analysis, tail_calls, scalar_count: ids.count(), plans, unwatched }
    }

    /// A recording with what is known from the code alone.
    fn start_recording(&self, purpose: Purpose<'_>) -> ReferenceRecording {
        let mut recording = match purpose {
            Purpose::FirstRun(build) | Purpose::SecondRun { build, .. } => {
                ReferenceRecording::looking_for(build, self.scalar_count)
            }
            Purpose::EveryValue => ReferenceRecording::keeping_everything(self.scalar_count),
        };
        recording.has_other_compiler = self.analysis.allowed_differences.has_other_compiler;
        for (plan, function) in &self.plans {
            let taint = &self.analysis.modules[plan.function.module.0].taint;
            let incomplete_because = if plan.calls_setjmp {
                Some(NotJudgedReason::CallsSetjmp)
            } else if taint.has_tainted_branch_or_lookup(*function) {
                Some(NotJudgedReason::Varies)
            } else {
                None
            };
            for (index, variable) in plan.variables.iter().enumerate() {
                for (_, id, scalar) in plan.scalars_of(index) {
                    let history = &mut recording.scalars[id.0];
                    history.is_tainted |= taint.is_tainted(*function, variable.storage, scalar);
                    history.is_unspecified |= taint.is_unspecified(*function, variable.storage, scalar);
                    history.escapes |= variable.escapes;
                    history.incomplete_because = history.incomplete_because.or(incomplete_because);
                }
            }
            for stop in &plan.stops {
                self.note_scopes(plan, stop, &mut recording);
            }
        }
        recording
    }

    /// Notes which variables are in scope at a stop, and which of them a namesake hides.
    fn note_scopes(&self, plan: &WatchPlan<'_, '_>, stop: &Stop, recording: &mut ReferenceRecording) {
        let has_other_compiler = recording.has_other_compiler;
        for (&(variable, line), hidden_by) in stop.variables.iter().zip(plan.hiding_declarations(stop)) {
            for (_, id, _) in plan.scalars_of(variable) {
                let Some(at_line) = recording.scalars[id.0].record_of(line) else { continue };
                at_line.is_in_scope = true;
                // A macro can declare and assign a local on one line. One compiler may start its scope after the first
                // store and another before it, so with two compilers the local may be unwritten on that line.
                let source = &plan.local(variable).source;
                let is_declared_here = source.line == line.number && !source.is_parameter;
                at_line.can_be_unwritten |= is_declared_here && has_other_compiler;
                match hidden_by {
                    Some(declaration) => at_line.hidden_by = Some(declaration),
                    None => at_line.is_visible = true,
                }
            }
        }
    }

    /// Each statement that is on one of these lines, with its lines.
    fn statements_on(&self, lines: &FxHashSet<Line>) -> FxHashMap<Address, Vec<Line>> {
        let mut found = FxHashMap::default();
        for address in self.executable.statements() {
            let Some(function) = self.executable.function_at(address) else { continue };
            let own_lines = function.lines_of_rows_at(address.offset);
            if own_lines.iter().any(|line| lines.contains(line)) {
                found.insert(address, own_lines);
            }
        }
        found
    }

    /// One state for each plan. At the start, every observation to be judged is open in each function that has its
    /// scalar.
    fn start_watching(&self, purpose: Purpose<'_>) -> Vec<WatchState> {
        let (build, observations) = match purpose {
            Purpose::FirstRun(build) => (build, Vec::from_iter(0..build.observations.len())),
            Purpose::SecondRun { build, observations, .. } => (build, observations.to_vec()),
            Purpose::EveryValue => {
                return self.plans.iter().map(|_| WatchState { never_ends: true, ..WatchState::default() }).collect();
            }
        };
        let mut by_scalar = vec![Vec::new(); self.scalar_count];
        for index in observations {
            if let Some(id) = build.observations[index].subject.id {
                by_scalar[id.0].push(index);
            }
        }
        let open_in = |plan: &WatchPlan<'_, '_>| plan.scalar_ids().flat_map(|id| &by_scalar[id.0]).copied().collect();
        self.plans.iter().map(|(plan, _)| WatchState { open: open_in(plan), ..WatchState::default() }).collect()
    }

    /// For each function that has a struct in its frame, by its start, the offsets from the CFA to fill with the
    /// marker.
    fn frames_with_structs(&self) -> FxHashMap<Address, Vec<Range<i64>>> {
        let mut frames = FxHashMap::default();
        for (function, layout) in self.analysis.modules.iter().flat_map(|module| &module.functions) {
            let has_struct = function.locals.iter().any(|it| it.scalars.len() > 1 && !it.source.is_parameter);
            if has_struct && let Some(layout) = layout {
                frames.insert(function.start_address(), marker_fills(function, layout, &[]));
            }
        }
        frames
    }

    fn mark_low_bits(&self, mut low_bits: LowBitsAnalysis, probes: Probes, recording: &mut ReferenceRecording) {
        low_bits.follow(probes.confirmed, self.executable, &self.analysis.unoptimised_functions());
        for (plan, _) in &self.plans {
            for (index, variable) in plan.variables.iter().enumerate() {
                for (_, id, scalar) in plan.scalars_of(index) {
                    recording.scalars[id.0].may_be_low_bits |= low_bits.may_reach(plan.function, variable, scalar);
                }
            }
        }
    }

    /// Runs the reference once, and returns what its variables held.
    pub fn record(
        &self,
        purpose: Purpose<'_>,
        launch: &Launch,
        conditions: Conditions,
        progress: &Progress,
    ) -> Result<ReferenceRecording> {
        progress.announce(&format!("Running {}", self.executable.name));
        let mut states = self.start_watching(purpose);
        // For each address, the index of its plan and the index of the stop in that plan.
        let mut stops: FxHashMap<Address, (usize, usize)> = FxHashMap::default();
        for (plan_index, (plan, _)) in self.plans.iter().enumerate() {
            if states[plan_index].is_done() {
                continue;
            }
            for (stop_index, address) in plan.breakpoints().enumerate() {
                stops.insert(address, (plan_index, stop_index));
            }
        }
        // The second run has three more kinds of breakpoint: where a frame is to be filled with the marker, at the
        // lines that seem never to run, and at the instructions that may compute with a static's address.
        let mut to_mark = FxHashMap::default();
        let mut not_yet_run = FxHashMap::default();
        let mut low_bits = None;
        if let Purpose::SecondRun { observations, lines, .. } = purpose {
            to_mark = self.frames_with_structs();
            not_yet_run = self.statements_on(lines);
            if !observations.is_empty() {
                low_bits = Some(LowBitsAnalysis::run(self.executable, &self.analysis.unoptimised_functions()));
            }
        }
        let mut probes = low_bits.as_ref().map(|it| Probes::new(&it.candidates)).unwrap_or_default();
        let mut marked_calls = FxHashMap::<Address, u32>::default();
        let mut breakpoints: Vec<Address> = stops.keys().copied().collect();
        breakpoints.extend(self.unwatched.keys());
        breakpoints.extend(to_mark.keys());
        breakpoints.extend(not_yet_run.keys());
        breakpoints.extend(probes.breakpoints());
        breakpoints.sort_unstable();
        breakpoints.dedup();

        let mut sampler = Sampler::new(self.executable, &self.tail_calls, self.start_recording(purpose));
        let mut stops_left = self.options.max_stops;
        let run = self.executable.run(launch, conditions, &breakpoints, &mut |process| {
            let here = process.address();
            sampler.recording.lines_run.extend(not_yet_run.remove(&here).unwrap_or_default());
            probes.visit(process);
            let Some(&(plan_index, stop)) = stops.get(&here) else {
                // No variable is sampled here, so the breakpoint stays only for a frame to mark or for an instruction
                // that `probes` still has doubts about.
                if let Some(scalars) = self.unwatched.get(&here) {
                    sampler.mark_incomplete(scalars.iter().copied(), NotJudgedReason::Unwatched);
                }
                let calls = marked_calls.entry(here).or_default();
                *calls += 1;
                if let Some(frame) = to_mark.get(&here)
                    && *calls <= MAX_MARKED_CALLS
                {
                    mark_new_frame(process, frame);
                } else if !probes.is_open(here) {
                    process.remove_breakpoint(here);
                }
                return Resume::Step;
            };
            let (plan, _) = &self.plans[plan_index];
            let state = &mut states[plan_index];
            sampler.sample(process, plan, stop);
            progress.count_one();
            state.stops += 1;
            stops_left = stops_left.saturating_sub(1);
            if let Purpose::FirstRun(build) = purpose {
                state.review_if_due(build, &sampler.recording);
            }
            // One function may take half of the stops that are left, so that a hot one does not starve the rest.
            let is_over_limit = state.stops > stops_left;
            if is_over_limit && !state.is_done() {
                sampler.mark_incomplete(plan.scalar_ids(), NotJudgedReason::CutShort);
            }
            if is_over_limit || state.is_done() {
                for address in plan.breakpoints() {
                    process.remove_breakpoint(address);
                    // Without its breakpoint, we must assume that a probe would succeed and that a line would run.
                    probes.give_up(address);
                    sampler.recording.lines_run.extend(not_yet_run.remove(&address).unwrap_or_default());
                }
            }
            plan.stops[stop].resume
        })?;
        if let Some(low_bits) = low_bits {
            self.mark_low_bits(low_bits, probes, &mut sampler.recording);
        }
        Ok(ReferenceRecording { run, ..sampler.recording })
    }
}
