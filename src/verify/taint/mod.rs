//! Taint analysis of the unoptimised reference: which numbers it computes from an address, the clock or a process id.
//! Such a number differs between builds even when both are right.
//!
//! Running the reference twice finds most of them, but not all. The low bits of a static's address are the same in
//! every run of one build, and differ in the other build. So taint is also followed through the reference's code, by
//! way of registers, stack slots, statics, members of structs, arguments and results. Where that trail ends, as at
//! an array, a union or another executable or shared library, `low_bits` takes over.
//!
//! The same pass finds the *unspecified* values, for which the language or the library allows several results.
//!
//! Unoptimised code keeps nothing in a register from one statement to the next, so reading it in address order is
//! as good as following its branches.
//!
//! If a function branches on a tainted number, or indexes memory by one, any of its values may differ between the
//! builds. So none of them is a finding, and neither is a value in one of its nearest callees.

mod fields;
mod low_bits;
mod pass;

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::low_bits::{Functions, LowBitsAnalysis, Probes};

use self::fields::Field;
use self::pass::FunctionPass;
use super::allowed_differences::AllowedDifferences;
use super::binary::Binary;
use super::frame_layout::{FrameLayout, Storage, bytes_of};
use super::function::Function;
use crate::code::Register;
use crate::dwarf::{Scalar, ScalarKind, is_float};

/// Why a value may differ between two correct builds. The kinds are listed from least to greatest, and a value that is
/// made from several inputs has the greatest of their taints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Taint {
    #[default]
    Clean,
    /// The result of a call, not yet stored in a variable. It is harmless, unless several arguments of another call are
    /// such results, as in `f(g(), h())`. Two compilers may make those calls in different orders.
    CallResult,
    /// A product of floats. It is harmless until it is added to something, which one build may do in a fused operation.
    Product,
    /// A number of which only the sign is specified, such as the result of `memcmp`.
    SignOnly,
    /// A number for which the language allows several results.
    Unspecified,
    /// An address, which is harmless until it is treated as a number.
    Pointer,
    /// The address of a scalar in the frame. Its distance from any other address depends on the frame's layout, so
    /// even a difference of two such addresses is tainted.
    LocalAddress,
    /// An argument that is tainted in some caller. It does not taint the results that other callers get.
    TaintedArgument,
    /// A number that is made from an address, the clock, a process id or random bytes.
    Tainted,
}

impl Taint {
    fn is_tainted(self) -> bool {
        self >= Self::TaintedArgument
    }

    fn is_unspecified_or_sign_only(self) -> bool {
        matches!(self, Self::SignOnly | Self::Unspecified)
    }

    /// Keeps the three taints that come from a choice which is left to the compiler or its library, such as whether to
    /// fuse a multiplication and an addition. Any other becomes `Clean`.
    fn only_compiler_choice(self) -> Self {
        if matches!(self, Self::Product | Self::SignOnly | Self::Unspecified) { self } else { Self::Clean }
    }

    /// The taint once the value is treated as a number.
    fn as_number(self) -> Self {
        if matches!(self, Self::Pointer | Self::LocalAddress) { Self::Tainted } else { self }
    }
}

/// What is known of one function so far. Taints only grow, so the analysis ends.
#[derive(Clone, Default, PartialEq)]
struct Summary {
    arguments: FxHashMap<Register, Taint>,
    /// The tainted scalars of its variables, by the offset of their first byte.
    slots: FxHashMap<i64, Taint>,
    /// The greatest taint of any number that it stores through a pointer. A coroutine's variables lie behind a pointer,
    /// so they all get this taint.
    stored_indirectly: Taint,
    result: Taint,
    returns_float: bool,
    /// Whether it branches on a tainted or `Unspecified` number, or looks something up by a tainted one.
    has_tainted_branch_or_lookup: bool,
    /// Whether it has the alignment checks that rustc adds. They branch on an address, but always go the same way.
    checks_alignment: bool,
}

/// Something outside a function on which its summary depends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Dependency {
    /// The result of the function with this index.
    ResultOf(usize),
    Place(Place),
}

/// Memory that any function may reach.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Static(u64),
    Field(Field),
    /// The C library's random seed.
    Seed,
}

/// Functions are known by their indices in the list that is given to `run`.
pub struct TaintAnalysis {
    summaries: Vec<Summary>,
    places: FxHashMap<Place, Taint>,
    allowed_differences: AllowedDifferences,
    function_starting_at: FxHashMap<u64, usize>,
    /// The functions that must be read again when each dependency changes.
    dependents: FxHashMap<Dependency, FxHashSet<usize>>,
    /// The functions that must be read, or read again.
    pending: BTreeSet<usize>,
}

impl TaintAnalysis {
    /// A function that has no frame layout is not read.
    pub fn run<'p>(
        binary: &Binary<'p>,
        functions: &[(&Function<'p>, Option<FrameLayout>)],
        allowed_differences: AllowedDifferences,
    ) -> Self {
        let starts = functions.iter().map(|(function, _)| function.start);
        let mut analysis = Self {
            summaries: vec![Summary::default(); functions.len()],
            places: FxHashMap::default(),
            allowed_differences,
            function_starting_at: starts.zip(0..).collect(),
            dependents: FxHashMap::default(),
            pending: (0..functions.len()).collect(),
        };
        while let Some(index) = analysis.pending.pop_first() {
            let (function, Some(layout)) = &functions[index] else { continue };
            let result_type = binary.program.type_of(function.entry);
            analysis.summaries[index].returns_float = result_type.is_some_and(is_float);
            let before = analysis.summaries[index].clone();
            let mut pass = FunctionPass::new(binary, &mut analysis, index, function, layout);
            for &span in function.spans() {
                binary.machine.decode(span, true, |instruction| pass.step(&instruction));
            }
            // A pointer that was found by a hash, such as a table's node, leads to the same data in any build.
            let returns_number = result_type.is_some_and(|it| it.tag() != gimli::DW_TAG_pointer_type);
            if !returns_number {
                analysis.summaries[index].result = Taint::Clean;
            }
            if analysis.summaries[index] != before {
                analysis.pending.insert(index);
            }
            if analysis.summaries[index].result != before.result {
                analysis.requeue_dependents(Dependency::ResultOf(index));
            }
        }
        analysis
    }

    fn requeue_dependents(&mut self, changed: Dependency) {
        if let Some(dependents) = self.dependents.get(&changed) {
            self.pending.extend(dependents);
        }
    }

    fn taint_place(&mut self, place: Place, taint: Taint) {
        if taint > self.places.get(&place).copied().unwrap_or_default() {
            self.places.insert(place, taint);
            self.requeue_dependents(Dependency::Place(place));
        }
    }

    /// The greatest taint of any value of this scalar.
    fn taint_of(&self, function: usize, storage: Storage, scalar: &Scalar) -> Taint {
        let known = match storage {
            _ if is_pointer(scalar) => None,
            Storage::Slot(start) => self.summaries[function].slots.get(&bytes_of(scalar, start).start),
            Storage::Static(start) => self.places.get(&Place::Static(start.wrapping_add(scalar.bits.start / 8))),
            Storage::CoroutineState { .. } => Some(&self.summaries[function].stored_indirectly),
            Storage::CallerMemory | Storage::Other => None,
        };
        known.copied().unwrap_or_default()
    }

    pub fn is_tainted(&self, function: usize, storage: Storage, scalar: &Scalar) -> bool {
        self.taint_of(function, storage, scalar).is_tainted()
    }

    pub fn is_unspecified(&self, function: usize, storage: Storage, scalar: &Scalar) -> bool {
        self.taint_of(function, storage, scalar).is_unspecified_or_sign_only()
    }

    /// Whether the function branches on a tainted number, or looks something up by one, so that any of its values may
    /// differ.
    pub fn has_tainted_branch_or_lookup(&self, function: usize) -> bool {
        let summary = &self.summaries[function];
        summary.has_tainted_branch_or_lookup && !summary.checks_alignment
    }
}

fn is_pointer(scalar: &Scalar) -> bool {
    matches!(scalar.kind, ScalarKind::Pointer | ScalarKind::Reference)
}
