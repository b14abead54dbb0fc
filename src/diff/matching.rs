//! Pairing two lists by key, and by line where a key repeats.

use std::hash::{BuildHasher, Hash, Hasher};

use rustc_hash::{FxBuildHasher, FxHashMap};

/// Nearly every key has one item on each side.
type Indices = smallvec::SmallVec<[usize; 2]>;

pub type Pairs = smallvec::SmallVec<[Pair; 1]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    pub old: usize,
    pub new: usize,
    pub is_uncertain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Old,
    New,
}

impl Side {
    /// Whichever of the two belongs to this side.
    pub fn of<T>(self, old: T, new: T) -> T {
        match self {
            Self::Old => old,
            Self::New => new,
        }
    }
}

/// A key whose hash is worked out ahead, so that any thread can do it.
#[derive(PartialEq, Eq)]
pub struct Prehashed<K> {
    hash: u64,
    key: K,
}

impl<K: Hash> Prehashed<K> {
    pub fn new(key: K) -> Self {
        Self { hash: FxBuildHasher.hash_one(&key), key }
    }
}

impl<K> Hash for Prehashed<K> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write_u64(self.hash);
    }
}

/// Indices into two lists, as they move from unpaired to paired over rounds of ever looser keys.
pub struct Matching {
    pub pairs: Vec<Pair>,
    pub old: Vec<usize>,
    pub new: Vec<usize>,
}

impl Matching {
    pub fn new(old: usize, new: usize) -> Self {
        Self { pairs: Vec::new(), old: (0..old).collect(), new: (0..new).collect() }
    }

    /// Two lists of this length, paired position by position.
    pub fn in_order(length: usize) -> Self {
        let pairs = (0..length).map(|index| Pair { old: index, new: index, is_uncertain: false }).collect();
        Self { pairs, old: Vec::new(), new: Vec::new() }
    }

    /// Whether one side has nothing left to pair.
    pub fn is_exhausted(&self) -> bool {
        self.old.is_empty() || self.new.is_empty()
    }

    /// For each key that both sides have, lets `choose` make pairs of the unpaired indices with that key.
    pub fn round<K: Hash + Eq>(
        &mut self,
        key: impl Fn(Side, usize) -> Option<K>,
        choose: impl Fn(&[usize], &[usize]) -> Pairs,
    ) {
        if self.is_exhausted() {
            return;
        }
        // Groups are kept in the order of their first old index, so that the pairs come nearly sorted.
        let mut numbers: FxHashMap<K, usize> = FxHashMap::with_capacity_and_hasher(self.old.len(), FxBuildHasher);
        let mut groups: Vec<(Indices, Indices)> = Vec::with_capacity(self.old.len());
        for &index in &self.old {
            let Some(key) = key(Side::Old, index) else { continue };
            let number = *numbers.entry(key).or_insert(groups.len());
            if number == groups.len() {
                groups.push(Default::default());
            }
            groups[number].0.push(index);
        }
        for &index in &self.new {
            if let Some(&number) = key(Side::New, index).and_then(|key| numbers.get(&key)) {
                groups[number].1.push(index);
            }
        }
        let mut chosen = Vec::with_capacity(self.old.len());
        for (olds, news) in groups.iter().filter(|(_, news)| !news.is_empty()) {
            chosen.extend(choose(olds, news));
        }
        chosen.sort_by_key(|pair| pair.old);
        if chosen.len() == self.old.len() && chosen.len() == self.new.len() {
            self.old.clear();
            self.new.clear();
        } else {
            let mut taken: Vec<usize> = chosen.iter().map(|pair| pair.new).collect();
            taken.sort_unstable();
            self.new.retain(|index| taken.binary_search(index).is_err());
            self.old.retain(|index| chosen.binary_search_by_key(index, |pair| pair.old).is_err());
        }
        self.pairs.append(&mut chosen);
    }
}

/// The pair, if each side has just one.
pub fn if_alone(old: &[usize], new: &[usize], is_uncertain: bool) -> Pairs {
    match (old, new) {
        (&[old], &[new]) => Pairs::from([Pair { old, new, is_uncertain }]),
        _ => Pairs::new(),
    }
}

/// Pairs items that have the same name. If both sides have equally many, they pair in the order of their lines.
/// Otherwise those on the same line pair for certain, and the rest pair in order as a guess.
pub fn by_line(old: &[usize], new: &[usize], line: impl Fn(Side, usize) -> i64) -> Pairs {
    if old.len() == 1 && new.len() == 1 {
        return if_alone(old, new, false);
    }
    let (mut old, mut new) = (old.to_vec(), new.to_vec());
    old.sort_by_key(|&index| line(Side::Old, index));
    new.sort_by_key(|&index| line(Side::New, index));
    let (mut exact, mut old_left, mut new_left) = (Pairs::new(), Vec::new(), Vec::new());
    let mut candidates = new.iter().copied().peekable();
    for &index in &old {
        let wanted = line(Side::Old, index);
        while let Some(earlier) = candidates.next_if(|&it| line(Side::New, it) < wanted) {
            new_left.push(earlier);
        }
        match candidates.next_if(|&it| line(Side::New, it) == wanted) {
            Some(found) => exact.push(Pair { old: index, new: found, is_uncertain: false }),
            None => old_left.push(index),
        }
    }
    new_left.extend(candidates);
    let in_order = |old: Vec<usize>, new: Vec<usize>, is_uncertain| {
        old.into_iter().zip(new).map(move |(old, new)| Pair { old, new, is_uncertain })
    };
    if old.len() == new.len() && !old_left.is_empty() {
        return in_order(old, new, false).collect();
    }
    exact.extend(in_order(old_left, new_left, true));
    exact
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(old: &[i64], new: &[i64]) -> Vec<(i64, i64, bool)> {
        let indices = |lines: &[i64]| (0..lines.len()).collect::<Vec<_>>();
        let found = by_line(
            &indices(old),
            &indices(new),
            |side, index| if side == Side::Old { old[index] } else { new[index] },
        );
        found.iter().map(|pair| (old[pair.old], new[pair.new], pair.is_uncertain)).collect()
    }

    #[test]
    fn lines_decide_when_they_pair_the_smaller_side() {
        assert_eq!(pairs(&[2, 5, 9], &[5, 9]), [(5, 5, false), (9, 9, false)]);
    }

    #[test]
    fn order_decides_when_an_edit_moved_one_onto_the_line_of_another() {
        assert_eq!(pairs(&[2, 5], &[5, 8]), [(2, 5, false), (5, 8, false)]);
    }

    #[test]
    fn anything_else_is_uncertain() {
        assert_eq!(pairs(&[2, 5, 9], &[2, 7]), [(2, 2, false), (5, 7, true)]);
    }
}
