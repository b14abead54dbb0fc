//! The report of `dbgstats diff` on three or more builds.

use serde_json::{Value, json};

use super::diff::DiffReport;
use super::explorer::{self, DiffOptions};
use super::{Presentation, causes, diff_totals, gates, next_steps, summary, totals};
use crate::diff::{Diff, Score};
use crate::gates::GateResult;
use crate::model::{Build, Ratio};
use crate::report::{
    Block, Brief, Cell, Columns, Document, Explorer, Fields, Invocation, Line, Page, Plot, Point, Records, Report,
    RowLimit, Table, Target,
};

/// One build of the series. It keeps only what is shown, so memory does not grow with the series.
struct Entry {
    name: String,
    coverage: Ratio,
    code_bytes: u64,
    debug_bytes: u64,
    is_complete: bool,
    /// None for the first build.
    step: Option<Step>,
}

/// The diff from the build before.
struct Step {
    verdict: Score,
    all: Score,
    /// The verdict against the first build, in points. None if the two have nothing to compare.
    since_first: Option<f64>,
    build_changes: Value,
    details: Vec<Block>,
}

/// More folded rows than this never fit in a page.
const MAX_FOLDED_ROWS: usize = 10_000;

pub struct Trend {
    /// How many more rows may be kept folded under remainder rows. They are most of what a step would hold.
    room_for_folded_rows: usize,
    entries: Vec<Entry>,
    notices: Vec<Block>,
    /// How many steps the whole series has.
    steps: usize,
    /// Whether the user gave `--by`.
    has_levels: bool,
    /// The page's data for each step so far. None if no page is wanted.
    explorer: Option<Explorer>,
    pub gates: Vec<GateResult>,
    /// The step of each gate that failed.
    steps_of_failures: Vec<usize>,
}

impl Entry {
    fn since_first(&self) -> Option<f64> {
        self.step.as_ref().map_or(Some(0.0), |step| step.since_first)
    }
}

fn anchor(index: usize) -> String {
    format!("step-{index}")
}

impl Trend {
    /// Only a page can unfold a remainder row.
    pub fn new(steps: usize, has_page: bool) -> Self {
        Self {
            room_for_folded_rows: if has_page { MAX_FOLDED_ROWS } else { 0 },
            entries: Vec::new(),
            notices: Vec::new(),
            steps,
            has_levels: false,
            explorer: if has_page { Some(Explorer::default()) } else { None },
            gates: Vec::new(),
            steps_of_failures: Vec::new(),
        }
    }

    /// Each diff has to start from the build at which the one before ended. `since_first` is the verdict on its new
    /// build against the first of the series. It cannot be had by adding up the steps, since each weighs the
    /// variables differently.
    pub fn add(
        &mut self,
        diff: &Diff<'_>,
        since_first: Option<f64>,
        presentation: &Presentation,
        limit: RowLimit,
        gates: Vec<GateResult>,
    ) {
        if self.entries.is_empty() {
            self.push(&diff.old_totals, None);
        }
        self.has_levels = !presentation.by.is_empty();
        let number = self.entries.len();
        if let Some(all) = &mut self.explorer {
            let options =
                DiffOptions { explorers: self.steps, is_superseded: number < self.steps, leads_with_gains: false };
            let Explorer { data, worst } = explorer::of_diff(diff, &presentation.sources, options);
            all.data.extend(data);
            all.worst = worst.titled("The worst functions of the last step");
        }
        for result in &gates {
            if !result.passed() {
                self.steps_of_failures.push(number);
            }
        }

        let mut details =
            vec![Block::Bullets([diff_totals::verdict(diff)].into_iter().chain(causes::lines(diff)).collect())];
        details.extend(DiffReport::new(diff, presentation, &[]).largest_changes(limit));
        self.trim_folds(&mut details);
        let step =
            Step { verdict: diff.verdict, all: diff.total, since_first, build_changes: causes::json(diff), details };
        self.push(&diff.new_totals, Some(step));
        self.gates.extend(gates.into_iter().map(|result| result.in_build(&diff.new_totals.name)));
    }

    /// Drops the rows that are folded under remainder rows, once there is no more room for them.
    fn trim_folds(&mut self, blocks: &mut [Block]) {
        for block in blocks {
            let Block::Table(table) = block else { continue };
            for rows in table.folds.values_mut() {
                // One row stays, so that a page which has no room for it says where the rest are.
                rows.truncate(self.room_for_folded_rows.max(1));
                rows.shrink_to_fit();
                self.room_for_folded_rows = self.room_for_folded_rows.saturating_sub(rows.len());
            }
        }
    }

    fn push(&mut self, build: &Build, step: Option<Step>) {
        self.notices.extend(totals::incomplete_notices([build]));
        // The note on the measure itself is needed only once.
        let is_first = step.is_none();
        let notes = if is_first { totals::measure_notes(&[build]) } else { totals::not_audited_notes(build) };
        self.notices.extend(notes);
        self.entries.push(Entry {
            name: build.name.clone(),
            coverage: build.tally().all().coverage(),
            code_bytes: build.code_bytes,
            debug_bytes: build.debug_bytes(),
            is_complete: build.is_complete(),
            step,
        });
    }

    fn headline(&self) -> Line {
        let over = format!("Over {} builds, on the same variables, ", self.entries.len());
        match self.entries.last().and_then(Entry::since_first) {
            None => Line::new(over + "the change is not known: the first and the last have no variable to compare"),
            Some(0.0) => Line::new(over + "coverage is unchanged"),
            Some(change) => Line::new(over + if change < 0.0 { "coverage fell (" } else { "coverage rose (" })
                .cell(Cell::Points(Some(change)))
                .text(")"),
        }
    }

    fn plot(&self, title: &str, figure: impl Fn(&Entry) -> (Option<f64>, Cell)) -> Block {
        let point = |(index, entry): (usize, &Entry)| {
            let (value, shown) = figure(entry);
            let anchor = if index > 0 { Some(anchor(index)) } else { None };
            Point { name: entry.name.clone(), value, shown, anchor }
        };
        Block::Plot(Plot { title: title.to_owned(), points: self.entries.iter().enumerate().map(point).collect() })
    }

    fn table(&self) -> Table {
        let columns = columns();
        let mut table = Table::new(columns.headings());
        for (number, entry) in self.entries.iter().enumerate() {
            let mut cells = columns.shown_cells(&entry);
            if number > 0 {
                cells[0] = cells[0].clone().leading_to(Target::default().in_step(number));
            }
            table.row(cells);
        }
        table
    }
}

fn columns<'e>() -> Columns<'e, &'e Entry> {
    let of_step = |cell: fn(&Step) -> Cell| move |entry: &&Entry| entry.step.as_ref().map_or(Cell::Empty, cell);
    let mut columns = Columns::<&Entry>::new();
    columns.both("build", "Build", |entry| Cell::name(&entry.name));
    columns.both("change_points", "Step", of_step(|step| Cell::Points(step.verdict.change())));
    columns.field("cumulative_points", |entry| Cell::Points(entry.since_first()));
    columns.shown("Since first", of_step(|step| Cell::Points(step.since_first)));
    columns.field("old_coverage_percent", of_step(|step| Cell::Percent(step.verdict.old_coverage())));
    columns.field("new_coverage_percent", of_step(|step| Cell::Percent(step.verdict.new_coverage())));
    columns.field("paired", of_step(|step| Cell::Count(step.verdict.paired)));
    columns.both("lost", "Lost", of_step(|step| Cell::Count(step.verdict.lost)));
    columns.field("removed", of_step(|step| Cell::Count(step.all.removed)));
    columns.field("added", of_step(|step| Cell::Count(step.all.added)));
    columns.both("coverage_percent", "Whole build", |entry| Cell::Percent(entry.coverage));
    columns.both("code_bytes", "Code bytes", |entry| Cell::Count(entry.code_bytes));
    columns.both("debug_bytes", "Debug bytes", |entry| Cell::Count(entry.debug_bytes));
    columns.field("complete", |entry| Cell::Flag(entry.is_complete));
    columns.field("restored", of_step(|step| Cell::Count(step.verdict.restored)));
    columns
}

impl Report for Trend {
    fn document(&self, _: RowLimit) -> Document {
        let mut blocks = Vec::from_iter(gates::failure(&self.gates));
        blocks.extend(self.notices.iter().cloned());
        blocks.push(Block::Headline(self.headline()));
        let failed = self.gates.iter().filter(|result| !result.passed()).map(gates::sentence);
        let outcomes: Vec<Line> = failed.chain(gates::all_passed(&self.gates)).collect();
        if !outcomes.is_empty() {
            blocks.push(Block::Bullets(outcomes));
        }
        blocks
            .push(self.plot("Coverage since the first build", |it| (it.since_first(), Cell::Points(it.since_first()))));
        blocks.push(self.plot("Debug bytes", |it| (Some(it.debug_bytes as f64), Cell::Count(it.debug_bytes))));
        blocks.push(self.table().into());
        for (index, (before, entry)) in (1..).zip(self.entries.iter().zip(&self.entries[1..])) {
            let title = Line::default().name(&before.name).text(" → ").name(&entry.name);
            if let Some(step) = &entry.step {
                blocks.push(Block::Section { anchor: anchor(index), title, blocks: step.details.clone() });
            }
        }
        Document { blocks }
    }

    fn page(&self, limit: RowLimit) -> Page {
        let mut failure = gates::on_page(&self.gates);
        // The files that a failed gate names must link to the explorer of the step in which it failed.
        for (reason, &step) in failure.iter_mut().flat_map(|it| &mut it.reasons).zip(&self.steps_of_failures) {
            for cell in &mut reason.0 {
                if let Cell::Leading(target, _) = cell {
                    **target = target.clone().in_step(step);
                }
            }
        }
        let mut document = self.document(limit);
        document.push(Line::new(
            "Choose a dot or a build for its step. Each step weighs the variables by the build before it, so the steps \
             need not add up to the change since the first.",
        ));
        Page { document, failure, explorer: self.explorer.clone() }
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        let mut document = Document { blocks: Vec::from_iter(gates::failure(&self.gates)) };
        document.blocks.extend(self.notices.iter().cloned());
        document.push(Block::Headline(self.headline()));
        document.push_bullets(gates::outcomes(&self.gates, RowLimit::Fitted(0)));
        let mut table = self.table();
        let earlier = table.rows.len().saturating_sub(limit.rows().saturating_mul(2));
        if earlier > 0 {
            let mut remainder = vec![Cell::Empty; table.header.len()];
            remainder[0] = Cell::text(format!("({earlier} earlier)"));
            table.rows.splice(..earlier, [remainder]);
        }
        document.push(table);
        document.push(Line::new(summary::COVERAGE_MEANING));

        let steps = self.entries.iter().zip(&self.entries[1..]);
        let changes = steps.filter_map(|(old, new)| Some((new.step.as_ref()?.verdict.change()?, old, new)));
        let mut next = Vec::new();
        if let Some((change, old, new)) = changes.min_by(|a, b| a.0.total_cmp(&b.0))
            && change < 0.0
        {
            let line = Line::new("The worst step is ").name(&old.name).text(" → ").name(&new.name);
            document.push(line.text(" (").cell(Cell::Points(Some(change))).text(")."));
            next.push(next_steps::diff(invocation, "To see its variables", [&old.name, &new.name]));
        }
        next.extend(next_steps::page(invocation));
        // The rows that `--by` and `-n` ask for are those of each step.
        if self.has_levels || limit.is_requested() {
            return Brief { has_requested_table: true, is_whole: true, ..Brief::new(self.document(limit), next) };
        }
        Brief::new(document, next)
    }

    fn records(&self) -> Records<'_> {
        columns().records(&self.entries)
    }

    fn fields(&self) -> Fields {
        let step = |entry: &Entry| {
            let step = entry.step.as_ref()?;
            let verdict = diff_totals::verdict_json(&step.verdict);
            Some(json!({"build": entry.name, "verdict": verdict, "build_changes": step.build_changes}))
        };
        let mut fields = vec![("steps", self.entries.iter().filter_map(step).collect())];
        fields.extend(gates::field(&self.gates));
        fields
    }

    /// A comment is made to fit by lowering the limit on rows. That drops the details of the oldest steps first.
    fn comment(&self, limit: RowLimit) -> Document {
        let mut document = self.document(limit);
        let mut surplus = (self.entries.len() - 1).saturating_sub(limit.rows());
        if surplus > 0 {
            document.push(Line::new(format!("Only the last {} steps have details here.", limit.rows())));
        }
        document.blocks.retain(|block| {
            let is_dropped = surplus > 0 && matches!(block, Block::Section { .. });
            if is_dropped {
                surplus -= 1;
            }
            !is_dropped
        });

        document
    }

    fn is_comment(&self) -> bool {
        true
    }
}
