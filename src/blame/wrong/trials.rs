//! Building the program with one file compiled in another way, and running it.
//!
//! A run answers for all the findings in that file, so each variant is built and run once, whichever of them asks.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::search::{self, Step};
use crate::blame::selection::{PastLimit, Selection};
use crate::blame::unit::{IR_DOES_NOT_COMPILE, TranslationUnit};
use crate::compiler::{Compiler, Linker, Product};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::verify::{Judge, SavedFinding, Sighting, TrialFile};

/// What a trial shows for each finding, or why it could not be built or run. In a search, that is an answer like any
/// other.
type Sightings = Result<Vec<Option<Sighting>>>;

pub struct Trials<'t> {
    pub unit: &'t TranslationUnit<'t>,
    pub findings: &'t [&'t SavedFinding],
    linker: &'t Linker,
    judge: &'t Judge,
    links_library: bool,
    /// By a description of the variant.
    known: Mutex<BTreeMap<String, Sightings>>,
}

/// The trials, as they concern one finding.
pub struct Question<'t> {
    trials: &'t Trials<'t>,
    index: usize,
}

impl<'t> Trials<'t> {
    pub fn new(
        unit: &'t TranslationUnit<'t>,
        linker: &'t Linker,
        judge: &'t Judge,
        findings: &'t [&'t SavedFinding],
        links_library: bool,
    ) -> Self {
        Self { unit, findings, linker, judge, links_library, known: Mutex::default() }
    }

    pub fn question(&self, index: usize) -> Question<'_> {
        Question { trials: self, index }
    }

    pub fn count(&self) -> u64 {
        self.known().len() as u64
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<String, Sightings>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn link_and_run(&self, object: &Path) -> Sightings {
        let linked = self.linker.link(self.unit.scratch, &self.unit.command, object)?.succeeded()?;
        let path = &linked.output;
        let file = if self.links_library { TrialFile::Library(path) } else { TrialFile::Program(path) };
        self.judge.look(file, self.findings)
    }
}

impl Question<'_> {
    pub fn unit(&self) -> &TranslationUnit<'_> {
        self.trials.unit
    }

    pub fn finding(&self) -> &SavedFinding {
        self.trials.findings[self.index]
    }

    /// What this variant of the file shows for the variable. `run` builds and runs it, unless that was done before.
    /// The outer error ends the search. The inner one is the trial's own failure.
    fn ask(&self, variant: String, run: impl FnOnce() -> Sightings) -> Result<Result<Option<Sighting>>> {
        let known = self.trials.known().get(&variant).cloned();
        let sightings = known.unwrap_or_else(|| {
            let (SavedFinding { variable, function, .. }, unit) = (self.finding(), self.unit());
            unit.scratch.announce(format!("{variable} in {function}: rebuilding {}", unit.name()));
            run()
        });
        interrupt::check().map_err(Error::new)?;
        self.trials.known().insert(variant, sightings.clone());
        Ok(sightings.map(|mut all| all.swap_remove(self.index)))
    }

    /// With these arguments added to the file's command.
    pub fn with_arguments(&self, extra: &[String]) -> Result<Result<Option<Sighting>>> {
        let unit = self.unit();
        self.ask(format!("{extra:?}"), || {
            if extra.is_empty()
                && let Some(object) = self.trials.linker.compiled_object(&unit.command)
            {
                return self.trials.link_and_run(object);
            }
            let compiled = unit.scratch.compile(&unit.command, extra, Product::Object)?.succeeded()?;
            self.trials.link_and_run(&compiled.output)
        })
    }

    /// Returns None if the compiler or the program fails.
    fn with_selection(&self, selection: Selection) -> Result<Option<Step>> {
        let outcome = self.ask(format!("{selection:?}"), || {
            let compiled = self.unit().compile_with(selection)?.ok_or_else(|| Error::new(IR_DOES_NOT_COMPILE))?;
            let compiled = compiled.succeeded()?;
            self.trials.link_and_run(&compiled.output)
        })?;
        Ok(outcome.ok().map(|sighting| Step { selection, sighting }))
    }
}

impl search::Trials for Question<'_> {
    fn up_to(&self, limit: u32) -> Result<Option<Step>> {
        self.with_selection(Selection::up_to(limit))
    }

    fn with_back_end(&self, limit: u32) -> Result<Option<Step>> {
        let rest = if self.unit().command.compiler() == Compiler::Clang {
            PastLimit::BackEndOnIr
        } else {
            let Some(start) = self.unit().back_end_start(limit)? else { return Ok(None) };
            PastLimit::BackEndFrom(start)
        };
        self.with_selection(Selection { limit, rest })
    }
}
