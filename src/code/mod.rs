//! Machine code as blocks, calls, register writes and stack accesses. Nothing here reads a debug entry.
//!
//! Every fact is one that the code shows. Where an instruction does not decode or an edge cannot be followed,
//! the answer is "not known", never the likely one.
//!
//! A [`Machine`] is one image's code. It decodes a function into a [`Routine`]. Over a routine, [`Stack`] finds the
//! stack slots that each instruction touches, and [`UndefinedRegisters`] finds the registers that hold no value of
//! the function's own. [`Machine::moves`] says which values an instruction passes on.

mod aarch64;
mod abi;
mod access_index;
mod arithmetic;
mod callees;
mod definitions;
mod frame_register;
mod instruction;
mod machine;
mod moves;
mod prologue;
mod routine;
mod slots;
mod stack;
mod tables;
mod undefined;
mod unwind;
mod values;
mod x86_64;

pub use abi::Abi;
pub use arithmetic::Arithmetic;
pub use definitions::{Definitions, ValueOrigin};
pub use frame_register::FrameRegister;
pub use instruction::{Flow, Instruction, InstructionId, Register, Registers};
pub use machine::Machine;
pub use routine::Routine;
pub use slots::{FirstWriter, Slot, SlotHistory};
pub use stack::{PointerRange, RegisterValue, Stack, StackRegion};
pub use undefined::{Call, UndefinedRegisters};
pub use values::{Holder, Place, ValueFlow};
