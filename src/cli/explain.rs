//! `dbgstats explain`

use std::path::PathBuf;

use super::loading::GAPS_LISTED;
use super::options::{InputArgs, SourceArgs};
use super::output::OutputArgs;
use super::{Outcome, files};
use crate::error::{Error, Result};
use crate::explain::{Contents, Place};
use crate::view::question::Question;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats explain app parser.c:120                 Every variable in scope at a line
  dbgstats explain app 0x4011d6 count               One variable at an address
  dbgstats explain app main+0x1a --caller           A frame of a backtrace
  dbgstats explain app parse_header                 A function's source, line by line
  dbgstats explain app init@net/util.c              One of several functions called init
  dbgstats explain app parser.c:120 count --baseline app-old")]
pub struct Args {
    /// The build. For a function, a snapshot will do
    file: PathBuf,

    /// FILE:LINE, an address such as 0x1140 or main+26, or a function, optionally as NAME@FILE[:LINE]
    #[arg(value_parser = Place::parse)]
    place: Place,

    /// Show only this variable
    variable: Option<String>,

    /// Take the address as one that a call returns to, as in every frame of a backtrace but the first
    #[arg(long)]
    caller: bool,

    /// Show this older build alongside
    #[arg(long, value_name = "OLD")]
    baseline: Option<PathBuf>,

    /// An unoptimised build of the same source, to show where the program still uses each value
    #[arg(long, value_name = "FILE")]
    reference: Option<PathBuf>,

    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    input: InputArgs,
}

impl Args {
    pub fn run(&self) -> Result<Outcome> {
        if self.caller && !matches!(self.place, Place::Address(_)) {
            return Err(Error::new("--caller needs an address, such as 0x1140 or main+26"));
        }
        let config = self.input.config()?;
        let loader = self.input.loader(&config)?;
        let inputs: Vec<PathBuf> = self.baseline.iter().chain(&self.reference).chain([&self.file]).cloned().collect();
        let output = self.output.resolve(&inputs)?;
        // `--debug-file` belongs to the main build alone.
        let mut other_loader = loader.clone();
        other_loader.search.debug_file = None;
        let read_other =
            |path: &Option<PathBuf>| path.as_ref().map(|path| Contents::read(path, &other_loader)).transpose();
        let contents = Contents::read(&self.file, &loader)?;
        let (baseline, reference) = (read_other(&self.baseline)?, read_other(&self.reference)?);
        let question = Question {
            subject: contents.open(&loader),
            baseline: baseline.as_ref().map(|contents| contents.open(&other_loader)),
            reference: reference.as_ref().map(|contents| contents.open(&other_loader)),
            variable: self.variable.as_deref(),
            is_caller: self.caller,
            loader: &loader,
            sources: self.sources.sources(&config)?,
            limit: output.limit(),
            emit: &|report| output.emit(report),
        };
        let answered = question.answer(&self.place);
        // A name may not have been found only because some debug info is missing. So that error is reported first.
        for gap in question.allowed_gaps()?.iter().take(GAPS_LISTED) {
            files::warn(&gap.message);
        }
        answered?;
        Ok(Outcome::Passed)
    }
}
