//! Gives a [`Verdict`] to each value that a debugger shows in the build under test, by comparing the recording of that
//! build with the recording of the unoptimised reference. Nothing here runs a program or reads a file.
//!
//! A value is compared with the set of all values that its variable holds at its line. So the two runs need not be
//! aligned, and inlining, unrolling and reordering do no harm. Only a complete set can show that a value is missing.
//!
//! A *finding* is a value whose verdict is stale or wrong. An [`Observation`] holds the values shown at one address for
//! one *scalar*, which is a number or pointer in a variable.

#[cfg(test)]
mod tests;

use super::build_recording::{BuildRecording, Observation, ObservedValue, ObservedValueId};
use super::not_judged::NotJudgedReason;
use super::reference_recording::{ReferenceRecording, ScalarHistory, ValuesAtLine};
use super::run::{Exit, ProcessStep, Run};
use crate::model::spans;

/// A value that changes between runs of the build can be a finding only if it changes by at least this much, as an
/// address does. A smaller change suggests a hash of an address, on which two runs of the reference agreed by luck.
const LEAST_ADDRESS_CHANGE: u128 = 1 << 16;

/// From best to worst. An observation has the worst verdict of any of its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// The variable holds this value at this line.
    Right,
    /// The variable may not have been assigned yet, so any value is allowed.
    Unassigned,
    NotJudged(NotJudgedReason),
    /// The location names memory that cannot be read.
    Unreadable,
    /// The variable holds this value, but only at other lines.
    Stale,
    /// The variable never holds this value.
    Wrong,
}

impl Verdict {
    /// As reports spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Right => "right",
            Self::Unassigned => "unassigned",
            Self::NotJudged(_) => "not_judged",
            Self::Unreadable => "unreadable",
            Self::Stale => "stale",
            Self::Wrong => "wrong",
        }
    }

    pub fn is_finding(self) -> bool {
        matches!(self, Self::Stale | Self::Wrong)
    }
}

/// The recordings that have been made so far.
#[derive(Clone, Copy)]
pub struct Recordings<'a> {
    pub build: &'a BuildRecording,
    pub reference: &'a ReferenceRecording,
    /// The reference is run a second time only if some value would be a finding, or the outputs differ.
    pub second_reference: Option<&'a ReferenceRecording>,
}

/// What the reference holds at each line that the observation's frame may be at.
fn values_at_lines<'h>(
    observation: &Observation,
    history: &'h ScalarHistory,
) -> impl Iterator<Item = &'h ValuesAtLine> {
    observation.site.lines.iter().filter_map(|&line| history.at_line(line))
}

/// The verdict on a value, supposing that the reference ran to its end and would do the same again.
fn compare(observation: &Observation, value: u128, history: &ScalarHistory) -> Verdict {
    if history.is_tainted {
        return Verdict::NotJudged(NotJudgedReason::Varies);
    }
    if values_at_lines(observation, history).any(|at_line| at_line.holds(value)) {
        return Verdict::Right;
    }
    let at_line = history.at_line(observation.line());
    if at_line.is_some_and(|at_line| at_line.can_be_unwritten) {
        return Verdict::Unassigned;
    }
    if let Some(reason) = why_value_may_be_missing(observation, value, history) {
        return Verdict::NotJudged(reason);
    }
    if history.is_ever_held.get(&value) == Some(&true) { Verdict::Stale } else { Verdict::Wrong }
}

/// Why a value that the reference did not hold at the observation's line may be right all the same.
fn why_value_may_be_missing(
    observation: &Observation,
    value: u128,
    history: &ScalarHistory,
) -> Option<NotJudgedReason> {
    let at_line = history.at_line(observation.line());
    if at_line.is_some_and(|at_line| at_line.is_incomplete) {
        Some(NotJudgedReason::NoSlot)
    } else if at_line.is_some_and(|at_line| at_line.can_be_inactive) {
        Some(NotJudgedReason::InactiveMember)
    } else if history.incomplete_because.is_some() {
        history.incomplete_because
    } else if observation.line().number == 0 || !at_line.is_some_and(|at_line| at_line.has_run) {
        Some(NotJudgedReason::LineNotRun)
    } else if observation.is_in_memory && observation.subject.scalar.is_in_array() {
        Some(NotJudgedReason::ArrayInMemory)
    } else if observation.site.is_shared {
        Some(NotJudgedReason::SharedCode)
    } else if observation.site.is_outer && history.escapes {
        Some(NotJudgedReason::InCallee)
    } else if history.is_unspecified {
        Some(NotJudgedReason::Unspecified)
    } else if history.nearly_holds(&observation.subject.scalar, value) {
        Some(NotJudgedReason::Rounded)
    } else {
        None
    }
}

/// Whether watching the reference for longer may change a verdict of this observation. With `only_findings`, a change
/// counts only if it is to or from a finding.
pub fn may_change(observation: &Observation, reference: &ReferenceRecording, only_findings: bool) -> bool {
    let Some(id) = observation.subject.id else { return false };
    let history = &reference.scalars[id.0];
    let reference_has_line = observation.line().number != 0 && history.at_line(observation.line()).is_some();
    let may_become_right = !history.is_tainted && values_at_lines(observation, history).next().is_some();
    observation.values.iter().any(|observed| match compare(observation, observed.value, history) {
        Verdict::Right => false,
        Verdict::Stale | Verdict::Wrong => true,
        Verdict::NotJudged(NotJudgedReason::LineNotRun) if reference_has_line => true,
        _ => may_become_right && !only_findings,
    })
}

impl<'a> Recordings<'a> {
    pub fn reference_runs(&self) -> impl Iterator<Item = &'a Run> {
        std::iter::once(self.reference).chain(self.second_reference).map(|recording| &recording.run)
    }

    /// What makes every comparison unsound, if anything does.
    pub fn why_nothing_is_judged(&self) -> Option<NotJudgedReason> {
        let (build, reference) = (&self.build.run, &self.reference.run);
        let all_runs = || self.reference_runs().chain([build]);
        let all_have_ended = !all_runs().any(Run::is_cut_short);
        // Output that differs between the reference's own runs says nothing about the build.
        let has_stable_output = self.second_reference.is_some_and(|second| second.run.has_same_output(reference));
        let exits_differ = self.reference_runs().any(|run| run.exit != build.exit);
        let outputs_differ = has_stable_output && !build.has_same_output(reference);
        if all_have_ended && (exits_differ || outputs_differ) {
            Some(NotJudgedReason::RunsDiffer)
        } else if all_runs().any(|run| run.asynchronous_signal.is_some()) {
            Some(NotJudgedReason::AsynchronousSignal)
        } else {
            None
        }
    }

    /// Whether the reference stopped short of every value that the build has shown.
    pub fn is_cut_short_throughout(&self) -> bool {
        let mut values = self.build.observations.iter().flat_map(|observation| &observation.values);
        self.reference_runs().any(Run::is_cut_short) && !values.any(|observed| self.reference_got_as_far(observed))
    }

    /// Whether every run of the reference got past the moment at which the build showed this value.
    fn reference_got_as_far(&self, observed: &ObservedValue) -> bool {
        let (build, id) = (&self.build.run, observed.moment.thread);
        self.reference_runs().filter(|run| run.is_cut_short()).all(|run| {
            let (Some(thread), Some(in_build)) = (run.thread(id), build.thread(id)) else { return false };
            let is_same_crash = run.exit == build.exit && run.exit != Exit::TimedOut && !run.is_concurrent();
            let has_crashed_as_late = is_same_crash && thread.io_calls == in_build.io_calls;
            thread.has_finished || thread.io_calls > observed.io_calls || has_crashed_as_late
        })
    }

    /// Whether the scalar had other values in the second run of the reference than in the first.
    fn references_differ(&self, observation: &Observation, first: &ScalarHistory, second: &ScalarHistory) -> bool {
        let order_may_change = self.reference.run.is_concurrent();
        if first.digest == second.digest || (order_may_change && first.unordered_digest == second.unordered_digest) {
            return false;
        }
        // Two runs that time out go round their loops different numbers of times, so their digests always differ. They
        // still agree if the scalar has the same few values at this line in both.
        let have_timed_out = self.reference_runs().all(|run| run.exit == Exit::TimedOut);
        let have_same_values = match (first.at_line(observation.line()), second.at_line(observation.line())) {
            (Some(in_first), Some(in_second)) => in_first.has_same_few_values(in_second),
            _ => false,
        };
        !(have_timed_out && have_same_values)
    }

    /// The verdict in the light of all the runs. A value that the reference's first run did not hold is a finding only
    /// if nothing here casts doubt on that.
    pub fn verdict_of_value(&self, observation: &Observation, observed: &ObservedValue) -> Verdict {
        let Some(id) = observation.subject.id else { return Verdict::NotJudged(NotJudgedReason::Unpaired) };
        let history = &self.reference.scalars[id.0];
        let verdict = compare(observation, observed.value, history);
        if !verdict.is_finding() {
            return verdict;
        }
        if let Some(reason) = self.why_nothing_is_judged() {
            return Verdict::NotJudged(reason);
        }
        if !self.reference_got_as_far(observed) {
            return Verdict::NotJudged(NotJudgedReason::CutShort);
        }
        let thread = self.build.run.thread(observed.moment.thread);
        let is_after_exec = thread.is_some_and(|thread| thread.ancestry.contains(&ProcessStep::Exec));
        if observed.has_unpaired_caller || (is_after_exec && self.reference.has_run_the_build) {
            return Verdict::NotJudged(NotJudgedReason::Unwatched);
        }
        let second_history = self.second_reference.map(|second| &second.scalars[id.0]);
        if second_history.is_some_and(|second| compare(observation, observed.value, second) == Verdict::Right) {
            return Verdict::Right;
        }
        if let Some(reason) = second_history.and_then(|second| second.incomplete_because) {
            return Verdict::NotJudged(reason);
        }
        let is_address = history.holds_an_address && spans::contains(&self.build.run.mapped, observed.value as u64);
        let references_differ =
            second_history.is_some_and(|second| self.references_differ(observation, history, second));
        let may_be_low_bits =
            second_history.is_some_and(|second| second.may_be_low_bits) && observed.is_same_in_every_layout();
        if is_address
            || may_be_low_bits
            || observed.has_tainted_caller
            || references_differ
            || !is_reproducible(observed)
        {
            return Verdict::NotJudged(NotJudgedReason::Varies);
        }
        verdict
    }

    /// None if a debugger never showed anything there.
    pub fn verdict_of_observation(&self, observation: &Observation) -> Option<Verdict> {
        let mut worst = observation.values.iter().map(|observed| self.verdict_of_value(observation, observed)).max();
        if observation.is_unreadable {
            worst = worst.max(Some(Verdict::Unreadable));
        }
        if observation.is_unsupported {
            worst = worst.max(Some(Verdict::NotJudged(NotJudgedReason::Unsupported)));
        }
        worst
    }

    /// The values that are findings unless a further run says otherwise.
    pub fn suspect_values(&self) -> Vec<ObservedValueId> {
        let mut suspects = Vec::new();
        for (observation_index, observation) in self.build.observations.iter().enumerate() {
            for (value_index, observed) in observation.values.iter().enumerate() {
                if self.verdict_of_value(observation, observed).is_finding() {
                    suspects.push(ObservedValueId { observation: observation_index, value: value_index });
                }
            }
        }
        suspects
    }

    /// The values that the build has shown in its innermost frame, at a line that the reference has code for and never
    /// runs. A program with several threads or processes may take other paths in every run, so it has no such values.
    pub fn values_at_lines_never_run(&self) -> Vec<ObservedValueId> {
        let mut found = Vec::new();
        let is_unreliable = |run: &Run| run.is_cut_short() || run.is_concurrent();
        if self.reference.has_other_compiler
            || self.why_nothing_is_judged().is_some()
            || self.reference_runs().any(is_unreliable)
        {
            return found;
        }
        for (observation_index, observation) in self.build.observations.iter().enumerate() {
            let (line, Some(id)) = (observation.line(), observation.subject.id) else { continue };
            let history = &self.reference.scalars[id.0];
            let has_run_since = self.second_reference.is_some_and(|second| second.lines_run.contains(&line));
            if !observation.is_at_plain_stop() || history.at_line(line).is_none() || has_run_since {
                continue;
            }
            for (value_index, observed) in observation.values.iter().enumerate() {
                if compare(observation, observed.value, history) == Verdict::NotJudged(NotJudgedReason::LineNotRun)
                    && !observed.has_unpaired_caller
                    && !observed.has_tainted_caller
                    && is_reproducible(observed)
                {
                    found.push(ObservedValueId { observation: observation_index, value: value_index });
                }
            }
        }
        found
    }

    /// If an inner variable of the same name hides this one throughout the line in the reference, returns the line that
    /// declares the inner one. The build shows the outer one, so it has lost the inner one's scope.
    pub fn lost_namesake(&self, observation: &Observation) -> Option<u32> {
        let at_line = self.reference.scalars[observation.subject.id?.0].at_line(observation.line())?;
        let is_comparable = observation.is_at_plain_stop() && !self.reference.has_other_compiler;
        if is_comparable && at_line.has_run && !at_line.is_visible { at_line.hidden_by } else { None }
    }
}

/// Whether the further runs of the build confirm the value. They do if they all show it again. They also do if it
/// changes as junk from an address or a stack canary would: by a large amount, and never back to an earlier value.
/// Any other change suggests that the program itself computes a different value in each run.
fn is_reproducible(observed: &ObservedValue) -> bool {
    let Some(reruns) = &observed.reruns else { return true };
    let is_steady = |shown: &[Option<u128>]| shown.iter().all(|&value| value == Some(observed.value));
    let is_far = |value: &Option<u128>| value.is_some_and(|it| it.abs_diff(observed.value) >= LEAST_ADDRESS_CHANGE);
    if !reruns.fixed_layout.is_empty() && is_steady(&reruns.fixed_layout) {
        return is_steady(&reruns.random_layout) || reruns.random_layout.iter().all(is_far);
    }
    let all = [&reruns.fixed_layout[..], &reruns.random_layout].concat();
    let are_distinct = (0..all.len()).all(|index| !all[..index].contains(&all[index]));
    is_steady(&all) || (all.iter().all(is_far) && are_distinct)
}
