//! What a pass did to one variable's debug records, and to the instructions that make, use and store their values.
//!
//! A record is *killed* if it gives its variable no value, and otherwise *live*.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;
use similar::{Algorithm, ChangeTag, DiffOp};

use super::variable::nodes_of;
use crate::blame::fall::Fall;
use crate::blame::passes::{Pass, PassStage};
use crate::blame::selection::PassSelection;
use crate::blame::subject::Subject;
use crate::blame::unit::{ALL_PASSES, TranslationUnit};
use crate::compiler::Product;
use crate::error::{Error, InFile, Result};
use crate::ir::{Context, Function, Instruction, Item, LocalId, Module, NodeId, Record, Value};

const CONTEXT_LINES: usize = 2;

pub struct IrChange {
    /// A unified diff, without line numbers.
    pub lines: Vec<String>,
    /// The variable's records before and after.
    pub records: [RecordCount; 2],
    /// The symbols of the functions that have its records afterwards.
    pub functions: Vec<String>,
    /// Whether it changes a record, or an instruction whose result a record reads.
    pub changes_values: bool,
}

#[derive(Clone, Copy, Default)]
pub struct RecordCount {
    pub live: u64,
    pub killed: u64,
    /// The live ones whose value comes from an instruction that nothing uses.
    pub unused: u64,
    /// The `#dbg_assign` records whose address is killed.
    pub without_address: u64,
}

impl IrChange {
    /// Whether the pass takes the variable out of its stack slot.
    pub fn promotes(&self) -> bool {
        let has_slot = |sign| self.lines.iter().any(|line| line.starts_with(sign) && line.contains(" = alloca "));
        has_slot('-') && !has_slot('+')
    }

    /// Whether the pass itself kills a value or an address, or removes every record.
    pub fn kills(&self) -> bool {
        let [before, after] = self.records;
        after.killed > before.killed || after.without_address > before.without_address || after.live + after.killed == 0
    }
}

/// The lines of a module that concern one variable.
#[derive(Default)]
struct VariableListing {
    lines: Vec<String>,
    /// Its records and the instructions that make their values, without the numbers of unnamed values.
    value_lines: BTreeSet<String>,
    records: RecordCount,
    functions: Vec<String>,
}

/// What changed in the IR where the variable's coverage fell. `None` unless that fall was narrowed to one pass, and the
/// pass works on IR.
pub fn change_across(unit: &TranslationUnit<'_>, subject: &Subject, fall: &Fall) -> Option<Result<IrChange>> {
    change_at(unit, subject, fall.sole_pass()?, [fall.before.selection, fall.after.selection])
}

/// `sides` are the compiles before the pass and after it. `None` if it is not a pass over IR.
pub fn change_at(
    unit: &TranslationUnit<'_>,
    subject: &Subject,
    pass: &Pass,
    sides: [PassSelection; 2],
) -> Option<Result<IrChange>> {
    if !matches!(pass.stage, PassStage::MiddleEnd | PassStage::Preparation) {
        return None;
    }
    unit.scratch.announce(format!("Reading what {} changed", pass.name));
    let text = |side| ir_text(unit, side, pass);
    let (before, after) = rayon::join(|| text(sides[0]), || text(sides[1]));
    Some(before.and_then(|before| change_between(&before, &after?, subject)))
}

pub fn change_between(before: &str, after: &str, subject: &Subject) -> Result<IrChange> {
    Ok(difference(&listing(before, subject)?, &listing(after, subject)?))
}

/// The module on one side of a pass of the middle end, or of one of the code generator's passes that work on IR.
pub fn ir_text(unit: &TranslationUnit<'_>, side: PassSelection, pass: &Pass) -> Result<String> {
    const STOP: &str = "-stop-after=codegenprepare";
    if pass.stage == PassStage::MiddleEnd {
        return unit.ir(side.limit)?.succeeded().cloned();
    }
    // The code generator finishes one function before it starts the next. When it stops early, each earlier function
    // has fewer passes, so this pass has a lower number.
    let all = unit.optimised()?;
    let stopped = unit.text(&[ALL_PASSES, STOP], Product::Assembly)?;
    let earlier_runs = all.log.passes.iter().filter(|it| it.name == pass.name && it.number < pass.number).count();
    let same_run = stopped.log.passes.iter().filter(|it| it.name == pass.name).nth(earlier_runs);
    let same_run = same_run.ok_or_else(|| Error::new(format_args!("the IR cannot be read after {}", pass.name)))?;
    let limit = (side.limit + same_run.number).saturating_sub(pass.number);
    let compiled = unit.text(&[&PassSelection::up_to(limit).option(), STOP], Product::Assembly)?;
    let text = compiled.succeeded()?;
    // The code generator writes YAML, whose first document is the IR, indented.
    let lines = text.lines().skip(1).take_while(|&line| line != "...");
    Ok(lines.flat_map(|line| [line.strip_prefix("  ").unwrap_or(line), "\n"]).collect())
}

fn listing(text: &str, subject: &Subject) -> Result<VariableListing> {
    let module = Module::parse(text).in_file("the compiler's IR")?;
    let (mut listing, nodes) = (VariableListing::default(), nodes_of(subject, &module));
    for function in &module.functions {
        listing.add(function, &module.context, &subject.variable, &nodes);
    }
    Ok(listing)
}

impl RecordCount {
    fn add(&mut self, record: &Record<'_>, is_unused: impl Fn(LocalId) -> bool) {
        if record.location.is_killed() {
            self.killed += 1;
        } else {
            self.live += 1;
        }
        if record.assignment.as_ref().is_some_and(|assignment| assignment.address.is_killed()) {
            self.without_address += 1;
        }
        if record.location.locals().any(is_unused) {
            self.unused += 1;
        }
    }
}

impl VariableListing {
    /// Adds the function's lines that concern the variable. `nodes` are its `DILocalVariable` nodes.
    fn add(&mut self, function: &Function<'_>, context: &Context<'_>, variable: &str, nodes: &[NodeId]) {
        let is_ours = |record: &Record<'_>| nodes.contains(&record.variable.node);
        let records: Vec<_> = function.records.iter().filter(|record| is_ours(record)).collect();
        if records.is_empty() {
            return;
        }
        let users = function.users();
        let is_unused = |local: LocalId| users[local].is_empty() && function.locals[local].definition.is_some();
        for record in &records {
            self.records.add(record, is_unused);
        }

        // The values that the records read, and the `DIAssignID`s that link them to stores.
        let values: FxHashSet<_> = records.iter().flat_map(|record| record.location.locals()).collect();
        let stores: FxHashSet<_> = records.iter().filter_map(|it| Some(it.assignment.as_ref()?.id.node)).collect();
        let metadata = &context.metadata;
        let file_of = |node| metadata.string(metadata.node(node, "file")?, "filename");
        let file = file_of(records[0].variable.node);
        let show_record = |record: &Record<'_>| {
            if !is_ours(record) {
                return None;
            }
            let text = record.span?.of(context.text);
            let with_name = text.replacen(&format!(" {},", record.variable.text), &format!(" !\"{variable}\","), 1);
            Some(format!("    {}", tidy(&with_name)))
        };
        let line_of = |instruction: &Instruction<'_>| {
            let place = instruction.debug_location?;
            // A bare line number would mislead for code that was inlined from another file.
            if metadata.node(place, "scope").and_then(file_of) != file {
                return None;
            }
            metadata.number(place, "line").filter(|&line| line > 0)
        };
        let show_instruction = |instruction: &Instruction<'_>| {
            let makes_or_uses_value =
                instruction.result.into_iter().chain(instruction.locals()).any(|it| values.contains(&it));
            let is_linked_store = instruction.assign_id.is_some_and(|id| stores.contains(&id));
            if !makes_or_uses_value && !is_linked_store {
                return None;
            }
            let comment = line_of(instruction).map(|line| format!("  ; line {line}")).unwrap_or_default();
            Some(format!("  {}{comment}", tidy(instruction.span?.of(context.text))))
        };
        let show = |item: &Item| match *item {
            Item::Record(id) => show_record(&function.records[id]),
            Item::Instruction(id) => show_instruction(&function.instructions[id]),
        };

        let definitions = values.iter().filter_map(|&local| function.definition(Value::Local(local)));
        let value_lines =
            records.iter().copied().filter_map(show_record).chain(definitions.filter_map(show_instruction));
        self.value_lines.extend(value_lines.map(|line| without_value_numbers(&line)));
        self.functions.push(function.name.to_owned());
        self.lines.push(format!("define @{}", function.name));
        for block in &function.blocks {
            let mut lines = block.items.iter().filter_map(show).peekable();
            if lines.peek().is_some() {
                self.lines.push(format!("{}:", block.name.trim_start_matches('%')));
                self.lines.extend(lines);
            }
        }
    }
}

/// One line, without the references to metadata and attribute groups, which mean nothing out of their module.
fn tidy(statement: &str) -> String {
    let statement = statement.split_whitespace().collect::<Vec<_>>().join(" ");
    // Such as `!dbg !7`, or a record's last operand, `!27)`.
    let is_reference = |part: &str| {
        let node = part.rsplit(' ').next().unwrap_or(part).trim_end_matches(')');
        part.trim_start_matches("metadata ").starts_with('!') && is_numbered(node, '!')
    };
    let parts: Vec<&str> = statement.split(", ").filter(|part| !is_reference(part)).collect();
    let statement = parts.join(", ");
    let words: Vec<&str> = statement.split(' ').filter(|word| !is_numbered(word, '#')).collect();
    let mut tidied = words.join(" ");
    // A record's closing parenthesis went with its last reference.
    if tidied.starts_with("#dbg_") {
        tidied.push(')');
    }
    tidied
}

fn is_numbered(word: &str, sigil: char) -> bool {
    word.strip_prefix(sigil).is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Any edit renumbers the unnamed values after it, so the diff ignores their numbers.
fn without_value_numbers(line: &str) -> String {
    let parts = line.split('%').map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()));
    parts.collect::<Vec<_>>().join("%")
}

/// The lines of a diff, each starting with `+`, `-` or a space.
pub fn signed_lines(steps: &[DiffOp], before: &[String], after: &[String]) -> Vec<String> {
    let sign = |tag| match tag {
        ChangeTag::Equal => ' ',
        ChangeTag::Delete => '-',
        ChangeTag::Insert => '+',
    };
    let changes = steps.iter().flat_map(|step| step.iter_changes(before, after));
    changes.map(|change| format!("{}{}", sign(change.tag()), change.value())).collect()
}

fn difference(before: &VariableListing, after: &VariableListing) -> IrChange {
    let [old, new] =
        [before, after].map(|it| it.lines.iter().map(|line| without_value_numbers(line)).collect::<Vec<_>>());
    let mut lines = Vec::new();
    for hunk in similar::group_diff_ops(similar::capture_diff_slices(Algorithm::Myers, &old, &new), CONTEXT_LINES) {
        let start = hunk.first().map_or(0, |first| first.old_range().start);
        let function = before.lines.iter().take(start + 1).rfind(|line| line.starts_with("define "));
        lines.push(format!("@@ {}", function.map_or("", |line| line.trim_start_matches("define "))));
        lines.extend(signed_lines(&hunk, &before.lines, &after.lines));
    }
    let changes_values = before.value_lines != after.value_lines;
    IrChange { lines, records: [before.records, after.records], functions: after.functions.clone(), changes_values }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_go_and_expressions_stay() {
        assert_eq!(tidy("%a = call i32 @f(i32 1, ptr %p) #3, !dbg !7, !tbaa !9"), "%a = call i32 @f(i32 1, ptr %p)");
        assert_eq!(
            tidy("#dbg_value(i32 %a, !\"x\", !DIExpression(DW_OP_plus_uconst, 5), !27)"),
            "#dbg_value(i32 %a, !\"x\", !DIExpression(DW_OP_plus_uconst, 5))"
        );
    }
}
