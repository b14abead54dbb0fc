//! The commands that several reports suggest.

use crate::explain::Place;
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

/// What `explain` takes to mean this function and no other. None if there is nothing short that does.
pub fn place_of(build: &Build, root: &Root, function: &SourceFunction) -> Option<String> {
    let namesakes = build.functions.iter().chain(&build.filtered_out).filter(|other| other.name == function.name);
    let place = if namesakes.count() == 1 {
        function.name.to_string()
    } else {
        format!("{}@{}:{}", function.name, root.relative(&function.file), function.line)
    };
    let is_read_back = matches!(Place::parse(&place), Ok(Place::Function { name, .. }) if *name == *function.name);
    (is_read_back && place.len() <= LONGEST_PLACE && !place.starts_with('-')).then_some(place)
}

/// The words of `explain` on a function, or on one of its variables unless that name is empty.
pub fn explain_words(build_name: &str, place: String, variable: &str) -> Vec<String> {
    let mut words = vec!["explain".to_owned(), path_word(build_name), place];
    if !variable.is_empty() {
        words.push(variable.to_owned());
    }
    words
}

/// A command that counts the same functions of these builds as this one did.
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
