//! The report of `dbgstats repair`: the diff from a build to its repair, and what was done.

use serde_json::json;

use super::Presentation;
use super::diff::{DiffReport, Purpose};
use crate::diff::Diff;
use crate::repair::{Amount, Totals};
use crate::report::text::counted;
use crate::report::{Block, Brief, Cell, Document, Fields, Invocation, Line, Page, Records, Report, RowLimit, Table};

pub struct RepairSummary {
    pub totals: Totals,
    pub has_reference: bool,
    pub is_written: bool,
    /// A name for the copy, if none is written and one could be.
    pub possible_copy: Option<String>,
}

pub struct RepairReport<'a> {
    diff: DiffReport<'a>,
    summary: RepairSummary,
}

impl<'a> RepairReport<'a> {
    pub fn new(diff: &'a Diff<'a>, presentation: &'a Presentation, summary: RepairSummary) -> Self {
        Self { diff: DiffReport::new(diff, presentation, &[]).for_purpose(Purpose::Repair), summary }
    }

    fn table(&self) -> Table {
        let totals = &self.summary.totals;
        let mut table = Table::new(["Repair", "Bytes", "Variable copies"]);
        let rows: [(&str, Amount); 5] = [
            ("Gaps filled", totals.filled),
            ("Moved to a place that holds the value", totals.moved),
            ("Junk removed", totals.removed),
            ("Junk left, which cannot be rewritten", totals.not_written),
            ("Left: still in the machine, but may be stale", totals.in_doubt),
        ];
        for (label, amount) in rows {
            table.row([Cell::text(label), Cell::Count(amount.bytes), Cell::Count(amount.instances)]);
        }
        table
    }

    fn advice(&self) -> Vec<Line> {
        let RepairSummary { totals, has_reference, is_written, .. } = self.summary;
        let mut lines = Vec::new();
        if !has_reference && totals.in_doubt.bytes > 0 {
            let bytes = counted(totals.in_doubt.bytes, "byte");
            let line = Line::new(format!("No gap is filled without a reference. To fill up to {bytes}, add "));
            lines.push(line.name("--reference").text(" and an -O0 build of the same source."));
        }
        if !is_written {
            lines.push(Line::new("Nothing was written. For a repaired copy, add ").name("--write FILE").text("."));
        }
        lines
    }

    /// Puts what was done right under the verdict.
    fn add_summary(&self, document: &mut Document) {
        let headline = document.blocks.iter().position(|block| matches!(block, Block::Headline(_)));
        let under_headline = headline.map_or(0, |index| index + 1);
        let blocks = [Block::from(self.table())].into_iter().chain(self.advice().into_iter().map(Block::from));
        document.blocks.splice(under_headline..under_headline, blocks);
    }
}

impl Report for RepairReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        let mut document = self.diff.document(limit);
        self.add_summary(&mut document);
        document
    }

    fn page(&self, limit: RowLimit) -> Page {
        let mut page = self.diff.page(limit);
        self.add_summary(&mut page.document);
        page
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        let mut brief = self.diff.brief(limit, invocation);
        self.add_summary(&mut brief.document);
        let step = match &self.summary.possible_copy {
            Some(copy) => Some(invocation.again("To write the repaired copy", &["--write", copy])),
            None if self.summary.is_written && !invocation.has("--debug-file") => {
                let [_, improvements] = self.diff.ranked();
                self.diff.explain_step(&improvements, invocation)
            }
            None => None,
        };
        brief.next_steps.splice(..0, step);
        brief
    }

    fn records(&self) -> Records<'_> {
        self.diff.records()
    }

    fn csv_records(&self) -> Records<'_> {
        self.diff.csv_records()
    }

    fn fields(&self) -> Fields {
        let mut fields = vec![("repair", json!(self.summary.totals))];
        fields.extend(self.diff.fields());
        fields
    }
}
