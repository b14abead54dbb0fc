//! The pass of LLVM that loses a variable.

use super::wording::{lines_lost, listing, listing_around, reproduction};
use crate::blame::fall::{BackEndCheck, Fall};
use crate::blame::llvm::{Bisection, Culprit, MirTrial};
use crate::blame::passes::Pass;
use crate::blame::records::{Death, IrChange};
use crate::blame::{Blame, SMALLEST_LOSS, Verdict};
use crate::error::Result;
use crate::report::text::counted;
use crate::report::{Block, Cell, Document, Line, Records, RowLimit, Table};

const UNCHECKED: &str = "Unconfirmed: past the limit the code generator works as at -O0, which itself drops unused \
    parameters and values, and this command could not be run with the whole code generator instead. The fall may be \
    only that, and hide a later one.";

impl Fall {
    fn name(&self) -> String {
        self.passes.iter().map(|pass| &*pass.name).collect::<Vec<_>>().join(" or ")
    }

    fn target(&self) -> &str {
        self.passes.last().map_or("", |pass| &pass.target)
    }
}

fn headline(blame: &Blame, bisection: &Bisection) -> Line {
    let Some(fall) = bisection.blamed() else {
        return blame.named_after(Line::new(match (blame.verdict(), &bisection.without_mir) {
            (Verdict::NoDrop, _) => "No pass loses ",
            (_, Some(Ok(trial))) if trial.brings_back => "The MIR optimisations of rustc lose ",
            _ => "No pass that can be skipped loses ",
        }));
    };
    let blamed = match blame.verdict() {
        Verdict::Undecided => Line::new(format!("One of {} passes", fall.passes.len())),
        _ => Line::default().name(fall.name()),
    };
    let line = blame.named_after(blamed.text(" loses "));
    let (before, after) = (&fall.before.measurement, &fall.after.measurement);
    if after.coverage.whole == 0 {
        return line.text(": no code is left in its scope");
    }
    let change = if after.percent() < before.percent() {
        ": coverage falls from ".to_owned()
    } else if blame.question.at.is_some() {
        ", though coverage goes from ".to_owned()
    } else {
        format!(" at {}, though coverage goes from ", counted(fall.lines_lost().len() as u64, "line"))
    };
    line.text(change).cell(before.cell()).text(" to ").cell(after.cell())
}

impl Bisection {
    /// What a reader must know before trusting the name of the pass.
    fn caveats(&self, blame: &Blame, fall: &Fall) -> Vec<Line> {
        let mut lines = self.caveats_of_method(blame, fall);
        lines.extend(self.caveats_of_figures(fall));
        lines
    }

    /// The ways in which bisection itself may have misled.
    fn caveats_of_method(&self, blame: &Blame, fall: &Fall) -> Vec<Line> {
        let mut lines = Vec::new();
        if let Some((first, needed)) = &fall.failing {
            let limits = format!("The compiler fails at limits {first} to {}, which skip ", needed.number - 1);
            let line = Line::new(limits).name(&needed.name);
            lines.push(match fall.passes.len() {
                1 => line.text(", so that pass was switched on by itself."),
                _ => line.text(", so the fall could be at any pass in the table."),
            });
        }
        if fall.passes.iter().any(Pass::is_whole_llc) {
            lines.push(Line::new(
                "The variable survives opt. To name the pass in llc, blame an llc command on after.ll.",
            ));
        } else if blame.verdict() == Verdict::Unskippable {
            lines.push(Line::new(
                "Instruction selection cannot be skipped: past the limit it works as at -O0. The loss is in it, or in \
                 a later pass that always runs, such as register allocation or live debug values.",
            ));
        }
        match &fall.check {
            BackEndCheck::Impossible => lines.push(Line::new(UNCHECKED)),
            BackEndCheck::Confirmed(whole)
                if (whole.measurement.percent() - fall.after.measurement.percent()).abs() >= SMALLEST_LOSS =>
            {
                let line = Line::new("Past the limit the code generator works as at -O0. With all its passes, ");
                lines.push(line.text("coverage after this one is ").cell(whole.measurement.cell()).text("."));
            }
            _ => {}
        }
        if fall.after.selection.has_back_end()
            && let Some(lead) = &self.false_lead
        {
            lines.push(Line::new("A plain -opt-bisect-limit points to ").name(&lead.name).text(format!(
                ", pass {}, because past the limit the code generator works as at -O0 and drops the variable. \
                 From there on, coverage is measured with the whole code generator.",
                lead.number
            )));
        }
        lines
    }

    /// What else has changed the variable's coverage, at this pass or at others.
    fn caveats_of_figures(&self, fall: &Fall) -> Vec<Line> {
        let mut lines = Vec::new();
        let (before, after) = (fall.before.measurement.code, fall.after.measurement.code);
        if after.functions + after.inlined_instances == 0 {
            lines.push(Line::new("After it the function has no code of its own: it was inlined away or removed."));
        } else if (before.functions, before.inlined_instances) != (after.functions, after.inlined_instances) {
            lines.push(Line::new(format!(
                "The function's copies go from {} out of line and {} inlined to {} and {}. Coverage is summed over them.",
                before.functions,
                before.inlined_instances,
                after.functions,
                after.inlined_instances
            )));
        }
        if self.falls.len() > 1 {
            lines.push(Line::new(format!(
                "It loses bytes or lines at {} passes, as the table shows. --at asks about one line.",
                self.falls.len()
            )));
        }
        let lasting = self.falls.iter().find(|later| later.number() > fall.number() && later.recovered_by.is_none());
        if let Some((limit, lasting)) = fall.recovered_by.zip(lasting) {
            let line = Line::new(format!("It is undone by limit {limit}. The fall that lasts is at "));
            lines.push(line.name(lasting.name()).text(format!(", pass {}.", lasting.number())));
        }
        if fall.recovered_by.is_none() && self.optimised.percent() - fall.after.measurement.percent() >= SMALLEST_LOSS {
            lines.push(Line::new("Later passes bring it back only to ").cell(self.optimised.cell()).text("."));
        }
        lines
    }

    fn describe(&self, blame: &Blame, culprit: &Culprit, limit: RowLimit, document: &mut Document) {
        let fall = &self.falls[culprit.fall];
        let (before, after) = (&fall.before.measurement, &fall.after.measurement);
        let target = fall.passes.last().map(Pass::readable_target).unwrap_or_default();
        let place = Line::new(format!("Pass {} of {}, on ", fall.number(), self.pass_count)).name(target);
        let mut facts = vec![
            place.text(format!(": {} before it, {} after.", before.in_words(), after.in_words())),
            lines_lost(before, after, limit),
        ];
        if let Some(death) = self.death()
            && death.place() != fall.name()
        {
            facts.push(outliving(death));
        }
        facts.extend(self.caveats(blame, fall).into_iter().chain(blame.namesake_warning()));
        document.push(Block::Bullets(facts));
        if self.falls.len() > 1 || fall.passes.len() > 1 {
            document.push(self.table(limit));
        }
        if limit.is_tight() {
            return;
        }
        match &culprit.change {
            Some(Ok(change)) => describe_change(change, limit, document),
            Some(Err(cause)) => document.push(Line::new("What it changed cannot be shown: ").name(cause.to_string())),
            None => {}
        }
        match &culprit.death {
            Some(Ok(death)) if death.lines.is_empty() => {}
            Some(Ok(death)) => {
                document.push(Line::new("Its records in the machine IR, at ").name(death.place()).text(":"));
                document.push(listing_around(&death.lines, death.first_miss().unwrap_or(0), limit));
            }
            Some(Err(cause)) => {
                document.push(Line::new("Where its records die is not measured: ").name(cause.to_string()));
            }
            None => {}
        }
        document.blocks.extend(reproduction(&culprit.commands));
    }

    fn table(&self, limit: RowLimit) -> Table {
        let mut table = Table::new(["number", "pass", "before", "after", "lines lost", "undone by"]);
        let number = |number: u32| Cell::text(number.to_string());
        for fall in &self.falls {
            for pass in &fall.passes {
                let recovery = fall.recovered_by.map_or(Cell::Empty, number);
                let (before, after) = (fall.before.measurement.cell(), fall.after.measurement.cell());
                table.row([
                    number(pass.number),
                    Cell::name(&pass.name),
                    before,
                    after,
                    Cell::Count(fall.lines_lost().len() as u64),
                    recovery,
                ]);
            }
        }
        if limit.is_fitted() && table.rows.len() > limit.rows() + 1 {
            let rest = table.rows.split_off(limit.rows());
            table.row([Cell::text(format!("({} more)", rest.len()))]);
        }
        table.without_empty_columns()
    }
}

fn outliving(death: &Death) -> Line {
    match &death.pass {
        Some(pass) => {
            Line::new("Its debug records are still live after this pass. They die later, in ").name(pass).text(".")
        }
        None => Line::new("Its debug records outlive every pass. The location ends only when the DWARF is written."),
    }
}

fn describe_mir(trial: &Result<MirTrial>, document: &mut Document) {
    let trial = match trial {
        Ok(trial) => trial,
        Err(cause) => {
            return document
                .push(Line::new("The effect of the MIR optimisations is not measured: ").name(cause.to_string()));
        }
    };
    let meaning = if trial.brings_back { "so it is lost before LLVM sees it" } else { "so those are not the cause" };
    let coverage = trial.measurement.in_words();
    document
        .push(Line::new(format!("Without rustc's own MIR optimisations as well, coverage is {coverage}, {meaning}:")));
    document.push(Block::Preformatted(trial.command.clone()));
}

fn describe_change(change: &IrChange, limit: RowLimit, document: &mut Document) {
    if change.lines.is_empty() {
        return document.push(Line::new(
            "The pass changed neither the variable's debug records nor the instructions that make and use their \
             values. It changed other code, after which the code generator drops the location.",
        ));
    }
    let [before, after] = change.records;
    if after.unused > before.unused {
        document.push(Line::new(
            "The pass leaves the variable's value without a use. The code generator does not keep such a value, so \
             the loss shows here, even if a later pass is the one that deletes it.",
        ));
    }
    document.push(Line::new(format!(
        "Its debug records go from {} live and {} killed to {} and {}. \
         With the instructions that make and use their values, the pass changed:",
        before.live, before.killed, after.live, after.killed
    )));
    document.push(listing(&change.lines, limit));
}

pub fn document(blame: &Blame, bisection: &Bisection, limit: RowLimit) -> Document {
    let mut document = Document::default();
    document.push(Block::Headline(headline(blame, bisection)));
    document.push(blame.setting().text(format!(
        " Coverage is {} with no optional pass, and {} with all.",
        bisection.unoptimised.in_words(),
        bisection.optimised.in_words()
    )));
    if let Some(culprit) = &bisection.culprit {
        bisection.describe(blame, culprit, limit, &mut document);
        return document;
    }
    let is_lost_in_mir = matches!(&bisection.without_mir, Some(Ok(trial)) if trial.brings_back);
    if blame.verdict() == Verdict::Unskippable && !is_lost_in_mir {
        document.push(Line::new(
            "What it lacks is missing from the start. The cause is in the front end, or in a pass that this command \
             cannot skip, such as instruction selection or register allocation.",
        ));
    }
    if let Some(trial) = &bisection.without_mir {
        describe_mir(trial, &mut document);
    }
    if !bisection.falls.is_empty() {
        document.push(bisection.table(limit).titled("Falls on the way"));
        if bisection.falls.iter().any(|fall| matches!(fall.check, BackEndCheck::Impossible)) {
            document.push(Line::new(UNCHECKED));
        }
    }
    document
}

pub fn records(bisection: &Bisection) -> Records<'_> {
    let columns = ["number", "pass", "target", "before_percent", "after_percent", "lines_lost", "undone_by"];
    let row = |fall: &Fall| {
        vec![
            Cell::Count(fall.number().into()),
            Cell::name(fall.name()),
            Cell::name(fall.target()),
            fall.before.measurement.cell(),
            fall.after.measurement.cell(),
            Cell::Count(fall.lines_lost().len() as u64),
            fall.recovered_by.map_or(Cell::Empty, |limit| Cell::Count(limit.into())),
        ]
    };
    Records::new(columns, bisection.falls.iter().map(row))
}
