//! Writes a module back as edits to its source text, so that what the simulator did not change stays as it was.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::parse::block_addresses;
use super::{Context, Function, Instruction, Item, Location, Module, Operand, Record, RecordKind, Span, Value};

type Edit = (Span, String);

/// The module's text, with its functions as they are now.
pub fn write(module: &Module) -> String {
    let context = &module.context;
    let numbering = Numbering::of(module);
    let mut edits = numbering.block_addresses(context.text);
    module.functions.iter().for_each(|function| Writer::new(context, function, &numbering).function(&mut edits));
    let records = || module.functions.iter().flat_map(|function| &function.records);
    let has_new_records = records().any(|record| record.span.is_none());
    if has_new_records && records().any(|record| record.kind == RecordKind::Declare && record.deleted) {
        // Variables were promoted. llc would hand an `optnone` function to its fast instruction
        // selector, which drops most salvaged records.
        edits.extend(context.optnone.iter().map(|&span| (span, String::new())));
    }
    if has_new_records && context.debug_intrinsics && !context.callees.contains_key("llvm.dbg.value") {
        let space = address_space(context);
        let declaration = format!("\ndeclare void @llvm.dbg.value(metadata, metadata, metadata){space}\n");
        edits.push((empty_span_at(context.text.len() as u32), declaration));
    }
    apply(context.text, edits)
}

/// A location as a record shows it: the operands, then the expression.
pub fn describe_location<'a>(context: &Context<'a>, function: &Function<'a>, location: &Location<'a>) -> String {
    let numbering = Numbering::default();
    let writer = Writer::new(context, function, &numbering);
    format!("{}, {}", writer.location_operands(location), location.expression)
}

fn address_space(context: &Context) -> String {
    context.intrinsic_address_space.map(|space| format!(" {space}")).unwrap_or_default()
}

fn empty_span_at(position: u32) -> Span {
    Span { start: position, end: position }
}

fn apply(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(span, _)| span.start);
    let (mut output, mut copied) = (String::with_capacity(text.len()), 0);
    for (span, replacement) in edits {
        // An edit inside text that is already replaced has nothing left to change.
        if let Some(kept) = text.get(copied..span.start as usize) {
            output.extend([kept, &replacement]);
            copied = span.end as usize;
        }
    }
    output + &text[copied..]
}

/// New numbers for a function's unnamed values and blocks, by old name.
type Numbers<'m> = FxHashMap<&'m str, usize>;

/// The functions that are renumbered, by name.
#[derive(Default)]
struct Numbering<'m>(FxHashMap<&'m str, Numbers<'m>>);

impl<'m> Numbering<'m> {
    /// Renumbers the functions that have lost an instruction, if the module has debug intrinsics. The LLVM releases
    /// that print those reject gaps in the numbering.
    fn of(module: &'m Module) -> Self {
        let numbers = |function: &'m Function| {
            let parameters = function.parameter_ids().map(|id| &*function.locals[id].name);
            let body = function.blocks.iter_enumerated().flat_map(|(id, block)| {
                let results = function.instructions_in(id).filter_map(|(_, i)| i.result);
                std::iter::once(&*block.name).chain(results.map(|local| &*function.locals[local].name))
            });
            let unnamed = parameters.chain(body).filter(|name| name[1..].parse::<u32>().is_ok());
            (function.name, unnamed.zip(0..).collect())
        };
        let has_gaps =
            |function: &&Function| module.context.debug_intrinsics && function.instructions.iter().any(|i| i.deleted);
        Self(module.functions.iter().filter(has_gaps).map(numbers).collect())
    }

    /// The edits that keep each `blockaddress` in `text` on its block.
    fn block_addresses(&self, text: &str) -> Vec<Edit> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let renumbered = |(function, label): (&str, Span)| {
            let number = self.0.get(function)?.get(label.of(text))?;
            Some((label, format!("%{number}")))
        };
        block_addresses(text).into_iter().filter_map(renumbered).collect()
    }
}

struct Writer<'w, 'a> {
    context: &'w Context<'a>,
    function: &'w Function<'a>,
    numbering: &'w Numbering<'w>,
    numbers: Option<&'w Numbers<'w>>,
}

impl<'w, 'a> Writer<'w, 'a> {
    fn new(context: &'w Context<'a>, function: &'w Function<'a>, numbering: &'w Numbering<'w>) -> Self {
        Self { context, function, numbering, numbers: numbering.0.get(function.name) }
    }

    fn name<'n>(&self, old: &'n str) -> Cow<'n, str> {
        self.numbers.and_then(|numbers| numbers.get(old)).map_or(old.into(), |number| format!("%{number}").into())
    }

    fn value(&self, value: Value<'a>) -> Cow<'w, str> {
        match value {
            Value::Local(local) => self.name(&self.function.locals[local].name),
            // Promotion copies constants to new places, and one may name a block of any function.
            Value::Constant(text) => match self.numbering.block_addresses(text) {
                edits if edits.is_empty() => text.into(),
                edits => apply(text, edits).into(),
            },
        }
    }

    fn replace(&self, span: Span, new: &str, edits: &mut Vec<Edit>) {
        if span.of(self.context.text) != new {
            edits.push((span, new.to_owned()));
        }
    }

    /// Widens a span to whole lines, including a trailing comment. It stays as it is if other code shares those lines.
    fn whole_lines(&self, span: Span) -> Span {
        let text = self.context.text;
        let before = text[..span.start as usize].trim_end_matches([' ', '\t']);
        let after = text[span.end as usize..].trim_start_matches([' ', '\t']);
        match after.find('\n') {
            Some(rest) if before.ends_with('\n') && after.starts_with([';', '\n']) => {
                Span { start: before.len() as u32, end: (text.len() - after.len() + rest + 1) as u32 }
            }
            _ => span,
        }
    }

    fn function(&self, edits: &mut Vec<Edit>) {
        for block in &self.function.blocks {
            if let Some(label) = block.label {
                self.replace(label, &self.name(&block.name)[1..], edits);
            }
            // New items follow the last one that has a place in the text.
            let mut cursor = self.context.text[..block.start as usize].trim_end_matches([' ', '\t']).len() as u32;
            for &item in &block.items {
                let (span, deleted) = match item {
                    Item::Instruction(id) => {
                        let instruction = &self.function.instructions[id];
                        (instruction.span, instruction.deleted)
                    }
                    Item::Record(id) => (self.function.records[id].span, self.function.records[id].deleted),
                };
                let Some(span) = span else {
                    if !deleted {
                        edits.push((empty_span_at(cursor), self.new_line(item)));
                    }
                    continue;
                };
                cursor = self.whole_lines(span).end;
                match item {
                    _ if deleted => edits.push((self.whole_lines(span), String::new())),
                    Item::Instruction(id) => self.instruction(&self.function.instructions[id], span, edits),
                    Item::Record(id) => {
                        let record = &self.function.records[id];
                        if record.changed || self.numbers.is_some() {
                            self.replace(span, &self.record(record), edits);
                        }
                    }
                }
            }
        }
    }

    fn instruction(&self, instruction: &Instruction<'a>, span: Span, edits: &mut Vec<Edit>) {
        if let Some(result) = instruction.result {
            let old = &self.function.locals[result].name;
            self.replace(Span { end: span.start + old.len() as u32, ..span }, &self.name(old), edits);
        }
        for operand in &instruction.operands {
            self.replace(operand.span, &self.value(operand.value), edits);
        }
        for &(block, span) in &instruction.labels {
            self.replace(span, &self.name(&self.function.blocks[block].name), edits);
        }
    }

    fn new_line(&self, item: Item) -> String {
        match item {
            Item::Instruction(id) => format!("  {}\n", self.phi(&self.function.instructions[id])),
            Item::Record(id) => {
                let indent = if self.context.debug_intrinsics { "  " } else { "    " };
                format!("{indent}{}\n", self.record(&self.function.records[id]))
            }
        }
    }

    /// Phis are the only instructions that the simulator makes.
    fn phi(&self, phi: &Instruction<'a>) -> String {
        let result = &self.function.locals[phi.result.expect("a phi has a result")];
        let incoming = phi.operands.iter().zip(&phi.labels).map(|(operand, &(block, _))| {
            format!("[ {}, {} ]", self.value(operand.value), self.name(&self.function.blocks[block].name))
        });
        let ty = self.context.types.text(result.ty);
        format!("{} = phi {ty} {}", result.name, incoming.collect::<Vec<_>>().join(", "))
    }

    fn location_operands(&self, location: &Location<'a>) -> String {
        let typed =
            |operand: &Operand<'a>| format!("{} {}", self.context.types.text(operand.ty), self.value(operand.value));
        let operands = location.operands.iter().map(typed).collect::<Vec<_>>().join(", ");
        if location.is_list {
            format!("!DIArgList({operands})")
        } else if operands.is_empty() {
            "!{}".to_owned()
        } else {
            operands
        }
    }

    fn record(&self, record: &Record<'a>) -> String {
        let name = match record.kind {
            RecordKind::Value => "value",
            RecordKind::Declare => "declare",
            RecordKind::DeclareValue => "declare_value",
            RecordKind::Assign => "assign",
        };
        let mut arguments = vec![
            self.location_operands(&record.location),
            record.variable.to_string(),
            record.location.expression.to_string(),
        ];
        if let Some(assignment) = &record.assignment {
            arguments.push(assignment.id.text.to_owned());
            arguments.push(self.location_operands(&assignment.address));
            arguments.push(assignment.address.expression.to_string());
        }
        let at = record.debug_location;
        if self.context.debug_intrinsics {
            let space = address_space(self.context);
            format!("call{space} void @llvm.dbg.{name}(metadata {}), !dbg {at}", arguments.join(", metadata "))
        } else {
            format!("#dbg_{name}({}, {at})", arguments.join(", "))
        }
    }
}
