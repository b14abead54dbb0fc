//! The processors and calling conventions whose code is read.

use object::{Architecture, BinaryFormat};

use super::{Register, Registers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionSet {
    X86_64,
    Aarch64,
}

#[derive(Clone, Copy, Debug)]
pub struct Abi {
    pub(super) processor: InstructionSet,
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    /// The registers of the first integer arguments, in order.
    pub integer_arguments: &'static [Register],
    /// The register of an integer result.
    pub integer_result: Register,
    /// The stack pointer at a function's entry, relative to the canonical frame address (CFA).
    pub(super) entry_offset: i32,
    /// The bytes below the stack pointer that a function may use.
    pub red_zone: i32,
    /// The registers that may hold a value at a function's entry.
    pub(super) arguments: Registers,
    /// The registers that may hold a value after a call. LLVM returns more values in registers than the C conventions
    /// do.
    pub(super) results: Registers,
    /// The caller-saved registers, which a call may overwrite.
    pub scratch: Registers,
}

/// A mask of the registers `first..=last`.
const fn mask(first: u32, last: u32) -> u32 {
    (u32::MAX >> (31 - last)) & (u32::MAX << first)
}

const RAX_RDX_RCX: u32 = mask(0, 2);
const RBX: u32 = 1 << 3;
const RSI_RDI: u32 = mask(4, 5);

const SYSTEM_V: Abi = Abi {
    processor: InstructionSet::X86_64,
    stack_pointer: Register(7),
    frame_pointer: Register(6),
    integer_arguments: &[Register(5), Register(4), Register(1), Register(2), Register(8), Register(9)],
    integer_result: Register(0),
    entry_offset: -8,
    red_zone: 128,
    arguments: Registers::of(RAX_RDX_RCX | RSI_RDI | mask(8, 10), mask(0, 7)),
    results: Registers::of(RAX_RDX_RCX, mask(0, 3)),
    scratch: Registers::of(RAX_RDX_RCX | RSI_RDI | mask(8, 11), mask(0, 31)),
};

const WINDOWS: Abi = Abi {
    integer_arguments: &[Register(2), Register(1), Register(8), Register(9)],
    red_zone: 0,
    scratch: Registers::of(RAX_RDX_RCX | mask(8, 11), mask(0, 5) | mask(16, 31)),
    ..SYSTEM_V
};

const AAPCS64: Abi = Abi {
    processor: InstructionSet::Aarch64,
    stack_pointer: Register(31),
    frame_pointer: Register(29),
    integer_arguments: &[
        Register(0),
        Register(1),
        Register(2),
        Register(3),
        Register(4),
        Register(5),
        Register(6),
        Register(7),
    ],
    integer_result: Register(0),
    entry_offset: 0,
    red_zone: 0,
    arguments: Registers::of(mask(0, 8) | 1 << 15 | 1 << 18 | 1 << 30, mask(0, 7)),
    results: Registers::of(mask(0, 7), mask(0, 7)),
    scratch: Registers::of(mask(0, 17) | 1 << 30, mask(0, 7) | mask(16, 31)),
};

impl Abi {
    pub(super) fn of(architecture: Architecture, format: BinaryFormat) -> Option<Self> {
        match (architecture, format) {
            (Architecture::X86_64, BinaryFormat::Pe | BinaryFormat::Coff) => Some(WINDOWS),
            (Architecture::X86_64, _) => Some(SYSTEM_V),
            (Architecture::Aarch64, BinaryFormat::MachO) => Some(Self { red_zone: 128, ..AAPCS64 }),
            (Architecture::Aarch64, _) => Some(AAPCS64),
            _ => None,
        }
    }

    /// Go's own convention, in which a callee saves nothing.
    pub fn for_go(self) -> Self {
        let (values, scratch) = match self.processor {
            InstructionSet::X86_64 => {
                let values = RAX_RDX_RCX | RBX | RSI_RDI | mask(8, 11);
                (Registers::of(values, mask(0, 14)), Registers::of(values | mask(12, 13), mask(0, 14)))
            }
            InstructionSet::Aarch64 => {
                (Registers::of(mask(0, 15), mask(0, 15)), Registers::of(mask(0, 27), mask(0, 31)))
            }
        };
        Self { red_zone: 0, arguments: Registers::ALL, results: values, scratch, ..self }
    }

    /// The convention that a `DW_AT_calling_convention` names, in an image whose usual convention is this one.
    /// Returns None if its registers are not known here.
    pub fn for_convention(self, convention: gimli::DwCc) -> Option<Self> {
        const DW_CC_LLVM_WIN64: gimli::DwCc = gimli::DwCc(0xc1);
        const DW_CC_LLVM_X86_64_SYSV: gimli::DwCc = gimli::DwCc(0xc2);
        match (convention, self.processor) {
            // LLVM marks a function as `nocall` when it has removed arguments. The rest are passed as usual.
            (gimli::DW_CC_normal | gimli::DW_CC_program | gimli::DW_CC_nocall, _) => Some(self),
            (DW_CC_LLVM_WIN64, InstructionSet::X86_64) => Some(WINDOWS),
            (DW_CC_LLVM_X86_64_SYSV, InstructionSet::X86_64) => Some(SYSTEM_V),
            _ => None,
        }
    }

    /// The registers that a callee need not restore: `scratch`, and AArch64's x18, which only some platforms reserve.
    pub(super) fn unprotected(&self) -> Registers {
        match self.processor {
            InstructionSet::X86_64 => self.scratch,
            InstructionSet::Aarch64 => self.scratch | Register(18),
        }
    }

    /// Whether addresses in a function's frame are formed from this register.
    pub(super) fn is_frame_base(&self, register: Register) -> bool {
        register == self.stack_pointer || register == self.frame_pointer
    }

    /// The register with this DWARF number. None for one that is not tracked, such as the flags or the x87 stack.
    pub fn register(&self, gimli::Register(number): gimli::Register) -> Option<Register> {
        match (self.processor, u8::try_from(number).ok()?) {
            (InstructionSet::X86_64, number @ 0..=15) | (InstructionSet::Aarch64, number @ 0..=31) => {
                Some(Register(number))
            }
            (InstructionSet::X86_64, number @ 17..=32) => Some(Register::vector(number - 17)),
            (InstructionSet::X86_64, number @ 67..=82) => Some(Register::vector(number - 67 + 16)),
            (InstructionSet::Aarch64, number @ 64..=95) => Some(Register::vector(number - 64)),
            _ => None,
        }
    }

    /// The inverse of `register`.
    pub fn number(&self, register: Register) -> gimli::Register {
        let index = register.index() as u16;
        gimli::Register(match self.processor {
            _ if register.is_general() => index,
            InstructionSet::X86_64 if index < 16 => 17 + index,
            InstructionSet::X86_64 => 67 + index - 16,
            InstructionSet::Aarch64 => 64 + index,
        })
    }

    pub fn registers(&self, numbers: &[gimli::Register]) -> Registers {
        numbers.iter().filter_map(|&number| self.register(number)).collect()
    }

    pub fn name(&self, register: Register) -> String {
        if !register.is_general() {
            return match self.processor {
                InstructionSet::X86_64 => format!("xmm{}", register.index()),
                InstructionSet::Aarch64 => format!("v{}", register.index()),
            };
        }
        let number = gimli::Register(register.0.into());
        let name = match self.processor {
            InstructionSet::X86_64 => gimli::X86_64::register_name(number),
            InstructionSet::Aarch64 => gimli::AArch64::register_name(number),
        };
        name.unwrap_or_default().to_lowercase()
    }
}
