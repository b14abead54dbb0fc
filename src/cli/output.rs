//! The options that choose where a report goes and in which format.

use std::io::IsTerminal;
use std::path::PathBuf;

use anstream::{AutoStream, ColorChoice};

use super::files;
use crate::error::{Error, Result};
use crate::model::snapshot;
use crate::report::{Format, Invocation, Report, RowLimit, Screen, as_brief};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputArgs {
    /// Format of standard output [default: table]
    #[arg(long, value_enum)]
    pub format: Option<Format>,

    /// Also write the report to FILE, in the format that its extension names; repeatable
    #[arg(short = 'o', long = "output", value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// Rows to show in tables and markdown, 0 for all [default: 20, or what fits one screen]
    #[arg(short = 'n', long, value_name = "N")]
    pub rows: Option<usize>,

    /// Print the whole report, in place of the answer and the worst rows
    #[arg(long)]
    pub details: bool,
}

/// Validated destinations, settled before any slow work starts.
pub struct Output {
    /// None if nothing is printed.
    stdout: Option<Format>,
    files: Vec<(PathBuf, Format)>,
    limit: RowLimit,
    has_details: bool,
}

impl OutputArgs {
    pub fn resolve(&self, inputs: &[PathBuf]) -> Result<Output> {
        let mut files = Vec::new();
        for path in &self.files {
            files::refuse_overwrite(path, inputs)?;
            files::check_folder(path)?;
            let format = Format::from_extension(path).or(self.format).ok_or_else(|| {
                if snapshot::is_named_like_one(path) {
                    return Error::in_file(path, "is named like a snapshot, which `dbgstats snapshot` writes");
                }
                Error::in_file(
                    path,
                    format_args!("no format has this extension; use {}, or add --format", Format::EXTENSIONS),
                )
            })?;
            files.push((path.clone(), format));
        }
        // `--format json -o out.json` asks for one report, not two.
        let stdout = match self.format {
            Some(format) if files.iter().any(|&(_, of_file)| of_file == format) => None,
            Some(format) => Some(format),
            None => Some(Format::Table),
        };
        let limit = match self.rows {
            None => RowLimit::Unset,
            Some(0) => RowLimit::Rows(usize::MAX),
            Some(rows) => RowLimit::Rows(rows),
        };
        Ok(Output { stdout, files, limit, has_details: self.details })
    }
}

impl Output {
    pub fn paths(&self) -> Vec<&std::path::Path> {
        self.files.iter().map(|(path, _)| path.as_path()).collect()
    }

    /// The format of each file, and of standard output.
    fn formats(&self) -> impl Iterator<Item = Format> {
        self.files.iter().map(|&(_, format)| format).chain(self.stdout)
    }

    pub fn has_page(&self) -> bool {
        self.formats().any(|format| format == Format::Html)
    }

    pub fn is_only_csv(&self) -> bool {
        self.formats().all(|format| format == Format::Csv)
    }

    pub fn limit(&self) -> RowLimit {
        self.limit
    }

    pub fn prints_brief(&self) -> bool {
        self.stdout == Some(Format::Table) && !self.has_details
    }

    pub fn shows_table_on_terminal(&self) -> bool {
        self.stdout == Some(Format::Table) && std::io::stdout().is_terminal()
    }

    /// A report's caveats have no place in CSV, so they go to standard error.
    pub fn warn_if_csv(&self, caveats: impl IntoIterator<Item = String>) {
        if self.formats().any(|format| format == Format::Csv) {
            caveats.into_iter().for_each(files::warn);
        }
    }

    pub fn emit(&self, report: &dyn Report) -> Result<()> {
        crate::timing::phase("write the reports", || self.write(report))
    }

    fn write(&self, report: &dyn Report) -> Result<()> {
        for (path, format) in &self.files {
            files::save(path, |out| format.write(report, self.limit, Screen::default(), out))?;
        }
        let Some(format) = self.stdout else { return Ok(()) };
        let styled = AutoStream::choice(&std::io::stdout()) != ColorChoice::Never;
        let screen = Screen { styled, ..Screen::of_stdout() };
        if self.prints_brief() {
            let invocation = Invocation::new(std::env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()));
            return files::print(|out| out.write_all(as_brief(report, self.limit, &invocation, screen).as_bytes()));
        }
        files::print(|out| format.write(report, self.limit, screen, out))
    }
}
