//! The explorer of two builds, which also serves each step of a trend, a simulation and a repair.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::figures::{Figure, FigureColumn, Unit, figures, headings};
use super::lists::{Entry, Label, List};
use super::{Contents, Item, Kind, worst_first};
use crate::diff::{Change, Diff, Score, Status};
use crate::input::Sources;
use crate::model::groups::By;
use crate::model::paths::Root;
use crate::model::{SourceFunction, SourceVariable};
use crate::report::Explorer;
use crate::report::text::counted;
use crate::view::diff_lines::live_lines_lost;
use crate::view::listing::{Both, Column, Listing, NEW, OLD};

#[derive(Clone, Copy)]
pub struct DiffOptions {
    /// Whether the functions that gained most come first, in place of those that lost most.
    pub leads_with_gains: bool,
    /// How many explorers share the page.
    pub explorers: usize,
    /// Whether a later build follows, so that the source on this machine may be newer than both of these.
    pub is_superseded: bool,
}

impl Default for DiffOptions {
    fn default() -> Self {
        Self { leads_with_gains: false, explorers: 1, is_superseded: false }
    }
}

/// What a row's figures are made from.
#[derive(Default)]
struct Outcome {
    score: Score,
    /// If the row is about one variable, its own coverage in each build, which every other table shows too. The score
    /// is not exact enough for that: it rounds the new coverage to whole bytes of the old scope.
    own_percent: Both<f64>,
}

impl Outcome {
    fn of_variable(score: Score, sides: Both<&SourceVariable>, is_exempt: bool) -> Self {
        let own_percent = sides.map(|variable| variable?.counts().coverage().percent());
        Self { score: if is_exempt { Score::default() } else { score }, own_percent }
    }

    fn of_change(change: &Change<'_>) -> Self {
        Self::of_variable(change.score, [change.old.variable, change.new.variable], change.is_exempt)
    }

    fn of_changes(changes: &[&Change<'_>]) -> Self {
        let scored: Vec<_> = changes.iter().filter(|change| !change.is_exempt && change.score.compared() > 0).collect();
        match scored[..] {
            [only] => Self::of_change(only),
            _ => Self { score: scored.iter().map(|change| &change.score).sum(), ..Self::default() },
        }
    }

    fn change(&self) -> Figure {
        let own = self.own_percent[NEW].zip(self.own_percent[OLD]).map(|(new, old)| new - old);
        Figure::Share(self.score.bytes_gained(), self.score.weight).shown_as(own)
    }
}

fn columns(has_needs: bool) -> Vec<FigureColumn<Outcome>> {
    let mut columns: Vec<FigureColumn<Outcome>> = vec![
        FigureColumn("Old", Unit::Percent, |it| Figure::share(it.score.old_coverage()).shown_as(it.own_percent[OLD])),
        FigureColumn("New", Unit::Percent, |it| Figure::share(it.score.new_coverage()).shown_as(it.own_percent[NEW])),
        FigureColumn("Change", Unit::Points, Outcome::change),
        FigureColumn("Live lines lost", Unit::Count, |it| Figure::of(&live_lines_lost(&it.score, true))),
        FigureColumn("Lines lost", Unit::Count, |it| Figure::Count(it.score.statements.lost.into())),
        FigureColumn("Lines gained", Unit::Count, |it| Figure::Count(it.score.statements.gained.into())),
        FigureColumn("Variables lost", Unit::Count, |it| Figure::Count(it.score.lost)),
    ];
    columns.retain(|column| has_needs || column.title() != "Live lines lost");
    columns
}

/// The titles of the columns that rank rows.
fn ranking(by_gains: bool, has_needs: bool) -> [&'static str; 2] {
    if by_gains {
        ["Lines gained", "Change"]
    } else if has_needs {
        ["Live lines lost", "Lines lost"]
    } else {
        ["Lines lost", "Variables lost"]
    }
}

/// The key by which rows are sorted. The least comes first.
fn rank(score: &Score, by_gains: bool) -> impl Ord + use<> {
    let gained = if by_gains { score.statements.gained } else { 0 };
    (Reverse((gained, score.live.lost, score.statements.lost)), score.net_gain())
}

/// A function with the changes to its variables. A variable that has moved is listed under the function that has it
/// now.
struct ChangedFunction<'c, 'a> {
    function: &'a SourceFunction,
    root: &'a Root,
    is_in_new: bool,
    changes: Vec<&'c Change<'a>>,
}

fn by_function<'c, 'a>(diff: &'a Diff<'a>, changes: &'c [Change<'a>]) -> Vec<ChangedFunction<'c, 'a>> {
    let mut functions = Vec::new();
    let mut indices = FxHashMap::default();
    for change in changes {
        let (subject, root) = diff.shown(change, By::Function);
        let Some(function) = subject.function else { continue };
        let is_in_new = change.is_shown_in_new(By::Function) || change.old.function.is_none();
        let index = *indices.entry((is_in_new, function.id)).or_insert(functions.len());
        if index == functions.len() {
            functions.push(ChangedFunction { function, root, is_in_new, changes: Vec::new() });
        }
        functions[index].changes.push(change);
    }
    functions
}

pub fn of_diff<'a>(diff: &'a Diff<'a>, sources: &Sources, options: DiffOptions) -> Explorer {
    let (pairing, has_needs) = (&diff.pairing, diff.total.has_needs());
    let columns = columns(has_needs);
    let every_variable = diff.every_variable();
    let functions = by_function(diff, &every_variable);
    let items = functions.iter().map(|&ChangedFunction { function, root, is_in_new, ref changes }| {
        let outcome = Outcome::of_changes(changes);
        let is_unchanged = changes.iter().all(|change| change.score.is_unchanged());
        let build = if is_in_new { pairing.new } else { pairing.old };
        let listing = move || Listing::of_changes(pairing, function, changes);
        let item = Item {
            variables: changes.iter().filter_map(|change| change.new.variable.or(change.old.variable)).collect(),
            may_be_edited: options.is_superseded || !is_in_new,
            ..Item::new(build, function, root, figures(&columns, &outcome), listing)
        };
        ((is_unchanged, rank(&outcome.score, options.leads_with_gains)), item)
    });
    let headings = headings(&columns, ranking(options.leads_with_gains, has_needs));
    let figures_of =
        &|column: &Column<'_>| figures(&columns, &Outcome::of_variable(column.score, column.sides, column.is_exempt));
    Contents {
        lists: lists(diff),
        notes: Vec::from_iter(accepted_note(diff)),
        leads_with_gains: options.leads_with_gains,
        explorers: options.explorers,
        ..Contents::new(Kind::Diff, pairing.new, headings, worst_first(items), figures_of)
    }
    .explorer(sources)
}

fn accepted_note(diff: &Diff<'_>) -> Option<String> {
    let accepted = diff.sum_of(|change| change.is_accepted).compared();
    if accepted == 0 {
        return None;
    }
    Some(format!("These figures include {}, which the verdict leaves out.", counted(accepted, "accepted variable")))
}

fn lists<'a>(diff: &'a Diff<'a>) -> Vec<List<'a>> {
    vec![
        list(diff, ("lost", "Lost"), &[Status::Lost]),
        list(diff, ("regressions", "Regressions"), &[Status::Lost, Status::Regressed]),
        list(diff, ("improvements", "Improvements"), &Status::GAINS),
        list(diff, ("removed", "Removed"), &[Status::Removed]),
        list(diff, ("added", "Added"), &[Status::Added]),
    ]
}

/// The list of the judged variables that have one of these statuses. `name` is its name in links.
fn list<'a>(diff: &'a Diff<'a>, (name, title): (&'static str, &str), statuses: &[Status]) -> List<'a> {
    let (by_gains, has_needs) = (statuses == Status::GAINS, diff.total.has_needs());
    let mut members = Vec::new();
    for change in diff.changes.iter().filter(|it| it.is_judged() && statuses.contains(&Status::of(&it.score))) {
        let (subject, root) = diff.shown(change, By::Function);
        if let Some((function, variable)) = subject.function.zip(change.new.variable.or(change.old.variable)) {
            members.push((change, root, function, variable));
        }
    }
    members.sort_by_cached_key(|(change, ..)| rank(&change.score, by_gains));

    let mut columns = columns(has_needs);
    let is_compared = !matches!(statuses, [Status::Removed | Status::Added]);
    if is_compared {
        columns.retain(|column| column.title() != "Variables lost");
    } else {
        // A variable that only one build has cannot be compared, so it has no figures.
        columns.clear();
    }
    let label = Label {
        name,
        title: title.into(),
        noun: "variable",
        column: if statuses == [Status::Lost] { "Variables lost" } else { "" },
        headings: headings(&columns, ranking(by_gains, has_needs)),
    };
    List::new(
        label,
        members,
        move |(change, ..)| figures(&columns, &Outcome::of_change(change)),
        |&(_, root, function, variable)| Entry::of_variable(root, function, variable),
    )
}
