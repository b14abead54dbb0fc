//! Which value is in which machine location, with no regard to variables: LLVM's `MLocTracker`.
//!
//! A *place* is a register or a spill slot. A *location* is one width of a place, so a sub-register's value is found
//! inside a wider copy or spill. Locations are numbered when first touched, and a table indexed by those numbers holds
//! their values. A value is named by what defined it, and where.

use index_vec::{IndexVec, define_index_type};

use super::join::join;
use crate::sim::machine::target::{Place, RSP, Register};
use crate::sim::machine::{Action, MachineBlockId, MachineCode, Step, StepId};

define_index_type! {
    /// An index into [`Locations::all`].
    pub struct LocationId = u32;
}

/// The value in each location.
pub type ValueTable = IndexVec<LocationId, MachineValue>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Definition {
    /// Whatever the location holds on entry to this block.
    Phi(MachineBlockId),
    Step(StepId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MachineValue {
    pub origin: Definition,
    pub location: LocationId,
}

impl MachineValue {
    fn phi(block: MachineBlockId, location: LocationId) -> Self {
        Self { origin: Definition::Phi(block), location }
    }

    pub fn defined(step: StepId, location: LocationId) -> Self {
        Self { origin: Definition::Step(step), location }
    }
}

/// The numbering of locations.
#[derive(Default)]
pub struct Locations {
    /// The place and the width of each.
    pub all: IndexVec<LocationId, (Place, u32)>,
    /// The first location of each place, by [`Place::index`].
    first: Vec<Option<LocationId>>,
    /// The locations that a call clobbers.
    volatile: Vec<LocationId>,
    slots: usize,
}

impl Locations {
    /// The locations of a place, one for each width. There are none if the place is not tracked.
    pub fn of(&self, place: Place) -> impl Iterator<Item = LocationId> + use<> {
        let first = self.first.get(place.index()).copied().flatten();
        first.into_iter().flat_map(move |first| (0..place.widths().len()).map(move |width| first + width))
    }

    pub fn find(&self, place: Place, width: u32) -> Option<LocationId> {
        self.of(place).find(|&location| self.all[location].1 == width)
    }

    /// Gives the place locations, unless it has them or there are too many slots. Returns whether it did.
    fn track(&mut self, place: Place, max_slots: usize) -> bool {
        let is_slot = place.register().is_none();
        if self.of(place).next().is_some() || (is_slot && self.slots == max_slots) {
            return false;
        }
        self.slots += usize::from(is_slot);
        self.first.resize(self.first.len().max(place.index() + 1), None);
        self.first[place.index()] = Some(self.all.next_idx());
        self.all.extend(place.widths().iter().map(|&width| (place, width)));
        if is_volatile(place) {
            self.volatile.extend(self.of(place));
        }
        true
    }

    /// Updates a table of values for one step.
    pub fn apply(&self, table: &mut ValueTable, index: StepId, step: &Step) {
        if let Action::Copy { from, to } = step.action {
            for location in self.of(to) {
                let source = self.find(from, self.all[location].1);
                table[location] = source.map_or(MachineValue::defined(index, location), |source| table[source]);
            }
        }
        let call_clobbers = if step.is_call { &self.volatile[..] } else { &[] };
        for location in step.overwritten().flat_map(|place| self.of(place)).chain(call_clobbers.iter().copied()) {
            table[location] = MachineValue::defined(index, location);
        }
    }
}

fn is_volatile(place: Place) -> bool {
    place.register().is_some_and(Register::is_clobbered_by_calls)
}

/// What a block does to the table. In `changes`, a PHI of the block stands for what that location held on entry.
struct Transfer {
    changes: Vec<(LocationId, MachineValue)>,
    /// The block's last call. It also clobbers the registers from `first_untracked` on, which were not yet tracked when
    /// the block was read and so are missing from `changes`.
    last_call: Option<StepId>,
    first_untracked: LocationId,
}

pub struct MachineValues {
    pub locations: Locations,
    pub live_in: IndexVec<MachineBlockId, ValueTable>,
    pub live_out: IndexVec<MachineBlockId, ValueTable>,
}

impl MachineValues {
    /// Slots beyond the first `max_slots` to be touched go untracked.
    pub fn new(code: &MachineCode, max_slots: usize) -> Self {
        let mut locations = Locations::default();
        locations.track(Place::Register(RSP), max_slots);
        let transfers: IndexVec<MachineBlockId, _> =
            code.blocks.indices().map(|block| read_block(code, block, &mut locations, max_slots)).collect();
        let phis = |block| locations.all.indices().map(|location| MachineValue::phi(block, location)).collect();
        let live_in: IndexVec<_, ValueTable> = code.blocks.indices().map(phis).collect();
        let mut values = Self { locations, live_out: live_in.clone(), live_in };
        transfers.iter_enumerated().for_each(|(block, transfer)| values.flow_through(block, transfer));
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &code.cfg.order[1..] {
                if values.join(block, &code.cfg.predecessors[block]) {
                    values.flow_through(block, &transfers[block]);
                    changed = true;
                }
            }
        }
        values
    }

    /// Returns whether anything changed.
    fn join(&mut self, block: MachineBlockId, predecessors: &[MachineBlockId]) -> bool {
        let mut changed = false;
        for (location, value) in self.live_in[block].iter_mut_enumerated() {
            let brought_by = |&from: &MachineBlockId| self.live_out[from][location];
            let (first, others) = (brought_by(&predecessors[0]), predecessors[1..].iter().map(brought_by));
            let joined = join(*value, MachineValue::phi(block, location), first, others);
            changed |= *value != joined;
            *value = joined;
        }
        changed
    }

    fn flow_through(&mut self, block: MachineBlockId, transfer: &Transfer) {
        let (live_in, live_out) = (&self.live_in[block], &mut self.live_out[block]);
        live_out.raw.copy_from_slice(&live_in.raw);
        if let Some(call) = transfer.last_call {
            for &location in self.locations.volatile.iter().filter(|&&location| location >= transfer.first_untracked) {
                live_out[location] = MachineValue::defined(call, location);
            }
        }
        for &(location, value) in &transfer.changes {
            live_out[location] = if let Definition::Phi(_) = value.origin { live_in[value.location] } else { value };
        }
    }
}

fn read_block(code: &MachineCode, block: MachineBlockId, locations: &mut Locations, max_slots: usize) -> Transfer {
    let mut table: ValueTable = locations.all.indices().map(|location| MachineValue::phi(block, location)).collect();
    let mut last_call = None;
    for (index, step) in code.steps_in(block) {
        let copied = if let Action::Copy { from, to } = step.action { &[from, to][..] } else { &[] };
        for place in copied.iter().copied().chain(step.overwritten()).chain(step.uses.iter().map(|&(_, place)| place)) {
            // A register first seen after a call was defined by that call.
            let call = if is_volatile(place) { last_call } else { None };
            let first_value = |location| {
                call.map_or(MachineValue::phi(block, location), |call| MachineValue::defined(call, location))
            };
            if locations.track(place, max_slots) {
                table.extend(locations.of(place).map(first_value));
            }
        }
        locations.apply(&mut table, index, step);
        if step.is_call {
            last_call = Some(index);
        }
    }
    let changes = table
        .indices()
        .zip(table.iter().copied())
        .filter(|&(location, value)| value != MachineValue::phi(block, location));
    Transfer { changes: changes.collect(), last_call, first_untracked: table.next_idx() }
}
