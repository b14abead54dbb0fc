//! Limits that a build, or a change, has to stay within.

use std::collections::BTreeMap;

use crate::model::paths::Root;
use crate::model::{Build, Counts, PathGlobs};

const CAUSES_NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    MinCoverage,
    MaxDrop,
    MaxLost,
    MaxSizeGrowth,
}

impl Gate {
    pub fn name(self) -> &'static str {
        match self {
            Self::MinCoverage => "min-coverage",
            Self::MaxDrop => "max-drop",
            Self::MaxLost => "max-lost",
            Self::MaxSizeGrowth => "max-size-growth",
        }
    }
}

/// One gate, over the whole build or over some paths.
#[derive(Clone, Debug)]
pub struct Limit {
    pub gate: Gate,
    pub limit: f64,
    /// The globs as the user wrote them, and compiled.
    pub paths: Option<(String, PathGlobs)>,
}

#[derive(Clone, Debug)]
pub enum Reading {
    Value(f64),
    /// Why there is none, which fails the gate.
    Unknown(&'static str),
}

pub const INCOMPLETE: Reading = Reading::Unknown("the input is incomplete");
pub const NOTHING_MEASURED: Reading = Reading::Unknown("there are no variables to measure");

#[derive(Clone, Debug)]
pub struct GateResult {
    pub gate: Gate,
    pub limit: f64,
    pub scope: Option<String>,
    pub reading: Reading,
    /// The files or sections that weigh most, in the gate's own unit.
    pub causes: Vec<(String, f64)>,
}

impl GateResult {
    pub fn passed(&self) -> bool {
        match (&self.reading, self.gate) {
            (Reading::Unknown(_), _) => false,
            (Reading::Value(value), Gate::MinCoverage) => *value >= self.limit,
            (Reading::Value(value), _) => *value <= self.limit,
        }
    }
}

impl Limit {
    pub fn covers(&self, root: &Root, file: &str) -> bool {
        self.paths.as_ref().is_none_or(|(_, globs)| globs.matches(root, file))
    }

    pub fn result(&self, reading: Reading, causes: BTreeMap<&str, f64>) -> GateResult {
        let mut causes: Vec<(String, f64)> =
            causes.into_iter().filter(|it| it.1 > 0.0).map(|it| (it.0.to_owned(), it.1)).collect();
        causes.sort_by(|a, b| b.1.total_cmp(&a.1));
        causes.truncate(CAUSES_NAMED);
        GateResult {
            gate: self.gate,
            limit: self.limit,
            scope: self.paths.as_ref().map(|paths| paths.0.clone()),
            reading,
            causes,
        }
    }

    /// Checks a minimum on a build that was measured down to functions.
    pub fn check_coverage(&self, build: &Build) -> GateResult {
        let root = Root::of(build);
        let mut total = Counts::default();
        let mut uncovered: BTreeMap<&str, f64> = BTreeMap::new();
        for function in build.functions.iter().filter(|function| self.covers(&root, &function.file)) {
            for counts in function.variables.iter().map(|variable| variable.counts()) {
                *uncovered.entry(root.relative(&function.file)).or_default() += counts.uncovered_bytes() as f64;
                total += &counts;
            }
        }
        uncovered.values_mut().for_each(|bytes| *bytes *= 100.0 / total.scope_bytes as f64);
        let reading = if build.is_complete() {
            total.coverage().percent().map_or(NOTHING_MEASURED, Reading::Value)
        } else {
            INCOMPLETE
        };
        self.result(reading, uncovered)
    }
}
