//! Reading the reference's variables at each stop.
//!
//! A frame is filled with a marker on entry, which tells an unwritten variable from one with a value.

use rustc_hash::FxHashMap;

use super::backtrace::{Backtrace, Reading, read_memory, read_scalars};
use super::binary::Binary;
use super::calls::Calls;
use super::doubt::Doubt;
use super::function::Line;
use super::held::Held;
use super::parts::PartId;
use super::run::Stopped;
use super::slots::Home;
use super::watch::Watch;
use crate::dwarf::ScalarKind;
use crate::model::{Span, spans};

/// No pointer with these bytes can be followed, and few numbers have them.
const MARKER: u8 = 0xa5;
/// A number this narrow may really equal the marker, and then counts both ways.
const WIDEST_AMBIGUOUS: u64 = 16;

/// One call of a function.
struct Activation {
    function_start: u64,
    last_stop: usize,
    /// What variables held when they went out of scope. A loop's next turn finds that in them until they are written.
    left_over: FxHashMap<usize, Reading>,
    unwritten: Unwritten,
}

/// The parts that were unwritten at some point since control last moved to a later line, each with its current line.
///
/// A statement over several lines may start on its last one here and on its first in the build. So a part that is
/// unwritten at one line may be so at those to which control then steps back.
#[derive(Default)]
struct Unwritten(FxHashMap<PartId, Line>);

impl Unwritten {
    /// Notes a sample, and says whether the build may find the part unwritten at its line.
    fn reaches(&mut self, part: PartId, line: Line, is_unwritten: bool) -> bool {
        if line.number == 0 {
            return is_unwritten;
        }
        let reaches = self.0.remove(&part).is_some_and(|last| line.is_at_or_above(last)) || is_unwritten;
        self.0.extend(reaches.then_some((part, line)));
        reaches
    }
}

pub struct Recorder<'r, 'b, 'p> {
    binary: &'b Binary<'p>,
    calls: &'r Calls<'b, 'p>,
    pub held: Held,
    /// By CFA. One that has ended, in whatever way, stays until another call takes its place.
    activations: FxHashMap<u64, Activation>,
}

/// One variable at one stop.
struct Sample<'a> {
    variable: usize,
    line: Line,
    reading: &'a Reading,
    left_over: Option<&'a Reading>,
}

impl<'r, 'b, 'p> Recorder<'r, 'b, 'p> {
    pub fn new(binary: &'b Binary<'p>, calls: &'r Calls<'b, 'p>, held: Held) -> Self {
        Self { binary, calls, held, activations: FxHashMap::default() }
    }

    pub fn doubt(&mut self, parts: impl Iterator<Item = PartId>, doubt: Doubt) {
        parts.for_each(|part| _ = self.held.parts[part.0].doubt.get_or_insert(doubt));
    }

    /// `number` is an index into the watch's stops.
    pub fn stop(&mut self, process: &mut dyn Stopped, watch: &Watch<'b, 'p>, number: usize) {
        let (stop, function_start) = (&watch.stops[number], watch.function.start);
        let cfa = process.registers()[stop.cfa_register].wrapping_add_signed(stop.cfa_offset);
        if stop.address == function_start {
            self.enter(process, watch, cfa, &stop.variables);
            let (left_over, unwritten) = Default::default();
            self.activations.insert(cfa, Activation { function_start, last_stop: number, left_over, unwritten });
            return;
        }
        let Some(mut activation) = self.activations.remove(&cfa).filter(|it| it.function_start == function_start)
        else {
            return self.doubt(watch.parts(), Doubt::Unwatched);
        };
        let last = &watch.stops[std::mem::replace(&mut activation.last_stop, number)];
        last.stored.iter().for_each(|variable| drop(activation.left_over.remove(variable)));
        // What the last segment has stored belongs to its line as well as to this one.
        let ended = last.variables.iter().filter(|it| stop.variables.binary_search(it).is_err());
        for &(variable, line) in ended.chain(&stop.variables) {
            let reading = self.read(process, watch, variable, cfa);
            let left_over = activation.left_over.get(&variable);
            self.add(
                process,
                watch,
                Sample { variable, line, reading: &reading, left_over },
                &mut activation.unwritten,
            );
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

    fn read(&self, process: &dyn Stopped, watch: &Watch<'b, 'p>, variable: usize, cfa: u64) -> Reading {
        let local = watch.local(variable);
        let start = match watch.variables[variable].home {
            Home::Slot(offset) => cfa.wrapping_add_signed(offset),
            Home::Static(address) => address.wrapping_add(process.bias()),
            Home::Lent | Home::Other => return Backtrace::new(self.binary, self.calls, process, 1).read(0, local),
        };
        read_scalars(&local.scalars, |bits| read_memory(process, start, bits))
    }

    /// All that lies below the return address is free, so the marker changes nothing that the program may read.
    fn enter(&mut self, process: &mut dyn Stopped, watch: &Watch<'_, '_>, cfa: u64, variables: &[(usize, Line)]) {
        let mut fills = watch
            .fills
            .iter()
            .map(|it| Span { start: cfa.wrapping_add_signed(it.start), end: cfa.wrapping_add_signed(it.end) });
        if !fills.all(|span| process.fill(span, MARKER)) {
            self.doubt(watch.parts(), Doubt::Unwatched);
        }
        for &(variable, line) in variables {
            if matches!(watch.variables[variable].home, Home::Slot(_)) && !watch.local(variable).source.is_parameter {
                watch
                    .parts_of(variable)
                    .for_each(|(_, part, scalar)| self.held.parts[part.0].add(scalar, line, None, true));
            }
        }
    }

    fn add(&mut self, process: &dyn Stopped, watch: &Watch<'_, '_>, sample: Sample<'_>, unwritten: &mut Unwritten) {
        let Sample { variable, line, reading, left_over } = sample;
        let (scalars, home) = (&watch.local(variable).scalars, watch.variables[variable].home);
        let is_marked = |index: usize| {
            let marker = u128::from_le_bytes([MARKER; 16]) >> (scalars[index].bits.start % 8) & scalars[index].mask();
            reading[index] == Ok(marker)
        };
        let is_unwritten = |index: usize| {
            is_marked(index) || reading[index].is_ok() && left_over.is_some_and(|old| old[index] == reading[index])
        };
        let is_hidden = home == Home::Other || reading.iter().all(Result::is_err);
        for (index, part, scalar) in watch.parts_of(variable) {
            let (history, raw) = (&mut self.held.parts[part.0], reading[index].ok());
            let value = raw.filter(|_| !is_marked(index) || scalar.bits.length() <= WIDEST_AMBIGUOUS);
            let value = value.map(|raw| scalar.meaning(raw));
            let mut with_selectors = std::iter::successors(Some(index), |&it| Some(scalars[it].guard?.selector));
            let is_unwritten = with_selectors.any(is_unwritten);
            history.add(scalar, line, value, is_unwritten);
            if unwritten.reaches(part, line, is_unwritten) {
                history.add(scalar, line, None, true);
            }
            history.mix(value.unwrap_or_default() ^ u128::from(process.address()) << 64);
            if is_hidden {
                history.lines.entry(line).or_default().has_gaps = true;
            }
            if matches!(scalar.kind, ScalarKind::Integer { .. }) && !history.holds_an_address {
                history.holds_an_address = raw.is_some_and(|raw| spans::contains(process.mapped(), raw as u64));
            }
        }
    }
}
