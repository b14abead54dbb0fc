//! LLVM's older tracker: a variable has one location, and is lost when that is overwritten.
//!
//! A record takes the home of its virtual register, if that is live, and follows it to the end of the
//! block. From there the location survives a join only if every predecessor has the same one. It
//! follows a last copy into a slot or a callee-saved register, and the reload of a spill that it
//! followed. It forgets where it came from: a variable that was reloaded dies with the register, though
//! the slot still holds it.
//!
//! regalloc2 often stores a reloaded value back into the slot that still holds it. LLVM's spiller
//! deletes such a store, so here it neither ends a location nor moves one.

use std::collections::BTreeMap;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::bind::{Binding, Bindings, KeyId, OperandSource};
use super::history::{LocationHistory, OperandLocation};
use super::machine_values::MachineValues;
use crate::sim::machine::target::{CALLEE_SAVED, Place, Register, RegisterSet};
use crate::sim::machine::{Action, MachineBlockId, MachineCode, Scopes, Step, StepId};

type State = BTreeMap<KeyId, (Binding<OperandLocation>, Notes)>;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Notes {
    /// The register that it arrived in, if it is an unmodified parameter.
    arrival: Option<Register>,
    /// Whether the tracker took it to its slot. A slot that the allocator named is, to LLVM, just
    /// memory off the stack pointer, and a reload leaves the variable there.
    followed_spill: bool,
}

struct Walker<'w, 'a> {
    code: &'w MachineCode<'a>,
    bindings: &'w Bindings,
    entry_values: bool,
    /// For each step, whether it is a copy that variables follow.
    is_followed: IndexVec<StepId, bool>,
    /// For each step, whether it spills what its slot holds already.
    is_redundant: IndexVec<StepId, bool>,
}

/// No tracker at all: locations end with their block.
pub fn track_within_blocks(code: &MachineCode, bindings: &Bindings) -> LocationHistory {
    let is_followed = index_vec![false; code.steps.len()];
    let walker = Walker { code, bindings, entry_values: false, is_followed, is_redundant: redundant_spills(code) };
    let mut history = LocationHistory::new(bindings.keys.len());
    for block in code.blocks.indices() {
        walker.walk(block, &State::new(), &mut history);
    }
    history
}

pub fn track(code: &MachineCode, scopes: &Scopes, bindings: &Bindings, entry_values: bool) -> LocationHistory {
    let walker = Walker {
        code,
        bindings,
        entry_values,
        is_followed: followed_copies(code),
        is_redundant: redundant_spills(code),
    };
    let in_scope = |key: KeyId, block| {
        scopes.is_artificial[block]
            || scopes.scope_of_variable(bindings.keys[key].variable).blocks.binary_search(&block).is_ok()
    };
    // Predecessors not yet visited are assumed to agree. A block's set then only shrinks, so this settles.
    let mut live_in: IndexVec<MachineBlockId, Option<State>> = index_vec![None; code.blocks.len()];
    let mut live_out = live_in.clone();
    let (mut scratch, mut changed) = (LocationHistory::new(bindings.keys.len()), true);
    while std::mem::take(&mut changed) {
        for &block in &code.cfg.order {
            let incoming: Vec<_> =
                code.cfg.predecessors[block].iter().filter_map(|&from| live_out[from].as_ref()).collect();
            let survives = |(key, location): &(&KeyId, &_)| {
                incoming.iter().all(|state| state.get(key) == Some(location)) && in_scope(**key, block)
            };
            let candidates = live_in[block].as_ref().or(incoming.first().copied()).into_iter().flatten();
            let joined: State = candidates.filter(survives).map(|(&key, location)| (key, location.clone())).collect();
            if live_in[block].as_ref().is_none_or(|old| old.len() != joined.len()) {
                live_out[block] = Some(walker.walk(block, &joined, &mut scratch));
                live_in[block] = Some(joined);
                changed = true;
            }
        }
    }
    let mut history = LocationHistory::new(bindings.keys.len());
    for (block, state) in live_in.into_iter_enumerated() {
        walker.walk(block, &state.unwrap_or_default(), &mut history);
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

/// LLVM follows a copy out of a register only if nothing reads that register afterwards.
fn followed_copies(code: &MachineCode) -> IndexVec<StepId, bool> {
    let registers =
        |places: &mut dyn Iterator<Item = Place>| places.filter_map(Place::register).collect::<RegisterSet>().0;
    let mut live_in: IndexVec<MachineBlockId, u64> = index_vec![0; code.blocks.len()];
    let mut is_followed: IndexVec<StepId, _> = index_vec![false; code.steps.len()];
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in code.cfg.order.iter().rev() {
            let mut live = code.cfg.successors[block].iter().fold(0, |live, &next| live | live_in[next]);
            for (index, step) in code.steps_in(block).rev() {
                let mut source = None;
                if let Action::Copy { from, to } = step.action {
                    let lasts = to.register().is_none_or(|to| CALLEE_SAVED.contains(to));
                    is_followed[index] = from.register().is_none_or(|from| lasts && !RegisterSet(live).contains(from));
                    source = Some(from);
                }
                live &= !registers(&mut step.changed());
                live |= registers(&mut step.uses.iter().map(|used| used.1).chain(source));
            }
            changed |= std::mem::replace(&mut live_in[block], live) != live;
        }
    }
    is_followed
}

impl Walker<'_, '_> {
    fn homes(&self, binding: &Binding<OperandSource>, step: &Step) -> Option<Binding<OperandLocation>> {
        binding.try_map(|source| match *source {
            OperandSource::Virtual(id, width) => Some(OperandLocation::In(self.code.home(id, step)?, width)),
            OperandSource::StackPointer => Some(OperandLocation::STACK_POINTER),
            OperandSource::Constant(constant) => Some(OperandLocation::Constant(constant)),
        })
    }

    /// The register that a key arrived in, if this binding makes it that parameter.
    fn arrival(&self, key: KeyId, binding: &Binding<OperandSource>) -> Option<Register> {
        // An entry value is computed on the expression stack, which holds 64 bits.
        let [OperandSource::Virtual(id, ..=64)] = binding.operands[..] else { return None };
        let parameter = self.code.steps[0].definitions.iter().find(|parameter| parameter.0 == id)?;
        parameter.1.register().filter(|_| self.entry_values && self.bindings.allows_entry_value(key, binding.form))
    }

    fn walk(&self, block: MachineBlockId, live_in: &State, history: &mut LocationHistory) -> State {
        let addresses = self.code.addresses_of(block);
        let mut notes = FxHashMap::default();
        for (&key, (binding, own)) in live_in {
            history.set(key, addresses.start, Some(binding.clone()));
            notes.insert(key, *own);
        }
        // The keys assigned in this block, while their virtual registers live and are not spilled.
        let mut following = FxHashMap::<KeyId, &Binding<OperandSource>>::default();
        // What the copies just before this step have written.
        let mut written: Vec<Place> = Vec::new();
        for (index, step) in self.code.steps_in(block) {
            let go_home = |key, binding, history: &mut LocationHistory, notes: &mut FxHashMap<KeyId, Notes>| {
                let Some(homes) = self.homes(binding, step) else { return false };
                let is_spilled =
                    homes.operands.iter().all(|location| location.place().and_then(Place::register).is_none());
                history.set(key, step.address, Some(homes));
                notes.entry(key).or_default().followed_spill = false;
                !is_spilled
            };
            if let Action::Copy { to, .. } = step.action {
                written.push(to);
            } else if !written.is_empty() {
                // An edge's copies stand before its branch, where the allocator still names the homes that they reuse.
                let is_reused = |binding| {
                    let is_written =
                        |location: &OperandLocation| location.place().is_some_and(|place| written.contains(&place));
                    matches!(step.action, Action::Branch)
                        && self.homes(binding, step).is_some_and(|homes| homes.operands.iter().any(is_written))
                };
                following.retain(|&key, binding| !is_reused(binding) && go_home(key, binding, history, &mut notes));
                written.clear();
            }
            if let Action::Record(record) = step.action {
                for (key, binding) in &self.bindings.assignments[record] {
                    let arrival = binding
                        .as_ref()
                        .filter(|_| block == MachineBlockId::ENTRY)
                        .and_then(|binding| self.arrival(*key, binding));
                    notes.insert(*key, Notes { arrival, followed_spill: false });
                    history.set(*key, step.address, None);
                    following.remove(key);
                    following.extend(
                        binding
                            .as_ref()
                            .filter(|binding| go_home(*key, binding, history, &mut notes))
                            .map(|binding| (*key, binding)),
                    );
                }
            }
            self.transfer(index, step, history, &mut notes);
        }
        let live_out = history.open().map(|(key, binding)| (key, (binding.clone(), notes[&key]))).collect();
        history.end_block(addresses.end);
        live_out
    }

    fn transfer(&self, index: StepId, step: &Step, history: &mut LocationHistory, notes: &mut FxHashMap<KeyId, Notes>) {
        if self.is_redundant[index] {
            return;
        }
        for place in step.changed() {
            for key in history.users(place) {
                let arrival = notes[&key].arrival.filter(|_| place.register().is_some());
                let entry_value =
                    history.get(key).and_then(|lost| lost.try_map(|_| arrival.map(OperandLocation::EntryValue)));
                history.set(key, step.end(), entry_value);
            }
        }
        let (Action::Copy { from, to }, true) = (step.action, self.is_followed[index]) else { return };
        let moved = |location: &OperandLocation| match *location {
            OperandLocation::In(place, width) if place == from => Some(OperandLocation::In(to, width)),
            elsewhere => Some(elsewhere),
        };
        for key in history.users(from) {
            let notes = notes.entry(key).or_default();
            if from.register().is_some() || notes.followed_spill {
                notes.followed_spill = to.register().is_none();
                history.set(key, step.end(), history.get(key).and_then(|binding| binding.try_map(moved)));
            }
        }
    }
}
