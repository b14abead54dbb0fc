//! `dbgstats FILE...`

use std::path::PathBuf;

use super::config::{Percent, parse_limit};
use super::options::{MeasureArgs, ReportArgs, ReportOptions};
use super::{Outcome, files, loading};
use crate::error::{Error, Result};
use crate::gates::Gate;
use crate::load::Loader;
use crate::model::{Build, Detail};
use crate::view::analysis::AnalysisReport;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Programs, libraries, objects, archives, folders or snapshots. Several are set side by side
    #[arg(value_name = "FILE", required = true)]
    pub inputs: Vec<PathBuf>,

    #[command(flatten)]
    measure: MeasureArgs,

    /// Fail if coverage is lower
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Percent>, help_heading = "Gates")]
    min_coverage: Option<Percent>,

    /// Fail if a larger share of the code has no variable information, as without -g or with -g1
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Percent>, help_heading = "Gates")]
    max_undescribed: Option<Percent>,

    #[command(flatten)]
    report: ReportArgs,
}

impl Args {
    pub fn run(&self) -> Result<Outcome> {
        let ReportOptions { config, loader, filter, presentation, output } = self.report.resolve(&self.inputs)?;
        let loader = Loader { prefers_functions: output.prints_brief(), ..self.measure.applied_to(loader, &config) };
        let limits = config.limits(&[
            (Gate::MinCoverage, self.min_coverage.or(config.min_coverage).map(|it| it.0)),
            (Gate::MaxUndescribed, self.max_undescribed.or(config.max_undescribed).map(|it| it.0)),
        ])?;

        // More detail takes more time, so a build is measured only in as much as the rows, gates, filters and page
        // need.
        let mut details: Vec<Detail> = presentation.by.iter().map(|by| by.detail()).collect();
        details.extend(limits.iter().map(|limit| limit.gate.detail()));
        if !filter.is_empty() {
            details.push(Detail::Functions);
        }
        if output.has_page() {
            details.push(Detail::Lines);
        }
        let detail = details.into_iter().max().unwrap_or(Detail::Units);
        let mut builds = Vec::new();
        let mut gates = Vec::new();
        for path in &self.inputs {
            let mut build = loading::load(&loader, path, detail)?;
            check_has_variables(&build)?;
            loading::warn_if_gdb_misreads(&loader, path, &build);
            loading::warn_of_unmatched_globs(&filter, &build);
            for limit in &limits {
                let result = limit.check_build(&build, &filter);
                gates.push(if self.inputs.len() > 1 { result.in_build(&build.name) } else { result });
            }
            filter.apply(&mut build);
            if !filter.is_empty() && build.functions.is_empty() {
                return Err(loading::nothing_matches(&build));
            }
            builds.push(build);
        }
        crate::load::check_one_measure(&builds)?;
        let report = AnalysisReport::new(&builds, &presentation, &gates);
        output.emit(&report)?;
        let outcome = Outcome::of_gates(&gates, &output);
        // Freeing millions of records one by one would only delay the exit.
        std::mem::forget(report);
        std::mem::forget(builds);
        Ok(outcome)
    }
}

/// Refuses a build whose debug info has no functions at all, and warns of one that has no variables.
pub fn check_has_variables(build: &Build) -> Result<()> {
    const ADVICE: &str = "build with -g rather than -g1 or -gline-tables-only (in Cargo, debug = 2)";
    let tally = build.tally();
    if tally.code.functions == 0 && build.code_bytes > 0 && build.is_complete() {
        return Err(Error::in_file(
            &build.name,
            format_args!("its debug info describes none of its functions; {ADVICE}"),
        ));
    }
    if tally.all().variables() == 0 {
        files::warn(format_args!(
            "{}: its debug info describes no local variables; if it has some, {ADVICE}",
            build.name
        ));
    }
    Ok(())
}
