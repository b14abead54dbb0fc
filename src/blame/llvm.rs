//! Bisecting LLVM's passes, in clang or rustc.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::ir_change::{self, IrChange};
use super::passes::{self, Pass, Stage};
use super::search::Search;
use super::selection::{Rest, Selection, compile_with_back_end};
use super::subject::{Reading, Subject, Wanted, measure};
use super::unit::Unit;
use crate::compiler::Product;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    Bisect,
    EveryPass,
}

/// One side of a fall.
#[derive(Clone)]
pub struct Side {
    pub selection: Selection,
    pub reading: Reading,
}

pub struct Fall {
    /// One pass, unless the compiler fails between these and cannot be made not to.
    pub passes: Vec<Pass>,
    pub before: Side,
    pub after: Side,
    /// The limits around the fall at which the compiler fails, and the pass that it needs in order not to.
    pub failing: Option<(u32, Pass)>,
    /// The first limit tried after it at which it is undone.
    pub recovered_by: Option<u32>,
    pub check: Check,
}

/// Whether a fall is still there when the code generator optimises, which past the limit it does not.
#[derive(Clone)]
pub enum Check {
    /// It is in the code generator, or was measured with all of that.
    Needless,
    /// With the coverage after it, under the whole code generator.
    Confirmed(Reading),
    Impossible,
}

impl Fall {
    pub fn points(&self) -> f64 {
        self.before.reading.percent() - self.after.reading.percent()
    }
}

/// The fall that is blamed: the largest of those that matter.
pub struct Culprit {
    /// An index into the falls.
    pub fall: usize,
    pub commands: [String; 2],
    /// `None` for a pass that does not work on IR.
    pub change: Option<Result<IrChange>>,
}

pub struct Bisection {
    pub subject: Subject,
    pub compiler: String,
    /// With every pass that can be skipped left out, and with none.
    pub unoptimised: Reading,
    pub optimised: Reading,
    pub threshold: Option<f64>,
    pub falls: Vec<Fall>,
    pub culprit: Option<Culprit>,
    /// The pass from which on the whole code generator was used, because without that the variable seems lost there.
    pub false_lead: Option<Pass>,
    pub pass_count: usize,
    pub compiles: u64,
    pub effort: Effort,
}

struct Bisector<'w> {
    unit: &'w Unit<'w>,
    subject: Subject,
    passes: Vec<Pass>,
    search: Search,
    sides: BTreeMap<u32, Side>,
    /// The last limit in the middle end.
    middle_end: u32,
    /// By the limit after the fall.
    checks: BTreeMap<u32, Check>,
    /// Once set, the search keeps to the middle end, and limits from this one on get the whole code generator.
    false_lead: Option<u32>,
}

pub fn bisect(unit: &Unit<'_>, wanted: &Wanted, threshold: Option<f64>, effort: Effort) -> Result<Bisection> {
    let mut bisector = Bisector::start(unit, wanted)?;
    let last = bisector.passes.last().map_or(0, |pass| pass.number);
    // Samples come first, because passes can also raise coverage.
    bisector.sample(0, last, effort)?;
    let is_default = threshold.is_none();
    let threshold = threshold.or(bisector.search.halfway());
    bisector.search.threshold = threshold.unwrap_or(0.0);
    bisector.find_falls()?;
    if is_default {
        bisector.search.excuse_prologue();
        bisector.narrow()?;
    }
    bisector.check_falls(effort)?;
    let threshold = threshold.map(|_| bisector.search.threshold);

    let intervals = bisector.search.falls();
    let falls = intervals.iter().map(|&(low, high)| bisector.fall(low, high)).collect::<Result<Vec<Fall>>>()?;
    let optimised = bisector.sides[&last].reading.clone();
    let is_lost = threshold.is_some_and(|threshold| optimised.percent() < threshold);
    let relevant = (0..falls.len()).filter(|&index| bisector.search.matters(intervals[index]));
    let largest = relevant.max_by(|&a, &b| falls[a].points().total_cmp(&falls[b].points()));
    let culprit = largest.filter(|_| is_lost).map(|index| bisector.culprit(index, &falls[index]));
    Ok(Bisection {
        compiler: unit.command.version().to_owned(),
        unoptimised: bisector.sides[&0].reading.clone(),
        optimised,
        threshold,
        falls,
        culprit,
        false_lead: bisector.false_lead.and_then(|limit| passes::numbered(&bisector.passes, limit)).cloned(),
        pass_count: bisector.passes.len(),
        compiles: unit.workshop.compiles(),
        effort,
        subject: bisector.subject,
    })
}

impl<'w> Bisector<'w> {
    /// Compiles with all passes and with none.
    fn start(unit: &'w Unit<'w>, wanted: &Wanted) -> Result<Self> {
        unit.workshop.announce("Listing the passes");
        let build = |option| -> Result<_> {
            let run = unit.compile(&unit.command.for_llvm(&[option]), Product::Object)?.succeeded()?;
            Ok((measure(&run.output)?, passes::parse(&run.printed)))
        };
        let (all, none) = rayon::join(|| build("-opt-bisect-limit=-1"), || build("-opt-bisect-limit=0"));
        let ((optimised, passes), (unoptimised, _)) = (all?, none?);
        let Some(last) = passes.last().map(|pass| pass.number) else {
            return Err(Error::new("the compiler ran no pass that can be skipped; add -O2 or the like to the command"));
        };
        let subject = Subject::find(wanted, &[&unoptimised, &optimised])?;
        let suspects = passes.iter().filter(|pass| subject.symbols.iter().any(|symbol| pass.runs_on(symbol)));
        let side = |limit, build| (limit, Side { selection: Selection::up_to(limit), reading: subject.read(build) });
        let sides = BTreeMap::from([side(0, &unoptimised), side(last, &optimised)]);
        let search = Search {
            suspects: suspects.map(|pass| pass.number).collect(),
            tried: sides.iter().map(|(&limit, side)| (limit, Some(side.reading.percent()))).collect(),
            ..Search::default()
        };
        let middle_end = passes.iter().take_while(|it| it.stage == Stage::MiddleEnd).last().map_or(0, |it| it.number);
        Ok(Self { unit, subject, passes, search, sides, middle_end, checks: BTreeMap::new(), false_lead: None })
    }

    /// `None` if the compiler fails, as it can when a pass that others rely on is skipped.
    fn read(&self, selection: Selection) -> Result<Option<Reading>> {
        let run = self.unit.compile(&self.unit.command.for_llvm(&[&selection.option()]), Product::Object)?;
        // Skipping passes can renumber the later ones.
        let is_as_meant = |also| {
            passes::numbered(&passes::parse(&run.printed), also).map(|pass| &pass.name)
                == passes::numbered(&self.passes, also).map(|pass| &pass.name)
        };
        if !run.status.success() || matches!(selection.rest, Rest::Pass(also) if !is_as_meant(also)) {
            return Ok(None);
        }
        Ok(Some(self.subject.read(&measure(&run.output)?)))
    }

    fn side_with_back_end(&self, limit: u32) -> Result<Option<Side>> {
        let start = |(_, side): (_, &Side)| match side.selection.rest {
            Rest::BackEndFrom(start) => Some(start),
            _ => None,
        };
        let (below, above) =
            (self.sides.range(..limit).rev().find_map(start), self.sides.range(limit..).find_map(start));
        let likely_start = below.filter(|_| below == above);
        let Some((selection, run)) = compile_with_back_end(self.unit, limit, likely_start)? else {
            return Ok(None);
        };
        Ok(Some(Side { selection, reading: self.subject.read(&measure(&run.output)?) }))
    }

    fn side(&self, limit: u32) -> Result<Option<Side>> {
        if self.false_lead.is_some_and(|first| limit >= first) {
            return self.side_with_back_end(limit);
        }
        let selection = Selection::up_to(limit);
        Ok(self.read(selection)?.map(|reading| Side { selection, reading }))
    }

    fn record(&mut self, limit: u32, side: Option<Side>) {
        self.search.tried.insert(limit, side.as_ref().map(|side| side.reading.percent()));
        self.sides.extend(side.map(|side| (limit, side)));
    }

    fn try_limits(&mut self, mut limits: Vec<u32>) -> Result<()> {
        limits.sort_unstable();
        limits.dedup();
        limits.retain(|limit| !self.search.tried.contains_key(limit));
        limits.retain(|&limit| self.false_lead.is_none() || limit <= self.middle_end);
        if let [first, .., last] | [first @ last] = limits[..] {
            self.unit.workshop.announce(format!("Trying passes {first} to {last} of {}", self.passes.len()));
        }
        let sides = limits.par_iter().with_max_len(1).map(|&limit| self.side(limit)).collect::<Result<Vec<_>>>()?;
        limits.into_iter().zip(sides).for_each(|(limit, side)| self.record(limit, side));
        Ok(())
    }

    fn sample(&mut self, low: u32, high: u32, effort: Effort) -> Result<()> {
        self.try_limits(match effort {
            Effort::Bisect => self.search.between(low, high),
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
    /// To search in that way from the start would blame a loss in the code generator on the pass that enables it.
    fn check_falls(&mut self, effort: Effort) -> Result<()> {
        while let Some(fall @ (_, high)) = self.search.falls().into_iter().find(|&(_, high)| {
            high <= self.middle_end && !self.checks.contains_key(&high) && !self.sides[&high].selection.has_back_end()
        }) {
            self.unit.workshop.announce(format!("Checking pass {high} with the whole code generator"));
            let Some(side) = self.side_with_back_end(high)? else {
                self.checks.insert(high, Check::Impossible);
                continue;
            };
            if self.search.needed_to_undo(fall).is_none_or(|needed| side.reading.percent() < needed) {
                self.checks.insert(high, Check::Confirmed(side.reading));
                continue;
            }
            if self.search.recovery(fall).is_none() {
                // If the variable is back once instructions are selected, a later pass is what loses it.
                let is_selection =
                    |&it: &u32| passes::numbered(&self.passes, it).is_some_and(|it| it.stage == Stage::Selection);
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
        self.unit.workshop.announce("Stepping over limits at which the compiler fails");
        let midway = (fall.before.reading.percent() + fall.after.reading.percent()) / 2.0;
        let first = fall.before.selection.limit;
        // Limit `needed - 1` with that pass on is the side after the fall. The side before has yet to be shown.
        let (mut next, mut low, mut high) = (first, first, needed - 1);
        loop {
            let selection = Selection { limit: next, rest: Rest::Pass(needed) };
            let Some(reading) = self.read(selection)? else { return Ok(()) };
            if reading.percent() >= midway {
                (low, fall.before) = (next, Side { selection, reading });
                fall.passes.retain(|pass| pass.number > next && pass.number != needed);
            } else {
                (high, fall.after) = (next, Side { selection, reading });
                fall.passes.retain(|pass| if next == first { pass.number == needed } else { pass.number <= next });
            }
            if high <= low + 1 {
                return Ok(());
            }
            next = low.midpoint(high);
        }
    }

    fn culprit(&self, index: usize, fall: &Fall) -> Culprit {
        let shown = |side: &Side, stem| side.selection.shown(self.unit.command, stem);
        Culprit {
            fall: index,
            commands: [shown(&fall.before, "before"), shown(&fall.after, "after")],
            change: ir_change::across(self.unit, &self.subject, fall),
        }
    }
}
