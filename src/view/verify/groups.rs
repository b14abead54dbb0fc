//! Verdicts by file, function and so on.

use std::cmp::Reverse;

use crate::model::Ratio;
use crate::model::groups::{By, Key, Sort, Subject};
use crate::model::paths::Root;
use crate::model::roll_up::{Group, RollUp, leaves};
use crate::report::{Cell, Columns, Records, RowLimit, Table};
use crate::verify::{Tally, Verification};
use crate::view::Presentation;
use crate::view::nested_rows::NestedRows;

/// The verdicts on one variable, or on a group of them.
#[derive(Clone, Copy)]
struct Verdicts<'a> {
    /// The variable, or one that stands for the group.
    subject: Subject<'a>,
    tally: Tally,
}

struct VerdictRollUp<'a>(&'a Root);

impl<'a> RollUp<'a> for VerdictRollUp<'a> {
    type Member = Verdicts<'a>;
    type Sum = Verdicts<'a>;
    type Rank = Reverse<(u64, u64)>;

    fn key_of_member(&self, member: &Verdicts<'a>, by: By) -> Key<'a> {
        member.subject.key(by, self.0)
    }

    fn key_of_sum(&self, sum: &Verdicts<'a>, by: By) -> Key<'a> {
        self.key_of_member(sum, by)
    }

    fn sum(&self, members: &[Verdicts<'a>]) -> Option<Verdicts<'a>> {
        Some(Verdicts { subject: members.first()?.subject, tally: total(members.iter()) })
    }

    fn rank(&self, Verdicts { tally, .. }: &Verdicts<'a>, sort: Sort) -> Self::Rank {
        Reverse(match sort {
            // A float has no `Ord`, but one that is not negative sorts as its bits do.
            Sort::Coverage => (wrong_share(tally).percent().map_or(0, f64::to_bits), tally.stale),
            Sort::Scope | Sort::Variables => (tally.values(), 0),
            Sort::Uncovered | Sort::Name => (tally.wrong, tally.stale),
        })
    }
}

fn total<'t>(parts: impl Iterator<Item = &'t Verdicts<'t>>) -> Tally {
    let mut total = Tally::default();
    for part in parts {
        total += &part.tally;
    }
    total
}

fn wrong_share(tally: &Tally) -> Ratio {
    Ratio::new(tally.wrong, tally.values())
}

fn columns<'a>() -> Columns<'a, Verdicts<'a>> {
    let mut columns = Columns::<Verdicts<'a>>::new();
    columns.both("right", "Right", |row| Cell::Count(row.tally.right));
    columns.both("unassigned", "Unassigned", |row| Cell::Count(row.tally.unassigned));
    columns.both("stale", "Stale", |row| Cell::Count(row.tally.stale));
    columns.both("wrong", "Wrong", |row| Cell::Count(row.tally.wrong));
    columns.both("unreadable", "Unreadable", |row| Cell::Count(row.tally.unreadable));
    columns.both("not_judged", "Not judged", |row| Cell::Count(row.tally.not_judged));
    columns.both("values", "Values", |row| Cell::Count(row.tally.values()));
    columns.both("wrong_percent", "Wrong share", |row| Cell::Percent(wrong_share(&row.tally)));
    columns
}

pub struct Groups<'a> {
    presentation: &'a Presentation,
    root: &'a Root,
    all: Vec<Group<Verdicts<'a>>>,
}

impl<'a> Groups<'a> {
    pub fn new(result: &'a Verification, presentation: &'a Presentation) -> Self {
        let member = |(&id, &tally)| Verdicts { subject: Subject::of_variable(&result.build, id), tally };
        let mut members: Vec<Verdicts<'a>> = result.by_variable.iter().map(member).collect();
        let all = VerdictRollUp(&result.root).roll_up(&mut members, &presentation.by, presentation.sort);
        Self { presentation, root: &result.root, all }
    }

    /// None unless the user asked for levels.
    pub fn table(&self, limit: RowLimit) -> Option<Table> {
        let levels = self.presentation.levels();
        if levels.by.is_empty() {
            return None;
        }
        let columns = columns();
        let mut table = Table::new(levels.header().into_iter().chain(columns.headings()));
        let rows = NestedRows::<Verdicts<'a>> {
            levels,
            limit,
            row: &|depth, sum| [levels.cells(depth, &sum.subject, self.root), columns.shown_cells(sum)].concat(),
            remainder: &|rest| {
                columns.shown_cells(&Verdicts { tally: total(rest.iter().map(|group| &group.sum)), ..rest[0].sum })
            },
            is_blank: &|_| false,
        };
        rows.add_to(&mut table, &self.all);
        Some(table)
    }

    pub fn records(&self) -> Records<'a> {
        let root = self.root;
        let rows: Vec<Verdicts<'a>> = leaves(&self.all).into_iter().copied().collect();
        self.presentation.levels().records(rows, move |sum| (sum.subject, root), columns())
    }
}
