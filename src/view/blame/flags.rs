//! The flags of gcc that bring a variable back.

use super::wording::{lines_lost, reproduction};
use crate::blame::flag_search::{HelpfulFlag, off};
use crate::blame::gcc::FlagTrial;
use crate::blame::{Blame, Measurement};
use crate::report::text::counted;
use crate::report::{Block, Cell, Document, Line, Records, RowLimit, Table};

fn headline(blame: &Blame, trial: &FlagTrial) -> Line {
    match trial.culprit() {
        Some(best) => {
            let line = blame.named_after(Line::default().name(off(&best.name)).text(" brings back "));
            line.text(": coverage goes from ").cell(trial.optimised.cell()).text(" to ").cell(best.measurement.cell())
        }
        None if trial.threshold.is_none() => blame.named_after(Line::new("No pass loses ")),
        None => blame.named_after(Line::new("No single flag brings back ")),
    }
}

fn row(trial: &FlagTrial, flag: &HelpfulFlag<Measurement>) -> Vec<Cell> {
    let regained = flag.measurement.lines_lost_in(&trial.optimised).len() as u64;
    let brings_back = Cell::Flag(trial.brings_back(&flag.measurement));
    vec![Cell::name(&flag.name), flag.measurement.cell(), Cell::Count(regained), brings_back]
}

pub fn document(blame: &Blame, trial: &FlagTrial, limit: RowLimit) -> Document {
    let mut document = Document::default();
    document.push(Block::Headline(headline(blame, trial)));
    let coverage = format!(" Coverage is {}.", trial.optimised.in_words());
    document.push(blame.setting().text(coverage));
    if let Some(best) = trial.culprit() {
        document.push(lines_lost(&best.measurement, &trial.optimised, limit));
    }
    document.blocks.extend(blame.namesake_warning().map(Block::from));
    if let Some(all_off) = &trial.without_any {
        let meaning = if trial.brings_back(all_off) {
            "so several passes can each lose it"
        } else {
            "so the loss is in a pass that has no flag and cannot be skipped; try -Og"
        };
        document.push(Line::new(format!("With every flag off it is {}, {meaning}.", all_off.in_words())));
    }
    if !trial.helpful_flags.is_empty() {
        let mut table = Table::new(["flag", "coverage", "lines regained", "brings it back"]);
        let (shown, rest) = limit.split(&trial.helpful_flags);
        for flag in shown {
            // The table spells the flag as the user would type it.
            let mut cells = row(trial, flag);
            cells[0] = Cell::name(off(&flag.name));
            table.row(cells);
        }
        if !rest.is_empty() {
            table.row([Cell::text(format!("({} more)", rest.len()))]);
        }
        document.push(table);
    }
    if !limit.is_tight() {
        document.blocks.extend(trial.commands.iter().flat_map(reproduction));
    }
    if let Some(threshold) = trial.threshold {
        let tried = counted(trial.flags_tried as u64, "enabled flag");
        let mut line = Line::new(match blame.question.at {
            Some(_) => format!("Searched {tried}."),
            None => format!("Searched {tried}. A flag brings the variable back if coverage reaches {threshold:.1}%."),
        });
        if !trial.flags_needed.is_empty() {
            let flags: Vec<_> = trial.flags_needed.iter().map(|name| off(name)).collect();
            line = line.text(" The compile fails with ").name(flags.join(", ")).text(".");
        }
        document.push(line);
    }
    document
}

pub fn records(trial: &FlagTrial) -> Records<'_> {
    let columns = ["pass", "coverage_percent", "lines_regained", "brings_back"];
    Records::new(columns, trial.helpful_flags.iter().map(|flag| row(trial, flag)))
}
