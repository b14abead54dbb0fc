//! Carries what a policy did over to the module that opt makes by itself.
//!
//! Twins leave the code alone, but they disturb the real records: a pass may drop a record as redundant only if no
//! twin stands beside it. So the module that had twins is only a *donor*. The result is opt's own module, with the
//! changes that the policy made and no others.
//!
//! A policy that only adds to LLVM's rules changes no live record of opt's. It acts only where a variable has no value
//! on any path, so it cannot take a value away. With nothing to add, the result is opt's own text.
//!
//! A variable gains nothing if a macro declares another of its name on its line, or if a saved value of it could be
//! ended only by ending one of LLVM's own.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::harvest::harvest;
use super::history::{Histories, RecordHistory};
use super::pairing::Pairing;
use super::rebuild::native;
use super::twins::is_followed;
use crate::flow::Cfg;
use crate::ir::{
    BlockId, Context, Fragment, Function, Instance, InstructionId, Item, Location, Module, Record, RecordId,
};
use crate::sim::salvage::Rules;

/// The module that went through the stages with twins.
pub struct Donor<'d, 'a> {
    pub module: &'d Module<'a>,
    pub histories: &'d [Histories],
    /// The functions that have the same code in it as in opt's own module. The others get nothing from it.
    pub usable: &'d FxHashSet<&'d str>,
}

/// Changes opt's own `module` as the policy would, and returns a history for each record of each function.
pub fn graft<'a>(module: &mut Module<'a>, donor: &Donor<'_, 'a>, rules: Rules, checks: bool) -> Vec<Histories> {
    let unchanged = |function: &Function| function.records.iter().map(|_| RecordHistory::default()).collect();
    let mut histories = if rules.only_add_to_llvms() {
        module.functions.iter().map(unchanged).collect()
    } else {
        harvest(module, None, native(rules), checks)
    };
    let donors: FxHashMap<_, _> = donor.module.functions.iter().map(|it| it.name).zip(0usize..).collect();
    for (function, histories) in module.functions.iter_mut().zip(&mut histories) {
        let Some(&index) = donors.get(function.name) else { continue };
        if !donor.usable.contains(function.name) {
            continue;
        }
        let from = &donor.module.functions[index];
        let pairing = Pairing::new((from, &donor.module.context), (function, &module.context));
        let mut offers: BTreeMap<Instance, Vec<Offer>> = BTreeMap::new();
        for (before, id) in placed_records(from) {
            let (record, history) = (&from.records[id], &donor.histories[index][id]);
            if is_followed(record)
                && let Some(variable) = pairing.variable(record)
            {
                let location = if record.location.is_killed() { None } else { pairing.location(&record.location) };
                offers.entry(variable).or_default().push(Offer { before, record, location, history });
            }
        }
        graft_function(function, &module.context, histories, offers, rules);
    }
    histories
}

/// One of the donor's records.
struct Offer<'d, 'a> {
    /// The instruction that follows it.
    before: InstructionId,
    record: &'d Record<'a>,
    /// In terms of opt's own function. None if it is killed, or cannot be written there.
    location: Option<Location<'a>>,
    history: &'d RecordHistory,
}

impl Offer<'_, '_> {
    /// Whether it has a value thanks to a rule that LLVM lacks.
    fn is_saved(&self) -> bool {
        self.location.is_some() && self.history.saved_by.is_some()
    }
}

/// Each record in the order of the text, with the instruction that follows it.
fn placed_records(function: &Function) -> Vec<(InstructionId, RecordId)> {
    let (mut placed, mut waiting) = (Vec::new(), Vec::new());
    for &item in function.blocks.iter().flat_map(|block| &block.items) {
        match item {
            Item::Record(id) => waiting.push(id),
            Item::Instruction(next) => placed.extend(waiting.drain(..).map(|id| (next, id))),
        }
    }
    placed
}

fn graft_function<'a>(
    function: &mut Function<'a>,
    context: &Context<'a>,
    histories: &mut Histories,
    offers: BTreeMap<Instance, Vec<Offer<'_, 'a>>>,
    rules: Rules,
) {
    let mut own: FxHashMap<Instance, Vec<(InstructionId, RecordId)>> = FxHashMap::default();
    for (before, id) in placed_records(function) {
        own.entry(function.records[id].instance(&context.metadata)).or_default().push((before, id));
    }
    let cfg = function.cfg();
    let mut added: FxHashMap<InstructionId, Vec<Item>> = FxHashMap::default();
    for (variable, offers) in &offers {
        let own = &own[variable];
        // Of several records for one fragment in one place, the last counts.
        let by_place: FxHashMap<_, _> = offers.iter().map(|it| ((it.before, it.record.fragment()), it)).collect();
        let own_by_place: FxHashMap<_, _> =
            own.iter().map(|&(before, id)| ((before, function.records[id].fragment()), id)).collect();
        for (place, &id) in &own_by_place {
            if let Some(offer) = by_place.get(place) {
                follow_offer(&mut function.records[id], &mut histories[id], offer, rules);
            }
        }
        if !offers.iter().any(Offer::is_saved) {
            continue;
        }
        let debug_location = function.records[own[0].1].debug_location;
        for offer in offers_that_fill_gaps(function, &cfg, own, offers) {
            let place = (offer.before, offer.record.fragment());
            if !std::ptr::eq(offer, by_place[&place]) {
                continue;
            }
            let (location, history) = match &offer.location {
                Some(location) if offer.is_saved() => (location.clone(), offer.history.clone()),
                _ if own_by_place.contains_key(&place) => continue,
                _ => (Location::killed(place.1), RecordHistory::default()),
            };
            // opt's kill has to go, since llc moves a record of an argument up past its neighbours.
            for &(before, id) in own {
                let record = &mut function.records[id];
                record.deleted |= (before, record.fragment()) == place && record.assignment.is_none();
            }
            let item = function.add_record(Record::new(location, variable.node, debug_location));
            added.entry(offer.before).or_default().push(item);
            histories.push(history);
        }
    }
    for block in &mut function.blocks {
        for item in std::mem::take(&mut block.items) {
            if let Item::Instruction(id) = item {
                block.items.extend(added.remove(&id).unwrap_or_default());
            }
            block.items.push(item);
        }
    }
}

/// Does to one of opt's records what the policy did to the donor's record in the same place.
fn follow_offer<'a>(record: &mut Record<'a>, history: &mut RecordHistory, offer: &Offer<'_, 'a>, rules: Rules) {
    let was_alive = !record.location.is_killed() || history.is_overruled;
    if !is_followed(record) || !was_alive {
        return;
    }
    match &offer.location {
        Some(location) if location.is_same_as(&record.location) => *history = offer.history.clone(),
        _ if rules.only_add_to_llvms() => {}
        Some(location) if rules.exact && offer.history.provenance.is_some() => {
            record.location = location.clone();
            record.changed = true;
            *history = offer.history.clone();
        }
        None if offer.history.is_overruled => {
            record.location.kill();
            record.changed = true;
            *history = offer.history.clone();
        }
        _ => {}
    }
}

/// What a record does for the fragment of a variable that it describes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    Kills,
    GivesOwnValue,
    GivesSavedValue,
}

/// One variable's records by block, each with the instruction that follows it. Instructions are numbered in order.
type Effects = FxHashMap<BlockId, Vec<(InstructionId, Fragment, Effect)>>;

/// The offers for places where the variable has no value in opt's own function. Those that are not saved become kills,
/// which end the saved values. Returns none at all if a saved value could outlive its time.
fn offers_that_fill_gaps<'o, 'd, 'a>(
    function: &Function<'a>,
    cfg: &Cfg<BlockId>,
    own: &[(InstructionId, RecordId)],
    offers: &'o [Offer<'d, 'a>],
) -> Vec<&'o Offer<'d, 'a>> {
    let mut effects = Effects::default();
    for &(before, id) in own {
        let record = &function.records[id];
        let is_in_memory = record.assignment.as_ref().is_some_and(|assignment| !assignment.address.is_killed());
        if !is_followed(record) {
            // A declare holds for the whole scope, and leaves no gap.
            return Vec::new();
        }
        let effect = if record.location.is_killed() && !is_in_memory { Effect::Kills } else { Effect::GivesOwnValue };
        effects.entry(function.instructions[before].block).or_default().push((before, record.fragment(), effect));
    }
    let reaches = |effects: &Effects, offer: &Offer, wanted| {
        let block = function.instructions[offer.before].block;
        has_reaching(effects, cfg, (block, offer.before), offer.record.fragment(), wanted)
    };
    let (fillers, others): (Vec<_>, Vec<_>) =
        offers.iter().partition(|offer| !reaches(&effects, offer, Effect::GivesOwnValue));
    for offer in &fillers {
        let effect = if offer.is_saved() { Effect::GivesSavedValue } else { Effect::Kills };
        let block = function.instructions[offer.before].block;
        effects.entry(block).or_default().push((offer.before, offer.record.fragment(), effect));
    }
    for in_block in effects.values_mut() {
        in_block.sort_by_key(|&(before, ..)| before);
    }
    // The variable changes at each of the others, but no kill can go there, since it would end a value of opt's own.
    if others.iter().any(|offer| reaches(&effects, offer, Effect::GivesSavedValue)) { Vec::new() } else { fillers }
}

/// Whether a record with this effect holds for any part of the fragment at this instruction, on some path.
fn has_reaching(
    effects: &Effects,
    cfg: &Cfg<BlockId>,
    (block, at): (BlockId, InstructionId),
    fragment: Fragment,
    wanted: Effect,
) -> bool {
    let (mut pending, mut seen) = (vec![(block, Some(at))], FxHashSet::default());
    'blocks: while let Some((block, end)) = pending.pop() {
        for &(before, own, effect) in effects.get(&block).into_iter().flatten().rev() {
            if end.is_some_and(|end| before > end) || !own.overlaps(fragment) {
                continue;
            }
            if effect == wanted {
                return true;
            }
            if own == fragment || own == Fragment::WHOLE {
                continue 'blocks;
            }
        }
        pending.extend(cfg.predecessors[block].iter().filter(|&&from| seen.insert(from)).map(|&from| (from, None)));
    }
    false
}
