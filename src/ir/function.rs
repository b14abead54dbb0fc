//! A function's blocks, instructions and debug records.
//!
//! A *pass* here is one of the simulator's own changes to a parsed function, not one of LLVM's. A record is *killed* if
//! it gives its variable no value.

use std::borrow::Cow;

use index_vec::{IndexVec, define_index_type, index_vec};
use smallvec::SmallVec;

use super::{Attributes, Expression, Fragment, Metadata, NodeId, Op, Span, TypeId};
use crate::flow::Cfg;

define_index_type! {
    /// An index into [`Function::locals`].
    pub struct LocalId = u32;
}

define_index_type! {
    /// An index into [`Function::blocks`].
    pub struct BlockId = u32;
}

define_index_type! {
    /// An index into [`Function::instructions`].
    pub struct InstructionId = u32;
}

define_index_type! {
    /// An index into [`Function::records`].
    pub struct RecordId = u32;
}

impl BlockId {
    pub const ENTRY: Self = Self::from_raw_unchecked(0);
}

#[derive(Clone, Debug, Default)]
pub struct Function<'a> {
    /// The symbol, without `@` or quotes.
    pub name: &'a str,
    pub subprogram: Option<NodeId>,
    /// The number of parameters. They are the first entries of `locals`.
    pub parameters: usize,
    pub locals: IndexVec<LocalId, Local<'a>>,
    pub blocks: IndexVec<BlockId, Block<'a>>,
    /// Deleted instructions stay here, marked, so that a checker can still run them.
    pub instructions: IndexVec<InstructionId, Instruction<'a>>,
    pub records: IndexVec<RecordId, Record<'a>>,
}

/// A parameter, or the result of an instruction.
#[derive(Clone, Debug)]
pub struct Local<'a> {
    /// As written, with its `%`.
    pub name: Cow<'a, str>,
    /// IR gives a type at every use, so only an unused result can be [`TypeId::UNKNOWN`].
    pub ty: TypeId,
    pub definition: Option<InstructionId>,
}

#[derive(Clone, Debug)]
pub struct Block<'a> {
    /// As a branch would write it, with its `%`.
    pub name: Cow<'a, str>,
    /// The label without its colon, unless it is implicit.
    pub label: Option<Span>,
    /// Where the text after the label starts.
    pub start: u32,
    /// Never empty: the last one is the terminator.
    pub items: Vec<Item>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    Instruction(InstructionId),
    Record(RecordId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value<'a> {
    Local(LocalId),
    /// Anything else, as written: a number, `null`, `poison`, a global, a constant expression.
    Constant(&'a str),
}

impl Value<'_> {
    pub const POISON: Self = Self::Constant("poison");

    pub fn local(self) -> Option<LocalId> {
        match self {
            Self::Local(local) => Some(local),
            Self::Constant(_) => None,
        }
    }

    pub fn is_undefined(self) -> bool {
        matches!(self, Self::Constant("poison" | "undef"))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    pub ty: TypeId,
    pub value: Value<'a>,
    /// Where the value was written.
    pub span: Span,
}

impl<'a> Operand<'a> {
    pub fn new(ty: TypeId, value: Value<'a>) -> Self {
        let span = Span::default();
        Self { ty, value, span }
    }
}

#[derive(Clone, Debug)]
pub struct Instruction<'a> {
    pub opcode: &'a str,
    pub kind: Kind<'a>,
    pub result: Option<LocalId>,
    pub operands: SmallVec<[Operand<'a>; 2]>,
    /// A terminator's successors, or the block that each operand of a phi comes from.
    pub labels: Vec<(BlockId, Span)>,
    pub block: BlockId,
    pub debug_location: Option<NodeId>,
    /// Links a store or an alloca to its `#dbg_assign` records.
    pub assign_id: Option<NodeId>,
    /// The values that its result can have, as `!range` gives them.
    pub range: Option<NodeId>,
    /// From the result's name to the last attachment. `None` if a pass made the instruction.
    pub span: Option<Span>,
    pub deleted: bool,
}

#[derive(Clone, Debug)]
pub enum Kind<'a> {
    Binary(BinaryOp, PoisonFlags),
    Compare(Predicate, PoisonFlags),
    Cast(CastOp, TypeId, PoisonFlags),
    /// Indexes into the given type.
    Gep(TypeId),
    Select,
    Freeze,
    Phi,
    Alloca(TypeId),
    /// Operands: the address. Not `simple` if volatile or atomic.
    Load {
        ty: TypeId,
        simple: bool,
        /// Volatile, or atomic beyond `unordered`: it has to run even if its result is not used.
        ordered: bool,
    },
    /// Operands: the value, then the address.
    Store {
        simple: bool,
    },
    /// `call`, `invoke` or `callbr`. Operands: the callee, the arguments, then any bundles.
    Call(Call<'a>),
    Opaque,
}

#[derive(Clone, Debug)]
pub struct Call<'a> {
    /// The symbol, if the call is direct.
    pub callee: Option<&'a str>,
    pub attributes: Attributes,
    /// Marked `tail` or `musttail`.
    pub tail: bool,
    /// Whether it has an operand bundle that may write memory, whatever the callee's attributes say.
    pub has_writing_bundle: bool,
}

/// Flags that make a result poison when they do not hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PoisonFlags {
    pub no_signed_wrap: bool,
    pub no_unsigned_wrap: bool,
    pub exact: bool,
    pub disjoint: bool,
    pub non_negative: bool,
    pub same_sign: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    SDiv,
    UDiv,
    SRem,
    URem,
    And,
    Or,
    Xor,
    Shl,
    LShr,
    AShr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predicate {
    pub relation: Relation,
    pub signed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

/// The casts that keep, drop or add bits. Numeric conversions are opaque.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CastOp {
    /// `trunc`, `zext`, and conversions between pointers and integers.
    Unsigned,
    SExt,
    Bitcast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    Value,
    Declare,
    /// Like a declare, but gives the value in place of the address. Salvaged and tracked like [`Self::Value`].
    DeclareValue,
    Assign,
}

/// A `#dbg_*` record about a variable, or the intrinsic call that stands for one.
#[derive(Clone, Debug)]
pub struct Record<'a> {
    pub kind: RecordKind,
    pub location: Location<'a>,
    pub variable: Reference<'a>,
    pub debug_location: Reference<'a>,
    pub assignment: Option<Box<Assignment<'a>>>,
    /// `None` if a pass made the record.
    pub span: Option<Span>,
    /// Whether the text at `span` is out of date.
    pub changed: bool,
    pub deleted: bool,
}

/// A variable or a scope, in one of the places where its function was inlined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Instance {
    pub node: NodeId,
    pub inlined_at: Option<NodeId>,
}

/// A metadata node and how it was written.
#[derive(Clone, Copy, Debug)]
pub struct Reference<'a> {
    pub node: NodeId,
    /// Empty if a pass made the reference.
    pub text: &'a str,
}

impl Reference<'_> {
    pub fn to(node: NodeId) -> Self {
        Self { node, text: "" }
    }
}

impl std::fmt::Display for Reference<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.text.is_empty() { self.node.fmt(f) } else { f.write_str(self.text) }
    }
}

/// What a `#dbg_assign` has beyond a value: the `DIAssignID` of its store, and the address that the store writes.
#[derive(Clone, Debug)]
pub struct Assignment<'a> {
    pub id: Reference<'a>,
    pub address: Location<'a>,
}

/// An expression and the values that it reads.
#[derive(Clone, Debug, Default)]
pub struct Location<'a> {
    pub operands: SmallVec<[Operand<'a>; 1]>,
    /// Whether the operands are written as a `!DIArgList`.
    pub is_list: bool,
    pub expression: Expression,
}

impl<'a> Location<'a> {
    pub fn new(operand: Operand<'a>, expression: Expression) -> Self {
        Self { operands: [operand].into(), is_list: false, expression }
    }

    /// A location that says that this fragment has no value.
    pub fn killed(fragment: Fragment) -> Self {
        let ops = if fragment == Fragment::WHOLE { Vec::new() } else { vec![Op::Fragment(fragment)] };
        Self::new(Operand::new(TypeId::I32, Value::POISON), Expression(ops))
    }

    /// Whether it gives no value. One operand that is `poison` or `undef` is enough, even in a list.
    pub fn is_killed(&self) -> bool {
        (self.operands.is_empty() && !self.expression.computes())
            || self.operands.iter().any(|op| op.value.is_undefined())
    }

    /// The body of the expression, with its operand named even where LLVM leaves it implied.
    pub fn explicit_body(&self) -> Vec<Op> {
        let implied = self.expression.named_operands() == 0 && !self.operands.is_empty();
        let body = self.expression.body();
        if implied { [&[Op::Arg(0)], body].concat() } else { body.to_vec() }
    }

    /// Whether it is a single operand, with no computation.
    pub fn is_plain(&self) -> bool {
        self.operands.len() == 1 && !self.expression.computes()
    }

    /// Whether it is alive and computes a value, as the result of a salvage does.
    pub fn is_salvaged(&self) -> bool {
        !self.is_killed() && self.expression.is_implicit() && self.expression.computes()
    }

    /// Whether both have the same operand values and the same expression.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let values = |location: &Self| location.operands.iter().map(|operand| operand.value).collect::<Vec<_>>();
        self.expression == other.expression && values(self) == values(other)
    }

    pub fn kill(&mut self) {
        for operand in &mut self.operands {
            operand.value = Value::POISON;
        }
    }

    pub fn locals(&self) -> impl Iterator<Item = LocalId> {
        self.operands.iter().filter_map(|op| op.value.local())
    }
}

impl<'a> Record<'a> {
    /// A value record that a pass makes.
    pub fn new(location: Location<'a>, variable: NodeId, debug_location: Reference<'a>) -> Self {
        let (kind, variable) = (RecordKind::Value, Reference::to(variable));
        Self { kind, location, variable, debug_location, assignment: None, span: None, changed: true, deleted: false }
    }
}

impl Record<'_> {
    /// Reads `location` as if it were this record's. If it puts the variable in memory, returns the location that
    /// computes the address.
    ///
    /// A value record puts its variable in memory when it computes without `DW_OP_stack_value`. A final `DW_OP_deref`
    /// is then implied, so it is dropped if it is written.
    pub fn address_in<'a>(&self, location: &Location<'a>) -> Option<Location<'a>> {
        let expression = &location.expression;
        let is_declare = self.kind == RecordKind::Declare;
        if expression.is_implicit() || (!is_declare && !expression.computes()) {
            return None;
        }
        let body = match expression.body() {
            [address @ .., Op::Deref] if !is_declare => address,
            address => address,
        };
        Some(Location { expression: expression.with_body(body.to_vec()), ..location.clone() })
    }

    pub fn fragment(&self) -> Fragment {
        self.location.expression.fragment().unwrap_or(Fragment::WHOLE)
    }

    pub fn instance(&self, metadata: &Metadata) -> Instance {
        Instance { node: self.variable.node, inlined_at: metadata.node(self.debug_location.node, "inlinedAt") }
    }

    /// How many bits of its variable it describes.
    pub fn bits(&self, metadata: &Metadata) -> Option<u32> {
        let fragment = self.location.expression.fragment().map(|fragment| fragment.bits);
        fragment.or_else(|| metadata.variable_bits(self.variable.node))
    }
}

impl<'a> Instruction<'a> {
    pub fn new(opcode: &'a str, kind: Kind<'a>, block: BlockId) -> Self {
        Self {
            opcode,
            kind,
            result: None,
            operands: SmallVec::new(),
            labels: Vec::new(),
            block,
            debug_location: None,
            assign_id: None,
            range: None,
            span: None,
            deleted: false,
        }
    }

    pub fn is_terminator(&self) -> bool {
        let leaves =
            matches!(self.opcode, "ret" | "unreachable" | "resume" | "cleanupret" | "catchswitch" | "indirectbr");
        leaves || (!self.labels.is_empty() && !matches!(self.kind, Kind::Phi))
    }

    /// Whether this calls an intrinsic whose name starts with `prefix`.
    pub fn calls(&self, prefix: &str) -> bool {
        matches!(&self.kind, Kind::Call(Call { callee: Some(name), .. }) if name.starts_with(prefix))
    }

    pub fn locals(&self) -> impl Iterator<Item = LocalId> {
        self.operands.iter().filter_map(|op| op.value.local())
    }
}

impl<'a> Function<'a> {
    pub fn definition(&self, value: Value) -> Option<&Instruction<'a>> {
        Some(&self.instructions[self.locals[value.local()?].definition?])
    }

    pub fn parameter_ids(&self) -> impl Iterator<Item = LocalId> + use<> {
        (0..self.parameters).map(LocalId::new)
    }

    /// The instructions of a block that are not deleted, in order.
    pub fn instructions_in(
        &self,
        block: BlockId,
    ) -> impl DoubleEndedIterator<Item = (InstructionId, &Instruction<'a>)> {
        self.blocks[block].items.iter().filter_map(|&item| match item {
            Item::Instruction(id) if !self.instructions[id].deleted => Some((id, &self.instructions[id])),
            _ => None,
        })
    }

    /// The records that are not deleted, in the order of the text.
    pub fn records_in_order(&self) -> impl Iterator<Item = (RecordId, &Record<'a>)> {
        self.blocks.iter().flat_map(|block| &block.items).filter_map(|&item| match item {
            Item::Record(id) if !self.records[id].deleted => Some((id, &self.records[id])),
            _ => None,
        })
    }

    /// Adds a record to the function. The caller must put the returned item in a block.
    pub fn add_record(&mut self, record: Record<'a>) -> Item {
        Item::Record(self.records.push(record))
    }

    /// The targets of a block's terminator, once for each edge.
    pub fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let terminator = self.instructions_in(block).next_back();
        let labels = terminator.into_iter().flat_map(|(_, last)| &last.labels);
        labels.map(|&(target, _)| target)
    }

    pub fn cfg(&self) -> Cfg<BlockId> {
        Cfg::new(self.blocks.indices().map(|block| self.successors(block).collect()).collect())
    }

    /// For each local, the instructions that use it, once for each use.
    pub fn users(&self) -> IndexVec<LocalId, SmallVec<[InstructionId; 2]>> {
        let mut users: IndexVec<LocalId, SmallVec<_>> = index_vec![SmallVec::new(); self.locals.len()];
        for (id, instruction) in self.instructions.iter_enumerated() {
            if !instruction.deleted {
                instruction.locals().for_each(|local| users[local].push(id));
            }
        }
        users
    }
}
