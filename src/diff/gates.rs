//! Limits that a build, or a change, has to stay within.

use std::collections::BTreeMap;

use super::{Diff, Score};
use crate::model::paths::Root;
use crate::model::{Build, Counts, Filter, PathGlobs, SourceFunction};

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
    /// Why a budget has nothing to judge although its path is right, which passes.
    Idle(&'static str),
}

const NOTHING_MEASURED: &str = "there are no variables to measure";
const NOTHING_SHARED: &str = "the builds have no variables in common";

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
            (Reading::Idle(_), _) => true,
            (Reading::Value(value), Gate::MinCoverage) => *value >= self.limit,
            (Reading::Value(value), _) => *value <= self.limit,
        }
    }
}

impl Limit {
    fn covers(&self, root: &Root, file: &str) -> bool {
        self.paths.as_ref().is_none_or(|(_, globs)| globs.matches(root, file))
    }

    fn result(&self, reading: Reading, causes: BTreeMap<&str, f64>) -> GateResult {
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

    /// The result of a budget whose path matches no function, or only those that the filter leaves out.
    fn if_nothing_to_judge(&self, builds: &[&Build], filter: &Filter) -> Option<GateResult> {
        self.paths.as_ref()?;
        let mut is_there = false;
        for build in builds {
            let root = Root::of(build);
            for function in build.functions.iter().filter(|it| self.covers(&root, &it.file)) {
                if filter.keeps(&root, function) {
                    return None;
                }
                is_there = true;
            }
        }
        Some(match is_there {
            true => self.idle(builds, "the filters leave out its path"),
            false => self.result(reading(builds, None, "its path matches no function; see --by file"), BTreeMap::new()),
        })
    }

    fn idle(&self, builds: &[&Build], why: &'static str) -> GateResult {
        self.result(if_complete(builds, Reading::Idle(why)), BTreeMap::new())
    }

    /// Checks a minimum on the functions that the filter keeps. The build must have been measured down to them.
    pub fn check_coverage(&self, build: &Build, filter: &Filter) -> GateResult {
        if let Some(result) = self.if_nothing_to_judge(&[build], filter) {
            return result;
        }
        let root = Root::of(build);
        let mut total = Counts::default();
        let mut uncovered: BTreeMap<&str, f64> = BTreeMap::new();
        for function in build.functions.iter().filter(|it| self.covers(&root, &it.file) && filter.keeps(&root, it)) {
            for counts in function.variables.iter().map(|variable| variable.counts()) {
                *uncovered.entry(root.relative(&function.file)).or_default() += counts.uncovered_bytes() as f64;
                total += &counts;
            }
        }
        uncovered.values_mut().for_each(|bytes| *bytes *= 100.0 / total.scope_bytes as f64);
        self.result(reading(&[build], total.coverage().percent(), NOTHING_MEASURED), uncovered)
    }

    pub fn check_diff<'d>(&self, diff: &Diff<'d>, filter: &Filter) -> GateResult {
        let (old, new, root) = (diff.pairing.old, diff.pairing.new, &diff.pairing.old_root);
        if let Some(result) = self.if_nothing_to_judge(&[old, new], filter) {
            return result;
        }
        let changes = diff.changes.iter().filter_map(|change| {
            let sides = [(change.old.function, root), (change.new.function, &diff.pairing.new_root)];
            let file = |(function, root): (Option<&'d SourceFunction>, &Root)| {
                Some(root.relative(&function.filter(|it| self.covers(root, &it.file))?.file))
            };
            Some((change, sides.into_iter().find_map(file)?))
        });
        let mut causes: BTreeMap<&str, f64> = BTreeMap::new();
        match self.gate {
            Gate::MinCoverage => {
                let is_removed = changes.map(|(change, _)| change.score.removed > 0).min() == Some(true);
                return match is_removed && self.paths.is_some() {
                    true => self.idle(&[old, new], "its code was removed"),
                    false => self.check_coverage(new, filter),
                };
            }
            Gate::MaxSizeGrowth => {
                let growth = |was: u64, is: u64| 100.0 * (is as f64 - was as f64) / old.debug_bytes() as f64;
                let was = |name: &String| old.sections.get(name).copied().unwrap_or(0);
                causes.extend(new.sections.iter().map(|(name, &size)| (name.as_str(), growth(was(name), size))));
                let value = Some(growth(old.debug_bytes(), new.debug_bytes())).filter(|growth| growth.is_finite());
                return self.result(reading(&[old, new], value, NOTHING_MEASURED), causes);
            }
            Gate::MaxDrop | Gate::MaxLost => {}
        }
        let (mut total, mut matched) = (Score::default(), 0);
        for (change, file) in changes {
            // A budget must let through the change that adds or removes its path.
            matched += change.score.paired + change.score.lost + u64::from(self.paths.is_some());
            if !change.is_accepted {
                total += &change.score;
                let amount = if self.gate == Gate::MaxLost {
                    change.score.lost as f64
                } else {
                    -change.score.bytes_gained() as f64
                };
                *causes.entry(file).or_default() += amount;
            }
        }
        let value = if self.gate == Gate::MaxLost {
            total.lost as f64
        } else {
            causes.values_mut().for_each(|bytes| *bytes *= 100.0 / total.weight as f64);
            0.0 - total.change().unwrap_or(0.0)
        };
        self.result(reading(&[old, new], (matched > 0).then_some(value), NOTHING_SHARED), causes)
    }
}

fn reading(builds: &[&Build], value: Option<f64>, otherwise: &'static str) -> Reading {
    if_complete(builds, value.map_or(Reading::Unknown(otherwise), Reading::Value))
}

fn if_complete(builds: &[&Build], reading: Reading) -> Reading {
    if builds.iter().all(|build| build.is_complete()) { reading } else { Reading::Unknown("the input is incomplete") }
}
