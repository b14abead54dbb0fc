//! The expressions that salvage writes under `arithmetic=exact`. Unlike LLVM's, they are right at every width. A
//! [`Recipe`] is the DWARF operations that stand for one instruction.
//!
//! The invariant: a value of `n` bits is the low `n` bits of a stack entry, and the bits above are
//! unknown. The low bits of a sum, a product or a bitwise operation do not depend on those.
//! Every other recipe first extends its inputs. So recipes compose in any order, and do not care what
//! a register holds above a narrow value.
//!
//! Only untyped operations that llc has accepted since LLVM 14 are used. `DW_OP_convert` is avoided,
//! since its typed result cannot be combined with an untyped constant.

use gimli::{
    DW_OP_and, DW_OP_div, DW_OP_dup, DW_OP_ge, DW_OP_minus, DW_OP_mod, DW_OP_mul, DW_OP_not, DW_OP_over, DW_OP_plus,
    DW_OP_shl, DW_OP_shr, DW_OP_shra, DW_OP_swap, DW_OP_xor, DwOp,
};

use super::recipe::Recipe;
use super::tally::Miss;
use crate::ir::{BinaryOp, Computation, Op, Operation, Predicate, Relation, low_bits};

/// What the bits above a value have to be.
#[derive(Clone, Copy, PartialEq)]
enum HighBits {
    Anything,
    Zeros,
    Sign,
}

struct Writer<'c> {
    computation: &'c Computation,
    stack_bits: u32,
    ops: Recipe,
}

pub fn recipe(computation: &Computation, stack_bits: u32) -> Result<Recipe, Miss> {
    if !computation.scalar {
        return Err(Miss::NoRule);
    }
    if matches!(computation.operation, Operation::Reinterpret | Operation::Freeze) {
        return Ok(Recipe::new());
    }
    if computation.bits > stack_bits || computation.inputs.iter().any(|input| input.bits > stack_bits) {
        return Err(Miss::TooWide);
    }
    let mut writer = Writer { computation, stack_bits, ops: Recipe::new() };
    match computation.operation {
        Operation::Binary(op) => writer.binary(op),
        Operation::Compare(predicate) => writer.compare(predicate),
        Operation::Resize { signed } if computation.bits > computation.inputs[0].bits => {
            writer.extend(0, if signed { HighBits::Sign } else { HighBits::Zeros })
        }
        Operation::Address { offset, ref strides } => writer.address(offset, strides),
        Operation::Select => writer.select(),
        Operation::Load => writer.load(),
        Operation::Resize { .. } | Operation::Reinterpret | Operation::Freeze => &mut writer,
    };
    Ok(writer.ops)
}

/// Clears the rest of the last byte of a result, since a debugger shows whole bytes.
pub fn finish(computation: &Computation) -> Recipe {
    let is_clean = matches!(computation.operation, Operation::Compare(_) | Operation::Reinterpret | Operation::Freeze);
    if is_clean || computation.bits.is_multiple_of(8) {
        return Recipe::new();
    }
    vec![Op::Constu(low_bits(computation.bits)), Op::Plain(DW_OP_and)]
}

impl Writer<'_> {
    fn ops<const N: usize>(&mut self, ops: [DwOp; N]) -> &mut Self {
        self.ops.extend(ops.map(Op::Plain));
        self
    }

    fn with_constant(&mut self, constant: u64, op: DwOp) -> &mut Self {
        self.ops.push(Op::Constu(constant));
        self.ops([op])
    }

    /// Extends the top of the stack, which holds `input`.
    fn extend(&mut self, input: usize, high_bits: HighBits) -> &mut Self {
        let bits = self.computation.inputs[input].bits;
        let unused = u64::from(self.stack_bits - bits);
        match high_bits {
            HighBits::Zeros if unused > 0 => self.with_constant(low_bits(bits), DW_OP_and),
            HighBits::Sign if unused > 0 => self.with_constant(unused, DW_OP_shl).with_constant(unused, DW_OP_shra),
            _ => self,
        }
    }

    fn push(&mut self, input: usize, high_bits: HighBits) -> &mut Self {
        let Some(constant) = self.computation.inputs[input].constant else {
            self.ops.push(Op::Arg(input));
            return self.extend(input, high_bits);
        };
        self.ops.push(match high_bits {
            HighBits::Sign if constant < 0 => Op::Consts(constant as i64),
            _ => Op::Constu(constant as u64 & low_bits(self.computation.inputs[input].bits)),
        });
        self
    }

    /// Extends the first input, which is on the stack already, and pushes the second.
    fn both_inputs(&mut self, high_bits: HighBits) -> &mut Self {
        self.extend(0, high_bits).push(1, high_bits)
    }

    fn offset(&mut self, offset: i64) -> &mut Self {
        self.ops.extend(Op::offset(offset));
        self
    }

    fn fills_stack(&self) -> bool {
        self.computation.inputs[0].bits == self.stack_bits
    }

    /// Maps unsigned order onto the signed order that DWARF's comparisons use.
    fn flip_sign(&mut self) -> &mut Self {
        self.with_constant(1 << (self.stack_bits - 1), DW_OP_xor)
    }

    fn binary(&mut self, op: BinaryOp) -> &mut Self {
        let opcode = op.opcode();
        match (op, self.computation.inputs[1].constant) {
            (BinaryOp::Add, Some(constant)) => self.offset(constant as i64),
            (BinaryOp::Sub, Some(constant)) => self.offset((constant as i64).wrapping_neg()),
            (BinaryOp::Shl, _) => self.push(1, HighBits::Zeros).ops([opcode]),
            (BinaryOp::LShr, _) => self.both_inputs(HighBits::Zeros).ops([opcode]),
            (BinaryOp::AShr, _) => self.extend(0, HighBits::Sign).push(1, HighBits::Zeros).ops([opcode]),
            (BinaryOp::SDiv, _) => self.both_inputs(HighBits::Sign).ops([opcode]),
            // `DW_OP_mod` is unsigned, so this is a - a / b * b.
            (BinaryOp::SRem, _) => {
                self.both_inputs(HighBits::Sign).ops([DW_OP_over, DW_OP_over, DW_OP_div, DW_OP_mul, DW_OP_minus])
            }
            (BinaryOp::URem, _) => self.both_inputs(HighBits::Zeros).ops([DW_OP_mod]),
            (BinaryOp::UDiv, Some(divisor @ 1..)) if divisor.count_ones() == 1 => {
                self.extend(0, HighBits::Zeros).with_constant(divisor.ilog2().into(), DW_OP_shr)
            }
            (BinaryOp::UDiv, _) if self.fills_stack() => self.full_width_udiv(),
            (BinaryOp::UDiv, _) => self.both_inputs(HighBits::Zeros).ops([opcode]),
            _ => self.both_inputs(HighBits::Anything).ops([opcode]),
        }
    }

    /// Unsigned division at the full width of the stack. `DW_OP_div` is signed. Halving the dividend makes it positive,
    /// and the doubled quotient is then at most one short. A divisor with its top bit set starts from a quotient of
    /// zero.
    fn full_width_udiv(&mut self) -> &mut Self {
        let top_bit = u64::from(self.stack_bits - 1);
        self.ops([DW_OP_dup]);
        if self.computation.inputs[1].constant.is_none_or(|divisor| divisor < 0) {
            self.push(1, HighBits::Anything).with_constant(top_bit, DW_OP_shra).ops([DW_OP_not, DW_OP_and]);
        }
        self.with_constant(1, DW_OP_shr).push(1, HighBits::Anything).ops([DW_OP_div]).with_constant(1, DW_OP_shl);
        self.ops([DW_OP_swap, DW_OP_over]).push(1, HighBits::Anything).ops([DW_OP_mul, DW_OP_minus]).flip_sign();
        self.push(1, HighBits::Anything).flip_sign().ops([DW_OP_ge, DW_OP_plus])
    }

    fn compare(&mut self, Predicate { relation, signed }: Predicate) -> &mut Self {
        if signed {
            self.both_inputs(HighBits::Sign);
        } else if self.fills_stack() && !matches!(relation, Relation::Eq | Relation::Ne) {
            self.flip_sign().push(1, HighBits::Anything).flip_sign();
        } else {
            self.both_inputs(HighBits::Zeros);
        }
        self.ops([relation.opcode()])
    }

    fn address(&mut self, offset: i64, strides: &[u64]) -> &mut Self {
        for (&stride, input) in strides.iter().zip(1..) {
            self.push(input, HighBits::Sign).with_constant(stride, DW_OP_mul).ops([DW_OP_plus]);
        }
        self.offset(offset)
    }

    /// llc accepts no branch in an expression, so this is condition * (a ^ b) ^ b.
    fn select(&mut self) -> &mut Self {
        self.extend(0, HighBits::Zeros).push(1, HighBits::Anything).push(2, HighBits::Anything);
        self.ops([DW_OP_xor, DW_OP_mul]).push(2, HighBits::Anything).ops([DW_OP_xor])
    }

    fn load(&mut self) -> &mut Self {
        let bits = self.computation.bits;
        self.ops.push(if bits == self.stack_bits { Op::Deref } else { Op::DerefSize(bits.div_ceil(8) as u8) });
        self
    }
}
