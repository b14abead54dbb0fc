//! The model back end, which is the simulator's own. It turns IR into x86-64-like code with real register allocation.
//!
//! [`plan`] decides what folds into what, [`select`] writes instructions over virtual registers, [`allocate`] runs
//! regalloc2, and [`assemble`] adds its copies and the frame and gives out addresses. None of them depends on the
//! policy that is simulated. Debug records pass through as steps without size, so the code is the same whatever becomes
//! of them.

mod allocate;
mod allocations;
mod assemble;
mod isolate;
mod plan;
mod scopes;
mod select;
mod size;
#[cfg(test)]
pub mod sketch;
pub mod target;

use std::ops::Range;

use index_vec::{IndexVec, define_index_type};
use smallvec::SmallVec;

pub use plan::{Order, is_static_alloca};
pub use scopes::{Scope, ScopeId, Scopes, VariableId, scope_of};
use target::{Place, Register, RegisterClass, RegisterSet};

use crate::flow::Cfg;
use crate::ir::{BlockId, Context, Function, InstructionId, LocalId, NodeId, Operand, RecordId};

define_index_type! {
    /// An index into [`MachineCode::virtuals`].
    pub struct VirtualId = u32;
}

define_index_type! {
    /// An index into [`MachineCode::blocks`]. Edges get blocks of their own, so these are not the IR's numbers.
    pub struct MachineBlockId = u32;
}

define_index_type! {
    /// An index into [`MachineCode::steps`].
    pub struct StepId = u32;
}

impl MachineBlockId {
    pub const ENTRY: Self = Self::from_raw_unchecked(0);
}

/// A virtual register. The halves of a pair are neighbours.
#[derive(Clone, Copy, Debug)]
pub struct Virtual {
    pub class: RegisterClass,
    /// The value that it was made for. `None` for a constant or an address on its way to a use.
    pub local: Option<LocalId>,
    /// Which half of a pair of registers this is: 0 for the low half or a lone register, and 1 for the high half.
    pub part: usize,
    /// The IR block that defines it.
    pub block: BlockId,
    /// Whether code in other blocks can name it: it is a parameter or a phi, or is used there.
    pub exported: bool,
}

/// What stands for an IR value in the machine code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Representation {
    /// The low bits of this register, and of the next one if the value needs a pair.
    Virtual(VirtualId),
    /// The stack pointer plus this offset.
    Frame(u64),
    /// No register. Each user computes the value as part of its own instruction, or it is never computed.
    Folded,
}

#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    /// Defines the parameters.
    Enter,
    /// Begins a block. Its `uses` say where the phis are.
    Begin,
    Record(RecordId),
    /// An IR instruction, with all that is folded into it.
    Compute(InstructionId),
    /// Puts a constant or a frame address in a register.
    Materialize(Operand<'a>),
    /// A move, a spill or a reload.
    Copy {
        from: Place,
        to: Place,
    },
    /// Part of the prologue or an epilogue.
    Frame(&'static str),
    /// Ends a block that has successors.
    Branch,
}

/// A `zext` or `sext` that was fused into its load, with the source location that it had.
#[derive(Clone, Copy, Debug)]
pub struct Extension {
    pub location: Option<NodeId>,
    /// Whether it came from another block.
    pub hoisted: bool,
}

/// One machine instruction, or a marker of size zero such as a debug record or the start of a block.
#[derive(Clone, Debug)]
pub struct Step<'a> {
    pub action: Action<'a>,
    pub address: u32,
    pub size: u32,
    pub uses: SmallVec<[(VirtualId, Place); 2]>,
    pub definitions: SmallVec<[(VirtualId, Place); 1]>,
    /// The registers that it clobbers, not counting those that every call does.
    pub clobbers: RegisterSet,
    pub is_call: bool,
    /// The `DILocation`. For a fused extension, that of the load.
    pub location: Option<NodeId>,
    pub extension: Option<Extension>,
    /// The index of the allocator's instruction that this step is, or follows. [`MachineCode::allocation_of`] looks
    /// registers up there.
    point: usize,
}

impl Step<'_> {
    pub fn end(&self) -> u32 {
        self.address + self.size
    }

    /// Every place that may hold something else afterwards.
    pub fn changed(&self) -> impl Iterator<Item = Place> {
        let target = if let Action::Copy { to, .. } = self.action { Some(to) } else { None };
        let call_clobbers =
            if self.is_call { Some(Register::all().filter(|it| it.is_clobbered_by_calls())) } else { None };
        self.overwritten().chain(target).chain(call_clobbers.into_iter().flatten().map(Place::Register))
    }

    /// The places that it gives a new value, not counting a copy's target or the registers that every call clobbers.
    pub fn overwritten(&self) -> impl Iterator<Item = Place> {
        self.definitions.iter().map(|&(_, place)| place).chain(self.clobbers.iter().map(Place::Register))
    }
}

#[derive(Clone, Debug)]
pub struct MachineBlock {
    pub steps: Range<StepId>,
    /// `None` for a block that splits an edge.
    pub source: Option<BlockId>,
}

/// One function's machine code. Blocks and steps are in address order.
#[derive(Clone)]
pub struct MachineCode<'a> {
    pub blocks: IndexVec<MachineBlockId, MachineBlock>,
    pub cfg: Cfg<MachineBlockId>,
    pub steps: IndexVec<StepId, Step<'a>>,
    pub virtuals: IndexVec<VirtualId, Virtual>,
    pub representations: IndexVec<LocalId, Representation>,
    /// Where the spill slots start, above the stack pointer and the allocas.
    pub spill_area: u64,
    pub order: Order,
    allocations: allocations::Allocations,
}

impl<'a> MachineCode<'a> {
    /// The error says what is wrong with the function.
    pub fn lower(function: &Function<'a>, context: &Context<'a>) -> Result<Self, String> {
        let order = Order::new(function);
        order.verify(function)?;
        let plan = plan::Plan::new(function, &context.types, &order);
        let mut selected = select::select(function, &context.types, &order.cfg, &plan);
        isolate::isolate_fixed_registers(&mut selected);
        let allocation =
            allocate::allocate(&selected).map_err(|error| format!("cannot allocate registers: {error}"))?;
        Ok(assemble::assemble(selected, allocation, order))
    }

    pub fn size(&self) -> u32 {
        self.steps.last().map_or(0, Step::end)
    }

    pub fn steps_in(&self, block: MachineBlockId) -> impl DoubleEndedIterator<Item = (StepId, &Step<'a>)> {
        let Range { start, end } = self.blocks[block].steps;
        (start.index()..end.index()).map(StepId::new).map(|id| (id, &self.steps[id]))
    }

    pub fn addresses_of(&self, block: MachineBlockId) -> Range<u32> {
        let steps = &self.blocks[block].steps;
        self.steps[steps.start].address..self.steps[steps.end - 1].end()
    }

    pub fn slot_offset(&self, word: u32) -> u64 {
        self.spill_area + 8 * u64::from(word)
    }

    /// Where the allocator has a virtual register at the start of `step`, if it is live. The step must not be a copy.
    pub fn allocation_of(&self, register: VirtualId, step: &Step) -> Option<Place> {
        match step.action {
            Action::Record(_) => self.allocations.after(register, step.point),
            _ => self.allocations.before(register, step.point),
        }
    }
}
