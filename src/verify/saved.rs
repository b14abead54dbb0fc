//! The parts of `verify`'s JSON report that later commands read. `verify --baseline` reads the `declarations`, and
//! `blame --from` reads the rest.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::run::Launch;
use super::shape::LocationShape;
use super::verdict::Verdict;
use crate::error::{Error, InFile, Result};
use crate::model::Cause;

#[derive(Deserialize)]
pub struct SavedResult {
    /// False if some input could not be judged, or if no value was compared with the reference's.
    judged: bool,
    /// If the run was not judged, the first warning says why.
    warnings: Vec<String>,
    pub rerun: Rerun,
    pub declarations: Vec<SavedFunction>,
    rows: Vec<SavedFinding>,
}

/// All that is needed to run the programs again. The environment is left out, since it may hold secrets.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rerun {
    /// Where the programs ran. The other paths are relative to it.
    pub folder: String,
    /// The two programs first, and then the other watched modules.
    pub modules: Vec<SavedModule>,
    pub inputs: Vec<SavedInput>,
    pub hits: u32,
    pub max_stops: u64,
    pub timeout_seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedModule {
    pub reference: String,
    pub build: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedInput {
    pub arguments: Vec<String>,
    pub stdin: Option<String>,
}

/// A function with a wrong variable. Its other variables are listed too, since pairing needs them all in order to tell
/// which variable of a later build is which.
#[derive(Serialize, Deserialize)]
pub struct SavedFunction {
    pub name: String,
    pub symbol: String,
    pub file: String,
    pub line: u32,
    pub variables: Vec<SavedVariable>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedVariable {
    pub name: String,
    pub line: u32,
    pub parameter: bool,
    pub wrong: bool,
}

/// One of the report's rows.
#[derive(Clone, Deserialize)]
pub struct SavedFinding {
    verdict: String,
    cause: Option<String>,
    pub function: String,
    pub variable: String,
    pub member: Option<String>,
    pub declared_line: u32,
    pub file: String,
    pub line: u32,
    frame: String,
    pub shown: String,
    pub expected: Vec<String>,
    pub has_more_expected: bool,
    pub location: String,
    pub shape: LocationShape,
    accepted: bool,
    known: bool,
    pub command: String,
    pub module: String,
    pub unit: String,
    pub input: usize,
}

impl SavedFinding {
    pub fn is_outer(&self) -> bool {
        self.frame == "outer"
    }

    pub fn cause(&self) -> Option<Cause> {
        Cause::named(self.cause.as_deref()?)
    }

    /// The variable with its member, as in `box.size`.
    pub fn name(&self) -> String {
        format!("{}{}", self.variable, self.member.as_deref().unwrap_or_default())
    }
}

impl SavedResult {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).in_file(path)?;
        let result = Self::parse(path, text.trim_start_matches('\u{feff}'))?;
        result.ok_or_else(|| Error::in_file(path, "is not the JSON of `dbgstats verify`"))
    }

    /// Returns None for JSON that another command wrote. `path` is only for messages.
    pub fn parse(path: &Path, text: &str) -> Result<Option<Self>> {
        /// The fields by which the JSON of `verify` is recognised.
        #[derive(Deserialize)]
        struct Kind {
            first_frame: Option<serde::de::IgnoredAny>,
            rerun: Option<serde::de::IgnoredAny>,
        }
        let unreadable = |cause| Error::in_file(path, format_args!("is not the JSON of a dbgstats report: {cause}"));
        let kind: Kind = serde_json::from_str(text).map_err(unreadable)?;
        if kind.first_frame.is_none() {
            return Ok(None);
        }
        if kind.rerun.is_none() {
            return Err(Error::in_file(path, "is from an older dbgstats; run `dbgstats verify` again"));
        }
        let result: Self = serde_json::from_str(text).map_err(unreadable)?;
        let has_input = |row: &SavedFinding| row.input < result.rerun.inputs.len();
        if result.rerun.modules.is_empty() || !result.rows.iter().all(has_input) {
            return Err(Error::in_file(path, "lacks a program or an input that its rows refer to"));
        }
        // With several inputs, one may be unjudged while another has findings, and those are sound. Without any, the
        // result would read as that of a program in which nothing is wrong.
        if !result.judged && result.new_wrong_findings().next().is_none() {
            let why = result.warnings.first().map_or("It does not say why", String::as_str);
            let cause = format_args!("is from a run that was not judged, so it cannot tell what is wrong. {why}");
            return Err(Error::in_file(path, cause));
        }
        Ok(Some(result))
    }

    /// The wrong variables that neither an `[[accept]]` nor the run's own baseline covers.
    pub fn new_wrong_findings(&self) -> impl Iterator<Item = &SavedFinding> {
        self.rows.iter().filter(|row| row.verdict == Verdict::Wrong.name() && !row.accepted && !row.known)
    }
}

impl Rerun {
    pub fn path(&self, name: &str) -> PathBuf {
        Path::new(&self.folder).join(name)
    }

    /// The files that the runs read, as far as they are known. Every argument is included, since it may be a path.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let modules = self.modules.iter().flat_map(|module| [&module.reference, &module.build]);
        let inputs = self.inputs.iter().flat_map(|input| input.stdin.iter().chain(&input.arguments));
        modules.chain(inputs).map(|name| self.path(name))
    }

    pub(super) fn launch(&self, input: &SavedInput) -> Launch {
        Launch {
            argv0: self.path(&self.modules[0].build),
            arguments: input.arguments.iter().map(Into::into).collect(),
            stdin: input.stdin.as_deref().map(|name| self.path(name)),
            timeout: Duration::try_from_secs_f64(self.timeout_seconds).unwrap_or_default(),
            folder: Some(self.folder.clone().into()),
            environment: Vec::new(),
        }
    }
}

impl SavedInput {
    pub(super) fn of(launch: &Launch) -> Self {
        Self {
            arguments: launch.arguments.iter().map(|argument| argument.to_string_lossy().into_owned()).collect(),
            stdin: launch.stdin.as_ref().map(|path| path.to_string_lossy().into_owned()),
        }
    }
}
