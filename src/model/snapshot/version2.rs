//! Version 2: the model as named columns. The names and their types are the format, and never change.
//!
//! To store a new figure, make it an `Option` in the model and add an `optional` column for it here.

use super::columns::Columns;
use super::{LinesByFile, line_sets};
use crate::error::Result;
use crate::model::provenance::Provenance;
use crate::model::{
    Assignments, Build, CodeCounts, Counts, GapKind, LineMark, LineTable, LocationKind, Measure, Need, SourceFunction,
    SourceVariable,
};

pub fn write(build: &mut Build) -> Result<Vec<u8>> {
    let mut columns = Columns::writer();
    transfer(&mut columns, build)?;
    columns.finish()
}

pub fn read(body: &[u8]) -> Result<Build> {
    let mut columns = Columns::reader(body)?;
    let mut build = Build::default();
    transfer(&mut columns, &mut build)?;
    columns.finish()?;
    Ok(build)
}

/// One field of each row.
macro_rules! each {
    ($rows:ident, $($field:tt)+) => {
        $rows.iter_mut().map(|row| &mut row.$($field)+)
    };
}

/// Writes the build to the columns or reads it from them, whichever way `columns` goes. So does each function below.
fn transfer(columns: &mut Columns<'_>, build: &mut Build) -> Result<()> {
    columns.choice("measure", &[Measure::Located, Measure::Usable, Measure::Backtrace], [&mut build.measure])?;
    columns.field("audited_bytes", [&mut build.audited_bytes])?;
    columns.field("not_audited", [&mut build.not_audited])?;
    columns.field("sections", [&mut build.sections])?;
    columns.field("code_bytes", [&mut build.code_bytes])?;
    columns.field("discarded_functions", [&mut build.discarded_functions])?;
    columns.field("folded_functions", [&mut build.folded_functions])?;
    columns.optional("code_checksum", [&mut build.code_checksum])?;
    columns.optional("untracked_functions", [&mut build.untracked_functions])?;
    columns.optional("classes.defined", [&mut build.classes.defined])?;
    columns.optional("classes.declared", [&mut build.classes.declared])?;
    columns.optional("classes.seen_whole", [&mut build.classes.seen_whole])?;
    columns.field("globals", [&mut build.globals])?;
    columns.field("undescribed_symbols", [&mut build.undescribed_symbols])?;
    columns.field("objects_without_debug_info", [&mut build.objects_without_debug_info])?;

    provenance(columns, &mut build.provenance)?;

    line_table(columns, &mut build.line_table)?;

    let oddities = &mut build.oddities;
    columns.field("oddities.reversed_ranges", [&mut oddities.reversed_ranges])?;
    columns.field("oddities.undecodable_expressions", [&mut oddities.undecodable_expressions])?;
    columns.field("oddities.bad_file_indices", [&mut oddities.bad_file_indices])?;
    columns.field("oddities.broken_references", [&mut oddities.broken_references])?;
    columns.field("oddities.oversized_functions", [&mut oddities.oversized_functions])?;

    let mut gaps = columns.table("gaps", [&mut build.gaps])?;
    let kinds = [GapKind::Object, GapKind::SplitUnit, GapKind::SupplementaryFile, GapKind::CorruptUnit];
    columns.choice("gaps.kind", &kinds, each!(gaps, kind))?;
    columns.field("gaps.message", each!(gaps, message))?;

    let mut units = columns.table("units", [&mut build.units])?;
    columns.field("units.path", each!(units, path))?;
    columns.field("units.directory", each!(units, directory))?;
    columns.field("units.object", each!(units, object))?;
    columns.field("units.language", each!(units, language))?;
    columns.field("units.producer", each!(units, producer))?;
    code(columns, "units", each!(units, tally.code).collect())?;
    counts(columns, "units.parameters", each!(units, tally.parameters).collect())?;
    counts(columns, "units.locals", each!(units, tally.locals).collect())?;

    let rows = columns.table("functions", [&mut build.functions])?;
    columns.in_batches(rows, functions)
}

fn line_table(columns: &mut Columns<'_>, table: &mut LineTable) -> Result<()> {
    columns.field("line_table.rows", [&mut table.rows])?;
    columns.field("line_table.statement_rows", [&mut table.statement_rows])?;
    columns.field("line_table.bytes", [&mut table.bytes])?;
    columns.field("line_table.line_zero_bytes", [&mut table.line_zero_bytes])?;

    let mut lines = numbers_of(table, |_| true);
    let knows_statements = table.backward_steps.is_some();
    let mut statement_lines = knows_statements.then(|| numbers_of(table, |mark| mark.has(LineMark::STATEMENT)));
    columns.field("line_table.lines", [&mut lines])?;
    columns.optional("line_table.statement_lines", [&mut statement_lines])?;
    columns.optional("line_table.backward_steps", [&mut table.backward_steps])?;
    if columns.is_reading() {
        table.lines = line_sets(lines, statement_lines.unwrap_or_default());
    }
    Ok(())
}

/// The lines that pass the test, in each file that has any.
fn numbers_of(table: &LineTable, keep: impl Fn(&LineMark) -> bool) -> LinesByFile {
    let mut by_file = LinesByFile::new();
    for (file, lines) in &table.lines {
        let numbers: Vec<u32> = lines.iter().filter(&keep).map(|mark| mark.line).collect();
        if !numbers.is_empty() {
            by_file.insert(file.clone(), numbers);
        }
    }
    by_file
}

fn provenance(columns: &mut Columns<'_>, provenance: &mut Option<Provenance>) -> Result<()> {
    // The column holds no data. It only says whether the others follow.
    let mut marker: Option<()> = provenance.as_ref().map(|_| ());
    columns.optional("provenance", [&mut marker])?;
    if marker.is_none() {
        return Ok(());
    }
    let provenance = provenance.get_or_insert_default();
    columns.field("provenance.checksums", [&mut provenance.checksums])?;
    columns.field("provenance.command_lines", [&mut provenance.command_lines])?;
    columns.field("provenance.terse_sources", [&mut provenance.lines_only_sources])?;
    columns.field("provenance.bare_files", [&mut provenance.symbol_only_files])?;
    columns.field("provenance.lacks_symbols", [&mut provenance.lacks_symbols])?;
    columns.optional("provenance.symbols_sharing_code", [&mut provenance.symbols_sharing_code])?;
    let mut functions = columns.table("provenance.bare_functions", [&mut provenance.symbol_only_functions])?;
    columns.field("provenance.bare_functions.symbol", each!(functions, symbol))?;
    columns.field("provenance.bare_functions.file", each!(functions, file))?;
    columns.field("provenance.bare_functions.bytes", each!(functions, bytes))
}

fn functions(columns: &mut Columns<'_>, functions: &mut [&mut SourceFunction]) -> Result<()> {
    columns.field("functions.name", each!(functions, name))?;
    columns.field("functions.namespace_length", each!(functions, namespace_length))?;
    columns.field("functions.symbol", each!(functions, linkage_name))?;
    columns.field("functions.file", each!(functions, file))?;
    columns.field("functions.line", each!(functions, line))?;
    columns.optional("functions.has_no_lines", each!(functions, has_no_lines))?;
    let mut shares = columns.table("functions.shares", each!(functions, by_unit))?;
    columns.field("functions.shares.unit", each!(shares, 0))?;
    code(columns, "functions.shares", each!(shares, 1).collect())?;
    let mut unpacked: Vec<Vec<LineMark>> = functions.iter().map(|function| function.lines.iter().collect()).collect();
    let mut lines = columns.table("functions.lines", &mut unpacked)?;
    marks(columns, "functions.lines", &mut lines)?;
    if columns.is_reading() {
        for (function, marks) in functions.iter_mut().zip(unpacked) {
            function.lines = marks.into_iter().collect();
        }
    }

    let mut rows = columns.table("variables", each!(functions, variables))?;
    variables(columns, &mut rows)?;
    assignments(columns, &mut rows)?;
    variable_lines(columns, &mut rows)
}

/// A variable has a value in one of the two columns at most.
fn assignments(columns: &mut Columns<'_>, variables: &mut [&mut SourceVariable]) -> Result<()> {
    let unpack = |variable: &&mut SourceVariable| match variable.assignments.as_deref() {
        None => (None, None),
        Some(&Assignments::Once { line, is_in_loop }) => (Some((line, is_in_loop)), None),
        Some(Assignments::Several(lines)) => (None, Some(lines.clone())),
    };
    let mut unpacked = Vec::from_iter(variables.iter().map(unpack));
    columns.optional("variables.only_assignment", each!(unpacked, 0))?;
    columns.optional("variables.value_origins", each!(unpacked, 1))?;
    if columns.is_reading() {
        for (variable, (once, several)) in variables.iter_mut().zip(unpacked) {
            let once = once.map(|(line, is_in_loop)| Assignments::Once { line, is_in_loop });
            variable.assignments = once.or(several.map(Assignments::Several)).map(Box::new);
        }
    }
    Ok(())
}

fn variables(columns: &mut Columns<'_>, variables: &mut [&mut SourceVariable]) -> Result<()> {
    columns.field("variables.name", each!(variables, name))?;
    columns.field("variables.file", each!(variables, file))?;
    columns.field("variables.line", each!(variables, line))?;
    columns.field("variables.ordinal", each!(variables, ordinal))?;
    columns.field("variables.is_parameter", each!(variables, is_parameter))?;
    columns.optional("variables.is_static_or_constant", each!(variables, is_static_or_constant))?;
    columns.optional("variables.is_untracked", each!(variables, is_untracked))?;
    columns.optional("variables.class", each!(variables, class))?;
    let mut unpacked = Vec::from_iter(variables.iter().map(|variable| variable.by_unit.unpacked()));
    let mut shares = columns.table("variables.shares", &mut unpacked)?;
    columns.field("variables.shares.unit", each!(shares, 0))?;
    counts(columns, "variables.shares", each!(shares, 1).collect())?;
    if columns.is_reading() {
        for (variable, shares) in variables.iter_mut().zip(unpacked) {
            variable.by_unit = shares.into_iter().collect();
        }
    }
    Ok(())
}

fn variable_lines(columns: &mut Columns<'_>, variables: &mut [&mut SourceVariable]) -> Result<()> {
    let mut unpacked: Vec<Vec<LineMark>> = variables.iter().map(|variable| variable.lines.iter().collect()).collect();
    let mut lines = columns.table("variables.lines", &mut unpacked)?;
    marks(columns, "variables.lines", &mut lines)?;
    // Zero copies means that they were not measured.
    columns.field("variables.lines.copies", each!(lines, copies.all))?;
    columns.field("variables.lines.copies_lacking", each!(lines, copies.lacking))?;
    let needs = [
        None,
        Some(Need::Unassigned),
        Some(Need::Dead),
        Some(Need::Assigned),
        Some(Need::Live),
        Some(Need::Redeclared),
    ];
    columns.choice("variables.lines.need", &needs, each!(lines, need))?;
    if columns.is_reading() {
        for (variable, marks) in variables.iter_mut().zip(unpacked) {
            variable.lines = marks.into_iter().collect();
        }
    }
    Ok(())
}

fn marks(columns: &mut Columns<'_>, table: &str, marks: &mut [&mut LineMark]) -> Result<()> {
    columns.field(&format!("{table}.line"), each!(marks, line))?;
    columns.field(&format!("{table}.flags"), each!(marks, flags))
}

fn code(columns: &mut Columns<'_>, table: &str, mut code: Vec<&mut CodeCounts>) -> Result<()> {
    columns.field(&format!("{table}.functions"), each!(code, functions))?;
    columns.field(&format!("{table}.function_bytes"), each!(code, function_bytes))?;
    columns.field(&format!("{table}.inlined_instances"), each!(code, inlined_instances))?;
    columns.field(&format!("{table}.call_sites"), each!(code, call_sites))
}

fn counts(columns: &mut Columns<'_>, table: &str, mut counts: Vec<&mut Counts>) -> Result<()> {
    columns.field(&format!("{table}.omitted"), each!(counts, omitted))?;
    columns.field(&format!("{table}.scope_bytes"), each!(counts, scope_bytes))?;
    columns.field(&format!("{table}.partial_bytes"), each!(counts, partial_bytes))?;
    columns.field(&format!("{table}.histogram"), each!(counts, histogram))?;
    // The columns take the kinds' JSON field names, which never change either.
    for (kind, field, _) in LocationKind::ALL {
        columns.field(&format!("{table}.{field}"), each!(counts, by_kind[kind as usize]))?;
    }
    Ok(())
}
