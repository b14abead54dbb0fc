//! The join that both passes of instruction referencing make at the start of a block.
//!
//! On entry to a block, a location or a variable holds either the block's own PHI, which says "whatever the
//! predecessors bring", or one value that all of them bring. The PHI is the top of the lattice and is always true, so
//! every block starts with it, and the analysis is sound wherever it stops. A PHI is removed when the predecessors
//! agree, and never comes back: from then on the block follows its first predecessor, whose value changes only when
//! another PHI is removed. There are finitely many PHIs, so the iteration settles.
//!
//! This assumes that predecessors are in reverse postorder, so that the first is never a back edge.

/// The value on entry to a block, given what it was `so_far` and what each predecessor now brings.
///
/// A predecessor that brings the block's own `phi` has carried it round a loop unchanged, and agrees with anything.
pub fn join<V: Copy + Eq>(so_far: V, phi: V, first: V, mut others: impl Iterator<Item = V>) -> V {
    debug_assert!(first != phi, "the first predecessor is a back edge");
    let is_removed = so_far != phi || others.all(|other| other == first || other == phi);
    if is_removed { first } else { phi }
}

#[cfg(test)]
mod tests {
    use super::join;

    const PHI: char = 'φ';

    #[test]
    fn a_phi_goes_when_its_predecessors_agree() {
        assert_eq!(join(PHI, PHI, 'a', "".chars()), 'a');
        assert_eq!(join(PHI, PHI, 'a', "aa".chars()), 'a');
        assert_eq!(join(PHI, PHI, 'a', "ab".chars()), PHI);
    }

    #[test]
    fn a_loop_that_leaves_the_value_alone_needs_no_phi() {
        assert_eq!(join(PHI, PHI, 'a', "φ".chars()), 'a');
        assert_eq!(join(PHI, PHI, 'a', "φb".chars()), PHI);
    }

    #[test]
    fn a_phi_that_is_gone_follows_its_first_predecessor() {
        // The back edge still brings the old value, until the loop has been visited again.
        assert_eq!(join('a', PHI, 'b', "a".chars()), 'b');
    }
}
