//! What there is to observe at each address of the build under test. It is worked out when a run first gets there.
//!
//! A *site* is such an address, with the frames and locals that a debugger lists there. Each local has an
//! [`Observation`] for each of its *scalars*, the numbers and pointers that it consists of.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::build_recording::{BuildRecording, FrameSite, LocalScalar, Observation};
use super::executable::Executable;
use super::function::{Function, Line, Local};
use super::pairing::{Counterpart, ScalarPairing};
use super::run::Address;
use crate::input::Symbol;
use crate::model::names::{demangle, without_template_arguments};
use crate::model::paths::Root;
use crate::model::{Filter, LocationKind};

/// What a debugger lists at one address.
#[derive(Default)]
pub struct Site {
    /// What the reference has for the function of each inline frame, innermost first.
    pub counterparts: Vec<Counterpart>,
    pub locals: Vec<ObservedLocal>,
}

/// A local that has a location at a site.
pub struct ObservedLocal {
    /// An index into the function's locals.
    pub local: usize,
    /// The position of its frame among the site's frames.
    pub depth: usize,
    /// The index in the recording of its first scalar's observation. Those of its other scalars follow.
    pub first_observation: usize,
}

pub struct Sites<'b, 'p> {
    executable: &'b Executable<'p>,
    pub pairing: ScalarPairing<'b>,
    /// For each of the build's functions, whether the user's filter keeps it.
    is_kept: Vec<bool>,
    /// By address, and by whether a call is being made there.
    known: FxHashMap<(Address, bool), Site>,
    /// The scalars of each local that has been observed, by the start of its function and its index there.
    scalars: FxHashMap<(Address, usize), Vec<Rc<LocalScalar>>>,
}

impl<'b, 'p> Sites<'b, 'p> {
    pub fn new(executable: &'b Executable<'p>, pairing: ScalarPairing<'b>, filter: &Filter) -> Self {
        let root = Root::of(&executable.build);
        let is_kept = executable.build.functions.iter().map(|function| filter.keeps(&root, function)).collect();
        Self { executable, pairing, is_kept, known: FxHashMap::default(), scalars: FxHashMap::default() }
    }

    /// The first time that a site is asked for, its observations are added to the recording, without values.
    pub fn at(&mut self, address: Address, is_in_call: bool, recording: &mut BuildRecording) -> &Site {
        if !self.known.contains_key(&(address, is_in_call)) {
            let without_debug_info = || Site { counterparts: vec![Counterpart::Comparable], locals: Vec::new() };
            let site = self.describe(address, is_in_call, recording).unwrap_or_else(without_debug_info);
            self.known.insert((address, is_in_call), site);
        }
        &self.known[&(address, is_in_call)]
    }

    /// What the unoptimised reference has for the function that holds this address.
    pub fn counterpart_at(&self, address: Address) -> Option<Counterpart> {
        let function = self.executable.function_at(address)?;
        Some(self.pairing.counterpart(self.executable.source_function(&function.sources[0])?))
    }

    fn describe(&mut self, place: Address, is_in_call: bool, recording: &mut BuildRecording) -> Option<Site> {
        let function = self.executable.function_at(place)?;
        let address = place.offset;
        let has_several_symbols = self.has_several_symbols(function);
        let lines_here = function.lines_of_rows_at(address);
        let mut site = Site::default();
        for (depth, frame) in function.frames_at(address).iter().enumerate() {
            let source = &function.sources[frame.frame];
            let Some(source_function) = self.executable.source_function(source) else {
                site.counterparts.push(Counterpart::Missing);
                continue;
            };
            site.counterparts.push(self.pairing.counterpart(source_function));
            if !self.is_kept[source_function] {
                continue;
            }
            let mut lines: SmallVec<[Line; 2]> = smallvec![frame.line];
            if depth > 0 {
                // See `FrameSite::lines`.
                lines.extend(lines_here.iter().copied().filter(|&line| line != frame.line));
            }
            recording.reached.extend(lines_here.iter().chain(&lines).map(|line| (source_function, line.number)));
            let file = self.executable.mapped(frame.file.unwrap_or(&source.file)).into();
            let is_shared = has_several_symbols || self.pairing.may_be_merged(source_function);
            let frame_site =
                Rc::new(FrameSite { address: place, is_outer: is_in_call || depth > 0, is_shared, file, lines });
            for local in function.visible_at(frame.frame, address) {
                let Some(location) = function.locals[local].location_at(address) else { continue };
                let is_in_memory = location.kind == LocationKind::Memory;
                // A debugger stops after the prologue, so nobody expects to read a stack slot at the first instruction.
                if is_in_memory && address == function.start {
                    continue;
                }
                let scalars = self.scalars_of(function, local, source_function);
                if scalars.is_empty() {
                    continue;
                }
                site.locals.push(ObservedLocal { local, depth, first_observation: recording.observations.len() });
                for scalar in scalars {
                    recording.observations.push(Observation::new(frame_site.clone(), scalar.clone(), is_in_memory));
                }
            }
        }
        Some(site)
    }

    /// `source_function` is the index of the build's function that declares the local.
    fn scalars_of(&mut self, function: &Function<'_>, local: usize, source_function: usize) -> &[Rc<LocalScalar>] {
        self.scalars.entry((function.start_address(), local)).or_insert_with(|| {
            let Local { source, scalars, .. } = &function.locals[local];
            let Some(variable) = self.executable.source_variable(source_function, source) else { return Vec::new() };
            let mut described = Vec::new();
            for scalar in scalars.iter() {
                let scalar_id = self.pairing.of_build(variable, scalar);
                described.push(Rc::new(LocalScalar { variable, scalar: scalar.clone(), id: scalar_id, local }));
            }
            described
        })
    }

    /// Whether the symbols of different source functions start at this function's address.
    fn has_several_symbols(&self, function: &Function<'_>) -> bool {
        let symbols = &self.executable.binary(function.module).machine.text.symbols;
        let first = symbols.partition_point(|symbol| symbol.address < function.start);
        let end = symbols.partition_point(|symbol| symbol.address <= function.start);
        let name = |symbol: &Symbol| without_template_arguments(&demangle(&symbol.name));
        symbols[first..end].windows(2).any(|pair| name(&pair[0]) != name(&pair[1]))
    }
}
