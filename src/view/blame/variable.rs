//! The report on one variable.

use serde_json::json;

use super::reproducer::Saved;
use super::{bisection, flags};
use crate::blame::{Blame, Effort, Investigation, Verdict};
use crate::error::Result;
use crate::report::text::grouped;
use crate::report::{Brief, Document, Fields, Invocation, Line, Records, Report, RowLimit};

pub struct VariableReport {
    pub blame: Blame,
    pub compiles: u64,
    /// `None` if none was asked for.
    pub reproducer: Option<Result<Saved>>,
}

impl Report for VariableReport {
    fn document(&self, limit: RowLimit) -> Document {
        let blame = &self.blame;
        let (mut document, advice) = match &blame.investigation {
            Investigation::Passes(found) => (
                bisection::document(blame, found, limit),
                " A brief fall elsewhere could be missed; --thorough tries every pass on the function.",
            ),
            Investigation::Flags(trial) => (
                flags::document(blame, trial, limit),
                " Flags were turned off in groups, which can hide one that helps; --thorough tries each alone.",
            ),
        };
        document.blocks.extend(self.reproducer.iter().map(|it| Saved::in_words(it).into()));
        let advice = if blame.question.effort == Effort::Bisect { advice } else { "" };
        document.push(Line::new(format!("Measured in {} compiles.{advice}", grouped(self.compiles))));
        document
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        let mut steps = Vec::new();
        let has_pass = matches!(self.blame.verdict(), Verdict::OneDrop | Verdict::SeveralDrops);
        if has_pass && self.reproducer.is_none() {
            steps.push(invocation.again("To make a reproducer for a bug report", &["--reduce", "bug"]));
        } else if self.blame.question.effort == Effort::Bisect {
            steps.push(invocation.again("To search more closely", &["--thorough"]));
        }
        Brief { is_whole: !limit.is_fitted(), ..Brief::new(self.document(limit), steps) }
    }

    fn records(&self) -> Records<'_> {
        match &self.blame.investigation {
            Investigation::Passes(found) => bisection::records(found),
            Investigation::Flags(trial) => flags::records(trial),
        }
    }

    fn fields(&self) -> Fields {
        let mut fields = self.blame.fields();
        fields.extend(self.reproducer.iter().map(|it| ("reproducer", Saved::json(it))));
        fields.push(("compiles", json!(self.compiles)));
        fields
    }
}
