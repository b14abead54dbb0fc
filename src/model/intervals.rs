//! Finding which of many ranges overlap a given one, when the ranges may also overlap each other.

use std::ops::Range;

/// An interval tree that is built once. A query takes logarithmic time for each range that it finds.
///
/// The nodes are sorted by start. The middle node of any slice is the root of that slice, and its two halves are its
/// subtrees.
pub struct IntervalTree<K, V> {
    nodes: Vec<Node<K, V>>,
}

struct Node<K, V> {
    range: Range<K>,
    value: V,
    /// The highest end of any range in this node's subtree.
    subtree_end: K,
}

impl<K: Ord + Copy, V> FromIterator<(Range<K>, V)> for IntervalTree<K, V> {
    fn from_iter<I: IntoIterator<Item = (Range<K>, V)>>(ranges: I) -> Self {
        let mut nodes: Vec<_> =
            ranges.into_iter().map(|(range, value)| Node { subtree_end: range.end, range, value }).collect();
        nodes.sort_by_key(|node| node.range.start);
        fill_subtree_ends(&mut nodes);
        Self { nodes }
    }
}

impl<K: Ord + Copy, V> IntervalTree<K, V> {
    /// The ranges that overlap `wanted`, with their values, in order of their starts.
    pub fn overlapping(&self, wanted: &Range<K>) -> Vec<(&Range<K>, &V)> {
        let mut found = Vec::new();
        search(&self.nodes, wanted, &mut found);
        found
    }
}

/// Returns the highest end among these nodes.
fn fill_subtree_ends<K: Ord + Copy, V>(nodes: &mut [Node<K, V>]) -> Option<K> {
    let (left, rest) = nodes.split_at_mut(nodes.len() / 2);
    let (root, right) = rest.split_first_mut()?;
    for end in [fill_subtree_ends(left), fill_subtree_ends(right)].into_iter().flatten() {
        root.subtree_end = root.subtree_end.max(end);
    }
    Some(root.subtree_end)
}

fn search<'t, K: Ord + Copy, V>(nodes: &'t [Node<K, V>], wanted: &Range<K>, found: &mut Vec<(&'t Range<K>, &'t V)>) {
    let (left, rest) = nodes.split_at(nodes.len() / 2);
    let Some((root, right)) = rest.split_first() else { return };
    if root.subtree_end <= wanted.start {
        return;
    }
    search(left, wanted, found);
    if root.range.start < wanted.end {
        if wanted.start < root.range.end {
            found.push((&root.range, &root.value));
        }
        search(right, wanted, found);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::spans::tests::seeded;

    fn any_range() -> impl Strategy<Value = Range<u8>> {
        (0..40u8, 1..20u8).prop_map(|(start, length)| start..start + length)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_query_finds_the_ranges_that_share_a_number_with_it(
            ranges in prop::collection::vec(any_range(), 0..20),
            wanted in any_range(),
        ) {
            let tree: IntervalTree<u8, usize> = ranges.iter().cloned().zip(0..).collect();
            let mut found: Vec<usize> = tree.overlapping(&wanted).into_iter().map(|(_, &index)| index).collect();
            found.sort_unstable();
            let shares_a_number = |&index: &usize| wanted.clone().any(|number| ranges[index].contains(&number));
            prop_assert_eq!(found, Vec::from_iter((0..ranges.len()).filter(shares_a_number)));
        }
    }
}
