//! `dbgstats blame`

use std::path::PathBuf;

use super::config::{Percent, parse_limit};
use super::output::{Output, OutputArgs};
use super::{Outcome, files};
use crate::blame::{self, Effort, Wanted};
use crate::compiler::{self, Database, Workshop};
use crate::error::{Error, Result};
use crate::report::Report;

/// Name the compiler pass that loses a variable, using your own clang, rustc or gcc
///
/// The command is run many times, and writes only to a temporary folder.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats blame --function parse --variable n -- clang -O2 -g -c parser.c
  dbgstats blame --function parse --variable n -o bug.md -- rustc -O -g lib.rs --crate-type lib
  dbgstats blame --function parse --variable n --compile-commands build src/parser.c
  dbgstats blame --survey -- clang -O2 -g -c parser.c")]
#[command(group = clap::ArgGroup::new("compile").required(true).args(["compile_commands", "command"]))]
pub struct Args {
    /// The function that declares the variable; a trailing part of a qualified name will do
    #[arg(long, value_name = "NAME", required_unless_present = "survey")]
    function: Option<String>,

    /// The parameter or local variable
    #[arg(long, value_name = "NAME", required_unless_present = "survey")]
    variable: Option<String>,

    /// The line that declares the variable, if several have its name
    #[arg(long, value_name = "N")]
    line: Option<u32>,

    /// The coverage below which the variable counts as lost [default: halfway down its loss]
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Percent>)]
    threshold: Option<Percent>,

    /// Measure after every pass that runs on the function, to find brief falls too (slow)
    #[arg(long)]
    thorough: bool,

    /// Count the debug records that each pass salvages and kills in the whole file (clang)
    #[arg(long, conflicts_with_all = ["function", "variable", "line", "threshold", "thorough"])]
    survey: bool,

    /// Take the command for SOURCE from this compile_commands.json, or from the one in this folder
    #[arg(long, value_name = "PATH", requires = "source")]
    compile_commands: Option<PathBuf>,

    /// The source file to look up with --compile-commands
    #[arg(value_name = "SOURCE")]
    source: Option<PathBuf>,

    /// The command that compiles one source file
    #[arg(last = true, value_name = "COMMAND", conflicts_with = "source")]
    command: Vec<String>,

    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(self) -> Result<Outcome> {
        let (output, report) = Workshop::with(|workshop| self.run_in(workshop))?;
        output.emit(&*report).map(|()| Outcome::Passed)
    }

    fn run_in(self, workshop: &Workshop) -> Result<(Output, Box<dyn Report>)> {
        let command = match (&self.compile_commands, &self.source) {
            (Some(database), Some(source)) => Database::read(database)?.command_for(source)?,
            (None, None) => compiler::commands_of(workshop, self.command)?.remove(0),
            _ => return Err(Error::new("put `--` before the compile command")),
        };
        let inputs: Vec<PathBuf> = command.paths().chain(self.compile_commands).collect();
        let output = self.output.resolve(&inputs)?;
        command.warnings.iter().for_each(files::warn);
        let report = match self.function.zip(self.variable) {
            Some((function, variable)) => {
                let effort = if self.thorough { Effort::EveryPass } else { Effort::Bisect };
                let wanted = Wanted { function, variable, line: self.line };
                blame::blame(workshop, &command, &wanted, self.threshold.map(|it| it.0), effort)?
            }
            None => blame::survey(workshop, &command)?,
        };
        Ok((output, report))
    }
}
