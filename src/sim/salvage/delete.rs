//! Dead-code elimination, salvaging the debug records of each instruction that it deletes.
//!
//! The order is that of `opt -passes=dce`, since it decides how a list's operands are numbered and
//! which step crosses a limit: one sweep in text order, then the operands that died, latest first.
//!
//! A call is dead if its attributes allow that, if it only allocates, or if it is a common arithmetic intrinsic.

use index_vec::{IndexVec, index_vec};
use smallvec::SmallVec;

use super::rewrite::{Describes, Rewrite};
use super::rules::Rules;
use super::tally::{Miss, SalvageCounts, SalvageStage};
use crate::ir::{Context, Function, Instruction, InstructionId, Item, Kind, LocalId, Location, RecordId, Value};

struct Deletion<'d, 'a> {
    function: &'d mut Function<'a>,
    context: &'d Context<'a>,
    rules: Rules,
    tally: &'d mut SalvageCounts,
    /// For each local, how many operands of live instructions name it.
    uses: IndexVec<LocalId, usize>,
    /// How many of those belong to lifetime markers.
    lifetime_uses: IndexVec<LocalId, usize>,
    /// For each local, the records that have named it. Some may no longer do so.
    records: IndexVec<LocalId, SmallVec<[RecordId; 2]>>,
}

pub fn delete_dead_instructions<'a>(
    function: &mut Function<'a>,
    context: &Context<'a>,
    rules: Rules,
    tally: &mut SalvageCounts,
) {
    let locals = function.locals.len();
    let mut uses: IndexVec<LocalId, usize> = index_vec![0; locals];
    let mut lifetime_uses = uses.clone();
    let mut records: IndexVec<LocalId, SmallVec<_>> = index_vec![SmallVec::new(); locals];
    for instruction in function.instructions.iter().filter(|instruction| !instruction.deleted) {
        for local in instruction.locals() {
            uses[local] += 1;
            lifetime_uses[local] += usize::from(is_lifetime_marker(instruction));
        }
    }
    for (id, record) in function.records.iter_enumerated().filter(|(_, record)| !record.deleted) {
        let address = record.assignment.iter().flat_map(|assignment| assignment.address.locals());
        for local in record.location.locals().chain(address) {
            records[local].push(id);
        }
    }
    let items = function.blocks.iter().flat_map(|block| &block.items);
    let order: Vec<_> =
        items.filter_map(|&item| if let Item::Instruction(id) = item { Some(id) } else { None }).collect();
    let mut queued: IndexVec<InstructionId, _> = index_vec![false; function.instructions.len()];
    let mut deletion = Deletion { function, context, rules, tally, uses, lifetime_uses, records };
    let mut queue = Vec::new();
    let mut sweep = order.into_iter();
    // The sweep passes over the instructions that are queued. The queue is taken up once the sweep is done.
    while let Some(id) = sweep.find(|&id| !queued[id]).or_else(|| queue.pop()) {
        if deletion.is_dead(id) {
            for operand in deletion.delete(id) {
                queued[operand] = true;
                queue.push(operand);
            }
        }
    }
}

pub fn is_lifetime_marker(instruction: &Instruction) -> bool {
    instruction.calls("llvm.lifetime.")
}

impl<'a> Deletion<'_, 'a> {
    fn is_dead(&self, id: InstructionId) -> bool {
        let instruction = &self.function.instructions[id];
        let is_used = instruction.result.is_some_and(|result| self.uses[result] > 0);
        !instruction.deleted && !is_used && !instruction.is_terminator() && self.has_no_effect(instruction)
    }

    fn has_no_effect(&self, instruction: &Instruction) -> bool {
        let last = instruction.operands.last().map(|operand| operand.value);
        match &instruction.kind {
            Kind::Load { ordered, .. } => !ordered,
            Kind::Store { .. } => false,
            Kind::Call(_) if is_lifetime_marker(instruction) => match last {
                Some(object @ Value::Local(local)) => {
                    self.function.definition(object).is_none_or(|object| matches!(object.kind, Kind::Alloca(_)))
                        && self.uses[local] == self.lifetime_uses[local]
                }
                other => other.is_some_and(Value::is_undefined),
            },
            Kind::Call(_) if instruction.calls("llvm.assume") => {
                instruction.operands.len() == 2 && last == Some(Value::Constant("true"))
            }
            Kind::Call(call) => {
                let effects = self.context.effects(call);
                instruction.calls("llvm.stacksave")
                    || effects.only_computes_a_result()
                    || effects.only_allocates(call.callee)
            }
            Kind::Opaque => {
                const PURE: &str = "fneg fadd fsub fmul fdiv frem fcmp fptrunc fpext fptoui fptosi uitofp sitofp \
                    addrspacecast extractelement insertelement shufflevector extractvalue insertvalue";
                PURE.split(' ').any(|opcode| opcode == instruction.opcode)
            }
            _ => true,
        }
    }

    /// Returns the instructions that die with this one.
    fn delete(&mut self, id: InstructionId) -> SmallVec<[InstructionId; 2]> {
        if let Some(result) = self.function.instructions[id].result {
            self.salvage_records(id, result);
        }
        self.function.instructions[id].deleted = true;
        self.tally.deleted_instructions += 1;
        let (instruction, mut dying) = (&self.function.instructions[id], SmallVec::new());
        for local in instruction.locals() {
            self.uses[local] -= 1;
            self.lifetime_uses[local] -= usize::from(is_lifetime_marker(instruction));
            dying.extend(self.function.locals[local].definition.filter(|&definition| self.is_dead(definition)));
        }
        dying
    }

    fn salvage_records(&mut self, id: InstructionId, result: LocalId) {
        let users = std::mem::take(&mut self.records[result]);
        if users.is_empty() {
            return;
        }
        let instruction = &self.function.instructions[id];
        let (opcode, rewrite) =
            (instruction.opcode, Rewrite::new(self.function, instruction, self.context, self.rules));
        for user in users {
            let record = &mut self.function.records[user];
            let describes = Describes::of(record, &self.context.metadata);
            // The address of a `#dbg_assign` is salvaged too, but only its value is counted.
            let address =
                record.assignment.as_mut().map(|assignment| (&mut assignment.address, Describes::Address, false));
            for (location, describes, is_counted) in
                address.into_iter().chain([(&mut record.location, describes, true)])
            {
                if !location.locals().any(|local| local == result) {
                    continue;
                }
                let known: SmallVec<[_; 4]> = location.locals().collect();
                let outcome = salvage(location, describes, &rewrite);
                for local in location.locals().filter(|local| !known.contains(local)) {
                    self.records[local].push(user);
                }
                record.changed = true;
                if is_counted {
                    self.tally.count(SalvageStage::Deletion, opcode, outcome);
                }
            }
        }
    }
}

fn salvage<'a>(
    location: &mut Location<'a>,
    describes: Describes,
    rewrite: &Result<Rewrite<'a>, Miss>,
) -> Result<(), Miss> {
    match rewrite {
        Ok(rewrite) => rewrite.apply(location, describes),
        Err(miss) => {
            location.kill();
            Err(*miss)
        }
    }
}
