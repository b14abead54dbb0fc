//! A checker's findings, as both commands show them.

use serde_json::{Value, json};

use crate::report::text::{counted, grouped};
use crate::report::{Block, Document, Line, RowLimit};
use crate::sim::check::Findings;

impl Findings {
    pub(super) fn json(&self) -> Value {
        json!({
            "checked": self.checked,
            "unchecked": self.unchecked,
            "wrong": self.wrong.len(),
            "unreadable": self.unreadable,
            "counterexamples": self.wrong,
        })
    }

    pub(super) fn describe(&self, title: Line, limit: RowLimit, document: &mut Document) {
        let mut summary =
            format!(": {} checked, {} wrong", counted(self.checked, "record"), grouped(self.wrong.len() as u64));
        if self.unchecked > 0 {
            summary += &format!(", {} that could not be checked", grouped(self.unchecked));
        }
        if self.unreadable > 0 {
            summary += &format!(", {} that a debugger cannot evaluate", grouped(self.unreadable));
        }
        document.push(title.text(summary + "."));
        let (shown, rest) = limit.split(&self.wrong);
        let mut paragraphs: Vec<_> = shown
            .iter()
            .map(|wrong| {
                let when = if wrong.when.is_empty() { String::new() } else { format!(" when {}", wrong.when) };
                format!(
                    "{}: {} in {} (line {}) is {} but shows as {}{when}\n    {}",
                    wrong.input,
                    wrong.variable,
                    wrong.demangled,
                    wrong.line,
                    wrong.expected,
                    wrong.shown,
                    wrong.location
                )
            })
            .collect();
        if !rest.is_empty() {
            paragraphs.push(format!("and {} more (-n 0 shows all)", grouped(rest.len() as u64)));
        }
        if !paragraphs.is_empty() {
            document.push(Block::Preformatted(paragraphs.join("\n")));
        }
    }
}
