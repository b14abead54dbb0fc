//! Decides, for the simulator's own back end, which IR instructions get code of their own, and which are folded into
//! their users.
//!
//! These are the folds of CodeGenPrepare and the x86 selector that cost a variable its value:
//! addresses into loads and stores, scaling into `lea`, loads into arithmetic, extensions into loads,
//! and comparisons into branches and selects.
//!
//! At most 16 GEPs and casts fold into one address. In a longer chain, every seventeenth gets its own instruction.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::target::RegisterClass;
use crate::flow::Cfg;
use crate::ir::{
    BinaryOp, BlockId, Computation, Function, Instruction, InstructionId, Item, Kind, LocalId, Operation, RecordId,
    Types, Value,
};

/// At most this many steps of an address are folded into one instruction. That bounds every walk through
/// folded values, and a longer chain is cut by computing one of its links.
const DEEPEST_FOLD: usize = 16;

/// The positions of a function's instructions and debug records, for telling whether a value is defined at some point.
#[derive(Clone)]
pub struct Order {
    pub cfg: Cfg<BlockId>,
    /// Each instruction's index among the items of its block.
    instructions: IndexVec<InstructionId, usize>,
    /// Each record's block, and its index there.
    pub records: IndexVec<RecordId, (BlockId, usize)>,
}

impl Order {
    pub fn new(function: &Function) -> Self {
        let mut instructions: IndexVec<InstructionId, _> = index_vec![0; function.instructions.len()];
        let mut records: IndexVec<RecordId, _> = index_vec![(BlockId::ENTRY, 0); function.records.len()];
        for (id, block) in function.blocks.iter_enumerated() {
            for (position, &item) in block.items.iter().enumerate() {
                match item {
                    Item::Instruction(instruction) => instructions[instruction] = position,
                    Item::Record(record) => records[record] = (id, position),
                }
            }
        }
        Self { cfg: function.cfg(), instructions, records }
    }

    pub fn is_defined_at(&self, local: LocalId, (block, position): (BlockId, usize), function: &Function) -> bool {
        function.locals[local].definition.is_none_or(|id| match &function.instructions[id] {
            definition if definition.deleted => false,
            definition if definition.block == block => self.instructions[id] < position,
            definition => self.cfg.dominates(definition.block, block),
        })
    }

    /// Checks that the function is in SSA form. The register allocator relies on that, and the IR parser does not check
    /// it.
    pub fn verify(&self, function: &Function) -> Result<(), String> {
        for &block in &self.cfg.order {
            let mut past_phis = block == BlockId::ENTRY;
            for (id, instruction) in function.instructions_in(block) {
                let is_phi = matches!(instruction.kind, Kind::Phi);
                if is_phi && past_phis {
                    return Err(format!("a phi is out of place in {}", function.blocks[block].name));
                }
                past_phis |= !is_phi;
                for (index, operand) in instruction.operands.iter().enumerate() {
                    let point =
                        if is_phi { (instruction.labels[index].0, usize::MAX) } else { (block, self.instructions[id]) };
                    if let Value::Local(local) = operand.value
                        && self.cfg.is_reachable(point.0)
                        && !self.is_defined_at(local, point, function)
                    {
                        return Err(format!("{} is used before it is defined", function.locals[local].name));
                    }
                }
            }
        }
        Ok(())
    }
}

/// What instruction selection does with an IR instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It gets a machine instruction of its own.
    Selected,
    /// Computed by each of its users.
    Folded,
    /// A load that is fused with this extension. The two become one instruction, at the load's position.
    ExtendedBy(InstructionId),
    /// An extension that is computed where its load was.
    Fused,
    /// The low bits of its operand's register.
    Alias,
    /// A fixed place in the frame.
    Frame,
    /// A hint that makes no code.
    Dropped,
}

pub struct Plan {
    pub roles: IndexVec<InstructionId, Role>,
    /// For each local, the instructions that use it and make code.
    pub users: IndexVec<LocalId, SmallVec<[InstructionId; 2]>>,
}

struct Planner<'p, 'a> {
    function: &'p Function<'a>,
    types: &'p Types<'a>,
    plan: Plan,
    /// How many index registers an address already has when it reaches this instruction.
    indices: IndexVec<InstructionId, usize>,
    /// The length of the chain of folded address computations that starts at this instruction. It is one more than
    /// [`DEEPEST_FOLD`] where a chain was cut.
    depths: IndexVec<InstructionId, usize>,
    /// How many instructions that may write memory come before this one.
    writes_before: IndexVec<InstructionId, usize>,
    has_memory_operand: IndexVec<InstructionId, bool>,
}

fn is_hint(instruction: &Instruction) -> bool {
    let hints = ["llvm.lifetime.", "llvm.assume", "llvm.experimental.noalias", "llvm.sideeffect", "llvm.donothing"];
    instruction.result.is_none() && !instruction.is_terminator() && hints.iter().any(|hint| instruction.calls(hint))
}

pub fn is_static_alloca(instruction: &Instruction) -> bool {
    matches!(instruction.kind, Kind::Alloca(_))
        && instruction.block == BlockId::ENTRY
        && instruction.locals().next().is_none()
}

/// Whether an addressing mode can multiply an index by this.
pub fn is_scale(stride: u64) -> bool {
    matches!(stride, 1 | 2 | 4 | 8)
}

impl Plan {
    pub fn new<'a>(function: &Function<'a>, types: &Types<'a>, order: &Order) -> Self {
        let count = function.instructions.len();
        let mut users = function.users();
        users.iter_mut().for_each(|users| users.retain(|user| !is_hint(&function.instructions[*user])));
        let in_order: Vec<_> = order.cfg.order.iter().flat_map(|&block| function.instructions_in(block)).collect();
        let mut writes_before: IndexVec<InstructionId, usize> = index_vec![0; count];
        let mut writes = 0;
        for &(id, instruction) in &in_order {
            writes_before[id] = writes;
            let is_atomic = matches!(instruction.opcode, "fence" | "cmpxchg" | "atomicrmw" | "va_arg");
            writes += usize::from(is_atomic || matches!(instruction.kind, Kind::Store { .. } | Kind::Call(_)));
        }
        let plan = Self { roles: index_vec![Role::Selected; count], users };
        let (indices, depths, has_memory_operand) =
            (index_vec![0; count], index_vec![0; count], index_vec![false; count]);
        let mut planner = Planner { function, types, plan, indices, depths, writes_before, has_memory_operand };
        // Users are visited first, since whether an instruction folds depends on the roles of its users.
        for &(id, instruction) in in_order.iter().rev() {
            planner.plan.roles[id] = planner.role(id, instruction);
        }
        planner.plan
    }
}

impl<'p, 'a> Planner<'p, 'a> {
    fn role(&mut self, id: InstructionId, instruction: &Instruction<'a>) -> Role {
        if is_hint(instruction) {
            return Role::Dropped;
        }
        if is_static_alloca(instruction) {
            return Role::Frame;
        }
        let Some(result) = instruction.result else { return Role::Selected };
        if matches!(instruction.opcode, "icmp" | "fcmp")
            && !instruction.is_terminator()
            && self.is_only_a_condition(result)
        {
            return Role::Folded;
        }
        let Some((computation, _)) =
            self.function.computation(instruction, self.types).filter(|(computation, _)| computation.scalar)
        else {
            return Role::Selected;
        };
        let from_pointer = self.types.is_pointer(instruction.operands[0].ty);
        match &computation.operation {
            Operation::Address { strides, .. }
                if strides.iter().all(|&stride| is_scale(stride))
                    && computation.inputs.iter().all(|input| input.bits == computation.bits) =>
            {
                self.indices[id] = strides.len();
                if self.folds_into_addresses(id, result) { Role::Folded } else { Role::Selected }
            }
            Operation::Reinterpret if from_pointer && self.folds_into_addresses(id, result) => Role::Folded,
            Operation::Binary(BinaryOp::Shl) if self.folds_into_lea(id, result, &computation) => Role::Folded,
            Operation::Load if computation.bits <= 64 => self.load_role(id, result),
            _ if self.is_alias(instruction, result, &computation) => Role::Alias,
            _ => Role::Selected,
        }
    }

    fn only_user(&self, result: LocalId) -> Option<(InstructionId, &'p Instruction<'a>)> {
        let [user] = self.plan.users[result][..] else { return None };
        Some((user, &self.function.instructions[user]))
    }

    /// Whether `result` is the operand at `index` of `user`, and no other.
    fn is_only_operand(user: &Instruction, index: usize, result: LocalId) -> bool {
        let mut operands = user.operands.iter().enumerate();
        operands.all(|(position, operand)| (operand.value == Value::Local(result)) == (position == index))
    }

    /// Whether `result` is used only as the condition of branches and selects.
    fn is_only_a_condition(&self, result: LocalId) -> bool {
        self.plan.users[result].iter().map(|&user| &self.function.instructions[user]).all(|user| {
            (user.opcode == "br" || matches!(user.kind, Kind::Select)) && Self::is_only_operand(user, 0, result)
        })
    }

    /// Whether every user can take this address into its own addressing mode.
    fn folds_into_addresses(&mut self, id: InstructionId, result: LocalId) -> bool {
        let users = &self.plan.users[result];
        let mut most_indices = 0;
        for &user in users {
            let Some(indices) = self.indices_if_folded(id, result, user) else { return false };
            most_indices = most_indices.max(indices);
        }
        // An addressing mode has room for one index register.
        let total = most_indices + self.indices[id];
        if total > 1 {
            return false;
        }
        let folded_users = users.iter().filter(|&&user| self.plan.roles[user] == Role::Folded);
        self.depths[id] = 1 + folded_users.map(|&user| self.depths[user]).max().unwrap_or(0);
        if self.depths[id] > DEEPEST_FOLD {
            return false;
        }
        self.indices[id] = total;
        true
    }

    /// How many index registers `user_id` already needs, if it can take the address that `id` computes into its own.
    fn indices_if_folded(&self, id: InstructionId, result: LocalId, user_id: InstructionId) -> Option<usize> {
        let user = &self.function.instructions[user_id];
        let is_folded = self.plan.roles[user_id] == Role::Folded;
        let ends_cut_chain = self.depths[user_id] > DEEPEST_FOLD;
        let is_only_user_nearby =
            self.plan.users[result].len() == 1 && user.block == self.function.instructions[id].block;
        let (address_operand, own_indices) = match user.kind {
            Kind::Load { .. } => (0, 0),
            Kind::Store { .. } => (1, 0),
            Kind::Cast(..) if is_folded => (0, 0),
            Kind::Gep(_) if is_folded || ends_cut_chain || is_only_user_nearby => {
                (0, user.operands[1..].iter().filter(|index| index.value.local().is_some()).count())
            }
            _ => return None,
        };
        if !Self::is_only_operand(user, address_operand, result) {
            return None;
        }
        Some(self.indices[user_id].max(own_indices))
    }

    /// An instruction has at most one memory operand. This takes that of `user`, and returns whether it was free.
    fn claim_memory_operand(&mut self, user: InstructionId) -> bool {
        let was_free = !self.has_memory_operand[user];
        self.has_memory_operand[user] = true;
        was_free
    }

    /// `(a << 2) + b` is one `lea`.
    fn folds_into_lea(&mut self, id: InstructionId, result: LocalId, shift: &Computation) -> bool {
        let Some((sum, user)) = self.only_user(result) else { return false };
        let fits = matches!(shift.inputs[1].constant, Some(1..=3))
            && shift.bits <= 64
            && matches!(user.kind, Kind::Binary(BinaryOp::Add, _))
            && user.block == self.function.instructions[id].block;
        fits && self.claim_memory_operand(sum)
    }

    fn load_role(&mut self, id: InstructionId, result: LocalId) -> Role {
        use BinaryOp::{Add, And, Mul, Or, Sub, Xor};
        let Some((user_id, user)) = self.only_user(result) else { return Role::Selected };
        let Some((computation, _)) = self.function.computation(user, self.types) else { return Role::Selected };
        let can_read_memory = match computation.operation {
            Operation::Resize { .. } if (computation.inputs[0].bits + 1..=64).contains(&computation.bits) => {
                self.plan.roles[user_id] = Role::Fused;
                return Role::ExtendedBy(user_id);
            }
            Operation::Binary(Add | Sub | Mul | And | Or | Xor) => computation.inputs[1].constant.is_none(),
            Operation::Compare(_) => true,
            _ => false,
        };
        // A folded comparison is computed where its own user is.
        let reader = match (self.plan.roles[user_id], user.result) {
            (Role::Folded, Some(flag)) => self.only_user(flag).map(|(reader, _)| reader),
            _ => Some(user_id),
        };
        let sees_same_memory = reader.is_some_and(|reader| {
            self.function.instructions[reader].block == self.function.instructions[id].block
                && self.writes_before[reader] == self.writes_before[id]
        });
        if can_read_memory && sees_same_memory && self.claim_memory_operand(user_id) {
            return Role::Folded;
        }
        Role::Selected
    }

    fn is_alias(&self, instruction: &Instruction, result: LocalId, computation: &Computation) -> bool {
        let Some(source) = instruction.operands[0].value.local() else { return false };
        let [from, to] = [source, result].map(|local| RegisterClass::of(self.function.locals[local].ty, self.types));
        // A static alloca is an address in the frame, and has no register to share.
        if self.function.definition(Value::Local(source)).is_some_and(is_static_alloca) {
            return false;
        }
        match computation.operation {
            Operation::Reinterpret | Operation::Freeze => from == to,
            Operation::Resize { .. } => {
                let is_sub_register = matches!(computation.bits, 8 | 16 | 32 | 64) && to == RegisterClass::Integer;
                is_sub_register && from != RegisterClass::Vector && computation.bits < computation.inputs[0].bits
            }
            _ => false,
        }
    }
}
