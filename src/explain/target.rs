//! The debug info and code of a build, opened so that `explain` can ask about an address, a line or a function. Each
//! question reads only the functions that it concerns.
//!
//! A [`Stop`] is what a debugger finds at one address. A [`Gap`] here is a part of the debug info that is missing or
//! corrupt, and not a hole in a variable's location.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};

use rayon::prelude::*;

use super::candidates;
use super::function::FunctionExplainer;
use super::place::{Address, is_named};
use super::stop::Stop;
use crate::audit::Auditor;
use crate::dwarf::{Body, Damage, Entry, EntryId, Program, Row, Unit, UnitId};
use crate::error::{Error, Result};
use crate::input::Image;
use crate::load::Loader;
use crate::measure::frame_rows::rows_in;
use crate::measure::plan::{Plan, UnitPlan};
use crate::measure::{self, line_table};
use crate::model::names::{self, without_template_arguments};
use crate::model::paths::{self, PathMap, Root};
use crate::model::{Build, Detail, Gap, Span};

pub struct Target<'a> {
    pub name: String,
    pub root: Root,
    programs: Vec<Program<'a>>,
    /// One for each program, made when a question first concerns that program.
    auditors: Vec<OnceLock<Auditor>>,
    loader: &'a Loader,
    /// What has turned out to be unreadable so far.
    gaps: Mutex<Vec<Gap>>,
}

/// An index into a target's programs. An archive or a folder has one program for each object.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ProgramId(usize);

/// The stops of one source line.
#[derive(Default)]
pub struct LineStops {
    /// The first few of the `total` stops.
    pub stops: Vec<Stop>,
    pub total: usize,
    /// The lines of the same file that have code.
    pub lines_with_code: BTreeSet<u32>,
}

impl<'a> Target<'a> {
    pub fn new(name: String, images: &'a [Image], mut gaps: Vec<Gap>, loader: &'a Loader) -> Self {
        let programs: Vec<Program<'a>> = images.par_iter().map(Program::open).collect();
        gaps.extend(programs.iter().flat_map(|program| program.gaps.clone()));
        let units = programs.iter().flat_map(|program| program.code_units.iter().map(|&id| program.unit(id)));
        let places: Vec<(String, String)> = units.map(|unit| (unit.directory_path(), unit.source_path())).collect();
        let root = Root::of_units(places.iter().map(|(directory, path)| (directory.as_str(), path.as_str())));
        let auditors = programs.iter().map(|_| OnceLock::new()).collect();
        Self { name, root, programs, auditors, loader, gaps: Mutex::new(gaps) }
    }

    pub fn gaps(&self) -> Vec<Gap> {
        let mut gaps = self.gaps.lock().map(|gaps| gaps.clone()).unwrap_or_default();
        gaps.sort_by(|a, b| a.message.cmp(&b.message));
        gaps.dedup();
        gaps
    }

    fn add_gaps(&self, gaps: impl IntoIterator<Item = Gap>) {
        if let Ok(mut known) = self.gaps.lock() {
            known.extend(gaps);
        }
    }

    fn program(&self, id: ProgramId) -> &Program<'a> {
        &self.programs[id.0]
    }

    fn program_ids(&self) -> impl IndexedParallelIterator<Item = ProgramId> {
        (0..self.programs.len()).into_par_iter().map(ProgramId)
    }

    fn auditor(&self, id: ProgramId) -> &Auditor {
        self.auditors[id.0].get_or_init(|| Auditor::new(self.program(id)))
    }

    /// Judging an entry value takes a survey of every call in the image, which is slow, and most answers have no entry
    /// value. So the answer is first worked out without the survey, and again with it only if that turned out to
    /// matter.
    fn with_callers<T>(&self, answer: impl Fn() -> T) -> T {
        let first_answer = answer();
        let wants_callers = |id: &ProgramId| self.auditors[id.0].get().is_some_and(Auditor::wants_callers);
        let to_survey: Vec<ProgramId> = self.program_ids().filter(wants_callers).collect();
        if to_survey.is_empty() {
            return first_answer;
        }
        to_survey.par_iter().for_each(|&id| self.auditor(id).survey_callers(self.program(id)));
        answer()
    }

    /// Calls `ask` for each unit, in parallel. A corrupt unit gives no answer, and is added to the gaps.
    fn each_unit<T: Send>(&self, ask: impl Fn(ProgramId, &Unit<'a>) -> Result<T, Damage> + Sync) -> Vec<T> {
        self.program_ids().flat_map_iter(|id| self.each_unit_of(self.program(id), |unit| ask(id, unit))).collect()
    }

    fn each_unit_of<T: Send>(
        &self,
        program: &Program<'a>,
        ask: impl Fn(&Unit<'a>) -> Result<T, Damage> + Sync,
    ) -> Vec<T> {
        let answer = |unit| match ask(unit) {
            Ok(answer) => Some(answer),
            Err(cause) => {
                self.add_gaps([program.corrupt(unit, &cause)]);
                None
            }
        };
        program.code_units.par_iter().map(|&id| program.unit(id)).filter_map(answer).collect()
    }

    /// The unit's functions and its line table, or None if it is corrupt.
    fn open(&self, program: &Program<'a>, unit: &Unit<'a>) -> Result<Option<(UnitPlan, Vec<Row>)>, Damage> {
        let plan = Plan::new(program, &[unit.id], Detail::Units);
        self.add_gaps(plan.gaps);
        let Some(plan) = plan.units.into_iter().find(|plan| plan.unit == unit.id) else { return Ok(None) };
        let rows = line_table::read(program, &plan, line_table::Extra::Rows)?.rows;
        Ok(Some((plan, rows)))
    }

    /// Reads one function, and hands it to `ask`.
    fn explain_function<T>(
        &self,
        id: ProgramId,
        function: EntryId,
        line_table: &[Row],
        ask: impl FnOnce(&mut FunctionExplainer<'_, '_>) -> Result<T, Damage>,
    ) -> Result<T, Damage> {
        let mut body = Body::new(self.program(id));
        body.read(function)?;
        ask(&mut FunctionExplainer::new(self.program(id), self.auditor(id), &body, line_table))
    }

    /// Measures every function that holds code of the named source function, inlined or not. Only the last component
    /// of a qualified name is compared. The name may also be a mangled symbol.
    pub fn functions_called(&self, name: &str) -> Result<Build> {
        let bare = without_template_arguments(name);
        let last = bare.rsplit("::").next().unwrap_or(&bare);
        // The machine functions that hold a copy of the wanted one.
        let hosts_in = |program: &Program<'a>| {
            let is_wanted = |entry: Entry<'_>| {
                let has_name = program
                    .name(entry)
                    .is_some_and(|own| own.starts_with(last) && without_template_arguments(&own) == last);
                has_name || (name.starts_with('_') && program.linkage_name(entry).is_some_and(|symbol| symbol == name))
            };
            self.each_unit_of(program, |unit| program.hosts(unit, is_wanted)).concat()
        };
        let hosts: Vec<Vec<EntryId>> = self.programs.par_iter().map(hosts_in).collect();
        let measure = |id: ProgramId| {
            let hosts = &hosts[id.0];
            let auditor = if hosts.is_empty() { None } else { Some(self.auditor(id)) };
            measure::measure_only(self.program(id), hosts, auditor)
        };
        let parts = self.with_callers(|| self.program_ids().map(measure).collect::<Result<Vec<_>>>());
        let mut build = Build::merge(self.name.clone(), parts?);
        self.add_gaps(std::mem::take(&mut build.gaps));
        build.map_paths(&self.loader.path_maps);
        Ok(build)
    }

    /// The unqualified name of every function with code.
    pub fn function_names(&self) -> BTreeSet<String> {
        let names = |id: ProgramId, unit: &Unit<'a>| {
            let (program, mut names) = (self.program(id), Vec::new());
            // No function is wanted. The search serves only to visit each source function once.
            program.hosts(unit, |entry| {
                names.extend(program.name(entry).map(|name| without_template_arguments(&name)));
                false
            })?;
            Ok(names)
        };
        self.each_unit(names).into_iter().flatten().collect()
    }

    /// The path as `--path-map` rewrites it.
    pub fn mapped(&self, path: &str) -> String {
        PathMap::apply(&self.loader.path_maps, &self.root, path).unwrap_or_else(|| path.to_owned())
    }

    /// The checksum that a line table has for this file, which is a path after `--path-map`.
    pub fn checksum_of(&self, file: &str) -> Option<u64> {
        let is_mapped = !self.loader.path_maps.is_empty();
        let in_unit = |_: ProgramId, unit: &Unit<'a>| {
            let mut files = unit.files_named(&|name| is_mapped || name == paths::file_name(file)).into_iter();
            Ok(files.find(|(_, path)| self.mapped(path) == file).and_then(|(index, _)| unit.checksum(index)))
        };
        self.each_unit(in_unit).into_iter().flatten().next()
    }

    /// The one source file that `wanted` names. It is tried as a whole path, then as the end of a path, and last as a
    /// path from another checkout, which ends with the file's relative path.
    pub fn file(&self, wanted: &str) -> Result<Arc<str>> {
        let files_where = |keep: &(dyn Fn(&str) -> bool + Sync)| -> BTreeSet<Arc<str>> {
            let of_unit = |_: ProgramId, unit: &Unit<'a>| {
                Ok(unit.files_named(keep).into_iter().map(|(_, path)| path).collect::<Vec<_>>())
            };
            self.each_unit(of_unit).into_iter().flatten().collect()
        };
        let is_mapped = !self.loader.path_maps.is_empty();
        // `--path-map` may change a file's name too, so with a map every file has to be considered.
        let with_same_name = files_where(&|name| is_mapped || name == paths::file_name(wanted));
        // The three ways to match, in the order that the comment on this method gives.
        let tests: [&dyn Fn(&str) -> bool; 3] = [
            &|file| self.root.relative(file) == wanted || self.mapped(file) == wanted,
            &|file| is_named(file, wanted) || is_named(&self.mapped(file), wanted),
            &|file| self.root.inside(file).is_some_and(|relative| is_named(wanted, relative)),
        ];
        let relative = |file: &Arc<str>| self.root.relative(file).to_owned();
        for test in tests {
            let matching: Vec<&Arc<str>> = with_same_name.iter().filter(|file| test(file)).collect();
            match matching.as_slice() {
                [] => {}
                [only] => return Ok(Arc::clone(only)),
                several => {
                    let names: Vec<String> = several.iter().map(|file| relative(file)).collect();
                    return Err(candidates::listing(
                        &self.name,
                        format_args!("{wanted} is ambiguous; choose one of:"),
                        &names,
                    ));
                }
            }
        }
        let problem = format_args!("has no source file {wanted}");
        Err(candidates::unknown(&self.name, problem, wanted, files_where(&|_| true).iter().map(relative)))
    }

    /// The addresses that `address` may mean in this program. There are several if static functions share its name.
    fn resolve(program: &Program<'a>, address: &Address) -> Vec<u64> {
        let starts = match &address.start {
            None => vec![program.image.code.shift],
            Some(name) => program.image.addresses_of(name),
        };
        starts.into_iter().map(|start| start.wrapping_add(address.offset)).collect()
    }

    /// For each program, the one address that `wanted` means there, if any.
    fn resolve_in_each_program(&self, wanted: &Address) -> Result<Vec<Option<u64>>> {
        let resolved: Vec<Vec<u64>> = self.programs.par_iter().map(|program| Self::resolve(program, wanted)).collect();
        if let Some(name) = &wanted.start
            && resolved.iter().all(Vec::is_empty)
        {
            let symbols = self.programs.iter().flat_map(|it| it.image.symbols()).map(|it| names::demangle(&it.name));
            let problem = format_args!("has no symbol or section {name}");
            return Err(candidates::unknown(&self.name, problem, name, symbols));
        }
        for (program, addresses) in self.programs.iter().zip(&resolved) {
            if addresses.len() > 1 {
                let shift = program.image.code.shift;
                let shown: Vec<String> = addresses.iter().map(|it| format!("{:#x}", it.wrapping_sub(shift))).collect();
                let problem = format_args!("{wanted} is ambiguous; choose one of:");
                return Err(candidates::listing(&self.name, problem, &shown));
            }
        }
        Ok(resolved.iter().map(|addresses| addresses.first().copied()).collect())
    }

    /// The stop at an address. A return address is looked up one byte earlier, inside its call, as a debugger does.
    pub fn at_address(&self, wanted: &Address, is_return_address: bool) -> Result<Stop> {
        let resolved = self.resolve_in_each_program(wanted)?;
        let ask = |id: ProgramId, unit: &Unit<'a>| {
            let Some(address) = resolved[id.0] else { return Ok(None) };
            let address = if is_return_address { address.wrapping_sub(1) } else { address };
            let program = self.program(id);
            if !program.may_hold(unit, address) {
                return Ok(None);
            }
            let Some((plan, line_table)) = self.open(program, unit)? else { return Ok(None) };
            let mut holders = plan.rows_by_function(program, &[Row { address, ..Row::default() }])?;
            let Some((function, _)) = holders.pop() else { return Ok(None) };
            self.explain_function(id, function, &line_table, |function| function.at_address(address)).map(Some)
        };
        let mut stops: Vec<Stop> = self.with_callers(|| self.each_unit(ask)).into_iter().flatten().collect();
        // If several units of one object have code here, the later ones describe copies that the linker folded.
        stops.dedup_by(|a, b| a.object == b.object);
        if stops.len() > 1 {
            let objects: Vec<String> = stops.into_iter().map(|stop| stop.object).collect();
            let problem = format_args!("several objects have code at {wanted}; name one of:");
            return Err(candidates::listing(&self.name, problem, &objects));
        }
        let advice =
            "for an address from a running process, subtract where it was loaded, or let `dbgstats gdb` do that";
        stops.pop().ok_or_else(|| {
            Error::in_file(&self.name, format_args!("no function with debug info holds {wanted}; {advice}"))
        })
    }

    /// Finds the stops of a line, and keeps the first `wanted` of them. Rows that are not statements count only if
    /// the line has no statement anywhere.
    pub fn at_line(&self, file: &str, line: u32, wanted: usize) -> LineStops {
        let scan = |id: ProgramId, unit: &Unit<'a>| {
            let mut rows = rows_of_file(self.program(id), unit, file)?;
            let lines: BTreeSet<u32> = rows.iter().map(|row| row.line).collect();
            rows.retain(|row| row.line == line);
            Ok((id, unit.id, rows, lines))
        };
        let mut found = LineStops::default();
        let mut rows_by_unit: BTreeMap<(ProgramId, UnitId), Vec<Row>> = BTreeMap::new();
        for (program, unit, rows, lines) in self.each_unit(scan) {
            found.lines_with_code.extend(lines);
            if !rows.is_empty() {
                rows_by_unit.insert((program, unit), rows);
            }
        }
        let has_statements = rows_by_unit.values().flatten().any(|row| row.is_statement);
        let ask = |id: ProgramId, unit: &Unit<'a>| {
            let Some(rows) = rows_by_unit.get(&(id, unit.id)) else { return Ok(Vec::new()) };
            let rows = rows.iter().copied().filter(|row| row.is_statement || !has_statements).collect();
            self.stops_in_unit(id, unit, rows, wanted)
        };
        let mut first_stops = BTreeSet::new();
        for (stops, total) in self.with_callers(|| self.each_unit(ask)).into_iter().flatten() {
            // The linker keeps one copy of an inline function, but several units may describe that copy.
            let Some(first) = stops.first() else { continue };
            let is_new_copy = first_stops.insert((first.object.clone(), first.address));
            if is_new_copy {
                found.total += total;
                found.stops.extend(stops.into_iter().take(wanted - found.stops.len()));
            }
        }
        found
    }

    /// For each function that has some of these rows, its first `wanted` stops and the number of all its stops.
    fn stops_in_unit(
        &self,
        id: ProgramId,
        unit: &Unit<'a>,
        mut rows: Vec<Row>,
        wanted: usize,
    ) -> Result<Vec<(Vec<Stop>, usize)>, Damage> {
        let Some((plan, line_table)) = self.open(self.program(id), unit)? else { return Ok(Vec::new()) };
        // A row that the line table has left out belongs to discarded code.
        rows.retain(|row| {
            let at_address = &line_table[rows_in(&line_table, |row| row.address, Span::sized(row.address, 1))];
            at_address.iter().any(|kept| kept.file == row.file && kept.line == row.line)
        });
        rows.sort_by_key(|row| row.address);
        let mut stops = Vec::new();
        for (function, rows) in plan.rows_by_function(self.program(id), &rows)? {
            stops.push(self.explain_function(id, function, &line_table, |function| function.at_rows(&rows, wanted))?);
        }
        Ok(stops)
    }
}

/// The unit's rows that name a line of this file.
fn rows_of_file(program: &Program<'_>, unit: &Unit<'_>, file: &str) -> Result<Vec<Row>, Damage> {
    let with_same_name = unit.files_named(&|name| name == paths::file_name(file));
    let numbers: Vec<u32> =
        with_same_name.into_iter().filter(|(_, path)| &**path == file).map(|(number, _)| number).collect();
    let mut rows = Vec::new();
    if !numbers.is_empty() {
        unit.each_sequence(|span, sequence| {
            if program.image.code.contains(span.start) {
                rows.extend(sequence.iter().filter(|row| row.line > 0 && numbers.contains(&row.file)));
            }
        })?;
    }
    Ok(rows)
}
