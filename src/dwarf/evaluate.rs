//! Evaluating a location as gdb does: the domain of numbers for [`interpret`].
//!
//! gimli decodes the operations. Its own evaluator is not used, since it differs from gdb on typed values: it
//! lets the operands of a shift differ in type, and refuses a shift whose signedness is not its operand's.

use std::cmp::Ordering;

use gimli::{DwOp, Encoding, UnitOffset, constants as dw};
use smallvec::SmallVec;

use super::Slice;
pub use super::interpret::BaseType;
use super::interpret::{
    self, EntryValue, LocationDomain, Operation, PieceSize, SimpleLocation, Stop, TypeClass, ValueType,
};
use crate::stack_machine::{Domain, is_comparison};

/// Why a debugger shows no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// It needs something that is gone, and prints `<optimized out>`.
    Unavailable,
    /// It prints an error.
    Unreadable,
    /// What it does is not known here, or depends on its version.
    Unsupported,
}

impl From<Stop> for Failure {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Fault(_) | Stop::Undecodable => Self::Unreadable,
            Stop::Unsupported => Self::Unsupported,
        }
    }
}

/// What an operation needs from beyond registers and memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    FrameBase,
    CallFrameAddress,
    /// Where this address of the file lies in the process.
    Relocated(u64),
    /// An entry of `.debug_addr`, as it is stored.
    Indexed(usize),
    /// The argument that the caller gave for the parameter at this offset in the unit.
    Argument(usize),
}

/// One frame of the stopped program. `None` means that the debugger could not know.
pub trait Target {
    fn register(&self, number: u16) -> Option<u128>;
    fn memory(&self, address: u64, bytes: u32) -> Option<u128>;
    fn base_type(&self, offset: usize) -> Option<BaseType>;

    fn register_bits(&self, _number: u16) -> u32 {
        u128::BITS
    }

    fn register_at_entry(&self, _number: u16) -> Option<u128> {
        None
    }

    fn supply(&self, _request: Request) -> Result<u64, Failure> {
        Err(Failure::Unsupported)
    }
}

/// Where the debugger finds a variable, or a piece of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Nowhere,
    Value(u128),
    Memory(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    /// None if it is the whole variable.
    pub bits: Option<u64>,
    pub found: Found,
    /// How many bits a value has. A variable's further bits are not known.
    pub value_bits: u32,
}

pub type Pieces = SmallVec<[Piece; 2]>;

/// Evaluates a little-endian expression.
pub fn locate(bytecode: &[u8], encoding: Encoding, target: &dyn Target) -> Result<Pieces, Failure> {
    let mut evaluator = Evaluator { target, encoding, pieces: Pieces::new() };
    interpret::run(Slice::new(bytecode, gimli::RunTimeEndian::Little), encoding, &mut evaluator)?;
    Ok(evaluator.pieces)
}

/// An entry of the stack, of at most 64 bits.
#[derive(Clone, Copy)]
struct Number {
    /// The bits above the type's width are zero.
    raw: u64,
    value_type: ValueType,
    /// Whether it has DWARF's generic type. That behaves as a signed base type does, except in `DW_OP_mod`.
    is_generic: bool,
}

impl Number {
    fn width(self) -> u32 {
        self.value_type.bytes as u32 * 8
    }

    fn is_float(self) -> bool {
        self.value_type.class == TypeClass::Float
    }

    /// A number of the same type, made of the low bits of `raw`.
    fn with(self, raw: u64) -> Self {
        let mask = u64::MAX >> (64 - self.width());
        Self { raw: raw & mask, ..self }
    }

    fn with_float(self, value: f64) -> Self {
        self.with(if self.width() == 32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    fn sign_extended(self) -> i64 {
        let unused = 64 - self.width();
        self.raw.cast_signed() << unused >> unused
    }

    fn integer(self) -> Result<i128, Failure> {
        match self.value_type.class {
            TypeClass::Float => Err(Failure::Unreadable),
            TypeClass::Signed => Ok(self.sign_extended().into()),
            TypeClass::Unsigned | TypeClass::Boolean => Ok(self.raw.into()),
        }
    }

    fn float(self) -> f64 {
        match self.integer() {
            Ok(integer) => integer as f64,
            Err(_) if self.width() == 32 => f32::from_bits(self.raw as u32).into(),
            Err(_) => f64::from_bits(self.raw),
        }
    }

    /// The same value in the type of `to`.
    fn converted(self, to: Self) -> Self {
        match to.value_type.class {
            TypeClass::Float => to.with_float(self.float()),
            TypeClass::Boolean => to.with((self.float() != 0.0).into()),
            _ => to.with(self.integer().unwrap_or(self.float() as i128) as u64),
        }
    }

    fn negated(self) -> Self {
        if self.is_float() { self.with_float(-self.float()) } else { self.with(self.raw.wrapping_neg()) }
    }

    /// The bits that a variable gets from it. An integer of a base type is extended by its own signedness.
    fn variable_bits(self) -> u64 {
        match self.integer() {
            Ok(integer) if !self.is_generic => integer as u64,
            _ => self.raw,
        }
    }

    fn compare(self, opcode: DwOp, right: Self) -> bool {
        let order = match (self.integer(), right.integer()) {
            (Ok(left), Ok(right)) => Some(left.cmp(&right)),
            _ => self.float().partial_cmp(&right.float()),
        };
        match opcode {
            dw::DW_OP_eq => order.is_some_and(Ordering::is_eq),
            dw::DW_OP_lt => order.is_some_and(Ordering::is_lt),
            dw::DW_OP_le => order.is_some_and(Ordering::is_le),
            dw::DW_OP_gt => order.is_some_and(Ordering::is_gt),
            dw::DW_OP_ge => order.is_some_and(Ordering::is_ge),
            // `DW_OP_ne` is the only comparison that holds for a NaN.
            _ => order != Some(Ordering::Equal),
        }
    }

    fn float_arithmetic(self, opcode: DwOp, right: Self) -> Result<Self, Failure> {
        let (a, b) = (self.float(), right.float());
        let result = match opcode {
            dw::DW_OP_plus => a + b,
            dw::DW_OP_minus => a - b,
            dw::DW_OP_mul => a * b,
            dw::DW_OP_div => a / b,
            _ => return Err(Failure::Unreadable),
        };
        Ok(self.with_float(result))
    }

    fn integer_arithmetic(self, opcode: DwOp, right: Self) -> Result<Self, Failure> {
        let (a, b) = (self.integer()?, right.integer()?);
        let shift = right.raw.min(64);
        let result = match opcode {
            dw::DW_OP_plus => a + b,
            dw::DW_OP_minus => a - b,
            dw::DW_OP_mul => a.wrapping_mul(b),
            dw::DW_OP_div => a.checked_div(b).ok_or(Failure::Unreadable)?,
            // For gdb, x mod 0 is x.
            dw::DW_OP_mod if b == 0 => a,
            dw::DW_OP_mod if self.is_generic => (self.raw % right.raw).into(),
            // gdb rounds the quotient down, but only if it is still negative after truncation.
            dw::DW_OP_mod if a / b < 0 && a % b != 0 => a % b + b,
            dw::DW_OP_mod => a % b,
            dw::DW_OP_and => a & b,
            dw::DW_OP_or => a | b,
            dw::DW_OP_xor => a ^ b,
            dw::DW_OP_shl => a << shift,
            dw::DW_OP_shr => i128::from(self.raw) >> shift,
            dw::DW_OP_shra => i128::from(self.sign_extended()) >> shift,
            _ => return Err(Failure::Unsupported),
        };
        Ok(self.with(result as u64))
    }
}

struct Evaluator<'t> {
    target: &'t dyn Target,
    encoding: Encoding,
    pieces: Pieces,
}

impl Evaluator<'_> {
    fn generic(&self, value: u64) -> Number {
        Number { raw: 0, value_type: ValueType::generic(self.encoding), is_generic: true }.with(value)
    }

    /// Zero, in the base type at this offset in the unit. An offset of 0 stands for the generic type.
    fn zero_of(&self, base_type: UnitOffset) -> Result<Number, Failure> {
        if base_type.0 == 0 {
            return Ok(self.generic(0));
        }
        let base = self.target.base_type(base_type.0).ok_or(Failure::Unreadable)?;
        let value_type = ValueType::of(base).ok_or(Failure::Unsupported)?;
        let is_supported = match value_type.class {
            TypeClass::Float => matches!(value_type.bytes, 4 | 8),
            _ => matches!(value_type.bytes, 1..=8),
        };
        if is_supported { Ok(Number { raw: 0, value_type, is_generic: false }) } else { Err(Failure::Unsupported) }
    }

    fn as_address(&self, number: Number) -> Result<u64, Failure> {
        Ok(self.generic(number.integer()? as u64).raw)
    }

    fn supplied(&self, request: Request) -> Result<Number, Failure> {
        Ok(self.generic(self.target.supply(request)?))
    }

    fn entry_value(&self, inner: Slice<'_>) -> Result<Number, Failure> {
        let (register, zero) = match EntryValue::parse(inner, self.encoding)? {
            EntryValue::Register(register) => (register, self.generic(0)),
            EntryValue::TypedRegister(register, base_type) => (register, self.zero_of(base_type)?),
            EntryValue::Pointee(_) => return Err(Failure::Unsupported),
        };
        let value = self.target.register_at_entry(register.0).ok_or(Failure::Unavailable)?;
        Ok(zero.with(value as u64))
    }
}

/// The number in the first 16 bytes.
fn little_endian(bytes: Slice<'_>) -> u128 {
    bytes.iter().take(16).rfold(0, |sum, &byte| sum << 8 | u128::from(byte))
}

impl<'c> Domain<Operation<'c>, Operation<'c>> for Evaluator<'_> {
    type Value = Number;
    type Error = Failure;

    fn nullary(&mut self, operation: Operation<'c>) -> Result<Number, Failure> {
        use gimli::Operation::*;
        Ok(match operation {
            UnsignedConstant { value } => self.generic(value),
            SignedConstant { value } => self.generic(value.cast_unsigned()),
            TypedLiteral { base_type, value } => self.zero_of(base_type)?.with(little_endian(value) as u64),
            Address { address } => self.supplied(Request::Relocated(address))?,
            AddressIndex { index } => {
                let address = self.target.supply(Request::Indexed(index.0))?;
                self.supplied(Request::Relocated(address))?
            }
            ConstantIndex { index } => self.supplied(Request::Indexed(index.0))?,
            CallFrameCFA => self.supplied(Request::CallFrameAddress)?,
            ParameterRef { offset } => self.supplied(Request::Argument(offset.0))?,
            FrameOffset { offset } => self.generic(self.target.supply(Request::FrameBase)?.wrapping_add_signed(offset)),
            RegisterOffset { register, offset, base_type } => {
                let zero = self.zero_of(base_type)?;
                let content = self.target.register(register.0).ok_or(Failure::Unavailable)?;
                zero.with((content as u64).wrapping_add_signed(offset))
            }
            EntryValue { expression } => self.entry_value(expression)?,
            _ => return Err(Failure::Unsupported),
        })
    }

    fn unary(&mut self, operation: Operation<'c>, operand: Number) -> Result<Number, Failure> {
        use gimli::Operation::*;
        Ok(match operation {
            Deref { base_type, size, .. } => {
                let zero = self.zero_of(base_type)?;
                let content = self.target.memory(self.as_address(operand)?, size.min(8).into());
                zero.with(content.ok_or(Failure::Unreadable)? as u64)
            }
            Abs if operand.float() >= 0.0 => operand,
            Abs | Neg => operand.negated(),
            Not => operand.with(!operand.integer()? as u64),
            // gdb gives the sum the generic type, though DWARF says that it keeps the operand's.
            PlusConstant { value } => self.generic((operand.integer()? as u64).wrapping_add(value)),
            Convert { base_type } => operand.converted(self.zero_of(base_type)?),
            Reinterpret { base_type } => {
                let zero = self.zero_of(base_type)?;
                if zero.width() != operand.width() {
                    return Err(Failure::Unreadable);
                }
                zero.with(operand.raw)
            }
            _ => return Err(Failure::Unsupported),
        })
    }

    fn binary(&mut self, opcode: DwOp, left: Number, right: Number) -> Result<Number, Failure> {
        if left.value_type != right.value_type {
            Err(Failure::Unreadable)
        } else if is_comparison(opcode) {
            Ok(self.generic(left.compare(opcode, right).into()))
        } else if left.is_float() {
            left.float_arithmetic(opcode, right)
        } else {
            left.integer_arithmetic(opcode, right)
        }
    }
}

impl<'c> LocationDomain<'c> for Evaluator<'_> {
    type Location = Piece;

    fn is_branch_taken(&mut self, condition: Number) -> Result<bool, Failure> {
        Ok(condition.integer()? != 0)
    }

    fn location(&mut self, location: SimpleLocation<'c, Number>) -> Result<Piece, Failure> {
        let (found, value_bits) = match location {
            SimpleLocation::Memory(address) => (Found::Memory(self.as_address(address)?), 0),
            SimpleLocation::Register(register) => {
                let found = self.target.register(register.0).map_or(Found::Nowhere, Found::Value);
                (found, self.target.register_bits(register.0))
            }
            SimpleLocation::StackValue(number) => (Found::Value(number.variable_bits().into()), number.width()),
            SimpleLocation::ImplicitValue(data) => (Found::Value(little_endian(data)), 8 * data.len().min(16) as u32),
            // There is no address to show.
            SimpleLocation::ImplicitPointer(_) => (Found::Nowhere, 0),
        };
        Ok(Piece { bits: None, found, value_bits })
    }

    fn add_piece(&mut self, location: Option<Piece>, size: Option<PieceSize>) {
        let mut piece = location.unwrap_or(Piece { bits: None, found: Found::Nowhere, value_bits: 0 });
        if let Some(PieceSize { bits, skipped_bits }) = size {
            piece.bits = Some(bits);
            match &mut piece.found {
                Found::Value(value) if skipped_bits < piece.value_bits.into() => {
                    *value >>= skipped_bits;
                    piece.value_bits -= skipped_bits as u32;
                }
                Found::Memory(address) if skipped_bits.is_multiple_of(8) => {
                    *address = address.wrapping_add(skipped_bits / 8)
                }
                found => *found = Found::Nowhere,
            }
        }
        self.pieces.push(piece);
    }
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod against_gdb;

#[cfg(test)]
mod tests {
    use super::*;

    const U8: u8 = 1;
    const I32: u8 = 2;
    const U64: u8 = 3;
    const F64: u8 = 4;
    const CONVERT: u8 = dw::DW_OP_convert.0;

    /// rax is -2, and nothing else is known.
    struct Stopped;

    impl Target for Stopped {
        fn register(&self, number: u16) -> Option<u128> {
            (number == 0).then_some(u128::from(u64::MAX - 1))
        }

        fn memory(&self, _: u64, _: u32) -> Option<u128> {
            None
        }

        fn base_type(&self, offset: usize) -> Option<BaseType> {
            let types =
                [(8, dw::DW_ATE_unsigned), (32, dw::DW_ATE_signed), (64, dw::DW_ATE_unsigned), (64, dw::DW_ATE_float)];
            types.get(offset - 1).map(|&(bits, encoding)| BaseType { bits, encoding })
        }
    }

    /// The value that these operations make of rax.
    fn value(operations: &[u8]) -> Result<i64, Failure> {
        let encoding = Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 5 };
        let code = [&[dw::DW_OP_breg0.0, 0], operations, &[dw::DW_OP_stack_value.0]].concat();
        match locate(&code, encoding, &Stopped)?[0].found {
            Found::Value(value) => Ok(value as i64),
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn untyped_numbers_divide_as_signed_and_take_remainders_as_unsigned() {
        assert_eq!(value(&[dw::DW_OP_lit2.0, dw::DW_OP_div.0]), Ok(-1));
        assert_eq!(value(&[dw::DW_OP_lit10.0, dw::DW_OP_mod.0]), Ok(4));
        assert_eq!(value(&[dw::DW_OP_lit0.0, dw::DW_OP_div.0]), Err(Failure::Unreadable));
    }

    #[test]
    fn a_shift_needs_operands_of_one_type_and_brings_its_own_sign() {
        let one = dw::DW_OP_lit1.0;
        assert_eq!(value(&[CONVERT, U64, one, dw::DW_OP_shl.0]), Err(Failure::Unreadable));
        assert_eq!(value(&[CONVERT, I32, one, CONVERT, I32, dw::DW_OP_shr.0]), Ok(0x7fff_ffff));
        assert_eq!(value(&[CONVERT, U8, one, CONVERT, U8, dw::DW_OP_shra.0]), Ok(0xff));
    }

    #[test]
    fn a_negative_number_survives_a_trip_through_a_float() {
        assert_eq!(value(&[CONVERT, F64, dw::DW_OP_dup.0, dw::DW_OP_plus.0, CONVERT, 0]), Ok(-4));
    }

    #[test]
    fn gdb_refuses_an_entry_value_of_a_computation() {
        assert_eq!(
            value(&[dw::DW_OP_entry_value.0, 3, dw::DW_OP_breg5.0, 0, dw::DW_OP_neg.0]),
            Err(Failure::Unreadable)
        );
    }

    #[test]
    fn failures_are_told_apart() {
        assert_eq!(value(&[dw::DW_OP_breg1.0, 0]), Err(Failure::Unavailable));
        assert_eq!(value(&[dw::DW_OP_deref.0]), Err(Failure::Unreadable));
        assert_eq!(value(&[dw::DW_OP_skip.0, 0xfd, 0xff]), Err(Failure::Unsupported));
    }
}
