//! The short form of a report, which the terminal shows by default: the answer, the worst rows, and what to run next.

use unicode_width::UnicodeWidthStr;

use super::text::elided_name;
use super::{Block, Cell, Document, Invocation, Line, Report, RowLimit, Screen, terminal};

const SCREEN_LINES: usize = 40;
const SCREEN_COLUMNS: usize = 100;
/// The numbers of rows to try, one after the other, if a report does not fit with its usual number.
const FEWER_ROWS: [usize; 6] = [8, 5, 4, 3, 2, 1];
const MAX_NEXT_STEPS: usize = 2;
/// In a report that does not fit as it is, a name in a sentence is cut to this.
const LONGEST_NAME: usize = 80;

#[derive(Default)]
pub struct Brief {
    pub document: Document,
    /// The most useful first.
    pub next_steps: Vec<NextStep>,
    /// Whether it has a table that the user asked for with `--by`. It is then not cut to fit.
    pub has_requested_table: bool,
    /// Whether `--details` would add nothing.
    pub is_whole: bool,
}

pub struct NextStep {
    /// Such as "To see it in gdb".
    pub purpose: &'static str,
    /// Quoted for a shell, and ready to run.
    pub command: String,
}

impl Brief {
    pub fn new(document: Document, next_steps: impl IntoIterator<Item = NextStep>) -> Self {
        Self { document, next_steps: Vec::from_iter(next_steps), ..Self::default() }
    }

    fn into_document(mut self, limit: RowLimit) -> Document {
        if limit.is_fitted() {
            self.document.blocks.iter_mut().for_each(shorten_names);
        }
        let steps = self.next_steps.iter().take(MAX_NEXT_STEPS);
        let mut ending: Vec<String> = steps.map(|step| format!("{}:\n  {}", step.purpose, step.command)).collect();
        if !self.is_whole {
            ending.push("Add --details for the whole report.".into());
        }
        if !ending.is_empty() {
            self.document.push(Block::Preformatted(ending.join("\n")));
        }
        self.document
    }
}

fn shorten_names(block: &mut Block) {
    let lines: &mut [Line] = match block {
        Block::Headline(line) | Block::Paragraph(line) => std::slice::from_mut(line),
        Block::Bullets(lines) => lines,
        _ => return,
    };
    for cell in lines.iter_mut().flat_map(|line| &mut line.0) {
        // A command that is cut would not run.
        if let Cell::Name(name) = cell
            && !name.starts_with("dbgstats ")
        {
            *name = elided_name(name, LONGEST_NAME).into_owned();
        }
    }
}

/// Judged at one width, so that a report says the same in every terminal.
fn fits(document: &Document) -> bool {
    let text = terminal::render(document, Screen { width: Some(SCREEN_COLUMNS), styled: false });
    let wrapped_lines = text.lines().map(|line| line.width().div_ceil(SCREEN_COLUMNS).max(1));
    wrapped_lines.sum::<usize>() <= SCREEN_LINES
}

/// Shows fewer and fewer table rows until the report fits the screen. Nothing else is cut, so a report with dozens of
/// failed gates or warnings still shows them all.
fn fitted(report: &dyn Report, wanted: RowLimit, invocation: &Invocation) -> Document {
    let brief = report.brief(wanted, invocation);
    let is_as_requested = wanted.is_requested() || brief.has_requested_table;
    let mut document = brief.into_document(wanted);
    for limit in FEWER_ROWS.map(RowLimit::Fitted) {
        if is_as_requested || fits(&document) {
            break;
        }
        document = report.brief(limit, invocation).into_document(limit);
    }
    document
}

pub fn render(report: &dyn Report, wanted: RowLimit, invocation: &Invocation, screen: Screen) -> String {
    let width = screen.width.or(Some(SCREEN_COLUMNS));
    terminal::render(&fitted(report, wanted, invocation), Screen { width, ..screen })
}
