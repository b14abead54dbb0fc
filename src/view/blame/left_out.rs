//! The files and variables that a report on many variables has had to leave out.

use serde_json::{Value, json};

use crate::blame::top::Skipped;
use crate::report::{Cell, Line, Records, RowLimit};

/// A compiler's error can be long, and its start says enough.
const LINES_OF_CAUSE: usize = 2;

pub fn lines(skipped: &[Skipped], limit: RowLimit) -> Vec<Line> {
    let (shown, rest) = limit.split(skipped);
    let mut lines = Vec::new();
    for skipped in shown {
        let cause = skipped.cause.to_string().lines().take(LINES_OF_CAUSE).collect::<Vec<_>>().join(" ");
        lines.push(Line::new("Left out: ").name(&skipped.what).text(": ").name(cause));
    }
    if !rest.is_empty() {
        lines.push(Line::new(format!("Left out: {} more.", rest.len())));
    }
    lines
}

pub fn json(skipped: &[Skipped]) -> Value {
    skipped.iter().map(|skipped| json!({"what": skipped.what, "cause": skipped.cause.to_string()})).collect()
}

/// CSV has no room for a notice, so every row says how many were left out.
pub fn noted_in<'r>(records: Records<'r>, skipped: &[Skipped]) -> Records<'r> {
    if skipped.is_empty() {
        return records;
    }
    records.with_constant("incomplete", Cell::text(format!("{} left out", skipped.len())))
}
