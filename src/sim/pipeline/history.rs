//! What is known of a record from the stages that it has been through.

use index_vec::IndexVec;

use crate::ir::RecordId;
use crate::sim::findings::Verdict;
use crate::sim::salvage::Miss;

/// Those of one function's records.
pub type Histories = IndexVec<RecordId, History>;

#[derive(Clone, Debug, Default)]
pub struct History {
    /// As in [`crate::sim::salvage::Provenance`].
    pub provenance: Option<Verdict>,
    /// The rule without which it would be dead, if LLVM lacks that.
    pub saved_by: Option<&'static str>,
    /// Why it is dead, if that was seen.
    pub cause: Option<Cause>,
}

impl History {
    pub fn killed_by(cause: Cause) -> Self {
        Self { cause: Some(cause), ..Self::default() }
    }
}

/// Why a record was killed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cause {
    /// Of the instruction that could not be salvaged, as it stood when the stage began.
    pub opcode: String,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    /// The policy lacks this rule.
    Lacks(&'static str),
    Missed(Miss),
    /// The policy has every rule that it takes, and a pass did not salvage.
    NotSalvaged,
    /// The record was made and killed within one stage, or was dead from the start.
    Unseen,
}

impl Cause {
    pub fn new(opcode: &str, reason: Reason) -> Self {
        Self { opcode: opcode.to_owned(), reason }
    }
}
