//! Works out from a `DIExpression` which IR instructions LLVM salvaged into it. The result is a *formula*: a tree of
//! those instructions over the debug record's operands.
//!
//! Each operand has a type and each cast left its widths behind, so the width of every step can usually be
//! recovered. But LLVM also swaps an operand for one of another width and leaves the operations as they were. A
//! formula that may not be what the program computed says why in its [`Ambiguity`].

use gimli::{DwAte, DwOp};

use super::interpret::{self, Leaf, NoFormula, Unary};
use super::{
    BinaryOp, Computation, Function, Input, Kind, Location, Metadata, Op, Operation, PoisonFlags, Predicate, Record,
    Relation, Types, Value, sign_extended,
};
use crate::stack_machine::{Domain, is_comparison};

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

/// Why an expression does not say for certain what the program computed. The variants go from the least serious to the
/// most.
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
pub struct VariableType {
    /// The size of the part that the record describes.
    pub bits: Option<u32>,
    pub is_signed: bool,
    pub is_boolean: bool,
    /// The extension that LLVM would guess for it. It does not look through typedefs or qualifiers.
    guessed_extension: Option<DwAte>,
}

impl VariableType {
    pub fn of(record: &Record, metadata: &Metadata) -> Self {
        let node = record.variable.node;
        let guessed_extension = match metadata.node(node, "type").and_then(|ty| metadata.word(ty, "encoding")) {
            Some("DW_ATE_signed" | "DW_ATE_signed_char") => Some(gimli::DW_ATE_signed),
            Some("DW_ATE_unsigned" | "DW_ATE_unsigned_char") => Some(gimli::DW_ATE_unsigned),
            _ => None,
        };
        let (is_signed, is_boolean) = (metadata.is_signed(node), metadata.is_boolean(node));
        Self { bits: record.bits(metadata), is_signed, is_boolean, guessed_extension }
    }

    /// The type for a value that is no source variable, of which only the width is known.
    pub fn untyped(bits: u32) -> Self {
        Self { bits: Some(bits), ..Self::default() }
    }
}

/// An entry of the expression's stack.
#[derive(Clone)]
struct StackEntry {
    term: Term,
    /// `None` for a constant, which takes the width of what it is combined with.
    bits: Option<u32>,
    is_pointer: bool,
    /// Written with `DW_OP_consts`, which is how a signed comparison differs from an unsigned one.
    is_signed_constant: bool,
    /// Whether it is sure to have the width that the program gave it.
    has_own_width: bool,
}

impl StackEntry {
    fn constant(value: u64, is_signed_constant: bool) -> Self {
        Self { term: Term::Constant(value), bits: None, is_pointer: false, is_signed_constant, has_own_width: true }
    }

    fn as_constant(&self) -> Option<i64> {
        if let Term::Constant(value) = self.term { Some(value as i64) } else { None }
    }
}

struct FormulaReader<'r, 'l, 'f> {
    location: &'r Location<'l>,
    function: &'r Function<'f>,
    types: &'r Types<'r>,
    has_comparison: bool,
    stack_bits: u32,
    ambiguity: Option<Ambiguity>,
    /// Whether the low bits of any step's result depend on the high bits of its inputs, as in a division.
    depends_on_high_bits: bool,
}

impl Formula {
    /// What the body of the expression computes for `variable`. Every step is marked as not overflowing, though the
    /// instruction that it stands for may have had no such flag.
    pub fn of(location: &Location, variable: VariableType, function: &Function, types: &Types) -> Option<Self> {
        let body = location.expression.body();
        // No salvaged instruction leaves these operations behind.
        let rearranges = |op: &Op| matches!(*op, Op::Plain(gimli::DW_OP_dup | gimli::DW_OP_over | gimli::DW_OP_swap));
        if body.iter().any(rearranges) {
            return None;
        }
        let mut reader = FormulaReader {
            location,
            function,
            types,
            has_comparison: body.iter().any(|op| matches!(*op, Op::Plain(opcode) if is_comparison(opcode))),
            stack_bits: types.address_bits(),
            ambiguity: None,
            depends_on_high_bits: false,
        };
        let mut stack = interpret::run(location, &mut reader)?;
        let result = stack.pop()?;
        if !stack.is_empty() {
            return None;
        }
        let bits = result.bits.unwrap_or(reader.stack_bits);
        // A pass may swap an operand for one of another width and leave the expression alone.
        let fits = match variable.bits {
            Some(wanted) if location.expression.is_implicit() => {
                bits.next_multiple_of(8) == wanted.next_multiple_of(8)
                    || (bits > wanted && !reader.depends_on_high_bits)
            }
            _ => true,
        };
        reader.ambiguous_unless(fits, Ambiguity::Widths);
        if let [.., Op::Convert { bits: from, encoding }, Op::Convert { bits: to, .. }] = *body {
            reader.ambiguous_unless(
                from >= to || variable.guessed_extension != Some(encoding),
                Ambiguity::GuessedExtension,
            );
        }
        Some(Self { term: result.term, bits, ambiguity: reader.ambiguity })
    }
}

/// Whether the value is a parameter that the function only passes on, stores or returns. LLVM cannot have swapped such
/// a value in for a narrower one: a substitute is either an instruction, or has a user that takes its low bits.
fn is_never_narrowed(value: Value, function: &Function) -> bool {
    let Some(parameter) = value.local() else { return false };
    if function.definition(value).is_some() {
        return false;
    }
    let mut users = function.instructions.iter().filter(|user| user.locals().any(|local| local == parameter));
    users.all(|user| matches!(user.kind, Kind::Call(_) | Kind::Store { .. }) || user.opcode == "ret")
}

/// The instruction that each operation would stand for if it were alone. This is the fallback for an expression that
/// cannot be read as a [`Formula`]. Only the casts have their true widths.
pub fn separate_steps(location: &Location, types: &Types) -> Vec<Computation> {
    let step = |operation, from, bits| {
        let inputs = [Input { bits: from, constant: None }].into_iter().collect();
        Computation { operation, poison_flags: PoisonFlags::default(), inputs, bits, scalar: true }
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
                ops.next();
                Some(offset.clone())
            }
            (Op::PlusUconst(_), _) => Some(offset.clone()),
            (Op::Plain(opcode), _) => binary_op(opcode)
                .map(Operation::Binary)
                .or(relation(opcode).map(|relation| Operation::Compare(Predicate { relation, signed: false }))),
            _ => None,
        };
        if let Some(operation) = operation {
            steps.push(step(operation, stack_bits, stack_bits));
        }
    }
    steps
}

impl Domain<Leaf, Unary> for FormulaReader<'_, '_, '_> {
    type Value = StackEntry;
    type Error = NoFormula;

    fn nullary(&mut self, leaf: Leaf) -> Result<StackEntry, NoFormula> {
        match leaf {
            Leaf::Constant { value, is_signed } => Ok(StackEntry::constant(value, is_signed)),
            Leaf::Operand(index) => self.operand(index),
        }
    }

    fn unary(&mut self, operation: Unary, operand: StackEntry) -> Result<StackEntry, NoFormula> {
        Ok(match operation {
            Unary::Convert { from, to, signed } => self.resize(operand, from, to, signed),
            Unary::Load { bits } => {
                apply(Operation::Load, bits.unwrap_or(self.stack_bits), vec![operand], self.stack_bits)
            }
        })
    }

    fn binary(&mut self, opcode: DwOp, left: StackEntry, right: StackEntry) -> Result<StackEntry, NoFormula> {
        // The optimiser has turned each subtraction of a constant into an addition.
        if let (gimli::DW_OP_minus, Some(value)) = (opcode, right.as_constant()) {
            return self.binary(gimli::DW_OP_plus, left, StackEntry::constant(value.wrapping_neg() as u64, false));
        }
        if opcode == gimli::DW_OP_plus && left.is_pointer {
            return Ok(self.address(left, right));
        }
        let bits = left.bits.or(right.bits).unwrap_or(self.stack_bits);
        self.ambiguous_unless(right.bits.is_none_or(|other| other == bits), Ambiguity::Widths);
        Ok(match binary_op(opcode) {
            Some(op) => self.arithmetic(op, left, right, bits),
            None => self.comparison(relation(opcode).ok_or(NoFormula)?, left, right, bits),
        })
    }
}

impl FormulaReader<'_, '_, '_> {
    fn ambiguous_unless(&mut self, holds: bool, ambiguity: Ambiguity) {
        if !holds {
            self.ambiguity = self.ambiguity.max(Some(ambiguity));
        }
    }

    fn operand(&mut self, index: usize) -> Result<StackEntry, NoFormula> {
        let operand = self.location.operands.get(index).ok_or(NoFormula)?;
        let bits = self.types.bits(operand.ty);
        if bits == 0 {
            return Err(NoFormula);
        }
        let is_used_as_it_is = self.location.expression.body().is_empty();
        self.ambiguous_unless(self.types.is_integer_or_pointer(operand.ty) || is_used_as_it_is, Ambiguity::Widths);
        Ok(StackEntry {
            term: Term::Operand(index),
            bits: Some(bits),
            is_pointer: self.types.is_pointer(operand.ty),
            is_signed_constant: false,
            // This is computed only if there is a comparison, since nothing else reads it and it takes a pass over the
            // function.
            has_own_width: self.has_comparison && is_never_narrowed(operand.value, self.function),
        })
    }

    fn resize(&mut self, mut input: StackEntry, from: u32, to: u32, signed: bool) -> StackEntry {
        if input.bits.is_some_and(|bits| bits > from) {
            self.ambiguous_unless(!self.depends_on_high_bits, Ambiguity::Widths);
            input = apply(Operation::Resize { signed: false }, from, vec![input], from);
        } else {
            self.ambiguous_unless(input.bits.is_none_or(|bits| bits == from), Ambiguity::Widths);
        }
        apply(Operation::Resize { signed }, to, vec![input], from)
    }

    fn arithmetic(&mut self, op: BinaryOp, left: StackEntry, right: StackEntry, bits: u32) -> StackEntry {
        self.depends_on_high_bits |= matches!(op, BinaryOp::SDiv | BinaryOp::SRem | BinaryOp::LShr | BinaryOp::AShr);
        let is_in_range = right.as_constant().is_none_or(|value| match op {
            // Constant folding can make these constants outgrow the width, which does no harm.
            BinaryOp::Add | BinaryOp::Mul => true,
            BinaryOp::Shl | BinaryOp::LShr | BinaryOp::AShr => (0..i64::from(bits)).contains(&value),
            _ => fits_in(value, bits),
        });
        self.ambiguous_unless(is_in_range, Ambiguity::Widths);
        apply(Operation::Binary(op), bits, vec![left, right], bits)
    }

    fn comparison(&mut self, relation: Relation, left: StackEntry, right: StackEntry, bits: u32) -> StackEntry {
        let constant = right.as_constant();
        self.ambiguous_unless(constant.is_none_or(|value| fits_in(value, bits)), Ambiguity::Widths);
        let is_equality = matches!(relation, Relation::Eq | Relation::Ne);
        self.ambiguous_unless(is_equality || constant.is_some(), Ambiguity::Signedness);
        let has_sure_width = |entry: &StackEntry| entry.has_own_width || entry.is_pointer || bits <= 8;
        self.ambiguous_unless(has_sure_width(&left) && has_sure_width(&right), Ambiguity::ComparedWidth);
        let predicate = Predicate { relation, signed: right.is_signed_constant };
        apply(Operation::Compare(predicate), 1, vec![left, right], bits)
    }

    /// Reads an addition to a pointer as a `getelementptr`.
    fn address(&self, base: StackEntry, mut index: StackEntry) -> StackEntry {
        let bits = base.bits.unwrap_or(self.stack_bits);
        if let Some(offset) = index.as_constant() {
            return apply(Operation::Address { offset, strides: Vec::new() }, bits, vec![base], bits);
        }
        let mut stride = 1;
        if let Term::Apply(computation, inputs) = &index.term
            && computation.operation == Operation::Binary(BinaryOp::Mul)
            && let [unscaled, Term::Constant(factor)] = &inputs[..]
        {
            stride = *factor;
            index.term = unscaled.clone();
        }
        apply(Operation::Address { offset: 0, strides: vec![stride] }, bits, vec![base, index], bits)
    }
}

fn fits_in(value: i64, bits: u32) -> bool {
    sign_extended(value.into(), bits) == value.into()
}

/// The result, `bits` wide, of an operation on `inputs`. Constants have no width of their own, and get `constant_bits`.
fn apply(operation: Operation, bits: u32, inputs: Vec<StackEntry>, constant_bits: u32) -> StackEntry {
    let describe = |entry: &StackEntry| {
        let bits = entry.bits.unwrap_or(constant_bits);
        Input { bits, constant: entry.as_constant().map(|value| sign_extended(value.into(), bits)) }
    };
    // An expression does not keep the instruction's `nsw` and `nuw` flags. Assuming them lets the checker recognise a
    // value that is wrong only after an overflow.
    let adds_negative = inputs.iter().any(|input| input.as_constant().is_some_and(|value| value < 0));
    let poison_flags = match operation {
        Operation::Binary(_) => {
            PoisonFlags { no_signed_wrap: true, no_unsigned_wrap: !adds_negative, ..PoisonFlags::default() }
        }
        _ => PoisonFlags::default(),
    };
    let is_pointer = matches!(operation, Operation::Address { .. } | Operation::Load);
    let computation =
        Computation { operation, poison_flags, inputs: inputs.iter().map(describe).collect(), bits, scalar: true };
    let term = Term::Apply(Box::new(computation), inputs.into_iter().map(|entry| entry.term).collect());
    StackEntry { term, bits: Some(bits), is_pointer, is_signed_constant: false, has_own_width: false }
}

pub(super) fn binary_op(opcode: DwOp) -> Option<BinaryOp> {
    use BinaryOp::*;
    [Add, Sub, Mul, SDiv, SRem, And, Or, Xor, Shl, LShr, AShr].into_iter().find(|op| op.opcode() == opcode)
}

pub(super) fn relation(opcode: DwOp) -> Option<Relation> {
    use Relation::*;
    [Eq, Ne, Lt, Le, Gt, Ge].into_iter().find(|relation| relation.opcode() == opcode)
}
