//! Pairing the records of two dumps of a function.
//!
//! Records have no addresses, and their variables are renumbered in each dump. But a record stays in front
//! of the next instruction that survives, and neighbouring nodes are renumbered by the same amount. This is a heuristic:
//! a new instruction that has a deleted one's address and opcode is taken for it.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::snapshot::{InstructionId, Record, Snapshot};
use crate::ir::RecordKind;

/// The surviving instruction that a record stands before, or else (true) the one it comes after.
type Anchor<'a> = Option<(InstructionId<'a>, bool)>;

/// What is known of how the pass renumbered metadata.
#[derive(Default)]
struct Renumbering {
    nodes: BTreeMap<u32, u32>,
    variables: FxHashMap<u32, u32>,
    taken: FxHashSet<u32>,
}

impl Renumbering {
    fn learn(&mut self, old: u32, new: u32) {
        self.variables.entry(old).or_insert(new);
        self.nodes.insert(old, new);
        self.taken.insert(new);
    }

    /// Whether `new` is the number of `old`, or where the known nodes around it would put it.
    fn expects(&self, old: u32, new: u32) -> bool {
        if let Some(&known) = self.variables.get(&old) {
            return known == new;
        }
        let neighbours = [self.nodes.range(..old).next_back(), self.nodes.range(old..).next()];
        let is_in_step = |(&from, &to): (&u32, &u32)| to.wrapping_sub(from) == new.wrapping_sub(old);
        !self.taken.contains(&new) && neighbours.into_iter().flatten().any(is_in_step)
    }

    fn allows(&self, old: u32, new: u32) -> bool {
        self.variables.get(&old).map_or(!self.taken.contains(&new), |&known| known == new)
    }
}

fn anchors<'a>(snapshot: &Snapshot<'a>, other: &Snapshot<'a>) -> Vec<Anchor<'a>> {
    let survivors: Vec<usize> = (0..snapshot.order.len()).filter(|&index| other.has(snapshot.order[index])).collect();
    let anchor = |record: &Record<'a>| {
        let (earlier, later) = survivors.split_at(survivors.partition_point(|&index| index < record.position));
        let within =
            |index: Option<&usize>| index.filter(|it| record.block.contains(*it)).map(|&it| snapshot.order[it]);
        within(later.first()).map(|id| (id, false)).or(within(earlier.last()).map(|id| (id, true)))
    };
    snapshot.records.iter().map(anchor).collect()
}

/// Whether a pass could have turned one record into the other, if they are of one variable.
fn could_become(old: &Record<'_>, new: &Record<'_>) -> bool {
    (old.kind == RecordKind::Declare) == (new.kind == RecordKind::Declare)
        && old.expression.fragment() == new.expression.fragment()
        && (old.is_live || !new.is_live)
}

type Rule = for<'a> fn(&Renumbering, &Record<'a>, &Record<'a>) -> bool;

/// From the surest to the weakest, each with whether it looks only at records that have the same anchor.
const RULES: [(bool, Rule); 7] = [
    (true, |numbers, old, new| old.says_the_same_as(new) && numbers.expects(old.variable, new.variable)),
    (true, |numbers, old, new| old.is_live && old.says_the_same_as(new) && numbers.allows(old.variable, new.variable)),
    (false, |numbers, old, new| {
        old.is_live && old.says_the_same_as(new) && numbers.expects(old.variable, new.variable)
    }),
    (true, |numbers, old, new| numbers.expects(old.variable, new.variable)),
    (true, |numbers, old, new| numbers.allows(old.variable, new.variable)),
    (false, |numbers, old, new| old.is_live == new.is_live && numbers.expects(old.variable, new.variable)),
    (false, |numbers, old, new| numbers.expects(old.variable, new.variable)),
];

/// For each record before the pass, the index of the record that it became.
pub fn pair<'a>(before: &Snapshot<'a>, after: &Snapshot<'a>) -> Vec<Option<usize>> {
    let mut numbers = Renumbering::default();
    numbers.nodes.extend(before.subprogram.zip(after.subprogram));
    numbers.nodes.extend(
        before.order.iter().filter_map(|id| before.instructions[id].place.zip(after.instructions.get(id)?.place)),
    );

    let (old_anchors, new_anchors) = (anchors(before, after), anchors(after, before));
    let mut partners = vec![None; before.records.len()];
    let mut is_free = vec![true; after.records.len()];
    for (is_local, rule) in RULES {
        let group = |anchor: Anchor<'a>| anchor.filter(|_| is_local);
        let mut candidates: FxHashMap<Anchor<'a>, Vec<usize>> = FxHashMap::default();
        for index in (0..after.records.len()).rev().filter(|&index| is_free[index]) {
            candidates.entry(group(new_anchors[index])).or_default().push(index);
        }
        for (index, old) in before.records.iter().enumerate() {
            let Some(candidates) = candidates.get_mut(&group(old_anchors[index])).filter(|_| partners[index].is_none())
            else {
                continue;
            };
            let fits =
                |&new: &usize| could_become(old, &after.records[new]) && rule(&numbers, old, &after.records[new]);
            // They are listed backwards, so that taking the earliest is cheap.
            if let Some(found) = candidates.iter().rposition(fits).map(|position| candidates.remove(position)) {
                (partners[index], is_free[found]) = (Some(found), false);
                numbers.learn(old.variable, after.records[found].variable);
            }
        }
    }
    partners
}
