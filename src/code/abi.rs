//! The processors and calling conventions whose code is read.

use object::{Architecture, BinaryFormat};

use super::{Register, Registers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    X86_64,
    Aarch64,
}

#[derive(Clone, Copy, Debug)]
pub struct Abi {
    pub(super) processor: Processor,
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    /// The stack pointer at a function's entry, relative to the canonical frame address (CFA).
    pub(super) entry_offset: i32,
    /// The bytes below the stack pointer that a function may use.
    pub red_zone: i32,
    /// Those that may mean something at a function's entry.
    pub(super) arguments: Registers,
    /// Those that may mean something after a call. LLVM returns more values in registers than the C conventions do.
    pub(super) results: Registers,
    /// Those that a call may overwrite.
    pub scratch: Registers,
}

/// A mask of the registers `first..=last`.
const fn run(first: u32, last: u32) -> u32 {
    u32::MAX >> (31 - last) & u32::MAX << first
}

const RAX_RDX_RCX: u32 = run(0, 2);
const RBX: u32 = 1 << 3;
const RSI_RDI: u32 = run(4, 5);

const SYSTEM_V: Abi = Abi {
    processor: Processor::X86_64,
    stack_pointer: Register(7),
    frame_pointer: Register(6),
    entry_offset: -8,
    red_zone: 128,
    arguments: Registers::of(RAX_RDX_RCX | RSI_RDI | run(8, 10), run(0, 7)),
    results: Registers::of(RAX_RDX_RCX, run(0, 3)),
    scratch: Registers::of(RAX_RDX_RCX | RSI_RDI | run(8, 11), run(0, 31)),
};

const WINDOWS: Abi =
    Abi { red_zone: 0, scratch: Registers::of(RAX_RDX_RCX | run(8, 11), run(0, 5) | run(16, 31)), ..SYSTEM_V };

const AAPCS64: Abi = Abi {
    processor: Processor::Aarch64,
    stack_pointer: Register(31),
    frame_pointer: Register(29),
    entry_offset: 0,
    red_zone: 0,
    arguments: Registers::of(run(0, 8) | 1 << 15 | 1 << 18 | 1 << 30, run(0, 7)),
    results: Registers::of(run(0, 7), run(0, 7)),
    scratch: Registers::of(run(0, 17) | 1 << 30, run(0, 7) | run(16, 31)),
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
            Processor::X86_64 => {
                let values = RAX_RDX_RCX | RBX | RSI_RDI | run(8, 11);
                (Registers::of(values, run(0, 14)), Registers::of(values | run(12, 13), run(0, 14)))
            }
            Processor::Aarch64 => (Registers::of(run(0, 15), run(0, 15)), Registers::of(run(0, 27), run(0, 31))),
        };
        Self { red_zone: 0, arguments: Registers::ALL, results: values, scratch, ..self }
    }

    /// None for a register that is not followed, such as the flags or the x87 stack.
    pub fn register(&self, gimli::Register(number): gimli::Register) -> Option<Register> {
        match (self.processor, u8::try_from(number).ok()?) {
            (Processor::X86_64, number @ 0..=15) | (Processor::Aarch64, number @ 0..=31) => Some(Register(number)),
            (Processor::X86_64, number @ 17..=32) => Some(Register::vector(number - 17)),
            (Processor::X86_64, number @ 67..=82) => Some(Register::vector(number - 67 + 16)),
            (Processor::Aarch64, number @ 64..=95) => Some(Register::vector(number - 64)),
            _ => None,
        }
    }

    pub fn registers(&self, numbers: &[gimli::Register]) -> Registers {
        numbers.iter().filter_map(|&number| self.register(number)).fold(Registers::NONE, |all, register| all | register)
    }

    pub fn name(&self, register: Register) -> String {
        let name = match (self.processor, register.is_general()) {
            (Processor::X86_64, true) => gimli::X86_64::register_name(gimli::Register(register.0.into())),
            (Processor::Aarch64, true) => gimli::AArch64::register_name(gimli::Register(register.0.into())),
            (Processor::X86_64, false) => return format!("xmm{}", register.0 - 32),
            (Processor::Aarch64, false) => return format!("v{}", register.0 - 32),
        };
        name.unwrap_or_default().to_lowercase()
    }
}
