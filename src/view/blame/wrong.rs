//! The wrong values of a program, as a short list of compiler bugs.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::left_out;
use super::reproducer::{Saved, quoted_ir};
use super::wording::{listing, reproduction};
use crate::blame::wrong::reproduce::WrongValueReproducer;
use crate::blame::wrong::{Bug, Case, Diagnosis, SwitchOutcome, WrongValues};
use crate::error::Result;
use crate::report::text::{counted, grouped};
use crate::report::{
    Block, Brief, Cell, Columns, Document, Fields, Invocation, Line, NextStep, Records, Report, RowLimit, Table,
};
use crate::verify::{SavedFinding, ShownValue};
use crate::view::verify::held_values;

/// How many of a bug's other variables are named, unless the user asks for a number of rows.
const USUAL_NAMES: usize = 6;

pub struct WrongValuesReport {
    pub found: WrongValues,
    pub compiles: u64,
    /// One for each bug, if they were asked for.
    pub reproducers: Vec<Result<Saved>>,
}

fn cause(case: &Case) -> Line {
    let shape = case.shape().map_or("", |shape| shape.in_words());
    match &case.diagnosis {
        Diagnosis::Audit(cause) => Line::new(cause.meaning()),
        Diagnosis::Pass(found) if case.diagnosis.is_indirect() => {
            Line::default().name(&found.pass.name).text(format!(" or a later step that it sets off, in {shape}"))
        }
        Diagnosis::Pass(found) => Line::default().name(&found.pass.name).text(format!(", in {shape}")),
        Diagnosis::Flag(found) => Line::new("mended by ").name(&found.flag).text(format!(", in {shape}")),
        Diagnosis::CodeGenerator => Line::new(format!("a step of the code generator that always runs, in {shape}")),
        Diagnosis::SeveralFlags => Line::new("(mended only by several flags together)"),
        Diagnosis::Unskippable => Line::new("(wrong with every optional pass off)"),
        Diagnosis::Undecided => Line::new("(undecided: the compiler or the program fails near the answer)"),
        Diagnosis::NotReproduced => Line::new("(not wrong in the program that this command builds)"),
    }
}

/// Appends "`v` in `f`".
fn named(line: Line, finding: &SavedFinding) -> Line {
    line.name(finding.name()).text(" in ").name(&finding.function)
}

/// Such as "Before the pass, rdi gives 3, which is right."
fn seen(label: &str, shown_value: Option<&ShownValue>) -> Line {
    let Some(ShownValue { verdict, shown, location, .. }) = shown_value else {
        return Line::new(format!("{label}, a debugger shows no value there."));
    };
    let line = Line::new(format!("{label}, ")).name(location).text(" gives ").name(shown);
    line.text(format!(", which is {}.", verdict.name()))
}

/// What a debugger shows without the pass or flag at fault, and with it. The second is None for a flag, since that is
/// the finding itself.
fn sides(case: &Case) -> [Option<&ShownValue>; 2] {
    match &case.diagnosis {
        Diagnosis::Pass(found) => found.sides.each_ref().map(|side| side.shown_value.as_ref()),
        Diagnosis::Flag(found) => [found.without.as_ref(), None],
        _ => [None, None],
    }
}

fn commands(case: &Case) -> Option<&[String; 2]> {
    match &case.diagnosis {
        Diagnosis::Pass(found) => Some(&found.commands),
        Diagnosis::Flag(found) => Some(&found.commands),
        _ => None,
    }
}

fn ir_diff(case: &Case) -> Option<&[String]> {
    let Diagnosis::Pass(found) = &case.diagnosis else { return None };
    let lines = &found.change.as_ref()?.lines;
    if lines.is_empty() { None } else { Some(lines) }
}

fn outcome_name(outcome: SwitchOutcome) -> &'static str {
    match outcome {
        SwitchOutcome::Right => "right",
        SwitchOutcome::NotShown => "not shown",
        SwitchOutcome::Stale => "stale",
        SwitchOutcome::Wrong => "still wrong",
        SwitchOutcome::NotMeasured => "not measured",
    }
}

/// Says what each debug-info switch does for these variables. None if no switch was tried.
fn switches(cases: &[Case]) -> Option<Line> {
    let mut counts: BTreeMap<&str, BTreeMap<SwitchOutcome, u64>> = BTreeMap::new();
    for &(name, outcome) in cases.iter().flat_map(|case| &case.switches) {
        *counts.entry(name).or_default().entry(outcome).or_default() += 1;
    }
    let describe = |(name, outcomes): (&&str, &BTreeMap<SwitchOutcome, u64>)| {
        let parts: Vec<String> = outcomes.iter().map(|(&it, count)| format!("{count} {}", outcome_name(it))).collect();
        format!("With {name}: {}.", parts.join(", "))
    };
    let sentences: Vec<String> = counts.iter().map(describe).collect();
    if sentences.is_empty() { None } else { Some(Line::new(sentences.join(" "))) }
}

/// What was found for one variable, in sentences.
fn story(case: &Case) -> Vec<Line> {
    let finding = &case.finding;
    let line = named(Line::default(), finding).text(", at ").name(format!("{}:{}", finding.file, finding.line));
    let line = line.text(": ").name(&finding.location).text(" gives ").name(&finding.shown);
    let held = held_values(&finding.expected, finding.has_more_expected, " and more");
    let mut lines = vec![line.text(", and it holds ").name(held).text(".")];
    let [before, after] = sides(case);
    match &case.diagnosis {
        Diagnosis::Pass(_) => lines.extend([seen("Before the pass", before), seen("After it", after)]),
        Diagnosis::Flag(_) => lines.push(seen("With that flag", before)),
        _ => {}
    }
    lines
}

impl WrongValuesReport {
    fn headline(&self) -> Line {
        let all = self.found.cases().count() as u64;
        let explained = self.found.cases().filter(|case| case.diagnosis.is_known()).count() as u64;
        let causes = self.found.bugs.iter().filter(|bug| bug.cases[0].diagnosis.is_known()).count() as u64;
        let variables = counted(all, "wrong variable");
        Line::new(match explained {
            0 if all == 0 => "The result has no wrong value that is new and not accepted".to_owned(),
            0 => format!("No cause was found for {variables}"),
            _ if explained < all => format!("{} for {} of {variables}", counted(causes, "cause"), grouped(explained)),
            _ => format!("{} for {variables}", counted(causes, "cause")),
        })
    }

    fn table(&self, limit: RowLimit) -> Table {
        let mut table = Table::new(["", "Cause", "Variables", "Such as"]);
        let (shown, rest) = limit.split(&self.found.bugs);
        for (number, bug) in (1..).zip(shown) {
            let first = &bug.cases[0];
            let example = named(Line::default(), &first.finding).plain();
            let count = Cell::Count(bug.cases.len() as u64);
            table.row([Cell::Count(number), Cell::name(cause(first).plain()), count, Cell::name(example)]);
        }
        if !rest.is_empty() {
            let variables = Cell::Count(rest.iter().map(|bug| bug.cases.len() as u64).sum());
            table.row([Cell::Empty, Cell::text(format!("({})", counted(rest.len() as u64, "other"))), variables]);
        }
        table
    }

    fn describe(&self, index: usize, bug: &Bug, limit: RowLimit, document: &mut Document) {
        let first = &bug.cases[0];
        let title = Line::new(format!("Cause {}: ", index + 1)).followed_by(cause(first));
        document.push(Block::Headline(title));
        let mut lines = story(first);
        let (others, rest) = limit.or(USUAL_NAMES).split(&bug.cases[1..]);
        if !others.is_empty() {
            let names: Vec<String> = others.iter().map(|case| named(Line::default(), &case.finding).plain()).collect();
            let more =
                if rest.is_empty() { String::new() } else { format!(" and {} more", grouped(rest.len() as u64)) };
            lines.push(Line::new("Also ").name(names.join(", ")).text(more + "."));
        }
        lines.extend(switches(&bug.cases));
        lines.extend(self.reproducers.get(index).map(Saved::in_words));
        document.push_bullets(lines);
        document.blocks.extend(ir_diff(first).map(|lines| listing(lines, limit)));
        document.blocks.extend(commands(first).into_iter().flat_map(reproduction));
    }

    fn columns(&self) -> Columns<'_, (usize, &Case)> {
        let optional = |text: Option<&str>| text.map_or(Cell::Empty, Cell::name);
        let mut columns = Columns::<(usize, &Case)>::new();
        columns.field("group", |&(index, _)| Cell::Count(index as u64 + 1));
        columns.field("verdict", |(_, case)| Cell::text(case.diagnosis.key()));
        columns.field("pass", move |(_, case)| optional(case.diagnosis.pass()));
        columns.field("cause", move |(_, case)| optional(case.diagnosis.audit_cause().map(|cause| cause.name())));
        columns.field("shape", move |(_, case)| optional(json!(case.shape()).as_str()));
        columns.field("function", |(_, case)| Cell::name(&case.finding.function));
        columns.field("variable", |(_, case)| Cell::name(&case.finding.variable));
        columns.field("member", move |(_, case)| optional(case.finding.member.as_deref()));
        columns.field("file", |(_, case)| Cell::name(&case.finding.file));
        columns.field("line", |(_, case)| Cell::Count(case.finding.line.into()));
        columns.field("source", |(_, case)| Cell::name(&case.finding.unit));
        columns.field("shown", |(_, case)| Cell::name(&case.finding.shown));
        columns.field("expected", |(_, case)| Cell::List(case.finding.expected.iter().map(Cell::name).collect()));
        columns.field("location", |(_, case)| Cell::name(&case.finding.location));
        columns
    }

    fn numbered_cases(&self) -> impl Iterator<Item = (usize, &Case)> {
        self.found.bugs.iter().enumerate().flat_map(|(index, bug)| bug.cases.iter().map(move |case| (index, case)))
    }
}

impl Report for WrongValuesReport {
    fn document(&self, limit: RowLimit) -> Document {
        let mut document = Document::default();
        document.push(Block::Headline(self.headline()));
        document.push_bullets(left_out::lines(&self.found.skipped, limit));
        if self.found.bugs.is_empty() {
            return document;
        }
        document.push(self.table(RowLimit::Rows(usize::MAX)));
        for (index, bug) in self.found.bugs.iter().enumerate() {
            self.describe(index, bug, limit, &mut document);
        }
        let (compiles, programs) =
            (counted(self.compiles, "compile"), counted(self.found.programs_run, "trial program"));
        document.push(Line::new(format!("Measured in {compiles}, with {programs}.")));
        document
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        let mut document = Document::default();
        document.push(Block::Headline(self.headline()));
        document.push_bullets(left_out::lines(&self.found.skipped, limit));
        let Some(worst) = self.found.bugs.first().map(|bug| &bug.cases[0]) else {
            return Brief { is_whole: !limit.is_fitted(), ..Brief::new(document, []) };
        };
        document.push(self.table(limit));
        document.push(Line::new("Cause 1: ").followed_by(cause(worst)));
        document.push_bullets(story(worst));
        document.push_bullets(limit.split(&self.reproducers).0.iter().map(Saved::in_words).collect());
        let mut steps = vec![NextStep { purpose: "To see it in gdb", command: worst.finding.command.clone() }];
        if self.reproducers.is_empty() && matches!(worst.diagnosis, Diagnosis::Pass(_)) {
            steps.push(invocation.again("To make a reproducer for each cause", &["--reduce", "bugs"]));
        }
        Brief::new(document, steps)
    }

    fn records(&self) -> Records<'_> {
        let as_json = |value: Value| Cell::Json(value.into());
        let side = move |case: &Case, index: usize| {
            let describe =
                |it: &ShownValue| json!({"verdict": it.verdict.name(), "shown": it.shown, "location": it.location});
            as_json(json!(sides(case)[index].map(describe)))
        };
        let mut columns = self.columns();
        columns.field("before", move |(_, case)| side(case, 0));
        columns.field("after", move |(_, case)| side(case, 1));
        columns.field("ir_diff", move |(_, case)| as_json(json!(ir_diff(case))));
        columns.field("commands", move |(_, case)| {
            as_json(json!(commands(case).map(|[before, after]| json!({"before": before, "after": after}))))
        });
        columns.field("switches", move |(_, case)| {
            as_json(
                case.switches.iter().map(|&(name, it)| json!({"name": name, "outcome": outcome_name(it)})).collect(),
            )
        });
        columns.records(self.numbered_cases())
    }

    fn csv_records(&self) -> Records<'_> {
        let records = self.columns().records(self.numbered_cases());
        left_out::noted_in(records, &self.found.skipped)
    }

    fn fields(&self) -> Fields {
        let group = |(index, bug): (usize, &Bug)| {
            let first = &bug.cases[0];
            json!({
                "verdict": first.diagnosis.key(),
                "pass": first.diagnosis.pass(),
                "cause": first.diagnosis.audit_cause(),
                "shape": first.shape(),
                "indirect": first.diagnosis.is_indirect(),
                "variables": bug.cases.len(),
                "reproducer": self.reproducers.get(index).map(Saved::json),
            })
        };
        vec![
            ("groups", self.found.bugs.iter().enumerate().map(group).collect()),
            ("left_out", left_out::json(&self.found.skipped)),
            ("compiles", json!(self.compiles)),
            ("trial_programs", json!(self.found.programs_run)),
        ]
    }
}

/// The bug report that goes with a wrong value's reproducer.
pub fn bug_report(bug: &Bug, made: &WrongValueReproducer, compiler: &str) -> Document {
    let (case, reproducer, mut document) = (&bug.cases[made.case], &made.reproducer, Document::default());
    let headline = named(Line::new("A debugger shows a wrong value for "), &case.finding).text(": ");
    document.push(Block::Headline(headline.followed_by(cause(case))));
    document.push(match &made.proof {
        Some(proof) => Block::Preformatted(proof.in_words()),
        None => {
            let why = "The function is not reduced. Only a run shows this value to be wrong, and a reduced program may \
                       be undefined.";
            Line::new(why).into()
        }
    });
    document.blocks.extend(super::reproducer::recipe(reproducer));
    if let Some(shown) = &reproducer.shown {
        document.push(Block::Details("What show.sh prints".into(), vec![Block::Preformatted(shown.clone())]));
    }
    document.blocks.extend(quoted_ir(reproducer));
    let mut lines = story(case);
    lines.push(
        Line::new("Compiled by ")
            .name(compiler)
            .text(format!(", which makes {} wrong in this way.", counted(bug.cases.len() as u64, "variable"))),
    );
    lines.extend(switches(&bug.cases));
    let mut original = vec![Block::Bullets(lines)];
    original.extend(ir_diff(case).map(|lines| listing(lines, RowLimit::Unset)));
    original.extend([Line::new("To see it in gdb:").into(), Block::Preformatted(case.finding.command.clone())]);
    document.push(Block::Details("How it was found in the original program".into(), original));
    document
}
