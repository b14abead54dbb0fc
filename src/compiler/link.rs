//! Linking the user's program again, with another object for one of its source files.

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::arguments;
use super::command::{CompileCommand, Product};
use super::identity::Compiler;
use super::launch::Launch;
use super::scratch::{Run, ScratchFolder};
use crate::error::{Error, Result};

/// One word of the link command.
struct Argument {
    text: String,
    /// If the argument is an object file, the real path of its source.
    source: Option<PathBuf>,
    /// Set if the user's command had a source file here, and we have compiled it. The object lasts as long as this.
    compile: Option<Run<String>>,
}

pub struct Linker {
    launch: Launch,
    arguments: Vec<Argument>,
    /// The run of rustc that made the objects, which last as long as it does.
    _rustc_run: Option<Run<String>>,
}

fn real_source(command: &CompileCommand) -> Option<PathBuf> {
    command.source_path()?.canonicalize().ok()
}

fn real_users_object(command: &CompileCommand) -> Option<PathBuf> {
    command.users_object.as_ref()?.canonicalize().ok()
}

impl Argument {
    fn is_object_of(&self, source: Option<&Path>) -> bool {
        source.is_some() && self.source.as_deref() == source
    }
}

impl Linker {
    /// Takes a command of clang or gcc that links. Its sources, if it has any, are compiled once here. `units` are the
    /// compiles of those sources, or of the objects that it names.
    pub fn of_driver(scratch: &ScratchFolder, link: &CompileCommand, units: &[&CompileCommand]) -> Result<Self> {
        let words = link.arguments();
        let source_positions: Vec<usize> = arguments::source_positions(words, link.compiler()).collect();
        let argument_at = |index: usize| -> Result<Argument> {
            let word = &words[index];
            let Ok(file) = link.folder().join(word).canonicalize() else {
                return Ok(Argument { text: word.clone(), source: None, compile: None });
            };
            if source_positions.contains(&index)
                && let Some(unit) = units.iter().find(|unit| real_source(unit).as_ref() == Some(&file))
            {
                scratch.announce(format!("Compiling {word}"));
                let run = scratch.compile(unit, &[], Product::Object)?.succeeded()?;
                return Ok(Argument { text: run.output.display().to_string(), source: Some(file), compile: Some(run) });
            }
            let unit_of_object = units.iter().find(|unit| real_users_object(unit).as_ref() == Some(&file));
            let source = unit_of_object.and_then(|unit| real_source(unit));
            Ok(Argument { text: word.clone(), source, compile: None })
        };
        // `-x LANGUAGE` has to go, or the driver would read the objects as source.
        let names_language = |index: usize| words[index].starts_with("-x") || (index > 0 && words[index - 1] == "-x");
        let kept = (0..words.len()).into_par_iter().with_max_len(1).filter(|&index| !names_language(index));
        let arguments = kept.map(argument_at).collect::<Result<_>>()?;
        Ok(Self { launch: link.launch().clone(), arguments, _rustc_run: None })
    }

    /// The object that `of_driver` has made with the unit's own command, if it has compiled that unit.
    pub fn compiled_object(&self, unit: &CompileCommand) -> Option<&Path> {
        let source = real_source(unit);
        let argument = self.arguments.iter().find(|argument| argument.is_object_of(source.as_deref()))?;
        Some(&argument.compile.as_ref()?.output)
    }

    /// Has rustc build the program once, keep its objects, and print how it linked them.
    pub fn of_rustc(scratch: &ScratchFolder, program: &CompileCommand) -> Result<Self> {
        scratch.announce(format!("Linking {}", program.source().unwrap_or("the program")));
        let run = scratch.compile(program, &[], Product::Program)?.succeeded()?;
        let printed = run.printed.lines().rfind(|line| line.contains(" \"-o\" "));
        let words = printed.and_then(shlex::split).ok_or_else(|| Error::new("rustc did not say how it links"))?;
        let folder = std::path::absolute(program.folder().join(".")).map_err(Error::new)?;
        let (launch, words) = Launch::parse(words, Some(folder))?;
        let argument = |text: String| {
            // The crate's own code is in one codegen unit. Another object beside it holds the allocator's symbols.
            let is_own = text.ends_with("-cgu.0.rcgu.o");
            Argument { source: if is_own { real_source(program) } else { None }, text, compile: None }
        };
        let arguments = super::outputs::without_c_outputs(words).arguments.into_iter().map(argument).collect();
        Ok(Self { launch, arguments, _rustc_run: Some(run) })
    }

    /// Links with `object` in place of the one that the command `unit` makes. If the link command does not name that
    /// one, it is in an archive. `object` then goes first, so that the linker has no need of the archive's member.
    pub fn link(&self, scratch: &ScratchFolder, unit: &CompileCommand, object: &Path) -> Result<Run<String>> {
        let source = real_source(unit);
        let is_replaced = |argument: &Argument| argument.is_object_of(source.as_deref());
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
