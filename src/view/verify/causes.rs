//! `verify --by cause`: the wrong variables, grouped by what is known of them without a rebuild.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::json;

use crate::model::Cause;
use crate::report::{Cell, Columns, Records, Table};
use crate::verify::{Finding, LocationShape, Verdict, Verification};

/// How many of a group's variables its row names.
const NAMED: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum KnownCause {
    Audit(Cause),
    /// The audit finds nothing, so the location's shape is all that is known.
    Shape(LocationShape),
}

struct Group<'a> {
    cause: KnownCause,
    findings: Vec<&'a Finding>,
}

fn groups(result: &Verification) -> Vec<Group<'_>> {
    let mut by_cause: BTreeMap<KnownCause, Vec<&Finding>> = BTreeMap::new();
    for finding in result.findings.iter().filter(|finding| finding.verdict == Verdict::Wrong) {
        let cause = match finding.cause {
            Some(cause) if cause.shows_junk() => KnownCause::Audit(cause),
            _ => KnownCause::Shape(finding.shape),
        };
        by_cause.entry(cause).or_default().push(finding);
    }
    let mut groups: Vec<Group<'_>> = by_cause.into_iter().map(|(cause, findings)| Group { cause, findings }).collect();
    groups.sort_by_key(|group| Reverse(group.findings.len()));
    groups
}

fn columns(result: &Verification) -> Columns<'_, Group<'_>> {
    let name = |finding: &&Finding| {
        let (function, variable) =
            (result.build.function(finding.variable.function), result.build.variable(finding.variable));
        format!("{} in {}", variable.name, function.name)
    };
    let mut columns = Columns::<Group<'_>>::new();
    columns.shown("Cause", |group| match group.cause {
        KnownCause::Audit(cause) => Cell::text(cause.meaning()),
        KnownCause::Shape(shape) => Cell::text(format!("not known; {}", shape.in_words())),
    });
    columns.field("cause", |group| match group.cause {
        KnownCause::Audit(cause) => Cell::text(cause.name()),
        KnownCause::Shape(_) => Cell::Empty,
    });
    columns.field("shape", |group| match group.cause {
        KnownCause::Audit(_) => Cell::Empty,
        KnownCause::Shape(shape) => shape_cell(shape),
    });
    columns.both("variables", "Variables", |group| Cell::Count(group.findings.len() as u64));
    columns.both("wrong_values", "Wrong values", |group| {
        Cell::Count(group.findings.iter().map(|finding| result.by_variable[&finding.variable].wrong).sum())
    });
    columns.shown("Such as", move |group| {
        Cell::name(Vec::from_iter(group.findings.iter().take(NAMED).map(name)).join(", "))
    });
    columns
}

/// The shape's name for programs.
pub fn shape_cell(shape: LocationShape) -> Cell {
    Cell::text(json!(shape).as_str().unwrap_or_default())
}

/// None if no value is wrong.
pub fn table(result: &Verification) -> Option<Table> {
    let columns = columns(result);
    let mut table = Table::new(columns.headings());
    for group in groups(result) {
        table.row(columns.shown_cells(&group));
    }
    if table.rows.is_empty() { None } else { Some(table) }
}

pub fn records(result: &Verification) -> Records<'_> {
    columns(result).records(groups(result))
}
