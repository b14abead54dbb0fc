//! The explorer of one build.

use std::cmp::Reverse;

use super::figures::{Figure, FigureColumn, Heading, Unit, figures, headings};
use super::lists::{Entry, Label, List};
use super::{Contents, Item, Kind, worst_first};
use crate::input::Sources;
use crate::model::paths::Root;
use crate::model::{Build, CodeCounts, Counts, SourceFunction, SourceVariable};
use crate::report::{Cell, Explorer};
use crate::view::listing::{Column, Listing};
use crate::view::metrics::Metric;

pub(super) fn counts_of(function: &SourceFunction) -> Counts {
    let mut counts = Counts::default();
    for variable in &function.variables {
        counts += &variable.counts();
    }
    counts
}

pub(super) fn with_variables(build: &Build) -> impl Iterator<Item = &SourceFunction> {
    build.functions.iter().filter(|function| !function.variables.is_empty())
}

pub fn of_build(build: &Build, root: &Root, sources: &Sources) -> Explorer {
    let figures = |counts: &Counts| -> Vec<Figure> {
        Metric::headed_ones().map(|it| Figure::of(&it.of_row(&CodeCounts::default(), counts))).collect()
    };
    let heading = |metric: &Metric| {
        let is_share = matches!(metric.of_row(&CodeCounts::default(), &Counts::default()), Cell::Percent(_));
        let unit = if is_share { Unit::Percent } else { Unit::Count };
        Some(Heading { title: metric.heading?, unit, ranks: metric.field == "uncovered_bytes", breaks_ties: false })
    };
    let items = with_variables(build).map(|function| {
        let counts = counts_of(function);
        let item = Item::new(build, function, root, figures(&counts), move || Listing::of(function));
        (Reverse(counts.uncovered_bytes()), item)
    });
    let (headings, items) = (Metric::headed_ones().filter_map(heading).collect(), worst_first(items));
    let figures_of = &|column: &Column<'_>| figures(&column.variable.counts());
    let lists = vec![never_available(build, root)];
    Contents { lists, ..Contents::new(Kind::Build, build, headings, items, figures_of) }.explorer(sources)
}

/// The list of the variables that have code in their scope, and no location anywhere in it.
fn never_available<'a>(build: &'a Build, root: &'a Root) -> List<'a> {
    const COLUMNS: [FigureColumn<Counts>; 1] =
        [FigureColumn("Bytes in scope", Unit::Count, |it| Figure::Count(it.scope_bytes))];
    let is_never_available = |variable: &&SourceVariable| {
        let counts = variable.counts();
        counts.scope_bytes > 0 && counts.covered_bytes() == 0
    };
    let mut variables: Vec<&SourceVariable> = build.variables().filter(is_never_available).collect();
    variables.sort_by_cached_key(|variable| Reverse(variable.counts().scope_bytes));
    let label = Label {
        name: "lost",
        title: "Optimized out everywhere".into(),
        noun: "variable",
        column: "",
        headings: headings(&COLUMNS, ["Bytes in scope", ""]),
    };
    let entry = |variable: &&SourceVariable| Entry::of_variable(root, build.function(variable.id.function), variable);
    List::new(label, variables, |variable| figures(&COLUMNS, &variable.counts()), entry)
}
