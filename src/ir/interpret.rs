//! Runs the body of a `!DIExpression` on the [stack machine](crate::stack_machine), to make a
//! [`Formula`](super::Formula) of it. The *body* is its operations without a final `DW_OP_stack_value` or fragment.

use super::{Location, Op};
use crate::stack_machine::{Domain, Stack, Step};

/// Longer expressions are not read, which bounds the depth of a formula.
const LONGEST_EXPRESSION: usize = 512;

/// What an operation pushes.
pub enum Leaf {
    /// The location operand with this index.
    Operand(usize),
    /// `is_signed` if it was written with `DW_OP_consts`.
    Constant { value: u64, is_signed: bool },
}

pub enum Unary {
    /// A pair of `DW_OP_LLVM_convert` operations, which is how LLVM writes a cast.
    Convert { from: u32, to: u32, signed: bool },
    /// Reads this many bits, or else as many as an address has.
    Load { bits: Option<u32> },
}

/// The expression cannot be read as a formula.
pub struct NoFormula;

/// Returns the stack that the expression leaves.
pub fn run<D: Domain<Leaf, Unary>>(location: &Location, domain: &mut D) -> Option<Stack<D::Value>> {
    if location.expression.body().len() > LONGEST_EXPRESSION {
        return None;
    }
    let mut stack = Stack::new();
    for step in steps(&location.explicit_body())? {
        stack.apply(step, domain).ok()?;
    }
    Some(stack)
}

/// An opcode that is not known here is taken to be binary, and is left for the domain to refuse.
fn steps(body: &[Op]) -> Option<Vec<Step<Leaf, Unary>>> {
    let unsigned = |value| Step::Nullary(Leaf::Constant { value, is_signed: false });
    let mut steps = Vec::new();
    let mut ops = body.iter();
    while let Some(op) = ops.next() {
        match op.spelled_out() {
            Op::Arg(index) => steps.push(Step::Nullary(Leaf::Operand(index))),
            Op::Constu(value) => steps.push(unsigned(value)),
            Op::Consts(value) => steps.push(Step::Nullary(Leaf::Constant { value: value as u64, is_signed: true })),
            Op::PlusUconst(addend) => steps.extend([unsigned(addend), Step::Binary(gimli::DW_OP_plus)]),
            Op::Convert { bits: from, encoding } => {
                let Some(&Op::Convert { bits: to, .. }) = ops.next() else { return None };
                steps.push(Step::Unary(Unary::Convert { from, to, signed: encoding == gimli::DW_ATE_signed }));
            }
            Op::Deref => steps.push(Step::Unary(Unary::Load { bits: None })),
            Op::DerefSize(bytes @ 1..) => steps.push(Step::Unary(Unary::Load { bits: Some(u32::from(bytes) * 8) })),
            Op::Plain(gimli::DW_OP_not) => steps.extend([unsigned(u64::MAX), Step::Binary(gimli::DW_OP_xor)]),
            Op::Plain(gimli::DW_OP_dup) => steps.push(Step::Pick(0)),
            Op::Plain(gimli::DW_OP_over) => steps.push(Step::Pick(1)),
            Op::Plain(gimli::DW_OP_swap) => steps.push(Step::Swap),
            Op::Plain(opcode) => steps.push(Step::Binary(opcode)),
            _ => return None,
        }
    }
    Some(steps)
}
