//! The pass of LLVM that loses a variable.

use serde_json::json;

use super::{culprit_fields, lines_lost, reproduction};

use crate::blame::ir_change::IrChange;
use crate::blame::llvm::{Bisection, Check, Culprit, Effort, Fall};
use crate::blame::passes::{Pass, Stage};
use crate::blame::{NEARLY_WHOLE, SMALLEST_LOSS};
use crate::report::text::{counted, grouped};
use crate::report::{Block, Cell, Document, Fields, Line, Records, Report, RowLimit, Table};

/// A diff's lines are shorter reading than a table's rows.
const DIFF_LINES_PER_ROW: usize = 3;

const UNCHECKED: &str = "Unconfirmed: past the limit the code generator works as at -O0, which itself drops unused \
    parameters and values, and this command could not be run with the whole code generator instead. The fall may be \
    only that, and hide a later one.";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    OneDrop,
    SeveralDrops,
    NoDrop,
    /// It is lost with every optional pass off, or at instruction selection.
    Unskippable,
    /// The compiler fails between the two sides of the fall.
    Undecided,
}

impl Verdict {
    fn key(self) -> &'static str {
        match self {
            Self::OneDrop => "one_drop",
            Self::SeveralDrops => "several_drops",
            Self::NoDrop => "no_drop",
            Self::Unskippable => "unskippable",
            Self::Undecided => "undecided",
        }
    }
}

impl Fall {
    fn name(&self) -> String {
        self.passes.iter().map(|pass| &*pass.name).collect::<Vec<_>>().join(" or ")
    }

    fn number(&self) -> u32 {
        self.passes.last().map_or(self.after.selection.limit, |pass| pass.number)
    }

    fn target(&self) -> &str {
        self.passes.last().map_or("", |pass| &pass.target)
    }
}

impl Bisection {
    fn blamed(&self) -> Option<&Fall> {
        self.culprit.as_ref().map(|culprit| &self.falls[culprit.fall])
    }

    fn verdict(&self) -> Verdict {
        let is_lost = match self.threshold {
            Some(threshold) => self.optimised.percent() < threshold,
            None => self.unoptimised.percent().max(self.optimised.percent()) < NEARLY_WHOLE,
        };
        match self.blamed().map(|fall| &fall.passes[..]) {
            Some([pass]) if pass.stage == Stage::Selection => Verdict::Unskippable,
            Some([_]) if self.falls.len() > 1 => Verdict::SeveralDrops,
            Some([_]) => Verdict::OneDrop,
            Some(_) => Verdict::Undecided,
            None if is_lost => Verdict::Unskippable,
            None => Verdict::NoDrop,
        }
    }

    fn headline(&self) -> Line {
        let Some(fall) = self.blamed() else {
            return match self.verdict() {
                Verdict::NoDrop => self.subject.named_after(Line::new("No pass loses ")),
                _ => self.subject.named_after(Line::new("No pass that can be skipped loses ")),
            };
        };
        let blamed = match self.verdict() {
            Verdict::Undecided => Line::new(format!("One of {} passes", fall.passes.len())),
            _ => Line::default().name(fall.name()),
        };
        let line = self.subject.named_after(blamed.text(" loses "));
        match fall.after.reading.coverage.whole {
            0 => line.text(": no code is left in its scope"),
            _ => line
                .text(": coverage falls from ")
                .cell(fall.before.reading.cell())
                .text(" to ")
                .cell(fall.after.reading.cell()),
        }
    }

    /// What a reader must know before trusting the name of the pass.
    fn caveats(&self, fall: &Fall) -> Vec<Line> {
        let mut lines = Vec::new();
        if let Some((first, needed)) = &fall.failing {
            let limits = format!("The compiler fails at limits {first} to {}, which skip ", needed.number - 1);
            let line = Line::new(limits).name(&needed.name);
            lines.push(match fall.passes.len() {
                1 => line.text(", so that pass was switched on by itself."),
                _ => line.text(", so the fall could be at any pass in the table."),
            });
        }
        if self.verdict() == Verdict::Unskippable {
            lines.push(Line::new(
                "Instruction selection cannot be skipped: past the limit it works as at -O0. The loss is in it, or in \
                 a later pass that always runs, such as register allocation or live debug values.",
            ));
        }
        match &fall.check {
            Check::Impossible => lines.push(Line::new(UNCHECKED)),
            Check::Confirmed(reading) if (reading.percent() - fall.after.reading.percent()).abs() >= SMALLEST_LOSS => {
                let line = Line::new("Past the limit the code generator works as at -O0. With all its passes, ");
                lines.push(line.text("coverage after this one is ").cell(reading.cell()).text("."));
            }
            _ => {}
        }
        if let Some(lead) = self.false_lead.as_ref().filter(|_| fall.after.selection.has_back_end()) {
            lines.push(Line::new("A plain -opt-bisect-limit points to ").name(&lead.name).text(format!(
                ", pass {}, because past the limit the code generator works as at -O0 and drops the variable. \
                 From there on, coverage is measured with the whole code generator.",
                lead.number
            )));
        }
        let (before, after) = (fall.before.reading.code, fall.after.reading.code);
        if after.functions + after.inlined_instances == 0 {
            lines.push(Line::new("After it the function has no code of its own: it was inlined away or removed."));
        } else if (before.functions, before.inlined_instances) != (after.functions, after.inlined_instances) {
            lines.push(Line::new(format!(
                "The function goes from {} out of line and {} inlined to {} and {}. Coverage is summed over them.",
                counted(before.functions, "instance"),
                before.inlined_instances,
                after.functions,
                after.inlined_instances
            )));
        }
        if self.falls.len() > 1 {
            lines.push(Line::new(format!("Coverage falls {} times, as the table shows.", self.falls.len())));
        }
        let lasting = self.falls.iter().find(|later| later.number() > fall.number() && later.recovered_by.is_none());
        if let Some((limit, lasting)) = fall.recovered_by.zip(lasting) {
            let line = Line::new(format!("It is undone by limit {limit}. The fall that lasts is at "));
            lines.push(line.name(lasting.name()).text(format!(", pass {}.", lasting.number())));
        }
        if fall.recovered_by.is_none() && self.optimised.percent() - fall.after.reading.percent() >= SMALLEST_LOSS {
            lines.push(Line::new("Later passes bring it back only to ").cell(self.optimised.cell()).text("."));
        }
        lines
    }

    fn describe(&self, culprit: &Culprit, limit: RowLimit, document: &mut Document) {
        let fall = &self.falls[culprit.fall];
        let (before, after) = (&fall.before.reading, &fall.after.reading);
        let target = fall.passes.last().map(Pass::readable_target).unwrap_or_default();
        let place = Line::new(format!("Pass {} of {}, on ", fall.number(), self.pass_count)).name(target);
        let mut facts = vec![
            place.text(format!(": {} before it, {} after.", before.in_words(), after.in_words())),
            lines_lost(before, after, limit),
        ];
        facts.extend(self.caveats(fall));
        document.push(Block::Bullets(facts));
        if self.falls.len() > 1 || fall.passes.len() > 1 {
            document.push(self.table());
        }
        match &culprit.change {
            Some(Ok(change)) => describe_change(change, limit, document),
            Some(Err(cause)) => document.push(Line::new("What it changed cannot be shown: ").name(cause.to_string())),
            None => {}
        }
        document.blocks.extend(reproduction(&culprit.commands));
    }

    fn table(&self) -> Table {
        let mut table = Table::new(["number", "pass", "before", "after", "undone by"]);
        let number = |number: u32| Cell::text(number.to_string());
        for fall in &self.falls {
            for pass in &fall.passes {
                let recovery = fall.recovered_by.map_or(Cell::Empty, number);
                let (before, after) = (fall.before.reading.cell(), fall.after.reading.cell());
                table.row([number(pass.number), Cell::name(&pass.name), before, after, recovery]);
            }
        }
        table.without_empty_columns()
    }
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
    let (shown, rest) = RowLimit::Rows(limit.rows().saturating_mul(DIFF_LINES_PER_ROW)).split(&change.lines);
    let more = (!rest.is_empty()).then(|| format!("({}; -n 0 shows all)", counted(rest.len() as u64, "more line")));
    document.push(Block::Preformatted(shown.iter().cloned().chain(more).collect::<Vec<_>>().join("\n")));
}

impl Report for Bisection {
    fn document(&self, limit: RowLimit) -> Document {
        let mut document = Document::default();
        document.push(Block::Headline(self.headline()));
        document.push(self.subject.setting(&self.compiler).text(format!(
            " Coverage is {} with no optional pass, and {} with all.",
            self.unoptimised.in_words(),
            self.optimised.in_words()
        )));
        if let Some(culprit) = &self.culprit {
            self.describe(culprit, limit, &mut document);
        } else if self.verdict() == Verdict::Unskippable {
            document.push(Line::new(
                "What it lacks is missing from the start. The cause is in the front end (in rustc, that includes the \
                 MIR passes) or in a pass that cannot be skipped, such as instruction selection or register allocation.",
            ));
        }
        if self.culprit.is_none() && !self.falls.is_empty() {
            document.push(self.table().titled("Falls on the way"));
            if self.falls.iter().any(|fall| matches!(fall.check, Check::Impossible)) {
                document.push(Line::new(UNCHECKED));
            }
        }
        let advice = match self.effort {
            Effort::Bisect => " A brief fall elsewhere could be missed; --thorough tries every pass on the function.",
            Effort::EveryPass => "",
        };
        document.push(Line::new(format!("Measured in {} compiles.{advice}", grouped(self.compiles))));
        document
    }

    fn records(&self) -> Records<'_> {
        let columns = ["number", "pass", "target", "before_percent", "after_percent", "lines_lost", "undone_by"];
        let row = |fall: &Fall| {
            let (before, after) = (&fall.before.reading, &fall.after.reading);
            vec![
                Cell::Count(fall.number().into()),
                Cell::name(fall.name()),
                Cell::name(fall.target()),
                before.cell(),
                after.cell(),
                Cell::Count(before.lines_lost_in(after).len() as u64),
                fall.recovered_by.map_or(Cell::Empty, |limit| Cell::Count(limit.into())),
            ]
        };
        Records::new(columns, self.falls.iter().map(row))
    }

    fn fields(&self) -> Fields {
        let (fall, culprit) = (self.blamed(), self.culprit.as_ref());
        let pass = fall.filter(|fall| fall.passes.len() == 1).map(|fall| &fall.passes[0]);
        let mut fields = self.subject.fields(pass.map(|pass| &*pass.name), self.verdict().key(), &self.compiler);
        fields.extend([
            ("pass_number", json!(pass.map(|pass| pass.number))),
            ("confirmed", json!(fall.map(|fall| !matches!(fall.check, Check::Impossible)))),
            ("unoptimised_percent", json!(self.unoptimised.cell())),
            ("coverage_percent", json!(self.optimised.cell())),
        ]);
        let sides = fall.map(|fall| [&fall.before.reading, &fall.after.reading]);
        fields.extend(culprit_fields(sides, culprit.map(|culprit| &culprit.commands)));
        let change = culprit.and_then(|culprit| culprit.change.as_ref()?.as_ref().ok());
        fields.extend([("ir_diff", json!(change.map(|change| &change.lines))), ("compiles", json!(self.compiles))]);
        fields
    }
}
