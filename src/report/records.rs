//! A report's rows as programs read them: all of them, under stable column names.

use std::io::{self, Write};

use rayon::prelude::*;
use serde_json::{Value, json};

use super::Cell;

const ROWS_PER_BATCH: usize = 256;
/// So many batches are made side by side, and then written in order.
const BATCHES_PER_THREAD: usize = 32;

/// A row is made only when it is written, since there can be millions.
pub struct Records<'a> {
    pub columns: Vec<&'static str>,
    count: usize,
    row: Box<dyn Fn(usize) -> Vec<Cell> + Sync + 'a>,
}

impl<'a> Records<'a> {
    /// For a few rows that are at hand.
    pub fn new(columns: impl Into<Vec<&'static str>>, rows: impl IntoIterator<Item = Vec<Cell>>) -> Self {
        Self::of(columns, rows, Vec::clone)
    }

    /// A row for each item.
    pub fn of<T: Sync + 'a>(
        columns: impl Into<Vec<&'static str>>,
        items: impl IntoIterator<Item = T>,
        row: impl Fn(&T) -> Vec<Cell> + Sync + 'a,
    ) -> Self {
        let items = Vec::from_iter(items);
        Self { columns: columns.into(), count: items.len(), row: Box::new(move |index| row(&items[index])) }
    }

    /// Adds a column that holds the same in every row.
    pub fn with_constant(mut self, column: &'static str, cell: Cell) -> Self {
        self.columns.push(column);
        Self { row: Box::new(move |index| [(self.row)(index), vec![cell.clone()]].concat()), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// An object for each row, for a table that is one field of a report.
    pub fn json(&self) -> Value {
        let object =
            |row: Vec<Cell>| self.columns.iter().zip(row).map(|(&name, cell)| (name, json!(cell))).collect::<Value>();
        (0..self.count).map(&self.row).map(object).collect()
    }

    /// Writes what `render` makes of each batch of rows, which come with their numbers.
    pub(super) fn write(
        &self,
        out: &mut dyn Write,
        render: impl Fn(&mut dyn Iterator<Item = (usize, Vec<Cell>)>) -> io::Result<Vec<u8>> + Sync,
    ) -> io::Result<()> {
        let render_batch = |&start: &usize| {
            let numbers = (start..self.count).take(ROWS_PER_BATCH);
            render(&mut numbers.map(|number| (number, (self.row)(number))))
        };
        let starts = Vec::from_iter((0..self.count).step_by(ROWS_PER_BATCH));
        for starts in starts.chunks(BATCHES_PER_THREAD * rayon::current_num_threads()) {
            let texts: Vec<_> = starts.par_iter().map(render_batch).collect();
            for text in texts {
                out.write_all(&text?)?;
            }
        }
        Ok(())
    }
}
