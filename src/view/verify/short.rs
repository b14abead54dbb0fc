//! The short form of the report of `verify`.

use super::{VerifyReport, baseline, causes, runs};
use crate::report::text::{counted, grouped};
use crate::report::{Block, Brief, Cell, Document, Invocation, Line, NextStep, RowLimit};
use crate::verify::{Finding, Verdict};
use crate::view::{gates, next_steps};

const WORST_SHOWN: usize = 5;

impl VerifyReport<'_> {
    /// The figures without libraries. None unless the run has shown values from a library that is compiled into the
    /// program, such as the C++ or Rust standard library.
    fn own_code_line(&self) -> Option<Line> {
        let (result, build) = (self.result, &self.result.build);
        if !result.is_judged() || !build.has_inlined_library() {
            return None;
        }
        let is_from_library = build.library_functions();
        let (mut values, mut judged, mut wrong, mut stale) = (0, 0, 0, 0);
        for (_, tally) in result.by_variable.iter().filter(|(id, _)| !is_from_library[id.function.index()]) {
            values += tally.values();
            judged += tally.values() - tally.not_judged;
            wrong += tally.wrong;
            stale += tally.stale;
        }
        if values == result.totals().values() {
            return None;
        }
        let figures = match judged {
            0 => "not judged".to_owned(),
            _ => format!("{} wrong and {} stale among {} judged", grouped(wrong), grouped(stale), grouped(judged)),
        };
        Some(Line::new(format!("Your own code, without libraries: {figures}")))
    }

    /// The findings that fail the run come first. Among those, the project's own code comes before libraries.
    fn ranked_findings(&self) -> Vec<&Finding> {
        let mut findings = self.findings.clone();
        findings.sort_by_cached_key(|it| {
            let is_from_library = self.result.build.function(it.variable.function).is_from_library();
            (it.is_known || it.accepted.is_some(), it.verdict != Verdict::Wrong, is_from_library)
        });
        findings
    }

    fn what_is_unchecked(&self) -> Vec<Line> {
        let result = self.result;
        let reach = Line::new("The run reached ").cell(Cell::Percent(result.reach.lines));
        let mut lines = vec![reach.text(" of the lines. The rest is unchecked")];
        if let Some((&reason, _)) = result.not_judged_counts.iter().max_by_key(|&(_, count)| count) {
            let values = counted(result.totals().not_judged, "value");
            lines.push(Line::new(format!("{values} not judged. The commonest reason: {}", runs::words(reason).1)));
        }
        // The first note names the modules that were watched.
        lines.extend(runs::module_notes(result).into_iter().skip(1));
        lines.extend(runs::unchecked_parts(result));
        lines
    }

    pub(super) fn short_form(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        let mut document = Document { blocks: self.warnings().into_iter().map(Block::Headline).collect() };
        document.push(Block::Headline(self.headline()));
        let lines = self.own_code_line().into_iter().chain(self.gates.iter().map(gates::sentence));
        document.push_bullets(lines.chain(baseline::lines(self.result, limit)).chain(self.accepted()).collect());
        if self.presentation.by_cause {
            document.blocks.extend(causes::table(self.result).map(Block::Table));
        }
        document.blocks.extend(self.groups.table(limit).map(Block::Table));

        let findings = self.ranked_findings();
        let mut steps = Vec::new();
        if let Some(worst) = findings.first() {
            let table = self.findings_table(&findings, limit.or(WORST_SHOWN));
            document.push(table.without_columns(&["Address", "Location"]));
            document.push(Line::new(
                "Shown is what a debugger prints, and Holds is what the unoptimised build has at that line. A stale \
                 value is one that the variable holds only at other lines.",
            ));
            steps.push(NextStep { purpose: "To see the first in gdb", command: worst.command.clone() });
        }
        if findings.iter().any(|finding| finding.verdict == Verdict::Wrong) {
            steps.extend(invocation.again_saving("To save the result for --baseline or `blame --from`", "verify.json"));
        }
        steps.extend(next_steps::page(invocation));
        document.push_bullets([runs::misleading_stop_notes(self.result), self.what_is_unchecked()].concat());
        let has_requested_table = self.presentation.by_cause || !self.presentation.by.is_empty();
        Brief { has_requested_table, ..Brief::new(document, steps) }
    }
}
