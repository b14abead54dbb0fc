//! The report of `dbgstats diff`.

use super::subjects::Levels;
use super::tree::{NestedRows, leaves};
use super::{Presentation, causes, diff_lines, diff_totals, explorer, gates, totals};
use crate::diff::gates::GateResult;
use crate::diff::groups::ChangeGroup;
use crate::diff::{Diff, Score, Status};
use crate::input::Sources;
use crate::model::groups::{By, Sort};
use crate::model::{Counts, SourceVariable};
use crate::report::text::{counted, grouped};
use crate::report::{Block, Cell, Document, Fields, Line, Page, Records, Report, RowLimit, Table};

/// Rows in the tables after the regressions, unless the user asks for a number.
const LESSER_ROWS: usize = 10;
/// The same in a comment that needs no action, and for each step of a trend.
const FEW_ROWS: usize = 5;
/// Any edit moves the bytes of the variables near it by about this many points.
const NOISE_POINTS: f64 = 1.5;

/// How much of a table is shown.
#[derive(Clone, Copy)]
struct Rows {
    limit: RowLimit,
    /// Whether rows that barely changed go to the remainder. They do unless the user asks for a number of rows.
    sums_noise: bool,
}

impl Rows {
    fn new(limit: RowLimit, usual: usize) -> Self {
        Self { limit: limit.or(usual), sums_noise: limit == RowLimit::Unset }
    }

    fn tells(self, group: &ChangeGroup<'_>) -> bool {
        let score = &group.score;
        let is_noise = score.statements.lost + score.statements.gained == 0
            && score.lost == 0
            && score.change().is_some_and(|points| points.abs() <= NOISE_POINTS);
        !(self.sums_noise && is_noise)
    }
}

pub struct DiffReport<'a> {
    diff: &'a Diff<'a>,
    levels: Levels<'a>,
    sort: Sort,
    sources: &'a Sources,
    groups: Vec<ChangeGroup<'a>>,
    gates: &'a [GateResult],
}

impl<'a> DiffReport<'a> {
    pub fn new(diff: &'a Diff<'a>, presentation: &'a Presentation, gates: &'a [GateResult]) -> Self {
        let mut levels = presentation.levels();
        if levels.by.is_empty() {
            levels.by = &[By::Variable];
        }
        Self {
            diff,
            levels,
            sort: presentation.sort,
            sources: &presentation.sources,
            groups: diff.groups(levels.by, presentation.sort),
            gates,
        }
    }

    fn with_status(&self, wanted: &[Status]) -> Vec<&ChangeGroup<'a>> {
        let is_judged = |group: &ChangeGroup<'_>| !group.is_accepted && !group.is_exempt;
        self.groups.iter().filter(|group| wanted.contains(&group.status()) && is_judged(group)).collect()
    }

    fn changes(&self, title: &str, groups: &[&ChangeGroup<'a>], rows: Rows) -> Option<Block> {
        let (telling, noise): (Vec<&ChangeGroup<'a>>, Vec<_>) = groups.iter().partition(|group| rows.tells(group));
        if telling.is_empty() {
            let count = counted(noise.len() as u64, "row");
            let text = format!("{title}: none but {count} that moved by no line and {NOISE_POINTS} points at most.");
            return (!noise.is_empty()).then(|| Line::new(text).into());
        }
        let titles = ["Old", "New", "Live lost", "Lines", ""].map(String::from);
        let mut table = Table::new(self.levels.header().into_iter().chain(titles));
        let remainder =
            |rest: &[&ChangeGroup<'a>]| Vec::from(figures(&rest.iter().map(|group| &group.score).sum(), false));
        let (shown, rest) = rows.limit.split(&telling);
        // Nested rows have a smaller limit of their own, unless the user set one.
        let limit = if rows.sums_noise { RowLimit::Unset } else { rows.limit };
        NestedRows { levels: self.levels, limit, row: &|depth, group| self.row(depth, group), remainder: &remainder }
            .add_to(&mut table, shown);
        if !rest.is_empty() {
            table.remainder([self.levels.remainder(0, rest.len()), remainder(rest)].concat(), rest, |it| {
                self.row(0, it)
            });
        }
        if !noise.is_empty() {
            let mut row = [self.levels.remainder(0, noise.len()), remainder(&noise)].concat();
            row[0] = Cell::text(format!("({} that barely moved)", grouped(noise.len() as u64)));
            table.remainder(row, &noise, |it| self.row(0, it));
        }
        Some(table.without_empty_columns().titled(format!("{title} ({})", grouped(telling.len() as u64))).into())
    }

    fn regressions_and_improvements(&self, worse: Rows, better: Rows) -> Vec<Block> {
        let regressions = self.with_status(&[Status::Lost, Status::Regressed]);
        let mut improvements = self.with_status(&[Status::Improved]);
        if matches!(self.sort, Sort::Uncovered | Sort::Coverage) {
            improvements.reverse();
        }
        let mut blocks = Vec::from_iter(self.changes("Regressions", &regressions, worse));
        blocks.extend(self.changes("Improvements", &improvements, better));
        let disagrees =
            |group: &&ChangeGroup<'_>| group.score.net_gain().lines.signum() * group.score.bytes_gained().signum() < 0;
        if worse.limit.split(&regressions).0.iter().chain(better.limit.split(&improvements).0).any(disagrees) {
            blocks.push(Line::new("Lines decide which table a row is in. Old and New are bytes, like the verdict, and can move the other way.").into());
        }
        if self.groups.is_empty() {
            blocks.push(Line::new("No variable changed.").into());
        }
        blocks
    }

    pub(super) fn largest_changes(&self, limit: RowLimit) -> Vec<Block> {
        self.regressions_and_improvements(Rows::new(limit, FEW_ROWS), Rows::new(limit, FEW_ROWS))
    }

    /// A failed gate comes first, and then the verdict with its causes right under it.
    fn opening(&self) -> Vec<Block> {
        let diff = self.diff;
        let (verdict, notices) =
            (diff_totals::verdict(diff), totals::incomplete_notices([diff.pairing.old, diff.pairing.new]));
        let mut lines = causes::lines(diff);
        lines.extend(diff_lines::stepping_change(diff));
        let mut blocks = match gates::failure(self.gates) {
            Some(failure) => {
                lines.insert(0, verdict);
                [vec![failure], notices].concat()
            }
            None => [notices, vec![Block::Headline(verdict)]].concat(),
        };
        let (passed, failed): (Vec<_>, Vec<_>) = self.gates.iter().partition(|result| result.passed());
        lines.extend(failed.into_iter().chain(passed).map(gates::sentence));
        blocks.extend((!lines.is_empty()).then_some(Block::Bullets(lines)));
        blocks.extend(diff_totals::vanished_units(diff).map(Block::from));
        blocks.extend(totals::measure_notes(&[diff.pairing.old, diff.pairing.new]));
        blocks
    }

    fn whole(&self, regressions: Rows, lesser: Rows) -> Document {
        use Status::*;
        let diff = self.diff;
        let mut blocks = self.opening();
        blocks.extend([diff_totals::pairing(diff).into(), diff_totals::main_table(diff).into()]);
        blocks.extend(diff_lines::statement_sets_note(&self.diff.total).map(Block::from));
        blocks.extend(self.regressions_and_improvements(regressions, lesser));
        blocks.extend(diff_lines::needs_note(&self.diff.total).filter(|_| !self.groups.is_empty()).map(Block::from));
        let reason = |(reason, &count): (&String, &u64)| Line::new(counted(count, "variable") + ": ").name(reason);
        let reasons = (!diff.reasons.is_empty()).then(|| Block::Bullets(diff.reasons.iter().map(reason).collect()));
        let accepted = |wanted: fn(Status) -> bool| {
            self.groups.iter().filter(|it| it.is_accepted && wanted(it.status())).collect()
        };
        let exempt = self.groups.iter().filter(|it| it.is_exempt && !it.is_accepted).collect();
        let folded = [
            ("As much gained as lost", self.with_status(&[Changed]), None),
            ("Accepted regressions", accepted(|status| status != Improved), reasons),
            ("Accepted improvements", accepted(|status| status == Improved), None),
            ("Not judged: __func__ and its like, or no scope bytes", exempt, None),
            ("Removed from the source, or with their code", self.with_status(&[Removed]), None),
            ("Added", self.with_status(&[Added]), None),
        ];
        for (title, groups, note) in folded {
            let details = |table| Block::Details(title.into(), [table].into_iter().chain(note).collect());
            blocks.extend(self.changes(title, &groups, lesser).map(details));
        }
        let tables = vec![
            diff_totals::all_totals(diff).into(),
            diff_totals::sections(&diff.old_totals, &diff.new_totals).into(),
        ];
        blocks.push(Block::Details("All totals and section sizes".into(), tables));
        Document { blocks }
    }

    fn row(&self, depth: usize, group: &ChangeGroup<'a>) -> Vec<Cell> {
        let (subject, root) = self.diff.shown(group.change, self.levels.by[depth]);
        let is_variable = self.levels.by[..=depth].contains(&By::Variable);
        let mut figures = figures(&group.score, is_variable);
        if is_variable {
            let coverage =
                |it: Option<&SourceVariable>| it.map_or(Cell::Empty, |it| Cell::Percent(it.counts().coverage()));
            [figures[0], figures[1]] = [group.change.old.variable, group.change.new.variable].map(coverage);
        }
        self.levels.cells(depth, &subject, root).into_iter().chain(figures).collect()
    }

    fn record(&self, group: &ChangeGroup<'a>) -> Vec<Cell> {
        let by = [By::Variable, By::Function].into_iter().find(|by| self.levels.by.contains(by)).unwrap_or(By::File);
        let (subject, root) = self.diff.shown(group.change, by);
        let (score, count) = (&group.score, Cell::Count);
        let mut row = self.levels.record(&subject, root);
        row.extend([
            Cell::text(group.status().name()),
            count(score.statements.lost.into()),
            count(score.statements.gained.into()),
        ]);
        if by == By::Variable {
            let [old, new] =
                [group.change.old.variable, group.change.new.variable].map(|it| it.map(SourceVariable::counts));
            let both =
                |figure: fn(&Counts) -> Cell| [&old, &new].map(|counts| counts.as_ref().map_or(Cell::Empty, figure));
            row.extend(both(|it| Cell::Percent(it.coverage())));
            row.extend(both(|it| Cell::Count(it.scope_bytes)));
            row.extend(both(|it| Cell::Count(it.covered_bytes())));
            row.push(Cell::Flag(score.uncertain > 0));
        } else {
            row.extend([score.old_coverage(), score.new_coverage()].map(Cell::Percent));
            row.extend([score.paired, score.lost, score.removed, score.added].map(count));
        }
        row.extend([
            Cell::Points(score.change()),
            Cell::Flag(group.is_accepted),
            Cell::Flag(!group.is_accepted && !group.is_exempt && score.paired + score.lost > 0),
            diff_lines::live_lines_lost(score, self.diff.total.has_needs()),
            Cell::measured(score.has_needs().then_some(score.undecided_lost.into())),
        ]);
        row
    }
}

fn figures(score: &Score, is_variable: bool) -> [Cell; 5] {
    let counts =
        [(score.lost, "lost"), (score.removed, "removed"), (score.added, "added"), (score.uncertain, "uncertain")];
    let word = |(count, word): &(u64, &str)| {
        if is_variable { (*word).to_owned() } else { format!("{} {word}", grouped(*count)) }
    };
    let note = Cell::Text(counts.iter().filter(|it| it.0 > 0).map(word).collect::<Vec<_>>().join(", "));
    if score.paired + score.lost == 0 {
        return [Cell::Empty, Cell::Empty, Cell::Empty, Cell::Empty, note];
    }
    [
        Cell::Percent(score.old_coverage()),
        Cell::Percent(score.new_coverage()),
        if score.has_needs() { Cell::measured(score.live_lines_lost().map(u64::from)) } else { Cell::Empty },
        Cell::Delta(score.net_gain().lines),
        note,
    ]
}

impl Report for DiffReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        self.whole(Rows::new(limit, limit.rows()), Rows::new(limit, LESSER_ROWS))
    }

    /// When all gates pass, nobody has to act, so all but a few lines are folded away.
    fn comment(&self, limit: RowLimit) -> Document {
        let diff = self.diff;
        let Some(passed) = gates::all_passed(self.gates) else { return self.document(limit) };
        let lines = causes::lines(diff).into_iter().chain(diff_totals::vanished_units(diff)).chain([passed]);
        let mut folded = Vec::from_iter(gates::block(self.gates));
        folded.extend(totals::measure_notes(&[diff.pairing.old, diff.pairing.new]));
        folded.extend(diff_lines::stepping_change(diff).map(Block::from));
        folded.extend([diff_totals::pairing(diff).into(), diff_totals::main_table(diff).into()]);
        folded.extend(self.largest_changes(limit));
        let headline = Block::Headline(diff_totals::verdict(diff));
        Document { blocks: vec![headline, Block::Bullets(lines.collect()), Block::Details("Details".into(), folded)] }
    }

    fn page(&self, limit: RowLimit) -> Page {
        let mut document = self.whole(Rows::new(limit, LESSER_ROWS), Rows::new(limit, LESSER_ROWS));
        if let Some(totals) = document.blocks.iter_mut().find(|block| matches!(block, Block::Table(_))) {
            *totals = Block::Beside(vec![diff_totals::main_table(self.diff), diff_totals::histograms(self.diff)]);
        }
        Page {
            document,
            failure: gates::on_page(self.gates),
            explorer: Some(explorer::of_diff(self.diff, self.sources)),
        }
    }

    fn records(&self) -> Records<'_> {
        let mut columns = self.levels.columns();
        columns.extend(["status", "lines_lost", "lines_gained", "old_coverage_percent", "new_coverage_percent"]);
        if self.levels.by.contains(&By::Variable) {
            columns.extend([
                "old_scope_bytes",
                "new_scope_bytes",
                "old_covered_bytes",
                "new_covered_bytes",
                "uncertain",
            ]);
        } else {
            columns.extend(["paired", "lost", "removed", "added"]);
        }
        columns.extend(["change_points", "accepted", "judged", "live_lines_lost", "undecided_lines_lost"]);
        Records::of(columns, leaves(&self.groups), |group| self.record(group))
    }

    fn csv_records(&self) -> Records<'_> {
        totals::marked_incomplete(self.records(), &[self.diff.pairing.old, self.diff.pairing.new])
    }

    fn fields(&self) -> Fields {
        let (diff, total) = (self.diff, self.diff.total);
        let mut fields = vec![
            ("verdict", diff_totals::verdict_json(&diff.verdict)),
            ("pairing", diff_totals::pairing_json(&total)),
            ("lines", diff_lines::json(&total)),
            ("vanished_units", diff_totals::vanished_units_json(diff)),
            ("old", totals::json(&diff.old_totals)),
            ("new", totals::json(&diff.new_totals)),
        ];
        fields.push(("build_changes", causes::json(diff)));
        fields.push(("stepping", diff_lines::stepping_json(diff)));
        fields.extend(gates::field(self.gates));
        fields
    }

    fn is_comment(&self) -> bool {
        true
    }
}
