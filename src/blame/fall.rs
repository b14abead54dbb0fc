//! A *fall* is a drop in a variable's coverage between two compiles that differ in how many of LLVM's passes they run.
//! A *limit* is the value of `-opt-bisect-limit` that sets that number.

use crate::blame::measurement::Measurement;
use crate::blame::passes::Pass;
use crate::blame::selection::PassSelection;

/// One compile: the passes that ran in it, and what its object says of the variable.
#[derive(Clone)]
pub struct Trial {
    pub selection: PassSelection,
    pub measurement: Measurement,
}

/// A drop in the variable's coverage from one bisection limit to a higher one.
pub struct Fall {
    /// The passes that run in `after` and not in `before`. There are several only if the compiler fails at every limit
    /// between the two.
    pub passes: Vec<Pass>,
    pub before: Trial,
    pub after: Trial,
    /// Set if the compiler fails at limits within the fall. It holds the first such limit, and the pass that ends the
    /// failures.
    pub failing: Option<(u32, Pass)>,
    /// The first later limit, among those tried, at which the variable is back.
    pub recovered_by: Option<u32>,
    pub check: BackEndCheck,
}

/// Past the bisection limit the code generator works as at -O0, which can itself lose a variable. This says whether
/// a fall was also seen with the code generator optimising as usual.
#[derive(Clone)]
pub enum BackEndCheck {
    /// The fall lies in the code generator, or was already measured with the whole code generator.
    Needless,
    /// The fall was seen again. This is the compile after the fall, with the whole code generator.
    Confirmed(Trial),
    /// The compiler fails when it is run with the whole code generator.
    Impossible,
}

impl Fall {
    pub fn sole_pass(&self) -> Option<&Pass> {
        if let [pass] = &self.passes[..] { Some(pass) } else { None }
    }

    /// The number of its last pass.
    pub fn number(&self) -> u32 {
        self.passes.last().map_or(self.after.selection.limit, |pass| pass.number)
    }

    pub fn lines_lost(&self) -> Vec<u32> {
        self.before.measurement.lines_lost_in(&self.after.measurement)
    }

    /// Of the compiles after the fall, the one that is most like the user's own compile.
    pub fn fullest_after(&self) -> &Trial {
        if let BackEndCheck::Confirmed(trial) = &self.check { trial } else { &self.after }
    }
}
