//! The IR that a pipeline starts from, given as files or as the commands that compile it.

use std::path::{Path, PathBuf};

use crate::compiler::{CompileCommand, Compiler, Workshop};
use crate::error::{Error, Result};
use crate::ir::Source;

/// One module, with what its command says about optimising it.
pub struct Raw {
    pub source: Source,
    /// The pipeline of the command's level.
    pub passes: String,
    /// The opt that goes with the command's compiler.
    pub opt: Option<PathBuf>,
}

impl Raw {
    pub fn read(path: &Path, passes: Option<&str>) -> Result<Self> {
        Ok(Self { source: Source::read(path)?, passes: passes.unwrap_or("default<O2>").into(), opt: None })
    }

    pub fn compile(workshop: &Workshop, command: &CompileCommand, passes: Option<&str>) -> Result<Self> {
        let path = Path::new(command.source().unwrap_or("the compile command"));
        workshop.announce(format!("Compiling {}", path.display()));
        let source = Source::new(path, &workshop.front_end_ir(command)?);
        if source.producer().is_none() {
            return Err(Error::in_file(path, "is compiled without debug info; add -g to its command"));
        }
        let of_level = level(command.arguments(), command.compiler()).map(|level| format!("default<O{level}>"));
        let option = if command.compiler() == Compiler::Rustc { "-O" } else { "-O2" };
        let unoptimised =
            || Error::in_file(path, format_args!("is compiled without optimisation; add {option} to its command"));
        let passes = passes.map(str::to_owned).or(of_level).ok_or_else(unoptimised)?;
        Ok(Self { source, passes, opt: command.llvm_tool("opt") })
    }
}

/// As LLVM's pipelines name it. `None` if the command does not optimise.
fn level(arguments: &[String], compiler: Compiler) -> Option<&str> {
    let mut levels = arguments.iter().filter_map(|argument| match (compiler, argument.as_str()) {
        (Compiler::Rustc, "-O") => Some("3"),
        (Compiler::Rustc, option) => Some(option.split_once("opt-level=").or(option.split_once("opt_level="))?.1),
        (_, "-O" | "-Og") => Some("1"),
        (_, "-Ofast" | "-O4") => Some("3"),
        (_, option) => option.strip_prefix("-O").filter(|level| level.len() == 1),
    });
    levels.next_back().filter(|&level| level != "0")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_level_counts() {
        let of = |line: &str, compiler| {
            level(&Vec::from_iter(line.split(' ').map(String::from)), compiler).map(String::from)
        };
        assert_eq!(of("-O2 -ObjC -Os a.c", Compiler::Clang).unwrap(), "s");
        assert_eq!(of("-O2 -O0", Compiler::Clang), None);
        assert_eq!(of("-O a.rs", Compiler::Rustc).unwrap(), "3");
        assert_eq!(of("-C opt-level=z -g", Compiler::Rustc).unwrap(), "z");
    }
}
