//! The user's program as blame can build it: the compiles of its files, and the command that links them.
//!
//! A *finding* is a wrong value that `verify` has reported. This file finds the translation unit to rebuild for each.

use crate::blame::unit::TranslationUnit;
use crate::compiler::{CompileCommand, Compiler, Linker, ScratchFolder};
use crate::error::{Error, Result};
use crate::verify::{Rerun, SavedFinding};

pub struct Project<'w> {
    pub scratch: &'w ScratchFolder,
    /// There is at least one.
    pub units: &'w [TranslationUnit<'w>],
    /// None for Rust, where the compile of the program's own crate links it.
    pub link: Option<CompileCommand>,
}

impl Project<'_> {
    pub(super) fn links_library(&self) -> bool {
        self.link.as_ref().is_some_and(CompileCommand::links_library)
    }

    /// Whether the unit is the Rust crate that is linked into the program which `verify` ran.
    fn is_program(unit: &TranslationUnit<'_>, rerun: &Rerun) -> bool {
        unit.command.makes_rust_program(&rerun.path(&rerun.modules[0].build))
    }

    /// The index of the unit whose code has the finding. A crate may be compiled twice, as a library and as its own
    /// tests, and then the program's crate is taken.
    pub fn unit_of(&self, finding: &SavedFinding, rerun: &Rerun) -> Result<usize> {
        let compiles_it = |&index: &usize| {
            let source = self.units[index].command.source_path().unwrap_or_default();
            let paths = [source.canonicalize().ok(), std::path::absolute(&source).ok()];
            !finding.unit.is_empty() && paths.iter().flatten().any(|path| path.ends_with(&finding.unit))
        };
        let candidates: Vec<usize> = (0..self.units.len()).filter(compiles_it).collect();
        let own = candidates.iter().find(|&&index| Self::is_program(&self.units[index], rerun));
        let missing = || Error::new(format_args!("its code is from {}, which no command here compiles", finding.unit));
        own.or(candidates.first()).copied().ok_or_else(missing)
    }

    /// As [`Self::unit_of`], but the finding also has to be in the executable or shared library that the link command
    /// makes.
    pub(super) fn unit_to_rebuild(&self, finding: &SavedFinding, rerun: &Rerun) -> Result<usize> {
        let is_in_program = finding.module == rerun.modules[0].build;
        let links_program = !self.links_library();
        if is_in_program != links_program {
            return Err(Error::new(format_args!("it is in {}; give the command that links that", finding.module)));
        }
        self.unit_of(finding, rerun)
    }

    pub(super) fn linker(&self, rerun: &Rerun) -> Result<Linker> {
        if let Some(link) = &self.link {
            let commands: Vec<&CompileCommand> = self.units.iter().map(|unit| &unit.command).collect();
            return Linker::of_driver(self.scratch, link, &commands);
        }
        match self.units.iter().find(|unit| Self::is_program(unit, rerun)) {
            Some(program) => Linker::of_rustc(self.scratch, &program.command),
            None if self.units[0].command.compiler() == Compiler::Rustc => Err(Error::in_file(
                &rerun.modules[0].build,
                "is not among the programs that the command builds; for a test binary, add --tests to `cargo build`",
            )),
            None => Err(Error::new("a wrong value needs a run, so give the command that links the program after `--`")),
        }
    }
}
