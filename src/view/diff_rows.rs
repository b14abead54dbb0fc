//! The rows of a diff, as tables for people and as records for programs.

use super::nested_rows::NestedRows;
use super::subjects::Levels;
use super::{Presentation, diff_lines, diff_totals};
use crate::diff::groups::ChangeSum;
use crate::diff::{Diff, Score, Status};
use crate::model::groups::{By, Sort};
use crate::model::roll_up::{Group, leaves};
use crate::model::{Counts, SourceVariable};
use crate::report::text::{counted, grouped};
use crate::report::{Block, Cell, Columns, Line, Records, RowLimit, Table};

/// Any edit moves the bytes of the variables near it by about this many points.
const NOISE_POINTS: f64 = 1.5;

pub type ChangeGroup<'a> = Group<ChangeSum<'a>>;

/// How much of a table is shown.
#[derive(Clone, Copy)]
pub struct TableSize {
    limit: RowLimit,
    /// Whether rows that barely changed go to the remainder. They do unless the user asks for a number of rows.
    sums_noise: bool,
}

impl TableSize {
    pub fn new(limit: RowLimit, usual_rows: usize) -> Self {
        Self { limit: limit.or(usual_rows), sums_noise: !limit.is_requested() }
    }

    fn is_noise(self, score: &Score) -> bool {
        self.sums_noise && has_barely_moved(score)
    }
}

/// Whether no line or variable was lost or gained, and the change in bytes is within the noise.
pub fn has_barely_moved(score: &Score) -> bool {
    score.statements.lost + score.statements.gained == 0
        && score.lost + score.restored == 0
        && score.change().is_some_and(|points| points.abs() <= NOISE_POINTS)
}

pub struct DiffRows<'a> {
    diff: &'a Diff<'a>,
    levels: Levels<'a>,
    sort: Sort,
    groups: Vec<ChangeGroup<'a>>,
}

impl<'a> DiffRows<'a> {
    pub fn new(diff: &'a Diff<'a>, presentation: &'a Presentation) -> Self {
        let mut levels = presentation.levels();
        if levels.by.is_empty() {
            levels.by = &[By::Variable];
        }
        let sort = presentation.sort;
        Self { diff, levels, sort, groups: crate::timing::phase("group the rows", || diff.groups(levels.by, sort)) }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn matching(&self, keep: impl Fn(&ChangeSum<'a>) -> bool) -> Vec<&ChangeGroup<'a>> {
        self.groups.iter().filter(|group| keep(&group.sum)).collect()
    }

    pub fn judged(&self, wanted: &[Status]) -> Vec<&ChangeGroup<'a>> {
        self.matching(|sum| sum.is_judged() && wanted.contains(&sum.status()))
    }

    /// None if there are no groups.
    pub fn table(&self, title: &str, groups: &[&ChangeGroup<'a>], size: TableSize) -> Option<Block> {
        if groups.is_empty() {
            return None;
        }
        let (noise, moved): (Vec<&ChangeGroup<'a>>, Vec<_>) =
            groups.iter().partition(|it| size.is_noise(&it.sum.score));
        if moved.is_empty() {
            let count = counted(noise.len() as u64, "row");
            let text = format!("{title}: none but {count} that moved by no line and {NOISE_POINTS} points at most.");
            return Some(Line::new(text).into());
        }
        let mut table = Table::new(self.levels.header().into_iter().chain(HEADINGS.map(String::from)));
        let remainder = |rest: &[&ChangeGroup<'a>]| {
            let score: Score = rest.iter().map(|group| &group.sum.score).sum();
            Vec::from(figures(&score, false))
        };
        let (shown, rest) = size.limit.split(&moved);
        // Nested rows have a smaller limit of their own, unless the user set one.
        let limit = if size.sums_noise { RowLimit::Unset } else { size.limit };
        let row = |depth, sum: &ChangeSum<'a>| self.row(depth, sum);
        NestedRows { levels: self.levels, limit, row: &row, remainder: &remainder, is_blank: &|_| false }
            .add_to(&mut table, shown.iter().copied());
        if !rest.is_empty() {
            let cells = [self.levels.remainder(0, rest.len()), remainder(rest)].concat();
            table.remainder(cells, rest, |group| row(0, &group.sum));
        }
        if !noise.is_empty() {
            let mut cells = [self.levels.remainder(0, noise.len()), remainder(&noise)].concat();
            cells[0] = Cell::text(format!("({} that barely moved)", grouped(noise.len() as u64)));
            table.remainder(cells, &noise, |group| row(0, &group.sum));
        }
        Some(table.without_empty_columns().titled(format!("{title} ({})", grouped(groups.len() as u64))).into())
    }

    /// The regressions and the improvements, each with the largest first.
    pub fn ranked(&self) -> [Vec<&ChangeGroup<'a>>; 2] {
        let regressions = self.judged(&[Status::Lost, Status::Regressed]);
        let mut improvements = self.judged(&Status::GAINS);
        if matches!(self.sort, Sort::Uncovered | Sort::Coverage) {
            // These orders put the worst first, so the largest gain is last.
            improvements.reverse();
        }
        [regressions, improvements]
    }

    /// As [`Self::ranked`], for rows of variables, with those of libraries last.
    pub fn ranked_with_own_code_first(&self) -> [Vec<&ChangeGroup<'a>>; 2] {
        self.ranked().map(|mut groups| {
            groups.sort_by_cached_key(|group| diff_totals::is_in_library(group.sum.change));
            groups
        })
    }

    pub fn regressions_and_improvements(&self, worse: TableSize, better: TableSize) -> Vec<Block> {
        self.tables(&self.ranked(), worse, better)
    }

    pub fn tables(&self, ranked: &[Vec<&ChangeGroup<'a>>; 2], worse: TableSize, better: TableSize) -> Vec<Block> {
        let [regressions, improvements] = ranked;
        let mut blocks = Vec::from_iter(self.table("Regressions", regressions, worse));
        blocks.extend(self.table("Improvements", improvements, better));

        let (shown_regressions, _) = worse.limit.split(regressions);
        let (shown_improvements, _) = better.limit.split(improvements);
        let lines_and_bytes_disagree = |group: &&ChangeGroup<'_>| {
            let gain = group.sum.score.net_gain();
            gain.lines.signum() * gain.bytes.signum() < 0
        };
        if shown_regressions.iter().chain(shown_improvements).any(lines_and_bytes_disagree) {
            let note = "Lines decide which table a row is in. Old and New are bytes, like the verdict, and can move \
                        the other way.";
            blocks.push(Line::new(note).into());
        }
        if self.is_empty() {
            blocks.push(Line::new("No variable changed.").into());
        }
        blocks
    }

    fn row(&self, depth: usize, sum: &ChangeSum<'a>) -> Vec<Cell> {
        let (subject, root) = self.diff.shown(sum.change, self.levels.by[depth]);
        let is_variable = self.levels.by[..=depth].contains(&By::Variable);
        let mut figures = figures(&sum.score, is_variable);
        let has_one_variable = sum.score.compared() == 1 && sum.change.score.weight > 0;
        if is_variable || (has_one_variable && sum.score.paired == 1) {
            // One variable shows its own coverage in each build, which is not weighted by the old scope.
            figures[0] = figure_of(sum.change.old.variable, coverage);
            figures[1] = figure_of(sum.change.new.variable, coverage);
        }
        self.levels.cells(depth, &subject, root).into_iter().chain(figures).collect()
    }

    pub fn records(&self) -> Records<'_> {
        let innermost = self.levels.innermost_with_place().unwrap_or(By::File);
        let placed = move |sum: &&ChangeSum<'a>| self.diff.shown(sum.change, innermost);
        self.levels.records(leaves(&self.groups), placed, self.columns(innermost == By::Variable))
    }

    fn columns<'s>(&self, is_variable: bool) -> Columns<'s, &'s ChangeSum<'a>> {
        let has_needs = self.diff.total.has_needs();
        let mut columns = Columns::<&ChangeSum<'a>>::new();
        columns.field("status", |sum| Cell::text(sum.status().name()));
        columns.field("lines_lost", |sum| Cell::Count(sum.score.statements.lost.into()));
        columns.field("lines_gained", |sum| Cell::Count(sum.score.statements.gained.into()));
        if is_variable {
            let mut old_and_new = |old, new, figure: fn(&Counts) -> Cell| {
                columns.field(old, move |sum| figure_of(sum.change.old.variable, figure));
                columns.field(new, move |sum| figure_of(sum.change.new.variable, figure));
            };
            old_and_new("old_coverage_percent", "new_coverage_percent", coverage);
            old_and_new("old_scope_bytes", "new_scope_bytes", |counts| Cell::Count(counts.scope_bytes));
            old_and_new("old_covered_bytes", "new_covered_bytes", |counts| Cell::Count(counts.covered_bytes()));
            columns.field("uncertain", |sum| Cell::Flag(sum.score.uncertain > 0));
        } else {
            columns.field("old_coverage_percent", |sum| Cell::Percent(sum.score.old_coverage()));
            columns.field("new_coverage_percent", |sum| Cell::Percent(sum.score.new_coverage()));
            columns.field("paired", |sum| Cell::Count(sum.score.paired));
            columns.field("lost", |sum| Cell::Count(sum.score.lost));
            columns.field("removed", |sum| Cell::Count(sum.score.removed));
            columns.field("added", |sum| Cell::Count(sum.score.added));
        }
        columns.field("change_points", |sum| Cell::Points(sum.score.change()));
        columns.field("accepted", |sum| Cell::Flag(sum.is_accepted));
        columns.field("judged", |sum| Cell::Flag(sum.is_judged() && sum.score.compared() > 0));
        columns.field("live_lines_lost", move |sum| diff_lines::live_lines_lost(&sum.score, has_needs));
        columns.field("undecided_lines_lost", |sum| {
            if sum.score.has_needs() { Cell::Count(sum.score.undecided_lost.into()) } else { Cell::NotMeasured }
        });
        if !is_variable {
            columns.field("restored", |sum| Cell::Count(sum.score.restored));
        }
        columns.field("live_lines_gained", move |sum| {
            if has_needs { Cell::Count(sum.score.live.gained.into()) } else { Cell::NotMeasured }
        });
        columns
    }
}

fn coverage(counts: &Counts) -> Cell {
    Cell::Percent(counts.coverage())
}

fn figure_of(variable: Option<&SourceVariable>, figure: fn(&Counts) -> Cell) -> Cell {
    variable.map_or(Cell::Empty, |variable| figure(&variable.counts()))
}

const HEADINGS: [&str; 6] = ["Old", "New", "Live lost", "Live gained", "Lines", ""];

/// The cells under [`HEADINGS`].
fn figures(score: &Score, is_variable: bool) -> [Cell; 6] {
    let counts = [
        (score.lost, "lost"),
        (score.restored, "restored"),
        (score.removed, "removed"),
        (score.added, "added"),
        (score.uncertain, "uncertain"),
    ];
    let mut words = Vec::new();
    for (count, word) in counts.into_iter().filter(|&(count, _)| count > 0) {
        words.push(if is_variable { word.to_owned() } else { format!("{} {word}", grouped(count)) });
    }
    let note = Cell::Text(words.join(", "));
    if score.compared() == 0 {
        return [Cell::Empty, Cell::Empty, Cell::Empty, Cell::Empty, Cell::Empty, note];
    }
    [
        Cell::Percent(score.old_coverage()),
        Cell::Percent(score.new_coverage()),
        if score.has_needs() { Cell::measured(score.live_lines_lost().map(u64::from)) } else { Cell::Empty },
        if score.live.gained > 0 { Cell::Count(score.live.gained.into()) } else { Cell::Empty },
        Cell::Delta(score.net_gain().lines),
        note,
    ]
}
