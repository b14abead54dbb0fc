//! Where a function's own source ends, which DWARF does not record.
//!
//! GCC keeps the line-table rows of an inlined function whose code is all gone, at an address of some other function.
//! If that one is declared earlier in the same file, and has no entry for the inlined one, it is measured as having
//! those lines. A snapshot from an earlier release has such lines even where there was an entry.

use super::names::without_template_arguments;
use super::{Build, SourceFunction};

/// Parts of the names that compilers give to code within a function, without always naming that function.
const SIGNS_OF_NESTING: [&str; 7] =
    ["{lambda", "{closure", "{async", "{coroutine", "omp_outlined", "omp_task", "_omp_fn"];

impl Build {
    /// The first line of the next function in the file, if `function` has lines of that one or of later ones.
    pub fn end_of_own_lines(&self, function: &SourceFunction) -> Option<u32> {
        let declarations = function.variables.iter().filter(|it| it.is_declared_in_function()).map(|it| it.line);
        let last_known = declarations.fold(function.line, u32::max);
        let last_line = function.lines.numbers().last()?;
        let mut later: Vec<&SourceFunction> = [&self.functions, &self.filtered_out]
            .into_iter()
            .flat_map(|functions| declared_between(functions, function, last_known, last_line))
            .collect();
        if function.line == 0 || later.is_empty() {
            return None;
        }
        let bare_name = without_template_arguments(&function.name);
        later.retain(|other| !is_nested(&other.name, &bare_name));
        let end = later.iter().map(|other| other.line).min()?;

        // A nested function of GNU C has a name like any other, but the lines after it belong to no later function.
        let beyond: Vec<u32> = function.lines.numbers().filter(|&line| line >= end).collect();
        let shares_a_line = |other: &&SourceFunction| other.lines.numbers().any(|it| beyond.binary_search(&it).is_ok());
        later.iter().any(shares_a_line).then_some(end)
    }
}

/// Of functions sorted by file and line, those in this one's file that are declared after one line and up to another.
fn declared_between<'f>(
    sorted: &'f [SourceFunction],
    function: &SourceFunction,
    after: u32,
    up_to: u32,
) -> &'f [SourceFunction] {
    let past = |line: u32| sorted.partition_point(|it| (&it.file, it.line) <= (&function.file, line));
    &sorted[past(after)..past(up_to.max(after))]
}

/// Whether a function may be written within the one called `outer`, as a lambda or the body of an OpenMP loop is.
fn is_nested(name: &str, outer: &str) -> bool {
    let name = without_template_arguments(name);
    let is_qualified = name.strip_prefix(outer).is_some_and(|rest| rest.starts_with([':', '.']));
    is_qualified || SIGNS_OF_NESTING.iter().any(|part| name.contains(part))
}
