//! What each command's explorer holds: its columns, the order of its functions, and the remarks on its listings.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::figures::{Figure, Heading, Measured, Unit, figures, headings};
use super::{Contents, Item, Kind};
use crate::diff::{Change, Diff, Score};
use crate::input::Sources;
use crate::model::groups::By;
use crate::model::paths::Root;
use crate::model::{Build, CodeCounts, Counts, FunctionId, Ledgers, SourceFunction};
use crate::report::{Cell, Explorer};
use crate::verify::{self, Tally, Verification};
use crate::view::audit::amount;
use crate::view::diff_lines::live_lines_lost;
use crate::view::listing::{Column, Listing};
use crate::view::marker::Marker;
use crate::view::metrics::Metric;

fn counts_of(function: &SourceFunction) -> Counts {
    let mut counts = Counts::default();
    function.variables.iter().for_each(|variable| counts += &variable.counts());
    counts
}

fn with_variables(build: &Build) -> impl Iterator<Item = &SourceFunction> {
    build.functions.iter().filter(|function| !function.variables.is_empty())
}

fn worst_first<'a>(items: impl Iterator<Item = (impl Ord, Item<'a>)>) -> Vec<Item<'a>> {
    let mut items = Vec::from_iter(items);
    items.sort_by(|a, b| a.0.cmp(&b.0));
    items.into_iter().map(|it| it.1).collect()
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
        (Reverse(counts.uncovered_bytes()), Item::new(function, root, figures(&counts), move || Listing::of(function)))
    });
    let (headings, items) = (Metric::headed_ones().filter_map(heading).collect(), worst_first(items));
    let figures_of = &|column: &Column<'_>| figures(&column.variable.counts());
    Contents { kind: Kind::Build, build, headings, items, figures_of }.explorer(sources)
}

pub fn of_audit(build: &Build, root: &Root, has_code: bool, sources: &Sources) -> Explorer {
    const COLUMNS: [Measured<Ledgers>; 6] = [
        Measured("Scope bytes", Unit::Count, |it| Figure::Count(it.usable.scope)),
        Measured("Taken off", Unit::Count, |it| Figure::Count(it.usable.all_taken_off())),
        Measured("Claimed", Unit::Percent, |it| Figure::share(it.usable.claimed_share())),
        Measured("Usable", Unit::Percent, |it| Figure::share(it.usable.usable_share())),
        Measured("Backtrace", Unit::Percent, |it| Figure::share(it.backtrace.usable_share())),
        Measured("Taken off at calls", Unit::Count, |it| Figure::Count(it.backtrace.all_taken_off())),
    ];
    let columns = if has_code { &COLUMNS } else { &COLUMNS[..4] };
    let items = with_variables(build).map(|function| {
        let ledgers = counts_of(function).ledgers();
        let rank = Reverse((ledgers.usable.all_taken_off(), ledgers.backtrace.all_taken_off(), ledgers.usable.scope));
        (rank, Item::new(function, root, figures(columns, &ledgers), move || audited(function)))
    });
    let (headings, items) = (headings(columns, ["Taken off", "Taken off at calls"]), worst_first(items));
    let figures_of = &|column: &Column<'_>| figures(columns, &column.variable.counts().ledgers());
    Contents { kind: Kind::Audit, build, headings, items, figures_of }.explorer(sources)
}

/// Each line tells of the largest finding of each cause that starts in it.
fn audited(function: &SourceFunction) -> Listing<'_> {
    let mut by_variable: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for finding in &function.findings {
        by_variable.entry((&*finding.variable, finding.declared_line)).or_default().push(finding);
    }
    let mut listing = Listing::of(function);
    for column in &mut listing.columns {
        let mut findings = by_variable.remove(&(&*column.variable.name, column.variable.line)).unwrap_or_default();
        findings.sort_by_key(|it| Reverse(it.bytes));
        let mut told = BTreeSet::new();
        for finding in findings {
            let is_here = finding.file == function.file && finding.line >= function.line.max(1);
            let line = if is_here { finding.line } else { function.line };
            if told.insert((line, finding.cause)) {
                let (cause, amount) = (finding.cause.meaning(), amount(finding.bytes, finding.calls));
                column.flag(line, Marker::Junk);
                column
                    .remarks
                    .push((line, format!("{cause}, for {amount} from {:#x}: {}", finding.address, finding.evidence)));
            }
        }
        let causes = column.marks.iter().filter_map(|(line, mark)| Some((*line, mark.cause?)));
        column
            .remarks
            .extend(causes.filter(|it| !told.contains(it)).map(|(line, cause)| (line, cause.meaning().into())));
    }
    listing
}

pub fn of_diff<'a>(diff: &'a Diff<'a>, sources: &Sources) -> Explorer {
    let mut columns: Vec<Measured<Score>> = vec![
        Measured("Old", Unit::Percent, |it| Figure::share(it.old_coverage())),
        Measured("New", Unit::Percent, |it| Figure::share(it.new_coverage())),
        Measured("Change", Unit::Points, |it| Figure::Share(it.bytes_gained(), it.weight)),
        Measured("Live lines lost", Unit::Count, |it| Figure::of(&live_lines_lost(it, true))),
        Measured("Lines lost", Unit::Count, |it| Figure::Count(it.statements.lost.into())),
        Measured("Lines gained", Unit::Count, |it| Figure::Count(it.statements.gained.into())),
        Measured("Variables lost", Unit::Count, |it| Figure::Count(it.lost)),
    ];
    let has_needs = diff.total.has_needs();
    columns.retain(|column| has_needs || column.0 != "Live lines lost");

    // A variable that moved joins the function that has it now.
    let mut functions: Vec<(&SourceFunction, &Root, Vec<&Change<'_>>)> = Vec::new();
    let mut indices = FxHashMap::default();
    let changes = diff.every_variable();
    for change in &changes {
        let (subject, root) = diff.shown(change, By::Function);
        let Some(function) = subject.function else { continue };
        let is_in_new = change.is_shown_in_new(By::Function) || change.old.function.is_none();
        let index = *indices.entry((is_in_new, function.id)).or_insert(functions.len());
        if index == functions.len() {
            functions.push((function, root, Vec::new()));
        }
        functions[index].2.push(change);
    }
    let items = functions.iter().map(|(function, root, changes)| {
        let score: Score = changes.iter().filter(|change| !change.is_exempt).map(|change| &change.score).sum();
        let is_unchanged = changes.iter().all(|change| change.score.is_unchanged());
        let rank = (is_unchanged, Reverse((score.live.lost, score.statements.lost)), score.net_gain());
        let listing = move || Listing::of_changes(&diff.pairing, function, changes);
        let variables = changes.iter().filter_map(|change| change.new.variable.or(change.old.variable)).collect();
        (rank, Item { variables, ..Item::new(function, root, figures(&columns, &score), listing) })
    });
    let headings = headings(
        &columns,
        if has_needs { ["Live lines lost", "Lines lost"] } else { ["Lines lost", "Variables lost"] },
    );
    let figures_of = &|column: &Column<'_>| figures(&columns, &column.score);
    Contents { kind: Kind::Diff, build: diff.pairing.new, headings, items: worst_first(items), figures_of }
        .explorer(sources)
}

/// Has only the functions that the run showed values in.
pub fn of_run(run: &Verification, sources: &Sources) -> Explorer {
    const COLUMNS: [Measured<Tally>; 5] = [
        Measured("Values", Unit::Count, |it| Figure::Count(it.values())),
        Measured("Right", Unit::Count, |it| Figure::Count(it.right)),
        Measured("Wrong", Unit::Count, |it| Figure::Count(it.wrong)),
        Measured("Stale", Unit::Count, |it| Figure::Count(it.stale)),
        Measured("Not judged", Unit::Count, |it| Figure::Count(it.not_judged)),
    ];
    let mut by_function: BTreeMap<FunctionId, Tally> = BTreeMap::new();
    for (id, tally) in &run.by_variable {
        *by_function.entry(id.function).or_default() += tally;
    }
    let items = by_function.iter().map(|(&id, tally)| {
        let function = run.build.function(id);
        let listing = move || {
            let mut listing = Listing::of(function);
            for finding in run.findings.iter().filter(|it| it.variable.function == id) {
                let is_here = finding.file == run.root.relative(&function.file);
                mark_values(
                    &mut listing.columns[finding.variable.index()],
                    finding,
                    (!is_here).then_some(function.line),
                );
            }
            listing
        };
        (Reverse((tally.wrong, tally.stale)), Item::new(function, &run.root, figures(&COLUMNS, tally), listing))
    });
    let figures_of = &|column: &Column<'_>| {
        figures(&COLUMNS, &run.by_variable.get(&column.variable.id).copied().unwrap_or_default())
    };
    let (headings, items) = (headings(&COLUMNS, ["Wrong", "Stale"]), worst_first(items));
    Contents { kind: Kind::Run, build: &run.build, headings, items, figures_of }.explorer(sources)
}

/// `stand_in` is the line to mark if the finding's own are in another file.
fn mark_values(column: &mut Column<'_>, finding: &verify::Finding, stand_in: Option<u32>) {
    for (lines, marker) in [(&finding.wrong_lines, Marker::Wrong), (&finding.stale_lines, Marker::Stale)] {
        lines.iter().for_each(|&line| column.flag(stand_in.unwrap_or(line), marker));
    }
    let place = stand_in.map_or(String::new(), |_| format!("at {}:{}, ", finding.file, finding.line));
    let member = if finding.member.is_empty() { String::new() } else { format!("{} ", finding.member) };
    let more = finding.has_more_expected.then_some("…");
    let holds = finding.expected.iter().map(String::as_str).chain(more).collect::<Vec<_>>().join(", ");
    let holds = if holds.is_empty() { "another variant" } else { &holds };
    let remark = format!("{place}{member}shown as {}, from {}; it holds {holds}", finding.shown, finding.location);
    column.remarks.push((stand_in.unwrap_or(finding.line), remark));
}
