//! Where a function's computed jumps go.
//!
//! Nothing says how long a jump table is, so one is read for as long as its entries land on instructions of
//! the function. That can find too many targets, which only makes the analyses more cautious, but not too few.

use super::abi::Processor;
use super::instruction::TableLayout;
use super::{Flow, Instruction, InstructionId, Machine, aarch64};
use crate::model::Span;

/// The instructions before a jump in which its table is looked for first.
const WINDOW: usize = 10;
const MOST_ENTRIES: u64 = 1 << 16;

const X86_DISTANCES: TableLayout = TableLayout::Distances { base: None, size: 4, is_signed: true, shift: 0 };

pub struct ComputedJumps {
    /// Jumps that have the same targets.
    pub jumps: Vec<InstructionId>,
    pub targets: Vec<InstructionId>,
}

/// Leaves out the jumps for which no table is found, which include tail calls.
pub fn targets(machine: &Machine, instructions: &[Instruction]) -> Vec<ComputedJumps> {
    let jumps = (0..instructions.len()).filter(|&index| instructions[index].flow == Flow::Jump(None));
    if jumps.clone().next().is_none() {
        return Vec::new();
    }
    let is_data = |&address: &u64| !machine.text.is_code(address) && !machine.text.bytes_at(address).is_empty();
    let mut tables: Vec<u64> = instructions.iter().map(|it| it.reference).filter(is_data).collect();
    tables.sort_unstable();
    tables.dedup();
    let reader = Reader { machine, instructions, tables };

    let (mut found, mut far_from_table) = (Vec::new(), Vec::new());
    for jump in jumps {
        let before = instructions[..jump]
            .iter()
            .rev()
            .take(WINDOW)
            .take_while(|it| matches!(it.flow, Flow::Next | Flow::Filler));
        let window = &instructions[jump - before.count()..=jump];
        let distances = match machine.abi.processor {
            Processor::X86_64 => Some(X86_DISTANCES),
            Processor::Aarch64 => {
                let span = Span { start: window[0].address, end: instructions[jump].address };
                aarch64::table_layout(machine.bytes(span), span.start)
            }
        };
        let nearby = window.iter().rev().map(|it| it.reference).filter(is_data);
        match (nearby.map(|table| reader.read(table, distances)).find(|targets| !targets.is_empty()), distances) {
            (Some(targets), _) => found.push(ComputedJumps { jumps: vec![InstructionId::new(jump)], targets }),
            (None, Some(TableLayout::Distances { base: Some(_), .. })) => {
                found
                    .push(ComputedJumps { jumps: vec![InstructionId::new(jump)], targets: reader.read_all(distances) });
            }
            (None, _) => far_from_table.push(InstructionId::new(jump)),
        }
    }
    // A table's address that was hoisted out of a loop could be that of any table.
    if !far_from_table.is_empty() {
        found.push(ComputedJumps { jumps: far_from_table, targets: reader.read_all(Some(X86_DISTANCES)) });
    }
    found.retain(|it| !it.targets.is_empty());
    found
}

struct Reader<'a> {
    machine: &'a Machine,
    instructions: &'a [Instruction],
    /// Every address of data that the function forms, in order.
    tables: Vec<u64>,
}

impl Reader<'_> {
    fn read_all(&self, distances: Option<TableLayout>) -> Vec<InstructionId> {
        let mut targets: Vec<_> = self.tables.iter().flat_map(|&table| self.read(table, distances)).collect();
        targets.sort_unstable();
        targets.dedup();
        targets
    }

    fn read(&self, table: u64, distances: Option<TableLayout>) -> Vec<InstructionId> {
        let layouts = [TableLayout::Pointers].into_iter().chain(distances);
        layouts.map(|layout| self.read_as(table, layout)).find(|targets| !targets.is_empty()).unwrap_or_default()
    }

    fn read_as(&self, table: u64, layout: TableLayout) -> Vec<InstructionId> {
        let size = if let TableLayout::Distances { size: size @ 1..=8, .. } = layout { size } else { 8 };
        let end = self.tables.get(self.tables.partition_point(|&it| it <= table)).copied().unwrap_or(u64::MAX);
        let mut targets = Vec::new();
        for index in 0..((end - table) / size).min(MOST_ENTRIES) {
            let Some(target) = self.target(table, table + index * size, layout) else { break };
            let after = self.instructions.partition_point(|it| it.address <= target);
            match after.checked_sub(1).map(|index| (index, self.instructions[index].span())) {
                Some((index, span)) if span.start == target => targets.push(InstructionId::new(index)),
                // A case that cannot happen points just past the code.
                Some((_, span)) if span.end == target => {}
                _ => break,
            }
        }
        targets.sort_unstable();
        targets.dedup();
        targets
    }

    fn target(&self, table: u64, entry: u64, layout: TableLayout) -> Option<u64> {
        let TableLayout::Distances { base, size, is_signed, shift } = layout else {
            return self.machine.text.pointer_at(entry);
        };
        let bytes = self.machine.text.bytes_at(entry).get(..size as usize)?;
        let sign = if is_signed && bytes.last()? & 0x80 != 0 { u64::MAX } else { 0 };
        let distance = bytes.iter().rev().fold(sign, |sum, &byte| sum << 8 | u64::from(byte));
        Some(base.unwrap_or(table).wrapping_add(distance.wrapping_shl(shift.into())))
    }
}
