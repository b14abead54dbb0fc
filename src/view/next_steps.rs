//! The commands that several reports suggest.

use crate::explain::{Place, place_with_declaration};
use crate::model::paths::Root;
use crate::model::{Build, SourceFunction};
use crate::report::{Invocation, NextStep};

/// Nobody wants to paste a longer one, and a template's name can fill the screen.
const LONGEST_PLACE: usize = 200;
const FILTER_OPTIONS: [&str; 3] = ["--include", "--exclude", "--function"];

/// A file's name, in a form that is not taken for an option.
pub fn path_word(name: &str) -> String {
    if name.starts_with('-') { format!("./{name}") } else { name.to_owned() }
}

/// The argument with which `explain` finds this function and no other. None if no short argument does.
pub fn place_of(build: &Build, root: &Root, function: &SourceFunction) -> Option<String> {
    let namesakes = build.functions.iter().chain(&build.filtered_out).filter(|other| other.name == function.name);
    let place = if namesakes.count() == 1 { function.name.to_string() } else { place_with_declaration(root, function) };
    // An unusual name might be parsed as something else, such as an address or a line.
    let parses_as_same = matches!(Place::parse(&place), Ok(Place::Function { name, .. }) if *name == *function.name);
    let is_usable = parses_as_same && place.len() <= LONGEST_PLACE && !place.starts_with('-');
    if is_usable { Some(place) } else { None }
}

/// The words of `explain` on a function, or on one of its variables unless that name is empty.
pub fn explain_words(build_name: &str, place: String, variable: &str) -> Vec<String> {
    let mut words = vec!["explain".to_owned(), path_word(build_name), place];
    if !variable.is_empty() {
        words.push(variable.to_owned());
    }
    words
}

/// The command with these words, and with the filters of the command that is running.
pub fn with_same_filters(invocation: &Invocation, purpose: &'static str, mut words: Vec<String>) -> NextStep {
    words.extend(invocation.options(&FILTER_OPTIONS));
    invocation.on_builds(purpose, words)
}

pub fn diff(invocation: &Invocation, purpose: &'static str, [old, new]: [&str; 2]) -> NextStep {
    let mut words = vec!["diff".to_owned(), path_word(old), path_word(new)];
    words.extend(invocation.options(&["--measure", "--reference"]));
    with_same_filters(invocation, purpose, words)
}

pub fn page(invocation: &Invocation) -> Option<NextStep> {
    invocation.again_saving("To browse it all beside the source", "dbgstats.html")
}
