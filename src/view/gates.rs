//! The outcome of gates, in words and in JSON.

use serde_json::{Value, json};

use crate::gates::{Caveat, Gate, GateResult, Reading};
use crate::report::text::{counted, grouped};
use crate::report::{Block, Cell, Failure, Line, RowLimit, Target};

/// The value with the fewest digits that still show on which side of the limit it lies.
fn rounded_beside(value: f64, limit: f64) -> String {
    let is_on_same_side =
        |text: &String| text.parse::<f64>().is_ok_and(|shown| shown.partial_cmp(&limit) == value.partial_cmp(&limit));
    (1..12).map(|digits| format!("{value:.digits$}")).find(is_on_same_side).unwrap_or_else(|| value.to_string())
}

/// The value with the fewest digits that show whether it is zero.
fn rounded(value: f64) -> String {
    rounded_beside(value, 0.0)
}

/// What the gate found, and by how much that misses the limit. The second is empty if it cannot miss.
fn state_and_miss(result: &GateResult, value: f64) -> (String, String) {
    let shown = rounded_beside(value, result.limit);
    // A small value that is not zero must not be shown as 0.0, so this has as many digits as either purpose needs.
    let shown_above_zero = std::cmp::max_by_key(shown.clone(), rounded(value), String::len);
    let excess = rounded((value - result.limit).abs());
    match result.gate {
        Gate::MinCoverage => (format!("coverage is {shown}%"), format!("{excess} points short")),
        Gate::MaxDrop if value <= 0.0 => ("coverage did not drop".into(), String::new()),
        Gate::MaxDrop => (format!("coverage dropped {shown_above_zero} points"), format!("{excess} too many")),
        Gate::MaxLost => (
            format!("{} lost", counted(value as u64, "variable")),
            format!("{} too many", grouped((value - result.limit) as u64)),
        ),
        Gate::MaxSizeGrowth if value <= 0.0 => ("debug info did not grow".into(), String::new()),
        Gate::MaxSizeGrowth => (format!("debug info grew {shown}%"), format!("{excess} points too much")),
        Gate::MaxUndescribed => {
            let newly = if matches!(result.caveat, Some(Caveat::AlreadyUndescribed)) { " newly" } else { "" };
            let share = if value > 0.0 { format!("{shown_above_zero}% of the") } else { "no".into() };
            (format!("{share} code{newly} lacks variable information"), format!("{excess} points too much"))
        }
        Gate::MaxWrong => (format!("{shown}% of the values are wrong"), String::new()),
    }
}

pub fn sentence(result: &GateResult) -> Line {
    let verdict = if result.passed() { "Passed" } else { "FAILED" };
    let mut line = Line::new(format!("{verdict} {} {}", result.gate.name(), result.limit));
    if let Some(scope) = &result.scope {
        line = line.text(" for ").name(scope);
    }
    let value = match &result.reading {
        Reading::Value(value) => *value,
        Reading::Unknown(why) | Reading::NothingToJudge(why) => return line.text(format!(": {why}")),
    };
    let (state, miss) = state_and_miss(result, value);
    let state = match result.caveat {
        Some(Caveat::FunctionNames) => state + " without __func__ and its like",
        Some(Caveat::Unplaced(bytes)) => {
            format!("{state} ({} built without -g have no known folder, and are unchecked)", counted(bytes, "byte"))
        }
        Some(Caveat::AlreadyUndescribed) | None => state,
    };
    if result.passed() || miss.is_empty() {
        return line.text(format!(": {state}"));
    }
    line = line.text(format!(": {state}, {miss}"));
    let lead = if result.gate == Gate::MinCoverage { "; what is uncovered is mostly in " } else { "; mostly in " };
    for (index, (name, amount)) in result.causes.iter().enumerate() {
        let amount = match result.gate {
            Gate::MaxLost => grouped(*amount as u64),
            Gate::MaxSizeGrowth | Gate::MaxUndescribed | Gate::MaxWrong => format!("{}%", rounded(*amount)),
            Gate::MinCoverage | Gate::MaxDrop => format!("{} points", rounded(*amount)),
        };
        line = line
            .text(if index == 0 { lead } else { ", " })
            .cell(Cell::name(name).leading_to(Target::path(name)))
            .text(format!(" ({amount})"));
    }
    line
}

/// Such as `max-drop 0.5, max-lost 0`. A gate that has several results is named once.
fn named<'r>(results: impl Iterator<Item = &'r GateResult>) -> String {
    const MAX_NAMED: usize = 5;
    let mut names: Vec<String> = Vec::new();
    for name in results.map(|result| format!("{} {}", result.gate.name(), result.limit)) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    let more = names.split_off(names.len().min(MAX_NAMED));
    let names = names.join(", ");
    if more.is_empty() { names } else { format!("{names} and {} more", more.len()) }
}

/// The headline that comes before all else if a gate failed.
pub fn failure(results: &[GateResult]) -> Option<Block> {
    on_page(results).map(|failure| Block::Headline(failure.headline))
}

/// None if no gate failed.
pub fn on_page(results: &[GateResult]) -> Option<Failure> {
    let reasons = results.iter().filter(|result| !result.passed()).map(sentence).collect();
    let names = named(results.iter().filter(|result| !result.passed()));
    if names.is_empty() { None } else { Some(Failure { headline: Line::new(format!("FAILED {names}")), reasons }) }
}

/// One line, if there are gates and all passed.
pub fn all_passed(results: &[GateResult]) -> Option<Line> {
    let is_all_well = !results.is_empty() && results.iter().all(GateResult::passed);
    if is_all_well { Some(Line::new(format!("Passed {}", named(results.iter())))) } else { None }
}

/// Every gate that failed, and then those that passed, in one line if they are many.
pub fn outcomes(results: &[GateResult], limit: RowLimit) -> Vec<Line> {
    const MAX_PASSED: usize = 5;
    let (passed, failed): (Vec<_>, Vec<_>) = results.iter().partition(|result| result.passed());
    // A gate that had nothing to judge, or left something unchecked, has to say so.
    let is_plain =
        |it: &&GateResult| matches!(it.reading, Reading::Value(_)) && !matches!(it.caveat, Some(Caveat::Unplaced(_)));
    let (plain, qualified): (Vec<_>, Vec<_>) = passed.iter().copied().partition(is_plain);
    if plain.len() <= limit.or(MAX_PASSED).rows() {
        return failed.into_iter().chain(passed).map(sentence).collect();
    }
    // In a trend, a gate can pass for one step and fail for another.
    let fails_too = plain.iter().any(|passed| failed.iter().any(|failed| failed.gate == passed.gate));
    let lead = if fails_too { "Elsewhere, passed" } else { "Passed" };
    let summary = Line::new(format!("{lead} {}", named(plain.into_iter())));
    failed.into_iter().chain(qualified).map(sentence).chain([summary]).collect()
}

pub fn block(results: &[GateResult]) -> Option<Block> {
    if results.is_empty() { None } else { Some(Block::Bullets(results.iter().map(sentence).collect())) }
}

pub fn field(results: &[GateResult]) -> Option<(&'static str, Value)> {
    let object = |result: &GateResult| {
        let value = if let Reading::Value(value) = result.reading { Some(value) } else { None };
        json!({
            "gate": result.gate.name(),
            "scope": result.scope,
            "limit": result.limit,
            "value": value,
            "passed": result.passed(),
            "message": sentence(result).plain(),
        })
    };
    if results.is_empty() { None } else { Some(("gates", results.iter().map(object).collect())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_does_not_hide_why_a_gate_failed() {
        assert_eq!(rounded_beside(79.9996, 80.0), "79.9996");
        assert_eq!(rounded_beside(72.46, 80.0), "72.5");
        assert_eq!(rounded(0.004), "0.004");
    }
}
