//! Blaming one of LLVM's passes, in clang, rustc, opt or llc.
//!
//! `search` chooses values of `-opt-bisect-limit`, called *limits*. `bisector` tries them until each *fall*, which is a
//! drop in the variable's coverage, is narrowed to one pass. This file gives the bisector a real compiler, and gathers
//! what is known about the fall that it blames.

mod bisector;
mod search;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::bisector::{Bisector, TrialCompiler};
use super::fall::{Fall, Trial};
use super::measurement::Measurement;
use super::passes::{self, Pass};
use super::question::Question;
use super::records::{self, Death, IrChange};
use super::selection::{PassSelection, PastLimit};
use super::subject::Subject;
use super::unit::{Compiled, TranslationUnit};
use crate::compiler::{CompileCommand, Compiler};
use crate::error::{Error, Result};
use crate::model::Build;

/// The fall that is blamed.
pub struct Culprit {
    /// An index into [`Bisection::falls`].
    pub fall: usize,
    /// The shell commands that make the objects before and after the fall.
    pub commands: [String; 2],
    /// `None` for a pass that does not work on IR.
    pub change: Option<Result<IrChange>>,
    /// Where the variable's debug records lose their value, if they outlive the pass and were followed.
    pub death: Option<Result<Death>>,
}

/// A compile without rustc's own MIR optimisations, which run before LLVM's.
pub struct MirTrial {
    /// Measured with LLVM's optional passes off too.
    pub measurement: Measurement,
    pub brings_back: bool,
    pub command: String,
}

/// What bisecting LLVM's passes has found for one variable.
pub struct Bisection {
    /// The variable with every optional pass skipped.
    pub unoptimised: Measurement,
    /// The variable with every pass run.
    pub optimised: Measurement,
    pub is_lost: bool,
    pub falls: Vec<Fall>,
    pub culprit: Option<Culprit>,
    /// The pass after which the variable only seems lost, because the code generator does not optimise past the limit.
    /// From there on, the search used the whole code generator.
    pub false_lead: Option<Pass>,
    pub pass_count: usize,
    /// Tried if the variable is lost before LLVM's first optional pass.
    pub without_mir: Option<Result<MirTrial>>,
}

impl Bisection {
    pub fn blamed(&self) -> Option<&Fall> {
        self.culprit.as_ref().map(|culprit| &self.falls[culprit.fall])
    }

    pub fn death(&self) -> Option<&Death> {
        self.culprit.as_ref()?.death.as_ref()?.as_ref().ok()
    }
}

pub fn investigate(
    unit: &TranslationUnit<'_>,
    subject: &Subject,
    question: Question,
    at_stake: &[u32],
) -> Result<Bisection> {
    let all = unit.optimised()?;
    let none = unit.build_with(PassSelection::up_to(0))?;
    let optimised = subject.read(all.succeeded()?);
    let unoptimised = subject.read(none.succeeded()?);
    let mut passes = all.log.passes.clone();
    if passes.is_empty() {
        return Err(Error::new("the compiler ran no pass that can be skipped; add -O2 or the like to the command"));
    }
    if unit.command.compiler() == Compiler::Opt {
        passes.push(Pass::whole_llc(all.log.last_number + 1));
    }
    let passes = &passes[..];
    let compiles = Compiles { unit, subject, passes };
    let found =
        Bisector::new(&compiles, passes, &subject.symbols, [&unoptimised, &optimised]).blame(question, at_stake)?;

    let culprit = found.blamed.map(|index| {
        let fall = &found.falls[index];
        let change = records::change_across(unit, subject, fall);
        let death = records::death_after(unit, subject, fall, change.as_ref());
        let commands = PassSelection::commands_for([fall.before.selection, fall.after.selection], &unit.command);
        Culprit { fall: index, commands, change, death }
    });
    // If it is lost and no pass of LLVM's is to blame, rustc's own optimisations may be.
    let is_lost_early = found.is_lost && culprit.is_none() && unit.command.compiler() == Compiler::Rustc;
    let without_mir = if is_lost_early { Some(MirTrial::run(unit, subject, question, &unoptimised)) } else { None };
    Ok(Bisection {
        without_mir,
        unoptimised,
        optimised,
        is_lost: found.is_lost,
        falls: found.falls,
        culprit,
        false_lead: found.false_lead.and_then(|limit| passes::numbered(passes, limit)).cloned(),
        pass_count: passes.len(),
    })
}

impl MirTrial {
    fn command(unit: &TranslationUnit<'_>) -> CompileCommand {
        unit.command.with_unstable_option("mir-opt-level=0")
    }

    pub(super) fn build(unit: &TranslationUnit<'_>) -> Result<Arc<Compiled<Build>>> {
        unit.scratch.announce("Compiling without the MIR optimisations");
        unit.build_by(&Self::command(unit), &unit.command.for_llvm(&[&PassSelection::up_to(0).option()]))
    }

    fn run(unit: &TranslationUnit<'_>, subject: &Subject, question: Question, with_mir: &Measurement) -> Result<Self> {
        let measurement = subject.read(Self::build(unit)?.succeeded()?);
        let brings_back = match question.at {
            Some(line) => measurement.has_at(line),
            None => measurement.regains_half_of_loss_in(with_mir),
        };
        Ok(Self {
            measurement,
            brings_back,
            command: PassSelection::up_to(0).shown(&Self::command(unit), "without-mir"),
        })
    }
}

/// The real compiler, as the bisector sees it.
struct Compiles<'a> {
    unit: &'a TranslationUnit<'a>,
    subject: &'a Subject,
    passes: &'a [Pass],
}

impl Compiles<'_> {
    /// None if the compile has failed.
    fn trial(&self, selection: PassSelection, compiled: &Compiled<Build>) -> Option<Trial> {
        Some(Trial { selection, measurement: self.subject.read(compiled.product.as_ref().ok()?) })
    }
}

impl TrialCompiler for Compiles<'_> {
    fn up_to(&self, limit: u32) -> PassSelection {
        let is_whole_llc = passes::numbered(self.passes, limit).is_some_and(Pass::is_whole_llc);
        PassSelection { limit, rest: if is_whole_llc { PastLimit::BackEndOnIr } else { PastLimit::Nothing } }
    }

    fn compile(&self, selection: PassSelection) -> Result<Option<Trial>> {
        let compiled = self.unit.build_with(selection)?;
        // Skipping passes can renumber the later ones, and then the extra pass is not the one that was meant.
        if let PastLimit::Pass(number) = selection.rest {
            let ran = compiled.log.passes.last().map(|pass| &pass.name);
            let meant = passes::numbered(self.passes, number).map(|pass| &pass.name);
            if ran != meant {
                return Ok(None);
            }
        }
        Ok(self.trial(selection, &compiled))
    }

    fn compile_with_back_end(&self, limit: u32, likely_start: Option<u32>) -> Result<Option<Trial>> {
        if self.unit.command.compiler() == Compiler::Opt {
            return self.compile(PassSelection { limit, rest: PastLimit::BackEndOnIr });
        }
        if let Some(start) = likely_start {
            let selection = PassSelection { limit, rest: PastLimit::BackEndFrom(start) };
            let compiled = self.unit.build_with(selection)?;
            if compiled.product.is_ok() && compiled.log.back_end_start == Some(start) {
                return Ok(self.trial(selection, &compiled));
            }
        }
        // Skipping passes changes how many follow, so the code generator starts at another number for each limit.
        let Some(start) = self.unit.back_end_start(limit)? else { return Ok(None) };
        if let Some(trial) = self.compile(PassSelection { limit, rest: PastLimit::BackEndFrom(start) })? {
            return Ok(Some(trial));
        }
        // That fails before LLVM 22. The only other way is to compile the IR in a second step.
        self.compile(PassSelection { limit, rest: PastLimit::BackEndOnIr })
    }

    fn announce(&self, stage: &str) {
        self.unit.scratch.announce(format!("{} in {}: {stage}", self.subject.variable, self.subject.function));
    }
}
