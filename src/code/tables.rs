//! Where a function's computed jumps go.
//!
//! Nothing says how long a jump table is, so one is read for as long as its entries land on instructions of
//! the function. That can find too many targets, which only makes the analyses more cautious, but not too few.

use super::abi::InstructionSet;
use super::instruction::TableLayout;
use super::{Flow, Instruction, InstructionId, Machine, aarch64};
use crate::model::Span;

/// How many instructions before a jump are searched for the address of its table.
const WINDOW: usize = 10;
const MAX_ENTRIES: u64 = 1 << 16;

const X86_DISTANCES: TableLayout = TableLayout::Distances { base: None, size: 4, is_signed: true, shift: 0 };

/// Indirect jumps that have the same possible targets.
pub struct ComputedJumps {
    pub jumps: Vec<InstructionId>,
    pub targets: Vec<InstructionId>,
}

/// The targets of the function's indirect jumps. A jump for which no table is found, such as a tail call, is left
/// out.
pub fn targets(machine: &Machine, instructions: &[Instruction]) -> Vec<ComputedJumps> {
    let jumps: Vec<usize> =
        (0..instructions.len()).filter(|&index| instructions[index].flow == Flow::Jump(None)).collect();
    if jumps.is_empty() {
        return Vec::new();
    }
    let is_data = |&address: &u64| !machine.text.is_code(address) && !machine.text.bytes_at(address).is_empty();
    let mut tables: Vec<u64> = instructions.iter().map(|it| it.reference).filter(is_data).collect();
    tables.sort_unstable();
    tables.dedup();
    let reader = Reader { machine, instructions, tables };

    let (mut found, mut far_from_table) = (Vec::new(), Vec::new());
    for jump in jumps {
        // The window is the straight-line code that leads to the jump.
        let is_straight = |instruction: &&Instruction| matches!(instruction.flow, Flow::Next | Flow::Nop);
        let length = instructions[..jump].iter().rev().take(WINDOW).take_while(is_straight).count();
        let window = &instructions[jump - length..=jump];
        let distances = match machine.abi.processor {
            InstructionSet::X86_64 => Some(X86_DISTANCES),
            InstructionSet::Aarch64 => {
                let span = Span { start: window[0].address, end: instructions[jump].address };
                aarch64::table_layout(machine.bytes(span), span.start)
            }
        };
        let nearby_tables = window.iter().rev().map(|it| it.reference).filter(is_data);
        let targets = nearby_tables.map(|table| reader.read(table, distances)).find(|targets| !targets.is_empty());
        let jump = InstructionId::new(jump);
        if let Some(targets) = targets {
            found.push(ComputedJumps { jumps: vec![jump], targets });
        } else if let Some(TableLayout::Distances { base: Some(_), .. }) = distances {
            // The layout is known but the table is not, so every table is read with that layout.
            found.push(ComputedJumps { jumps: vec![jump], targets: reader.read_all(distances) });
        } else {
            far_from_table.push(jump);
        }
    }
    // These jumps get their table's address from further away, as when it is hoisted out of a loop. Any table of the
    // function could be theirs.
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
    /// The targets of all the function's tables together.
    fn read_all(&self, distances: Option<TableLayout>) -> Vec<InstructionId> {
        let mut targets: Vec<_> = self.tables.iter().flat_map(|&table| self.read(table, distances)).collect();
        targets.sort_unstable();
        targets.dedup();
        targets
    }

    /// Reads a table as pointers, or else as distances if their layout is given.
    fn read(&self, table: u64, distances: Option<TableLayout>) -> Vec<InstructionId> {
        let layouts = [TableLayout::Pointers].into_iter().chain(distances);
        layouts.map(|layout| self.read_as(table, layout)).find(|targets| !targets.is_empty()).unwrap_or_default()
    }

    fn read_as(&self, table: u64, layout: TableLayout) -> Vec<InstructionId> {
        let size = match layout {
            TableLayout::Distances { size: size @ 1..=8, .. } => size,
            _ => 8,
        };
        // The table cannot run into the next data that the function refers to.
        let next_table = self.tables.partition_point(|&other| other <= table);
        let end = self.tables.get(next_table).copied().unwrap_or(u64::MAX);
        let mut targets = Vec::new();
        for index in 0..((end - table) / size).min(MAX_ENTRIES) {
            let Some(target) = self.target(table, table + index * size, layout) else { break };
            let after = self.instructions.partition_point(|it| it.address <= target);
            let Some(position) = after.checked_sub(1) else { break };
            let span = self.instructions[position].span();
            // The entry of a case that cannot happen points just past the code, and does not end the table.
            if span.start == target {
                targets.push(InstructionId::new(position));
            } else if span.end != target {
                break;
            }
        }
        targets.sort_unstable();
        targets.dedup();
        targets
    }

    /// The address that the entry at the address `entry` stands for.
    fn target(&self, table: u64, entry: u64, layout: TableLayout) -> Option<u64> {
        let TableLayout::Distances { base, size, is_signed, shift } = layout else {
            return self.machine.text.pointer_at(entry);
        };
        let bytes = self.machine.text.bytes_at(entry).get(..size as usize)?;
        let is_negative = is_signed && bytes.last()? & 0x80 != 0;
        let mut extended = if is_negative { [0xff; 8] } else { [0; 8] };
        extended.get_mut(..bytes.len())?.copy_from_slice(bytes);
        let distance = u64::from_le_bytes(extended);
        Some(base.unwrap_or(table).wrapping_add(distance.wrapping_shl(shift.into())))
    }
}
