//! Where a function's own source ends, which DWARF does not record.
//!
//! When all the code of an inlined function is optimised away, GCC still keeps its line-table rows, at an address in
//! the caller. If the caller is declared earlier in the same file and has no entry for the inlined call, those rows are
//! measured as the caller's own lines. In a snapshot from an earlier release, that is so even if it has such an entry.

use super::names::without_template_arguments;
use super::{Build, SourceFunction};

/// Parts of the names that compilers give to code within a function, without always naming that function.
const SIGNS_OF_NESTING: [&str; 7] =
    ["{lambda", "{closure", "{async", "{coroutine", "omp_outlined", "omp_task", "_omp_fn"];

impl Build {
    /// Returns None unless some of the lines measured for `function` really belong to functions further down its file.
    /// Then it returns the line at which the next function is declared.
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

        // A nested function of GNU C cannot be told by its name, and the outer function's lines rightly go on after
        // it. So the lines from `end` on count as foreign only if a later function has one of them too.
        let beyond: Vec<u32> = function.lines.numbers().filter(|&line| line >= end).collect();
        let shares_a_line = |other: &&SourceFunction| other.lines.numbers().any(|it| beyond.binary_search(&it).is_ok());
        later.iter().any(shares_a_line).then_some(end)
    }
}

/// The functions in the file of `function` whose line is in `after + 1..=up_to`. `sorted` is by file and line.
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
