//! The variables that are chosen for blame as a project's worst, each with the translation unit to compile for it.

use crate::blame::subject::VariableQuery;
use crate::error::Error;

/// A position in the list of units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UnitIndex(pub usize);

#[derive(Clone)]
pub struct ChosenVariable {
    pub unit: UnitIndex,
    pub wanted: VariableQuery,
    /// How many lines it has lost, of the kind that [`Choice::lines`] names. `None` if that kind is live lines, and it
    /// is not known where this variable is live.
    pub lines_lost: Option<u64>,
}

/// Which lost lines are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountedLines {
    /// Those where the program still needs the value.
    Live,
    /// All of them, since it is not known where the program needs the values.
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

/// The variables to blame, and what had to be left out in choosing them.
pub struct Choice {
    /// The worst first.
    pub targets: Vec<ChosenVariable>,
    pub lines: CountedLines,
    pub skipped: Vec<Skipped>,
}
