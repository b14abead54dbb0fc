//! Linking the user's program again, with another object for one of its source files.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::arguments;
use super::command::{CompileCommand, Product};
use super::identity::Compiler;
use super::launch::Launch;
use super::scratch::{Run, ScratchFolder};
use crate::error::{Error, Result};

struct Argument {
    text: String,
    /// The real path of the source file, if the argument is its object.
    source: Option<PathBuf>,
}

pub struct Linker {
    launch: Launch,
    arguments: Vec<Argument>,
    /// The runs that made the objects, which last as long as they do.
    _compiles: Vec<Run<String>>,
}

fn real_source(command: &CompileCommand) -> Option<PathBuf> {
    command.source_path()?.canonicalize().ok()
}

impl Linker {
    /// Takes a command of clang or gcc that links. Its sources, if it has any, are compiled once here. `units` are the
    /// compiles of those sources, or of the objects that it names.
    pub fn of_driver(scratch: &ScratchFolder, link: &CompileCommand, units: &[&CompileCommand]) -> Result<Self> {
        let words = link.arguments();
        let sources: Vec<usize> = arguments::source_positions(words, link.compiler()).collect();
        let prepare = |(index, word): (usize, &String)| -> Result<(Argument, Option<Run<String>>)> {
            let file = link.folder().join(word).canonicalize().ok();
            let is_file = |path: Option<PathBuf>| file.is_some() && path == file;
            if sources.contains(&index)
                && let Some(unit) = units.iter().find(|unit| is_file(real_source(unit)))
            {
                scratch.announce(format!("Compiling {word}"));
                let run = scratch.compile(unit, &[], Product::Object)?.succeeded()?;
                return Ok((Argument { text: run.output.display().to_string(), source: file }, Some(run)));
            }
            let object_of = |unit: &CompileCommand| unit.users_object.as_ref()?.canonicalize().ok();
            let source = units.iter().find(|unit| is_file(object_of(unit))).and_then(|unit| real_source(unit));
            Ok((Argument { text: word.clone(), source }, None))
        };
        // `-x` would have the objects read as source.
        let names_language = |index: usize| words[index].starts_with("-x") || (index > 0 && words[index - 1] == "-x");
        let kept = words.par_iter().enumerate().with_max_len(1).filter(|&(index, _)| !names_language(index));
        let (arguments, compiles): (Vec<_>, Vec<_>) =
            kept.map(prepare).collect::<Result<Vec<_>>>()?.into_iter().unzip();
        Ok(Self { launch: link.launch().clone(), arguments, _compiles: compiles.into_iter().flatten().collect() })
    }

    /// Has rustc build the program once, keep its objects, and print how it linked them.
    pub fn of_rustc(scratch: &ScratchFolder, program: &CompileCommand) -> Result<Self> {
        scratch.announce(format!("Linking {}", program.source().unwrap_or("the program")));
        let run = scratch.compile(program, &[], Product::Program)?.succeeded()?;
        let printed = run.printed.lines().rfind(|line| line.contains(" \"-o\" "));
        let words = printed.and_then(shlex::split).ok_or_else(|| Error::new("rustc did not say how it links"))?;
        let (launch, words) =
            Launch::parse(words, Some(std::path::absolute(program.folder().join(".")).map_err(Error::new)?))?;
        let argument = |text: String| {
            // The crate's own code is in one unit. Another object beside it holds the allocator's symbols.
            let is_own = text.ends_with("-cgu.0.rcgu.o");
            Argument { source: if is_own { real_source(program) } else { None }, text }
        };
        let arguments = super::outputs::without_c_outputs(words).arguments.into_iter().map(argument).collect();
        Ok(Self { launch, arguments, _compiles: vec![run] })
    }

    /// Links with `object` in place of the unit's own. If that lies in an archive, `object` goes first, so that the
    /// linker has no need of the archive's member.
    pub fn link(&self, scratch: &ScratchFolder, unit: &CompileCommand, object: &Path) -> Result<Run<String>> {
        let source = real_source(unit);
        let is_replaced = |argument: &Argument| source.is_some() && argument.source == source;
        scratch.run(|output| {
            let mut command = self.launch.command();
            if !self.arguments.iter().any(is_replaced) {
                command.arg(object);
            }
            for argument in &self.arguments {
                command.arg(if is_replaced(argument) { object.as_os_str() } else { argument.text.as_ref() });
            }
            command.arg("-o").arg(output);
            Ok(command)
        })
    }
}

impl CompileCommand {
    /// Whether it links a shared library.
    pub fn links_library(&self) -> bool {
        self.arguments().iter().any(|word| word == "-shared")
    }

    /// Whether this is a rustc command for the program or the test binary in that file.
    pub fn makes_rust_program(&self, file: &Path) -> bool {
        let value_of = |option| arguments::take_option(&mut self.arguments().to_vec(), option);
        let is_test = self.arguments().iter().any(|word| word == "--test");
        let is_program = is_test || value_of("--crate-type").is_none_or(|kind| kind == "bin");
        if self.compiler() != Compiler::Rustc || !is_program {
            return false;
        }
        let Some(name) = value_of("--crate-name") else { return true };
        // Cargo puts a test binary in `deps`, with a hash after its name.
        let file_name = file.file_name().unwrap_or_default().to_string_lossy();
        let is_in_deps = file.parent().is_some_and(|folder| folder.ends_with("deps"));
        let stem = match file_name.rsplit_once('-') {
            Some((stem, _hash)) if is_in_deps => stem,
            _ => &file_name,
        };
        self.cargo_package().is_none() || (stem.replace('-', "_") == name && is_test == is_in_deps)
    }
}
