//! What a pass did to one variable's debug records, and to the instructions that make and use their values.

use rustc_hash::FxHashSet;
use similar::{Algorithm, ChangeTag};

use super::llvm::{Fall, Side};
use super::passes::Stage;
use super::subject::Subject;
use super::unit::Unit;
use crate::compiler::{Compiler, Product};
use crate::error::{InFile, Result};
use crate::ir::{Context, Function, Item, Module, NodeId, Record};

const CONTEXT_LINES: usize = 2;

pub struct IrChange {
    /// A unified diff, without line numbers.
    pub lines: Vec<String>,
    /// The variable's records before and after.
    pub records: [RecordCount; 2],
}

#[derive(Clone, Copy, Default)]
pub struct RecordCount {
    pub live: u64,
    pub killed: u64,
    /// The live ones whose value comes from an instruction that nothing uses.
    pub unused: u64,
}

#[derive(Default)]
struct Listing {
    lines: Vec<String>,
    records: RecordCount,
}

/// `None` if the fall is not at one pass over IR.
pub fn across(unit: &Unit<'_>, subject: &Subject, fall: &Fall) -> Option<Result<IrChange>> {
    let [pass] = &fall.passes[..] else { return None };
    if !matches!(pass.stage, Stage::MiddleEnd | Stage::Preparation) {
        return None;
    }
    unit.workshop.announce(format!("Reading what {} changed", pass.name));
    let list = |side| listing(&ir_text(unit, side, pass.stage)?, subject);
    let (before, after) = rayon::join(|| list(&fall.before), || list(&fall.after));
    Some(before.and_then(|before| Ok(difference(&before, &after?))))
}

fn ir_text(unit: &Unit<'_>, side: &Side, stage: Stage) -> Result<String> {
    let command = unit.command;
    let mut extra = command.for_llvm(&[&side.selection.option()]);
    if command.compiler() == Compiler::Clang {
        extra.push("-fno-discard-value-names".into());
    }
    if stage == Stage::Preparation {
        extra.extend(command.for_llvm(&["-stop-after=codegenprepare"]));
    }
    let product = if stage == Stage::Preparation { Product::Assembly } else { Product::Ir };
    let run = unit.compile(&extra, product)?.succeeded()?;
    let text = run.output_text()?;
    if stage != Stage::Preparation {
        return Ok(text);
    }
    // The code generator writes YAML, whose first document is the IR, indented.
    let lines = text.lines().skip(1).take_while(|&line| line != "...");
    Ok(lines.flat_map(|line| [line.strip_prefix("  ").unwrap_or(line), "\n"]).collect())
}

fn listing(text: &str, subject: &Subject) -> Result<Listing> {
    let module = Module::parse(text).in_file("the compiler's IR")?;
    let mut listing = Listing::default();
    module.functions.iter().for_each(|function| listing.add(function, &module.context, subject));
    Ok(listing)
}

fn is_subject(variable: NodeId, context: &Context<'_>, subject: &Subject) -> bool {
    let metadata = &context.metadata;
    let is_at = |node, line: u32| metadata.number(node, "line").unwrap_or(0) == u64::from(line);
    let function = || metadata.chain(variable, "scope").find(|&scope| metadata.kind(scope) == Some("DISubprogram"));
    is_at(variable, subject.line)
        && metadata.string(variable, "name").is_some_and(|name| name == subject.variable)
        && function().is_some_and(|function| is_at(function, subject.function_line))
}

impl Listing {
    fn add(&mut self, function: &Function<'_>, context: &Context<'_>, subject: &Subject) {
        let is_ours = |record: &Record<'_>| is_subject(record.variable.node, context, subject);
        let records: Vec<_> = function.records.iter().filter(|record| is_ours(record)).collect();
        if records.is_empty() {
            return;
        }
        let killed = records.iter().filter(|record| record.location.is_killed()).count() as u64;
        self.records.killed += killed;
        self.records.live += records.len() as u64 - killed;
        let users = function.users();
        let is_unused =
            |local: crate::ir::LocalId| users[local].is_empty() && function.locals[local].definition.is_some();
        self.records.unused += records.iter().filter(|record| record.location.locals().any(is_unused)).count() as u64;
        let values: FxHashSet<_> = records.iter().flat_map(|record| record.location.locals()).collect();
        let metadata = &context.metadata;
        let file_of = |node| metadata.string(metadata.node(node, "file")?, "filename");
        let file = file_of(records[0].variable.node);
        let show = |item: &Item| match *item {
            Item::Record(id) => {
                let record = Some(&function.records[id]).filter(|record| is_ours(record))?;
                let text = record.span?.of(context.text);
                let name = format!(" !\"{}\",", subject.variable);
                Some(format!("    {}", tidy(&text.replacen(&format!(" {},", record.variable.text), &name, 1))))
            }
            Item::Instruction(id) => {
                let instruction = &function.instructions[id];
                instruction.result.into_iter().chain(instruction.locals()).find(|local| values.contains(local))?;
                // A bare line number would mislead for code that was inlined from another file.
                let place =
                    instruction.debug_location.filter(|&place| metadata.node(place, "scope").and_then(file_of) == file);
                let line = place.and_then(|place| metadata.number(place, "line"));
                let place = line.filter(|&line| line > 0).map(|line| format!("  ; line {line}")).unwrap_or_default();
                Some(format!("  {}{place}", tidy(instruction.span?.of(context.text))))
            }
        };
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
    let is_reference = |part: &str| {
        let node = part.rsplit(' ').next().unwrap_or(part).trim_end_matches(')');
        part.trim_start_matches("metadata ").starts_with('!') && is_numbered(node, '!')
    };
    let parts: Vec<&str> = statement.split(", ").filter(|part| !is_reference(part)).collect();
    let mut tidied = parts.join(", ").split(' ').filter(|word| !is_numbered(word, '#')).collect::<Vec<_>>().join(" ");
    if tidied.starts_with("#dbg_") {
        tidied.push(')');
    }
    tidied
}

fn is_numbered(word: &str, sigil: char) -> bool {
    word.strip_prefix(sigil).is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Unnamed values are renumbered by any edit above them, so their numbers are no difference.
fn without_value_numbers(line: &str) -> String {
    let parts = line.split('%').map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()));
    parts.collect::<Vec<_>>().join("%")
}

fn difference(before: &Listing, after: &Listing) -> IrChange {
    let [old, new] =
        [before, after].map(|it| it.lines.iter().map(|line| without_value_numbers(line)).collect::<Vec<_>>());
    let mut lines = Vec::new();
    for hunk in similar::group_diff_ops(similar::capture_diff_slices(Algorithm::Myers, &old, &new), CONTEXT_LINES) {
        let start = hunk.first().map_or(0, |first| first.old_range().start);
        let function = before.lines.iter().take(start + 1).rfind(|line| line.starts_with("define "));
        lines.push(format!("@@ {}", function.map_or("", |line| line.trim_start_matches("define "))));
        for change in hunk.iter().flat_map(|step| step.iter_changes(&before.lines, &after.lines)) {
            let sign = match change.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            lines.push(format!("{sign}{}", change.value()));
        }
    }
    IrChange { lines, records: [before.records, after.records] }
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
