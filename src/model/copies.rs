//! The copies of a line, which inlining and cloning make, and those of them that lack a variable.

use std::sync::Arc;

use super::Ratio;

/// How much a measurement records about copies. No figure of a diff depends on them, so it can skip the cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum CopyDetail {
    Skipped,
    /// [`Copies`] for each line of each variable, which snapshots store.
    #[default]
    Counted,
    /// Also each [`MissingCopy`], which only listings show.
    Named,
}

/// How many copies of a function have a line in a variable's scope. The default, zero, means "not measured".
///
/// A build has millions of these, so the counts are narrow. A count that reaches its limit is not measured either.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Copies {
    pub all: u16,
    pub lacking: u16,
}

impl Copies {
    #[inline]
    pub fn one(is_available: bool) -> Self {
        Self { all: 1, lacking: u16::from(!is_available) }
    }

    #[inline]
    pub fn plus(self, other: Self) -> Self {
        if self.all == 0 || other.all == 0 {
            return Self::default();
        }
        Self { all: self.all.saturating_add(other.all), lacking: self.lacking.saturating_add(other.lacking) }
    }

    /// The share of the copies that have the variable, if that was measured.
    pub fn available(self) -> Option<Ratio> {
        if self.all == 0 || self.all == u16::MAX {
            return None;
        }
        let available = self.all.checked_sub(self.lacking)?;
        Some(Ratio::new(available.into(), self.all.into()))
    }
}

/// One copy of a line at which a variable is not available.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MissingCopy {
    pub line: u32,
    /// Whether the line is a statement in this copy.
    pub is_statement: bool,
    /// The name of the function whose machine code holds the copy.
    pub containing_function: Arc<str>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sum_is_not_measured_if_a_part_is_not_or_it_overflows() {
        let two = Copies::one(true).plus(Copies::one(false));
        assert_eq!(two.available(), Some(Ratio::new(1, 2)));
        assert_eq!(two.plus(Copies::default()).plus(two).available(), None);
        assert_eq!(two.plus(Copies { all: u16::MAX - 1, lacking: 0 }).available(), None);
    }
}
