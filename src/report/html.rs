//! One self-contained page. Text is escaped by maud here, and only ever set as text by the script.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::text::{counted, elided, printable, printable_lines};
use super::{Block, Cell, Document, Line, RowLimit, Table};

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
const LONGEST_NAME: usize = 120;
/// Keeps the page small whatever `-n` says. The explorer has bounds of its own.
const MOST_ROWS: usize = 1000;

pub struct Page {
    pub document: Document,
    /// JSON from which the script builds tables of folders, files and functions, and listings.
    pub explorer: Option<String>,
}

pub fn render(page: &Page) -> String {
    let blocks = &page.document.blocks;
    let title =
        blocks.iter().find_map(|block| if let Block::Headline(line) = block { Some(line.plain()) } else { None });
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { (title.as_deref().unwrap_or("dbgstats")) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                section #summary { @for each in blocks { (block(each)) } }
                @if let Some(data) = &page.explorer {
                    section #explorer { noscript { "The tables of files and functions need JavaScript." } }
                    // Only a string can hold `<`, and there the escape means the same.
                    script #data type="application/json" { (PreEscaped(data.replace('<', "\\u003c"))) }
                    script type="module" { (PreEscaped(SCRIPT)) }
                }
            }
        }
    };
    markup.into_string() + "\n"
}

fn block(value: &Block) -> Markup {
    html! {
        @match value {
            Block::Headline(text) => h1 { (line(text)) },
            Block::Paragraph(text) => p { (line(text)) },
            Block::Bullets(lines) => ul { @for text in lines { li { (line(text)) } } },
            Block::Preformatted(text) => pre { (printable_lines(text)) },
            Block::Table(each) => (table(each)),
            Block::Beside(tables) => div.beside { @for each in tables { (table(each)) } },
            Block::Details(summary, inner) => details { summary { (printable(summary)) } @for each in inner { (block(each)) } },
            Block::Plot(plot) => div.beside { (plot.svg()) },
            Block::Section { anchor, title, blocks } => section id=(anchor) { h2 { (line(title)) } @for each in blocks { (block(each)) } },
        }
    }
}

fn table(table: &Table) -> Markup {
    let (shown, rest) = RowLimit::Rows(MOST_ROWS).split(&table.rows);
    html! {
        table {
            @if let Some(title) = &table.title { caption { (printable(title)) } }
            thead { tr { @for (column, title) in table.header.iter().enumerate() { th.number[table.is_numeric(column)] { (printable(title)) } } } }
            tbody { @for row in shown { tr { @for each in row { td.number[each.is_numeric()] { (cell(each)) } } } } }
            @if !rest.is_empty() {
                tfoot { tr { td colspan=(table.header.len()) {
                    (counted(rest.len() as u64, "more row")) " left out. CSV and JSON hold every row."
                } } }
            }
        }
    }
}

fn line(line: &Line) -> Markup {
    html! { @for each in &line.0 { (cell(each)) } }
}

fn cell(value: &Cell) -> Markup {
    let text = value.display();
    html! {
        @match value {
            Cell::Name(_) => code { (elided(&text, LONGEST_NAME)) },
            Cell::Link(_, url) => a href=(url) { code { (text) } },
            Cell::Nested(depth, inner) => { ("\u{2003}".repeat(*depth)) (cell(inner)) },
            Cell::Bar(ratio) => span.bar { span style={ "width:" (format!("{:.1}", ratio.percent().unwrap_or(0.0))) "%" } {} },
            _ => (text),
        }
    }
}
