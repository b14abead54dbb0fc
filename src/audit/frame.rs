//! Translating the addresses in a location expression to stack slots. The `code` module identifies a slot by its offset
//! from the canonical frame address (CFA).

use gimli::{Operation, constants as dw};

use super::demands::{Address, Base, Demands};
use crate::code::{Abi, FrameRegister, RegisterValue, Slot, Stack};
use crate::dwarf::{Entry, Program, Unit, Value};
use crate::model::Span;

/// An optimiser may point this many bytes below an array, and then index from 1 or 2.
const MAX_POINTER_BIAS: i64 = 16;
/// No frame is larger than this, and sums of offsets within it cannot overflow.
const LARGEST_FRAME: i64 = 1 << 31;

/// A function's `DW_AT_frame_base`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameBase {
    Missing,
    At(Address),
    /// A location list, or an expression that is more than a register or the CFA.
    Other,
}

impl FrameBase {
    pub(super) fn of(program: &Program<'_>, function: Entry<'_>) -> Self {
        let Some(holder) = program.holder(function, dw::DW_AT_frame_base) else { return Self::Missing };
        match holder.get(dw::DW_AT_frame_base) {
            Some(Value::Block(expression)) => Self::from_expression(holder.unit, expression),
            _ => Self::Other,
        }
    }

    pub fn from_expression(unit: &Unit<'_>, expression: &[u8]) -> Self {
        let mut input = unit.slice(expression);
        let (base, offset) = match Operation::parse(&mut input, unit.data.encoding) {
            _ if !input.is_empty() => return Self::Other,
            Ok(Operation::CallFrameCFA) => (Base::Cfa, 0),
            Ok(Operation::Register { register }) => (Base::Register(register), 0),
            Ok(Operation::RegisterOffset { register, offset, .. }) => (Base::Register(register), offset),
            _ => return Self::Other,
        };
        Self::At(Address { base, offset })
    }

    /// The offset from the CFA of a variable that this expression puts whole in one stack slot.
    ///
    /// `register_offset` gives the offset from the CFA that a register holds in the function's body.
    pub fn slot_of(
        self,
        unit: &Unit<'_>,
        expression: &[u8],
        register_offset: impl Fn(gimli::Register) -> Option<i64>,
    ) -> Option<i64> {
        self.cfa_offset(Demands::of(unit, expression).home()?, register_offset)
    }

    fn cfa_offset(self, address: Address, register_offset: impl Fn(gimli::Register) -> Option<i64>) -> Option<i64> {
        let base = match (address.base, self) {
            (Base::Cfa, _) => 0,
            (Base::Register(register), _) => register_offset(register)?,
            // The frame base is resolved as if there were none, so that it cannot be defined by itself.
            (Base::Frame, Self::At(frame_base)) => Self::Missing.cfa_offset(frame_base, register_offset)?,
            (Base::Frame, _) => return None,
        };
        let offset = base.checked_add(address.offset)?;
        (-LARGEST_FRAME..LARGEST_FRAME).contains(&offset).then_some(offset)
    }
}

/// A function's stack, with the frame base through which its debug info refers to it.
#[derive(Clone, Copy)]
pub struct StackFrame<'a> {
    pub abi: &'a Abi,
    pub stack: &'a Stack,
    pub base: FrameBase,
}

impl StackFrame<'_> {
    /// The register behind this base. Returns None for the CFA, which is right at every address, and for a register
    /// that is not known to point at the frame.
    pub fn register_behind(&self, base: Base) -> Option<FrameRegister> {
        let number = match (base, self.base) {
            (Base::Register(number), _) => number,
            (Base::Frame, FrameBase::At(Address { base: Base::Register(number), .. })) => number,
            _ => return None,
        };
        self.stack.frame_register(self.abi, self.abi.register(number)?)
    }

    /// The offset from the CFA that a register holds in the function's body.
    pub fn register_offset(&self, number: gimli::Register) -> Option<i64> {
        Some(self.register_behind(Base::Register(number))?.cfa_offset)
    }

    /// Splits `span` into parts, and says for each whether the register has the value there that it has in the
    /// function's body. The answer is None where its value is not known.
    pub fn is_in_place(&self, base: FrameRegister, span: Span) -> impl Iterator<Item = (Span, Option<bool>)> {
        let is_stack_pointer = base.register == self.abi.stack_pointer;
        self.stack.within(span).map(move |range| {
            let value = if is_stack_pointer { range.stack_pointer } else { range.frame_pointer };
            let is_in_place = match value {
                RegisterValue::CfaOffset(offset) => Some(i64::from(offset) == base.cfa_offset),
                RegisterValue::NotInFrame => Some(false),
                RegisterValue::UnknownOffset => None,
            };
            (range.span, is_in_place)
        })
    }

    /// The offset from the CFA that an address stands for over `span`.
    pub fn offset(&self, address: Address, span: Span) -> Option<i64> {
        // A list entry that names a register may be meant for a part of the function, such as the prologue, where the
        // register has another value. So the entry is understood only if it covers some of the body.
        if let Base::Register(_) = address.base {
            let register = self.register_behind(address.base)?;
            if !self.is_in_place(register, span).any(|(_, is_in_place)| is_in_place == Some(true)) {
                return None;
            }
        }
        self.base.cfa_offset(address, |number| self.register_offset(number))
    }
}

/// What is known of the object that a slot holds.
#[derive(Clone, Copy)]
pub struct StackObject {
    pub bytes: u64,
    /// Whether it may be part of a larger object, whose address would reach it too.
    pub may_be_subobject: bool,
    pub is_aggregate: bool,
    pub is_optimised: bool,
}

impl StackObject {
    pub fn slot_at(self, offset: i64) -> Option<Slot> {
        let size = i64::try_from(self.bytes).ok().filter(|size| (1..LARGEST_FRAME).contains(size))?;
        let end = offset + size;
        // Optimised code may also walk backwards from a pointer that is just past the end.
        let reached_from = if self.may_be_subobject {
            i64::MIN..end + i64::from(self.is_optimised)
        } else if self.is_aggregate && self.is_optimised {
            offset - MAX_POINTER_BIAS..end + 1
        } else {
            offset..end
        };
        Some(Slot { bytes: offset..end, reached_from, is_indexable: self.is_aggregate || self.may_be_subobject })
    }
}
