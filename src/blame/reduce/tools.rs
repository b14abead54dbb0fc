//! The LLVM tools that go with the user's compiler.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::compiler::{CompileCommand, Compiler, ScratchFolder};
use crate::error::{Error, Result};

pub struct Tools {
    pub opt: PathBuf,
    pub llc: PathBuf,
    /// Only the script that the user gets runs `dwarfdump` and `objdump`, so a bare name will do if one is missing.
    pub dwarfdump: PathBuf,
    pub objdump: PathBuf,
    pub extract: Option<PathBuf>,
    pub reduce: Option<PathBuf>,
}

impl Tools {
    pub fn beside(command: &CompileCommand) -> Result<Self> {
        let version = command.version();
        if command.compiler() == Compiler::Gcc {
            return Err(Error::new(format_args!("--reduce works on LLVM IR, and this is {version}")));
        }
        let needed = |name: &str| {
            let cause = format!("--reduce needs the {name} of the same LLVM as {version}, beside it or on the path");
            command.llvm_tool(name).ok_or_else(|| Error::new(cause))
        };
        Ok(Self {
            opt: needed("opt")?,
            llc: needed("llc")?,
            dwarfdump: command.llvm_tool("llvm-dwarfdump").unwrap_or_else(|| "llvm-dwarfdump".into()),
            objdump: command.llvm_tool("llvm-objdump").unwrap_or_else(|| "llvm-objdump".into()),
            extract: command.llvm_tool("llvm-extract"),
            reduce: command.llvm_tool("llvm-reduce"),
        })
    }

    /// The line of `--version` that has the version.
    pub fn version(&self, scratch: &ScratchFolder) -> Result<String> {
        let printed = scratch.run(|_| Ok(with_arguments(&self.opt, ["--version"])))?.printed;
        Ok(printed.lines().find(|line| line.contains("LLVM version")).unwrap_or_default().trim().to_owned())
    }
}

pub fn with_arguments(tool: &Path, arguments: impl IntoIterator<Item: AsRef<std::ffi::OsStr>>) -> Command {
    let mut command = Command::new(tool);
    command.args(arguments);
    command
}
