//! Evaluates DWARF as a debugger does, with gimli.

use gimli::{EndianSlice, EvaluationResult, LittleEndian, Location, Operation, UnitOffset, Value, ValueType};

use crate::sim::encode::{BaseType, ENCODING};

/// The stopped program. `None` means that the debugger could not know.
pub trait Target {
    fn register(&self, number: u16) -> Option<u128>;
    fn memory(&self, address: u64, bytes: u32) -> u128;

    fn register_at_entry(&self, _number: u16) -> Option<u128> {
        None
    }

    fn base_type(&self, offset: usize) -> Option<BaseType> {
        Some(BaseType::from_code(offset))
    }
}

/// Where the debugger finds a variable, or a piece of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    Nowhere,
    Value(u128),
    Memory(u64),
}

/// Each piece with its size in bits, if it is one of several. `None` is an error in the debugger.
pub fn locate(bytecode: &[u8], address_bits: u32, target: &dyn Target) -> Option<Vec<(Option<u64>, Found)>> {
    let encoding = gimli::Encoding { address_size: (address_bits / 8) as u8, ..ENCODING };
    let generic = |value: u128| Value::Generic(value as u64);
    let mut evaluation = gimli::Evaluation::new(EndianSlice::new(bytecode, LittleEndian), encoding);
    let mut state = evaluation.evaluate().ok()?;
    loop {
        let resumed = match state {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(generic(target.register(register.0)?))
            }
            EvaluationResult::RequiresMemory { address, size, .. } => {
                evaluation.resume_with_memory(generic(target.memory(address, size.into())))
            }

            EvaluationResult::RequiresEntryValue(inner) => {
                let Ok(Some(Operation::Register { register })) = inner.operations(encoding).next() else { return None };
                evaluation.resume_with_entry_value(generic(target.register_at_entry(register.0)?))
            }
            EvaluationResult::RequiresBaseType(UnitOffset(offset)) => {
                evaluation.resume_with_base_type(value_type(target.base_type(offset)?, address_bits)?)
            }
            _ => return None,
        };
        state = resumed.ok()?;
    }
    let address_mask = u64::MAX >> (64 - address_bits);
    let pieces = evaluation.result().into_iter().map(|piece| {
        let found = match piece.location {
            Location::Empty => Found::Nowhere,
            Location::Register { register } => Found::Value(target.register(register.0)?),
            Location::Address { address } => Found::Memory(address),
            Location::Value { value } => Found::Value(value.to_u64(address_mask).ok()?.into()),
            Location::Bytes { value } => {
                Found::Value(value.iter().rev().fold(0, |sum, &byte| sum << 8 | u128::from(byte)))
            }
            Location::ImplicitPointer { .. } => return None,
        };
        Some((piece.size_in_bits, found))
    });
    pieces.collect()
}

fn value_type(base: BaseType, address_bits: u32) -> Option<ValueType> {
    // gdb's untyped values are signed and as wide as an address, so it lets that type mix with them.
    if base.encoding == gimli::DW_ATE_signed && base.bits == address_bits {
        return Some(ValueType::Generic);
    }
    ValueType::from_encoding(base.encoding, base.bytes())
}
