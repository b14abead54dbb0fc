//! Successors, predecessors and block order of a control-flow graph whose entry is block 0.

use index_vec::{Idx, IndexVec, index_vec};
use smallvec::SmallVec;

/// The successors or the predecessors of one block. Most blocks have so few that these need no allocation.
pub type Neighbours<B> = SmallVec<[B; 4]>;

const UNREACHED: usize = usize::MAX;

/// `B` is the caller's own type of block, so that the blocks of two graphs cannot be confused.
#[derive(Clone)]
pub struct Graph<B: Idx> {
    /// Each block's successors, without repeats.
    pub successors: IndexVec<B, Neighbours<B>>,
    /// Each block's reachable predecessors, without repeats and in reverse postorder.
    pub predecessors: IndexVec<B, Neighbours<B>>,
    /// The reachable blocks, in reverse postorder.
    pub order: Vec<B>,
    /// Each block's place in `order`.
    pub rank: IndexVec<B, usize>,
}

impl<B: Idx> Graph<B> {
    pub fn new(mut successors: IndexVec<B, Neighbours<B>>) -> Self {
        let count = successors.len();
        let mut last_seen_from: IndexVec<B, Option<B>> = index_vec![None; count];
        for (block, targets) in successors.iter_mut_enumerated() {
            targets.retain(|&mut target| {
                let is_repeat = last_seen_from[target] == Some(block);
                last_seen_from[target] = Some(block);
                !is_repeat
            });
        }
        let order = reverse_postorder(&successors);
        let mut rank: IndexVec<B, usize> = index_vec![UNREACHED; count];
        let mut predecessors: IndexVec<B, Neighbours<B>> = index_vec![Neighbours::new(); count];
        for (place, &block) in order.iter().enumerate() {
            rank[block] = place;
            for &target in &successors[block] {
                predecessors[target].push(block);
            }
        }
        Self { successors, predecessors, order, rank }
    }

    pub fn is_reachable(&self, block: B) -> bool {
        self.rank[block] != UNREACHED
    }
}

fn reverse_postorder<B: Idx>(successors: &IndexVec<B, Neighbours<B>>) -> Vec<B> {
    let entry = B::from_usize(0);
    let mut seen: IndexVec<B, bool> = index_vec![false; successors.len()];
    seen[entry] = true;
    let (mut order, mut stack) = (Vec::new(), vec![(entry, successors[entry].iter().rev())]);
    while let Some((block, targets)) = stack.last_mut() {
        match targets.find(|&&target| !seen[target]) {
            Some(&target) => {
                seen[target] = true;
                stack.push((target, successors[target].iter().rev()));
            }
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;

    pub const BLOCKS: usize = 8;

    index_vec::define_index_type! { pub struct Block = u8; }

    /// The successors of each block, none of which is below `least_target`.
    pub fn any_edges(least_target: usize) -> impl Strategy<Value = IndexVec<Block, Neighbours<Block>>> {
        let targets =
            prop::collection::vec((least_target..BLOCKS).prop_map(Block::new), 0..3).prop_map(Neighbours::from_vec);
        prop::collection::vec(targets, BLOCKS).prop_map(IndexVec::from)
    }
}
