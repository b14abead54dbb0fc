//! One self-contained page. Text is escaped by maud here, and only ever set as text by the script.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::text::{counted, printable, printable_lines};
use super::{Block, Cell, Document, Line, RowLimit, Table};

/// A table turns into cards on a narrow screen, and a wide table does so sooner.
const STYLE: &str = concat!(
    include_str!("page/style.css"),
    "@media (max-width: 1100px) { table.wide {",
    include_str!("page/cards.css"),
    "} } @media (max-width: 700px) { table:not(.listing) {",
    include_str!("page/cards.css"),
    "} }",
);
/// The files share one scope. Each uses only those before it, and the last one starts the page.
const SCRIPT: &str = concat!(
    include_str!("page/data.js"),
    include_str!("page/dom.js"),
    include_str!("page/links.js"),
    include_str!("page/table.js"),
    include_str!("page/lists.js"),
    include_str!("page/search.js"),
    include_str!("page/remarks.js"),
    include_str!("page/listing.js"),
    include_str!("page/function.js"),
    include_str!("page/summary.js"),
    include_str!("page/views.js"),
    include_str!("page/main.js"),
);
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; img-src data:";
/// A longer name shows this many characters from its start and its end, and hides the rest until it is clicked.
const NAME_ENDS: [usize; 2] = [30, 50];
/// A name of more characters may be broken over lines.
const LONGEST_UNBROKEN_NAME: usize = 24;
/// A table with more columns, or a longer name, is wide.
const MOST_COLUMNS_ON_A_TABLET: usize = 8;
const LONGEST_NAME_ON_A_TABLET: usize = 60;
/// These keep the page small whatever `-n` says. The explorer has bounds of its own.
const MAX_ROWS: usize = 1000;
const BYTES_FOR_ROWS: usize = 1 << 20;
const BYTES_FOR_FOLDS: usize = 1 << 20;

#[derive(Default)]
pub struct Page {
    pub document: Document,
    pub failure: Option<Failure>,
    pub explorer: Option<Explorer>,
}

/// Gates that failed. They go above all else, and the document's own mention of them is left out.
pub struct Failure {
    pub headline: Line,
    pub reasons: Vec<Line>,
}

#[derive(Clone, Default)]
pub struct Explorer {
    /// JSON from which the script builds lists, tables of folders, files and functions, and listings. A trend has one
    /// for each step, and any other page has one.
    pub data: Vec<String>,
    /// Stands in for all that where scripts are blocked.
    pub worst: Table,
}

pub fn render(page: &Page) -> String {
    let failure_lines = page.failure.iter().flat_map(|it| it.reasons.iter().chain([&it.headline]));
    let mut writer = Writer {
        failure_lines: failure_lines.map(Line::plain).collect(),
        bytes_left_for_rows: BYTES_FOR_ROWS,
        bytes_left_for_folds: BYTES_FOR_FOLDS,
    };
    let blocks = &page.document.blocks;
    let headlines = blocks.iter().filter_map(|block| if let Block::Headline(line) = block { Some(line) } else { None });
    let title = page.failure.iter().map(|it| &it.headline).chain(headlines.filter(|line| writer.is_new(line)));
    let title = title.map(Line::plain).collect::<Vec<_>>().join(" · ");
    let worst = page.explorer.as_ref().map(|explorer| writer.table(&explorer.worst));
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { @if title.is_empty() { "dbgstats" } @else { (title) } }
                style { (PreEscaped(STYLE)) }
            }
            body {
                @if let Some(failure) = &page.failure {
                    header #failure {
                        h1 { (line(&failure.headline)) }
                        @for reason in &failure.reasons { p { (line(reason)) } }
                    }
                }
                section #summary { (writer.blocks(blocks)) }
                @if let Some((explorer, worst)) = page.explorer.as_ref().zip(worst) {
                    // Not `noscript`, which stays hidden when a viewer's own policy blocks the script.
                    section #explorer {
                        p.notice {
                            "If this note stays, the viewer blocks scripts. Download the page and open it in a browser to search it, "
                            "and to see each function's source. " code { "dbgstats explain FILE FUNCTION" } " shows one too."
                        }
                        (worst)
                    }
                    // A `<` could close the script element. In JSON it occurs only in strings, where it can be escaped.
                    @for data in &explorer.data {
                        script.data type="application/json" { (PreEscaped(data.replace('<', "\\u003c"))) }
                    }
                    script type="module" { (PreEscaped(SCRIPT)) }
                }
            }
        }
    };
    markup.into_string() + "\n"
}

struct Writer {
    /// The lines of the failure at the top of the page, which are not repeated below it.
    failure_lines: Vec<String>,
    bytes_left_for_rows: usize,
    bytes_left_for_folds: usize,
}

impl Writer {
    fn is_new(&self, line: &Line) -> bool {
        !self.failure_lines.contains(&line.plain())
    }

    fn blocks(&mut self, blocks: &[Block]) -> Markup {
        html! { @for each in blocks { (self.block(each)) } }
    }

    fn block(&mut self, value: &Block) -> Markup {
        html! {
            @match value {
                Block::Headline(text) => @if self.is_new(text) { h1 { (line(text)) } },
                Block::Paragraph(text) => p { (line(text)) },
                Block::Bullets(lines) => ul { @for text in lines.iter().filter(|it| self.is_new(it)) { li { (line(text)) } } },
                Block::Preformatted(text) => pre { (printable_lines(text)) },
                Block::Table(each) => (self.table(each)),
                Block::Beside(tables) => div.beside { @for each in tables { (self.table(each)) } },
                Block::Details(summary, inner) => details { summary { (printable(summary)) } (self.blocks(inner)) },
                Block::Plot(plot) => div.beside { (plot.svg()) },
                Block::Section { anchor, title, blocks } => section id=(anchor) { h2 { (line(title)) } (self.blocks(blocks)) },
            }
        }
    }

    fn table(&mut self, table: &Table) -> Markup {
        let (mut bodies, mut shown) = (String::new(), 0);
        for (index, cells) in table.rows.iter().enumerate().take(MAX_ROWS) {
            // Long names in one table must not leave the tables after it empty.
            if self.bytes_left_for_rows == 0 && index > RowLimit::Unset.rows() {
                break;
            }
            let fold = table.folds.get(&index).map(|rows| self.fold(table, rows));
            let own = row(table, cells, fold.is_some());
            self.bytes_left_for_rows = self.bytes_left_for_rows.saturating_sub(own.0.len());
            bodies += &match fold {
                // The style sheet shows the second body while the first one's `details` is open.
                Some(fold) => format!("</tbody><tbody>{}</tbody>{}<tbody>", own.0, fold.0),
                None => own.0,
            };
            shown += 1;
        }
        html! {
            table.wide[is_wide(table)] {
                @if let Some(title) = &table.title { caption { (printable(title)) } }
                thead { tr { @for (column, title) in table.header.iter().enumerate() { th.number[table.is_numeric(column)] { (printable(title)) } } } }
                tbody { (PreEscaped(bodies)) }
                @if shown < table.rows.len() { tfoot { (left_out(table, table.rows.len() - shown)) } }
            }
        }
    }

    fn fold(&mut self, table: &Table, rows: &[Vec<Cell>]) -> Markup {
        let fitting = rows.iter().map_while(|cells| {
            let markup = row(table, cells, false);
            self.bytes_left_for_folds = self.bytes_left_for_folds.checked_sub(markup.0.len())?;
            Some(markup)
        });
        let fitting: Vec<Markup> = fitting.collect();
        html! {
            tbody.fold {
                @for each in &fitting { (each) }
                @if fitting.len() < rows.len() { tr { td colspan=(table.header.len()) { "The rest are in CSV and JSON." } } }
            }
        }
    }
}

fn is_wide(table: &Table) -> bool {
    let is_long_name = |cell: &Cell| !matches!(cell, Cell::Text(_)) && cell.display().len() > LONGEST_NAME_ON_A_TABLET;
    table.header.len() > MOST_COLUMNS_ON_A_TABLET || table.rows.iter().take(MAX_ROWS).flatten().any(is_long_name)
}

fn left_out(table: &Table, rows: usize) -> Markup {
    html! { tr { td colspan=(table.header.len()) { (counted(rows as u64, "more row")) " left out. CSV and JSON hold every row." } } }
}

/// A cell carries its column's title, for screens too narrow for columns.
fn row(table: &Table, cells: &[Cell], has_fold: bool) -> Markup {
    html! {
        tr {
            @for (column, (each, title)) in cells.iter().zip(&table.header).enumerate() {
                @if has_fold && column == 0 {
                    td { details { summary { (cell(each)) } } }
                } @else {
                    td.number[each.is_numeric()] data-title=[(column > 0).then(|| printable(title))] { (cell(each)) }
                }
            }
        }
    }
}

fn line(line: &Line) -> Markup {
    html! { @for each in &line.0 { @if each.is_numeric() { span.number { (cell(each)) } } @else { (cell(each)) } } }
}

/// The whole name is in the text, so that it can be found and copied.
fn name(text: &str) -> Markup {
    let [head, tail] = NAME_ENDS;
    if let Some((middle_start, _)) = text.char_indices().nth(head)
        && let Some((middle_end, _)) = text.char_indices().nth_back(tail - 1)
        // A short middle is not worth hiding.
        && middle_start + head < middle_end
    {
        return folded_name(&text[..middle_start], &text[middle_start..middle_end], &text[middle_end..]);
    }
    html! { code.long[text.len() > LONGEST_UNBROKEN_NAME] { (text) } }
}

fn folded_name(start: &str, middle: &str, end: &str) -> Markup {
    html! { code.long { (start) span.cut tabindex="0" { (middle) } (end) } }
}

fn abridged_name(shown: &str, whole: &str) -> Markup {
    let folded = shown.split_once('…').and_then(|(start, end)| {
        let middle = whole.strip_prefix(start)?.strip_suffix(end)?;
        Some(folded_name(start, middle, end))
    });
    folded.unwrap_or_else(|| name(whole))
}

fn cell(value: &Cell) -> Markup {
    html! {
        @match value {
            Cell::Name(_) => (name(&value.display())),
            Cell::Abridged { shown, whole } => (abridged_name(&printable(shown), &printable(whole))),
            // As `commandBox` in dom.js. The script adds the button.
            Cell::Command(text) => div.command { details { summary { "gdb" } code { (printable_lines(text)) } } },
            Cell::Link(text, url) => a href=(url) { code.long[text.len() > LONGEST_UNBROKEN_NAME] { (value.display()) } },
            // The script makes it a link, if the page has the target.
            Cell::Leading(target, inner) => a data-target=(serde_json::to_string(target).unwrap_or_default()) { (cell(inner)) },
            Cell::Nested(depth, inner) => { ("\u{2003}".repeat(*depth)) (cell(inner)) },
            Cell::Bar(ratio) => span.bar { span style={ "width:" (format!("{:.1}", ratio.percent().unwrap_or(0.0))) "%" } {} },
            _ => (value.display()),
        }
    }
}
