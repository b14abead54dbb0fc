//! Limits that a build, or a change, has to stay within.

use std::collections::BTreeMap;

use super::undescribed::{self, Finding, Undescribed};
use super::{Change, Diff, Score, spelling};
use crate::model::paths::{Root, UNKNOWN_FILE};
use crate::model::{Build, Counts, Detail, Filter, PathGlobs, SourceFunction};

const CAUSES_NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    MinCoverage,
    MaxDrop,
    MaxLost,
    MaxSizeGrowth,
    MaxUndescribed,
}

impl Gate {
    /// How far down a build has to be measured for it.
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
    pub caveat: Option<Caveat>,
}

/// What a reading leaves out.
#[derive(Clone, Copy, Debug)]
pub enum Caveat {
    /// `__func__` and its like, which the totals include.
    FunctionNames,
    /// So many bytes without debug info, which may or may not lie in a budget's folders.
    Unplaced(u64),
    /// The code that had no variable information in the old build either.
    AlreadyUndescribed,
}

impl GateResult {
    /// Says which of several builds it is about.
    pub fn in_build(self, name: &str) -> Self {
        Self { scope: Some(self.scope.map_or(name.to_owned(), |paths| format!("{paths} in {name}"))), ..self }
    }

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
            caveat: None,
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

    /// Checks one build, which must have been measured in the gate's detail.
    pub fn check_build(&self, build: &Build, filter: &Filter) -> GateResult {
        if self.gate != Gate::MaxUndescribed {
            return self.check_coverage(build, filter);
        }
        let root = Root::of(build);
        let kept = |code: Vec<Undescribed>| code.into_iter().filter(|it| it.is_kept(filter, &root)).collect();
        self.check_undescribed(&[build], build, &undescribed::of_build(build, &root).map(kept), filter)
    }

    /// `code` is the part of `build` to judge.
    fn check_undescribed(&self, builds: &[&Build], build: &Build, code: &Finding, filter: &Filter) -> GateResult {
        let root = Root::of(build);
        let (code, all) = match (code, undescribed::of_build(build, &root)) {
            (Ok(code), Ok(all)) => (code, all),
            (&Err(why), _) | (_, Err(why)) => return self.result(Reading::Unknown(why), BTreeMap::new()),
        };
        let is_covered = |it: &&Undescribed| self.covers(&root, &it.function.file);
        let bytes = |sum: u64, it: &Undescribed| sum.saturating_add(it.bytes);
        let judged = code.iter().filter(is_covered).fold(0, bytes);
        let undescribed =
            all.iter().filter(is_covered).filter(|it| it.is_kept(filter, &root)).fold(0, bytes).max(judged);
        if let Some(result) = self.if_nothing_to_judge(builds, filter).filter(|_| undescribed == 0) {
            return result;
        }
        let described = build.functions.iter().filter(|it| self.covers(&root, &it.file) && filter.keeps(&root, it));
        let described = described
            .flat_map(|function| &function.by_unit)
            .filter(|share| build.is_terse(&build.units[share.0 as usize]) != Some(true));
        let whole = described.fold(undescribed, |sum, share| sum.saturating_add(share.1.function_bytes));
        let share = |bytes: u64| 100.0 * bytes as f64 / whole.max(1) as f64;
        let causes = undescribed::by_label(code.iter().filter(is_covered))
            .into_iter()
            .map(|(label, bytes)| (label, share(bytes)));
        let caveat = match code.iter().filter(|it| !it.is_placed && !is_covered(it)).fold(0, bytes) {
            0 => (builds.len() > 1).then_some(Caveat::AlreadyUndescribed),
            unplaced => Some(Caveat::Unplaced(unplaced)),
        };
        GateResult { caveat, ..self.result(if_complete(builds, Reading::Value(share(judged))), causes.collect()) }
    }

    fn check_coverage(&self, build: &Build, filter: &Filter) -> GateResult {
        if let Some(result) = self.if_nothing_to_judge(&[build], filter) {
            return result;
        }
        let root = Root::of(build);
        let (mut total, mut caveat) = (Counts::default(), None);
        let mut uncovered: BTreeMap<&str, f64> = BTreeMap::new();
        for function in build.functions.iter().filter(|it| self.covers(&root, &it.file) && filter.keeps(&root, it)) {
            for variable in &function.variables {
                if spelling::is_function_name(&variable.name) {
                    caveat = Some(Caveat::FunctionNames);
                    continue;
                }
                let counts = variable.counts();
                *uncovered.entry(root.relative(&function.file)).or_default() += counts.uncovered_bytes() as f64;
                total += &counts;
            }
        }
        uncovered.values_mut().for_each(|bytes| *bytes *= 100.0 / total.scope_bytes as f64);
        GateResult { caveat, ..self.result(reading(&[build], total.coverage().percent(), NOTHING_MEASURED), uncovered) }
    }

    pub fn check_diff<'d>(&self, diff: &Diff<'d>, filter: &Filter) -> GateResult {
        let (old, new, root) = (diff.pairing.old, diff.pairing.new, &diff.pairing.old_root);
        if self.gate == Gate::MaxUndescribed {
            return self.check_undescribed(&[old, new], new, &diff.undescribed, filter);
        }
        if let Some(result) = self.if_nothing_to_judge(&[old, new], filter) {
            return result;
        }
        let changes = diff.changes.iter().filter_map(|change| {
            // The new name of a file is the one that a reviewer has open.
            let sides = [(change.new.function, &diff.pairing.new_root), (change.old.function, root)];
            let file = |(function, root): (Option<&'d SourceFunction>, &Root)| {
                let is_covered = |it: &&SourceFunction| self.covers(root, &it.file);
                Some(root.relative(&function.filter(is_covered)?.file))
            };
            let files = sides.map(file);
            Some((change, files.into_iter().flatten().min_by_key(|&file| file == UNKNOWN_FILE)?))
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
            Gate::MaxDrop | Gate::MaxLost | Gate::MaxUndescribed => {}
        }
        let (mut total, mut matched) = (Score::default(), 0);
        for (change, file) in changes {
            // A budget must let through the change that adds or removes its path.
            matched += change.score.paired + change.score.lost + u64::from(self.paths.is_some());
            if change.is_judged() {
                total += &change.score;
                let amount = if self.gate == Gate::MaxLost {
                    change.score.lost as f64
                } else {
                    -change.score.bytes_gained() as f64
                };
                *causes.entry(dark_source(diff, change).unwrap_or(file)).or_default() += amount;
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

/// A unit that lost its variables is to blame for those of the headers and libraries that it inlines.
fn dark_source<'d>(diff: &Diff<'d>, change: &Change<'d>) -> Option<&'d str> {
    let pairing = &diff.pairing;
    let unit = change.old.variable?.by_unit.units().find(|&unit| pairing.survival.is_dark(unit))?;
    Some(undescribed::label(&pairing.old.units[unit as usize], &pairing.old_root))
}

fn reading(builds: &[&Build], value: Option<f64>, otherwise: &'static str) -> Reading {
    if_complete(builds, value.map_or(Reading::Unknown(otherwise), Reading::Value))
}

fn if_complete(builds: &[&Build], reading: Reading) -> Reading {
    if builds.iter().all(|build| build.is_complete()) { reading } else { Reading::Unknown("the input is incomplete") }
}
