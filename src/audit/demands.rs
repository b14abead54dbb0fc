//! What a location expression asks of a debugger, found by running it on types in place of values.
//!
//! The rules are DWARF 5's (section 2.5), as gdb applies them. The run ends at the first branch or call, so a
//! fault is one that every evaluation meets.

use gimli::{Operation, Register, UnitOffset, constants as dw};
use smallvec::SmallVec;

use crate::dwarf::{Entry, EntryId, Slice, Unit};

/// Why an expression cannot be evaluated anywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    MixedTypes(gimli::DwOp),
    Underflow(gimli::DwOp),
    /// An operation follows one that has to end a location.
    Trailing(gimli::DwOp),
    /// An entry value of anything but a register or what one points to.
    OddEntryValue,
}

/// Something that only a call site can supply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Register(Register),
    /// What the register pointed to.
    Pointee(Register),
    /// A parameter that GCC has removed from a clone.
    Removed(EntryId),
}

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
    /// None if it is no fixed distance from a register.
    pub address: Option<Address>,
    /// None if it is the whole variable.
    pub bytes: Option<u64>,
}

#[derive(Default)]
pub struct Demands {
    pub fault: Option<Fault>,
    pub registers: SmallVec<[Register; 4]>,
    pub uses_frame_base: bool,
    pub reads: SmallVec<[Read; 2]>,
    pub arguments: SmallVec<[Argument; 1]>,
    /// The entry whose value an implicit pointer points to.
    pub pointee: Option<gimli::DebugInfoOffset>,
    /// The size of all pieces together, if there are any.
    pub piece_bits: u64,
    /// The pieces that have a location, or 1 for a location without pieces.
    pub located_parts: u32,
}

/// gdb takes the generic type for a signed integer of an address's size, and lets it mix with such a base type.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Type {
    encoding: gimli::DwAte,
    bytes: u64,
}

#[derive(Clone, Copy)]
struct Operand {
    /// None if it is not known.
    of_type: Option<Type>,
    address: Option<Address>,
}

struct Run<'a> {
    unit: &'a Unit<'a>,
    stack: SmallVec<[Operand; 8]>,
    /// The operation that has ended the current piece's location.
    ended_by: Option<gimli::DwOp>,
    demands: Demands,
}

enum Stop {
    Fault(Fault),
    /// What happens next depends on values.
    Unknown,
}

impl Demands {
    pub fn of(unit: &Unit<'_>, expression: &[u8]) -> Self {
        let mut run = Run { unit, stack: SmallVec::new(), ended_by: None, demands: Self::default() };
        match run.all(unit.slice(expression)) {
            Ok(()) => {}
            Err(Stop::Fault(fault)) => run.demands.fault = Some(fault),
            Err(Stop::Unknown) => {
                run.demands.located_parts += 1;
                run.demands.reads.push(Read { address: None, bytes: None });
            }
        }
        run.demands
    }

    /// The address of a variable that lies whole in memory, with no pointer in between.
    pub fn home(&self) -> Option<Address> {
        let [Read { address, bytes: None }] = self.reads[..] else { return None };
        address
    }
}

impl Run<'_> {
    fn all(&mut self, mut input: Slice<'_>) -> Result<(), Stop> {
        let mut is_started = false;
        while let Some(&opcode) = input.first() {
            match Operation::parse(&mut input, self.unit.data.encoding).map_err(|_| Stop::Unknown)? {
                Operation::Piece { size_in_bits, .. } => {
                    self.demands.piece_bits = self.demands.piece_bits.saturating_add(size_in_bits);
                    self.end_part(std::mem::take(&mut is_started), Some(size_in_bits.div_ceil(8)));
                }
                Operation::Uninitialized => (is_started, self.ended_by) = (false, None),
                operation => {
                    if let Some(end) = self.ended_by {
                        return Err(Stop::Fault(Fault::Trailing(end)));
                    }
                    is_started = true;
                    self.apply(gimli::DwOp(opcode), operation)?;
                }
            }
        }
        self.end_part(is_started, None);
        Ok(())
    }

    fn end_part(&mut self, is_started: bool, bytes: Option<u64>) {
        self.demands.located_parts += u32::from(is_started);
        if self.ended_by.take().is_none() && is_started {
            self.demands.reads.extend(self.stack.pop().map(|top| Read { address: top.address, bytes }));
        }
    }

    fn generic(&self) -> Option<Type> {
        Some(Type { encoding: dw::DW_ATE_signed, bytes: self.unit.data.encoding.address_size.into() })
    }

    fn base_type(&self, offset: UnitOffset) -> Option<Type> {
        if offset.0 == 0 {
            return self.generic();
        }
        let entry = Entry::at(self.unit, offset.0.try_into().ok()?)?;
        let encoding = match gimli::DwAte(entry.number(dw::DW_AT_encoding)? as u8) {
            dw::DW_ATE_signed | dw::DW_ATE_signed_char => dw::DW_ATE_signed,
            dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char => dw::DW_ATE_unsigned,
            dw::DW_ATE_float => dw::DW_ATE_float,
            _ => return None,
        };
        Some(Type { encoding, bytes: entry.number(dw::DW_AT_byte_size)? })
    }

    fn apply(&mut self, opcode: gimli::DwOp, operation: Operation<Slice<'_>>) -> Result<(), Stop> {
        use Operation::*;
        let depth = match operation {
            Pick { index } => usize::from(index) + 1,
            Rot => 3,
            And | Div | Minus | Mod | Mul | Or | Plus | Shl | Shr | Shra | Xor | Eq | Ge | Gt | Le | Lt | Ne | Swap => {
                2
            }
            Abs | Neg | Not | Drop | TLS | StackValue | Bra { .. } | Deref { .. } | PlusConstant { .. } => 1,
            Convert { .. } | Reinterpret { .. } => 1,
            _ => 0,
        };
        let first = self.stack.len().checked_sub(depth).ok_or(Stop::Fault(Fault::Underflow(opcode)))?;
        let value = |of_type| Operand { of_type, address: None };
        let address = |base, offset| Operand { of_type: self.generic(), address: Some(self::Address { base, offset }) };
        let result = match operation {
            UnsignedConstant { .. } | SignedConstant { .. } | Address { .. } | AddressIndex { .. } => {
                value(self.generic())
            }
            ConstantIndex { .. } | TLS => value(self.generic()),
            TypedLiteral { base_type, .. } | Convert { base_type } | Reinterpret { base_type } => {
                value(self.base_type(base_type))
            }
            RegisterOffset { register, offset, base_type } => {
                let result = if base_type.0 == 0 {
                    address(Base::Register(register), offset)
                } else {
                    value(self.base_type(base_type))
                };
                self.demands.registers.push(register);
                result
            }
            FrameOffset { offset } => {
                let result = address(Base::Frame, offset);
                self.demands.uses_frame_base = true;
                result
            }
            CallFrameCFA => address(Base::Cfa, 0),
            Deref { base_type, size, space: false } => {
                self.demands.reads.push(Read { address: self.stack[first].address, bytes: Some(size.into()) });
                value(self.base_type(base_type))
            }
            PlusConstant { value } => {
                let moved = |it: self::Address| self::Address { offset: it.offset.wrapping_add(value as i64), ..it };
                Operand { address: self.stack[first].address.map(moved), ..self.stack[first] }
            }
            Abs | Neg | Not => value(self.stack[first].of_type),
            And | Div | Minus | Mod | Mul | Or | Plus | Shl | Shr | Shra | Xor | Eq | Ge | Gt | Le | Lt | Ne => {
                let (left, right) = (self.stack[first].of_type, self.stack[first + 1].of_type);
                if left.zip(right).is_some_and(|(left, right)| left != right) {
                    return Err(Stop::Fault(Fault::MixedTypes(opcode)));
                }
                value(if matches!(operation, Eq | Ge | Gt | Le | Lt | Ne) { self.generic() } else { left.or(right) })
            }
            EntryValue { expression } => value(self.entry_value(expression)?),
            ParameterRef { offset } => {
                self.demands.arguments.push(Argument::Removed(EntryId { unit: self.unit.id, offset: offset.0 as u32 }));
                value(None)
            }
            _ => return self.rearrange_or_end(opcode, operation, first),
        };
        self.stack.truncate(first);
        self.stack.push(result);
        Ok(())
    }

    /// `first` is the deepest entry of the stack that the operation touches.
    fn rearrange_or_end(
        &mut self,
        opcode: gimli::DwOp,
        operation: Operation<Slice<'_>>,
        first: usize,
    ) -> Result<(), Stop> {
        use Operation::*;
        match operation {
            Pick { .. } => self.stack.push(self.stack[first]),
            Swap | Rot => self.stack[first..].rotate_right(1),
            Drop | StackValue => self.stack.truncate(first),
            Register { register } => self.demands.registers.push(register),
            ImplicitPointer { value, .. } => self.demands.pointee = Some(value),
            Nop | ImplicitValue { .. } => {}
            _ => return Err(Stop::Unknown),
        }
        if matches!(operation, StackValue | Register { .. } | ImplicitPointer { .. } | ImplicitValue { .. }) {
            self.ended_by = Some(opcode);
        }
        Ok(())
    }

    /// Returns its type. That is whatever the call site's expression leaves, which for an integer is the generic one.
    fn entry_value(&mut self, mut inner: Slice<'_>) -> Result<Option<Type>, Stop> {
        let operations = [(); 2].map(|()| Operation::parse(&mut inner, self.unit.data.encoding).ok());
        let (argument, of_type) = match operations {
            _ if !inner.is_empty() => return Err(Stop::Fault(Fault::OddEntryValue)),
            [Some(Operation::Register { register }), None] => {
                const LAST_INTEGER_REGISTER: u16 = 16;
                (Argument::Register(register), self.generic().filter(|_| register.0 <= LAST_INTEGER_REGISTER))
            }
            [Some(Operation::RegisterOffset { register, base_type: UnitOffset(1..), .. }), None] => {
                (Argument::Register(register), None)
            }
            [Some(Operation::RegisterOffset { register, offset: 0, .. }), Some(Operation::Deref { .. })] => {
                (Argument::Pointee(register), None)
            }
            [Some(Operation::WasmLocal { .. }), _] => return Err(Stop::Unknown),
            _ => return Err(Stop::Fault(Fault::OddEntryValue)),
        };
        self.demands.arguments.push(argument);
        Ok(of_type)
    }
}
