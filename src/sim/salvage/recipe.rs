//! A *recipe* is the DWARF operations that a salvage rule writes in place of an instruction.

use crate::ir::Op;

/// Operations that turn a computation's first input, on top of the stack, into its result.
/// `Op::Arg(k)` stands for input `k`, which becomes a further operand of the record.
pub type Recipe = Vec<Op>;
