//! What is known of a debug record from the stages of the optimiser that it has been through: which salvage rule kept
//! it alive, or why it was killed. [`super::stages`] explains *stages*.

use index_vec::IndexVec;

use crate::ir::RecordId;
use crate::sim::findings::Verdict;
use crate::sim::salvage::Miss;

/// The history of each record of one function.
pub type Histories = IndexVec<RecordId, RecordHistory>;

#[derive(Clone, Debug, Default)]
pub struct RecordHistory {
    /// The checker's verdict, if the simulator knows how the expression came about. See
    /// [`crate::sim::salvage::Provenance`].
    pub provenance: Option<Verdict>,
    /// The rule that has kept it alive, if that is a rule which LLVM lacks.
    pub saved_by: Option<&'static str>,
    /// Why the record was killed, if the simulator saw that happen.
    pub cause: Option<KillCause>,
    /// Whether the policy killed it, though LLVM had kept it alive.
    pub is_overruled: bool,
}

impl RecordHistory {
    pub fn killed_by(cause: KillCause, is_overruled: bool) -> Self {
        Self { cause: Some(cause), is_overruled, ..Self::default() }
    }
}

/// Why a record was killed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KillCause {
    /// The opcode of the instruction that could not be salvaged, as it stood when the stage began.
    pub opcode: String,
    pub reason: KillReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum KillReason {
    /// The policy lacks this rule.
    Lacks(&'static str),
    /// Salvage was tried, and failed for this reason.
    Missed(Miss),
    /// The policy has every rule that was needed, but a pass did not try to salvage.
    NotSalvaged,
    /// The record was made and killed within one stage, or was dead from the start.
    Unseen,
}

impl KillCause {
    pub fn new(opcode: &str, reason: KillReason) -> Self {
        Self { opcode: opcode.to_owned(), reason }
    }
}
