//! Every figure of a build, once: its field in CSV and JSON, its labels, and how it is worked out.

use crate::model::{Build, CodeCounts, Counts, LocationKind, Tally};
use crate::report::Cell;

/// A build with its sums at hand.
pub struct Totals<'b> {
    build: &'b Build,
    tally: Tally,
    all: Counts,
}

/// What a figure is worked out from, which decides the rows that have it.
#[derive(Clone, Copy)]
enum Source {
    /// Totals and all rows.
    Variables(fn(&Counts) -> Cell),
    /// Totals and all rows but those of variables.
    Code(fn(&CodeCounts) -> Cell),
    /// Totals only.
    Whole(fn(&Totals<'_>) -> Cell),
}

/// The parts of the table that compares builds, in its order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Topic {
    Coverage,
    Instances,
    Scopes,
    Entries,
    Lines,
    Sizes,
}

#[derive(Clone, Copy)]
pub struct Metric {
    /// Empty if only people see it.
    pub field: &'static str,
    source: Source,
    /// Its row where builds are compared. Leading spaces put it under the row above.
    compared: Option<(Topic, &'static str)>,
    /// Its column in tables of files, functions or variables, in the terminal and on the page.
    pub heading: Option<&'static str>,
}

const fn metric(field: &'static str, source: Source) -> Metric {
    Metric { field, source, compared: None, heading: None }
}

/// In the order of CSV's columns, which programs rely on, so a new one goes last.
const METRICS: &[Metric] = {
    use Cell::{Count, Percent};
    use LocationKind::*;
    use Source::*;
    use Topic::*;
    &[
        metric("functions", Code(|it| Count(it.functions))).compared(Entries, "Functions"),
        metric("function_bytes", Code(|it| Count(it.function_bytes))),
        metric("inlined_instances", Code(|it| Count(it.inlined_instances))).compared(Entries, "Inlined copies"),
        metric("call_sites", Code(|it| Count(it.call_sites))).compared(Entries, "Call sites"),
        metric("variables", Variables(|it| Count(it.variables()))).compared(Instances, "Variables").headed("Variables"),
        metric("variables_with_location", Variables(|it| Count(it.with_location())))
            .compared(Instances, "  with location")
            .headed("With location"),
        metric("", Variables(|it| Percent(it.located()))).compared(Instances, "  share with location"),
        metric("omitted_variables", Variables(|it| Count(it.omitted))).compared(Instances, "  omitted"),
        metric("scope_bytes", Variables(|it| Count(it.scope_bytes)))
            .compared(Scopes, "Bytes in scope")
            .headed("Bytes in scope"),
        metric("covered_bytes", Variables(|it| Count(it.covered_bytes()))).compared(Scopes, "  covered"),
        metric("uncovered_bytes", Variables(|it| Count(it.uncovered_bytes()))).headed("Uncovered"),
        metric("entry_value_bytes", Variables(|it| Count(it.bytes_of(EntryValue)))),
        metric("partial_bytes", Variables(|it| Count(it.partial_bytes))).compared(Scopes, "  only in part"),
        metric("coverage_percent", Variables(|it| Percent(it.coverage())))
            .compared(Coverage, "Coverage")
            .headed("Coverage"),
        metric("coverage_without_entry_values_percent", Whole(|it| Percent(it.all.coverage_without_entry_values())))
            .compared(Coverage, "  without entry values"),
        metric("", Whole(|it| Percent(it.tally.parameters.coverage()))).compared(Coverage, "  parameters"),
        metric("", Whole(|it| Percent(it.tally.locals.coverage()))).compared(Coverage, "  locals"),
        metric("register_bytes", Whole(|it| Count(it.all.bytes_of(Register)))),
        metric("memory_bytes", Whole(|it| Count(it.all.bytes_of(Memory)))),
        metric("constant_bytes", Whole(|it| Count(it.all.bytes_of(Constant)))),
        metric("computed_bytes", Whole(|it| Count(it.all.bytes_of(Computed)))),
        metric("multi_register_bytes", Whole(|it| Count(it.all.bytes_of(SeveralRegisters)))),
        metric("implicit_pointer_bytes", Whole(|it| Count(it.all.bytes_of(ImplicitPointer)))),
        metric("parameters", Whole(|it| Count(it.tally.parameters.variables()))),
        metric("parameters_with_location", Whole(|it| Count(it.tally.parameters.with_location()))),
        metric("parameter_scope_bytes", Whole(|it| Count(it.tally.parameters.scope_bytes))),
        metric("parameter_covered_bytes", Whole(|it| Count(it.tally.parameters.covered_bytes()))),
        metric("locals", Whole(|it| Count(it.tally.locals.variables()))),
        metric("locals_with_location", Whole(|it| Count(it.tally.locals.with_location()))),
        metric("local_scope_bytes", Whole(|it| Count(it.tally.locals.scope_bytes))),
        metric("local_covered_bytes", Whole(|it| Count(it.tally.locals.covered_bytes()))),
        metric("discarded_functions", Whole(|it| Count(it.build.discarded_functions))),
        metric("folded_functions", Whole(|it| Count(it.build.folded_functions))),
        metric("globals", Whole(|it| Count(it.build.globals.len() as u64))),
        metric("globals_with_location", Whole(|it| Count(it.build.globals_with_location()))),
        metric("line_rows", Whole(|it| Count(it.build.line_table.rows))).compared(Lines, "Line rows"),
        metric("statement_rows", Whole(|it| Count(it.build.line_table.statement_rows)))
            .compared(Lines, "  statement rows"),
        metric("distinct_lines", Whole(|it| Count(it.build.line_table.distinct_lines())))
            .compared(Lines, "  distinct lines"),
        metric("line_table_covered_bytes", Whole(|it| Count(it.build.line_table.bytes))),
        metric("line_zero_bytes", Whole(|it| Count(it.build.line_table.line_zero_bytes)))
            .compared(Lines, "  line-0 bytes"),
        metric("code_bytes", Whole(|it| Count(it.build.code_bytes))).compared(Sizes, "Code bytes"),
        metric("debug_bytes", Whole(|it| Count(it.build.debug_bytes()))).compared(Sizes, "Debug bytes"),
        metric("untracked_functions", Whole(|it| Cell::measured(it.build.untracked_functions))),
    ]
};

impl Metric {
    const fn compared(self, topic: Topic, label: &'static str) -> Self {
        Self { compared: Some((topic, label)), ..self }
    }

    const fn headed(self, heading: &'static str) -> Self {
        Self { heading: Some(heading), ..self }
    }

    /// The fields of a row in CSV and JSON. A row for a variable has no figures of code.
    pub fn of_rows(has_code: bool) -> Vec<Self> {
        let is_in_rows = |metric: &Self| match metric.source {
            Source::Variables(_) => true,
            Source::Code(_) => has_code,
            Source::Whole(_) => false,
        };
        METRICS.iter().copied().filter(|metric| !metric.field.is_empty() && is_in_rows(metric)).collect()
    }

    /// The columns that people see for a row.
    pub fn headed_ones() -> impl Iterator<Item = &'static Self> {
        METRICS.iter().filter(|it| it.heading.is_some())
    }

    pub fn of_row(&self, code: &CodeCounts, counts: &Counts) -> Cell {
        match self.source {
            Source::Variables(figure) => figure(counts),
            Source::Code(figure) => figure(code),
            Source::Whole(_) => Cell::Empty,
        }
    }
}

impl<'b> Totals<'b> {
    pub fn of(build: &'b Build) -> Self {
        let tally = build.tally();
        Self { build, all: tally.all(), tally }
    }

    fn cell(&self, metric: &Metric) -> Cell {
        match metric.source {
            Source::Whole(figure) => figure(self),
            _ => metric.of_row(&self.tally.code, &self.all),
        }
    }

    /// Every total that is one number, under its field's name.
    pub fn fields(&self) -> Vec<(&'static str, Cell)> {
        METRICS.iter().filter(|it| !it.field.is_empty()).map(|it| (it.field, self.cell(it))).collect()
    }

    /// The figures by which builds are compared, each with its label.
    pub fn comparable(&self) -> Vec<(&'static str, Cell)> {
        let mut rows: Vec<_> = METRICS.iter().filter_map(|it| Some((it.compared?, it))).collect();
        rows.sort_by_key(|((topic, _), _)| *topic);
        rows.into_iter().map(|((_, label), metric)| (label, self.cell(metric))).collect()
    }
}
