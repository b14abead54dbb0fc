//! What one instruction does, in the same terms for every processor.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use super::Abi;
use crate::model::Span;

/// A general register by its DWARF number, or a vector register by its own number plus 32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Register(pub(super) u8);

impl Register {
    pub(super) const fn vector(number: u8) -> Self {
        Self(32 + number % 32)
    }

    pub fn is_general(self) -> bool {
        self.0 < 32
    }

    /// The register's place among the general registers, or among the vector registers.
    pub fn index(self) -> usize {
        usize::from(self.0 % 32)
    }
}

/// A set of registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers(pub(super) u64);

impl Registers {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(u64::MAX);
    pub(super) const GENERAL: Self = Self(0xffff_ffff);

    /// From a mask of general registers and one of vector registers.
    pub(super) const fn of(general: u32, vector: u32) -> Self {
        Self(general as u64 | (vector as u64) << 32)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, register: Register) -> bool {
        self.0 >> register.0 & 1 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Register> {
        let mut remaining = self;
        std::iter::from_fn(move || {
            if remaining.is_empty() {
                return None;
            }
            let lowest = Register(remaining.0.trailing_zeros() as u8);
            remaining = remaining - lowest;
            Some(lowest)
        })
    }
}

impl FromIterator<Register> for Registers {
    fn from_iter<I: IntoIterator<Item = Register>>(registers: I) -> Self {
        registers.into_iter().fold(Self::NONE, |all, register| all | register)
    }
}

impl From<Register> for Registers {
    fn from(register: Register) -> Self {
        Self(1 << register.0)
    }
}

impl<T: Into<Self>> BitOr<T> for Registers {
    type Output = Self;

    fn bitor(self, other: T) -> Self {
        Self(self.0 | other.into().0)
    }
}

impl<T: Into<Self>> BitOrAssign<T> for Registers {
    fn bitor_assign(&mut self, other: T) {
        *self = *self | other;
    }
}

impl BitAnd for Registers {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl<T: Into<Self>> Sub<T> for Registers {
    type Output = Self;

    fn sub(self, other: T) -> Self {
        Self(self.0 & !other.into().0)
    }
}

/// Where control goes next. A target is `None` if it is computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    #[default]
    Next,
    /// To the next instruction, without doing anything.
    Nop,
    /// To the target or to the next instruction.
    Branch(u64),
    Jump(Option<u64>),
    Call(Option<u64>),
    Return,
    Trap,
    /// The bytes did not decode, so they may do anything.
    Unknown,
}

/// A load or store whose address starts from a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryAccess {
    pub base: Register,
    pub offset: i32,
    /// A second register that is added to the address.
    pub index: Option<Register>,
    /// The number of bytes, or zero if that is not fixed.
    pub size: u16,
    pub loads: bool,
    pub stores: bool,
}

/// The kinds of arithmetic after which a known stack address is still known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressArithmetic {
    #[default]
    None,
    /// `to = from + amount` on all 64 bits, after any memory access that the instruction makes.
    Add { to: Register, from: Register, amount: i32 },
    /// The stack pointer is rounded down.
    Align,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Instruction {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    /// The registers whose values it computes with or stores, as opposed to those that only form an address.
    pub reads: Registers,
    /// The registers that it writes, even if it writes only part of one, or only under some condition.
    pub writes: Registers,
    pub accesses: [Option<MemoryAccess>; 2],
    pub address_arithmetic: AddressArithmetic,
    /// The fixed address that it computes or accesses, or zero if there is none.
    pub reference: u64,
}

impl Instruction {
    #[inline]
    pub(super) fn unknown(address: u64, length: u8) -> Self {
        Self { address, length, flow: Flow::Unknown, ..Self::default() }
    }

    pub fn span(&self) -> Span {
        Span::sized(self.address, self.length.into())
    }

    pub fn is_call(&self) -> bool {
        matches!(self.flow, Flow::Call(_))
    }

    pub fn accesses(&self) -> impl Iterator<Item = &MemoryAccess> {
        self.accesses.iter().flatten()
    }

    /// The registers from which it forms the addresses of its loads and stores.
    #[inline]
    pub fn address_registers(&self) -> Registers {
        let mut registers = Registers::NONE;
        for access in &self.accesses {
            let Some(access) = access else { continue };
            registers |= access.base;
            if let Some(index) = access.index {
                registers |= index;
            }
        }
        registers
    }

    /// Every register that it depends on.
    #[inline]
    pub(super) fn uses(&self) -> Registers {
        self.reads | self.address_registers()
    }

    /// Whether it sets this register to some register plus a constant.
    pub(super) fn adjusts(&self, register: Register) -> bool {
        matches!(self.address_arithmetic, AddressArithmetic::Add { to, .. } if to == register)
    }

    /// The registers whose values it stores in the frame, as a prologue does to save them.
    pub(super) fn saves(&self, abi: &Abi) -> Registers {
        let stores_in_frame = self.accesses().any(|access| access.stores && abi.is_frame_base(access.base));
        if stores_in_frame { self.reads } else { Registers::NONE }
    }

    /// Where it jumps or branches to, if that is fixed.
    pub fn jump_target(&self) -> Option<u64> {
        match self.flow {
            Flow::Branch(target) | Flow::Jump(Some(target)) => Some(target),
            _ => None,
        }
    }
}

/// An instruction's place in its routine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InstructionId(pub(super) u32);

impl InstructionId {
    pub(super) fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

/// What the entries of a jump table hold.
#[derive(Clone, Copy)]
pub enum TableLayout {
    Pointers,
    /// Each entry is `size` bytes long, and is shifted left by `shift`. The result is a distance from `base`, or from
    /// the start of the table if there is no base.
    Distances {
        base: Option<u64>,
        size: u64,
        is_signed: bool,
        shift: u8,
    },
}
