//! The listing that `--trace` prints: a function's machine code from the simulator's own back end, with the value in
//! each *place* (a register or spill slot) and the location of each variable under both policies.

use std::fmt::Write;

use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;

use super::encode::disassemble;
use super::machine::target::Place;
use super::machine::{Action, MachineBlockId, MachineCode, Step, VariableId, VirtualId};
use super::model::Lowered;
use super::policy::Policy;
use super::track::{MachineValue, MachineValues, ValueTable};
use crate::ir::{Fragment, Function, Value, describe_location};

const LOST: &str = "lost";

struct Tracer<'t, 'a> {
    lowered: &'t Lowered<'t, 'a>,
    function: &'t Function<'a>,
    code: &'t MachineCode<'a>,
    machine: MachineValues,
    /// The IR name of each machine value. A place is represented by the value in its low 64 bits.
    names: FxHashMap<MachineValue, String>,
    /// What was last printed for each variable.
    shown: IndexVec<VariableId, String>,
    text: String,
}

pub fn listing(lowered: &Lowered, [before, after]: &[Policy; 2]) -> String {
    let (code, function) = (&lowered.code, &lowered.versions[0].function);
    let mut tracer = Tracer {
        lowered,
        function,
        code,
        machine: MachineValues::new(code, usize::MAX),
        names: FxHashMap::default(),
        shown: index_vec![LOST.into(); lowered.scopes.variables.len()],
        text: format!("@{}: model code; where they differ, locations read {before} => {after}\n", function.name),
    };
    for &block in &code.cfg.order {
        tracer.name_values(block);
    }
    code.blocks.indices().for_each(|block| tracer.block(block));
    tracer.text
}

impl Tracer<'_, '_> {
    /// The value in the low 64 bits of a place, which is a width that every kind of place has.
    fn value_in(&self, place: Place, table: &ValueTable) -> Option<MachineValue> {
        Some(table[self.machine.locations.find(place, 64)?])
    }

    fn virtual_name(&self, id: VirtualId) -> Option<String> {
        let register = self.code.virtuals[id];
        Some(format!("{}{}", self.function.locals[register.local?].name, if register.part == 0 { "" } else { ".high" }))
    }

    fn name_values(&mut self, block: MachineBlockId) {
        let mut table = self.machine.live_in[block].clone();
        for (index, step) in self.code.steps_in(block) {
            self.machine.locations.apply(&mut table, index, step);
            let named = if let Action::Begin = step.action { &step.uses[..] } else { &step.definitions[..] };
            for &(id, place) in named {
                let name = match step.action {
                    Action::Materialize(operand) => Some(self.operand(operand.value)),
                    _ => self.virtual_name(id),
                };
                if let Some((value, name)) = self.value_in(place, &table).zip(name) {
                    self.names.entry(value).or_insert(name);
                }
            }
        }
    }

    fn operand(&self, value: Value) -> String {
        match value {
            Value::Local(local) => self.function.locals[local].name.to_string(),
            Value::Constant(text) => text.to_owned(),
        }
    }

    fn describe_content(&self, place: Place, table: &ValueTable) -> Option<String> {
        Some(format!("{place}={}", self.names.get(&self.value_in(place, table)?)?))
    }

    fn block(&mut self, block: MachineBlockId) {
        let mut table = self.machine.live_in[block].clone();
        let mut places: Vec<_> = self.machine.locations.all.iter().map(|&(place, _)| place).collect();
        places.sort_unstable();
        places.dedup();
        let source = self.code.blocks[block].source.map_or("an edge", |source| &self.function.blocks[source].name);
        let contents: Vec<_> = places.iter().filter_map(|&place| self.describe_content(place, &table)).collect();
        self.line(format!("\nblock {} ({source})  {}", block.index(), contents.join(" ")));
        for (index, step) in self.code.steps_in(block) {
            if step.size > 0 {
                self.variables(step.address);
            }
            let before: Vec<_> = step.changed().map(|place| (place, self.describe_content(place, &table))).collect();
            self.machine.locations.apply(&mut table, index, step);
            let mut effects = Vec::new();
            for (place, old) in before {
                match self.describe_content(place, &table) {
                    Some(new) => effects.push(new),
                    None if old.is_some() => effects.push(format!("{place}=?")),
                    None => {}
                }
            }
            effects.sort();
            effects.dedup();
            if let Some(text) = self.instruction(step, block) {
                let line = step.location.and_then(|location| self.lowered.context.metadata.number(location, "line"));
                let line = line.map_or(String::new(), |line| format!("line {line}"));
                self.line(format!("{:>6x}  {text:<44} {line:<10} {}", step.address, effects.join(" ")));
            }
        }
    }

    fn line(&mut self, line: String) {
        let _ = writeln!(self.text, "{}", line.trim_end());
    }

    fn instruction(&self, step: &Step, block: MachineBlockId) -> Option<String> {
        let places = |pairs: &[(VirtualId, Place)]| {
            pairs.iter().map(|(_, place)| place.to_string()).collect::<Vec<_>>().join(", ")
        };
        let assigned =
            if step.definitions.is_empty() { String::new() } else { format!("{} = ", places(&step.definitions)) };
        Some(match step.action {
            Action::Enter => "enter".into(),
            Action::Begin if step.uses.is_empty() => return None,
            Action::Begin => {
                let phis =
                    step.uses.iter().filter_map(|&(id, place)| Some(format!("{} in {place}", self.virtual_name(id)?)));
                format!("phi {}", phis.collect::<Vec<_>>().join(", "))
            }
            Action::Record(id) => {
                let describe = |side: usize| {
                    let function = &self.lowered.versions[side].function;
                    let text = describe_location(self.lowered.context, function, &function.records[id].location);
                    text.replace(", !DIExpression()", "").replace("DW_OP_", "")
                };
                let record = &self.function.records[id];
                if record.deleted {
                    return None;
                }
                let name = self.lowered.context.metadata.string(record.variable.node, "name").unwrap_or_default();
                let part = if record.fragment() == Fragment::WHOLE { "" } else { " (part)" };
                format!("#dbg {name}{part} = {}", describe_change(describe(0), describe(1)))
            }
            Action::Compute(id) => {
                let instruction = &self.function.instructions[id];
                let callee = match instruction.operands.first() {
                    Some(callee) if step.is_call => self.operand(callee.value) + " ",
                    _ => String::new(),
                };
                let opcode =
                    if step.extension.is_some() { &format!("load.{}", instruction.opcode) } else { instruction.opcode };
                format!("{assigned}{opcode} {callee}{}", places(&step.uses))
            }
            Action::Materialize(operand) => format!("{assigned}{}", self.operand(operand.value)),
            Action::Copy { from, to } => {
                let verb = match (from, to) {
                    (Place::Slot(_), _) => "reload",
                    (_, Place::Slot(_)) => "spill",
                    _ => "copy",
                };
                format!("{to} = {verb} {from}")
            }
            Action::Frame(text) => text.into(),
            Action::Branch => {
                let targets: Vec<_> = self.code.cfg.successors[block].iter().map(|to| to.index().to_string()).collect();
                format!("goto {}", targets.join(", "))
            }
        })
    }

    /// Prints each variable whose location at `address` is not the last one printed.
    fn variables(&mut self, address: u32) {
        for (variable, (instance, _)) in self.lowered.scopes.variables.iter_enumerated() {
            let location = |side: usize| {
                let list = &self.lowered.versions[side].lists[variable];
                let entry = list.get(list.partition_point(|entry| entry.range.end <= address));
                entry
                    .filter(|entry| entry.range.contains(&address))
                    .map_or(LOST.into(), |entry| disassemble(&entry.bytecode.0))
            };
            if self.lowered.scopes.scope_of_variable(variable).overlap(&(address..address + 1)) == 0 {
                continue;
            }
            let now = describe_change(location(0), location(1));
            if now != self.shown[variable] {
                let name = self.lowered.context.metadata.string(instance.node, "name").unwrap_or_default();
                self.line(format!("            {name}: {now}"));
                self.shown[variable] = now;
            }
        }
    }
}

/// `before => after`, or just one of them if they are the same.
fn describe_change(before: String, after: String) -> String {
    if before == after { after } else { format!("{before} => {after}") }
}
