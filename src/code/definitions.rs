//! Which store to a stack slot supplies its value at each point: static single assignment form, for one slot.

use rustc_hash::FxHashMap;

use super::routine::BlockId;
use super::{Flow, InstructionId, Routine};
use crate::model::{Span, spans};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Definition {
    /// The value with which the scope was entered.
    Entry,
    Store(InstructionId),
    /// Different definitions meet at the start of this block.
    Phi(BlockId),
}

pub struct Definitions<'r> {
    routine: &'r Routine,
    /// Sorted.
    stores: &'r [InstructionId],
    /// The definition at the start of each block of the scope. If it is the `Phi` of another block, that phi may
    /// have been removed since, so the other block has to be looked up in turn.
    at_block_starts: FxHashMap<BlockId, Definition>,
    /// The number of edges visited.
    pub steps: usize,
}

impl<'r> Definitions<'r> {
    /// Starts with a phi in every block, and takes away each that has only one definition besides itself.
    pub fn new(routine: &'r Routine, stores: &'r [InstructionId], scope: &[Span]) -> Self {
        let mut blocks: Vec<BlockId> = scope.iter().flat_map(|&span| routine.blocks_in(span)).collect();
        // The empty blocks of jump tables have no address, so they are found through their successors.
        let predecessors = blocks.iter().flat_map(|&block| &routine.graph.predecessors[block]);
        let is_hub = |&block: &BlockId| block.index() > 0 && routine.span(block).is_none();
        let hubs: Vec<BlockId> = predecessors.copied().filter(is_hub).collect();
        blocks.extend(hubs);
        blocks.retain(|&block| routine.is_followed[block]);
        blocks.sort_unstable_by_key(|&block| routine.graph.rank[block]);
        blocks.dedup();

        let at_block_starts = blocks.iter().map(|&block| (block, Definition::Phi(block))).collect();
        let mut definitions = Self { routine, stores, at_block_starts, steps: 0 };
        loop {
            let phis = blocks.len();
            blocks.retain(|&block| !definitions.remove_if_redundant(block, scope));
            if blocks.len() == phis {
                return definitions;
            }
        }
    }

    fn remove_if_redundant(&mut self, block: BlockId, scope: &[Span]) -> bool {
        let routine = self.routine;
        let predecessors = &routine.graph.predecessors[block];
        self.steps += predecessors.len();
        let arriving = |&from: &BlockId| match routine.span(from) {
            Some(span) if !spans::contains(scope, span.end - 1) => Definition::Entry,
            _ => self.before(from, routine.bounds(from).end),
        };
        let reachable = predecessors.iter().filter(|&&from| routine.graph.is_reachable(from));
        let mut others = reachable.map(arriving).filter(|&definition| definition != Definition::Phi(block));
        let Some(first) = others.next() else { return false };
        let is_redundant = others.all(|other| other == first);
        if is_redundant {
            self.at_block_starts.insert(block, first);
        }
        is_redundant
    }

    /// The definition in `block` just before the instruction `at`, which may be the block's end.
    fn before(&self, block: BlockId, at: InstructionId) -> Definition {
        let earlier = &self.stores[..self.stores.partition_point(|&store| store < at)];
        if let Some(&store) = earlier.last().filter(|&&store| store >= self.routine.bounds(block).start) {
            return Definition::Store(store);
        }
        let mut block = block;
        // Follows the chain of removed phis to the definition that replaced them.
        loop {
            match self.at_block_starts.get(&block) {
                Some(&Definition::Phi(other)) if other != block => block = other,
                Some(&definition) => return definition,
                None => return Definition::Entry,
            }
        }
    }

    /// Where the value that the slot has just before this instruction began.
    pub fn origin_at(&self, at: InstructionId) -> Option<ValueOrigin> {
        Some(match self.before(self.routine.block_of(at), at) {
            Definition::Entry => ValueOrigin::Entry,
            Definition::Store(store) => ValueOrigin::Instruction(store),
            Definition::Phi(block) => {
                // A label or the head of a loop may start with a `nop`, whose line has no code when optimised.
                let (first, _) = self.routine.block(block).find(|(_, instruction)| instruction.flow != Flow::Nop)?;
                ValueOrigin::Instruction(first)
            }
        })
    }
}

pub enum ValueOrigin {
    /// Before the scope was entered.
    Entry,
    /// At a store, or where paths with different stores meet.
    Instruction(InstructionId),
}
