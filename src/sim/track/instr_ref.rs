//! Follows variables through machine code as LLVM's instruction referencing does: a variable has a value, and is
//! wherever that value is.
//!
//! When its location is overwritten it moves to another that holds the same value, or else to an entry
//! value if it is a parameter that still has the value it came with.
//!
//! [`super::bind`] defines *key* and *binding*. A *place* is a register or a spill slot.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::bind::{Binding, Bindings, FormId, KeyId, OperandSource};
use super::history::{LocationHistory, OperandLocation};
use super::machine_values::{Definition, LocationId, Locations, MachineValue, MachineValues, ValueTable};
use super::variable_values::{LastAssignments, LiveIn, ValueOperand, region};
use crate::sim::machine::target::{CALLEE_SAVED, Place, RSP};
use crate::sim::machine::{Action, MachineBlockId, MachineCode, ScopeId, Scopes, Step, StepId, VirtualId};
use crate::sim::policy::Lowering;

struct InstrRefTracker<'t, 'a> {
    code: &'t MachineCode<'a>,
    bindings: &'t Bindings,
    machine: MachineValues,
    /// The value that each width of each virtual register names.
    values: FxHashMap<(VirtualId, u32), MachineValue>,
    entry_values: bool,
}

pub fn track(code: &MachineCode, scopes: &Scopes, bindings: &Bindings, settings: &Lowering) -> LocationHistory {
    let machine = MachineValues::new(code, settings.max_slots);
    let values = number_values(code, bindings, &machine);
    let tracker = InstrRefTracker { code, bindings, machine, values, entry_values: settings.entry_values };
    let mut history = LocationHistory::new(bindings.keys.len());
    for (block, live_in) in tracker.live_in(scopes).into_iter_enumerated() {
        tracker.walk(block, live_in, &mut history);
    }
    history
}

/// Finds the machine value of each virtual register that a record names. For an instruction's result, that is the value
/// which the instruction defines. For a phi, it is the value that the phi's place holds when its block begins.
fn number_values(
    code: &MachineCode,
    bindings: &Bindings,
    machine: &MachineValues,
) -> FxHashMap<(VirtualId, u32), MachineValue> {
    let mut is_named: IndexVec<VirtualId, _> = index_vec![false; code.virtuals.len()];
    for binding in bindings.assignments.iter().flatten().filter_map(|(_, binding)| binding.as_ref()) {
        for source in &binding.operands {
            if let OperandSource::Virtual(id, _) = *source {
                is_named[id] = true;
            }
        }
    }
    let (locations, mut values) = (&machine.locations, FxHashMap::default());
    let mut name = |registers: &[(VirtualId, Place)], value: &dyn Fn(LocationId) -> MachineValue| {
        for &(id, place) in registers.iter().filter(|&&(id, _)| is_named[id]) {
            values.extend(locations.of(place).map(|location| ((id, locations.all[location].1), value(location))));
        }
    };
    for block in code.blocks.indices() {
        for (index, step) in code.steps_in(block) {
            name(&step.definitions, &|location| MachineValue::defined(index, location));
            if matches!(step.action, Action::Begin) && !step.uses.is_empty() {
                let mut table = machine.live_in[block].clone();
                let copies = code.steps_in(block).take_while(|&(earlier, _)| earlier < index);
                copies.for_each(|(earlier, copy)| locations.apply(&mut table, earlier, copy));
                name(&step.uses, &|location| table[location]);
            }
        }
    }
    values
}

impl InstrRefTracker<'_, '_> {
    fn value_binding(&self, binding: &Option<Binding<OperandSource>>) -> Option<Binding<ValueOperand>> {
        binding.as_ref()?.try_map(|source| match *source {
            OperandSource::Virtual(id, width) => self.values.get(&(id, width)).copied().map(ValueOperand::Machine),
            OperandSource::StackPointer => {
                let stack_pointer = self.machine.locations.find(Place::Register(RSP), 64)?;
                Some(ValueOperand::Machine(self.machine.live_in[MachineBlockId::ENTRY][stack_pointer]))
            }
            OperandSource::Constant(constant) => Some(ValueOperand::Constant(constant)),
        })
    }

    fn live_in(&self, scopes: &Scopes) -> LiveIn {
        let (code, keys) = (self.code, &self.bindings.keys);
        let mut last: IndexVec<KeyId, _> = index_vec![LastAssignments::default(); keys.len()];
        for block in code.blocks.indices() {
            for (_, step) in code.steps_in(block) {
                let Action::Record(record) = step.action else { continue };
                for (key, binding) in &self.bindings.assignments[record] {
                    last[*key].insert(block, self.value_binding(binding));
                }
            }
        }
        let mut by_scope: IndexVec<ScopeId, Vec<_>> = index_vec![Vec::new(); scopes.scopes.len()];
        for key in keys.indices().filter(|&key| last[key].values().any(Option::is_some)) {
            by_scope[scopes.variables[keys[key].variable].1].push(key);
        }
        let (mut live_in, last_live_ranks) = (index_vec![Vec::new(); code.blocks.len()], self.last_live_ranks());
        for (scope, keys) in scopes.scopes.iter().zip(by_scope).filter(|(_, keys)| !keys.is_empty()) {
            let region = region(scope, keys.iter().flat_map(|&key| last[key].keys().copied()), scopes, &code.cfg);
            for key in keys {
                let last_live_rank = |binding: &Binding<ValueOperand>| {
                    let of_operand = |operand: &ValueOperand| match *operand {
                        ValueOperand::Machine(value) if self.entry_value(key, binding.form, value).is_none() => {
                            last_live_ranks.get(&value.origin).copied().unwrap_or(0)
                        }
                        _ => usize::MAX,
                    };
                    binding.operands.iter().map(of_operand).min().unwrap_or(usize::MAX)
                };
                region.follow(key, &last[key], (&code.cfg, &self.machine), last_live_rank, &mut live_in);
            }
        }
        live_in
    }

    /// For each definition, the last block that is entered with one of its values, as a rank in reverse postorder.
    fn last_live_ranks(&self) -> FxHashMap<Definition, usize> {
        let mut last_live_ranks = FxHashMap::default();
        for (rank, &block) in self.code.cfg.order.iter().enumerate() {
            let origins = self.machine.live_in[block].raw.chunk_by(|a, b| a.origin == b.origin);
            last_live_ranks.extend(origins.map(|values| (values[0].origin, rank)));
        }
        last_live_ranks
    }

    fn walk(&self, block: MachineBlockId, live_in: Vec<(KeyId, Binding<ValueOperand>)>, history: &mut LocationHistory) {
        let (addresses, mut table) =
            (self.code.addresses_of(block), ValueLocations::new(self.machine.live_in[block].clone()));
        for (key, binding) in &live_in {
            history.set(*key, addresses.start, self.locate(*key, binding, &table, None));
        }
        let mut wanted: FxHashMap<_, _> = live_in.into_iter().collect();
        for (index, step) in self.code.steps_in(block) {
            if let Action::Record(record) = step.action {
                for (key, binding) in &self.bindings.assignments[record] {
                    let value = self.value_binding(binding);
                    let located = value.as_ref().and_then(|value| self.locate(*key, value, &table, None));
                    history.set(*key, step.address, located);
                    if let Some(value) = value {
                        wanted.insert(*key, value);
                    }
                }
                continue;
            }
            table.apply(&self.machine.locations, index, step);
            for place in step.changed() {
                for key in history.users(place) {
                    history.set(key, step.end(), self.locate(key, &wanted[&key], &table, history.get(key)));
                }
            }
        }
        history.end_block(addresses.end);
    }

    /// Finds a place for each operand. An operand stays where it is `now` if that place still holds its value.
    fn locate(
        &self,
        key: KeyId,
        wanted: &Binding<ValueOperand>,
        table: &ValueLocations,
        now: Option<&Binding<OperandLocation>>,
    ) -> Option<Binding<OperandLocation>> {
        let (locations, mut now) =
            (&self.machine.locations, now.into_iter().flat_map(|now| now.operands.iter().copied()));
        wanted.try_map(|operand| match (*operand, now.next()) {
            (ValueOperand::Constant(constant), _) => Some(OperandLocation::Constant(constant)),
            (ValueOperand::Machine(value), Some(location @ OperandLocation::In(place, width)))
                if locations.find(place, width).is_some_and(|location| table.values[location] == value) =>
            {
                Some(location)
            }
            (ValueOperand::Machine(value), _) => {
                let best =
                    table.holders(value).min_by_key(|&location| (clobber_risk(locations.all[location].0), location));
                let Some(best) = best else { return self.entry_value(key, wanted.form, value) };
                let (place, width) = locations.all[best];
                Some(OperandLocation::In(place, width))
            }
        })
    }

    fn entry_value(&self, key: KeyId, form: FormId, value: MachineValue) -> Option<OperandLocation> {
        let Definition::Step(step) = value.origin else { return None };
        // An entry value is computed on the expression stack, which holds 64 bits.
        let (Place::Register(register), ..=64) = self.machine.locations.all[value.location] else {
            return None;
        };
        let is_from_entry = matches!(self.code.steps[step].action, Action::Enter);
        let is_allowed = self.entry_values && self.bindings.allows_entry_value(key, form);
        if is_from_entry && is_allowed { Some(OperandLocation::EntryValue(register)) } else { None }
    }
}

/// The value in each location, and the locations of each value. With the second, finding a value takes no longer in a
/// large frame than in a small one.
struct ValueLocations {
    values: ValueTable,
    /// For each value, the locations other than its first that have held it in this block.
    copies: FxHashMap<MachineValue, SmallVec<[LocationId; 2]>>,
}

impl ValueLocations {
    fn new(values: ValueTable) -> Self {
        let mut table = Self { values, copies: FxHashMap::default() };
        table.note_copies((0..table.values.len()).map(LocationId::new));
        table
    }

    fn note_copies(&mut self, locations: impl Iterator<Item = LocationId>) {
        for location in locations.filter(|&location| self.values[location].location != location) {
            let copies = self.copies.entry(self.values[location]).or_default();
            if !copies.contains(&location) {
                copies.push(location);
            }
        }
    }

    fn apply(&mut self, locations: &Locations, index: StepId, step: &Step) {
        locations.apply(&mut self.values, index, step);
        if let Action::Copy { to, .. } = step.action {
            self.note_copies(locations.of(to));
        }
    }

    fn holders(&self, value: MachineValue) -> impl Iterator<Item = LocationId> {
        let copies = self.copies.get(&value).into_iter().flatten().copied();
        copies.chain([value.location]).filter(move |&location| self.values[location] == value)
    }
}

/// Ranks places by how soon they are likely to be overwritten. The lowest rank lasts longest.
fn clobber_risk(place: Place) -> u8 {
    match place {
        Place::Slot(_) => 0,
        Place::Register(register) if CALLEE_SAVED.contains(register) => 1,
        Place::Register(_) => 2,
    }
}
