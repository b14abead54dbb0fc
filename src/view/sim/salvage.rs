//! The report of `dbgstats salvage`: for each opcode, how many debug records were salvaged, and how many were *missed*
//! because they could not be.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::caveats;
use crate::report::text::{counted, grouped};
use crate::report::{
    Block, Brief, Cell, Document, Fields, Invocation, Line, NextStep, Records, Report, RowLimit, Table,
};
use crate::sim::SalvagedFile;
use crate::sim::findings::Findings;
use crate::sim::policy::Policy;
use crate::sim::salvage::{Miss, Outcomes, Rules, SalvageCounts, SalvageStage};

pub struct SalvageReport {
    policy: Policy,
    tally: SalvageCounts,
    findings: Option<Findings>,
}

impl SalvageReport {
    pub fn new(policy: Policy, files: Vec<SalvagedFile>, checked: bool) -> Self {
        let (mut tally, mut findings) = (SalvageCounts::default(), Findings::default());
        for file in files {
            tally.add(file.tally);
            findings.add(file.findings);
        }
        Self { policy, tally, findings: checked.then_some(findings) }
    }

    /// A caveat, if the policy has something that LLVM lacks and the IR was already optimised without it.
    pub fn caveat(&self) -> Option<String> {
        let is_optimised = self.tally.promoted_allocas == 0;
        if !is_optimised {
            return None;
        }
        let before = Rules { set: Rules::llvm().set, max_operands: None, max_elements: None, ..self.policy.rules };
        caveats::without_pipeline(before, self.policy.rules, false)
    }

    pub fn found_wrong_values(&self) -> bool {
        self.findings.as_ref().is_some_and(|findings| !findings.wrong.is_empty())
    }
}

impl SalvageStage {
    fn title(self) -> &'static str {
        match self {
            Self::Input => "Already salvaged in the input",
            Self::Pipeline => "Saved in the optimiser",
            Self::Coroutine => "Followed to a coroutine frame",
            Self::Deletion => "Deleted instructions",
            Self::Selection => "Instruction selection",
        }
    }
}

impl SalvageCounts {
    /// By stage, the busiest opcode first.
    fn rows(&self) -> Vec<(SalvageStage, &str, &Outcomes)> {
        let mut rows: Vec<_> =
            self.outcomes.iter().map(|((stage, opcode), outcomes)| (*stage, opcode.as_str(), outcomes)).collect();
        rows.sort_by_key(|&(stage, _, outcomes)| (stage, Reverse(outcomes.salvaged + outcomes.missed())));
        rows
    }

    fn table(&self) -> Records<'_> {
        let columns = [&["stage", "opcode", "salvaged", "missed"][..], &Miss::ALL.map(Miss::key)].concat();
        let rows = self.rows().into_iter().map(|(stage, opcode, outcomes)| {
            let counts = [outcomes.salvaged, outcomes.missed()].into_iter().chain(outcomes.misses);
            [Cell::text(stage.key()), Cell::name(opcode)].into_iter().chain(counts.map(Cell::Count)).collect()
        });
        Records::new(columns, rows)
    }

    pub(super) fn json_rows(&self) -> Value {
        self.table().json()
    }

    pub(super) fn fields(&self) -> Vec<(&'static str, Value)> {
        let (own, inherited) =
            (self.total(|stage| stage != SalvageStage::Input), self.total(|stage| stage == SalvageStage::Input));
        vec![
            ("salvaged", json!(own.salvaged)),
            ("missed", json!(own.missed())),
            ("input", json!({"kept": inherited.salvaged, "killed": inherited.missed()})),
            ("records", json!({"total": self.records, "alive": self.alive})),
            ("expressions", json!({"count": self.expressions, "elements": self.elements, "longest": self.longest})),
            ("deleted_instructions", json!(self.deleted_instructions)),
            ("promoted_allocas", json!(self.promoted_allocas)),
        ]
    }
}

fn stage_table(rows: &[(SalvageStage, &str, &Outcomes)], total: &Outcomes, limit: RowLimit) -> Table {
    let stage = rows[0].0;
    let header = if stage == SalvageStage::Input {
        ["rule", "kept", "killed", "why"]
    } else {
        ["opcode", "salvaged", "missed", "why"]
    };
    let mut table = Table::new(header).titled(stage.title());
    let mut add = |label, outcomes: &Outcomes| {
        let misses = Miss::ALL.iter().zip(outcomes.misses).filter(|&(_, count)| count > 0);
        let reasons: Vec<_> =
            misses.map(|(miss, count)| format!("{} {}", grouped(count), miss.key().replace('_', " "))).collect();
        table.row([
            label,
            Cell::Count(outcomes.salvaged),
            Cell::Count(outcomes.missed()),
            Cell::text(reasons.join(", ")),
        ]);
    };
    let (shown, rest) = limit.split(rows);
    shown.iter().for_each(|&(_, opcode, outcomes)| add(Cell::name(opcode), outcomes));
    if !rest.is_empty() {
        let mut remainder = Outcomes::default();
        for (.., outcomes) in rest {
            remainder.add(outcomes);
        }
        add(Cell::text(format!("({} more)", rest.len())), &remainder);
    }
    add(Cell::text("total"), total);
    table
}

impl SalvageReport {
    fn opening(&self) -> Document {
        let (tally, mut document) = (&self.tally, Document::default());
        let alive = format!(" leaves {} of {} alive.", grouped(tally.alive), counted(tally.records, "debug record"));
        document.push(Block::Headline(Line::default().name(self.policy.to_string()).text(alive)));
        let mut summary = format!("Deleted {}", counted(tally.deleted_instructions, "dead instruction"));
        if tally.promoted_allocas > 0 {
            summary += &format!(", after promoting {}", counted(tally.promoted_allocas, "alloca"));
        }
        if tally.expressions > 0 {
            let (count, elements) = (counted(tally.expressions, "expression"), counted(tally.elements, "element"));
            summary +=
                &format!(". Live records have {count} with {elements} in all; the longest has {}", tally.longest);
        }
        document.push(Line::new(summary + "."));
        document.blocks.extend(self.caveat().map(|caveat| Line::new(caveat).into()));
        document
    }

    fn add_stages(&self, limit: RowLimit, document: &mut Document) {
        for rows in self.tally.rows().chunk_by(|(a, ..), (b, ..)| a == b) {
            document.push(stage_table(rows, &self.tally.total(|stage| stage == rows[0].0), limit));
        }
    }

    fn add_check(&self, limit: RowLimit, document: &mut Document) {
        if let Some(findings) = &self.findings {
            findings.describe(Line::new("Check"), limit, document);
        }
    }
}

impl Report for SalvageReport {
    fn document(&self, limit: RowLimit) -> Document {
        let mut document = self.opening();
        self.add_stages(limit, &mut document);
        self.add_check(limit, &mut document);
        document
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        let mut document = self.opening();
        self.add_check(limit, &mut document);
        self.add_stages(limit, &mut document);
        let step = match self.findings {
            None => invocation.again("To find the salvaged values that a debugger shows wrongly", &["--check"]),
            Some(_) => NextStep::dbgstats("To see which other rules --policy can name", ["salvage", "--list"]),
        };
        Brief { is_whole: !limit.is_fitted(), ..Brief::new(document, [step]) }
    }

    fn records(&self) -> Records<'_> {
        self.tally.table()
    }

    fn fields(&self) -> Fields {
        let mut fields = vec![("policy", json!(self.policy.to_string()))];
        fields.extend(self.tally.fields());
        fields.push(("caveats", json!(Vec::from_iter(self.caveat()))));
        fields.extend(self.findings.as_ref().map(|findings| ("check", findings.json())));
        fields
    }
}
