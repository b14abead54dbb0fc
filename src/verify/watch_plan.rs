//! Where to stop in a function of the reference, so that no value of a watched variable is missed.
//!
//! The stops cut the function into *segments*. Control enters a segment only at its start, all of its instructions
//! belong to one line, and none of them overwrites what an earlier one may have stored. So the values at its start
//! and at the next stop are all the values that its variables hold in it, apart from what a callee does through a
//! pointer.

use std::collections::BTreeSet;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::binary::Binary;
use super::frame_layout::{FrameLayout, Storage, bytes_of};
use super::function::{Function, Line, Local};
use super::pairing::{ScalarId, ScalarIds};
use super::run::{Address, Resume};
use crate::code::{Flow, FrameRegister, Instruction, Routine};
use crate::dwarf::Scalar;
use crate::model::{IntervalTree, Span, spans};

/// In a frame that is larger than this, only the watched variables are filled with the marker.
const LARGEST_FILL: i64 = 1 << 14;
/// The offset from the CFA of the return address, which is where the function's own frame ends.
const FRAME_TOP: i64 = -8;

/// A local of which the build has shown some scalar.
pub struct WatchedVariable {
    /// An index into the function's locals.
    local: usize,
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
    end: u64,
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
    /// After a `longjmp`, C lets a variable that has changed since the `setjmp` have either value.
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

    /// For each of the stop's variables, the line that declares the namesake which hides it throughout the segment, if
    /// there is one. GCC starts a scope before its declarations, so only a namesake from above the stop's line counts.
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
    let slots = variables.iter().filter_map(|it| Some(slot_of(&function.locals[it.local], start_of(&it.storage)?)));
    slots.filter(|slot| slot.end <= FRAME_TOP).collect()
}

/// What some instructions may write of the watched variables.
#[derive(Default)]
struct Writes {
    /// The bytes of each scalar that is stored to directly.
    scalars: FxHashSet<Range<i64>>,
    /// The indices of the variables that have those scalars.
    variables: Vec<usize>,
    /// Whether there is a call or a store through a pointer, while a variable that escapes is in scope.
    is_indirect: bool,
    /// Whether a variable that escapes is stored to directly.
    stores_to_escaping: bool,
}

impl Writes {
    fn is_empty(&self) -> bool {
        self.scalars.is_empty() && !self.is_indirect
    }

    /// Whether these writes may overwrite something that the earlier ones have stored.
    fn may_overwrite(&self, earlier: &Self) -> bool {
        !self.scalars.is_disjoint(&earlier.scalars)
            || (self.is_indirect && (earlier.is_indirect || earlier.stores_to_escaping))
            || (earlier.is_indirect && self.stores_to_escaping)
    }

    fn add(&mut self, other: Self) {
        self.scalars.extend(other.scalars);
        self.variables.extend(other.variables);
        self.is_indirect |= other.is_indirect;
        self.stores_to_escaping |= other.stores_to_escaping;
    }
}

/// Cuts a function into segments. The values in its trees are indices into `variables`.
struct Planner<'a, 'p> {
    function: &'a Function<'p>,
    base: FrameRegister,
    variables: &'a [WatchedVariable],
    /// The offsets from the CFA of each scalar that is in a stack slot.
    scalars: IntervalTree<i64, usize>,
    /// The addresses at which each variable is in scope.
    scopes: IntervalTree<u64, usize>,
}

impl<'a, 'p> Planner<'a, 'p> {
    fn new(function: &'a Function<'p>, layout: &FrameLayout, variables: &'a [WatchedVariable]) -> Self {
        let (mut scalars, mut scopes) = (Vec::new(), Vec::new());
        for (index, variable) in variables.iter().enumerate() {
            let local = &function.locals[variable.local];
            if let Storage::Slot(start) = variable.storage {
                scalars.extend(local.scalars.iter().map(|scalar| (bytes_of(scalar, start), index)));
            }
            scopes.extend(function.body.scope_of(&local.variable).iter().map(|span| (span.start..span.end, index)));
        }
        let (scalars, scopes) = (scalars.into_iter().collect(), scopes.into_iter().collect());
        Self { function, base: layout.base, variables, scalars, scopes }
    }

    /// The indices of the variables that are in scope anywhere in `span`, sorted.
    fn variables_in_scope(&self, span: Span) -> Vec<usize> {
        let found = self.scopes.overlapping(&(span.start..span.end));
        let mut indices: Vec<usize> = found.into_iter().map(|(_, &index)| index).collect();
        indices.sort_unstable();
        indices.dedup();
        indices
    }

    fn writes_of(&self, instruction: &Instruction) -> Writes {
        let mut writes = Writes::default();
        let may_store_to_static =
            instruction.reference != 0 && instruction.writes.is_empty() && instruction.flow == Flow::Next;
        let mut may_store_anywhere = instruction.is_call() || may_store_to_static;
        for store in instruction.accesses().filter(|access| access.stores) {
            let Some(bytes) = self.base.bytes_accessed(store) else {
                may_store_anywhere = true;
                continue;
            };
            for (scalar, &variable) in self.scalars.overlapping(&bytes) {
                writes.scalars.insert(scalar.clone());
                writes.variables.push(variable);
                writes.stores_to_escaping |= self.variables[variable].escapes;
            }
        }
        if may_store_anywhere {
            let in_scope = self.variables_in_scope(instruction.span());
            writes.is_indirect = in_scope.into_iter().any(|variable| self.variables[variable].escapes);
        }
        writes
    }

    fn union_stores_of(&self, instruction: &Instruction) -> Vec<UnionStore> {
        let mut stores = Vec::new();
        let direct_stores = instruction.accesses().filter(|it| it.stores).filter_map(|it| self.base.bytes_accessed(it));
        for bytes in direct_stores {
            for (_, &index) in self.scalars.overlapping(&bytes) {
                let variable = &self.variables[index];
                let Storage::Slot(start) = variable.storage else { continue };
                let scalars = &self.function.locals[variable.local].scalars;
                let is_touched =
                    |it: &&Scalar| bytes_of(it, start).start < bytes.end && bytes.start < bytes_of(it, start).end;
                for union in scalars.iter().filter(is_touched).filter_map(|scalar| scalar.union) {
                    // Large unions are copied a word at a time.
                    let may_be_copy = bytes.end - bytes.start >= (union.length() as i64 / 8).min(8);
                    let has_one_size = scalars.iter().all(|it| it.union != Some(union) || it.bits == union);
                    let is_known = !variable.escapes && (has_one_size || !may_be_copy);
                    let member = if is_known { Some(bytes.clone()) } else { None };
                    stores.push(UnionStore { union: (index, union.start), member });
                }
            }
        }
        stores
    }

    /// Each segment, as a range of indices into the routine's instructions.
    fn segments(&self, routine: &Routine) -> Vec<Range<usize>> {
        let code = routine.instructions();
        let jump_targets: FxHashSet<u64> = routine.jump_targets().chain([self.function.start]).collect();
        let mut segments: Vec<Range<usize>> = Vec::new();
        // What the current segment has written so far, which no stop has seen yet.
        let mut unseen = Writes::default();
        let (mut current_lines, mut falls_through) = (Vec::new(), false);
        for (index, instruction) in code.iter().enumerate() {
            let writes = self.writes_of(instruction);
            let lines = self.lines_at(instruction.address);
            let has_line = lines.first().is_some_and(|(_, innermost)| innermost.number != 0);
            let is_new_line = has_line && lines != current_lines;
            if is_new_line {
                current_lines = lines;
            }
            // Control may never come back from these, so what has been written must be seen first. The entry's segment
            // must end before them in any case: its breakpoint is out until the next stop, and would miss a recursion.
            let may_leave = matches!(instruction.flow, Flow::Call(_) | Flow::Return | Flow::Trap | Flow::Jump(None));
            let is_entry_segment = segments.last().is_some_and(|it| code[it.start].address == self.function.start);
            let starts_segment = !falls_through
                || jump_targets.contains(&instruction.address)
                || is_new_line
                || writes.may_overwrite(&unseen)
                || (may_leave && (is_entry_segment || !unseen.is_empty()));
            match segments.last_mut() {
                Some(segment) if !starts_segment => {
                    segment.end += 1;
                    unseen.add(writes);
                }
                _ => {
                    segments.push(index..index + 1);
                    unseen = writes;
                }
            }
            falls_through = !matches!(instruction.flow, Flow::Jump(_) | Flow::Return | Flow::Trap);
        }
        segments
    }

    /// Each frame at an address with its line, innermost first.
    fn lines_at(&self, address: u64) -> Vec<(usize, Line)> {
        self.function.frames_at(address).iter().map(|it| (it.frame, it.line)).collect()
    }

    fn stop_for(&self, binary: &Binary<'p>, segment: &[Instruction]) -> Option<Stop> {
        let span = Span { start: segment.first()?.address, end: segment.last()?.span().end };
        let base = binary.machine.frame_register_of(&binary.unwinder.row_at(span.start)?.cfa)?;
        if !base.register.is_general() {
            return None;
        }
        let lines = self.lines_at(span.start);
        let with_line = |variable: usize| {
            let own_frame = self.function.locals[self.variables[variable].local].variable.frame;
            let &(_, line) = lines.iter().find(|&&(frame, _)| frame == own_frame)?;
            Some((variable, line))
        };
        // If control can get back to this stop without passing another, its breakpoint must be put back at once.
        let may_loop = segment.iter().any(|it| it.flow == Flow::Jump(None) || it.jump_target() == Some(span.start));
        let may_be_called_again =
            span.start == self.function.start && segment.iter().any(|it| it.is_call() || it.flow == Flow::Return);
        Some(Stop {
            address: span.start,
            end: span.end,
            base,
            variables: self.variables_in_scope(span).into_iter().filter_map(with_line).collect(),
            stored: segment.iter().flat_map(|instruction| self.writes_of(instruction).variables).collect(),
            union_stores: segment.iter().flat_map(|instruction| self.union_stores_of(instruction)).collect(),
            resume: if may_loop || may_be_called_again { Resume::Step } else { Resume::RearmAtNextStop },
        })
    }
}
