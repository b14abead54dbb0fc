//! Measuring one image: choosing its units and what to keep of them, and making a build of the result.

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::functions::Job;
use super::plan::{Plan, UnitPlan};
use super::provenance::{self, Symbols};
use super::units::{self, MeasuredUnits};
use super::{Hooks, Inspect, Request};
use crate::audit::Auditor;
use crate::dwarf::{EntryId, Program, Unit, UnitId};
use crate::error::{Error, InFile, Result};
use crate::input::Image;
use crate::model::{Build, ClassKey, CompileUnit, CopyDetail, Detail, Measure, Span, add, own_code, spans};
use crate::timing;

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

/// Leaves out the units that other files have supplied.
pub fn measure(
    image: &Image,
    mut request: Request,
    hooks: Hooks<'_>,
    is_supplied: &dyn Fn(&Unit<'_>) -> bool,
) -> Result<MeasuredImage> {
    let mut program = timing::phase("open the units", || Program::open(image));
    program.replaced_lists = hooks.replaced_lists;
    if request.prefers_functions && request.detail == Detail::Units {
        request = with_functions_worth_keeping(request, &program);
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
    // Finding where values are needed takes the machine code too. That is done only for unoptimised units, so an
    // optimised build does not pay for reading its code.
    if auditor.is_none() && plan.units.iter().any(|unit| has_needs(&program, unit, request)) {
        auditor = Some(Auditor::new(&program));
    }
    let listed: Vec<UnitId> = plan.units.iter().filter(|plan| !plan.is_shared).map(|plan| plan.unit).collect();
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
    // The units' tables are freed in parallel, since freeing them on one thread would leave the others idle.
    std::mem::take(&mut program.units).into_par_iter().for_each(drop);
    Ok(MeasuredImage { build, fingerprints })
}

fn classes_in_type_units(program: &Program<'_>) -> Vec<ClassKey> {
    let type_units = program.units.par_iter().filter(|unit| unit.is_type_unit());
    let outlines = type_units.filter_map(|unit| program.outline(unit, Detail::Lines, &mut Default::default()).ok());
    outlines.flat_map_iter(|outline| outline.classes).collect()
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
    let mut units: Vec<CompileUnit> = listed.par_iter().map(|&id| describe(program.unit(id), program.image)).collect();
    let mut unit_numbers = vec![None; program.units.len()];
    for (number, id) in (0..).zip(listed) {
        unit_numbers[id.0 as usize] = Some(number);
    }

    let measure = |plan: &UnitPlan| {
        let has_needs = auditor.is_some() && has_needs(program, plan, request);
        let auditor = if request.is_audited() || has_needs { auditor } else { None };
        let unit = program.unit(plan.unit);
        let job = Job { program, unit, rows: &[], request, auditor, inspect, has_needs, unit_numbers: &unit_numbers };
        units::measure_unit(job, plan)
    };
    let all = units::measure_all(program, &plan.units, measure);
    // Which unit hits the limit on work depends on thread timing, so the whole file is refused and not just that unit.
    program.check_steps().in_file(program.image.debug_name())?;

    let MeasuredUnits { code, line_table, globals, mut gaps } = all;
    for (number, tally) in &code.tallies {
        units[*number as usize].tally += tally;
    }
    gaps.splice(0..0, program.gaps.iter().chain(&plan.gaps).cloned());
    let build = Build {
        measure: request.measure,
        units,
        functions: code.functions,
        line_table,
        globals,
        code_bytes: program.image.code.size,
        audited_bytes: code.audited_bytes,
        not_audited: code.not_audited,
        discarded_functions: plan.discarded_functions,
        folded_functions: plan.folded_functions,
        untracked_functions: Some(code.untracked_functions),
        classes: code.classes,
        oddities: code.oddities,
        gaps,
        ..Build::default()
    };
    Ok((build, code.spans))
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

/// Raises the request to `Detail::Functions` where that is worth up to 50% more time and memory. Nobody notices the
/// cost in a small program. A large one needs functions only in C++ and Rust, to tell the project's own code from its
/// libraries'.
fn with_functions_worth_keeping(request: Request, program: &Program<'_>) -> Request {
    const SMALL_PROGRAM_BYTES: usize = 32 << 20;
    let units = || program.code_units.iter().map(|&id| program.unit(id));
    if units().map(|unit| unit.data.bytes.len()).sum::<usize>() <= SMALL_PROGRAM_BYTES {
        Request { detail: Detail::Functions, ..request }
    } else if units().any(|unit| own_code::inlines_its_library(language(unit))) {
        Request { detail: Detail::Functions, names_library_functions: false, ..request }
    } else {
        request
    }
}
