//! The machine that the simulator's own back end compiles for: x86-64's registers and the System V calling convention.
//!
//! A vector takes one register, and an aggregate at most two.

use std::fmt;

use crate::ir::{Type, TypeId, Types};

/// A register, by its DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Register(pub u16);

pub const RAX: Register = Register(0);
pub const RDX: Register = Register(1);
pub const RCX: Register = Register(2);
pub const RSI: Register = Register(4);
pub const RDI: Register = Register(5);
pub const RSP: Register = Register(7);
pub const R11: Register = Register(11);
pub const XMM0: Register = Register(17);

pub const INTEGER_ARGUMENTS: [Register; 6] = [RDI, RSI, RDX, RCX, Register(8), Register(9)];
pub const VECTOR_ARGUMENTS: u16 = 8;

/// The registers that a call's mask lists as preserved: rbx, rbp and r12 to r15.
///
/// As in LLVM the stack pointer is not among them, though no call changes it.
pub const CALLEE_SAVED: RegisterSet = RegisterSet(0b1111_0000_0100_1000);

impl Register {
    pub const COUNT: usize = 33;

    /// Number 16 is the return address, which no instruction names.
    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u16).filter(|&number| number != 16).map(Self)
    }

    pub fn is_vector(self) -> bool {
        self >= XMM0
    }

    pub fn is_clobbered_by_calls(self) -> bool {
        self != RSP && !CALLEE_SAVED.contains(self)
    }
}

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(gimli::X86_64::register_name(gimli::Register(self.0)).unwrap_or("?"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegisterSet(pub u64);

impl RegisterSet {
    pub fn contains(self, register: Register) -> bool {
        self.0 >> register.0 & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = Register> {
        // Each step clears the lowest bit that is set.
        let rests = std::iter::successors(Some(self.0), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(|rest| Register(rest.trailing_zeros() as u16))
    }
}

impl FromIterator<Register> for RegisterSet {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        Self(registers.into_iter().fold(0, |set, register| set | 1 << register.0))
    }
}

/// Somewhere that a value can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Place {
    Register(Register),
    /// A spill slot, by its offset among the slots in 8-byte words. A vector takes two.
    Slot(u32),
}

impl Place {
    pub fn register(self) -> Option<Register> {
        if let Self::Register(register) = self { Some(register) } else { None }
    }

    /// A small number that no other place has, for indexing tables.
    pub fn index(self) -> usize {
        match self {
            Self::Register(register) => register.0.into(),
            Self::Slot(word) => Register::COUNT + word as usize,
        }
    }

    /// The widths of its sub-registers, or of the positions in a slot. All start at its low end.
    pub fn widths(self) -> &'static [u32] {
        match self {
            Self::Register(register) if register.is_vector() => &[32, 64, 128],
            Self::Register(_) => &[8, 16, 32, 64],
            Self::Slot(_) => &[8, 16, 32, 64, 128],
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Register(register) => register.fmt(f),
            Self::Slot(word) => write!(f, "slot{word}"),
        }
    }
}

/// The registers that a value of some type needs. A value that would need more is modelled as if it fitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterClass {
    Integer,
    IntegerPair,
    Vector,
}

impl RegisterClass {
    pub fn of(ty: TypeId, types: &Types) -> Self {
        match types.get(ty) {
            Type::Float(_) | Type::Vector(..) | Type::Scalable(..) => Self::Vector,
            _ if types.bits(ty) > 64 => Self::IntegerPair,
            _ => Self::Integer,
        }
    }

    pub fn registers(self) -> usize {
        if self == Self::IntegerPair { 2 } else { 1 }
    }

    /// The width of the sub-register that holds a value of `bits`, or each half of it.
    pub fn width_for(self, bits: u32) -> u32 {
        match self {
            Self::Vector => bits.clamp(32, 128).next_power_of_two(),
            _ => bits.clamp(8, 64).next_power_of_two(),
        }
    }
}

/// Hands out the registers for a list of arguments.
#[derive(Default)]
pub struct Arguments {
    integers: usize,
    vectors: u16,
}

impl Arguments {
    /// The register for the next argument, or `None` if it is passed on the stack.
    pub fn next(&mut self, class: RegisterClass) -> Option<Register> {
        if class == RegisterClass::Vector {
            self.vectors = self.vectors.saturating_add(1);
            if self.vectors <= VECTOR_ARGUMENTS { Some(Register(XMM0.0 + self.vectors - 1)) } else { None }
        } else {
            self.integers += 1;
            INTEGER_ARGUMENTS.get(self.integers - 1).copied()
        }
    }
}

pub fn return_register(class: RegisterClass, part: usize) -> Register {
    if class == RegisterClass::Vector { XMM0 } else { [RAX, RDX][part] }
}
