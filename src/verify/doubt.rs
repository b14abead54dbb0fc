//! Why a value is not judged.

/// Why there is nothing sound to compare a value with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    Unpaired,
    NoSlot,
    Unwatched,
    LineNotRun,
    Varies,
    CutShort,
    RunsDiffer,
    Untimely,
    AfterJump,
    InCallee,
    Rounded,
    SharedCode,
    Unsupported,
}
