//! A *case* is one variable for which `verify` has found a wrong value. This file searches for the pass or flag that
//! causes it. A *trial* compiles one file in another way, and then links and runs the program.

use super::search::{self, TrialRun};
use super::trials::{UnitTrials, VariableTrials};
use crate::blame::flag_search::{Goal, commands_without_and_with, enabled_flags, off};
use crate::blame::passes::Pass;
use crate::blame::question::Effort;
use crate::blame::records::{self, IrChange};
use crate::blame::selection::PassSelection;
use crate::blame::subject::{Subject, VariableQuery};
use crate::blame::switches::switches;
use crate::blame::unit::TranslationUnit;
use crate::error::{Error, Result};
use crate::model::Cause;
use crate::verify::{LocationShape, SavedFinding, ShownValue, Verdict};

/// What makes a variable wrong.
pub enum Diagnosis {
    /// The audit of the machine code explains it, so nothing had to be rebuilt.
    Audit(Cause),
    /// It is wrong after this pass of LLVM's, and not before it.
    Pass(Box<PassAtFault>),
    /// Turning off this flag of GCC's mends it.
    Flag(Box<FlagAtFault>),
    /// It is wrong as soon as a pass has promoted it from its stack slot. That pass is not at fault: it only hands the
    /// value to the code generator, where some step that cannot be skipped goes wrong.
    CodeGenerator,
    /// No single flag of GCC's mends it, but turning all off does.
    SeveralFlags,
    /// It is wrong with every optional pass or flag off.
    Unskippable,
    /// The compiler or the program fails in the very trials that would show the cause.
    Undecided,
    /// The program that the command builds does not show the wrong value.
    NotReproduced,
}

pub struct PassAtFault {
    pub pass: Pass,
    /// The compiles just before the pass and just after it.
    pub sides: [TrialRun; 2],
    /// Lines for a shell that make those two objects.
    pub commands: [String; 2],
    /// None for a pass that does not work on IR, or if the IR cannot be read.
    pub change: Option<IrChange>,
}

pub struct FlagAtFault {
    /// Such as `-fno-ivopts`.
    pub flag: String,
    /// What a debugger shows with that flag.
    pub without: Option<ShownValue>,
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
    pub diagnosis: Diagnosis,
    pub switches: Vec<(&'static str, SwitchOutcome)>,
}

pub(super) fn query_for(finding: &SavedFinding) -> VariableQuery {
    let (function, variable) = (finding.function.clone(), finding.variable.clone());
    VariableQuery { function, variable, line: Some(finding.declared_line).filter(|&line| line > 0), ordinal: None }
}

pub(super) fn subject_of(unit: &TranslationUnit<'_>, finding: &SavedFinding) -> Result<Subject> {
    Subject::find(&query_for(finding), None, unit.optimised()?.succeeded()?).map_err(|miss| miss.error)
}

impl Diagnosis {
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

    /// Whether the pass leaves the variable's records and their values as they were. It may then only reshape the
    /// code, so that a later step goes wrong.
    pub fn is_indirect(&self) -> bool {
        matches!(self, Self::Pass(found) if found.change.as_ref().is_some_and(|change| !change.changes_values))
    }

    pub fn audit_cause(&self) -> Option<Cause> {
        if let Self::Audit(cause) = self { Some(*cause) } else { None }
    }
}

impl Case {
    /// The shape of the location just after the pass at fault, since later passes may rewrite it. None for a diagnosis
    /// in which the shape plays no part.
    pub fn shape(&self) -> Option<LocationShape> {
        match &self.diagnosis {
            Diagnosis::Pass(found) => found.sides[1].shown_value.as_ref().map(|shown_value| shown_value.shape),
            Diagnosis::Flag(_) | Diagnosis::CodeGenerator => Some(self.finding.shape),
            _ => None,
        }
    }

    pub(super) fn has_same_cause(&self, other: &Self) -> bool {
        self.shape() == other.shape()
            && self.diagnosis.key() == other.diagnosis.key()
            && self.diagnosis.pass() == other.diagnosis.pass()
            && self.diagnosis.is_indirect() == other.diagnosis.is_indirect()
            && self.diagnosis.audit_cause() == other.diagnosis.audit_cause()
    }

    /// Searches for the cause of the unit's finding with this index, and then tries the debug-info switches on it.
    pub(super) fn search(trials: &UnitTrials<'_>, index: usize, effort: Effort) -> Result<Self> {
        let variable_trials = trials.for_variable(index);
        let finding = variable_trials.finding().clone();
        let as_is =
            variable_trials.with_arguments(&[])?.map_err(|cause| Error::in_file("the rebuilt program", cause))?;
        let Some(shown_value) = as_is.filter(|shown_value| shown_value.verdict == Verdict::Wrong) else {
            return Ok(Self { finding, diagnosis: Diagnosis::NotReproduced, switches: Vec::new() });
        };
        let diagnosis = if trials.unit.is_gcc() {
            by_flags(&variable_trials, effort)?
        } else {
            by_passes(&variable_trials, shown_value)?
        };
        let mut outcomes = Vec::new();
        for (name, arguments) in switches(trials.unit)? {
            let outcome = match variable_trials.with_arguments(&arguments)?.map(|seen| seen.map(|it| it.verdict)) {
                Err(_) => SwitchOutcome::NotMeasured,
                Ok(None) => SwitchOutcome::NotShown,
                Ok(Some(Verdict::Wrong)) => SwitchOutcome::Wrong,
                Ok(Some(Verdict::Stale)) => SwitchOutcome::Stale,
                Ok(Some(_)) => SwitchOutcome::Right,
            };
            outcomes.push((name, outcome));
        }
        Ok(Self { finding, diagnosis, switches: outcomes })
    }
}

/// `as_is` is what the user's own compile shows.
fn by_passes(variable_trials: &VariableTrials<'_>, as_is: ShownValue) -> Result<Diagnosis> {
    let (unit, finding) = (variable_trials.unit(), variable_trials.finding());
    let (all, subject) = (unit.optimised()?, subject_of(unit, finding)?);
    let symbols = [&subject.symbols[..], std::slice::from_ref(&as_is.symbol)].concat();
    let change_at = |pass: &Pass, sides: &[TrialRun; 2]| {
        records::change_at(unit, &subject, pass, sides.each_ref().map(|side| side.selection))?.ok()
    };
    let rewrites_records = |pass: &Pass, sides: &[TrialRun; 2]| {
        change_at(pass, sides).is_some_and(|change| change.changes_values && !change.promotes())
    };
    let search = search::Search {
        passes: &all.log.passes,
        symbols: &symbols,
        trials: variable_trials,
        rewrites_records: &rewrites_records,
    };
    Ok(match search.run(as_is)? {
        search::Answer::Pass(pass, sides) => {
            let commands = PassSelection::commands_for(sides.each_ref().map(|side| side.selection), &unit.command);
            let change = change_at(&pass, &sides);
            let is_plain = sides[1].shown_value.as_ref().is_some_and(|shown_value| !shown_value.shape.is_expression());
            if is_plain && change.as_ref().is_some_and(IrChange::promotes) {
                return Ok(Diagnosis::CodeGenerator);
            }
            Diagnosis::Pass(PassAtFault { pass, sides: *sides, commands, change }.into())
        }
        search::Answer::Unskippable => Diagnosis::Unskippable,
        search::Answer::Undecided => Diagnosis::Undecided,
    })
}

fn by_flags(variable_trials: &VariableTrials<'_>, effort: Effort) -> Result<Diagnosis> {
    const NOT_WRONG: f64 = 50.0;
    // A flag that leaves the right value says more than one that only takes the wrong one away.
    let score = &|seen: &Option<ShownValue>| match seen.as_ref().map(|shown_value| shown_value.verdict) {
        Some(Verdict::Wrong) => 0.0,
        Some(Verdict::Right) => 100.0,
        _ => NOT_WRONG,
    };
    let without = |names: &[String]| {
        let flags: Vec<String> = names.iter().map(|name| off(name)).collect();
        Ok(variable_trials.with_arguments(&flags)?.ok())
    };
    let unit = variable_trials.unit();
    let goal = Goal { score, as_is: 0.0, threshold: NOT_WRONG, compiles_for_others: 0 };
    let found = goal.search(&enabled_flags(unit)?, effort, &without)?;
    if let Some(best) = found.helpful.into_iter().next() {
        let commands = commands_without_and_with(unit, &best.name);
        return Ok(Diagnosis::Flag(FlagAtFault { flag: off(&best.name), without: best.measurement, commands }.into()));
    }
    Ok(match found.without_any {
        Some(all_off) if score(&all_off) >= NOT_WRONG => Diagnosis::SeveralFlags,
        Some(_) => Diagnosis::Unskippable,
        None => Diagnosis::Undecided,
    })
}
