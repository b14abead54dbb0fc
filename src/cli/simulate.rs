//! `dbgstats simulate`

use std::path::{Path, PathBuf};

use super::config::Config;
use super::options::{GlobArgs, RowArgs};
use super::output::OutputArgs;
use super::{Outcome, files, loading};
use crate::diff::{Comparable, Diff};
use crate::error::{Error, InFile, Result};
use crate::model::Filter;
use crate::sim::policy::Policy;
use crate::sim::{Backend, Listing, Request, SIDES, Side, SimulationReport};
use crate::view::diff::DiffReport;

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
  clang -g -O2 -S -emit-llvm *.c
  dbgstats simulate *.ll                                       what salvage is worth
  dbgstats simulate *.ll --before llvm-22,-xor                 what one rule is worth
  dbgstats simulate *.ll --before llvm-22 --after isel-salvage=variadic
  dbgstats simulate *.ll --before tracker=varloc --backend llc real figures
  dbgstats simulate main.ll --trace parse                      follow a loss through the code

`dbgstats salvage --list` describes the presets, rules and settings.")]
pub struct Args {
    /// Textual LLVM IR with debug info, best from -O2
    #[arg(value_name = "IN.ll", required = true)]
    inputs: Vec<PathBuf>,

    /// The compiler as it was: a preset followed by changes
    #[arg(long, value_name = "POLICY", default_value = "none", allow_hyphen_values = true)]
    before: Policy,

    /// The compiler as it would be
    #[arg(long, value_name = "POLICY", default_value = "llvm-22", allow_hyphen_values = true)]
    after: Policy,

    /// What turns the IR into objects [default: model, or llc with --llc]
    #[arg(long, value_enum)]
    backend: Option<BackendName>,

    /// The llc to run [default: llc]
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

    /// Run the IR and the model's code side by side, and exit 1 if the DWARF gives a wrong value
    #[arg(long)]
    check: bool,

    /// In place of the report, print a function's code with its values and variables
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["check", "keep", "functions", "include", "exclude"])]
    trace: Option<String>,

    #[command(flatten)]
    rows: RowArgs,
    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        let (backend, output) = (self.backend()?, self.output.resolve(&self.inputs)?);
        let functions = self.functions.into_iter().chain(self.trace.clone()).collect();
        let request = Request { inputs: self.inputs, policies: [self.before, self.after], backend, functions };
        if self.trace.is_some() {
            return output.emit(&Listing(request.trace()?)).map(|()| Outcome::Passed);
        }
        let Filter { include, exclude, .. } = self.globs.filter(&Config::default())?;
        let filter = Filter { include, exclude, ..request.filter()? };
        let presentation = self.rows.presentation(&Config::default(), &filter)?;
        let sides = request.run_within(&filter, |build| loading::warn_of_idle_globs(&filter, build))?;
        self.keep.iter().try_for_each(|folder| keep(&sides, folder, &request.inputs))?;
        let builds = Comparable::borrowing(&sides[0].build, &sides[1].build);
        let diff = Diff::new(&builds, &Filter::default(), &[]);
        let diff = DiffReport::new(&diff, &presentation, &[]);
        output.emit(&SimulationReport { sides: &sides, diff: &diff, filter: &filter })?;
        let is_wrong = sides.iter().flat_map(|side| &side.findings).any(|findings| !findings.wrong.is_empty());
        Ok(if is_wrong { Outcome::Failed } else { Outcome::Passed })
    }

    fn backend(&self) -> Result<Backend> {
        let refuse = |message| Err(Error::new(message));
        match (self.backend, &self.llc) {
            (Some(BackendName::Model) | None, None) => Ok(Backend::Model { check: self.check }),
            (Some(BackendName::Model), Some(_)) => refuse("--llc is for --backend llc"),
            _ if self.check => {
                refuse("--check cannot run llc's code; use --backend model, or `dbgstats salvage --check`")
            }
            _ if self.trace.is_some() => refuse("--trace cannot follow llc's code; use --backend model"),
            (_, llc) => Ok(Backend::Llc(llc.clone().unwrap_or("llc".into()))),
        }
    }
}

/// Several objects for one side are numbered in the order of the inputs.
fn keep(sides: &[Side; 2], folder: &Path, inputs: &[PathBuf]) -> Result<()> {
    std::fs::create_dir_all(folder).in_file(folder)?;
    for (name, side) in SIDES.iter().zip(sides) {
        for (object, number) in side.objects.iter().zip(1..) {
            let path =
                folder.join(if side.objects.len() == 1 { format!("{name}.o") } else { format!("{name}-{number}.o") });
            files::refuse_overwrite(&path, inputs)?;
            files::save(&path, |out| out.write_all(object))?;
        }
    }
    Ok(())
}
