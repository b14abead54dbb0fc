//! Blaming the worst variables of a project.
//!
//! `ranking` or `listed` chooses them. Each is then blamed exactly as it would be alone, and since a translation unit
//! keeps its builds, the variables of one file share their compiles.
//!
//! A variable's *lines at stake* are the source lines at which its loss matters.

mod listed;
mod ranking;
mod target;

use std::collections::BTreeSet;

use rayon::prelude::*;

pub use self::listed::DiffRows;
pub use self::ranking::rank;
pub use self::target::{Choice, ChosenVariable, CountedLines, Skipped};
use super::outcome::{Blame, find_subject};
use super::question::Question;
use super::switches::{self, SwitchTrial};
use super::unit::TranslationUnit;
use crate::error::Result;
use crate::model::Ratio;
use crate::repair::share_in_machine;

/// One of the worst variables, and what was found for it.
pub struct Case {
    pub target: ChosenVariable,
    /// The source file in which it was blamed.
    pub source: String,
    pub blame: Blame,
    pub switches: Vec<SwitchTrial>,
    /// Of the bytes in which it is missing, the share in which a register or a stack slot still has its last known
    /// value. None if that cannot be followed.
    pub still_in_machine: Option<Ratio>,
}

pub struct Top {
    /// The worst first.
    pub cases: Vec<Case>,
    pub lines: CountedLines,
    pub skipped: Vec<Skipped>,
    /// How many compiles it took to choose the variables.
    pub ranking_compiles: u64,
}

/// What one pass loses. The variables for which no pass is blamed have a group for each verdict.
pub struct PassGroup<'a> {
    pub pass: Option<&'a str>,
    /// The cases for which it is blamed, or in which it loses a line at stake.
    pub cases: Vec<&'a Case>,
    /// The lines at stake that are lost at this pass itself.
    pub lines: u64,
}

impl Top {
    pub fn blame(units: &[TranslationUnit<'_>], choice: Choice, question: Question) -> Result<Self> {
        let Choice { targets, lines, mut skipped } = choice;
        let ranking_compiles = units.first().map_or(0, |unit| unit.scratch.compiles());
        let mut by_unit: Vec<(usize, &ChosenVariable)> = targets.iter().enumerate().collect();
        by_unit.sort_by_key(|(_, target)| target.unit);
        // The variables of one unit are blamed one after another, so that each reuses the builds of those before it.
        let blame_in_turn = |of_one_unit: &[(usize, &ChosenVariable)]| {
            let mut outcomes = Vec::new();
            for &(rank, target) in of_one_unit {
                outcomes.push((rank, Case::of(&units[target.unit.0], target, question)));
            }
            outcomes
        };
        let groups: Vec<_> = by_unit.chunk_by(|(_, a), (_, b)| a.unit == b.unit).collect();
        let mut outcomes: Vec<_> = groups.into_par_iter().with_max_len(1).flat_map_iter(blame_in_turn).collect();
        outcomes.sort_by_key(|&(rank, _)| rank);
        let mut cases = Vec::new();
        for (rank, outcome) in outcomes {
            match outcome {
                Ok(case) => cases.push(case),
                Err(cause) => skipped.push(Skipped::variable(&targets[rank].wanted, cause)),
            }
        }
        let have_all_failed = cases.is_empty() && !targets.is_empty();
        if have_all_failed && let Some(last) = skipped.last() {
            return Err(last.error());
        }
        Ok(Self { cases, lines, skipped, ranking_compiles })
    }

    pub fn lines_at_stake(&self) -> u64 {
        self.cases.iter().filter_map(|case| case.target.lines_lost).sum()
    }

    /// The group that loses the most lines comes first.
    pub fn groups(&self) -> Vec<PassGroup<'_>> {
        let mut groups: Vec<PassGroup<'_>> = Vec::new();
        for case in &self.cases {
            for (pass, lines) in case.losses_by_pass() {
                // If it is not known where the program needs the variable, its lines are not counted, here or in the
                // total.
                let lines = if case.target.lines_lost.is_some() { lines } else { 0 };
                let is_alike = |group: &&mut PassGroup<'_>| {
                    group.pass == pass && (pass.is_some() || group.cases[0].blame.verdict() == case.blame.verdict())
                };
                match groups.iter_mut().find(is_alike) {
                    Some(group) => {
                        group.cases.push(case);
                        group.lines += lines;
                    }
                    None => groups.push(PassGroup { pass, cases: vec![case], lines }),
                }
            }
        }
        groups.sort_by_key(|group| std::cmp::Reverse(group.lines));
        groups
    }
}

impl Case {
    /// How many of the lines at stake each pass loses for good. The blamed pass comes first, even if it loses none.
    /// No line is counted twice. If no pass is blamed, all the lines are listed under `None`.
    pub fn losses_by_pass(&self) -> Vec<(Option<&str>, u64)> {
        let (Some(blamed), Some([before, after])) = (self.blame.pass(), self.blame.sides()) else {
            return vec![(None, self.target.lines_lost.unwrap_or(0))];
        };
        let mut falls = vec![(blamed, before.lines_lost_in(after))];
        for fall in self.blame.bisection().iter().flat_map(|bisection| &bisection.falls) {
            if let Some(pass) = fall.sole_pass()
                && fall.recovered_by.is_none()
            {
                falls.push((&pass.name, fall.lines_lost()));
            }
        }
        let mut uncounted: BTreeSet<u32> = self.blame.lines_at_stake.iter().copied().collect();
        // A diff can count fewer lines than the search does, since its old build may have lost some already.
        let mut room = self.target.lines_lost.unwrap_or(u64::MAX);
        let mut losses: Vec<(Option<&str>, u64)> = Vec::new();
        for (pass, lines) in falls {
            let mut newly_lost = 0;
            for line in &lines {
                if uncounted.remove(line) {
                    newly_lost += 1;
                }
            }
            let count = room.min(newly_lost);
            room -= count;
            match losses.iter_mut().find(|(known, _)| *known == Some(pass)) {
                Some((_, total)) => *total += count,
                None if count > 0 || pass == blamed => losses.push((Some(pass), count)),
                None => {}
            }
        }
        losses
    }

    fn of(unit: &TranslationUnit<'_>, target: &ChosenVariable, question: Question) -> Result<Self> {
        let subject = find_subject(unit, &target.wanted)?.map_err(|miss| miss.error)?;
        let blame = Blame::of(unit, subject, question)?;
        let switches = switches::try_on(unit, &blame)?;
        let object = unit.optimised_object().clone();
        let still_in_machine =
            object.and_then(|it| share_in_machine(&it, |function, variable| blame.subject.is(function, variable)));
        Ok(Self { target: target.clone(), source: unit.name().to_owned(), blame, switches, still_in_machine })
    }
}
