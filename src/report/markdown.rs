//! GitHub-flavoured markdown, in which nothing from a user's file is markup.

use super::text::{elided, printable, printable_lines};
use super::{Block, Cell, Document, Line, Table};

/// Template names run to thousands of characters, and would crowd out every other row.
const MAX_NAME_LENGTH: usize = 160;

pub fn render(document: &Document) -> String {
    blocks(&document.blocks) + "\n"
}

fn blocks(blocks: &[Block]) -> String {
    blocks.iter().map(block).collect::<Vec<_>>().join("\n\n")
}

fn block(block: &Block) -> String {
    match block {
        Block::Headline(text) => format!("### {}", line(text)),
        Block::Paragraph(text) => line(text),
        Block::Bullets(lines) => lines.iter().map(|text| format!("- {}", line(text))).collect::<Vec<_>>().join("\n"),
        Block::Preformatted(text) => {
            let fence = fence(text, 3);
            format!("{fence}\n{}\n{fence}", printable_lines(text))
        }
        Block::Table(each) => table(each),
        Block::Beside(tables) => tables.iter().map(table).collect::<Vec<_>>().join("\n\n"),
        Block::Details(summary, inner) => {
            let summary = maud::html! { summary { (printable(summary)) } }.into_string();
            format!("<details>{summary}\n\n{}\n\n</details>", blocks(inner))
        }
        Block::Plot(plot) => line(&plot.sparkline()),
        Block::Section { title, blocks: inner, .. } => {
            // In a code element GitHub finds no mentions.
            let summary = maud::html! { summary { code { (title.plain()) } } }.into_string();
            format!("<details>{summary}\n\n{}\n\n</details>", blocks(inner))
        }
    }
}

fn table(table: &Table) -> String {
    let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let rule = (0..table.header.len()).map(|column| if table.is_numeric(column) { "--:" } else { "---" }.to_owned());
    let mut lines: Vec<String> = table.title.iter().map(|title| format!("**{}**\n", escaped(title))).collect();
    lines.push(row(table.header.iter().map(|title| escaped(title)).collect()));
    lines.push(row(rule.collect()));
    lines.extend(table.rows.iter().map(|cells| row(cells.iter().map(|each| cell(each, true)).collect())));
    lines.join("\n")
}

fn line(line: &Line) -> String {
    line.0.iter().map(|each| cell(each, false)).collect()
}

fn cell(value: &Cell, in_table: bool) -> String {
    match value {
        Cell::Name(name) | Cell::Abridged { shown: name, .. } | Cell::Command(name) => code(name, in_table),
        Cell::Link(name, url) => format!("[{}]({url})", code(name, in_table)),
        Cell::Leading(_, inner) => cell(inner, in_table),
        Cell::Nested(depth, inner) => "&emsp;".repeat(*depth) + &cell(inner, in_table),
        other => escaped(&other.display()),
    }
}

/// A code span hides every kind of markup, mentions included, except the bar that ends a table cell.
fn code(name: &str, in_table: bool) -> String {
    if name.is_empty() {
        return String::new();
    }
    let mut text = elided(&printable(name), MAX_NAME_LENGTH).into_owned();
    if in_table {
        // Renderers disagree on whether a backslash before the escape cancels it.
        text = text.replace("\\|", "\\ |").replace('|', "\\|");
    }
    let fence = fence(&text, 1);
    let padding = if text.starts_with('`') || text.ends_with('`') { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

/// A run of backticks longer than any in the text.
fn fence(text: &str, shortest: usize) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(shortest.max(longest_run + 1))
}

fn escaped(text: &str) -> String {
    let mut safe = String::new();
    for c in printable(text).chars() {
        match c {
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            '@' => safe.push_str("@<!-- -->"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => safe.extend(['\\', c]),
            _ => safe.push(c),
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_leave_their_cell_or_their_code_span() {
        assert_eq!(code("operator|", true), "`operator\\|`");
        assert_eq!(code("operator|", false), "`operator|`");
        assert_eq!(code("a`<b>`", true), "`` a`<b>` ``");
        assert_eq!(code("x\n# y", true), "`x\\n# y`");
    }

    #[test]
    fn plain_text_is_not_markup() {
        assert_eq!(escaped("<b>*x*|[y]"), "&lt;b&gt;\\*x\\*\\|\\[y\\]");
    }
}
