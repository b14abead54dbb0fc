//! Evaluating a location as gdb does.
//!
//! gimli decodes the operations. Its own evaluator is not used, since it differs from gdb on typed values: it
//! lets the operands of a shift differ in type, and refuses a shift whose signedness is not its operand's.

use gimli::{DwAte, Encoding, EndianSlice, LittleEndian, Operation, Reader, constants as dw};
use smallvec::SmallVec;

type Code<'c> = EndianSlice<'c, LittleEndian>;

/// Branches can loop.
const MOST_STEPS: usize = 1 << 12;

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

/// The type that a typed operation names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BaseType {
    pub bits: u32,
    pub encoding: DwAte,
}

impl BaseType {
    pub fn bytes(self) -> u64 {
        self.bits.div_ceil(8).into()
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

#[derive(Clone, Copy, PartialEq, Eq)]
enum Class {
    Signed,
    Unsigned,
    Boolean,
    Float,
}

/// An entry of the stack.
#[derive(Clone, Copy)]
struct Number {
    /// Zero above `width`.
    raw: u64,
    width: u32,
    class: Class,
    /// An untyped number is signed and as wide as an address, and mixes with that type. Only `mod` tells them apart.
    is_typed: bool,
}

impl Number {
    fn with(self, raw: u64) -> Self {
        Self { raw: raw & u64::MAX >> (64 - self.width), ..self }
    }

    fn with_float(self, value: f64) -> Self {
        self.with(if self.width == 32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    fn signed(self) -> i64 {
        self.raw.cast_signed() << (64 - self.width) >> (64 - self.width)
    }

    fn integer(self) -> Result<i128, Failure> {
        match self.class {
            Class::Float => Err(Failure::Unreadable),
            Class::Signed => Ok(self.signed().into()),
            Class::Unsigned | Class::Boolean => Ok(self.raw.into()),
        }
    }

    fn float(self) -> f64 {
        match self.integer() {
            Ok(integer) => integer as f64,
            Err(_) if self.width == 32 => f32::from_bits(self.raw as u32).into(),
            Err(_) => f64::from_bits(self.raw),
        }
    }

    fn converted(self, to: Self) -> Self {
        match to.class {
            Class::Float => to.with_float(self.float()),
            Class::Boolean => to.with((self.float() != 0.0).into()),
            _ => to.with(self.integer().unwrap_or(self.float() as i128) as u64),
        }
    }

    fn combined(self, operation: &Operation<Code<'_>>, right: Self, untyped: Self) -> Result<Self, Failure> {
        use Operation::*;
        if (self.class, self.width) != (right.class, right.width) {
            return Err(Failure::Unreadable);
        }
        let order = match self.class {
            Class::Float => self.float().partial_cmp(&right.float()),
            _ => Some(self.integer()?.cmp(&right.integer()?)),
        };
        let truth = |holds: fn(std::cmp::Ordering) -> bool| Ok(untyped.with(order.is_some_and(holds).into()));
        match (operation, self.class) {
            (Eq, _) => return truth(|it| it.is_eq()),
            (Ne, _) => return Ok(untyped.with(order.is_none_or(|it| it.is_ne()).into())),
            (Lt, _) => return truth(|it| it.is_lt()),
            (Le, _) => return truth(|it| it.is_le()),
            (Gt, _) => return truth(|it| it.is_gt()),
            (Ge, _) => return truth(|it| it.is_ge()),
            (Plus, Class::Float) => return Ok(self.with_float(self.float() + right.float())),
            (Minus, Class::Float) => return Ok(self.with_float(self.float() - right.float())),
            (Mul, Class::Float) => return Ok(self.with_float(self.float() * right.float())),
            (Div, Class::Float) => return Ok(self.with_float(self.float() / right.float())),
            _ => {}
        }
        let (a, b, count) = (self.integer()?, right.integer()?, right.raw.min(64));
        let result = match operation {
            Plus => a + b,
            Minus => a - b,
            Mul => a.wrapping_mul(b),
            Div => a.checked_div(b).ok_or(Failure::Unreadable)?,
            Mod if !self.is_typed => self.raw.checked_rem(right.raw).ok_or(Failure::Unreadable)?.into(),
            Mod => a.checked_rem(b).ok_or(Failure::Unreadable)?,
            And => a & b,
            Or => a | b,
            Xor => a ^ b,
            Shl => a << count,
            Shr => i128::from(self.raw) >> count,
            Shra => i128::from(self.signed()) >> count,
            _ => return Err(Failure::Unsupported),
        };
        Ok(self.with(result as u64))
    }
}

struct Machine<'t> {
    target: &'t dyn Target,
    encoding: Encoding,
    untyped: Number,
    stack: SmallVec<[Number; 8]>,
    /// Set by the operations that end a location.
    ended: Option<Piece>,
    pieces: Pieces,
}

/// Evaluates a little-endian expression.
pub fn locate(bytecode: &[u8], encoding: Encoding, target: &dyn Target) -> Result<Pieces, Failure> {
    let width = (u32::from(encoding.address_size) * 8).clamp(8, 64);
    let untyped = Number { raw: 0, width, class: Class::Signed, is_typed: false };
    let mut machine = Machine { target, encoding, untyped, stack: SmallVec::new(), ended: None, pieces: Pieces::new() };
    let mut code = Code::new(bytecode, LittleEndian);
    for _ in 0..MOST_STEPS {
        if code.is_empty() {
            return machine.finish();
        }
        let distance = match Operation::parse(&mut code, encoding).map_err(|_| Failure::Unreadable)? {
            Operation::Skip { target } => target,
            Operation::Bra { target } if machine.pop()?.integer()? != 0 => target,
            Operation::Bra { .. } => 0,
            operation => machine.apply(operation).map(|()| 0)?,
        };
        let next = (bytecode.len() - code.len()).checked_add_signed(distance.into());
        code = Code::new(next.and_then(|next| bytecode.get(next..)).ok_or(Failure::Unreadable)?, LittleEndian);
    }
    Err(Failure::Unsupported)
}

impl Machine<'_> {
    fn pop(&mut self) -> Result<Number, Failure> {
        self.stack.pop().ok_or(Failure::Unreadable)
    }

    fn pop_address(&mut self) -> Result<u64, Failure> {
        Ok(self.untyped.with(self.pop()?.integer()? as u64).raw)
    }

    /// Zero, of the type at this offset in the unit.
    fn typed(&self, offset: gimli::UnitOffset) -> Result<Number, Failure> {
        if offset.0 == 0 {
            return Ok(self.untyped);
        }
        let base = self.target.base_type(offset.0).ok_or(Failure::Unreadable)?;
        let class = match (base.encoding, base.bytes()) {
            (dw::DW_ATE_signed | dw::DW_ATE_signed_char, 1..=8) => Class::Signed,
            (dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char, 1..=8) => Class::Unsigned,
            (dw::DW_ATE_boolean, 1..=8) => Class::Boolean,
            (dw::DW_ATE_float, 4 | 8) => Class::Float,
            _ => return Err(Failure::Unsupported),
        };
        Ok(Number { raw: 0, width: base.bytes() as u32 * 8, class, is_typed: true })
    }

    fn supplied(&self, request: Request) -> Result<Number, Failure> {
        Ok(self.untyped.with(self.target.supply(request)?))
    }

    fn register(&self, register: gimli::Register) -> Result<u128, Failure> {
        self.target.register(register.0).ok_or(Failure::Unavailable)
    }

    fn entry_value(&self, mut inner: Code<'_>) -> Result<Number, Failure> {
        let (register, of_type) = match Operation::parse(&mut inner, self.encoding) {
            _ if !inner.is_empty() => return Err(Failure::Unsupported),
            Ok(Operation::Register { register }) => (register, self.untyped),
            Ok(Operation::RegisterOffset { register, base_type, .. }) if base_type.0 != 0 => {
                (register, self.typed(base_type)?)
            }
            _ => return Err(Failure::Unreadable),
        };
        Ok(of_type.with(self.target.register_at_entry(register.0).ok_or(Failure::Unavailable)? as u64))
    }

    fn apply(&mut self, operation: Operation<Code<'_>>) -> Result<(), Failure> {
        use Operation::*;
        if self.ended.is_some() && !matches!(operation, Piece { .. } | Uninitialized) {
            return Err(Failure::Unreadable);
        }
        let little_endian = |bytes: Code<'_>| bytes.iter().take(16).rfold(0, |sum, &byte| sum << 8 | u128::from(byte));
        let number = match operation {
            UnsignedConstant { value } => self.untyped.with(value),
            SignedConstant { value } => self.untyped.with(value.cast_unsigned()),
            TypedLiteral { base_type, value } => self.typed(base_type)?.with(little_endian(value) as u64),
            Address { address } => self.supplied(Request::Relocated(address))?,
            AddressIndex { index } => {
                self.supplied(Request::Relocated(self.target.supply(Request::Indexed(index.0))?))?
            }
            ConstantIndex { index } => self.supplied(Request::Indexed(index.0))?,
            CallFrameCFA => self.supplied(Request::CallFrameAddress)?,
            ParameterRef { offset } => self.supplied(Request::Argument(offset.0))?,
            FrameOffset { offset } => {
                self.untyped.with(self.target.supply(Request::FrameBase)?.wrapping_add_signed(offset))
            }
            RegisterOffset { register, offset, base_type } => {
                self.typed(base_type)?.with((self.register(register)? as u64).wrapping_add_signed(offset))
            }
            EntryValue { expression } => self.entry_value(expression)?,
            Deref { base_type, size, space: false } => {
                let (of_type, address) = (self.typed(base_type)?, self.pop_address()?);
                of_type.with(self.target.memory(address, size.min(8).into()).ok_or(Failure::Unreadable)? as u64)
            }
            Pick { index } => *self.stack.iter().rev().nth(index.into()).ok_or(Failure::Unreadable)?,
            Swap => self.stack.remove(self.stack.len().checked_sub(2).ok_or(Failure::Unreadable)?),
            Rot => {
                let first = self.stack.len().checked_sub(3).ok_or(Failure::Unreadable)?;
                self.stack[first..].rotate_right(1);
                return Ok(());
            }
            Drop => return self.pop().map(drop),
            Nop => return Ok(()),
            Abs | Neg => match self.pop()? {
                top if operation == Abs && top.float() >= 0.0 => top,
                top if top.class == Class::Float => top.with_float(-top.float()),
                top => top.with(top.raw.wrapping_neg()),
            },
            Not => self.pop().and_then(|top| Ok(top.with(!top.integer()? as u64)))?,
            PlusConstant { value } => {
                self.pop().and_then(|top| Ok(top.with((top.integer()? as u64).wrapping_add(value))))?
            }
            Convert { base_type } => self.pop()?.converted(self.typed(base_type)?),
            Reinterpret { base_type } => match (self.pop()?, self.typed(base_type)?) {
                (top, to) if top.width == to.width => to.with(top.raw),
                _ => return Err(Failure::Unreadable),
            },
            Plus | Minus | Mul | Div | Mod | And | Or | Xor | Shl | Shr | Shra | Eq | Ne | Lt | Le | Gt | Ge => {
                let right = self.pop()?;
                self.pop()?.combined(&operation, right, self.untyped)?
            }
            Register { register } => {
                let found = self.target.register(register.0).map_or(Found::Nowhere, Found::Value);
                return self.end(found, self.target.register_bits(register.0));
            }
            ImplicitValue { data } => {
                return self.end(Found::Value(little_endian(data)), 8 * data.len().min(16) as u32);
            }
            StackValue => {
                let top = self.pop()?;
                return self.end(Found::Value(self.untyped_bits(top).into()), top.width);
            }
            // There is no address to show, or gdb marks the value as one not to trust.
            ImplicitPointer { .. } | Uninitialized => return self.end(Found::Nowhere, 0),
            Piece { size_in_bits, bit_offset } => return self.add_piece(size_in_bits, bit_offset.unwrap_or(0)),
            _ => return Err(Failure::Unsupported),
        };
        self.stack.push(number);
        Ok(())
    }

    /// A typed number is extended by its own sign.
    fn untyped_bits(&self, number: Number) -> u64 {
        number.integer().ok().filter(|_| number.is_typed).map_or(number.raw, |integer| integer as u64)
    }

    fn end(&mut self, found: Found, value_bits: u32) -> Result<(), Failure> {
        self.ended = Some(Piece { bits: None, found, value_bits });
        Ok(())
    }

    fn take_location(&mut self) -> Result<Piece, Failure> {
        let found = match self.ended.take() {
            Some(piece) => return Ok(piece),
            None if self.stack.is_empty() => Found::Nowhere,
            None => Found::Memory(self.pop_address()?),
        };
        Ok(Piece { bits: None, found, value_bits: 0 })
    }

    fn add_piece(&mut self, bits: u64, skipped: u64) -> Result<(), Failure> {
        let mut piece = Piece { bits: Some(bits), ..self.take_location()? };
        match &mut piece.found {
            Found::Value(value) if skipped < piece.value_bits.into() => {
                *value >>= skipped;
                piece.value_bits -= skipped as u32;
            }
            Found::Memory(address) if skipped.is_multiple_of(8) => *address = address.wrapping_add(skipped / 8),
            found => *found = Found::Nowhere,
        }
        self.pieces.push(piece);
        Ok(())
    }

    /// gdb ignores what follows the last piece.
    fn finish(mut self) -> Result<Pieces, Failure> {
        if self.pieces.is_empty() {
            let whole = self.take_location()?;
            self.pieces.push(whole);
        }
        Ok(self.pieces)
    }
}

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
    fn failures_are_told_apart() {
        assert_eq!(value(&[dw::DW_OP_breg1.0, 0]), Err(Failure::Unavailable));
        assert_eq!(value(&[dw::DW_OP_deref.0]), Err(Failure::Unreadable));
        assert_eq!(value(&[dw::DW_OP_skip.0, 0xfd, 0xff]), Err(Failure::Unsupported));
    }
}
