//! A variable's counts in each unit, packed.
//!
//! A large build has half a million shares, and most figures of each are zero. Unpacked, they would be a third of
//! its memory. A share is stored as its unit, a bit for each figure that is not zero, and those figures.

use smallvec::SmallVec;

use super::{Counts, Ledger, Ledgers};

const COUNTS: usize = 22;
const LEDGER: usize = 9;
/// The counts, whether there are ledgers, and those.
const FIGURES: usize = COUNTS + 1 + 2 * LEDGER;
type Figures = [u64; FIGURES];

/// Most variables have one share, which fits without an allocation.
type Packed = SmallVec<[u8; 16]>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shares(Packed);

#[derive(Clone, Copy)]
pub struct Share<'a> {
    /// An index into the build's units.
    pub unit: u32,
    figures: &'a [u8],
}

impl Shares {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, unit: u32, counts: &Counts) {
        let figures = figures_of(counts);
        let present = figures.iter().rev().fold(0u64, |bits, &figure| bits << 1 | u64::from(figure != 0));
        let mut packed = SmallVec::<[u8; 64]>::new();
        put(&present, &mut packed);
        figures.iter().filter(|&&figure| figure != 0).for_each(|figure| put(figure, &mut packed));
        put(&(unit, packed.len()), &mut self.0);
        self.0.extend_from_slice(&packed);
    }

    pub fn iter(&self) -> impl Iterator<Item = Share<'_>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (unit, figures) = (!rest.is_empty()).then(|| take(&mut rest))?;
            Some(Share { unit, figures })
        })
    }

    pub fn units(&self) -> impl Iterator<Item = u32> {
        self.iter().map(|share| share.unit)
    }

    pub fn unpacked(&self) -> Vec<(u32, Counts)> {
        self.iter().map(|share| (share.unit, share.counts())).collect()
    }

    /// Takes the shares of the others, as they come.
    pub fn gather<'o>(&mut self, others: impl Iterator<Item = &'o mut Self>) {
        others.for_each(|other| self.0.extend_from_slice(&std::mem::take(other).0));
        self.0.shrink_to_fit();
    }
}

impl FromIterator<(u32, Counts)> for Shares {
    fn from_iter<I: IntoIterator<Item = (u32, Counts)>>(unpacked: I) -> Self {
        let mut shares = Self::default();
        unpacked.into_iter().for_each(|(unit, counts)| shares.push(unit, &counts));
        shares
    }
}

impl Share<'_> {
    pub fn counts(self) -> Counts {
        let (mut rest, mut figures) = (self.figures, [0; FIGURES]);
        let mut present: u64 = take(&mut rest);
        while present != 0 {
            figures[present.trailing_zeros() as usize] = take(&mut rest);
            present &= present - 1;
        }
        counts_of(&figures)
    }
}

#[inline]
fn put<const N: usize>(value: &impl serde::Serialize, packed: &mut SmallVec<[u8; N]>) {
    let mut room = [0; 16];
    packed.extend_from_slice(postcard::to_slice(value, &mut room).expect("two numbers fit"));
}

#[inline]
fn take<'a, T: serde::Deserialize<'a>>(packed: &mut &'a [u8]) -> T {
    let value;
    (value, *packed) = postcard::take_from_bytes(packed).expect("only `push` writes shares");
    value
}

fn figures_of(Counts { omitted, scope_bytes, partial_bytes, by_kind, histogram, audit }: &Counts) -> Figures {
    let mut figures = [0; FIGURES];
    figures[..3].copy_from_slice(&[*scope_bytes, *omitted, *partial_bytes]);
    figures[3..10].copy_from_slice(by_kind);
    figures[10..COUNTS].copy_from_slice(&histogram.map(u64::from));
    if let Some(Ledgers { usable, backtrace }) = audit.as_deref() {
        figures[COUNTS] = 1;
        for (part, ledger) in figures[COUNTS + 1..].chunks_mut(LEDGER).zip([usable, backtrace]) {
            let Ledger { scope, claimed, taken_off, depends_on_caller } = *ledger;
            part[..3].copy_from_slice(&[scope, claimed, depends_on_caller]);
            part[3..].copy_from_slice(&taken_off);
        }
    }
    figures
}

fn counts_of(figures: &Figures) -> Counts {
    let ledger = |first: usize| Ledger {
        scope: figures[first],
        claimed: figures[first + 1],
        depends_on_caller: figures[first + 2],
        taken_off: std::array::from_fn(|cause| figures[first + 3 + cause]),
    };
    let ledgers = || Box::new(Ledgers { usable: ledger(COUNTS + 1), backtrace: ledger(COUNTS + 1 + LEDGER) });
    Counts {
        scope_bytes: figures[0],
        omitted: figures[1],
        partial_bytes: figures[2],
        by_kind: std::array::from_fn(|kind| figures[3 + kind]),
        histogram: std::array::from_fn(|bucket| figures[10 + bucket] as u32),
        audit: (figures[COUNTS] == 1).then(ledgers),
    }
}

#[cfg(test)]
mod tests {
    use proptest::array::{uniform3, uniform6, uniform7, uniform12};
    use proptest::prelude::*;

    use super::*;
    use crate::model::spans::tests::seeded;

    fn any_figure() -> impl Strategy<Value = u64> + Clone {
        prop_oneof![Just(0), 1..300u64, any::<u64>()]
    }

    fn any_ledger() -> impl Strategy<Value = Ledger> {
        (uniform3(any_figure()), uniform6(any_figure())).prop_map(|([scope, claimed, depends_on_caller], taken_off)| {
            Ledger { scope, claimed, taken_off, depends_on_caller }
        })
    }

    fn any_counts() -> impl Strategy<Value = Counts> {
        let ledgers = (any_ledger(), any_ledger()).prop_map(|(usable, backtrace)| Ledgers { usable, backtrace });
        let audit = prop::option::of(prop_oneof![Just(Ledgers::default()), ledgers].prop_map(Box::new));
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
        fn what_is_packed_comes_back(shares in prop::collection::vec((any::<u32>(), any_counts()), 0..4)) {
            prop_assert_eq!(Shares::from_iter(shares.clone()).unpacked(), shares);
        }
    }
}
