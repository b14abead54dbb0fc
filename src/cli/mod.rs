//! The command line: one file per command, each turning arguments into a report.

mod files;
mod output;
mod salvage;

use std::process::ExitCode;

use clap::Parser;

use crate::error::Result;

/// Measures how much of an optimised program a debugger can show.
#[derive(Parser)]
#[command(name = "dbgstats", version, arg_required_else_help = true, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    Salvage(salvage::Args),
}

/// How a command that ran to its end came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outcome {
    Passed,
    /// A gate or a check failed.
    Failed,
}

impl Cli {
    fn run(self) -> Result<Outcome> {
        match self.command {
            Some(Command::Salvage(args)) => args.run(),
            None => Ok(Outcome::Passed),
        }
    }
}

/// Runs the `dbgstats` command on this process's arguments.
pub fn main() -> ExitCode {
    match Cli::parse().run() {
        Ok(Outcome::Passed) => ExitCode::SUCCESS,
        Ok(Outcome::Failed) => ExitCode::from(1),
        Err(error) => {
            files::tell("error", error);
            ExitCode::from(2)
        }
    }
}
