//! Instruction selection for the simulator's own back end. It turns IR into instructions over virtual registers, in the
//! form that regalloc2 wants.
//!
//! Phis become block parameters. An edge that leaves a block with several successors is given a block
//! of its own, if it leads to a join or carries values, so that there is somewhere to put its copies.

use index_vec::{IndexVec, index_vec};
use regalloc2::{OperandConstraint, OperandKind, OperandPos};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::allocations::{physical, virtual_register};
use super::plan::{Plan, Role};
use super::target::{Arguments, R11, RAX, RCX, RDX, Register, RegisterClass, RegisterSet, return_register};
use super::{Action, Extension, MachineBlockId, Representation, Virtual, VirtualId, size};
use crate::flow::Cfg;
use crate::ir::{
    BinaryOp, BlockId, Function, Instruction, InstructionId, Item, Kind, LocalId, NodeId, Operand, RecordId, Types,
    Value,
};

/// An instruction reads this many registers at most. Further operands may stay in memory.
const MAX_REGISTER_USES: usize = 6;
/// Copies and fills up to this many bytes are written out, and longer ones call the library.
const LONGEST_INLINE_COPY: i128 = 128;

/// The registers of one value: none, one or a pair.
type Registers = SmallVec<[VirtualId; 2]>;

fn registers_from(first: VirtualId, class: RegisterClass) -> Registers {
    (0..class.registers()).map(|part| first + part).collect()
}

/// A function after instruction selection, before registers are allocated.
pub struct Selected<'a> {
    pub instructions: Vec<Unallocated<'a>>,
    pub blocks: IndexVec<MachineBlockId, SelectedBlock>,
    pub cfg: Cfg<MachineBlockId>,
    pub virtuals: IndexVec<VirtualId, Virtual>,
    pub representations: IndexVec<LocalId, Representation>,
    pub alloca_bytes: u64,
    /// The stand-ins that `isolate` adds are the last entries of `virtuals`. For each, this has the register that it
    /// stands in for, and whether the instruction reads or defines it.
    pub stand_ins: Vec<(VirtualId, OperandKind)>,
}

impl Selected<'_> {
    pub fn standing_for(&self, id: VirtualId) -> Option<(VirtualId, OperandKind)> {
        let first_stand_in = self.virtuals.len() - self.stand_ins.len();
        Some(self.stand_ins[id.index().checked_sub(first_stand_in)?])
    }
}

#[derive(Default)]
pub struct SelectedBlock {
    pub instructions: std::ops::Range<usize>,
    pub source: Option<BlockId>,
    pub parameters: Vec<regalloc2::VReg>,
    /// The values for the parameters of its only successor.
    pub arguments: Vec<regalloc2::VReg>,
    pub is_cold: bool,
}

/// A machine instruction whose operands are still virtual registers.
pub struct Unallocated<'a> {
    pub action: Action<'a>,
    pub operands: SmallVec<[regalloc2::Operand; 3]>,
    pub clobbers: RegisterSet,
    pub is_call: bool,
    /// Whether it is a return or a tail call, and so needs an epilogue before it.
    pub exits_function: bool,
    pub size: u32,
    pub location: Option<NodeId>,
    pub extension: Option<Extension>,
    pub records_after: SmallVec<[RecordId; 2]>,
}

impl<'a> Unallocated<'a> {
    pub fn new(action: Action<'a>, location: Option<NodeId>) -> Self {
        Self {
            action,
            operands: SmallVec::new(),
            clobbers: RegisterSet::default(),
            is_call: false,
            exits_function: false,
            size: 0,
            location,
            extension: None,
            records_after: SmallVec::new(),
        }
    }
}

struct Selector<'s, 'a> {
    function: &'s Function<'a>,
    types: &'s Types<'a>,
    plan: &'s Plan,
    instructions: Vec<Unallocated<'a>>,
    virtuals: IndexVec<VirtualId, Virtual>,
    representations: IndexVec<LocalId, Representation>,
    /// The IR block being selected.
    block: BlockId,
}

pub fn select<'a>(function: &Function<'a>, types: &Types<'a>, cfg: &Cfg<BlockId>, plan: &Plan) -> Selected<'a> {
    let representations = index_vec![Representation::Folded; function.locals.len()];
    let mut selector = Selector {
        function,
        types,
        plan,
        instructions: Vec::new(),
        virtuals: IndexVec::new(),
        representations,
        block: BlockId::ENTRY,
    };
    let alloca_bytes = selector.choose_representations(cfg);
    let incoming = selector.phi_operands(cfg);
    let needs_block = |from: BlockId, to: BlockId| {
        cfg.successors[from].len() > 1 && (cfg.predecessors[to].len() > 1 || selector.phis(to).next().is_some())
    };
    // The machine blocks in order. `(from, None)` is an IR block, and `(from, Some(to))` splits an edge.
    let mut layout = Vec::new();
    for from in function.blocks.indices().filter(|&block| cfg.is_reachable(block)) {
        layout.push((from, None));
        layout.extend(cfg.successors[from].iter().filter(|&&to| needs_block(from, to)).map(|&to| (from, Some(to))));
    }
    let numbers: FxHashMap<_, _> = layout.iter().copied().zip((0..).map(MachineBlockId::new)).collect();
    let (mut blocks, mut successors) = (IndexVec::new(), IndexVec::new());
    for &(from, edge) in &layout {
        let targets = edge.as_ref().map_or(&cfg.successors[from][..], std::slice::from_ref);
        let through = |&to: &BlockId| match numbers.get(&(from, Some(to))) {
            Some(&edge_block) if edge.is_none() => edge_block,
            _ => numbers[&(to, None)],
        };
        successors.push(targets.iter().map(through).collect());
        blocks.push(selector.block(from, edge.is_some(), targets, &incoming));
    }
    let Selector { instructions, virtuals, representations, .. } = selector;
    Selected {
        instructions,
        blocks,
        cfg: Cfg::new(successors),
        virtuals,
        representations,
        alloca_bytes,
        stand_ins: Vec::new(),
    }
}

impl<'s, 'a> Selector<'s, 'a> {
    fn class(&self, local: LocalId) -> RegisterClass {
        RegisterClass::of(self.function.locals[local].ty, self.types)
    }

    fn new_virtual(&mut self, class: RegisterClass, local: Option<LocalId>, exported: bool) -> VirtualId {
        let block = self.block;
        self.virtuals.extend((0..class.registers()).map(|part| Virtual { class, local, part, block, exported }));
        self.virtuals.next_idx() - class.registers()
    }

    /// Gives each IR value a virtual register, a place in the frame or neither. Returns the size of the allocas.
    fn choose_representations(&mut self, cfg: &Cfg<BlockId>) -> u64 {
        let (function, mut frame) = (self.function, 0u64);
        for parameter in function.parameter_ids() {
            self.representations[parameter] =
                Representation::Virtual(self.new_virtual(self.class(parameter), Some(parameter), true));
        }
        for (id, instruction) in cfg.order.iter().flat_map(|&block| function.instructions_in(block)) {
            let Some(result) = instruction.result else { continue };
            self.block = instruction.block;
            self.representations[result] = match (self.plan.roles[id], &instruction.kind) {
                (Role::Frame, &Kind::Alloca(ty)) => {
                    let count = instruction.operands.first().and_then(|count| self.types.integer(count)).unwrap_or(1);
                    let (stride, alignment) =
                        self.types.layout_of(ty).map_or((0, 1), |layout| (layout.stride, layout.alignment));
                    let offset = frame.next_multiple_of(alignment);
                    // The cap keeps the offsets from overflowing. No real frame comes near it.
                    frame = offset + stride.saturating_mul(count as u64).min(1 << 30);
                    Representation::Frame(offset)
                }
                (Role::Alias, _) => {
                    instruction.locals().next().map_or(Representation::Folded, |source| self.representations[source])
                }
                (Role::Selected | Role::Fused, kind) => Representation::Virtual(self.new_virtual(
                    self.class(result),
                    Some(result),
                    matches!(kind, Kind::Phi),
                )),
                _ => Representation::Folded,
            };
        }
        frame.next_multiple_of(16)
    }

    fn phis(&self, block: BlockId) -> impl Iterator<Item = (LocalId, &'s Instruction<'a>)> + use<'s, 'a> {
        let phis = self.function.instructions_in(block).take_while(|(_, phi)| matches!(phi.kind, Kind::Phi));
        phis.filter_map(|(_, phi)| Some((phi.result?, phi)))
    }

    /// What each phi takes from each predecessor.
    fn phi_operands(&self, cfg: &Cfg<BlockId>) -> FxHashMap<(LocalId, BlockId), Operand<'a>> {
        let mut operands = FxHashMap::default();
        for (result, phi) in cfg.order.iter().flat_map(|&block| self.phis(block)) {
            for (&(from, _), &operand) in phi.labels.iter().zip(&phi.operands) {
                operands.insert((result, from), operand);
            }
        }
        operands
    }

    /// The registers that carry a local, if any do.
    fn registers(&self, local: LocalId) -> Registers {
        match self.representations[local] {
            Representation::Virtual(first) => registers_from(first, self.class(local)),
            _ => Registers::new(),
        }
    }

    fn vreg(&self, id: VirtualId) -> regalloc2::VReg {
        virtual_register(id, self.virtuals[id].class)
    }

    fn read(&mut self, id: VirtualId, constraint: OperandConstraint) -> regalloc2::Operand {
        self.virtuals[id].exported |= self.virtuals[id].block != self.block;
        regalloc2::Operand::new(self.vreg(id), constraint, OperandKind::Use, OperandPos::Early)
    }

    fn write(&self, id: VirtualId, constraint: OperandConstraint) -> regalloc2::Operand {
        regalloc2::Operand::new(self.vreg(id), constraint, OperandKind::Def, OperandPos::Late)
    }

    fn block(
        &mut self,
        source: BlockId,
        is_edge: bool,
        targets: &[BlockId],
        incoming: &FxHashMap<(LocalId, BlockId), Operand<'a>>,
    ) -> SelectedBlock {
        self.block = source;
        let (start, mut block) = (self.instructions.len(), SelectedBlock::default());
        if start == 0 {
            self.enter();
        } else {
            self.instructions.push(Unallocated::new(Action::Begin, None));
        }
        let mut location = None;
        if !is_edge {
            block.source = Some(source);
            block.parameters =
                self.phis(source).flat_map(|(phi, _)| self.registers(phi)).map(|id| self.vreg(id)).collect();
            for &item in &self.function.blocks[source].items {
                match item {
                    Item::Record(id) => {
                        let previous = self.instructions.last_mut().expect("a block opens with `Enter` or `Begin`");
                        previous.records_after.push(id);
                    }
                    Item::Instruction(id) if self.function.instructions[id].deleted => {}
                    Item::Instruction(id) => {
                        let instruction = &self.function.instructions[id];
                        block.is_cold |= matches!(instruction.opcode, "unreachable" | "landingpad" | "resume");
                        location = instruction.debug_location;
                        self.instruction(id, instruction);
                    }
                }
            }
        }
        if let [target] = *targets {
            for (phi, _) in self.phis(target) {
                let (class, undefined) = (self.class(phi), Operand::new(self.function.locals[phi].ty, Value::POISON));
                let operand = incoming.get(&(phi, source));
                let operand =
                    operand.filter(|operand| operand.value.local().is_none_or(|local| self.class(local) == class));
                for id in self.in_registers(operand.unwrap_or(&undefined), class, None) {
                    block.arguments.push(self.read(id, OperandConstraint::Any).vreg());
                }
            }
        }
        if !targets.is_empty() {
            self.instructions.push(Unallocated::new(Action::Branch, location));
        }
        SelectedBlock { instructions: start..self.instructions.len(), ..block }
    }

    fn enter(&mut self) {
        let (mut enter, mut arguments) = (Unallocated::new(Action::Enter, None), Arguments::default());
        for id in self.function.parameter_ids().flat_map(|parameter| self.registers(parameter)) {
            let register = arguments.next(self.virtuals[id].class);
            enter.operands.push(self.write(id, register.map_or(OperandConstraint::Stack, fixed)));
        }
        self.instructions.push(enter);
    }

    /// The operand's registers. If it has none, this adds an instruction that puts it in new ones.
    fn in_registers(&mut self, operand: &Operand<'a>, class: RegisterClass, location: Option<NodeId>) -> Registers {
        let own = operand.value.local().map_or(Registers::new(), |local| self.registers(local));
        if !own.is_empty() {
            return own;
        }
        let registers = registers_from(self.new_virtual(class, None, false), class);
        let mut materialize = Unallocated::new(Action::Materialize(*operand), location);
        materialize.operands.extend(registers.iter().map(|&id| self.write(id, OperandConstraint::Reg)));
        materialize.size = size::materialize(operand, self.types);
        self.instructions.push(materialize);
        registers
    }

    fn instruction(&mut self, id: InstructionId, instruction: &'s Instruction<'a>) {
        let selected = match (self.plan.roles[id], &instruction.kind) {
            (Role::ExtendedBy(root_id), _) => {
                let root = &self.function.instructions[root_id];
                let extension = Extension { location: root.debug_location, hoisted: root.block != instruction.block };
                let fused = self.computation(root_id, root);
                Unallocated { location: instruction.debug_location, extension: Some(extension), ..fused }
            }
            (Role::Selected, Kind::Phi) => return,
            (Role::Selected, _) if instruction.opcode == "br" && instruction.operands.is_empty() => return,
            (Role::Selected, Kind::Call(_)) if self.calls_out(instruction) => self.call(id, instruction),
            (Role::Selected, _) if instruction.opcode == "ret" => self.ret(id, instruction),
            (Role::Selected, _) => self.computation(id, instruction),
            _ => return,
        };
        self.instructions.push(selected);
    }

    /// Whether it is a real call, and not inline assembly or an intrinsic that expands in place.
    fn calls_out(&self, call: &Instruction) -> bool {
        if call.calls("llvm.mem") {
            let length = call.operands.get(3).and_then(|length| self.types.integer(length));
            return length.is_none_or(|length| length > LONGEST_INLINE_COPY);
        }
        let library =
            ["llvm.pow", "llvm.exp.", "llvm.exp2", "llvm.log", "llvm.sin", "llvm.cos", "llvm.floor", "llvm.ceil"];
        let is_assembly = matches!(call.operands[0].value, Value::Constant(text) if text.starts_with("asm"));
        !is_assembly && (!call.calls("llvm.") || library.iter().any(|name| call.calls(name)))
    }

    fn call(&mut self, id: InstructionId, call: &Instruction<'a>) -> Unallocated<'a> {
        let location = call.debug_location;
        let size = if call.operands[0].value.local().is_some() { size::BASIC } else { size::CALL };
        let mut selected = Unallocated { is_call: true, size, ..Unallocated::new(Action::Compute(id), location) };
        let (mut arguments, mut uses_stack) = (Arguments::default(), false);
        // The last argument of a memory intrinsic only says whether it is volatile.
        let passed = if call.calls("llvm.mem") { 3 } else { usize::MAX };
        for argument in call.operands[1..].iter().take(passed) {
            let class =
                argument.value.local().map_or(RegisterClass::of(argument.ty, self.types), |local| self.class(local));
            for register in self.in_registers(argument, class, location) {
                let place = arguments.next(class);
                if place.is_none() {
                    uses_stack = true;
                    selected.size += size::PUSH;
                }
                selected.operands.push(self.read(register, place.map_or(OperandConstraint::Any, fixed)));
            }
        }
        selected.exits_function = !uses_stack && self.is_tail_call(id, call);
        for callee in call.operands[0].value.local().map_or(Registers::new(), |callee| self.registers(callee)) {
            // A tail call's epilogue restores the callee-saved registers before the jump, so the target goes in r11.
            selected.exits_function &= self.virtuals[callee].class == RegisterClass::Integer;
            let constraint = if selected.exits_function { fixed(R11) } else { OperandConstraint::Any };
            selected.operands.push(self.read(callee, constraint));
        }
        for result in call.result.map_or(Registers::new(), |result| self.registers(result)) {
            let Virtual { class, part, .. } = self.virtuals[result];
            selected.operands.push(self.write(result, fixed(return_register(class, part))));
        }
        selected
    }

    fn is_tail_call(&self, id: InstructionId, call: &Instruction) -> bool {
        let is_marked_tail = matches!(&call.kind, Kind::Call(call) if call.tail);
        let mut backwards =
            self.function.instructions_in(call.block).rev().filter(|&(id, _)| self.plan.roles[id] != Role::Dropped);
        let (Some((_, terminator)), Some((before_terminator, _))) = (backwards.next(), backwards.next()) else {
            return false;
        };
        let is_result = |operand: &Operand| call.result.is_some() && operand.value.local() == call.result;
        is_marked_tail
            && before_terminator == id
            && terminator.opcode == "ret"
            && terminator.operands.iter().all(is_result)
    }

    fn ret(&mut self, id: InstructionId, ret: &Instruction<'a>) -> Unallocated<'a> {
        let mut selected = Unallocated::new(Action::Compute(id), ret.debug_location);
        if self.instructions.last().is_some_and(|tail_call| tail_call.exits_function) {
            return selected;
        }
        for value in &ret.operands {
            let class = value.value.local().map_or(RegisterClass::of(value.ty, self.types), |local| self.class(local));
            for (part, register) in self.in_registers(value, class, ret.debug_location).into_iter().enumerate() {
                selected.operands.push(self.read(register, fixed(return_register(class, part))));
            }
        }
        Unallocated { exits_function: true, size: size::own(ret, self.function, self.types, false), ..selected }
    }

    /// The registers that an instruction reads, through all that is folded into it, and its size.
    fn inputs(&self, root: &'s Instruction<'a>) -> (SmallVec<[VirtualId; 4]>, u32) {
        let (mut inputs, mut bytes) = (SmallVec::new(), size::own(root, self.function, self.types, false));
        let (mut pending, mut parts) = (SmallVec::<[_; 4]>::from_slice(&[root]), SmallVec::<[_; 4]>::new());
        while let Some(instruction) = pending.pop() {
            parts.push(instruction);
            let has_immediates =
                !matches!(instruction.kind, Kind::Gep(_) | Kind::Call(_)) && instruction.labels.is_empty();
            for (index, operand) in instruction.operands.iter().enumerate() {
                match operand.value.local().map(|local| (local, self.representations[local])) {
                    None if has_immediates || index == 0 => bytes += size::constant(operand, self.types),
                    None => {}
                    Some((local, Representation::Virtual(_))) => inputs.extend(self.registers(local)),
                    Some((_, Representation::Frame(_))) => bytes += size::STACK_ACCESS - size::BASIC,
                    Some((_, Representation::Folded)) => {
                        let folded = self.function.definition(operand.value);
                        bytes += folded.map_or(0, |folded| size::own(folded, self.function, self.types, true));
                        pending.extend(folded);
                    }
                }
            }
        }
        (inputs, bytes + size::displacement(&parts, self.function, self.types))
    }

    fn computation(&mut self, id: InstructionId, root: &'s Instruction<'a>) -> Unallocated<'a> {
        let (mut inputs, size) = self.inputs(root);
        let mut selected = Unallocated { size, ..Unallocated::new(Action::Compute(id), root.debug_location) };
        let results = root.result.map_or(Registers::new(), |result| self.registers(result));
        let overwritten = match results[..] {
            [result] => {
                self.overwritten_input(root).filter(|&input| self.virtuals[input].class == self.virtuals[result].class)
            }
            _ => None,
        };
        // The overwritten input has to be the first operand.
        inputs.sort_unstable_by_key(|&input| (Some(input) != overwritten, input));
        inputs.dedup();
        for (index, &input) in inputs.iter().enumerate() {
            let constraint = if index < MAX_REGISTER_USES { OperandConstraint::Reg } else { OperandConstraint::Any };
            selected.operands.push(self.read(input, constraint));
        }
        let mut result = if overwritten.is_some() { OperandConstraint::Reuse(0) } else { OperandConstraint::Reg };
        let all_integers =
            inputs.iter().chain(results.first()).all(|&id| self.virtuals[id].class == RegisterClass::Integer);
        // Shifts and divisions of two integer registers need particular registers.
        if all_integers
            && overwritten.is_some()
            && let Kind::Binary(op, _) = &root.kind
            && let [left, right] = inputs[..]
        {
            match op {
                BinaryOp::Shl | BinaryOp::LShr | BinaryOp::AShr => selected.operands[1] = self.read(right, fixed(RCX)),
                BinaryOp::SDiv | BinaryOp::UDiv | BinaryOp::SRem | BinaryOp::URem => {
                    let (kept, lost) =
                        if matches!(op, BinaryOp::SDiv | BinaryOp::UDiv) { (RAX, RDX) } else { (RDX, RAX) };
                    selected.operands[0] = self.read(left, fixed(RAX));
                    selected.operands[1] = regalloc2::Operand::reg_use_at_end(self.vreg(right));
                    selected.clobbers = [lost].into_iter().collect();
                    result = fixed(kept);
                }
                _ => {}
            }
        }
        selected.operands.extend(results.into_iter().map(|id| self.write(id, result)));
        selected
    }

    /// Most x86 arithmetic writes its result over one of its operands.
    fn overwritten_input(&self, root: &Instruction) -> Option<VirtualId> {
        use BinaryOp::{Add, And, Mul, Or, Xor};
        let in_register = |operand: &Operand| {
            let local = operand.value.local()?;
            let home_block =
                self.function.definition(operand.value).map_or(BlockId::ENTRY, |definition| definition.block);
            let dies_here = self.plan.users[local].len() == 1 && home_block == root.block;
            self.registers(local).first().map(|&register| (register, dies_here))
        };
        // `lea` adds without overwriting, so a sum reuses an operand's register only if that operand dies here.
        let (candidates, has_three_address_form) = match (&root.kind, root.opcode) {
            (Kind::Binary(Add, _), _) => (&root.operands[..], true),
            (Kind::Gep(_) | Kind::Cast(..), _) => (&root.operands[..1], true),
            (Kind::Binary(Mul | And | Or | Xor, _), _) | (_, "fadd" | "fmul") => (&root.operands[..], false),
            (Kind::Select, _) => (&root.operands[1..], false),
            (Kind::Binary(..), _) | (_, "fsub" | "fdiv" | "fneg") => (root.operands.get(..1)?, false),
            _ => return None,
        };
        let mut registers = candidates.iter().filter_map(in_register);
        let dying = registers.clone().find(|&(_, dies_here)| dies_here);
        let (register, _) = if has_three_address_form { dying } else { dying.or(registers.next()) }?;
        Some(register)
    }
}

fn fixed(register: Register) -> OperandConstraint {
    OperandConstraint::FixedReg(physical(register))
}
