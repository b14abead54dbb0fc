//! `dbgstats simulate`

use std::path::{Path, PathBuf};

use super::config::Config;
use super::options::{GlobArgs, RowArgs};
use super::output::OutputArgs;
use super::output_folder::OutputFolder;
use super::{Outcome, files, loading};
use crate::compiler::{self, CompileCommand, Compiler, Database, ScratchFolder};
use crate::diff::{Comparable, Diff};
use crate::error::{Error, Result};
use crate::model::Filter;
use crate::sim::policy::Policy;
use crate::sim::{Backend, Optimise, Pipeline, Request, SIDES, Side};
use crate::view::diff::{DiffReport, Purpose};
use crate::view::sim::{Listing, SimulationReport};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum BackendName {
    /// The built-in model of LLVM's x86-64 back end
    Model,
    /// Your own llc
    Llc,
}

/// Compare coverage before and after a change to the compiler's debug-info handling, without rebuilding it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats simulate --after +udiv -- clang -O2 -g -c a.c       what a new rule is worth
  dbgstats simulate --after exact --compile-commands build     the same for a whole project

  clang -g -O2 -S -emit-llvm *.c
  dbgstats simulate *.ll                                       what salvage is worth
  dbgstats simulate *.ll --before llvm-22,-xor                 what one rule is worth
  dbgstats simulate *.ll --before llvm-22 --after isel-salvage=variadic
  dbgstats simulate *.ll --before tracker=varloc               what the newer tracker is worth
  dbgstats simulate main.ll --trace parse                      follow a loss through the code

`dbgstats salvage --list` describes the presets, rules and settings.")]
pub struct Args {
    /// Textual LLVM IR with debug info, from -O2, or with --opt from the front end. With --compile-commands, the sources
    /// to take from it
    #[arg(value_name = "IN.ll", required_unless_present_any = ["command", "compile_commands", "opt"])]
    inputs: Vec<PathBuf>,

    /// The compiler as it was: a preset followed by changes [default: none; llvm-22 if opt is run and --after is given]
    #[arg(long, value_name = "POLICY", allow_hyphen_values = true)]
    before: Option<Policy>,

    /// The compiler as it would be [default: llvm-22]
    #[arg(long, value_name = "POLICY", allow_hyphen_values = true)]
    after: Option<Policy>,

    /// Optimise the inputs with this opt, so that the policies act inside its passes [default: one that matches the IR]
    #[arg(long, value_name = "PATH")]
    opt: Option<Option<PathBuf>>,

    /// The pipeline that opt runs [default: default<O2>, or that of the compile command's level]
    #[arg(long, value_name = "PIPELINE")]
    passes: Option<String>,

    /// Compile and optimise the files of this compile_commands.json, or of the one in this folder
    #[arg(long, value_name = "PATH", conflicts_with = "command")]
    compile_commands: Option<PathBuf>,

    /// A clang, rustc or cargo command, in place of IR
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "inputs")]
    command: Vec<String>,

    /// What turns the IR into objects [default: llc if opt is run or a policy needs it, otherwise model]
    #[arg(long, value_enum)]
    backend: Option<BackendName>,

    /// The llc to run [default: one that matches the IR]
    #[arg(long, value_name = "PATH")]
    llc: Option<PathBuf>,

    /// Measure only this function, wherever it is inlined; a name or a glob, repeatable
    #[arg(long = "function", value_name = "NAME")]
    functions: Vec<String>,

    #[command(flatten)]
    globs: GlobArgs,

    /// Keep before.o and after.o in this folder
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,

    /// Run the IR and the model's code side by side, and exit 1 if the DWARF gives a wrong value. With llc it needs opt,
    /// and checks the records that llc is given
    #[arg(long)]
    check: bool,

    /// In place of the report, print a function's code with its values and variables
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["check", "keep", "functions", "include", "exclude", "opt", "passes", "compile_commands", "command"])]
    trace: Option<String>,

    #[command(flatten)]
    rows: RowArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(mut self) -> Result<Outcome> {
        // In `--opt a.ll` the path is an input, though clap takes it for the option's value.
        let is_ir = |path: &mut PathBuf| path.extension().is_some_and(|end| end == "ll");
        if let Some(input) = self.opt.as_mut().and_then(|opt| opt.take_if(is_ir)) {
            self.inputs.insert(0, input);
        }
        // Whether the IR comes from running the user's compiler, and whether we run opt on it.
        let compiles = self.compile_commands.is_some() || !self.command.is_empty();
        let optimises = compiles || self.opt.is_some() || self.passes.is_some();
        if !compiles && self.inputs.is_empty() {
            return Err(Error::new("name the IR to optimise, or put a compile command after `--`"));
        }
        let request = self.request(compiles, optimises)?;
        let mut read: Vec<_> = self.inputs.iter().chain(&self.compile_commands).cloned().collect();
        let output = self.output.resolve(&read)?;
        if let Some(folder) = &self.keep {
            check_keep(folder)?;
        }
        if self.trace.is_some() {
            output.emit(&Listing(request.trace()?))?;
            return Ok(Outcome::Passed);
        }
        let Filter { include, exclude, .. } = self.globs.filter(&Config::default())?;
        let filter = Filter { include, exclude, ..request.filter()? };
        let presentation = self.rows.presentation(&Config::default(), &filter)?;
        let mut pipeline = |scratch: &ScratchFolder| {
            let commands = self.commands(scratch)?;
            read.extend(commands.iter().flat_map(CompileCommand::paths));
            // Now that the sources are known, check again that no report would replace one.
            self.output.resolve(&read)?;
            Ok(Pipeline { commands, opt: self.opt.clone().flatten(), passes: self.passes.clone() })
        };
        let optimise = if optimises { Some(&mut pipeline as Optimise) } else { None };
        let simulation =
            request.run_within(optimise, &filter, |build| loading::warn_of_unmatched_globs(&filter, build))?;
        let sides = &simulation.sides;
        if let Some(folder) = &self.keep {
            keep(sides, folder, &read)?;
        }
        let builds = Comparable::borrowing(&sides[0].build, &sides[1].build);
        let diff = Diff::new(&builds, &Filter::default(), &[]);
        let diff = DiffReport::new(&diff, &presentation, &[]).for_purpose(Purpose::Simulation);
        let report = SimulationReport { simulation: &simulation, diff: &diff, filter: &filter };
        output.warn_if_csv(report.caveats());
        output.emit(&report)?;
        let is_wrong = sides.iter().flat_map(|side| &side.findings).any(|findings| !findings.wrong.is_empty());
        Ok(if is_wrong { Outcome::Failed } else { Outcome::Passed })
    }

    fn request(&self, compiles: bool, optimises: bool) -> Result<Request> {
        let preset = |name: &str| name.parse::<Policy>().map_err(Error::new);
        let before = preset(if optimises && self.after.is_some() { "llvm-22" } else { "none" })?;
        let policies = [self.before.clone().unwrap_or(before), self.after.clone().unwrap_or(preset("llvm-22")?)];
        Ok(Request {
            inputs: if compiles { Vec::new() } else { self.inputs.clone() },
            backend: self.backend(&policies, optimises)?,
            policies,
            functions: self.functions.iter().chain(&self.trace).cloned().collect(),
        })
    }

    /// A run with opt has LLVM at hand, so it uses llc unless a setting needs the model.
    fn default_backend(&self, policies: &[Policy; 2], optimises: bool) -> BackendName {
        let can_use_llc = !policies.iter().any(Policy::needs_model);
        if self.llc.is_some() || policies.iter().any(Policy::needs_llc) || (optimises && can_use_llc) {
            BackendName::Llc
        } else {
            BackendName::Model
        }
    }

    fn backend(&self, policies: &[Policy; 2], optimises: bool) -> Result<Backend> {
        let refuse = |message| Err(Error::new(message));
        let is_llc_needed = policies.iter().any(Policy::needs_llc);
        if is_llc_needed && (policies.iter().any(Policy::needs_model) || self.trace.is_some()) {
            return refuse(
                "only llc has `tracker=varloc`, so it cannot go with --trace or a setting that needs the model",
            );
        }
        match self.backend.unwrap_or_else(|| self.default_backend(policies, optimises)) {
            BackendName::Model if self.llc.is_some() => refuse("--llc is for --backend llc"),
            BackendName::Model => Ok(Backend::Model { check: self.check }),
            _ if self.check && !optimises && is_llc_needed => {
                refuse("--check cannot run llc's code, and only llc has `tracker=varloc`")
            }
            _ if self.check && !optimises => {
                refuse("--check cannot run llc's code; use --backend model, or `dbgstats salvage --check`")
            }
            _ if self.trace.is_some() => refuse("--trace cannot follow llc's code; use --backend model"),
            BackendName::Llc => Ok(Backend::Llc { program: self.llc.clone(), check: self.check }),
        }
    }

    fn commands(&self, scratch: &ScratchFolder) -> Result<Vec<CompileCommand>> {
        let commands = match self.compile_commands.as_deref().map(Database::read).transpose()? {
            Some(database) if self.inputs.is_empty() => usable_commands(&database)?,
            Some(database) => self.inputs.iter().map(|source| database.command_for(source)).collect::<Result<_>>()?,
            None if self.command.is_empty() => Vec::new(),
            None => compiler::commands_of(scratch, self.command.clone())?,
        };
        loading::warn_of_changed_commands(&commands);
        Ok(commands)
    }
}

/// The commands that make LLVM IR. A project's assembly files and other compilers are left out, each with a warning.
fn usable_commands(database: &Database) -> Result<Vec<CompileCommand>> {
    let mut usable = Vec::new();
    for (source, command) in database.commands() {
        let is_assembly = source.extension().is_some_and(|end| end.eq_ignore_ascii_case("s") || end == "asm");
        match command {
            Ok(command) if !is_assembly && matches!(command.compiler(), Compiler::Clang | Compiler::Rustc) => {
                usable.push(command)
            }
            Ok(_) => files::warn(format_args!("{}: left out, since its command makes no LLVM IR", source.display())),
            Err(cause) => files::warn(format_args!("{}: left out: {cause}", source.display())),
        }
    }
    if usable.is_empty() {
        return Err(Error::in_file(
            &database.path,
            "has no command that makes LLVM IR; configure the build with clang",
        ));
    }
    Ok(usable)
}

fn keep_folder(path: &Path) -> OutputFolder<'_> {
    OutputFolder { path, option: "--keep" }
}

/// Fails if `--keep` could replace a file of the user's. The number of objects is not known yet, so any number counts.
fn check_keep(path: &Path) -> Result<()> {
    let is_object = |name: &&String| {
        let Some(stem) = name.strip_suffix(".o") else { return false };
        let (side, number) = stem.split_once('-').unwrap_or((stem, "1"));
        SIDES.contains(&side) && number.parse::<u32>().is_ok()
    };
    let folder = keep_folder(path);
    folder.names()?.iter().filter(is_object).try_for_each(|name| folder.check(name))
}

/// Saves the objects for `--keep`. Several objects for one side are numbered in the order of the inputs.
fn keep(sides: &[Side; 2], path: &Path, inputs: &[PathBuf]) -> Result<()> {
    for (name, side) in SIDES.iter().zip(sides) {
        for (object, number) in side.objects.iter().zip(1..) {
            let name = if side.objects.len() == 1 { format!("{name}.o") } else { format!("{name}-{number}.o") };
            files::refuse_overwrite(&path.join(&name), inputs)?;
            keep_folder(path).save(&name, object)?;
        }
    }
    Ok(())
}
