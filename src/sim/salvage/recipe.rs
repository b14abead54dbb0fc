//! What a rule makes of an instruction.

use crate::ir::Op;

/// Operations that turn a computation's first input, on top of the stack, into its result.
/// `Op::Arg(k)` stands for input `k`, which becomes a further operand of the record.
pub type Recipe = Vec<Op>;
