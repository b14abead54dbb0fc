//! What a location expression offers a debugger, short of evaluating it.

use gimli::{Operation, Register};

use super::{Slice, Unit};
use crate::model::{LocationKind, Span};

/// The outcome of reading an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// It is empty, or marks the value as uninitialised.
    Nothing,
    Undecodable,
    Whole(LocationKind),
    /// Made of pieces, of which at least one has a location. The kind is the most demanding piece's.
    Pieces {
        kind: LocationKind,
        has_holes: bool,
    },
}

/// What the operations of one piece have done so far.
#[derive(Default)]
struct Piece {
    is_started: bool,
    is_register: bool,
    is_value: bool,
    is_implicit_pointer: bool,
    needs_caller: bool,
    reads_memory: bool,
    register: Option<Register>,
    has_several_registers: bool,
}

impl Piece {
    #[inline]
    fn apply(&mut self, operation: &Operation<Slice<'_>>) {
        self.is_started |= !matches!(operation, Operation::Nop);
        match *operation {
            Operation::Register { .. } => self.is_register = true,
            Operation::WasmLocal { .. } | Operation::WasmGlobal { .. } | Operation::WasmStack { .. } => {
                self.read(Register(u16::MAX));
            }
            Operation::RegisterOffset { register, .. } => self.read(register),
            Operation::FrameOffset { .. }
            | Operation::CallFrameCFA
            | Operation::Deref { .. }
            | Operation::TLS
            | Operation::Call { .. }
            | Operation::VariableValue { .. } => self.reads_memory = true,
            Operation::StackValue | Operation::ImplicitValue { .. } => self.is_value = true,
            Operation::ImplicitPointer { .. } => self.is_implicit_pointer = true,
            Operation::EntryValue { .. } | Operation::ParameterRef { .. } => self.needs_caller = true,
            _ => {}
        }
    }

    fn read(&mut self, register: Register) {
        self.has_several_registers |= *self.register.get_or_insert(register) != register;
    }

    fn kind(&self) -> Option<LocationKind> {
        Some(match self {
            Self { is_started: false, .. } => return None,
            Self { needs_caller: true, .. } => LocationKind::EntryValue,
            Self { is_implicit_pointer: true, .. } => LocationKind::ImplicitPointer,
            Self { is_value: true, has_several_registers: true, .. } => LocationKind::SeveralRegisters,
            Self { is_value: true, register: None, reads_memory: false, is_register: false, .. } => {
                LocationKind::Constant
            }
            Self { is_value: true, .. } => LocationKind::Computed,
            Self { is_register: true, .. } => LocationKind::Register,
            _ => LocationKind::Memory,
        })
    }
}

impl<'d> Unit<'d> {
    pub fn slice<'a>(&self, bytes: &'a [u8]) -> Slice<'a> {
        Slice::new(bytes, if self.data.big_endian { gimli::RunTimeEndian::Big } else { gimli::RunTimeEndian::Little })
    }

    /// Leaves in `located` the bits of the variable that pieces describe.
    #[inline]
    pub fn shape(&self, expression: &[u8], located: &mut Vec<Span>) -> Shape {
        const REG0: u8 = gimli::DW_OP_reg0.0;
        const REG31: u8 = gimli::DW_OP_reg31.0;
        match expression {
            [REG0..=REG31] => Shape::Whole(LocationKind::Register),
            _ => self.decode_shape(expression, located),
        }
    }

    fn decode_shape(&self, expression: &[u8], located: &mut Vec<Span>) -> Shape {
        located.clear();
        let mut input = self.slice(expression);
        let mut piece = Piece::default();
        let (mut kind, mut has_pieces, mut has_holes, mut bit) = (None, false, false, 0u64);
        while !input.is_empty() {
            match Operation::parse(&mut input, self.data.encoding) {
                Err(_) => return Shape::Undecodable,
                Ok(Operation::Uninitialized) => piece = Piece::default(),
                Ok(Operation::Piece { size_in_bits, .. }) => {
                    let piece = std::mem::take(&mut piece).kind();
                    let bits = Span::sized(bit, size_in_bits);
                    located.extend(piece.map(|_| bits));
                    (kind, has_pieces, has_holes, bit) =
                        (kind.max(piece), true, has_holes || piece.is_none(), bits.end);
                }
                Ok(operation) => piece.apply(&operation),
            }
        }
        match (has_pieces, kind, piece.kind()) {
            (true, Some(kind), _) => Shape::Pieces { kind, has_holes },
            (false, _, Some(kind)) => Shape::Whole(kind),
            _ => Shape::Nothing,
        }
    }
}
