//! Where an unoptimised function keeps its variables: each at a fixed distance from the canonical frame address (CFA).

use std::ops::Range;

use gimli::CfaRule;

use super::binary::Binary;
use super::function::{Function, Local};
use crate::code::{Instruction, Register, Step};
use crate::dwarf::Scalar;
use crate::dwarf::evaluate::{self, BaseType, Failure, Found, Piece, Request, Target};
use crate::model::{LocationKind, spans};

/// Any will do, so long as no address in the file is near it.
const MADE_UP_CFA: u64 = 1 << 56;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Slot(i64),
    /// A static, at this address in the file.
    Static(u64),
    /// A parameter that stays in its caller's memory.
    Lent,
    /// In a register, behind another pointer, or nowhere. What is written there cannot be followed.
    Other,
}

pub struct Slots {
    /// The register through which the function's body reaches its frame, as DWARF numbers it.
    base: gimli::Register,
    pub base_register: Register,
    /// How far above that register the CFA lies.
    base_distance: i64,
    /// For each of the function's locals.
    pub homes: Vec<Home>,
}

/// A frame of which nothing is known but its address.
struct EmptyFrame<'a, 'p> {
    slots: &'a Slots,
    function: &'a Function<'p>,
    /// None while the frame base itself is worked out.
    frame_base: Option<u64>,
}

impl Slots {
    /// None if the call frame information does not say where the frame is.
    pub fn of(binary: &Binary<'_>, function: &Function<'_>) -> Option<Self> {
        let machine = &binary.machine;
        // The rule that holds for longest is that of the body.
        let rules = machine.unwind.frame_rules(&machine.text, function.spans());
        let (body, rule) = rules.into_iter().max_by_key(|(span, _)| span.length())?;
        let CfaRule::RegisterAndOffset { register: base, offset: base_distance } = rule else { return None };
        let mut slots = Self { base, base_register: machine.abi.register(base)?, base_distance, homes: Vec::new() };
        let mut frame = EmptyFrame { slots: &slots, function, frame_base: None };
        frame.frame_base = function.frame_base(body.start).and_then(|expression| match frame.locate(expression)? {
            Found::Value(value) => Some(value as u64),
            Found::Memory(address) => Some(address),
            Found::Nowhere => None,
        });
        slots.homes =
            function.locals.iter().map(|local| frame.home_of(local).unwrap_or_else(|| other_home(local))).collect();
        Some(slots)
    }

    /// The bytes that an access through this register reaches, if they are in the frame.
    pub fn reached(&self, base: Register, offset: i32, size: u16) -> Option<Range<i64>> {
        let start = i64::from(offset) - self.base_distance;
        (base == self.base_register).then_some(start..start + i64::from(size.max(1)))
    }

    /// The place in the frame whose address the instruction takes, or from which it indexes.
    pub fn taken_by(&self, instruction: &Instruction) -> Option<i64> {
        let (base, offset) = match instruction.step {
            Step::Add { to, from, amount } if to != from => (from, amount),
            _ => instruction.accesses.iter().flatten().find(|it| it.index.is_some()).map(|it| (it.base, it.offset))?,
        };
        Some(self.reached(base, offset, 1)?.start)
    }
}

fn other_home(local: &Local<'_>) -> Home {
    let is_in_memory = local.stretches.iter().all(|it| it.kind == LocationKind::Memory && !it.is_partial);
    if local.source.is_parameter && is_in_memory { Home::Lent } else { Home::Other }
}

/// The bytes of a scalar whose variable starts here.
pub fn bytes_of(scalar: &Scalar, start: i64) -> Range<i64> {
    start.saturating_add_unsigned(scalar.bits.start / 8)..start.saturating_add_unsigned(scalar.bits.end.div_ceil(8))
}

pub fn overlap(a: &Range<i64>, b: &Range<i64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl EmptyFrame<'_, '_> {
    fn locate(&self, expression: &[u8]) -> Option<Found> {
        match evaluate::locate(expression, self.function.entry.unit.data.encoding, self).ok()?[..] {
            [Piece { bits: None, found, .. }] => Some(found),
            _ => None,
        }
    }

    fn home_of(&self, local: &Local<'_>) -> Option<Home> {
        let first = local.stretches.first().filter(|it| it.kind == LocationKind::Memory)?;
        let same = local.stretches.iter().filter(|it| it.expression == first.expression);
        let is_throughout =
            same.map(|it| it.span.length()).sum::<u64>() == spans::length(self.function.body.spans(local.scope));
        let Found::Memory(address) = self.locate(first.expression).filter(|_| is_throughout)? else { return None };
        Some(match i32::try_from(address.wrapping_sub(MADE_UP_CFA).cast_signed()) {
            Ok(offset) => Home::Slot(offset.into()),
            Err(_) => Home::Static(address),
        })
    }
}

impl Target for EmptyFrame<'_, '_> {
    fn register(&self, number: u16) -> Option<u128> {
        (number == self.slots.base.0).then(|| MADE_UP_CFA.wrapping_sub(self.slots.base_distance.cast_unsigned()).into())
    }

    fn memory(&self, _: u64, _: u32) -> Option<u128> {
        None
    }

    fn base_type(&self, _: usize) -> Option<BaseType> {
        None
    }

    fn supply(&self, request: Request) -> Result<u64, Failure> {
        let supplied = match request {
            Request::FrameBase => self.frame_base,
            Request::CallFrameAddress => Some(MADE_UP_CFA),
            Request::Relocated(address) => Some(address),
            Request::Indexed(index) => self.function.entry.unit.indexed_address(gimli::DebugAddrIndex(index)).ok(),
            Request::Argument(_) => None,
        };
        supplied.ok_or(Failure::Unavailable)
    }
}
