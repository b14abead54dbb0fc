//! What a report says, apart from how any format shows it.

use std::collections::BTreeMap;

use super::text::grouped;
use super::{Cell, Line, Plot};

/// A report as people read it.
#[derive(Clone, Debug, Default)]
pub struct Document {
    pub blocks: Vec<Block>,
}

impl Document {
    pub fn push(&mut self, block: impl Into<Block>) {
        self.blocks.push(block.into());
    }

    /// Adds a list, unless it is empty.
    pub fn push_bullets(&mut self, lines: Vec<Line>) {
        if !lines.is_empty() {
            self.push(Block::Bullets(lines));
        }
    }
}

#[derive(Clone, Debug)]
pub enum Block {
    /// The conclusion, which comes first.
    Headline(Line),
    Paragraph(Line),
    Bullets(Vec<Line>),
    /// Text whose spacing matters, such as a listing or a command.
    Preformatted(String),
    Table(Table),
    /// Narrow tables, set side by side where there is room.
    Beside(Vec<Table>),
    /// Detail, which formats that can fold keep folded under this summary.
    Details(String, Vec<Block>),
    Plot(Plot),
    /// Detail that a plot can lead to. Markdown folds it, and the page does not.
    Section {
        anchor: String,
        title: Line,
        blocks: Vec<Block>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub title: Option<String>,
    pub header: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    /// The rows that each remainder row sums up, by that row's index. Only a page can unfold them.
    pub folds: BTreeMap<usize, Vec<Vec<Cell>>>,
}

impl Table {
    pub fn new<T: Into<String>>(header: impl IntoIterator<Item = T>) -> Self {
        Self { header: header.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn titled(mut self, title: impl Into<String>) -> Self {
        self.title = Some(title.into());
        self
    }

    /// Adds a row, padding a short one with empty cells.
    pub fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        let mut row: Vec<Cell> = cells.into_iter().collect();
        row.resize(self.header.len(), Cell::Empty);
        self.rows.push(row);
    }

    /// Adds a row that stands for the rows of `rest`, the first of which are folded under it.
    pub fn remainder<T>(&mut self, cells: Vec<Cell>, rest: &[T], row: impl Fn(&T) -> Vec<Cell>) {
        const MAX_FOLDED: usize = 200;
        let (folded, beyond) = RowLimit::Rows(MAX_FOLDED).split(rest);
        let mut fold = Self::new(self.header.clone());
        for item in folded {
            fold.row(row(item));
        }
        if !beyond.is_empty() {
            fold.row([Cell::text(format!("({} more, in CSV and JSON)", grouped(beyond.len() as u64)))]);
        }
        self.folds.insert(self.rows.len(), fold.rows);
        self.row(cells);
    }

    pub fn without_empty_columns(self) -> Self {
        self.without(|table, column| table.rows.iter().all(|row| row[column].display().is_empty()))
    }

    pub fn without_remainders(mut self) -> Self {
        for index in std::mem::take(&mut self.folds).into_keys().rev() {
            self.rows.remove(index);
        }
        self
    }

    pub fn without_columns(self, headings: &[&str]) -> Self {
        self.without(|table, column| headings.contains(&table.header[column].as_str()))
    }

    fn without(mut self, is_dropped: impl Fn(&Self, usize) -> bool) -> Self {
        for column in (0..self.header.len()).rev() {
            if is_dropped(&self, column) {
                self.header.remove(column);
                for row in self.rows.iter_mut().chain(self.folds.values_mut().flatten()) {
                    row.remove(column);
                }
            }
        }
        self
    }

    /// Whether the column holds figures, which align to the right.
    pub fn is_numeric(&self, column: usize) -> bool {
        self.rows.iter().any(|row| row[column].is_numeric())
    }
}

impl From<Table> for Block {
    fn from(table: Table) -> Self {
        Self::Table(table)
    }
}

impl From<Line> for Block {
    fn from(line: Line) -> Self {
        Self::Paragraph(line)
    }
}

/// How many rows of a long table people see before the remainder row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RowLimit {
    /// The user did not say, so each table may choose.
    Unset,
    Rows(usize),
    /// The user did not say, and the screen has room for no more than this.
    Fitted(usize),
}

impl RowLimit {
    const USUAL_ROWS: usize = 20;

    /// Gives a table its own default number of rows. The user's number wins, and so does a smaller fitted one.
    pub fn or(self, rows: usize) -> Self {
        match self {
            Self::Unset => Self::Rows(rows),
            Self::Rows(_) => self,
            Self::Fitted(room) => Self::Fitted(room.min(rows)),
        }
    }

    /// The limit for a table of the short form that has at most so many rows, unless the user asks for a number.
    pub fn fitted_to(self, rows: usize) -> Self {
        if self == Self::Unset { Self::Fitted(rows) } else { self.or(rows) }
    }

    pub fn is_requested(self) -> bool {
        matches!(self, Self::Rows(_))
    }

    pub fn is_fitted(self) -> bool {
        matches!(self, Self::Fitted(_))
    }

    /// Whether room is so short that a report leaves out its lesser parts.
    pub fn is_tight(self) -> bool {
        matches!(self, Self::Fitted(..=2))
    }

    pub fn rows(self) -> usize {
        if let Self::Rows(rows) | Self::Fitted(rows) = self { rows } else { Self::USUAL_ROWS }
    }

    /// The rows to show, and the remainder.
    pub fn split<T>(self, rows: &[T]) -> (&[T], &[T]) {
        rows.split_at(self.rows().min(rows.len()))
    }
}
