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

    /// This share of `amount`, to the nearest whole number. 0/0 of anything is 0.
    #[inline]
    pub fn applied_to(self, amount: u64) -> u64 {
        if self.whole == 0 {
            0
        } else if self.whole == amount {
            self.part
        } else {
            let product = u128::from(amount) * u128::from(self.part);
            ((product + u128::from(self.whole / 2)) / u128::from(self.whole)) as u64
        }
    }

    /// The change from `old` in percentage points.
    pub fn points_since(self, old: Self) -> Option<f64> {
        Some(self.percent()? - old.percent()?)
    }
}

impl std::ops::AddAssign for Ratio {
    fn add_assign(&mut self, other: Self) {
        add(&mut self.part, other.part);
        add(&mut self.whole, other.whole);
    }
}

/// Sizes come from the input, which may be false, so sums must not overflow.
#[inline]
pub fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}
