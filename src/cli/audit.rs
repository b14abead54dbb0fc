//! `dbgstats audit`

use std::path::PathBuf;

use super::options::{ReportArgs, ReportOptions};
use super::{Outcome, analyze, loading};
use crate::error::Result;
use crate::load::Loader;
use crate::model::Detail;
use crate::view::audit::AuditReport;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats audit app                        Claimed, usable and in a backtrace, with the worst findings
  dbgstats audit app --by file              Where the most is taken off
  dbgstats audit app -o findings.csv        Every finding

Findings do not change the exit status. To gate on usable bytes, give --measure usable to the summary or to diff.")]
pub struct Args {
    /// A program, library, object, archive or folder
    file: PathBuf,

    #[command(flatten)]
    report: ReportArgs,
}

impl Args {
    pub fn run(&self) -> Result<Outcome> {
        let ReportOptions { loader, filter, presentation, output, .. } =
            self.report.resolve(std::slice::from_ref(&self.file))?;
        let loader = Loader { keeps_findings: true, ..loader };
        let least = if output.has_page() { Detail::Lines } else { Detail::Functions };
        let detail = presentation.by.iter().map(|by| by.detail()).fold(least, Detail::max);
        let mut build = loading::load(&loader, &self.file, detail)?;
        analyze::check_has_variables(&build)?;
        loading::warn_if_gdb_misreads(&loader, &self.file, &build);
        loading::warn_of_unmatched_globs(&filter, &build);
        filter.apply(&mut build);
        if !filter.is_empty() && build.functions.is_empty() {
            return Err(loading::nothing_matches(&build));
        }
        output.emit(&AuditReport::new(&build, &presentation))?;
        // Freeing millions of records one by one would only delay the exit.
        std::mem::forget(build);
        Ok(Outcome::Passed)
    }
}
