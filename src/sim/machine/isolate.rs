//! Adds copies so that a value which is live across a call is not tied to an argument or result register.
//!
//! LLVM copies each argument and result to or from its fixed register, so a value that outlives a call
//! stays in one callee-saved register or slot throughout. regalloc2 would instead split the value's
//! range at each fixed use, and shuffle it between registers. So such values get LLVM's copies, through
//! short-lived stand-ins that only the allocator sees. Other values keep their constraints, which has
//! the effect of LLVM's coalescing.

use index_vec::{IndexVec, index_vec};
use regalloc2::{Operand, OperandConstraint, OperandKind};

use super::allocations::id_of;
use super::select::{Selected, Unallocated};
use super::target::{Place, RSP};
use super::{Action, MachineBlockId, VirtualId};

/// A block, and an instruction's index.
type Position = (MachineBlockId, usize);

pub fn isolate_fixed_registers(selected: &mut Selected) {
    let crosses_call = crossing_calls(selected);
    let mut old = std::mem::take(&mut selected.instructions).into_iter();
    for block in &mut selected.blocks {
        let (start, new) = (selected.instructions.len(), &mut selected.instructions);
        for mut instruction in old.by_ref().take(block.instructions.len()) {
            let mut results = Vec::new();
            for operand in &mut instruction.operands {
                let value = operand.vreg();
                if !is_fixed(operand) || !crosses_call[id_of(value)] {
                    continue;
                }
                let stand_in = regalloc2::VReg::new(selected.virtuals.len(), operand.class());
                selected.virtuals.push(selected.virtuals[id_of(value)]);
                selected.stand_ins.push((id_of(value), operand.kind()));
                *operand = Operand::new(stand_in, operand.constraint(), operand.kind(), operand.pos());
                let fixed = |kind, position| Operand::new(stand_in, operand.constraint(), kind, position);
                match operand.kind() {
                    OperandKind::Use => {
                        let operands = [Operand::any_use(value), fixed(OperandKind::Def, regalloc2::OperandPos::Late)];
                        new.push(Unallocated { location: instruction.location, ..copy(operands) });
                    }
                    OperandKind::Def => {
                        let operands = [fixed(OperandKind::Use, regalloc2::OperandPos::Early), Operand::any_def(value)];
                        results.push(copy(operands));
                    }
                }
            }
            new.push(instruction);
            new.append(&mut results);
        }
        block.instructions = start..new.len();
    }
}

fn is_fixed(operand: &Operand) -> bool {
    matches!(operand.constraint(), OperandConstraint::FixedReg(_))
}

/// A copy instruction. Its source and target are placeholders until registers are allocated.
fn copy<'a>(operands: [Operand; 2]) -> Unallocated<'a> {
    let unknown = Place::Register(RSP);
    Unallocated {
        operands: operands.as_slice().into(),
        ..Unallocated::new(Action::Copy { from: unknown, to: unknown }, None)
    }
}

/// For each virtual register that has a fixed operand, whether it is live across a call.
fn crossing_calls(selected: &Selected) -> IndexVec<VirtualId, bool> {
    let count = selected.virtuals.len();
    let mut definitions: IndexVec<VirtualId, Position> = index_vec![(MachineBlockId::ENTRY, 0); count];
    let mut uses: IndexVec<VirtualId, Vec<Position>> = index_vec![Vec::new(); count];
    let mut has_fixed_operand: IndexVec<VirtualId, bool> = index_vec![false; count];
    let mut calls_before = vec![0];
    for (id, block) in selected.blocks.iter_enumerated() {
        for &phi in &block.parameters {
            definitions[id_of(phi)] = (id, block.instructions.start);
        }
        for &argument in &block.arguments {
            uses[id_of(argument)].push((id, block.instructions.end));
        }
        for index in block.instructions.clone() {
            calls_before.push(calls_before[index] + usize::from(selected.instructions[index].is_call));
            for operand in &selected.instructions[index].operands {
                has_fixed_operand[id_of(operand.vreg())] |= is_fixed(operand);
                match operand.kind() {
                    OperandKind::Def => definitions[id_of(operand.vreg())] = (id, index),
                    OperandKind::Use => uses[id_of(operand.vreg())].push((id, index)),
                }
            }
        }
    }
    // The last register whose walk entered each block. This serves as a set of visited blocks that needs no clearing.
    let mut last_visitor: IndexVec<MachineBlockId, _> = index_vec![None; selected.blocks.len()];
    // Walks back from each use to the definition.
    let crosses = |(register, mut pending): (VirtualId, Vec<Position>)| {
        if !has_fixed_operand[register] {
            return false;
        }
        let (home_block, definition) = definitions[register];
        while let Some((block, end)) = pending.pop() {
            let start = if block == home_block { definition + 1 } else { selected.blocks[block].instructions.start };
            if calls_before[end] > calls_before[start] {
                return true;
            }
            if block == home_block {
                continue;
            }
            for &from in &selected.cfg.predecessors[block] {
                if last_visitor[from] != Some(register) {
                    last_visitor[from] = Some(register);
                    pending.push((from, selected.blocks[from].instructions.end));
                }
            }
        }
        false
    };
    uses.into_iter_enumerated().map(crosses).collect()
}
