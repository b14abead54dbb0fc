//! Machine code as blocks, calls, register writes and stack accesses. Nothing here reads a debug entry.
//!
//! Every fact is one that the code shows. Where an instruction does not decode or an edge cannot be followed,
//! the answer is "not known", never the likely one.
//!
//! A [`Machine`] is one image's code. It decodes a function into a [`Routine`], over which [`Stack`] follows the
//! stack's addresses and [`Junk`] finds the registers that hold nothing of the function's own.

mod aarch64;
mod abi;
mod arithmetic;
mod callees;
mod instruction;
mod junk;
mod machine;
mod routine;
mod slots;
mod stack;
mod summary;
mod tables;
mod unwind;
mod x86_64;

pub use abi::Abi;
pub use arithmetic::Arithmetic;
pub use instruction::{Flow, Instruction, InstructionId, Register, Registers, Step};
pub use junk::{Call, Junk};
pub use machine::Machine;
pub use routine::Routine;
pub use slots::{Slot, SlotHistory};
pub use stack::{Held, Stack};
