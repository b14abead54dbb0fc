//! Carries a policy's changes to the debug records over to the module that opt makes by itself.
//!
//! [`super::twins`] explains *twins*. A record is *saved* if it has a value only thanks to a salvage rule that LLVM
//! lacks, and a *kill* is a record that gives its variable no value.
//!
//! Twins leave the code alone, but they disturb the real records: a pass may drop a record as redundant only if no
//! twin stands beside it. So the module that had twins is only a *donor*. The result is opt's own module, with the
//! changes that the policy made and no others.
//!
//! A policy that only adds to LLVM's rules changes no live record of opt's. It acts only where a variable has no value
//! on any path, so it cannot take a value away. With nothing to add, the result is opt's own text.
//!
//! A variable gains nothing in two cases. A macro may declare two variables of one name on one line, which cannot be
//! told apart. And a saved value is left out if the kill that must end it would also end one of LLVM's own values.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::harvest::harvest;
use super::history::{Histories, RecordHistory};
use super::pairing::Pairing;
use super::twins::gets_twins;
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
        harvest(module, None, rules.left_to_llvm(), checks)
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
        for (next_instruction, id) in placed_records(from) {
            let (record, history) = (&from.records[id], &donor.histories[index][id]);
            if gets_twins(record)
                && let Some(variable) = pairing.variable(record)
            {
                let location = if record.location.is_killed() { None } else { pairing.location(&record.location) };
                offers.entry(variable).or_default().push(Offer { next_instruction, record, location, history });
            }
        }
        graft_function(function, &module.context, histories, offers, rules);
    }
    histories
}

/// One of the donor's records, which opt's own function may take over.
struct Offer<'d, 'a> {
    next_instruction: InstructionId,
    record: &'d Record<'a>,
    /// In terms of opt's own function. None if it is killed, or cannot be written there.
    location: Option<Location<'a>>,
    history: &'d RecordHistory,
}

impl Offer<'_, '_> {
    /// Where it stands, and which part of its variable it describes.
    fn point(&self) -> (InstructionId, Fragment) {
        (self.next_instruction, self.record.fragment())
    }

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

/// For each variable, first changes opt's own records as the policy changed the donor's, and then adds the saved
/// records where the variable has no value.
fn graft_function<'a>(
    function: &mut Function<'a>,
    context: &Context<'a>,
    histories: &mut Histories,
    offers: BTreeMap<Instance, Vec<Offer<'_, 'a>>>,
    rules: Rules,
) {
    let mut own: FxHashMap<Instance, Vec<(InstructionId, RecordId)>> = FxHashMap::default();
    for (next, id) in placed_records(function) {
        own.entry(function.records[id].instance(&context.metadata)).or_default().push((next, id));
    }
    let cfg = function.cfg();
    let mut added: FxHashMap<InstructionId, Vec<Item>> = FxHashMap::default();
    for (variable, offers) in &offers {
        let own = &own[variable];
        // Of several records for one fragment before one instruction, only the last has any effect.
        let last_offers: FxHashMap<_, _> = offers.iter().map(|offer| (offer.point(), offer)).collect();
        let last_own: FxHashMap<_, _> =
            own.iter().map(|&(next, id)| ((next, function.records[id].fragment()), id)).collect();
        for (point, &id) in &last_own {
            if let Some(offer) = last_offers.get(point) {
                follow_offer(&mut function.records[id], &mut histories[id], offer, rules);
            }
        }
        if !offers.iter().any(Offer::is_saved) {
            continue;
        }
        let (_, first_own) = own[0];
        let debug_location = function.records[first_own].debug_location;
        for offer in offers_that_fill_gaps(function, &cfg, own, offers) {
            let point = offer.point();
            let is_last_there = std::ptr::eq(offer, last_offers[&point]);
            if !is_last_there {
                continue;
            }
            let (location, history) = match &offer.location {
                Some(location) if offer.is_saved() => (location.clone(), offer.history.clone()),
                // Any other offer becomes a kill, unless opt has one there already.
                _ if last_own.contains_key(&point) => continue,
                _ => (Location::killed(offer.record.fragment()), RecordHistory::default()),
            };
            // opt's kill at this point has to go. llc moves a record of an argument up past its neighbours, and the
            // kill would then come last.
            for &(next, id) in own {
                let record = &mut function.records[id];
                if (next, record.fragment()) == point && record.assignment.is_none() {
                    record.deleted = true;
                }
            }
            let item = function.add_record(Record::new(location, variable.node, debug_location));
            added.entry(offer.next_instruction).or_default().push(item);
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
    if !gets_twins(record) || !was_alive {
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
/// which end the saved values. Returns none at all if a saved value could still be shown after the variable has
/// changed.
fn offers_that_fill_gaps<'o, 'd, 'a>(
    function: &Function<'a>,
    cfg: &Cfg<BlockId>,
    own: &[(InstructionId, RecordId)],
    offers: &'o [Offer<'d, 'a>],
) -> Vec<&'o Offer<'d, 'a>> {
    let mut effects = Effects::default();
    for &(next, id) in own {
        let record = &function.records[id];
        let is_in_memory = record.assignment.as_ref().is_some_and(|assignment| !assignment.address.is_killed());
        if !gets_twins(record) {
            // A declare holds for the whole scope, and leaves no gap.
            return Vec::new();
        }
        let effect = if record.location.is_killed() && !is_in_memory { Effect::Kills } else { Effect::GivesOwnValue };
        effects.entry(function.instructions[next].block).or_default().push((next, record.fragment(), effect));
    }
    let reaches = |effects: &Effects, offer: &Offer, wanted| {
        let block = function.instructions[offer.next_instruction].block;
        effect_reaches(effects, cfg, (block, offer.next_instruction), offer.record.fragment(), wanted)
    };
    let (fillers, others): (Vec<_>, Vec<_>) =
        offers.iter().partition(|offer| !reaches(&effects, offer, Effect::GivesOwnValue));
    for offer in &fillers {
        let effect = if offer.is_saved() { Effect::GivesSavedValue } else { Effect::Kills };
        let block = function.instructions[offer.next_instruction].block;
        effects.entry(block).or_default().push((offer.next_instruction, offer.record.fragment(), effect));
    }
    for in_block in effects.values_mut() {
        in_block.sort_by_key(|&(next, ..)| next);
    }
    // The variable also changes at each of the other offers. A saved value that reaches one would be stale after it,
    // and no kill can go there, since that would end a value of opt's own too.
    let could_go_stale = others.iter().any(|offer| reaches(&effects, offer, Effect::GivesSavedValue));
    if could_go_stale { Vec::new() } else { fillers }
}

/// Whether a record with this effect holds for any part of the fragment at this instruction, on some path.
fn effect_reaches(
    effects: &Effects,
    cfg: &Cfg<BlockId>,
    (block, at): (BlockId, InstructionId),
    fragment: Fragment,
    wanted: Effect,
) -> bool {
    let (mut pending, mut seen) = (vec![(block, Some(at))], FxHashSet::default());
    'blocks: while let Some((block, end)) = pending.pop() {
        for &(next, described, effect) in effects.get(&block).into_iter().flatten().rev() {
            if end.is_some_and(|end| next > end) || !described.overlaps(fragment) {
                continue;
            }
            if effect == wanted {
                return true;
            }
            if described == fragment || described == Fragment::WHOLE {
                continue 'blocks;
            }
        }
        pending.extend(cfg.predecessors[block].iter().filter(|&&from| seen.insert(from)).map(|&from| (from, None)));
    }
    false
}
