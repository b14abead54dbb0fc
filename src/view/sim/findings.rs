//! Shows the results of `--check` for `salvage` and `simulate`: which debug records give a wrong value, and which could
//! not be checked.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use crate::ir::Ambiguity;
use crate::report::text::{counted, grouped};
use crate::report::{Block, Cell, Document, Line, RowLimit, Table};
use crate::sim::findings::{CheckedVariable, Findings, UncheckedReason};

#[derive(Serialize)]
struct About<'f, T> {
    #[serde(flatten)]
    subject: &'f CheckedVariable,
    #[serde(flatten)]
    rest: T,
}

fn explained(reason: UncheckedReason) -> &'static str {
    match reason {
        UncheckedReason::Ambiguous(Ambiguity::ComparedWidth) => {
            "a compared value may have been swapped for a wider one"
        }
        UncheckedReason::Ambiguous(Ambiguity::GuessedExtension) => {
            "the extension may be LLVM's guess from the variable's type"
        }
        UncheckedReason::Ambiguous(Ambiguity::Signedness) => "a comparison has lost its signedness",
        UncheckedReason::Ambiguous(Ambiguity::Widths) => "an operand has another width than the program gave it",
        UncheckedReason::UnknownOperation => "the expression stands for no instructions",
        UncheckedReason::Overflow => "right only if no step overflowed",
        UncheckedReason::Memory => "right only if the memory is not written",
        UncheckedReason::SalvagedAgain => "LLVM salvaged it over instructions that were not seen",
        UncheckedReason::TooComplex => "the instructions behind it cannot be run",
        UncheckedReason::NotReached => "no run gave a value to compare",
    }
}

impl Findings {
    pub(super) fn json(&self) -> Value {
        let wrong = self.wrong.iter().map(|(subject, rest)| About { subject, rest });
        let unchecked =
            self.unchecked.iter().map(|(subject, why)| About { subject, rest: json!({"reason": why.key()}) });
        json!({
            "checked": self.checked,
            "unchecked": self.unchecked.len(),
            "wrong": self.wrong.len(),
            "unreadable": self.unreadable,
            "counterexamples": wrong.collect::<Vec<_>>(),
            "unchecked_records": unchecked.collect::<Vec<_>>(),
        })
    }

    pub(super) fn describe(&self, title: Line, limit: RowLimit, document: &mut Document) {
        let mut summary =
            format!(": {} checked, {} wrong", counted(self.checked, "record"), grouped(self.wrong.len() as u64));
        if !self.unchecked.is_empty() {
            summary += &format!(", {} that could not be checked", grouped(self.unchecked.len() as u64));
        }
        if self.unreadable > 0 {
            summary += &format!(", {} that a debugger cannot evaluate", grouped(self.unreadable));
        }
        document.push(title.text(summary + "."));
        let (shown, rest) = limit.split(&self.wrong);
        let mut paragraphs: Vec<_> = shown
            .iter()
            .map(|(CheckedVariable { input, demangled, variable, line, .. }, wrong)| {
                let when = if wrong.when.is_empty() { String::new() } else { format!(" when {}", wrong.when) };
                format!(
                    "{input}: {variable} in {demangled} (line {line}) is {} but shows as {}{when}\n    {}",
                    wrong.expected, wrong.shown, wrong.location
                )
            })
            .collect();
        if !rest.is_empty() {
            paragraphs.push(format!("and {} more (-n 0 shows all)", grouped(rest.len() as u64)));
        }
        if !paragraphs.is_empty() {
            document.push(Block::Preformatted(paragraphs.join("\n")));
        }
        if !self.unchecked.is_empty() && !limit.is_fitted() {
            document.push(self.reasons_table());
        }
    }

    fn reasons_table(&self) -> Table {
        let mut reasons: BTreeMap<UncheckedReason, (u64, &CheckedVariable)> = BTreeMap::new();
        for (subject, why) in &self.unchecked {
            let (count, _first) = reasons.entry(*why).or_insert((0, subject));
            *count += 1;
        }
        let mut reasons: Vec<_> = reasons.into_iter().collect();
        reasons.sort_by_key(|&(_, (count, _))| std::cmp::Reverse(count));
        let mut table = Table::new(["unchecked", "why", "such as"]);
        for (why, (count, first)) in reasons {
            let example = Cell::name(format!("{} in {}", first.variable, first.demangled));
            table.row([Cell::Count(count), Cell::text(explained(why)), example]);
        }
        table
    }
}
