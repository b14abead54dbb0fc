//! One wrong variable, and the search for what makes it so.

use super::search::{self, Step};
use super::trials::{Question, Trials};
use crate::blame::flag_search::{Goal, commands_without_and_with, enabled_flags, off};
use crate::blame::passes::Pass;
use crate::blame::question::Effort;
use crate::blame::records::{self, IrChange};
use crate::blame::subject::{Subject, VariableQuery};
use crate::blame::switches::switches;
use crate::blame::unit::TranslationUnit;
use crate::error::{Error, Result};
use crate::model::Cause;
use crate::verify::{SavedFinding, Shape, Sighting, Verdict};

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

pub(super) fn query_for(finding: &SavedFinding) -> VariableQuery {
    let (function, variable) = (finding.function.clone(), finding.variable.clone());
    VariableQuery { function, variable, line: Some(finding.declared_line).filter(|&line| line > 0), ordinal: None }
}

pub(super) fn subject_of(unit: &TranslationUnit<'_>, finding: &SavedFinding) -> Result<Subject> {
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
    /// The location's shape where it first goes wrong, since later passes may rewrite it. None where it tells nothing.
    pub fn shape(&self) -> Option<Shape> {
        match &self.origin {
            Origin::Pass(found) => found.sides[1].sighting.as_ref().map(|sighting| sighting.shape),
            Origin::Flag(_) | Origin::CodeGenerator => Some(self.finding.shape),
            _ => None,
        }
    }

    pub(super) fn has_same_cause(&self, other: &Self) -> bool {
        self.shape() == other.shape()
            && self.origin.key() == other.origin.key()
            && self.origin.pass() == other.origin.pass()
            && self.origin.is_indirect() == other.origin.is_indirect()
            && self.origin.audit_cause() == other.origin.audit_cause()
    }

    pub(super) fn search(trials: &Trials<'_>, index: usize, effort: Effort) -> Result<Self> {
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
        change_at(pass, sides).is_some_and(|change| change.changes_values && !change.promotes())
    };
    let search = search::Search {
        passes: &all.log.passes,
        symbols: &symbols,
        trials: question,
        rewrites_records: &rewrites_records,
    };
    Ok(match search.run(as_is)? {
        search::Answer::Pass(pass, sides) => {
            let [before, after] = &*sides;
            let commands =
                [before.selection.shown(&unit.command, "before"), after.selection.shown(&unit.command, "after")];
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
            let commands = commands_without_and_with(unit, &best.name);
            Origin::Flag(FlagAtFault { flag: off(&best.name), without: best.measurement, commands }.into())
        }
        (None, Some(all_off)) if score(&all_off) >= NOT_WRONG => Origin::SeveralFlags,
        (None, Some(_)) => Origin::Unskippable,
        (None, None) => Origin::Undecided,
    })
}
