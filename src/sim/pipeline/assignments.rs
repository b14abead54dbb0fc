//! What LLVM's own records say of a variable just before an anchor.

use rustc_hash::{FxHashMap, FxHashSet};

use super::twins::{SurvivingGroup, is_twin};
use crate::flow::Cfg;
use crate::ir::{Block, BlockId, Fragment, Function, Instance, Item, Metadata, RecordId};

/// Where each variable of a function has records.
pub struct Assignments<'s, 'a> {
    function: &'s Function<'a>,
    cfg: &'s Cfg<BlockId>,
    /// With their places in the block, in order.
    records: FxHashMap<(Instance, BlockId), Vec<(usize, RecordId)>>,
}

/// What a variable has just before an anchor that has lost its record.
pub enum Before {
    /// A kill on every path.
    Kills,
    /// A kill with no instruction between it and the anchor. That kill's own twins may therefore be out of date.
    KillBeside(RecordId),
    /// The variable may have a value there.
    Other,
}

impl<'s, 'a> Assignments<'s, 'a> {
    pub fn of(function: &'s Function<'a>, cfg: &'s Cfg<BlockId>, metadata: &Metadata) -> Self {
        let mut records: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (block, Block { items, .. }) in function.blocks.iter_enumerated() {
            for (place, &item) in items.iter().enumerate() {
                if let Item::Record(id) = item
                    && !is_twin(&function.records[id], metadata)
                {
                    records.entry((function.records[id].instance(metadata), block)).or_default().push((place, id));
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

    pub fn before(&self, instance: Instance, fragment: Fragment, anchor: &SurvivingGroup) -> Before {
        let is_kill = |id: RecordId| {
            let record = &self.function.records[id];
            record.location.is_killed() && record.assignment.is_none() && record.fragment() == fragment
        };
        let is_beside = |place: usize| {
            let between = &self.function.blocks[anchor.block].items[place.min(anchor.place)..place.max(anchor.place)];
            between.iter().all(|item| matches!(item, Item::Record(_)))
        };
        let here = || self.overlapping((instance, anchor.block), fragment);
        if here().find(|&(place, _)| place > anchor.place).is_some_and(|(place, _)| is_beside(place)) {
            return Before::Other;
        }
        match here().rfind(|&(place, _)| place < anchor.place) {
            Some((_, id)) if !is_kill(id) => return Before::Other,
            Some((place, id)) if is_beside(place) => return Before::KillBeside(id),
            Some(_) => return Before::Kills,
            None => {}
        }
        let (mut pending, mut seen) = (vec![anchor.block], FxHashSet::default());
        while let Some(block) = pending.pop() {
            if self.cfg.predecessors[block].is_empty() {
                return Before::Other;
            }
            for &from in self.cfg.predecessors[block].iter().filter(|&&from| seen.insert(from)) {
                match self.overlapping((instance, from), fragment).next_back() {
                    Some((_, id)) if !is_kill(id) => return Before::Other,
                    Some(_) => {}
                    None => pending.push(from),
                }
            }
        }
        Before::Kills
    }
}
