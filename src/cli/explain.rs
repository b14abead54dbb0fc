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

    /// An unoptimised build of the same source, to show where the program needs each variable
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
        let output = self
            .output
            .resolve(&self.baseline.iter().chain(&self.reference).chain([&self.file]).cloned().collect::<Vec<_>>())?;
        let mut baseline_loader = loader.clone();
        baseline_loader.search.debug_file = None;
        let contents = Contents::read(&self.file, &loader)?;
        let others = [&self.baseline, &self.reference].map(Option::as_ref);
        let [old, reference] = others.map(|path| path.map(|path| Contents::read(path, &baseline_loader)).transpose());
        let others = [old?.zip(others[0]), reference?.zip(others[1])];
        let [baseline, reference] =
            others.each_ref().map(|it| it.as_ref().map(|(it, path)| it.open(path, &baseline_loader)));
        let question = Question {
            subject: contents.open(&self.file, &loader),
            baseline,
            reference,
            variable: self.variable.as_deref(),
            is_caller: self.caller,
            loader: &loader,
            sources: self.sources.sources(&config)?,
            limit: output.limit(),
            emit: &|report| output.emit(report),
        };
        let answered = question.answer(&self.place);
        // Missing debug info explains a missing name better than the name's own error would.
        question.allowed_gaps()?.iter().take(GAPS_LISTED).for_each(|gap| files::warn(&gap.message));
        answered.map(|()| Outcome::Passed)
    }
}
