//! `dbgstats verify`

use std::ffi::OsString;
use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::config::{Percent, parse_limit};
use super::options::{ReportArgs, ReportOptions};
use super::{Outcome, files, loading};
use crate::error::{Error, InFile, Result};
use crate::gates;
use crate::model::Build;
use crate::verify::{Launch, Options, SavedResult, verify};
use crate::view::Presentation;
use crate::view::verify::VerifyReport;

/// Run two builds, and find the values that a debugger shows wrongly
///
/// This RUNS both programs, without a shell: once each, and to confirm a finding REFERENCE up to 2 times and BUILD
/// up to 6 times for each input. Whatever they do to files or the network happens each time. It works on x86-64 Linux.
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Both programs are run: REFERENCE up to 2 times, and BUILD up to 6 times.

Examples:
  dbgstats verify app-O0 app-O2                          Wrong and stale values, with gdb commands
  dbgstats verify app-O0 app-O2 --stdin in.txt -- -v     With input and arguments
  dbgstats verify debug/tests release/tests              A test suite, with the libraries that it loads
  dbgstats verify app-O0 app-O2 --by cause               Wrong variables by what is known of their cause
  dbgstats verify app-O0 app-O2 --baseline known.json    Fail only on what is newly wrong
  dbgstats verify app-O0 app-O2 --max-wrong 0.5 -o v.md  Gate on the share of wrong values")]
pub struct Args {
    /// An unoptimised build of the same source, with debug info
    reference: PathBuf,

    /// The build to judge
    build: PathBuf,

    /// Arguments for both programs
    #[arg(last = true)]
    arguments: Vec<OsString>,

    /// Their standard input. Repeat it to run them on each file [default: none]
    #[arg(long, value_name = "FILE", help_heading = "Runs")]
    stdin: Vec<PathBuf>,

    /// Run them once for each line of this file, which holds further arguments, quoted as for a shell
    #[arg(long, value_name = "FILE", help_heading = "Runs")]
    arguments_from: Option<PathBuf>,

    /// End a run after this long
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = seconds, help_heading = "Runs")]
    timeout: Duration,

    /// Stop watching a run after this many stops
    #[arg(long, value_name = "N", default_value = "2000000", help_heading = "Runs")]
    max_stops: NonZeroU64,

    /// Look at each statement of BUILD the first N times that it runs
    #[arg(long, value_name = "N", default_value = "3", help_heading = "Runs")]
    hits: NonZeroU32,

    /// Fail only if a greater share of the values is wrong [default: fail if any is]
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Percent>, help_heading = "Gates")]
    max_wrong: Option<Percent>,

    /// Fail only on variables that are not wrong in this JSON of an earlier run
    #[arg(long, value_name = "FILE", help_heading = "Gates")]
    baseline: Option<PathBuf>,

    #[command(flatten)]
    report: ReportArgs,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "expected a number of seconds above 0";
    let number: f64 = text.trim_end_matches('s').parse().map_err(|_| EXPECTED)?;
    match Duration::try_from_secs_f64(number) {
        Ok(duration) if !duration.is_zero() => Ok(duration),
        _ => Err(EXPECTED),
    }
}

/// The words of each line that has any.
fn read_argument_lines(path: &Path) -> Result<Vec<Vec<String>>> {
    let text = std::fs::read_to_string(path).in_file(path)?;
    let mut lines = Vec::new();
    for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let words =
            shlex::split(line).ok_or_else(|| Error::in_file(path, format_args!("line {number} has an open quote")))?;
        if !words.is_empty() {
            lines.push(words);
        }
    }
    if lines.is_empty() { Err(Error::in_file(path, "has no line with arguments")) } else { Ok(lines) }
}

/// Every run reads its standard input from the start, so that has to be a file which can be opened again and again.
fn check_stdin(path: &Path) -> Result<()> {
    // The kind of file is checked first, since opening a pipe would wait for its writer.
    if !path.metadata().in_file(path)?.is_file() && path != Path::new("/dev/null") {
        return Err(Error::in_file(path, "is not a plain file; --stdin needs one that every run can read anew"));
    }
    std::fs::File::open(path).in_file(path)?;
    Ok(())
}

impl Args {
    /// One input for every combination of a line of `--arguments-from` and a file of `--stdin`.
    fn launches(&self) -> Result<Vec<Launch>> {
        let lines = match &self.arguments_from {
            Some(path) => read_argument_lines(path)?,
            None => vec![Vec::new()],
        };
        let stdins: Vec<Option<&PathBuf>> =
            if self.stdin.is_empty() { vec![None] } else { self.stdin.iter().map(Some).collect() };
        let mut launches = Vec::new();
        for line in &lines {
            for stdin in &stdins {
                let arguments = self.arguments.iter().cloned().chain(line.iter().map(OsString::from)).collect();
                launches.push(Launch { arguments, stdin: stdin.cloned(), timeout: self.timeout, ..Launch::default() });
            }
        }
        Ok(launches)
    }

    pub fn run(mut self) -> Result<Outcome> {
        let inputs: Vec<PathBuf> = [&self.reference, &self.build]
            .into_iter()
            .chain(&self.stdin)
            .chain(&self.arguments_from)
            .chain(&self.baseline)
            .cloned()
            .collect();
        let by_cause = self.report.take_by_cause();
        let ReportOptions { config, loader, filter, presentation, output } = self.report.resolve(&inputs)?;
        let presentation = Presentation { by_cause, ..presentation };
        let baseline = self.baseline.as_deref().map(SavedResult::read).transpose()?;
        if loader.search.debug_file.is_some() {
            return Err(Error::new("--debug-file is for one input; use --debug-dir"));
        }
        for path in &self.stdin {
            check_stdin(path)?;
        }
        let accepted = config.acceptances()?;
        let check = |build: &Build| {
            let checked = loading::check_filter(&filter, build);
            loading::warn_of_unmatched_acceptances(&accepted, build);
            checked
        };
        let options = Options {
            inputs: self.launches()?,
            filter: filter.clone(),
            accepted: accepted.clone(),
            hits: self.hits.get(),
            max_stops: self.max_stops.get(),
        };
        let mut verification = verify([&self.reference, &self.build], &loader, options, check)?;
        if let Some(baseline) = baseline {
            verification.compare_with(&baseline.declarations);
        }

        let limit = self.max_wrong.or(config.max_wrong).map(|limit| limit.0);
        let (has_passed, gate) = gates::check_wrong_values(&verification, limit);
        let report = VerifyReport::new(&verification, &presentation, gate.as_slice());
        output.emit(&report)?;
        if !output.shows_table_on_terminal() {
            for warning in report.warnings() {
                files::warn(warning.plain());
            }
        }
        let outcome = Outcome::of_gates(gate.as_slice(), &output);
        Ok(if has_passed { outcome } else { Outcome::Failed })
    }
}
