//! Which value each variable has on entry to each block: the second pass of instruction referencing, after
//! [`super::machine_values`]. [`super::bind`] defines *key* and *binding*.
//!
//! As for machine locations, every block starts with a PHI, and those whose predecessors agree are
//! removed. One that remains is real only if some location holds the right value in every predecessor.
//!
//! A value is *useful* until the last block in which a debugger could still find it. Only blocks that a useful value
//! can reach are visited. A block has no useful value if an earlier predecessor has none, whatever its back edges
//! bring. So blocks are settled in reverse postorder, one at a time, or a loop at a time where the value enters one.

use std::collections::BTreeSet;
use std::ops::Range;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::bind::{Binding, KeyId};
use super::join::join;
use super::machine_values::{LocationId, MachineValue, MachineValues};
use crate::flow::Cfg;
use crate::sim::machine::{MachineBlockId, Scope, Scopes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValueOperand {
    Machine(MachineValue),
    Constant(i64),
}

/// The last assignment to a key in each block that has one.
pub type LastAssignments = FxHashMap<MachineBlockId, Option<Binding<ValueOperand>>>;

/// The keys that have a value on entry to each block.
pub type LiveIn = IndexVec<MachineBlockId, Vec<(KeyId, Binding<ValueOperand>)>>;

/// The blocks through which a scope's variables are followed, in reverse postorder: its own, those
/// that assign to them, and any without lines that come after those.
pub fn region(
    scope: &Scope,
    assigning: impl Iterator<Item = MachineBlockId>,
    scopes: &Scopes,
    cfg: &Cfg<MachineBlockId>,
) -> Region {
    let mut pending: Vec<_> = scope.blocks.iter().copied().chain(assigning).collect();
    let mut positions = FxHashMap::default();
    while let Some(block) = pending.pop() {
        if positions.insert(block, 0).is_none() {
            pending.extend(cfg.successors[block].iter().filter(|&&next| scopes.is_artificial[next]));
        }
    }
    let mut blocks: Vec<_> = positions.keys().copied().collect();
    blocks.sort_unstable_by_key(|&block| cfg.rank[block]);
    positions.extend(blocks.iter().copied().zip(0..));
    let inside = |&block: &MachineBlockId| {
        cfg.predecessors[block].iter().map(|from| positions.get(from).copied()).collect::<Option<_>>()
    };
    let predecessors: Vec<Vec<_>> = blocks.iter().map(|block| inside(block).unwrap_or_default()).collect();
    let mut successors = vec![Vec::new(); blocks.len()];
    for (position, predecessors) in predecessors.iter().enumerate() {
        predecessors.iter().for_each(|&from| successors[from].push(position));
    }
    Region { blocks, positions, predecessors, successors }
}

/// The blocks that [`region`] finds. A block's *position* is its index in `blocks`.
pub struct Region {
    blocks: Vec<MachineBlockId>,
    positions: FxHashMap<MachineBlockId, usize>,
    /// The positions of each block's predecessors. Empty for a block that can be entered from outside, where nothing is
    /// known.
    predecessors: Vec<Vec<usize>>,
    successors: Vec<Vec<usize>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum BlockValue<'s> {
    Nothing,
    Assigned(&'s Binding<ValueOperand>),
    /// The PHI of the block at this position.
    Phi(usize),
}

impl Region {
    /// Adds the key's value to the list of each block that it is live into. `last_live_rank` gives the last block, in
    /// reverse postorder, in which a machine location still holds a value. Stopping there keeps a long function from
    /// listing every dead variable in every block.
    pub fn follow(
        &self,
        key: KeyId,
        assignments: &LastAssignments,
        (cfg, machine): (&Cfg<MachineBlockId>, &MachineValues),
        last_live_rank: impl Fn(&Binding<ValueOperand>) -> usize,
        live_in: &mut LiveIn,
    ) {
        // With one assigning block there is nothing to join, wherever control has been since.
        if assignments.len() == 1 {
            if let Some((&source, Some(binding))) = assignments.iter().next() {
                let first_after = |rank| self.blocks.partition_point(|&block| cfg.rank[block] <= rank);
                let first = first_after(cfg.rank[source]);
                let end = first_after(last_live_rank(binding)).max(first);
                for &block in &self.blocks[first..end] {
                    if cfg.dominates(source, block) {
                        live_in[block].push((key, binding.clone()));
                    }
                }
            }
            return;
        }
        let mut flow = Propagation::new(self, assignments);
        let mut pending: BTreeSet<_> = assignments.keys().map(|block| self.positions[block]).collect();
        while let Some(start) = pending.pop_first() {
            if start < flow.window.end {
                continue;
            }
            flow.settle_from(start, machine);
            for position in flow.window.clone() {
                let (block, offset) = (self.blocks[position], position - start);
                let useful =
                    flow.value(flow.live_in[offset]).filter(|binding| cfg.rank[block] <= last_live_rank(binding));
                if let Some(binding) = useful {
                    live_in[block].push((key, binding.clone()));
                }
                let leaves_with_value = match flow.assigned[offset] {
                    Some(assigned) => assigned != BlockValue::Nothing,
                    None => useful.is_some(),
                };
                if leaves_with_value {
                    flow.settled.insert(position, flow.live_out(position));
                    pending.extend(self.successors[position].iter().filter(|&&next| next >= flow.window.end));
                }
            }
        }
    }

    /// The shortest run of positions from `start` that contains the source of every back edge into it.
    fn loop_from(&self, start: usize) -> Range<usize> {
        let (mut position, mut end) = (start, start + 1);
        while position < end {
            end = self.predecessors[position].iter().fold(end, |end, &from| end.max(from + 1));
            position += 1;
        }
        start..end
    }
}

struct Propagation<'f> {
    region: &'f Region,
    assignments: &'f LastAssignments,
    /// The positions being settled. `assigned` and `live_in` have an entry for each.
    window: Range<usize>,
    assigned: Vec<Option<BlockValue<'f>>>,
    live_in: Vec<BlockValue<'f>>,
    /// What leaves each earlier position, if it can be of use.
    settled: FxHashMap<usize, BlockValue<'f>>,
    /// The value of each PHI for which a machine location was found.
    resolved: FxHashMap<usize, Binding<ValueOperand>>,
}

impl<'f> Propagation<'f> {
    fn new(region: &'f Region, assignments: &'f LastAssignments) -> Self {
        let (settled, resolved) = Default::default();
        Self { region, assignments, window: 0..0, assigned: Vec::new(), live_in: Vec::new(), settled, resolved }
    }

    fn settle_from(&mut self, start: usize, machine: &MachineValues) {
        let (region, assignments) = (self.region, self.assignments);
        let is_entered =
            region.predecessors[start].iter().all(|from| *from >= start || self.settled.contains_key(from));
        self.window = if is_entered { region.loop_from(start) } else { start..start + 1 };
        let assigned =
            |block| assignments.get(block).map(|last| last.as_ref().map_or(BlockValue::Nothing, BlockValue::Assigned));
        self.assigned.splice(.., region.blocks[self.window.clone()].iter().map(assigned));
        self.live_in.splice(.., self.window.clone().map(BlockValue::Phi));
        self.remove_phis();
        self.resolve_phis(machine);
    }

    fn live_out(&self, position: usize) -> BlockValue<'f> {
        if !self.window.contains(&position) {
            return self.settled.get(&position).copied().unwrap_or(BlockValue::Nothing);
        }
        let offset = position - self.window.start;
        self.assigned[offset].unwrap_or(self.live_in[offset])
    }

    fn value(&self, block_value: BlockValue<'f>) -> Option<&Binding<ValueOperand>> {
        match block_value {
            BlockValue::Nothing => None,
            BlockValue::Assigned(binding) => Some(binding),
            BlockValue::Phi(position) => self.resolved.get(&position),
        }
    }

    fn remove_phis(&mut self) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (offset, position) in self.window.clone().enumerate() {
                let mut brought = self.region.predecessors[position].iter().map(|&from| self.live_out(from));
                let first = brought.next().unwrap_or(BlockValue::Nothing);
                let joined = join(self.live_in[offset], BlockValue::Phi(position), first, brought);
                changed |= self.live_in[offset] != joined;
                self.live_in[offset] = joined;
            }
        }
    }

    fn resolve_phis(&mut self, machine: &MachineValues) {
        let is_phi = |&position: &usize| self.live_in[position - self.window.start] == BlockValue::Phi(position);
        let mut open: Vec<_> = self.window.clone().filter(is_phi).collect();
        loop {
            let before = open.len();
            for position in std::mem::take(&mut open) {
                if let Some(binding) = self.resolve(position, machine) {
                    self.resolved.insert(position, binding);
                } else {
                    open.push(position);
                }
            }
            if open.len() == before {
                return;
            }
        }
    }

    /// The value of the PHI at `position`, if for each operand some machine location holds it in every predecessor.
    fn resolve(&self, position: usize, machine: &MachineValues) -> Option<Binding<ValueOperand>> {
        let block = self.region.blocks[position];
        // A back edge that brings the PHI itself has no binding.
        let incoming = self.region.predecessors[position].iter().map(|&from| match self.live_out(from) {
            block_value if block_value == BlockValue::Phi(position) => Some((self.region.blocks[from], None)),
            block_value => Some((self.region.blocks[from], Some(self.value(block_value)?))),
        });
        let incoming: Vec<_> = incoming.collect::<Option<_>>()?;
        let bindings = || incoming.iter().filter_map(|&(_, binding)| binding);
        let (_, Some(first)) = incoming[0] else { return None };
        if !bindings().all(|other| other.form == first.form && other.operands.len() == first.operands.len()) {
            return None;
        }
        let joined = |index: usize| {
            if bindings().all(|other| other.operands[index] == first.operands[index]) {
                return Some(first.operands[index]);
            }
            let carries_it = |location: LocationId| {
                let here = ValueOperand::Machine(machine.live_in[block][location]);
                incoming.iter().all(|&(from, binding)| {
                    ValueOperand::Machine(machine.live_out[from][location])
                        == binding.map_or(here, |binding| binding.operands[index])
                })
            };
            let location = machine.locations.all.indices().find(|&location| carries_it(location))?;
            Some(ValueOperand::Machine(machine.live_in[block][location]))
        };
        Some(Binding { form: first.form, operands: (0..first.operands.len()).map(joined).collect::<Option<_>>()? })
    }
}
