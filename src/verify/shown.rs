//! The recording of the build under test: what a debugger shows there.
//!
//! A place keeps a few values of each variable, so its size depends on the program and not on the length of its run.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::binary::FunctionId;
use super::function::Line;
use super::parts::{PartId, VariableId};
use super::run::Run;
use crate::dwarf::Scalar;

/// Where in a run a value was seen, in the terms of a debugger's commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub breakpoint: u64,
    /// From 1.
    pub hit: u32,
    /// As gdb counts, with the frames of inlined functions and tail calls.
    pub frame: usize,
}

/// One value that was shown.
#[derive(Clone, Debug, Default)]
pub struct Glimpse {
    /// A scalar's meaning.
    pub value: u128,
    pub moment: Moment,
    /// Whether one of its callers is missing from the reference. That may call a shared library's copy instead, as it
    /// does for `std::string`, and nothing is watched there.
    pub has_unpaired_caller: bool,
    /// Whether one of its nearest callers goes by an address or by chance, and so may not make this call in the reference.
    pub has_steered_caller: bool,
    /// What was shown at that moment in further runs with the same addresses.
    pub again: Vec<Option<u128>>,
    /// The same in runs with other addresses.
    pub moved: Vec<Option<u128>>,
}

/// One scalar of one variable at one address. It is what gets a verdict.
#[derive(Clone, Debug)]
pub struct Sighting {
    pub variable: VariableId,
    pub scalar: Scalar,
    pub part: Option<PartId>,
    /// For a caller, the last byte of its call.
    pub address: u64,
    pub is_outer: bool,
    /// Whether the code stands for several source functions, so that the frame may be another's.
    pub is_shared: bool,
    pub file: Arc<str>,
    /// The line that gdb names. A frame with another inlined into it is named by the call, so it also has the lines
    /// that start at this address, to which it may have moved on.
    pub lines: SmallVec<[Line; 2]>,
    pub function: FunctionId,
    /// An index into the function's locals.
    pub local: usize,
    /// The first few different values.
    pub glimpses: Vec<Glimpse>,
    pub is_unreadable: bool,
    /// Whether its location has an operation that is not evaluated here.
    pub is_unsupported: bool,
}

#[derive(Default)]
pub struct Shown {
    pub sightings: Vec<Sighting>,
    /// Each source function that had a frame, by its index in the build, with each line that it was at.
    pub reached: FxHashSet<(usize, u32)>,
    pub run: Run,
    pub has_met_stop_limit: bool,
}

/// Indices into a recording's sightings, and into that one's glimpses.
#[derive(Clone, Copy, Debug)]
pub struct GlimpseId {
    pub sighting: usize,
    pub glimpse: usize,
}
