//! Bisecting LLVM's passes, in clang or rustc.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::command::Product;
use super::ir_change::{self, IrChange};
use super::passes::{self, Pass, Stage};
use super::search::Search;
use super::subject::{Reading, Subject, Wanted, measure};
use super::workshop::Workshop;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effort {
    Bisect,
    EveryPass,
}

/// The passes to run.
#[derive(Clone, Copy, Debug)]
pub struct Selection {
    pub limit: u32,
    /// A later pass without which the compiler fails.
    pub also: Option<u32>,
}

impl Selection {
    fn up_to(limit: u32) -> Self {
        Self { limit, also: None }
    }

    pub fn option(self) -> String {
        match self.also {
            None => format!("-opt-bisect-limit={}", self.limit),
            Some(also) if self.limit == 0 => format!("-opt-bisect={also}"),
            Some(also) => format!("-opt-bisect=1-{},{also}", self.limit),
        }
    }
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
    pub pass_count: usize,
    pub compiles: u64,
    pub effort: Effort,
}

struct Bisector<'w> {
    workshop: &'w Workshop<'w>,
    subject: Subject,
    passes: Vec<Pass>,
    search: Search,
    readings: BTreeMap<u32, Reading>,
}

pub fn bisect(workshop: &Workshop<'_>, wanted: &Wanted, threshold: Option<f64>, effort: Effort) -> Result<Bisection> {
    let mut bisector = Bisector::start(workshop, wanted)?;
    let last = bisector.passes.last().map_or(0, |pass| pass.number);
    // Samples come first, because passes can also raise coverage.
    let samples = match effort {
        Effort::Bisect => bisector.search.between(0, last),
        Effort::EveryPass => bisector.search.suspects.clone(),
    };
    bisector.try_limits(samples)?;
    let is_default = threshold.is_none();
    let threshold = threshold.or(bisector.search.halfway());
    bisector.search.threshold = threshold.unwrap_or(0.0);
    bisector.narrow()?;
    // The code generator's passes do not undo each other as the middle end's do.
    let is_middle_end =
        |limit| passes::numbered(&bisector.passes, limit).is_some_and(|it| it.stage == Stage::MiddleEnd);
    bisector.try_limits(bisector.search.nearby(is_middle_end))?;
    bisector.narrow()?;
    if is_default {
        bisector.search.excuse_prologue();
        bisector.narrow()?;
    }
    let threshold = threshold.map(|_| bisector.search.threshold);

    let intervals = bisector.search.falls();
    let falls = intervals.iter().map(|&(low, high)| bisector.fall(low, high)).collect::<Result<Vec<Fall>>>()?;
    let optimised = bisector.readings[&last].clone();
    let is_lost = threshold.is_some_and(|threshold| optimised.percent() < threshold);
    let relevant = (0..falls.len()).filter(|&index| bisector.search.matters(intervals[index]));
    let largest = relevant.max_by(|&a, &b| falls[a].points().total_cmp(&falls[b].points()));
    let culprit = largest.filter(|_| is_lost).map(|index| bisector.culprit(index, &falls[index]));
    Ok(Bisection {
        compiler: workshop.command.version.clone(),
        unoptimised: bisector.readings[&0].clone(),
        optimised,
        threshold,
        falls,
        culprit,
        pass_count: bisector.passes.len(),
        compiles: workshop.compiles(),
        effort,
        subject: bisector.subject,
    })
}

impl<'w> Bisector<'w> {
    /// Compiles with all passes and with none.
    fn start(workshop: &'w Workshop<'w>, wanted: &Wanted) -> Result<Self> {
        workshop.announce("Listing the passes");
        let build = |option| -> Result<_> {
            let run = workshop.compile(&workshop.command.for_llvm(&[option]), Product::Object)?.succeeded()?;
            Ok((measure(&run.output)?, passes::parse(&run.printed)))
        };
        let (all, none) = rayon::join(|| build("-opt-bisect-limit=-1"), || build("-opt-bisect-limit=0"));
        let ((optimised, passes), (unoptimised, _)) = (all?, none?);
        let Some(last) = passes.last().map(|pass| pass.number) else {
            return Err(Error::new("the compiler ran no pass that can be skipped; add -O2 or the like to the command"));
        };
        let subject = Subject::find(wanted, &[&unoptimised, &optimised])?;
        let suspects = passes.iter().filter(|pass| subject.symbols.iter().any(|symbol| pass.runs_on(symbol)));
        let readings = BTreeMap::from([(0, subject.read(&unoptimised)), (last, subject.read(&optimised))]);
        let search = Search {
            suspects: suspects.map(|pass| pass.number).collect(),
            tried: readings.iter().map(|(&limit, reading)| (limit, Some(reading.percent()))).collect(),
            threshold: 0.0,
        };
        Ok(Self { workshop, subject, passes, search, readings })
    }

    /// `None` if the compiler fails, as it can when a pass that others rely on is skipped.
    fn read(&self, selection: Selection) -> Result<Option<Reading>> {
        let run = self.workshop.compile(&self.workshop.command.for_llvm(&[&selection.option()]), Product::Object)?;
        // Skipping passes can renumber the later ones.
        let is_as_meant = |also| {
            passes::numbered(&passes::parse(&run.printed), also).map(|pass| &pass.name)
                == passes::numbered(&self.passes, also).map(|pass| &pass.name)
        };
        if !run.status.success() || !selection.also.is_none_or(is_as_meant) {
            return Ok(None);
        }
        Ok(Some(self.subject.read(&measure(&run.output)?)))
    }

    fn try_limits(&mut self, mut limits: Vec<u32>) -> Result<()> {
        limits.sort_unstable();
        limits.dedup();
        limits.retain(|limit| !self.search.tried.contains_key(limit));
        if let [first, .., last] | [first @ last] = limits[..] {
            self.workshop.announce(format!("Trying passes {first} to {last} of {}", self.passes.len()));
        }
        let readings = limits.par_iter().with_max_len(1).map(|&limit| self.read(Selection::up_to(limit)));
        for (&limit, reading) in limits.iter().zip(readings.collect::<Result<Vec<_>>>()?) {
            self.search.tried.insert(limit, reading.as_ref().map(Reading::percent));
            self.readings.extend(reading.map(|reading| (limit, reading)));
        }
        Ok(())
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
        let side = |limit| Side { selection: Selection::up_to(limit), reading: self.readings[&limit].clone() };
        let mut fall = Fall {
            passes: self.passes.iter().filter(|pass| (low + 1..=high).contains(&pass.number)).cloned().collect(),
            before: side(low),
            after: side(high),
            failing: None,
            recovered_by: self.search.recovery((low, high)),
        };
        if let [_, .., needed] = &fall.passes[..] {
            fall.failing = Some((low + 1, needed.clone()));
            self.narrow_past_failures(&mut fall, high)?;
        }
        Ok(fall)
    }

    /// The compiler fails until pass `needed` runs, so this bisects with that pass always on. It takes LLVM 22.
    fn narrow_past_failures(&self, fall: &mut Fall, needed: u32) -> Result<()> {
        self.workshop.announce("Stepping over limits at which the compiler fails");
        let midway = (fall.before.reading.percent() + fall.after.reading.percent()) / 2.0;
        let first = fall.before.selection.limit;
        // Limit `needed - 1` with that pass on is the side after the fall. The side before has yet to be shown.
        let (mut next, mut low, mut high) = (first, first, needed - 1);
        loop {
            let selection = Selection { limit: next, also: Some(needed) };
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
        let command = self.workshop.command;
        let shown = |side: &Side, object| command.shown(&command.for_llvm(&[&side.selection.option()]), object);
        Culprit {
            fall: index,
            commands: [shown(&fall.before, "before.o"), shown(&fall.after, "after.o")],
            change: ir_change::across(self.workshop, &self.subject, fall),
        }
    }
}
