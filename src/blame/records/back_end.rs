//! Following debug records that outlive the blamed pass, to the pass of the code generator in which they die.
//!
//! We *watch* the instructions of the lines that lack the variable. The *reach* of the variable's records is the share
//! of those instructions at which a live record is in force. The records die at the pass where their reach collapses.

use similar::Algorithm;

use super::ir_change::{IrChange, ir_text, signed_lines};
use super::machine_ir::{self, DumpSummary, Watch};
use super::reach::{self, Block, RecordEvent, RecordExtent};
use super::variable::{is_at, nodes_of, subprogram_of};
use crate::blame::fall::{Fall, Trial};
use crate::blame::passes::PassStage;
use crate::blame::subject::Subject;
use crate::blame::unit::TranslationUnit;
use crate::compiler::Product;
use crate::error::{Error, InFile, Result};
use crate::ir::{BlockId, Function, Item, Module, NodeId};
use crate::model::{Ratio, paths};

/// The records count as alive while their reach is at least this, in percent.
const ALIVE: f64 = 50.0;
/// A pass is named only if the reach falls there by this many points, since it also drifts as the code changes.
const SMALLEST_DEATH: f64 = 25.0;

/// Most records die in instruction selection or in `livedebugvalues`. Printing a large function after every pass takes
/// minutes, so that is done only for a death between the two.
const CHECKPOINTS: [&str; 2] = ["-print-after=finalize-isel,livedebugvalues", "-print-before=livedebugvalues"];
const END_OF_SELECTION: &str = "finalize-isel";

/// Where in the code generator the records die.
pub struct Death {
    /// `None` if they outlive every pass, so that the location ends only when the DWARF is written.
    pub pass: Option<String>,
    /// A diff of the machine IR around the records.
    pub lines: Vec<String>,
}

impl Death {
    /// The index of the line that has no location after the pass.
    pub fn first_miss(&self) -> Option<usize> {
        self.lines.iter().position(|line| line.ends_with(machine_ir::MISSED) && !line.starts_with('-'))
    }

    pub fn place(&self) -> &str {
        self.pass.as_deref().unwrap_or("DWARF emission")
    }
}

fn is_alive(reach: Ratio) -> bool {
    reach.percent().is_some_and(|percent| percent >= ALIVE)
}

/// `None` if the blamed pass kills the records itself, or if the dumps cannot tell.
pub fn death_after(
    unit: &TranslationUnit<'_>,
    subject: &Subject,
    fall: &Fall,
    change: Option<&Result<IrChange>>,
) -> Option<Result<Death>> {
    let functions = match change {
        Some(change) => change.as_ref().ok()?.functions.join(","),
        None => fall.sole_pass()?.function()?.to_owned(),
    };
    // Machine IR names a variable only by its name and line.
    if subject.namesakes != 1 {
        return None;
    }
    follow(unit, subject, fall, &functions).transpose()
}

fn follow(unit: &TranslationUnit<'_>, subject: &Subject, fall: &Fall, functions: &str) -> Result<Option<Death>> {
    let (after, stage) = (fall.fullest_after(), fall.passes[0].stage);
    let mut lines = fall.before.measurement.lines_lost_in(&after.measurement);
    if lines.is_empty() {
        lines.extend(after.measurement.lines.iter().map(|mark| mark.line));
    }
    let works_on_ir = matches!(stage, PassStage::MiddleEnd | PassStage::Preparation);
    if works_on_ir {
        let ir_after_pass = ir_text(unit, fall.after.selection, &fall.passes[0])?;
        if !is_alive(reach_in_ir(&ir_after_pass, subject, &lines)?) {
            // The blamed pass has killed them itself.
            return Ok(None);
        }
    }
    unit.scratch.announce(format!("Following {} through the code generator", subject.variable));
    let file = paths::file_name(&subject.path);
    let watch = Watch { variable: &subject.variable, file, declared_at: subject.line, lines: &lines };
    let dumps = dumps_printed(unit, after, &watch, functions, &CHECKPOINTS)?;
    // A variable with a stack slot to itself is described in a table that the dumps leave out.
    if after.measurement.coverage.part > 0 && dumps.iter().all(|dump| dump.records == 0) {
        return Ok(None);
    }
    let mut death = death_in(&dumps, stage);
    match death.as_ref().and_then(|death| death.pass.as_deref()) {
        // They die somewhere between the checkpoints, so every pass has to be printed after all.
        Some(machine_ir::UNNAMED) => {
            let every_dump = dumps_printed(unit, after, &watch, functions, &["-print-after-all"])?;
            death = death_in(&every_dump, stage);
        }
        // They are dead in the first dump, so the instruction selector is named and not the pass that follows it.
        Some(END_OF_SELECTION) => {
            let all = unit.optimised()?;
            let selector = all.log.passes.iter().find(|pass| pass.stage == PassStage::InstructionSelection);
            let name = selector.map_or("instruction selection", |pass| &pass.name);
            death = death.map(|death| Death { pass: Some(name.to_owned()), ..death });
        }
        _ => {}
    }
    Ok(death)
}

/// Compiles with `options` that print machine IR. Returns the dumps of the function that has the most watched
/// instructions.
fn dumps_printed(
    unit: &TranslationUnit<'_>,
    trial: &Trial,
    watch: &Watch<'_>,
    functions: &str,
    options: &[&str],
) -> Result<Vec<DumpSummary>> {
    let run = unit.with_command_for(trial.selection, |command, extra| {
        let printing = command.for_llvm(&[options, &[&format!("-filter-print-funcs={functions}")]].concat());
        let read = |printed: &mut dyn std::io::BufRead| machine_ir::follow(printed, watch);
        unit.scratch.compile_reading(command, &[extra, &printing].concat(), Product::Object, read)
    })?;
    let followed = match run {
        Some(run) if run.status.success() => run.printed,
        _ => return Err(Error::new("the compile fails when it prints machine IR")),
    };
    let watched_instructions = |dumps: &Vec<DumpSummary>| dumps.first().map(|dump| dump.reach.whole);
    Ok(followed.into_values().max_by_key(watched_instructions).unwrap_or_default())
}

fn death_in(dumps: &[DumpSummary], blamed: PassStage) -> Option<Death> {
    let dumps: Vec<&DumpSummary> = dumps.iter().filter(|dump| dump.reach.whole > 0).collect();
    let unchanged = |dump: &DumpSummary| dump.excerpt.iter().map(|line| format!(" {line}")).collect();
    let Some(last_alive) = dumps.iter().rposition(|dump| is_alive(dump.reach)) else {
        // They were never alive in machine IR, so instruction selection lost them. That cannot be due to a later pass.
        if blamed == PassStage::Machine {
            return None;
        }
        let first = dumps.first()?;
        return Some(Death { pass: Some(first.pass.clone()), lines: unchanged(first) });
    };
    let before = dumps[last_alive];
    let Some(after) = dumps.get(last_alive + 1) else {
        // They are alive after the last pass. DWARF emission is named only if they reach every watched instruction,
        // because any that they miss could be just those at which a debugger stops.
        if before.reach.part != before.reach.whole {
            return None;
        }
        return Some(Death { pass: None, lines: unchanged(before) });
    };
    if before.reach.percent()? - after.reach.percent()? < SMALLEST_DEATH {
        return None;
    }
    let diff = similar::capture_diff_slices(Algorithm::Myers, &before.excerpt, &after.excerpt);
    Some(Death { pass: Some(after.pass.clone()), lines: signed_lines(&diff, &before.excerpt, &after.excerpt) })
}

fn reach_in_ir(text: &str, subject: &Subject, lines: &[u32]) -> Result<Ratio> {
    let module = Module::parse(text).in_file("the compiler's IR")?;
    let (nodes, metadata) = (nodes_of(subject, &module), &module.context.metadata);
    // Each inlined copy of the variable has records of its own. A copy is identified by the call that it was inlined
    // at.
    let instance = |location: NodeId| format!("{:?}", metadata.node(location, "inlinedAt"));
    let is_watched = |&location: &NodeId| {
        lines.iter().any(|&line| is_at(location, line, metadata))
            && subprogram_of(location, metadata).is_some_and(|it| is_at(it, subject.function_line, metadata))
    };
    let event = |function: &Function<'_>, item: Item| match item {
        Item::Record(id) => {
            let record = &function.records[id];
            if !nodes.contains(&record.variable.node) {
                return None;
            }
            Some(RecordEvent::Record {
                instance: instance(record.debug_location.node),
                piece: record.fragment(),
                is_live: !record.location.is_killed()
                    || record.assignment.as_ref().is_some_and(|it| !it.address.is_killed()),
            })
        }
        Item::Instruction(id) => {
            let location = metadata.chain(function.instructions[id].debug_location?, "inlinedAt").find(is_watched)?;
            Some(RecordEvent::Watched { instance: instance(location) })
        }
    };
    let reached = |function: &Function<'_>| {
        let block = |(index, block): (BlockId, &crate::ir::Block<'_>)| Block {
            successors: function.successors(index).map(BlockId::index).collect(),
            events: block.items.iter().filter_map(|&item| event(function, item)).collect(),
        };
        reach::reached(&function.blocks.iter_enumerated().map(block).collect::<Vec<_>>(), RecordExtent::AcrossBlocks)
    };
    Ok(reach::share(&module.functions.iter().flat_map(reached).collect::<Vec<_>>()))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where records die that have this reach, in percent, after passes 0, 1 and so on.
    fn place(reaches: &[u64]) -> Option<String> {
        let dump = |(pass, &reach): (usize, &u64)| DumpSummary {
            pass: pass.to_string(),
            reach: Ratio::new(reach, 100),
            records: 1,
            excerpt: Vec::new(),
        };
        let dumps: Vec<DumpSummary> = reaches.iter().enumerate().map(dump).collect();
        death_in(&dumps, PassStage::MiddleEnd).map(|death| death.place().to_owned())
    }

    #[test]
    fn only_a_clear_death_is_named() {
        assert_eq!(place(&[100, 10, 100, 0, 0]).as_deref(), Some("3"));
        assert_eq!(place(&[0, 0]).as_deref(), Some("0"));
        assert_eq!(place(&[100, 100]).as_deref(), Some("DWARF emission"));
        assert_eq!([place(&[55, 45]), place(&[100, 70])], [None, None]);
    }
}
