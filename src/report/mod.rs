//! Results as text. A command describes its result once, as a [`Report`], and each format renders that.

mod brief;
mod cell;
mod columns;
mod csv;
mod document;
mod html;
mod invocation;
mod json;
mod line;
mod markdown;
mod plot;
mod records;
mod shell;
mod target;
mod terminal;
pub mod text;

use std::io::{self, Write};
use std::path::Path;

pub use brief::{Brief, NextStep, render as as_brief};
pub use cell::Cell;
pub use columns::Columns;
pub use document::{Block, Document, RowLimit, Table};
pub use html::{Explorer, Failure, Page};
pub use invocation::Invocation;
pub use json::Fields;
pub use line::Line;
pub use markdown::render as as_markdown;
pub use plot::{Plot, Point};
pub use records::Records;
pub use shell::shell_line;
pub use target::Target;
pub use terminal::Screen;

pub trait Report {
    /// All that people read: in markdown, and in the terminal with `--details`.
    fn document(&self, limit: RowLimit) -> Document;

    /// What the terminal shows by default. If that does not fit a screen, it is asked for again with ever fewer rows.
    /// It has to keep every failed gate, and every sign that something was not measured or not judged.
    ///
    /// A report that the user asked for as a whole, such as a list or a trace, has no shorter form.
    fn brief(&self, limit: RowLimit, _: &Invocation) -> Brief {
        Brief { document: self.document(limit), has_requested_table: true, is_whole: true, next_steps: Vec::new() }
    }

    /// The body of the CSV, and `rows` in JSON.
    fn records(&self) -> Records<'_>;

    /// What JSON holds besides `schema` and `rows`.
    fn fields(&self) -> Fields;

    /// What CSV holds, where that is more than `rows`.
    fn csv_records(&self) -> Records<'_> {
        self.records()
    }

    /// What the HTML page shows.
    fn page(&self, limit: RowLimit) -> Page {
        Page { document: self.document(limit), ..Page::default() }
    }

    /// Whether the markdown is posted as a comment, and so has to fit in one.
    fn is_comment(&self) -> bool {
        false
    }

    /// What that comment says.
    fn comment(&self, limit: RowLimit) -> Document {
        self.document(limit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Table,
    Json,
    Csv,
    #[value(alias = "md")]
    #[serde(alias = "md")]
    Markdown,
    Html,
}

impl Format {
    pub const EXTENSIONS: &str = ".txt, .json, .csv, .md or .html";

    pub fn from_extension(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "txt" => Some(Self::Table),
            "json" => Some(Self::Json),
            "csv" => Some(Self::Csv),
            "md" | "markdown" => Some(Self::Markdown),
            "html" | "htm" => Some(Self::Html),
            _ => None,
        }
    }

    pub fn write(self, report: &dyn Report, limit: RowLimit, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
        match self {
            Self::Table => out.write_all(terminal::render(&report.document(limit), screen).as_bytes()),
            Self::Json => json::write(&report.fields(), report.records(), out),
            Self::Csv => csv::write(report.csv_records(), out),
            Self::Html => out.write_all(html::render(&report.page(limit)).as_bytes()),
            Self::Markdown if report.is_comment() => out.write_all(comment(report, limit).as_bytes()),
            Self::Markdown => out.write_all(markdown::render(&report.document(limit)).as_bytes()),
        }
    }
}

/// Markdown with as many rows as a GitHub comment has room for.
fn comment(report: &dyn Report, wanted: RowLimit) -> String {
    // Leaves room for the marker by which a job finds its comment again.
    const LONGEST_COMMENT: usize = 65_536 - 128;
    const SHORTEST_ROW: usize = 16;
    const MAX_ROWS: usize = LONGEST_COMMENT / SHORTEST_ROW;
    let mut limit = if wanted.rows() > MAX_ROWS { RowLimit::Rows(MAX_ROWS) } else { wanted };
    let mut shortened = false;
    loop {
        let mut document = report.comment(limit);
        if shortened {
            let rows = limit.rows();
            document.push(Line::new(format!(
                "Tables are cut to {rows} rows to fit in a comment. CSV and JSON hold every row."
            )));
        }
        let text = markdown::render(&document);
        if text.len() <= LONGEST_COMMENT || limit.rows() == 0 {
            return text;
        }
        limit = RowLimit::Rows(limit.rows() * 2 / 3);
        shortened = true;
    }
}
