//! From the wrong values that `verify` has found to the compiler bugs behind them.
//!
//! Where the audit, which checks locations against the machine code without running it, explains a value, that is its
//! cause, and nothing is built. For any other, the file concerned is compiled with fewer passes, and the program is
//! linked and run. The question is always whether this variable is wrong at this line. It may be wrong at other lines
//! for other reasons, which would lead a search astray.

mod case;
mod program;
pub mod reproduce;
mod search;
mod shortcut;
mod trials;

use std::collections::BTreeMap;

use rayon::prelude::*;

use self::case::query_for;
pub use self::case::{Case, Diagnosis, SwitchOutcome};
pub use self::program::Project;
use self::trials::UnitTrials;
use super::question::Effort;
use super::top::Skipped;
use crate::error::{Error, Result};
use crate::interrupt;
use crate::load::Loader;
use crate::verify::{SavedFinding, SavedResult, TrialJudge};

/// The variables that seem to be wrong for one reason.
pub struct Bug {
    /// There is at least one. All have the same kind of diagnosis.
    pub cases: Vec<Case>,
}

pub struct WrongValues {
    /// The one with the most variables first. Those without a cause come last.
    pub bugs: Vec<Bug>,
    pub skipped: Vec<Skipped>,
    pub programs_run: u64,
}

impl WrongValues {
    /// Searches for at most `most_searches` variables. After Ctrl-C it has those that were finished.
    pub fn blame(
        project: &Project<'_>,
        result: &SavedResult,
        loader: Loader,
        most_searches: usize,
        effort: Effort,
    ) -> Result<Self> {
        let (mut cases, mut skipped) = (Vec::new(), Vec::new());
        let mut by_unit: BTreeMap<usize, Vec<&SavedFinding>> = BTreeMap::new();
        let mut searches = 0;
        for finding in result.new_wrong_findings() {
            if let Some(cause) = finding.cause().filter(|cause| cause.shows_junk()) {
                cases.push(Case { finding: finding.clone(), diagnosis: Diagnosis::Audit(cause), switches: Vec::new() });
                continue;
            }
            match project.unit_to_rebuild(finding, &result.rerun) {
                Ok(unit) if searches < most_searches => {
                    by_unit.entry(unit).or_default().push(finding);
                    searches += 1;
                }
                Ok(_) => skipped.push(Skipped::variable(&query_for(finding), Error::new("it is past --top"))),
                Err(cause) => skipped.push(Skipped::variable(&query_for(finding), cause)),
            }
        }
        let (outcomes, programs_run) = search_all(project, result, loader, &by_unit, effort)?;
        for (finding, outcome) in by_unit.values().flatten().zip(outcomes) {
            match outcome {
                Ok(case) => cases.push(case),
                Err(cause) => skipped.push(Skipped::variable(&query_for(finding), cause)),
            }
        }
        if let Some(first) = skipped.first()
            && cases.is_empty()
        {
            return Err(first.error());
        }
        Ok(Self { bugs: into_bugs(cases), skipped, programs_run })
    }

    pub fn cases(&self) -> impl Iterator<Item = &Case> {
        self.bugs.iter().flat_map(|bug| &bug.cases)
    }
}

/// Returns an outcome for each finding, in order, and the number of trial programs.
fn search_all(
    project: &Project<'_>,
    result: &SavedResult,
    loader: Loader,
    by_unit: &BTreeMap<usize, Vec<&SavedFinding>>,
    effort: Effort,
) -> Result<(Vec<Result<Case>>, u64)> {
    let findings: Vec<&SavedFinding> = by_unit.values().flatten().copied().collect();
    if findings.is_empty() {
        return Ok((Vec::new(), 0));
    }
    project.scratch.announce("Running the reference");
    let prepared =
        TrialJudge::new(&result.rerun, &findings, loader).and_then(|judge| Ok((judge, project.linker(&result.rerun)?)));
    let (judge, linker) = match prepared {
        Ok(prepared) => prepared,
        // After Ctrl-C there is still a report, with the causes that the audit has found.
        Err(cause) if interrupt::is_pending() => {
            let all_interrupted = findings.iter().map(|_| Err(cause.clone())).collect();
            return Ok((all_interrupted, 0));
        }
        Err(cause) => return Err(cause),
    };
    let mut all_trials = Vec::new();
    for (&unit, findings) in by_unit {
        all_trials.push(UnitTrials::new(&project.units[unit], &linker, &judge, findings, project.links_library()));
    }
    // The variables of one file are searched one after another, so that each reuses the trials of those before it.
    let in_turn = |trials: &UnitTrials<'_>| -> Vec<Result<Case>> {
        (0..trials.findings.len()).map(|index| Case::search(trials, index, effort)).collect()
    };
    let outcomes = all_trials.par_iter().with_max_len(1).flat_map_iter(in_turn).collect();
    Ok((outcomes, all_trials.iter().map(UnitTrials::count).sum()))
}

fn into_bugs(cases: Vec<Case>) -> Vec<Bug> {
    let mut bugs: Vec<Bug> = Vec::new();
    for case in cases {
        match bugs.iter_mut().find(|bug| bug.cases[0].has_same_cause(&case)) {
            Some(bug) => bug.cases.push(case),
            None => bugs.push(Bug { cases: vec![case] }),
        }
    }
    bugs.sort_by_key(|bug| std::cmp::Reverse((bug.cases[0].diagnosis.is_known(), bug.cases.len())));
    bugs
}
