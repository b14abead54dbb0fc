//! Running the build under test, and looking at its frames as `backtrace full` would.

use rustc_hash::{FxHashMap, FxHashSet};

use super::backtrace::Backtrace;
use super::binary::Binary;
use super::calls::Calls;
use super::parts::{Parts, Standing};
use super::places::Places;
use super::run::{Clock, Conditions, Resume, Run, Stopped};
use super::shown::{Glimpse, GlimpseId, Moment, Shown, Sighting};
use super::{Options, Progress};
use crate::dwarf::evaluate::Failure;
use crate::error::Result;

const MOST_FRAMES: usize = 32;
const MOST_GLIMPSES: usize = 8;
/// How many frames down a choice made by chance is taken to matter. With no limit, one such branch in `main` would
/// leave nothing to judge.
const REACH_OF_CHANCE: usize = 3;

/// Where the innermost function of a frame stands in a backtrace, as we count and as gdb does.
struct FrameStart {
    level: usize,
    gdb_frame: usize,
}

pub struct Viewer<'b, 'p> {
    binary: &'b Binary<'p>,
    options: &'b Options,
    calls: Calls<'b, 'p>,
    pub places: Places<'b, 'p>,
    pub shown: Shown,
}

impl<'b, 'p> Viewer<'b, 'p> {
    pub fn new(binary: &'b Binary<'p>, parts: Parts<'b>, options: &'b Options) -> Self {
        let places = Places::new(binary, parts, &options.filter);
        Self { binary, options, calls: Calls::new(binary), places, shown: Shown::default() }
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
            progress.count_one();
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
            progress.count_one();
            Resume::Step
        })
    }

    fn look(
        &mut self,
        process: &dyn Stopped,
        hit: u32,
        mut visit: impl FnMut(&mut Sighting, Result<Glimpse, Failure>),
    ) {
        let backtrace = Backtrace::new(self.binary, &self.calls, process, MOST_FRAMES);
        // Each function on the way here, innermost first.
        let (mut levels, mut starts, mut frames_before) = (Vec::new(), Vec::new(), 0);
        for (index, frame) in backtrace.frames.iter().enumerate() {
            let own = &self.places.at(frame.address, index > 0, &mut self.shown).levels;
            starts.push(FrameStart { level: levels.len(), gdb_frame: frames_before });
            levels.extend_from_slice(own);
            frames_before += own.len();
            if let Some((caller, function)) = backtrace.vanished_caller(index).zip(frame.function) {
                levels.extend(self.places.standing_at(caller));
                frames_before += self.calls.frames_between(caller, function.start);
            }
        }
        let last_unpaired = levels.iter().rposition(|&level| level == Standing::Unpaired);
        for (index, (frame, start)) in backtrace.frames.iter().zip(starts).enumerate() {
            let place = self.places.at(frame.address, index > 0, &mut self.shown);
            for (listed, function) in place.locals.iter().filter_map(|listed| Some((listed, frame.function?))) {
                let level = start.level + listed.level;
                let blank = Glimpse {
                    moment: Moment { breakpoint: process.address(), hit, frame: start.gdb_frame + listed.level },
                    has_unpaired_caller: last_unpaired > Some(level),
                    has_steered_caller: levels[level + 1..]
                        .iter()
                        .take(REACH_OF_CHANCE)
                        .any(|&it| it == Standing::Steered),
                    ..Glimpse::default()
                };
                let reading = backtrace.read(index, &function.locals[listed.local]);
                for (raw, sighting) in reading.into_iter().zip(&mut self.shown.sightings[listed.first_sighting..]) {
                    let seen = raw.map(|raw| Glimpse { value: sighting.scalar.meaning(raw), ..blank.clone() });
                    visit(sighting, seen);
                }
            }
        }
    }
}
