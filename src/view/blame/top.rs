//! The worst variables of a project, by the pass that loses them.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::left_out;
use super::reproducer::Saved;
use crate::blame::fall::BackEndCheck;
use crate::blame::switches::{SwitchEffect, SwitchTrial};
use crate::blame::top::{Case, CountedLines, PassGroup, Top};
use crate::blame::{Blame, Investigation, Verdict, flag_search};
use crate::error::Result;
use crate::report::text::{counted, grouped};
use crate::report::{
    Block, Brief, Cell, Document, Fields, Invocation, Line, NextStep, Records, Report, RowLimit, Table,
};

pub struct TopReport {
    pub top: Top,
    pub compiles: u64,
    /// One for each case, if they were asked for.
    pub reproducers: Vec<Result<Saved>>,
}

fn cause(group: &PassGroup<'_>) -> Cell {
    let blame = &group.cases[0].blame;
    match (group.pass, &blame.investigation, blame.verdict()) {
        (Some(pass), Investigation::Passes(_), _) => Cell::name(pass),
        (Some(flag), Investigation::Flags(_), _) => Cell::name(flag_search::off(flag)),
        (None, _, Verdict::NoDrop) => Cell::text("(no loss found)"),
        (None, _, Verdict::SeveralFlags) => Cell::text("(several flags)"),
        (None, _, Verdict::Undecided) => Cell::text("(undecided)"),
        (None, ..) => Cell::text("(no optional pass)"),
    }
}

/// How many of the variable's lines at stake are lost at the group's pass.
fn lines_at_pass(case: &Case, group: &PassGroup<'_>) -> Option<u64> {
    let pass = group.pass?;
    case.losses_by_pass().into_iter().find(|&(own, _)| own == Some(pass)).map(|(_, lines)| lines)
}

fn dies_in(blame: &Blame) -> Cell {
    blame.bisection().and_then(|it| it.death()).map_or(Cell::Empty, |death| Cell::name(death.place()))
}

fn with_effect(case: &Case, effect: SwitchEffect) -> impl Iterator<Item = &SwitchTrial> {
    case.switches.iter().filter(move |trial| trial.effect == effect)
}

fn helpful_switches(case: &Case) -> String {
    with_effect(case, SwitchEffect::BringsBack).map(|trial| trial.name).collect::<Vec<_>>().join(", ")
}

/// Each switch that brings back any of these variables, and how many, the best first.
fn helpful_switch_counts<'a>(cases: impl IntoIterator<Item = &'a Case>) -> Vec<(&'static str, usize)> {
    let helpful = cases.into_iter().flat_map(|case| with_effect(case, SwitchEffect::BringsBack));
    let mut names: Vec<&str> = helpful.map(|trial| trial.name).collect();
    names.sort_unstable();
    let mut counts: Vec<_> = names.chunk_by(|a, b| a == b).map(|same| (same[0], same.len())).collect();
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    counts
}

fn helpful_switches_of_group(group: &PassGroup<'_>) -> Cell {
    let counts = helpful_switch_counts(group.cases.iter().copied());
    let is_measured =
        group.cases.iter().flat_map(|case| &case.switches).any(|it| it.effect != SwitchEffect::NotMeasured);
    let words: Vec<_> = counts.iter().map(|(name, count)| format!("{name} ({count})")).collect();
    if !is_measured {
        Cell::text("not measured")
    } else if words.is_empty() {
        Cell::text("no switch")
    } else {
        Cell::text(words.join(", "))
    }
}

impl TopReport {
    fn noun(&self) -> &'static str {
        if self.top.lines == CountedLines::Live { "live line" } else { "line" }
    }

    fn headline(&self, groups: &[PassGroup<'_>]) -> Line {
        let Some(worst) = groups.first() else { return Line::new("No variable is lost at any line") };
        let lines = counted(self.top.lines_at_stake(), self.noun());
        let line = Line::new(match self.top.cases.len() {
            1 => format!("The worst variable is lost at {lines}"),
            count => format!("The {count} worst variables are lost at {lines}"),
        });
        if worst.pass.is_none() || worst.lines == 0 {
            return line;
        }
        line.text(", and ").cell(cause(worst)).text(" accounts for the most")
    }

    fn by_pass(&self, groups: &[PassGroup<'_>], limit: RowLimit) -> Table {
        let mut table = Table::new(["Pass", "Variables", "Lines lost here", "Brought back by"]);
        let (shown, rest) = limit.split(groups);
        for group in shown {
            let counts = [group.cases.len() as u64, group.lines].map(Cell::Count);
            table.row([cause(group)].into_iter().chain(counts).chain([helpful_switches_of_group(group)]));
        }
        if !rest.is_empty() {
            let counts = [rest.iter().map(|it| it.cases.len() as u64).sum(), rest.iter().map(|it| it.lines).sum()];
            let caption = Cell::text(format!("({})", counted(rest.len() as u64, "other")));
            table.row([caption].into_iter().chain(counts.map(Cell::Count)));
        }
        let elsewhere = self.top.lines_at_stake() - groups.iter().map(|group| group.lines).sum::<u64>();
        if elsewhere > 0 {
            table.row([Cell::text("(not traced to a pass)"), Cell::Empty, Cell::Count(elsewhere)]);
        }
        table
    }

    fn by_variable(&self, groups: &[PassGroup<'_>], limit: RowLimit) -> Table {
        let mut table = Table::new([
            "Pass / variable",
            "Function",
            "Declared",
            "At stake",
            "Lost here",
            "In machine",
            "Dies in",
            "Brought back by",
        ]);
        let mut room = limit.rows();
        for group in groups {
            let shown = &group.cases[..room.min(group.cases.len())];
            room -= shown.len();
            if !shown.is_empty() {
                table.row([cause(group)]);
            }
            for case in shown {
                let subject = &case.blame.subject;
                table.row([
                    Cell::Nested(1, Cell::name(&subject.variable).into()),
                    Cell::name(&subject.function),
                    Cell::name(subject.place()),
                    Cell::measured(case.target.lines_lost),
                    lines_at_pass(case, group).map_or(Cell::Empty, Cell::Count),
                    case.still_in_machine.map_or(Cell::Empty, Cell::Percent),
                    if case.blame.pass() == group.pass { dies_in(&case.blame) } else { Cell::Empty },
                    Cell::text(helpful_switches(case)),
                ]);
            }
        }
        let row_count: usize = groups.iter().map(|group| group.cases.len()).sum();
        let rest = row_count.saturating_sub(limit.rows());
        if rest > 0 {
            table.row([Cell::text(format!("({})", counted(rest as u64, "other")))]);
        }
        table.without_empty_columns()
    }

    fn legend(&self) -> Line {
        let counted = match self.top.lines {
            CountedLines::Live => "the lines where a variable is missing while the program still uses its value",
            CountedLines::Any => {
                "all lines where a variable is missing, since it is not known at which of them its value is used"
            }
        };
        Line::new(format!(
            "At stake are {counted}. Lost here is how many go at the pass that is named. A switch brings a variable \
             back if it regains half of them or more. In machine is the share of the missing bytes in which a register \
             or a stack slot still has the last known value, so that tracking alone might mend it."
        ))
    }

    /// A line for each switch that was tried, with how many variables it brings back.
    fn switches(&self) -> Vec<Line> {
        let trials = || self.top.cases.iter().flat_map(|case| &case.switches);
        let distinct: BTreeSet<_> = trials().map(|trial| (trial.name, &trial.arguments)).collect();
        let line = |(name, arguments): (&str, &Vec<String>)| {
            let count = |effect| trials().filter(|it| it.arguments == *arguments && it.effect == effect).count();
            let (back, failed) = (count(SwitchEffect::BringsBack), count(SwitchEffect::NotMeasured));
            let line = Line::new(format!("With {name} (")).name(arguments.join(" "));
            line.text(match (back + count(SwitchEffect::TooLittle), failed) {
                (0, _) => ") the compile fails, so that is not measured.".to_owned(),
                (tried, 0) => format!("), {back} of {tried} come back."),
                (tried, _) => format!("), {back} of {tried} come back. For {failed} more the compile fails."),
            })
        };
        distinct.into_iter().map(line).collect()
    }

    fn caveats(&self, limit: RowLimit) -> Vec<Line> {
        let mut lines = Vec::new();
        for blame in self.top.cases.iter().map(|case| &case.blame) {
            let fall = blame.bisection().and_then(|it| it.blamed());
            let is_unconfirmed = fall.is_some_and(|fall| matches!(fall.check, BackEndCheck::Impossible));
            if is_unconfirmed || blame.namesake_warning().is_some() {
                let line = blame.named_after(Line::new("The answer for "));
                lines.push(line.text(" is unconfirmed. Its own report says why."));
            }
        }
        if limit.is_fitted() && lines.len() > limit.rows() {
            let rest = lines.split_off(limit.rows());
            lines.push(Line::new(format!("{} more unconfirmed.", rest.len())));
        }
        lines.extend(left_out::lines(&self.top.skipped, limit));
        lines
    }

    fn reproducer_lines(&self) -> Vec<Line> {
        let line = |(case, outcome): (&Case, _)| {
            case.blame.named_after(Line::default()).text(": ").followed_by(Saved::in_words(outcome))
        };
        self.top.cases.iter().zip(&self.reproducers).map(line).collect()
    }

    /// The command that blames the worst variable alone, with the same compile command.
    fn step_to_worst(&self, invocation: &Invocation) -> Option<NextStep> {
        let case = self.top.cases.first()?;
        let subject = &case.blame.subject;
        let line = subject.shown_line().to_string();
        let mut words =
            vec!["blame", "--function", &subject.function, "--variable", &subject.variable, "--line", &line];
        let database = invocation.options(&["--compile-commands"]);
        if !database.is_empty() {
            words.extend(database.iter().map(String::as_str));
            words.push(&case.source);
        }
        words.extend(invocation.trailing().iter().map(String::as_str));
        Some(NextStep::dbgstats("To see what happens to the worst", words))
    }

    fn row(&self, index: usize, case: &Case) -> Fields {
        let trial = |trial: &SwitchTrial| {
            // What is not measured is null.
            let is_measured = trial.measurement.is_some();
            let if_measured = |value: Value| if is_measured { value } else { Value::Null };
            json!({
                "name": trial.name,
                "arguments": trial.arguments,
                "brings_back": if_measured(json!(trial.effect == SwitchEffect::BringsBack)),
                "lines_regained": if_measured(json!(trial.lines_regained)),
                "coverage_percent": trial.measurement.as_ref().map(|measurement| measurement.cell()),
            })
        };
        let mut fields = case.blame.fields();
        fields.extend([
            ("source", json!(case.source)),
            ("lines_at_stake", json!(case.target.lines_lost)),
            ("switches", case.switches.iter().map(trial).collect()),
            ("still_in_machine_percent", json!(case.still_in_machine.map(Cell::Percent))),
        ]);
        fields.extend(self.reproducers.get(index).map(|it| ("reproducer", Saved::json(it))));
        fields
    }
}

impl Report for TopReport {
    fn document(&self, limit: RowLimit) -> Document {
        let (groups, mut document) = (self.top.groups(), Document::default());
        document.push(Block::Headline(self.headline(&groups)));
        document.push_bullets(self.caveats(limit));
        if !groups.is_empty() {
            document.push(self.by_pass(&groups, limit));
            document.push(self.by_variable(&groups, limit));
            document.push(self.legend());
        }
        document.push_bullets(self.switches());
        document.push_bullets(self.reproducer_lines());
        let (all, ranking) = (grouped(self.compiles), grouped(self.top.ranking_compiles));
        document.push(Line::new(format!(
            "Measured in {all} compiles, of which {ranking} chose the variables. For the whole report on one of them, \
             give --function and --variable."
        )));
        document
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        const PASSES_SHOWN: usize = 5;
        const VARIABLES_SHOWN: usize = 10;
        let (groups, mut document) = (self.top.groups(), Document::default());
        document.push(Block::Headline(self.headline(&groups)));
        document.push_bullets(self.caveats(limit));
        if !groups.is_empty() {
            document.push(self.by_pass(&groups, limit.or(PASSES_SHOWN)));
            let variables = self.by_variable(&groups, limit.or(VARIABLES_SHOWN));
            document.push(variables.without_columns(&["At stake", "In machine", "Dies in", "Brought back by"]));
            if self.top.lines == CountedLines::Live {
                document.push(Line::new("A live line is one at which the program still uses the variable's value."));
            }
        }
        let mut reproducers = self.reproducer_lines();
        let rest = reproducers.split_off(reproducers.len().min(limit.rows()));
        if !rest.is_empty() {
            reproducers.push(Line::new(format!("and {} more", rest.len())));
        }
        document.push_bullets(reproducers);
        Brief::new(document, self.step_to_worst(invocation))
    }

    fn records(&self) -> Records<'_> {
        let rows: Vec<Fields> = self.top.cases.iter().enumerate().map(|(index, case)| self.row(index, case)).collect();
        // A project can use both GCC and clang, whose fields differ.
        let mut columns = Vec::new();
        for &(name, _) in rows.iter().flatten() {
            if !columns.contains(&name) {
                columns.push(name);
            }
        }
        let cell = |row: &Fields, name| {
            row.iter().find(|(own, _)| *own == name).map_or(Cell::Empty, |(_, value)| Cell::Json(value.clone().into()))
        };
        let rows: Vec<Vec<Cell>> =
            rows.iter().map(|row| columns.iter().map(|&name| cell(row, name)).collect()).collect();
        Records::new(columns, rows)
    }

    fn csv_records(&self) -> Records<'_> {
        let columns = [
            "pass",
            "verdict",
            "function",
            "variable",
            "path",
            "line",
            "source",
            "lines_at_stake",
            "coverage_percent",
            "before_percent",
            "after_percent",
            "dies_in",
            "brought_back_by",
        ];
        let row = |case: &Case| {
            let (blame, subject) = (&case.blame, &case.blame.subject);
            let side = |index: usize| blame.sides().map_or(Cell::Empty, |sides| sides[index].cell());
            vec![
                blame.pass().map_or(Cell::Empty, Cell::name),
                Cell::text(blame.verdict().key()),
                Cell::name(&subject.function),
                Cell::name(&subject.variable),
                Cell::name(&subject.path),
                Cell::Count(subject.shown_line().into()),
                Cell::name(&case.source),
                Cell::measured(case.target.lines_lost),
                blame.optimised().cell(),
                side(0),
                side(1),
                dies_in(blame),
                Cell::text(helpful_switches(case)),
            ]
        };
        let records = Records::new(columns, self.top.cases.iter().map(row).collect::<Vec<_>>());
        left_out::noted_in(records, &self.top.skipped)
    }

    fn fields(&self) -> Fields {
        let group = |group: &PassGroup<'_>| {
            let counts = helpful_switch_counts(group.cases.iter().copied());
            json!({
                "pass": group.pass,
                "variables": group.cases.len(),
                "lines_at_stake": group.lines,
                "brought_back_by": Value::from_iter(counts),
            })
        };
        vec![
            ("lines_counted", json!(if self.top.lines == CountedLines::Live { "live" } else { "all" })),
            ("groups", self.top.groups().iter().map(group).collect()),
            ("left_out", left_out::json(&self.top.skipped)),
            ("compiles", json!(self.compiles)),
            ("ranking_compiles", json!(self.top.ranking_compiles)),
        ]
    }
}
