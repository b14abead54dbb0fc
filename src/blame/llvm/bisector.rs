//! Trying limits until every fall is one pass wide, and choosing the one to blame.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::search::Search;
use crate::blame::fall::{Check, Fall, Side};
use crate::blame::passes::{self, Pass, Stage};
use crate::blame::question::{Effort, Question};
use crate::blame::reading::{Gauge, NEARLY_WHOLE, Reading};
use crate::blame::selection::{Rest, Selection};
use crate::error::Result;

/// A compiler. `None` means that it fails, as it can when a pass that others rely on is skipped.
pub trait Trials: Sync {
    fn up_to(&self, limit: u32) -> Selection;

    fn compile(&self, selection: Selection) -> Result<Option<Side>>;

    /// Stops the middle end at `limit`, and runs the whole code generator, whose first pass may be `likely_start`.
    fn compile_with_back_end(&self, limit: u32, likely_start: Option<u32>) -> Result<Option<Side>>;

    fn announce(&self, stage: &str);
}

pub struct Found {
    pub is_lost: bool,
    /// In the order of their passes.
    pub falls: Vec<Fall>,
    /// An index into the falls.
    pub blamed: Option<usize>,
    pub false_lead: Option<u32>,
}

/// It chooses limits only by what it has tried itself, so an answer does not depend on what other searches compiled.
pub struct Bisector<'a> {
    trials: &'a dyn Trials,
    passes: &'a [Pass],
    gauge: Gauge,
    search: Search,
    sides: BTreeMap<u32, Side>,
    optimised: &'a Reading,
    /// The last limit, and the last in the middle end.
    last: u32,
    middle_end: u32,
    /// By the limit after the fall.
    checks: BTreeMap<u32, Check>,
    /// Once set, the search keeps to the middle end, and limits from this one on get the whole code generator.
    false_lead: Option<u32>,
}

impl<'a> Bisector<'a> {
    /// `ends` are the readings with no optional pass and with all, and `symbols` name the variable's function.
    pub fn new(trials: &'a dyn Trials, passes: &'a [Pass], symbols: &[String], ends: [&'a Reading; 2]) -> Self {
        let last = passes.last().map_or(0, |pass| pass.number);
        let suspects = passes.iter().filter(|pass| symbols.iter().any(|symbol| pass.runs_on(symbol)));
        let side =
            |limit, reading: &Reading| (limit, Side { selection: trials.up_to(limit), reading: reading.clone() });
        Self {
            trials,
            passes,
            gauge: Gauge::Bytes,
            search: Search { suspects: suspects.map(|pass| pass.number).collect(), ..Search::default() },
            sides: BTreeMap::from([side(0, ends[0]), side(last, ends[1])]),
            optimised: ends[1],
            last,
            middle_end: passes.iter().take_while(|it| it.stage == Stage::MiddleEnd).last().map_or(0, |it| it.number),
            checks: BTreeMap::new(),
            false_lead: None,
        }
    }

    /// Searches by bytes. If the fall found there costs no line that is at stake, one that does is blamed instead.
    pub fn blame(mut self, question: Question, at_stake: &[u32]) -> Result<Found> {
        if let Some(line) = question.at {
            return self.search_by(Gauge::Lines(vec![line]), question, &[line]);
        }
        let mut lines = at_stake.to_vec();
        let by_bytes = self.search_by(Gauge::Bytes, question, &lines)?;
        lines.retain(|&line| self.sides.values().any(|side| side.reading.has_at(line)));
        let is_settled = by_bytes.blamed.is_some_and(|index| loses_any(&by_bytes.falls[index], &lines));
        if is_settled || lines.is_empty() || question.threshold.is_some() {
            return Ok(by_bytes);
        }
        let mut by_lines = self.search_by(Gauge::Lines(lines.clone()), question, &lines)?;
        let blamed = by_lines.blamed.map(|index| &by_lines.falls[index]).filter(|fall| loses_any(fall, &lines));
        let Some(number) = blamed.map(Fall::number) else { return Ok(by_bytes) };
        by_lines.falls.extend(by_bytes.falls);
        by_lines.falls.sort_by_key(Fall::number);
        by_lines.falls.dedup_by_key(|fall| fall.number());
        by_lines.blamed = by_lines.falls.iter().position(|fall| fall.number() == number);
        Ok(by_lines)
    }

    /// Of the falls that matter, blames the largest among those that lose one of `lines`, or else among all.
    fn search_by(&mut self, gauge: Gauge, question: Question, lines: &[u32]) -> Result<Found> {
        self.start_over(gauge);
        // Samples come first, because passes can also raise coverage.
        self.sample(0, self.last, question.effort)?;
        let threshold = question.threshold.or(self.search.halfway());
        self.search.threshold = threshold.unwrap_or(0.0);
        self.find_falls()?;
        if question.threshold.is_none() && self.gauge == Gauge::Bytes {
            self.search.excuse_prologue();
            self.narrow()?;
        }
        self.check_falls(question.effort)?;

        let intervals = self.search.falls();
        let falls = intervals.iter().map(|&(low, high)| self.fall(low, high)).collect::<Result<Vec<Fall>>>()?;
        let (first, last) = (self.gauge.of(&self.sides[&0].reading), self.gauge.of(self.optimised));
        let is_below = threshold.is_some() && last < self.search.threshold;
        let size = |gauge: &Gauge, fall: &Fall| gauge.of(&fall.before.reading) - gauge.of(&fall.after.reading);
        let order = |a: &Fall, b: &Fall| {
            let by = |gauge| size(gauge, a).total_cmp(&size(gauge, b));
            loses_any(a, lines).cmp(&loses_any(b, lines)).then(by(&self.gauge)).then(by(&Gauge::Bytes))
        };
        let relevant = (0..falls.len()).filter(|&index| is_below && self.search.matters(intervals[index]));
        let blamed = relevant.max_by(|&a, &b| order(&falls[a], &falls[b]));
        let is_lost = is_below || threshold.is_none() && first.max(last) < NEARLY_WHOLE;
        Ok(Found { is_lost, falls, blamed, false_lead: self.false_lead })
    }

    /// Keeps the plain compiles so far, and forgets what was concluded from them.
    fn start_over(&mut self, gauge: Gauge) {
        self.sides.retain(|&limit, side| side.selection.rest == self.trials.up_to(limit).rest);
        self.search.tried = self.sides.iter().map(|(&limit, side)| (limit, Some(gauge.of(&side.reading)))).collect();
        self.search.dismissed.clear();
        self.checks.clear();
        (self.gauge, self.false_lead) = (gauge, None);
    }

    fn side_with_back_end(&self, limit: u32) -> Result<Option<Side>> {
        let start = |(_, side): (_, &Side)| match side.selection.rest {
            Rest::BackEndFrom(start) => Some(start),
            _ => None,
        };
        let (below, above) =
            (self.sides.range(..limit).rev().find_map(start), self.sides.range(limit..).find_map(start));
        let likely_start = below.filter(|_| below == above);
        self.trials.compile_with_back_end(limit, likely_start)
    }

    fn side(&self, limit: u32) -> Result<Option<Side>> {
        if self.false_lead.is_some_and(|first| limit >= first) {
            return self.side_with_back_end(limit);
        }
        self.trials.compile(self.trials.up_to(limit))
    }

    fn record(&mut self, limit: u32, side: Option<Side>) {
        self.search.tried.insert(limit, side.as_ref().map(|side| self.gauge.of(&side.reading)));
        self.sides.extend(side.map(|side| (limit, side)));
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
    /// To search in that way from the start would blame a loss in the code generator on the pass that enables it.
    fn check_falls(&mut self, effort: Effort) -> Result<()> {
        while let Some(fall @ (_, high)) = self.search.falls().into_iter().find(|&(_, high)| {
            high <= self.middle_end && !self.checks.contains_key(&high) && !self.sides[&high].selection.has_back_end()
        }) {
            self.trials.announce(&format!("checking pass {high} with the whole code generator"));
            let Some(side) = self.side_with_back_end(high)? else {
                self.checks.insert(high, Check::Impossible);
                continue;
            };
            if self.search.needed_to_undo(fall).is_none_or(|needed| self.gauge.of(&side.reading) < needed) {
                self.checks.insert(high, Check::Confirmed(side));
                continue;
            }
            if self.search.recovery(fall).is_none() {
                // If the variable is back once instructions are selected, a later pass is what loses it.
                let is_selection =
                    |&it: &u32| passes::numbered(self.passes, it).is_some_and(|it| it.stage == Stage::Selection);
                self.try_limits(self.search.suspects.iter().copied().rfind(is_selection).into_iter().collect())?;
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

    /// Forgets the limits from this one on, whose false loss hides the real one, and searches the middle end anew.
    fn search_with_back_end(&mut self, first: Side, effort: Effort) -> Result<()> {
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
            match self.search.narrowing() {
                limits if limits.is_empty() => return Ok(()),
                limits => self.try_limits(limits)?,
            }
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
            check: self.checks.get(&high).cloned().unwrap_or(Check::Needless),
        };
        if let [_, .., needed] = &fall.passes[..] {
            fall.failing = Some((low + 1, needed.clone()));
            if !fall.after.selection.has_back_end() {
                self.narrow_past_failures(&mut fall, high)?;
            }
        }
        Ok(fall)
    }

    /// The compiler fails until pass `needed` runs, so this bisects with that pass always on. It takes LLVM 22.
    fn narrow_past_failures(&self, fall: &mut Fall, needed: u32) -> Result<()> {
        self.trials.announce("stepping over limits at which the compiler fails");
        let midway = (self.gauge.of(&fall.before.reading) + self.gauge.of(&fall.after.reading)) / 2.0;
        let first = fall.before.selection.limit;
        // Limit `needed - 1` with that pass on is the side after the fall. The side before has yet to be shown.
        let (mut next, mut low, mut high) = (first, first, needed - 1);
        loop {
            let selection = Selection { limit: next, rest: Rest::Pass(needed) };
            let Some(side) = self.trials.compile(selection)? else { return Ok(()) };
            if self.gauge.of(&side.reading) >= midway {
                (low, fall.before) = (next, side);
                fall.passes.retain(|pass| pass.number > next && pass.number != needed);
            } else {
                (high, fall.after) = (next, side);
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
    lines.iter().any(|&line| fall.before.reading.has_at(line) && fall.after.reading.lacks_at(line))
}
