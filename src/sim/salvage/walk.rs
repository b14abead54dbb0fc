//! Salvages a debug record by walking back through the instructions that define its value, without deleting them.
//!
//! In a coroutine, a `#dbg_declare` is followed through loads, stores, GEPs and casts to the frame pointer. Each load
//! but the outermost adds a dereference, and under `arithmetic=exact` that one does too. A step that needs a second
//! operand ends the walk, and the declare stays as it was.

use rustc_hash::FxHashMap;

use super::fold::fold;
use super::rewrite::{Describes, Rewrite};
use super::rules::Rules;
use super::tally::{Miss, SalvageCounts, SalvageStage};
use crate::ir::{Context, Function, Instruction, Kind, LocalId, Location, Op, Operand, RecordKind, Value};

/// The most steps in a walk. A limit is needed because unreachable code may define a value in terms of itself.
const LONGEST_WALK: usize = 256;

/// The value at which a walk ended, and why.
pub struct Blocked {
    pub local: LocalId,
    pub miss: Miss,
}

/// Rewrites a location until every operand is `available`. `step` is told of each instruction that is walked through,
/// and of its rule.
pub fn walk_back<'a>(
    location: &mut Location<'a>,
    describes: Describes,
    (function, context): (&Function<'a>, &Context),
    rules: Rules,
    available: impl Fn(LocalId) -> bool,
    mut step: impl FnMut(&Instruction<'a>, &'static str),
) -> Result<(), Blocked> {
    let mut steps_left = LONGEST_WALK;
    loop {
        let Some(local) = location.locals().find(|&local| !available(local)) else { return Ok(()) };
        let blocked = |miss| Blocked { local, miss };
        steps_left = steps_left.checked_sub(1).ok_or(blocked(Miss::TooLong))?;
        let instruction = function.definition(Value::Local(local)).ok_or(blocked(Miss::NoRule))?;
        let rewrite = Rewrite::new(function, instruction, context, rules).map_err(blocked)?;
        rewrite.apply(location, describes).map_err(blocked)?;
        step(instruction, rewrite.rule);
    }
}

/// Walks back as instruction selection does for a record whose value was folded away. Each step is tallied. On a
/// miss the location is killed.
pub fn walk_to_available<'a>(
    location: &mut Location<'a>,
    describes: Describes,
    (function, context): (&Function<'a>, &Context),
    rules: Rules,
    available: impl Fn(LocalId) -> bool,
    tally: &mut SalvageCounts,
) {
    let count = |instruction: &Instruction, _| tally.count(SalvageStage::Selection, instruction.opcode, Ok(()));
    if let Err(Blocked { local, miss }) = walk_back(location, describes, (function, context), rules, available, count) {
        if let Some(instruction) = function.definition(Value::Local(local)) {
            tally.count(SalvageStage::Selection, instruction.opcode, Err(miss));
        }
        location.kill();
    }
}

/// Makes each declare whose storage leads back to the coroutine's frame describe it from the frame
/// pointer, which outlives the instructions on the way.
pub fn walk_to_coroutine_frame<'a>(
    function: &mut Function<'a>,
    context: &Context<'a>,
    rules: Rules,
    tally: &mut SalvageCounts,
) {
    let is_continuation = [".resume", ".destroy", ".cleanup"].iter().any(|part| function.name.ends_with(part));
    let begin = function.instructions.iter().find(|instruction| instruction.calls("llvm.coro.begin"));
    let parameter = if is_continuation { function.parameter_ids().next() } else { None };
    let Some(frame) = parameter.or(begin.and_then(|begin| begin.result)) else { return };
    let walk = FrameWalk { stored: slots_stored_once(function), function, context, rules, frame };
    let declares = function.records.iter_enumerated().filter(|(_, record)| record.kind == RecordKind::Declare);
    let walked: Vec<_> = declares.filter_map(|(id, record)| Some((id, walk.to_frame(&record.location)?))).collect();
    for (id, (location, opcodes)) in walked {
        let outcome = location.as_ref().map(|_| ()).map_err(|miss| *miss);
        opcodes.iter().for_each(|opcode| tally.count(SalvageStage::Coroutine, opcode, outcome));
        if let Ok(location) = location {
            function.records[id].location = location;
            function.records[id].changed = true;
        }
    }
}

/// The value in each alloca that has one store and otherwise only loads.
fn slots_stored_once<'a>(function: &Function<'a>) -> FxHashMap<LocalId, Operand<'a>> {
    let mut stored = FxHashMap::default();
    for (slot, users) in function.users().into_iter_enumerated() {
        let is_alloca = function.definition(Value::Local(slot)).is_some_and(|it| matches!(it.kind, Kind::Alloca(_)));
        let users = users.iter().map(|&user| &function.instructions[user]);
        let mut not_loads = users.filter(|user| !matches!(user.kind, Kind::Load { .. }));
        if is_alloca
            && let (Some(store), None) = (not_loads.next(), not_loads.next())
            && matches!(store.kind, Kind::Store { .. })
            && store.operands[1].value == Value::Local(slot)
        {
            stored.insert(slot, store.operands[0]);
        }
    }
    stored
}

struct FrameWalk<'w, 'a> {
    function: &'w Function<'a>,
    context: &'w Context<'a>,
    rules: Rules,
    frame: LocalId,
    stored: FxHashMap<LocalId, Operand<'a>>,
}

impl<'a> FrameWalk<'_, 'a> {
    /// The new location with the opcodes walked through, or a miss with the opcode that ended the
    /// walk. `None` if the storage is the frame already, or lies elsewhere.
    fn to_frame(&self, start: &Location<'a>) -> Option<(Result<Location<'a>, Miss>, Vec<&'a str>)> {
        let (mut location, mut opcodes) = (start.clone(), Vec::new());
        while opcodes.len() < LONGEST_WALK && !location.is_list {
            let storage = location.operands.first()?.value;
            if storage == Value::Local(self.frame) {
                return (!opcodes.is_empty()).then_some((Ok(location), opcodes));
            }
            let instruction = self.function.definition(storage)?;
            if let Kind::Load { .. } = instruction.kind {
                let address = instruction.operands[0];
                let stored = address.value.local().and_then(|slot| self.stored.get(&slot));
                // LLVM adds no dereference for the outermost load: it takes the declare to mean the memory read.
                let is_reload = opcodes.is_empty() && !self.rules.exact;
                if stored.is_none() && !is_reload {
                    location.expression.0.insert(0, Op::Deref);
                    fold(&mut location.expression);
                }
                location.operands[0] = *stored.unwrap_or(&address);
            } else {
                let step = Rewrite::new(self.function, instruction, self.context, self.rules).ok()?;
                if let Err(miss) = step.apply(&mut location, Describes::Address) {
                    return Some((Err(miss), vec![instruction.opcode]));
                }
            }
            opcodes.push(instruction.opcode);
        }
        None
    }
}
