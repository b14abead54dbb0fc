//! The command line: one file per command, each turning arguments into a report.

mod analyze;
mod audit;
mod blame;
mod config;
mod diff;
mod explain;
mod files;
mod hints;
mod loading;
mod manual;
mod options;
mod output;
mod output_folder;
mod repair;
mod salvage;
mod simulate;
mod snapshot;
mod statistics;
mod verify;
mod why;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};

use self::output::Output;
use crate::error::{Error, Result};
use crate::gates::GateResult;
use crate::timing;

const EXAMPLES: &str = "\
Examples:
  dbgstats app                                 The summary
  dbgstats app --by file,function              Where the losses are
  dbgstats app --by variable -o vars.csv       Every variable, for a spreadsheet
  dbgstats app --include 'src/**'              Your own code only
  dbgstats app-gcc app-clang                   Two builds side by side

Exit status: 0 on success, 1 if a gate or check fails, 2 for bad usage or input.";

/// Measures how much of an optimised program a debugger can show.
///
/// Coverage is the share of a variable's scope, in bytes of machine code, in which the debug info says where its value
/// is. A variable has a copy wherever its function is inlined or cloned, and each copy counts.
#[derive(Parser)]
#[command(name = "dbgstats", version, after_help = EXAMPLES)]
#[command(arg_required_else_help = true, subcommand_negates_reqs = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    /// Threads to use [default: one per core]
    #[arg(short = 'j', long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Print how long each phase took to standard error
    #[arg(long, global = true)]
    time: bool,

    /// Print the JSON of `llvm-dwarfdump --statistics`, by its rules instead of ours
    #[arg(long, conflicts_with_all = statistics::other_options())]
    statistics: bool,

    #[command(flatten)]
    analyze: analyze::Args,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Compare two builds variable by variable, and gate on the result
    Diff(Box<diff::Args>),
    /// Check each location against the machine code, for how much a debugger can really use
    Audit(Box<audit::Args>),
    /// Show why a variable is <optimized out> at a line or address, or throughout a function
    Explain(Box<explain::Args>),
    /// Give lost values back: find them in registers and stack slots, and write a copy with better debug info
    Repair(Box<repair::Args>),
    /// Save a build's measurement, to use in its place as a baseline
    Snapshot(snapshot::Args),
    Verify(Box<verify::Args>),
    Blame(Box<blame::Args>),
    #[command(hide = true)]
    IsLost(blame::IsLostArgs),
    #[command(hide = true)]
    IsWrong(blame::IsWrongArgs),
    Salvage(salvage::Args),
    Simulate(Box<simulate::Args>),
    /// Print a script that gives gdb a `why` command
    Gdb(why::GdbArgs),
    /// Print a script that gives lldb a `why` command
    Lldb(why::LldbArgs),
    /// Print a shell's completion script
    Completions(manual::CompletionsArgs),
    /// Print or install the manual pages
    Man(manual::ManArgs),
}

/// How a command that ran to its end came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Passed,
    /// A gate or a check failed.
    Failed,
}

impl Outcome {
    /// Also names each failed gate on standard error, unless the terminal already shows the report that does.
    fn of_gates(results: &[GateResult], output: &Output) -> Self {
        let failed: Vec<_> = results.iter().filter(|result| !result.passed()).collect();
        if !output.shows_table_on_terminal() {
            for result in &failed {
                files::tell("gate", crate::view::gates::sentence(result).plain());
            }
        }
        if failed.is_empty() { Self::Passed } else { Self::Failed }
    }
}

impl Cli {
    /// Refuses any option before the command that is not a global one. clap would accept it as an option of the
    /// summary, and the command would then ignore it.
    fn parse_strictly() -> Self {
        let mut command = Self::command();
        let matches = command
            .try_get_matches_from_mut(std::env::args_os())
            .unwrap_or_else(|error| hints::with_owner_of_flag(error, &command).exit());
        let is_given =
            |id: &clap::Id| matches.value_source(id.as_str()) == Some(clap::parser::ValueSource::CommandLine);
        let stray = command
            .get_arguments()
            .find(|it| !it.is_global_set() && matches.ids().any(|id| id == it.get_id() && is_given(id)));
        if let Some((name, stray)) = matches.subcommand_name().zip(stray) {
            let message = format!("{stray} has to come after `{name}`");
            command.error(clap::error::ErrorKind::ArgumentConflict, message).exit();
        }
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }

    fn run(self) -> Result<Outcome> {
        if let Some(threads) = self.threads {
            rayon::ThreadPoolBuilder::new().num_threads(threads.get()).build_global().map_err(Error::new)?;
        }
        match self.command {
            Some(Command::Diff(args)) => args.run(),
            Some(Command::Audit(args)) => args.run(),
            Some(Command::Gdb(args)) => args.run(),
            Some(Command::Lldb(args)) => args.run(),
            Some(Command::Explain(args)) => args.run(),
            Some(Command::Repair(args)) => args.run(),
            Some(Command::Snapshot(args)) => args.run(),
            Some(Command::Verify(args)) => args.run(),
            Some(Command::Blame(args)) => args.run(),
            Some(Command::IsLost(args)) => args.run(),
            Some(Command::IsWrong(args)) => args.run(),
            Some(Command::Salvage(args)) => args.run(),
            Some(Command::Simulate(args)) => args.run(),
            Some(Command::Completions(args)) => args.run(),
            Some(Command::Man(args)) => args.run(),
            None if self.statistics => statistics::run(&self.analyze.inputs),
            None => {
                hints::refuse_misspelt_command(&self.analyze.inputs)?;
                self.analyze.run()
            }
        }
    }
}

/// Runs the `dbgstats` command on this process's arguments.
pub fn main() -> ExitCode {
    if let Some(code) = crate::compiler::run_as_rustc_wrapper() {
        return code;
    }
    let cli = Cli::parse_strictly();
    if cli.time {
        timing::enable();
    }
    let outcome = timing::phase("total", || cli.run());
    for (phase, time) in timing::finished_phases() {
        files::tell("time", format_args!("{:8.3} s  {phase}", time.as_secs_f64()));
    }
    match outcome {
        Ok(Outcome::Passed) => ExitCode::SUCCESS,
        Ok(Outcome::Failed) => ExitCode::from(1),
        Err(error) => {
            files::tell("error", error);
            ExitCode::from(2)
        }
    }
}
