//! A table's columns, each stated once with its names and the way to work out its cell.

use super::{Cell, Records};

struct Column<'a, T> {
    /// Its name in CSV and JSON. None if only people see it.
    field: Option<&'static str>,
    /// Its title in the terminal, in markdown and on the page. None if only programs see it.
    heading: Option<&'static str>,
    cell: Box<dyn Fn(&T) -> Cell + Sync + 'a>,
}

/// The columns of rows that are each made from a `T`, in order.
pub struct Columns<'a, T>(Vec<Column<'a, T>>);

impl<'a, T> Columns<'a, T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds a column for programs.
    pub fn field(&mut self, field: &'static str, cell: impl Fn(&T) -> Cell + Sync + 'a) {
        self.0.push(Column { field: Some(field), heading: None, cell: Box::new(cell) });
    }

    /// Adds a column for people.
    pub fn shown(&mut self, heading: &'static str, cell: impl Fn(&T) -> Cell + Sync + 'a) {
        self.0.push(Column { field: None, heading: Some(heading), cell: Box::new(cell) });
    }

    /// Adds a column for both.
    pub fn both(&mut self, field: &'static str, heading: &'static str, cell: impl Fn(&T) -> Cell + Sync + 'a) {
        self.0.push(Column { field: Some(field), heading: Some(heading), cell: Box::new(cell) });
    }

    pub fn headings(&self) -> impl Iterator<Item = String> {
        self.0.iter().filter_map(|column| column.heading).map(String::from)
    }

    pub fn shown_cells(&self, row: &T) -> Vec<Cell> {
        self.0.iter().filter(|column| column.heading.is_some()).map(|column| (column.cell)(row)).collect()
    }

    pub fn fields(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().filter_map(|column| column.field)
    }

    pub fn field_cells(&self, row: &T) -> impl Iterator<Item = Cell> {
        self.0.iter().filter(|column| column.field.is_some()).map(|column| (column.cell)(row))
    }

    pub fn records(self, rows: impl IntoIterator<Item = T>) -> Records<'a>
    where
        T: Sync + 'a,
    {
        Records::of(Vec::from_iter(self.fields()), rows, move |row| self.field_cells(row).collect())
    }
}
