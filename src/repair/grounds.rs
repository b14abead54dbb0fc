//! Deciding whether a value that is still in a register or a stack slot is still the variable's current value.
//!
//! The optimised code shows where an old value is. It does not show whether the source has since assigned a new one,
//! because an assignment need not leave any code. Only an unoptimised build of the same source shows that. A `Ground`
//! is a reason, taken from such a build, to trust the old value.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::diff::Pairing;
use crate::dwarf::{Unit, Variable};
use crate::error::{Error, Result};
use crate::measure::lost_values::Ground;
use crate::model::{Assignments, Build, SourceFunction, SourceVariable};

/// The functions of an unoptimised build, by the file, line and name that the optimised build gives them.
pub struct Reference<'r>(FxHashMap<(Arc<str>, u32, Box<str>), &'r SourceFunction>);

impl<'r> Reference<'r> {
    /// `reference` is the unoptimised build. Leaves out each function whose source may differ between the two builds.
    /// Refuses the reference if a checksum differs, or if no function is left.
    pub fn new(reference: &'r Build, build: &Build) -> Result<Self> {
        let refusal = |cause: String| Error::in_file(&reference.name, cause + "; --reference needs the same source");
        let pairing = Pairing::new(reference, build);
        let mut functions = FxHashMap::default();
        for pair in pairing.functions.pairs.iter().filter(|pair| !pair.is_uncertain) {
            let (known, wanted) = (&reference.functions[pair.old], &build.functions[pair.new]);
            if pairing.is_file_edited(known, wanted) == Some(true) {
                return Err(refusal(format!("was built from another version of {}", wanted.file)));
            }
            if has_same_declarations(known, wanted) && known.variables.iter().any(|it| it.assignments.is_some()) {
                functions.insert((wanted.file.clone(), wanted.line, wanted.name.clone()), known);
            }
        }
        if functions.is_empty() {
            return Err(refusal(format!("shows where no variable of {} is assigned", build.name)));
        }
        Ok(Self(functions))
    }

    pub fn function(&self, wanted: &SourceFunction) -> Option<&'r SourceFunction> {
        self.0.get(&(wanted.file.clone(), wanted.line, wanted.name.clone())).copied()
    }
}

/// Whether no variable has moved to another line. Either build may lack some, as an optimiser removes and clones them.
fn has_same_declarations(known: &SourceFunction, wanted: &SourceFunction) -> bool {
    let has_moved = |variable: &SourceVariable| {
        namesakes_on_line(known, variable).next().is_none() && known.variables.iter().any(|it| it.name == variable.name)
    };
    let is_own = |variable: &&SourceVariable| variable.is_declared_in_function() && !variable.lines.is_empty();
    known.line == wanted.line && !wanted.variables.iter().filter(is_own).any(has_moved)
}

fn namesakes_on_line<'f>(
    function: &'f SourceFunction,
    wanted: &SourceVariable,
) -> impl Iterator<Item = &'f SourceVariable> {
    let from_line = &function.variables[function.variables.partition_point(|it| it.line < wanted.line)..];
    let on_line = from_line.iter().take_while(|it| it.line == wanted.line);
    on_line.filter(|it| it.name == wanted.name && it.is_parameter == wanted.is_parameter)
}

/// A macro can declare several variables with one name and line. They cannot be told apart, so all have to agree.
pub fn assignments_of<'f>(function: &'f SourceFunction, wanted: &SourceVariable) -> Option<&'f Assignments> {
    let mut namesakes = namesakes_on_line(function, wanted);
    let first = namesakes.next()?.assignments.as_deref()?;
    let all_agree = namesakes.all(|other| other.assignments.as_deref() == Some(first));
    if all_agree { Some(first) } else { None }
}

/// The reason, if there is one, to trust an old value of a variable with these assignments. `function` declares the
/// variable, and `unit` holds the code.
pub fn ground<'r>(
    assignments: &'r Assignments,
    variable: &Variable<'_>,
    function: &'r SourceFunction,
    unit: &Unit<'_>,
) -> Option<Ground<'r>> {
    let has_markers = unit.has_statement_markers();
    match assignments {
        // This holds only in frame 0. An inlined function can run many times in one call of the function around it,
        // and assign the variable each time.
        Assignments::Once { is_in_loop: false, .. } if variable.frame == 0 => Some(Ground::AssignedOnce),
        Assignments::Once { .. } => Some(Ground::ByLines { assignments, function, has_markers }),
        // With several assignments, the line table must show when each one runs. Only GCC's does: it keeps a row even
        // for a statement that has no code, and keeps those rows in the order of the source.
        Assignments::Several(_) if has_markers => Some(Ground::ByLines { assignments, function, has_markers }),
        Assignments::Several(_) => None,
    }
}
