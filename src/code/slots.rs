//! What a function does with one stack slot: where it has been written, and where it will be read.
//!
//! The slot is cut into at most 64 *cells*, so that the members of a structure are followed separately. A set of
//! cells is a mask with a bit for each.
//!
//! A generated function can have thousands of slots and thousands of blocks. So the work for one slot covers only
//! its own accesses, and the blocks between those and the code that is asked about.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::routine::BlockId;
use super::stack::{AccessKind, StackAccess};
use super::{InstructionId, Routine, Stack};
use crate::flow::Facts;
use crate::model::{Need, Span};

const ALL_CELLS: u64 = u64::MAX;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// Offsets from the CFA.
    pub bytes: Range<i64>,
    /// Code that is given an address in this range can reach the slot.
    pub reached_from: Range<i64>,
    /// Whether it may hold an array, which an indexed access from any offset can reach.
    pub is_indexable: bool,
}

/// What one access does to the slot.
#[derive(Clone, Copy, Default)]
struct SlotEffect {
    reads: u64,
    writes: u64,
    /// The cells of which it writes every byte.
    kills: u64,
    /// Whether it is an indexed load, which may read any cell.
    may_read: bool,
    /// Whether it is an indexed store, which may write any cell.
    may_write: bool,
    escapes: bool,
}

impl SlotEffect {
    fn escape() -> Self {
        Self { escapes: true, ..Self::default() }
    }

    fn writes(&self) -> Writes {
        Writes { cells: self.writes, has_indexed_store: self.may_write, has_escaped: self.escapes }
    }
}

/// What may have written the slot on some path to a point.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Writes {
    cells: u64,
    has_indexed_store: bool,
    has_escaped: bool,
}

impl Writes {
    fn union(self, other: Self) -> Self {
        Self {
            cells: self.cells | other.cells,
            has_indexed_store: self.has_indexed_store || other.has_indexed_store,
            has_escaped: self.has_escaped || other.has_escaped,
        }
    }

    fn is_empty(self) -> bool {
        self == Self::default()
    }
}

/// The cells whose values are used on some path from a point.
#[derive(Clone, Copy, Default)]
struct Liveness {
    read: u64,
    /// The cells that are read before the slot's address is next taken. A program often takes the address so that a
    /// callee can fill the slot, and a read after that does not show that the old value was needed.
    read_before_escape: u64,
    /// The cells that an indexed load or an escaped pointer may read.
    may_be_read: u64,
}

impl Facts for Liveness {
    fn join(&mut self, other: &Self) -> bool {
        // `|` and not `||`, since every field has to be joined.
        self.read.join(&other.read)
            | self.read_before_escape.join(&other.read_before_escape)
            | self.may_be_read.join(&other.may_be_read)
    }
}

impl Liveness {
    /// Moves from just after the effect to just before it.
    fn step_back(&mut self, effect: &SlotEffect) {
        self.read = (self.read & !effect.kills) | effect.reads;
        self.read_before_escape = (self.read_before_escape & !effect.kills) | effect.reads;
        self.may_be_read &= !effect.kills;
        if effect.escapes {
            self.read_before_escape = 0;
        }
        if effect.may_read || effect.escapes {
            self.may_be_read = ALL_CELLS;
        }
    }
}

impl Slot {
    /// The cells that these bytes overlap, and the cells that they cover completely.
    fn cells(&self, bytes: Range<i64>) -> (u64, u64) {
        let size = self.bytes.end - self.bytes.start;
        let start = (bytes.start - self.bytes.start).max(0);
        let end = (bytes.end - self.bytes.start).min(size);
        if start >= end {
            return (0, 0);
        }
        let cell_size = (size + 63) / 64;
        let round_up = |offset: i64| (offset + cell_size - 1) / cell_size;
        let overlapped = start / cell_size..round_up(end);
        // The last cell may be short, so reaching the end of the slot covers it.
        let covered_end = if end == size { round_up(end) } else { end / cell_size };
        let covered = round_up(start)..covered_end;
        (mask_of(overlapped), mask_of(covered))
    }

    /// None if the access does not concern this slot.
    fn effect(&self, access: &StackAccess) -> Option<SlotEffect> {
        let offset = access.offset.map(i64::from);
        let starts_in = |range: &Range<i64>| offset.is_some_and(|offset| range.contains(&offset));
        let may_reach_any_cell = access.is_indexed && self.is_indexable;
        if access.kind == AccessKind::AddressTaken {
            let reaches_slot = starts_in(&self.reached_from) || may_reach_any_cell;
            return if reaches_slot { Some(SlotEffect::escape()) } else { None };
        }
        let (overlapped, covered) = match offset {
            _ if may_reach_any_cell && starts_in(&self.bytes) => self.cells(self.bytes.clone()),
            Some(offset) if !access.is_indexed || starts_in(&self.bytes) => {
                self.cells(offset..offset + i64::from(access.size))
            }
            _ => (0, 0),
        };
        if overlapped == 0 && !may_reach_any_cell {
            return None;
        }
        Some(if access.kind == AccessKind::Load {
            SlotEffect { reads: overlapped, may_read: may_reach_any_cell, ..SlotEffect::default() }
        } else {
            let kills = if access.is_indexed { 0 } else { covered };
            SlotEffect { writes: overlapped, kills, may_write: may_reach_any_cell, ..SlotEffect::default() }
        })
    }
}

fn mask_of(cells: Range<i64>) -> u64 {
    if cells.is_empty() {
        return 0;
    }
    let count = cells.end - cells.start;
    (u64::MAX >> (64 - count)) << cells.start
}

/// The first instruction, by address, that may write a slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FirstWriter {
    Store(InstructionId),
    AddressTaken(InstructionId),
}

/// An effect, with its place in the function.
struct PlacedEffect {
    at: InstructionId,
    block: BlockId,
    effect: SlotEffect,
    /// The writes of this effect and of the earlier ones in its block.
    writes_in_block: Writes,
}

/// The writes that reach the blocks of each strongly connected component.
///
/// Nothing undoes a write, so it reaches every block that its own block leads to. One pass over the components in
/// order therefore finds them all. The pass starts at the first write, and goes only as far as questions require.
struct ReachingWrites {
    /// The writes in each component that has any.
    within: FxHashMap<usize, Writes>,
    /// The components at which the answer changes, in order, each with its answer.
    changes: Vec<(usize, ComponentWrites)>,
    /// The first component that the pass has not reached yet.
    next: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct ComponentWrites {
    at_block_starts: Writes,
    on_leaving: Writes,
}

impl ReachingWrites {
    fn new(routine: &Routine, effects: &[PlacedEffect]) -> Self {
        let mut within: FxHashMap<usize, Writes> = FxHashMap::default();
        for placed in effects.iter().filter(|placed| !placed.effect.writes().is_empty()) {
            if let Some(component) = routine.components().of_block[placed.block] {
                let writes = within.entry(component).or_default();
                *writes = writes.union(placed.effect.writes());
            }
        }
        let next = within.keys().copied().min().unwrap_or(usize::MAX);
        Self { within, changes: Vec::new(), next }
    }

    /// The answer for a component that the pass has already dealt with.
    fn known(&self, component: usize) -> ComponentWrites {
        let before = &self.changes[..self.changes.partition_point(|&(first, _)| first <= component)];
        before.last().map(|&(_, writes)| writes).unwrap_or_default()
    }

    fn at_start_of(&mut self, routine: &Routine, block: BlockId, steps: &mut usize) -> Writes {
        let components = routine.components();
        let Some(wanted) = components.of_block[block] else { return Writes::default() };
        while self.next <= wanted {
            let component = &components.all[self.next];
            let mut on_entering = Writes::default();
            for &predecessor in &component.predecessors {
                on_entering = on_entering.union(self.known(predecessor).on_leaving);
            }
            let on_leaving = on_entering.union(self.within.get(&self.next).copied().unwrap_or_default());
            let at_block_starts = if component.is_loop { on_leaving } else { on_entering };
            let writes = ComponentWrites { at_block_starts, on_leaving };
            if writes != self.known(self.next) {
                self.changes.push((self.next, writes));
            }
            self.next += 1;
            *steps += 1 + component.predecessors.len();
        }
        self.known(wanted).at_block_starts
    }
}

/// The methods that take a [`Routine`] must be given the one that the history was made from.
pub struct SlotHistory {
    /// Sorted by instruction. An instruction's load comes before its store.
    effects: Vec<PlacedEffect>,
    at_entry: Writes,
    reaching: ReachingWrites,
    first_writer: Option<FirstWriter>,
    /// The number of effects and blocks visited since `take_steps` was last called.
    steps: usize,
}

impl SlotHistory {
    pub fn new(routine: &Routine, stack: &Stack, slot: &Slot) -> Self {
        let (mut found, mut steps) = (Vec::new(), 0);
        for access in stack.accesses_near(slot) {
            steps += 1;
            if let Some(effect) = slot.effect(access) {
                found.push((access.at, effect));
            }
        }
        // When `setjmp` returns for the second time, any code may have run and written the slot.
        found.extend(routine.returning_twice.iter().map(|&call| (call, SlotEffect::escape())));
        found.sort_by_key(|&(at, _)| at);

        let mut effects: Vec<PlacedEffect> = Vec::with_capacity(found.len());
        let mut first_writer = None;
        for (at, effect) in found {
            let block = routine.block_of(at);
            let earlier_in_block = match effects.last() {
                Some(previous) if previous.block == block => previous.writes_in_block,
                _ => Writes::default(),
            };
            effects.push(PlacedEffect { at, block, effect, writes_in_block: earlier_in_block.union(effect.writes()) });
            if effect.escapes {
                first_writer.get_or_insert(FirstWriter::AddressTaken(at));
            } else if !effect.writes().is_empty() {
                first_writer.get_or_insert(FirstWriter::Store(at));
            }
        }
        // What lies above the CFA belongs to the caller, which has put the arguments there.
        let (above_cfa, _) = slot.cells(0..i64::MAX / 2);
        let has_escaped = routine.has_unknown_edges || stack.has_untracked_accesses;
        let at_entry = Writes { cells: above_cfa, has_indexed_store: false, has_escaped };
        Self { reaching: ReachingWrites::new(routine, &effects), effects, at_entry, first_writer, steps }
    }

    /// The work done since the last call, in the units of the limit on work.
    pub fn take_steps(&mut self) -> u64 {
        crate::dwarf::steps_over(std::mem::take(&mut self.steps))
    }

    /// The indices of a block's effects.
    fn effects_in(&self, block: BlockId) -> Range<usize> {
        let first = self.effects.partition_point(|placed| placed.block < block);
        first..self.effects.partition_point(|placed| placed.block <= block)
    }

    /// The index of the first effect of this instruction or a later one.
    fn first_effect_from(&self, at: InstructionId) -> usize {
        self.effects.partition_point(|placed| placed.at < at)
    }

    fn writes_at_start_of(&mut self, routine: &Routine, block: BlockId) -> Writes {
        let mut writes = self.reaching.at_start_of(routine, block, &mut self.steps);
        if routine.is_followed[block] {
            writes = writes.union(self.at_entry);
        }
        // Nothing is known of what has run before an orphan.
        writes.has_escaped |= routine.is_after_orphan[block];
        writes
    }

    /// The writes that reach the point in `block` that is just before the effect with this index.
    fn writes_before(&mut self, routine: &Routine, block: BlockId, effect: usize) -> Writes {
        let at_start = self.writes_at_start_of(routine, block);
        match self.effects[..effect].last() {
            Some(previous) if previous.block == block => at_start.union(previous.writes_in_block),
            _ => at_start,
        }
    }

    /// Treats the slot as a parameter's. A parameter has its value from the entry on, and the first store only
    /// copies that value into the slot, so that store kills nothing.
    pub fn treat_as_parameter(&mut self, routine: &Routine) {
        for index in 0..self.effects.len() {
            let block = self.effects[index].block;
            if routine.is_followed[block] {
                self.effects[index].effect.kills &= self.writes_before(routine, block, index).cells;
            }
        }
        self.at_entry.cells = ALL_CELLS;
    }

    /// Every instruction that writes the slot, by address. None if it may also be written through a pointer or
    /// an index.
    pub fn plain_stores(&self) -> Option<Vec<InstructionId>> {
        if self.at_entry.has_escaped || self.effects.iter().any(|it| it.effect.escapes || it.effect.may_write) {
            return None;
        }
        Some(self.effects.iter().filter(|placed| placed.effect.writes != 0).map(|placed| placed.at).collect())
    }

    pub fn is_ever_read(&self) -> bool {
        self.effects.iter().any(|placed| placed.effect.reads != 0)
    }

    pub fn first_writer(&self) -> Option<FirstWriter> {
        self.first_writer
    }

    /// Whether the code reads the slot where nothing seems to have written it. That suggests a write that this
    /// analysis has missed.
    pub fn is_read_while_unwritten(&mut self, routine: &Routine) -> bool {
        (0..self.effects.len()).any(|index| {
            let PlacedEffect { at, block, effect, .. } = self.effects[index];
            effect.reads != 0 && self.writes_before(routine, block, self.first_effect_from(at)).is_empty()
        })
    }

    /// The parts of `span` that no path reaches with the slot written or its address taken, in address order.
    pub fn unwritten_in(&mut self, routine: &Routine, span: Span) -> Vec<Span> {
        let mut unwritten = Vec::new();
        if !self.at_entry.is_empty() {
            return unwritten;
        }
        for block in routine.blocks_in(span) {
            self.steps += 1;
            if !routine.is_followed[block] || !self.writes_at_start_of(routine, block).is_empty() {
                continue;
            }
            let Some(mut part) = routine.span(block) else { continue };
            let own = &self.effects[self.effects_in(block)];
            if let Some(writer) = own.get(own.partition_point(|placed| placed.writes_in_block.is_empty())) {
                part.end = routine[writer.at].span().end;
            }
            let part = part.clipped_to(span);
            if !part.is_empty() {
                unwritten.push(part);
            }
        }
        unwritten
    }

    /// Whether the program needs the slot's value just before each of these instructions.
    pub fn needs(&mut self, routine: &Routine, instructions: &[InstructionId]) -> Vec<Need> {
        let blocks: Vec<BlockId> = instructions.iter().map(|&at| routine.block_of(at)).collect();
        let at_block_ends = self.liveness_at_block_ends(routine, &blocks);
        let at_end_of = |block: BlockId| at_block_ends.get(&block).copied().unwrap_or_default();
        let mut before_effects = vec![Liveness::default(); self.effects.len()];
        let (mut live, mut current_block) = (Liveness::default(), None);
        for (index, placed) in self.effects.iter().enumerate().rev() {
            if current_block != Some(placed.block) {
                current_block = Some(placed.block);
                live = at_end_of(placed.block);
            }
            live.step_back(&placed.effect);
            before_effects[index] = live;
        }
        self.steps += at_block_ends.len() + self.effects.len();

        let mut needs = Vec::with_capacity(instructions.len());
        for (&at, &block) in instructions.iter().zip(&blocks) {
            if !routine.is_followed[block] {
                needs.push(Need::Assigned);
                continue;
            }
            let next = self.first_effect_from(at);
            let is_next_in_block = self.effects.get(next).is_some_and(|placed| placed.block == block);
            let live = if is_next_in_block { before_effects[next] } else { at_end_of(block) };
            needs.push(need(routine, self.writes_before(routine, block, next), live));
        }
        needs
    }

    /// The result is right only for the `wanted` blocks. To save work, liveness is not carried back into the
    /// components that come before all of them.
    fn liveness_at_block_ends(&self, routine: &Routine, wanted: &[BlockId]) -> FxHashMap<BlockId, Liveness> {
        let component_of = &routine.components().of_block;
        let earliest = wanted.iter().filter_map(|&block| component_of[block]).min();
        let sources = self.effects.iter().map(|placed| placed.block);
        let transfer = |block, live: &mut Liveness| {
            for placed in self.effects[self.effects_in(block)].iter().rev() {
                live.step_back(&placed.effect);
            }
        };
        routine.graph.backward_from(sources, |block| component_of[block] >= earliest, transfer)
    }
}

fn need(routine: &Routine, writes: Writes, live: Liveness) -> Need {
    if writes.is_empty() {
        return Need::Unassigned;
    }
    if writes.has_escaped {
        return if live.read_before_escape != 0 { Need::Live } else { Need::Assigned };
    }
    if live.read & writes.cells != 0 {
        return Need::Live;
    }
    let may_be_read = live.may_be_read & writes.cells != 0;
    let depends_on_indexed_store = writes.has_indexed_store && (writes.cells == 0 || live.read != 0);
    // An orphan block may run next, and read anything.
    if may_be_read || depends_on_indexed_store || !routine.orphans.is_empty() { Need::Assigned } else { Need::Dead }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_covered_only_if_all_its_bytes_are() {
        let slot = |bytes: Range<i64>| Slot { reached_from: bytes.clone(), bytes, is_indexable: false };
        assert_eq!(slot(-16..-8).cells(-12..0), (0xf0, 0xf0));
        assert_eq!(slot(-16..-8).cells(-8..0), (0, 0));
        // 130 bytes make 44 cells of three, and the last has one.
        assert_eq!(slot(0..130).cells(2..7), (0b111, 0b010));
        assert_eq!(slot(0..130).cells(128..130), (3 << 42, 1 << 43));
    }
}
