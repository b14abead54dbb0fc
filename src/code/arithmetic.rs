//! What kind of computation an x86-64 instruction does, for following what a value is made from.

use iced_x86::{ConditionCode, Decoder, DecoderOptions, Mnemonic, OpKind};

use super::{Instruction, Machine};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// It loads the number in its `reference`, and not what is stored there.
    Reference,
    /// It subtracts something other than a constant.
    Difference,
    /// It masks, shifts, multiplies or divides, so its result depends on single bits of its operands.
    Bits,
    Comparison,
    /// It branches, or chooses a value, by the flags.
    Choice,
    /// It reads the processor's clock or its random numbers.
    Chance,
    Other,
}

impl Machine {
    pub fn arithmetic(&self, instruction: &Instruction) -> Arithmetic {
        use Mnemonic::*;
        let raw =
            Decoder::with_ip(64, self.bytes(instruction.span()), instruction.address, DecoderOptions::NONE).decode();
        let has_constant = raw.op_count() == 2 && raw.try_immediate(1).is_ok();
        match raw.mnemonic() {
            _ if raw.condition_code() != ConditionCode::None => Arithmetic::Choice,
            Lea if instruction.reference != 0 => Arithmetic::Reference,
            Mov if has_constant => Arithmetic::Reference,
            Sub if !has_constant => Arithmetic::Difference,
            Test if raw.op1_kind() == OpKind::Register && raw.op0_register() == raw.op1_register() => {
                Arithmetic::Comparison
            }
            Cmp => Arithmetic::Comparison,
            And | Or | Xor | Test | Shl | Shr | Sar | Rol | Ror | Mul | Imul | Div | Idiv | Bswap | Bsf | Tzcnt => {
                Arithmetic::Bits
            }
            Rdtsc | Rdtscp | Rdrand | Rdseed => Arithmetic::Chance,
            _ => Arithmetic::Other,
        }
    }
}
