//! Runs a function's IR and its machine code side by side, and before each machine instruction compares every variable
//! as the emitted DWARF gives it with the value that its last debug record gave it in the IR.
//!
//! Branches ignore their conditions and go to the block that has been visited least, so any path may be taken. Nothing
//! here relies on `sim::track` to say where a value is: the machine state is concrete, and the DWARF is read from
//! bytes.

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::arithmetic::scramble;
use super::intent::{Intended, Intent, Interpretation};
use super::interpreter::{IrState, MachineState, Semantics};
use super::readback::EmittedFunction;
use super::salvage::verdict_on;
use crate::dwarf::evaluate::{self, Found, Piece, Target};
use crate::ir::{BlockId, Fragment, InstructionId, Item, Kind, RecordId, VariableType};
use crate::sim::encode::{ENCODING, disassemble};
use crate::sim::findings::{Counterexample, Findings, UncheckedReason, Verdict};
use crate::sim::machine::{Action, MachineBlockId, Step, StepId, VariableId};
use crate::sim::model::{Lowered, Version};
use crate::sim::track::is_declare_in_frame;

/// Even a function of one block is run on this many sets of arguments.
const FEWEST_RUNS: u64 = 8;
/// Runs go on until every block has been seen this often...
const VISITS_WANTED: u32 = 3;
/// ...or until the average block has been seen this often.
const MAX_VISITS: usize = 24;
/// A run passes through at most this many blocks that have been seen enough.
const MAX_EXTRA_VISITS: usize = 400;

struct Checker<'c, 'a> {
    version: &'c Version<'a>,
    /// Each record's variable. `None` if the record is deleted, or its scope has no code.
    variables: IndexVec<RecordId, Option<VariableId>>,
    intents: IndexVec<RecordId, Result<Intent<'a>, UncheckedReason>>,
    /// For each step, the variables that have a location as it begins, and their expressions.
    locations: &'c IndexVec<StepId, Vec<(VariableId, &'c [u8])>>,
    /// `None` for a record whose location was never seen.
    verdicts: IndexVec<RecordId, Option<Verdict>>,
    /// For each record, whether some run had an intended value to compare it with. A poison value does not count.
    compared: IndexVec<RecordId, bool>,
}

/// For each variable, the records in force, with the value or address that each gave. That is `None` if it is poison or
/// unknown.
type InForce = FxHashMap<VariableId, SmallVec<[(RecordId, Option<Intended>); 1]>>;

/// For each step that is an instruction, the variables that have a location there, with their expressions.
fn locations_by_step<'e>(
    lowered: &Lowered,
    emitted: &'e EmittedFunction,
) -> IndexVec<StepId, Vec<(VariableId, &'e [u8])>> {
    let steps = &lowered.code.steps;
    let first_step_from = |address| steps.raw.partition_point(|step| step.address < address);
    let mut locations: IndexVec<StepId, Vec<_>> = index_vec![Vec::new(); steps.len()];
    let variables = lowered.scopes.in_order().flat_map(|(_, scope)| scope.variables.iter().copied());
    for (variable, entries) in variables.zip(&emitted.variables) {
        for (range, bytecode) in entries {
            for step in (first_step_from(range.start)..first_step_from(range.end)).map(StepId::new) {
                if steps[step].size > 0 {
                    locations[step].push((variable, &bytecode[..]));
                }
            }
        }
    }
    locations
}

pub fn check_lowering<'a>(lowered: &Lowered<'_, 'a>, version: &Version<'a>, emitted: &EmittedFunction) -> Findings {
    let (code, function, context) = (&lowered.code, &version.function, lowered.context);
    let locations = locations_by_step(lowered, emitted);
    let variables = function
        .records
        .iter()
        .map(|record| if record.deleted { None } else { lowered.scopes.variable(record.instance(&context.metadata)) });
    let intents = function.records.iter_enumerated().map(|(id, record)| {
        let read_as =
            (VariableType::of(record, &context.metadata), Interpretation::given(&version.salvaged.provenance[id]));
        Intent::of(record, &version.salvaged.originals[id], read_as, (function, &context.types))
    });
    let (verdicts, compared) = (index_vec![None; function.records.len()], index_vec![false; function.records.len()]);
    let mut checker = Checker {
        version,
        variables: variables.collect(),
        intents: intents.collect(),
        locations: &locations,
        verdicts,
        compared,
    };
    let semantics = Semantics::new(function, code, &context.types);
    let mut visits: IndexVec<MachineBlockId, u32> = index_vec![0; code.blocks.len()];
    for seed in 0.. {
        let is_over_budget = visits.iter().sum::<u32>() as usize >= MAX_VISITS * visits.len();
        if seed >= FEWEST_RUNS && (is_over_budget || visits.iter().all(|&count| count >= VISITS_WANTED)) {
            break;
        }
        checker.run(&semantics, emitted, seed, &mut visits);
    }
    // Records in blocks that no run entered get a verdict here, so that below they are reported as not reached.
    for (_, step) in visits.indices().filter(|&block| visits[block] == 0).flat_map(|block| code.steps_in(block)) {
        if let Action::Record(id) = step.action
            && checker.variables[id].is_some()
            && !function.records[id].location.is_killed()
        {
            checker.note(id, Verdict::Right);
        }
    }
    let mut findings = Findings::default();
    for (id, verdict) in checker.verdicts.into_iter_enumerated() {
        let Some(in_runs) = verdict else { continue };
        let unchecked_reason = match &checker.intents[id] {
            Ok(intent) if checker.compared[id] => intent.unchecked_reason,
            Ok(intent) => intent.unchecked_reason.or(Some(UncheckedReason::NotReached)),
            Err(unchecked_reason) => Some(*unchecked_reason),
        };
        // The runs try a record on few values, so its arithmetic is also tried alone.
        let alone = verdict_on(id, function, &version.salvaged, context).unwrap_or(Verdict::Right);
        let verdict = in_runs.or_worse(alone).or_worse(Verdict::right_unless(unchecked_reason));
        findings.note(verdict, &function.records[id], function, context);
    }
    findings
}

impl<'a> Checker<'_, 'a> {
    fn note(&mut self, id: RecordId, verdict: Verdict) {
        self.verdicts[id] = Some(self.verdicts[id].take().unwrap_or(Verdict::Right).or_worse(verdict));
    }

    fn run(
        &mut self,
        semantics: &Semantics<'_, 'a>,
        emitted: &EmittedFunction,
        seed: u64,
        visits: &mut IndexVec<MachineBlockId, u32>,
    ) {
        let (code, function) = (semantics.code, semantics.function);
        let (mut ir, mut machine) = (IrState::new(semantics, seed), MachineState::new(semantics, &emitted.types, seed));
        let mut in_force = InForce::default();
        let fixed = function.records.indices().filter(|&id| is_declare_in_frame(&function.records[id], function));
        for id in fixed {
            self.put_in_force(id, self.intended(id, &ir), &mut in_force);
        }
        let (mut block, mut from) = (MachineBlockId::ENTRY, BlockId::ENTRY);

        let mut call_seed = scramble([seed]);
        let mut extra_visits_left = code.blocks.len().min(MAX_EXTRA_VISITS) + 8;
        loop {
            visits[block] += 1;
            call_seed = scramble([call_seed]);
            let mut intended = FxHashMap::default();
            if let Some(source) = code.blocks[block].source {
                intended = self.run_ir_block(&mut ir, source, from, call_seed);
                from = source;
            }
            for (index, step) in code.steps_in(block) {
                for &(variable, bytecode) in &self.locations[index] {
                    let records = in_force.get(&variable).map_or(&[][..], |records| records);
                    self.compare(bytecode, records, variable, step, &machine);
                }
                match step.action {
                    Action::Record(id) if !is_declare_in_frame(&function.records[id], function) => {
                        self.put_in_force(id, intended[&id], &mut in_force)
                    }
                    _ => machine.execute(step, &ir, call_seed),
                }
            }
            let next = code.cfg.successors[block].iter().min_by_key(|&&next| {
                // A block that leaves the function counts double, so that runs last longer.
                let exit_penalty = if code.cfg.successors[next].is_empty() { visits[next] } else { 0 };
                (visits[next] + exit_penalty, scramble([call_seed, next.raw().into()]))
            });
            extra_visits_left -= usize::from(visits[block] > VISITS_WANTED);
            match next {
                Some(&next) if extra_visits_left > 0 => block = next,
                _ => return,
            }
        }
    }

    /// Returns what each record in the block gave its variable.
    fn run_ir_block(
        &self,
        ir: &mut IrState<'_, 'a>,
        block: BlockId,
        from: BlockId,
        call_seed: u64,
    ) -> FxHashMap<RecordId, Option<Intended>> {
        let function = &self.version.function;
        let items = &function.blocks[block].items;
        let is_phi = |id: InstructionId| matches!(function.instructions[id].kind, Kind::Phi);
        let instructions =
            items.iter().filter_map(|&item| if let Item::Instruction(id) = item { Some(id) } else { None });
        ir.enter(from, instructions.filter(|&id| is_phi(id)));
        let mut intended = FxHashMap::default();
        for &item in items {
            match item {
                Item::Record(id) => {
                    intended.insert(id, self.intended(id, ir));
                }
                Item::Instruction(id) if !is_phi(id) => ir.execute(id, call_seed),
                Item::Instruction(_) => {}
            }
        }
        intended
    }

    fn intended(&self, record: RecordId, ir: &IrState) -> Option<Intended> {
        let intent = self.intents[record].as_ref().ok()?;
        let operands: SmallVec<[_; 2]> = intent.location.operands.iter().map(|operand| ir.value(operand)).collect();
        intent.evaluate(&operands, &|address, bytes| ir.memory.read(address, bytes))
    }

    fn put_in_force(&self, id: RecordId, value: Option<Intended>, in_force: &mut InForce) {
        let Some(variable) = self.variables[id] else { return };
        let records = &self.version.function.records;
        let own = in_force.entry(variable).or_default();
        own.retain(|(earlier, _)| !records[*earlier].fragment().overlaps(records[id].fragment()));
        if !self.version.salvaged.originals[id].is_killed() {
            own.push((id, value));
        }
    }

    fn compare(
        &mut self,
        bytecode: &[u8],
        in_force: &[(RecordId, Option<Intended>)],
        variable: VariableId,
        step: &Step,
        machine: &dyn Target,
    ) {
        let records = &self.version.function.records;
        let Ok(pieces) = evaluate::locate(bytecode, ENCODING, machine) else {
            // Of several fragments, there is no telling which one failed.
            for &(id, intended) in in_force {
                let verdict = if in_force.len() == 1 {
                    Verdict::Unreadable
                } else {
                    Verdict::Unchecked(UncheckedReason::NotReached)
                };
                self.note(id, if intended.is_some() { verdict } else { Verdict::Right });
            }
            return;
        };
        let mut offset = 0;
        for Piece { bits, found, .. } in pieces {
            let piece = bits.map_or(Fragment::WHOLE, |bits| Fragment { offset, bits: bits as u32 });
            offset = piece.end();
            if found == Found::Nowhere {
                continue;
            }
            let covers = |fragment: Fragment| fragment.offset <= piece.offset && piece.end() <= fragment.end();
            let (id, expected, shown) = match in_force.iter().find(|(id, _)| covers(records[*id].fragment())) {
                Some(&(id, Some(intended))) => {
                    let part = Fragment { offset: piece.offset - records[id].fragment().offset, ..piece };
                    self.note(id, Verdict::Right);
                    self.compared[id] = true;
                    let intent = self.intents[id].as_ref().ok();
                    match intent.and_then(|intent| intent.compare(intended.value, part, found, machine)) {
                        Some(_) if intended.overflowed => {
                            self.note(id, Verdict::Unchecked(UncheckedReason::Overflow));
                            continue;
                        }
                        Some(disagreement) => (id, disagreement.expected, disagreement.shown),
                        None => continue,
                    }
                }
                Some(&(id, None)) => {
                    self.note(id, Verdict::Right);
                    continue;
                }
                // The DWARF gives a value where no record does. That is charged to the variable's first record.
                None => match self.variables.position(|&own| own == Some(variable)) {
                    Some(id) => (id, "without a value".into(), "having one".into()),
                    None => continue,
                },
            };
            if !matches!(self.verdicts[id], Some(Verdict::Wrong(_))) {
                let (location, when) = (disassemble(bytecode), format!("stopped at +{:#x}", step.address));
                self.note(id, Verdict::Wrong(Box::new(Counterexample { location, when, expected, shown })));
            }
        }
    }
}
