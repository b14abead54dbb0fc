//! Locates variables under `tracker=none`, where nothing follows them between blocks. A location ends with its block,
//! or when it is overwritten.
//!
//! A virtual register's *home* is where the allocator has it. A debug record takes the home of its register, if that is
//! live, and follows it to the end of the block.
//!
//! regalloc2 often stores a reloaded value back into the slot that still holds it. LLVM's spiller deletes such a store,
//! so here it ends no location.
//!
//! [`super::bind`] defines *key* and *binding*.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::bind::{Binding, Bindings, KeyId, OperandSource};
use super::history::{LocationHistory, OperandLocation};
use super::machine_values::MachineValues;
use crate::sim::machine::target::Place;
use crate::sim::machine::{Action, MachineBlockId, MachineCode, Step, StepId};

struct Walker<'w, 'a> {
    code: &'w MachineCode<'a>,
    bindings: &'w Bindings,
    /// For each step, whether it spills what its slot holds already.
    is_redundant: IndexVec<StepId, bool>,
}

pub fn track(code: &MachineCode, bindings: &Bindings) -> LocationHistory {
    let walker = Walker { code, bindings, is_redundant: redundant_spills(code) };
    let mut history = LocationHistory::new(bindings.keys.len());
    for block in code.blocks.indices() {
        walker.walk(block, &mut history);
    }
    history
}

fn redundant_spills(code: &MachineCode) -> IndexVec<StepId, bool> {
    let MachineValues { locations, live_in, .. } = MachineValues::new(code, usize::MAX);
    let mut is_redundant: IndexVec<StepId, _> = index_vec![false; code.steps.len()];
    for (block, mut table) in live_in.into_iter_enumerated() {
        for (index, step) in code.steps_in(block) {
            if let Action::Copy { from, to: slot @ Place::Slot(_) } = step.action {
                is_redundant[index] = locations
                    .of(from)
                    .all(|own| locations.find(slot, locations.all[own].1).is_none_or(|held| table[held] == table[own]));
            }
            locations.apply(&mut table, index, step);
        }
    }
    is_redundant
}

impl Walker<'_, '_> {
    fn homes(&self, binding: &Binding<OperandSource>, step: &Step) -> Option<Binding<OperandLocation>> {
        binding.try_map(|source| match *source {
            OperandSource::Virtual(id, width) => Some(OperandLocation::In(self.code.allocation_of(id, step)?, width)),
            OperandSource::StackPointer => Some(OperandLocation::STACK_POINTER),
            OperandSource::Constant(constant) => Some(OperandLocation::Constant(constant)),
        })
    }

    /// Puts a key in the homes that its operands have at this step. Returns whether any of them is a register, which
    /// the allocator may move later.
    fn move_to_homes(
        &self,
        key: KeyId,
        binding: &Binding<OperandSource>,
        step: &Step,
        history: &mut LocationHistory,
    ) -> bool {
        let Some(homes) = self.homes(binding, step) else { return false };
        let is_in_register = homes.operands.iter().any(|location| location.place().and_then(Place::register).is_some());
        history.set(key, step.address, Some(homes));
        is_in_register
    }

    /// Whether the copies for an edge have overwritten one of the binding's homes. Those copies stand before the
    /// branch, but the allocator still gives the old homes at the branch.
    fn is_home_reused(&self, binding: &Binding<OperandSource>, step: &Step, written: &[Place]) -> bool {
        let is_written = |location: &OperandLocation| location.place().is_some_and(|place| written.contains(&place));
        matches!(step.action, Action::Branch)
            && self.homes(binding, step).is_some_and(|homes| homes.operands.iter().any(is_written))
    }

    fn walk(&self, block: MachineBlockId, history: &mut LocationHistory) {
        // The keys assigned in this block, while their virtual registers live and are not spilled.
        let mut following = FxHashMap::<KeyId, &Binding<OperandSource>>::default();
        // What the copies just before this step have written.
        let mut written: Vec<Place> = Vec::new();
        for (index, step) in self.code.steps_in(block) {
            if let Action::Copy { to, .. } = step.action {
                written.push(to);
            } else if !written.is_empty() {
                following.retain(|&key, binding| {
                    !self.is_home_reused(binding, step, &written) && self.move_to_homes(key, binding, step, history)
                });
                written.clear();
            }
            if let Action::Record(record) = step.action {
                for (key, binding) in &self.bindings.assignments[record] {
                    history.set(*key, step.address, None);
                    following.remove(key);
                    if let Some(binding) = binding
                        && self.move_to_homes(*key, binding, step, history)
                    {
                        following.insert(*key, binding);
                    }
                }
            }
            if self.is_redundant[index] {
                continue;
            }
            for place in step.changed() {
                for key in history.users(place) {
                    history.set(key, step.end(), None);
                }
            }
        }
        history.end_block(self.code.addresses_of(block).end);
    }
}
