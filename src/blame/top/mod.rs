//! Blaming the worst variables of a project.
//!
//! `ranking` or `listed` chooses them. Each is then blamed exactly as it would be alone, and since a unit keeps its
//! builds, the variables of one file share their compiles.

mod listed;
mod ranking;
mod switches;
mod target;

use rayon::prelude::*;

pub use self::listed::DiffRows;
pub use self::ranking::rank;
pub use self::switches::{SwitchEffect, SwitchTrial};
pub use self::target::{Choice, ChosenVariable, Lines, Skipped};
use super::outcome::{Blame, find_subject};
use super::question::Question;
use super::unit::TranslationUnit;
use crate::error::Result;

pub struct Case {
    pub target: ChosenVariable,
    /// The source file in which it was blamed.
    pub source: String,
    pub blame: Blame,
    pub switches: Vec<SwitchTrial>,
}

pub struct Top {
    /// The worst first.
    pub cases: Vec<Case>,
    pub lines: Lines,
    pub skipped: Vec<Skipped>,
    /// How many compiles it took to choose the variables.
    pub ranking_compiles: u64,
}

/// The cases that have one cause.
pub struct PassGroup<'a> {
    pub cases: Vec<&'a Case>,
}

impl PassGroup<'_> {
    pub fn lines_at_stake(&self) -> u64 {
        self.cases.iter().filter_map(|case| case.target.lines_lost).sum()
    }
}

impl Top {
    pub fn blame(units: &[TranslationUnit<'_>], choice: Choice, question: Question) -> Result<Self> {
        let Choice { targets, lines, mut skipped } = choice;
        let ranking_compiles = units.first().map_or(0, |unit| unit.scratch.compiles());
        let mut by_unit: Vec<(usize, &ChosenVariable)> = targets.iter().enumerate().collect();
        by_unit.sort_by_key(|(_, target)| target.unit);
        // The variables of one unit are blamed one after another, so that each reuses the builds of those before it.
        let in_turn = |turns: &[(usize, &ChosenVariable)]| -> Vec<_> {
            turns.iter().map(|&(rank, target)| (rank, Case::of(&units[target.unit.0], target, question))).collect()
        };
        let turns: Vec<_> = by_unit.chunk_by(|(_, a), (_, b)| a.unit == b.unit).collect();
        let mut outcomes: Vec<_> = turns.into_par_iter().with_max_len(1).flat_map_iter(in_turn).collect();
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

    /// Groups the cases by their blamed pass, or by their verdict if they have none. The most lost lines come first.
    pub fn groups(&self) -> Vec<PassGroup<'_>> {
        let mut groups: Vec<PassGroup<'_>> = Vec::new();
        for case in &self.cases {
            let is_alike = |other: &Blame| {
                other.pass() == case.blame.pass() && (other.pass().is_some() || other.verdict() == case.blame.verdict())
            };
            match groups.iter_mut().find(|group| is_alike(&group.cases[0].blame)) {
                Some(group) => group.cases.push(case),
                None => groups.push(PassGroup { cases: vec![case] }),
            }
        }
        groups.sort_by_key(|group| std::cmp::Reverse(group.lines_at_stake()));
        groups
    }
}

impl Case {
    fn of(unit: &TranslationUnit<'_>, target: &ChosenVariable, question: Question) -> Result<Self> {
        let subject = find_subject(unit, &target.wanted)?.map_err(|miss| miss.error)?;
        let blame = Blame::of(unit, subject, question)?;
        let switches = switches::try_on(unit, &blame)?;
        Ok(Self { target: target.clone(), source: unit.name().to_owned(), blame, switches })
    }
}
