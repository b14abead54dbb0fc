//! The one way in which rows are summed by unit, file, function and so on, for every command.
//!
//! Each level partitions the members of the group above it, so the rows of a level add up to their parent.

use rayon::prelude::*;

use super::groups::{By, Key, Sort};

/// Fewer groups are not worth handing to another thread.
const GROUPS_PER_JOB: usize = 64;

pub struct Group<S> {
    pub sum: S,
    /// The groups of the next level.
    pub children: Vec<Self>,
}

/// What one command's rows are made of.
pub trait RollUp<'a>: Sync {
    /// The smallest thing that is counted, such as the instances of one variable in one unit.
    type Member: Send + Sync;
    type Sum: Send + Sync;
    type Rank: Ord + Send;

    /// Equal for the members of one group at this level.
    fn key_of_member(&self, member: &Self::Member, by: By) -> Key<'a>;

    /// The key that the group's members share.
    fn key_of_sum(&self, sum: &Self::Sum, by: By) -> Key<'a>;

    /// None if the group gets no row.
    fn sum(&self, members: &[Self::Member]) -> Option<Self::Sum>;

    /// The group with the least rank comes first. It is not asked for `Sort::Name`.
    fn rank(&self, sum: &Self::Sum, sort: Sort) -> Self::Rank;

    /// Splits the members into the groups of a level. Groups of equal rank stay in this order.
    fn partition<'m>(&self, members: &'m mut [Self::Member], by: By) -> Vec<&'m mut [Self::Member]> {
        self.partition_by_key(members, by)
    }

    fn partition_by_key<'m>(&self, members: &'m mut [Self::Member], by: By) -> Vec<&'m mut [Self::Member]> {
        let key = |member: &Self::Member| self.key_of_member(member, by);
        members.par_sort_by_cached_key(key);
        members.chunk_by_mut(|a, b| key(a) == key(b)).collect()
    }

    /// The groups of the first level, in order, each with those of the deeper levels.
    fn roll_up(&self, members: &mut [Self::Member], levels: &[By], sort: Sort) -> Vec<Group<Self::Sum>> {
        let Some((&by, deeper)) = levels.split_first() else { return Vec::new() };
        let group = |members: &mut [Self::Member]| {
            let sum = self.sum(members)?;
            Some(Group { sum, children: self.roll_up(members, deeper, sort) })
        };
        // The empty groups are dropped in a second step. With exactly one result for each part, rayon writes straight
        // into the final vector, where a parallel filter would make pieces that have to be joined.
        let parts = self.partition(members, by).into_par_iter().with_min_len(GROUPS_PER_JOB);
        let groups: Vec<Option<Group<Self::Sum>>> = parts.map(group).collect();
        #[allow(clippy::filter_map_identity, reason = "unlike `flatten`, it reuses the allocation")]
        let mut groups: Vec<Group<Self::Sum>> = groups.into_iter().filter_map(|group| group).collect();
        match sort {
            Sort::Name => groups.par_sort_by_cached_key(|group| self.key_of_sum(&group.sum, by)),
            _ => groups.par_sort_by_cached_key(|group| self.rank(&group.sum, sort)),
        }
        groups
    }
}

/// The groups of the innermost level, in order.
pub fn leaves<S>(groups: &[Group<S>]) -> Vec<&S> {
    fn collect<'g, S>(groups: &'g [Group<S>], leaves: &mut Vec<&'g S>) {
        for group in groups {
            if group.children.is_empty() {
                leaves.push(&group.sum);
            } else {
                collect(&group.children, leaves);
            }
        }
    }
    let mut leaves = Vec::with_capacity(groups.len());
    collect(groups, &mut leaves);
    leaves
}
