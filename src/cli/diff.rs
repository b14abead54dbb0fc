//! `dbgstats diff`

use std::path::PathBuf;

use super::config::{Amount, Percent, parse_limit};
use super::options::{MeasureArgs, ReportArgs, ReportOptions};
use super::output::Output;
use super::{Outcome, files, loading};
use crate::diff::gates::Gate;
use crate::diff::{self, Acceptance, Comparable, Diff};
use crate::error::{Error, Result};
use crate::model::{Build, Detail, Filter};
use crate::view::causes;
use crate::view::diff::DiffReport;
use crate::view::trend::Trend;

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats diff app-old app-new                          What changed, worst first
  dbgstats diff app-O0 app-O2 --by file                  What optimising costs, by file
  dbgstats diff app-gcc app-clang --reference app-O0     Two compilers, where the values are needed
  dbgstats diff base.dbgstats app --max-drop 0.5 -o comment.md   Gate a pull request
  dbgstats diff v1.dbgstats v2.dbgstats v3.dbgstats      The trend over several builds")]
pub struct Args {
    /// The baseline: a build or a snapshot
    old: PathBuf,

    /// The build or snapshot to judge
    new: PathBuf,

    /// Later builds or snapshots, oldest first, for a trend. Gates then judge every step
    later: Vec<PathBuf>,

    /// An unoptimised build of the same source, to rank by the lines where the program needs each variable
    #[arg(long, value_name = "FILE")]
    reference: Option<PathBuf>,

    #[command(flatten)]
    measure: MeasureArgs,

    /// Fail if like-for-like coverage drops by more
    #[arg(long, value_name = "POINTS", value_parser = parse_limit::<Amount>, help_heading = "Gates")]
    max_drop: Option<Amount>,

    /// Fail if more variables are lost
    #[arg(long, value_name = "N", help_heading = "Gates")]
    max_lost: Option<u32>,

    /// Fail if the debug sections grow by more
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Amount>, help_heading = "Gates")]
    max_size_growth: Option<Amount>,

    /// Fail if a larger share of the code newly has no variable information, as without -g or with -g1
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Percent>, help_heading = "Gates")]
    max_undescribed: Option<Percent>,

    /// Fail if NEW covers less than this share of its scope bytes
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Percent>, help_heading = "Gates")]
    min_coverage: Option<Percent>,

    #[command(flatten)]
    report: ReportArgs,
}

impl Args {
    pub fn run(&self) -> Result<Outcome> {
        let inputs = [&[self.old.clone(), self.new.clone()], &self.later[..]].concat();
        let ReportOptions { config, loader, filter, presentation, output } =
            self.report.resolve(&[&inputs, self.reference.as_slice()].concat())?;
        if loader.search.debug_file.is_some() {
            return Err(Error::new(
                "--debug-file is for one input; give the two debug files as OLD and NEW, or use --debug-dir",
            ));
        }
        let loader = self.measure.applied_to(loader, &config);
        let accepted = config.acceptances()?;
        let overall = [
            (Gate::MaxDrop, self.max_drop.or(config.max_drop).map(|limit| limit.0)),
            (Gate::MaxLost, self.max_lost.or(config.max_lost).map(f64::from)),
            (Gate::MaxSizeGrowth, self.max_size_growth.or(config.max_size_growth).map(|limit| limit.0)),
            (Gate::MaxUndescribed, self.max_undescribed.or(config.max_undescribed).map(|limit| limit.0)),
            (Gate::MinCoverage, self.min_coverage.or(config.min_coverage).map(|limit| limit.0)),
        ];
        let limits = config.limits(&overall)?;

        let check = |diff: &Diff<'_>| limits.iter().map(|limit| limit.check_diff(diff, &filter)).collect::<Vec<_>>();
        let load = |path| loading::load(&loader, path, Detail::Lines);
        let reference = self.reference.as_ref().map(|path| loading::load_reference(&loader, path)).transpose()?;
        let lend_to = |build: &mut Build| match &reference {
            Some(reference) if !diff::lend_needs(reference, build) => Err(Error::in_file(
                &reference.name,
                format_args!("shares no variable with {}; --reference needs the same source", build.name),
            )),
            _ => Ok(()),
        };

        let mut old = load(&self.old)?;
        lend_to(&mut old)?;
        if !self.later.is_empty() {
            let mut trend = Trend::default();
            for (step, path) in (1..).zip(&inputs[1..]) {
                let new = load(path)?;
                let builds = Comparable::borrowing(&old, &new);
                let diff = compare(&builds, &filter, &accepted, &output)?;
                if step == inputs.len() - 1 {
                    warn_of_idle_patterns(&diff, &filter, &accepted);
                }
                trend.add(&diff, &presentation, output.limit(), check(&diff));
                drop(diff);
                drop(builds);
                old = new;
                lend_to(&mut old)?;
            }
            output.emit(&trend)?;
            return Ok(Outcome::of_gates(&trend.gates, &output));
        }
        let builds = Comparable::owning(old, load(&self.new)?);
        let diff = compare(&builds, &filter, &accepted, &output)?;
        warn_of_idle_patterns(&diff, &filter, &accepted);
        let gates = check(&diff);
        output.emit(&DiffReport::new(&diff, &presentation, &gates))?;
        // Freeing millions of records one by one would only delay the exit.
        std::mem::forget(diff);
        std::mem::forget(builds);
        Ok(Outcome::of_gates(&gates, &output))
    }
}

fn compare<'a>(
    builds: &'a Comparable<'_>,
    filter: &Filter,
    accepted: &[Acceptance],
    output: &Output,
) -> Result<Diff<'a>> {
    crate::load::check_one_measure(builds.builds())?;
    let diff = Diff::new(builds, filter, accepted);
    if let Some(warning) = output.is_only_csv().then(|| causes::undescribed_warning(&diff)).flatten() {
        files::warn(format_args!("{}: {warning}", diff.pairing.new.name));
    }
    let is_empty = diff.changes.is_empty() && !diff.undescribed.iter().flatten().any(|code| code.is_placed);
    if is_empty && !filter.is_empty() { Err(loading::nothing_matches(diff.pairing.old)) } else { Ok(diff) }
}

fn warn_of_idle_patterns(diff: &Diff<'_>, filter: &Filter, accepted: &[Acceptance]) {
    let old = diff.pairing.old;
    loading::warn_of_idle_globs(filter, diff.pairing.new);
    for (number, _) in (1..).zip(accepted).filter(|(_, acceptance)| !acceptance.matches_any(old)) {
        files::warn(format_args!("[[accept]] number {number} matches no variable of {}", old.name));
    }
}
