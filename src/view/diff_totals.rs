//! Two builds' totals side by side, and the verdict above them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::metrics::Totals;
use super::summary::label;
use crate::diff::{Change, Diff, Divergence, Score};
use crate::model::{BUCKETS, Build, Ratio};
use crate::report::text::{counted, grouped};
use crate::report::{Cell, Line, Table};

pub fn verdict(diff: &Diff<'_>) -> Line {
    let mut subject = diff.pairing.new.measure.coverage().to_owned();
    subject[..1].make_ascii_uppercase();
    let Some(line) = change_in_words(&subject, &diff.verdict) else {
        return Line::new("There is no variable to compare");
    };
    let accepted = match accepted(diff) {
        0 => String::new(),
        count => format!(", leaving out {} accepted", grouped(count)),
    };
    line.text(format!("{accepted}{}", divergence(diff).unwrap_or_default()))
}

/// The verdict without the variables of libraries. None if it would compare the same variables as the whole verdict.
pub fn own_verdict(diff: &Diff<'_>) -> Option<Line> {
    if !diff.pairing.new.has_inlined_library() {
        return None;
    }
    let own = diff.sum_of(|change| change.is_judged() && !is_in_library(change));
    if own.compared() == diff.verdict.compared() {
        return None;
    }
    change_in_words(&format!("Your own code, without libraries: {}", diff.pairing.new.measure.coverage()), &own)
}

pub fn is_in_library(change: &Change<'_>) -> bool {
    change.old.function.or(change.new.function).is_some_and(|function| function.is_from_library())
}

/// None if there is nothing to compare.
fn change_in_words(subject: &str, score: &Score) -> Option<Line> {
    let change = score.change()?;
    let [old, new] = [score.old_coverage(), score.new_coverage()].map(Cell::Percent);
    let line = Line::new(format!("{subject} "));
    let points = |line: Line| line.text(" (").cell(Cell::Points(Some(change))).text(")");
    let line = if change == 0.0 {
        line.text("is unchanged at ").cell(old)
    } else if old.display() == new.display() {
        points(line.text("is steady at ").cell(old))
    } else {
        let verb = if change < 0.0 { "fell from " } else { "rose from " };
        points(line.text(verb).cell(old).text(" to ").cell(new))
    };
    let variables = counted(score.compared(), "variable");
    let lost = if score.lost > 0 { format!(", {} of them lost", grouped(score.lost)) } else { String::new() };
    let restored = if score.restored > 0 { format!(", {} restored", grouped(score.restored)) } else { String::new() };
    Some(line.text(format!(" on the same {variables}{lost}{restored}")))
}

/// Says why, if the coverage of the whole build does not move as the verdict does.
fn divergence(diff: &Diff<'_>) -> Option<String> {
    let (points, reason) = diff.divergence()?;
    let reason = match reason {
        Divergence::Unjudged => "it includes variables that are not judged",
        Divergence::Lost => "it leaves out the lost",
        Divergence::Weights => "scopes changed in size",
        Divergence::AddedOrRemoved => "variables were added or removed",
    };
    Some(format!("; coverage of the whole build {} because {reason}", if points < 0.0 { "fell" } else { "rose" }))
}

fn accepted(diff: &Diff<'_>) -> u64 {
    diff.sum_of(|change| change.is_accepted).compared()
}

/// The line that says how many variables were paired, lost and so on. Those that are never judged are counted apart, so
/// that its numbers agree with the verdict's.
pub fn pairing(diff: &Diff<'_>) -> Line {
    let total = diff.sum_of(|change| !change.is_exempt);
    let counts = [
        (total.lost, "lost"),
        (total.restored, "restored"),
        (total.removed, "removed"),
        (total.added, "added"),
        (total.uncertain, "uncertain"),
        (accepted(diff), "accepted"),
        (diff.total.compared() - total.compared(), "not judged"),
    ];
    let mut others = String::new();
    for (count, word) in counts.into_iter().filter(|&(count, _)| count > 0) {
        others += &format!(", {} {word}", grouped(count));
    }
    let names = Line::default().name(&diff.pairing.old.name).text(" → ").name(&diff.pairing.new.name);
    names.text(format!(": {} paired{others}", counted(total.paired, "variable")))
}

/// Explains why the verdict's coverage differs from the summary's, if it does by a point or more.
pub fn unjudged_note(diff: &Diff<'_>) -> Option<Line> {
    let whole = diff.old_totals.tally().all().coverage();
    let has_unjudged = diff.total.compared() > diff.sum_of(|change| !change.is_exempt).compared();
    if !has_unjudged || whole.points_since(diff.verdict.old_coverage())?.abs() < 1.0 {
        return None;
    }
    let line = Line::new("Statics, constants and the like are not judged. With them, the old build has ");
    Some(line.cell(Cell::Percent(whole)).text("."))
}

pub fn vanished_units(diff: &Diff<'_>) -> Option<Line> {
    let pairing = &diff.pairing;
    let (&first, others) = pairing.survival.vanished_units.split_first()?;
    let others =
        if others.is_empty() { String::new() } else { format!(" and {}", counted(others.len() as u64, "other unit")) };
    let line =
        Line::new("Taken as removed: ").name(pairing.old_root.relative(&pairing.old.units[first].path)).text(others);
    Some(line.text(". If still in the build, check for -g: code that LTO inlined without it leaves no trace."))
}

/// A table with a column for each build, and two for the change.
pub(super) struct Comparison(Table);

impl Comparison {
    fn new(first: &str) -> Self {
        Self(Table::new([first, "Old", "New", "Change", ""]))
    }

    pub(super) fn row(&mut self, text: &str, old: Cell, new: Cell) {
        let change = match (&old, &new) {
            (&Cell::Percent(old), &Cell::Percent(new)) => [Cell::Points(new.points_since(old)), Cell::Empty],
            (&Cell::Count(old), &Cell::Count(new)) if old != new && old > 0 => {
                [Cell::delta(old, new), Cell::growth(old, new)]
            }
            (&Cell::Count(old), &Cell::Count(new)) => [Cell::delta(old, new), Cell::Empty],
            (Cell::NotMeasured, _) | (_, Cell::NotMeasured) => [Cell::NotMeasured, Cell::Empty],
            _ => [Cell::Empty, Cell::Empty],
        };
        self.0.row([label(text), old, new].into_iter().chain(change));
    }

    fn counts(&mut self, text: &str, old: u64, new: u64) {
        self.row(text, Cell::Count(old), Cell::Count(new));
    }

    pub(super) fn shares(&mut self, text: &str, old: Ratio, new: Ratio) {
        self.row(text, Cell::Percent(old), Cell::Percent(new));
    }
}

/// What a reviewer wants without unfolding anything.
pub fn main_table(diff: &Diff<'_>) -> Table {
    let (old, new) = (&diff.old_totals, &diff.new_totals);
    let (was, is) = (old.tally().all(), new.tally().all());
    let mut table = Comparison::new("");
    table.counts("Variable copies with location", was.with_location(), is.with_location());
    table.shares("Coverage of the whole build", was.coverage(), is.coverage());
    table.availability(&diff.total);
    table.counts("Code bytes", old.code_bytes, new.code_bytes);
    table.counts("Debug bytes", old.debug_bytes(), new.debug_bytes());
    table.0
}

pub fn all_totals(diff: &Diff<'_>) -> Table {
    let mut table = Comparison::new("All totals");
    let [old, new] = [&diff.old_totals, &diff.new_totals].map(|build| Totals::of(build).comparable());
    for ((text, old), (_, new)) in old.into_iter().zip(new) {
        // In this report a variable is one of the source, which has a copy in each copy of its function.
        table.row(&text.replace("Variables", "Variable copies"), old, new);
    }
    table.lines("Lines with any row, covered", &diff.total.any_rows);
    table.stepping(diff);
    table.0
}

pub fn histograms(diff: &Diff<'_>) -> Table {
    let [old, new] = [&diff.old_totals, &diff.new_totals].map(|build| build.tally().all().histogram.map(u64::from));
    let tallest = old.into_iter().chain(new).max().unwrap_or(0);
    let bar = |count| [Cell::Count(count), Cell::Bar(Ratio::new(count, tallest))];
    let mut table = Table::new(["Coverage", "Old copies", "", "New copies", ""]);
    for (index, bucket) in BUCKETS.into_iter().enumerate() {
        table.row([Cell::text(bucket)].into_iter().chain(bar(old[index])).chain(bar(new[index])));
    }
    table
}

pub fn sections(old: &Build, new: &Build) -> Table {
    let mut table = Comparison::new("Section");
    for name in old.sections.keys().chain(new.sections.keys()).collect::<BTreeSet<_>>() {
        let size = |build: &Build| build.sections.get(name).copied().unwrap_or(0);
        table.counts(name, size(old), size(new));
    }
    table.0
}

pub fn vanished_units_json(diff: &Diff<'_>) -> Value {
    let pairing = &diff.pairing;
    let path = |&unit: &usize| pairing.old_root.relative(&pairing.old.units[unit].path);
    pairing.survival.vanished_units.iter().map(path).collect()
}

pub fn pairing_json(total: &Score) -> Value {
    json!({
        "paired": total.paired,
        "lost": total.lost,
        "removed": total.removed,
        "added": total.added,
        "uncertain": total.uncertain,
        "restored": total.restored,
    })
}

pub fn verdict_json(score: &Score) -> Value {
    json!({
        "variables": score.compared(),
        "lost": score.lost,
        "old_variables_with_location": score.old_located,
        "new_variables_with_location": score.new_located,
        "old_coverage_percent": Cell::Percent(score.old_coverage()),
        "new_coverage_percent": Cell::Percent(score.new_coverage()),
        "change_points": Cell::Points(score.change()),
        "restored": score.restored,
    })
}
