//! Finds what loses one variable, which is a pass for LLVM and a flag for GCC, and gives the result one form for both.

use super::gcc::{self, FlagTrial};
use super::llvm::{self, Bisection, MirTrial};
use super::measurement::Measurement;
use super::passes::PassStage;
use super::question::Question;
use super::selection::PassSelection;
use super::subject::{MatchLevel, NotFound, Subject, VariableQuery};
use super::unit::TranslationUnit;
use crate::compiler::Compiler;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// One pass of LLVM's is to blame, and no other makes coverage fall.
    OneDrop,
    /// One pass is blamed, but others make coverage fall too.
    SeveralDrops,
    /// Turning off one of GCC's flags brings the variable back.
    OneFlag,
    /// No single flag brings it back, but turning all off does.
    SeveralFlags,
    /// The variable is not lost.
    NoDrop,
    /// The variable is lost with every optional pass off, or at instruction selection.
    Unskippable,
    /// The compiler fails on the very compiles that would show what is to blame.
    Undecided,
}

pub enum Investigation {
    Passes(Box<Bisection>),
    Flags(Box<FlagTrial>),
}

pub struct Blame {
    pub subject: Subject,
    pub compiler: String,
    pub question: Question,
    /// The line that the user asked about, or else the result of [`Subject::lines_at_stake`].
    pub lines_at_stake: Vec<u32>,
    pub investigation: Investigation,
}

impl Blame {
    /// Blames the variable in the first of the translation units that has it, and returns that unit too.
    pub fn in_any<'u, 'w>(
        units: &'u [TranslationUnit<'w>],
        wanted: &VariableQuery,
        question: Question,
    ) -> Result<(Self, &'u TranslationUnit<'w>)> {
        let mut best: Option<NotFound> = None;
        for unit in units {
            let found = match find_subject(unit, wanted) {
                Ok(found) => found,
                Err(cause) if units.len() == 1 => return Err(cause),
                // One of several files may have no code, or may not compile alone.
                Err(cause) => Err(NotFound::unreadable(Error::in_file(unit.name(), cause))),
            };
            match found {
                Ok(subject) => return Ok((Self::of(unit, subject, question)?, unit)),
                Err(miss) if best.as_ref().is_none_or(|best| miss.match_level > best.match_level) => best = Some(miss),
                Err(_) => {}
            }
        }
        let miss = best.ok_or_else(|| Error::new("there is no file to compile"))?;
        if miss.match_level == MatchLevel::Nothing
            && let Some(package) = units[0].command.cargo_package()
        {
            return Err(Error::new(format_args!(
                "{}\nThat is the package {package}. For a function of a dependency, add -p NAME to Cargo's command.",
                miss.error
            )));
        }
        Err(miss.error)
    }

    pub(super) fn of(unit: &TranslationUnit<'_>, subject: Subject, question: Question) -> Result<Self> {
        let unoptimised = unit.unoptimised()?.product.as_ref().map(|build| subject.read(build)).unwrap_or_default();
        let optimised = subject.read(unit.optimised()?.succeeded()?);
        let lines_at_stake = match question.at {
            Some(line) => {
                subject.check_line(line, &unoptimised, &optimised)?;
                vec![line]
            }
            None => subject.lines_at_stake(&unoptimised, &optimised),
        };
        let investigation = if unit.is_gcc() {
            Investigation::Flags(gcc::search_flags(unit, &subject, question, &lines_at_stake)?.into())
        } else {
            Investigation::Passes(llvm::investigate(unit, &subject, question, &lines_at_stake)?.into())
        };
        Ok(Self { subject, compiler: unit.command.version().to_owned(), question, lines_at_stake, investigation })
    }

    pub fn verdict(&self) -> Verdict {
        match &self.investigation {
            Investigation::Passes(bisection) => match bisection.blamed().map(|fall| &fall.passes[..]) {
                Some([pass]) if pass.stage == PassStage::InstructionSelection => Verdict::Unskippable,
                Some([_]) if bisection.falls.len() > 1 => Verdict::SeveralDrops,
                Some([_]) => Verdict::OneDrop,
                Some(_) => Verdict::Undecided,
                None if bisection.is_lost => Verdict::Unskippable,
                None => Verdict::NoDrop,
            },
            Investigation::Flags(trial) if trial.threshold.is_none() => Verdict::NoDrop,
            Investigation::Flags(trial) if trial.culprit().is_some() => Verdict::OneFlag,
            Investigation::Flags(trial) => match &trial.without_any {
                Some(all_off) if trial.brings_back(all_off) => Verdict::SeveralFlags,
                Some(_) => Verdict::Unskippable,
                None => Verdict::Undecided,
            },
        }
    }

    pub fn bisection(&self) -> Option<&Bisection> {
        match &self.investigation {
            Investigation::Passes(bisection) => Some(bisection),
            Investigation::Flags(_) => None,
        }
    }

    /// The one pass that is blamed, or GCC's flag without its `-f`.
    pub fn pass(&self) -> Option<&str> {
        match &self.investigation {
            Investigation::Passes(bisection) => Some(&bisection.blamed()?.sole_pass()?.name),
            Investigation::Flags(trial) => Some(&trial.culprit()?.name),
        }
    }

    /// The variable's measurements without the blamed pass, and with it.
    pub fn sides(&self) -> Option<[&Measurement; 2]> {
        match &self.investigation {
            Investigation::Passes(bisection) => {
                bisection.blamed().map(|fall| [&fall.before.measurement, &fall.after.measurement])
            }
            Investigation::Flags(trial) => trial.culprit().map(|best| [&best.measurement, &trial.optimised]),
        }
    }

    /// Lines for a shell that make the object without the blamed pass, and the object with it.
    pub fn commands(&self) -> Option<&[String; 2]> {
        match &self.investigation {
            Investigation::Passes(bisection) => Some(&bisection.culprit.as_ref()?.commands),
            Investigation::Flags(trial) => trial.commands.as_ref(),
        }
    }

    /// The variable in the user's own compile.
    pub fn optimised(&self) -> &Measurement {
        match &self.investigation {
            Investigation::Passes(bisection) => &bisection.optimised,
            Investigation::Flags(trial) => &trial.optimised,
        }
    }
}

/// Finds the variable that the user named. It looks in a build with little optimisation too, since optimising removes
/// functions and variables. The outer error is a failure to compile the file. The inner one says that it has no such
/// variable.
pub(super) fn find_subject(unit: &TranslationUnit<'_>, wanted: &VariableQuery) -> Result<Result<Subject, NotFound>> {
    unit.scratch.announce(format!("Compiling {}", unit.name()));
    let baseline = || if unit.is_gcc() { unit.unoptimised() } else { unit.build_with(PassSelection::up_to(0)) };
    let (optimised, baseline) = rayon::join(|| unit.optimised(), baseline);
    let (optimised, baseline) = (optimised?, baseline?);
    let optimised = optimised.succeeded()?;
    let found = Subject::find(wanted, baseline.product.as_ref().ok(), optimised);
    if found.is_err() && unit.command.compiler() == Compiler::Rustc {
        // The MIR passes can remove a variable, or a function, before LLVM sees it.
        let without_mir = MirTrial::build(unit)?;
        return Ok(Subject::find(wanted, without_mir.product.as_ref().ok(), optimised).or(found));
    }
    Ok(found)
}
