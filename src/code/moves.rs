//! Which values an instruction passes on: copies, widenings, loads, stores, and a register plus a constant.
//!
//! The moves of one instruction all happen at once, so each source and each address means what it did before the
//! instruction ran. A register that the instruction writes, and that is the destination of no move, gets a new value.
//! So does memory. To leave a move out is therefore always safe, and only the common forms are listed.
//!
//! An instruction is decoded again to find its moves, so analyses that do not need them do not pay for them.

mod aarch64;
mod x86_64;

use smallvec::SmallVec;

use super::abi::InstructionSet;
use super::{Instruction, Machine, Register};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// The low bits of a register.
    Register(Register),
    /// The memory at a register's value plus an offset.
    Memory { base: Register, offset: i32 },
}

/// `to = from + addend`, on the low `bits` bits. It says nothing of the destination's other bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    pub to: Storage,
    pub from: Storage,
    pub bits: u16,
    /// Zero unless both are general registers.
    pub addend: i64,
}

pub type Moves = SmallVec<[Move; 3]>;

impl Move {
    fn copy(to: Storage, from: Storage, bits: u16) -> Self {
        Self { to, from, bits, addend: 0 }
    }

    fn add(to: Register, from: Register, addend: i64, bits: u16) -> Self {
        Self { addend, ..Self::copy(Storage::Register(to), Storage::Register(from), bits) }
    }
}

impl Machine {
    pub fn moves(&self, instruction: &Instruction) -> Moves {
        let bytes = self.bytes(instruction.span());
        let moves = match self.abi.processor {
            InstructionSet::X86_64 => x86_64::moves(bytes),
            InstructionSet::Aarch64 => aarch64::moves(bytes),
        };
        moves.unwrap_or_default()
    }
}
