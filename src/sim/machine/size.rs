//! How many bytes the usual x86-64 encoding of each kind of instruction takes.
//!
//! The simulator's own back end encodes no instructions. It uses these sizes to give each one an address.

use super::plan::is_scale;
use crate::ir::{BinaryOp, Function, Instruction, Kind, Operand, Operation, Types, Value};

/// A prefix, an opcode and a ModRM byte.
pub const BASIC: u32 = 3;
/// With a SIB byte and a short displacement from the stack pointer.
pub const STACK_ACCESS: u32 = 5;
pub const CALL: u32 = 5;
pub const PUSH: u32 = 2;
pub const ADJUST_STACK: u32 = 4;
pub const SHORT_JUMP: u32 = 2;
pub const LONG_JUMP: u32 = 5;
/// A `switch` as a jump table: a range check, and a load of the target.
const JUMP_TABLE: u32 = 25;
/// A division by a constant, which becomes a multiplication and shifts.
const DIVIDE_BY_CONSTANT: u32 = 20;

fn immediate(value: i128) -> u32 {
    match value {
        -128..=127 => 1,
        _ if i32::try_from(value).is_ok() => 4,
        _ => 10,
    }
}

/// What a constant operand adds to an instruction. A symbol is a 4-byte displacement.
pub fn constant(operand: &Operand, types: &Types) -> u32 {
    if operand.value.is_undefined() { 0 } else { types.literal(operand).map_or(4, immediate) }
}

/// The size of an instruction that puts a constant or a frame address in a register.
pub fn materialize(operand: &Operand, types: &Types) -> u32 {
    match (operand.value, types.literal(operand)) {
        (value, _) if value.is_undefined() => 0,
        (Value::Local(_), _) => STACK_ACCESS,
        (_, Some(0)) => 2,
        (_, Some(value)) => immediate(value).max(5),
        (_, None) => 7,
    }
}

/// The size of an instruction's displacement, which is the sum of the constant offsets of the GEPs among its `parts`.
pub fn displacement<'a>(parts: &[&Instruction<'a>], function: &Function<'a>, types: &Types) -> u32 {
    let offset = |part: &&Instruction<'a>| match function.computation(part, types)?.0.operation {
        Operation::Address { offset, .. } => Some(offset),
        _ => None,
    };
    let addresses = parts.iter().filter(|part| matches!(part.kind, Kind::Gep(_)));
    match addresses.filter_map(offset).fold(0, i64::wrapping_add) {
        0 => 0,
        sum => immediate(sum.into()),
    }
}

/// The size of an instruction that is not a call, without its constants, its displacement or what is folded into it.
pub fn own<'a>(instruction: &Instruction<'a>, function: &Function<'a>, types: &Types, folded: bool) -> u32 {
    use BinaryOp::{SDiv, SRem, UDiv, URem};
    let Some((computation, _)) = function.computation(instruction, types) else {
        return match (instruction.opcode, &instruction.kind) {
            ("ret", _) => 1,
            ("unreachable", _) => 0,
            ("br", _) => {
                // A comparison has set the flags already. Any other condition needs a `test`.
                let condition = function.definition(instruction.operands[0].value);
                if condition.is_some_and(is_comparison) { 0 } else { BASIC }
            }
            ("switch", _) => {
                ((BASIC + 1 + SHORT_JUMP) * instruction.labels.len().saturating_sub(1) as u32).min(JUMP_TABLE)
            }
            (_, Kind::Store { .. } | Kind::Load { .. }) | ("indirectbr", _) => BASIC,
            (_, Kind::Call(_)) => 3 * BASIC,
            _ => BASIC + 1,
        };
    };
    let size = match computation.operation {
        Operation::Address { ref strides, .. } => {
            let indices = strides.iter().map(|&stride| if is_scale(stride) { 1 } else { 2 * BASIC + 1 });
            indices.sum::<u32>() + if folded { 0 } else { BASIC }
        }
        Operation::Compare(_) if folded => BASIC,
        _ if folded => 0,
        Operation::Compare(_) => 2 * BASIC,
        Operation::Select => 2 * BASIC + 1,
        Operation::Binary(SDiv | UDiv | SRem | URem) if computation.inputs[1].constant.is_some() => DIVIDE_BY_CONSTANT,
        _ => BASIC,
    };
    if computation.bits > 64 && !matches!(computation.operation, Operation::Load) { 2 * size } else { size }
}

fn is_comparison(instruction: &Instruction) -> bool {
    matches!(instruction.opcode, "icmp" | "fcmp")
}
