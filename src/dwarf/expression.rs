//! What a location expression offers a debugger, short of evaluating it.

use gimli::{Operation, Register, UnitOffset};

use super::opcodes::{BREG0, BREG31, ENTRY_VALUE, FBREG, LIT0, LIT31, REG0, REG31, STACK_VALUE};
use super::{Entry, Slice, Unit};
use crate::model::{LocationKind, Span};

/// The outcome of reading an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// It is empty, or marks the value as uninitialised.
    Nothing,
    Undecodable,
    Whole(LocationKind),
    /// One value of at most this many bits, which may be fewer than the variable has.
    Value {
        kind: LocationKind,
        bits: u64,
    },
    /// Made of pieces, of which at least one has a location. The kind is the most demanding piece's.
    Pieces {
        kind: LocationKind,
        has_holes: bool,
    },
}

/// What the operations of one piece have done so far.
#[derive(Default)]
struct PieceSummary {
    is_started: bool,
    is_register: bool,
    is_value: bool,
    is_implicit_pointer: bool,
    needs_caller: bool,
    reads_memory: bool,
    register: Option<Register>,
    has_several_registers: bool,
    /// The size of a value that is given byte by byte.
    literal_bits: Option<u64>,
    /// The last base type that it names.
    base_type: Option<UnitOffset>,
    /// Whether it takes a value from elsewhere, with a size of its own.
    has_unknown_size: bool,
}

impl PieceSummary {
    #[inline]
    fn apply(&mut self, operation: &Operation<Slice<'_>>) {
        self.is_started |= !matches!(operation, Operation::Nop);
        self.note_size(operation);
        match *operation {
            Operation::Register { .. } => self.is_register = true,
            Operation::WasmLocal { .. } | Operation::WasmGlobal { .. } | Operation::WasmStack { .. } => {
                self.note_register(Register(u16::MAX));
            }
            Operation::RegisterOffset { register, .. } => self.note_register(register),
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

    #[inline]
    fn note_size(&mut self, operation: &Operation<Slice<'_>>) {
        const TYPED: [u8; 2] = [gimli::DW_OP_regval_type.0, gimli::DW_OP_GNU_regval_type.0];
        match *operation {
            Operation::RegisterOffset { base_type, .. }
            | Operation::Deref { base_type, .. }
            | Operation::TypedLiteral { base_type, .. }
            | Operation::Convert { base_type }
            | Operation::Reinterpret { base_type }
                if base_type.0 != 0 =>
            {
                self.base_type = Some(base_type)
            }
            Operation::ImplicitValue { data } => self.literal_bits = Some(data.len() as u64 * 8),
            Operation::EntryValue { expression } => {
                self.has_unknown_size |= expression.first().is_some_and(|first| TYPED.contains(first))
            }
            Operation::WasmLocal { .. }
            | Operation::WasmGlobal { .. }
            | Operation::WasmStack { .. }
            | Operation::ParameterRef { .. }
            | Operation::VariableValue { .. }
            | Operation::Call { .. } => self.has_unknown_size = true,
            _ => {}
        }
    }

    /// The most bits that it supplies, if it is a value. A value on the stack is as wide as an address or its type.
    fn value_bits(&self, unit: &Unit<'_>) -> Option<u64> {
        if !self.is_value || self.has_unknown_size {
            return None;
        }
        let size = |offset: UnitOffset| Entry::at(unit, offset.0.try_into().ok()?)?.number(gimli::DW_AT_byte_size);
        let type_bytes = self.base_type.map_or(Some(0), size)?;
        let stack_entry_bytes = type_bytes.max(unit.data.encoding.address_size.into());
        self.literal_bits.or(stack_entry_bytes.checked_mul(8))
    }

    fn note_register(&mut self, register: Register) {
        let first = *self.register.get_or_insert(register);
        self.has_several_registers |= register != first;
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

    /// If the expression has pieces, `located` is filled with the bits of the variable that they describe.
    #[inline]
    pub fn shape(&self, expression: &[u8], located: &mut Vec<Span>) -> Shape {
        let common = self.common_shape(expression);
        debug_assert!(common.is_none_or(|shape| shape == self.decode_shape(expression, located)));
        common.unwrap_or_else(|| self.decode_shape(expression, located))
    }

    /// Most expressions have one of these forms, which need no decoding.
    #[inline(always)]
    fn common_shape(&self, expression: &[u8]) -> Option<Shape> {
        let value = |kind| Shape::Value { kind, bits: 8 * u64::from(self.data.encoding.address_size) };
        Some(match expression {
            [REG0..=REG31] => Shape::Whole(LocationKind::Register),
            [FBREG | BREG0..=BREG31, 0..0x80] | [FBREG | BREG0..=BREG31, 0x80..=0xff, 0..0x80] => {
                Shape::Whole(LocationKind::Memory)
            }
            [LIT0..=LIT31, STACK_VALUE] => value(LocationKind::Constant),
            [BREG0..=BREG31, 0..0x80, STACK_VALUE] | [BREG0..=BREG31, 0x80..=0xff, 0..0x80, STACK_VALUE] => {
                value(LocationKind::Computed)
            }
            [ENTRY_VALUE, 1, REG0..=REG31, STACK_VALUE] => value(LocationKind::EntryValue),
            _ => return None,
        })
    }

    fn decode_shape(&self, expression: &[u8], located: &mut Vec<Span>) -> Shape {
        located.clear();
        let mut input = self.slice(expression);
        let mut piece = PieceSummary::default();
        let mut kind = None;
        let (mut has_pieces, mut has_holes) = (false, false);
        let mut bit = 0u64;
        while !input.is_empty() {
            match Operation::parse(&mut input, self.data.encoding) {
                Err(_) => return Shape::Undecodable,
                Ok(Operation::Uninitialized) => piece = PieceSummary::default(),
                Ok(Operation::Piece { size_in_bits, .. }) => {
                    let ended = std::mem::take(&mut piece);
                    match ended.kind() {
                        None => has_holes = true,
                        // A constant is extended to fill its piece.
                        Some(LocationKind::Constant) => located.push(Span::sized(bit, size_in_bits)),
                        Some(_) => {
                            let supplied = ended.value_bits(self).unwrap_or(u64::MAX);
                            located.push(Span::sized(bit, size_in_bits.min(supplied)));
                        }
                    }
                    kind = kind.max(ended.kind());
                    has_pieces = true;
                    bit = bit.saturating_add(size_in_bits);
                }
                Ok(operation) => piece.apply(&operation),
            }
        }
        match (has_pieces, kind, piece.kind()) {
            (true, Some(kind), _) => Shape::Pieces { kind, has_holes },
            (false, _, Some(kind)) => {
                piece.value_bits(self).map_or(Shape::Whole(kind), |bits| Shape::Value { kind, bits })
            }
            _ => Shape::Nothing,
        }
    }
}
