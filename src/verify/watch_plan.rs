//! Where to stop in a function of the unoptimised reference, so that no value of a watched variable is missed. A
//! variable is *watched* if the build under test has shown one of its *scalars*, the numbers and pointers that it
//! consists of.
//!
//! The stops cut the function into *segments*. Control enters a segment only at its start, all of its instructions
//! belong to one line, and none of them overwrites what an earlier one may have stored. So the values at its start
//! and at the next stop are all the values that its variables hold in it, apart from what a callee does through a
//! pointer.
//!
//! The *marker* is a byte with which `sampler.rs` fills each new frame, so that an unwritten variable can be
//! recognised.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::binary::Binary;
use super::frame_layout::{FrameLayout, Storage, bytes_of};
use super::function::{Function, Line, Local};
use super::pairing::{ScalarId, ScalarIds};
use super::run::{Address, Resume};
use super::segments::Planner;
use crate::code::{Flow, FrameRegister, Instruction, Routine};
use crate::dwarf::Scalar;
use crate::model::spans;

/// In a frame that is larger than this, only the watched variables are filled with the marker.
const LARGEST_FILL: i64 = 1 << 14;
/// The offset from the CFA of the return address, which is where the function's own frame ends.
const FRAME_TOP: i64 = -8;

/// A local of which the build has shown some scalar.
pub struct WatchedVariable {
    /// An index into the function's locals.
    pub local: usize,
    pub storage: Storage,
    /// One for each of its scalars, or None for a scalar that the build has not shown.
    ids: SmallVec<[Option<ScalarId>; 2]>,
    /// Whether it can change through a pointer.
    pub escapes: bool,
}

/// The start of a segment.
pub struct Stop {
    pub address: u64,
    /// Where the segment ends.
    pub end: u64,
    /// The general register from which the CFA is found here.
    pub base: FrameRegister,
    /// The index of each watched variable that is in scope in the segment, with the line of that variable's frame.
    /// They are sorted by index.
    pub variables: Vec<(usize, Line)>,
    /// The indices of the watched variables to which the segment stores directly.
    pub stored: Vec<usize>,
    /// The segment's direct stores to unions, in order.
    pub union_stores: Vec<UnionStore>,
    pub resume: Resume,
}

#[derive(Clone)]
pub struct UnionStore {
    /// The index of the watched variable, and the union's first bit in it.
    pub union: (usize, u64),
    /// The offsets from the CFA of the member that is stored. None if the store may be a copy of the whole union, or
    /// the union can change through a pointer.
    pub member: Option<Range<i64>>,
}

pub struct WatchPlan<'b, 'p> {
    pub function: &'b Function<'p>,
    pub variables: Vec<WatchedVariable>,
    /// The indices of the variables that are in a coroutine's state, and are declared in its body.
    pub coroutine_locals: Vec<usize>,
    /// By address.
    pub stops: Vec<Stop>,
    /// The offsets from the CFA that are filled with the marker on entry.
    pub marker_fills: Vec<Range<i64>>,
    /// Whether the function calls `setjmp`. After a `longjmp`, C lets a variable that has changed since the `setjmp`
    /// have either value.
    pub calls_setjmp: bool,
}

impl<'b, 'p> WatchPlan<'b, 'p> {
    /// Returns None if the function cannot be decoded, or if its frame cannot be found at some stop.
    pub fn new(binary: &Binary<'p>, function: &'b Function<'p>, layout: &FrameLayout, ids: &ScalarIds) -> Option<Self> {
        let machine = binary.machine;
        let routine = Routine::decode(machine, machine.abi, function.spans(), function.start)?;
        let code = routine.instructions();
        let variables = watched_variables(function, layout, ids, code);
        let planner = Planner::new(function, layout, &variables);
        let mut stops = Vec::new();
        for segment in planner.segments(&routine) {
            stops.push(planner.stop_for(binary, &code[segment])?);
        }
        let is_setjmp = |it: &Instruction| matches!(it.flow, Flow::Call(Some(target)) if machine.returns_twice(target));
        let marker_fills = marker_fills(function, layout, &variables);
        let is_coroutine_local = |&index: &usize| {
            let source = &function.locals[variables[index].local].source;
            matches!(variables[index].storage, Storage::CoroutineState { .. }) && !source.is_parameter
        };
        let coroutine_locals = (0..variables.len()).filter(is_coroutine_local).collect();
        let calls_setjmp = code.iter().any(is_setjmp);
        Some(Self { function, variables, coroutine_locals, stops, marker_fills, calls_setjmp })
    }

    /// For each of the stop's variables: if an inner variable of the same name hides it throughout the segment, the
    /// line that declares the inner one. GCC starts a scope before its declarations, so an inner variable counts only
    /// if it is declared above the stop's line.
    pub fn hiding_declarations(&self, stop: &Stop) -> Vec<Option<u32>> {
        let function = self.function;
        let mut in_scope: FxHashMap<(usize, &str), Vec<&Local<'_>>> = FxHashMap::default();
        for frame in function.frames_at(stop.address) {
            for index in function.view.variables_at(frame.frame, stop.address) {
                let local = &function.locals[index];
                if spans::contains(function.body.scope_of(&local.variable), stop.end - 1) {
                    in_scope.entry((frame.frame, &local.source.name)).or_default().push(local);
                }
            }
        }
        let hiding_declaration = |&(variable, line): &(usize, Line)| {
            let own = self.local(variable);
            let namesakes = in_scope.get(&(own.variable.frame, &*own.source.name))?;
            let inner = namesakes.iter().filter(|other| other.variable.scope > own.variable.scope);
            inner.map(|other| other.source.line).filter(|declared| (1..line.number).contains(declared)).max()
        };
        stop.variables.iter().map(hiding_declaration).collect()
    }

    /// The address of each stop.
    pub fn breakpoints(&self) -> impl Iterator<Item = Address> {
        self.stops.iter().map(|stop| self.function.module.at(stop.address))
    }

    pub fn local(&self, variable: usize) -> &'b Local<'p> {
        &self.function.locals[self.variables[variable].local]
    }

    /// The variable's scalars that the build has shown, each with its index among the variable's scalars and its id.
    pub fn scalars_of(&self, variable: usize) -> impl Iterator<Item = (usize, ScalarId, &Scalar)> {
        let ids = &self.variables[variable].ids;
        let scalars = self.local(variable).scalars.iter().enumerate();
        scalars.filter_map(|(index, scalar)| Some((index, ids[index]?, scalar)))
    }

    pub fn scalar_ids(&self) -> impl Iterator<Item = ScalarId> {
        self.variables.iter().flat_map(|variable| variable.ids.iter().flatten().copied())
    }
}

fn watched_variables(
    function: &Function<'_>,
    layout: &FrameLayout,
    ids: &ScalarIds,
    code: &[Instruction],
) -> Vec<WatchedVariable> {
    let taken: BTreeSet<i64> = code.iter().filter_map(|instruction| layout.base.address_taken(instruction)).collect();
    let mut variables = Vec::new();
    for (index, (local, &storage)) in function.locals.iter().zip(&layout.storage).enumerate() {
        let source_function = &function.sources[local.variable.frame];
        let id_of = |scalar| ids.get(source_function, &local.source, scalar);
        let ids: SmallVec<_> = local.scalars.iter().map(id_of).collect();
        if ids.iter().any(Option::is_some) {
            let escapes = match storage {
                Storage::Slot(start) => taken.range(slot_of(local, start)).next().is_some(),
                _ => true,
            };
            variables.push(WatchedVariable { local: index, storage, ids, escapes });
        }
    }
    variables
}

/// The bytes of a local that starts at this offset, up to the end of its last scalar.
fn slot_of(local: &Local<'_>, start: i64) -> Range<i64> {
    start..local.scalars.iter().map(|scalar| bytes_of(scalar, start).end).max().unwrap_or(start)
}

/// The offsets from the CFA that are to be filled with the marker when the function is entered.
pub fn marker_fills(function: &Function<'_>, layout: &FrameLayout, variables: &[WatchedVariable]) -> Vec<Range<i64>> {
    let start_of = |storage: &Storage| match storage {
        Storage::Slot(start) => Some(*start),
        _ => None,
    };
    // The whole frame is filled if possible, because an unwritten value may be copied from an unwatched variable.
    if let Some(lowest) = layout.storage.iter().filter_map(start_of).min()
        && (-LARGEST_FILL..FRAME_TOP).contains(&lowest)
    {
        let whole_frame = lowest..FRAME_TOP;
        return vec![whole_frame];
    }
    let mut fills = Vec::new();
    for variable in variables {
        let Some(start) = start_of(&variable.storage) else { continue };
        let slot = slot_of(&function.locals[variable.local], start);
        // A slot above the frame holds an argument that the caller has put there.
        if slot.end <= FRAME_TOP {
            fills.push(slot);
        }
    }
    fills
}
