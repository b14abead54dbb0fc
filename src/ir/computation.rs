//! A *computation* is what an IR instruction computes, with its types reduced to widths and strides.

use gimli::DwOp;
use smallvec::SmallVec;

use super::{
    BinaryOp, CastOp, Function, Instruction, Kind, Operand, PoisonFlags, Predicate, Relation, Type, TypeId, Types,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operation {
    Binary(BinaryOp),
    Compare(Predicate),
    /// Changes the width.
    Resize {
        signed: bool,
    },
    /// A cast that changes no bit.
    Reinterpret,
    /// The first input, plus `offset`, plus each further input times its stride.
    Address {
        offset: i64,
        strides: Vec<u64>,
    },
    Select,
    Freeze,
    Load,
}

#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub bits: u32,
    /// Sign-extended, if the input is an integer constant.
    pub constant: Option<i128>,
}

#[derive(Clone, Debug)]
pub struct Computation {
    pub operation: Operation,
    pub poison_flags: PoisonFlags,
    pub inputs: SmallVec<[Input; 3]>,
    /// The width of the result.
    pub bits: u32,
    /// False if it works on vectors, or selects between floats or aggregates.
    pub scalar: bool,
}

/// The low `bits` of `value`, as a signed number.
pub fn sign_extended(value: i128, bits: u32) -> i128 {
    let unused = 128 - bits.clamp(1, 128);
    value << unused >> unused
}

/// The mask of a value this wide.
pub fn low_bits(bits: u32) -> u64 {
    u64::MAX >> 64u32.saturating_sub(bits).min(63)
}

impl BinaryOp {
    /// The DWARF operation that looks like this one. Its signedness may differ.
    pub fn opcode(self) -> DwOp {
        match self {
            Self::Add => gimli::DW_OP_plus,
            Self::Sub => gimli::DW_OP_minus,
            Self::Mul => gimli::DW_OP_mul,
            Self::SDiv | Self::UDiv => gimli::DW_OP_div,
            Self::SRem | Self::URem => gimli::DW_OP_mod,
            Self::And => gimli::DW_OP_and,
            Self::Or => gimli::DW_OP_or,
            Self::Xor => gimli::DW_OP_xor,
            Self::Shl => gimli::DW_OP_shl,
            Self::LShr => gimli::DW_OP_shr,
            Self::AShr => gimli::DW_OP_shra,
        }
    }
}

impl Relation {
    pub fn opcode(self) -> DwOp {
        match self {
            Self::Eq => gimli::DW_OP_eq,
            Self::Ne => gimli::DW_OP_ne,
            Self::Lt => gimli::DW_OP_lt,
            Self::Le => gimli::DW_OP_le,
            Self::Gt => gimli::DW_OP_gt,
            Self::Ge => gimli::DW_OP_ge,
        }
    }
}

impl<'a> Function<'a> {
    /// The computation and the operand behind each of its inputs, or `None` for an instruction that no [`Operation`]
    /// describes.
    pub fn computation(
        &self,
        instruction: &Instruction<'a>,
        types: &Types,
    ) -> Option<(Computation, SmallVec<[Operand<'a>; 3]>)> {
        let mut operands: SmallVec<[_; 3]> = instruction.operands.iter().copied().collect();
        let first = operands.first()?.ty;
        let none = PoisonFlags::default();
        let (operation, poison_flags, result) = match instruction.kind {
            Kind::Binary(op, poison_flags) => (Operation::Binary(op), poison_flags, first),
            Kind::Compare(predicate, poison_flags) => (Operation::Compare(predicate), poison_flags, first),
            Kind::Cast(op, to, poison_flags) => {
                let operation = if op == CastOp::Bitcast || types.bits(first) == types.bits(to) {
                    Operation::Reinterpret
                } else if types.is_integer_or_pointer(first) && types.is_integer_or_pointer(to) {
                    Operation::Resize { signed: op == CastOp::SExt }
                } else {
                    return None;
                };
                (operation, poison_flags, to)
            }
            Kind::Gep(source) => (address(source, &mut operands, types)?, none, first),
            Kind::Select => (Operation::Select, none, operands[1].ty),
            Kind::Freeze => (Operation::Freeze, none, first),
            Kind::Load { ty, simple: true, .. } => (Operation::Load, none, ty),
            _ => return None,
        };
        let input = |operand: &Operand| Input { bits: types.bits(operand.ty), constant: types.integer(operand) };
        let computation = Computation {
            bits: if let Operation::Compare(_) = operation { 1 } else { types.bits(result) },
            scalar: match operation {
                Operation::Reinterpret | Operation::Freeze => !types.is_vector(first) && !types.is_vector(result),
                _ => operands.iter().all(|operand| types.is_integer_or_pointer(operand.ty)),
            },
            inputs: operands.iter().map(input).collect(),
            operation,
            poison_flags,
        };
        let is_sized = computation.bits > 0 && computation.inputs.iter().all(|input| input.bits > 0);
        if is_sized { Some((computation, operands)) } else { None }
    }
}

/// Folds a GEP's constant indices into one offset. `operands` is left with the base and each distinct variable index.
fn address(source: TypeId, operands: &mut SmallVec<[Operand; 3]>, types: &Types) -> Option<Operation> {
    let indices: SmallVec<[_; 4]> = operands.drain(1..).collect();
    let (mut offset, mut strides, mut ty) = (0u64, Vec::<u64>::new(), source);
    for (depth, index) in indices.iter().enumerate() {
        let constant = types.integer(index);
        let is_in_vector = depth > 0 && types.is_vector(ty);
        if depth > 0 {
            ty = match types.get(ty) {
                Type::Array(_, element) | Type::Vector(_, element) | Type::Scalable(_, element) => *element,
                Type::Struct { fields, .. } => {
                    let field = usize::try_from(constant?).ok()?;
                    offset = offset.wrapping_add(*types.layout_of(ty)?.field_offsets.get(field)?);
                    ty = fields[field];
                    continue;
                }
                _ => return None,
            };
        }
        // A vector's elements have no padding between them.
        let layout = types.layout_of(ty)?;
        let stride = if is_in_vector { layout.bits.div_ceil(8).into() } else { layout.stride };
        if constant != Some(0) && is_scalable(ty, types) {
            return None;
        }
        let repeated = operands[1..].iter().position(|seen| seen.value == index.value);
        match (constant, repeated) {
            (Some(constant), _) => offset = offset.wrapping_add(stride.wrapping_mul(constant as u64)),
            (None, Some(place)) => strides[place] = strides[place].wrapping_add(stride),
            (None, None) if stride == 0 => {}
            (None, None) => {
                operands.push(*index);
                strides.push(stride);
            }
        }
    }
    let offset = sign_extended(offset.into(), types.bits(operands[0].ty)) as i64;
    Some(Operation::Address { offset, strides })
}

/// Whether a sized type's size is known only at run time.
fn is_scalable(mut ty: TypeId, types: &Types) -> bool {
    while let Type::Array(_, element) = types.get(ty) {
        ty = *element;
    }
    matches!(types.get(ty), Type::Scalable(..))
}
