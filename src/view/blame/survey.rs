//! Salvages and kills by pass and by opcode.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::json;

use crate::blame::survey::{Fate, FateCounts, Survey};
use crate::report::text::{counted, grouped};
use crate::report::{Block, Brief, Cell, Document, Fields, Invocation, Line, Records, Report, RowLimit, Table};

type PassAndOpcode = (String, Option<String>);

fn sum<'a>(parts: impl IntoIterator<Item = &'a FateCounts>) -> FateCounts {
    let mut sum = FateCounts::default();
    for part in parts {
        for (total, count) in sum.iter_mut().zip(part) {
            *total += count;
        }
    }
    sum
}

/// The most kills first.
fn rank(counts: &FateCounts) -> impl Ord + use<> {
    Reverse((counts[Fate::Killed as usize], *counts))
}

impl Survey {
    fn grouped_by(&self, label: impl Fn(&PassAndOpcode) -> Option<&str>) -> Vec<(Option<&str>, FateCounts)> {
        let mut groups: BTreeMap<_, FateCounts> = BTreeMap::new();
        for (key, counts) in &self.counts {
            let group = groups.entry(label(key)).or_default();
            *group = sum([&*group, counts]);
        }
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_key(|(_, counts)| rank(counts));
        groups
    }

    fn by_pass(&self) -> Vec<(Option<&str>, FateCounts)> {
        self.grouped_by(|(pass, _)| Some(pass))
    }
}

fn table(heading: &str, groups: &[(Option<&str>, FateCounts)], limit: RowLimit) -> Table {
    let mut table =
        Table::new([heading.to_owned()].into_iter().chain(Fate::ALL.map(|(_, name)| name.replace('_', " "))));
    let mut add = |label, counts: FateCounts| table.row([label].into_iter().chain(counts.map(Cell::Count)));
    let (shown, rest) = limit.split(groups);
    for &(label, counts) in shown {
        add(label.map_or(Cell::text("(none deleted)"), Cell::name), counts);
    }
    if !rest.is_empty() {
        add(Cell::text(format!("({} more)", rest.len())), sum(rest.iter().map(|(_, counts)| counts)));
    }
    add(Cell::text("total"), sum(groups.iter().map(|(_, counts)| counts)));
    table
}

impl Report for Survey {
    fn document(&self, limit: RowLimit) -> Document {
        let total = sum(self.counts.values());
        let (salvaged, killed) = (total[Fate::Salvaged as usize], total[Fate::Killed as usize]);
        let mut document = Document::default();
        let headline = format!("Passes salvage {} and kill {}", counted(salvaged, "debug record"), grouped(killed));
        document.push(Block::Headline(Line::new(headline)));
        document.push(table("pass", &self.by_pass(), limit).titled("By pass"));
        let by_opcode = self.grouped_by(|(_, opcode)| opcode.as_deref());
        document.push(table("opcode", &by_opcode, limit).titled("By the instruction that the record used"));
        document.push(Line::new(
            "Replaced records followed their value to another. Vanished ones were removed, as redundant or with their \
             block, and those born dead never had a value. None of these is a kill.",
        ));
        let method = format!(
            "The attribution is a heuristic: records have no identity, so they are paired by position across {} by the \
             middle end of ",
            counted(self.changes, "change")
        );
        document.push(Line::new(method).name(&self.compiler).text("."));
        if let Some(cause) = &self.first_unreadable {
            let left_out = format!("Incomplete: {} could not be read. The first: ", counted(self.unreadable, "change"));
            document.push(Line::new(left_out).name(cause));
        }
        document
    }

    fn brief(&self, limit: RowLimit, invocation: &Invocation) -> Brief {
        // `--top` takes the same compile command, in place of `--survey`.
        let step = invocation.replacing("To see which variables that costs the most", "--survey", &["--top", "5"]);
        Brief { is_whole: !limit.is_fitted(), ..Brief::new(self.document(limit), [step]) }
    }

    fn records(&self) -> Records<'_> {
        let mut rows = Vec::from_iter(&self.counts);
        rows.sort_by_key(|(_, counts)| rank(counts));
        let cells = |((pass, opcode), counts): (&PassAndOpcode, &FateCounts)| {
            let labels = [Cell::name(pass), opcode.as_ref().map_or(Cell::Empty, Cell::name)];
            labels.into_iter().chain(counts.map(Cell::Count)).collect()
        };
        Records::new([&["pass", "opcode"][..], &Fate::ALL.map(|(_, name)| name)].concat(), rows.into_iter().map(cells))
    }

    fn csv_records(&self) -> Records<'_> {
        match self.unreadable {
            0 => self.records(),
            count => self.records().with_constant("incomplete", Cell::text(counted(count, "unreadable change"))),
        }
    }

    fn fields(&self) -> Fields {
        let total = sum(self.counts.values());
        let worst = self.by_pass().into_iter().find(|(_, counts)| counts[Fate::Killed as usize] > 0);
        let mut fields = vec![
            ("pass", json!(worst.and_then(|(pass, _)| pass))),
            ("compiler", json!(self.compiler)),
            ("attribution", json!("heuristic")),
            ("changes", json!(self.changes)),
            ("unreadable_changes", json!(self.unreadable)),
        ];
        fields.extend(Fate::ALL.map(|(fate, name)| (name, json!(total[fate as usize]))));
        fields
    }
}
