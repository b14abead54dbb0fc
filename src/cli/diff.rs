//! `dbgstats diff`

use std::path::{Path, PathBuf};

use super::config::{Amount, Percent, parse_limit};
use super::options::{MeasureArgs, ReportArgs, ReportOptions};
use super::output::Output;
use super::{Outcome, files, loading};
use crate::diff::{self, Acceptance, Comparable, Diff, Score};
use crate::error::{Error, Result};
use crate::gates::{Gate, GateResult, Limit};
use crate::load::Loader;
use crate::model::paths::Root;
use crate::model::{Build, Detail, Filter, Measure, Ratio};
use crate::timing;
use crate::view::diff::DiffReport;
use crate::view::trend::Trend;
use crate::view::variants::Variants;
use crate::view::{Presentation, causes};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats diff app-old app-new                          What changed, worst first
  dbgstats diff app-O0 app-O2 --by file                  What optimising costs, by file
  dbgstats diff app-gcc app-clang --reference app-O0     Two compilers, where the values are needed
  dbgstats diff base.dbgstats app --max-drop 0.5 -o comment.md   Gate a pull request
  dbgstats diff v1.dbgstats v2.dbgstats v3.dbgstats      The trend over several builds
  dbgstats diff app-O2 app-Og app-lto --variants         Which flags to build with")]
pub struct Args {
    /// The baseline: a build or a snapshot
    old: PathBuf,

    /// The build or snapshot to judge
    new: PathBuf,

    /// Later builds or snapshots, oldest first, for a trend. Gates then judge every step
    later: Vec<PathBuf>,

    /// Compare each build with the first, as other ways to build the same source, in place of a trend
    #[arg(long, conflicts_with = "reference")]
    variants: bool,

    /// An unoptimised build of the same source, to rank by the lines where the program still uses each value
    #[arg(long, value_name = "FILE")]
    reference: Option<PathBuf>,

    #[command(flatten)]
    measure: MeasureArgs,

    /// Fail if the coverage of the same variables drops by more
    #[arg(long, value_name = "POINTS", value_parser = parse_limit::<Amount>, help_heading = "Gates")]
    max_drop: Option<Amount>,

    /// Fail if more variables vanish from the debug info. One that is still listed, with no location, counts for --max-drop
    #[arg(long, value_name = "N", help_heading = "Gates")]
    max_lost: Option<u32>,

    /// Fail if the debug sections grow by more
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Amount>, help_heading = "Gates")]
    max_size_growth: Option<Amount>,

    /// Fail if a larger share of the code newly has no variable information, as without -g or with -g1
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Percent>, help_heading = "Gates")]
    max_undescribed: Option<Percent>,

    /// Fail if the coverage of NEW is lower
    #[arg(long, value_name = "PERCENT", value_parser = parse_limit::<Percent>, help_heading = "Gates")]
    min_coverage: Option<Percent>,

    #[command(flatten)]
    report: ReportArgs,
}

impl Args {
    pub fn run(&self) -> Result<Outcome> {
        let mut inputs = vec![self.old.clone(), self.new.clone()];
        inputs.extend_from_slice(&self.later);
        let with_reference = [inputs.as_slice(), self.reference.as_slice()].concat();
        let ReportOptions { config, loader, filter, presentation, output } = self.report.resolve(&with_reference)?;
        if loader.search.debug_file.is_some() {
            return Err(Error::new(
                "--debug-file is for one input; give the two debug files as OLD and NEW, or use --debug-dir",
            ));
        }
        let loader = self.measure.applied_to(loader, &config);
        let accepted = config.acceptances()?;
        let limits = config.limits(&[
            (Gate::MaxDrop, self.max_drop.or(config.max_drop).map(|limit| limit.0)),
            (Gate::MaxLost, self.max_lost.or(config.max_lost).map(f64::from)),
            (Gate::MaxSizeGrowth, self.max_size_growth.or(config.max_size_growth).map(|limit| limit.0)),
            (Gate::MaxUndescribed, self.max_undescribed.or(config.max_undescribed).map(|limit| limit.0)),
            (Gate::MinCoverage, self.min_coverage.or(config.min_coverage).map(|limit| limit.0)),
        ])?;
        let reference = self.reference.as_ref().map(|path| loading::load_reference(&loader, path)).transpose()?;
        let command = Command { loader, reference, filter, accepted, limits, presentation, output };
        if self.variants {
            command.run_variants(&inputs)
        } else if self.later.is_empty() {
            command.run_pair(&self.old, &self.new)
        } else {
            command.run_trend(&inputs)
        }
    }
}

/// A diff's options, resolved.
struct Command {
    loader: Loader,
    reference: Option<Build>,
    filter: Filter,
    accepted: Vec<Acceptance>,
    limits: Vec<Limit>,
    presentation: Presentation,
    output: Output,
}

impl Command {
    fn run_pair(&self, old: &Path, new: &Path) -> Result<Outcome> {
        // One after the other: each load keeps every core busy, and needs twice the memory of the build it leaves.
        let old = self.with_needs(self.load(old)?)?;
        let new = self.load_to_judge(new)?;
        let builds = timing::phase("align the builds", || Comparable::owning(old, new));
        let diff = self.compare(&builds)?;
        warn_of_unmatched_patterns(&diff, &self.filter, &self.accepted);
        let gates = self.check_gates(&diff);
        self.output.emit(&DiffReport::new(&diff, &self.presentation, &gates))?;
        // Freeing millions of records one by one would only delay the exit.
        std::mem::forget(diff);
        std::mem::forget(builds);
        Ok(Outcome::of_gates(&gates, &self.output))
    }

    fn run_trend(&self, paths: &[PathBuf]) -> Result<Outcome> {
        let mut trend = Trend::new(paths.len() - 1, self.output.has_page());
        let first = self.with_needs(self.load(&paths[0])?)?;
        let mut previous = None;
        for (index, path) in paths.iter().enumerate().skip(1) {
            let new = self.load(path)?;
            {
                // In the first step, the build before is the first build, so the step's own verdict serves.
                let since_first = if previous.is_some() { Some(self.verdict_between(&first, &new)) } else { None };
                let builds = Comparable::borrowing(previous.as_ref().unwrap_or(&first), &new);
                let diff = self.compare(&builds)?;
                let since_first = since_first.unwrap_or(diff.verdict);
                if index == paths.len() - 1 {
                    warn_of_unmatched_patterns(&diff, &self.filter, &self.accepted);
                }
                let gates = self.check_gates(&diff);
                trend.add(&diff, since_first.change(), &self.presentation, self.output.limit(), gates);
            }
            previous = Some(self.with_needs(new)?);
        }
        self.output.emit(&trend)?;
        Ok(Outcome::of_gates(&trend.gates, &self.output))
    }

    fn verdict_between(&self, old: &Build, new: &Build) -> Score {
        Diff::new(&Comparable::borrowing(old, new), &self.filter, &self.accepted).verdict
    }

    fn run_variants(&self, paths: &[PathBuf]) -> Result<Outcome> {
        let mut variants = Variants::default();
        let baseline = self.load(&paths[0])?;
        let baseline_in_backtrace = self.backtrace_coverage(&paths[0]);
        for path in &paths[1..] {
            let variant = self.load_to_judge(path)?;
            let builds = Comparable::borrowing(&baseline, &variant);
            let diff = self.compare(&builds)?;
            if Some(path) == paths.last() {
                warn_of_unmatched_patterns(&diff, &self.filter, &self.accepted);
            }
            variants.add(&diff, [baseline_in_backtrace, self.backtrace_coverage(path)], self.check_gates(&diff));
        }
        self.output.emit(&variants)?;
        Ok(Outcome::of_gates(&variants.gates, &self.output))
    }

    /// None for an input that has no code to audit. Any other fault was reported when it was first loaded.
    fn backtrace_coverage(&self, path: &Path) -> Option<Ratio> {
        let loader = Loader { measure: Some(Measure::Backtrace), ..self.loader.clone() };
        let build = loader.load(path, Detail::Functions).ok()?;
        let root = Root::of(&build);
        Some(build.totals_of(|function| self.filter.keeps(&root, function)).tally().all().coverage())
    }

    fn load(&self, path: &Path) -> Result<Build> {
        loading::load(&self.loader, path, Detail::Lines)
    }

    /// Also warns if gdb misreads the build. That matters for a build that someone will debug, and not for a baseline.
    fn load_to_judge(&self, path: &Path) -> Result<Build> {
        let build = self.load(path)?;
        loading::warn_if_gdb_misreads(&self.loader, path, &build);
        Ok(build)
    }

    /// Copies from `--reference`, if there is one, the lines at which the program still needs each variable.
    fn with_needs(&self, mut build: Build) -> Result<Build> {
        if let Some(reference) = &self.reference
            && !diff::lend_needs(reference, &mut build)
        {
            let cause = format_args!("shares no variable with {}; --reference needs the same source", build.name);
            return Err(Error::in_file(&reference.name, cause));
        }
        Ok(build)
    }

    fn compare<'a>(&self, builds: &'a Comparable<'_>) -> Result<Diff<'a>> {
        crate::load::check_one_measure(builds.builds())?;
        let diff = Diff::new(builds, &self.filter, &self.accepted);
        if self.output.is_only_csv()
            && let Some(warning) = causes::undescribed_warning(&diff)
        {
            files::warn(format_args!("{}: {warning}", diff.pairing.new.name));
        }
        let has_variables = diff.all_scores().next().is_some();
        let has_undescribed_code = diff.undescribed.iter().flatten().any(|code| code.is_placed);
        if !self.filter.is_empty() && !has_variables && !has_undescribed_code {
            return Err(loading::nothing_matches(diff.pairing.old));
        }
        Ok(diff)
    }

    fn check_gates(&self, diff: &Diff<'_>) -> Vec<GateResult> {
        self.limits.iter().map(|limit| limit.check_diff(diff, &self.filter)).collect()
    }
}

fn warn_of_unmatched_patterns(diff: &Diff<'_>, filter: &Filter, accepted: &[Acceptance]) {
    loading::warn_of_unmatched_globs(filter, diff.pairing.new);
    loading::warn_of_unmatched_acceptances(accepted, diff.pairing.old);
}
