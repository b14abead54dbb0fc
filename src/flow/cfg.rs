//! A control-flow graph with its dominators.

use std::ops::{Deref, Range};

use index_vec::{Idx, IndexVec, index_vec};

use super::{Graph, Neighbours};

#[derive(Clone)]
pub struct Cfg<B: Idx> {
    graph: Graph<B>,
    /// The entry is its own immediate dominator, and so is each unreachable block.
    immediate_dominator: IndexVec<B, B>,
    /// The preorder numbers of each block's subtree in the dominator tree.
    subtrees: IndexVec<B, Range<usize>>,
}

impl<B: Idx> Deref for Cfg<B> {
    type Target = Graph<B>;

    fn deref(&self) -> &Graph<B> {
        &self.graph
    }
}

/// For the tests that plant a fault in a graph.
#[cfg(test)]
impl<B: Idx> std::ops::DerefMut for Cfg<B> {
    fn deref_mut(&mut self) -> &mut Graph<B> {
        &mut self.graph
    }
}

impl<B: Idx> Cfg<B> {
    pub fn new(successors: IndexVec<B, Vec<B>>) -> Self {
        let immediate_dominator = successors.indices().collect();
        let subtrees = index_vec![0..0; successors.len()];
        let graph = Graph::new(successors.into_iter().map(Neighbours::from_vec).collect());
        let mut cfg = Self { graph, immediate_dominator, subtrees };
        cfg.find_dominators();
        cfg.number_subtrees();
        cfg
    }

    /// The iteration of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self) {
        let entry = self.graph.order[0];
        let mut changed = true;
        while changed {
            changed = false;
            for &block in &self.graph.order[1..] {
                // The predecessors are taken latest first, so that each walk up the tree carries on from where the
                // last one stopped.
                let known = self.predecessors[block].iter().rev().copied();
                // One that is still its own dominator has not been processed yet, unless it is the entry.
                let known = known.filter(|&from| from == entry || self.immediate_dominator[from] != from);
                let common = known.reduce(|a, b| self.common_dominator(a, b)).unwrap_or(entry);
                changed |= self.immediate_dominator[block] != common;
                self.immediate_dominator[block] = common;
            }
        }
    }

    fn number_subtrees(&mut self) {
        let mut sizes: IndexVec<B, usize> = index_vec![1; self.rank.len()];
        for &block in self.graph.order[1..].iter().rev() {
            let size = sizes[block];
            sizes[self.immediate_dominator[block]] += size;
        }
        // A block's range starts with only its own number. Each child takes its numbers from the end of that range,
        // which therefore grows to cover the whole subtree.
        self.subtrees[self.graph.order[0]] = 0..1;
        for &block in &self.graph.order[1..] {
            let parent = &mut self.subtrees[self.immediate_dominator[block]];
            let start = parent.end;
            parent.end += sizes[block];
            self.subtrees[block] = start..start + 1;
        }
    }

    /// Whether both are reachable, and every path to `b` goes through `a`.
    pub fn dominates(&self, a: B, b: B) -> bool {
        self.is_reachable(b) && self.subtrees[a].contains(&self.subtrees[b].start)
    }

    fn common_dominator(&self, mut a: B, mut b: B) -> B {
        while a != b {
            if self.rank[a] > self.rank[b] {
                a = self.immediate_dominator[a];
            } else {
                b = self.immediate_dominator[b];
            }
        }
        a
    }

    /// Each block's children in the dominator tree.
    pub fn dominator_tree(&self) -> IndexVec<B, Vec<B>> {
        let mut children: IndexVec<B, Vec<B>> = index_vec![Vec::new(); self.rank.len()];
        for &block in &self.order[1..] {
            children[self.immediate_dominator[block]].push(block);
        }
        children
    }

    /// Each block's dominance frontier: the joins at which its dominance ends.
    pub fn dominance_frontiers(&self) -> IndexVec<B, Vec<B>> {
        let mut frontiers: IndexVec<B, Vec<B>> = index_vec![Vec::new(); self.rank.len()];
        for &join in &self.order {
            for &from in &self.predecessors[join] {
                let mut block = from;
                while block != self.immediate_dominator[join] && frontiers[block].last() != Some(&join) {
                    frontiers[block].push(join);
                    block = self.immediate_dominator[block];
                }
            }
        }
        frontiers
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::flow::graph::tests::{Block, any_edges};
    use crate::model::spans::tests::seeded;

    fn is_reached_without(successors: &IndexVec<Block, Neighbours<Block>>, block: Block, removed: Block) -> bool {
        let kept =
            successors.iter_enumerated().map(|(from, to)| if from == removed { Neighbours::new() } else { to.clone() });
        block != removed && Graph::new(kept.collect()).is_reachable(block)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_block_dominates_those_that_cannot_be_reached_without_it(
            successors in any_edges(1),
        ) {
            let cfg = Cfg::new(successors.iter().map(|targets| targets.to_vec()).collect());
            let frontiers = cfg.dominance_frontiers();
            for (a, b) in cfg.order.iter().flat_map(|&a| cfg.order.iter().map(move |&b| (a, b))) {
                prop_assert_eq!(cfg.dominates(a, b), !is_reached_without(&successors, b, a));
                let ends_at_b = cfg.predecessors[b].iter().any(|&from| cfg.dominates(a, from)) && (a == b || !cfg.dominates(a, b));
                prop_assert_eq!(frontiers[a].contains(&b), ends_at_b);
            }
        }
    }
}
