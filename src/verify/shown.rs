//! Recording what a debugger shows in the build under test.
//!
//! A statement is stopped at a few times, and a place keeps a few values of each variable, so the size of the
//! recording depends on the program and not on the length of its run.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::backtrace::Backtrace;
use super::binary::{Binary, FunctionId};
use super::calls::Calls;
use super::function::{Function, Line};
use super::parts::{PartId, Parts, VariableId};
use super::run::{Clock, Conditions, Resume, Run, Stopped};
use super::{Options, Progress};
use crate::dwarf::Scalar;
use crate::dwarf::evaluate::Failure;
use crate::error::Result;
use crate::model::names::{demangle, without_template_arguments};
use crate::model::paths::Root;

const MOST_FRAMES: usize = 32;
const MOST_GLIMPSES: usize = 8;

/// Where in a run a value was seen, in the terms of a debugger's commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub breakpoint: u64,
    /// From 1.
    pub hit: u32,
    /// As gdb counts, with the frames of inlined functions and tail calls.
    pub frame: usize,
}

/// One value that was shown.
#[derive(Clone, Debug, Default)]
pub struct Glimpse {
    /// A scalar's meaning.
    pub value: u128,
    pub moment: Moment,
    /// Whether one of its callers is missing from the reference. That may call a shared library's copy instead, as it
    /// does for `std::string`, and nothing is watched there.
    pub has_unpaired_caller: bool,
    /// What was shown at that moment in further runs with the same addresses.
    pub again: Vec<Option<u128>>,
    /// The same in runs with other addresses.
    pub moved: Vec<Option<u128>>,
}

/// One scalar of one variable at one address. It is what gets a verdict.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub variable: VariableId,
    pub scalar: Scalar,
    pub part: Option<PartId>,
    /// For a caller, the last byte of its call.
    pub address: u64,
    pub is_outer: bool,
    /// Whether the code stands for several source functions, so that the frame may be another's.
    pub is_shared: bool,
    pub file: Arc<str>,
    /// The line that gdb names. A frame with another inlined into it is named by the call, so it also has the lines
    /// that start at this address, to which it may have moved on.
    pub lines: SmallVec<[Line; 2]>,
    pub function: FunctionId,
    /// An index into the function's locals.
    pub local: usize,
    /// The first few different values.
    pub glimpses: Vec<Glimpse>,
    pub is_unreadable: bool,
    /// Whether its location has an operation that is not evaluated here.
    pub is_unsupported: bool,
}

#[derive(Default)]
pub struct Shown {
    pub sightings: Vec<Sighting>,
    /// Each source function that had a frame, by its index in the build, with each line that it was at.
    pub reached: FxHashSet<(usize, u32)>,
    pub run: Run,
    pub has_met_stop_limit: bool,
}

/// What is looked at in a frame at one address.
#[derive(Default)]
struct Place {
    /// How many frames gdb lists for it.
    levels: usize,
    /// The outermost of those that the reference has no function for.
    last_unpaired: Option<usize>,
    locals: Vec<Listed>,
}

struct Listed {
    local: usize,
    level: usize,
    /// Those of its scalars follow each other.
    first_sighting: usize,
}

pub struct Viewer<'b, 'p> {
    binary: &'b Binary<'p>,
    options: &'b Options,
    calls: Calls<'b, 'p>,
    places: FxHashMap<(u64, bool), Place>,
    /// For each of the build's functions, whether the filter keeps it.
    is_kept: Vec<bool>,
    pub parts: Parts<'b>,
    pub shown: Shown,
}

impl<'b, 'p> Viewer<'b, 'p> {
    pub fn new(binary: &'b Binary<'p>, parts: Parts<'b>, options: &'b Options) -> Self {
        let root = Root::of(&binary.build);
        let is_kept = binary.build.functions.iter().map(|function| options.filter.keeps(&root, function)).collect();
        let (calls, places) = (Calls::new(binary), FxHashMap::default());
        Self { binary, options, calls, places, is_kept, parts, shown: Shown::default() }
    }

    /// The first run, which stops at every statement.
    pub fn record(&mut self, progress: &Progress) -> Result<()> {
        let (binary, options) = (self.binary, self.options);
        let (mut hits, mut stops) = (FxHashMap::<u64, u32>::default(), 0);
        let conditions = Conditions { has_fixed_layout: true, clock: Clock::Recorded };
        self.shown.run = binary.run(&options.launch, conditions, &binary.statements, &mut |process| {
            let hit = hits.entry(process.address()).or_default();
            *hit += 1;
            self.look(process, *hit, |sighting, seen| match seen {
                Ok(seen) if sighting.glimpses.len() < MOST_GLIMPSES => {
                    let is_new = sighting.glimpses.iter().all(|glimpse| glimpse.value != seen.value);
                    sighting.glimpses.extend(is_new.then_some(seen));
                }
                Err(Failure::Unreadable) => sighting.is_unreadable = true,
                Err(Failure::Unsupported) => sighting.is_unsupported = true,
                _ => {}
            });
            if *hit >= options.hits {
                process.remove_breakpoint(process.address());
            }
            stops += 1;
            progress.count_stop();
            if stops == options.most_stops {
                self.shown.has_met_stop_limit = true;
                binary.statements.iter().for_each(|&address| process.remove_breakpoint(address));
            }
            Resume::Step
        })?;
        Ok(())
    }

    /// Runs the build again, to add to each of these glimpses what its moment shows now.
    pub fn revisit(&mut self, doubted: &[GlimpseId], has_fixed_layout: bool, progress: &Progress) -> Result<Run> {
        let (mut last_hits, mut moments) = (FxHashMap::<u64, u32>::default(), FxHashSet::default());
        for id in doubted {
            let glimpse = &mut self.shown.sightings[id.sighting].glimpses[id.glimpse];
            if has_fixed_layout { &mut glimpse.again } else { &mut glimpse.moved }.push(None);
            let Moment { breakpoint, hit, .. } = glimpse.moment;
            last_hits.entry(breakpoint).and_modify(|last| *last = hit.max(*last)).or_insert(hit);
            moments.insert((breakpoint, hit));
        }
        let mut breakpoints: Vec<u64> = last_hits.keys().copied().collect();
        breakpoints.sort_unstable();
        let (binary, options, mut hits) = (self.binary, self.options, FxHashMap::<u64, u32>::default());
        binary.run(&options.launch, Conditions { has_fixed_layout, clock: Clock::Real }, &breakpoints, &mut |process| {
            let hit = hits.entry(process.address()).or_default();
            *hit += 1;
            if moments.contains(&(process.address(), *hit)) {
                self.look(process, *hit, |sighting, seen| {
                    let Ok(seen) = seen else { return };
                    for glimpse in sighting.glimpses.iter_mut().filter(|glimpse| glimpse.moment == seen.moment) {
                        let repeats = if has_fixed_layout { &mut glimpse.again } else { &mut glimpse.moved };
                        repeats.last_mut().into_iter().for_each(|last| *last = Some(seen.value));
                    }
                });
            }
            if *hit >= last_hits[&process.address()] {
                process.remove_breakpoint(process.address());
            }
            progress.count_stop();
            Resume::Step
        })
    }

    /// Calls `visit` with all that `backtrace full` would print.
    fn look(
        &mut self,
        process: &dyn Stopped,
        hit: u32,
        mut visit: impl FnMut(&mut Sighting, Result<Glimpse, Failure>),
    ) {
        let backtrace = Backtrace::new(self.binary, &self.calls, process, MOST_FRAMES);
        let mut last_unpaired = None;
        for (index, frame) in backtrace.frames.iter().enumerate() {
            let place = self.places.entry((frame.address, index > 0)).or_insert_with(|| {
                let mut planner = Planner {
                    binary: self.binary,
                    is_kept: &self.is_kept,
                    parts: &mut self.parts,
                    shown: &mut self.shown,
                };
                planner.place(frame.address, index > 0).unwrap_or(Place { levels: 1, ..Place::default() })
            });
            last_unpaired = place.last_unpaired.map(|level| (index, level)).or(last_unpaired);
        }
        let mut frames_before = 0;
        for (index, frame) in backtrace.frames.iter().enumerate() {
            let place = &self.places[&(frame.address, index > 0)];
            for (listed, function) in place.locals.iter().filter_map(|listed| Some((listed, frame.function?))) {
                let moment = Moment { breakpoint: process.address(), hit, frame: frames_before + listed.level };
                let has_unpaired_caller = last_unpaired > Some((index, listed.level));
                let reading = backtrace.read(index, &function.locals[listed.local]);
                for (raw, sighting) in reading.into_iter().zip(&mut self.shown.sightings[listed.first_sighting..]) {
                    let value = raw.map(|raw| sighting.scalar.meaning(raw));
                    visit(
                        sighting,
                        value.map(|value| Glimpse { value, moment, has_unpaired_caller, ..Glimpse::default() }),
                    );
                }
            }
            frames_before += place.levels + backtrace.tail_frames(index);
        }
    }
}

/// Indices into a recording's sightings, and into that one's glimpses.
#[derive(Clone, Copy, Debug)]
pub struct GlimpseId {
    pub sighting: usize,
    pub glimpse: usize,
}

/// Lists what there is to see at an address, when a run first comes to it.
struct Planner<'a, 'b, 'p> {
    binary: &'b Binary<'p>,
    is_kept: &'a [bool],
    parts: &'a mut Parts<'b>,
    shown: &'a mut Shown,
}

impl Planner<'_, '_, '_> {
    fn place(&mut self, address: u64, is_in_call: bool) -> Option<Place> {
        let id = self.binary.function_at(address)?;
        let function = self.binary.function(id)?;
        let (levels, is_shared) = (function.levels_at(address), self.is_shared(function));
        let others: Vec<Line> = function.rows_at(address).iter().map(|row| function.line_of(row)).collect();
        let mut place = Place { levels: levels.len(), ..Place::default() };
        for (depth, level) in levels.iter().enumerate() {
            let source = &function.sources[level.frame];
            let index = self.binary.source_function(source);
            if !index.is_some_and(|index| self.parts.has_partner(index)) {
                place.last_unpaired = Some(depth);
            }
            let Some(index) = index.filter(|&index| self.is_kept[index]) else { continue };
            let lines: SmallVec<[Line; 2]> = [level.line]
                .into_iter()
                .chain(others.iter().copied().filter(|&it| depth > 0 && it != level.line))
                .collect();
            self.shown.reached.extend(others.iter().chain(&lines).map(|line| (index, line.number)));
            let file: Arc<str> = self.binary.mapped(level.file.unwrap_or(&source.file)).into();
            for number in function.visible_at(level.frame, address) {
                let local = &function.locals[number];
                // A debugger stops after the instructions that make the frame, and nobody expects a slot before them.
                let is_early = |it: &crate::measure::coverage::Stretch<'_>| {
                    address == function.start && it.kind == crate::model::LocationKind::Memory
                };
                let variable = self.binary.source_variable(index, &local.source);
                let Some(variable) = variable.filter(|_| local.stretch_at(address).is_some_and(|it| !is_early(it)))
                else {
                    continue;
                };
                if local.scalars.is_empty() {
                    continue;
                }
                place.locals.push(Listed { local: number, level: depth, first_sighting: self.shown.sightings.len() });
                self.shown.sightings.extend(local.scalars.iter().map(|scalar| Sighting {
                    variable,
                    scalar: scalar.clone(),
                    part: self.parts.of_build(variable, scalar),
                    address,
                    is_outer: is_in_call || depth > 0,
                    is_shared,
                    file: file.clone(),
                    lines: lines.clone(),
                    function: id,
                    local: number,
                    glimpses: Vec::new(),
                    is_unreadable: false,
                    is_unsupported: false,
                }));
            }
        }
        Some(place)
    }

    fn is_shared(&self, function: &Function<'_>) -> bool {
        let symbols = &self.binary.machine.text.symbols;
        let here = &symbols[symbols.partition_point(|it| it.address < function.start)..];
        let here = &here[..here.partition_point(|it| it.address == function.start)];
        let name = |symbol: &crate::input::Symbol| without_template_arguments(&demangle(&symbol.name));
        here.windows(2).any(|two| name(&two[0]) != name(&two[1]))
    }
}
