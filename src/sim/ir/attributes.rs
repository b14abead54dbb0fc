//! The function attributes that decide whether an unused call can be deleted.

/// Promises about a call. The default promises nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effects {
    pub never_writes: bool,
    pub will_return: bool,
    pub never_unwinds: bool,
}

impl Effects {
    pub fn union(self, other: Self) -> Self {
        Self {
            never_writes: self.never_writes || other.never_writes,
            will_return: self.will_return || other.will_return,
            never_unwinds: self.never_unwinds || other.never_unwinds,
        }
    }

    pub fn only_computes_a_result(self) -> bool {
        self.never_writes && self.will_return && self.never_unwinds
    }
}

/// Attributes written in place, and the `#N` group that holds the rest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    pub effects: Effects,
    pub group: Option<u32>,
}
