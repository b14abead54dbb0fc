//! What a debugger finds when it stops at one address.

use std::sync::Arc;

use serde::Serialize;

use crate::audit::Recipe;
use crate::model::{Cause, Need};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Available,
    /// It is described by `DW_OP_entry_value`, which a debugger can evaluate only after some calls.
    EntryValue,
    /// Only some of its bits have a location.
    Partial,
    /// It has no location here, but has one elsewhere in this copy of its scope.
    Gap,
    /// The abstract function declares it, but this copy has no entry for it.
    Omitted,
    /// It has an entry, and no location anywhere in this copy.
    NoLocation,
}

/// Why a variable is in a gap, or has no location.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// An instruction has overwritten the variable's last location.
    Overwritten,
    /// The compiler ended the range, though nothing has overwritten the variable's last location.
    RangeEnded,
    /// It has had no location on any path to here.
    NotYetLocated,
    /// GCC did not track its function, so the register that it names may hold anything.
    Untracked,
}

#[derive(Clone, Debug, Serialize)]
pub struct VariableState {
    pub name: String,
    pub status: Status,
    /// `parameter` or `local`.
    pub kind: &'static str,
    /// The line that declares it.
    pub line: u32,
    /// Where it is, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// For a gap, the nearest lines in address order at which it is available.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_line: Option<u32>,
    /// If it has a location that the machine code shows to be unusable, what is wrong with that location.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// Why it is in a gap, if the code shows that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The evidence for the cause or the reason, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evidence: Option<String>,
    /// If it has no usable location here, where the machine still has the last value that it is known to have had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_known_value: Option<Recipe>,
    /// Whether the program needs the variable here. It is known only if the baseline or the reference is unoptimised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub need: Option<Need>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FrameState {
    pub function: String,
    pub file: Arc<str>,
    /// The line that is running, or that called the frame inside this one.
    pub line: u32,
    pub inlined: bool,
    /// Outermost scope first.
    pub variables: Vec<VariableState>,
    /// The line at which the function is declared.
    #[serde(skip)]
    pub first_line: u32,
}

#[derive(Clone, Debug)]
pub struct Stop {
    pub object: String,
    pub address: u64,
    /// Innermost first.
    pub frames: Vec<FrameState>,
    /// Whether a call ends here, so that this may be a return address.
    pub follows_call: bool,
    /// Why the locations could not be checked against the machine code.
    pub not_audited: Option<String>,
}
