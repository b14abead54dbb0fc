//! The report of `dbgstats verify`.

mod groups;
mod runs;

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use self::groups::Groups;
use super::{Presentation, explorer, subjects};
use crate::model::Ratio;
use crate::model::groups::{By, Sort};
use crate::report::text::{counted, grouped};
use crate::report::{Block, Cell, Document, Failure, Fields, Line, Page, Records, Report, RowLimit, Table, Target};
use crate::verify::{Finding, Tally, Verdict, Verification};

/// Commands are long, so people get this many unless they ask for a number of rows.
const USUAL_COMMANDS: usize = 3;

pub struct VerifyReport<'a> {
    result: &'a Verification,
    presentation: &'a Presentation,
    findings: Vec<&'a Finding>,
    groups: Groups<'a>,
    /// The percentage of wrong values that the user allows.
    limit: Option<f64>,
}

fn verdict_of(finding: &Finding) -> &'static str {
    if finding.verdict == Verdict::Wrong { "wrong" } else { "stale" }
}

fn counts(tally: &Tally) -> Value {
    Value::Object(
        tally
            .named()
            .into_iter()
            .chain([("values", tally.values())])
            .map(|(name, count)| (name.into(), count.into()))
            .collect(),
    )
}

impl<'a> VerifyReport<'a> {
    pub fn new(result: &'a Verification, presentation: &'a Presentation, limit: Option<f64>) -> Self {
        let mut findings: Vec<&Finding> = result.findings.iter().collect();
        if presentation.sort == Sort::Name {
            findings.sort_by_key(|it| {
                [By::Function, By::Variable].map(|by| result.subject(it.variable).label(by, &result.root))
            });
        }
        Self { result, presentation, findings, groups: Groups::new(result, presentation), limit }
    }

    /// What has to be known before the figures are read.
    pub fn warnings(&self) -> Vec<Line> {
        runs::warnings(self.result)
    }

    fn is_unjudged(&self) -> bool {
        let totals = self.result.totals();
        self.result.nothing_judged_because.is_some() || totals.values() == totals.not_judged
    }

    pub fn has_passed(&self) -> bool {
        let wrong = self.result.unaccepted_wrong();
        self.limit.map_or(wrong.part == 0, |limit| !self.is_unjudged() && wrong.percent().is_some_and(|it| it <= limit))
    }

    pub fn gate(&self) -> Option<Line> {
        let (limit, wrong) = (self.limit?, self.result.unaccepted_wrong());
        let state = match wrong.percent().filter(|_| !self.is_unjudged()) {
            Some(share) => format!("{}% of the values are wrong", super::gates::telling(share, limit)),
            None => "the values could not be judged".to_owned(),
        };
        Some(Line::new(format!("{} max-wrong {limit}: {state}", if self.has_passed() { "Passed" } else { "FAILED" })))
    }

    fn label(&self, finding: &Finding, by: By) -> &'a str {
        self.result.subject(finding.variable).label(by, &self.result.root)
    }

    fn headline(&self) -> Line {
        let (totals, line) = (self.result.totals(), Line::default().name(&self.result.build.name));
        let values = counted(totals.values(), "value");
        if self.is_unjudged() {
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

    fn shares(&self) -> Table {
        let tallies = [self.result.first_frames, self.result.outer_frames, self.result.totals()];
        let mut table = Table::new(["Verdict", "First frame", "Share", "Outer frames", "Share", "All", "Share"]);
        for (index, (name, _)) in Tally::default().named().into_iter().enumerate() {
            let figures = tallies.iter().flat_map(|tally| {
                let count = tally.named()[index].1;
                match self.is_unjudged() && matches!(name, "wrong" | "stale") {
                    true => [Cell::NotMeasured, Cell::Empty],
                    false => [Cell::Count(count), Cell::Percent(Ratio::new(count, tally.values()))],
                }
            });
            table.row([Cell::text(name.replace('_', " "))].into_iter().chain(figures));
        }
        table
    }

    fn name_of(&self, finding: &Finding) -> String {
        format!("{}{}", self.label(finding, By::Variable), finding.member)
    }

    fn findings_table(&self, limit: RowLimit) -> Table {
        let mut table =
            Table::new(["Verdict", "Variable", "Function", "Line", "Address", "Shown", "Holds", "Location"]);
        let (shown, rest) = limit.split(&self.findings);
        let row = |finding: &&Finding| {
            let (subject, root) = (self.result.subject(finding.variable), &self.result.root);
            let target = subject.function.zip(subject.variable).map(|it| Target::of_variable(root, it.0, it.1));
            let accepted = if finding.accepted.is_some() { ", accepted" } else { "" };
            let frame = if finding.is_outer { " in a caller" } else { "" };
            let more = finding.has_more_expected.then(|| "…".to_owned());
            let holds: Vec<String> = finding.expected.iter().cloned().chain(more).collect();
            let cause = finding.cause.map_or(String::new(), |cause| format!(" ({})", cause.name().replace('_', " ")));
            vec![
                Cell::text(format!("{}{frame}{accepted}", verdict_of(finding))),
                Cell::name(self.name_of(finding)).leading_to(target.unwrap_or_default()),
                subjects::label(&subject, By::Function, root),
                self.presentation.links.place(&finding.file, finding.line),
                Cell::text(format!("{:#x}", finding.address)),
                Cell::name(&finding.shown),
                if holds.is_empty() { Cell::text("another variant") } else { Cell::name(holds.join(", ")) },
                Cell::name(format!("{}{cause}", finding.location)),
            ]
        };
        shown.iter().for_each(|finding| table.row(row(finding)));
        if !rest.is_empty() {
            table.remainder(vec![Cell::text(format!("({})", counted(rest.len() as u64, "other")))], rest, row);
        }
        table
    }

    fn commands(&self, limit: RowLimit) -> Block {
        let (shown, rest) = limit.or(USUAL_COMMANDS).split(&self.findings);
        let mut blocks = Vec::new();
        for finding in shown {
            blocks.push(
                Line::default()
                    .name(self.name_of(finding))
                    .text(" in ")
                    .name(self.label(finding, By::Function))
                    .text(":")
                    .into(),
            );
            blocks.push(Block::Preformatted(finding.command.clone()));
        }
        blocks.extend((!rest.is_empty()).then(|| Line::new("-n 0, CSV and JSON give a command for every row.").into()));
        Block::Details("To see it in gdb".into(), blocks)
    }

    fn accepted(&self) -> Vec<Line> {
        let mut reasons: BTreeMap<&str, u64> = BTreeMap::new();
        self.findings
            .iter()
            .filter_map(|it| it.accepted.as_deref())
            .for_each(|it| *reasons.entry(it).or_default() += 1);
        let line = |(reason, count): (&str, u64)| {
            let line = Line::new(format!("Accepted {}", counted(count, "variable")));
            if reason.is_empty() { line } else { line.text(": ").name(reason) }
        };
        reasons.into_iter().map(line).collect()
    }
}

impl Report for VerifyReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        let mut document = Document::default();
        document.blocks.extend(self.warnings().into_iter().map(Block::Headline));
        document.push(Block::Headline(self.headline()));
        let gates: Vec<Line> = self.gate().into_iter().chain(self.accepted()).collect();
        document.blocks.extend((!gates.is_empty()).then_some(Block::Bullets(gates)));
        document.push(self.shares());
        document.blocks.extend(self.groups.table(limit).map(Block::Table));
        if !self.findings.is_empty() {
            document.push(self.findings_table(limit));
            document.push(self.commands(limit));
        }
        document.push(Block::Bullets(runs::notes(self.result)));
        document
    }

    fn page(&self, limit: RowLimit) -> Page {
        let failed = self.gate().filter(|_| !self.has_passed());
        // Its tables would say that no value is wrong.
        let explorer = (!self.is_unjudged()).then(|| explorer::of_run(self.result, &self.presentation.sources));
        let failure = failed.map(|headline| Failure { headline, reasons: Vec::new() });
        Page { document: self.document(limit), failure, explorer }
    }

    fn records(&self) -> Records<'_> {
        const COLUMNS: [&str; 19] = [
            "verdict",
            "function",
            "variable",
            "member",
            "file",
            "line",
            "address",
            "frame",
            "shown",
            "expected",
            "has_more_expected",
            "location",
            "cause",
            "wrong_values",
            "stale_values",
            "wrong_lines",
            "stale_lines",
            "accepted",
            "command",
        ];
        let record = |finding: &&Finding| {
            let tally = self.result.by_variable[&finding.variable];
            let lines = |lines: &[u32]| Cell::List(lines.iter().map(|&line| Cell::Count(line.into())).collect());
            vec![
                Cell::text(verdict_of(finding)),
                Cell::name(self.label(finding, By::Function)),
                Cell::name(self.label(finding, By::Variable)),
                if finding.member.is_empty() { Cell::Empty } else { Cell::name(&finding.member) },
                Cell::name(&finding.file),
                Cell::Count(finding.line.into()),
                Cell::text(format!("{:#x}", finding.address)),
                Cell::text(if finding.is_outer { "outer" } else { "first" }),
                Cell::name(&finding.shown),
                Cell::List(finding.expected.iter().map(Cell::name).collect()),
                Cell::Flag(finding.has_more_expected),
                Cell::name(&finding.location),
                finding.cause.map_or(Cell::Empty, |cause| Cell::text(cause.name())),
                Cell::Count(tally.wrong),
                Cell::Count(tally.stale),
                lines(&finding.wrong_lines),
                lines(&finding.stale_lines),
                Cell::Flag(finding.accepted.is_some()),
                Cell::name(&finding.command),
            ]
        };
        Records::new(COLUMNS, self.findings.iter().map(record))
    }

    fn csv_records(&self) -> Records<'_> {
        if self.presentation.by.is_empty() { self.records() } else { self.groups.records() }
    }

    fn fields(&self) -> Fields {
        let result = self.result;
        let share = |ratio: Ratio| json!({"reached": ratio.part, "all": ratio.whole});
        let doubts: Map<_, _> = result
            .not_judged_counts
            .iter()
            .map(|(&doubt, &count)| (runs::words(doubt).0.into(), count.into()))
            .collect();
        let mut fields = vec![
            ("warnings", self.warnings().iter().map(Line::plain).collect()),
            ("reference", runs::field(&result.reference, &result.reference_runs[0], result.reference_runs.len())),
            ("build", runs::field(&result.build.name, &result.build_run, result.build_runs)),
            ("judged", (!self.is_unjudged()).into()),
            ("totals", counts(&result.totals())),
            ("first_frame", counts(&result.first_frames)),
            ("outer_frames", counts(&result.outer_frames)),
            ("not_judged", doubts.into()),
            ("reach", json!({"functions": share(result.reach.functions), "lines": share(result.reach.lines)})),
        ];
        fields.extend(self.gate().map(|message| {
            let value = result.unaccepted_wrong().percent().filter(|_| !self.is_unjudged());
            let gate = json!({
                "gate": "max-wrong",
                "scope": null,
                "limit": self.limit,
                "value": value,
                "passed": self.has_passed(),
                "message": message.plain(),
            });
            ("gates", json!([gate]))
        }));
        fields.extend((!self.presentation.by.is_empty()).then(|| ("groups", self.groups.field())));
        fields
    }

    fn is_comment(&self) -> bool {
        true
    }
}
