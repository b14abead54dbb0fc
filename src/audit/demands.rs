//! What a location expression asks of a debugger, found by running it on types in place of values.
//!
//! Types do not tell which way a branch goes, so the run ends at the first conditional branch or call. Any fault
//! that it finds is therefore one that every evaluation meets.

use gimli::{DwOp, Register, UnitOffset};
use smallvec::SmallVec;

use crate::dwarf::call_site::Argument;
pub use crate::dwarf::interpret::Fault;
use crate::dwarf::interpret::{
    self, BaseType, EntryValue, LocationDomain, Operation, PieceSize, SimpleLocation, Stop, ValueType,
};
use crate::dwarf::{EntryId, Unit};
use crate::stack_machine::{Domain, is_comparison};

/// On x86-64, higher numbers are floating-point and vector registers.
const LAST_INTEGER_REGISTER: u16 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// The frame base.
    Frame,
    Cfa,
    Register(Register),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub base: Base,
    pub offset: i64,
}

/// Memory that the expression reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Read {
    /// `None` if the address is not at a fixed distance from a register.
    pub address: Option<Address>,
    /// None if it is the whole variable.
    pub bytes: Option<u64>,
}

/// Everything that a debugger needs in order to evaluate one expression, and the fault that stops it, if any.
#[derive(Default)]
pub struct Demands {
    pub fault: Option<Fault>,
    pub registers: SmallVec<[Register; 4]>,
    pub uses_frame_base: bool,
    pub reads: SmallVec<[Read; 2]>,
    /// The arguments whose values on entry to the function it needs.
    pub arguments: SmallVec<[Argument; 1]>,
    /// The entry whose value an implicit pointer points to.
    pub pointee: Option<gimli::DebugInfoOffset>,
    /// The size of all pieces together, if there are any.
    pub piece_bits: u64,
    /// The pieces that have a location, or 1 for a location without pieces.
    pub located_parts: u32,
}

impl Demands {
    pub fn of(unit: &Unit<'_>, expression: &[u8]) -> Self {
        let mut checker = TypeChecker { unit, demands: Self::default() };
        let outcome = interpret::run(unit.slice(expression), unit.data.encoding, &mut checker);
        let mut demands = checker.demands;
        match outcome {
            Ok(()) => {}
            Err(Stop::Fault(fault)) => demands.fault = Some(fault),
            // Assume that the rest of the expression gives a location, and may read any memory.
            Err(Stop::Undecodable | Stop::Unsupported) => {
                demands.located_parts += 1;
                demands.reads.push(Read { address: None, bytes: None });
            }
        }
        demands
    }

    /// The address of a variable that lies whole in memory, with no pointer in between.
    pub fn home(&self) -> Option<Address> {
        let [Read { address, bytes: None }] = self.reads[..] else { return None };
        address
    }
}

/// What is known of a stack entry without running the program.
#[derive(Clone, Copy)]
struct Operand {
    /// `None` if the type is not known.
    value_type: Option<ValueType>,
    /// Set if the entry is at a fixed distance from a register or from the frame.
    address: Option<Address>,
}

impl Operand {
    fn of_type(value_type: Option<ValueType>) -> Self {
        Self { value_type, address: None }
    }
}

/// The domain of types, which notes each demand as it meets it.
struct TypeChecker<'a> {
    unit: &'a Unit<'a>,
    demands: Demands,
}

enum PieceStorage {
    Memory(Option<Address>),
    /// A register, or a value that is stored nowhere.
    NotMemory,
}

impl TypeChecker<'_> {
    fn generic(&self) -> Operand {
        Operand::of_type(Some(ValueType::generic(self.unit.data.encoding)))
    }

    fn address(&self, base: Base, offset: i64) -> Operand {
        Operand { address: Some(Address { base, offset }), ..self.generic() }
    }

    /// An offset of 0 stands for the generic type.
    fn typed(&self, base_type: UnitOffset) -> Result<Operand, Stop> {
        if base_type.0 == 0 {
            return Ok(self.generic());
        }
        if !BaseType::is_type_at(self.unit, base_type.0) {
            return Err(Stop::Fault(Fault::NoBaseType));
        }
        Ok(Operand::of_type(BaseType::at(self.unit, base_type.0).and_then(ValueType::of)))
    }

    /// An entry value has whatever type the call site's expression leaves. That is known only for an integer register.
    fn entry_value(&mut self, entry_value: EntryValue) -> Operand {
        let unknown = Operand::of_type(None);
        let (argument, result) = match entry_value {
            EntryValue::Register(register) if register.0 <= LAST_INTEGER_REGISTER => {
                (Argument::Register(register), self.generic())
            }
            EntryValue::Register(register) | EntryValue::TypedRegister(register, _) => {
                (Argument::Register(register), unknown)
            }
            EntryValue::Pointee(register) => (Argument::Pointee(register), unknown),
        };
        self.demands.arguments.push(argument);
        result
    }
}

impl<'c> Domain<Operation<'c>, Operation<'c>> for TypeChecker<'_> {
    type Value = Operand;
    type Error = Stop;

    fn nullary(&mut self, operation: Operation<'c>) -> Result<Operand, Stop> {
        Ok(match operation {
            Operation::TypedLiteral { base_type, .. } => self.typed(base_type)?,
            Operation::RegisterOffset { register, offset, base_type } => {
                self.demands.registers.push(register);
                if base_type.0 == 0 { self.address(Base::Register(register), offset) } else { self.typed(base_type)? }
            }
            Operation::FrameOffset { offset } => {
                self.demands.uses_frame_base = true;
                self.address(Base::Frame, offset)
            }
            Operation::CallFrameCFA => self.address(Base::Cfa, 0),
            Operation::EntryValue { expression } => {
                self.entry_value(EntryValue::parse(expression, self.unit.data.encoding)?)
            }
            Operation::ParameterRef { offset } => {
                let parameter = EntryId { unit: self.unit.id, offset: offset.0 as u32 };
                self.demands.arguments.push(Argument::Removed(parameter));
                Operand::of_type(None)
            }
            // The rest are untyped constants and addresses.
            _ => self.generic(),
        })
    }

    fn unary(&mut self, operation: Operation<'c>, mut operand: Operand) -> Result<Operand, Stop> {
        Ok(match operation {
            Operation::Convert { base_type } | Operation::Reinterpret { base_type } => self.typed(base_type)?,
            Operation::Deref { base_type, size, .. } => {
                self.demands.reads.push(Read { address: operand.address, bytes: Some(size.into()) });
                self.typed(base_type)?
            }
            Operation::PlusConstant { value } => {
                if let Some(address) = &mut operand.address {
                    address.offset = address.offset.wrapping_add_unsigned(value);
                }
                // gdb gives the sum the generic type, though DWARF says that it keeps the operand's.
                Operand { address: operand.address, ..self.generic() }
            }
            Operation::TLS => self.generic(),
            // `DW_OP_abs`, `DW_OP_neg` and `DW_OP_not` keep the type.
            _ => Operand::of_type(operand.value_type),
        })
    }

    fn binary(&mut self, opcode: DwOp, left: Operand, right: Operand) -> Result<Operand, Stop> {
        if let (Some(left), Some(right)) = (left.value_type, right.value_type)
            && left != right
        {
            return Err(Stop::Fault(Fault::MixedTypes(opcode)));
        }
        Ok(if is_comparison(opcode) { self.generic() } else { Operand::of_type(left.value_type.or(right.value_type)) })
    }
}

impl<'c> LocationDomain<'c> for TypeChecker<'_> {
    type Location = PieceStorage;

    fn is_branch_taken(&mut self, _: Operand) -> Result<bool, Stop> {
        Err(Stop::Unsupported)
    }

    fn location(&mut self, location: SimpleLocation<'c, Operand>) -> Result<PieceStorage, Stop> {
        match location {
            SimpleLocation::Memory(operand) => return Ok(PieceStorage::Memory(operand.address)),
            SimpleLocation::Register(register) => self.demands.registers.push(register),
            SimpleLocation::ImplicitPointer(entry) => self.demands.pointee = Some(entry),
            SimpleLocation::StackValue(_) | SimpleLocation::ImplicitValue(_) => {}
        }
        Ok(PieceStorage::NotMemory)
    }

    fn add_piece(&mut self, storage: Option<PieceStorage>, size: Option<PieceSize>) {
        if let Some(size) = size {
            self.demands.piece_bits = self.demands.piece_bits.saturating_add(size.bits);
        }
        if storage.is_some() {
            self.demands.located_parts += 1;
        }
        if let Some(PieceStorage::Memory(address)) = storage {
            self.demands.reads.push(Read { address, bytes: size.map(|size| size.bits.div_ceil(8)) });
        }
    }
}
