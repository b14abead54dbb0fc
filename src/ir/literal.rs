//! Reads an expression as DWARF defines it, with every value as wide as the stack.
//!
//! That is the meaning of an expression which was written to be right, and stands for no instructions of its own.

use super::formula::{LONGEST_EXPRESSION, binary_op, relation};
use super::{BinaryOp, Computation, Formula, Input, Location, Op, Operation, Predicate, Promises, Term, Types};

/// `DW_OP_dup` and `DW_OP_over` can double a term with each use.
const LARGEST_TERM: usize = 4096;

#[derive(Clone)]
struct Entry {
    term: Term,
    bits: u32,
    size: usize,
}

impl Entry {
    fn apply<const N: usize>(operation: Operation, bits: u32, inputs: [Self; N]) -> Self {
        let size = 1 + inputs.iter().map(|input| input.size).sum::<usize>();
        let widths = inputs.iter().map(|input| Input { bits: input.bits, constant: None }).collect();
        let computation = Computation { operation, promises: Promises::default(), inputs: widths, bits, scalar: true };
        Self { term: Term::Apply(Box::new(computation), inputs.map(|input| input.term).into()), bits, size }
    }

    fn resized(self, bits: u32, signed: bool) -> Self {
        if bits == self.bits { self } else { Self::apply(Operation::Resize { signed }, bits, [self]) }
    }
}

impl Formula {
    /// Operands are zero-extended.
    pub fn literal(location: &Location, types: &Types) -> Option<Self> {
        let (stack_bits, body) = (types.address_bits(), location.explicit_body());
        let constant = |value| Entry { term: Term::Constant(value), bits: stack_bits, size: 1 };
        let binary = |op, left, right| Entry::apply(Operation::Binary(op), stack_bits, [left, right]);
        (body.len() <= LONGEST_EXPRESSION).then_some(())?;
        let (mut stack, mut ops) = (Vec::<Entry>::new(), body.into_iter());
        while let Some(op) = ops.next() {
            let entry = match op.spelled_out() {
                Op::Arg(index) => {
                    let bits = Some(types.bits(location.operands.get(index)?.ty)).filter(|&bits| bits > 0)?;
                    Entry { term: Term::Operand(index), bits, size: 1 }
                }
                Op::Constu(value) => constant(value),
                Op::Consts(value) => constant(value as u64),
                Op::PlusUconst(addend) => binary(BinaryOp::Add, stack.pop()?, constant(addend)),
                Op::Convert { bits: from, encoding } => {
                    let Some(Op::Convert { bits: to, .. }) = ops.next() else { return None };
                    stack.pop()?.resized(from, false).resized(to, encoding == gimli::DW_ATE_signed)
                }
                Op::Deref => Entry::apply(Operation::Load, stack_bits, [stack.pop()?]),
                Op::DerefSize(bytes @ 1..) => Entry::apply(Operation::Load, u32::from(bytes) * 8, [stack.pop()?]),
                Op::Plain(gimli::DW_OP_not) => binary(BinaryOp::Xor, stack.pop()?, constant(u64::MAX)),
                Op::Plain(gimli::DW_OP_dup) => stack.last()?.clone(),
                Op::Plain(gimli::DW_OP_over) => stack.iter().nth_back(1)?.clone(),
                Op::Plain(gimli::DW_OP_swap) => stack.remove(stack.len().checked_sub(2)?),
                Op::Plain(opcode) => {
                    let (right, left) = (stack.pop()?, stack.pop()?);
                    match binary_op(opcode) {
                        Some(BinaryOp::SRem) => binary(BinaryOp::URem, left, right),
                        Some(op) => binary(op, left, right),
                        None => {
                            let predicate = Predicate { relation: relation(opcode)?, signed: true };
                            Entry::apply(Operation::Compare(predicate), 1, [left, right])
                        }
                    }
                }
                _ => return None,
            };
            (entry.size <= LARGEST_TERM && entry.bits <= stack_bits).then_some(())?;
            stack.push(entry.resized(stack_bits, false));
        }
        Some(Self { term: stack.pop()?.term, bits: stack_bits, ambiguity: None })
    }
}
