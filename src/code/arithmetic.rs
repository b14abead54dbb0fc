//! What kind of computation an x86-64 instruction does, for following what a value is made from.

use iced_x86::{ConditionCode, CpuidFeature, Mnemonic, OpKind, Register};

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

pub struct Operands {
    /// The second of two operands, if it is a constant.
    pub constant: Option<u64>,
    /// The address of its operand in memory, if no register goes into that.
    pub fixed_address: Option<u64>,
    /// The size in bytes of its operand in memory. It is 0 if it has none, or only computes the address.
    pub memory_size: u64,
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

    /// Whether it copies only the lowest byte of a register.
    pub fn moves_low_byte(&self, instruction: &Instruction) -> bool {
        let raw = x86_64::decode_one(self.bytes(instruction.span()), instruction.address);
        let is_move = matches!(raw.mnemonic(), Mnemonic::Mov | Mnemonic::Movzx | Mnemonic::Movsx);
        is_move && raw.op1_kind() == OpKind::Register && raw.op1_register().is_gpr8()
    }

    pub fn operands(&self, instruction: &Instruction) -> Operands {
        let raw = x86_64::decode_one(self.bytes(instruction.span()), instruction.address);
        let has_memory = raw.op_kinds().any(|kind| kind == OpKind::Memory);
        let is_absolute = raw.memory_base() == Register::None && raw.memory_index() == Register::None;
        let is_fixed = has_memory && (raw.is_ip_rel_memory_operand() || is_absolute);
        Operands {
            constant: if raw.op_count() == 2 { raw.try_immediate(1).ok() } else { None },
            fixed_address: if is_fixed { Some(raw.memory_displacement64()) } else { None },
            memory_size: if has_memory { raw.memory_size().size() as u64 } else { 0 },
        }
    }
}
