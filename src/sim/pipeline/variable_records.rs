//! Finds whether LLVM's own debug records give a variable a value just before an *anchor*, which marks where a record
//! stood before the optimiser ran (see [`super::twins`]). A *kill* is a record that gives its variable no value.

use rustc_hash::{FxHashMap, FxHashSet};

use super::twins::{SurvivingGroup, is_twin};
use crate::flow::Cfg;
use crate::ir::{Block, BlockId, Fragment, Function, Instance, Item, Metadata, RecordId};

/// Where each variable of a function has records.
pub struct VariableRecords<'s, 'a> {
    function: &'s Function<'a>,
    cfg: &'s Cfg<BlockId>,
    /// Each variable's records in each block, in order, with their positions in the block.
    records: FxHashMap<(Instance, BlockId), Vec<(usize, RecordId)>>,
}

/// What a variable has just before an anchor that has lost its record.
pub enum StateAtAnchor {
    KilledOnEveryPath,
    /// A kill with no instruction between it and the anchor. That kill's own twins may therefore be out of date.
    AdjacentKill(RecordId),
    MayHaveValue,
}

impl<'s, 'a> VariableRecords<'s, 'a> {
    pub fn of(function: &'s Function<'a>, cfg: &'s Cfg<BlockId>, metadata: &Metadata) -> Self {
        let mut records: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (block, Block { items, .. }) in function.blocks.iter_enumerated() {
            for (position, &item) in items.iter().enumerate() {
                if let Item::Record(id) = item
                    && !is_twin(&function.records[id], metadata)
                {
                    records.entry((function.records[id].instance(metadata), block)).or_default().push((position, id));
                }
            }
        }
        Self { function, cfg, records }
    }

    fn overlapping(
        &self,
        key: (Instance, BlockId),
        fragment: Fragment,
    ) -> impl DoubleEndedIterator<Item = (usize, RecordId)> {
        let records = self.records.get(&key).into_iter().flatten().copied();
        records.filter(move |&(_, id)| self.function.records[id].fragment().overlaps(fragment))
    }

    pub fn state_at(&self, instance: Instance, fragment: Fragment, anchor: &SurvivingGroup) -> StateAtAnchor {
        let is_kill = |id: RecordId| {
            let record = &self.function.records[id];
            record.location.is_killed() && record.assignment.is_none() && record.fragment() == fragment
        };
        let is_adjacent = |position: usize| {
            let between =
                &self.function.blocks[anchor.block].items[position.min(anchor.position)..position.max(anchor.position)];
            between.iter().all(|item| matches!(item, Item::Record(_)))
        };
        let here = || self.overlapping((instance, anchor.block), fragment);
        let next_record = here().find(|&(position, _)| position > anchor.position);
        if next_record.is_some_and(|(position, _)| is_adjacent(position)) {
            return StateAtAnchor::MayHaveValue;
        }
        match here().rfind(|&(position, _)| position < anchor.position) {
            Some((_, id)) if !is_kill(id) => return StateAtAnchor::MayHaveValue,
            Some((position, id)) if is_adjacent(position) => return StateAtAnchor::AdjacentKill(id),
            Some(_) => return StateAtAnchor::KilledOnEveryPath,
            None => {}
        }
        let (mut pending, mut seen) = (vec![anchor.block], FxHashSet::default());
        while let Some(block) = pending.pop() {
            if self.cfg.predecessors[block].is_empty() {
                return StateAtAnchor::MayHaveValue;
            }
            for &from in self.cfg.predecessors[block].iter().filter(|&&from| seen.insert(from)) {
                match self.overlapping((instance, from), fragment).next_back() {
                    Some((_, id)) if !is_kill(id) => return StateAtAnchor::MayHaveValue,
                    Some(_) => {}
                    None => pending.push(from),
                }
            }
        }
        StateAtAnchor::KilledOnEveryPath
    }
}
