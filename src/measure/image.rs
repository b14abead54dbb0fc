//! Measuring one image: units in parallel, merged in file order.

use std::sync::{Arc, Mutex, PoisonError};

use gimli::constants as dw;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::functions::{Job, Measured};
use super::line_table::{self, Extra, UnitLines};
use super::plan::{Plan, UnitPlan};
use super::provenance::{self, Symbols};
use super::{Hooks, Inspect, Request};
use crate::audit::Auditor;
use crate::dwarf::{Damage, EntryId, Function, Program, Row, Unit, UnitId, Value};
use crate::error::{Error, InFile, Result};
use crate::input::Image;
use crate::model::{
    Build, ClassKey, CompileUnit, CopyDetail, Detail, LineTable, Measure, Span, add, own_code, paths, spans,
};
use crate::timing;

/// A unit is measured in runs of about this many bytes, so that a huge one keeps every core busy.
const RUN_BYTES: u32 = 1 << 20;

/// Recognises a unit again in a linked file.
#[derive(PartialEq, Eq, Hash)]
pub struct Fingerprint {
    source: String,
    producer: String,
    length: usize,
    dwo_id: Option<u64>,
}

pub struct MeasuredImage {
    /// Its lists are not sorted, and a function may have several records, until [`Build::merge`] is done with it.
    pub build: Build,
    pub fingerprints: Vec<Fingerprint>,
}

struct MeasuredUnit {
    runs: Result<Vec<Measured>, Damage>,
    lines: Result<UnitLines, Damage>,
    globals: Vec<(u64, bool)>,
}

/// Leaves out the units that other files have supplied.
pub fn measure(
    image: &Image,
    mut request: Request,
    hooks: Hooks<'_>,
    is_supplied: &dyn Fn(&Unit<'_>) -> bool,
) -> Result<MeasuredImage> {
    let mut program = timing::phase("open the units", || Program::open(image));
    program.replaced_lists = hooks.replaced_lists;
    if request.prefers_functions && are_functions_worth_keeping(&program) {
        request.detail = request.detail.max(Detail::Functions);
    }
    let mut wanted = program.code_units.clone();
    wanted.retain(|&id| !is_supplied(program.unit(id)));
    if wanted.is_empty() && !program.code_units.is_empty() {
        return Ok(MeasuredImage { build: Build::default(), fingerprints: Vec::new() });
    }
    let (plan, auditor) = rayon::join(
        || timing::phase("find the functions", || Plan::new(&program, &wanted, request.detail)),
        || if request.is_audited() { auditor(&program, request).map(Some) } else { Ok(None) },
    );
    let mut auditor = auditor?;
    // Needs come from the machine code too, but an optimised build has none and does not pay for reading it.
    if auditor.is_none() && plan.units.iter().any(|unit| has_needs(&program, unit, request)) {
        auditor = Some(Auditor::new(&program));
    }
    let listed: Vec<UnitId> =
        plan.units.iter().filter(|plan| !is_shared(&program, plan)).map(|plan| plan.unit).collect();
    let (measured, symbols) = timing::phase("measure the functions", || {
        rayon::join(
            || measure_plan(&program, &plan, &listed, request, auditor.as_ref(), hooks.inspect),
            || (request.detail == Detail::Lines).then(|| Symbols::of(image)),
        )
    });
    let (mut build, mut described) = measured?;
    for (name, size) in image.section_sizes.iter().chain(&program.split_sizes) {
        add(build.sections.entry(name.clone()).or_default(), *size);
    }
    let is_whole = wanted.len() == program.code_units.len();
    if !is_whole {
        build.code_bytes = build.tally().code.function_bytes;
    }
    if let Some(symbols) = symbols {
        timing::phase("read the provenance", || {
            build.classes.defined.extend(plan.defined_classes.iter().copied().chain(classes_in_type_units(&program)));
            spans::normalize(&mut described);
            if is_whole {
                let undescribed = symbols.functions.iter().filter(|it| !spans::contains(&described, it.address));
                build.undescribed_symbols = undescribed.map(|symbol| symbol.name.clone()).collect();
            }
            let described = if is_whole { Some(&described[..]) } else { None };
            build.code_checksum = image.code_checksum();
            build.provenance = Some(provenance::read(&program, &listed, &build, symbols, described));
        });
    }
    let fingerprints = listed.iter().map(|&id| fingerprint(program.unit(id))).collect();
    // Freeing the units' tables would keep the other threads waiting.
    std::mem::take(&mut program.units).into_par_iter().for_each(drop);
    Ok(MeasuredImage { build, fingerprints })
}

fn classes_in_type_units(program: &Program<'_>) -> Vec<ClassKey> {
    let type_units = program.units.par_iter().filter(|unit| unit.is_type_unit());
    type_units.filter_map(|unit| program.outline(unit, Detail::Lines).ok()).flat_map_iter(|it| it.classes).collect()
}

fn has_needs(program: &Program<'_>, plan: &UnitPlan, request: Request) -> bool {
    request.detail == Detail::Lines && !plan.functions.is_empty() && program.is_unoptimised(program.unit(plan.unit))
}

fn auditor(program: &Program<'_>, request: Request) -> Result<Auditor> {
    let auditor = Auditor::new(program);
    if request.measure == Measure::Backtrace
        && let Some(reason) = auditor.why_no_code()
    {
        let cause = format_args!("--measure backtrace needs its calls, and {reason}");
        return Err(Error::in_file(&program.image.member.name, cause));
    }
    auditor.survey_callers(program);
    Ok(auditor)
}

/// Measures only these functions, down to lines, and audits them if there is an auditor.
/// They come unit by unit, in file order.
pub fn measure_only(program: &Program<'_>, functions: &[EntryId], auditor: Option<&Auditor>) -> Result<Build> {
    let units: Vec<UnitId> = functions.chunk_by(|a, b| a.unit == b.unit).map(|same| same[0].unit).collect();
    let wanted: FxHashSet<&EntryId> = functions.iter().collect();
    let mut plan = Plan::new(program, &units, Detail::Lines);
    for unit in &mut plan.units {
        unit.functions.retain(|function| wanted.contains(&function.id));
        unit.globals.clear();
    }
    let request = Request { keeps_findings: auditor.is_some(), copies: CopyDetail::Named, ..Detail::Lines.into() };
    let (build, _) = measure_plan(program, &plan, &program.code_units, request, auditor, None)?;
    Ok(build)
}

/// Returns a build of the `listed` units, and the code of its functions. The latter is empty unless lines are kept.
fn measure_plan(
    program: &Program<'_>,
    plan: &Plan,
    listed: &[UnitId],
    request: Request,
    auditor: Option<&Auditor>,
    inspect: Option<&Inspect<'_>>,
) -> Result<(Build, Vec<Span>)> {
    let mut build = Build {
        measure: request.measure,
        units: listed.iter().map(|&id| describe(program.unit(id), program.image)).collect(),
        code_bytes: program.image.code.size,
        discarded_functions: plan.discarded_functions,
        folded_functions: plan.folded_functions,
        untracked_functions: Some(0),
        gaps: [&program.gaps[..], &plan.gaps].concat(),
        ..Build::default()
    };
    let mut unit_numbers = vec![None; program.units.len()];
    for (number, id) in (0..).zip(listed) {
        unit_numbers[id.0 as usize] = Some(number);
    }

    // Order means nothing to line figures, so each thread adds its own as it goes.
    let line_table = Mutex::new(LineTable::default());
    let measure = |plan: &UnitPlan| {
        let has_needs = auditor.is_some() && has_needs(program, plan, request);
        let auditor = if request.is_audited() || has_needs { auditor } else { None };
        let unit = program.unit(plan.unit);
        let job = Job { program, unit, rows: &[], request, auditor, inspect, has_needs, unit_numbers: &unit_numbers };
        let mut unit = measure_unit(job, plan);
        if let (Ok(_), Ok(lines)) = (&unit.runs, &mut unit.lines) {
            line_table.lock().unwrap_or_else(PoisonError::into_inner).absorb(std::mem::take(&mut lines.figures));
        }
        unit
    };
    let measured: Vec<MeasuredUnit> = plan.units.par_iter().with_max_len(1).map(measure).collect();
    // Which unit meets the limit depends on the threads, so it refuses the whole file.
    program.check_steps().in_file(program.image.debug_name())?;
    build.line_table = line_table.into_inner().unwrap_or_else(PoisonError::into_inner);
    let mut described = Vec::new();
    let runs = measured.iter().flat_map(|unit| unit.runs.iter().flatten());
    build.functions.reserve_exact(runs.map(|run| run.functions.len()).sum());
    for (plan, unit) in plan.units.iter().zip(measured) {
        if let Err(cause) = absorb(&mut build, &mut described, unit) {
            build.gaps.push(program.corrupt(program.unit(plan.unit), &cause));
        }
    }
    Ok((build, described))
}

/// Whether this is one of dwz's partial units, which hold what other units share, and borrow a line table from one.
fn is_shared(program: &Program<'_>, plan: &UnitPlan) -> bool {
    plan.functions.is_empty() && program.unit(plan.unit).root().is_ok_and(|root| root.tag() == dw::DW_TAG_partial_unit)
}

/// Reads the unit's line table, and measures its functions with `job` and those rows.
fn measure_unit(job: Job<'_>, plan: &UnitPlan) -> MeasuredUnit {
    let program = job.program;
    let extra = match job.request.detail {
        Detail::Lines => Extra::Stepping,
        _ if job.request.keeps_findings => Extra::Rows,
        _ => Extra::Nothing,
    };
    program.will_read(&job.unit.header);
    let read_lines =
        || if is_shared(program, plan) { Ok(UnitLines::default()) } else { line_table::read(program, plan, extra) };
    let measure_runs = |rows: &[Row]| {
        let job = Job { rows, ..job };
        let same_run = |a: &Function, b: &Function| a.id.offset / RUN_BYTES == b.id.offset / RUN_BYTES;
        let runs: Vec<_> = plan.functions.par_chunk_by(same_run).map(|run| job.measure(run)).collect();
        runs.into_iter().collect()
    };
    let (mut lines, runs);
    if extra >= Extra::Rows {
        lines = read_lines();
        let rows = lines.as_mut().map(|lines| std::mem::take(&mut lines.rows)).unwrap_or_default();
        runs = measure_runs(&rows);
    } else {
        (lines, runs) = rayon::join(read_lines, || measure_runs(&[]));
    }
    let globals = plan.globals.iter().filter_map(|&id| global(program, id)).collect();
    MeasuredUnit { runs, lines, globals }
}

/// Adds the sound parts of a unit to the build. Returns the unit's damage, if it has any.
fn absorb(build: &mut Build, described: &mut Vec<Span>, mut unit: MeasuredUnit) -> Result<(), Damage> {
    for mut run in unit.runs? {
        run.tallies.iter().for_each(|(number, tally)| build.units[*number as usize].tally += tally);
        build.functions.append(&mut run.functions);
        build.oddities += &run.oddities;
        build.classes.absorb(run.classes);
        add(build.untracked_functions.get_or_insert(0), run.untracked_functions);
        described.append(&mut run.spans);
        add(&mut build.audited_bytes, run.audited_bytes);
        for (reason, bytes) in run.not_audited {
            add(build.not_audited.entry(reason).or_default(), bytes);
        }
    }
    build.globals.append(&mut unit.globals);
    build.oddities += &unit.lines?.oddities;
    Ok(())
}

/// Globals are told apart by name and place, since headers, LTO and dwz all change how many entries one has.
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

pub fn fingerprint(unit: &Unit<'_>) -> Fingerprint {
    Fingerprint {
        source: unit.source_path(),
        producer: producer(unit),
        length: unit.data.bytes.len(),
        dwo_id: unit.dwo_id,
    }
}

fn producer(unit: &Unit<'_>) -> String {
    String::from_utf8_lossy(unit.producer).into_owned()
}

fn describe(unit: &Unit<'_>, image: &Image) -> CompileUnit {
    CompileUnit {
        path: unit.source_path(),
        directory: unit.directory_path(),
        object: image.member.name.clone(),
        language: language(unit).to_owned(),
        producer: producer(unit),
        ..CompileUnit::default()
    }
}

fn language(unit: &Unit<'_>) -> &'static str {
    match unit.language.and_then(|language| language.static_string()) {
        _ if unit.is_c() => "C",
        Some(name) if name.contains("DW_LANG_C_plus_plus") => "C++",
        Some("DW_LANG_Mips_Assembler") => "Assembly",
        Some(name) => name.trim_start_matches("DW_LANG_").trim_end_matches(|c: char| c.is_ascii_digit()),
        None => "unknown",
    }
}

/// Keeping functions adds up to half to the time and the memory. Nobody notices that in a small program, and in C++
/// and Rust only functions tell a project's own code from its libraries'.
fn are_functions_worth_keeping(program: &Program<'_>) -> bool {
    const SMALL_PROGRAM_BYTES: usize = 32 << 20;
    let units = || program.code_units.iter().map(|&id| program.unit(id));
    units().map(|unit| unit.data.bytes.len()).sum::<usize>() <= SMALL_PROGRAM_BYTES
        || units().any(|unit| own_code::inlines_its_library(language(unit)))
}
