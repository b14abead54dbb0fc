//! What a diff says about source lines: availability by need, and what changed about stepping.

use serde_json::{Value, json};

use super::diff_totals::Comparison;
use crate::diff::{Diff, LineScore, Score};
use crate::model::{Build, Ratio};
use crate::report::text::grouped;
use crate::report::{Cell, Line};

/// Two builds by one compiler have nearly the same statement lines. If they share fewer than this, the report says so.
const USUAL_PERCENT_KEPT: f64 = 90.0;
/// Statement rows come and go with the code, so we compare the rows per byte of code. A smaller relative change than
/// this is not mentioned.
const STEPPING_NOISE: f64 = 0.05;

struct SteppingFigure {
    field: &'static str,
    label: &'static str,
    of: fn(&Build) -> Option<u64>,
}

const STEPPING: [SteppingFigure; 3] = [
    SteppingFigure { field: "statement_rows", label: "Statement rows", of: |it| Some(it.line_table.statement_rows) },
    SteppingFigure {
        field: "breakpoint_lines",
        label: "Lines that can take a breakpoint",
        of: |it| it.line_table.breakpoint_lines(),
    },
    SteppingFigure { field: "backward_steps", label: "Backward steps", of: |it| it.line_table.backward_steps },
];

impl Comparison {
    /// Adds a row for the availability at those lines of the old build that the new one still has.
    fn at_kept(&mut self, text: &str, score: &LineScore) {
        self.shares(
            text,
            Ratio::new(score.old_available_at_kept.into(), score.kept.into()),
            score.availability_at_kept(),
        );
    }

    pub(super) fn lines(&mut self, text: &str, score: &LineScore) {
        self.shares(text, score.old_coverage(), score.new_coverage());
        self.row("  lines kept", Cell::Empty, Cell::Percent(score.kept_share()));
        self.at_kept("  available at kept lines", score);
    }

    /// The figures that are fair between any two builds come first.
    pub(super) fn availability(&mut self, total: &Score) {
        if total.has_needs() {
            self.at_kept("Available at live lines", &total.live);
            self.at_kept("Available at assigned lines", &total.assigned);
        }
        let [old, new] = [total.shared.old_available, total.shared.new_available]
            .map(|it| Ratio::new(it.into(), total.shared.lines.into()));
        self.shares("Available at lines that both have", old, new);
        self.lines("Source lines covered", &total.statements);
    }

    /// Leaves out the statement rows, which the table of all totals has already.
    pub(super) fn stepping(&mut self, diff: &Diff<'_>) {
        for SteppingFigure { label, of, .. } in &STEPPING[1..] {
            self.row(label, Cell::measured(of(&diff.old_totals)), Cell::measured(of(&diff.new_totals)));
        }
    }
}

/// None unless the line table has changed by more than the code explains.
pub fn stepping_change(diff: &Diff<'_>) -> Option<Line> {
    let (old, new) = (&diff.old_totals, &diff.new_totals);
    let per_byte = |build: &Build| build.line_table.statement_rows as f64 / build.code_bytes as f64;
    let is_same_code = old.code_bytes == new.code_bytes && old.tally().all() == new.tally().all();
    let has_changed = if is_same_code {
        old.line_table.statement_rows != new.line_table.statement_rows
    } else {
        (per_byte(new) / per_byte(old) - 1.0).abs() > STEPPING_NOISE
    };
    let change = |figure: &SteppingFigure| {
        let label = figure.label.to_lowercase();
        match (figure.of)(old).zip((figure.of)(new)) {
            Some((old, new)) => format!("{label} {} → {}", grouped(old), grouped(new)),
            None => format!("{label} not measured"),
        }
    };
    if !has_changed {
        return None;
    }
    Some(Line::new(format!("Stepping changed: {}", STEPPING.each_ref().map(change).join(", "))))
}

/// None if needs are not known, or if no live line has changed.
pub fn live_lines(score: &Score) -> Option<Line> {
    let LineScore { lost, gained, .. } = score.live;
    if lost + gained == 0 {
        return None;
    }
    let (lost, gained) = (grouped(lost.into()), grouped(gained.into()));
    Some(Line::new(format!(
        "Live lines, where the program still uses a variable's value: {lost} lost, {gained} gained"
    )))
}

pub fn statement_sets_note(total: &Score) -> Option<Line> {
    let kept = total.statements.kept_share();
    if kept.percent()? >= USUAL_PERCENT_KEPT {
        return None;
    }
    let line = Line::new("The builds mark different lines as statements: the new one keeps ").cell(Cell::Percent(kept));
    Some(line.text(
        " of the old one's. \"Source lines covered\" counts the rest as not covered, so between compilers it can \
         fall in both directions. The rows above it do not.",
    ))
}

pub fn needs_note(total: &Score) -> Option<Line> {
    if !total.has_needs() {
        return Some(Line::new(
            "Lines before a variable's first assignment or after its last use count like any other here. To rank \
             by the lines where the program still uses the value, add --reference with an -O0 build of the same source.",
        ));
    }
    let unknown = total.statements.lost - total.assigned.lost + total.undecided_lost;
    if unknown == 0 {
        return None;
    }
    let (unknown, lost) = (grouped(unknown.into()), grouped(total.statements.lost.into()));
    Some(Line::new(format!(
        "Whether the program still uses the value is not known at {unknown} of the {lost} lines lost, as where a \
         variable's address is taken. They do not count as live."
    )))
}

/// Not measured if lines were lost, and nothing says whether they were live.
pub fn live_lines_lost(score: &Score, diff_has_needs: bool) -> Cell {
    let is_known = score.has_needs() || (diff_has_needs && score.statements.lost == 0);
    if is_known { Cell::Count(score.live.lost.into()) } else { Cell::NotMeasured }
}

pub fn json(total: &Score) -> Value {
    let object = |score: &LineScore| {
        json!({
            "lines": score.lines,
            "old_available": score.old_available,
            "kept": score.kept,
            "new_available": score.new_available,
            "lost": score.lost,
            "gained": score.gained,
        })
    };
    let if_needs_are_known = |score: &LineScore| if total.has_needs() { object(score) } else { Value::Null };
    let shared = &total.shared;
    json!({
        "statements": object(&total.statements),
        "any_rows": object(&total.any_rows),
        "live": if_needs_are_known(&total.live),
        "assigned": if_needs_are_known(&total.assigned),
        "shared": {"lines": shared.lines, "old_available": shared.old_available, "new_available": shared.new_available},
    })
}

pub fn stepping_json(diff: &Diff<'_>) -> Value {
    let of = |build: &Build| Value::from_iter(STEPPING.iter().map(|figure| (figure.field, (figure.of)(build))));
    json!({"old": of(&diff.old_totals), "new": of(&diff.new_totals)})
}
