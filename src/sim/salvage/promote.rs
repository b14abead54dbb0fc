//! Turns the allocas of unoptimised IR into SSA values, and their `#dbg_declare` records into `#dbg_value` records, as
//! `mem2reg` does.
//!
//! Phis go on the iterated dominance frontier of the stores, where the variable is live. A walk of
//! the dominator tree then gives each load the value that reaches it.
//!
//! A function counts as unoptimised if it declares a variable in a promotable alloca: one whose loads and stores all
//! have one type, which fills it. That includes rustc's `[N x i8]`. Aggregates are not split.

use index_vec::{IndexVec, index_vec};
use rustc_hash::{FxHashMap, FxHashSet};

use super::delete::is_lifetime_marker;
use crate::flow::Cfg;
use crate::ir::{
    BlockId, CastOp, Context, Function, Instruction, InstructionId, Item, Kind, Local, LocalId, Location, Op, Operand,
    Record, RecordId, RecordKind, Span, TypeId, Types, Value,
};

/// An alloca that is only loaded and stored whole, and as one type.
struct Slot {
    local: LocalId,
    /// The type of the accesses, which need not be the alloca's: rustc allocates arrays of bytes.
    ty: TypeId,
    /// The loads and stores, in text order.
    accesses: Vec<InstructionId>,
    /// The alloca, its lifetime markers and their casts.
    scaffolding: Vec<InstructionId>,
    declares: Vec<RecordId>,
}

impl Slot {
    /// Fails if an earlier access had another type.
    fn add_access(&mut self, id: InstructionId, ty: TypeId) -> Option<()> {
        if !self.accesses.is_empty() && ty != self.ty {
            return None;
        }
        self.ty = ty;
        self.accesses.push(id);
        Some(())
    }
}

/// Returns how many allocas were promoted. A function is left alone unless it declares a variable in
/// a promotable alloca, which no optimised function does.
pub fn promote_allocas<'a>(function: &mut Function<'a>, context: &Context<'a>) -> usize {
    let mut slots = promotable_slots(function, &context.types);
    if slots.iter().all(|slot| slot.declares.is_empty()) {
        return 0;
    }
    let cfg = function.cfg();
    let frontiers = cfg.dominance_frontiers();
    let mut promoted = 0;
    // Promoting a pointer can leave what it pointed to promotable.
    while !slots.is_empty() {
        promoted += slots.len();
        let mut promotion = Promotion::new(function, context, &cfg, &slots);
        promotion.place_phis(&frontiers);
        promotion.rename();
        promotion.finish();
        slots = promotable_slots(function, &context.types);
    }
    promoted
}

/// Whether a function declares a variable in a promotable alloca.
pub fn is_unoptimised(function: &Function, types: &Types) -> bool {
    promotable_slots(function, types).iter().any(|slot| !slot.declares.is_empty())
}

fn promotable_slots(function: &Function, types: &Types) -> Vec<Slot> {
    let users = function.users();
    let mut declares: FxHashMap<LocalId, Vec<RecordId>> = FxHashMap::default();
    for (id, record) in function.records.iter_enumerated() {
        if record.kind == RecordKind::Declare && !record.deleted {
            record.location.locals().for_each(|local| declares.entry(local).or_default().push(id));
        }
    }
    let slots = function.instructions_in(BlockId::ENTRY).filter_map(|(id, alloca)| {
        let (Kind::Alloca(ty), Some(local), None) = (&alloca.kind, alloca.result, alloca.assign_id) else {
            return None;
        };
        if alloca.operands.iter().any(|count| count.value != Value::Constant("1")) {
            return None;
        }
        let declares = declares.remove(&local).unwrap_or_default();
        let mut slot = Slot { local, ty: *ty, accesses: Vec::new(), scaffolding: vec![id], declares };
        for &id in &users[local] {
            let user = &function.instructions[id];
            match user.kind {
                Kind::Load { ty, simple: true, .. } => slot.add_access(id, ty)?,
                Kind::Store { simple: true } if user.operands[0].value != Value::Local(local) => {
                    slot.add_access(id, user.operands[0].ty)?;
                }
                // With typed pointers, lifetime markers take a cast of the alloca.
                Kind::Cast(CastOp::Bitcast, ..) => {
                    let markers = &users[user.result?];
                    if !markers.iter().all(|&marker| is_lifetime_marker(&function.instructions[marker])) {
                        return None;
                    }
                    slot.scaffolding.extend(markers.iter().chain([&id]));
                }
                _ if is_lifetime_marker(user) && user.result.is_none() => slot.scaffolding.push(id),
                _ => return None,
            }
        }
        let is_filled =
            types.layout_of(*ty).is_some_and(|layout| layout.stride == u64::from(types.bits(slot.ty).div_ceil(8)));
        if slot.ty == *ty || is_filled { Some(slot) } else { None }
    });
    slots.collect()
}

struct Promotion<'p, 'a> {
    function: &'p mut Function<'a>,
    context: &'p Context<'a>,
    cfg: &'p Cfg<BlockId>,
    slots: &'p [Slot],
    /// The slot of each load, store and new phi.
    slot_of: FxHashMap<InstructionId, usize>,
    /// The new phis of each block.
    phis: IndexVec<BlockId, Vec<InstructionId>>,
    /// The value that stands for each deleted local.
    replacements: FxHashMap<LocalId, Value<'a>>,
}

impl<'p, 'a> Promotion<'p, 'a> {
    fn new(function: &'p mut Function<'a>, context: &'p Context<'a>, cfg: &'p Cfg<BlockId>, slots: &'p [Slot]) -> Self {
        let accesses =
            slots.iter().enumerate().flat_map(|(index, slot)| slot.accesses.iter().map(move |&id| (id, index)));
        let (slot_of, phis) = (accesses.collect(), index_vec![Vec::new(); function.blocks.len()]);
        Self { function, context, cfg, slots, slot_of, phis, replacements: FxHashMap::default() }
    }

    fn place_phis(&mut self, frontiers: &IndexVec<BlockId, Vec<BlockId>>) {
        let local_names = self.function.locals.iter().map(|local| &local.name);
        let taken = local_names.chain(self.function.blocks.iter().map(|block| &block.name));
        let suffixes = taken.filter_map(|name| name.strip_prefix("%promoted.")?.parse::<u32>().ok());
        let mut suffix = suffixes.max().map_or(0, |last| u64::from(last) + 1);
        for (index, slot) in self.slots.iter().enumerate() {
            let (mut pending, live) = self.stores_and_liveness(slot);
            let mut placed = FxHashSet::default();
            while let Some(block) = pending.pop() {
                for &join in frontiers[block].iter().filter(|&&join| live.contains(&join) && placed.insert(join)) {
                    pending.push(join);
                    self.add_phi(join, index, format!("%promoted.{suffix}"));
                    suffix += 1;
                }
            }
        }
    }

    /// The blocks that store to a slot, and those where its value is live on entry.
    fn stores_and_liveness(&self, slot: &Slot) -> (Vec<BlockId>, FxHashSet<BlockId>) {
        let (mut stores, mut pending) = (Vec::new(), Vec::new());
        for &id in &slot.accesses {
            let access = &self.function.instructions[id];
            // After a store in the same block, an access does not see the value that entered the block.
            if stores.last() == Some(&access.block) {
                continue;
            }
            match access.kind {
                Kind::Store { .. } => stores.push(access.block),
                _ => pending.push(access.block),
            }
        }
        let mut live = FxHashSet::default();
        while let Some(block) = pending.pop() {
            if live.insert(block) {
                pending.extend(self.cfg.predecessors[block].iter().filter(|from| stores.binary_search(from).is_err()));
            }
        }
        (stores, live)
    }

    fn add_phi(&mut self, block: BlockId, slot: usize, name: String) {
        let (id, result) = (self.function.instructions.next_idx(), self.function.locals.next_idx());
        self.function.locals.push(Local { name: name.into(), ty: self.slots[slot].ty, definition: Some(id) });
        self.function
            .instructions
            .push(Instruction { result: Some(result), ..Instruction::new("phi", Kind::Phi, block) });
        self.phis[block].push(id);
        self.slot_of.insert(id, slot);
    }

    fn rename(&mut self) {
        enum Visit {
            Enter(BlockId),
            /// Forgets the values assigned since the undo log was this long.
            Leave(usize),
        }
        let children = self.cfg.dominator_tree();
        let (mut current, mut undo_log) = (vec![Value::Constant("undef"); self.slots.len()], Vec::new());
        let unreachable = children.indices().filter(|&block| !self.cfg.is_reachable(block));
        let mut visits: Vec<_> = unreachable.chain([BlockId::ENTRY]).map(Visit::Enter).collect();
        while let Some(visit) = visits.pop() {
            match visit {
                Visit::Leave(length) => {
                    for (slot, old) in undo_log.drain(length..).rev() {
                        current[slot] = old;
                    }
                }
                Visit::Enter(block) => {
                    visits.push(Visit::Leave(undo_log.len()));
                    visits.extend(children[block].iter().rev().copied().map(Visit::Enter));
                    self.rename_block(block, &mut current, &mut undo_log);
                }
            }
        }
    }

    fn rename_block(&mut self, block: BlockId, current: &mut [Value<'a>], undo_log: &mut Vec<(usize, Value<'a>)>) {
        let old_items = std::mem::take(&mut self.function.blocks[block].items);
        let phis = self.phis[block].iter().copied().map(Item::Instruction).collect::<Vec<_>>();
        let (mut items, mut waiting) = (Vec::new(), Vec::new());
        for item in phis.into_iter().chain(old_items) {
            let Item::Instruction(id) = item else {
                items.append(&mut waiting);
                items.push(item);
                continue;
            };
            let instruction = &self.function.instructions[id];
            // Nothing may come between a block's phis and its landing pad.
            if !matches!(instruction.opcode, "phi" | "landingpad" | "catchpad" | "cleanuppad") {
                items.append(&mut waiting);
            }
            items.push(item);
            let Some(&slot) = self.slot_of.get(&id) else { continue };
            let assigned = match (&instruction.kind, instruction.result) {
                (Kind::Store { .. }, _) => self.resolved(instruction.operands[0].value),
                (Kind::Phi, Some(result)) => Value::Local(result),
                (_, result) => {
                    if let Some(loaded) = result {
                        self.replacements.insert(loaded, current[slot]);
                    }
                    continue;
                }
            };
            undo_log.push((slot, std::mem::replace(&mut current[slot], assigned)));
            waiting.extend(self.slots[slot].declares.iter().map(|&declare| self.add_record(declare, slot, assigned)));
        }
        self.function.blocks[block].items = items;
        for target in self.function.successors(block).collect::<Vec<_>>() {
            for &phi in &self.phis[target] {
                let (slot, phi) = (self.slot_of[&phi], &mut self.function.instructions[phi]);
                phi.operands.push(Operand::new(self.slots[slot].ty, current[slot]));
                phi.labels.push((block, Span::default()));
            }
        }
    }

    /// A value record that says what `declare` says while the slot holds `value`.
    fn add_record(&mut self, declare: RecordId, slot: usize, value: Value<'a>) -> Item {
        let (declare, ty) = (&self.function.records[declare], self.slots[slot].ty);
        let stored_bits = self.context.types.layout_of(ty).map_or(0, |layout| layout.stride.saturating_mul(8));
        let holds_all = declare.bits(&self.context.metadata).is_none_or(|bits| u64::from(bits) <= stored_bits);
        let (body, value) = match declare.location.expression.body() {
            [] if holds_all => (Vec::new(), value),
            // The slot holds a pointer, and the variable stays in the memory behind it.
            [Op::Deref, rest @ ..] => ([rest, &[Op::Deref]].concat(), value),
            _ => (Vec::new(), Value::POISON),
        };
        let location = Location::new(Operand::new(ty, value), declare.location.expression.with_body(body));
        let record = Record { kind: RecordKind::Value, location, span: None, changed: true, ..declare.clone() };
        self.function.add_record(record)
    }

    /// The value that replaces `value`, if any does. A replacement can itself be replaced only in unreachable code,
    /// since elsewhere a load is replaced before any store uses it. Such a chain gives poison.
    fn resolved(&self, value: Value<'a>) -> Value<'a> {
        match value.local().and_then(|local| self.replacements.get(&local)) {
            Some(Value::Local(again)) if self.replacements.contains_key(again) => Value::POISON,
            replacement => *replacement.unwrap_or(&value),
        }
    }

    fn finish(mut self) {
        for slot in self.slots {
            for &id in slot.accesses.iter().chain(&slot.scaffolding) {
                self.function.instructions[id].deleted = true;
            }
            let addresses = slot.scaffolding.iter().filter_map(|&id| self.function.instructions[id].result);
            self.replacements.extend(addresses.chain([slot.local]).map(|address| (address, Value::POISON)));
            slot.declares.iter().for_each(|&declare| self.function.records[declare].deleted = true);
        }
        let mut instructions = std::mem::take(&mut self.function.instructions);
        let mut records = std::mem::take(&mut self.function.records);
        for operand in instructions.iter_mut().flat_map(|instruction| &mut instruction.operands) {
            operand.value = self.resolved(operand.value);
        }
        for record in &mut records {
            let address = record.assignment.iter_mut().flat_map(|assignment| &mut assignment.address.operands);
            for operand in record.location.operands.iter_mut().chain(address) {
                let value = self.resolved(operand.value);
                record.changed |= operand.value != value;
                operand.value = value;
            }
        }
        self.function.instructions = instructions;
        self.function.records = records;
    }
}
