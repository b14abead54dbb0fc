//! The bug report that goes with a reproducer, and what other reports say of one.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::bisection;
use super::wording::{lines_lost, listing};
use crate::blame::Blame;
use crate::blame::reduce::{Evidence, Reduction, Reproducer};
use crate::error::Result;
use crate::report::text::counted;
use crate::report::{Block, Document, Fields, Line, Records, Report, RowLimit};

/// A longer module is attached to a bug report, not quoted in it.
const LONGEST_QUOTED_IR: usize = 200;

/// A reproducer whose files have been written.
pub struct Saved {
    pub folder: PathBuf,
    pub reproducer: Reproducer,
}

impl Saved {
    fn file(&self) -> String {
        self.folder.join(self.reproducer.reduction.file_name()).display().to_string()
    }

    pub(super) fn in_words(outcome: &Result<Self>) -> Line {
        let saved = match outcome {
            Ok(saved) => saved,
            Err(cause) => return Line::new("There is no reproducer: ").name(cause.to_string()).text("."),
        };
        let size = counted(saved.reproducer.ir.lines().count() as u64, "line");
        let line = Line::new("The reproducer is ").name(saved.file());
        let line = line.text(format!(" ({size}), with show.sh, test.sh and report.md beside it."));
        match &saved.reproducer.reduction {
            Reduction::Finished => line,
            Reduction::TimedOut => line.text(" The time ran out, so it is the smallest so far; --timeout gives more."),
            Reduction::NotTried => line.text(
                " It is not reduced, because there is no llvm-reduce of this LLVM. The top of test.sh says how to run one.",
            ),
            Reduction::Failed(cause) => line.text(" It is the smallest so far, as llvm-reduce failed: ").name(cause),
        }
    }

    pub(super) fn json(outcome: &Result<Self>) -> Value {
        let saved = match outcome {
            Ok(saved) => saved,
            Err(cause) => return json!({"status": "none", "cause": cause.to_string()}),
        };
        let status = match saved.reproducer.reduction {
            Reduction::Finished => "reduced",
            Reduction::TimedOut => "timed_out",
            Reduction::NotTried => "no_llvm_reduce",
            Reduction::Failed(_) => "llvm_reduce_failed",
        };
        json!({"status": status, "file": saved.file(), "lines": saved.reproducer.ir.lines().count()})
    }
}

pub struct BugReport<'a> {
    pub blame: &'a Blame,
    pub reproducer: &'a Reproducer,
}

impl BugReport<'_> {
    fn reproducer(&self, limit: RowLimit, document: &mut Document) {
        let Reproducer { ir, reduction, recipe, version, evidence, shown, .. } = self.reproducer;
        let Evidence { sides: [before, after], change } = evidence;
        let file = reduction.file_name();
        let figures = format!(", coverage is {} before the pass and {} after. ", before.in_words(), after.in_words());
        let line = Line::new("In ").name(file).text(figures).text(lines_lost(before, after, limit).plain());
        document.push(line.text(" These commands show it with ").name(version).text(", and so does show.sh:"));
        let commands = recipe.lines.join("\n");
        let copy = if file == "reduced.ll" { String::new() } else { format!("cp {file} reduced.ll\n") };
        document.push(Block::Preformatted(copy + &commands));
        if recipe.is_llc_cut_short {
            document.push(Line::new(
                "llc is kept from running its later optional passes. With them the two objects may not differ in this \
                 way, as when one of those passes loses the variable too.",
            ));
        }
        if let Some(change) = change.as_ref().filter(|change| !change.lines.is_empty()) {
            document.push(Line::new("The variable's records and their instructions, before (-) and after (+):"));
            document.push(listing(&change.lines, limit));
        }
        if let Some(shown) = shown {
            document.push(Line::new("The variable in the two objects, as llvm-dwarfdump prints it:"));
            document.push(listing(&Vec::from_iter(shown.lines().map(str::to_owned)), limit));
        }
        if ir.lines().count() <= LONGEST_QUOTED_IR {
            document.push(Block::Details(file.into(), vec![Block::Preformatted(ir.clone())]));
        }
    }
}

impl Report for BugReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        // Its readers cannot ask for more rows, so it leaves out as little as it can.
        let limit = limit.or(LONGEST_QUOTED_IR);
        let (blame, mut document) = (self.blame, Document::default());
        let pass = Line::default().name(blame.pass().unwrap_or_default());
        document.push(Block::Headline(blame.named_after(pass.text(" loses the location of "))));
        self.reproducer(limit, &mut document);
        if let Some(found) = blame.bisection() {
            let without_headline = bisection::document(blame, found, limit).blocks.split_off(1);
            document.push(Block::Details("How it was found in the original source".into(), without_headline));
        }
        document
    }

    fn records(&self) -> Records<'_> {
        Records::new([], [])
    }

    fn fields(&self) -> Fields {
        self.blame.fields()
    }

    fn is_comment(&self) -> bool {
        true
    }
}
