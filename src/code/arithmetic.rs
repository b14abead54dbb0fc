//! What kind of computation an x86-64 instruction does, for following what a value is made from.

use iced_x86::{ConditionCode, CpuidFeature, Mnemonic, OpKind};

use super::{Instruction, Machine, x86_64};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// It loads the number in the instruction's `reference`, and not what is stored at that address.
    Reference,
    /// It subtracts something other than a constant.
    Difference,
    /// It masks, shifts, multiplies or divides, so its result depends on single bits of its operands.
    Bits,
    Comparison,
    /// It branches, or chooses a value, by the flags.
    Conditional,
    /// It reads the processor's clock or its random numbers.
    Nondeterministic,
    FloatProduct,
    /// It adds or subtracts floats.
    FloatSum,
    /// It multiplies and adds floats, and rounds only once.
    Fused,
    Other,
}

impl Machine {
    pub fn arithmetic(&self, instruction: &Instruction) -> Arithmetic {
        use Mnemonic::*;
        let raw = x86_64::decode_one(self.bytes(instruction.span()), instruction.address);
        let has_constant = raw.op_count() == 2 && raw.try_immediate(1).is_ok();
        match raw.mnemonic() {
            _ if raw.condition_code() != ConditionCode::None => Arithmetic::Conditional,
            Lea if instruction.reference != 0 => Arithmetic::Reference,
            Mov if has_constant => Arithmetic::Reference,
            Sub if !has_constant => Arithmetic::Difference,
            Test if raw.op1_kind() == OpKind::Register && raw.op0_register() == raw.op1_register() => {
                Arithmetic::Comparison
            }
            Cmp | Comisd | Comiss | Ucomisd | Ucomiss | Vcomisd | Vcomiss | Vucomisd | Vucomiss => {
                Arithmetic::Comparison
            }
            And | Or | Xor | Test | Shl | Shr | Sar | Rol | Ror | Mul | Imul | Div | Idiv | Bswap | Bsf | Tzcnt => {
                Arithmetic::Bits
            }
            Rdtsc | Rdtscp | Rdrand | Rdseed => Arithmetic::Nondeterministic,
            Mulsd | Mulss | Vmulsd | Vmulss => Arithmetic::FloatProduct,
            Addsd | Addss | Subsd | Subss | Vaddsd | Vaddss | Vsubsd | Vsubss => Arithmetic::FloatSum,
            _ if raw.cpuid_features().contains(&CpuidFeature::FMA) => Arithmetic::Fused,
            _ => Arithmetic::Other,
        }
    }
}
