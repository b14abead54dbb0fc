//! The report of `dbgstats verify`.

mod baseline;
mod causes;
mod groups;
mod page;
mod runs;
mod short;

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use self::groups::Groups;
use super::{Presentation, explorer, gates, subjects};
use crate::gates::GateResult;
use crate::model::Ratio;
use crate::model::groups::{By, Sort, Subject};
use crate::report::text::{counted, grouped};
use crate::report::{
    Block, Brief, Cell, Columns, Document, Failure, Fields, Invocation, Line, Page, Records, Report, RowLimit, Table,
    Target,
};
use crate::verify::{Finding, Tally, Verdict, Verification};

/// gdb commands are long, so the report shows only this many, unless the user asks for a number of rows.
const USUAL_COMMANDS: usize = 3;

pub struct VerifyReport<'a> {
    result: &'a Verification,
    presentation: &'a Presentation,
    findings: Vec<&'a Finding>,
    groups: Groups<'a>,
    /// The result of `max-wrong`, if it is set.
    gates: &'a [GateResult],
}

/// What a variable really holds at a line, given the first few of its values. `more` follows them if it has others. A
/// field of a Rust enum has no value at all where the enum is another variant.
pub fn held_values(examples: &[String], has_more: bool, more: &str) -> String {
    if examples.is_empty() {
        return "another variant".into();
    }
    examples.join(", ") + if has_more { more } else { "" }
}

/// Such as `rdi (clobbered by call)`.
fn location_with_cause(finding: &Finding) -> String {
    match finding.cause {
        Some(cause) => format!("{} ({})", finding.location, cause.name().replace('_', " ")),
        None => finding.location.clone(),
    }
}

fn counts(tally: &Tally) -> Value {
    let counts = tally.named().into_iter().chain([("values", tally.values())]);
    counts.collect()
}

impl<'a> VerifyReport<'a> {
    pub fn new(result: &'a Verification, presentation: &'a Presentation, gates: &'a [GateResult]) -> Self {
        let mut findings: Vec<&Finding> = result.findings.iter().collect();
        // What is new against the baseline comes first.
        findings.sort_by_key(|finding| finding.is_known);
        if presentation.sort == Sort::Name {
            findings.sort_by_key(|it| {
                [By::Function, By::Variable]
                    .map(|by| Subject::of_variable(&result.build, it.variable).label(by, &result.root))
            });
        }
        Self { result, presentation, findings, groups: Groups::new(result, presentation), gates }
    }

    /// What has to be known before the figures are read.
    pub fn warnings(&self) -> Vec<Line> {
        runs::warnings(self.result)
    }

    fn subject(&self, finding: &Finding) -> Subject<'a> {
        Subject::of_variable(&self.result.build, finding.variable)
    }

    fn label(&self, finding: &Finding, by: By) -> &'a str {
        self.subject(finding).label(by, &self.result.root)
    }

    fn headline(&self) -> Line {
        let (totals, line) = (self.result.totals(), Line::default().name(&self.result.build.name));
        let values = counted(totals.values(), "value");
        if !self.result.is_judged() {
            return line
                .text(format!(": not judged. Of {values} shown, {} are known to be right", grouped(totals.right)));
        }
        let variables =
            |verdict| counted(self.findings.iter().filter(|it| it.verdict == verdict).count() as u64, "variable");
        let line = match totals.wrong {
            0 => line.text(format!(": no wrong value among {} judged", grouped(totals.values() - totals.not_judged))),
            wrong => line
                .text(format!(": a debugger shows {} of {values} wrongly (", grouped(wrong)))
                .cell(Cell::Percent(Ratio::new(wrong, totals.values())))
                .text(format!("), in {}", variables(Verdict::Wrong))),
        };
        if totals.stale == 0 { line } else { line.text(format!(", and {} stale", grouped(totals.stale))) }
    }

    /// The number and the share of values with each verdict, in first frames, in outer frames and in all.
    fn shares(&self) -> Table {
        let tallies = [self.result.first_frames, self.result.outer_frames, self.result.totals()];
        let mut table = Table::new(["Verdict", "First frame", "Share", "Outer frames", "Share", "All", "Share"]);
        for (index, (name, _)) in Tally::default().named().into_iter().enumerate() {
            let figures = tallies.iter().flat_map(|tally| {
                let count = tally.named()[index].1;
                if !self.result.is_judged() && matches!(name, "wrong" | "stale") {
                    [Cell::NotMeasured, Cell::Empty]
                } else {
                    [Cell::Count(count), Cell::Percent(Ratio::new(count, tally.values()))]
                }
            });
            table.row([Cell::text(name.replace('_', " ")).leading_to(Target::list(name))].into_iter().chain(figures));
        }
        table
    }

    fn name_of(&self, finding: &Finding) -> String {
        format!("{}{}", self.label(finding, By::Variable), finding.member)
    }

    fn findings_table(&self, findings: &[&Finding], limit: RowLimit) -> Table {
        let mut table =
            Table::new(["Verdict", "Variable", "Function", "Line", "Address", "Shown", "Holds", "Location"]);
        let (shown, rest) = limit.split(findings);
        let row = |finding: &&Finding| {
            let (subject, root) = (self.subject(finding), &self.result.root);
            let id = finding.variable;
            let target =
                Target::of_variable(root, self.result.build.function(id.function), self.result.build.variable(id));
            let accepted = if finding.accepted.is_some() { ", accepted" } else { "" };
            let known = if finding.is_known { ", known" } else { "" };
            let frame = if finding.is_outer { " in a caller" } else { "" };
            let held = held_values(&finding.expected, finding.has_more_expected, ", …");
            vec![
                Cell::text(format!("{}{frame}{accepted}{known}", finding.verdict.name())),
                Cell::name(self.name_of(finding)).leading_to(target),
                subjects::label(&subject, By::Function, root),
                self.presentation.links.place(root, &finding.file, finding.line),
                Cell::text(format!("{:#x}", finding.address)),
                Cell::name(&finding.shown),
                if finding.expected.is_empty() { Cell::text(held) } else { Cell::name(held) },
                Cell::name(location_with_cause(finding)),
            ]
        };
        for finding in shown {
            table.row(row(finding));
        }
        if !rest.is_empty() {
            table.remainder(vec![Cell::text(format!("({})", counted(rest.len() as u64, "other")))], rest, row);
        }
        table
    }

    fn commands(&self, limit: RowLimit) -> Block {
        let (shown, rest) = limit.or(USUAL_COMMANDS).split(&self.findings);
        let mut blocks = Vec::new();
        for finding in shown {
            let place =
                Line::default().name(self.name_of(finding)).text(" in ").name(self.label(finding, By::Function));
            blocks.push(place.text(":").into());
            blocks.push(Block::Preformatted(finding.command.clone()));
        }
        if !rest.is_empty() {
            blocks.push(Line::new("-n 0, CSV and JSON give a command for every row.").into());
        }
        Block::Details("To see it in gdb".into(), blocks)
    }

    fn accepted(&self) -> Vec<Line> {
        let mut reasons: BTreeMap<&str, u64> = BTreeMap::new();
        for reason in self.findings.iter().filter_map(|finding| finding.accepted.as_deref()) {
            *reasons.entry(reason).or_default() += 1;
        }
        let line = |(reason, count): (&str, u64)| {
            let line = Line::new(format!("Accepted {}", counted(count, "variable")));
            if reason.is_empty() { line } else { line.text(": ").name(reason) }
        };
        reasons.into_iter().map(line).collect()
    }

    /// The whole report, around these blocks for the findings. The page shows those in its own way.
    fn document_with(&self, findings: Vec<Block>, limit: RowLimit) -> Document {
        let mut document = Document::default();
        document.blocks.extend(self.warnings().into_iter().map(Block::Headline));
        document.push(Block::Headline(self.headline()));
        let gates = self.gates.iter().map(gates::sentence);
        document.push_bullets(gates.chain(baseline::lines(self.result, limit)).chain(self.accepted()).collect());
        if self.presentation.by_cause {
            document.blocks.extend(causes::table(self.result).map(Block::Table));
        }
        document.push(self.shares());
        document.blocks.extend(self.groups.table(limit).map(Block::Table));
        if !self.findings.is_empty() {
            document.blocks.extend(findings);
        }
        document.push(Block::Bullets(runs::notes(self.result)));
        document
    }
}

impl Report for VerifyReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        self.document_with(vec![self.findings_table(&self.findings, limit).into(), self.commands(limit)], limit)
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        self.short_form(limit, invocation)
    }

    fn page(&self, limit: RowLimit) -> Page {
        let failed = self.gates.iter().find(|gate| !gate.passed()).map(gates::sentence);
        // If nothing was judged, the explorer's tables would say that no value is wrong.
        let explorer = if self.result.is_judged() {
            Some(explorer::of_run(self.result, &self.presentation.sources))
        } else {
            None
        };
        let failure = failed.map(|headline| Failure { headline, reasons: Vec::new() });
        Page { document: self.document_with(vec![self.findings_on_page(limit)], limit), failure, explorer }
    }

    fn records(&self) -> Records<'_> {
        let tally = |finding: &Finding| self.result.by_variable[&finding.variable];
        let lines = |lines: &[u32]| Cell::List(lines.iter().map(|&line| Cell::Count(line.into())).collect());
        let mut columns = Columns::<&Finding>::new();
        columns.field("verdict", |finding| Cell::text(finding.verdict.name()));
        columns.field("function", |finding| Cell::name(self.label(finding, By::Function)));
        columns.field("variable", |finding| Cell::name(self.label(finding, By::Variable)));
        columns.field(
            "member",
            |finding| if finding.member.is_empty() { Cell::Empty } else { Cell::name(&finding.member) },
        );
        columns.field("file", |finding| Cell::name(&finding.file));
        columns.field("line", |finding| Cell::Count(finding.line.into()));
        columns.field("address", |finding| Cell::text(format!("{:#x}", finding.address)));
        columns.field("frame", |finding| Cell::text(if finding.is_outer { "outer" } else { "first" }));
        columns.field("shown", |finding| Cell::name(&finding.shown));
        columns.field("expected", |finding| Cell::List(finding.expected.iter().map(Cell::name).collect()));
        columns.field("has_more_expected", |finding| Cell::Flag(finding.has_more_expected));
        columns.field("location", |finding| Cell::name(&finding.location));
        columns.field("cause", |finding| finding.cause.map_or(Cell::Empty, |cause| Cell::text(cause.name())));
        columns.field("wrong_values", move |finding| Cell::Count(tally(finding).wrong));
        columns.field("stale_values", move |finding| Cell::Count(tally(finding).stale));
        columns.field("wrong_lines", move |finding| lines(&finding.wrong_lines));
        columns.field("stale_lines", move |finding| lines(&finding.stale_lines));
        columns.field("accepted", |finding| Cell::Flag(finding.accepted.is_some()));
        columns.field("command", |finding| Cell::name(&finding.command));
        columns.field("module", |finding| Cell::name(&finding.module));
        columns.field("shape", |finding| causes::shape_cell(finding.shape));
        columns.field("declared_line", |finding| Cell::Count(self.result.build.variable(finding.variable).line.into()));
        columns.field("unit", |finding| Cell::name(&finding.unit));
        columns.field("input", |finding| Cell::Count(finding.input as u64));
        columns.field("known", |finding| Cell::Flag(finding.is_known));
        columns.records(self.findings.iter().copied())
    }

    fn csv_records(&self) -> Records<'_> {
        if self.presentation.by_cause {
            causes::records(self.result)
        } else if self.presentation.by.is_empty() {
            self.records()
        } else {
            self.groups.records()
        }
    }

    fn fields(&self) -> Fields {
        let result = self.result;
        let share = |ratio: Ratio| json!({"reached": ratio.part, "all": ratio.whole});
        let mut not_judged = Map::new();
        for (&reason, &count) in &result.not_judged_counts {
            let (name, _) = runs::words(reason);
            not_judged.insert(name.into(), count.into());
        }
        let mut fields = vec![("warnings", self.warnings().iter().map(Line::plain).collect())];
        fields.extend(runs::fields(result));
        fields.extend([
            ("judged", result.is_judged().into()),
            ("totals", counts(&result.totals())),
            ("first_frame", counts(&result.first_frames)),
            ("outer_frames", counts(&result.outer_frames)),
            ("not_judged", not_judged.into()),
            ("reach", json!({"functions": share(result.reach.functions), "lines": share(result.reach.lines)})),
        ]);
        fields.extend(gates::field(self.gates));
        if !self.presentation.by.is_empty() {
            fields.push(("groups", self.groups.records().json()));
        }
        if self.presentation.by_cause {
            fields.push(("causes", causes::records(result).json()));
        }
        fields.extend([
            ("baseline", baseline::json(result)),
            ("rerun", json!(result.rerun)),
            ("declarations", json!(result.declarations())),
        ]);
        fields
    }

    fn is_comment(&self) -> bool {
        true
    }
}
