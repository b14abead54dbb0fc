//! Plain aligned text, fitted to the terminal.

use std::fmt::Write;

use anstyle::Style;
use comfy_table::{CellAlignment, ColumnConstraint, Width, presets};
use unicode_width::UnicodeWidthStr;

use super::text::{elided_name, printable, printable_lines};
use super::{Block, Cell, Document, Table};

const GAP: usize = 2;
const GAP_BETWEEN_TABLES: usize = 4;
/// A name is never cut below this, even if the row then overflows.
const NARROWEST_NAME: usize = 12;
/// Where no terminal sets a width, tables sit side by side up to here.
const PAGE_WIDTH: usize = 100;

#[derive(Clone, Copy, Debug, Default)]
pub struct Screen {
    pub width: Option<usize>,
    pub styled: bool,
}

impl Screen {
    pub fn of_stdout() -> Self {
        let columns = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
        let width =
            columns.or_else(|| terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into()));
        Self { width: width.filter(|&width| width > 0), styled: true }
    }

    fn bold(self, text: &str) -> String {
        let style = if self.styled { Style::new().bold() } else { Style::new() };
        format!("{style}{text}{style:#}")
    }
}

pub fn render(document: &Document, screen: Screen) -> String {
    blocks(&document.blocks, screen) + "\n"
}

fn blocks(blocks: &[Block], screen: Screen) -> String {
    blocks.iter().map(|each| block(each, screen)).collect::<Vec<_>>().join("\n\n")
}

fn block(block: &Block, screen: Screen) -> String {
    match block {
        Block::Headline(line) => screen.bold(&line.plain()),
        Block::Paragraph(line) => line.plain(),
        Block::Bullets(lines) => lines.iter().map(|line| format!("- {}", line.plain())).collect::<Vec<_>>().join("\n"),
        Block::Preformatted(text) => printable_lines(text),
        Block::Table(table) => beside(std::slice::from_ref(table), screen),
        Block::Beside(tables) => beside(tables, screen),
        Block::Details(_, inner) => blocks(inner, screen),
        Block::Plot(plot) => plot.sparkline().plain(),
        Block::Section { title, blocks: inner, .. } => screen.bold(&title.plain()) + "\n\n" + &blocks(inner, screen),
    }
}

/// A table laid out as lines of equal width, of which the first `heading` are its title and header.
struct Panel {
    lines: Vec<String>,
    heading: usize,
    width: usize,
}

fn beside(tables: &[Table], screen: Screen) -> String {
    // Each shelf is a row of tables that fit side by side.
    let mut shelves: Vec<Vec<Panel>> = Vec::new();
    let mut used = 0;
    for panel in tables.iter().map(|table| panel(table, screen.width)) {
        let wanted = used + GAP_BETWEEN_TABLES + panel.width;
        match shelves.last_mut() {
            Some(shelf) if wanted <= screen.width.unwrap_or(PAGE_WIDTH) => {
                used = wanted;
                shelf.push(panel);
            }
            _ => {
                used = panel.width;
                shelves.push(vec![panel]);
            }
        }
    }
    shelves.iter().map(|panels| shelf(panels, screen)).collect::<Vec<_>>().join("\n\n")
}

fn shelf(panels: &[Panel], screen: Screen) -> String {
    let height = panels.iter().map(|panel| panel.lines.len()).max().unwrap_or(0);
    let heading = panels.iter().map(|panel| panel.heading).min().unwrap_or(0);
    let lines = (0..height).map(|row| {
        let mut line = String::new();
        for panel in panels {
            let text = panel.lines.get(row).map_or("", String::as_str);
            let _ = write!(line, "{text}{:room$}", "", room = panel.width - text.width() + GAP_BETWEEN_TABLES);
        }
        if row < heading { screen.bold(line.trim_end()) } else { line.trim_end().to_owned() }
    });
    lines.collect::<Vec<_>>().join("\n")
}

fn panel(table: &Table, screen_width: Option<usize>) -> Panel {
    let header = table.header.iter().map(|title| printable(title).into_owned()).collect();
    let body = table.rows.iter().map(|row| row.iter().map(Cell::display).collect());
    let rows: Vec<Vec<String>> = std::iter::once(header).chain(body).collect();
    let widths = column_widths(table, &rows, screen_width);

    let mut grid = comfy_table::Table::new();
    grid.load_style(presets::NOTHING);
    for (row, texts) in rows.iter().enumerate() {
        // A name survives losing its middle. A sentence does not, and is wrapped.
        let is_sentence = |column: usize| row > 0 && matches!(table.rows[row - 1][column], Cell::Text(_));
        let fitted = |(column, text): (usize, &String)| {
            if is_sentence(column) { text.clone() } else { elided_name(text, widths[column]).into_owned() }
        };
        grid.add_row(texts.iter().enumerate().map(fitted));
    }
    for (index, column) in grid.column_iter_mut().enumerate() {
        let gap = if index == 0 { 0 } else { GAP as u16 };
        column.set_padding((gap, 0));
        let has_sentence_to_wrap = |(cells, texts): (&Vec<Cell>, &Vec<String>)| {
            matches!(cells[index], Cell::Text(_)) && texts[index].width() > widths[index]
        };
        if table.rows.iter().zip(&rows[1..]).any(has_sentence_to_wrap) {
            column.set_constraint(ColumnConstraint::Absolute(Width::Fixed(gap + widths[index] as u16)));
        }
        if table.is_numeric(index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    let title = table.title.iter().map(|title| printable(title).into_owned());
    let lines: Vec<String> = title.chain(grid.lines()).collect();
    let width = lines.iter().map(|line| line.width()).max().unwrap_or(0);
    Panel { lines, heading: 1 + usize::from(table.title.is_some()), width }
}

/// Takes room from the widest column of words until the table fits. Figures are never cut.
///
/// comfy-table could share out the room, but it wraps a name or cuts its end, and we need to cut its middle first.
fn column_widths(table: &Table, rows: &[Vec<String>], screen_width: Option<usize>) -> Vec<usize> {
    // One long template name must not push every row's figures out of sight in a log.
    const WIDEST: usize = 100;
    let widest = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0).min(WIDEST);
    let mut widths: Vec<usize> = (0..table.header.len()).map(widest).collect();
    let is_figure =
        |column: usize| table.rows.iter().any(|row| row[column].is_numeric() || matches!(row[column], Cell::Bar(_)));
    let flexible: Vec<usize> = (0..widths.len()).filter(|&column| !is_figure(column)).collect();
    let total = widths.iter().sum::<usize>() + GAP * widths.len().saturating_sub(1);
    let excess = total.saturating_sub(screen_width.unwrap_or(total));
    for _ in 0..excess {
        match flexible.iter().copied().max_by_key(|&column| widths[column]) {
            Some(column) if widths[column] > NARROWEST_NAME => widths[column] -= 1,
            _ => break,
        }
    }
    widths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_way_and_figures_stay_whole() {
        let mut table = Table::new(["Function", "Bytes"]);
        table.row([Cell::name("a_very_long_namespace::inner::function"), Cell::Count(1_234_567)]);
        let text = render(&Document { blocks: vec![table.into()] }, Screen { width: Some(30), styled: false });
        assert_eq!(text, "Function                 Bytes\na_very…er::function  1,234,567\n");
    }

    #[test]
    fn a_wide_character_takes_two_columns() {
        let mut table = Table::new(["Function", "Bytes"]);
        table.row([Cell::name("変数".repeat(9)), Cell::Count(1)]);
        let text = render(&Document { blocks: vec![table.into()] }, Screen { width: Some(20), styled: false });
        assert_eq!(text, "Function       Bytes\n変数…変数変数      1\n");
    }

    #[test]
    fn sentences_wrap_and_lose_no_word() {
        let mut table = Table::new(["Name", "Status"]);
        table.row([Cell::name("n"), Cell::text("in a gap: last at line 87, never back")]);
        let text = render(&Document { blocks: vec![table.into()] }, Screen { width: Some(28), styled: false });
        assert_eq!(text, "Name  Status\nn     in a gap: last at line\n      87, never back\n");
    }
}
