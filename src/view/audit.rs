//! The report of `dbgstats audit`.

use std::cmp::Reverse;

use rayon::prelude::*;
use serde_json::{Value, json};

use super::nested_rows::NestedRows;
use super::variable_state::variable_name;
use super::{Presentation, explorer, next_steps, summary, totals};
use crate::model::breakdown::{self, Subtotal};
use crate::model::paths::Root;
use crate::model::roll_up::{Group, leaves};
use crate::model::{Build, Cause, Finding, Ledger, Ledgers, Ratio, SourceFunction, SourceVariable};
use crate::report::text::{counted, grouped};
use crate::report::{
    Block, Brief, Cell, Document, Fields, Invocation, Line, NextStep, Page, Records, Report, RowLimit, Table, Target,
};

/// How many variables to show for each cause, unless the user asks for a number.
const WORST_SHOWN: usize = 3;

pub struct AuditReport<'a> {
    build: &'a Build,
    presentation: &'a Presentation,
    root: Root,
    groups: Vec<Group<Subtotal<'a>>>,
    total: Ledgers,
    /// Sorted by cause, and then by size with the largest first.
    flawed: Vec<VariableFindings<'a>>,
}

/// The findings of one cause on one source variable.
struct VariableFindings<'a> {
    function: &'a SourceFunction,
    /// The largest first.
    findings: Vec<&'a Finding>,
    bytes: u64,
    calls: u64,
}

impl<'a> VariableFindings<'a> {
    fn all_of(function: &'a SourceFunction) -> Vec<Self> {
        let key = |it: &'a Finding| (it.cause, it.declared_line, &it.variable);
        let mut findings = Vec::from_iter(&function.findings);
        findings.sort_by_key(|it| (key(it), Reverse(it.bytes)));
        let sum = |same: &[&'a Finding]| Self {
            function,
            findings: same.to_vec(),
            bytes: same.iter().map(|it| it.bytes).sum(),
            calls: same.iter().map(|it| it.calls).sum(),
        };
        findings.chunk_by(|a, b| key(a) == key(b)).map(sum).collect()
    }

    /// The share of its bytes at which its last known value is in the machine. None unless every copy was followed.
    fn share_in_machine(&self) -> Option<Ratio> {
        let in_machine: Option<u64> = self.findings.iter().map(|it| it.bytes_in_machine).sum();
        Some(Ratio::new(in_machine?, self.bytes))
    }

    fn cause(&self) -> Cause {
        self.findings[0].cause
    }
}

/// The size of a finding, in words.
pub(super) fn amount(bytes: u64, calls: u64) -> String {
    if bytes == calls {
        // Each byte is the last of a call, so the finding matters only in a backtrace.
        counted(calls, "call")
    } else if calls == 0 {
        counted(bytes, "byte")
    } else {
        format!("{}, {}", counted(bytes, "byte"), counted(calls, "call"))
    }
}

/// The variable that a finding is about. A macro can declare several of one name in one line. The finding then goes to
/// the first of them that has lost bytes to its cause.
pub(super) fn variable_of<'f>(function: &'f SourceFunction, finding: &Finding) -> Option<&'f SourceVariable> {
    let has_cause = |variable: &&SourceVariable| {
        let Ledgers { usable, backtrace } = variable.counts().ledgers();
        [usable, backtrace].iter().any(|ledger| ledger.taken_off[finding.cause as usize] > 0)
    };
    let first = function.variables.partition_point(|variable| variable.line < finding.declared_line);
    let on_line = function.variables[first..].iter().take_while(|variable| variable.line == finding.declared_line);
    on_line.filter(|variable| *variable.name == *finding.variable).find(has_cause)
}

/// None if the finding is at a line that the function's listing does not have.
pub(super) fn line_in_listing(function: &SourceFunction, finding: &Finding) -> Option<u32> {
    let is_in_listing = finding.file == function.file && finding.line >= function.line.max(1);
    if is_in_listing { Some(finding.line) } else { None }
}

pub(super) fn target_of(root: &Root, function: &SourceFunction, finding: &Finding) -> Target {
    let ordinal = variable_of(function, finding).map_or(0, |variable| variable.ordinal);
    let target = Target::function(root, function).variable(&finding.variable, finding.declared_line, ordinal);
    target.at(line_in_listing(function, finding).unwrap_or(function.line))
}

/// A cause's name. On the page, it links to the list of its findings.
fn cause_cell(cause: Cause) -> Cell {
    Cell::text(cause.name()).leading_to(Target::list(cause.name()))
}

impl<'a> AuditReport<'a> {
    pub fn new(build: &'a Build, presentation: &'a Presentation) -> Self {
        let root = Root::of(build);
        let groups = breakdown::of(build, &root, &presentation.by, presentation.sort);
        let mut flawed: Vec<_> = build.functions.par_iter().flat_map_iter(VariableFindings::all_of).collect();
        flawed.par_sort_by_key(|it| (it.cause(), Reverse(it.bytes)));
        Self { build, presentation, root, groups, total: build.tally().all().ledgers(), flawed }
    }

    /// Whether the audit could look for this cause. Without machine code, it can find only some.
    fn is_checked(&self, cause: Cause) -> bool {
        !cause.needs_code() || self.has_code()
    }

    fn has_code(&self) -> bool {
        self.build.not_audited.is_empty() || self.build.audited_bytes > 0
    }

    /// A figure about calls, which can be measured only if there is code.
    fn in_backtrace(&self, cell: Cell) -> Cell {
        if self.has_code() { cell } else { Cell::NotMeasured }
    }

    fn headline(&self) -> Block {
        let Ledgers { usable, backtrace } = &self.total;
        let line = Line::default().name(&self.build.name).text(": ").cell(Cell::Percent(usable.claimed_share()));
        let line = line.text(" coverage claimed, ");
        let usable_share = Cell::Percent(usable.usable_share());
        if !self.has_code() {
            return Block::Headline(line.text("at most ").cell(usable_share).text(" usable; its code was not audited"));
        }
        let line = line.cell(usable_share).text(" usable, ");
        Block::Headline(line.cell(Cell::Percent(backtrace.usable_share())).text(" in a backtrace"))
    }

    /// From the bytes in scope down to the usable ones, with what each cause takes off.
    fn ledger_table(&self) -> Table {
        let mut table = Table::new(["", "", "Bytes", "", "At calls", ""]);
        let mut row = |label: Cell, meaning: &str, is_checked: bool, amount: &dyn Fn(&Ledger) -> u64| {
            let figures = |ledger: &Ledger, is_checked: bool| {
                if is_checked {
                    [Cell::Count(amount(ledger)), Cell::Percent(Ratio::new(amount(ledger), ledger.scope))]
                } else {
                    [Cell::NotMeasured, Cell::Empty]
                }
            };
            let figures = [figures(&self.total.usable, is_checked), figures(&self.total.backtrace, self.has_code())];
            table.row([label, Cell::text(meaning)].into_iter().chain(figures.concat()));
        };
        let under = |cell: Cell| Cell::Nested(1, Box::new(cell));
        row(Cell::text("In scope"), "", true, &|it| it.scope);
        row(Cell::text("Claimed"), "has a location, of which:", true, &|it| it.claimed);
        for cause in Cause::ALL {
            row(under(cause_cell(cause)), cause.meaning(), self.is_checked(cause), &|it| it.taken_off[cause as usize]);
        }
        row(Cell::text("Usable"), "the rest, of which:", true, &|it| it.usable_share().part);
        row(under(Cell::text("entry values")), "shown only after some calls", true, &|it| it.depends_on_caller);
        table
    }

    fn sentence(&self, flawed: &VariableFindings<'_>) -> Line {
        let worst = flawed.findings[0];
        let amount = amount(flawed.bytes, flawed.calls);
        let target = target_of(&self.root, flawed.function, worst);
        let line = Line::default()
            .cell(variable_name(&worst.variable).leading_to(target))
            .text(" in ")
            .name(&*flawed.function.name);
        let place = self.presentation.links.place(&self.root, self.root.relative(&worst.file), worst.line);
        let line = line.text(format!(" ({amount}), at ")).cell(place);
        let line = line.text(format!(", {:#x}: {}.", worst.address, worst.evidence));
        match flawed.share_in_machine() {
            Some(share) => line.text(" Still in the machine: ").cell(Cell::Percent(share)).text("."),
            None => line,
        }
    }

    fn worst_findings(&self, limit: RowLimit) -> Vec<Block> {
        let mut blocks = Vec::new();
        for same in self.flawed.chunk_by(|a, b| a.cause() == b.cause()) {
            let cause = same[0].cause();
            let (shown, rest) = limit.or(WORST_SHOWN).split(same);
            let outcome = if cause.shows_junk() { "prints junk" } else { "prints no value" };
            let variables = counted(same.len() as u64, "variable");
            let worst = if rest.is_empty() { "" } else { ". The worst" };
            let heading = Line::default().cell(cause_cell(cause));
            blocks.push(heading.text(format!(": a debugger {outcome} for {variables}{worst}:")).into());
            blocks.push(Block::Bullets(shown.iter().map(|it| self.sentence(it)).collect()));
        }
        let findings: usize = self.flawed.iter().map(|it| it.findings.len()).sum();
        if findings > 0 {
            let advice = "`dbgstats explain FILE ADDRESS` shows one in its place";
            blocks.push(
                Line::new(format!("CSV and JSON list each finding ({}), and {advice}.", grouped(findings as u64)))
                    .into(),
            );
        }
        blocks
    }

    /// The headline's figures without the code of libraries. None unless the build has both kinds of code.
    fn own_code_line(&self) -> Option<Line> {
        if !self.build.has_inlined_library() {
            return None;
        }
        let mut own = Ledgers::default();
        for (function, is_from_library) in self.build.functions.iter().zip(self.build.library_functions()) {
            if !is_from_library {
                for variable in &function.variables {
                    own += &variable.counts().ledgers();
                }
            }
        }
        if own.usable.scope == 0 || own.usable.scope == self.total.usable.scope {
            return None;
        }
        let line = Line::new("Your own code, without libraries: ").cell(Cell::Percent(own.usable.claimed_share()));
        let line = line.text(if self.has_code() { " claimed, " } else { " claimed, at most " });
        let line = line.cell(Cell::Percent(own.usable.usable_share())).text(" usable");
        if !self.has_code() {
            return Some(line);
        }
        Some(line.text(", ").cell(Cell::Percent(own.backtrace.usable_share())).text(" in a backtrace"))
    }

    /// The variables of each cause, with those of libraries last. The causes of junk come first.
    fn by_cause_with_own_code_first(&self) -> Vec<Vec<&VariableFindings<'a>>> {
        let is_from_library = self.build.library_functions();
        let mut causes: Vec<Vec<_>> = self.flawed.chunk_by(|a, b| a.cause() == b.cause()).map(Vec::from_iter).collect();
        for same in &mut causes {
            same.sort_by_key(|it| is_from_library[it.function.id.index()]);
        }
        causes.sort_by_key(|same| (!same[0].cause().shows_junk(), Reverse(same.len())));
        causes
    }

    /// What the short form says of one cause. `same` has the variables with that cause, the worst first.
    fn short_findings(&self, same: &[&VariableFindings<'_>], limit: RowLimit) -> Vec<Line> {
        let cause = same[0].cause();
        let outcome = if cause.shows_junk() { "Junk" } else { "No value" };
        let heading =
            Line::new(format!("{outcome} for {}: {}.", counted(same.len() as u64, "variable"), cause.meaning()));
        if limit.is_requested() {
            return [heading].into_iter().chain(limit.split(same).0.iter().map(|it| self.sentence(it))).collect();
        }
        let heading = heading.text(" The worst is ");
        if limit.is_tight() {
            let variable = variable_name(&same[0].findings[0].variable);
            return vec![heading.cell(variable).text(" in ").name(&*same[0].function.name).text(".")];
        }
        vec![heading.followed_by(self.sentence(same[0]))]
    }

    fn next_steps(&self, causes: &[Vec<&VariableFindings<'_>>], invocation: &Invocation) -> Vec<NextStep> {
        let (build, mut steps) = (self.build, Vec::new());
        let explain = |worst: &VariableFindings<'_>| {
            let place = next_steps::place_of(build, &self.root, worst.function)?;
            Some(next_steps::explain_words(&build.name, place, &worst.findings[0].variable))
        };
        if let Some(words) = causes.iter().find_map(|same| explain(same[0])) {
            steps.push(invocation.on_builds("To see one on the source", words));
        }
        let is_one_file = build.units.iter().all(|unit| unit.object == build.name);
        if is_one_file && build.audited_bytes > 0 && causes.iter().any(|same| same[0].cause().shows_junk()) {
            let words = vec!["repair".to_owned(), next_steps::path_word(&build.name)];
            steps.push(invocation.on_builds("To see how much of the junk can be mended", words));
        }
        steps.extend(next_steps::page(invocation));
        steps
    }

    fn figures(&self, Ledgers { usable, backtrace }: &Ledgers) -> Vec<Cell> {
        vec![
            Cell::Count(usable.scope),
            Cell::Count(usable.all_taken_off()),
            Cell::Percent(usable.claimed_share()),
            Cell::Percent(usable.usable_share()),
            self.in_backtrace(Cell::Percent(backtrace.usable_share())),
        ]
    }

    fn breakdown(&self, limit: RowLimit) -> Table {
        let levels = self.presentation.levels();
        let headings = ["Bytes in scope", "Taken off", "Claimed", "Usable", "Backtrace"].map(String::from);
        let mut table = Table::new(levels.header().into_iter().chain(headings));
        let rows = NestedRows::<Subtotal<'_>> {
            levels,
            limit,
            row: &|depth, group| {
                [levels.cells(depth, &group.subject, &self.root), self.figures(&group.counts().ledgers())].concat()
            },
            remainder: &|rest| {
                let mut sum = Ledgers::default();
                for group in rest {
                    sum += &group.sum.counts().ledgers();
                }
                self.figures(&sum)
            },
            is_blank: &|group| group.counts().variables() == 0,
        };
        rows.add_to(&mut table, &self.groups);
        table.row(levels.captioned(0, "Total".into()).into_iter().chain(self.figures(&self.total)));
        table
    }

    fn ledger_fields(&self, ledger: &Ledger) -> Vec<(&'static str, Cell)> {
        let mut fields = vec![
            ("scope_bytes", Cell::Count(ledger.scope)),
            ("claimed_bytes", Cell::Count(ledger.claimed)),
            ("covered_bytes", Cell::Count(ledger.usable_share().part)),
            ("coverage_percent", Cell::Percent(ledger.usable_share())),
            ("depends_on_caller", Cell::Count(ledger.depends_on_caller)),
        ];
        let taken_off =
            |cause: Cause| if self.is_checked(cause) { Some(ledger.taken_off[cause as usize]) } else { None };
        fields.extend(Cause::ALL.map(|cause| (cause.name(), Cell::measured(taken_off(cause)))));
        fields
    }

    fn group_fields(&self, Ledgers { usable, backtrace }: &Ledgers) -> Vec<(&'static str, Cell)> {
        let at_calls = [
            ("backtrace_scope_bytes", Cell::Count(backtrace.scope)),
            ("backtrace_claimed_bytes", Cell::Count(backtrace.claimed)),
            ("backtrace_covered_bytes", Cell::Count(backtrace.usable_share().part)),
            ("backtrace_coverage_percent", Cell::Percent(backtrace.usable_share())),
        ];
        self.ledger_fields(usable)
            .into_iter()
            .chain(at_calls.map(|(name, cell)| (name, self.in_backtrace(cell))))
            .collect()
    }

    fn finding_records(&self) -> Records<'_> {
        let columns = [
            "cause",
            "function",
            "variable",
            "file",
            "line",
            "address",
            "bytes",
            "calls",
            "declared_line",
            "object",
            "evidence",
            "bytes_in_machine",
        ];
        let findings =
            self.flawed.iter().flat_map(|flawed| flawed.findings.iter().map(move |finding| (flawed, finding)));
        Records::of(columns, findings, |(flawed, finding)| {
            vec![
                Cell::text(finding.cause.name()),
                Cell::name(&*flawed.function.name),
                Cell::name(&*finding.variable),
                Cell::name(self.root.relative(&finding.file)),
                Cell::Count(finding.line.into()),
                Cell::text(format!("{:#x}", finding.address)),
                Cell::Count(finding.bytes),
                self.in_backtrace(Cell::Count(finding.calls)),
                Cell::Count(finding.declared_line.into()),
                Cell::name(&self.build.units[finding.unit as usize].object),
                Cell::text(&*finding.evidence),
                Cell::measured(finding.bytes_in_machine),
            ]
        })
    }
}

impl Report for AuditReport<'_> {
    fn document(&self, limit: RowLimit) -> Document {
        let mut blocks = totals::incomplete_notices([self.build]);
        blocks.push(self.headline());
        blocks.extend(self.own_code_line().map(Block::from));
        blocks.push(if self.presentation.by.is_empty() { self.ledger_table() } else { self.breakdown(limit) }.into());
        blocks.extend(totals::not_audited_notes(self.build));
        if self.presentation.by.is_empty() {
            blocks.extend(self.worst_findings(limit));
        }
        Document { blocks }
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        let mut document = Document { blocks: totals::incomplete_notices([self.build]) };
        document.push(self.headline());
        document.blocks.extend(self.own_code_line().map(Block::from));
        document.blocks.extend(totals::not_audited_notes(self.build));
        document.push(Line::new(format!(
            "{} The debug info claims it, and it is usable where a debugger neither fails nor prints junk. A backtrace \
             looks only at calls.",
            summary::COVERAGE_MEANING
        )));
        let causes = self.by_cause_with_own_code_first();
        let has_requested_table = !self.presentation.by.is_empty();
        if has_requested_table {
            document.push(self.breakdown(limit));
        } else {
            document.push_bullets(causes.iter().flat_map(|same| self.short_findings(same, limit)).collect());
        }
        Brief { has_requested_table, ..Brief::new(document, self.next_steps(&causes, invocation)) }
    }

    fn page(&self, limit: RowLimit) -> Page {
        let explorer = explorer::of_audit(self.build, &self.root, self.has_code(), &self.presentation.sources);
        Page { document: self.document(limit), failure: None, explorer: Some(explorer) }
    }

    fn records(&self) -> Records<'_> {
        let levels = self.presentation.levels();
        if levels.by.is_empty() {
            return self.finding_records();
        }
        let columns = levels.fields().into_iter().chain(self.group_fields(&self.total).into_iter().map(|it| it.0));
        let rows = leaves(&self.groups).into_iter().map(move |group| {
            let mut row = Vec::new();
            levels.push_field_cells(&group.subject, &self.root, &mut row);
            row.extend(self.group_fields(&group.counts().ledgers()).into_iter().map(|(_, cell)| cell));
            row
        });
        Records::new(Vec::from_iter(columns), rows)
    }

    fn csv_records(&self) -> Records<'_> {
        totals::marked_incomplete(self.records(), &[self.build])
    }

    fn fields(&self) -> Fields {
        let object = |ledger, shown: &dyn Fn(Cell) -> Cell| -> Value {
            self.ledger_fields(ledger).into_iter().map(|(name, cell)| (name, json!(shown(cell)))).collect()
        };
        let mut fields = vec![
            ("usable", object(&self.total.usable, &|cell| cell)),
            ("backtrace", object(&self.total.backtrace, &|cell| self.in_backtrace(cell))),
            ("not_audited", totals::not_audited_json(self.build)),
            ("complete", self.build.is_complete().into()),
        ];
        fields.extend(totals::gaps_field(&self.build.gaps));
        vec![("totals", fields.into_iter().collect())]
    }
}
