//! Follows one variable through the dumps of machine IR that `-print-after` and `-print-before` print.
//!
//! A *record* is one of the variable's `DBG_` instructions. The *watched* instructions are those of the source lines
//! that lack the variable. A record *reaches* an instruction if it gives the variable a location there (see
//! [`super::reach`]).

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead};

use super::reach::{self, Block, RecordEvent, RecordExtent};
use crate::ir::Fragment;
use crate::model::{Ratio, paths};

/// The instructions shown on either side of a record.
const CONTEXT_LINES: usize = 1;
/// After this pass, every block repeats the records that hold at its start.
const WORKS_OUT_LOCATIONS: &str = "livedebugvalues";
/// The first and last passes of register allocation. In between, LLVM keeps the records outside the function.
const FIRST_OF_ALLOCATOR: &str = "greedy";
const LAST_OF_ALLOCATOR: &str = "virtregrewriter";

/// The pass name of a `-print-before` dump, which does not say which pass ran last.
pub const UNNAMED: &str = "";

/// The mark that an excerpt puts after the first watched instruction that no record reaches.
pub const MISSED: &str = "  <- no location here";

/// What to look for.
pub struct Watch<'a> {
    pub variable: &'a str,
    /// The name of the variable's source file, without its folder.
    pub file: &'a str,
    pub declared_at: u32,
    /// The source lines whose instructions are watched.
    pub lines: &'a [u32],
}

/// A function after one pass.
pub struct DumpSummary {
    pub pass: String,
    /// The share of the watched instructions at which a live record is in force.
    pub reach: Ratio,
    pub records: usize,
    /// The records with the instructions around them, and the first watched instruction that none reaches.
    pub excerpt: Vec<String>,
}

/// A summary of each dump of each function, by the function's symbol. Only one dump is held at a time.
pub fn follow(printed: &mut dyn BufRead, watch: &Watch<'_>) -> io::Result<BTreeMap<String, Vec<DumpSummary>>> {
    let mut functions: BTreeMap<String, Vec<DumpSummary>> = BTreeMap::new();
    let mut pass = String::new();
    let mut dump: Option<Vec<String>> = None;
    let mut is_allocating = false;
    for line in printed.split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        if let Some(banner) = line.strip_prefix("# *** IR Dump After ") {
            pass = pass_name(banner);
            dump = Some(Vec::new());
            if pass == FIRST_OF_ALLOCATOR {
                is_allocating = true;
            } else if pass == LAST_OF_ALLOCATOR {
                is_allocating = false;
            }
        } else if line.starts_with("# *** IR Dump Before ") {
            pass = UNNAMED.to_owned();
            dump = Some(Vec::new());
        } else if let Some(name) = line.strip_prefix("# End machine code for function ") {
            let Some(lines) = dump.take() else { continue };
            if is_allocating {
                continue;
            }
            let summaries = functions.entry(name.trim_end().trim_end_matches('.').to_owned()).or_default();
            let is_worked_out =
                pass == WORKS_OUT_LOCATIONS || summaries.iter().any(|it| it.pass == WORKS_OUT_LOCATIONS);
            let extent = if is_worked_out { RecordExtent::WithinBlock } else { RecordExtent::AcrossBlocks };
            summaries.push(watch.summarise(pass.clone(), &lines, extent));
        } else if let Some(lines) = &mut dump {
            lines.push(line);
        }
    }
    Ok(functions)
}

/// The short name in a banner such as `Machine code sinking (machine-sink) ***:`.
fn pass_name(banner: &str) -> String {
    let title = banner.split(" ***").next().unwrap_or(banner);
    match title.strip_suffix(')').and_then(|title| title.rsplit_once(" (")) {
        // LLVM 14 gives every target's instruction selector this name.
        Some((description, "amdgpu-isel")) => description,
        Some((_, name)) => name,
        None => title,
    }
    .to_owned()
}

/// A line of a dump, without the slot index that some dumps put in front.
fn statement(line: &str) -> &str {
    line.split_once('\t').map_or(line, |(_, rest)| rest).trim()
}

fn block_number(text: &str) -> Option<u32> {
    text.strip_prefix("bb.")?.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// An instruction's source position, then those of the calls that it was inlined at: `a.h:9:7 @[ a.c:15:2 ]`.
fn frames(statement: &str) -> Vec<&str> {
    let location = statement.split_once("debug-location ").map_or("", |(_, rest)| rest);
    let comment = location.split_once("; ").map_or("", |(_, comment)| comment);
    let places = comment.split(" line no:").next().unwrap_or_default();
    places.split("@[").map(|frame| frame.trim_matches([' ', ']'])).collect()
}

/// The file's name and the line, from `PATH:LINE` or `PATH:LINE:COLUMN`.
fn file_and_line(frame: &str) -> Option<(&str, u32)> {
    let split = |text| str::rsplit_once(text, ':').and_then(|(rest, number)| Some((rest, number.parse().ok()?)));
    let (before_last, last_number) = split(frame)?;
    let (path, line) = split(before_last).unwrap_or((before_last, last_number));
    Some((paths::file_name(path), line))
}

fn fragment(expression: &str) -> Option<Fragment> {
    let (_, operands) = expression.split_once("DW_OP_LLVM_fragment, ")?;
    let (operands, _) = operands.split_once(')')?;
    let (offset, bits) = operands.split_once(", ")?;
    Some(Fragment { offset: offset.parse().ok()?, bits: bits.parse().ok()? })
}

impl Watch<'_> {
    /// None unless the statement is a debug instruction for our variable.
    fn record(&self, statement: &str, extent: RecordExtent) -> Option<RecordEvent> {
        let (opcode, operands) = statement.strip_prefix("DBG_")?.split_once(' ')?;
        let (before_name, after_name) = operands.split_once(&format!("!\"{}\"", self.variable))?;
        let (_, from_line_number) = statement.rsplit_once(" line no:")?;
        let declared_at: u32 = from_line_number.split(' ').next()?.parse().ok()?;
        // `livedebugvalues` adds a `DBG_VALUE` for each `DBG_INSTR_REF` that it resolves. From then on, only that
        // counts.
        let is_unresolved = opcode == "INSTR_REF" && extent == RecordExtent::WithinBlock;
        if declared_at != self.declared_at || is_unresolved {
            return None;
        }
        // A plain `DBG_VALUE` has its location first, and then `$noreg` to say that it is not indirect.
        let location = if opcode == "VALUE" { before_name.split(',').next()? } else { after_name };
        Some(RecordEvent::Record {
            instance: frames(statement)[1..].join(" "),
            piece: fragment(after_name).unwrap_or(Fragment::WHOLE),
            is_live: !location.contains("$noreg") && !location.contains("undef"),
        })
    }

    /// None unless the statement is an instruction of a watched line.
    fn watched(&self, statement: &str) -> Option<RecordEvent> {
        if statement.starts_with("DBG_") {
            return None;
        }
        let frames = frames(statement);
        let is_watched = |frame: &&str| {
            file_and_line(frame).is_some_and(|(file, line)| file == self.file && self.lines.contains(&line))
        };
        let position = frames.iter().position(is_watched)?;
        Some(RecordEvent::Watched { instance: frames[position + 1..].join(" ") })
    }

    fn summarise(&self, pass: String, dump: &[String], extent: RecordExtent) -> DumpSummary {
        let all = dump.iter().map(|line| statement(line)).skip_while(|it| block_number(it).is_none());
        // The index of each block, by the number in its label.
        let numbers: BTreeMap<u32, usize> = all.clone().filter_map(block_number).zip(0..).collect();
        let mut blocks: Vec<Block> = Vec::new();
        // `listing` has the labels, the instructions and our records. `records` and `watched` are indices into it.
        let (mut listing, mut records, mut watched) = (Vec::new(), Vec::new(), Vec::new());
        for statement in all {
            if block_number(statement).is_some() {
                blocks.push(Block::default());
            }
            let block = blocks.last_mut().expect("the first line is a label");
            if let Some(list) = statement.strip_prefix("successors: ") {
                let listed = list.split(';').next().unwrap_or(list).split('%').filter_map(block_number);
                block.successors.extend(listed.filter_map(|number| numbers.get(&number)));
            } else if let Some(record) = self.record(statement, extent) {
                block.events.push(record);
                records.push(listing.len());
                listing.push(statement);
            } else if !statement.is_empty() && ![";", "liveins:", "DBG_"].iter().any(|it| statement.starts_with(it)) {
                if let Some(event) = self.watched(statement) {
                    block.events.push(event);
                    watched.push(listing.len());
                }
                listing.push(statement);
            }
        }
        let reached = if blocks.is_empty() { Vec::new() } else { reach::reached(&blocks, extent) };
        let first_unreached = reached.iter().position(|&is_reached| !is_reached);
        let missed = first_unreached.map(|position| watched[position]);
        DumpSummary {
            pass,
            reach: reach::share(&reached),
            records: records.len(),
            excerpt: excerpt(&listing, &records, missed),
        }
    }
}

/// The records with the instructions around them, and the `missed` instruction, each under its block's label.
fn excerpt(listing: &[&str], records: &[usize], missed: Option<usize>) -> Vec<String> {
    let is_label = |index: usize| block_number(listing[index]).is_some();
    let around = |&index: &usize| index.saturating_sub(CONTEXT_LINES)..listing.len().min(index + CONTEXT_LINES + 1);
    let shown: BTreeSet<usize> = records.iter().flat_map(around).chain(missed).filter(|&it| !is_label(it)).collect();
    let (mut lines, mut last_label) = (Vec::new(), None);
    for index in shown {
        let label = (0..index).rfind(|&index| is_label(index));
        if label != last_label
            && let Some(number) = label.and_then(|label| block_number(listing[label]))
        {
            lines.push(format!("bb.{number}:"));
        }
        last_label = label;
        let mark = if missed == Some(index) { MISSED } else { "" };
        lines.push(format!("  {}{mark}", tidy(listing[index])));
    }
    lines
}

/// The instruction with its source line in place of its metadata, and without the long lists of registers that a call
/// has.
fn tidy(statement: &str) -> String {
    let cuts = [", debug-location ", " debug-location ", ", <regmask", ", implicit", " :: "];
    let code = cuts.iter().fold(statement, |code, cut| code.split(cut).next().unwrap_or(code));
    match file_and_line(frames(statement)[0]) {
        Some((file, line)) if line > 0 && !code.starts_with("DBG_") => format!("{code}  ; {file}:{line}"),
        _ => code.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_that_gets_no_location_stops_reaching_its_line() {
        let dump = |pass: &str, answer: &str| {
            format!(
                "# *** IR Dump After A pass ({pass}) ***:\n# Machine code for function f: NoPHIs\n\n\
                 0B\tbb.0 (%ir-block.1):\n\t  successors: %bb.4(0x80000000); %bb.4(100.00%)\n\
                 \t  DBG_INSTR_REF !\"x\", !DIExpression(DW_OP_LLVM_arg, 0), dbg-instr-ref(1, 0), debug-location !4; \
                 d/a.c:0 @[ b.c:9:1 ] line no:3\n{answer}\
                 \t  DBG_VALUE $noreg, $noreg, !\"x\", !DIExpression(), debug-location !5; d/a.c:0 line no:30\n\
                 16B\tbb.4.exit:\n32B\t  RET 0, implicit $eax, debug-location !6; d/a.c:7:2 @[ b.c:9:1 ]\n\n\
                 # End machine code for function f.\n"
            )
        };
        let answer = "  DBG_VALUE_LIST !\"x\", !DIExpression(DW_OP_LLVM_arg, 0), $noreg, debug-location !4; \
                      d/a.c:0 @[ b.c:9:1 ] line no:3\n";
        let log = dump("x86-isel", "")
            + &dump("greedy", "")
            + &dump("virtregrewriter", "")
            + &dump("livedebugvalues", answer);
        let watch = Watch { variable: "x", file: "a.c", declared_at: 3, lines: &[7] };
        let summaries = &follow(&mut log.as_bytes(), &watch).unwrap()["f"];
        let reaches: Vec<_> = summaries.iter().map(|step| (&*step.pass, step.reach.part, step.reach.whole)).collect();
        assert_eq!(reaches, [("x86-isel", 1, 1), ("virtregrewriter", 1, 1), ("livedebugvalues", 0, 1)]);
        assert_eq!(summaries[2].excerpt[2..], ["bb.4:", "  RET 0  ; a.c:7  <- no location here"]);
    }
}
