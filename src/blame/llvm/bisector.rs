//! Trying limits until every fall is one pass wide, and choosing the one to blame.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::search::LimitSearch;
use crate::blame::fall::{BackEndCheck, Fall, Trial};
use crate::blame::measurement::{Measurement, NEARLY_WHOLE, SearchMetric};
use crate::blame::passes::{self, Pass, PassStage};
use crate::blame::question::{Effort, Question};
use crate::blame::selection::{PastLimit, Selection};
use crate::error::Result;

/// Runs the compiler for the bisector. A compile gives `None` if the compiler fails, as it can when a pass that others
/// rely on is skipped.
pub trait Trials: Sync {
    fn up_to(&self, limit: u32) -> Selection;

    fn compile(&self, selection: Selection) -> Result<Option<Trial>>;

    /// Stops the middle end at `limit`, and runs the whole code generator, whose first pass may be `likely_start`.
    fn compile_with_back_end(&self, limit: u32, likely_start: Option<u32>) -> Result<Option<Trial>>;

    fn announce(&self, stage: &str);
}

pub struct SearchResult {
    pub is_lost: bool,
    /// In the order of their passes.
    pub falls: Vec<Fall>,
    /// An index into the falls.
    pub blamed: Option<usize>,
    /// The limit at which the variable only seemed lost, because the code generator did not optimise.
    pub false_lead: Option<u32>,
}

/// It chooses limits only from what it has tried itself, so its answer does not depend on what other searches compiled.
pub struct Bisector<'a> {
    trials: &'a dyn Trials,
    passes: &'a [Pass],
    metric: SearchMetric,
    search: LimitSearch,
    /// The compiles that succeeded, by limit.
    sides: BTreeMap<u32, Trial>,
    optimised: &'a Measurement,
    /// The number of the last pass.
    last: u32,
    /// The number of the middle end's last pass.
    middle_end: u32,
    /// By the limit after the fall.
    checks: BTreeMap<u32, BackEndCheck>,
    /// Once set, the search keeps to the middle end, and limits from this one on get the whole code generator.
    false_lead: Option<u32>,
}

impl<'a> Bisector<'a> {
    /// `ends` are the measurements with no optional pass and with every pass. `symbols` name the variable's function.
    pub fn new(trials: &'a dyn Trials, passes: &'a [Pass], symbols: &[String], ends: [&'a Measurement; 2]) -> Self {
        let last = passes.last().map_or(0, |pass| pass.number);
        let suspects = passes.iter().filter(|pass| symbols.iter().any(|symbol| pass.runs_on(symbol)));
        let side = |limit, measurement: &Measurement| {
            (limit, Trial { selection: trials.up_to(limit), measurement: measurement.clone() })
        };
        Self {
            trials,
            passes,
            metric: SearchMetric::Bytes,
            search: LimitSearch { suspects: suspects.map(|pass| pass.number).collect(), ..LimitSearch::default() },
            sides: BTreeMap::from([side(0, ends[0]), side(last, ends[1])]),
            optimised: ends[1],
            last,
            middle_end: passes
                .iter()
                .take_while(|it| it.stage == PassStage::MiddleEnd)
                .last()
                .map_or(0, |it| it.number),
            checks: BTreeMap::new(),
            false_lead: None,
        }
    }

    /// Searches by bytes. If the fall found there costs no line that is at stake, one that does is blamed instead.
    pub fn blame(mut self, question: Question, at_stake: &[u32]) -> Result<SearchResult> {
        if let Some(line) = question.at {
            return self.search_by(SearchMetric::Lines(vec![line]), question, &[line]);
        }
        let mut lines = at_stake.to_vec();
        let by_bytes = self.search_by(SearchMetric::Bytes, question, &lines)?;
        lines.retain(|&line| self.sides.values().any(|side| side.measurement.has_at(line)));
        let is_settled = by_bytes.blamed.is_some_and(|index| loses_any(&by_bytes.falls[index], &lines));
        if is_settled || lines.is_empty() || question.threshold.is_some() {
            return Ok(by_bytes);
        }
        let mut by_lines = self.search_by(SearchMetric::Lines(lines.clone()), question, &lines)?;
        let number = match by_lines.blamed {
            Some(index) if loses_any(&by_lines.falls[index], &lines) => by_lines.falls[index].number(),
            _ => return Ok(by_bytes),
        };
        by_lines.falls.extend(by_bytes.falls);
        by_lines.falls.sort_by_key(Fall::number);
        by_lines.falls.dedup_by_key(|fall| fall.number());
        by_lines.blamed = by_lines.falls.iter().position(|fall| fall.number() == number);
        Ok(by_lines)
    }

    /// Blames the largest fall that [matters](Search::matters), preferring those that lose one of `lines`.
    fn search_by(&mut self, metric: SearchMetric, question: Question, lines: &[u32]) -> Result<SearchResult> {
        self.start_over(metric);
        // Samples come first, because passes can also raise coverage.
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
        let (first, last) = (self.metric.of(&self.sides[&0].measurement), self.metric.of(self.optimised));
        let is_below = threshold.is_some() && last < self.search.threshold;
        let size = |metric: &SearchMetric, fall: &Fall| {
            metric.of(&fall.before.measurement) - metric.of(&fall.after.measurement)
        };
        let order = |a: &Fall, b: &Fall| {
            let by = |metric| size(metric, a).total_cmp(&size(metric, b));
            loses_any(a, lines).cmp(&loses_any(b, lines)).then(by(&self.metric)).then(by(&SearchMetric::Bytes))
        };
        let relevant = (0..falls.len()).filter(|&index| is_below && self.search.matters(intervals[index]));
        let blamed = relevant.max_by(|&a, &b| order(&falls[a], &falls[b]));
        let is_lost = is_below || (threshold.is_none() && first.max(last) < NEARLY_WHOLE);
        Ok(SearchResult { is_lost, falls, blamed, false_lead: self.false_lead })
    }

    /// Starts a search by another metric. Compiles that simply stop at their limit are kept, and all conclusions go.
    fn start_over(&mut self, metric: SearchMetric) {
        self.sides.retain(|&limit, side| side.selection.rest == self.trials.up_to(limit).rest);
        self.search.tried =
            self.sides.iter().map(|(&limit, side)| (limit, Some(metric.of(&side.measurement)))).collect();
        self.search.dismissed.clear();
        self.checks.clear();
        self.metric = metric;
        self.false_lead = None;
    }

    fn side_with_back_end(&self, limit: u32) -> Result<Option<Trial>> {
        let start = |(_, side): (_, &Trial)| match side.selection.rest {
            PastLimit::BackEndFrom(start) => Some(start),
            _ => None,
        };
        // If the code generator starts at the same number for the limits on both sides, it probably does here too.
        let below = self.sides.range(..limit).rev().find_map(start);
        let above = self.sides.range(limit..).find_map(start);
        let likely_start = if below == above { below } else { None };
        self.trials.compile_with_back_end(limit, likely_start)
    }

    fn side(&self, limit: u32) -> Result<Option<Trial>> {
        if self.false_lead.is_some_and(|first| limit >= first) {
            return self.side_with_back_end(limit);
        }
        self.trials.compile(self.trials.up_to(limit))
    }

    fn record(&mut self, limit: u32, side: Option<Trial>) {
        self.search.tried.insert(limit, side.as_ref().map(|side| self.metric.of(&side.measurement)));
        if let Some(side) = side {
            self.sides.insert(limit, side);
        }
    }

    fn try_limits(&mut self, mut limits: Vec<u32>) -> Result<()> {
        limits.sort_unstable();
        limits.dedup();
        limits.retain(|limit| !self.search.tried.contains_key(limit));
        limits.retain(|&limit| self.false_lead.is_none() || limit <= self.middle_end);
        if let Some(first) = limits.first() {
            self.trials.announce(&format!("trying pass {first} of {}", self.passes.len()));
        }
        let sides = limits.par_iter().with_max_len(1).map(|&limit| self.side(limit)).collect::<Result<Vec<_>>>()?;
        limits.into_iter().zip(sides).for_each(|(limit, side)| self.record(limit, side));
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
        // The code generator's passes do not undo each other as the middle end's do.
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
            self.trials.announce(&format!("checking pass {high} with the whole code generator"));
            let Some(side) = self.side_with_back_end(high)? else {
                self.checks.insert(high, BackEndCheck::Impossible);
                continue;
            };
            if self.search.needed_to_undo(fall).is_none_or(|needed| self.metric.of(&side.measurement) < needed) {
                self.checks.insert(high, BackEndCheck::Confirmed(side));
                continue;
            }
            if self.search.recovery(fall).is_none() {
                // If the variable is back once instructions are selected, a later pass is what loses it.
                let is_selection =
                    |&it: &u32| passes::numbered(self.passes, it).is_some_and(|it| it.stage == PassStage::Selection);
                if let Some(selection) = self.search.suspects.iter().copied().rfind(is_selection) {
                    self.try_limits(vec![selection])?;
                }
            }
            if self.search.recovery(fall).is_some() {
                self.search.dismissed.push(high);
                self.narrow()?;
            } else {
                self.search_with_back_end(side, effort)?;
            }
        }
        Ok(())
    }

    /// The first fall in the middle end that has not been measured with the whole code generator.
    fn next_unchecked_fall(&self) -> Option<(u32, u32)> {
        self.search.falls().into_iter().find(|&(_, high)| {
            high <= self.middle_end && !self.checks.contains_key(&high) && !self.sides[&high].selection.has_back_end()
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
        let side = |limit| self.sides[&limit].clone();
        let mut fall = Fall {
            passes: self.passes.iter().filter(|pass| (low + 1..=high).contains(&pass.number)).cloned().collect(),
            before: side(low),
            after: side(high),
            failing: None,
            recovered_by: self.search.recovery((low, high)),
            check: self.checks.get(&high).cloned().unwrap_or(BackEndCheck::Needless),
        };
        if let [_, .., needed] = &fall.passes[..] {
            fall.failing = Some((low + 1, needed.clone()));
            if !fall.after.selection.has_back_end() {
                self.narrow_past_failures(&mut fall, high)?;
            }
        }
        Ok(fall)
    }

    /// The compiler fails until pass `needed` runs, so this bisects with that pass always on. It needs LLVM 22.
    fn narrow_past_failures(&self, fall: &mut Fall, needed: u32) -> Result<()> {
        self.trials.announce("stepping over limits at which the compiler fails");
        let midway = (self.metric.of(&fall.before.measurement) + self.metric.of(&fall.after.measurement)) / 2.0;
        let first = fall.before.selection.limit;
        // Limit `needed - 1` plus that pass is the same as the side after the fall. The lower end has not yet been
        // measured with that pass on, so it is tried first.
        let (mut next, mut low, mut high) = (first, first, needed - 1);
        loop {
            let selection = Selection { limit: next, rest: PastLimit::Pass(needed) };
            let Some(side) = self.trials.compile(selection)? else { return Ok(()) };
            if self.metric.of(&side.measurement) >= midway {
                low = next;
                fall.before = side;
                fall.passes.retain(|pass| pass.number > next && pass.number != needed);
            } else {
                high = next;
                fall.after = side;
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
