//! The register through which a function's body reaches its stack slots.

use std::ops::Range;

use super::instruction::{AddressArithmetic, MemoryAccess};
use super::{Instruction, Register};

/// The stack pointer or the frame pointer, with the value that it has between the prologue and the epilogue.
#[derive(Clone, Copy)]
pub struct FrameRegister {
    pub register: Register,
    /// The address in the register, as an offset from the canonical frame address (CFA).
    pub cfa_offset: i64,
}

impl FrameRegister {
    /// The bytes that the access touches, as offsets from the CFA. None unless it is at a fixed distance from this
    /// register.
    pub fn bytes_accessed(&self, access: &MemoryAccess) -> Option<Range<i64>> {
        if access.index.is_some() {
            return None;
        }
        let start = self.offset_from_cfa(access.base, access.offset)?;
        Some(start..start + i64::from(access.size.max(1)))
    }

    /// The offset from the CFA of the slot whose address the instruction takes, or from which it indexes.
    pub fn address_taken(&self, instruction: &Instruction) -> Option<i64> {
        if let AddressArithmetic::Add { to, from, amount } = instruction.address_arithmetic
            && to != from
        {
            return self.offset_from_cfa(from, amount);
        }
        let indexed = instruction.accesses().find(|access| access.index.is_some())?;
        self.offset_from_cfa(indexed.base, indexed.offset)
    }

    fn offset_from_cfa(&self, base: Register, offset: i32) -> Option<i64> {
        if base == self.register { self.cfa_offset.checked_add(offset.into()) } else { None }
    }
}
