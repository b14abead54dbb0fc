//! A control-flow graph with its dominators.

use std::ops::{Deref, Range};

use super::graph::UNREACHED;
use super::{BlockId, Graph};

#[derive(Clone)]
pub struct Cfg {
    graph: Graph,
    /// The entry is its own.
    immediate_dominator: Vec<BlockId>,
    /// The preorder numbers of each block's subtree in the dominator tree.
    subtrees: Vec<Range<usize>>,
}

impl Deref for Cfg {
    type Target = Graph;

    fn deref(&self) -> &Graph {
        &self.graph
    }
}

/// For tests that plant a fault. The dominators do not follow.
#[cfg(test)]
impl std::ops::DerefMut for Cfg {
    fn deref_mut(&mut self) -> &mut Graph {
        &mut self.graph
    }
}

impl Cfg {
    pub fn new(successors: Vec<Vec<BlockId>>) -> Self {
        let count = successors.len();
        let (graph, immediate_dominator) = (Graph::new(successors), vec![UNREACHED; count]);
        let mut cfg = Self { graph, immediate_dominator, subtrees: vec![0..0; count] };
        cfg.find_dominators();
        cfg.number_subtrees();
        cfg
    }

    /// The iteration of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self) {
        self.immediate_dominator[0] = 0;
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &self.graph.order[1..] {
                // Latest first, so that each walk up the tree carries on from the last.
                let known = self.predecessors[block].iter().rev().copied();
                let known = known.filter(|&from| self.immediate_dominator[from] != UNREACHED);
                let common = known.reduce(|a, b| self.common_dominator(a, b)).unwrap_or(0);
                changed |= std::mem::replace(&mut self.immediate_dominator[block], common) != common;
            }
        }
    }

    fn number_subtrees(&mut self) {
        let mut sizes = vec![1; self.rank.len()];
        for &block in self.graph.order[1..].iter().rev() {
            sizes[self.immediate_dominator[block]] += sizes[block];
        }
        // Each subtree grows to its size as its children take their numbers from it.
        self.subtrees[0] = 0..1;
        for &block in &self.graph.order[1..] {
            let parent = &mut self.subtrees[self.immediate_dominator[block]];
            let start = parent.end;
            parent.end += sizes[block];
            self.subtrees[block] = start..start + 1;
        }
    }

    /// Whether both are reachable, and every path to `b` goes through `a`.
    pub fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        self.is_reachable(b) && self.subtrees[a].contains(&self.subtrees[b].start)
    }

    fn common_dominator(&self, mut a: BlockId, mut b: BlockId) -> BlockId {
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
    pub fn dominator_tree(&self) -> Vec<Vec<BlockId>> {
        let mut children = vec![Vec::new(); self.rank.len()];
        for &block in &self.graph.order[1..] {
            children[self.immediate_dominator[block]].push(block);
        }
        children
    }

    /// For each block, the joins at which its dominance ends.
    pub fn dominance_frontiers(&self) -> Vec<Vec<BlockId>> {
        let mut frontiers = vec![Vec::new(); self.rank.len()];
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
