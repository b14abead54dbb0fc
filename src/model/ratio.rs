//! Arithmetic on counts: a share that remembers its denominator, so that 0/0 stays "not applicable", and a safe sum.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ratio {
    pub part: u64,
    pub whole: u64,
}

impl Ratio {
    pub fn new(part: u64, whole: u64) -> Self {
        Self { part, whole }
    }

    pub fn percent(self) -> Option<f64> {
        (self.whole > 0).then(|| 100.0 * self.part as f64 / self.whole as f64)
    }

    /// The change from `old` in percentage points.
    pub fn points_since(self, old: Self) -> Option<f64> {
        Some(self.percent()? - old.percent()?)
    }
}

/// Sizes come from the input, which may be false, so sums must not overflow.
#[inline]
pub fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}
