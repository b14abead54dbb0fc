//! Limits that a build, a change or a run has to stay within. Whether a limit is met is decided only here, and reports
//! just show the result.
//!
//! A [`Gate`] is a kind of limit, such as `min-coverage`. A *budget* is a `[[budget]]` table of the configuration,
//! which sets limits for some source paths only.

mod coverage;
mod regression;
mod undescribed;
mod wrong_values;

use std::collections::BTreeMap;

pub use self::wrong_values::check_wrong_values;
use crate::diff::Diff;
use crate::model::paths::Root;
use crate::model::{Build, Detail, Filter, Measure, PathGlobs};

const CAUSES_NAMED: usize = 3;
const NOTHING_MEASURED: &str = "there are no variables to measure";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    MinCoverage,
    MaxDrop,
    MaxLost,
    MaxSizeGrowth,
    MaxUndescribed,
    MaxWrong,
}

impl Gate {
    /// The least detail in which a build has to be measured for this gate.
    pub fn detail(self) -> Detail {
        if self == Self::MinCoverage { Detail::Variables } else { Detail::Lines }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::MinCoverage => "min-coverage",
            Self::MaxDrop => "max-drop",
            Self::MaxLost => "max-lost",
            Self::MaxSizeGrowth => "max-size-growth",
            Self::MaxUndescribed => "max-undescribed",
            Self::MaxWrong => "max-wrong",
        }
    }
}

/// One gate, over the whole build or over the paths of a `[[budget]]`.
#[derive(Clone, Debug)]
pub struct Limit {
    pub gate: Gate,
    pub limit: f64,
    pub paths: Option<BudgetPaths>,
}

#[derive(Clone, Debug)]
pub struct BudgetPaths {
    /// The globs as the user wrote them.
    pub text: String,
    pub globs: PathGlobs,
}

/// The figure that a gate compares with its limit.
#[derive(Clone, Debug)]
pub enum Reading {
    Value(f64),
    /// Why there is no value. The gate fails.
    Unknown(&'static str),
    /// Why a budget has nothing to judge although its path is right. The gate passes.
    NothingToJudge(&'static str),
}

impl Reading {
    fn value_or(value: Option<f64>, why_unknown: &'static str) -> Self {
        value.map_or(Self::Unknown(why_unknown), Self::Value)
    }

    /// No gate passes on builds that could only partly be read.
    fn if_complete(self, builds: &[&Build]) -> Self {
        if builds.iter().all(|build| build.is_complete()) { self } else { Self::Unknown("the input is incomplete") }
    }

    /// A gate on usable bytes cannot pass if no code could be audited. The figure would only be what the debug info
    /// claims, which is not what the gate asks about.
    fn if_audited(self, builds: &[&Build]) -> Self {
        let is_unaudited = |build: &&Build| {
            build.measure != Measure::Located && build.audited_bytes == 0 && !build.not_audited.is_empty()
        };
        if builds.iter().any(is_unaudited) { Self::Unknown("no code could be audited") } else { self }
    }
}

#[derive(Clone, Debug)]
pub struct GateResult {
    pub gate: Gate,
    pub limit: f64,
    /// The paths of its budget, or which of several builds it is about. None for a gate on the one whole build.
    pub scope: Option<String>,
    pub reading: Reading,
    /// The files or sections that add most to the reading, each with how much, in the gate's own unit.
    pub causes: Vec<(String, f64)>,
    pub caveat: Option<Caveat>,
}

/// What a reading leaves out.
#[derive(Clone, Copy, Debug)]
pub enum Caveat {
    /// `__func__` and its like, which the totals include.
    FunctionNames,
    /// This many bytes of code have no debug info, so we cannot tell whether their source lies in a budget's folders.
    Unplaced(u64),
    /// The code that had no variable information in the old build either.
    AlreadyUndescribed,
}

impl GateResult {
    /// Says which of several builds it is about.
    pub fn in_build(self, name: &str) -> Self {
        let scope = match self.scope {
            Some(paths) => format!("{paths} in {name}"),
            None => name.to_owned(),
        };
        Self { scope: Some(scope), ..self }
    }

    pub fn passed(&self) -> bool {
        match (&self.reading, self.gate) {
            (Reading::Unknown(_), _) => false,
            (Reading::NothingToJudge(_), _) => true,
            (Reading::Value(value), Gate::MinCoverage) => *value >= self.limit,
            (Reading::Value(value), _) => *value <= self.limit,
        }
    }
}

/// How much each file or section adds to a reading.
type Causes<'c> = BTreeMap<&'c str, f64>;

impl Limit {
    /// Checks one build, which must have been measured in the gate's detail.
    pub fn check_build(&self, build: &Build, filter: &Filter) -> GateResult {
        match self.gate {
            Gate::MaxUndescribed => self.check_all_undescribed(build, filter),
            _ => self.check_coverage(build, filter),
        }
    }

    pub fn check_diff(&self, diff: &Diff<'_>, filter: &Filter) -> GateResult {
        let builds = [diff.pairing.old, diff.pairing.new];
        if self.gate == Gate::MaxUndescribed {
            return self.check_undescribed(&builds, diff.pairing.new, &diff.undescribed, filter);
        }
        if let Some(result) = self.if_nothing_to_judge(&builds, filter) {
            return result;
        }
        match self.gate {
            Gate::MinCoverage if self.was_all_removed(diff) => self.nothing_to_judge(&builds, "its code was removed"),
            Gate::MinCoverage => self.check_coverage(diff.pairing.new, filter),
            Gate::MaxSizeGrowth => self.check_size_growth(diff.pairing.old, diff.pairing.new),
            _ => self.check_regression(diff),
        }
    }

    /// Whether the file is among the budget's paths. A limit without paths covers every file.
    fn covers(&self, root: &Root, file: &str) -> bool {
        self.paths.as_ref().is_none_or(|paths| paths.globs.matches(root, file))
    }

    fn result(&self, reading: Reading, causes: Causes<'_>) -> GateResult {
        let mut causes: Vec<(&str, f64)> = causes.into_iter().filter(|&(_, amount)| amount > 0.0).collect();
        causes.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        GateResult {
            gate: self.gate,
            limit: self.limit,
            scope: self.paths.as_ref().map(|paths| paths.text.clone()),
            reading,
            causes: causes.into_iter().take(CAUSES_NAMED).map(|(name, amount)| (name.to_owned(), amount)).collect(),
            caveat: None,
        }
    }

    /// If this is a budget whose path matches no function, or only functions that the filter leaves out, returns its
    /// result. Otherwise returns None, and the limit has to be checked.
    fn if_nothing_to_judge(&self, builds: &[&Build], filter: &Filter) -> Option<GateResult> {
        self.paths.as_ref()?;
        let mut matches_any = false;
        for build in builds {
            let root = Root::of(build);
            for function in build.functions.iter().filter(|function| self.covers(&root, &function.file)) {
                if filter.keeps(&root, function) {
                    return None;
                }
                matches_any = true;
            }
        }
        if matches_any {
            return Some(self.nothing_to_judge(builds, "the filters leave out its path"));
        }
        let reading = Reading::Unknown("its path matches no function; see --by file");
        Some(self.result(reading.if_complete(builds), Causes::new()))
    }

    fn nothing_to_judge(&self, builds: &[&Build], why: &'static str) -> GateResult {
        self.result(Reading::NothingToJudge(why).if_complete(builds), Causes::new())
    }
}
