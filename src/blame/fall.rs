//! Two neighbouring compiles between which a variable gets worse.

use crate::blame::passes::Pass;
use crate::blame::reading::Reading;
use crate::blame::selection::Selection;

/// One side of a fall.
#[derive(Clone)]
pub struct Side {
    pub selection: Selection,
    pub reading: Reading,
}

pub struct Fall {
    /// One pass, unless the compiler fails between these and cannot be made not to.
    pub passes: Vec<Pass>,
    pub before: Side,
    pub after: Side,
    /// The first limit around the fall at which the compiler fails, and the pass that it needs in order not to.
    pub failing: Option<(u32, Pass)>,
    /// The first limit tried after it at which it is undone.
    pub recovered_by: Option<u32>,
    pub check: Check,
}

/// Whether a fall is still there when the code generator optimises, which past the limit it does not.
#[derive(Clone)]
pub enum Check {
    /// It is in the code generator, or was measured with all of that.
    Needless,
    /// With the side after it, under the whole code generator.
    Confirmed(Side),
    Impossible,
}

impl Fall {
    pub fn sole_pass(&self) -> Option<&Pass> {
        self.passes.first().filter(|_| self.passes.len() == 1)
    }

    pub fn number(&self) -> u32 {
        self.passes.last().map_or(self.after.selection.limit, |pass| pass.number)
    }

    pub fn lines_lost(&self) -> Vec<u32> {
        self.before.reading.lines_lost_in(&self.after.reading)
    }

    /// The side after it that is most like the user's own compile.
    pub fn fullest_after(&self) -> &Side {
        if let Check::Confirmed(side) = &self.check { side } else { &self.after }
    }
}
