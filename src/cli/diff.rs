//! `dbgstats diff`

use std::path::PathBuf;

use super::Outcome;
use super::config::{Accept, Amount, Percent, parse_limit};
use super::options::{self, FilterArgs, InputArgs, RowArgs};
use super::output::OutputArgs;
use crate::diff::gates::Gate;
use crate::diff::{Acceptance, Diff, fold_relabelled_instances};
use crate::error::{Error, Result};
use crate::model::{Detail, Filter, NamePatterns, PathGlobs};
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
    rows: RowArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    input: InputArgs,
}

impl Args {
    pub fn run(&self) -> Result<Outcome> {
        let config = self.input.config()?;
        let loader = self.input.loader(&config)?;
        if loader.search.debug_file.is_some() {
            return Err(Error::new(
                "--debug-file is for one input; give the two debug files as OLD and NEW, or use --debug-dir",
            ));
        }
        let filter = self.filter.filter(&config)?;
        let presentation = self.rows.presentation(&config, &filter)?;
        let output = self.output.or_configured(&config).resolve(&[self.old.clone(), self.new.clone()])?;
        let accepted = config.accept.iter().map(acceptance).collect::<Result<Vec<_>>>()?;
        let overall = [
            (Gate::MaxDrop, self.max_drop.or(config.max_drop).map(|limit| limit.0)),
            (Gate::MaxLost, self.max_lost.or(config.max_lost).map(f64::from)),
            (Gate::MaxSizeGrowth, self.max_size_growth.or(config.max_size_growth).map(|limit| limit.0)),
            (Gate::MinCoverage, self.min_coverage.or(config.min_coverage).map(|limit| limit.0)),
        ];
        let limits = options::limits(&config, &overall)?;

        let mut old = options::load(&loader, &self.old, Detail::Lines)?;
        let mut new = options::load(&loader, &self.new, Detail::Lines)?;
        fold_relabelled_instances(&mut old, &mut new);
        options::warn_of_idle_globs(&filter, &new);
        let diff = Diff::new(&old, &new, &filter, &accepted);
        if diff.changes.is_empty() && !filter.is_empty() {
            return Err(options::nothing_matches(&old));
        }
        let gates: Vec<_> = limits.iter().map(|limit| limit.check_diff(&diff, &filter)).collect();
        output.emit(&DiffReport::new(&diff, &presentation, &gates))?;
        drop(diff);
        // Freeing millions of records one by one would only delay the exit.
        std::mem::forget((old, new));
        Ok(Outcome::of_gates(&gates, &output))
    }
}

fn acceptance(accept: &Accept) -> Result<Acceptance> {
    let functions = Filter {
        include: PathGlobs::new(&accept.path.0)?,
        functions: NamePatterns::new(&accept.function.0)?,
        ..Filter::default()
    };
    Ok(Acceptance { functions, variables: NamePatterns::new(&accept.variable.0)? })
}
