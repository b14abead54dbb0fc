//! What became of each debug record in one pass, and which instruction that is due to.

use super::function_dump::{FunctionDump, InstructionId, Record};
use super::matching;
use crate::ir::RecordKind;

/// The most instructions that a chain of salvages is followed through. LLVM gives up on an expression long before this.
const LONGEST_CHAIN: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It now computes its value from the operands of the instruction that it used.
    Salvaged,
    Killed,
    /// Its instruction was replaced by another value, and the record followed.
    Replaced,
    /// It was live and is gone, as redundant or with its block.
    Vanished,
    /// It is new, and has no value.
    BornDead,
}

impl Fate {
    /// Each with its field name, in the order of the variants.
    pub const ALL: [(Self, &str); 5] = [
        (Self::Salvaged, "salvaged"),
        (Self::Killed, "killed"),
        (Self::Replaced, "replaced"),
        (Self::Vanished, "vanished"),
        (Self::BornDead, "born_dead"),
    ];
}

/// The records that changed, each with the opcode of the instruction that it lost.
pub fn of<'a>(before: &FunctionDump<'a>, after: &FunctionDump<'a>) -> Vec<(Fate, Option<&'a str>)> {
    let partners = matching::pair(before, after);
    let mut fates = Vec::new();
    for (old, partner) in before.records.iter().zip(&partners) {
        if old.has_location {
            let new = partner.map(|index| &after.records[index]);
            fates.extend(fate(old, new, before, after));
        }
    }

    let mut is_new = vec![true; after.records.len()];
    for &index in partners.iter().flatten() {
        is_new[index] = false;
    }
    // A `#dbg_assign` without a value still has its address.
    let is_dead = |record: &Record<'_>| !record.has_location && record.kind != RecordKind::Assign;
    for (record, is_new) in after.records.iter().zip(is_new) {
        if is_new && is_dead(record) {
            fates.push((Fate::BornDead, None));
        }
    }
    fates
}

/// `new` is the record that `old` has become, if any. Returns None if the change is not worth counting.
fn fate<'a>(
    old: &Record<'a>,
    new: Option<&Record<'a>>,
    before: &FunctionDump<'a>,
    after: &FunctionDump<'a>,
) -> Option<(Fate, Option<&'a str>)> {
    // The instructions that the record no longer uses, and the first of them that the pass has deleted.
    let dropped = old.operands.iter().filter(|value| new.is_none_or(|new| !new.operands.contains(value)));
    let mut dropped = dropped.filter_map(|value| value.instruction());
    let deleted = dropped.clone().find(|&id| !after.has(id));
    let Some(new) = new else {
        // It is no loss when a `#dbg_declare` goes, since records of its values take over.
        if old.kind == RecordKind::Declare {
            return None;
        }
        return Some((Fate::Vanished, deleted.map(|id| id.opcode)));
    };
    if !new.has_location {
        return Some((Fate::Killed, deleted.map(|id| end_of_chain(id, before, after).opcode)));
    }
    // An instruction that sinks to another block is salvaged without being deleted.
    let lost = deleted.or(dropped.next())?;
    let instruction = &before.instructions[&lost];
    let is_copy = instruction.may_be_copy && instruction.operands.first().is_some_and(|it| new.operands.contains(it));
    if instruction.is_salvageable && (is_copy || new.expression != old.expression) {
        return Some((Fate::Salvaged, Some(lost.opcode)));
    }
    deleted.map(|id| (Fate::Replaced, Some(id.opcode)))
}

/// One pass can salvage a record through several instructions before it meets one that kills it. This follows
/// that chain of deleted instructions, and returns its last.
fn end_of_chain<'a>(
    first: InstructionId<'a>,
    before: &FunctionDump<'a>,
    after: &FunctionDump<'a>,
) -> InstructionId<'a> {
    let deleted_operand = |id: &InstructionId<'a>| {
        let instruction = &before.instructions[id];
        if !instruction.is_salvageable {
            return None;
        }
        instruction.operands.iter().filter_map(|value| value.instruction()).find(|&operand| !after.has(operand))
    };
    std::iter::successors(Some(first), deleted_operand).take(LONGEST_CHAIN).last().unwrap_or(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_are_followed_through_renumbering_and_chains() {
        let before = "define void @f(ptr %p, i32 %a) !dbg !5 {
            %l = load i32, ptr %p ; 0x10
            %x = add i32 %l, 1 ; 0x20
              #dbg_value(i32 %x, !20, !DIExpression(), !30)
            %y = mul i32 %a, 3 ; 0x30
              #dbg_value(i32 %y, !21, !DIExpression(), !30)
              #dbg_value(i32 %a, !22, !DIExpression(), !30)
            call void @g(), !dbg !31 ; 0x40
              #dbg_value(i32 %a, !22, !DIExpression(), !30)
              #dbg_value(i32 poison, !23, !DIExpression(), !30)
            ret void ; 0x50
        }";
        let after = "define void @f(ptr %p, i32 %a) !dbg !5 {
              #dbg_value(i32 poison, !18, !DIExpression(), !28)
              #dbg_value(i32 %a, !19, !DIExpression(DW_OP_constu, 3, DW_OP_mul, DW_OP_stack_value), !28)
              #dbg_value(i32 %a, !20, !DIExpression(), !28)
            call void @g(), !dbg !29 ; 0x40
              #dbg_value(i32 poison, !21, !DIExpression(), !28)
              #dbg_value(i32 poison, !22, !DIExpression(), !28)
            ret void ; 0x50
        }";
        assert_eq!(
            of(&FunctionDump::parse(before).unwrap(), &FunctionDump::parse(after).unwrap()),
            [
                (Fate::Killed, Some("load")),
                (Fate::Salvaged, Some("mul")),
                (Fate::Vanished, None),
                (Fate::BornDead, None)
            ]
        );
    }
}
