//! Runs a location expression on the [stack machine](crate::stack_machine), in any domain.
//!
//! The rules that do not depend on values are here: what ends a location, how pieces divide an expression, which
//! entry values exist and which types are the same. They are those of DWARF 5 (sections 2.5 and 2.6), as gdb applies
//! them.

use gimli::{DwAte, DwOp, Encoding, Reader, Register, UnitOffset, constants as dw};

use super::{Entry, Slice, Unit};
use crate::stack_machine::{Domain, Stack, Step, StepError};

pub type Operation<'c> = gimli::Operation<Slice<'c>, usize>;

/// Branches can loop, so a run may take only this many more steps than the expression has bytes.
const MAX_EXTRA_STEPS: usize = 1 << 12;

/// An error in an expression that a debugger meets whatever the program's state is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The two operands of this operation differ in type.
    MixedTypes(DwOp),
    /// The stack has too few entries for this operation.
    Underflow(DwOp),
    /// This operation has to end a location, but another follows it.
    Trailing(DwOp),
    /// An entry value of anything but a register or what one points to.
    OddEntryValue,
    /// A typed operation names an offset at which there is no type.
    NoBaseType,
}

/// Why a run ends early.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Fault(Fault),
    /// The bytes are no operation, or a branch leaves the expression.
    Undecodable,
    /// The expression may be sound, but this interpreter cannot follow it.
    Unsupported,
}

/// The type that a typed operation names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BaseType {
    pub bits: u32,
    pub encoding: DwAte,
}

impl BaseType {
    /// Reads the `DW_TAG_base_type` at this offset in the unit.
    pub fn at(unit: &Unit<'_>, offset: usize) -> Option<Self> {
        let entry = Entry::at(unit, offset.try_into().ok()?)?;
        let encoding = DwAte(entry.number(dw::DW_AT_encoding)?.try_into().ok()?);
        let bytes = u32::try_from(entry.number(dw::DW_AT_byte_size)?).ok()?;
        Some(Self { bits: bytes.checked_mul(8)?, encoding })
    }

    /// Whether there is a type of any kind at this offset in the unit. gdb accepts more than base types.
    pub fn is_type_at(unit: &Unit<'_>, offset: usize) -> bool {
        let Some(entry) = offset.try_into().ok().and_then(|offset| Entry::at(unit, offset)) else { return false };
        entry.tag() == dw::DW_TAG_typedef || entry.tag().static_string().is_none_or(|name| name.ends_with("_type"))
    }

    pub fn bytes(self) -> u64 {
        self.bits.div_ceil(8).into()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TypeClass {
    Signed,
    Unsigned,
    Boolean,
    Float,
}

/// The type of a stack entry. gdb lets two entries be combined only if these are equal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ValueType {
    pub class: TypeClass,
    pub bytes: u64,
}

impl ValueType {
    /// gdb treats DWARF's generic type as a signed integer of an address's size, so it mixes with such a base type.
    pub fn generic(encoding: Encoding) -> Self {
        Self { class: TypeClass::Signed, bytes: encoding.address_size.clamp(1, 8).into() }
    }

    /// `None` for the rarer encodings, such as complex and decimal numbers.
    pub fn of(base: BaseType) -> Option<Self> {
        let class = match base.encoding {
            dw::DW_ATE_signed | dw::DW_ATE_signed_char => TypeClass::Signed,
            dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char => TypeClass::Unsigned,
            dw::DW_ATE_boolean => TypeClass::Boolean,
            dw::DW_ATE_float => TypeClass::Float,
            _ => return None,
        };
        Some(Self { class, bytes: base.bytes() })
    }
}

/// What a `DW_OP_entry_value` asks for.
pub enum EntryValue {
    Register(Register),
    /// The register, as a value of the base type at this offset.
    TypedRegister(Register, UnitOffset),
    /// What the register pointed to.
    Pointee(Register),
}

impl EntryValue {
    pub fn parse(mut inner: Slice<'_>, encoding: Encoding) -> Result<Self, Stop> {
        let odd = Stop::Fault(Fault::OddEntryValue);
        let first = Operation::parse(&mut inner, encoding).map_err(|_| odd)?;
        let second = Operation::parse(&mut inner, encoding).ok();
        if !inner.is_empty() {
            return Err(odd);
        }
        match (first, second) {
            (Operation::Register { register }, None) => Ok(Self::Register(register)),
            (Operation::RegisterOffset { register, base_type, .. }, None) if base_type.0 != 0 => {
                Ok(Self::TypedRegister(register, base_type))
            }
            (Operation::RegisterOffset { register, offset: 0, .. }, Some(Operation::Deref { .. })) => {
                Ok(Self::Pointee(register))
            }
            (Operation::WasmLocal { .. }, _) => Err(Stop::Unsupported),
            _ => Err(odd),
        }
    }
}

/// DWARF's kinds of simple location description. `V` is an entry of the stack.
pub enum SimpleLocation<'c, V> {
    Memory(V),
    Register(Register),
    StackValue(V),
    ImplicitValue(Slice<'c>),
    /// A pointer to the value of the entry at this offset.
    ImplicitPointer(gimli::DebugInfoOffset),
}

/// The operands of a `DW_OP_piece` or `DW_OP_bit_piece`.
#[derive(Clone, Copy)]
pub struct PieceSize {
    pub bits: u64,
    /// How many low bits of the location come before the piece.
    pub skipped_bits: u64,
}

/// A domain in which whole location expressions can run.
pub trait LocationDomain<'c>: Domain<Operation<'c>, Operation<'c>, Error: From<Stop>> {
    type Location;

    fn is_branch_taken(&mut self, condition: Self::Value) -> Result<bool, Self::Error>;

    fn location(&mut self, location: SimpleLocation<'c, Self::Value>) -> Result<Self::Location, Self::Error>;

    /// Takes each piece in order. An expression without pieces gives one, which has no size.
    fn add_piece(&mut self, location: Option<Self::Location>, size: Option<PieceSize>);
}

pub fn run<'c, D: LocationDomain<'c>>(code: Slice<'c>, encoding: Encoding, domain: &mut D) -> Result<(), D::Error> {
    let mut interpreter =
        Interpreter { domain, stack: Stack::new(), ended_by: None, location: None, has_pieces: false };
    let mut rest = code;
    for _ in 0..code.len() + MAX_EXTRA_STEPS {
        let Some(&opcode) = rest.first() else { return interpreter.finish() };
        let operation = Operation::parse(&mut rest, encoding).map_err(|_| Stop::Undecodable)?;
        if let Some(distance) = interpreter.apply(DwOp(opcode), operation)? {
            let next_offset = code.len() - rest.len();
            let target = next_offset.checked_add_signed(distance.into()).ok_or(Stop::Undecodable)?;
            rest = code;
            rest.skip(target).map_err(|_| Stop::Undecodable)?;
        }
    }
    Err(Stop::Unsupported.into())
}

struct Interpreter<'d, 'c, D: LocationDomain<'c>> {
    domain: &'d mut D,
    stack: Stack<D::Value>,
    /// The operation that has ended the current piece's location. Only a piece may follow it.
    ended_by: Option<DwOp>,
    /// The location that `ended_by` gave.
    location: Option<D::Location>,
    has_pieces: bool,
}

impl<'c, D: LocationDomain<'c>> Interpreter<'_, 'c, D> {
    /// Returns how many bytes to jump, if the operation jumps.
    fn apply(&mut self, opcode: DwOp, operation: Operation<'c>) -> Result<Option<i16>, D::Error> {
        use gimli::Operation::*;
        if let Some(last) = self.ended_by
            && !matches!(operation, Piece { .. } | Uninitialized)
        {
            return Err(Stop::Fault(Fault::Trailing(last)).into());
        }
        let underflow = Stop::Fault(Fault::Underflow(opcode));
        match operation {
            Skip { target } => return Ok(Some(target)),
            Bra { target } => {
                let condition = self.stack.pop().ok_or(underflow)?;
                if self.domain.is_branch_taken(condition)? {
                    return Ok(Some(target));
                }
            }
            Register { register } => self.end_location(opcode, SimpleLocation::Register(register))?,
            ImplicitValue { data } => self.end_location(opcode, SimpleLocation::ImplicitValue(data))?,
            ImplicitPointer { value, .. } => self.end_location(opcode, SimpleLocation::ImplicitPointer(value))?,
            StackValue => {
                let value = self.stack.pop().ok_or(underflow)?;
                self.end_location(opcode, SimpleLocation::StackValue(value))?;
            }
            // gdb marks such a value as one not to trust, so its location is dropped.
            Uninitialized => {
                self.take_location()?;
                self.ended_by = Some(opcode);
            }
            Piece { size_in_bits, bit_offset } => {
                let location = self.take_location()?;
                let size = PieceSize { bits: size_in_bits, skipped_bits: bit_offset.unwrap_or(0) };
                self.domain.add_piece(location, Some(size));
                self.has_pieces = true;
            }
            _ => match self.stack.apply(step_of(opcode, operation)?, self.domain) {
                Ok(()) => {}
                Err(StepError::Underflow) => return Err(underflow.into()),
                Err(StepError::Domain(error)) => return Err(error),
            },
        }
        Ok(None)
    }

    fn end_location(&mut self, opcode: DwOp, location: SimpleLocation<'c, D::Value>) -> Result<(), D::Error> {
        self.location = Some(self.domain.location(location)?);
        self.ended_by = Some(opcode);
        Ok(())
    }

    /// The current piece's location. If no operation has ended it, it is the address on top of the stack, if any.
    fn take_location(&mut self) -> Result<Option<D::Location>, D::Error> {
        if self.ended_by.take().is_some() {
            return Ok(self.location.take());
        }
        let Some(address) = self.stack.pop() else { return Ok(None) };
        self.domain.location(SimpleLocation::Memory(address)).map(Some)
    }

    /// gdb ignores a location that follows the last piece.
    fn finish(mut self) -> Result<(), D::Error> {
        if !self.has_pieces {
            let location = self.take_location()?;
            self.domain.add_piece(location, None);
        }
        Ok(())
    }
}

/// Classes an operation that only works on the stack.
fn step_of(opcode: DwOp, operation: Operation<'_>) -> Result<Step<Operation<'_>, Operation<'_>>, Stop> {
    use gimli::Operation::*;
    Ok(match operation {
        UnsignedConstant { .. }
        | SignedConstant { .. }
        | TypedLiteral { .. }
        | Address { .. }
        | AddressIndex { .. }
        | ConstantIndex { .. }
        | RegisterOffset { .. }
        | FrameOffset { .. }
        | CallFrameCFA
        | EntryValue { .. }
        | ParameterRef { .. } => Step::Nullary(operation),
        Abs | Neg | Not | TLS | PlusConstant { .. } | Deref { space: false, .. } => Step::Unary(operation),
        Convert { .. } | Reinterpret { .. } => Step::Unary(operation),
        Plus | Minus | Mul | Div | Mod | And | Or | Xor | Shl | Shr | Shra => Step::Binary(opcode),
        Eq | Ne | Lt | Le | Gt | Ge => Step::Binary(opcode),
        Pick { index } => Step::Pick(index),
        Swap => Step::Swap,
        Rot => Step::Rotate,
        Drop => Step::Drop,
        Nop => Step::Nop,
        _ => return Err(Stop::Unsupported),
    })
}
