//! `dbgstats blame --from` with a result of `verify`.

use std::num::NonZeroUsize;

use rayon::prelude::*;

use super::Args;
use crate::blame::TranslationUnit;
use crate::blame::wrong::{Project, WrongValues};
use crate::cli::Outcome;
use crate::cli::config::Config;
use crate::cli::options::InputArgs;
use crate::compiler::{CompileCommand, Compiler, ScratchFolder};
use crate::error::{Error, Result};
use crate::interrupt;
use crate::verify::SavedResult;
use crate::view::blame::WrongValuesReport;

impl Args {
    /// After Ctrl-C, `ScratchFolder::with` ends the process as soon as this returns. So this writes the report itself.
    pub(super) fn blame_wrong_values(&self, scratch: &ScratchFolder, result: &SavedResult) -> Result<Outcome> {
        if self.threshold.is_some() {
            return Err(Error::new("--threshold is for lost variables, not for wrong values"));
        }
        let (commands, unusable) = self.commands(scratch)?;
        let link = self.link_command(&commands[0])?;
        let inputs = result.rerun.files().chain(link.iter().flat_map(CompileCommand::paths)).collect();
        let output = self.check_outputs(&commands, inputs)?;
        let units: Vec<TranslationUnit<'_>> =
            commands.into_iter().map(|command| TranslationUnit::new(scratch, command)).collect();
        let project = Project { scratch, units: &units, link };

        let loader = InputArgs::default().loader(&Config::load(None)?)?;
        let most_searches = self.top.map_or(usize::MAX, NonZeroUsize::get);
        let mut found = WrongValues::blame(&project, result, loader, most_searches, self.question().effort)?;
        found.skipped.extend(unusable);
        let compiles = scratch.compiles();
        let mut reproducers = Vec::new();
        if let Some(folder) = &self.reduce.folder {
            let save = |(index, bug)| self.reduce.save_bug(&project, &result.rerun, bug, folder, index + 1);
            reproducers = found.bugs.par_iter().enumerate().with_max_len(1).map(save).collect::<Result<_>>()?;
        }
        let report = WrongValuesReport { found, compiles, reproducers };
        interrupt::finish(|| output.emit(&report))?;
        Ok(Outcome::Passed)
    }

    /// The command after `--`, if it is one of clang or gcc that links. `first` is the first of the compiles.
    fn link_command(&self, first: &CompileCommand) -> Result<Option<CompileCommand>> {
        let is_driver = matches!(first.compiler(), Compiler::Clang | Compiler::Gcc);
        let only_compiles = self.command.iter().any(|word| word == "-c" || word == "-S");
        if !is_driver || only_compiles || self.command.is_empty() {
            return Ok(None);
        }
        CompileCommand::new(self.command.clone(), None).map(Some)
    }
}
