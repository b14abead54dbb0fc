//! The explorer of `verify`, with a list of variables for each verdict.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::figures::{Figure, FigureColumn, Heading, Unit, figures, headings};
use super::lists::{Entry, Label, List};
use super::{Contents, Item, Kind, worst_first};
use crate::input::Sources;
use crate::model::{FunctionId, LineMark, SourceFunction, VariableId};
use crate::report::text::{printable, printable_lines};
use crate::report::{Explorer, Target};
use crate::verify::{Finding, Tally, Verdict, Verification};
use crate::view::listing::{Column, Listing, Remark};
use crate::view::marker::Marker;
use crate::view::verify::held_values;

#[derive(Clone, Copy, Default)]
struct Outcome {
    tally: Tally,
    is_unreached: bool,
}

const NOT_REACHED: &str = "Functions not reached";
/// The six verdicts add up to the first column.
const COLUMNS: [FigureColumn<Outcome>; 8] = [
    FigureColumn("Values", Unit::Count, |it| Figure::Count(it.tally.values())),
    FigureColumn("Wrong", Unit::Count, |it| Figure::Count(it.tally.wrong)),
    FigureColumn("Stale", Unit::Count, |it| Figure::Count(it.tally.stale)),
    FigureColumn("Right", Unit::Count, |it| Figure::Count(it.tally.right)),
    FigureColumn("Unassigned", Unit::Count, |it| Figure::Count(it.tally.unassigned)),
    FigureColumn("Unreadable", Unit::Count, |it| Figure::Count(it.tally.unreadable)),
    FigureColumn("Not judged", Unit::Count, |it| Figure::Count(it.tally.not_judged)),
    FigureColumn(NOT_REACHED, Unit::Count, |it| Figure::Count(it.is_unreached.into())),
];
/// The name of each verdict's list, as in [`Tally::named`], and the title of its column.
const VERDICTS: [(&str, &str); 6] = [
    ("wrong", "Wrong"),
    ("stale", "Stale"),
    ("unreadable", "Unreadable"),
    ("not_judged", "Not judged"),
    ("unassigned", "Unassigned"),
    ("right", "Right"),
];

type Findings<'a> = BTreeMap<VariableId, &'a Finding>;

pub fn of_run(run: &Verification, sources: &Sources) -> Explorer {
    let findings: Findings<'_> = run.findings.iter().map(|finding| (finding.variable, finding)).collect();
    let mut by_function: BTreeMap<FunctionId, Outcome> = BTreeMap::new();
    for (&id, lines) in &run.reached_lines {
        by_function.insert(id, Outcome { is_unreached: lines.is_empty(), ..Outcome::default() });
    }
    for (id, tally) in &run.by_variable {
        by_function.entry(id.function).or_default().tally += tally;
    }
    let items = by_function.iter().map(|(&id, outcome)| {
        let (function, findings, tally) = (run.build.function(id), &findings, outcome.tally);
        let listing = move || listing(run, function, findings);
        let item = Item::new(&run.build, function, &run.root, figures(&COLUMNS, outcome), listing);
        (Reverse((tally.wrong, tally.stale, tally.values())), item)
    });
    let figures_of = &|column: &Column<'_>| {
        let tally = run.by_variable.get(&column.variable.id).copied().unwrap_or_default();
        figures(&COLUMNS, &Outcome { tally, is_unreached: false })
    };
    let mut lists = Vec::from(VERDICTS.map(|verdict| variables_with(verdict, run, &findings)));
    lists.push(unreached_functions(run));
    let (headings, items) = (headings(&COLUMNS, ["Wrong", "Stale"]), worst_first(items));
    Contents { lists, ..Contents::new(Kind::Run, &run.build, headings, items, figures_of) }.explorer(sources)
}

/// Where on the page a finding links to: the line of its example.
pub fn target_of_finding(run: &Verification, finding: &Finding) -> Target {
    let function = run.build.function(finding.variable.function);
    let target = Target::of_variable(&run.root, function, run.build.variable(finding.variable));
    target.at(if is_in_file_of_function(run, finding) { finding.line } else { function.line })
}

fn is_in_file_of_function(run: &Verification, finding: &Finding) -> bool {
    finding.file == run.root.relative(&run.build.function(finding.variable.function).file)
}

/// The list of the variables that have a value with this verdict. Its one column adds up to that verdict's row in the
/// summary.
fn variables_with<'a>(
    (name, title): (&'static str, &'static str),
    run: &'a Verification,
    findings: &'a Findings<'a>,
) -> List<'a> {
    let count_in = |tally: &Tally| {
        let named = tally.named().into_iter().find(|&(verdict, _)| verdict == name);
        named.map_or(0, |(_, count)| count)
    };
    let mut members: Vec<(VariableId, u64)> = run.by_variable.iter().map(|(&id, it)| (id, count_in(it))).collect();
    members.retain(|&(_, count)| count > 0);
    members.sort_by_key(|&(_, count)| Reverse(count));
    let headings = vec![Heading { title: "Values", unit: Unit::Count, ranks: true, breaks_ties: false }];
    let label = Label { name, title: title.into(), noun: "variable", column: title, headings };
    let entry = move |&(id, _): &(VariableId, u64)| {
        let declared = Entry::of_variable(&run.root, run.build.function(id.function), run.build.variable(id));
        match (name, findings.get(&id)) {
            ("stale", Some(finding)) if finding.verdict == Verdict::Wrong => {
                Entry { remark: "It is also shown wrong, and its example is of that".into(), ..declared }
            }
            ("wrong" | "stale", Some(finding)) => Entry {
                remark: printable(&example_in_words(finding)).into(),
                command: printable_lines(&finding.command),
                ..Entry::new(target_of_finding(run, finding), &finding.file, finding.line)
            },
            _ => declared,
        }
    };
    List::new(label, members, |&(_, count)| vec![Figure::Count(count)], entry)
}

fn unreached_functions(run: &Verification) -> List<'_> {
    let unreached = run.reached_lines.iter().filter(|(_, lines)| lines.is_empty());
    let functions = unreached.map(|(&id, _)| run.build.function(id)).collect();
    let label = Label {
        name: "not_reached",
        title: "Not reached".into(),
        noun: "function",
        column: NOT_REACHED,
        headings: vec![],
    };
    let entry = |function: &&SourceFunction| {
        Entry::new(Target::function(&run.root, function), run.root.relative(&function.file), function.line)
    };
    List::new(label, functions, |_| Vec::new(), entry)
}

fn listing<'a>(run: &Verification, function: &'a SourceFunction, findings: &Findings<'_>) -> Listing<'a> {
    let mut listing = Listing::of(function);
    for column in &mut listing.columns {
        match findings.get(&column.variable.id) {
            Some(finding) if is_in_file_of_function(run, finding) => mark_lines(column, finding),
            Some(finding) => mark_stand_in(column, finding, function.line),
            None => {}
        }
    }
    let no_lines = BTreeSet::new();
    let reached = run.reached_lines.get(&function.id).unwrap_or(&no_lines);
    let statements = function.lines.iter().filter(|mark| mark.has(LineMark::STATEMENT)).map(|mark| mark.line);
    listing.unreached_lines = statements.filter(|line| !reached.contains(line)).collect();
    listing
}

fn mark_lines(column: &mut Column<'_>, finding: &Finding) {
    column.remarks.push(Remark {
        line: finding.line,
        text: example_in_words(finding),
        command: finding.command.clone(),
    });
    let kinds = [(&finding.wrong_lines, Marker::Wrong, "wrong"), (&finding.stale_lines, Marker::Stale, "stale")];
    for (lines, marker, word) in kinds {
        for &line in lines {
            column.flag(line, marker);
            if line != finding.line {
                column.remarks.push(Remark::new(line, format!("{word} here; line {} has an example", finding.line)));
            }
        }
    }
}

/// A finding whose lines are in another file cannot be marked at those. It is marked at this line instead.
fn mark_stand_in(column: &mut Column<'_>, finding: &Finding, line: u32) {
    column.flag(line, if finding.verdict == Verdict::Wrong { Marker::Wrong } else { Marker::Stale });
    let text = format!("at {}:{}, {}", finding.file, finding.line, example_in_words(finding));
    column.remarks.push(Remark { line, text, command: finding.command.clone() });
}

fn example_in_words(finding: &Finding) -> String {
    let member = if finding.member.is_empty() { String::new() } else { format!("{} ", finding.member) };
    let frame = if finding.is_outer { " in a caller" } else { "" };
    let cause = finding.cause.map_or(String::new(), |cause| format!(" ({})", cause.meaning()));
    let accepted = if finding.accepted.is_some() { "; accepted" } else { "" };
    let held = held_values(&finding.expected, finding.has_more_expected, " and others");
    let Finding { shown, location, .. } = finding;
    format!("{member}shown as {shown}{frame}, from {location}{cause}; it holds {held}{accepted}")
}
