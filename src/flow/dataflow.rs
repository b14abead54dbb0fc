//! Facts that flow along the edges of a graph until nothing changes.
//!
//! Facts only grow at a join, and each can grow only so often, so the iteration ends. The result is the least
//! solution: what holds on *some* path. To learn what holds on every path, ask about its opposite.

use std::collections::BTreeSet;

use index_vec::{Idx, IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::{Graph, Neighbours};

/// What is known at a point. The default is what is known where no path has arrived.
pub trait Facts: Clone + Default {
    /// Adds what holds on another path. Returns whether that was anything new.
    fn join(&mut self, other: &Self) -> bool;
}

impl Facts for u64 {
    fn join(&mut self, other: &Self) -> bool {
        let has_new_bits = other & !*self != 0;
        *self |= other;
        has_new_bits
    }
}

impl<B: Idx> Graph<B> {
    /// The facts at the start of each block. `transfer` carries them from a block's start to its end.
    ///
    /// Each of `entries` is a block that control enters from outside, with what holds there.
    pub fn forward<F: Facts>(
        &self,
        entries: impl IntoIterator<Item = (B, F)>,
        transfer: impl FnMut(B, &mut F),
    ) -> IndexVec<B, F> {
        let mut facts: IndexVec<B, F> = index_vec![F::default(); self.rank.len()];
        for (block, entry) in entries {
            facts[block].join(&entry);
        }
        solve(facts, self.order.iter().copied(), &self.successors, transfer)
    }

    /// The facts at the end of each block. `transfer` carries them from a block's end to its start.
    pub fn backward<F: Facts>(&self, transfer: impl FnMut(B, &mut F)) -> IndexVec<B, F> {
        let facts = index_vec![F::default(); self.rank.len()];
        solve(facts, self.order.iter().rev().copied(), &self.predecessors, transfer)
    }

    /// Like `backward`, for facts that arise in only a few blocks, the `sources`. It visits only the blocks that those
    /// facts reach, and the others are missing from the result.
    ///
    /// Facts are not carried into a block for which `is_wanted` is false.
    pub fn backward_from<F: Facts>(
        &self,
        sources: impl IntoIterator<Item = B>,
        is_wanted: impl Fn(B) -> bool,
        mut transfer: impl FnMut(B, &mut F),
    ) -> FxHashMap<B, F> {
        let mut at_ends: FxHashMap<B, F> = FxHashMap::default();
        let reachable_sources = sources.into_iter().filter(|&block| self.is_reachable(block));
        let mut pending_ranks: BTreeSet<usize> = reachable_sources.map(|block| self.rank[block]).collect();
        while let Some(rank) = pending_ranks.pop_last() {
            let block = self.order[rank];
            let mut facts = at_ends.get(&block).cloned().unwrap_or_default();
            transfer(block, &mut facts);
            for &predecessor in &self.predecessors[block] {
                if is_wanted(predecessor) && at_ends.entry(predecessor).or_default().join(&facts) {
                    pending_ranks.insert(self.rank[predecessor]);
                }
            }
        }
        at_ends
    }
}

/// Sweeps over the blocks in an order that follows most edges, so the number of sweeps is about the depth to which
/// loops nest.
fn solve<B: Idx, F: Facts>(
    mut facts: IndexVec<B, F>,
    order: impl Iterator<Item = B> + Clone,
    next: &IndexVec<B, Neighbours<B>>,
    mut transfer: impl FnMut(B, &mut F),
) -> IndexVec<B, F> {
    let mut is_pending: IndexVec<B, bool> = index_vec![false; facts.len()];
    let mut pending = 0;
    for block in order.clone() {
        is_pending[block] = true;
        pending += 1;
    }
    while pending > 0 {
        for block in order.clone() {
            if !is_pending[block] {
                continue;
            }
            is_pending[block] = false;
            pending -= 1;
            let mut outgoing = facts[block].clone();
            transfer(block, &mut outgoing);
            for &neighbour in &next[block] {
                let has_changed = facts[neighbour].join(&outgoing);
                if has_changed && !is_pending[neighbour] {
                    is_pending[neighbour] = true;
                    pending += 1;
                }
            }
        }
    }
    facts
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::flow::graph::tests::{BLOCKS, Block, any_edges};
    use crate::model::spans::tests::seeded;

    /// Whether some walk of at least one edge leads from a block that sets the fact to `to`, past none that clears it.
    fn arrives(
        edges: &IndexVec<Block, Neighbours<Block>>,
        sets: impl Fn(Block) -> bool,
        clears: &[bool],
        to: Block,
    ) -> bool {
        let mut seen = [false; BLOCKS];
        let mut pending: Vec<Block> = edges.indices().filter(|&block| sets(block)).collect();
        while let Some(block) = pending.pop() {
            for &next in &edges[block] {
                if !seen[next.index()] && !clears[next.index()] {
                    pending.push(next);
                }
                seen[next.index()] = true;
            }
        }
        seen[to.index()]
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_fact_holds_exactly_where_a_search_of_paths_finds_it(
            successors in any_edges(0),
            sets in any::<[bool; BLOCKS]>(),
            clears in any::<[bool; BLOCKS]>(),
        ) {
            let graph = Graph::new(successors);
            let transfer = |block: Block, fact: &mut u64| {
                *fact = u64::from(sets[block.index()] || *fact == 1 && !clears[block.index()]);
            };
            let (starts, ends) = (graph.forward([], transfer), graph.backward(transfer));
            let is_source = |block: Block| sets[block.index()] && graph.is_reachable(block);
            let sparse_ends = graph.backward_from(graph.successors.indices().filter(|&it| is_source(it)), |_| true, transfer);
            for &block in &graph.order {
                prop_assert_eq!(starts[block] == 1, arrives(&graph.successors, is_source, &clears, block));
                prop_assert_eq!(ends[block] == 1, arrives(&graph.predecessors, is_source, &clears, block));
                prop_assert_eq!(sparse_ends.get(&block).copied().unwrap_or(0), ends[block]);
            }
        }
    }
}
