//! A *trial* builds the program with one source file compiled in another way, and runs it. A *finding* is a wrong value
//! that `verify` has reported.
//!
//! A run answers for all the findings in that file, so each variant is built and run once, whichever of them asks.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::search::{self, TrialRun};
use crate::blame::selection::{PassSelection, PastLimit};
use crate::blame::unit::{IR_DOES_NOT_COMPILE, TranslationUnit};
use crate::compiler::{Compiler, Linker, Product};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::verify::{SavedFinding, ShownValue, TrialFile, TrialJudge};

/// What a trial shows for each finding, or why it could not be built or run. In a search, that is an answer like any
/// other.
type ShownValues = Result<Vec<Option<ShownValue>>>;

/// The trial builds of one source file.
pub struct UnitTrials<'t> {
    pub unit: &'t TranslationUnit<'t>,
    pub findings: &'t [&'t SavedFinding],
    linker: &'t Linker,
    judge: &'t TrialJudge,
    links_library: bool,
    /// The result of each trial so far, by a description of how the file was compiled.
    known: Mutex<BTreeMap<String, ShownValues>>,
}

/// The trials, as they concern one finding.
pub struct VariableTrials<'t> {
    trials: &'t UnitTrials<'t>,
    index: usize,
}

impl<'t> UnitTrials<'t> {
    pub fn new(
        unit: &'t TranslationUnit<'t>,
        linker: &'t Linker,
        judge: &'t TrialJudge,
        findings: &'t [&'t SavedFinding],
        links_library: bool,
    ) -> Self {
        Self { unit, findings, linker, judge, links_library, known: Mutex::default() }
    }

    /// The trials as they concern `findings[index]`.
    pub fn for_variable(&self, index: usize) -> VariableTrials<'_> {
        VariableTrials { trials: self, index }
    }

    pub fn count(&self) -> u64 {
        self.known().len() as u64
    }

    fn known(&self) -> MutexGuard<'_, BTreeMap<String, ShownValues>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn link_and_run(&self, object: &Path) -> ShownValues {
        let linked = self.linker.link(self.unit.scratch, &self.unit.command, object)?.succeeded()?;
        let path = &linked.output;
        let file = if self.links_library { TrialFile::Library(path) } else { TrialFile::Program(path) };
        self.judge.shown_values_in(file, self.findings)
    }
}

impl VariableTrials<'_> {
    pub fn unit(&self) -> &TranslationUnit<'_> {
        self.trials.unit
    }

    pub fn finding(&self) -> &SavedFinding {
        self.trials.findings[self.index]
    }

    /// What this variant of the file shows for the variable. `run` builds and runs it, unless that was done before.
    /// The outer error ends the search. The inner one is the trial's own failure.
    fn ask(&self, variant: String, run: impl FnOnce() -> ShownValues) -> Result<Result<Option<ShownValue>>> {
        let known = self.trials.known().get(&variant).cloned();
        let shown_values = known.unwrap_or_else(|| {
            let (SavedFinding { variable, function, .. }, unit) = (self.finding(), self.unit());
            unit.scratch.announce(format!("{variable} in {function}: rebuilding {}", unit.name()));
            run()
        });
        interrupt::check().map_err(Error::new)?;
        self.trials.known().insert(variant, shown_values.clone());
        Ok(shown_values.map(|mut all| all.swap_remove(self.index)))
    }

    /// Runs the trial that adds these arguments to the file's command.
    pub fn with_arguments(&self, extra: &[String]) -> Result<Result<Option<ShownValue>>> {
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
    fn with_selection(&self, selection: PassSelection) -> Result<Option<TrialRun>> {
        let outcome = self.ask(format!("{selection:?}"), || {
            let compiled = self.unit().compile_with(selection)?.ok_or_else(|| Error::new(IR_DOES_NOT_COMPILE))?;
            let compiled = compiled.succeeded()?;
            self.trials.link_and_run(&compiled.output)
        })?;
        Ok(outcome.ok().map(|shown_value| TrialRun { selection, shown_value }))
    }
}

impl search::TrialRunner for VariableTrials<'_> {
    fn up_to(&self, limit: u32) -> Result<Option<TrialRun>> {
        self.with_selection(PassSelection::up_to(limit))
    }

    fn with_back_end(&self, limit: u32) -> Result<Option<TrialRun>> {
        let rest = if self.unit().command.compiler() == Compiler::Clang {
            PastLimit::BackEndOnIr
        } else {
            let Some(start) = self.unit().back_end_start(limit)? else { return Ok(None) };
            PastLimit::BackEndFrom(start)
        };
        self.with_selection(PassSelection { limit, rest })
    }
}
