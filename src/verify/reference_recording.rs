//! The recording of a run of the unoptimised reference: what is known of the values that each variable holds.
//!
//! A loop can give a variable any number of values, so the recording keeps only a few of them as examples. It needs no
//! more, because the build has run first: for each value that the build has shown, it notes whether the variable ever
//! holds that value. It has a record only for the lines at which the build has shown the variable.
//!
//! Values are kept for each *scalar*, which is one number or pointer in a variable. "The build" is the optimised one
//! under test, and it has *shown* a value if a debugger would print that value there.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::build_recording::BuildRecording;
use super::function::Line;
use super::not_judged::NotJudgedReason;
use super::run::Run;
use crate::dwarf::{Scalar, ScalarKind};

const MAX_EXAMPLES: usize = 6;
/// In a recording that `keeping_everything` has made, a scalar with more values than this is not judged.
const MAX_KEPT_VALUES: usize = 1 << 16;

/// What one scalar holds at one line.
#[derive(Clone, Debug, Default)]
pub struct ValuesAtLine {
    /// Whether the reference has code for this line in the variable's scope.
    pub is_in_scope: bool,
    pub has_run: bool,
    /// Whether it may not have been assigned yet when this line runs.
    pub can_be_unwritten: bool,
    /// Whether the variable could not be followed here, so that it may hold further values.
    pub is_incomplete: bool,
    /// Whether it is a member of a union that is not known to be the last one stored.
    pub can_be_inactive: bool,
    /// Whether, in some of the line's code, no inner variable of the same name hides it.
    pub is_visible: bool,
    /// If such a variable hides it in some of the line's code, the line that declares that variable.
    pub hidden_by: Option<u32>,
    /// The first few different values.
    pub examples: SmallVec<[u128; 1]>,
    pub has_more_examples: bool,
    /// Of the values that the build has shown, those that the scalar holds here, sorted.
    confirmed: SmallVec<[u128; 1]>,
}

impl ValuesAtLine {
    /// Whether the scalar holds this value here. It must be one that the build has shown.
    pub fn holds(&self, value: u128) -> bool {
        self.confirmed.binary_search(&value).is_ok()
    }

    /// Whether both have the same values, and so few that all of them are known.
    pub fn has_same_few_values(&self, other: &Self) -> bool {
        let is_complete = !self.has_more_examples && !other.has_more_examples;
        is_complete
            && self.examples.len() == other.examples.len()
            && self.examples.iter().all(|it| other.examples.contains(it))
    }

    /// `was_shown` says whether the build has shown this value.
    fn add(&mut self, value: Option<u128>, is_unwritten: bool, was_shown: bool) {
        self.is_in_scope = true;
        self.has_run = true;
        self.can_be_unwritten |= is_unwritten;
        let Some(value) = value else { return };
        if !is_unwritten && !self.examples.contains(&value) {
            if self.examples.len() < MAX_EXAMPLES {
                self.examples.push(value);
            } else {
                self.has_more_examples = true;
            }
        }
        if was_shown && let Err(position) = self.confirmed.binary_search(&value) {
            self.confirmed.insert(position, value);
        }
    }
}

/// What one scalar holds over the whole run.
#[derive(Clone, Debug, Default)]
pub struct ScalarHistory {
    /// The values that the build has shown, each with whether the scalar holds it at any line.
    pub is_ever_held: FxHashMap<u128, bool>,
    /// The values that the build has shown and that differ only by rounding from a float that the scalar holds.
    pub nearly_held: FxHashSet<u128>,
    /// The lines at which the build has shown it.
    pub lines: FxHashMap<Line, ValuesAtLine>,
    /// A hash of every value in turn, with the address at which it was read. It tells whether two runs agree.
    pub digest: u64,
    /// The same, but it does not depend on the order of the values, which threads change.
    pub unordered_digest: u64,
    /// Why a value that is missing from this history may still be right.
    pub incomplete_because: Option<NotJudgedReason>,
    /// Whether the reference's code computes it from an address, the clock or a process id.
    pub is_tainted: bool,
    /// Whether the reference's code computes it in a way for which the language allows several results.
    pub is_unspecified: bool,
    /// Whether it may be computed from the low bits of a static's address: see `taint::low_bits`. This is set only in
    /// the recording of the reference's second run.
    pub may_be_low_bits: bool,
    /// Whether it can change through a pointer.
    pub escapes: bool,
    /// Whether it is an integer that has held an address of the program or of its stack.
    pub holds_an_address: bool,
    /// Whether every value and line counts as one that the build has shown.
    pub keeps_everything: bool,
}

#[derive(Clone, Default)]
pub struct ReferenceRecording {
    /// Indexed by `ScalarId`.
    pub scalars: Vec<ScalarHistory>,
    pub run: Run,
    /// Whether it has started one of the build's own files, as a program that runs its `argv[0]` does.
    pub has_run_the_build: bool,
    /// Whether the build is by another compiler, which may give the same code other lines and scopes.
    pub has_other_compiler: bool,
    /// Of the lines that the second run was asked about, those that may have run.
    pub lines_run: FxHashSet<Line>,
}

impl ReferenceRecording {
    /// An empty recording, which will look out for the values that the build has shown.
    pub fn looking_for(build: &BuildRecording, scalar_count: usize) -> Self {
        let mut scalars = vec![ScalarHistory::default(); scalar_count];
        for observation in &build.observations {
            let Some(id) = observation.subject.id else { continue };
            for &line in &observation.site.lines {
                scalars[id.0].lines.entry(line).or_default();
            }
            for observed in &observation.values {
                scalars[id.0].is_ever_held.insert(observed.value, false);
            }
        }
        Self { scalars, ..Self::default() }
    }

    /// An empty recording, against which any build can be judged afterwards.
    pub fn keeping_everything(scalar_count: usize) -> Self {
        let history = ScalarHistory { keeps_everything: true, ..ScalarHistory::default() };
        Self { scalars: vec![history; scalar_count], ..Self::default() }
    }
}

impl ScalarHistory {
    /// None if nothing is kept for this line.
    pub fn record_of(&mut self, line: Line) -> Option<&mut ValuesAtLine> {
        if self.keeps_everything { Some(self.lines.entry(line).or_default()) } else { self.lines.get_mut(&line) }
    }

    fn keep(&mut self, value: u128) {
        if self.is_ever_held.len() < MAX_KEPT_VALUES {
            self.is_ever_held.insert(value, true);
        } else if !self.is_ever_held.contains_key(&value) {
            self.incomplete_because.get_or_insert(NotJudgedReason::CutShort);
        }
    }

    /// Whether it holds a float that differs from this one only by rounding.
    pub fn nearly_holds(&self, scalar: &Scalar, shown: u128) -> bool {
        if self.keeps_everything && scalar.kind == ScalarKind::Float {
            return self.is_ever_held.keys().any(|&held| differ_by_rounding(scalar, held, shown));
        }
        self.nearly_held.contains(&shown)
    }

    /// None if the reference has no code for this line in the variable's scope.
    pub fn at_line(&self, line: Line) -> Option<&ValuesAtLine> {
        self.lines.get(&line).filter(|at_line| at_line.is_in_scope)
    }

    pub fn add_to_digest(&mut self, number: u128) {
        const ODD_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
        let mut hash = 0u64;
        for half in [number as u64, (number >> 64) as u64, 0] {
            hash = (hash ^ half).wrapping_mul(ODD_MULTIPLIER);
            hash ^= hash >> 29;
        }
        self.digest = (self.digest.rotate_left(23) ^ hash).wrapping_mul(ODD_MULTIPLIER);
        self.unordered_digest = self.unordered_digest.wrapping_add(hash);
    }

    /// Notes that the line ran, and the value that the scalar had there, if any. `is_unwritten` says that the value
    /// may only be left over from before.
    pub fn add(&mut self, scalar: &Scalar, line: Line, value: Option<u128>, is_unwritten: bool) {
        if self.keeps_everything
            && let Some(value) = value
        {
            self.keep(value);
        }
        let mut was_shown = false;
        if let Some(value) = value
            && let Some(is_held) = self.is_ever_held.get_mut(&value)
        {
            *is_held = true;
            was_shown = true;
        }
        if let Some(at_line) = self.record_of(line) {
            at_line.add(value, is_unwritten, was_shown);
        }
        if let Some(value) = value
            && scalar.kind == ScalarKind::Float
            && !self.keeps_everything
        {
            let shown = self.is_ever_held.keys().copied();
            self.nearly_held.extend(shown.filter(|&shown| differ_by_rounding(scalar, value, shown)));
        }
    }
}

fn differ_by_rounding(scalar: &Scalar, held: u128, shown: u128) -> bool {
    // Half of the digits must agree, which leaves room for fused and reordered operations.
    let tolerance = if scalar.bits.length() == 32 { 1e-4 } else { 1e-8 };
    let number = scalar.float(held);
    shown != held && number.is_finite() && (scalar.float(shown) - number).abs() <= tolerance * number.abs()
}
