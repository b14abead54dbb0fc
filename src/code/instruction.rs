//! What one instruction does, in the same terms for every processor.

use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

use crate::model::Span;

/// A general register by its DWARF number, or a vector register by its own number plus 32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register(pub(super) u8);

impl Register {
    pub(super) const fn vector(number: u8) -> Self {
        Self(32 + number % 32)
    }

    pub fn is_general(self) -> bool {
        self.0 < 32
    }
}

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
        let rests = std::iter::successors(Some(self.0), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(|rest| Register(rest.trailing_zeros() as u8))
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
    /// As `Next`, by an instruction that only fills a gap.
    Filler,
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
pub struct Access {
    pub base: Register,
    pub offset: i32,
    /// A register that is added too.
    pub index: Option<Register>,
    /// Zero if it is not fixed.
    pub size: u16,
    pub loads: bool,
    pub stores: bool,
}

/// Arithmetic that keeps a stack address exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Step {
    #[default]
    None,
    /// `to = from + amount`, after any access.
    Add { to: Register, from: Register, amount: i32 },
    /// The stack pointer is rounded down.
    Align,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Instruction {
    pub address: u64,
    pub length: u8,
    pub flow: Flow,
    /// The registers whose values it computes with or stores, as opposed to those that only form an address.
    pub reads: Registers,
    /// Even if only in part, or only sometimes.
    pub writes: Registers,
    pub accesses: [Option<Access>; 2],
    pub step: Step,
    /// A fixed address that it forms or reads from, or else zero.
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

    /// Every register that it depends on.
    #[inline]
    pub(super) fn uses(&self) -> Registers {
        let addresses = self.accesses.iter().flatten().flat_map(|access| [Some(access.base), access.index]);
        addresses.flatten().fold(self.reads, |all, register| all | register)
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
    /// From `base`, or else from the table.
    Distances {
        base: Option<u64>,
        size: u64,
        is_signed: bool,
        shift: u8,
    },
}
