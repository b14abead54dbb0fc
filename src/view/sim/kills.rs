//! Shows the *kills* that remain at the end of the optimiser, with the coverage that each cause costs. A kill is a
//! debug record that has lost its value.

use serde_json::{Value, json};

use crate::report::{Cell, Document, Line, RowLimit, Table};
use crate::sim::salvage::Miss;
use crate::sim::{KillCause, KillCost, KillReason};

fn key(reason: KillReason) -> &'static str {
    match reason {
        KillReason::Lacks(_) => Miss::NoRule.key(),
        KillReason::Missed(miss) => miss.key(),
        KillReason::NotSalvaged => "not_salvaged",
        KillReason::Unseen => "unseen",
    }
}

fn explained(reason: KillReason) -> String {
    match reason {
        KillReason::Lacks(rule) => format!("no rule; try +{rule}"),
        KillReason::NotSalvaged => "a pass did not salvage".into(),
        KillReason::Unseen => "not seen alive between stages".into(),
        KillReason::Missed(miss) => miss.key().replace('_', " "),
    }
}

pub fn json(kills: &[(KillCause, KillCost)]) -> Value {
    let row = |(KillCause { opcode, reason }, cost): &(KillCause, KillCost)| {
        let rule = if let KillReason::Lacks(rule) = reason { Some(rule) } else { None };
        json!({
            "opcode": opcode, "reason": key(*reason), "rule": rule,
            "variables": cost.variables, "bytes": cost.bytes, "lines": cost.lines,
        })
    };
    kills.iter().map(row).collect()
}

pub fn describe(kills: &[(KillCause, KillCost)], policy: String, limit: RowLimit, document: &mut Document) {
    if kills.is_empty() {
        return document.push(Line::new("No kill in the optimiser costs a byte under ").name(policy).text("."));
    }
    let mut table = Table::new(["opcode", "why", "variables", "bytes", "lines"]).titled("Kills that remain");
    let mut add = |labels: [Cell; 2], rows: &[(KillCause, KillCost)]| {
        let sum = |figure: fn(&KillCost) -> u64| Cell::Count(rows.iter().map(|(_, cost)| figure(cost)).sum());
        table.row(labels.into_iter().chain([sum(|it| it.variables), sum(|it| it.bytes), sum(|it| it.lines)]));
    };
    let (shown, rest) = limit.split(kills);
    for row in shown {
        add([Cell::name(&row.0.opcode), Cell::text(explained(row.0.reason))], std::slice::from_ref(row));
    }
    if !rest.is_empty() {
        add([Cell::text(format!("({} more)", rest.len())), Cell::Empty], rest);
    }
    document.push(table);
    document.push(
        Line::new("These are under ").name(policy).text(
            ". A row is the most that a rule could win, since it also needs the instruction's operands to survive.",
        ),
    );
}
