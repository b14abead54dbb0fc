//! Verdicts by file, function and so on.

use std::cmp::Reverse;

use serde_json::Value;

use crate::model::Ratio;
use crate::model::groups::{Sort, Subject};
use crate::model::paths::Root;
use crate::report::{Cell, Records, RowLimit, Table};
use crate::verify::{Tally, Verification};
use crate::view::Presentation;
use crate::view::tree::{NestedRows, Tree, leaves};

struct Group<'a> {
    /// One of its members, which stands for all.
    subject: Subject<'a>,
    tally: Tally,
    children: Vec<Group<'a>>,
}

impl Tree for Group<'_> {
    fn children(&self) -> &[Self] {
        &self.children
    }
}

pub struct Groups<'a> {
    presentation: &'a Presentation,
    root: &'a Root,
    all: Vec<Group<'a>>,
}

fn sum<'t>(tallies: impl Iterator<Item = &'t Tally>) -> Tally {
    let mut total = Tally::default();
    tallies.for_each(|tally| total += tally);
    total
}

fn figures(tally: &Tally) -> Vec<Cell> {
    let counts = tally.named().into_iter().map(|it| it.1).chain([tally.values()]).map(Cell::Count);
    counts.chain([Cell::Percent(Ratio::new(tally.wrong, tally.values()))]).collect()
}

impl<'a> Groups<'a> {
    pub fn new(result: &'a Verification, presentation: &'a Presentation) -> Self {
        let mut members: Vec<_> = result.by_variable.iter().map(|(&id, &tally)| (result.subject(id), tally)).collect();
        let groups = Self { presentation, root: &result.root, all: Vec::new() };
        Self { all: groups.level(0, &mut members), ..groups }
    }

    fn level(&self, depth: usize, members: &mut [(Subject<'a>, Tally)]) -> Vec<Group<'a>> {
        let Some(&by) = self.presentation.by.get(depth) else { return Vec::new() };
        let key = |member: &(Subject<'a>, Tally)| member.0.key(by, self.root);
        members.sort_by_key(key);
        let group = |same: &mut [(Subject<'a>, Tally)]| Group {
            subject: same[0].0,
            tally: sum(same.iter().map(|member| &member.1)),
            children: self.level(depth + 1, same),
        };
        let mut groups: Vec<Group<'a>> = members.chunk_by_mut(|a, b| key(a) == key(b)).map(group).collect();
        groups.sort_by_key(|Group { tally, .. }| {
            Reverse(match self.presentation.sort {
                Sort::Name => (0, 0),
                Sort::Coverage => {
                    (Ratio::new(tally.wrong, tally.values()).percent().map_or(0, f64::to_bits), tally.stale)
                }
                Sort::Scope | Sort::Variables => (tally.values(), 0),
                _ => (tally.wrong, tally.stale),
            })
        });
        groups
    }

    pub fn table(&self, limit: RowLimit) -> Option<Table> {
        let levels = Some(self.presentation.levels()).filter(|levels| !levels.by.is_empty())?;
        let names = ["Right", "Unassigned", "Stale", "Wrong", "Unreadable", "Not judged", "Values", "Wrong share"];
        let mut table = Table::new(levels.header().into_iter().chain(names.map(String::from)));
        let row =
            |depth, group: &Group<'a>| [levels.cells(depth, &group.subject, self.root), figures(&group.tally)].concat();
        let remainder = |rest: &[&Group<'a>]| figures(&sum(rest.iter().map(|group| &group.tally)));
        NestedRows { levels, limit, row: &row, remainder: &remainder }.add_to(&mut table, &Vec::from_iter(&self.all));
        Some(table)
    }

    pub fn records(&self) -> Records<'_> {
        let levels = self.presentation.levels();
        let names = Tally::default().named().map(|it| it.0);
        let columns = [&levels.columns()[..], &names, &["values", "wrong_percent"]].concat();
        Records::new(
            columns,
            leaves(&self.all).map(move |it| [levels.record(&it.subject, self.root), figures(&it.tally)].concat()),
        )
    }

    pub fn field(&self) -> Value {
        self.records().json()
    }
}
