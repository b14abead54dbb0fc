//! Running the user's `opt` or `llc` on some IR.

use std::path::{Path, PathBuf};

use crate::compiler::{Run, ScratchFolder, on_ir, tool_for_producers};
use crate::error::{Error, Result};
use crate::ir::Source;

const MESSAGE_LINES: usize = 10;

#[derive(Clone, Copy)]
pub struct Tool<'t> {
    pub scratch: &'t ScratchFolder,
    /// `opt` or `llc`, which is also the name of the option that chooses the program.
    pub name: &'static str,
    pub program: &'t Path,
}

/// The tool of this name that matches the LLVM which wrote the sources.
pub fn matching<'s>(name: &str, sources: impl IntoIterator<Item = &'s Source>) -> PathBuf {
    tool_for_producers(name, sources.into_iter().filter_map(Source::producer))
}

impl Tool<'_> {
    /// Returns the run even if the tool exits with a failure, so that the caller can word the error.
    pub fn try_on(&self, text: &str, flags: &[String]) -> Result<Run<String>> {
        let mut was_started = false;
        let run = self.scratch.run(|output| on_ir(self.program, flags, text, output).inspect(|_| was_started = true));
        match run {
            Err(cause) if was_started => Err(Error::new(format_args!("{cause}; name your {0} with --{0}", self.name))),
            run => run,
        }
    }

    /// Runs the tool on the IR in `text`, and fails if the tool does. The error names `origin`, the file that the IR
    /// came from.
    pub fn run_on(&self, text: &str, flags: &[String], origin: &Path) -> Result<Run<String>> {
        let run = self.try_on(text, flags)?;
        // Debug info that LLVM finds invalid is dropped with only a warning.
        let is_dropped =
            ["ignoring invalid debug info", "ignoring debug info"].iter().any(|it| run.printed.contains(it));
        if !run.status.success() || is_dropped {
            let (program, name, said) = (self.program.display(), self.name, first_lines(&run));
            let advice = format!("if it is older than the compiler that wrote the IR, name another with --{name}");
            return Err(Error::in_file(origin, format_args!("{program} failed; {advice}\n{said}")));
        }
        if !run.output.is_file() {
            return Err(Error::in_file(self.program, format_args!("wrote nothing; is it LLVM's {}?", self.name)));
        }
        Ok(run)
    }
}

/// The first lines that a run printed.
pub fn first_lines(run: &Run<String>) -> String {
    run.printed.lines().take(MESSAGE_LINES).collect::<Vec<_>>().join("\n")
}
