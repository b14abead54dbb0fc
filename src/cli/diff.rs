//! `dbgstats diff`

use std::path::PathBuf;

use super::config::{Amount, Percent, parse_limit};
use super::options::{ReportArgs, ReportOptions};
use super::{Outcome, files, loading};
use crate::diff::gates::Gate;
use crate::diff::{Comparable, Diff};
use crate::error::{Error, Result};
use crate::model::Detail;
use crate::view::diff::DiffReport;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats diff app-old app-new                          What changed, worst first
  dbgstats diff app-O0 app-O2 --by file                  What optimising costs, by file
  dbgstats diff base.dbgstats app --max-drop 0.5 -o comment.md   Gate a pull request")]
pub struct Args {
    /// The baseline: a build or a snapshot
    old: PathBuf,

    /// The build or snapshot to judge
    new: PathBuf,

    /// Fail if like-for-like coverage drops by more
    #[arg(long, value_name = "POINTS", value_parser = parse_limit::<Amount>, help_heading = "Gates")]
    max_drop: Option<Amount>,

    /// Fail if more variables are lost
    #[arg(long, value_name = "N", help_heading = "Gates")]
    max_lost: Option<u32>,

    /// Fail if the debug sections grow by more
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Amount>, help_heading = "Gates")]
    max_size_growth: Option<Amount>,

    /// Fail if NEW covers less than this share of its scope bytes
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Percent>, help_heading = "Gates")]
    min_coverage: Option<Percent>,

    #[command(flatten)]
    report: ReportArgs,
}

impl Args {
    pub fn run(&self) -> Result<Outcome> {
        let ReportOptions { config, loader, filter, presentation, output } =
            self.report.resolve(&[self.old.clone(), self.new.clone()])?;
        if loader.search.debug_file.is_some() {
            return Err(Error::new(
                "--debug-file is for one input; give the two debug files as OLD and NEW, or use --debug-dir",
            ));
        }
        let accepted = config.acceptances()?;
        let overall = [
            (Gate::MaxDrop, self.max_drop.or(config.max_drop).map(|limit| limit.0)),
            (Gate::MaxLost, self.max_lost.or(config.max_lost).map(f64::from)),
            (Gate::MaxSizeGrowth, self.max_size_growth.or(config.max_size_growth).map(|limit| limit.0)),
            (Gate::MinCoverage, self.min_coverage.or(config.min_coverage).map(|limit| limit.0)),
        ];
        let limits = config.limits(&overall)?;

        let old = loading::load(&loader, &self.old, Detail::Lines)?;
        let new = loading::load(&loader, &self.new, Detail::Lines)?;
        let builds = Comparable::owning(old, new);
        let [old, new] = builds.builds();
        loading::warn_of_idle_globs(&filter, new);
        for (number, _) in (1..).zip(&accepted).filter(|(_, acceptance)| !acceptance.matches_any(old)) {
            files::warn(format_args!("[[accept]] number {number} matches no variable of {}", old.name));
        }
        let diff = Diff::new(&builds, &filter, &accepted);
        if diff.changes.is_empty() && !filter.is_empty() {
            return Err(loading::nothing_matches(old));
        }
        let gates: Vec<_> = limits.iter().map(|limit| limit.check_diff(&diff, &filter)).collect();
        output.emit(&DiffReport::new(&diff, &presentation, &gates))?;
        drop(diff);
        // Freeing millions of records one by one would only delay the exit.
        std::mem::forget(builds);
        Ok(Outcome::of_gates(&gates, &output))
    }
}
