//! The last phase of the simulator's own back end. It merges the register allocator's copies into the code, adds the
//! prologue and epilogues, and gives out addresses.

use index_vec::{IndexVec, index_vec};
use regalloc2::{Allocation, Edit, Inst, OperandKind, Output, ProgPoint};
use smallvec::SmallVec;

use super::allocations::{Allocations, id_of, place};
use super::select::{Selected, Unallocated};
use super::target::{CALLEE_SAVED, RegisterSet};
use super::{Action, MachineBlock, MachineBlockId, MachineCode, Order, Step, StepId, size};
use crate::flow::Cfg;

/// A jump's one-byte displacement reaches this far.
const SHORT_REACH: u32 = 127;

/// A step with no operands or address yet. `point` is the index of the allocator's instruction that it is, or follows.
pub(super) fn step(action: Action, size: u32, point: usize) -> Step {
    Step {
        action,
        address: 0,
        size,
        uses: SmallVec::new(),
        definitions: SmallVec::new(),
        clobbers: RegisterSet::default(),
        is_call: false,
        location: None,
        extension: None,
        point,
    }
}

/// A copy between two places, or `None` if the allocator has made them the same.
fn copy<'a>(from: Allocation, to: Allocation, point: usize) -> Option<Step<'a>> {
    let (from, to) = (place(from), place(to));
    if from == to {
        return None;
    }
    let is_between_registers = from.register().is_some() && to.register().is_some();
    let bytes = if is_between_registers { size::BASIC } else { size::STACK_ACCESS };
    Some(step(Action::Copy { from, to }, bytes, point))
}

fn allocated<'a>(selected: &Selected<'a>, point: usize, output: &Output) -> Option<Step<'a>> {
    let (instruction, allocations) = (&selected.instructions[point], output.inst_allocs(Inst::new(point)));
    if let (Action::Copy { .. }, &[from, to]) = (instruction.action, allocations) {
        return copy(from, to, point).map(|copy| Step { location: instruction.location, ..copy });
    }
    let Unallocated { action, size, clobbers, is_call, location, extension, .. } = *instruction;
    let mut allocated = Step { clobbers, is_call, location, extension, ..step(action, size, point) };
    for (operand, &allocation) in instruction.operands.iter().zip(allocations) {
        let id = id_of(operand.vreg());
        let pair = (selected.standing_for(id).map_or(id, |(value, _)| value), place(allocation));
        match operand.kind() {
            OperandKind::Use => allocated.uses.push(pair),
            OperandKind::Def => allocated.definitions.push(pair),
        }
    }
    Some(allocated)
}

pub fn assemble<'a>(selected: Selected<'a>, mut output: Output, order: Order) -> MachineCode<'a> {
    let allocations = Allocations(std::mem::take(&mut output.debug_locations));
    let written = output.allocs.iter().copied().chain(output.edits.iter().map(|&(_, Edit::Move { to, .. })| to));
    let saved: RegisterSet =
        written.filter_map(|to| place(to).register()).filter(|&to| CALLEE_SAVED.contains(to)).collect();
    let has_frame = selected.alloca_bytes > 0 || output.num_spillslots > 0;

    let (mut steps, mut blocks) = (IndexVec::new(), IndexVec::new());
    let mut edits = output.edits.iter().peekable();
    // Adds the allocator's copies up to this point.
    let mut copies = |until: ProgPoint, steps: &mut IndexVec<StepId, Step<'a>>| {
        while let Some(&(_, Edit::Move { from, to })) = edits.next_if(|(point, _)| *point <= until) {
            steps.extend(copy(from, to, until.inst().index()));
        }
    };
    for block in &selected.blocks {
        let start = steps.next_idx();
        for point in block.instructions.clone() {
            let instruction = &selected.instructions[point];
            copies(ProgPoint::before(Inst::new(point)), &mut steps);
            if instruction.exits_function {
                let location = instruction.location;
                if has_frame {
                    steps.push(Step { location, ..step(Action::Frame("add rsp"), size::ADJUST_STACK, point) });
                }
                for register in saved.iter() {
                    let clobbers = [register].into_iter().collect();
                    steps.push(Step { location, clobbers, ..step(Action::Frame("pop"), size::PUSH, point) });
                }
            }
            steps.extend(allocated(&selected, point, &output));
            if let (Action::Begin, Some(begin)) = (instruction.action, steps.last_mut()) {
                let phis = block.parameters.iter().copied().map(id_of);
                begin.uses.extend(phis.filter_map(|phi| Some((phi, allocations.after(phi, point)?))));
            }
            copies(ProgPoint::after(Inst::new(point)), &mut steps);
            steps.extend(instruction.records_after.iter().map(|&record| step(Action::Record(record), 0, point)));
            if let Action::Enter = instruction.action {
                steps.extend(saved.iter().map(|_| step(Action::Frame("push"), size::PUSH, point)));
                if has_frame {
                    steps.push(step(Action::Frame("sub rsp"), size::ADJUST_STACK, point));
                }
            }
        }
        blocks.push(MachineBlock { steps: start..steps.next_idx(), source: block.source });
    }
    size_branches(&mut steps, &blocks, &selected.cfg);
    let Selected { cfg, virtuals, representations, alloca_bytes: spill_area, .. } = selected;
    MachineCode { blocks, cfg, steps, virtuals, representations, spill_area, order, allocations }
}

fn assign_addresses(steps: &mut IndexVec<StepId, Step>) {
    let mut address = 0;
    for step in steps {
        step.address = address;
        address += step.size;
    }
}

/// A block jumps to each successor that it does not fall into. A block that splits an edge and got no
/// copies takes no space, and jumps to it go straight to its successor.
fn size_branches(
    steps: &mut IndexVec<StepId, Step>,
    blocks: &IndexVec<MachineBlockId, MachineBlock>,
    cfg: &Cfg<MachineBlockId>,
) {
    assign_addresses(steps);
    let start = |block: MachineBlockId| steps[blocks[block].steps.start].address;
    let is_absent = |block: MachineBlockId| {
        blocks[block].source.is_none() && start(block) == steps[blocks[block].steps.end - 1].address
    };
    let mut sizes: IndexVec<MachineBlockId, u32> = index_vec![0; blocks.len()];
    let mut next = None;
    for block in blocks.indices().rev().filter(|&block| !is_absent(block)) {
        let here = steps[blocks[block].steps.end - 1].address;
        let targets = cfg.successors[block].iter().map(|&to| if is_absent(to) { cfg.successors[to][0] } else { to });
        let jumps = targets.filter(|&to| Some(to) != next).take(2);
        sizes[block] = jumps
            .map(|to| if start(to).abs_diff(here) <= SHORT_REACH { size::SHORT_JUMP } else { size::LONG_JUMP })
            .sum();
        next = Some(block);
    }
    for (block, size) in blocks.iter().zip(sizes) {
        steps[block.steps.end - 1].size += size;
    }
    // A function that is only `unreachable` still gets an address of its own.
    if let Some(last) = steps.last_mut().filter(|last| last.end() == 0) {
        last.size = 1;
    }
    assign_addresses(steps);
}
