//! Turns a `DIExpression` into a [`Formula`] by the meaning that DWARF gives each operation, with every value as wide
//! as the stack.
//!
//! This is for an expression that the simulator wrote, as under `arithmetic=exact`. Its operations do not map one to
//! one onto deleted instructions, as LLVM's do.

use gimli::DwOp;

use super::formula::{binary_op, relation};
use super::interpret::{self, Leaf, NoFormula, Unary};
use super::{BinaryOp, Computation, Formula, Input, Location, Operation, PoisonFlags, Predicate, Term, Types};
use crate::stack_machine::Domain;

/// The most nodes in a term. A limit is needed because `DW_OP_dup` and `DW_OP_over` can double a term with each use.
const LARGEST_TERM: usize = 4096;

#[derive(Clone)]
struct StackEntry {
    term: Term,
    bits: u32,
    /// How many nodes the term has.
    size: usize,
}

impl StackEntry {
    fn apply<const N: usize>(operation: Operation, bits: u32, inputs: [Self; N]) -> Self {
        let size = 1 + inputs.iter().map(|input| input.size).sum::<usize>();
        let widths = inputs.iter().map(|input| Input { bits: input.bits, constant: None }).collect();
        let computation =
            Computation { operation, poison_flags: PoisonFlags::default(), inputs: widths, bits, scalar: true };
        Self { term: Term::Apply(Box::new(computation), inputs.map(|input| input.term).into()), bits, size }
    }

    fn resized(self, bits: u32, signed: bool) -> Self {
        if bits == self.bits { self } else { Self::apply(Operation::Resize { signed }, bits, [self]) }
    }
}

impl Formula {
    /// The formula for a location, with its operands zero-extended to the width of the stack.
    pub fn literal(location: &Location, types: &Types) -> Option<Self> {
        let stack_bits = types.address_bits();
        let mut stack = interpret::run(location, &mut LiteralReader { location, types, stack_bits })?;
        Some(Self { term: stack.pop()?.term, bits: stack_bits, ambiguity: None })
    }
}

struct LiteralReader<'r, 'a> {
    location: &'r Location<'a>,
    types: &'r Types<'r>,
    stack_bits: u32,
}

impl LiteralReader<'_, '_> {
    /// Zero-extends a result to the width of the stack.
    fn widened(&self, entry: StackEntry) -> Result<StackEntry, NoFormula> {
        if entry.size > LARGEST_TERM || entry.bits > self.stack_bits {
            return Err(NoFormula);
        }
        Ok(entry.resized(self.stack_bits, false))
    }
}

impl Domain<Leaf, Unary> for LiteralReader<'_, '_> {
    type Value = StackEntry;
    type Error = NoFormula;

    fn nullary(&mut self, leaf: Leaf) -> Result<StackEntry, NoFormula> {
        let (term, bits) = match leaf {
            Leaf::Constant { value, .. } => (Term::Constant(value), self.stack_bits),
            Leaf::Operand(index) => {
                let operand = self.location.operands.get(index).ok_or(NoFormula)?;
                (Term::Operand(index), self.types.bits(operand.ty))
            }
        };
        if bits == 0 {
            return Err(NoFormula);
        }
        self.widened(StackEntry { term, bits, size: 1 })
    }

    fn unary(&mut self, operation: Unary, operand: StackEntry) -> Result<StackEntry, NoFormula> {
        self.widened(match operation {
            Unary::Convert { from, to, signed } => operand.resized(from, false).resized(to, signed),
            Unary::Load { bits } => StackEntry::apply(Operation::Load, bits.unwrap_or(self.stack_bits), [operand]),
        })
    }

    fn binary(&mut self, opcode: DwOp, left: StackEntry, right: StackEntry) -> Result<StackEntry, NoFormula> {
        let (operation, bits) = match binary_op(opcode) {
            // On the generic type `DW_OP_mod` is unsigned, while division and comparisons are signed.
            Some(BinaryOp::SRem) => (Operation::Binary(BinaryOp::URem), self.stack_bits),
            Some(op) => (Operation::Binary(op), self.stack_bits),
            None => {
                let relation = relation(opcode).ok_or(NoFormula)?;
                (Operation::Compare(Predicate { relation, signed: true }), 1)
            }
        };
        self.widened(StackEntry::apply(operation, bits, [left, right]))
    }
}
