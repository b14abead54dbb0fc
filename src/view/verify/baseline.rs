//! What a result says against its baseline.

use serde_json::{Value, json};

use crate::report::text::{counted, grouped};
use crate::report::{Line, RowLimit};
use crate::verify::{BaselineOutcome, KnownVariable, Verdict, Verification};

/// How many variables a sentence names, unless the user asks for a number of rows.
const USUAL_NAMES: usize = 5;

fn newly_wrong(result: &Verification) -> u64 {
    result.findings.iter().filter(|it| it.verdict == Verdict::Wrong && !it.is_known).count() as u64
}

fn with_outcome(known: &[KnownVariable], outcome: BaselineOutcome) -> Vec<&KnownVariable> {
    known.iter().filter(|variable| variable.outcome == outcome).collect()
}

/// Empty without a baseline, and for a run that judged nothing.
pub fn lines(result: &Verification, limit: RowLimit) -> Vec<Line> {
    let Some(known) = &result.baseline else { return Vec::new() };
    if !result.is_judged() {
        return Vec::new();
    }
    let still_wrong = grouped(with_outcome(known, BaselineOutcome::StillWrong).len() as u64);
    let mut lines = vec![Line::new(match newly_wrong(result) {
        0 => format!("Against the baseline, no variable is newly wrong; {still_wrong} still wrong"),
        count => format!("Against the baseline, {} newly wrong; {still_wrong} still wrong", counted(count, "variable")),
    })];
    for (outcome, label) in
        [(BaselineOutcome::Mended, "Mended: "), (BaselineOutcome::NotSeen, "Wrong in the baseline, and not seen now: ")]
    {
        let variables = with_outcome(known, outcome);
        let (shown, rest) = limit.or(USUAL_NAMES).split(&variables);
        let names: Vec<String> = shown.iter().map(|it| format!("{} in {}", it.variable, it.function)).collect();
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", grouped(rest.len() as u64)) };
        if !variables.is_empty() {
            lines.push(Line::new(label).name(names.join(", ")).text(more));
        }
    }
    lines
}

pub fn json(result: &Verification) -> Value {
    let Some(known) = &result.baseline else { return Value::Null };
    let describe = |known: &KnownVariable| {
        let KnownVariable { function, variable, file, line, .. } = known;
        json!({"function": function, "variable": variable, "file": file, "line": line})
    };
    let list = |outcome| Value::from_iter(with_outcome(known, outcome).into_iter().map(describe));
    json!({
        "newly_wrong": newly_wrong(result),
        "still_wrong": with_outcome(known, BaselineOutcome::StillWrong).len(),
        "mended": list(BaselineOutcome::Mended),
        "not_seen": list(BaselineOutcome::NotSeen),
    })
}
