//! Reads an expression back as the instructions that LLVM salvaged into it.
//!
//! Each operand has a type and each cast left its widths behind, so the width of every step can usually be
//! recovered. But LLVM also swaps an operand for one of another width and leaves the operations as they were. A
//! formula that may not be what the program computed says why in its [`Ambiguity`].

use gimli::{DwAte, DwOp};

use super::{
    BinaryOp, Computation, Function, Input, Kind, Location, Metadata, Op, Operation, Predicate, Promises, Record,
    Relation, Types, Value, sign_extended,
};

/// Longer expressions are not read, which bounds the depth of a [`Term`].
pub(super) const LONGEST_EXPRESSION: usize = 512;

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
    pub ambiguity: Option<Ambiguity>,
}

/// Why an expression does not say for certain what the program computed. The gravest comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ambiguity {
    /// A comparison's result has one bit, so nothing shows whether its operand was swapped for a wider one.
    ComparedWidth,
    /// When LLVM swaps an operand for a narrower one, it extends the result by the variable's signedness, whatever
    /// the bits that it lost. That looks the same as an extension which the program made.
    GuessedExtension,
    /// Signed and unsigned comparisons share their opcodes.
    Signedness,
    /// The widths of the operands, the steps and the variable do not add up.
    Widths,
}

/// What the type of a record's variable tells about its value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Variable {
    /// Of the part that the record describes.
    pub bits: Option<u32>,
    pub is_signed: bool,
    pub is_boolean: bool,
    /// The extension that LLVM would guess for it. It does not look through typedefs or qualifiers.
    guess: Option<DwAte>,
}

impl Variable {
    pub fn of(record: &Record, metadata: &Metadata) -> Self {
        let node = record.variable.node;
        let guess = match metadata.node(node, "type").and_then(|ty| metadata.word(ty, "encoding")) {
            Some("DW_ATE_signed" | "DW_ATE_signed_char") => Some(gimli::DW_ATE_signed),
            Some("DW_ATE_unsigned" | "DW_ATE_unsigned_char") => Some(gimli::DW_ATE_unsigned),
            _ => None,
        };
        let (is_signed, is_boolean) = (metadata.is_signed(node), metadata.is_boolean(node));
        Self { bits: record.bits(metadata), is_signed, is_boolean, guess }
    }

    /// Bits that have no type in the source.
    pub fn untyped(bits: u32) -> Self {
        Self { bits: Some(bits), ..Self::default() }
    }
}

struct Entry {
    term: Term,
    /// `None` for a constant, which takes the width of what it is combined with.
    bits: Option<u32>,
    is_pointer: bool,
    /// Written with `DW_OP_consts`, which is how a signed comparison differs from an unsigned one.
    is_signed_constant: bool,
    /// Whether it is sure to have the width that the program gave it.
    has_own_width: bool,
}

impl Entry {
    fn constant(value: u64, is_signed_constant: bool) -> Self {
        Self { term: Term::Constant(value), bits: None, is_pointer: false, is_signed_constant, has_own_width: true }
    }

    fn value(&self) -> Option<i64> {
        if let Term::Constant(value) = self.term { Some(value as i64) } else { None }
    }
}

struct Reader {
    stack: Vec<Entry>,
    stack_bits: u32,
    ambiguity: Option<Ambiguity>,
    /// Whether any step depends on the bits above the ones that it produces.
    looks_up: bool,
}

impl Formula {
    /// What the body of the expression computes, for `variable`. Its steps promise not to overflow, which the
    /// instructions may or may not have.
    pub fn of(location: &Location, variable: Variable, function: &Function, types: &Types) -> Option<Self> {
        let body = location.expression.body();
        if body.len() > LONGEST_EXPRESSION {
            return None;
        }
        let mut reader =
            Reader { stack: Vec::new(), stack_bits: types.address_bits(), ambiguity: None, looks_up: false };
        let compares = body.iter().any(|op| matches!(*op, Op::Plain(opcode) if relation(opcode).is_some()));
        let mut ops = location.explicit_body().into_iter();
        while let Some(op) = ops.next() {
            match op {
                Op::Arg(index) => {
                    let (ty, value) = location.operands.get(index).map(|operand| (operand.ty, operand.value))?;
                    let (bits, is_pointer) = (Some(types.bits(ty)).filter(|&bits| bits > 0), types.is_pointer(ty));
                    reader.doubt_unless(types.is_integer_or_pointer(ty) || body.is_empty(), Ambiguity::Widths);
                    reader.stack.push(Entry {
                        term: Term::Operand(index),
                        bits: Some(bits?),
                        is_pointer,
                        is_signed_constant: false,
                        has_own_width: compares && is_never_narrowed(value, function),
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
        let fits = match variable.bits {
            Some(wanted) if location.expression.is_implicit() => {
                bits.next_multiple_of(8) == wanted.next_multiple_of(8) || (bits > wanted && !reader.looks_up)
            }
            _ => true,
        };
        reader.doubt_unless(fits, Ambiguity::Widths);
        if let [.., Op::Convert { bits: from, encoding }, Op::Convert { bits: to, .. }] = *body {
            reader.doubt_unless(from >= to || variable.guess != Some(encoding), Ambiguity::GuessedExtension);
        }
        Some(Self { term: result.term, bits, ambiguity: reader.ambiguity })
    }
}

/// Whether the value is a parameter that the function only passes on. A value that stands in for a narrower one is
/// either computed in its place, or has a user that takes its low bits.
fn is_never_narrowed(value: Value, function: &Function) -> bool {
    let Some(parameter) = value.local().filter(|_| function.definition(value).is_none()) else { return false };
    let mut users = function.instructions.iter().filter(|user| user.locals().any(|local| local == parameter));
    users.all(|user| matches!(user.kind, Kind::Call(_) | Kind::Store { .. }) || user.opcode == "ret")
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
    fn doubt_unless(&mut self, holds: bool, ambiguity: Ambiguity) {
        self.ambiguity = self.ambiguity.max((!holds).then_some(ambiguity));
    }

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
        // The flags are gone. With these, the checker can tell a value that is wrong only after an overflow.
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
        self.stack.push(Entry { term, bits: Some(bits), is_pointer, is_signed_constant: false, has_own_width: false });
    }

    fn resize(&mut self, from: u32, to: u32, signed: bool) -> Option<()> {
        let input = self.stack.pop()?;
        match input.bits {
            Some(bits) if bits > from => {
                self.doubt_unless(!self.looks_up, Ambiguity::Widths);
                self.push(Operation::Resize { signed: false }, from, vec![input], from);
            }
            bits => {
                self.doubt_unless(bits.is_none_or(|bits| bits == from), Ambiguity::Widths);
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
        self.doubt_unless(right.bits.is_none_or(|other| other == bits), Ambiguity::Widths);
        let fits = |value: i64| sign_extended(value.into(), bits) == value.into();
        if let Some(op) = binary_op(opcode) {
            self.looks_up |= matches!(op, BinaryOp::SDiv | BinaryOp::SRem | BinaryOp::LShr | BinaryOp::AShr);
            let is_in_range = right.value().is_none_or(|value| match op {
                // Folding makes constants that outgrow the width, harmlessly.
                BinaryOp::Add | BinaryOp::Mul => true,
                BinaryOp::Shl | BinaryOp::LShr | BinaryOp::AShr => (0..i64::from(bits)).contains(&value),
                _ => fits(value),
            });
            self.doubt_unless(is_in_range, Ambiguity::Widths);
            self.push(Operation::Binary(op), bits, vec![left, right], bits);
        } else {
            let relation = relation(opcode)?;
            self.doubt_unless(right.value().is_none_or(fits), Ambiguity::Widths);
            let is_equality = matches!(relation, Relation::Eq | Relation::Ne);
            self.doubt_unless(is_equality || right.value().is_some(), Ambiguity::Signedness);
            let is_sure = |entry: &Entry| entry.has_own_width || entry.is_pointer || bits <= 8;
            self.doubt_unless(is_sure(&left) && is_sure(&right), Ambiguity::ComparedWidth);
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

pub(super) fn binary_op(opcode: DwOp) -> Option<BinaryOp> {
    use BinaryOp::*;
    [Add, Sub, Mul, SDiv, SRem, And, Or, Xor, Shl, LShr, AShr].into_iter().find(|op| op.opcode() == opcode)
}

pub(super) fn relation(opcode: DwOp) -> Option<Relation> {
    use Relation::*;
    [Eq, Ne, Lt, Le, Gt, Ge].into_iter().find(|relation| relation.opcode() == opcode)
}
