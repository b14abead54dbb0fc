//! Which of some holders, such as registers and variables, are known to have the same value, give or take a constant.
//!
//! Values have no names of their own. A holder belongs to a *class*, and its value is that of the class plus an
//! offset. At a join, two holders stay in one class only if they are the same distance apart on both edges.

use rustc_hash::FxHashMap;

use super::Facts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    class: u32,
    offset: i64,
}

impl Value {
    pub fn plus(self, addend: i64) -> Self {
        Self { offset: self.offset.wrapping_add(addend), ..self }
    }
}

/// The default is what holds where no path has arrived.
#[derive(Clone, Debug)]
pub struct Equalities<H> {
    is_reached: bool,
    /// Sorted by holder. One that is not listed is equal to no other.
    members: Vec<(H, Value)>,
    next_class: u32,
}

impl<H> Default for Equalities<H> {
    fn default() -> Self {
        Self { is_reached: false, members: Vec::new(), next_class: 0 }
    }
}

impl<H: Copy + Ord> Equalities<H> {
    /// What holds where a path starts: no two holders are known to be equal.
    pub fn at_start() -> Self {
        Self { is_reached: true, ..Self::default() }
    }

    pub fn is_reached(&self) -> bool {
        self.is_reached
    }

    fn position(&self, holder: H) -> Result<usize, usize> {
        self.members.binary_search_by_key(&holder, |&(member, _)| member)
    }

    fn get(&self, holder: H) -> Option<Value> {
        Some(self.members[self.position(holder).ok()?].1)
    }

    /// Gives the holder a class of its own if it has none.
    pub fn value_of(&mut self, holder: H) -> Value {
        self.get(holder).unwrap_or_else(|| {
            let value = Value { class: self.next_class, offset: 0 };
            self.next_class += 1;
            self.set(holder, value);
            value
        })
    }

    pub fn set(&mut self, holder: H, value: Value) {
        match self.position(holder) {
            Ok(index) => self.members[index].1 = value,
            Err(index) => self.members.insert(index, (holder, value)),
        }
    }

    pub fn forget(&mut self, is_forgotten: impl Fn(H) -> bool) {
        self.members.retain(|&(holder, _)| !is_forgotten(holder));
    }

    /// In order.
    pub fn holders(&self) -> impl DoubleEndedIterator<Item = H> {
        self.members.iter().map(|&(holder, _)| holder)
    }

    /// Each other holder in this one's class, with the constant to add to it to get this one's value.
    pub fn equals_of(&self, holder: H) -> impl Iterator<Item = (H, i64)> {
        let own = self.get(holder);
        self.members.iter().filter_map(move |&(other, value)| {
            let own = own?;
            if other == holder || value.class != own.class {
                return None;
            }
            Some((other, own.offset.wrapping_sub(value.offset)))
        })
    }

    /// The number of independent equations that are known. A join can only lower it.
    fn rank(&self) -> usize {
        let mut classes: Vec<u32> = self.members.iter().map(|(_, value)| value.class).collect();
        classes.sort_unstable();
        classes.dedup();
        self.members.len() - classes.len()
    }
}

impl<H: Copy + Ord> Facts for Equalities<H> {
    fn join(&mut self, other: &Self) -> bool {
        if !other.is_reached {
            return false;
        }
        let (was_reached, rank_before) = (self.is_reached, self.rank());
        if !was_reached {
            self.clone_from(other);
        }
        // Two holders share a new class if they share a class on each edge, and their offsets differ between the
        // edges by the same amount. `sizes` counts the members of each new class.
        let mut classes: FxHashMap<(u32, u32, i64), u32> = FxHashMap::default();
        let mut sizes: Vec<u32> = Vec::new();
        self.members.retain_mut(|(holder, here)| {
            let Some(there) = other.get(*holder) else { return false };
            let on_both_edges = (here.class, there.class, here.offset.wrapping_sub(there.offset));
            here.class = *classes.entry(on_both_edges).or_insert_with(|| {
                sizes.push(0);
                sizes.len() as u32 - 1
            });
            sizes[here.class as usize] += 1;
            true
        });
        // A holder that is alone in its class equals no other, so it need not be listed.
        self.members.retain(|(_, value)| sizes[value.class as usize] > 1);
        self.next_class = sizes.len() as u32;
        !was_reached || self.rank() < rank_before
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::spans::tests::seeded;

    const HOLDERS: u8 = 5;

    /// Each step is `to = from + addend`.
    fn after(steps: &[(u8, u8, i64)]) -> Equalities<u8> {
        let mut known = Equalities::at_start();
        for &(to, from, addend) in steps {
            let value = known.value_of(from).plus(addend);
            known.set(to, value);
        }
        known
    }

    /// `a - b` if it is the same whatever the holders started with, found by running the steps on distant numbers.
    fn distance(steps: &[(u8, u8, i64)], a: u8, b: u8) -> Option<i64> {
        let mut numbers: Vec<i64> = (0..HOLDERS).map(|holder| 1000 * i64::from(holder)).collect();
        for &(to, from, addend) in steps {
            numbers[usize::from(to)] = numbers[usize::from(from)] + addend;
        }
        Some(numbers[usize::from(a)] - numbers[usize::from(b)]).filter(|distance| distance.abs() < 100)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_join_knows_exactly_what_holds_on_both_paths(
            paths in prop::array::uniform2(prop::collection::vec((0..HOLDERS, 0..HOLDERS, 0..2i64), 0..8)),
        ) {
            let mut joined = Equalities::default();
            joined.join(&after(&paths[0]));
            joined.join(&after(&paths[1]));
            prop_assert!(!joined.join(&after(&paths[0])));
            for (a, b) in (0..HOLDERS).flat_map(|a| (0..a).map(move |b| (a, b))) {
                let expected = distance(&paths[0], a, b).filter(|&first| distance(&paths[1], a, b) == Some(first));
                let known = joined.equals_of(a).find(|&(other, _)| other == b).map(|(_, distance)| distance);
                prop_assert_eq!(known, expected);
            }
        }
    }
}
