//! The instructions and debug records of one function, as `-print-changed` dumps it before or after a pass. Values are
//! renumbered from one dump to the next, so an instruction is identified here by its address in the compiler's memory.

use std::sync::LazyLock;

use index_vec::IndexVec;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::ir::{self, Expression, Item, Kind, Module, RecordKind, SyntaxError};
use crate::sim::policy::Policy;

/// LLVM's salvage rules, in which we look up whether it can salvage an arithmetic opcode. The rules for casts and
/// addresses need types, which a dump lacks, so those always count as salvageable.
static LLVM: LazyLock<Policy> = LazyLock::new(|| "llvm-22".parse().expect("a preset is a policy"));

/// An instruction's address in the compiler. Freed addresses are soon reused, so the opcode goes with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InstructionId<'a> {
    address: u64,
    pub opcode: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    Instruction(InstructionId<'a>),
    Parameter(ir::LocalId),
    Constant(&'a str),
}

pub struct Instruction<'a> {
    pub operands: SmallVec<[Value<'a>; 2]>,
    /// Whether LLVM can describe its result by its operands.
    pub is_salvageable: bool,
    /// Whether its result can be its first operand unchanged.
    pub may_be_copy: bool,
    /// The number of its `!dbg` node.
    pub debug_location: Option<u32>,
}

pub struct Record<'a> {
    /// The number of its variable's node, which holds for this dump only.
    pub variable: u32,
    pub kind: RecordKind,
    pub operands: SmallVec<[Value<'a>; 1]>,
    pub expression: Expression,
    pub has_location: bool,
    /// The instructions of its block, as indices into the dump's `order`.
    pub block: std::ops::Range<usize>,
    /// How many of the function's instructions come before it.
    pub position: usize,
}

#[derive(Default)]
pub struct FunctionDump<'a> {
    pub subprogram: Option<u32>,
    pub order: Vec<InstructionId<'a>>,
    pub instructions: FxHashMap<InstructionId<'a>, Instruction<'a>>,
    pub records: Vec<Record<'a>>,
}

impl<'a> FunctionDump<'a> {
    pub fn parse(text: &'a str) -> Result<Self, SyntaxError> {
        Ok(Module::parse(text)?.functions.first().map(|function| Self::of(function, text)).unwrap_or_default())
    }

    fn of(function: &ir::Function<'a>, text: &'a str) -> Self {
        let ids: IndexVec<ir::InstructionId, _> =
            function.instructions.iter().map(|instruction| identify(instruction, text)).collect();
        let value = |operand: &ir::Operand<'a>| match operand.value {
            ir::Value::Constant(text) => Value::Constant(text),
            ir::Value::Local(local) => match function.locals[local].definition {
                Some(id) => Value::Instruction(ids[id]),
                None => Value::Parameter(local),
            },
        };
        let mut function_dump = Self { subprogram: function.subprogram.map(|node| node.0), ..Self::default() };
        for block in &function.blocks {
            let start = function_dump.order.len();
            let end = start + block.items.iter().filter(|item| matches!(item, Item::Instruction(_))).count();
            for &item in &block.items {
                match item {
                    Item::Instruction(id) => {
                        let instruction = &function.instructions[id];
                        let may_be_copy = matches!(instruction.kind, Kind::Cast(..) | Kind::Gep(_));
                        let is_arithmetic = matches!(instruction.kind, Kind::Binary(..) | Kind::Compare(..));
                        let summary = Instruction {
                            operands: instruction.operands.iter().map(value).collect(),
                            is_salvageable: may_be_copy || (is_arithmetic && LLVM.rules.set.has(instruction.opcode)),
                            may_be_copy,
                            debug_location: instruction.debug_location.map(|node| node.0),
                        };
                        function_dump.order.push(ids[id]);
                        function_dump.instructions.insert(ids[id], summary);
                    }
                    Item::Record(id) => {
                        let record = &function.records[id];
                        function_dump.records.push(Record {
                            variable: record.variable.node.0,
                            kind: record.kind,
                            operands: record.location.operands.iter().map(value).collect(),
                            expression: record.location.expression.clone(),
                            has_location: !record.location.is_killed(),
                            block: start..end,
                            position: function_dump.order.len(),
                        });
                    }
                }
            }
        }
        function_dump
    }

    pub fn has(&self, id: InstructionId<'a>) -> bool {
        self.instructions.contains_key(&id)
    }
}

/// `-print-inst-addrs` puts the address in a comment at the end of the instruction.
fn identify<'a>(instruction: &ir::Instruction<'a>, text: &'a str) -> InstructionId<'a> {
    let rest = instruction.span.and_then(|span| text[span.end as usize..].lines().next()).unwrap_or_default();
    let address = rest.rsplit_once("; 0x").and_then(|(_, hex)| u64::from_str_radix(hex.trim(), 16).ok());
    InstructionId { address: address.unwrap_or(0), opcode: instruction.opcode }
}

impl<'a> Value<'a> {
    pub fn instruction(self) -> Option<InstructionId<'a>> {
        if let Self::Instruction(id) = self { Some(id) } else { None }
    }
}

impl Record<'_> {
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.operands == other.operands && self.expression == other.expression
    }
}
