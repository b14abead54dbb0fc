//! One sentence of a report.

use super::Cell;

/// Running text. Anything read from a user's file goes in through [`Line::name`].
#[derive(Clone, Debug, Default)]
pub struct Line(pub Vec<Cell>);

impl Line {
    pub fn new(text: impl Into<String>) -> Self {
        Self::default().text(text)
    }

    pub fn text(self, text: impl Into<String>) -> Self {
        self.cell(Cell::text(text))
    }

    pub fn name(self, name: impl Into<String>) -> Self {
        self.cell(Cell::name(name))
    }

    pub fn cell(mut self, cell: Cell) -> Self {
        self.0.push(cell);
        self
    }

    pub fn followed_by(mut self, rest: Self) -> Self {
        self.0.extend(rest.0);
        self
    }

    pub fn plain(&self) -> String {
        self.0.iter().map(Cell::display).collect()
    }
}
