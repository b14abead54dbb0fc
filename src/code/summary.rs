//! What calling a function does to the registers.

use super::Registers;

/// Of a function with all that it calls.
#[derive(Clone, Copy)]
pub struct Reach {
    /// None if some of that code was not seen.
    pub writes: Option<Registers>,
    pub restores: Registers,
}

/// Of one function, without its callees.
#[derive(Default)]
pub struct Summary {
    pub writes: Registers,
    /// Those that it pushes and pops again.
    pub restores: Registers,
    /// The extents that it calls or jumps to.
    pub callees: Vec<usize>,
    /// Whether it also goes somewhere that cannot be decoded.
    pub leaves_sight: bool,
    /// Whether it has a return, or a jump that may stand for one.
    pub may_return: bool,
}
