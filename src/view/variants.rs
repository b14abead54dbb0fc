//! The report of `dbgstats diff --variants`: several ways to build one program, each against the same baseline.

use serde_json::{Value, json};

use super::{causes, diff_totals, gates, next_steps, totals};
use crate::diff::{Diff, Score};
use crate::gates::GateResult;
use crate::model::{Build, Ratio};
use crate::report::{
    Block, Brief, Cell, Columns, Document, Fields, Invocation, Line, Page, Records, Report, RowLimit, Table,
};

struct Entry {
    name: String,
    /// None for the baseline.
    verdict: Option<Score>,
    /// None if the input has no code to find the calls in.
    backtrace_coverage: Option<Ratio>,
    code_bytes: u64,
    debug_bytes: u64,
    is_complete: bool,
}

#[derive(Default)]
pub struct Variants {
    entries: Vec<Entry>,
    notices: Vec<Block>,
    /// What differs about each variant, in words and as JSON.
    causes: Vec<Block>,
    json: Vec<Value>,
    pub gates: Vec<GateResult>,
}

impl Variants {
    /// `backtrace_coverage` is that of the baseline and that of the variant.
    pub fn add(&mut self, diff: &Diff<'_>, backtrace_coverage: [Option<Ratio>; 2], gates: Vec<GateResult>) {
        if self.entries.is_empty() {
            self.push(&diff.old_totals, None, backtrace_coverage[0]);
        }
        let name = &diff.new_totals.name;
        self.push(&diff.new_totals, Some(diff.verdict), backtrace_coverage[1]);
        let causes = causes::lines(diff);
        if !causes.is_empty() {
            self.causes.extend([Line::default().name(name).text(":").into(), Block::Bullets(causes)]);
        }
        let verdict = diff_totals::verdict_json(&diff.verdict);
        self.json.push(json!({"build": name, "verdict": verdict, "build_changes": causes::json(diff)}));
        self.gates.extend(gates.into_iter().map(|result| result.in_build(name)));
    }

    fn push(&mut self, build: &Build, verdict: Option<Score>, backtrace_coverage: Option<Ratio>) {
        self.notices.extend(totals::incomplete_notices([build]));
        self.entries.push(Entry {
            name: build.name.clone(),
            verdict,
            backtrace_coverage,
            code_bytes: build.code_bytes,
            debug_bytes: build.debug_bytes(),
            is_complete: build.is_complete(),
        });
    }

    /// The greatest change in coverage, and the name of the variant that has it.
    fn best(&self) -> Option<(f64, &String)> {
        let changes = self.entries.iter().filter_map(|entry| Some((entry.verdict?.change()?, &entry.name)));
        changes.max_by(|a, b| a.0.total_cmp(&b.0))
    }

    fn headline(&self) -> Line {
        let line = Line::new("On the same variables as ").name(&self.entries[0].name);
        match self.best() {
            Some((change, name)) => {
                line.text(", the best variant is ").name(name).text(" (").cell(Cell::Points(Some(change))).text(")")
            }
            None => line.text(", no variant has a variable to compare"),
        }
    }
}

fn columns<'e>() -> Columns<'e, &'e Entry> {
    let of_verdict = |cell: fn(&Score) -> Cell| move |entry: &&Entry| entry.verdict.as_ref().map_or(Cell::Empty, cell);
    let mut columns = Columns::<&Entry>::new();
    columns.both("build", "Build", |entry| Cell::name(&entry.name));
    columns.both("change_points", "Coverage change", of_verdict(|verdict| Cell::Points(verdict.change())));
    columns.both("lost", "Lost", of_verdict(|verdict| Cell::Count(verdict.lost)));
    columns.both("backtrace_coverage_percent", "In a backtrace", |entry| {
        entry.backtrace_coverage.map_or(Cell::NotMeasured, Cell::Percent)
    });
    columns.both("code_bytes", "Code bytes", |entry| Cell::Count(entry.code_bytes));
    columns.both("debug_bytes", "Debug bytes", |entry| Cell::Count(entry.debug_bytes));
    columns.field("complete", |entry| Cell::Flag(entry.is_complete));
    columns
}

impl Variants {
    /// The report without the lists of what differs about each variant.
    fn opening(&self, limit: RowLimit) -> Document {
        let mut document = Document { blocks: Vec::from_iter(gates::failure(&self.gates)) };
        document.blocks.extend(self.notices.iter().cloned());
        document.push(Block::Headline(self.headline()));
        let failed = self.gates.iter().filter(|result| !result.passed()).map(gates::sentence);
        document.push_bullets(failed.chain(gates::all_passed(&self.gates)).collect());

        let columns = columns();
        let mut table = Table::new(columns.headings());
        let (shown, rest) = limit.split(&self.entries);
        for entry in shown {
            table.row(columns.shown_cells(&entry));
        }
        if !rest.is_empty() {
            table.row([Cell::text(format!("({} more)", rest.len()))]);
        }
        document.push(table);
        document
    }
}

impl Report for Variants {
    fn document(&self, _: RowLimit) -> Document {
        let mut document = self.opening(RowLimit::Rows(usize::MAX));
        document.blocks.extend(self.causes.iter().cloned());
        document
    }

    fn page(&self, limit: RowLimit) -> Page {
        Page { document: self.document(limit), failure: gates::on_page(&self.gates), explorer: None }
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        const BUILDS_PER_ROW: usize = 3;
        let document = match limit {
            RowLimit::Fitted(rows) => self.opening(RowLimit::Rows(rows * BUILDS_PER_ROW)),
            _ => self.document(limit),
        };
        let step = self.best().map(|(_, best)| {
            next_steps::diff(invocation, "To see what the best one gains and loses", [&self.entries[0].name, best])
        });
        Brief { is_whole: !limit.is_fitted(), ..Brief::new(document, step) }
    }

    fn records(&self) -> Records<'_> {
        columns().records(&self.entries)
    }

    fn fields(&self) -> Fields {
        let mut fields = vec![("variants", self.json.clone().into())];
        fields.extend(gates::field(&self.gates));
        fields
    }
}
