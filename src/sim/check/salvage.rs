//! Checks each salvaged record against the instructions that it was salvaged over.
//!
//! The instructions behind a record run on sample inputs, deleted ones and surviving ones alike, so
//! that the surviving operands take only values that they can have. The debugger then sees those
//! operands in registers, zero-extended as llc leaves them.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::arithmetic::{self, Computed, Memory, WIDEST, signed, truncated};
use super::intent::Intent;
use super::{Counterexample, Findings, scramble};
use crate::dwarf::evaluate::{self, BaseType, Piece, Target};
use crate::ir::{
    Computation, Context, Fragment, Function, Instruction, Item, Kind, LocalId, Location, Operand, Operation, Record,
    RecordId, Value, describe_location,
};
use crate::sim::encode::Bytecode;
use crate::sim::encode::ENCODING;
use crate::sim::lowered_expression::LoweredExpression;

const SAMPLES: u64 = 192;
/// The first samples use only small numbers, which make the clearest counterexamples.
const SMALL_SAMPLES: u64 = 32;
/// A record behind more instructions than this is not checked.
const MOST_STEPS: usize = 400;
/// Past this many, surviving instructions are taken as inputs.
const MOST_SURVIVING_STEPS: usize = 24;
/// How many items past a salvaged load are searched for stores. If there are more, it cannot pass.
const STORE_SEARCH: usize = 256;

pub fn check_salvage<'a>(function: &Function<'a>, originals: &[Location<'a>], context: &Context<'a>) -> Findings {
    let mut findings = Findings::default();
    for (id, (record, original)) in function.records.iter().zip(originals).enumerate() {
        let now = &record.location;
        let over_deleted =
            original.operands.iter().any(|operand| function.definition(operand.value).is_some_and(|i| i.deleted));
        let is_salvaged = over_deleted || (now.expression.is_implicit() && now.expression.computes());
        if is_salvaged && !record.deleted && !now.is_killed() {
            match Trial::new(function, context, id, original) {
                Some(trial) => trial.run(&mut findings),
                None => findings.unchecked += 1,
            }
        }
    }
    findings
}

/// The instructions behind some values, in an order that can be run.
#[derive(Default)]
struct Slice<'a> {
    inputs: Vec<LocalId>,
    steps: Vec<(LocalId, Computation, SmallVec<[Operand<'a>; 3]>)>,
    seen: FxHashSet<LocalId>,
}

impl<'a> Slice<'a> {
    fn include(&mut self, value: Value, function: &Function<'a>, context: &Context) -> Option<()> {
        let Some(local) = value.local().filter(|&local| self.seen.insert(local)) else { return Some(()) };
        (self.seen.len() <= MOST_STEPS).then_some(())?;
        let definition = function.definition(value);
        let deleted = definition.is_some_and(|definition| definition.deleted);
        let computation = definition.and_then(|definition| function.computation(definition, &context.types));
        let runs = |computation: &Computation| {
            let worth_running = self.seen.len() <= MOST_SURVIVING_STEPS && computation.operation != Operation::Load;
            arithmetic::is_computable(computation) && (deleted || worth_running)
        };
        match computation.filter(|(computation, _)| runs(computation)) {
            Some((computation, operands)) => {
                operands.iter().try_for_each(|operand| self.include(operand.value, function, context))?;
                self.steps.push((local, computation, operands));
            }
            None if deleted => return None,
            None => self.inputs.push(local),
        }
        Some(())
    }
}

/// One record, ready to be tried on samples.
struct Trial<'t, 'a> {
    function: &'t Function<'a>,
    context: &'t Context<'a>,
    record: &'t Record<'a>,
    intent: Intent<'a>,
    slice: Slice<'a>,
    /// Stores that may run after a salvaged load, while the record holds.
    stores: Vec<&'t Instruction<'a>>,
    has_every_store: bool,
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

impl<'t, 'a> Trial<'t, 'a> {
    fn new(
        function: &'t Function<'a>,
        context: &'t Context<'a>,
        id: RecordId,
        original: &Location<'a>,
    ) -> Option<Self> {
        let record = &function.records[id];
        let intent = Intent::of(record, original, context)?;
        let mut slice = Slice::default();
        let operands = intent.location.operands.iter().chain(&record.location.operands);
        operands.into_iter().try_for_each(|operand| slice.include(operand.value, function, context))?;
        let loads = slice.steps.iter().filter(|step| step.1.operation == Operation::Load);
        let (mut stores, mut has_every_store) = (Vec::new(), true);
        for load in loads {
            has_every_store &= find_stores_after(function, load.0, id, &mut stores);
        }
        let operands = stores.iter().flat_map(|store| &store.operands);
        operands.into_iter().try_for_each(|operand| slice.include(operand.value, function, context))?;
        Some(Self {
            function,
            context,
            record,
            intent,
            slice,
            stores,
            has_every_store,
            bytecode: encode(record, context)?,
        })
    }

    fn value(&self, operand: &Operand, values: &FxHashMap<LocalId, Computed>) -> Computed {
        match operand.value {
            Value::Local(local) => values.get(&local).copied().unwrap_or_default(),
            Value::Constant(_) => Computed::defined(arithmetic::constant(operand, &self.context.types)),
        }
    }

    fn sample(&self, number: u64) -> Sample {
        let types = &self.context.types;
        let constants = self.slice.steps.iter().flat_map(|step| &step.1.inputs).filter_map(|input| input.constant);
        let constants: SmallVec<[_; 8]> = constants.collect();
        let mut values = FxHashMap::default();
        for (&input, index) in self.slice.inputs.iter().zip(0..) {
            let (seed, bits) = (scramble([number, index]), types.bits(self.function.locals[input].ty));
            // A comparison with a constant only turns at that constant.
            let value = match constants.get((seed >> 32) as usize % (6 * constants.len() + 1)) {
                Some(&constant) => truncated(constant as u128, bits),
                None if number < SMALL_SAMPLES => truncated(u128::from(seed % 19).wrapping_sub(9), bits),
                None => arithmetic::interesting(seed, bits),
            };
            values.insert(input, Computed::defined(value));
        }
        let memory = Memory::default();
        for (result, computation, operands) in &self.slice.steps {
            let inputs: SmallVec<[_; 3]> = operands.iter().map(|operand| self.value(operand, &values)).collect();
            values.insert(*result, arithmetic::compute(computation, &inputs, &|at, bytes| memory.read(at, bytes)));
        }
        let widest = if self.record.location.expression.computes() { types.address_bits() } else { WIDEST };
        let operands = self.record.location.operands.iter();
        let registers =
            operands.map(|operand| (types.bits(operand.ty) <= widest).then(|| self.value(operand, &values).value));
        Sample { registers: registers.collect(), values, memory }
    }

    fn run(&self, findings: &mut Findings) {
        let (mut compared, mut unreadable) = (false, false);
        for number in 0..SAMPLES {
            let mut sample = self.sample(number);
            let operands: Vec<_> =
                self.intent.location.operands.iter().map(|operand| self.value(operand, &sample.values)).collect();
            let intended = self.intent.evaluate(&operands, &|at, bytes| sample.memory.read(at, bytes));
            if !intended.defined {
                continue;
            }
            // Each store is tried alone, since they may lie on different paths.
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
                    unreadable = true;
                    continue;
                };
                compared = true;

                if let Some(disagreement) = self.intent.compare(intended.value, Fragment::WHOLE, found, &sample) {
                    findings.checked += 1;
                    findings.wrong.push(Counterexample {
                        location: describe_location(self.context, self.function, &self.record.location),
                        when: self.describe(&sample, store.copied()),
                        expected: disagreement.expected,
                        shown: disagreement.shown,
                        ..Counterexample::about(self.record, self.function, self.context)
                    });
                    return;
                }
            }
        }
        let passed = compared && self.has_every_store;
        findings.checked += u64::from(passed);
        findings.unchecked += u64::from(!passed && !unreadable);
        findings.unreadable += u64::from(unreadable);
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
fn encode(record: &Record, context: &Context) -> Option<Bytecode> {
    let address = record.address_in(&record.location);
    let location = address.as_ref().unwrap_or(&record.location);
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

/// Adds the stores that can run after `load` and before `record` gives way to another for its variable.
/// Returns whether the search reached its end.
fn find_stores_after<'f, 'a>(
    function: &'f Function<'a>,
    load: LocalId,
    record: RecordId,
    stores: &mut Vec<&'f Instruction<'a>>,
) -> bool {
    let Some(load) = function.locals[load].definition else { return true };
    let (block, variable) = (function.instructions[load].block, function.records[record].variable.node);
    let start = function.blocks[block].items.iter().position(|&item| item == Item::Instruction(load)).unwrap_or(0);
    let (mut visited, mut budget) = (FxHashSet::default(), STORE_SEARCH);
    // A store on the way to the record counts only once the record is reached.
    let mut paths = vec![(block, start + 1, Some(Vec::new()))];
    'paths: while let Some((block, start, mut before_record)) = paths.pop() {
        for &item in &function.blocks[block].items[start..] {
            let Some(left) = budget.checked_sub(1) else { return false };
            budget = left;
            match item {
                Item::Record(id) if id == record => stores.extend(before_record.take().into_iter().flatten()),
                Item::Record(id) if before_record.is_none() && function.records[id].variable.node == variable => {
                    continue 'paths;
                }
                Item::Instruction(id) if id == load => continue 'paths,
                Item::Instruction(id) => {
                    let instruction = &function.instructions[id];
                    if matches!(instruction.kind, Kind::Store { .. }) && !instruction.deleted {
                        before_record.as_mut().unwrap_or(stores).push(instruction);
                    }
                }
                Item::Record(_) => {}
            }
        }
        let unvisited = function.successors(block).filter(|&next| visited.insert((next, before_record.is_some())));
        paths.extend(unvisited.map(|next| (next, 0, before_record.clone())));
    }
    true
}
