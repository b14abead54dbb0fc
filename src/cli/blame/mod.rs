//! `dbgstats blame`

mod reproducers;
mod wrong_values;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use self::reproducers::ReduceArgs;
pub use self::reproducers::{IsLostArgs, IsWrongArgs};
use super::config::{Config, Percent, parse_limit};
use super::options::GlobArgs;
use super::output::{Output, OutputArgs};
use super::{Outcome, files, loading};
use crate::blame::top::{self, DiffRows, Skipped, Top};
use crate::blame::{Blame, Effort, Question, TranslationUnit, VariableQuery, survey};
use crate::compiler::{self, CompileCommand, Database, ScratchFolder};
use crate::error::{Error, InFile, Result};
use crate::model::{Filter, NamePatterns};
use crate::report::Report;
use crate::verify::SavedResult;
use crate::view::blame::{TopReport, VariableReport};

/// How many variables `--from` takes without `--top`.
const USUAL_TOP: usize = 10;
/// The options that ask about something other than one named variable.
const WITHOUT_ONE_VARIABLE: [&str; 3] = ["survey", "top", "from"];

/// Name the compiler pass that loses a variable or makes it wrong, using your own clang, rustc, cargo, gcc, opt or llc
///
/// The command is run many times, and writes only to a temporary folder. Cargo builds in target/dbgstats. With a
/// result of `verify`, the programs that it names are run many times too.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats blame --function parse --variable n -- clang -O2 -g -c parser.c
  dbgstats blame --function parse --variable n --at 120 --reduce bug -- clang -O2 -g -c parser.c
  dbgstats blame --function parse --variable n -- cargo build --release -p parser
  dbgstats blame --function parse --variable n --compile-commands build src/parser.c
  dbgstats blame --top 10 --compile-commands build
  dbgstats blame --from diff.json -- clang -O2 -g parser.c main.c -o app
  dbgstats blame --from verify.json --reduce bugs -- clang -O2 -g parser.c main.c -o app
  dbgstats blame --survey -- clang -O2 -g -c parser.c")]
#[command(group = clap::ArgGroup::new("compile").required(true).multiple(true).args(["compile_commands", "command"]))]
#[command(group = clap::ArgGroup::new("one").multiple(true).args(["variable", "line", "nth", "at"]).conflicts_with_all(WITHOUT_ONE_VARIABLE))]
#[command(group = clap::ArgGroup::new("paths").multiple(true).args(["include", "exclude"]).conflicts_with_all(["variable", "from", "survey"]))]
pub struct Args {
    /// The function that declares the variable; a trailing part of a qualified name will do
    #[arg(long, value_name = "NAME", required_unless_present_any = WITHOUT_ONE_VARIABLE, conflicts_with = "from")]
    function: Option<String>,

    /// The parameter or local variable
    #[arg(long, value_name = "NAME", required_unless_present_any = WITHOUT_ONE_VARIABLE)]
    variable: Option<String>,

    /// The line that declares the variable, if several have its name
    #[arg(long, value_name = "N")]
    line: Option<u32>,

    /// Which of several variables with the same name and line, from 1 [default: the least covered]
    #[arg(long, value_name = "N")]
    nth: Option<NonZeroU32>,

    /// Ask which pass loses the variable at this source line
    #[arg(long, value_name = "LINE", conflicts_with = "threshold")]
    at: Option<u32>,

    /// Blame the N variables that lose the most live lines against an unoptimised compile
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,

    /// Blame the wrong values in this JSON of `dbgstats verify`, or the ten worst regressions in one of `dbgstats diff`
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,

    #[command(flatten)]
    globs: GlobArgs,

    /// The coverage below which the variable counts as lost [default: halfway down its loss]
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Percent>)]
    threshold: Option<Percent>,

    /// Measure after every pass that runs on the function, or with GCC try every flag alone (slow)
    #[arg(long)]
    thorough: bool,

    #[command(flatten)]
    reduce: ReduceArgs,

    /// Count the debug records that each pass salvages and kills in the whole file (clang)
    #[arg(long, conflicts_with_all = ["function", "threshold", "thorough", "top", "from", "reduce"])]
    survey: bool,

    /// Take the commands from this compile_commands.json, or from the one in this folder
    #[arg(long, value_name = "PATH")]
    compile_commands: Option<PathBuf>,

    /// The source file to look up with --compile-commands; --top and --from take all files without it
    #[arg(value_name = "SOURCE")]
    source: Option<PathBuf>,

    /// The command that compiles the source, or Cargo's command for a package. For wrong values it has to link too
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "source")]
    command: Vec<String>,

    #[command(flatten)]
    output: OutputArgs,
}

/// What `--from` names.
enum SavedReport {
    Diff(DiffRows),
    Verify(SavedResult),
}

impl SavedReport {
    fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).in_file(path)?;
        let text = text.trim_start_matches('\u{feff}');
        // A diff can be very large, so it is tried first and parsed only once. A row of `verify` never parses as one
        // of a diff, but a report without rows could be either.
        let as_diff = DiffRows::parse(path, text);
        let is_surely_diff = as_diff.as_ref().is_ok_and(|rows| !rows.is_empty());
        if !is_surely_diff && let Some(result) = SavedResult::parse(path, text)? {
            return Ok(Self::Verify(result));
        }
        as_diff.map(Self::Diff)
    }
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        let diff_rows = match self.from.as_deref().map(SavedReport::read).transpose()? {
            Some(SavedReport::Verify(result)) => {
                return ScratchFolder::with(|scratch| self.blame_wrong_values(scratch, &result));
            }
            Some(SavedReport::Diff(rows)) => Some(rows),
            None => None,
        };
        if self.compile_commands.is_some() && !self.command.is_empty() {
            return Err(Error::new(
                "--compile-commands cannot be used with a command after `--`, except with a result of `verify`",
            ));
        }
        let (output, report) = ScratchFolder::with(|scratch| self.run_in(scratch, diff_rows))?;
        output.emit(&*report)?;
        Ok(Outcome::Passed)
    }

    fn is_for_many(&self) -> bool {
        self.top.is_some() || self.from.is_some()
    }

    fn run_in(&self, scratch: &ScratchFolder, diff_rows: Option<DiffRows>) -> Result<(Output, Box<dyn Report>)> {
        let (commands, skipped) = self.commands(scratch)?;
        let output = self.check_outputs(&commands, Vec::new())?;
        let units: Vec<TranslationUnit<'_>> =
            commands.into_iter().map(|command| TranslationUnit::new(scratch, command)).collect();
        let report: Box<dyn Report> = if self.is_for_many() {
            Box::new(self.blame_many(&units, diff_rows, skipped)?)
        } else if let (Some(function), Some(variable)) = (&self.function, &self.variable) {
            Box::new(self.blame_one(&units, function, variable)?)
        } else {
            // Only `--survey` is left. Of a Cargo package's crates, it reads the first.
            if units.len() > 1 && units[0].command.cargo_package().is_none() {
                return Err(Error::new("--survey reads one compile; give a command with one source file"));
            }
            Box::new(survey::run(scratch, &units[0].command)?)
        };
        for warning in units.iter().filter_map(|unit| unit.mismatch.get()) {
            files::warn(warning);
        }
        Ok((output, report))
    }

    /// Fails if a report or a reproducer could not be saved, so that no search is wasted. `inputs` are the files that
    /// will be read besides those that the commands name.
    fn check_outputs(&self, commands: &[CompileCommand], mut inputs: Vec<PathBuf>) -> Result<Output> {
        inputs.extend(commands.iter().flat_map(CompileCommand::paths));
        inputs.extend(self.compile_commands.iter().chain(&self.from).cloned());
        let output = self.output.resolve(&inputs)?;
        self.reduce.check(&commands[0], &inputs, self.is_for_many())?;
        loading::warn_of_changed_commands(commands);
        Ok(output)
    }

    /// Returns the compile commands, of which there is at least one, and the files whose commands cannot be used.
    fn commands(&self, scratch: &ScratchFolder) -> Result<(Vec<CompileCommand>, Vec<Skipped>)> {
        let database = match (&self.compile_commands, &self.source) {
            (None, None) => return Ok((compiler::commands_of(scratch, self.command.clone())?, Vec::new())),
            (None, Some(_)) => return Err(Error::new("put `--` before the compile command")),
            (Some(path), Some(source)) => return Ok((vec![Database::read(path)?.command_for(source)?], Vec::new())),
            (Some(path), None) if self.is_for_many() => Database::read(path)?,
            (Some(_), None) => return Err(Error::new("name the SOURCE file to look up with --compile-commands")),
        };
        let (mut commands, mut skipped) = (Vec::new(), Vec::new());
        for (source, command) in database.commands() {
            match command {
                Ok(command) => commands.push(command),
                Err(cause) => skipped.push(Skipped { what: source.display().to_string(), cause }),
            }
        }
        if commands.is_empty() {
            return Err(match skipped.pop() {
                Some(last) => last.cause,
                None => Error::in_file(&database.path, "has no commands"),
            });
        }
        Ok((commands, skipped))
    }

    fn question(&self) -> Question {
        let effort = if self.thorough { Effort::EveryPass } else { Effort::Bisect };
        Question { at: self.at, threshold: self.threshold.map(|it| it.0), effort }
    }

    fn blame_one(&self, units: &[TranslationUnit<'_>], function: &str, variable: &str) -> Result<VariableReport> {
        let ordinal = self.nth.map(|nth| nth.get() - 1);
        let wanted = VariableQuery { function: function.into(), variable: variable.into(), line: self.line, ordinal };
        let (blame, unit) = Blame::in_any(units, &wanted, self.question())?;
        let compiles = unit.scratch.compiles();
        let reproducer = self.reduce.folder.as_ref().map(|folder| self.reduce.save(unit, &blame, folder.clone()));
        Ok(VariableReport { blame, compiles, reproducer: reproducer.transpose()? })
    }

    fn blame_many(
        &self,
        units: &[TranslationUnit<'_>],
        diff_rows: Option<DiffRows>,
        skipped: Vec<Skipped>,
    ) -> Result<TopReport> {
        let count = self.top.map_or(USUAL_TOP, NonZeroUsize::get);
        let mut choice = match diff_rows {
            Some(rows) => rows.choose(units, count)?,
            None => {
                let functions = NamePatterns::new(self.function.as_slice())?;
                top::rank(units, &Filter { functions, ..self.globs.filter(&Config::load(None)?)? }, count)?
            }
        };
        choice.skipped.splice(..0, skipped);
        let top = Top::blame(units, choice, self.question())?;
        let compiles = units[0].scratch.compiles();
        let mut reproducers = Vec::new();
        if let Some(folder) = &self.reduce.folder {
            let save = |(index, case): (usize, &top::Case)| {
                let own_folder = reproducers::subfolder(folder, index + 1, &case.blame.subject.variable);
                self.reduce.save(&units[case.target.unit.0], &case.blame, own_folder)
            };
            reproducers = top.cases.par_iter().enumerate().with_max_len(1).map(save).collect::<Result<_>>()?;
        }
        Ok(TopReport { top, compiles, reproducers })
    }
}
