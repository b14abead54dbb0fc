//! The IR that the optimiser starts from, given as files or as the commands that compile it.

use std::path::{Path, PathBuf};

use crate::compiler::{CompileCommand, ScratchFolder};
use crate::error::{Error, InFile, Result};
use crate::ir::Source;

/// One IR module, with what its command says about optimising it.
pub struct FrontEndModule {
    pub source: Source,
    /// The passes to run: those that the user named, or else the default pipeline of the command's `-O` level. A file
    /// of IR has no command, and gets `-O2`.
    pub passes: String,
    /// The opt that goes with the command's compiler.
    pub opt: Option<PathBuf>,
}

impl FrontEndModule {
    pub fn read(path: &Path, passes: Option<&str>) -> Result<Self> {
        Ok(Self { source: Source::read(path)?, passes: passes.unwrap_or("default<O2>").into(), opt: None })
    }

    pub fn compile(scratch: &ScratchFolder, command: &CompileCommand, passes: Option<&str>) -> Result<Self> {
        let path = Path::new(command.source().unwrap_or("the compile command"));
        scratch.announce(format!("Compiling {}", path.display()));
        let source = Source::new(path, &scratch.front_end_ir(command)?);
        if source.producer().is_none() {
            return Err(Error::in_file(path, "is compiled without debug info; add -g to its command"));
        }
        let passes = match passes {
            Some(passes) => passes.to_owned(),
            None => format!("default<O{}>", command.optimising_level().in_file(path)?),
        };
        Ok(Self { source, passes, opt: command.llvm_tool("opt") })
    }
}
