//! Running the reference, to learn whether it holds the values that the build has shown.
//!
//! A function's breakpoints go once it has no question left to answer, so a hot loop costs little unless it has a
//! finding.

use rustc_hash::FxHashMap;

use super::binary::Binary;
use super::calls::Calls;
use super::chance::Chance;
use super::doubt::Doubt;
use super::function::Function;
use super::held::Held;
use super::parts::{PartId, Parts};
use super::recorder::Recorder;
use super::run::{Conditions, Resume};
use super::shown::Shown;
use super::slots::Slots;
use super::verdict;
use super::watch::{Watch, Watched};
use super::{Options, Progress};
use crate::error::Result;
use crate::model::SourceFunction;

/// For this many of its stops, a function is also watched for values that cannot become findings.
const PATIENCE: u64 = 2048;

/// What the reference's code says, before anything is run.
pub struct Survey<'b, 'p> {
    /// With their slots, if they are unoptimised.
    functions: Vec<(&'b Function<'p>, Option<Slots>)>,
    chance: Chance,
}

impl<'b, 'p> Survey<'b, 'p> {
    pub fn of(binary: &'b Binary<'p>) -> Self {
        let mut is_unoptimised = FxHashMap::default();
        let with_slots = |function: &'b Function<'p>| {
            let unit = function.entry.unit;
            let is_plain = *is_unoptimised.entry(unit.id).or_insert_with(|| binary.program.is_unoptimised(unit));
            (function, is_plain.then(|| Slots::of(binary, function)).flatten())
        };
        let functions: Vec<_> = binary.functions().map(with_slots).collect();
        Self { chance: Chance::find(binary, &functions), functions }
    }

    pub fn steered(&self) -> impl Iterator<Item = &SourceFunction> {
        let numbered = self.functions.iter().enumerate();
        numbered.filter(|(number, _)| self.chance.steers(*number)).map(|(_, (function, _))| &function.sources[0])
    }
}

pub struct Reference<'b, 'p> {
    binary: &'b Binary<'p>,
    calls: Calls<'b, 'p>,
    watches: Vec<Watch<'b, 'p>>,
    /// The functions that cannot be watched, such as those of Rust's own library, which comes optimised. By their
    /// first address, with the parts that they may give values to.
    unwatched: FxHashMap<u64, Vec<PartId>>,
    /// What is known before a run.
    blank: Held,
}

/// What one function has cost in a run, and what it is still watched for.
#[derive(Clone, Default)]
struct Account {
    stops: u64,
    next_review: u64,
    /// The sightings that it may yet say something about.
    open: Vec<usize>,
}

impl<'b, 'p> Reference<'b, 'p> {
    pub fn new(binary: &'b Binary<'p>, survey: &Survey<'b, 'p>, parts: &Parts<'_>, shown: &Shown) -> Self {
        let Survey { functions, chance } = survey;
        let blank = Held::asking_about(shown, parts.count());
        let mut reference =
            Self { binary, calls: Calls::new(binary), watches: Vec::new(), unwatched: FxHashMap::default(), blank };
        for (number, (function, slots)) in functions.iter().enumerate() {
            let inside: Vec<PartId> =
                function.sources.iter().flat_map(|source| parts.in_function(source)).copied().collect();
            if inside.is_empty() {
                continue;
            }
            match slots
                .as_ref()
                .and_then(|slots| Watch::plan(binary, function, slots, Watched::all_in(function, slots, parts)))
            {
                Some(watch) => reference.add(watch, chance, number),
                None => drop(reference.unwatched.insert(function.start, inside)),
            }
        }
        reference
    }

    /// `number` is the function's in `chance`.
    fn add(&mut self, watch: Watch<'b, 'p>, chance: &Chance, number: usize) {
        let doubt = watch.calls_setjmp.then_some(Doubt::AfterJump).or(chance.steers(number).then_some(Doubt::Varies));
        for (index, variable) in watch.variables.iter().enumerate() {
            for (_, part, scalar) in watch.parts_of(index) {
                let history = &mut self.blank.parts[part.0];
                history.is_by_chance |= chance.decides(number, variable.home, scalar);
                history.escapes |= variable.escapes;
                history.doubt = history.doubt.or(doubt);
            }
        }
        for &(variable, line) in watch.stops.iter().flat_map(|stop| &stop.variables) {
            watch
                .parts_of(variable)
                .for_each(|(_, part, _)| _ = self.blank.parts[part.0].lines.entry(line).or_default());
        }
        self.watches.push(watch);
    }

    /// Watches the functions that have the parts of these sightings. With `until_settled`, each is dropped when no
    /// run could change their verdicts.
    pub fn record(
        &self,
        shown: &Shown,
        sightings: &[usize],
        until_settled: bool,
        conditions: Conditions,
        options: &Options,
        progress: &Progress,
    ) -> Result<Held> {
        let mut by_part: FxHashMap<PartId, Vec<usize>> = FxHashMap::default();
        for (part, index) in sightings.iter().filter_map(|&index| Some((shown.sightings[index].part?, index))) {
            by_part.entry(part).or_default().push(index);
        }
        let (mut accounts, mut stops) = (vec![Account::default(); self.watches.len()], FxHashMap::default());
        for (index, (watch, account)) in self.watches.iter().zip(&mut accounts).enumerate() {
            account.open = watch.parts().filter_map(|part| by_part.get(&part)).flatten().copied().collect();
            let own = watch.stops.iter().enumerate().filter(|_| !account.open.is_empty());
            stops.extend(own.map(|(number, stop)| (stop.address, (index, number))));
        }
        let mut breakpoints: Vec<u64> = stops.keys().chain(self.unwatched.keys()).copied().collect();
        breakpoints.sort_unstable();

        let mut recorder = Recorder::new(self.binary, &self.calls, self.blank.clone());
        let mut stops_left = options.most_stops;
        let run = self.binary.run(&options.launch, conditions, &breakpoints, &mut |process| {
            let Some(&(index, stop)) = stops.get(&process.address()) else {
                recorder.doubt(self.unwatched.get(&process.address()).into_iter().flatten().copied(), Doubt::Unwatched);
                process.remove_breakpoint(process.address());
                return Resume::Pass;
            };
            let (watch, account) = (&self.watches[index], &mut accounts[index]);
            recorder.stop(process, watch, stop);
            progress.count_one();
            (account.stops, stops_left) = (account.stops + 1, stops_left.saturating_sub(1));
            if until_settled && account.stops >= account.next_review {
                account.next_review = account.stops + 4 + account.stops / 8;
                let is_patient = account.stops < PATIENCE;
                account.open.retain(|&it| verdict::is_open(&shown.sightings[it], &recorder.held, is_patient));
            }
            // One function may take half of the stops that are left, so that a hot one does not starve the rest.
            let is_over_limit = account.stops > stops_left;
            if is_over_limit && !account.open.is_empty() {
                recorder.doubt(watch.parts(), Doubt::CutShort);
            }
            if is_over_limit || account.open.is_empty() {
                watch.stops.iter().for_each(|stop| process.remove_breakpoint(stop.address));
            }
            watch.stops[stop].resume
        })?;
        Ok(Held { run, ..recorder.held })
    }
}
