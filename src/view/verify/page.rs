//! The page of `dbgstats verify`. Its table of findings has room for a count and a command in each row.

use super::{VerifyReport, held_values, location_with_cause};
use crate::model::groups::By;
use crate::report::text::counted;
use crate::report::{Block, Cell, RowLimit, Table};
use crate::verify::{Finding, Tally};
use crate::view::{explorer, subjects};

impl VerifyReport<'_> {
    /// Its counts add up to those of the headline.
    pub(super) fn findings_on_page(&self, limit: RowLimit) -> Block {
        let header = ["Variable", "Function", "Line", "Wrong", "Stale", "Shown", "Holds", "Location", "", ""];
        let mut table = Table::new(header);
        let sum = |caption: String, findings: &[&Finding]| {
            let mut tally = Tally::default();
            for finding in findings {
                tally += &self.result.by_variable[&finding.variable];
            }
            vec![Cell::Text(caption), Cell::Empty, Cell::Empty, Cell::Count(tally.wrong), Cell::Count(tally.stale)]
        };
        let (shown, rest) = limit.split(&self.findings);
        for finding in shown {
            table.row(self.row_on_page(finding));
        }
        if !rest.is_empty() {
            let cells = sum(format!("({})", counted(rest.len() as u64, "other")), rest);
            table.remainder(cells, rest, |finding| self.row_on_page(finding));
        }
        table.row(sum("Total".into(), &self.findings));
        table.into()
    }

    fn row_on_page(&self, finding: &Finding) -> Vec<Cell> {
        let (root, tally) = (&self.result.root, self.result.by_variable[&finding.variable]);
        let mut notes = Vec::new();
        if finding.is_outer {
            notes.push("in a caller");
        }
        if finding.accepted.is_some() {
            notes.push("accepted");
        }
        if finding.is_known {
            notes.push("known");
        }
        vec![
            Cell::name(self.name_of(finding)).leading_to(explorer::target_of_finding(self.result, finding)),
            subjects::label(&self.subject(finding), By::Function, root),
            self.presentation.links.place(root, &finding.file, finding.line),
            Cell::Count(tally.wrong),
            Cell::Count(tally.stale),
            Cell::name(&finding.shown),
            Cell::name(held_values(&finding.expected, finding.has_more_expected, " and others")),
            Cell::name(location_with_cause(finding)),
            Cell::text(notes.join(", ")),
            Cell::Command(finding.command.clone()),
        ]
    }
}
