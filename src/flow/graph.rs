//! Successors, predecessors and block order of a control-flow graph whose entry is block 0.

/// A block's place in its function.
pub type BlockId = usize;

pub(super) const UNREACHED: usize = usize::MAX;

#[derive(Clone)]
pub struct Graph {
    /// Without repeats.
    pub successors: Vec<Vec<BlockId>>,
    /// The reachable ones, without repeats, in reverse postorder.
    pub predecessors: Vec<Vec<BlockId>>,
    /// The reachable blocks, in reverse postorder.
    pub order: Vec<BlockId>,
    /// Each block's place in `order`.
    pub rank: Vec<usize>,
}

impl Graph {
    pub fn new(mut successors: Vec<Vec<BlockId>>) -> Self {
        let count = successors.len();
        let mut last_seen_from = vec![UNREACHED; count];
        for (block, targets) in successors.iter_mut().enumerate() {
            targets.retain(|&target| std::mem::replace(&mut last_seen_from[target], block) != block);
        }
        let order = reverse_postorder(&successors);
        let mut rank = vec![UNREACHED; count];
        let mut predecessors = vec![Vec::new(); count];
        for (place, &block) in order.iter().enumerate() {
            rank[block] = place;
            successors[block].iter().for_each(|&target| predecessors[target].push(block));
        }
        Self { successors, predecessors, order, rank }
    }

    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.rank[block] != UNREACHED
    }
}

fn reverse_postorder(successors: &[Vec<BlockId>]) -> Vec<BlockId> {
    let mut seen = vec![false; successors.len()];
    seen[0] = true;
    let (mut order, mut stack) = (Vec::new(), vec![(0, successors[0].iter().rev())]);
    while let Some((block, targets)) = stack.last_mut() {
        match targets.find(|&&target| !std::mem::replace(&mut seen[target], true)) {
            Some(&target) => stack.push((target, successors[target].iter().rev())),
            None => {
                order.push(*block);
                stack.pop();
            }
        }
    }
    order.reverse();
    order
}
