//! The variables that are chosen to be blamed.

use crate::blame::subject::Wanted;
use crate::error::Error;

/// A position in the list of units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnitIndex(pub usize);

#[derive(Clone)]
pub struct Target {
    pub unit: UnitIndex,
    pub wanted: Wanted,
    /// Of the kind that the choice counts. None if those are live lines, and its needs are not known.
    pub lines_lost: Option<u64>,
}

/// Which lost lines are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lines {
    /// Those where the program still needs the value.
    Live,
    /// All of them, since the needs are not known.
    Any,
}

/// A file or a variable that the report leaves out.
pub struct Skipped {
    pub what: String,
    pub cause: Error,
}

impl Skipped {
    pub fn variable(wanted: &Wanted, cause: Error) -> Self {
        Self { what: format!("{} in {}", wanted.variable, wanted.function), cause }
    }

    /// For when nothing else is left to report on.
    pub fn error(&self) -> Error {
        Error::in_file(&self.what, &self.cause)
    }
}

pub struct Choice {
    /// The worst first.
    pub targets: Vec<Target>,
    pub lines: Lines,
    pub skipped: Vec<Skipped>,
}
