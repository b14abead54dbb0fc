//! The strongly connected components of a graph, which turn questions about paths into questions about a DAG.

use index_vec::{Idx, IndexVec, index_vec};

use super::Graph;

/// The components of the reachable blocks, numbered so that no edge leads to a lower number.
pub struct Components<B: Idx> {
    /// Each block's component, or None if the block is unreachable.
    pub of_block: IndexVec<B, Option<usize>>,
    pub all: Vec<Component>,
}

#[derive(Default)]
pub struct Component {
    /// The other components that have an edge to this one.
    pub predecessors: smallvec::SmallVec<[usize; 2]>,
    /// Whether it is a loop, in which each block can run after every other and after itself.
    pub is_loop: bool,
}

impl<B: Idx> Components<B> {
    /// Kosaraju's algorithm. Its first pass is the reverse postorder that the graph already has.
    pub fn of(graph: &Graph<B>) -> Self {
        let mut of_block: IndexVec<B, Option<usize>> = index_vec![None; graph.rank.len()];
        let (mut all, mut pending) = (Vec::new(), Vec::new());
        for &root in &graph.order {
            if of_block[root].is_some() {
                continue;
            }
            let (number, mut component) = (all.len(), Component::default());
            of_block[root] = Some(number);
            pending.push(root);
            while let Some(block) = pending.pop() {
                for &predecessor in &graph.predecessors[block] {
                    match of_block[predecessor] {
                        None => {
                            of_block[predecessor] = Some(number);
                            pending.push(predecessor);
                        }
                        Some(other) if other == number => component.is_loop = true,
                        Some(other) => component.predecessors.push(other),
                    }
                }
            }
            all.push(component);
        }
        Self { of_block, all }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::flow::graph::tests::{Block, any_edges};
    use crate::model::spans::tests::seeded;

    /// Whether a path of at least one edge leads from one block to the other.
    fn leads_to(graph: &Graph<Block>, from: Block, to: Block) -> bool {
        let facts = graph.forward([], |block, fact: &mut u64| *fact |= u64::from(block == from));
        facts[to] == 1
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn blocks_share_a_loop_if_each_leads_to_the_other_and_paths_never_lead_back(successors in any_edges(0)) {
            let graph = Graph::new(successors);
            let components = Components::of(&graph);
            for &a in &graph.order {
                for &b in &graph.order {
                    let (of_a, of_b) = (components.of_block[a].unwrap(), components.of_block[b].unwrap());
                    let share_a_loop = of_a == of_b && components.all[of_a].is_loop;
                    prop_assert_eq!(share_a_loop, leads_to(&graph, a, b) && leads_to(&graph, b, a));
                    prop_assert!(of_a <= of_b || !leads_to(&graph, a, b));
                }
            }
        }
    }
}
