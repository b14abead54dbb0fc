//! The phrases that blame's reports share.

use crate::blame::{Blame, Measurement, Subject};
use crate::report::text::counted;
use crate::report::{Block, Cell, Line, RowLimit};

/// A diff's lines are quicker to read than a table's rows, so the row limit allows this many lines for each row.
const DIFF_LINES_PER_ROW: usize = 3;

impl Subject {
    /// Appends "`v` in `f`".
    pub(super) fn named_after(&self, line: Line) -> Line {
        line.name(&self.variable).text(" in ").name(&self.function)
    }

    pub(super) fn place(&self) -> String {
        format!("{}:{}", self.path, self.shown_line())
    }
}

impl Blame {
    /// Appends "`v` in `f`", and the line that was asked about.
    pub(super) fn named_after(&self, line: Line) -> Line {
        let place = self.question.at.map(|line| format!(" at line {line}"));
        self.subject.named_after(line).text(place.unwrap_or_default())
    }

    /// Says where the variable is declared, and by which compiler it was compiled.
    pub(super) fn setting(&self) -> Line {
        let subject = &self.subject;
        let line =
            Line::new("Declared at ").name(subject.place()).text(", compiled by ").name(&self.compiler).text(".");
        match subject.namesakes {
            1 => line,
            count => line.text(format!(
                " That line declares {count} variables of this name. This is number {}, and --nth chooses another.",
                subject.ordinal + 1
            )),
        }
    }

    /// A warning, if either side of the blamed pass may describe another variable with the same name and line.
    pub(super) fn namesake_warning(&self) -> Option<Line> {
        if !self.sides()?.iter().any(|side| side.is_uncertain) {
            return None;
        }
        Some(Line::new("Some variables of this name and line are missing from the objects, so it may be another one."))
    }
}

impl Measurement {
    pub(super) fn cell(&self) -> Cell {
        Cell::Percent(self.coverage)
    }

    /// `12.0% (215 of 1,789 bytes)`
    pub(super) fn in_words(&self) -> String {
        match self.coverage.whole {
            0 => "nothing (its scope has no code)".into(),
            whole => {
                let covered = Cell::Count(self.coverage.part).display();
                format!("{} ({covered} of {})", self.cell().display(), counted(whole, "byte"))
            }
        }
    }
}

/// Such as "It is lost at 4 lines: 7-9, 12."
pub fn lines_lost(before: &Measurement, after: &Measurement, limit: RowLimit) -> Line {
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

pub fn listing(lines: &[String], limit: RowLimit) -> Block {
    listing_around(lines, 0, limit)
}

/// Shows the line at `focus`, and mostly those before it, which is where its cause lies.
pub fn listing_around(lines: &[String], focus: usize, limit: RowLimit) -> Block {
    let room = limit.rows().saturating_mul(DIFF_LINES_PER_ROW);
    let lines_after_focus = DIFF_LINES_PER_ROW.min(room / 2);
    let end = lines.len().min(focus + 1 + lines_after_focus);
    let start = end.saturating_sub(room);
    let (shown, rest) = RowLimit::Rows(room).split(&lines[start..]);
    let left_out = |count: usize, noun| format!("({}; -n 0 shows all)", counted(count as u64, noun));
    let mut text = Vec::new();
    if start > 0 {
        text.push(left_out(start, "earlier line"));
    }
    text.extend_from_slice(shown);
    if !rest.is_empty() {
        text.push(left_out(rest.len(), "more line"));
    }
    Block::Preformatted(text.join("\n"))
}

pub fn reproduction(commands: &[String; 2]) -> [Block; 2] {
    [Line::new("To reproduce, compare the objects from:").into(), Block::Preformatted(commands.join("\n"))]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_listing_keeps_its_focus_in_sight() {
        let lines = Vec::from_iter((0..100).map(|line: u32| line.to_string()));
        let Block::Preformatted(text) = listing_around(&lines, 50, RowLimit::Rows(2)) else { panic!("no listing") };
        assert_eq!(text, "(48 earlier lines; -n 0 shows all)\n48\n49\n50\n51\n52\n53\n(46 more lines; -n 0 shows all)");
    }
}
