//! The variables that are chosen to be blamed.

use crate::blame::subject::VariableQuery;
use crate::error::Error;

/// A position in the list of units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnitIndex(pub usize);

#[derive(Clone)]
pub struct ChosenVariable {
    pub unit: UnitIndex,
    pub wanted: VariableQuery,
    /// Counts the kind of line in [`Choice::lines`]. `None` if that is live lines, and liveness is not known for it.
    pub lines_lost: Option<u64>,
}

/// Which lost lines are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountedLines {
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
    pub fn variable(wanted: &VariableQuery, cause: Error) -> Self {
        Self { what: format!("{} in {}", wanted.variable, wanted.function), cause }
    }

    /// The error to give when nothing else is left to report on.
    pub fn error(&self) -> Error {
        Error::in_file(&self.what, &self.cause)
    }
}

pub struct Choice {
    /// The worst first.
    pub targets: Vec<ChosenVariable>,
    pub lines: CountedLines,
    pub skipped: Vec<Skipped>,
}
