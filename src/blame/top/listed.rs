//! Takes the variables to blame from the JSON of `dbgstats diff`, and finds a translation unit that holds each.

use std::path::Path;

use serde::Deserialize;

use super::target::{Choice, ChosenVariable, CountedLines, Skipped, UnitIndex};
use crate::blame::subject::{Subject, VariableQuery};
use crate::blame::unit::TranslationUnit;
use crate::error::{Error, Result};
use crate::model::paths;

#[derive(Deserialize)]
pub struct DiffRows {
    rows: Vec<Row>,
}

#[derive(Deserialize)]
struct Row {
    file: String,
    line: u32,
    function: String,
    variable: String,
    status: String,
    lines_lost: u64,
    live_lines_lost: Option<u64>,
    undecided_lines_lost: Option<u64>,
    #[serde(default)]
    accepted: bool,
    /// False if the diff found that an edit of the source explains the change.
    judged: Option<bool>,
}

impl DiffRows {
    /// `path` is only for messages.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        serde_json::from_str(text).map_err(|cause| {
            Error::in_file(path, format_args!("is not the JSON of `dbgstats diff --by variable`: {cause}"))
        })
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The `count` worst regressions that the diff does not accept and that the units hold.
    pub fn choose(mut self, units: &[TranslationUnit<'_>], count: usize) -> Result<Choice> {
        self.rows.retain(|row| !row.accepted && row.judged != Some(false));
        self.rows.retain(|row| row.lines_lost > 0 || matches!(&*row.status, "lost" | "regressed"));
        self.rows.sort_by_key(|row| std::cmp::Reverse((row.live_lines_lost.unwrap_or(0), row.lines_lost)));
        let lines = if self.rows.iter().any(|row| row.live_lines_lost > Some(0)) {
            CountedLines::Live
        } else {
            CountedLines::Any
        };
        let mut choice = Choice { targets: Vec::new(), lines, skipped: Vec::new() };
        let mut taken: Vec<&Row> = Vec::new();
        for row in &self.rows {
            if taken.len() == count {
                break;
            }
            // A variable of a template has a row for each instance, and is blamed only once.
            if taken.iter().any(|it| (&it.file, it.line, &it.variable) == (&row.file, row.line, &row.variable)) {
                continue;
            }
            let (function, variable) = (row.function.clone(), row.variable.clone());
            let wanted = VariableQuery { function, variable, line: Some(row.line), ordinal: None };
            // A count of zero means nothing if, for some lost lines, the diff could not tell whether the value was
            // still needed.
            let is_unknown = row.live_lines_lost == Some(0) && row.undecided_lines_lost > Some(0);
            let live_lines_lost = if is_unknown { None } else { row.live_lines_lost };
            let lines_lost = if lines == CountedLines::Live { live_lines_lost } else { Some(row.lines_lost) };
            match unit_with_variable(units, &row.file, &wanted) {
                Ok(unit) => {
                    choice.targets.push(ChosenVariable { unit, wanted, lines_lost });
                    taken.push(row);
                }
                // A variable that no unit has is worth naming only if it is among the `count` worst.
                Err(cause) if taken.len() + choice.skipped.len() < count => {
                    choice.skipped.push(Skipped::variable(&wanted, cause));
                }
                Err(_) => {}
            }
        }
        match choice.skipped.first() {
            Some(first) if choice.targets.is_empty() => Err(first.error()),
            _ => Ok(choice),
        }
    }
}

/// The unit that compiles `file`. For a header, it is the first unit in which the variable lacks a line, or else the
/// first that has its function.
fn unit_with_variable(units: &[TranslationUnit<'_>], file: &str, wanted: &VariableQuery) -> Result<UnitIndex> {
    let name = paths::file_name(file);
    let mut order: Vec<usize> = (0..units.len()).collect();
    // The units whose source is most like the file come first.
    order.sort_by_cached_key(|&index| {
        let source = units[index].command.source_path().unwrap_or_default();
        let is_alike = source.file_stem() == Path::new(name).file_stem();
        (!source.ends_with(file), !source.ends_with(name), !is_alike)
    });
    let is_own = |index: usize| units[index].command.source_path().is_some_and(|source| source.ends_with(name));
    if order.first().is_some_and(|&index| is_own(index)) {
        order.retain(|&index| is_own(index));
    }
    let (mut fallback, mut failure) = (None, None);
    for index in order {
        let unit = &units[index];
        crate::interrupt::check().map_err(Error::new)?;
        unit.scratch.announce(format!("Looking for {} in {}", wanted.function, unit.name()));
        // One file that does not compile, or has no code, must not hide the others.
        let compiled = match unit.optimised() {
            Ok(compiled) => compiled,
            Err(cause) => {
                failure = Some(Error::in_file(unit.name(), cause));
                continue;
            }
        };
        let build = match &compiled.product {
            Ok(build) => build,
            Err(cause) => {
                failure = Some(Error::in_file(unit.name(), cause));
                continue;
            }
        };
        match Subject::find(wanted, None, build) {
            Ok(subject) if paths::file_name(&subject.path) != name => {}
            Ok(subject) if is_own(index) || subject.is_missed_in(build) => return Ok(UnitIndex(index)),
            Ok(_) => fallback = fallback.or(Some(UnitIndex(index))),
            // The optimiser can leave a variable out of a function that it keeps.
            Err(miss) if miss.has_function() => fallback = fallback.or(Some(UnitIndex(index))),
            Err(_) => {}
        }
    }
    fallback.ok_or_else(|| failure.unwrap_or_else(|| Error::new("no file that is compiled has code for its function")))
}
