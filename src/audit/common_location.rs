//! Recognising the commonest location expressions by their bytes, which is much faster than running them.

use super::demands::Demands;
use crate::code::{Abi, Registers};
use crate::dwarf::Unit;
use crate::dwarf::opcodes::{BREG0, BREG31, CONST1S, CONST1U, LIT0, LIT31, REG0, REG31, STACK_VALUE};

/// The locations that are recognised. They can always be evaluated and read no memory, so most of the audit's checks do
/// not apply to them.
pub enum CommonLocation {
    Constant,
    /// A register, or the value of a register plus a constant.
    Register(gimli::Register),
}

impl CommonLocation {
    #[inline]
    pub fn of(expression: &[u8]) -> Option<Self> {
        match *expression {
            // An empty expression stands for a `DW_AT_const_value`.
            [] => Some(Self::Constant),
            [opcode @ REG0..=REG31] => Some(Self::Register(gimli::Register((opcode - REG0).into()))),
            [ref value @ .., STACK_VALUE] => Self::of_value(value),
            _ => None,
        }
    }

    /// For an expression that only computes a value.
    #[inline]
    fn of_value(expression: &[u8]) -> Option<Self> {
        match *expression {
            [LIT0..=LIT31] | [CONST1U | CONST1S, _] => Some(Self::Constant),
            // The offset is an LEB128 number of one or two bytes.
            [opcode @ BREG0..=BREG31, 0..0x80] | [opcode @ BREG0..=BREG31, 0x80..=0xff, 0..0x80] => {
                Some(Self::Register(gimli::Register((opcode - BREG0).into())))
            }
            _ => None,
        }
    }
}

/// The registers that an expression reads, and whether it can be evaluated.
pub fn registers_read(abi: &Abi, unit: &Unit<'_>, expression: &[u8]) -> (Registers, bool) {
    match CommonLocation::of(expression).or_else(|| CommonLocation::of_value(expression)) {
        Some(CommonLocation::Constant) => (Registers::NONE, true),
        Some(CommonLocation::Register(number)) => (abi.registers(&[number]), true),
        None => {
            let demands = Demands::of(unit, expression);
            (abi.registers(&demands.registers), demands.fault.is_none())
        }
    }
}
