//! Turns the operations of a `!DIExpression` into DWARF bytes.

use gimli::{DwAte, DwOp, Operation, leb128};

pub use crate::dwarf::evaluate::BaseType;
use crate::ir::Op;

/// The DWARF version and sizes that the simulator's own back end writes.
pub const ENCODING: gimli::Encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 5 };

pub type Slice<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

/// A type's DIE has no offset until the object is laid out. Until then, a `DW_OP_convert` holds a code made of the
/// type's width and encoding.
impl BaseType {
    fn code(self) -> u64 {
        u64::from(self.bits) << 8 | u64::from(self.encoding.0)
    }

    pub fn from_code(code: usize) -> Self {
        Self { bits: (code >> 8) as u32, encoding: DwAte(code as u8) }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bytecode(pub Vec<u8>);

impl Bytecode {
    pub fn op(&mut self, op: DwOp) -> &mut Self {
        self.0.push(op.0);
        self
    }

    pub fn unsigned(&mut self, value: u64) -> &mut Self {
        self.0.extend(leb128::write::Leb128::unsigned(value).bytes());
        self
    }

    pub fn signed(&mut self, value: i64) -> &mut Self {
        self.0.extend(leb128::write::Leb128::signed(value).bytes());
        self
    }

    pub fn constant(&mut self, value: u64) -> &mut Self {
        match value {
            0..32 => self.op(DwOp(gimli::DW_OP_lit0.0 + value as u8)),
            u64::MAX => self.op(gimli::DW_OP_lit0).op(gimli::DW_OP_not),
            _ => self.op(gimli::DW_OP_constu).unsigned(value),
        }
    }

    /// Appends a register location, which says that the variable is in this register.
    pub fn register(&mut self, number: u16) -> &mut Self {
        match number {
            0..32 => self.op(DwOp(gimli::DW_OP_reg0.0 + number as u8)),
            _ => self.op(gimli::DW_OP_regx).unsigned(number.into()),
        }
    }

    /// Pushes a register's content plus an offset.
    pub fn register_plus(&mut self, number: u16, offset: i64) -> &mut Self {
        match number {
            0..32 => self.op(DwOp(gimli::DW_OP_breg0.0 + number as u8)),
            _ => self.op(gimli::DW_OP_bregx).unsigned(number.into()),
        };
        self.signed(offset)
    }

    /// Appends `ops`. For each [`Op::Arg`] it calls `operand` to push the value, with the operand's index and the
    /// constant that the next operation adds, or else 0. `operand` returns whether it has added that constant itself.
    ///
    /// Fails on an operation that only LLVM can interpret.
    pub fn extend(&mut self, ops: &[Op], mut operand: impl FnMut(&mut Self, usize, i64) -> Option<bool>) -> Option<()> {
        let mut ops = ops.iter().copied().peekable();
        while let Some(op) = ops.next() {
            match op {
                Op::Arg(index) => {
                    let offset = match ops.peek() {
                        Some(&Op::PlusUconst(offset)) => i32::try_from(offset).unwrap_or(0),
                        _ => 0,
                    };
                    if operand(self, index, offset.into())? && offset != 0 {
                        ops.next();
                    }
                    continue;
                }
                Op::Constu(value) => self.constant(value),
                Op::Consts(value) => self.op(gimli::DW_OP_consts).signed(value),
                Op::PlusUconst(value) => self.op(gimli::DW_OP_plus_uconst).unsigned(value),
                Op::Convert { bits, encoding } => {
                    self.op(gimli::DW_OP_convert).unsigned(BaseType { bits, encoding }.code())
                }
                Op::Deref => self.op(gimli::DW_OP_deref),
                Op::DerefSize(bytes) => self.op(gimli::DW_OP_deref_size).op(DwOp(bytes)),
                Op::Plain(op) if takes_no_operand(op) => self.op(op),
                _ => return None,
            };
        }
        Some(())
    }
}

/// Each operation of some valid bytecode, with its bytes.
pub fn operations(bytecode: &[u8]) -> impl Iterator<Item = (Operation<Slice<'_>>, &[u8])> {
    let mut rest = Slice::new(bytecode, gimli::LittleEndian);
    std::iter::from_fn(move || {
        let start = rest.slice();
        let operation = Operation::parse(&mut rest, ENCODING).ok()?;
        Some((operation, &start[..start.len() - rest.len()]))
    })
}

/// Bytecode for x86-64 as llvm-dwarfdump would show it, less the `DW_OP_` prefixes.
pub fn disassemble(bytecode: &[u8]) -> String {
    let name = |register| gimli::X86_64::register_name(register).unwrap_or("?");
    let shown = operations(bytecode).map(|(operation, bytes)| {
        let opcode = DwOp(bytes[0]).to_string().replace("DW_OP_", "");
        match operation {
            Operation::Register { register } => format!("{opcode} {}", name(register)),
            Operation::RegisterOffset { register, offset, .. } => format!("{opcode} {}{offset:+}", name(register)),
            Operation::UnsignedConstant { value } | Operation::PlusConstant { value } if bytes.len() > 1 => {
                format!("{opcode} {value}")
            }
            Operation::SignedConstant { value } => format!("{opcode} {value}"),
            Operation::Deref { size, .. } if bytes.len() > 1 => format!("{opcode} {size}"),
            Operation::Piece { size_in_bits, bit_offset: None } => format!("{opcode} {}", size_in_bits / 8),
            Operation::Piece { size_in_bits, .. } => format!("{opcode} {size_in_bits}"),
            Operation::EntryValue { expression } => format!("{opcode}({})", disassemble(expression.slice())),
            _ => opcode,
        }
    });
    shown.collect::<Vec<_>>().join(", ")
}

fn takes_no_operand(op: DwOp) -> bool {
    let stack_or_arithmetic = gimli::DW_OP_dup.0..=gimli::DW_OP_lit31.0;
    stack_or_arithmetic.contains(&op.0) && ![gimli::DW_OP_pick, gimli::DW_OP_bra, gimli::DW_OP_skip].contains(&op)
}
