//! Which value each variable has on entry to each block: the second pass of instruction referencing.
//!
//! As for machine locations, every block starts with a PHI, and those whose predecessors agree are
//! removed. One that remains is real only if some location holds the right value in every predecessor.
//!
//! Only blocks that a useful value can reach are visited. A block has no useful value if an earlier
//! predecessor has none, whatever its back edges bring. So blocks are settled in reverse postorder, one
//! at a time, or a loop at a time where the value enters one.

use std::collections::BTreeSet;
use std::ops::Range;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;

use super::bind::{Binding, KeyId};
use super::join::join;
use super::machine_values::{LocationId, MachineValues, Value};
use crate::flow::Cfg;
use crate::sim::machine::{MachineBlockId, Scope, Scopes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    Machine(Value),
    Constant(i64),
}

/// The last assignment to a key in each block that has one.
pub type LastAssignments = FxHashMap<MachineBlockId, Option<Binding<Term>>>;

/// The keys that have a value on entry to each block.
pub type LiveIn = IndexVec<MachineBlockId, Vec<(KeyId, Binding<Term>)>>;

/// The blocks through which a scope's variables are followed, in reverse postorder: its own, those
/// that assign to them, and any without lines that come after those.
pub fn region(
    scope: &Scope,
    assigning: impl Iterator<Item = MachineBlockId>,
    scopes: &Scopes,
    cfg: &Cfg<MachineBlockId>,
) -> Region {
    let mut pending: Vec<_> = scope.blocks.iter().copied().chain(assigning).collect();
    let mut places = FxHashMap::default();
    while let Some(block) = pending.pop() {
        if places.insert(block, 0).is_none() {
            pending.extend(cfg.successors[block].iter().filter(|&&next| scopes.is_artificial[next]));
        }
    }
    let mut blocks: Vec<_> = places.keys().copied().collect();
    blocks.sort_unstable_by_key(|&block| cfg.rank[block]);
    places.extend(blocks.iter().copied().zip(0..));
    let inside = |&block: &MachineBlockId| {
        cfg.predecessors[block].iter().map(|from| places.get(from).copied()).collect::<Option<_>>()
    };
    let predecessors: Vec<Vec<_>> = blocks.iter().map(|block| inside(block).unwrap_or_default()).collect();
    let mut successors = vec![Vec::new(); blocks.len()];
    for (place, predecessors) in predecessors.iter().enumerate() {
        predecessors.iter().for_each(|&from| successors[from].push(place));
    }
    Region { blocks, places, predecessors, successors }
}

pub struct Region {
    blocks: Vec<MachineBlockId>,
    places: FxHashMap<MachineBlockId, usize>,
    /// By place in `blocks`. Empty for a block that can be entered from outside, where nothing is known.
    predecessors: Vec<Vec<usize>>,
    successors: Vec<Vec<usize>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Symbol<'s> {
    Nothing,
    Assigned(&'s Binding<Term>),
    /// By place in the region.
    Phi(usize),
}

impl Region {
    /// Adds the key's value to the list of each block that it is live into. `horizon` gives the rank past
    /// which a value is of no use, which keeps long functions from listing every dead variable everywhere.
    pub fn follow(
        &self,
        key: KeyId,
        assignments: &LastAssignments,
        (cfg, machine): (&Cfg<MachineBlockId>, &MachineValues),
        horizon: impl Fn(&Binding<Term>) -> usize,
        live_in: &mut LiveIn,
    ) {
        // With one assigning block there is nothing to join, wherever control has been since.
        if assignments.len() == 1 {
            for (&source, binding) in assignments.iter().filter_map(|(source, last)| Some((source, last.as_ref()?))) {
                let [first, end] = [cfg.rank[source], horizon(binding)]
                    .map(|rank| self.blocks.partition_point(|&block| cfg.rank[block] <= rank));
                let dominated =
                    self.blocks[first..end.max(first)].iter().filter(|&&block| cfg.dominates(source, block));
                dominated.for_each(|&block| live_in[block].push((key, binding.clone())));
            }
            return;
        }
        let mut flow = Flow::new(self, assignments);
        let mut pending: BTreeSet<_> = assignments.keys().map(|block| self.places[block]).collect();
        while let Some(start) = pending.pop_first() {
            if start < flow.stretch.end {
                continue;
            }
            flow.settle_from(start, machine);
            for place in flow.stretch.clone() {
                let (block, offset) = (self.blocks[place], place - start);
                let useful = flow.value(flow.live_in[offset]).filter(|binding| cfg.rank[block] <= horizon(binding));
                live_in[block].extend(useful.map(|binding| (key, binding.clone())));
                if flow.assigned[offset].map_or(useful.is_some(), |symbol| symbol != Symbol::Nothing) {
                    flow.settled.insert(place, flow.live_out(place));
                    pending.extend(self.successors[place].iter().filter(|&&next| next >= flow.stretch.end));
                }
            }
        }
    }

    /// The places from `start` on that hold every back edge into one of them.
    fn loop_from(&self, start: usize) -> Range<usize> {
        let (mut place, mut end) = (start, start + 1);
        while place < end {
            end = self.predecessors[place].iter().fold(end, |end, &from| end.max(from + 1));
            place += 1;
        }
        start..end
    }
}

struct Flow<'f> {
    region: &'f Region,
    assignments: &'f LastAssignments,
    /// The places being settled. `assigned` and `live_in` have an entry for each.
    stretch: Range<usize>,
    assigned: Vec<Option<Symbol<'f>>>,
    live_in: Vec<Symbol<'f>>,
    /// What leaves each earlier place, if it can be of use.
    settled: FxHashMap<usize, Symbol<'f>>,
    resolved: FxHashMap<usize, Binding<Term>>,
}

impl<'f> Flow<'f> {
    fn new(region: &'f Region, assignments: &'f LastAssignments) -> Self {
        let (settled, resolved) = Default::default();
        Self { region, assignments, stretch: 0..0, assigned: Vec::new(), live_in: Vec::new(), settled, resolved }
    }

    fn settle_from(&mut self, start: usize, machine: &MachineValues) {
        let (region, assignments) = (self.region, self.assignments);
        let is_entered =
            region.predecessors[start].iter().all(|from| *from >= start || self.settled.contains_key(from));
        self.stretch = if is_entered { region.loop_from(start) } else { start..start + 1 };
        let assigned =
            |block| assignments.get(block).map(|last| last.as_ref().map_or(Symbol::Nothing, Symbol::Assigned));
        self.assigned.splice(.., region.blocks[self.stretch.clone()].iter().map(assigned));
        self.live_in.splice(.., self.stretch.clone().map(Symbol::Phi));
        self.remove_phis();
        self.resolve_phis(machine);
    }

    fn live_out(&self, place: usize) -> Symbol<'f> {
        if !self.stretch.contains(&place) {
            return self.settled.get(&place).copied().unwrap_or(Symbol::Nothing);
        }
        let offset = place - self.stretch.start;
        self.assigned[offset].unwrap_or(self.live_in[offset])
    }

    fn value(&self, symbol: Symbol<'f>) -> Option<&Binding<Term>> {
        match symbol {
            Symbol::Nothing => None,
            Symbol::Assigned(binding) => Some(binding),
            Symbol::Phi(place) => self.resolved.get(&place),
        }
    }

    fn remove_phis(&mut self) {
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (offset, place) in self.stretch.clone().enumerate() {
                let mut brought = self.region.predecessors[place].iter().map(|&from| self.live_out(from));
                let first = brought.next().unwrap_or(Symbol::Nothing);
                let joined = join(self.live_in[offset], Symbol::Phi(place), first, brought);
                changed |= std::mem::replace(&mut self.live_in[offset], joined) != joined;
            }
        }
    }

    fn resolve_phis(&mut self, machine: &MachineValues) {
        let is_phi = |&place: &usize| self.live_in[place - self.stretch.start] == Symbol::Phi(place);
        let mut open: Vec<_> = self.stretch.clone().filter(is_phi).collect();
        loop {
            let before = open.len();
            open.retain(|&place| {
                self.resolve(place, machine).map(|binding| self.resolved.insert(place, binding)).is_none()
            });
            if open.len() == before {
                return;
            }
        }
    }

    fn resolve(&self, place: usize, machine: &MachineValues) -> Option<Binding<Term>> {
        let block = self.region.blocks[place];
        // A back edge that brings the PHI itself has no binding.
        let incoming = self.region.predecessors[place].iter().map(|&from| match self.live_out(from) {
            symbol if symbol == Symbol::Phi(place) => Some((self.region.blocks[from], None)),
            symbol => Some((self.region.blocks[from], Some(self.value(symbol)?))),
        });
        let incoming: Vec<_> = incoming.collect::<Option<_>>()?;
        let (first, mut bindings) = (incoming[0].1?, incoming.iter().filter_map(|edge| edge.1));
        if !bindings.all(|other| other.form == first.form && other.operands.len() == first.operands.len()) {
            return None;
        }
        let joined = |index: usize| {
            if incoming.iter().filter_map(|edge| edge.1).all(|other| other.operands[index] == first.operands[index]) {
                return Some(first.operands[index]);
            }
            let carries_it = |location: LocationId| {
                let here = Term::Machine(machine.live_in[block][location]);
                incoming.iter().all(|&(from, binding)| {
                    Term::Machine(machine.live_out[from][location])
                        == binding.map_or(here, |binding| binding.operands[index])
                })
            };
            let location = machine.locations.all.indices().find(|&location| carries_it(location))?;
            Some(Term::Machine(machine.live_in[block][location]))
        };
        Some(Binding { form: first.form, operands: (0..first.operands.len()).map(joined).collect::<Option<_>>()? })
    }
}
