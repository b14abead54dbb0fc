//! Register allocation for the simulator's own back end, by regalloc2.

use index_vec::IndexVec;
use regalloc2::{
    Block, Inst, InstRange, MachineEnv, Operand, OperandConstraint, OperandKind, Output, PRegSet, RegAllocError,
    RegClass, VReg,
};

use super::allocations::{physical, virtual_register};
use super::select::Selected;
use super::target::{RAX, RCX, RDI, RDX, RSI, RSP, Register, XMM0};
use super::{Action, MachineBlockId, VirtualId};
use crate::flow::Neighbours;

pub fn allocate(selected: &Selected) -> Result<Output, RegAllocError> {
    // LLVM tries the registers with short encodings first, so dead values in them do not last long.
    let (preferred, others): (Vec<_>, Vec<_>) =
        Register::all().filter(|&register| register != RSP).partition(|register| {
            [RAX, RCX, RDX, RSI, RDI].contains(register) || (XMM0.0..XMM0.0 + 4).contains(&register.0)
        });
    let by_class = |registers: Vec<Register>| {
        let of_class =
            |class| registers.iter().copied().map(physical).filter(|register| register.class() == class).collect();
        [RegClass::Int, RegClass::Float, RegClass::Vector].map(of_class)
    };
    let machine = MachineEnv {
        preferred_regs_by_class: by_class(preferred),
        non_preferred_regs_by_class: by_class(others),
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    };
    let blocks = |lists: &IndexVec<_, Neighbours<MachineBlockId>>| {
        lists.iter().map(|list| list.iter().map(|id| Block::new(id.index())).collect()).collect()
    };
    // regalloc2 reports where a labelled register is. A stand-in is a short-lived register that `isolate.rs` adds
    // around a call. The stand-in of a call's result is where the value starts, so it gets the value's label. The
    // stand-in of an argument is only a copy, and gets none.
    let label_throughout = |(id, register): (VirtualId, &super::Virtual)| {
        let (label, kind) = selected.standing_for(id).unwrap_or((id, OperandKind::Def));
        let end = Inst::new(selected.instructions.len());
        if kind == OperandKind::Def {
            Some((virtual_register(id, register.class), Inst::new(0), end, label.raw()))
        } else {
            None
        }
    };
    let mut ends_function = vec![false; selected.instructions.len()];
    for (block, successors) in selected.blocks.iter().zip(&selected.cfg.successors) {
        ends_function[block.instructions.end - 1] = successors.is_empty();
    }
    let input = Input {
        selected,
        successors: blocks(&selected.cfg.successors),
        predecessors: blocks(&selected.cfg.predecessors),
        labels: selected.virtuals.iter_enumerated().filter_map(label_throughout).collect(),
        ends_function,
        call_clobbers: Register::all().filter(|register| register.is_clobbered_by_calls()).map(physical).collect(),
    };
    regalloc2::run(&input, &machine, &regalloc2::RegallocOptions::default())
}

struct Input<'i, 'a> {
    selected: &'i Selected<'a>,
    successors: Vec<Vec<Block>>,
    predecessors: Vec<Vec<Block>>,
    labels: Vec<(VReg, Inst, Inst, u32)>,
    ends_function: Vec<bool>,
    call_clobbers: PRegSet,
}

impl regalloc2::Function for Input<'_, '_> {
    fn num_insts(&self) -> usize {
        self.selected.instructions.len()
    }

    fn num_blocks(&self) -> usize {
        self.selected.blocks.len()
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, block: Block) -> InstRange {
        let range = &self.selected.blocks[block.index()].instructions;
        InstRange::new(Inst::new(range.start), Inst::new(range.end))
    }

    fn block_succs(&self, block: Block) -> &[Block] {
        &self.successors[block.index()]
    }

    fn block_preds(&self, block: Block) -> &[Block] {
        &self.predecessors[block.index()]
    }

    fn block_params(&self, block: Block) -> &[VReg] {
        &self.selected.blocks[block.index()].parameters
    }

    fn is_ret(&self, instruction: Inst) -> bool {
        self.ends_function[instruction.index()]
    }

    fn is_branch(&self, instruction: Inst) -> bool {
        matches!(self.selected.instructions[instruction.index()].action, Action::Branch)
    }

    fn branch_blockparams(&self, block: Block, _: Inst, _: usize) -> &[VReg] {
        &self.selected.blocks[block.index()].arguments
    }

    fn inst_operands(&self, instruction: Inst) -> &[Operand] {
        &self.selected.instructions[instruction.index()].operands
    }

    fn inst_clobbers(&self, instruction: Inst) -> PRegSet {
        let instruction = &self.selected.instructions[instruction.index()];
        if !instruction.is_call {
            return instruction.clobbers.iter().map(physical).collect();
        }
        let mut clobbers = self.call_clobbers;
        for operand in &instruction.operands {
            if let (OperandKind::Def, OperandConstraint::FixedReg(result)) = (operand.kind(), operand.constraint()) {
                clobbers.remove(result);
            }
        }
        clobbers
    }

    fn num_vregs(&self) -> usize {
        self.selected.virtuals.len()
    }

    fn debug_value_labels(&self) -> &[(VReg, Inst, Inst, u32)] {
        &self.labels
    }

    fn spillslot_size(&self, class: RegClass) -> usize {
        if class == RegClass::Int { 1 } else { 2 }
    }

    fn is_block_cold(&self, block: Block) -> bool {
        self.selected.blocks[block.index()].is_cold
    }
}
