//! Measuring units in parallel, and joining their results in file order, so that the thread count never shows.

use std::sync::Arc;

use gimli::constants as dw;
use rayon::prelude::*;

use super::functions::{Job, Measured};
use super::line_table::{self, Extra, UnitLines};
use super::plan::{UnitPlan, batches};
use crate::dwarf::{Damage, EntryId, Function, Program, Row, Value};
use crate::model::{Detail, Gap, LineTable, SourceFunction, paths};

/// A unit is measured in runs of about this many bytes, so that a huge one keeps every core busy.
const RUN_BYTES: u32 = 1 << 20;

/// What was found in some units that follow one another in the file.
#[derive(Default)]
pub struct MeasuredUnits {
    pub code: Measured,
    pub line_table: LineTable,
    /// As in `Build::globals`, but not sorted.
    pub globals: Vec<(u64, bool)>,
    pub gaps: Vec<Gap>,
}

impl MeasuredUnits {
    fn join(parts: Vec<Self>) -> Self {
        let mut whole = Self::default();
        whole.code.functions.reserve_exact(parts.iter().map(|part| part.code.functions.len()).sum());
        for mut part in parts {
            whole.code.absorb(part.code);
            whole.line_table.absorb(part.line_table);
            whole.globals.append(&mut part.globals);
            whole.gaps.append(&mut part.gaps);
        }
        whole
    }
}

/// Calls `measure` for each unit. A function may still have several records in the result.
pub fn measure_all(
    program: &Program<'_>,
    units: &[UnitPlan],
    measure: impl Fn(&UnitPlan) -> MeasuredUnits + Sync,
) -> MeasuredUnits {
    let measure_batch = |batch: &[UnitPlan]| {
        let mut measured = MeasuredUnits::join(batch.par_iter().with_max_len(1).map(&measure).collect());
        // Each unit has its own records of the functions that it inlines from headers. Folding them now frees their
        // memory for the next batch.
        SourceFunction::fold_records(&mut measured.code.functions);
        measured
    };
    let batches = batches(units, |plan| program.unit(plan.unit));
    MeasuredUnits::join(batches.into_par_iter().with_max_len(1).map(measure_batch).collect())
}

/// Reads the unit's line table, and measures its functions with `job` and those rows.
///
/// Damage is reported as a `Gap`. If the entries are damaged the whole unit is lost. If the line table is, only the
/// unit's lines are.
pub fn measure_unit(job: Job<'_>, plan: &UnitPlan) -> MeasuredUnits {
    let Job { program, unit, .. } = job;
    program.will_read(&unit.header);
    let (lines, code) = read_lines_and_code(job, plan);
    let mut measured = MeasuredUnits::default();
    match code {
        Ok(code) => measured.code = code,
        Err(cause) => {
            measured.gaps.push(program.corrupt(unit, &cause));
            return measured;
        }
    }
    measured.globals = plan.globals.iter().filter_map(|&id| global(program, id)).collect();
    match lines {
        Ok(lines) => {
            measured.line_table = lines.figures;
            measured.code.oddities += &lines.oddities;
        }
        Err(cause) => measured.gaps.push(program.corrupt(unit, &cause)),
    }
    measured
}

fn read_lines_and_code(job: Job<'_>, plan: &UnitPlan) -> (Result<UnitLines, Damage>, Result<Measured, Damage>) {
    let extra = match job.request.detail {
        Detail::Lines => Extra::Stepping,
        _ if job.request.keeps_findings => Extra::Rows,
        _ => Extra::Nothing,
    };
    let read_lines =
        || if plan.is_shared { Ok(UnitLines::default()) } else { line_table::read(job.program, plan, extra) };
    if extra == Extra::Nothing {
        return rayon::join(read_lines, || measure_functions(job, plan));
    }
    let mut lines = read_lines();
    let rows: Vec<Row> = lines.as_mut().map(|lines| std::mem::take(&mut lines.rows)).unwrap_or_default();
    (lines, measure_functions(Job { rows: &rows, ..job }, plan))
}

fn measure_functions(job: Job<'_>, plan: &UnitPlan) -> Result<Measured, Damage> {
    job.unit.abbreviations.prefetch();
    let is_same_run = |a: &Function, b: &Function| a.id.offset / RUN_BYTES == b.id.offset / RUN_BYTES;
    let runs: Vec<_> = plan.functions.par_chunk_by(is_same_run).map(|run| job.measure(run)).collect();
    let mut runs = runs.into_iter();
    let mut whole = runs.next().transpose()?.unwrap_or_default();
    for run in runs {
        whole.absorb(run?);
    }
    Ok(whole)
}

/// Returns a hash that identifies a global variable, and whether it has a location or a constant value.
///
/// The hash is of its name, file and line, since headers, LTO and dwz all change how many entries one global has.
fn global(program: &Program<'_>, id: EntryId) -> Option<(u64, bool)> {
    let entry = program.entry(id)?;
    if matches!(entry.get(dw::DW_AT_location), Some(Value::Block(at)) if program.is_discarded_data(entry, at)) {
        return None;
    }
    let (name, declaration) = (program.name(entry)?, program.declaration(entry));
    // Snapshots store the hash, so it has to be one that never changes.
    let file = declaration.file.map_or("", |file: &Arc<str>| paths::file_name(file));
    let place = crc32fast::hash(file.as_bytes()).wrapping_add(declaration.line);
    let hash = u64::from(crc32fast::hash(name.as_bytes())) << 32 | u64::from(place);
    Some((hash, entry.has(dw::DW_AT_location) || entry.has(dw::DW_AT_const_value)))
}
