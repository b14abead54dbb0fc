//! Options that several commands share. Each falls back on the configuration file.

use std::path::PathBuf;
use std::sync::LazyLock;

use clap::ValueEnum;
use clap::builder::PossibleValue;

use super::config::Config;
use super::output::{Output, OutputArgs};
use crate::error::{Error, Result};
use crate::input::{Checkouts, Search, Sources};
use crate::load::Loader;
use crate::model::groups::{By, Sort};
use crate::model::paths::PathMap;
use crate::model::{CopyDetail, Filter, Measure, NamePatterns, PathGlobs};
use crate::view::{Presentation, SourceLinks};

/// A list on the command line replaces the configured one.
fn or_configured<T: Clone>(given: &[T], configured: &[T]) -> Vec<T> {
    if given.is_empty() { configured.to_vec() } else { given.to_vec() }
}

// What the reports on one build and on two share. A doc comment here would become their help.
#[derive(Debug, clap::Args)]
pub struct ReportArgs {
    #[command(flatten)]
    rows: RowArgs,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    input: InputArgs,
}

pub struct ReportOptions {
    pub config: Config,
    pub loader: Loader,
    pub filter: Filter,
    pub presentation: Presentation,
    pub output: Output,
}

impl ReportArgs {
    /// Removes the level `cause`, which only `verify` has, and returns whether it was given.
    pub fn take_by_cause(&mut self) -> bool {
        let count = self.rows.by.len();
        self.rows.by.retain(|level| level.0.is_some());
        self.rows.by.len() < count
    }

    /// `inputs` are the files that no report may replace.
    pub fn resolve(&self, inputs: &[PathBuf]) -> Result<ReportOptions> {
        let config = self.input.config()?;
        let loader = self.input.loader(&config)?;
        let filter = self.filter.filter(&config)?;
        let presentation = self.rows.presentation(&config, &filter)?;
        let output = self.output.or_configured(&config).resolve(inputs)?;
        // Only the page's listings show which copies of a line have a variable, so that is recorded only for a page.
        let copies = if output.has_page() { CopyDetail::Named } else { CopyDetail::Skipped };
        let loader = Loader { copies, ..loader };
        Ok(ReportOptions { config, loader, filter, presentation, output })
    }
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

    /// Read options from FILE [default: the nearest dbgstats.toml, up to the repository's root]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl InputArgs {
    pub fn config(&self) -> Result<Config> {
        Config::load(self.config.as_deref())
    }

    pub fn loader(&self, config: &Config) -> Result<Loader> {
        let architecture = self.arch.as_ref().or(config.arch.as_ref()).map(|name| name.parse());
        let search = Search {
            debug_file: self.debug_file.clone().or(config.debug_file.clone()),
            debug_dirs: existing(or_configured(&self.debug_dir, &config.debug_dir.0), "--debug-dir")?,
            architecture: architecture
                .transpose()
                .map_err(|cause| Error::new(format_args!("unknown --arch: {cause}")))?,
        };
        let allow_incomplete = self.allow_incomplete || config.allow_incomplete;
        Ok(Loader {
            search,
            allow_incomplete,
            path_maps: or_configured(&self.path_map, &config.path_map.0),
            ..Loader::default()
        })
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = None)]
pub struct MeasureArgs {
    /// Which bytes count as covered [default: located]
    #[arg(long, value_enum)]
    measure: Option<Measure>,
}

impl MeasureArgs {
    pub fn applied_to(&self, loader: Loader, config: &Config) -> Loader {
        Loader { measure: self.measure.or(config.measure), ..loader }
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Filters")]
struct FilterArgs {
    #[command(flatten)]
    globs: GlobArgs,

    /// Count only functions with this name, which may hold * and ?; repeatable
    #[arg(long, value_name = "NAME")]
    function: Vec<String>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct GlobArgs {
    /// Count only functions declared in files that match; repeatable
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,

    /// Leave out functions declared in files that match; repeatable
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
}

impl GlobArgs {
    pub fn filter(&self, config: &Config) -> Result<Filter> {
        Ok(Filter {
            include: PathGlobs::new(&or_configured(&self.include, &config.include.0))?,
            exclude: PathGlobs::new(&or_configured(&self.exclude, &config.exclude.0))?,
            ..Filter::default()
        })
    }
}

impl FilterArgs {
    fn filter(&self, config: &Config) -> Result<Filter> {
        let by_path = self.globs.filter(config)?;
        Ok(Filter { functions: NamePatterns::new(&or_configured(&self.function, &config.function.0))?, ..by_path })
    }
}

/// A value of `--by`. None stands for `cause`, which only `verify` has, and which is therefore no variant of `By`.
#[derive(Clone, Copy, Debug)]
struct Level(Option<By>);

impl ValueEnum for Level {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Level>> = LazyLock::new(|| {
            let mut all: Vec<Level> = By::value_variants().iter().map(|&by| Level(Some(by))).collect();
            all.push(Level(None));
            all
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        match self.0 {
            Some(by) => by.to_possible_value(),
            None => Some(PossibleValue::new("cause").hide(true)),
        }
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Rows")]
pub struct RowArgs {
    /// Break the totals down; levels nest, as in `file,function`
    #[arg(long, value_enum, value_delimiter = ',', value_name = "LEVEL")]
    by: Vec<Level>,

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
        let given: Option<Vec<By>> = self.by.iter().map(|level| level.0).collect();
        let given = given.ok_or_else(|| Error::new("--by cause is for `dbgstats verify`"))?;
        let by = or_configured(&given, &config.by.0);
        if let Some(repeated) = (1..by.len()).find(|&index| by[..index].contains(&by[index])) {
            return Err(Error::new(format_args!("--by names {} twice", by[repeated].name())));
        }
        let template = self.source_url.clone().or(config.source_url.clone());
        // `{file}` means the same as `{path}`. A stored dbgstats.toml may have it.
        let is_usable = |it: &String| it.starts_with("http") && (it.contains("{path}") || it.contains("{file}"));
        if !template.as_ref().is_none_or(is_usable) {
            return Err(Error::new("--source-url needs an http(s) URL with {path} in it, and usually {line}"));
        }
        let sort = self.sort.or(config.sort).unwrap_or_default();
        let sources = self.sources.sources(config)?;
        Ok(Presentation {
            by,
            by_cause: false,
            sort,
            links: SourceLinks { template, checkouts: Checkouts::around(&sources.folders) },
            sources,
            is_filtered: !filter.is_empty(),
        })
    }
}

impl OutputArgs {
    fn or_configured(&self, config: &Config) -> Self {
        let files = or_configured(&self.files, &config.output.0);
        Self { format: self.format.or(config.format), files, rows: self.rows.or(config.rows), details: self.details }
    }
}
