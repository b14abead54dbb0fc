//! Finding the accesses to one stack slot without reading all of a function's accesses.
//!
//! A generated function can have thousands of slots and of accesses, so a search for each slot would be quadratic.

use std::ops::Range;

use super::Slot;
use super::stack::{AccessKind, StackAccess};

/// An access whose offset from the CFA is known, and its position in the function's list of accesses.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct AtOffset {
    offset: i64,
    position: usize,
}

#[derive(Default)]
pub(super) struct AccessIndex {
    /// Sorted by offset.
    loads_and_stores: Vec<AtOffset>,
    /// Sorted by offset. They have their own list because an address can reach a slot from much further away.
    addresses_taken: Vec<AtOffset>,
    /// The positions of the accesses that add an unknown amount to their offset.
    indexed: Vec<usize>,
    largest_size: u16,
}

impl AccessIndex {
    pub fn new(accesses: &[StackAccess]) -> Self {
        let mut index = Self::default();
        for (position, access) in accesses.iter().enumerate() {
            if let Some(offset) = access.offset {
                let at_offset = AtOffset { offset: offset.into(), position };
                match access.kind {
                    AccessKind::Load | AccessKind::Store => index.loads_and_stores.push(at_offset),
                    AccessKind::AddressTaken => index.addresses_taken.push(at_offset),
                }
            }
            if access.is_indexed {
                index.indexed.push(position);
            }
            index.largest_size = index.largest_size.max(access.size);
        }
        index.loads_and_stores.sort_unstable();
        index.addresses_taken.sort_unstable();
        index
    }

    pub fn has_indexed_accesses(&self) -> bool {
        !self.indexed.is_empty()
    }

    /// The positions of the accesses that may concern the slot, in order. A few that do not may be among them.
    pub fn positions_near(&self, slot: &Slot) -> Vec<usize> {
        // An access that starts below the slot can still reach into it.
        let lowest_start = slot.bytes.start.saturating_sub(self.largest_size.into());
        let mut positions = Vec::new();
        positions.extend(positions_within(&self.loads_and_stores, lowest_start..slot.bytes.end));
        positions.extend(positions_within(&self.addresses_taken, slot.reached_from.clone()));
        if slot.is_indexable {
            positions.extend(&self.indexed);
        }
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}

fn positions_within(sorted: &[AtOffset], offsets: Range<i64>) -> impl Iterator<Item = usize> {
    let first = sorted.partition_point(|access| access.offset < offsets.start);
    sorted[first..].iter().take_while(move |access| access.offset < offsets.end).map(|access| access.position)
}
