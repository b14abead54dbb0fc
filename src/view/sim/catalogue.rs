//! `salvage --list`: every preset, rule and setting that a [`Policy`] can name.

use crate::report::{Cell, Document, Fields, Line, Records, Report, RowLimit, Table};
use crate::sim::policy::{GROUPS, PRESETS, Policy, SETTINGS};
use crate::sim::salvage::RULES;

pub struct Catalogue;

/// A kind of name, the heading of its detail column, and each name with its detail and description.
type Section = (&'static str, &'static str, Vec<[String; 3]>);

fn sections() -> [Section; 4] {
    let presets_with = |rule| {
        let has_rule = |name: &&str| name.parse::<Policy>().is_ok_and(|policy| policy.rules.set.has(rule));
        PRESETS.iter().map(|preset| preset.name).filter(has_rule).collect::<Vec<_>>().join(" ")
    };
    let row = |name: &str, detail: &str, description: &str| [name, detail, description].map(String::from);
    let groups = GROUPS.iter().map(|(name, rules)| row(name, &rules.join(" "), ""));
    [
        (
            "preset",
            "changes from no rules",
            PRESETS.iter().map(|p| row(p.name, &p.changes.replace(',', " "), p.description)).collect(),
        ),
        (
            "rule",
            "in presets",
            RULES.iter().map(|rule| row(rule.name, &presets_with(rule.name), rule.description)).collect(),
        ),
        ("group", "rules", groups.chain([row("llvm", "", "every rule of llvm-22")]).collect()),
        ("setting", "values", SETTINGS.iter().map(|s| row(s.name, s.values, s.description)).collect()),
    ]
}

impl Report for Catalogue {
    fn document(&self, _: RowLimit) -> Document {
        let mut document = Document::default();
        document
            .push(Line::new("A policy is a preset followed by changes: ").name("llvm-22,-xor,+udiv,max-operands=4"));
        for (kind, detail, rows) in sections() {
            let mut table = Table::new([kind, detail, "description"]);
            rows.into_iter().for_each(|row| table.row(row.map(Cell::Text)));
            document.push(table);
        }
        document
    }

    fn records(&self) -> Records<'_> {
        let rows = sections().into_iter().flat_map(|(kind, _, rows)| {
            rows.into_iter().map(move |row| [Cell::text(kind)].into_iter().chain(row.map(Cell::Text)).collect())
        });
        Records::new(["kind", "name", "detail", "description"], rows)
    }

    fn fields(&self) -> Fields {
        Fields::new()
    }
}
