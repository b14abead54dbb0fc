//! The rows of a table in which each group stands above its children, and the groups left out are summed up.

use super::subjects::Levels;
use crate::model::roll_up::Group;
use crate::report::{Cell, RowLimit, Table};

/// Rows under each parent row, unless the user asks for a number.
const NESTED_ROWS: usize = 5;

/// `S` is what a group's members add up to.
pub struct NestedRows<'a, S> {
    pub levels: Levels<'a>,
    pub limit: RowLimit,
    /// All the cells of a group at a depth.
    pub row: &'a dyn Fn(usize, &S) -> Vec<Cell>,
    /// The figures of the groups that are left out.
    pub remainder: &'a dyn Fn(&[&Group<S>]) -> Vec<Cell>,
    /// Whether a group's row would say nothing, like that of a function without variables. Rust's standard library
    /// has many. They go into the remainder, unless the user asks for a number of rows.
    pub is_blank: &'a dyn Fn(&S) -> bool,
}

impl<S> NestedRows<'_, S> {
    pub fn add_to<'g>(&self, table: &mut Table, groups: impl IntoIterator<Item = &'g Group<S>>)
    where
        S: 'g,
    {
        self.add_level(table, &Vec::from_iter(groups), 0);
    }

    fn add_level(&self, table: &mut Table, groups: &[&Group<S>], depth: usize) {
        let limit = if depth > 0 { self.limit.or(NESTED_ROWS) } else { self.limit };
        let is_blank = |group: &&Group<S>| (self.is_blank)(&group.sum);
        let hides_blanks = self.limit == RowLimit::Unset && !groups.iter().all(is_blank);
        let (hidden, visible): (Vec<&Group<S>>, Vec<_>) = groups.iter().partition(|it| hides_blanks && is_blank(it));
        let (shown, rest) = limit.split(&visible);
        for group in shown {
            table.row((self.row)(depth, &group.sum));
            self.add_level(table, &Vec::from_iter(&group.children), depth + 1);
        }
        let rest = [rest, &hidden].concat();
        if !rest.is_empty() {
            let cells = [self.levels.remainder(depth, rest.len()), (self.remainder)(&rest)].concat();
            table.remainder(cells, &rest, |group| (self.row)(depth, &group.sum));
        }
    }
}
