//! Blaming one of LLVM's passes, in clang, rustc, opt or llc.
//!
//! `search` chooses limits, and `bisector` tries them until each fall is one pass wide. This file gives the bisector a
//! real compiler, and chooses the fall to blame.

mod bisector;
mod search;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use self::bisector::{Bisector, Trials};
use super::fall::{Fall, Side};
use super::passes::{self, Pass};
use super::question::Question;
use super::reading::{Reading, SMALLEST_LOSS};
use super::records::{self, Death, IrChange};
use super::selection::{Rest, Selection};
use super::subject::Subject;
use super::unit::{Made, Unit};
use crate::compiler::{CompileCommand, Compiler};
use crate::error::{Error, Result};
use crate::model::Build;

/// The fall that is blamed.
pub struct Culprit {
    /// An index into the falls.
    pub fall: usize,
    pub commands: [String; 2],
    /// `None` for a pass that does not work on IR.
    pub change: Option<Result<IrChange>>,
    /// Where the records die, if they outlive the pass and were followed.
    pub death: Option<Result<Death>>,
}

/// rustc without its own optimisations, which run before LLVM's.
pub struct MirTrial {
    /// With no optional pass of LLVM's either.
    pub reading: Reading,
    pub brings_back: bool,
    pub command: String,
}

pub struct Bisection {
    /// With every pass that can be skipped left out, and with none.
    pub unoptimised: Reading,
    pub optimised: Reading,
    pub is_lost: bool,
    pub falls: Vec<Fall>,
    pub culprit: Option<Culprit>,
    /// The pass from which on the whole code generator was used, because without that the variable seems lost there.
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

pub fn investigate(unit: &Unit<'_>, subject: &Subject, question: Question, at_stake: &[u32]) -> Result<Bisection> {
    let (all, none) = (unit.optimised()?, unit.build_with(Selection::up_to(0))?);
    let (optimised, unoptimised) = (subject.read(all.succeeded()?), subject.read(none.succeeded()?));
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
        let shown = |side: &Side, stem| side.selection.shown(&unit.command, stem);
        Culprit { fall: index, commands: [shown(&fall.before, "before"), shown(&fall.after, "after")], change, death }
    });
    let is_lost_early = found.is_lost && culprit.is_none() && unit.command.compiler() == Compiler::Rustc;
    Ok(Bisection {
        without_mir: is_lost_early.then(|| MirTrial::run(unit, subject, question, &unoptimised)),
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
    fn command(unit: &Unit<'_>) -> CompileCommand {
        unit.command.with_unstable_option("mir-opt-level=0")
    }

    pub(super) fn build(unit: &Unit<'_>) -> Result<Arc<Made<Build>>> {
        unit.scratch.announce("Compiling without the MIR optimisations");
        unit.build_by(&Self::command(unit), &unit.command.for_llvm(&[&Selection::up_to(0).option()]))
    }

    fn run(unit: &Unit<'_>, subject: &Subject, question: Question, with_mir: &Reading) -> Result<Self> {
        let reading = subject.read(Self::build(unit)?.succeeded()?);
        let brings_back = match question.at {
            Some(line) => reading.has_at(line),
            None => reading.percent() - with_mir.percent() >= SMALLEST_LOSS.max((100.0 - with_mir.percent()) / 2.0),
        };
        Ok(Self { reading, brings_back, command: Selection::up_to(0).shown(&Self::command(unit), "without-mir") })
    }
}

/// The real compiler, as the bisector sees it.
struct Compiles<'a> {
    unit: &'a Unit<'a>,
    subject: &'a Subject,
    passes: &'a [Pass],
}

impl Compiles<'_> {
    fn side(&self, selection: Selection, made: &Made<Build>) -> Option<Side> {
        Some(Side { selection, reading: self.subject.read(made.product.as_ref().ok()?) })
    }
}

impl Trials for Compiles<'_> {
    fn up_to(&self, limit: u32) -> Selection {
        let is_whole_llc = passes::numbered(self.passes, limit).is_some_and(Pass::is_whole_llc);
        Selection { limit, rest: if is_whole_llc { Rest::BackEndOnIr } else { Rest::Nothing } }
    }

    fn compile(&self, selection: Selection) -> Result<Option<Side>> {
        let made = self.unit.build_with(selection)?;
        // Skipping passes can renumber the later ones.
        let is_as_meant =
            |also| made.log.passes.last().map(|it| &it.name) == passes::numbered(self.passes, also).map(|it| &it.name);
        Ok(self.side(selection, &made).filter(|_| !matches!(selection.rest, Rest::Pass(also) if !is_as_meant(also))))
    }

    fn compile_with_back_end(&self, limit: u32, likely_start: Option<u32>) -> Result<Option<Side>> {
        if self.unit.command.compiler() == Compiler::Opt {
            return self.compile(Selection { limit, rest: Rest::BackEndOnIr });
        }
        if let Some(start) = likely_start {
            let selection = Selection { limit, rest: Rest::BackEndFrom(start) };
            let made = self.unit.build_with(selection)?;
            if made.product.is_ok() && made.log.back_end_start == Some(start) {
                return Ok(self.side(selection, &made));
            }
        }
        // Skipping passes changes how many follow, so the code generator starts at another number for each limit.
        let Some(start) = self.unit.back_end_start(limit)? else { return Ok(None) };
        match self.compile(Selection { limit, rest: Rest::BackEndFrom(start) })? {
            None => self.compile(Selection { limit, rest: Rest::BackEndOnIr }),
            side => Ok(side),
        }
    }

    fn announce(&self, stage: &str) {
        self.unit.scratch.announce(format!("{} in {}: {stage}", self.subject.variable, self.subject.function));
    }
}
