//! Checks each salvaged debug record against the instructions that it was salvaged over.
//!
//! The instructions *behind* a record, which are those that compute its value, run on sample inputs, deleted ones and
//! surviving ones alike, so that the surviving operands take only values that they can have. The debugger then sees
//! those operands in registers, zero-extended as llc leaves them.
//!
//! A load's samples stay within its `!range`, a phi of constants takes only those constants, and a boolean variable is
//! 0 or 1. A salvaged load is tried again after each store that can follow it. An expression in the input is checked
//! against the instructions that LLVM must have salvaged into it, as `ir/formula.rs` works them out.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::arithmetic::{self, Computed, Memory, WIDEST, scramble, signed, truncated};
use super::intent::{Intent, Interpretation};
use crate::dwarf::evaluate::{self, BaseType, Piece, Target};
use crate::ir::{
    Computation, Context, Fragment, Function, Instruction, Item, Kind, LocalId, Location, Operand, Operation, Record,
    RecordId, Value, VariableType, describe_location,
};
use crate::sim::encode::{Bytecode, ENCODING};
use crate::sim::findings::{Counterexample, Findings, UncheckedReason, Verdict};
use crate::sim::lowered_expression::LoweredExpression;
use crate::sim::salvage::Salvaged;

const SAMPLES: u64 = 192;
/// The first samples use only small numbers, which make the clearest counterexamples.
const SMALL_SAMPLES: u64 = 32;
/// A record that was salvaged over more instructions than this is not checked.
const MAX_STEPS: usize = 400;
/// Once this many values have been seen, an instruction that was not deleted is not run, and its result is sampled.
const MAX_SURVIVING_STEPS: usize = 24;
/// How many instructions past a salvaged load are searched for stores. If there are more, the record cannot be called
/// right.
const STORE_SEARCH: usize = 256;

pub fn check_salvage<'a>(function: &Function<'a>, salvaged: &Salvaged<'a>, context: &Context<'a>) -> Findings {
    let mut findings = Findings::default();
    for (id, record) in function.records_in_order() {
        if let Some(verdict) = verdict_on(id, function, salvaged, context) {
            findings.note(verdict, record, function, context);
        }
    }
    findings
}

/// `None` if the record is dead, or was never salvaged.
pub fn verdict_on<'a>(
    id: RecordId,
    function: &Function<'a>,
    salvaged: &Salvaged<'a>,
    context: &Context<'a>,
) -> Option<Verdict> {
    let (record, original, provenance) = (&function.records[id], &salvaged.originals[id], &salvaged.provenance[id]);
    let now = &record.location;
    if now.is_killed() || (!now.is_salvaged() && now.is_same_as(original)) {
        return None;
    }
    let (variable, interpretation) = (VariableType::of(record, &context.metadata), Interpretation::given(provenance));
    let claim = Claim { record, starts_at: Some(id), variable, original, interpretation, now };
    Some(provenance.clone().unwrap_or(Verdict::Right).or_worse(claim.judge(function, context)))
}

/// The claim that the location `now` shows what `original` meant, once the instructions between the two are deleted.
pub struct Claim<'c, 'a> {
    /// The record that the locations belong to. Only its kind is used.
    pub record: &'c Record<'a>,
    /// The record at which the claim begins to hold, if the function has one.
    pub starts_at: Option<RecordId>,
    pub variable: VariableType,
    pub original: &'c Location<'a>,
    pub interpretation: Interpretation,
    pub now: &'c Location<'a>,
}

impl<'a> Claim<'_, 'a> {
    pub fn judge(&self, function: &Function<'a>, context: &Context<'a>) -> Verdict {
        ClaimCheck::new(self, function, context).map_or_else(Verdict::Unchecked, |check| check.run())
    }
}

/// The instructions behind some values, in an order that can be run.
#[derive(Default)]
struct ProgramSlice<'a> {
    inputs: Vec<LocalId>,
    steps: Vec<(LocalId, Computation, SmallVec<[Operand<'a>; 3]>)>,
    seen: FxHashSet<LocalId>,
}

/// The values that the original location depends on and that are gone from the new one. `None` if one cannot be run, or
/// there are too many.
fn salvaged_values<'a>(
    claim: &Claim<'_, 'a>,
    function: &Function<'a>,
    context: &Context,
) -> Option<FxHashSet<LocalId>> {
    let (mut salvaged_over, mut pending) = (FxHashSet::default(), Vec::from_iter(claim.original.locals()));
    while let Some(local) = pending.pop() {
        if !claim.now.locals().any(|kept| kept == local) && salvaged_over.insert(local) {
            let (computation, operands) =
                function.computation(function.definition(Value::Local(local))?, &context.types)?;
            if !arithmetic::is_computable(&computation) || salvaged_over.len() > MAX_STEPS {
                return None;
            }
            pending.extend(operands.iter().filter_map(|operand| operand.value.local()));
        }
    }
    Some(salvaged_over)
}

impl<'a> ProgramSlice<'a> {
    fn include(
        &mut self,
        value: Value,
        salvaged_over: &FxHashSet<LocalId>,
        function: &Function<'a>,
        context: &Context,
    ) {
        let Some(local) = value.local() else { return };
        if !self.seen.insert(local) {
            return;
        }
        let computation =
            function.definition(value).and_then(|defining| function.computation(defining, &context.types));
        let should_run = |computation: &Computation| {
            let worth_running = self.seen.len() <= MAX_SURVIVING_STEPS && computation.operation != Operation::Load;
            salvaged_over.contains(&local) || (arithmetic::is_computable(computation) && worth_running)
        };
        match computation.filter(|(computation, _)| should_run(computation)) {
            Some((computation, operands)) => {
                for operand in &operands {
                    self.include(operand.value, salvaged_over, function, context);
                }
                self.steps.push((local, computation, operands));
            }
            None => self.inputs.push(local),
        }
    }
}

/// One claim, ready to be tried on samples.
struct ClaimCheck<'t, 'a> {
    function: &'t Function<'a>,
    context: &'t Context<'a>,
    now: &'t Location<'a>,
    intent: Intent<'a>,
    slice: ProgramSlice<'a>,
    /// Stores that may run after a salvaged load, while the record holds.
    stores: Vec<&'t Instruction<'a>>,
    /// Set if the claim may be false even though every sample passes.
    unchecked_reason: Option<UncheckedReason>,
    bytecode: Bytecode,
}

struct Sample {
    values: FxHashMap<LocalId, Computed>,
    /// Register `n` holds operand `n`, unless it is too wide for one.
    registers: Vec<Option<u128>>,
    memory: Memory,
}

impl Target for Sample {
    fn register(&self, number: u16) -> Option<u128> {
        *self.registers.get(usize::from(number))?
    }

    fn memory(&self, address: u64, bytes: u32) -> Option<u128> {
        Some(self.memory.read(address, bytes))
    }

    fn base_type(&self, offset: usize) -> Option<BaseType> {
        Some(BaseType::from_code(offset))
    }
}

impl<'t, 'a> ClaimCheck<'t, 'a> {
    fn new(
        claim: &Claim<'t, 'a>,
        function: &'t Function<'a>,
        context: &'t Context<'a>,
    ) -> Result<Self, UncheckedReason> {
        let Claim { record, starts_at, variable, original, interpretation, now } = *claim;
        let intent = Intent::of(record, original, (variable, interpretation), (function, &context.types))?;
        let salvaged_over = salvaged_values(claim, function, context).ok_or(UncheckedReason::TooComplex)?;
        let mut slice = ProgramSlice::default();
        for operand in intent.location.operands.iter().chain(&now.operands) {
            slice.include(operand.value, &salvaged_over, function, context);
        }
        let (mut stores, mut unchecked_reason) = (Vec::new(), intent.unchecked_reason);
        for (load, ..) in slice.steps.iter().filter(|(_, computation, _)| computation.operation == Operation::Load) {
            if !starts_at.is_some_and(|starts_at| find_stores_after(*load, starts_at, (function, context), &mut stores))
            {
                unchecked_reason = Some(UncheckedReason::Memory);
            }
        }
        for operand in stores.iter().flat_map(|store| &store.operands) {
            slice.include(operand.value, &salvaged_over, function, context);
        }
        let bytecode = encode(record, now, context).ok_or(UncheckedReason::UnknownOperation)?;
        Ok(Self { function, context, now, intent, slice, stores, unchecked_reason, bytecode })
    }

    /// Brings a sample into the range that the IR gives an input, if it gives one.
    fn within_ir_range(&self, input: LocalId, value: u128, bits: u32) -> u128 {
        let Some(definition) = self.function.definition(Value::Local(input)) else { return value };
        if let Some([start, end]) = definition.range.and_then(|range| self.context.metadata.first_range(range)) {
            let (start, length) = (start as u128, truncated(end.wrapping_sub(start) as u128, bits));
            let offset = truncated(value.wrapping_sub(start), bits).checked_rem(length);
            return offset.map_or(value, |offset| truncated(start.wrapping_add(offset), bits));
        }
        if let Kind::Phi = definition.kind {
            let incoming: Option<Vec<_>> =
                definition.operands.iter().map(|it| self.context.types.integer(it)).collect();
            if let Some(constants) = incoming.filter(|constants| !constants.is_empty()) {
                return truncated(constants[(value % constants.len() as u128) as usize] as u128, bits);
            }
        }
        value
    }

    fn value(&self, operand: &Operand, values: &FxHashMap<LocalId, Computed>) -> Computed {
        match operand.value {
            Value::Local(local) => values.get(&local).copied().unwrap_or_default(),
            Value::Constant(_) => Computed::defined(arithmetic::constant(operand, &self.context.types)),
        }
    }

    fn sample(&self, number: u64) -> Sample {
        let types = &self.context.types;
        let constants = self
            .slice
            .steps
            .iter()
            .flat_map(|(_, computation, _)| &computation.inputs)
            .filter_map(|input| input.constant);
        let constants: SmallVec<[_; 8]> = constants.collect();
        let mut values = FxHashMap::default();
        for (&input, index) in self.slice.inputs.iter().zip(0..) {
            let (seed, bits) = (scramble([number, index]), types.bits(self.function.locals[input].ty));
            // A comparison changes its result only at its constant, so about one sample in six is one of the constants.
            let value = match constants.get((seed >> 32) as usize % (6 * constants.len() + 1)) {
                Some(&constant) => truncated(constant as u128, bits),
                None if number < SMALL_SAMPLES => truncated(u128::from(seed % 19).wrapping_sub(9), bits),
                None => arithmetic::interesting(seed, bits),
            };
            values.insert(input, Computed::defined(self.within_ir_range(input, value, bits)));
        }
        let memory = Memory::default();
        for (result, computation, operands) in &self.slice.steps {
            let inputs: SmallVec<[_; 3]> = operands.iter().map(|operand| self.value(operand, &values)).collect();
            values.insert(*result, arithmetic::compute(computation, &inputs, &|at, bytes| memory.read(at, bytes)));
        }
        let widest = if self.now.expression.computes() { types.address_bits() } else { WIDEST };
        let operands = self.now.operands.iter();
        let registers =
            operands.map(|operand| (types.bits(operand.ty) <= widest).then(|| self.value(operand, &values).value));
        Sample { registers: registers.collect(), values, memory }
    }

    fn run(&self) -> Verdict {
        let (mut compared, mut verdict) = (false, Verdict::right_unless(self.unchecked_reason));
        for number in 0..SAMPLES {
            let mut sample = self.sample(number);
            let operands: Vec<_> =
                self.intent.location.operands.iter().map(|operand| self.value(operand, &sample.values)).collect();
            let Some(intended) = self.intent.evaluate(&operands, &|at, bytes| sample.memory.read(at, bytes)) else {
                continue;
            };
            // Each store is tried alone, since they may lie on different paths. The first round has no store.
            for store in [None].into_iter().chain(self.stores.iter().map(Some)) {
                if let Some(store) = store {
                    let [value, address] = [0, 1].map(|index| self.value(&store.operands[index], &sample.values).value);
                    sample.memory = Memory::default();
                    sample.memory.write(
                        address as u64,
                        self.context.types.bits(store.operands[0].ty).div_ceil(8),
                        value,
                    );
                }
                let address_size = (self.context.types.address_bits() / 8) as u8;
                let found = evaluate::locate(&self.bytecode.0, gimli::Encoding { address_size, ..ENCODING }, &sample);
                let Ok(&[Piece { found, .. }]) = found.as_deref() else {
                    verdict = Verdict::Unreadable;
                    continue;
                };
                compared = true;
                match self.intent.compare(intended.value, Fragment::WHOLE, found, &sample) {
                    None => {}
                    Some(_) if intended.overflowed => {
                        verdict = verdict.or_worse(Verdict::Unchecked(UncheckedReason::Overflow))
                    }
                    Some(disagreement) => {
                        return Verdict::Wrong(Box::new(Counterexample {
                            location: describe_location(self.context, self.function, self.now),
                            when: self.describe(&sample, store.copied()),
                            expected: disagreement.expected,
                            shown: disagreement.shown,
                        }));
                    }
                }
            }
        }
        if compared { verdict } else { verdict.or_worse(Verdict::Unchecked(UncheckedReason::NotReached)) }
    }

    fn describe(&self, sample: &Sample, store: Option<&Instruction>) -> String {
        let inputs = self.slice.inputs.iter().map(|input| {
            let (local, value) = (&self.function.locals[*input], sample.values[input].value);
            match self.context.types.bits(local.ty) {
                _ if self.context.types.is_pointer(local.ty) => format!("{} = {value:#x}", local.name),
                1 => format!("{} = {value}", local.name),
                bits => format!("{} = {}", local.name, signed(value, bits)),
            }
        });
        let store = store.and_then(|store| store.span).map(|span| span.of(self.context.text));
        let store = store.map(|text| format!("after `{}`", text.split(", !").next().unwrap_or(text)));
        inputs.chain(store).collect::<Vec<_>>().join(", ")
    }
}

/// The DWARF that llc writes for the record, with operand `n` in register `n`.
pub(super) fn encode(record: &Record, location: &Location, context: &Context) -> Option<Bytecode> {
    let address = record.address_in(location);
    let location = address.as_ref().unwrap_or(location);
    let mut bytecode = Bytecode::default();
    if address.is_none() && location.explicit_body().len() == 1 && location.operands.len() == 1 {
        bytecode.register(0);
        return Some(bytecode);
    }
    let lowered = LoweredExpression::of(location, context);
    bytecode.extend(&lowered.body, |bytecode, index, _| {
        match lowered.constants[index].and_then(|literal| i64::try_from(literal).ok()) {
            Some(literal) => bytecode.constant(literal as u64),
            None => bytecode.register_plus(index.try_into().ok()?, 0),
        };
        Some(false)
    })?;
    if address.is_none() {
        bytecode.op(gimli::DW_OP_stack_value);
    }
    Some(bytecode)
}

/// The pointer that an address is a constant offset from.
fn base_of<'a>(address: Value<'a>, function: &Function<'a>) -> Value<'a> {
    let step = |&address: &Value<'a>| {
        let gep = function.definition(address).filter(|it| matches!(it.kind, Kind::Gep(_)))?;
        gep.operands[1..].iter().all(|index| index.value.local().is_none()).then(|| gep.operands[0].value)
    };
    std::iter::successors(Some(address), step).take(MAX_STEPS).last().unwrap_or(address)
}

/// Adds the stores that can run after `load` and before `record` gives way to another for its variable.
/// Returns whether trying those stores is enough to show that nothing overwrites the value. It is not enough if there
/// is a call or a store through an unrelated pointer, since samples cannot show what those write.
fn find_stores_after<'f, 'a>(
    load: LocalId,
    record: RecordId,
    (function, context): (&'f Function<'a>, &Context),
    stores: &mut Vec<&'f Instruction<'a>>,
) -> bool {
    let Some(load) = function.locals[load].definition else { return true };
    let (block, variable) = (function.instructions[load].block, function.records[record].variable.node);
    let start = function.blocks[block].items.iter().position(|&item| item == Item::Instruction(load)).unwrap_or(0);
    let (mut visited, mut budget) = (FxHashSet::default(), STORE_SEARCH);
    let (base, mut writers) = (base_of(function.instructions[load].operands[0].value, function), Vec::new());
    let may_write = |instruction: &Instruction| match &instruction.kind {
        Kind::Call(call) => !context.effects(call).never_writes,
        kind => matches!(kind, Kind::Store { .. }) || matches!(instruction.opcode, "cmpxchg" | "atomicrmw" | "va_arg"),
    };
    // Each path holds the writers that it has passed before reaching the record. They count only if it does reach it.
    let mut paths = vec![(block, start + 1, Some(Vec::new()))];
    'paths: while let Some((block, start, mut before_record)) = paths.pop() {
        for &item in &function.blocks[block].items[start..] {
            if budget == 0 {
                break 'paths;
            }
            match item {
                Item::Record(id) if id == record => writers.extend(before_record.take().into_iter().flatten()),
                Item::Record(id) if before_record.is_none() && function.records[id].variable.node == variable => {
                    continue 'paths;
                }
                Item::Instruction(id) if id == load => continue 'paths,
                Item::Instruction(id) => {
                    let instruction = &function.instructions[id];
                    budget -= 1;
                    if may_write(instruction) && !instruction.deleted {
                        before_record.as_mut().unwrap_or(&mut writers).push(instruction);
                    }
                }
                Item::Record(_) => {}
            }
        }
        let unvisited = function.successors(block).filter(|&next| visited.insert((next, before_record.is_some())));
        paths.extend(unvisited.map(|next| (next, 0, before_record.clone())));
    }
    let is_store = |writer: &&Instruction| matches!(writer.kind, Kind::Store { .. });
    stores.extend(writers.iter().copied().filter(is_store));
    budget > 0 && writers.iter().all(|writer| is_store(writer) && base_of(writer.operands[1].value, function) == base)
}
