//! From the wrong values that `verify` has found to the compiler bugs behind them.
//!
//! Where the audit of the machine code explains a value, that is its cause, and nothing is built. For any other, the
//! file concerned is compiled with fewer passes, and the program is linked and run. The question is always whether this
//! variable is wrong at this line. It may be wrong at other lines for other reasons, which would lead a search astray.

mod program;
pub mod reproduce;
mod search;
mod shortcut;
mod trials;

use std::collections::BTreeMap;

use rayon::prelude::*;

pub use self::program::Project;
pub use self::search::Step;
use self::trials::{Question, Trials};
use super::flag_search::{Goal, enabled_flags, off};
use super::passes::Pass;
use super::question::Effort;
use super::records::{self, IrChange};
use super::subject::{Subject, VariableQuery};
use super::switches::switches;
use super::top::Skipped;
use super::unit::TranslationUnit;
use crate::compiler::Product;
use crate::error::{Error, Result};
use crate::interrupt;
use crate::load::Loader;
use crate::model::Cause;
use crate::verify::{Judge, SavedFinding, SavedResult, Shape, Sighting, Verdict};

/// What makes a variable wrong.
pub enum Origin {
    Audit(Cause),
    Pass(Box<PassAtFault>),
    Flag(Box<FlagAtFault>),
    /// It is wrong as soon as it has left its stack slot. The pass that takes it out only hands its value to the code
    /// generator, in which some step that cannot be skipped is at fault.
    CodeGenerator,
    /// No single flag of GCC's mends it, but turning all off does.
    SeveralFlags,
    /// It is wrong with every optional pass or flag off.
    Unskippable,
    /// The compiler or the program fails where the answer lies.
    Undecided,
    /// The program that the command builds does not show the wrong value.
    NotReproduced,
}

pub struct PassAtFault {
    pub pass: Pass,
    /// The compiles just before the pass and just after it.
    pub sides: [Step; 2],
    /// Lines for a shell that make those two objects.
    pub commands: [String; 2],
    /// None for a pass that does not work on IR, or if the IR cannot be read.
    pub change: Option<IrChange>,
}

pub struct FlagAtFault {
    /// Such as `-fno-ivopts`.
    pub flag: String,
    /// What a debugger shows with that flag.
    pub without: Option<Sighting>,
    pub commands: [String; 2],
}

/// What one of the compiler's debug-info switches does for a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SwitchOutcome {
    Right,
    NotShown,
    Stale,
    Wrong,
    /// The compiler or the program fails with it.
    NotMeasured,
}

pub struct Case {
    pub finding: SavedFinding,
    pub origin: Origin,
    pub switches: Vec<(&'static str, SwitchOutcome)>,
}

/// The variables that seem to be wrong for one reason.
pub struct Bug {
    /// There is at least one. All have the same kind of origin.
    pub cases: Vec<Case>,
}

pub struct WrongValues {
    /// The one with the most variables first. Those without a cause come last.
    pub bugs: Vec<Bug>,
    pub skipped: Vec<Skipped>,
    pub programs_run: u64,
}

fn query_for(finding: &SavedFinding) -> VariableQuery {
    let (function, variable) = (finding.function.clone(), finding.variable.clone());
    VariableQuery { function, variable, line: Some(finding.declared_line).filter(|&line| line > 0), ordinal: None }
}

fn subject_of(unit: &TranslationUnit<'_>, finding: &SavedFinding) -> Result<Subject> {
    Subject::find(&query_for(finding), None, unit.optimised()?.succeeded()?).map_err(|miss| miss.error)
}

impl Origin {
    /// Its name in JSON.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Audit(_) => "audit",
            Self::Pass(_) => "one_pass",
            Self::Flag(_) => "one_flag",
            Self::CodeGenerator => "code_generator",
            Self::SeveralFlags => "several_flags",
            Self::Unskippable => "unskippable",
            Self::Undecided => "undecided",
            Self::NotReproduced => "not_reproduced",
        }
    }

    pub fn is_known(&self) -> bool {
        matches!(self, Self::Audit(_) | Self::Pass(_) | Self::Flag(_) | Self::CodeGenerator)
    }

    /// The pass, or the flag that mends the variable.
    pub fn pass(&self) -> Option<&str> {
        match self {
            Self::Pass(found) => Some(&found.pass.name),
            Self::Flag(found) => Some(&found.flag),
            _ => None,
        }
    }

    pub fn audit_cause(&self) -> Option<Cause> {
        if let Self::Audit(cause) = self { Some(*cause) } else { None }
    }
}

impl Case {
    /// The location's shape where it first goes wrong, since later passes may rewrite it. None where it tells nothing.
    pub fn shape(&self) -> Option<Shape> {
        match &self.origin {
            Origin::Pass(found) => found.sides[1].sighting.as_ref().map(|sighting| sighting.shape),
            Origin::Flag(_) | Origin::CodeGenerator => Some(self.finding.shape),
            _ => None,
        }
    }

    fn has_same_cause(&self, other: &Self) -> bool {
        let (own, others) = (&self.origin, &other.origin);
        (own.key(), own.pass(), own.audit_cause(), self.shape())
            == (others.key(), others.pass(), others.audit_cause(), other.shape())
    }

    fn search(trials: &Trials<'_>, index: usize, effort: Effort) -> Result<Self> {
        let question = trials.question(index);
        let finding = question.finding().clone();
        let as_is = question.with_arguments(&[])?.map_err(|cause| Error::in_file("the rebuilt program", cause))?;
        let Some(sighting) = as_is.filter(|sighting| sighting.verdict == Verdict::Wrong) else {
            return Ok(Self { finding, origin: Origin::NotReproduced, switches: Vec::new() });
        };
        let origin = if trials.unit.is_gcc() { by_flags(&question, effort)? } else { by_passes(&question, sighting)? };
        let mut outcomes = Vec::new();
        for (name, arguments) in switches(trials.unit)? {
            let outcome = match question.with_arguments(&arguments)?.map(|seen| seen.map(|it| it.verdict)) {
                Err(_) => SwitchOutcome::NotMeasured,
                Ok(None) => SwitchOutcome::NotShown,
                Ok(Some(Verdict::Wrong)) => SwitchOutcome::Wrong,
                Ok(Some(Verdict::Stale)) => SwitchOutcome::Stale,
                Ok(Some(_)) => SwitchOutcome::Right,
            };
            outcomes.push((name, outcome));
        }
        Ok(Self { finding, origin, switches: outcomes })
    }
}

/// `as_is` is what the user's own compile shows.
fn by_passes(question: &Question<'_>, as_is: Sighting) -> Result<Origin> {
    let (unit, finding) = (question.unit(), question.finding());
    let (all, subject) = (unit.optimised()?, subject_of(unit, finding)?);
    let symbols = [&subject.symbols[..], std::slice::from_ref(&as_is.symbol)].concat();
    let change_at = |pass: &Pass, sides: &[Step; 2]| {
        records::change_at(unit, &subject, pass, sides.each_ref().map(|side| side.selection))?.ok()
    };
    let rewrites_records = |pass: &Pass, sides: &[Step; 2]| {
        let is_wrong_in_ir = || {
            let [before, after] = sides.each_ref().map(|side| records::ir_text(unit, side.selection, pass.stage).ok());
            reproduce::wrong_record(&before?, &after?, &subject).ok()?
        };
        change_at(pass, sides).is_some_and(|change| change.rewrites_values() || is_wrong_in_ir().is_some())
    };
    let search = search::Search {
        passes: &all.log.passes,
        symbols: &symbols,
        trials: question,
        rewrites_records: &rewrites_records,
    };
    Ok(match search.run(as_is)? {
        search::Answer::Pass(pass, sides) => {
            let commands = [0, 1].map(|side| sides[side].selection.shown(&unit.command, ["before", "after"][side]));
            let change = change_at(&pass, &sides);
            let is_plain = sides[1].sighting.as_ref().is_some_and(|sighting| !sighting.shape.is_expression());
            if is_plain && change.as_ref().is_some_and(IrChange::promotes) {
                return Ok(Origin::CodeGenerator);
            }
            Origin::Pass(PassAtFault { pass, sides: *sides, commands, change }.into())
        }
        search::Answer::Unskippable => Origin::Unskippable,
        search::Answer::Undecided => Origin::Undecided,
    })
}

fn by_flags(question: &Question<'_>, effort: Effort) -> Result<Origin> {
    const NOT_WRONG: f64 = 50.0;
    // A flag that leaves the right value says more than one that only takes the wrong one away.
    let score = &|seen: &Option<Sighting>| match seen.as_ref().map(|sighting| sighting.verdict) {
        Some(Verdict::Wrong) => 0.0,
        Some(Verdict::Right) => 100.0,
        _ => NOT_WRONG,
    };
    let without = |names: &[String]| {
        let flags: Vec<String> = names.iter().map(|name| off(name)).collect();
        Ok(question.with_arguments(&flags)?.ok())
    };
    let unit = question.unit();
    let goal = Goal { score, as_is: 0.0, threshold: NOT_WRONG, compiles_for_others: 0 };
    let found = goal.search(&enabled_flags(unit)?, effort, &without)?;
    Ok(match (found.helpful.into_iter().next(), found.without_any) {
        (Some(best), _) => {
            let flag = off(&best.name);
            let shown = |extra: &[String], object| unit.command.shown(extra, Product::Object, object);
            let commands = [shown(std::slice::from_ref(&flag), "before.o"), shown(&[], "after.o")];
            Origin::Flag(FlagAtFault { flag, without: best.measurement, commands }.into())
        }
        (None, Some(all_off)) if score(&all_off) >= NOT_WRONG => Origin::SeveralFlags,
        (None, Some(_)) => Origin::Unskippable,
        (None, None) => Origin::Undecided,
    })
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
        for finding in result.rows.iter().filter(|row| row.is_wrong() && !row.accepted && !row.known) {
            if let Some(cause) = finding.cause().filter(|cause| cause.shows_junk()) {
                cases.push(Case { finding: finding.clone(), origin: Origin::Audit(cause), switches: Vec::new() });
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
        Judge::new(&result.rerun, &findings, loader).and_then(|judge| Ok((judge, project.linker(&result.rerun)?)));
    let (judge, linker) = match prepared {
        Err(cause) if interrupt::is_pending() => return Ok((findings.iter().map(|_| Err(cause.clone())).collect(), 0)),
        prepared => prepared?,
    };
    let all_trials: Vec<Trials<'_>> = by_unit
        .iter()
        .map(|(&unit, findings)| Trials::new(&project.units[unit], &linker, &judge, findings, project.links_library()))
        .collect();
    // The variables of one file are searched one after another, so that each reuses the trials of those before it.
    let in_turn = |trials: &Trials<'_>| -> Vec<Result<Case>> {
        (0..trials.findings.len()).map(|index| Case::search(trials, index, effort)).collect()
    };
    let outcomes = all_trials.par_iter().with_max_len(1).flat_map_iter(in_turn).collect();
    Ok((outcomes, all_trials.iter().map(Trials::count).sum()))
}

fn into_bugs(cases: Vec<Case>) -> Vec<Bug> {
    let mut bugs: Vec<Bug> = Vec::new();
    for case in cases {
        match bugs.iter_mut().find(|bug| bug.cases[0].has_same_cause(&case)) {
            Some(bug) => bug.cases.push(case),
            None => bugs.push(Bug { cases: vec![case] }),
        }
    }
    bugs.sort_by_key(|bug| std::cmp::Reverse((bug.cases[0].origin.is_known(), bug.cases.len())));
    bugs
}
