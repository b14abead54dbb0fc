//! What LLVM's back end makes of a debug record's constants and `DW_OP_LLVM_convert` operations.

use gimli::{DW_ATE_signed, DW_OP_and, DW_OP_dup, DW_OP_mul, DW_OP_or, DW_OP_shl, DW_OP_shr};
use smallvec::SmallVec;

use crate::ir::{Context, Location, Op, low_bits, sign_extended};

pub struct LoweredExpression {
    /// The operations, with an explicit [`Op::Arg`] for every operand.
    pub body: Vec<Op>,
    /// For each operand, the number that goes into the DWARF, or `None` if the operand is not a literal.
    pub constants: SmallVec<[Option<i128>; 1]>,
}

impl LoweredExpression {
    pub fn of(location: &Location, context: &Context) -> Self {
        let (types, mut body) = (&context.types, location.explicit_body());
        let stack_bits = types.address_bits();
        let mut constants: SmallVec<[_; 1]> = location
            .operands
            .iter()
            .map(|operand| Some(immediate(types.literal(operand)?, types.bits(operand.ty))))
            .collect();
        // Instruction selection folds the conversions that directly follow a lone integer.
        if let [operand] = &location.operands[..]
            && !location.is_list
            && let Some(mut value) = types.integer(operand)
        {
            let (mut width, mut folded) = (types.bits(operand.ty), 0);
            while let Some(&Op::Convert { bits, encoding }) = body.get(1 + folded)
                && bits <= stack_bits
            {
                let zero_extends = encoding != DW_ATE_signed && width < bits;
                value = sign_extended(if zero_extends { value & i128::from(low_bits(width)) } else { value }, bits);
                width = bits;
                folded += 1;
            }
            body.drain(1..1 + folded);
            constants[0] = Some(immediate(value, width));
        }
        // A debugger cannot read a value that is wider than the stack. Its conversion is kept, so that it stays
        // unreadable.
        let is_too_wide = |op: &Op| matches!(*op, Op::Convert { bits, .. } if bits > stack_bits);
        if !context.has_typed_stack() && !body.iter().any(is_too_wide) {
            body = without_conversions(&body);
        }
        Self { body, constants }
    }
}

/// Integers are sign-extended, but `true` is 1.
fn immediate(value: i128, bits: u32) -> i128 {
    if bits == 1 { value & 1 } else { value }
}

/// Before DWARF 5 there is no `DW_OP_convert`. If a pair of conversions widens a value, llc writes arithmetic in its
/// place. If the pair narrows it, llc drops the pair.
fn without_conversions(body: &[Op]) -> Vec<Op> {
    let (mut ops, mut narrow) = (Vec::new(), None);
    for &op in body {
        let Op::Convert { bits, encoding } = op else {
            ops.push(op);
            continue;
        };
        match narrow.take().filter(|&from| from < bits) {
            None => narrow = Some(bits),
            // Like llc, this assumes that the bits above the value are zero, so it is wrong after a truncation.
            Some(from) if encoding == DW_ATE_signed => ops.extend([
                Op::Plain(DW_OP_dup),
                Op::Constu((from - 1).into()),
                Op::Plain(DW_OP_shr),
                Op::Constu(u64::MAX),
                Op::Plain(DW_OP_mul),
                Op::Constu(from.into()),
                Op::Plain(DW_OP_shl),
                Op::Plain(DW_OP_or),
            ]),
            Some(from) => ops.extend([Op::Constu(low_bits(from)), Op::Plain(DW_OP_and)]),
        }
    }
    ops
}
