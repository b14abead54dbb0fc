//! Reading the variables of the unoptimised reference at each stop. `watch_plan.rs` chooses the stops, which cut each
//! function into *segments*. A variable is read as its *scalars*: the numbers and pointers that it consists of.
//!
//! Each frame is filled with a marker byte on entry, which tells an unwritten variable from one that has a value.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::backtrace::{Backtrace, ScalarValues, read_memory, read_scalars};
use super::executable::Executable;
use super::frame_layout::{Storage, bytes_of};
use super::function::Line;
use super::not_judged::NotJudgedReason;
use super::pairing::ScalarId;
use super::reference_recording::ReferenceRecording;
use super::run::{Address, SpaceId, StoppedProcess};
use super::tail_calls::TailCalls;
use super::watch_plan::{Stop, WatchPlan};
use crate::dwarf::ScalarKind;
use crate::model::{Span, spans};

/// A pointer made of this byte is never valid, and few numbers are made of it.
const MARKER: u8 = 0xa5;
/// A number with at most this many bits may really equal the marker. It then counts both as unwritten and as a value.
const MAX_AMBIGUOUS_BITS: u64 = 16;

/// Fills these offsets from the CFA with the marker, and returns whether it could. The process must be at a function's
/// entry. All of the stack below the return address is free there, so this changes nothing that the program may read.
pub fn mark_new_frame(process: &mut dyn StoppedProcess, fills: &[Range<i64>]) -> bool {
    const RETURN_ADDRESS_BYTES: u64 = 8;
    let cfa = process.general_registers()[usize::from(gimli::X86_64::RSP.0)].wrapping_add(RETURN_ADDRESS_BYTES);
    fills.iter().all(|offsets| {
        let span = Span { start: cfa.wrapping_add_signed(offsets.start), end: cfa.wrapping_add_signed(offsets.end) };
        process.fill(span, MARKER)
    })
}

/// The address of a variable in the process. None if only the variable's location expression can tell.
fn address_of(process: &dyn StoppedProcess, storage: Storage, cfa: u64) -> Option<u64> {
    match storage {
        Storage::Slot(offset) => Some(cfa.wrapping_add_signed(offset)),
        Storage::Static(address) => Some(address.wrapping_add(process.load_bias())),
        Storage::CoroutineState { pointer, offset } => {
            let state = process.read(cfa.wrapping_add_signed(pointer), 8)? as u64;
            Some(state.wrapping_add(offset))
        }
        Storage::CallerMemory | Storage::Other => None,
    }
}

/// One call of a function.
#[derive(Clone, Default)]
struct Activation {
    function_start: Address,
    /// An index into the plan's stops.
    last_stop: usize,
    /// What each variable held when it went out of scope. In a loop's next iteration, the variable holds that again
    /// until it is written.
    left_over: FxHashMap<usize, ScalarValues>,
    recently_unwritten: RecentlyUnwritten,
    stored_members: StoredMembers,
}

/// The member that was last stored in each union. The key and the value are the two fields of a `UnionStore`.
type StoredMembers = FxHashMap<(usize, u64), Option<Range<i64>>>;

/// The scalars that have been unwritten at some point since control last moved down to a later line. Each has the
/// line at which it was last sampled.
///
/// A statement over several lines may start on its last line in the reference, and on its first line in the build. So
/// if a scalar is unwritten at one line, the build may also find it so at the lines to which control then moves back.
#[derive(Clone, Default)]
struct RecentlyUnwritten(FxHashMap<ScalarId, Line>);

impl RecentlyUnwritten {
    /// Notes a sample, and returns whether the build may find the scalar unwritten at this line.
    fn update(&mut self, scalar: ScalarId, line: Line, is_unwritten: bool) -> bool {
        if line.number == 0 {
            return is_unwritten;
        }
        let has_moved_back = self.0.remove(&scalar).is_some_and(|last| line.is_at_or_above(last));
        let may_be_unwritten = is_unwritten || has_moved_back;
        if may_be_unwritten {
            self.0.insert(scalar, line);
        }
        may_be_unwritten
    }
}

pub struct Sampler<'r, 'b, 'p> {
    executable: &'b Executable<'p>,
    tail_calls: &'r TailCalls<'b, 'p>,
    pub recording: ReferenceRecording,
    /// By address space and CFA. Returns are not watched, so an activation stays here until another call takes its
    /// place.
    activations: FxHashMap<SpaceId, FxHashMap<u64, Activation>>,
    forks_seen: usize,
    /// What each variable in a coroutine's state held when that state was first seen, by the variable's address and its
    /// first scalar. The state is not filled with the marker, so a variable counts as unwritten while it holds this.
    first_contents: FxHashMap<(SpaceId, u64, ScalarId), ScalarValues>,
}

/// One variable at one stop.
struct Sample<'a> {
    /// An index into the plan's variables.
    variable: usize,
    line: Line,
    values: &'a ScalarValues,
    /// What its memory held before it was assigned, if that is something other than the marker.
    left_over: Option<&'a ScalarValues>,
    /// Whether it is in a coroutine's state, at a line that does not come after its declaration.
    is_undeclared: bool,
    stored_members: &'a StoredMembers,
}

impl<'r, 'b, 'p> Sampler<'r, 'b, 'p> {
    pub fn new(
        executable: &'b Executable<'p>,
        tail_calls: &'r TailCalls<'b, 'p>,
        recording: ReferenceRecording,
    ) -> Self {
        let (activations, first_contents) = Default::default();
        Self { executable, tail_calls, recording, activations, forks_seen: 0, first_contents }
    }

    /// Notes that these scalars may have had values that were not recorded.
    pub fn mark_incomplete(&mut self, scalars: impl Iterator<Item = ScalarId>, reason: NotJudgedReason) {
        for id in scalars {
            self.recording.scalars[id.0].incomplete_because.get_or_insert(reason);
        }
    }

    /// Records the watched variables of a process that is at the plan's stop with this index.
    pub fn sample(&mut self, process: &mut dyn StoppedProcess, plan: &WatchPlan<'b, 'p>, stop_index: usize) {
        let (stop, function_start) = (&plan.stops[stop_index], plan.function.start_address());
        let base = process.general_registers()[stop.base.register.index()];
        let cfa = base.wrapping_add_signed(-stop.base.cfa_offset);
        self.follow_forks(process);
        let space = process.space();
        if stop.address == function_start.offset {
            self.enter(process, plan, stop);
            let activation = Activation { function_start, last_stop: stop_index, ..Activation::default() };
            self.activations.entry(space).or_default().insert(cfa, activation);
            return;
        }
        // The activation is taken out of the map while we work on it, and put back at the end.
        let at_same_cfa = self.activations.entry(space).or_default().remove(&cfa);
        let Some(mut activation) = at_same_cfa.filter(|it| it.function_start == function_start) else {
            // The function's entry was not seen, so its frame has no marker.
            self.mark_incomplete(plan.scalar_ids(), NotJudgedReason::Unwatched);
            return;
        };
        let last_stop = &plan.stops[activation.last_stop];
        activation.last_stop = stop_index;
        for variable in &last_stop.stored {
            activation.left_over.remove(variable);
        }
        for store in &last_stop.union_stores {
            activation.stored_members.insert(store.union, store.member.clone());
        }
        let first_contents = self.first_contents_of_state(process, plan, cfa);
        // The segment that has just run may have stored new values. The variables hold those at that segment's line as
        // well as at this one, so they are recorded for both.
        let at_last_line = last_stop.variables.iter().filter(|it| stop.variables.binary_search(it).is_err());
        for &(variable, line) in at_last_line.chain(&stop.variables) {
            let values = self.read(process, plan, variable, cfa);
            let first_content = first_contents.get(&variable);
            let is_undeclared = first_content.is_some() && line.number <= plan.local(variable).source.line;
            let left_over = first_content.or(activation.left_over.get(&variable));
            let stored_members = &activation.stored_members;
            let sample = Sample { variable, line, values: &values, left_over, is_undeclared, stored_members };
            self.add(process, plan, sample, &mut activation.recently_unwritten);
            let is_overwritten = left_over.is_some_and(|old| old.iter().zip(&values).all(|(old, new)| old != new));
            if is_overwritten {
                activation.left_over.remove(&variable);
            }
            let has_left_scope = stop.variables.binary_search_by_key(&variable, |&(index, _)| index).is_err();
            if has_left_scope && matches!(plan.variables[variable].storage, Storage::Slot(_)) {
                activation.left_over.insert(variable, values);
            }
        }
        self.activations.entry(space).or_default().insert(cfa, activation);
    }

    /// The first contents of each variable in the coroutine's state, by its index. Parameters are left out, since they
    /// are written before the body starts.
    fn first_contents_of_state(
        &mut self,
        process: &dyn StoppedProcess,
        plan: &WatchPlan<'b, 'p>,
        cfa: u64,
    ) -> FxHashMap<usize, ScalarValues> {
        let mut contents = FxHashMap::default();
        for &variable in &plan.coroutine_locals {
            if let Some(address) = address_of(process, plan.variables[variable].storage, cfa)
                && let Some((_, id, _)) = plan.scalars_of(variable).next()
            {
                let read = || read_scalars(&plan.local(variable).scalars, |bits| read_memory(process, address, bits));
                let first = self.first_contents.entry((process.space(), address, id)).or_insert_with(read);
                contents.insert(variable, first.clone());
            }
        }
        contents
    }

    /// Gives the child of each new fork a copy of its parent's activations. This is called before every sample, so
    /// those are still as they were at the fork.
    fn follow_forks(&mut self, process: &dyn StoppedProcess) {
        for fork in &process.forks()[self.forks_seen..] {
            let inherited = self.activations.get(&fork.parent).cloned().unwrap_or_default();
            self.activations.insert(fork.child, inherited);
        }
        self.forks_seen = process.forks().len();
    }

    fn read(&self, process: &dyn StoppedProcess, plan: &WatchPlan<'b, 'p>, variable: usize, cfa: u64) -> ScalarValues {
        let local = plan.local(variable);
        match address_of(process, plan.variables[variable].storage, cfa) {
            Some(start) => read_scalars(&local.scalars, |bits| read_memory(process, start, bits)),
            None => Backtrace::new(self.executable, self.tail_calls, process, 1).read(0, local),
        }
    }

    /// At a function's entry, fills its frame with the marker, and records that its locals are unwritten.
    fn enter(&mut self, process: &mut dyn StoppedProcess, plan: &WatchPlan<'_, '_>, stop: &Stop) {
        if !mark_new_frame(process, &plan.marker_fills) {
            self.mark_incomplete(plan.scalar_ids(), NotJudgedReason::Unwatched);
        }
        for &(variable, line) in &stop.variables {
            let is_in_slot = matches!(plan.variables[variable].storage, Storage::Slot(_));
            if is_in_slot && !plan.local(variable).source.is_parameter {
                for (_, id, scalar) in plan.scalars_of(variable) {
                    self.recording.scalars[id.0].add(scalar, line, None, true);
                }
            }
        }
    }

    fn add(
        &mut self,
        process: &dyn StoppedProcess,
        plan: &WatchPlan<'_, '_>,
        sample: Sample<'_>,
        recently_unwritten: &mut RecentlyUnwritten,
    ) {
        let Sample { variable, line, values, left_over, is_undeclared, stored_members } = sample;
        let scalars = &plan.local(variable).scalars;
        let holds_marker = |index: usize| {
            let shifted_marker = u128::from_le_bytes([MARKER; 16]) >> (scalars[index].bits.start % 8);
            values[index] == Ok(shifted_marker & scalars[index].mask())
        };
        let holds_left_over =
            |index: usize| values[index].is_ok() && left_over.is_some_and(|old| old[index] == values[index]);
        let cannot_be_followed =
            plan.variables[variable].storage == Storage::Other || values.iter().all(Result::is_err);
        for (index, id, scalar) in plan.scalars_of(variable) {
            let history = &mut self.recording.scalars[id.0];
            let raw = values[index].ok();
            let is_surely_marker = holds_marker(index) && scalar.bits.length() > MAX_AMBIGUOUS_BITS;
            let value = if is_surely_marker { None } else { raw.map(|raw| scalar.canonical(raw)) };
            // A field of an enum's variant is also unwritten if the discriminant that selects the variant is.
            let mut with_discriminants =
                std::iter::successors(Some(index), |&it| Some(scalars[it].variant?.discriminant));
            let is_unwritten = with_discriminants.any(|it| holds_marker(it) || holds_left_over(it));
            history.add(scalar, line, value, is_unwritten);
            // Here the value is a real one, but the build may still find the scalar unwritten at this line.
            if recently_unwritten.update(id, line, is_unwritten) || is_undeclared {
                history.add(scalar, line, None, true);
            }
            let stop_address = u128::from(process.address().offset);
            history.add_to_digest(value.unwrap_or_default() ^ (stop_address << 64));
            if cannot_be_followed && let Some(at_line) = history.lines.get_mut(&line) {
                at_line.is_incomplete = true;
            }
            if let Some(union) = scalar.union
                && let Some(at_line) = history.lines.get_mut(&line)
            {
                let last_stored = stored_members.get(&(variable, union.start));
                let is_last_stored = match (plan.variables[variable].storage, last_stored) {
                    (Storage::Slot(start), Some(Some(member))) => *member == bytes_of(scalar, start),
                    _ => false,
                };
                at_line.can_be_inactive |= !is_last_stored;
            }
            if matches!(scalar.kind, ScalarKind::Integer { .. }) && !history.holds_an_address {
                history.holds_an_address = raw.is_some_and(|raw| spans::contains(&process.run().mapped, raw as u64));
            }
        }
    }
}
