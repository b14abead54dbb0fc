//! Reads an expression back as the instructions that LLVM salvaged into it.
//!
//! Each operand has a type and each cast left its widths behind, so the width of every step can be
//! recovered. Where the widths do not add up, or the expression has lost a comparison's signedness,
//! the formula is not `certain`.

use gimli::DwOp;

use super::{
    BinaryOp, Computation, Input, Location, Op, Operation, Predicate, Promises, Relation, Types, sign_extended,
};

/// Longer expressions are not read, which bounds the depth of a [`Term`].
const LONGEST_EXPRESSION: usize = 512;

#[derive(Clone, Debug)]
pub enum Term {
    Operand(usize),
    Constant(u64),
    Apply(Box<Computation>, Vec<Term>),
}

#[derive(Clone, Debug)]
pub struct Formula {
    pub term: Term,
    pub bits: u32,
    pub certain: bool,
}

struct Entry {
    term: Term,
    /// `None` for a constant, which takes the width of what it is combined with.
    bits: Option<u32>,
    is_pointer: bool,
    /// Written with `DW_OP_consts`, which is how a signed comparison differs from an unsigned one.
    is_signed_constant: bool,
}

impl Entry {
    fn constant(value: u64, is_signed_constant: bool) -> Self {
        Self { term: Term::Constant(value), bits: None, is_pointer: false, is_signed_constant }
    }

    fn value(&self) -> Option<i64> {
        if let Term::Constant(value) = self.term { Some(value as i64) } else { None }
    }
}

struct Reader {
    stack: Vec<Entry>,
    stack_bits: u32,
    certain: bool,
    /// Whether any step depends on the bits above the ones that it produces.
    looks_up: bool,
}

impl Formula {
    /// What the body of the expression computes, for a variable of `variable_bits`.
    pub fn of(location: &Location, variable_bits: Option<u32>, types: &Types) -> Option<Self> {
        let body = location.expression.body();
        if body.len() > LONGEST_EXPRESSION {
            return None;
        }
        let mut reader = Reader { stack: Vec::new(), stack_bits: types.address_bits(), certain: true, looks_up: false };
        let mut ops = location.explicit_body().into_iter();
        while let Some(op) = ops.next() {
            match op {
                Op::Arg(index) => {
                    let ty = location.operands.get(index)?.ty;
                    let (bits, is_pointer) = (Some(types.bits(ty)).filter(|&bits| bits > 0), types.is_pointer(ty));
                    reader.certain &= types.is_integer_or_pointer(ty) || body.is_empty();
                    reader.stack.push(Entry {
                        term: Term::Operand(index),
                        bits: Some(bits?),
                        is_pointer,
                        is_signed_constant: false,
                    });
                }
                Op::Convert { bits: from, encoding } => {
                    let Some(Op::Convert { bits: to, .. }) = ops.next() else { return None };
                    reader.resize(from, to, encoding == gimli::DW_ATE_signed)?;
                }
                _ => reader.step(op)?,
            }
        }
        let result = reader.stack.pop().filter(|_| reader.stack.is_empty())?;
        let bits = result.bits.unwrap_or(reader.stack_bits);
        // A pass may swap an operand for one of another width and leave the expression alone.
        let fits = match variable_bits {
            Some(wanted) if location.expression.is_implicit() => {
                bits.next_multiple_of(8) == wanted.next_multiple_of(8) || (bits > wanted && !reader.looks_up)
            }
            _ => true,
        };
        Some(Self { term: result.term, bits, certain: reader.certain && fits })
    }
}

/// For an expression that is no [`Formula`]: the instruction that each operation would stand for by itself.
/// Only casts have their true widths.
pub fn separate_steps(location: &Location, types: &Types) -> Vec<Computation> {
    let step = |operation, from, bits| {
        let inputs = [Input { bits: from, constant: None }].into_iter().collect();
        Computation { operation, promises: Promises::default(), inputs, bits, scalar: true }
    };
    let offset = match location.operands.first() {
        Some(base) if types.is_pointer(base.ty) => Operation::Address { offset: 0, strides: Vec::new() },
        _ => Operation::Binary(BinaryOp::Add),
    };
    let (mut steps, stack_bits) = (Vec::new(), types.address_bits());
    let mut ops = location.expression.body().iter().map(|op| op.spelled_out()).peekable();
    while let Some(op) = ops.next() {
        let operation = match (op, ops.peek()) {
            (Op::Convert { bits: from, encoding }, Some(&Op::Convert { bits: to, .. })) => {
                steps.push(step(Operation::Resize { signed: encoding == gimli::DW_ATE_signed }, from, to));
                ops.next();
                continue;
            }
            (Op::Constu(_), Some(Op::Plain(gimli::DW_OP_plus | gimli::DW_OP_minus))) => {
                ops.next().map(|_| offset.clone())
            }
            (Op::PlusUconst(_), _) => Some(offset.clone()),
            (Op::Plain(gimli::DW_OP_not), _) => Some(Operation::Binary(BinaryOp::Xor)),
            (Op::Plain(opcode), _) => binary_op(opcode)
                .map(Operation::Binary)
                .or(relation(opcode).map(|relation| Operation::Compare(Predicate { relation, signed: false }))),
            _ => None,
        };
        steps.extend(operation.map(|operation| step(operation, stack_bits, stack_bits)));
    }
    steps
}

impl Reader {
    fn step(&mut self, op: Op) -> Option<()> {
        match op.spelled_out() {
            Op::Constu(value) => self.stack.push(Entry::constant(value, false)),
            Op::Consts(value) => self.stack.push(Entry::constant(value as u64, true)),
            Op::PlusUconst(addend) => return self.combine(gimli::DW_OP_plus, Entry::constant(addend, false)),
            Op::Plain(gimli::DW_OP_not) => return self.combine(gimli::DW_OP_xor, Entry::constant(u64::MAX, false)),
            Op::Plain(opcode) => return self.stack.pop().and_then(|right| self.combine(opcode, right)),
            Op::Deref | Op::DerefSize(1..) => {
                let address = self.stack.pop()?;
                let bits = if let Op::DerefSize(bytes) = op { u32::from(bytes) * 8 } else { self.stack_bits };
                self.push(Operation::Load, bits, vec![address], self.stack_bits);
            }
            _ => return None,
        }
        Some(())
    }

    /// `input_bits` is the width given to inputs that have none.
    fn push(&mut self, operation: Operation, bits: u32, inputs: Vec<Entry>, input_bits: u32) {
        let describe = |entry: &Entry| {
            let bits = entry.bits.unwrap_or(input_bits);
            Input { bits, constant: entry.value().map(|value| sign_extended(value.into(), bits)) }
        };
        // The flags are gone. Assuming them keeps the checker from blaming an overflow that was undefined.
        let adds_negative = inputs.iter().any(|input| input.value().is_some_and(|value| value < 0));
        let promises = match operation {
            Operation::Binary(_) => {
                Promises { no_signed_wrap: true, no_unsigned_wrap: !adds_negative, ..Promises::default() }
            }
            _ => Promises::default(),
        };
        let is_pointer = matches!(operation, Operation::Address { .. } | Operation::Load);
        let computation =
            Computation { operation, promises, inputs: inputs.iter().map(describe).collect(), bits, scalar: true };
        let term = Term::Apply(Box::new(computation), inputs.into_iter().map(|entry| entry.term).collect());
        self.stack.push(Entry { term, bits: Some(bits), is_pointer, is_signed_constant: false });
    }

    fn resize(&mut self, from: u32, to: u32, signed: bool) -> Option<()> {
        let input = self.stack.pop()?;
        match input.bits {
            Some(bits) if bits > from => {
                self.certain &= !self.looks_up;
                self.push(Operation::Resize { signed: false }, from, vec![input], from);
            }
            bits => {
                self.certain &= bits.is_none_or(|bits| bits == from);
                self.stack.push(input);
            }
        }
        let input = self.stack.pop()?;
        self.push(Operation::Resize { signed }, to, vec![input], from);
        Some(())
    }

    fn combine(&mut self, mut opcode: DwOp, mut right: Entry) -> Option<()> {
        let left = self.stack.pop()?;
        // The optimiser has turned each subtraction of a constant into an addition.
        if let (gimli::DW_OP_minus, Some(value)) = (opcode, right.value()) {
            (opcode, right) = (gimli::DW_OP_plus, Entry::constant(value.wrapping_neg() as u64, false));
        }
        if opcode == gimli::DW_OP_plus && left.is_pointer {
            self.address(left, right);
            return Some(());
        }
        let bits = left.bits.or(right.bits).unwrap_or(self.stack_bits);
        self.certain &= right.bits.is_none_or(|other| other == bits);
        let fits = |value: i64| sign_extended(value.into(), bits) == value.into();
        if let Some(op) = binary_op(opcode) {
            self.looks_up |= matches!(op, BinaryOp::SDiv | BinaryOp::SRem | BinaryOp::LShr | BinaryOp::AShr);
            self.certain &= right.value().is_none_or(|value| match op {
                // Folding makes constants that outgrow the width, harmlessly.
                BinaryOp::Add | BinaryOp::Mul => true,
                BinaryOp::Shl | BinaryOp::LShr | BinaryOp::AShr => (0..i64::from(bits)).contains(&value),
                _ => fits(value),
            });
            self.push(Operation::Binary(op), bits, vec![left, right], bits);
        } else {
            let relation = relation(opcode)?;
            self.certain &= right.value().map_or(matches!(relation, Relation::Eq | Relation::Ne), fits);
            let predicate = Predicate { relation, signed: right.is_signed_constant };
            self.push(Operation::Compare(predicate), 1, vec![left, right], bits);
        }
        Some(())
    }

    fn address(&mut self, base: Entry, mut index: Entry) {
        let bits = base.bits.unwrap_or(self.stack_bits);
        if let Some(offset) = index.value() {
            return self.push(Operation::Address { offset, strides: Vec::new() }, bits, vec![base], bits);
        }
        let mut stride = 1;
        if let Term::Apply(computation, inputs) = &index.term
            && let (Operation::Binary(BinaryOp::Mul), [scaled, Term::Constant(factor)]) =
                (&computation.operation, &inputs[..])
        {
            (stride, index.term) = (*factor, scaled.clone());
        }
        self.push(Operation::Address { offset: 0, strides: vec![stride] }, bits, vec![base, index], bits);
    }
}

fn binary_op(opcode: DwOp) -> Option<BinaryOp> {
    use BinaryOp::*;
    [Add, Sub, Mul, SDiv, SRem, And, Or, Xor, Shl, LShr, AShr].into_iter().find(|op| op.opcode() == opcode)
}

fn relation(opcode: DwOp) -> Option<Relation> {
    use Relation::*;
    [Eq, Ne, Lt, Le, Gt, Ge].into_iter().find(|relation| relation.opcode() == opcode)
}
