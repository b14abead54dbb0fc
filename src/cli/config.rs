//! `dbgstats.toml`: defaults for the options, budgets per path, and accepted regressions.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer};

use crate::diff::Acceptance;
use crate::error::{Error, Result};
use crate::gates::{BudgetPaths, Gate, Limit};
use crate::model::groups::{By, Sort};
use crate::model::paths::PathMap;
use crate::model::{Filter, Measure, NamePatterns, PathGlobs};
use crate::report::Format;

const DEFAULT_FILE: &str = "dbgstats.toml";
/// Replacements for those of serde's words that speak of Rust's types.
const PLAIN_WORDS: [(&str, &str); 5] = [
    ("unknown field", "unknown key"),
    ("expected f64", "expected a number, without quotes"),
    ("expected u32", "expected a whole number of 0 or more"),
    ("expected usize", "expected a whole number of 0 or more"),
    ("invalid type: map, expected a sequence", "this table can repeat, so it takes double brackets, as in [[budget]]"),
];

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    #[serde(deserialize_with = "levels")]
    pub by: List<By>,
    pub measure: Option<Measure>,
    pub sort: Option<Sort>,
    pub rows: Option<usize>,
    pub format: Option<Format>,
    pub output: List<PathBuf>,
    pub source_url: Option<String>,
    pub source_dir: List<PathBuf>,
    #[serde(deserialize_with = "globs")]
    pub include: List<String>,
    #[serde(deserialize_with = "globs")]
    pub exclude: List<String>,
    pub function: List<String>,
    pub path_map: List<PathMap>,
    pub debug_file: Option<PathBuf>,
    pub debug_dir: List<PathBuf>,
    pub arch: Option<String>,
    pub allow_incomplete: bool,
    pub min_coverage: Option<Percent>,
    pub max_drop: Option<Amount>,
    pub max_lost: Option<u32>,
    pub max_size_growth: Option<Amount>,
    pub max_wrong: Option<Percent>,
    pub max_undescribed: Option<Percent>,
    pub budget: Vec<Budget>,
    pub accept: Vec<Accept>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Budget {
    #[serde(deserialize_with = "globs")]
    pub path: List<String>,
    pub min_coverage: Option<Percent>,
    pub max_drop: Option<Amount>,
    pub max_lost: Option<u32>,
    pub max_undescribed: Option<Percent>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Accept {
    #[serde(alias = "file", deserialize_with = "globs")]
    pub path: List<String>,
    pub function: List<String>,
    pub variable: List<String>,
    pub reason: String,
}

impl Config {
    /// Reads the given file, or else the nearest default one, if there is any.
    pub fn load(given: Option<&Path>) -> Result<Self> {
        let Some(path) = given.map(Path::to_path_buf).or_else(nearest_default_file) else { return Ok(Self::default()) };
        let path = path.as_path();
        let text = std::fs::read_to_string(path)
            .map_err(|cause| Error::in_file(path, format_args!("cannot read: {cause}")))?;
        crate::input::files_read::note(path);
        let mut config: Self = toml::from_str(&text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            let mut message = error.message().to_owned();
            for (serdes_words, plain_words) in PLAIN_WORDS {
                message = message.replace(serdes_words, plain_words);
            }
            Error::new(format_args!("{}:{line}: {message}", path.display()))
        })?;
        let sets_nothing = |it: &Budget| {
            it.min_coverage.is_none() && it.max_drop.is_none() && it.max_lost.is_none() && it.max_undescribed.is_none()
        };
        if config.budget.iter().any(sets_nothing) {
            return Err(Error::in_file(path, "a [[budget]] needs min-coverage, max-drop, max-lost or max-undescribed"));
        }
        let names_nothing = |it: &Accept| it.path.0.is_empty() && it.function.0.is_empty() && it.variable.0.is_empty();
        if config.accept.iter().any(names_nothing) {
            return Err(Error::in_file(path, "an [[accept]] needs path, function or variable"));
        }
        config.resolve_paths_from(path.parent().unwrap_or(Path::new("")));
        Ok(config)
    }

    /// A relative path in the file starts at the file's own folder, not at the current one.
    fn resolve_paths_from(&mut self, folder: &Path) {
        let lists = [&mut self.output.0, &mut self.source_dir.0, &mut self.debug_dir.0];
        for path in lists.into_iter().flatten().chain(&mut self.debug_file) {
            *path = folder.join(&*path);
        }
    }

    /// The limits for these gates: the overall one, if set, and then each budget's.
    pub fn limits(&self, overall: &[(Gate, Option<f64>)]) -> Result<Vec<Limit>> {
        let mut limits = Vec::new();
        for &(gate, limit) in overall {
            if let Some(limit) = limit {
                limits.push(Limit { gate, limit, paths: None });
            }
        }
        for budget in &self.budget {
            let paths = BudgetPaths { text: budget.path.0.join(", "), globs: PathGlobs::new(&budget.path.0)? };
            for &(gate, _) in overall {
                let limit = match gate {
                    Gate::MinCoverage => budget.min_coverage.map(|limit| limit.0),
                    Gate::MaxDrop => budget.max_drop.map(|limit| limit.0),
                    Gate::MaxLost => budget.max_lost.map(f64::from),
                    Gate::MaxUndescribed => budget.max_undescribed.map(|limit| limit.0),
                    Gate::MaxSizeGrowth | Gate::MaxWrong => None,
                };
                if let Some(limit) = limit {
                    limits.push(Limit { gate, limit, paths: Some(paths.clone()) });
                }
            }
        }
        Ok(limits)
    }

    pub fn acceptances(&self) -> Result<Vec<Acceptance>> {
        let acceptance = |accept: &Accept| {
            let functions = Filter {
                include: PathGlobs::new(&accept.path.0)?,
                functions: NamePatterns::new(&accept.function.0)?,
                ..Filter::default()
            };
            Ok(Acceptance {
                functions,
                variables: NamePatterns::new(&accept.variable.0)?,
                reason: accept.reason.clone(),
            })
        };
        self.accept.iter().map(acceptance).collect()
    }
}

/// Looks in the current folder, and then in each folder above it up to the root of its repository. Outside a
/// repository a file above may be anybody's, so it is not read.
fn nearest_default_file() -> Option<PathBuf> {
    let here = std::env::current_dir().unwrap_or_default();
    let is_repository = |folder: &Path| [".git", ".hg", ".jj"].iter().any(|marker| folder.join(marker).exists());
    let levels_to_root = here.ancestors().position(is_repository).unwrap_or(0);
    let candidate = |level: usize| PathBuf::from_iter(std::iter::repeat_n("..", level)).join(DEFAULT_FILE);
    (0..=levels_to_root).map(candidate).find(|file| file.exists())
}

/// Reads `by`, which may also be written as on the command line: `"file,function"`.
fn levels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<List<By>, D::Error> {
    let List::<String>(items) = List::deserialize(deserializer)?;
    let names = items.iter().flat_map(|item| item.split(','));
    let levels = names.map(|name| By::deserialize(name.trim().into_deserializer()));
    Ok(List(levels.collect::<Result<_, D::Error>>()?))
}

/// Reads globs, and checks them now, while an error can still name its line.
fn globs<'de, D: Deserializer<'de>>(deserializer: D) -> Result<List<String>, D::Error> {
    let globs = List::deserialize(deserializer)?;
    match PathGlobs::new(&globs.0) {
        Ok(_) => Ok(globs),
        Err(cause) => Err(de::Error::custom(cause)),
    }
}

/// A limit of zero or more.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Amount(pub f64);

impl TryFrom<f64> for Amount {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        if value.is_finite() && value >= 0.0 { Ok(Self(value)) } else { Err("expected a number of 0 or more") }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Percent(pub f64);

impl TryFrom<f64> for Percent {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        if (0.0..=100.0).contains(&value) { Ok(Self(value)) } else { Err("expected a percentage from 0 to 100") }
    }
}

/// A limit as typed on the command line, where `5%` is as good as `5`.
pub fn parse_limit<T: TryFrom<f64, Error = &'static str>>(text: &str) -> Result<T, &'static str> {
    let number: f64 = text.trim_end_matches('%').parse().map_err(|_| "expected a number such as 1.5")?;
    T::try_from(number)
}

/// A list, which may be written as its one item.
#[derive(Debug)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

// An untagged enum would do, but would replace the item's own error with "did not match any variant".
impl<'de, T: Deserialize<'de>> de::Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a string or a list of strings")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        T::deserialize(text.into_deserializer()).map(|item| Self(vec![item]))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, items: A) -> Result<Self, A::Error> {
        Vec::deserialize(de::value::SeqAccessDeserializer::new(items)).map(Self)
    }
}
