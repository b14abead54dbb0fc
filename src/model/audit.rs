//! What an audit takes off the coverage that the debug info claims, and why.

use std::ops::AddAssign;
use std::sync::Arc;

use super::{Ratio, add};

/// Why a location is not usable. Where several apply to a byte, it is counted under the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(into = "&str")]
pub enum Cause {
    Unreadable,
    WrongSize,
    NoFrame,
    Unwritten,
    ClobberedByCall,
    NoCallerValue,
}

impl Cause {
    pub const ALL: [Self; 6] =
        [Self::Unreadable, Self::WrongSize, Self::NoFrame, Self::Unwritten, Self::ClobberedByCall, Self::NoCallerValue];

    pub fn name(self) -> &'static str {
        match self {
            Self::Unreadable => "unreadable",
            Self::WrongSize => "wrong_size",
            Self::NoFrame => "no_frame",
            Self::Unwritten => "unwritten",
            Self::ClobberedByCall => "clobbered_by_call",
            Self::NoCallerValue => "no_caller_value",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|cause| cause.name() == name)
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Unreadable => "cannot be evaluated",
            Self::WrongSize => "larger than its type",
            Self::NoFrame => "stack frame not set up",
            Self::Unwritten => "nothing stored there yet",
            Self::ClobberedByCall => "register overwritten by a call",
            Self::NoCallerValue => "argument that no caller records",
        }
    }

    pub fn needs_code(self) -> bool {
        !matches!(self, Self::Unreadable | Self::WrongSize)
    }

    /// Whether a debugger prints a value that means nothing, as opposed to none.
    pub fn shows_junk(self) -> bool {
        matches!(self, Self::NoFrame | Self::Unwritten | Self::ClobberedByCall)
    }
}

impl From<Cause> for &str {
    fn from(cause: Cause) -> Self {
        cause.name()
    }
}

/// The bytes that the debug info claims to cover, and those that the audit takes off for each cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ledger {
    pub scope: u64,
    pub claimed: u64,
    /// Indexed by [`Cause`].
    pub taken_off: [u64; 6],
    /// Usable entry values, which a debugger shows only after a call that records them.
    pub depends_on_caller: u64,
}

impl Ledger {
    pub fn all_taken_off(&self) -> u64 {
        self.taken_off.iter().fold(0, |sum, &bytes| sum.saturating_add(bytes))
    }

    pub fn claimed_share(&self) -> Ratio {
        Ratio::new(self.claimed, self.scope)
    }

    pub fn usable_share(&self) -> Ratio {
        Ratio::new(self.claimed.saturating_sub(self.all_taken_off()), self.scope)
    }
}

impl AddAssign<&Self> for Ledger {
    fn add_assign(&mut self, other: &Self) {
        add(&mut self.scope, other.scope);
        add(&mut self.claimed, other.claimed);
        add(&mut self.depends_on_caller, other.depends_on_caller);
        for (sum, bytes) in self.taken_off.iter_mut().zip(other.taken_off) {
            add(sum, bytes);
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ledgers {
    /// Over every byte.
    pub usable: Ledger,
    /// Over the last byte of each call.
    pub backtrace: Ledger,
}

impl AddAssign<&Self> for Ledgers {
    fn add_assign(&mut self, other: &Self) {
        self.usable += &other.usable;
        self.backtrace += &other.backtrace;
    }
}

/// Consecutive addresses at which one copy of a variable has a location that is not usable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub cause: Cause,
    pub variable: Box<str>,
    pub declared_line: u32,
    /// The build's number for the unit that holds the code.
    pub unit: u32,
    /// The source position of the variable's own frame at `address`.
    pub file: Arc<str>,
    pub line: u32,
    pub address: u64,
    pub bytes: u64,
    /// The calls among those bytes.
    pub calls: u64,
    /// Whether each of its bytes is the last of a call. A backtrace looks there, but no breakpoint can be there.
    pub is_only_in_backtrace: bool,
    /// Those of its bytes at which the variable's last known value is in a register or a stack slot. None if the
    /// value was not followed.
    pub bytes_in_machine: Option<u64>,
    pub evidence: Arc<str>,
}

impl Finding {
    /// What it takes off the usable bytes.
    pub fn bytes_taken_off(&self) -> u64 {
        if self.is_only_in_backtrace { 0 } else { self.bytes }
    }
}
