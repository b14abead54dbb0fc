//! Pairs the debug records in the dump of a function before a pass with those in its dump after the pass.
//!
//! An instruction is recognised by its address in the compiler's memory. But no address is printed for a record, and
//! the metadata nodes of their variables are renumbered in each dump. Two things help. A record stays in front of the
//! next instruction that survives the pass, and neighbouring nodes are renumbered by the same amount. This is a
//! heuristic: a new instruction with the address and opcode of a deleted one is mistaken for it.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use self::Reach::{Anywhere, SameAnchor};
use super::function_dump::{FunctionDump, InstructionId, Record};
use crate::ir::RecordKind;

/// Where a record stands, relative to an instruction of its block that both dumps have.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Anchor<'a> {
    Before(InstructionId<'a>),
    /// No such instruction follows the record.
    After(InstructionId<'a>),
    Unknown,
}

/// What is known of how the pass renumbered metadata.
#[derive(Default)]
struct Renumbering {
    /// From the old number to the new, for nodes of any kind.
    nodes: BTreeMap<u32, u32>,
    /// The same for the variables alone.
    variables: FxHashMap<u32, u32>,
    /// The new numbers that belong to a paired variable.
    taken: FxHashSet<u32>,
}

impl Renumbering {
    fn learn(&mut self, old: u32, new: u32) {
        self.variables.entry(old).or_insert(new);
        self.nodes.insert(old, new);
        self.taken.insert(new);
    }

    /// Whether `old` is known to have become `new`, or a neighbouring node has moved by the same amount.
    fn expects(&self, old: u32, new: u32) -> bool {
        if let Some(&known) = self.variables.get(&old) {
            return known == new;
        }
        let neighbours = [self.nodes.range(..old).next_back(), self.nodes.range(old..).next()];
        let is_in_step = |(&from, &to): (&u32, &u32)| to.wrapping_sub(from) == new.wrapping_sub(old);
        !self.taken.contains(&new) && neighbours.into_iter().flatten().any(is_in_step)
    }

    /// Whether nothing known so far rules out that `old` became `new`.
    fn allows(&self, old: u32, new: u32) -> bool {
        self.variables.get(&old).map_or(!self.taken.contains(&new), |&known| known == new)
    }
}

/// The anchor of each record of `function_dump`. `other` is the dump on the other side of the pass.
fn anchors<'a>(function_dump: &FunctionDump<'a>, other: &FunctionDump<'a>) -> Vec<Anchor<'a>> {
    let survivors: Vec<usize> =
        (0..function_dump.order.len()).filter(|&index| other.has(function_dump.order[index])).collect();
    let anchor = |record: &Record<'a>| {
        let (earlier, later) = survivors.split_at(survivors.partition_point(|&index| index < record.position));
        let within =
            |index: Option<&usize>| index.filter(|it| record.block.contains(*it)).map(|&it| function_dump.order[it]);
        match (within(later.first()), within(earlier.last())) {
            (Some(next), _) => Anchor::Before(next),
            (None, Some(previous)) => Anchor::After(previous),
            (None, None) => Anchor::Unknown,
        }
    };
    function_dump.records.iter().map(anchor).collect()
}

/// Whether a pass could have turned one record into the other, if they are of one variable. A pass can kill a record's
/// location, but does not give a killed record a new one.
fn could_become(old: &Record<'_>, new: &Record<'_>) -> bool {
    (old.kind == RecordKind::Declare) == (new.kind == RecordKind::Declare)
        && old.expression.fragment() == new.expression.fragment()
        && (old.has_location || !new.has_location)
}

type Rule = for<'a> fn(&Renumbering, &Record<'a>, &Record<'a>) -> bool;

/// Where a rule looks for a record's partner.
#[derive(Clone, Copy)]
enum Reach {
    SameAnchor,
    Anywhere,
}

/// The rules for pairing, the surest first.
///
/// The first three pair records that say the same. Killed records all look alike, so for those that is enough only if
/// the anchor and the renumbering both agree. The other rules pair records that the pass has changed.
const RULES: [(Reach, Rule); 7] = [
    (SameAnchor, |numbers, old, new| old.says_the_same_as(new) && numbers.expects(old.variable, new.variable)),
    (SameAnchor, |numbers, old, new| {
        old.has_location && old.says_the_same_as(new) && numbers.allows(old.variable, new.variable)
    }),
    (Anywhere, |numbers, old, new| {
        old.has_location && old.says_the_same_as(new) && numbers.expects(old.variable, new.variable)
    }),
    (SameAnchor, |numbers, old, new| numbers.expects(old.variable, new.variable)),
    (SameAnchor, |numbers, old, new| numbers.allows(old.variable, new.variable)),
    (Anywhere, |numbers, old, new| old.has_location == new.has_location && numbers.expects(old.variable, new.variable)),
    (Anywhere, |numbers, old, new| numbers.expects(old.variable, new.variable)),
];

/// For each record before the pass, the index of the record that it became.
pub fn pair<'a>(before: &FunctionDump<'a>, after: &FunctionDump<'a>) -> Vec<Option<usize>> {
    let mut numbers = Renumbering::default();
    numbers.nodes.extend(before.subprogram.zip(after.subprogram));
    for id in &before.order {
        let new_location = after.instructions.get(id).and_then(|instruction| instruction.debug_location);
        if let (Some(old_location), Some(new_location)) = (before.instructions[id].debug_location, new_location) {
            numbers.nodes.insert(old_location, new_location);
        }
    }
    let (old_anchors, new_anchors) = (anchors(before, after), anchors(after, before));
    let mut partners = vec![None; before.records.len()];
    let mut is_free = vec![true; after.records.len()];
    for (reach, rule) in RULES {
        // A record can pair only with one of its own group. If the rule ignores anchors, all records form one group.
        let group = |anchor: Anchor<'a>| match reach {
            SameAnchor => anchor,
            Anywhere => Anchor::Unknown,
        };
        let mut candidates: FxHashMap<Anchor<'a>, Vec<usize>> = FxHashMap::default();
        for index in (0..after.records.len()).rev().filter(|&index| is_free[index]) {
            candidates.entry(group(new_anchors[index])).or_default().push(index);
        }
        for (index, old) in before.records.iter().enumerate() {
            if partners[index].is_some() {
                continue;
            }
            let Some(candidates) = candidates.get_mut(&group(old_anchors[index])) else { continue };
            let fits =
                |&new: &usize| could_become(old, &after.records[new]) && rule(&numbers, old, &after.records[new]);
            // They are listed backwards, so that taking the earliest is cheap.
            if let Some(position) = candidates.iter().rposition(fits) {
                let found = candidates.remove(position);
                partners[index] = Some(found);
                is_free[found] = false;
                numbers.learn(old.variable, after.records[found].variable);
            }
        }
    }
    partners
}
