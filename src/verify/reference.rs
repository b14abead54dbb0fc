//! Running the reference, to learn whether it holds the values that the build has shown.
//!
//! A frame is filled with a marker on entry, which tells an unwritten variable from one with a value. A function's
//! breakpoints go once it has no question left to answer, so a hot loop costs little unless it has a finding.

use rustc_hash::FxHashMap;

use super::backtrace::{Reading, read_memory, read_scalars};
use super::binary::Binary;
use super::chance::Chance;
use super::function::Line;
use super::held::Held;
use super::parts::{PartId, Parts};
use super::run::{Conditions, Resume, Stopped};
use super::shown::Shown;
use super::slots::{Home, Slots};
use super::verdict::{self, Doubt};
use super::watch::{Watch, Watched};
use super::{Options, Progress};
use crate::dwarf::{Scalar, ScalarKind};
use crate::error::Result;
use crate::model::{Span, spans};

/// No pointer with these bytes can be followed, and few numbers have them.
const MARKER: u8 = 0xa5;
/// For this many of its stops, a function is also watched for values that cannot become findings.
const PATIENCE: u64 = 2048;

pub struct Reference<'b, 'p> {
    binary: &'b Binary<'p>,
    watches: Vec<Watch<'b, 'p>>,
    /// What is known before a run.
    blank: Held,
}

/// One call of a function.
struct Activation {
    watch: usize,
    last_stop: usize,
    /// What variables held when they went out of scope. A loop's next turn finds that in them until they are written.
    left_over: FxHashMap<usize, Reading>,
}

#[derive(Clone, Default)]
struct Spent {
    stops: u64,
    next_review: u64,
    /// The sightings that the function may yet say something about.
    open: Vec<usize>,
}

struct Recorder<'r, 'b, 'p> {
    watches: &'r [Watch<'b, 'p>],
    held: Held,
    /// By CFA.
    activations: FxHashMap<u64, Activation>,
}

impl Watch<'_, '_> {
    fn parts(&self) -> impl Iterator<Item = PartId> {
        self.variables.iter().flat_map(|variable| variable.parts.iter().flatten().copied())
    }

    fn scalars(&self, variable: usize) -> &[Scalar] {
        &self.function.locals[self.variables[variable].local].scalars
    }
}

impl<'b, 'p> Reference<'b, 'p> {
    pub fn new(binary: &'b Binary<'p>, parts: &Parts<'_>, shown: &Shown) -> Self {
        let mut blank = Held::asking_about(shown, parts.count());
        let (mut watches, mut is_unoptimised) = (Vec::new(), FxHashMap::default());
        let functions = binary.functions().filter_map(|(id, _)| binary.function(id)).map(|function| {
            let unit = function.entry.unit;
            let is_plain = *is_unoptimised.entry(unit.id).or_insert_with(|| binary.program.is_unoptimised(unit));
            (function, is_plain.then(|| Slots::of(binary, function)).flatten())
        });
        let functions: Vec<_> = functions.collect();
        let chance = Chance::find(binary, &functions);
        for (number, (function, slots)) in functions.iter().enumerate() {
            let mut variables = Vec::new();
            for (index, local) in function.locals.iter().enumerate() {
                let part_of = |scalar| parts.of_reference(&function.sources[local.frame], &local.source, scalar);
                let own: smallvec::SmallVec<_> = local.scalars.iter().map(part_of).collect();
                let home = slots.as_ref().map_or(Home::Other, |slots| slots.homes[index]);
                for (part, scalar) in own
                    .iter()
                    .zip(&*local.scalars)
                    .filter_map(|(part, scalar): (&Option<PartId>, _)| Some(((*part)?, scalar)))
                {
                    let history = &mut blank.parts[part.0];
                    history.is_by_chance |= chance.decides(number, home, scalar);
                    history.doubt = history.doubt.or((home == Home::Other).then_some(Doubt::NoSlot));
                    history.doubt = history.doubt.or(chance.steers(number).then_some(Doubt::Varies));
                }
                if home != Home::Other && own.iter().any(Option::is_some) {
                    variables.push(Watched { local: index, home, parts: own, escapes: false });
                }
            }
            let own_parts: Vec<PartId> = variables.iter().flat_map(|it| it.parts.iter().flatten().copied()).collect();
            match slots
                .as_ref()
                .filter(|_| !variables.is_empty())
                .and_then(|it| Watch::plan(binary, function, it, variables))
            {
                Some(watch) => watches.push(watch),
                None => own_parts.iter().for_each(|part| blank.parts[part.0].doubt = Some(Doubt::NoSlot)),
            }
        }
        for watch in &watches {
            for &(variable, line) in watch.stops.iter().flat_map(|stop| &stop.variables) {
                for part in watch.variables[variable].parts.iter().flatten() {
                    let history = &mut blank.parts[part.0];
                    history.lines.entry(line).or_default();
                    history.escapes |= watch.variables[variable].escapes;
                    history.doubt = history.doubt.or(watch.calls_setjmp.then_some(Doubt::AfterJump));
                }
            }
        }
        Self { binary, watches, blank }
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
        let (mut spent, mut stops) = (vec![Spent::default(); self.watches.len()], FxHashMap::default());
        for (index, watch) in self.watches.iter().enumerate() {
            spent[index].open = watch.parts().filter_map(|part| by_part.get(&part)).flatten().copied().collect();
            let own = watch.stops.iter().enumerate().filter(|_| !spent[index].open.is_empty());
            stops.extend(own.map(|(number, stop)| (stop.address, (index, number))));
        }
        let mut breakpoints: Vec<u64> = stops.keys().copied().collect();
        breakpoints.sort_unstable();

        let mut recorder =
            Recorder { watches: &self.watches, held: self.blank.clone(), activations: FxHashMap::default() };
        let mut stops_left = options.most_stops;
        let run = self.binary.run(&options.launch, conditions, &breakpoints, &mut |process| {
            let Some(&(index, stop)) = stops.get(&process.address()) else { return Resume::Step };
            let (watch, spent) = (&self.watches[index], &mut spent[index]);
            recorder.stop(process, index, stop);
            progress.count_stop();
            (spent.stops, stops_left) = (spent.stops + 1, stops_left.saturating_sub(1));
            if until_settled && spent.stops >= spent.next_review {
                spent.next_review = spent.stops + 4 + spent.stops / 8;
                let is_patient = spent.stops < PATIENCE;
                spent.open.retain(|&it| verdict::is_open(&shown.sightings[it], &recorder.held, is_patient));
            }
            // One function may take half of the stops that are left, so that a hot one does not starve the rest.
            let is_over_limit = spent.stops > stops_left;
            if is_over_limit && !spent.open.is_empty() {
                watch.parts().for_each(|part| _ = recorder.held.parts[part.0].doubt.get_or_insert(Doubt::CutShort));
            }
            if is_over_limit || spent.open.is_empty() {
                watch.stops.iter().for_each(|stop| process.remove_breakpoint(stop.address));
            }
            watch.stops[stop].resume
        })?;
        Ok(Held { run, ..recorder.held })
    }
}

impl Recorder<'_, '_, '_> {
    fn stop(&mut self, process: &mut dyn Stopped, index: usize, number: usize) {
        let watch = &self.watches[index];
        let stop = &watch.stops[number];
        let cfa = process.registers()[stop.cfa_register].wrapping_add_signed(stop.cfa_offset);
        if stop.address == watch.function.start {
            self.enter(process, watch, cfa, &stop.variables);
            self.activations
                .insert(cfa, Activation { watch: index, last_stop: number, left_over: FxHashMap::default() });
            return;
        }
        let Some(mut activation) = self.activations.remove(&cfa).filter(|it| it.watch == index) else {
            return watch.parts().for_each(|part| self.held.parts[part.0].doubt = Some(Doubt::NoSlot));
        };
        let last = &watch.stops[std::mem::replace(&mut activation.last_stop, number)];
        last.stored.iter().for_each(|variable| drop(activation.left_over.remove(variable)));
        // What the last segment has stored belongs to its line as well as to this one.
        let ended = last.variables.iter().filter(|it| stop.variables.binary_search(it).is_err());
        for &(variable, line) in ended.chain(&stop.variables) {
            let start = match watch.variables[variable].home {
                Home::Slot(offset) => cfa.wrapping_add_signed(offset),
                Home::Static(address) => address.wrapping_add(process.bias()),
                Home::Other => continue,
            };
            let reading = read_scalars(watch.scalars(variable), |bits| read_memory(process, start, bits));
            let left_over = activation.left_over.get(&variable);
            self.add(process, watch, variable, line, &reading, left_over, stop.address);
            if left_over.is_some_and(|old| old.iter().zip(&reading).all(|(old, new)| old != new)) {
                activation.left_over.remove(&variable);
            }
            let is_slot = matches!(watch.variables[variable].home, Home::Slot(_));
            if is_slot && stop.variables.binary_search_by_key(&variable, |it| it.0).is_err() {
                activation.left_over.insert(variable, reading);
            }
        }
        self.activations.insert(cfa, activation);
    }

    /// All that lies below the return address is free, so the marker changes nothing that the program may read.
    fn enter(&mut self, process: &mut dyn Stopped, watch: &Watch<'_, '_>, cfa: u64, variables: &[(usize, Line)]) {
        let span = |bytes: &std::ops::Range<i64>| Span {
            start: cfa.wrapping_add_signed(bytes.start),
            end: cfa.wrapping_add_signed(bytes.end),
        };
        if !watch.fills.iter().all(|bytes| process.fill(span(bytes), MARKER)) {
            watch.parts().for_each(|part| self.held.parts[part.0].doubt = Some(Doubt::NoSlot));
        }
        for &(variable, line) in variables {
            let watched = &watch.variables[variable];
            let is_local =
                matches!(watched.home, Home::Slot(_)) && !watch.function.locals[watched.local].source.is_parameter;
            for (part, scalar) in watched.parts.iter().zip(watch.scalars(variable)).filter(|_| is_local) {
                part.iter().for_each(|part| self.held.parts[part.0].add(scalar, line, None, true));
            }
        }
    }

    #[allow(clippy::too_many_arguments)]
    fn add(
        &mut self,
        process: &dyn Stopped,
        watch: &Watch<'_, '_>,
        variable: usize,
        line: Line,
        reading: &Reading,
        left_over: Option<&Reading>,
        address: u64,
    ) {
        let scalars = watch.scalars(variable);
        let is_marked = |index: usize| {
            let marker = u128::from_le_bytes([MARKER; 16]) >> (scalars[index].bits.start % 8) & scalars[index].mask();
            reading[index] == Ok(marker)
        };
        let is_unwritten = |index: usize| {
            is_marked(index) || reading[index].is_ok() && left_over.is_some_and(|old| old[index] == reading[index])
        };
        for (index, (scalar, part)) in scalars.iter().zip(&watch.variables[variable].parts).enumerate() {
            let Some(history) = part.map(|part| &mut self.held.parts[part.0]) else { continue };
            let raw = reading[index].ok();
            // A narrow number may really equal the marker.
            let value = raw.filter(|_| !is_marked(index) || scalar.bits.length() <= 16).map(|raw| scalar.meaning(raw));
            let mut selectors = std::iter::successors(Some(index), |&it| Some(scalars[it].guard?.selector));
            history.add(scalar, line, value, selectors.any(is_unwritten));
            history.mix(value.unwrap_or_default() ^ u128::from(address) << 64);
            if matches!(scalar.kind, ScalarKind::Integer { .. }) && !history.holds_an_address {
                history.holds_an_address = raw.is_some_and(|raw| spans::contains(process.mapped(), raw as u64));
            }
        }
    }
}
