//! Arithmetic on sets of addresses.
//!
//! A set is a slice of spans that are sorted, not empty, and neither touch nor overlap.

/// The half-open range `start..end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    pub const EVERYWHERE: Self = Self { start: 0, end: u64::MAX };

    pub fn sized(start: u64, size: u64) -> Self {
        Self { start, end: start.saturating_add(size) }
    }

    pub fn is_empty(self) -> bool {
        self.end <= self.start
    }

    pub fn length(self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    pub fn clipped_to(self, other: Self) -> Self {
        Self { start: self.start.max(other.start), end: self.end.min(other.end) }
    }
}

/// Makes a set of any spans. Empty and reversed ones add nothing.
#[inline]
pub fn normalize(spans: &mut Vec<Span>) {
    if spans.iter().all(|span| !span.is_empty()) && spans.is_sorted_by(|a, b| a.end < b.start) {
        return;
    }
    spans.retain(|span| !span.is_empty());
    spans.sort_unstable();
    spans.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        if joins {
            kept.end = kept.end.max(next.end);
        }
        joins
    });
}

pub fn length(set: &[Span]) -> u64 {
    set.iter().map(|span| span.length()).sum()
}

pub fn contains(set: &[Span], address: u64) -> bool {
    item_at(set, |&span| span, address).is_some()
}

/// The item whose span holds the address. The items' spans must be sorted and disjoint.
#[inline]
pub fn item_at<T>(items: &[T], span_of: impl Fn(&T) -> Span, address: u64) -> Option<&T> {
    let index = items.partition_point(|item| span_of(item).end <= address);
    items.get(index).filter(|item| span_of(item).start <= address)
}

/// The parts of `span` that lie in `set`.
#[inline]
pub fn within(set: &[Span], span: Span) -> impl Iterator<Item = Span> + '_ {
    let first = set.partition_point(|part| part.end <= span.start);
    set[first..].iter().map(move |part| part.clipped_to(span)).take_while(|part| !part.is_empty())
}

pub fn intersection<'a>(small: &'a [Span], large: &'a [Span]) -> impl Iterator<Item = Span> + 'a {
    small.iter().flat_map(|&span| within(large, span))
}

/// The parts of `span` that lie outside `set`.
pub fn outside(set: &[Span], span: Span) -> impl Iterator<Item = Span> + '_ {
    let mut start = span.start;
    // An empty part at the end yields what follows the last real one.
    let inside = within(set, span).chain([Span { start: span.end, end: span.end }]);
    let before_each = inside.map(move |part| {
        let before = Span { start, end: part.start };
        start = part.end;
        before
    });
    before_each.filter(|span| !span.is_empty())
}

#[cfg(test)]
pub mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    /// The same cases on every run.
    pub fn seeded() -> ProptestConfig {
        let rng_seed = proptest::test_runner::RngSeed::Fixed(5);
        ProptestConfig { rng_seed, cases: 1000, failure_persistence: None, ..ProptestConfig::default() }
    }

    /// Includes empty and reversed spans.
    pub fn any_span() -> impl Strategy<Value = Span> {
        (0..60u64, 0..60u64).prop_map(|(start, end)| Span { start, end })
    }

    pub fn addresses(spans: &[Span]) -> BTreeSet<u64> {
        spans.iter().flat_map(|span| span.start..span.end).collect()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn sets_agree_with_sets_of_single_addresses(
            mut a in prop::collection::vec(any_span(), 0..8),
            mut b in prop::collection::vec(any_span(), 0..8),
        ) {
            let (in_a, in_b) = (addresses(&a), addresses(&b));
            normalize(&mut a);
            normalize(&mut b);
            prop_assert!(a.windows(2).all(|pair| pair[0].end < pair[1].start));
            prop_assert_eq!(length(&a), in_a.len() as u64);
            prop_assert!((0..61).all(|address| contains(&a, address) == in_a.contains(&address)));
            let both: Vec<Span> = intersection(&a, &b).collect();
            prop_assert_eq!(length(&both), (&in_a & &in_b).len() as u64);
            prop_assert_eq!(addresses(&both), &in_a & &in_b);
            let only_a: Vec<Span> = a.iter().flat_map(|&span| outside(&b, span)).collect();
            prop_assert_eq!(addresses(&only_a), &in_a - &in_b);
        }
    }
}
