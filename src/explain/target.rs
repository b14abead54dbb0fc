//! A build that is open for questions. Each reads only the functions that it concerns.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};

use rayon::prelude::*;

use super::candidates;
use super::place::{Address, is_named};
use super::probe::probe;
use super::stop::Stop;
use crate::audit::Auditor;
use crate::dwarf::{Damage, Entry, EntryId, Program, Row, Unit};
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
    /// For each program, once a question concerns it.
    auditors: Vec<OnceLock<Auditor>>,
    loader: &'a Loader,
    /// What has turned out to be unreadable so far.
    gaps: Mutex<Vec<Gap>>,
}

/// The stops of one source line.
#[derive(Default)]
pub struct LineStops {
    /// The first few.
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

    fn note(&self, gaps: impl IntoIterator<Item = Gap>) {
        if let Ok(mut known) = self.gaps.lock() {
            known.extend(gaps);
        }
    }

    fn index_of(&self, program: &Program<'a>) -> usize {
        (std::ptr::from_ref(program).addr() - self.programs.as_ptr().addr()) / size_of::<Program<'_>>()
    }

    fn auditor(&self, program: &Program<'a>) -> &Auditor {
        self.auditors[self.index_of(program)].get_or_init(|| Auditor::new(program))
    }

    /// Most answers hold no entry value. One that does is worked out again, with every call in the image known.
    fn with_callers<T>(&self, answer: impl Fn() -> T) -> T {
        let first = answer();
        let asked = self.programs.iter().zip(&self.auditors).filter_map(|(program, it)| Some((program, it.get()?)));
        let wanting: Vec<_> = asked.filter(|(_, auditor)| auditor.wants_callers()).collect();
        wanting.par_iter().for_each(|(program, auditor)| auditor.survey_callers(program));
        if wanting.is_empty() { first } else { answer() }
    }

    /// Asks each unit, in parallel, and notes the corrupt ones.
    fn each_unit<T: Send>(&self, ask: impl Fn(&Program<'a>, &Unit<'a>) -> Result<T, Damage> + Sync) -> Vec<T> {
        self.programs
            .par_iter()
            .flat_map_iter(|program| self.each_unit_of(program, |unit| ask(program, unit)))
            .collect()
    }

    fn each_unit_of<T: Send>(
        &self,
        program: &Program<'a>,
        ask: impl Fn(&Unit<'a>) -> Result<T, Damage> + Sync,
    ) -> Vec<T> {
        let answer = |unit| ask(unit).map_err(|cause| self.note([program.corrupt(unit, &cause)])).ok();
        program.code_units.par_iter().map(|&id| program.unit(id)).filter_map(answer).collect()
    }

    /// The unit's functions and rows, or None if it is corrupt.
    fn open(&self, program: &Program<'a>, unit: &Unit<'a>) -> Result<Option<(UnitPlan, Vec<Row>)>, Damage> {
        let plan = Plan::new(program, &[unit.id], Detail::Units);
        self.note(plan.gaps);
        let Some(plan) = plan.units.into_iter().find(|plan| plan.unit == unit.id) else { return Ok(None) };
        let rows = line_table::read(program, &plan, line_table::Extra::Rows)?.rows;
        Ok(Some((plan, rows)))
    }

    /// Measures the functions that hold code of a source function with this last name or this symbol.
    pub fn functions_called(&self, name: &str) -> Result<Build> {
        let bare = without_template_arguments(name);
        let last = bare.rsplit("::").next().unwrap_or(&bare);
        let hosts_in = |program: &Program<'a>| {
            let is_wanted = |entry: Entry<'_>| {
                let has_name = program
                    .name(entry)
                    .is_some_and(|own| own.starts_with(last) && without_template_arguments(&own) == last);
                has_name || name.starts_with('_') && program.linkage_name(entry).is_some_and(|symbol| symbol == name)
            };
            self.each_unit_of(program, |unit| program.hosts(unit, is_wanted)).concat()
        };
        let hosts: Vec<Vec<EntryId>> = self.programs.par_iter().map(hosts_in).collect();
        let measure = |(program, hosts): (&Program<'a>, &Vec<EntryId>)| {
            measure::measure_only(program, hosts, (!hosts.is_empty()).then(|| self.auditor(program)))
        };
        let parts = self.with_callers(|| self.programs.par_iter().zip(&hosts).map(measure).collect::<Result<Vec<_>>>());
        let mut build = Build::merge(self.name.clone(), parts?);
        self.note(std::mem::take(&mut build.gaps));
        build.map_paths(&self.loader.path_maps);
        Ok(build)
    }

    /// The unqualified name of every function with code.
    pub fn function_names(&self) -> BTreeSet<String> {
        let names = |program: &Program<'a>, unit: &Unit<'a>| {
            let mut names = Vec::new();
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

    /// The one source file that `wanted` names. Failing that, a path from another checkout names the file that it ends like.
    pub fn file(&self, wanted: &str) -> Result<Arc<str>> {
        let files_where = |keep: &(dyn Fn(&str) -> bool + Sync)| -> BTreeSet<Arc<str>> {
            let of_unit = |_: &Program<'a>, unit: &Unit<'a>| {
                Ok(unit.files_named(keep).into_iter().map(|file| file.1).collect::<Vec<_>>())
            };
            self.each_unit(of_unit).into_iter().flatten().collect()
        };
        let is_mapped = !self.loader.path_maps.is_empty();
        let namesakes = files_where(&|name| is_mapped || name == paths::file_name(wanted));
        let tests: [&dyn Fn(&str) -> bool; 3] = [
            &|file| self.root.relative(file) == wanted || self.mapped(file) == wanted,
            &|file| is_named(file, wanted) || is_named(&self.mapped(file), wanted),
            &|file| self.root.inside(file).is_some_and(|relative| is_named(wanted, relative)),
        ];
        let relative = |file: &Arc<str>| self.root.relative(file).to_owned();
        for test in tests {
            match &namesakes.iter().filter(|file| test(file)).collect::<Vec<_>>()[..] {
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

    /// Where the address lies in this program's own terms. Several statics can share a name.
    fn resolve(program: &Program<'a>, address: &Address) -> Vec<u64> {
        let starts = match &address.start {
            None => vec![program.image.code.shift],
            Some(name) => program.image.addresses_of(name),
        };
        starts.into_iter().map(|start| start.wrapping_add(address.offset)).collect()
    }

    /// A calling frame is looked up a byte before its return address, inside the call.
    pub fn at_address(&self, wanted: &Address, is_return_address: bool) -> Result<Stop> {
        let resolved: Vec<Vec<u64>> = self.programs.par_iter().map(|program| Self::resolve(program, wanted)).collect();
        if let Some(name) = wanted.start.as_ref().filter(|_| resolved.iter().all(Vec::is_empty)) {
            let symbols = self.programs.iter().flat_map(|it| it.image.symbols()).map(|it| names::demangle(&it.name));
            return Err(candidates::unknown(
                &self.name,
                format_args!("has no symbol or section {name}"),
                name,
                symbols,
            ));
        }
        if let Some((program, several)) = self.programs.iter().zip(&resolved).find(|it| it.1.len() > 1) {
            let shown = several.iter().map(|it| format!("{:#x}", it.wrapping_sub(program.image.code.shift)));
            return Err(candidates::listing(
                &self.name,
                format_args!("{wanted} is ambiguous; choose one of:"),
                &Vec::from_iter(shown),
            ));
        }
        let ask = |program: &Program<'a>, unit: &Unit<'a>| {
            let Some(address) = resolved[self.index_of(program)].first() else { return Ok(None) };
            let address = address.wrapping_sub(is_return_address.into());
            if !program.may_hold(unit, address) {
                return Ok(None);
            }
            let Some((plan, rows)) = self.open(program, unit)? else { return Ok(None) };
            let function = plan.rows_by_function(program, &[Row { address, ..Row::default() }])?.pop();
            function
                .map(|(function, _)| {
                    probe(program, self.auditor(program), function, &rows, |mut it| it.at_address(address))
                })
                .transpose()
        };
        let mut stops: Vec<Stop> = self.with_callers(|| self.each_unit(ask)).into_iter().flatten().collect();
        // Within one object, later ones are folded copies.
        stops.dedup_by(|a, b| a.object == b.object);
        if stops.len() > 1 {
            let objects: Vec<String> = stops.into_iter().map(|stop| stop.object).collect();
            return Err(candidates::listing(
                &self.name,
                format_args!("several objects have code at {wanted}; name one of:"),
                &objects,
            ));
        }
        let advice =
            "for an address from a running process, subtract where it was loaded, or let `dbgstats gdb` do that";
        stops.pop().ok_or_else(|| {
            Error::in_file(&self.name, format_args!("no function with debug info holds {wanted}; {advice}"))
        })
    }

    /// Keeps the first `wanted` stops. Rows that are no statement count only if the line has no other.
    pub fn at_line(&self, file: &str, line: u32, wanted: usize) -> LineStops {
        let scan = |program: &Program<'a>, unit: &Unit<'a>| {
            let numbers: Vec<u32> = unit
                .files_named(&|name| name == paths::file_name(file))
                .into_iter()
                .filter(|it| &*it.1 == file)
                .map(|it| it.0)
                .collect();
            let mut rows = Vec::new();
            if !numbers.is_empty() {
                unit.each_sequence(|span, sequence| {
                    let is_live = program.image.code.contains(span.start);
                    rows.extend(sequence.iter().filter(|row| is_live && row.line > 0 && numbers.contains(&row.file)));
                })?;
            }
            let lines: BTreeSet<u32> = rows.iter().map(|row: &Row| row.line).collect();
            rows.retain(|row| row.line == line);
            Ok((std::ptr::from_ref(unit).addr(), rows, lines))
        };
        let mut found = LineStops::default();
        let mut hits = BTreeMap::new();
        for (key, rows, lines) in self.each_unit(scan).into_iter().filter(|scanned| !scanned.2.is_empty()) {
            found.lines_with_code.extend(lines);
            hits.extend((!rows.is_empty()).then_some((key, rows)));
        }
        let has_statements = hits.values().flatten().any(|row| row.is_statement);
        let ask = |program: &Program<'a>, unit: &Unit<'a>| {
            let key = std::ptr::from_ref(unit).addr();
            let Some(rows) = hits.get(&key) else { return Ok(Vec::new()) };
            let Some((plan, table)) = self.open(program, unit)? else { return Ok(Vec::new()) };
            let mut rows: Vec<Row> = rows.iter().copied().filter(|row| row.is_statement || !has_statements).collect();
            // The table has left out the rows of discarded code.
            rows.retain(|row| {
                let here = &table[rows_in(&table, |row| row.address, Span::sized(row.address, 1))];
                here.iter().any(|kept| (kept.file, kept.line) == (row.file, row.line))
            });
            rows.sort_by_key(|row| row.address);
            let hosts = plan.rows_by_function(program, &rows)?;
            let auditor = self.auditor(program);
            hosts
                .iter()
                .map(|(function, rows)| probe(program, auditor, *function, &table, |mut it| it.at_rows(rows, wanted)))
                .collect()
        };
        let mut starts = BTreeSet::new();
        for (stops, total) in self.with_callers(|| self.each_unit(ask)).into_iter().flatten() {
            // Several units describe one copy of an inline function that the linker kept.
            if stops.first().is_some_and(|stop: &Stop| starts.insert((stop.object.clone(), stop.address))) {
                found.total += total;
                found.stops.extend(stops.into_iter().take(wanted - found.stops.len()));
            }
        }
        found
    }
}
