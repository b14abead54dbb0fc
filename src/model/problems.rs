//! What a measurement could not read.

use std::ops::AddAssign;

use super::add;
use crate::error::Error;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum GapKind {
    #[default]
    Object,
    SplitUnit,
    SupplementaryFile,
    CorruptUnit,
}

impl GapKind {
    /// Each kind with its field name and its noun.
    pub const ALL: [(Self, &str, &str); 4] = [
        (Self::Object, "unreadable_objects", "unreadable object"),
        (Self::SplitUnit, "missing_split_units", "missing split unit"),
        (Self::SupplementaryFile, "missing_supplementary_files", "missing supplementary file"),
        (Self::CorruptUnit, "corrupt_units", "corrupt unit"),
    ];
}

/// Debug info that is missing or unreadable, which makes every figure incomplete.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gap {
    pub kind: GapKind,
    pub message: String,
}

impl Gap {
    pub fn new(kind: GapKind, error: &Error) -> Self {
        Self { kind, message: error.to_string() }
    }
}

/// Faults that real compilers emit, each of which costs only the entry that has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Oddities {
    pub reversed_ranges: u64,
    pub undecodable_expressions: u64,
    pub bad_file_indices: u64,
    pub broken_references: u64,
    /// Functions whose lines were not recorded. Their bytes count as usual.
    pub oversized_functions: u64,
}

impl Oddities {
    pub fn named(&self) -> [(u64, &'static str); 4] {
        [
            (self.reversed_ranges, "reversed range"),
            (self.undecodable_expressions, "undecodable expression"),
            (self.bad_file_indices, "bad file number"),
            (self.broken_references, "broken origin reference"),
        ]
    }
}

impl AddAssign<&Self> for Oddities {
    fn add_assign(&mut self, other: &Self) {
        add(&mut self.reversed_ranges, other.reversed_ranges);
        add(&mut self.undecodable_expressions, other.undecodable_expressions);
        add(&mut self.bad_file_indices, other.bad_file_indices);
        add(&mut self.broken_references, other.broken_references);
        add(&mut self.oversized_functions, other.oversized_functions);
    }
}
