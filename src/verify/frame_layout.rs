//! Where an unoptimised function keeps its variables: each at a fixed distance from the canonical frame address (CFA).

use std::ops::Range;

use gimli::Operation;

use super::binary::Binary;
use super::function::{Function, Local};
use crate::audit::FrameBase;
use crate::code::FrameRegister;
use crate::dwarf::{Scalar, Unit};
use crate::model::{LocationKind, spans};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// A stack slot, at this offset from the CFA.
    Slot(i64),
    /// A static, at this address in the file.
    Static(u64),
    /// A coroutine's state, which outlives its calls. The slot at `pointer` from the CFA holds the state's address, and
    /// the variable is at `offset` from that.
    CoroutineState { pointer: i64, offset: u64 },
    /// A parameter that stays in its caller's memory.
    CallerMemory,
    /// A register, memory behind another pointer, or nowhere. Writes to it cannot be followed.
    Other,
}

pub struct FrameLayout {
    /// The register through which the function's body reaches its frame.
    pub base: FrameRegister,
    /// One for each of the function's locals.
    pub storage: Vec<Storage>,
}

impl FrameLayout {
    /// None if the call frame information does not say where the frame is.
    pub fn of(binary: &Binary<'_>, function: &Function<'_>) -> Option<Self> {
        let (base, body) = binary.machine.frame_register(function.spans())?;
        let unit = function.entry.unit;
        let frame_base = match function.frame_base(body.start) {
            Some(expression) => FrameBase::from_expression(unit, expression),
            None => FrameBase::Missing,
        };
        // Only the frame register is known to be at a fixed distance from the CFA.
        let register_offset = |number| {
            if binary.machine.abi.register(number) == Some(base.register) { Some(base.cfa_offset) } else { None }
        };
        let is_coroutine = function.is_coroutine();
        let storage_of = |local: &Local<'_>| {
            if let Some(expression) = only_memory_location(function, local) {
                if is_coroutine
                    && let Some((pointer, offset)) = split_at_dereference(unit, expression)
                    && let Some(pointer) = frame_base.slot_of(unit, pointer, register_offset)
                {
                    return Storage::CoroutineState { pointer, offset };
                }
                if let Some(offset) = frame_base.slot_of(unit, expression, register_offset) {
                    return Storage::Slot(offset);
                }
                if let Some(address) = static_address(unit, expression) {
                    return Storage::Static(address);
                }
            }
            let is_in_memory = local.locations.iter().all(|it| it.kind == LocationKind::Memory && !it.is_partial);
            if local.source.is_parameter && is_in_memory { Storage::CallerMemory } else { Storage::Other }
        };
        Some(Self { base, storage: function.locals.iter().map(storage_of).collect() })
    }
}

/// The expression of a local that has the same memory location throughout its scope.
fn only_memory_location<'p>(function: &Function<'_>, local: &Local<'p>) -> Option<&'p [u8]> {
    let first = local.locations.first().filter(|range| range.kind == LocationKind::Memory)?;
    let same = local.locations.iter().filter(|range| range.expression == first.expression);
    let covered_bytes: u64 = same.map(|range| range.span.length()).sum();
    let scope_bytes = spans::length(function.body.scope_of(&local.variable));
    if covered_bytes == scope_bytes { Some(first.expression) } else { None }
}

/// Splits an expression such as `DW_OP_fbreg -8, DW_OP_deref, DW_OP_plus_uconst 24`. Returns its first operation, which
/// locates a pointer, and the sum of the constants that are added to that pointer.
fn split_at_dereference<'e>(unit: &Unit<'_>, expression: &'e [u8]) -> Option<(&'e [u8], u64)> {
    let (mut input, encoding) = (unit.slice(expression), unit.data.encoding);
    Operation::parse(&mut input, encoding).ok()?;
    let first_operation = &expression[..expression.len() - input.len()];
    let Operation::Deref { .. } = Operation::parse(&mut input, encoding).ok()? else { return None };
    let mut offset = 0u64;
    while !input.is_empty() {
        let Operation::PlusConstant { value } = Operation::parse(&mut input, encoding).ok()? else { return None };
        offset = offset.checked_add(value)?;
    }
    Some((first_operation, offset))
}

fn static_address(unit: &Unit<'_>, expression: &[u8]) -> Option<u64> {
    let mut input = unit.slice(expression);
    let address = match Operation::parse(&mut input, unit.data.encoding).ok()? {
        Operation::Address { address } => address,
        Operation::AddressIndex { index } => unit.indexed_address(index).ok()?,
        _ => return None,
    };
    if input.is_empty() { Some(address) } else { None }
}

/// The bytes of a scalar, which is one number or pointer in a variable, given the offset at which that variable starts.
pub fn bytes_of(scalar: &Scalar, start: i64) -> Range<i64> {
    let first = start.saturating_add_unsigned(scalar.bits.start / 8);
    let end = start.saturating_add_unsigned(scalar.bits.end.div_ceil(8));
    first..end
}
