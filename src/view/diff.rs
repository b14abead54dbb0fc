//! The report of `dbgstats diff`.

use super::subjects::Levels;
use super::tree::{NestedRows, leaves};
use super::{Presentation, diff_totals, explorer, gates, totals};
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

    fn with_status(&self, wanted: &[Status], is_accepted: bool) -> Vec<&ChangeGroup<'a>> {
        self.groups
            .iter()
            .filter(|group| wanted.contains(&group.status()) && group.is_accepted == is_accepted)
            .collect()
    }

    fn changes(&self, title: &str, groups: &[&ChangeGroup<'a>], limit: RowLimit) -> Option<Block> {
        let titles = ["Old", "New", "Lines", ""].map(String::from);
        let mut table = Table::new(self.levels.header().into_iter().chain(titles));
        let rows = NestedRows::<ChangeGroup<'a>> {
            levels: self.levels,
            limit,
            row: &|depth, group| self.row(depth, group),
            remainder: &|rest| figures(&rest.iter().map(|group| &group.score).sum(), false).into(),
        };
        rows.add_to(&mut table, groups);
        (!groups.is_empty())
            .then(|| table.without_empty_columns().titled(format!("{title} ({})", grouped(groups.len() as u64))).into())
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
        row.extend([Cell::text(group.status().name()), count(score.statements.lost), count(score.statements.gained)]);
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
        row.extend([Cell::Points(score.change()), Cell::Flag(group.is_accepted)]);
        row
    }
}

fn figures(score: &Score, is_variable: bool) -> [Cell; 4] {
    let counts =
        [(score.lost, "lost"), (score.removed, "removed"), (score.added, "added"), (score.uncertain, "uncertain")];
    let word = |(count, word): &(u64, &str)| {
        if is_variable { (*word).to_owned() } else { format!("{} {word}", grouped(*count)) }
    };
    let note = Cell::Text(counts.iter().filter(|it| it.0 > 0).map(word).collect::<Vec<_>>().join(", "));
    if score.paired + score.lost == 0 {
        return [Cell::Empty, Cell::Empty, Cell::Empty, note];
    }
    [
        Cell::Percent(score.old_coverage()),
        Cell::Percent(score.new_coverage()),
        Cell::Delta(score.net_gain().lines),
        note,
    ]
}

impl Report for DiffReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        use Status::*;
        let diff = self.diff;
        let lesser = limit.or(LESSER_ROWS);
        let mut blocks = totals::incomplete_notices([diff.pairing.old, diff.pairing.new]);
        blocks.push(diff_totals::verdict(diff));
        blocks.extend(gates::block(self.gates));
        blocks.extend(diff_totals::vanished_units(diff));
        blocks.extend([diff_totals::pairing(diff).into(), diff_totals::main_table(diff).into()]);
        let regressions = self.with_status(&[Lost, Regressed], false);
        blocks.extend(self.changes("Regressions", &regressions, limit));
        let mut improvements = self.with_status(&[Improved], false);
        if matches!(self.sort, Sort::Uncovered | Sort::Coverage) {
            improvements.reverse();
        }
        blocks.extend(self.changes("Improvements", &improvements, lesser));
        let disagrees =
            |group: &&ChangeGroup<'_>| group.score.net_gain().lines.signum() * group.score.bytes_gained().signum() < 0;
        if limit.split(&regressions).0.iter().chain(lesser.split(&improvements).0).any(disagrees) {
            blocks.push(Line::new("Lines decide which table a row is in. Old and New are bytes, like the verdict, and can move the other way.").into());
        }
        if self.groups.is_empty() {
            blocks.push(Line::new("No variable changed.").into());
        }
        let reason = |(reason, &count): (&String, &u64)| Line::new(counted(count, "variable") + ": ").name(reason);
        let reasons = (!diff.reasons.is_empty()).then(|| Block::Bullets(diff.reasons.iter().map(reason).collect()));
        let folded = [
            ("As much gained as lost", self.with_status(&[Changed], false), None),
            ("Accepted regressions", self.with_status(&[Lost, Regressed, Changed, Improved], true), reasons),
            ("Removed with their code", self.with_status(&[Removed], false), None),
            ("Added", self.with_status(&[Added], false), None),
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

    fn page(&self, limit: RowLimit) -> Page {
        let mut document = self.document(limit.or(LESSER_ROWS));
        if let Some(totals) = document.blocks.iter_mut().find(|block| matches!(block, Block::Table(_))) {
            *totals = Block::Beside(vec![diff_totals::main_table(self.diff), diff_totals::histograms(self.diff)]);
        }
        Page { document, explorer: Some(explorer::of_diff(self.diff, self.sources)) }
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
        columns.extend(["change_points", "accepted"]);
        Records::new(columns, leaves(&self.groups).map(|group| self.record(group)))
    }

    fn csv_records(&self) -> Records<'_> {
        totals::marked_incomplete(self.records(), &[self.diff.pairing.old, self.diff.pairing.new])
    }

    fn fields(&self) -> Fields {
        let (diff, total) = (self.diff, self.diff.total());
        let mut fields = vec![
            ("verdict", diff_totals::verdict_json(&diff.verdict)),
            ("pairing", diff_totals::pairing_json(&total)),
            ("lines", diff_totals::lines_json(&total)),
            ("vanished_units", diff_totals::vanished_units_json(diff)),
            ("old", totals::json(&diff.old_totals)),
            ("new", totals::json(&diff.new_totals)),
        ];
        fields.extend(gates::field(self.gates));
        fields
    }

    fn is_comment(&self) -> bool {
        true
    }
}
