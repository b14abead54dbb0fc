//! Walking groups that nest, for a table and for CSV.

use super::subjects::Levels;
use crate::diff::groups::ChangeGroup;
use crate::model::groups::Group;
use crate::report::{Cell, RowLimit, Table};

/// Rows under each parent row, unless the user asks for a number.
const NESTED_ROWS: usize = 5;

pub trait Tree: Sized + Sync {
    fn children(&self) -> &[Self];

    /// Whether its row would say nothing.
    fn is_blank(&self) -> bool {
        false
    }
}

impl Tree for Group<'_> {
    fn children(&self) -> &[Self] {
        &self.children
    }

    fn is_blank(&self) -> bool {
        self.counts.variables() == 0
    }
}

impl Tree for ChangeGroup<'_> {
    fn children(&self) -> &[Self] {
        &self.children
    }
}

/// The groups of the innermost level, in order.
pub fn leaves<T: Tree>(groups: &[T]) -> impl Iterator<Item = &T> + Send {
    let mut open = vec![groups.iter()];
    std::iter::from_fn(move || {
        loop {
            match open.last_mut()?.next() {
                Some(group) if group.children().is_empty() => return Some(group),
                Some(group) => open.push(group.children().iter()),
                None => drop(open.pop()),
            }
        }
    })
}

/// The rows of a table in which each group stands above its children, and the ones left out are summed up.
pub struct NestedRows<'a, T> {
    pub levels: Levels<'a>,
    pub limit: RowLimit,
    /// All the cells of a group at a depth.
    pub row: &'a dyn Fn(usize, &T) -> Vec<Cell>,
    /// The figures of the groups that are left out.
    pub remainder: &'a dyn Fn(&[&T]) -> Vec<Cell>,
}

impl<T: Tree> NestedRows<'_, T> {
    pub fn add_to(&self, table: &mut Table, groups: &[&T]) {
        self.add_level(table, groups, 0);
    }

    fn add_level(&self, table: &mut Table, groups: &[&T], depth: usize) {
        let limit = if depth > 0 { self.limit.or(NESTED_ROWS) } else { self.limit };
        // Rust's standard library has many functions without variables. They get a row only when rows are asked for.
        let hides_blanks = self.limit == RowLimit::Unset && !groups.iter().all(|group| group.is_blank());
        let (blank, telling): (Vec<&T>, Vec<&T>) = groups.iter().partition(|group| hides_blanks && group.is_blank());
        let (shown, rest) = limit.split(&telling);
        let rest = [rest, &blank].concat();
        for group in shown {
            table.row((self.row)(depth, group));
            self.add_level(table, &Vec::from_iter(group.children()), depth + 1);
        }
        if !rest.is_empty() {
            let cells = [self.levels.remainder(depth, rest.len()), (self.remainder)(&rest)].concat();
            table.remainder(cells, &rest, |group| (self.row)(depth, group));
        }
    }
}
