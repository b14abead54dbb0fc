//! Where each variable fragment is now, and the ranges over which it was elsewhere.
//!
//! A tracker fills this in as it walks through the machine code. A *key* is a variable or one fragment of it, a
//! *binding* is an expression with its operands, and a *place* is a register or a spill slot.

use std::ops::Range;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::bind::{Binding, KeyId};
use crate::sim::machine::target::{Place, RSP, Register};

/// Where a debugger finds one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandLocation {
    /// In this many low bits of the place.
    In(Place, u32),
    Constant(i64),
    /// What the register held when the function was entered.
    EntryValue(Register),
}

impl OperandLocation {
    pub const STACK_POINTER: Self = Self::In(Place::Register(RSP), 64);

    pub fn place(self) -> Option<Place> {
        if let Self::In(place, _) = self { Some(place) } else { None }
    }
}

/// Where a key was over a range of addresses.
pub type LocationRange = (Range<u32>, Binding<OperandLocation>);

pub struct LocationHistory {
    /// Each key that has a location, and the address where that began.
    open: FxHashMap<KeyId, (u32, Binding<OperandLocation>)>,
    /// For each place, the keys that have been there. Some may have left.
    keys_by_place: Vec<Vec<KeyId>>,
    pub closed: IndexVec<KeyId, Vec<LocationRange>>,
}

impl LocationHistory {
    pub fn new(keys: usize) -> Self {
        Self { open: FxHashMap::default(), keys_by_place: Vec::new(), closed: index_vec![Vec::new(); keys] }
    }

    pub fn get(&self, key: KeyId) -> Option<&Binding<OperandLocation>> {
        self.open.get(&key).map(|(_, binding)| binding)
    }

    pub fn set(&mut self, key: KeyId, address: u32, binding: Option<Binding<OperandLocation>>) {
        if let Some((start, old)) = self.open.remove(&key) {
            close(&mut self.closed[key], start..address, old);
        }
        let Some(binding) = binding else { return };
        for place in binding.operands.iter().filter_map(|location| location.place()) {
            self.keys_by_place.resize(self.keys_by_place.len().max(place.index() + 1), Vec::new());
            self.keys_by_place[place.index()].push(key);
        }
        self.open.insert(key, (address, binding));
    }

    /// The keys that have an operand in `place`.
    pub fn users(&mut self, place: Place) -> Vec<KeyId> {
        let Some(keys) = self.keys_by_place.get_mut(place.index()) else { return Vec::new() };
        let is_there = |binding: &Binding<OperandLocation>| {
            binding.operands.iter().any(|location| location.place() == Some(place))
        };
        keys.retain(|key| self.open.get(key).is_some_and(|(_, binding)| is_there(binding)));
        keys.sort_unstable();
        keys.dedup();
        keys.clone()
    }

    pub fn end_block(&mut self, address: u32) {
        for (key, (start, binding)) in self.open.drain() {
            close(&mut self.closed[key], start..address, binding);
        }
        self.keys_by_place.iter_mut().for_each(Vec::clear);
    }
}

fn close(closed: &mut Vec<LocationRange>, range: Range<u32>, binding: Binding<OperandLocation>) {
    match closed.last_mut() {
        _ if range.is_empty() => {}
        Some((last, same)) if last.end == range.start && *same == binding => last.end = range.end,
        _ => closed.push((range, binding)),
    }
}
