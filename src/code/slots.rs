//! What a function does with one stack slot: where it has been written, and where it will be read.
//!
//! The slot is cut into at most 64 cells, a bit each, so that the members of a structure are followed apart.

use std::cell::OnceCell;
use std::ops::Range;

use index_vec::IndexVec;

use super::routine::BlockId;
use super::stack::{Event, Touch};
use super::{InstructionId, Routine, Stack};
use crate::flow::Facts;
use crate::model::{Need, Span};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    /// Offsets from the CFA.
    pub bytes: Range<i64>,
    /// Whoever holds an address in this range can reach the slot.
    pub reached_from: Range<i64>,
    /// Whether it may hold an array, which an indexed access from any offset can reach.
    pub is_indexable: bool,
}

/// What one instruction does to the slot.
#[derive(Clone, Copy, Default)]
struct Effect {
    reads: u64,
    writes: u64,
    /// The cells that it writes whole.
    replaces: u64,
    may_read: bool,
    may_write: bool,
    escapes: bool,
}

/// What has happened on some path to a point.
#[derive(Clone, Copy, Default)]
struct Past {
    written: u64,
    may_be_written: bool,
    has_escaped: bool,
}

/// The cells whose values are wanted on some path from a point.
#[derive(Clone, Copy, Default)]
struct Future {
    read: u64,
    /// Those of `read` with no taking of the address on the way, which is often done to have the slot filled.
    read_before_taken: u64,
    may_be_read: u64,
}

impl Facts for Past {
    fn join(&mut self, other: &Self) -> bool {
        let was = (self.may_be_written, self.has_escaped);
        self.may_be_written |= other.may_be_written;
        self.has_escaped |= other.has_escaped;
        self.written.join(&other.written) || was != (self.may_be_written, self.has_escaped)
    }
}

impl Facts for Future {
    fn join(&mut self, other: &Self) -> bool {
        self.read.join(&other.read)
            | self.read_before_taken.join(&other.read_before_taken)
            | self.may_be_read.join(&other.may_be_read)
    }
}

impl Past {
    fn add(&mut self, effect: &Effect) {
        self.join(&Self { written: effect.writes, may_be_written: effect.may_write, has_escaped: effect.escapes });
    }

    fn is_blank(&self) -> bool {
        self.written == 0 && !self.may_be_written && !self.has_escaped
    }
}

impl Future {
    fn add(&mut self, effect: &Effect) {
        self.read = self.read & !effect.replaces | effect.reads;
        self.read_before_taken =
            if effect.escapes { 0 } else { self.read_before_taken & !effect.replaces | effect.reads };
        self.may_be_read =
            if effect.may_read || effect.escapes { u64::MAX } else { self.may_be_read & !effect.replaces };
    }
}

impl Slot {
    /// The cells that these bytes touch, and those that they cover.
    fn cells(&self, bytes: Range<i64>) -> (u64, u64) {
        let size = self.bytes.end - self.bytes.start;
        let (start, end) = ((bytes.start - self.bytes.start).max(0), (bytes.end - self.bytes.start).min(size));
        let cell = (size + 63) / 64;
        let mask = |first: i64, past: i64| if first < past { u64::MAX >> (64 - (past - first)) << first } else { 0 };
        if start >= end {
            return (0, 0);
        }
        let past = (end + cell - 1) / cell;
        (mask(start / cell, past), mask((start + cell - 1) / cell, if end == size { past } else { end / cell }))
    }

    fn effect(&self, event: &Event) -> Option<Effect> {
        let offset = event.offset.map(i64::from);
        let is_at = |range: &Range<i64>| offset.is_some_and(|offset| range.contains(&offset));
        let is_anywhere = event.is_indexed && self.is_indexable;
        let (touched, covered) = match offset {
            _ if is_anywhere && is_at(&self.bytes) => (self.cells(self.bytes.clone()).0, 0),
            Some(offset) if !event.is_indexed || is_at(&self.bytes) => {
                self.cells(offset..offset + i64::from(event.size))
            }
            _ => (0, 0),
        };
        let effect = match event.touch {
            Touch::Take => {
                return (is_at(&self.reached_from) || is_anywhere)
                    .then_some(Effect { escapes: true, ..Effect::default() });
            }
            Touch::Load => Effect { reads: touched, may_read: is_anywhere, ..Effect::default() },
            Touch::Store => {
                let replaces = if event.is_indexed { 0 } else { covered };
                Effect { writes: touched, replaces, may_write: is_anywhere, ..Effect::default() }
            }
        };
        (touched != 0 || is_anywhere).then_some(effect)
    }
}

pub struct SlotHistory<'r> {
    routine: &'r Routine,
    /// By instruction. A load comes before a store by the same one.
    effects: Vec<(InstructionId, Effect)>,
    /// At the start of each block.
    pasts: IndexVec<BlockId, Past>,
    /// Just after each effect. Filled on first use, so that a question does not read its whole block.
    pasts_after: OnceCell<Vec<Past>>,
    futures: OnceCell<Futures>,
}

struct Futures {
    at_block_ends: IndexVec<BlockId, Future>,
    before_effects: Vec<Future>,
}

impl<'r> SlotHistory<'r> {
    pub fn new(routine: &'r Routine, stack: &Stack, slot: &Slot) -> Self {
        let mut effects: Vec<_> =
            stack.events.iter().filter_map(|event| Some((event.at, slot.effect(event)?))).collect();
        if !routine.returning_twice.is_empty() {
            // Whatever runs before the second return may have set it.
            effects.extend(
                routine.returning_twice.iter().map(|&call| (call, Effect { escapes: true, ..Effect::default() })),
            );
            effects.sort_by_key(|effect| effect.0);
        }
        let mut history =
            Self { routine, effects, pasts: IndexVec::new(), pasts_after: OnceCell::new(), futures: OnceCell::new() };
        let unknown = Past { has_escaped: true, ..Past::default() };
        // What lies above the CFA is the caller's, who has put arguments there.
        let entry = Past {
            written: slot.cells(0..i64::MAX / 2).0,
            has_escaped: routine.has_unknown_edges || stack.is_lost,
            ..Past::default()
        };
        let entries = routine.strays.iter().map(|&block| (block, unknown)).chain([(routine.entry, entry)]);
        history.pasts =
            routine.graph.forward(entries, |block, past| history.of_block(block).iter().for_each(|it| past.add(&it.1)));
        history
    }

    fn of_block(&self, block: BlockId) -> &[(InstructionId, Effect)] {
        &self.effects[self.indices_in(block)]
    }

    fn indices_in(&self, block: BlockId) -> Range<usize> {
        let bounds = self.routine.bounds(block);
        self.count_before(bounds.start)..self.count_before(bounds.end)
    }

    fn count_before(&self, at: InstructionId) -> usize {
        self.effects.partition_point(|it| it.0 < at)
    }

    /// Takes the slot to hold a value from the entry on, which the first store only puts in its place.
    pub fn make_parameter(&mut self) {
        self.pasts_after.take();
        for block in self.routine.followed() {
            let (bounds, mut written) = (self.routine.bounds(block), self.pasts[block].written);
            let first = self.effects.partition_point(|it| it.0 < bounds.start);
            for (_, effect) in self.effects[first..].iter_mut().take_while(|it| it.0 < bounds.end) {
                effect.replaces &= written;
                written |= effect.writes;
            }
            self.pasts[block].written = u64::MAX;
        }
    }

    pub fn is_ever_read(&self) -> bool {
        self.effects.iter().any(|(_, effect)| effect.reads != 0)
    }

    /// The first instruction, by address, that writes the slot or takes its address, and whether it writes.
    pub fn first_writer(&self) -> Option<(InstructionId, bool)> {
        let writer = self.effects.iter().find(|(_, it)| it.writes != 0 || it.may_write || it.escapes)?;
        Some((writer.0, !writer.1.escapes))
    }

    /// Whether the code reads it where nothing seems to have written it. Then something has, in a way that was not seen.
    pub fn is_read_while_blank(&self) -> bool {
        self.effects.iter().any(|(at, effect)| effect.reads != 0 && self.past(*at).is_blank())
    }

    fn past(&self, at: InstructionId) -> Past {
        let fill = || {
            let mut after = vec![Past::default(); self.effects.len()];
            for (block, &(mut past)) in self.pasts.iter_enumerated() {
                for index in self.indices_in(block) {
                    past.add(&self.effects[index].1);
                    after[index] = past;
                }
            }
            after
        };
        let (block, next) = (self.routine.block_of(at), self.count_before(at));
        if next > self.indices_in(block).start {
            self.pasts_after.get_or_init(fill)[next - 1]
        } else {
            self.pasts[block]
        }
    }

    fn future(&self, at: InstructionId) -> Future {
        let futures = self.futures.get_or_init(|| {
            let transfer =
                |block, future: &mut Future| self.of_block(block).iter().rev().for_each(|it| future.add(&it.1));
            let at_block_ends = self.routine.graph.backward(transfer);
            let mut before_effects = vec![Future::default(); self.effects.len()];
            for (block, &(mut future)) in at_block_ends.iter_enumerated() {
                for index in self.indices_in(block).rev() {
                    future.add(&self.effects[index].1);
                    before_effects[index] = future;
                }
            }
            Futures { at_block_ends, before_effects }
        });
        let (block, next) = (self.routine.block_of(at), self.count_before(at));
        let own = self.indices_in(block);
        if own.end > next.max(own.start) {
            futures.before_effects[next.max(own.start)]
        } else {
            futures.at_block_ends[block]
        }
    }

    /// The set of addresses that no path reaches with the slot written or its address taken.
    pub fn unwritten(&self) -> Vec<Span> {
        let blank = self.routine.followed().filter(|&block| self.pasts[block].is_blank()).filter_map(|block| {
            let span = self.routine.span(block)?;
            let writer = self.of_block(block).iter().find(|(_, it)| it.writes != 0 || it.may_write || it.escapes);
            Some(writer.map_or(span, |(at, _)| Span { end: self.routine[*at].span().end, ..span }))
        });
        let mut spans = blank.collect();
        crate::model::spans::normalize(&mut spans);
        spans
    }

    pub fn need(&self, at: InstructionId) -> Need {
        let (block, past) = (self.routine.block_of(at), self.past(at));
        if !self.routine.is_followed[block] {
            return Need::Assigned;
        }
        if past.is_blank() {
            return Need::Unassigned;
        }
        let future = self.future(at);
        if past.has_escaped {
            return if future.read_before_taken != 0 { Need::Live } else { Need::Assigned };
        }
        // Code that no known edge reaches may run next, and read anything.
        let is_unsure =
            past.may_be_written && (past.written == 0 || future.read != 0) || !self.routine.strays.is_empty();
        match (future.read & past.written, future.may_be_read & past.written) {
            (1.., _) => Need::Live,
            (0, 0) if !is_unsure => Need::Dead,
            _ => Need::Assigned,
        }
    }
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
