//! From the recordings to verdicts. Nothing here runs a program or reads a file.
//!
//! A value is compared with the set that its variable holds at its line, so the runs need not be aligned, and
//! inlining, unrolling and reordering do no harm. Only a complete set can show that a value is missing from it.

#[cfg(test)]
mod tests;

use super::doubt::Doubt;
use super::held::{AtLine, Held, History};
use super::run::Exit;
use super::shown::{Glimpse, Shown, Sighting};
use crate::model::spans;

/// A value that moves with the layout is junk only if it moves this far. Otherwise it may be a hash, on which two
/// runs of the reference agreed by luck.
const LEAST_MOVE: u128 = 1 << 16;

/// From best to worst. A sighting has the worst verdict of its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Right,
    Unassigned,
    NotJudged(Doubt),
    Unreadable,
    Stale,
    Wrong,
}

/// All that is known, at any point in the series of runs.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub shown: &'a Shown,
    pub held: &'a Held,
    /// From a second run of the reference, which is made only for values that would be findings.
    pub held_again: Option<&'a Held>,
}

impl Verdict {
    pub fn is_finding(self) -> bool {
        matches!(self, Self::Stale | Self::Wrong)
    }
}

fn lines_of<'h>(sighting: &Sighting, history: &'h History) -> impl Iterator<Item = &'h AtLine> {
    sighting.lines.iter().filter_map(|line| history.lines.get(line))
}

/// The verdict if the reference's run is whole and repeats itself.
fn by_history(sighting: &Sighting, value: u128, history: &History) -> Verdict {
    let doubt = match history.lines.get(&sighting.lines[0]) {
        _ if history.is_by_chance => Doubt::Varies,
        _ if lines_of(sighting, history).any(|at| at.confirmed.contains(&value)) => return Verdict::Right,
        Some(at) if at.can_be_unwritten => return Verdict::Unassigned,
        Some(at) if at.has_gaps => Doubt::NoSlot,
        at => match history.doubt {
            Some(doubt) => doubt,
            None if sighting.lines[0].number == 0 || !at.is_some_and(|at| at.has_run) => Doubt::LineNotRun,
            None if sighting.is_shared => Doubt::SharedCode,
            None if sighting.is_outer && history.escapes => Doubt::InCallee,
            None if history.rounded.contains(&value) => Doubt::Rounded,
            None if history.asked.get(&value) == Some(&true) => return Verdict::Stale,
            None => return Verdict::Wrong,
        },
    };
    Verdict::NotJudged(doubt)
}

/// Whether watching the reference for longer may change a finding. While patient, whether it may change any verdict.
pub fn is_open(sighting: &Sighting, held: &Held, is_patient: bool) -> bool {
    let Some(history) = sighting.part.map(|part| &held.parts[part.0]) else { return false };
    let has_line = sighting.lines[0].number != 0 && history.lines.contains_key(&sighting.lines[0]);
    sighting.glimpses.iter().any(|glimpse| match by_history(sighting, glimpse.value, history) {
        Verdict::Right => false,
        Verdict::Stale | Verdict::Wrong => true,
        Verdict::NotJudged(Doubt::LineNotRun) if has_line => true,
        _ => is_patient && !history.is_by_chance && lines_of(sighting, history).next().is_some(),
    })
}

impl Evidence<'_> {
    /// What spoils every comparison, if anything does.
    pub fn doubt(&self) -> Option<Doubt> {
        let (build, reference) = (&self.shown.run, &self.held.run);
        let references = || [Some(self.held), self.held_again].into_iter().flatten().map(|held| &held.run);
        // After a fault, the two builds need not have got equally far.
        let is_cut = |exit: &Exit| !matches!(exit, Exit::Status(_) | Exit::Signal("SIGABRT"));
        // Output that differs between the reference's own runs says nothing about the build.
        let is_steady = self.held_again.is_some_and(|again| again.run.has_same_output(reference));
        if references().chain([build]).any(|run| is_cut(&run.exit)) {
            Some(Doubt::CutShort)
        } else if references().any(|run| run.exit != build.exit) || is_steady && !build.has_same_output(reference) {
            Some(Doubt::RunsDiffer)
        } else {
            references().chain([build]).any(|run| run.untimely_signal.is_some()).then_some(Doubt::Untimely)
        }
    }

    pub fn of_glimpse(&self, sighting: &Sighting, glimpse: &Glimpse) -> Verdict {
        let Some(part) = sighting.part else { return Verdict::NotJudged(Doubt::Unpaired) };
        let history = &self.held.parts[part.0];
        let verdict = by_history(sighting, glimpse.value, history);
        if !verdict.is_finding() {
            return verdict;
        }
        let again = self.held_again.map(|held| &held.parts[part.0]);
        let is_address = history.holds_an_address && spans::contains(&self.shown.run.mapped, glimpse.value as u64);
        let varies = is_address
            || glimpse.has_steered_caller
            || again.is_some_and(|again| again.digest != history.digest)
            || !repeats(glimpse);
        let unwatched = glimpse.has_unpaired_caller.then_some(Doubt::Unwatched);
        let doubt =
            self.doubt().or(unwatched).or(again.and_then(|again| again.doubt)).or(varies.then_some(Doubt::Varies));
        doubt.map_or(verdict, Verdict::NotJudged)
    }

    /// None if a debugger never showed anything there.
    pub fn of_sighting(&self, sighting: &Sighting) -> Option<Verdict> {
        let failures = [
            (sighting.is_unreadable, Verdict::Unreadable),
            (sighting.is_unsupported, Verdict::NotJudged(Doubt::Unsupported)),
        ];
        let failures = failures.into_iter().filter_map(|(has_failed, verdict)| has_failed.then_some(verdict));
        sighting.glimpses.iter().map(|glimpse| self.of_glimpse(sighting, glimpse)).chain(failures).max()
    }
}

impl Glimpse {
    /// Whether the value is, or is made from, an address.
    pub fn moves(&self) -> bool {
        self.moved.iter().any(|&moved| moved != Some(self.value))
    }
}

fn repeats(glimpse: &Glimpse) -> bool {
    let is_far = |moved: &Option<u128>| moved.is_some_and(|moved| moved.abs_diff(glimpse.value) >= LEAST_MOVE);
    glimpse.again.iter().all(|&again| again == Some(glimpse.value))
        && (!glimpse.moves() || glimpse.moved.iter().all(is_far))
}
