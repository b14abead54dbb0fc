//! Variants of an IR module in which the interpreter goes straight to one of a variable's debug records, and from there
//! to a return.
//!
//! Made-up inputs seldom get past the checks at the start of a large function. A variant has constants in place of
//! those conditions. It is another program, but any program on which the pass goes wrong will do as a reproducer.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use crate::blame::records;
use crate::blame::subject::Subject;
use crate::ir::{BlockId, Function, Item, Module, Span};

const MAX_RECORD_BLOCKS: usize = 8;
/// How many of the branches before the record keep their conditions. The fault may need the paths that join there.
const BRANCHES_KEPT: [usize; 2] = [1, 4];

pub fn shortcuts(ir: &str, subject: &Subject) -> Vec<String> {
    let Ok(module) = Module::parse(ir) else { return Vec::new() };
    let nodes = records::nodes_of(subject, &module);
    let mut variants = Vec::new();
    for function in &module.functions {
        // A record of a constant is rarely the wrong one.
        let is_ours = |item: &Item| match *item {
            Item::Record(id) => {
                let record = &function.records[id];
                nodes.contains(&record.variable.node) && record.location.locals().next().is_some()
            }
            Item::Instruction(_) => false,
        };
        let targets = function.blocks.iter_enumerated().filter(|(_, block)| block.items.iter().any(is_ours));
        for (target, _) in targets.take(MAX_RECORD_BLOCKS) {
            variants.extend(BRANCHES_KEPT.iter().filter_map(|&kept| shortcut(ir, function, target, kept)));
        }
    }
    variants.dedup();
    variants
}

/// The module with constants for the conditions that lead to the `target` block, and from there to a return. The `kept`
/// branches that are nearest to the block on each side keep their conditions. None if nothing is left to replace.
fn shortcut(ir: &str, function: &Function<'_>, target: BlockId, kept: usize) -> Option<String> {
    let returns = |block| function.instructions_in(block).next_back().is_some_and(|(_, last)| last.opcode == "ret");
    let way_in = shortest_path(function, BlockId::ENTRY, &|block| block == target)?;
    let way_out = shortest_path(function, target, &returns)?;
    let choices_on = |path: &[BlockId]| -> Vec<(Span, String)> {
        path.windows(2).filter_map(|edge| condition_for(ir, function, edge[0], edge[1])).collect()
    };
    let mut choices = choices_on(&way_in);
    choices.truncate(choices.len().saturating_sub(kept));
    // The branches just after the record stay too, since they may be those of its loop.
    choices.extend(choices_on(&way_out).into_iter().skip(kept));
    // The text is edited from its end, so that the earlier positions stay valid.
    choices.sort_by_key(|(span, _)| std::cmp::Reverse(span.start));
    choices.dedup_by_key(|(span, _)| span.start);
    let mut variant = ir.to_owned();
    for (span, constant) in &choices {
        variant.replace_range(span.start as usize..span.end as usize, constant);
    }
    if choices.is_empty() { None } else { Some(variant) }
}

/// Where the condition of the branch at the end of `from` is written, and the constant that sends it to `to`.
fn condition_for(ir: &str, function: &Function<'_>, from: BlockId, to: BlockId) -> Option<(Span, String)> {
    let (_, terminator) = function.instructions_in(from).next_back()?;
    let condition = terminator.operands.first()?.span;
    let label = terminator.labels.iter().position(|&(block, _)| block == to)?;
    match terminator.opcode {
        "br" => Some((condition, (label == 0).to_string())),
        // Label 0 is the default, for which no case has the value.
        "switch" if label > 0 => Some((condition, terminator.operands.get(label)?.span.of(ir).to_owned())),
        _ => None,
    }
}

fn shortest_path(function: &Function<'_>, start: BlockId, is_end: &dyn Fn(BlockId) -> bool) -> Option<Vec<BlockId>> {
    let mut came_from = BTreeMap::from([(start, None)]);
    let mut queue = VecDeque::from([start]);
    while let Some(block) = queue.pop_front() {
        if is_end(block) {
            let mut path: Vec<BlockId> = std::iter::successors(Some(block), |block| came_from[block]).collect();
            path.reverse();
            return Some(path);
        }
        for next in function.successors(block) {
            if let Entry::Vacant(unseen) = came_from.entry(next) {
                unseen.insert(Some(block));
                queue.push_back(next);
            }
        }
    }
    None
}
