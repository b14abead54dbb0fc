//! DWARF's stack machine, which runs every expression in this program.
//!
//! The machine knows how each operation moves the stack, and a [`Domain`] says what the entries are. They are numbers
//! in `dwarf::evaluate`, types in `audit::demands` and formulas in `ir::formula` and `ir::literal`. An expression
//! becomes [`Step`]s in `dwarf::interpret` if it is DWARF bytecode, and in `ir::interpret` if it is a `!DIExpression`.

use gimli::DwOp;
use smallvec::SmallVec;

/// One operation, classed by what it does to the stack.
pub enum Step<Nullary, Unary> {
    /// Pushes a new entry, such as a constant or a register's content.
    Nullary(Nullary),
    /// Replaces the top entry.
    Unary(Unary),
    /// Replaces the top two entries with one.
    Binary(DwOp),
    /// Pushes a copy of the entry that lies this far below the top.
    Pick(u8),
    Swap,
    /// Moves the top entry below the next two.
    Rotate,
    Drop,
    Nop,
}

/// What the entries of the stack are, and how operations compute them.
pub trait Domain<Nullary, Unary> {
    type Value: Clone;
    type Error;

    fn nullary(&mut self, operation: Nullary) -> Result<Self::Value, Self::Error>;
    fn unary(&mut self, operation: Unary, operand: Self::Value) -> Result<Self::Value, Self::Error>;
    /// `right` was on top of the stack.
    fn binary(&mut self, opcode: DwOp, left: Self::Value, right: Self::Value) -> Result<Self::Value, Self::Error>;
}

pub enum StepError<E> {
    /// The stack has fewer entries than the step needs.
    Underflow,
    Domain(E),
}

pub struct Stack<V> {
    /// The top is last.
    entries: SmallVec<[V; 8]>,
}

impl<V: Clone> Stack<V> {
    pub fn new() -> Self {
        Self { entries: SmallVec::new() }
    }

    pub fn pop(&mut self) -> Option<V> {
        self.entries.pop()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn apply<N, U, D>(&mut self, step: Step<N, U>, domain: &mut D) -> Result<(), StepError<D::Error>>
    where
        D: Domain<N, U, Value = V>,
    {
        let result = match step {
            Step::Nullary(operation) => domain.nullary(operation),
            Step::Unary(operation) => domain.unary(operation, self.pop_operand()?),
            Step::Binary(opcode) => {
                let right = self.pop_operand()?;
                let left = self.pop_operand()?;
                domain.binary(opcode, left, right)
            }
            Step::Pick(depth) => Ok(self.top(usize::from(depth) + 1)?[0].clone()),
            Step::Swap => return self.top(2).map(|top| top.swap(0, 1)),
            Step::Rotate => return self.top(3).map(|top| top.rotate_right(1)),
            Step::Drop => return self.pop_operand().map(drop),
            Step::Nop => return Ok(()),
        };
        self.entries.push(result.map_err(StepError::Domain)?);
        Ok(())
    }

    fn pop_operand<E>(&mut self) -> Result<V, StepError<E>> {
        self.entries.pop().ok_or(StepError::Underflow)
    }

    /// The top `count` entries, the deepest first.
    fn top<E>(&mut self, count: usize) -> Result<&mut [V], StepError<E>> {
        let first = self.entries.len().checked_sub(count).ok_or(StepError::Underflow)?;
        Ok(&mut self.entries[first..])
    }
}

/// Whether the operation is one of `DW_OP_eq`, `ge`, `gt`, `le`, `lt` and `ne`, which have consecutive codes.
pub fn is_comparison(opcode: DwOp) -> bool {
    (gimli::DW_OP_eq.0..=gimli::DW_OP_ne.0).contains(&opcode.0)
}
