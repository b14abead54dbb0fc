//! The recording of a reference run: what is known of the values that each variable holds.
//!
//! A loop can give a variable any number of values. So the recording keeps only a few as examples, and whether
//! those that the build has shown were among the rest.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::doubt::Doubt;
use super::function::Line;
use super::run::Run;
use super::shown::Shown;
use crate::dwarf::{Scalar, ScalarKind};

const MOST_EXAMPLES: usize = 6;

#[derive(Clone, Debug, Default)]
pub struct AtLine {
    pub has_run: bool,
    pub can_be_unwritten: bool,
    /// Whether the variable could not be followed here, so that it may hold further values.
    pub has_gaps: bool,
    /// The first few different values.
    pub examples: SmallVec<[u128; 2]>,
    pub has_more: bool,
    /// Those of the shown values that it holds here.
    pub confirmed: FxHashSet<u128>,
}

/// Of one part.
#[derive(Clone, Debug, Default)]
pub struct History {
    /// The values that the build has shown, and whether each is held anywhere.
    pub asked: FxHashMap<u128, bool>,
    /// Those of them that differ from a held float only by rounding.
    pub rounded: FxHashSet<u128>,
    /// Each line of the reference at which it is in scope.
    pub lines: FxHashMap<Line, AtLine>,
    /// A hash of every value in turn, with its stop.
    pub digest: u64,
    /// Why a value that is missing here may still be right.
    pub doubt: Option<Doubt>,
    /// Whether the reference's code computes it from an address, the clock or a process id.
    pub is_by_chance: bool,
    pub escapes: bool,
    pub holds_an_address: bool,
}

#[derive(Clone, Default)]
pub struct Held {
    /// By `PartId`.
    pub parts: Vec<History>,
    pub run: Run,
}

impl Held {
    /// Before any run.
    pub fn asking_about(shown: &Shown, parts: usize) -> Self {
        let mut parts = vec![History::default(); parts];
        for (part, sighting) in shown.sightings.iter().filter_map(|sighting| Some((sighting.part?, sighting))) {
            parts[part.0].asked.extend(sighting.glimpses.iter().map(|glimpse| (glimpse.value, false)));
        }
        Self { parts, run: Run::default() }
    }
}

impl History {
    pub fn mix(&mut self, number: u128) {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        for half in [number as u64, (number >> 64) as u64] {
            self.digest = (self.digest.rotate_left(23) ^ half).wrapping_mul(ODD);
        }
    }

    /// Notes a value, or with None only that the line ran. `is_unwritten` says that the value may be left over.
    pub fn add(&mut self, scalar: &Scalar, line: Line, value: Option<u128>, is_unwritten: bool) {
        let at = self.lines.entry(line).or_default();
        at.has_run = true;
        at.can_be_unwritten |= is_unwritten;
        let Some(value) = value else { return };
        if !is_unwritten && !at.examples.contains(&value) {
            at.has_more = at.examples.len() == MOST_EXAMPLES;
            at.examples.extend((!at.has_more).then_some(value));
        }
        if let Some(is_held) = self.asked.get_mut(&value) {
            *is_held = true;
            at.confirmed.insert(value);
        }
        if scalar.kind == ScalarKind::Float {
            // Half the digits, which leaves room for fused and reordered operations.
            let tolerance = if scalar.bits.length() == 32 { 1e-4 } else { 1e-8 };
            let held = scalar.float(value);
            let is_near =
                |asked: &&u128| **asked != value && (scalar.float(**asked) - held).abs() <= tolerance * held.abs();
            self.rounded.extend(self.asked.keys().filter(|_| held.is_finite()).filter(is_near));
        }
    }
}
