//! The state of one variable at one stop, in words.

use crate::explain::{Reason, Status, VariableState};
use crate::model::Need;
use crate::report::Cell;

/// Whether a debugger shows the whole variable, and from a location in which the audit finds no fault.
pub fn is_shown_well(state: &VariableState) -> bool {
    state.status == Status::Available && state.cause.is_none()
}

/// Such as `in a gap: last at line 7, back at line 12`. `here` is the line that the variable's frame is at.
pub fn in_words(state: &VariableState, here: u32) -> String {
    let (location, evidence) = (state.location.as_deref().unwrap_or_default(), state.evidence.as_deref());
    let status = match (state.cause, evidence) {
        (Some(cause), Some(evidence)) if cause.shows_junk() => format!("shows junk: {location}, but {evidence}"),
        (Some(_), Some(evidence)) => format!("will not print: {location}, but {evidence}"),
        (None, Some(evidence)) => format!("{}; {evidence}", status_in_words(state, here)),
        (_, None) => status_in_words(state, here),
    };
    let status = match &state.last_known_value {
        Some(recipe) => format!("{status}; its last known value is still in {recipe}"),
        None => status,
    };
    if state.location.is_some() {
        return status;
    }
    let need = match state.need {
        Some(Need::Unassigned | Need::Redeclared) => " (not assigned yet)",
        Some(Need::Dead) => " (after its last use)",
        Some(Need::Live) => " (still needed)",
        Some(Need::Assigned) | None => "",
    };
    status + need
}

fn status_in_words(state: &VariableState, here: u32) -> String {
    let location = state.location.as_deref().unwrap_or_default();
    let at = |line: Option<u32>, when: &str| {
        line.map(|line| if line == here { format!("{when} in this line") } else { format!("at line {line}") })
    };
    match (state.status, at(state.last_line, "earlier"), at(state.next_line, "later")) {
        (Status::Available, ..) => format!("available: {location}"),
        (Status::EntryValue, ..) => format!("entry value only: {location}"),
        (Status::Partial, ..) => format!("partial: {location}"),
        (Status::Gap, Some(last), Some(next)) => format!("in a gap: last {last}, back {next}"),
        (Status::Gap, Some(last), None) => format!("in a gap: last {last}, never back"),
        (Status::Gap, None, Some(next)) => format!("in a gap: first {next}"),
        (Status::Gap, None, None) => "in a gap".into(),
        (Status::Omitted, ..) => "omitted from this copy".into(),
        (Status::NoLocation, ..) if state.reason == Some(Reason::Untracked) => "not tracked".into(),
        (Status::NoLocation, ..) => "never located".into(),
    }
}

pub fn variable_name(name: &str) -> Cell {
    if name.is_empty() { Cell::text("(unnamed)") } else { Cell::name(name) }
}
