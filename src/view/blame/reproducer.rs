//! The bug report that goes with a reproducer, and what other reports say of one.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::bisection;
use super::wording::{lines_lost, listing};
use crate::blame::Blame;
use crate::blame::reduce::recipe::INPUT;
use crate::blame::reduce::{Evidence, Reduced, Reduction, Reproducer};
use crate::error::Result;
use crate::report::text::counted;
use crate::report::{Block, Document, Line, RowLimit};

/// A longer module is attached to a bug report, not quoted in it.
const LONGEST_QUOTED_IR: usize = 200;

/// A reproducer whose files have been written.
pub struct Saved {
    pub folder: PathBuf,
    pub reduced: Reduced,
}

impl Saved {
    fn file(&self) -> String {
        self.folder.join(self.reduced.reduction.file_name()).display().to_string()
    }

    pub(super) fn in_words(outcome: &Result<Self>) -> Line {
        let saved = match outcome {
            Ok(saved) => saved,
            Err(cause) => return Line::new("There is no reproducer: ").name(cause.to_string()).text("."),
        };
        let size = counted(saved.reduced.ir.lines().count() as u64, "line");
        let line = Line::new("The reproducer is ").name(saved.file());
        let test = if saved.reduced.test_script.is_some() { ", test.sh" } else { "" };
        let line = line.text(format!(" ({size}), with show.sh{test} and report.md beside it."));
        match &saved.reduced.reduction {
            Reduction::Finished => line,
            Reduction::TimedOut => line.text(" The time ran out, so it is the smallest so far; --timeout gives more."),
            Reduction::NotTried => line.text(
                " It is not reduced, because there is no llvm-reduce of this LLVM. The top of test.sh says how to run \
                 one.",
            ),
            Reduction::NoSoundTest => {
                line.text(" It is not reduced, because no test without a run can show the value wrong.")
            }
            Reduction::Failed(cause) => line.text(" It is the smallest so far, as llvm-reduce failed: ").name(cause),
        }
    }

    pub(super) fn json(outcome: &Result<Self>) -> Value {
        let saved = match outcome {
            Ok(saved) => saved,
            Err(cause) => return json!({"status": "none", "cause": cause.to_string()}),
        };
        let status = match saved.reduced.reduction {
            Reduction::Finished => "reduced",
            Reduction::TimedOut => "timed_out",
            Reduction::NotTried => "no_llvm_reduce",
            Reduction::NoSoundTest => "no_sound_test",
            Reduction::Failed(_) => "llvm_reduce_failed",
        };
        json!({"status": status, "file": saved.file(), "lines": saved.reduced.ir.lines().count()})
    }
}

/// The commands that show the fault.
pub(super) fn recipe(reproducer: &Reproducer) -> Vec<Block> {
    let Reproducer { reduced, recipe, version, .. } = reproducer;
    let file = reduced.reduction.file_name();
    // The recipe always reads the same name, which a module that is not reduced does not have.
    let copy = if file == INPUT { String::new() } else { format!("cp {file} {INPUT}\n") };
    let mut blocks = vec![
        Line::new("These commands show it with ").name(version).text(", and so does show.sh:").into(),
        Block::Preformatted(copy + &recipe.lines.join("\n")),
    ];
    if recipe.is_llc_cut_short {
        let caveat = "llc is kept from running its later optional passes. With them the two objects may not differ in \
                      this way, as when one of those passes loses the variable too.";
        blocks.push(Line::new(caveat).into());
    }
    blocks
}

/// None for a module that is too long to quote.
pub(super) fn quoted_ir(reproducer: &Reproducer) -> Option<Block> {
    let Reduced { ir, reduction, .. } = &reproducer.reduced;
    if ir.lines().count() > LONGEST_QUOTED_IR {
        return None;
    }
    Some(Block::Details(reduction.file_name().into(), vec![Block::Preformatted(ir.clone())]))
}

pub fn bug_report_on_loss(blame: &Blame, reproducer: &Reproducer, evidence: &Evidence) -> Document {
    // The readers of a bug report cannot ask for more rows, so it leaves out as little as it can.
    let limit = RowLimit::Rows(LONGEST_QUOTED_IR);
    let mut document = Document::default();
    let pass = Line::default().name(blame.pass().unwrap_or_default());
    document.push(Block::Headline(blame.named_after(pass.text(" loses the location of "))));
    let Evidence { sides: [before, after], change } = evidence;
    let figures = format!(", coverage is {} before the pass and {} after. ", before.in_words(), after.in_words());
    let file = Line::new("In ").name(reproducer.reduced.reduction.file_name());
    document.push(file.text(figures).text(lines_lost(before, after, limit).plain()));
    document.blocks.extend(recipe(reproducer));
    if let Some(change) = change.as_ref().filter(|change| !change.lines.is_empty()) {
        document.push(Line::new("The variable's records and their instructions, before (-) and after (+):"));
        document.push(listing(&change.lines, limit));
    }
    if let Some(shown) = &reproducer.shown {
        document.push(Line::new("The variable in the two objects, as llvm-dwarfdump prints it:"));
        document.push(listing(&Vec::from_iter(shown.lines().map(str::to_owned)), limit));
    }
    document.blocks.extend(quoted_ir(reproducer));
    if let Some(found) = blame.bisection() {
        let without_headline = bisection::document(blame, found, limit).blocks.split_off(1);
        document.push(Block::Details("How it was found in the original source".into(), without_headline));
    }
    document
}
