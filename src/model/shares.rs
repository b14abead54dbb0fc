//! A variable's counts in each unit that has instances of it.
//!
//! A large build has half a million of these, and [`Counts`] is wide enough for a whole program. Nearly all
//! variables fit in a quarter of the room, so they are stored narrow.

use smallvec::SmallVec;

use super::Counts;

/// [`Counts`] in less memory. The narrow form is used whenever it fits, so equal counts are packed alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PackedCounts(Form);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Form {
    Narrow { omitted: u8, scope_bytes: u16, partial_bytes: u16, by_kind: [u16; 7], histogram: [u8; 12] },
    Wide(Box<Counts>),
}

impl PackedCounts {
    #[inline]
    pub fn new(counts: &Counts) -> Self {
        let Counts { omitted, scope_bytes, partial_bytes, by_kind, histogram, audit } = counts;
        // The figures are combined by bitwise or. If any is too wide for its narrow field, so is the result.
        let byte_bits = by_kind.iter().fold(scope_bytes | partial_bytes, |bits, bytes| bits | bytes);
        let instance_bits = histogram.iter().fold(*omitted, |bits, &instances| bits | u64::from(instances));
        if audit.is_some() || byte_bits > u16::MAX.into() || instance_bits > u8::MAX.into() {
            return Self(Form::Wide(Box::new(counts.clone())));
        }
        Self(Form::Narrow {
            omitted: *omitted as u8,
            scope_bytes: *scope_bytes as u16,
            partial_bytes: *partial_bytes as u16,
            by_kind: by_kind.map(|bytes| bytes as u16),
            histogram: histogram.map(|instances| instances as u8),
        })
    }

    #[inline]
    pub fn unpack(&self) -> Counts {
        match self.0 {
            Form::Narrow { omitted, scope_bytes, partial_bytes, by_kind, histogram } => Counts {
                omitted: omitted.into(),
                scope_bytes: scope_bytes.into(),
                partial_bytes: partial_bytes.into(),
                by_kind: by_kind.map(u64::from),
                histogram: histogram.map(u32::from),
                audit: None,
            },
            Form::Wide(ref counts) => Counts::clone(counts),
        }
    }

    #[inline]
    fn add(&mut self, more: &Counts) {
        if let Form::Wide(counts) = &mut self.0 {
            **counts += more;
            return;
        }
        let mut sum = self.unpack();
        sum += more;
        *self = Self::new(&sum);
    }
}

/// The instances of a variable in one unit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    /// An index into the build's units.
    pub unit: u32,
    counts: PackedCounts,
}

impl Share {
    #[inline]
    pub fn counts(&self) -> Counts {
        self.counts.unpack()
    }
}

/// In order of their units. Most variables have one share, which takes no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shares(SmallVec<[Share; 1]>);

impl Shares {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_slice(&self) -> &[Share] {
        &self.0
    }

    pub fn iter(&self) -> impl Iterator<Item = &Share> {
        self.0.iter()
    }

    pub fn units(&self) -> impl Iterator<Item = u32> {
        self.iter().map(|share| share.unit)
    }

    pub fn unpacked(&self) -> Vec<(u32, Counts)> {
        self.iter().map(|share| (share.unit, share.counts())).collect()
    }

    #[inline]
    pub fn total(&self) -> Counts {
        let Some((first, others)) = self.0.split_first() else { return Counts::default() };
        let mut total = first.counts();
        for share in others {
            total += &share.counts();
        }
        total
    }

    #[inline]
    pub fn add(&mut self, unit: u32, counts: &Counts) {
        match self.0.binary_search_by_key(&unit, |share| share.unit) {
            Ok(index) => self.0[index].counts.add(counts),
            Err(index) => self.0.insert(index, Share { unit, counts: PackedCounts::new(counts) }),
        }
    }

    pub fn absorb(&mut self, other: Self) {
        for share in other.0 {
            // Units are merged in order, so nearly every share goes at the end.
            if self.0.last().is_none_or(|last| last.unit < share.unit) {
                self.0.push(share);
            } else {
                self.add(share.unit, &share.counts());
            }
        }
    }

    /// For a build whose units come after `first_unit` others in a merge.
    pub fn renumber_from(&mut self, first_unit: u32) {
        for share in &mut self.0 {
            share.unit += first_unit;
        }
    }
}

impl FromIterator<(u32, Counts)> for Shares {
    fn from_iter<I: IntoIterator<Item = (u32, Counts)>>(unpacked: I) -> Self {
        let mut shares = Self::default();
        for (unit, counts) in unpacked {
            shares.add(unit, &counts);
        }
        shares
    }
}

#[cfg(test)]
mod tests {
    use proptest::array::{uniform3, uniform7, uniform12};
    use proptest::prelude::*;

    use super::*;
    use crate::model::spans::tests::seeded;

    /// Mostly small, so that both forms come up, and otherwise around the limits of the narrow one.
    fn any_figure() -> impl Strategy<Value = u64> + Clone {
        prop_oneof![40 => 0..200u64, 1 => 250..260u64, 1 => 65_530..65_540u64, 1 => any::<u64>()]
    }

    fn any_counts() -> impl Strategy<Value = Counts> {
        let audit = prop::option::weighted(0.1, Just(Box::default()));
        let histogram = uniform12(any_figure().prop_map(|figure| figure as u32));
        (uniform3(any_figure()), uniform7(any_figure()), histogram, audit).prop_map(
            |([omitted, scope_bytes, partial_bytes], by_kind, histogram, audit)| Counts {
                omitted,
                scope_bytes,
                partial_bytes,
                by_kind,
                histogram,
                audit,
            },
        )
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn shares_add_up_by_unit_as_wide_counts_do(parts in prop::collection::vec((0..3u32, any_counts()), 0..5)) {
            let mut expected = std::collections::BTreeMap::<u32, Counts>::new();
            for (unit, counts) in &parts {
                *expected.entry(*unit).or_default() += counts;
            }
            prop_assert_eq!(Shares::from_iter(parts).unpacked(), Vec::from_iter(expected));
        }
    }
}
