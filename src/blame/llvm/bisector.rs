//! Compiling with one value of `-opt-bisect-limit` after another, until every fall in coverage is one pass wide, and
//! choosing the fall to blame.
//!
//! Each such value is a *limit*. A *fall* is a drop in the variable's coverage between two limits, and
//! [`super::search`] says which drops count. The *lines at stake* are the source lines at which losing the variable
//! matters.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use rayon::prelude::*;

use super::search::LimitSearch;
use crate::blame::fall::{BackEndCheck, Fall, Trial};
use crate::blame::measurement::{Measurement, NEARLY_WHOLE, SearchMetric};
use crate::blame::passes::{self, Pass, PassStage};
use crate::blame::question::{Effort, Question};
use crate::blame::selection::{PassSelection, PastLimit};
use crate::error::Result;

/// Runs the compiler for the bisector. A compile gives `None` if the compiler fails, as it can when a pass that others
/// rely on is skipped.
pub trait TrialCompiler: Sync {
    /// The selection that simply stops at this limit.
    fn up_to(&self, limit: u32) -> PassSelection;

    fn compile(&self, selection: PassSelection) -> Result<Option<Trial>>;

    /// Stops the middle end at `limit`, and runs the whole code generator, whose first pass may be `likely_start`.
    fn compile_with_back_end(&self, limit: u32, likely_start: Option<u32>) -> Result<Option<Trial>>;

    fn announce(&self, stage: &str);
}

pub struct SearchResult {
    pub is_lost: bool,
    /// In the order of their passes.
    pub falls: Vec<Fall>,
    /// The index in `falls` of the one that is blamed, if any is.
    pub blamed: Option<usize>,
    /// The limit at which the variable only seemed lost, because the code generator did not optimise.
    pub false_lead: Option<u32>,
}

/// The search for one variable. It shares compiles with the searches for other variables. But it chooses limits only
/// from the results that it has asked for itself, so its answer does not depend on those searches.
pub struct Bisector<'a> {
    compiler: &'a dyn TrialCompiler,
    passes: &'a [Pass],
    metric: SearchMetric,
    search: LimitSearch,
    /// The compiles that succeeded, by limit.
    trials: BTreeMap<u32, Trial>,
    optimised: &'a Measurement,
    /// The number of the last pass.
    last: u32,
    /// The number of the middle end's last pass.
    middle_end: u32,
    /// The falls that have been checked with the whole code generator, by the limit at which they end.
    checks: BTreeMap<u32, BackEndCheck>,
    /// The limit of a fall that only the unoptimised code generator has caused, and that hides the real one. Once it is
    /// set, the search keeps to the middle end, and limits from this one on get the whole code generator.
    false_lead: Option<u32>,
}

impl<'a> Bisector<'a> {
    /// The measurements are those with no optional pass and with every pass. `symbols` name the variable's function.
    pub fn new(
        compiler: &'a dyn TrialCompiler,
        passes: &'a [Pass],
        symbols: &[String],
        [unoptimised, optimised]: [&'a Measurement; 2],
    ) -> Self {
        let last = passes.last().map_or(0, |pass| pass.number);
        let suspects = passes.iter().filter(|pass| symbols.iter().any(|symbol| pass.runs_on(symbol)));
        let mut trials = BTreeMap::new();
        for (limit, measurement) in [(0, unoptimised), (last, optimised)] {
            trials.insert(limit, Trial { selection: compiler.up_to(limit), measurement: measurement.clone() });
        }
        Self {
            compiler,
            passes,
            metric: SearchMetric::Bytes,
            search: LimitSearch { suspects: suspects.map(|pass| pass.number).collect(), ..LimitSearch::default() },
            trials,
            optimised,
            last,
            middle_end: passes::last_of_middle_end(passes),
            checks: BTreeMap::new(),
            false_lead: None,
        }
    }

    /// Searches by bytes first. If the fall found that way loses none of the lines at stake, searches again by those
    /// lines, and blames a fall that does lose one.
    pub fn blame(mut self, question: Question, at_stake: &[u32]) -> Result<SearchResult> {
        if let Some(line) = question.at {
            return self.search_by(SearchMetric::Lines(vec![line]), question, &[line]);
        }
        let mut lines = at_stake.to_vec();
        let by_bytes = self.search_by(SearchMetric::Bytes, question, &lines)?;
        // No pass can have lost a line at which no compile has the variable.
        lines.retain(|&line| self.trials.values().any(|trial| trial.measurement.has_at(line)));
        let is_settled = by_bytes.blamed.is_some_and(|index| loses_any(&by_bytes.falls[index], &lines));
        if is_settled || lines.is_empty() || question.threshold.is_some() {
            return Ok(by_bytes);
        }
        let mut by_lines = self.search_by(SearchMetric::Lines(lines.clone()), question, &lines)?;
        let blamed_number = match by_lines.blamed {
            Some(index) if loses_any(&by_lines.falls[index], &lines) => by_lines.falls[index].number(),
            _ => return Ok(by_bytes),
        };
        // The result lists the falls of both searches.
        by_lines.falls.extend(by_bytes.falls);
        by_lines.falls.sort_by_key(Fall::number);
        by_lines.falls.dedup_by_key(|fall| fall.number());
        by_lines.blamed = by_lines.falls.iter().position(|fall| fall.number() == blamed_number);
        Ok(by_lines)
    }

    /// Blames the largest fall that [matters](LimitSearch::matters), preferring those that lose one of `lines`.
    fn search_by(&mut self, metric: SearchMetric, question: Question, lines: &[u32]) -> Result<SearchResult> {
        self.start_over(metric);
        // Passes can also raise coverage, so its best value may lie between the two ends. A few samples look for that
        // before the threshold is set.
        self.sample(0, self.last, question.effort)?;
        let threshold = question.threshold.or(self.search.halfway());
        self.search.threshold = threshold.unwrap_or(0.0);
        self.find_falls()?;
        if question.threshold.is_none() && self.metric == SearchMetric::Bytes {
            self.search.excuse_prologue();
            self.narrow()?;
        }
        self.check_falls(question.effort)?;

        let intervals = self.search.falls();
        let falls = intervals.iter().map(|&(low, high)| self.fall(low, high)).collect::<Result<Vec<Fall>>>()?;
        let at_start = self.metric.of(&self.trials[&0].measurement);
        let at_end = self.metric.of(self.optimised);
        let ends_below_threshold = threshold.is_some() && at_end < self.search.threshold;
        let mut blamed = None;
        if ends_below_threshold {
            let candidates = (0..falls.len()).filter(|&index| self.search.matters(intervals[index]));
            blamed = candidates.max_by(|&a, &b| self.compare_falls(&falls[a], &falls[b], lines));
        }
        let was_never_whole = threshold.is_none() && at_start.max(at_end) < NEARLY_WHOLE;
        let is_lost = ends_below_threshold || was_never_whole;
        Ok(SearchResult { is_lost, falls, blamed, false_lead: self.false_lead })
    }

    /// The greater fall is the one that loses one of `lines`, then the larger by the search's metric, then by bytes.
    fn compare_falls(&self, a: &Fall, b: &Fall, lines: &[u32]) -> Ordering {
        let by_size = |metric: &SearchMetric| {
            let size = |fall: &Fall| metric.of(&fall.before.measurement) - metric.of(&fall.after.measurement);
            size(a).total_cmp(&size(b))
        };
        let by_lines = loses_any(a, lines).cmp(&loses_any(b, lines));
        by_lines.then(by_size(&self.metric)).then(by_size(&SearchMetric::Bytes))
    }

    /// Starts a search by another metric. It keeps the compiles that simply stop at their limit, and forgets all else.
    fn start_over(&mut self, metric: SearchMetric) {
        self.trials.retain(|&limit, trial| trial.selection.rest == self.compiler.up_to(limit).rest);
        self.search.tried =
            self.trials.iter().map(|(&limit, trial)| (limit, Some(metric.of(&trial.measurement)))).collect();
        self.search.dismissed.clear();
        self.checks.clear();
        self.metric = metric;
        self.false_lead = None;
    }

    fn compile_with_back_end(&self, limit: u32) -> Result<Option<Trial>> {
        let back_end_start = |(_, trial): (_, &Trial)| match trial.selection.rest {
            PastLimit::BackEndFrom(start) => Some(start),
            _ => None,
        };
        // If the code generator starts at the same number for the limits on both sides, it probably does here too.
        let below = self.trials.range(..limit).rev().find_map(back_end_start);
        let above = self.trials.range(limit..).find_map(back_end_start);
        let likely_start = if below == above { below } else { None };
        self.compiler.compile_with_back_end(limit, likely_start)
    }

    fn compile(&self, limit: u32) -> Result<Option<Trial>> {
        if self.false_lead.is_some_and(|first| limit >= first) {
            return self.compile_with_back_end(limit);
        }
        self.compiler.compile(self.compiler.up_to(limit))
    }

    /// `trial` is None if the compiler has failed.
    fn record(&mut self, limit: u32, trial: Option<Trial>) {
        self.search.tried.insert(limit, trial.as_ref().map(|trial| self.metric.of(&trial.measurement)));
        if let Some(trial) = trial {
            self.trials.insert(limit, trial);
        }
    }

    fn try_limits(&mut self, mut limits: Vec<u32>) -> Result<()> {
        limits.sort_unstable();
        limits.dedup();
        limits.retain(|limit| !self.search.tried.contains_key(limit));
        if self.false_lead.is_some() {
            limits.retain(|&limit| limit <= self.middle_end);
        }
        if let Some(first) = limits.first() {
            self.compiler.announce(&format!("trying pass {first} of {}", self.passes.len()));
        }
        let trials = limits.par_iter().with_max_len(1).map(|&limit| self.compile(limit)).collect::<Result<Vec<_>>>()?;
        for (limit, trial) in limits.into_iter().zip(trials) {
            self.record(limit, trial);
        }
        Ok(())
    }

    fn sample(&mut self, low: u32, high: u32, effort: Effort) -> Result<()> {
        self.try_limits(match effort {
            Effort::Bisect => self.search.samples(low, high),
            Effort::EveryPass => self.search.suspects.clone(),
        })
    }

    fn find_falls(&mut self) -> Result<()> {
        self.narrow()?;
        // Passes of the middle end often undo each other, so more falls may lie near one there. Those of the code
        // generator do not.
        self.try_limits(self.search.nearby(|limit| limit <= self.middle_end))?;
        self.narrow()
    }

    /// Measures each fall in the middle end again with the whole code generator, and searches on if it is then gone.
    ///
    /// Past the limit, instruction selection works as at -O0, which itself drops unused parameters and values. A fall
    /// that is still there with the whole code generator is confirmed. One that is gone is dismissed if the variable
    /// is back at a later limit. Otherwise it hides the real fall, which is then sought with the whole code generator.
    ///
    /// The whole code generator is not used from the start, because a loss inside it would then be blamed on the
    /// middle-end pass that makes the loss possible.
    fn check_falls(&mut self, effort: Effort) -> Result<()> {
        while let Some(fall @ (_, high)) = self.next_unchecked_fall() {
            self.compiler.announce(&format!("checking pass {high} with the whole code generator"));
            let Some(trial) = self.compile_with_back_end(high)? else {
                self.checks.insert(high, BackEndCheck::Impossible);
                continue;
            };
            let with_back_end = self.metric.of(&trial.measurement);
            let is_still_there = self.search.needed_to_undo(fall).is_none_or(|needed| with_back_end < needed);
            if is_still_there {
                self.checks.insert(high, BackEndCheck::Confirmed(trial));
                continue;
            }
            if self.search.recovery(fall).is_none() {
                // If the variable is back once instructions are selected, a later pass is what loses it.
                let is_selection = |&it: &u32| {
                    passes::numbered(self.passes, it).is_some_and(|it| it.stage == PassStage::InstructionSelection)
                };
                if let Some(selection) = self.search.suspects.iter().copied().rfind(is_selection) {
                    self.try_limits(vec![selection])?;
                }
            }
            if self.search.recovery(fall).is_some() {
                self.search.dismissed.push(high);
                self.narrow()?;
            } else {
                self.search_with_back_end(trial, effort)?;
            }
        }
        Ok(())
    }

    /// The first fall in the middle end that has not been measured with the whole code generator.
    fn next_unchecked_fall(&self) -> Option<(u32, u32)> {
        self.search.falls().into_iter().find(|&(_, high)| {
            high <= self.middle_end && !self.checks.contains_key(&high) && !self.trials[&high].selection.has_back_end()
        })
    }

    /// From the limit of `first` on, a false loss has hidden the real one. This forgets those limits, and searches the
    /// rest of the middle end again with the whole code generator.
    fn search_with_back_end(&mut self, first: Trial, effort: Effort) -> Result<()> {
        let limit = first.selection.limit;
        self.false_lead = Some(limit);
        self.search.tried.retain(|&it, _| it < limit);
        self.search.dismissed.retain(|&it| it < limit);
        self.checks.retain(|&it, _| it < limit);
        self.record(limit, Some(first));
        self.try_limits(vec![self.middle_end])?;
        self.sample(limit, self.middle_end, effort)?;
        self.find_falls()
    }

    fn narrow(&mut self) -> Result<()> {
        loop {
            let limits = self.search.narrowing();
            if limits.is_empty() {
                return Ok(());
            }
            self.try_limits(limits)?;
        }
    }

    fn fall(&self, low: u32, high: u32) -> Result<Fall> {
        let mut fall = Fall {
            passes: self.passes.iter().filter(|pass| (low + 1..=high).contains(&pass.number)).cloned().collect(),
            before: self.trials[&low].clone(),
            after: self.trials[&high].clone(),
            failing: None,
            recovered_by: self.search.recovery((low, high)),
            check: self.checks.get(&high).cloned().unwrap_or(BackEndCheck::Needless),
        };
        // A fall stays wider than one pass only if the compiler fails at every limit within it. So the compiler cannot
        // do without the fall's last pass.
        if let [_, .., needed] = &fall.passes[..] {
            fall.failing = Some((low + 1, needed.clone()));
            if !fall.after.selection.has_back_end() {
                self.narrow_past_failures(&mut fall, high)?;
            }
        }
        Ok(fall)
    }

    /// Narrows a fall within which the compiler fails. The failures end once pass `needed` runs, so this bisects with
    /// that pass always on. It needs LLVM 22.
    fn narrow_past_failures(&self, fall: &mut Fall, needed: u32) -> Result<()> {
        self.compiler.announce("stepping over limits at which the compiler fails");
        let midway = (self.metric.of(&fall.before.measurement) + self.metric.of(&fall.after.measurement)) / 2.0;
        let first = fall.before.selection.limit;
        // Limit `needed - 1` plus that pass is the same as the compile after the fall. The lower end has not yet been
        // measured with that pass on, so it is tried first.
        let (mut low, mut high) = (first, needed - 1);
        let mut next = low;
        loop {
            let selection = PassSelection { limit: next, rest: PastLimit::Pass(needed) };
            let Some(trial) = self.compiler.compile(selection)? else { return Ok(()) };
            if self.metric.of(&trial.measurement) >= midway {
                low = next;
                fall.before = trial;
                fall.passes.retain(|pass| pass.number > next && pass.number != needed);
            } else {
                high = next;
                fall.after = trial;
                // If the variable is lost even at the first limit, the needed pass itself is what loses it.
                fall.passes.retain(|pass| if next == first { pass.number == needed } else { pass.number <= next });
            }
            if high <= low + 1 {
                return Ok(());
            }
            next = low.midpoint(high);
        }
    }
}

fn loses_any(fall: &Fall, lines: &[u32]) -> bool {
    lines.iter().any(|&line| fall.before.measurement.has_at(line) && fall.after.measurement.lacks_at(line))
}
