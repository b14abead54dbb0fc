//! From the addresses in a location expression to stack slots, which `code` measures from the CFA.

use gimli::{Operation, constants as dw};

use super::demands::{Address, Base};
use crate::code::{Abi, Held, Register, Slot, Stack};
use crate::dwarf::{Entry, Program, Value};
use crate::model::Span;

/// How far below an array an optimiser may put a pointer that it then indexes from 1 or 2.
const BIAS: i64 = 16;
/// No frame is larger, and sums of such offsets cannot overflow.
const LARGEST_FRAME: i64 = 1 << 31;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FrameBase {
    Missing,
    At(Address),
    /// A list, or an expression that is not followed.
    Other,
}

impl FrameBase {
    pub fn of(program: &Program<'_>, function: Entry<'_>) -> Self {
        let Some(holder) = program.holder(function, dw::DW_AT_frame_base) else { return Self::Missing };
        let Some(Value::Block(expression)) = holder.get(dw::DW_AT_frame_base) else { return Self::Other };
        let mut input = holder.unit.slice(expression);
        let (base, offset) = match Operation::parse(&mut input, holder.unit.data.encoding) {
            _ if !input.is_empty() => return Self::Other,
            Ok(Operation::CallFrameCFA) => (Base::Cfa, 0),
            Ok(Operation::Register { register }) => (Base::Register(register), 0),
            Ok(Operation::RegisterOffset { register, offset, .. }) => (Base::Register(register), offset),
            _ => return Self::Other,
        };
        Self::At(Address { base, offset })
    }
}

/// A function's stack, as its debug info names it.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub abi: &'a Abi,
    pub stack: &'a Stack,
    pub base: FrameBase,
}

/// A register through which a slot is found, and what it holds once the frame is in place.
#[derive(Clone, Copy)]
pub struct Anchor {
    pub register: Register,
    in_body: i32,
}

impl Frame<'_> {
    /// None for the CFA, which is always right, and for a register that is not known to point at the frame.
    pub fn anchor(&self, base: Base) -> Option<Anchor> {
        let register = match (base, self.base) {
            (Base::Frame, FrameBase::At(Address { base: Base::Register(register), .. }))
            | (Base::Register(register), _) => self.abi.register(register)?,
            _ => return None,
        };
        let in_body = match register {
            _ if register == self.abi.stack_pointer => self.stack.body_stack_pointer,
            _ if register == self.abi.frame_pointer => self.stack.body_frame_pointer,
            _ => None,
        };
        Some(Anchor { register, in_body: in_body? })
    }

    /// The parts of `span`, each with whether the anchor holds there what it does in the body, if that is known.
    pub fn in_place(&self, anchor: Anchor, span: Span) -> impl Iterator<Item = (Span, Option<bool>)> {
        let is_stack_pointer = anchor.register == self.abi.stack_pointer;
        self.stack.within(span).map(move |run| {
            let verdict = match if is_stack_pointer { run.stack_pointer } else { run.frame_pointer } {
                Held::Offset(offset) => Some(offset == anchor.in_body),
                Held::Other => Some(false),
                Held::Vague => None,
            };
            (run.span, verdict)
        })
    }

    /// The offset from the CFA that an address stands for over `span`.
    ///
    /// A list entry that names a register itself may mean any value of it, and is understood only if that is the body's.
    pub fn offset(&self, address: Address, span: Span) -> Option<i64> {
        let base = match (address.base, self.base) {
            (Base::Cfa, _) => 0,
            (Base::Frame, FrameBase::At(Address { base: Base::Cfa, offset })) => offset,
            (Base::Frame, FrameBase::At(at)) => at.offset.checked_add(self.anchor(at.base)?.in_body.into())?,
            (base, _) => {
                let anchor = self.anchor(base)?;
                self.in_place(anchor, span).any(|it| it.1 == Some(true)).then_some(anchor.in_body)?.into()
            }
        };
        base.checked_add(address.offset).filter(|offset| (-LARGEST_FRAME..LARGEST_FRAME).contains(offset))
    }
}

/// What is known of the object that a slot holds.
#[derive(Clone, Copy)]
pub struct Tenant {
    pub bytes: u64,
    /// Whether it is no part of a larger object, whose address would reach it too.
    pub stands_alone: bool,
    pub is_aggregate: bool,
    pub is_optimised: bool,
}

impl Tenant {
    pub fn slot_at(self, offset: i64) -> Option<Slot> {
        let end = offset + i64::try_from(self.bytes).ok().filter(|size| (1..LARGEST_FRAME).contains(size))?;
        let is_indexable = self.is_aggregate || !self.stands_alone;
        let reached_from = match (self.stands_alone, is_indexable && self.is_optimised) {
            (true, false) => offset..end,
            (true, true) => offset - BIAS..end + 1,
            (false, _) => i64::MIN..end + i64::from(self.is_optimised),
        };
        Some(Slot { bytes: offset..end, reached_from, is_indexable })
    }
}
