//! The flags of gcc that bring a variable back.

use serde_json::json;

use super::{culprit_fields, lines_lost, reproduction};
use crate::blame::gcc::{FlagTrial, Remedy, off};
use crate::report::text::counted;
use crate::report::{Block, Cell, Document, Fields, Line, Records, Report, RowLimit, Table};

impl FlagTrial {
    fn verdict(&self) -> &'static str {
        match (self.threshold, self.culprit(), &self.without_any) {
            (None, ..) => "no_drop",
            (_, Some(_), _) => "one_flag",
            (.., Some(all_off)) if self.brings_back(all_off) => "several_flags",
            (.., Some(_)) => "unskippable",
            _ => "undecided",
        }
    }

    fn headline(&self) -> Line {
        match self.culprit() {
            Some(best) => {
                let line = self.subject.named_after(Line::default().name(off(&best.name)).text(" brings back "));
                line.text(": coverage rises from ").cell(self.optimised.cell()).text(" to ").cell(best.reading.cell())
            }
            None if self.threshold.is_none() => self.subject.named_after(Line::new("No pass loses ")),
            None => self.subject.named_after(Line::new("No single flag brings back ")),
        }
    }

    fn row(&self, remedy: &Remedy) -> Vec<Cell> {
        let regained = remedy.reading.lines_lost_in(&self.optimised).len() as u64;
        let brings_back = Cell::Flag(self.brings_back(&remedy.reading));
        vec![Cell::name(&remedy.name), remedy.reading.cell(), Cell::Count(regained), brings_back]
    }
}

impl Report for FlagTrial {
    fn document(&self, limit: RowLimit) -> Document {
        let mut document = Document::default();
        document.push(Block::Headline(self.headline()));
        let coverage = format!(" Coverage is {}.", self.optimised.in_words());
        document.push(self.subject.setting(&self.compiler).text(coverage));
        if let Some(best) = self.culprit() {
            document.push(lines_lost(&best.reading, &self.optimised, limit));
        }
        if let Some(all_off) = &self.without_any {
            let meaning = match self.brings_back(all_off) {
                true => "so several passes can each lose it",
                false => "so the loss is in a pass that has no flag and cannot be skipped; try -Og",
            };
            document.push(Line::new(format!("With every flag off it is {}, {meaning}.", all_off.in_words())));
        }
        if !self.remedies.is_empty() {
            let mut table = Table::new(["flag", "coverage", "lines regained", "brings it back"]);
            let (shown, rest) = limit.split(&self.remedies);
            for remedy in shown {
                table.row([Cell::name(off(&remedy.name))].into_iter().chain(self.row(remedy).split_off(1)));
            }
            if !rest.is_empty() {
                table.row([Cell::text(format!("({} more)", rest.len()))]);
            }
            document.push(table);
        }
        document.blocks.extend(self.commands.iter().flat_map(reproduction));
        if let Some(threshold) = self.threshold {
            let tried = counted(self.flags_tried as u64, "enabled flag");
            let mut line = Line::new(format!("Turned off {tried} in turn; {threshold:.1}% counts as back."));
            if !self.flags_needed.is_empty() {
                let flags: Vec<_> = self.flags_needed.iter().map(|name| off(name)).collect();
                line = line.text(" The compile fails with ").name(flags.join(", ")).text(".");
            }
            document.push(line);
        }
        document
    }

    fn records(&self) -> Records<'_> {
        let columns = ["pass", "coverage_percent", "lines_regained", "brings_back"];
        Records::new(columns, self.remedies.iter().map(|remedy| self.row(remedy)))
    }

    fn fields(&self) -> Fields {
        let best = self.culprit();
        let mut fields = self.subject.fields(best.map(|best| &*best.name), self.verdict(), &self.compiler);
        fields.push(("flag", json!(best.map(|best| off(&best.name)))));
        fields.push(("coverage_percent", json!(self.optimised.cell())));
        fields.extend(culprit_fields(best.map(|best| [&best.reading, &self.optimised]), self.commands.as_ref()));
        fields.push(("compiles", json!(self.compiles)));
        fields
    }
}
