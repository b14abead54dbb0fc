//! The results as reports, and the wording that they share.

mod bisection;
mod flags;
mod survey;

use serde_json::json;

use super::subject::{Reading, Subject};
use crate::model::paths;
use crate::report::text::counted;
use crate::report::{Block, Cell, Fields, Line, RowLimit};

impl Subject {
    /// Appends "`v` in `f`".
    fn named_after(&self, line: Line) -> Line {
        line.name(&self.variable).text(" in ").name(&self.function)
    }

    fn setting(&self, compiler: &str) -> Line {
        Line::new("Declared at ")
            .name(format!("{}:{}", self.path, self.shown_line()))
            .text(", compiled by ")
            .name(compiler)
            .text(".")
    }

    /// The fields that begin the JSON for any compiler.
    fn fields(&self, pass: Option<&str>, verdict: &str, compiler: &str) -> Fields {
        vec![
            ("pass", json!(pass)),
            ("verdict", json!(verdict)),
            ("function", json!(self.function)),
            ("variable", json!(self.variable)),
            ("file", json!(paths::file_name(&self.path))),
            ("path", json!(self.path)),
            ("line", json!(self.shown_line())),
            ("compiler", json!(compiler)),
        ]
    }
}

impl Reading {
    fn cell(&self) -> Cell {
        Cell::Percent(self.coverage)
    }

    /// `12.0% (215 of 1,789 bytes)`
    fn in_words(&self) -> String {
        match self.coverage.whole {
            0 => "nothing (its scope has no code)".into(),
            whole => {
                let covered = Cell::Count(self.coverage.part).display();
                format!("{} ({covered} of {})", self.cell().display(), counted(whole, "byte"))
            }
        }
    }
}

/// The fields that describe the two sides of the culprit, which are null without one.
fn culprit_fields(sides: Option<[&Reading; 2]>, commands: Option<&[String; 2]>) -> Fields {
    vec![
        ("before_percent", json!(sides.map(|[before, _]| before.cell()))),
        ("after_percent", json!(sides.map(|[_, after]| after.cell()))),
        ("lines_lost", json!(sides.map(|[before, after]| before.lines_lost_in(after)).unwrap_or_default())),
        ("commands", json!(commands.map(|[before, after]| json!({"before": before, "after": after})))),
    ]
}

fn lines_lost(before: &Reading, after: &Reading, limit: RowLimit) -> Line {
    let lines = before.lines_lost_in(after);
    let run = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let runs: Vec<String> = lines.chunk_by(|a, b| a + 1 == *b).map(run).collect();
    let (shown, rest) = limit.split(&runs);
    let more = if rest.is_empty() { "" } else { " and more" };
    Line::new(match lines.len() as u64 {
        0 => "No line that still has a statement loses it altogether.".to_owned(),
        count => format!("It is lost at {}: {}{more}.", counted(count, "line"), shown.join(", ")),
    })
}

fn reproduction(commands: &[String; 2]) -> [Block; 2] {
    [Line::new("To reproduce, compare the objects from:").into(), Block::Preformatted(commands.join("\n"))]
}
