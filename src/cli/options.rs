//! Options that several commands share. Each falls back on the configuration file.

use std::path::{Path, PathBuf};

use super::config::Config;
use super::files::warn;
use super::output::OutputArgs;
use crate::diff::gates::{Gate, Limit};
use crate::error::{Error, Result};
use crate::input::{Search, Sources, containers};
use crate::load::Loader;
use crate::model::groups::{By, Sort};
use crate::model::paths::{PathMap, Root};
use crate::model::{Build, Detail, Filter, NamePatterns, PathGlobs};
use crate::report::text::counted;
use crate::view::{Presentation, SourceLinks};

const GAPS_LISTED: usize = 5;

/// A list on the command line replaces the configured one.
pub fn or_configured<T: Clone>(given: &[T], configured: &[T]) -> Vec<T> {
    if given.is_empty() { configured } else { given }.to_vec()
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// The separate debug file, or dSYM, of a stripped input
    #[arg(long, value_name = "FILE")]
    debug_file: Option<PathBuf>,

    /// Also look here for debug files, .dwo and .dwp files and dSYMs; repeatable
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,

    /// The architecture to take from a fat Mach-O file
    #[arg(long)]
    arch: Option<String>,

    /// Measure what can be read when some debug info is missing or corrupt
    #[arg(long)]
    allow_incomplete: bool,

    /// Rewrite source paths that start with FROM; repeatable
    #[arg(long, value_name = "FROM=TO", value_parser = |text: &str| PathMap::try_from(text.to_owned()))]
    path_map: Vec<PathMap>,

    /// Read options from FILE [default: ./dbgstats.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl InputArgs {
    pub fn config(&self) -> Result<Config> {
        Config::load(self.config.as_deref())
    }

    pub fn loader(&self, config: &Config) -> Result<Loader> {
        let architecture = self.arch.as_ref().or(config.arch.as_ref()).map(|name| containers::architecture_named(name));
        let search = Search {
            debug_file: self.debug_file.clone().or(config.debug_file.clone()),
            debug_dirs: existing(or_configured(&self.debug_dir, &config.debug_dir.0), "--debug-dir")?,
            architecture: architecture
                .transpose()
                .map_err(|cause| Error::new(format_args!("unknown --arch: {cause}")))?,
        };
        let allow_incomplete = self.allow_incomplete || config.allow_incomplete;
        Ok(Loader { search, allow_incomplete, path_maps: or_configured(&self.path_map, &config.path_map.0) })
    }
}

/// Loads a build, and says on standard error what it lacks.
pub fn load(loader: &Loader, path: &Path, detail: Detail) -> Result<Build> {
    let build = loader.load(path, detail)?;
    build.gaps.iter().take(GAPS_LISTED).for_each(|gap| warn(&gap.message));
    if let Some(more @ 1..) = build.gaps.len().checked_sub(GAPS_LISTED) {
        warn(format_args!("{}: and {more} more, which --format json lists", build.name));
    }
    if let Some((first, rest)) = build.objects_without_debug_info.split_first() {
        let others = if rest.is_empty() {
            "has".into()
        } else {
            format!("and {} have", counted(rest.len() as u64, "other object"))
        };
        warn(format_args!("{first} {others} code but no debug info, so nothing there is counted"));
    }
    if build.oddities.oversized_functions > 0 {
        let functions = counted(build.oddities.oversized_functions, "function");
        warn(format_args!("{}: line figures leave out {functions} with too many variables times lines", build.name));
    }
    let oddities: Vec<String> =
        build.oddities.named().iter().filter(|it| it.0 > 0).map(|&(count, noun)| counted(count, noun)).collect();
    if !oddities.is_empty() {
        warn(format_args!("{}: ignored {}", build.name, oddities.join(", ")));
    }
    Ok(build)
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Count only functions declared in files that match; repeatable
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,

    /// Leave out functions declared in files that match; repeatable
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,

    /// Count only functions with this name, which may hold * and ?; repeatable
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
}

impl FilterArgs {
    pub fn filter(&self, config: &Config) -> Result<Filter> {
        Ok(Filter {
            include: PathGlobs::new(&or_configured(&self.include, &config.include.0))?,
            exclude: PathGlobs::new(&or_configured(&self.exclude, &config.exclude.0))?,
            functions: NamePatterns::new(&or_configured(&self.function, &config.function.0))?,
        })
    }
}

pub fn warn_of_idle_globs(filter: &Filter, build: &Build) {
    let root = Root::of(build);
    for glob in filter.idle_globs(build, &root) {
        let start = if root.0.is_empty() { "." } else { &root.0 };
        warn(format_args!("{}: {glob} matches no function; relative globs start at {start}", build.name));
    }
}

pub fn nothing_matches(build: &Build) -> Error {
    let root = Root::of(build);
    let paths = if root.0.is_empty() { String::new() } else { format!(" (relative globs start at {})", root.0) };
    Error::in_file(
        &build.name,
        format_args!("the filters match no function{paths}; see what there is with --by file,function"),
    )
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Rows")]
pub struct RowArgs {
    /// Break the totals down; levels nest, as in `file,function`
    #[arg(long, value_enum, value_delimiter = ',', value_name = "LEVEL")]
    by: Vec<By>,

    /// The order of rows [default: uncovered]
    #[arg(long, value_enum, value_name = "KEY")]
    sort: Option<Sort>,

    /// Link places in markdown to this URL, with {path} and {line} filled in
    #[arg(long, value_name = "TEMPLATE")]
    source_url: Option<String>,

    #[command(flatten)]
    sources: SourceArgs,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SourceArgs {
    /// Look here for the source files to show; repeatable
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
}

impl SourceArgs {
    pub fn sources(&self, config: &Config) -> Result<Sources> {
        Ok(Sources { folders: existing(or_configured(&self.source_dir, &config.source_dir.0), "--source-dir")? })
    }
}

fn existing(folders: Vec<PathBuf>, flag: &str) -> Result<Vec<PathBuf>> {
    match folders.iter().find(|folder| !folder.is_dir()) {
        Some(missing) => Err(Error::in_file(missing, format_args!("no such folder; check {flag}"))),
        None => Ok(folders),
    }
}

impl RowArgs {
    pub fn presentation(&self, config: &Config, filter: &Filter) -> Result<Presentation> {
        let by = or_configured(&self.by, &config.by.0);
        if let Some(repeated) = (1..by.len()).find(|&index| by[..index].contains(&by[index])) {
            return Err(Error::new(format_args!("--by names {} twice", by[repeated].name())));
        }
        let template = self.source_url.clone().or(config.source_url.clone());
        let is_usable = |it: &String| it.starts_with("http") && (it.contains("{path}") || it.contains("{file}"));
        if !template.as_ref().is_none_or(is_usable) {
            return Err(Error::new("--source-url needs an http(s) URL with {path} in it, and usually {line}"));
        }
        let sort = self.sort.or(config.sort).unwrap_or_default();
        Ok(Presentation {
            by,
            sort,
            links: SourceLinks(template),
            sources: self.sources.sources(config)?,
            is_filtered: !filter.is_empty(),
        })
    }
}

impl OutputArgs {
    pub fn or_configured(&self, config: &Config) -> Self {
        let files = or_configured(&self.files, &config.output.0);
        Self { format: self.format.or(config.format), files, rows: self.rows.or(config.rows) }
    }
}

/// The limits for these gates: the overall one, if set, and then each budget's.
pub fn limits(config: &Config, overall: &[(Gate, Option<f64>)]) -> Result<Vec<Limit>> {
    let mut limits: Vec<Limit> =
        overall.iter().filter_map(|&(gate, limit)| Some(Limit { gate, limit: limit?, paths: None })).collect();
    for budget in &config.budget {
        let paths = (budget.path.0.join(", "), PathGlobs::new(&budget.path.0)?);
        for &(gate, _) in overall {
            let limit = match gate {
                Gate::MinCoverage => budget.min_coverage.map(|limit| limit.0),
                Gate::MaxDrop => budget.max_drop.map(|limit| limit.0),
                Gate::MaxLost => budget.max_lost.map(f64::from),
                Gate::MaxSizeGrowth => None,
            };
            limits.extend(limit.map(|limit| Limit { gate, limit, paths: Some(paths.clone()) }));
        }
    }
    Ok(limits)
}
