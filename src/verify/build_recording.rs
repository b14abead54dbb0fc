//! The recording of the build under test: what a debugger shows there.
//!
//! Only a few values of each variable are kept for each address, so the size of the recording depends on the program
//! and not on the length of its run. There is an [`Observation`] for each *scalar*, which is a number or pointer in a
//! variable, at each statement, which makes millions in a large function. So what observations have in common is shared
//! between them.
//!
//! The values are later compared with those of the *reference*, an unoptimised build of the same source. Code is
//! *watched* if it is in one of the executables and shared libraries that `modules.rs` has chosen.

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::function::Line;
use super::pairing::ScalarId;
use super::run::{Address, Run, ThreadId};
use crate::dwarf::Scalar;
use crate::model::VariableId;

/// Where in a run a value was seen, in the terms of a debugger's commands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub thread: ThreadId,
    pub breakpoint: Address,
    /// Which of the thread's hits of the breakpoint it was, counting from 1.
    pub hit: u32,
    /// The frame's number in gdb, which counts the frames of inlined functions and tail calls too.
    pub frame: u32,
}

/// The first watched frame beyond some code that is not watched, such as the caller of `qsort`. gdb may count more
/// frames in the unwatched code than we do. So a gdb command selects this frame by its function, and counts from there.
#[derive(Clone, Copy, Debug)]
pub struct AnchorFrame {
    /// The start of its function.
    pub function: Address,
    /// Its number, counted as in `Moment`.
    pub frame: u32,
}

/// One value that a debugger would show.
#[derive(Clone, Debug, Default)]
pub struct ObservedValue {
    /// In the form that `Scalar::canonical` gives.
    pub value: u128,
    pub moment: Moment,
    /// Set if there is unwatched code between the stop and the value's frame.
    pub anchor: Option<Rc<AnchorFrame>>,
    /// How many I/O system calls the thread had begun by then, which tells how far it had got.
    pub io_calls: u32,
    /// Whether one of the calling functions is missing from the reference. The reference may then call a shared
    /// library's copy of that function, as it does for `std::string`, and nothing is watched there.
    pub has_unpaired_caller: bool,
    /// Whether one of the nearest callers branches on a number that differs between runs, such as an address. That
    /// caller may not make this call at all when the reference runs.
    pub has_tainted_caller: bool,
    /// None unless the value would be reported. Only such values are looked at in further runs.
    pub reruns: Option<Box<Reruns>>,
}

/// What further runs of the build showed at the same moment. A run that showed nothing there has a None.
#[derive(Clone, Debug, Default)]
pub struct Reruns {
    /// The runs with the same addresses as the first.
    pub fixed_layout: Vec<Option<u128>>,
    /// The runs with randomised addresses.
    pub random_layout: Vec<Option<u128>>,
}

impl ObservedValue {
    /// What the reruns with fixed addresses showed, or those with randomised ones.
    pub fn reruns_mut(&mut self, has_fixed_layout: bool) -> &mut Vec<Option<u128>> {
        let reruns = self.reruns.get_or_insert_default();
        if has_fixed_layout { &mut reruns.fixed_layout } else { &mut reruns.random_layout }
    }

    /// Records `now` as what the current rerun shows in place of this value, if it was seen at the same moment.
    ///
    /// With several threads, the order of hits changes from run to run. So any value at the same breakpoint and frame
    /// will do then, and one that equals this value is preferred.
    pub fn add_rerun(&mut self, now: &Self, has_fixed_layout: bool, is_concurrent: bool) {
        let is_same_place = self.moment.breakpoint == now.moment.breakpoint && self.moment.frame == now.moment.frame;
        let is_same_moment = if is_concurrent { is_same_place } else { self.moment == now.moment };
        let is_looked_for = self.reruns.is_some();
        if !is_same_moment || !is_looked_for {
            return;
        }
        let is_equal = self.value == now.value;
        if let Some(current_rerun) = self.reruns_mut(has_fixed_layout).last_mut()
            && (current_rerun.is_none() || is_equal)
        {
            *current_rerun = Some(now.value);
        }
    }

    /// False until a run with randomised addresses has been made.
    pub fn is_same_in_every_layout(&self) -> bool {
        self.reruns.as_ref().is_some_and(|reruns| !reruns.random_layout.is_empty()) && !self.depends_on_layout()
    }

    /// Whether the value changes when addresses are randomised, which means that it is made from an address.
    pub fn depends_on_layout(&self) -> bool {
        let Some(reruns) = &self.reruns else { return false };
        reruns.random_layout.iter().any(|&shown| shown != Some(self.value))
    }
}

/// One frame at one address.
#[derive(Clone, Debug)]
pub struct FrameSite {
    /// For a caller, this is the last byte of its call.
    pub address: Address,
    /// Whether the frame is not the innermost of its backtrace.
    pub is_outer: bool,
    /// Whether the code stands for several source functions, so that the frame may really be another function's.
    pub is_shared: bool,
    pub file: Arc<str>,
    /// The lines that the frame may be at. The first is the one that gdb names. If another frame is inlined into this
    /// one, that is the line of the call. The outer function may already have moved on to its next line, so the lines
    /// of the other rows at this address follow.
    pub lines: SmallVec<[Line; 2]>,
}

/// One scalar of one copy of a variable.
#[derive(Clone, Debug)]
pub struct LocalScalar {
    pub variable: VariableId,
    pub scalar: Scalar,
    /// None if the reference has no such variable.
    pub id: Option<ScalarId>,
    /// An index into the locals of the site's function.
    pub local: usize,
}

/// What a debugger shows for one scalar at one address. Each observation gets a verdict.
#[derive(Clone, Debug)]
pub struct Observation {
    pub site: Rc<FrameSite>,
    pub subject: Rc<LocalScalar>,
    /// The first few different values.
    pub values: Vec<ObservedValue>,
    pub is_in_memory: bool,
    pub is_unreadable: bool,
    /// Whether its location has an operation that is not evaluated here.
    pub is_unsupported: bool,
}

impl Observation {
    pub fn new(site: Rc<FrameSite>, subject: Rc<LocalScalar>, is_in_memory: bool) -> Self {
        Self { site, subject, values: Vec::new(), is_in_memory, is_unreadable: false, is_unsupported: false }
    }

    /// The line that gdb names.
    pub fn line(&self) -> Line {
        self.site.lines[0]
    }

    /// Whether it is in the innermost frame, at a line other than 0, in code that only one source function has.
    pub fn is_at_plain_stop(&self) -> bool {
        !self.site.is_outer && !self.site.is_shared && self.line().number != 0
    }

    pub fn add(&mut self, observed: ObservedValue) {
        const MAX_VALUES: usize = 8;
        if self.values.len() < MAX_VALUES && self.values.iter().all(|known| known.value != observed.value) {
            // Most observations never get a second value.
            self.values.reserve_exact(1);
            self.values.push(observed);
        }
    }
}

#[derive(Default)]
pub struct BuildRecording {
    pub observations: Vec<Observation>,
    /// Each source function that had a frame, by its index in the build, with each line that it was at.
    pub reached: FxHashSet<(usize, u32)>,
    pub run: Run,
    pub has_met_stop_limit: bool,
}

/// An index into a recording's observations, and an index into that observation's values.
#[derive(Clone, Copy, Debug)]
pub struct ObservedValueId {
    pub observation: usize,
    pub value: usize,
}
