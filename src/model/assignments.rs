//! Where the source gives a variable a new value, as an unoptimised build shows. `repair` needs this to know whether
//! a value that is still in the machine is still the variable's.

/// Lines are those of the function's own file. A parameter's first value begins at its function's line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assignments {
    /// It is assigned at one place, and its address is not taken.
    Once { line: u32, is_in_loop: bool },
    /// Pairs of a line in its scope and the line at which the value seen there began, sorted. A value begins at an
    /// assignment, or where paths with different assignments meet. The second is None if the first line itself
    /// assigns the variable, or can see several values.
    Several(Vec<(u32, Option<u32>)>),
}

/// What is known of a variable's value at one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ValueAtLine {
    /// The line has no code in the variable's scope, so it assigns nothing.
    NoCode,
    /// The value may change during the line.
    InDoubt,
    /// The value began at this line.
    Since(u32),
}

impl Assignments {
    pub fn value_at(&self, line: u32) -> ValueAtLine {
        match self {
            // For a parameter, the line of the function starts a new call of it.
            Self::Once { line: assigning, .. } if line == *assigning => ValueAtLine::InDoubt,
            Self::Once { line: assigning, .. } => ValueAtLine::Since(*assigning),
            Self::Several(lines) => match lines.binary_search_by_key(&line, |&(line, _)| line) {
                Ok(index) => lines[index].1.map_or(ValueAtLine::InDoubt, ValueAtLine::Since),
                Err(_) => ValueAtLine::NoCode,
            },
        }
    }
}
