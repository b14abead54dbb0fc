//! Folding instances into source functions and variables as they are measured.

use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::Request;
use super::coverage::Coverage;
use super::frame_rows::FrameRows;
use super::marks::{self, Marks};
use crate::audit::{Flaw, FunctionAudit};
use crate::dwarf::{Body, Damage, DebuggerView, Entry, Program, Row, SourceLine, Unit, Variable, steps_over};
use crate::model::paths::UNKNOWN_FILE;
use crate::model::{CodeCounts, Counts, Detail, Finding, Lack, LineMark, SourceFunction, SourceVariable};

/// Each variable has a mark for each of its lines, which is quadratic in a generated function.
const MOST_MARKS: usize = 1 << 23;
/// Setting a flag costs half as much as passing over a row.
const MARKS_PER_STEP: u64 = 16;

struct Record {
    function: SourceFunction,
    /// For each variable that the origin declares, its index in the function once it has been met.
    declared: Vec<Option<usize>>,
    /// How many earlier variables of the origin have each one's name and line.
    ordinals: Vec<u32>,
    /// For each of the function's variables, its latest unit and the counts there, which are not yet packed.
    open_shares: Vec<(u32, Counts)>,
}

pub struct Recorder<'p> {
    program: &'p Program<'p>,
    detail: Detail,
    /// Indexed like the body's origins.
    records: Vec<Option<Record>>,
    frame_rows: FrameRows,
    marks: Marks,
    keeps_lacks: bool,
    /// The name of the function just read, if lacks are kept.
    holder: Option<Arc<str>>,
    pub oversized_functions: u64,
}

/// A function with its name and place, and nothing counted.
pub fn describe_function(program: &Program<'_>, entry: Entry<'_>) -> SourceFunction {
    let (name, declaration) = (program.function_name(entry), program.function_declaration(entry));
    SourceFunction {
        name: name.qualified.into(),
        namespace_length: name.namespace_length as u32,
        linkage_name: program.linkage_name(entry).unwrap_or_default().into(),
        file: declaration.file.cloned().unwrap_or_else(|| Arc::from(UNKNOWN_FILE)),
        line: declaration.line,
        ..SourceFunction::default()
    }
}

/// As `describe_function`, for a frame. One that names no file takes its unit's if the compiler made it up,
/// and otherwise that of its code.
pub fn describe_frame(program: &Program<'_>, body: &Body<'_>, frame: usize) -> SourceFunction {
    let origin = body.origins.entry(body.frames[frame].origin);
    let mut function = describe_function(program, origin);
    if &*function.file == UNKNOWN_FILE && !program.declaration(origin).has_bad_file {
        let is_made_up = program.holder(origin, gimli::DW_AT_artificial).is_some() && function.line == 0;
        let of_unit = origin.unit.source_file();
        let of_code = || program.file_at(body.frames[frame].entry.unit, body.own_address(frame)?);
        let file = of_unit.filter(|_| is_made_up).or_else(of_code).or(of_unit.filter(|_| frame == 0));
        function.file = file.cloned().unwrap_or(function.file);
    }
    function
}

/// A variable with its name and place, and nothing counted.
pub fn describe_variable(program: &Program<'_>, entry: Entry<'_>, function_file: &Arc<str>) -> SourceVariable {
    let declaration = program.declaration(entry);
    SourceVariable {
        name: program.name(entry).unwrap_or_default().into(),
        file: declaration.file.filter(|&file| !Arc::ptr_eq(file, function_file) && file != function_file).cloned(),
        line: declaration.line,
        is_parameter: entry.tag() == gimli::DW_TAG_formal_parameter,
        ..SourceVariable::default()
    }
}

/// What one frame adds to the counts of code.
pub fn code_of(body: &Body<'_>, index: usize) -> CodeCounts {
    let frame = &body.frames[index];
    let bytes = body.scopes[frame.scope].bytes;
    let call_sites = frame.call_sites;
    match index {
        0 => CodeCounts { functions: 1, function_bytes: bytes, inlined_instances: 0, call_sites },
        _ => CodeCounts { inlined_instances: u64::from(bytes > 0), call_sites, ..CodeCounts::default() },
    }
}

/// The entry for `unit`, which is the last one unless a new one is due.
fn share_of(by_unit: &mut Vec<(u32, CodeCounts)>, unit: u32) -> &mut CodeCounts {
    if by_unit.last().is_none_or(|last| last.0 != unit) {
        by_unit.reserve_exact(1);
        by_unit.push((unit, CodeCounts::default()));
    }
    let last = by_unit.len() - 1;
    &mut by_unit[last].1
}

impl<'p> Recorder<'p> {
    pub fn new(program: &'p Program<'p>, request: Request) -> Self {
        Self {
            program,
            detail: request.detail,
            keeps_lacks: request.keeps_lacks,
            holder: None,
            records: Vec::new(),
            frame_rows: FrameRows::default(),
            marks: Marks::default(),
            oversized_functions: 0,
        }
    }

    /// Records the frames of the function just read, as code of the build's unit number `owner`.
    pub fn add_frames(&mut self, body: &Body<'p>, owner: u32, unit: &Unit<'_>, rows: &[Row]) -> Result<(), Damage> {
        for (index, frame) in body.frames.iter().enumerate() {
            if self.records.len() <= frame.origin {
                self.records.resize_with(frame.origin + 1, || None);
            }
            let record = self.records[frame.origin].get_or_insert_with(|| {
                let function = describe_frame(self.program, body, index);
                Record { function, declared: Vec::new(), ordinals: Vec::new(), open_shares: Vec::new() }
            });
            if index == 0 && self.keeps_lacks {
                self.holder = Some(Arc::from(&*record.function.name));
            }
            let code = code_of(body, index);
            if code != CodeCounts::default() {
                *share_of(&mut record.function.by_unit, owner) += &code;
            }
        }
        if self.detail < Detail::Lines {
            return Ok(());
        }
        let records = &self.records;
        let declared = |frame: usize| {
            let function = &records[body.frames[frame].origin].as_ref().expect("recorded above").function;
            (&function.file, function.line)
        };
        let rows_visited = self.frame_rows.read(body, unit, rows, declared);
        let marks = body.variables.iter().map(|it| self.frame_rows.count_within(it.frame, body.scope_of(it)));
        if body.variables.len() * self.frame_rows.all().len() > MOST_MARKS && marks.sum::<usize>() > MOST_MARKS {
            self.frame_rows.clear();
            self.oversized_functions += 1;
        }
        self.marks.start_function();
        for (index, frame) in body.frames.iter().enumerate() {
            self.marks.fill_for_frame(&self.frame_rows.all()[self.frame_rows.of_frame(index)]);
            self.records[frame.origin].iter_mut().for_each(|record| self.marks.add_to(&mut record.function.lines));
        }
        self.program.spend(steps_over(rows_visited))
    }

    pub fn add_variable(
        &mut self,
        body: &Body<'p>,
        variable: &Variable<'p>,
        coverage: &Coverage<'p>,
        owner: u32,
        needs_from: Option<(&mut FunctionAudit<'_, 'p>, &DebuggerView<'_>)>,
    ) -> Result<(), Damage> {
        let origin = body.frames[variable.frame].origin;
        let Some(record) = &mut self.records[origin] else { return Ok(()) };
        let index = match self.detail {
            Detail::Functions => record.summed(variable.is_parameter()),
            _ => record.named(self.program, body, variable),
        };
        let source = &mut record.function.variables[index];
        if index == record.open_shares.len() {
            record.open_shares.push((owner, Counts::default()));
        }
        let (unit, counts) = &mut record.open_shares[index];
        if *unit != owner {
            source.by_unit.push(std::mem::replace(unit, owner), &std::mem::take(counts));
        }
        coverage.add_to(counts, variable);
        if self.detail < Detail::Lines {
            return Ok(());
        }

        let first_line = if source.file.is_none() { source.line } else { 0 };
        let scope = body.scope_of(variable);
        let steps = if needs_from.is_none() && coverage.flaws.is_empty() {
            let (rows, covered) =
                (self.frame_rows.of_frame(variable.frame), coverage.stretches.iter().map(|it| it.span));
            self.marks.fill_for_variable(rows, scope, covered, first_line) / MARKS_PER_STEP
        } else {
            let rows =
                Vec::from_iter(self.frame_rows.within(variable.frame, scope).filter(|row| row.line >= first_line));
            let mut steps = rows.len() as u64 / MARKS_PER_STEP;
            let needs = needs_from.into_iter().flat_map(|(audit, places)| {
                let needs = audit.needs(variable, &rows, places);
                steps += std::mem::take(&mut audit.steps);
                needs
            });
            self.marks.fill_from(rows.iter().zip(needs.chain(std::iter::repeat(None))).map(|(row, need)| {
                let mark = marks::at_row(row, coverage.at(row.address).is_some());
                let flaw = coverage.flaw_at(row.address).filter(|_| mark.has(LineMark::AVAILABLE));
                LineMark { need, cause: flaw.map(Flaw::cause), ..mark }
            }));
            steps
        };
        if let Some(holder) = &self.holder {
            source.lacks.extend(self.marks.list().iter().filter(|mark| !mark.is_available()).map(|mark| Lack {
                line: mark.line,
                is_statement: mark.has(LineMark::STATEMENT),
                holder: holder.clone(),
            }));
        }
        self.marks.add_to(&mut source.lines);
        self.program.spend(steps)
    }

    pub fn add_findings(
        &mut self,
        body: &Body<'p>,
        variable: &Variable<'p>,
        unit: u32,
        audit: &FunctionAudit<'_, 'p>,
        flaws: &[Flaw],
        places: &DebuggerView<'_>,
    ) {
        let Some(Record { function, .. }) = &mut self.records[body.frames[variable.frame].origin] else { return };
        let source = describe_variable(self.program, variable.entry, &function.file);
        let declared = SourceLine { file: source.file.as_ref().unwrap_or(&function.file), line: source.line };
        let mut evidence: Option<(&Flaw, Arc<str>)> = None;
        function.findings.extend(flaws.iter().map(|flaw| {
            let place = places.line_of_frame(variable.frame, flaw.span.start).unwrap_or(declared);
            let known = evidence.take().filter(|known| known.0.reads_like(flaw));
            let (_, evidence) = evidence.insert(known.unwrap_or_else(|| (flaw, audit.in_words(flaw, places).into())));
            Finding {
                cause: flaw.cause(),
                variable: source.name.clone(),
                declared_line: source.line,
                unit,
                file: place.file.clone(),
                line: place.line,
                address: flaw.span.start.wrapping_sub(self.program.image.code.shift),
                bytes: flaw.span.length(),
                calls: audit.calls_in(flaw.span).len() as u64,
                evidence: evidence.clone(),
            }
        }));
    }

    pub fn finish(self) -> Vec<SourceFunction> {
        let functions = self.records.into_iter().flatten().map(Record::close);
        functions.filter(|it| !it.by_unit.is_empty() || !it.variables.is_empty()).collect()
    }
}

impl Record {
    fn close(mut self) -> SourceFunction {
        for (variable, (unit, counts)) in self.function.variables.iter_mut().zip(&self.open_shares) {
            variable.by_unit.push(*unit, counts);
        }
        self.function
    }

    fn add(&mut self, variable: SourceVariable) -> usize {
        self.function.variables.push(variable);
        self.function.variables.len() - 1
    }

    /// The one record that stands for all parameters, or for all locals.
    fn summed(&mut self, is_parameter: bool) -> usize {
        let known = self.function.variables.iter().position(|variable| variable.is_parameter == is_parameter);
        known.unwrap_or_else(|| self.add(SourceVariable { is_parameter, ..SourceVariable::default() }))
    }

    fn named<'p>(&mut self, program: &'p Program<'p>, body: &Body<'p>, variable: &Variable<'p>) -> usize {
        // One that the origin does not declare gets a record per instance. They are folded when the build is merged.
        let Some(position) = variable.declared else {
            return self.add(describe_variable(program, variable.entry, &self.function.file));
        };
        let listed = body.origins.variables(body.frames[variable.frame].origin);
        if self.declared.is_empty() {
            self.declared.resize(listed.len(), None);
            self.function.variables.reserve_exact(listed.len());
            self.open_shares.reserve_exact(listed.len());
            let mut earlier: FxHashMap<_, u32> = FxHashMap::with_capacity_and_hasher(listed.len(), FxBuildHasher);
            self.ordinals.extend(listed.iter().map(|declared| {
                let key = (declared.entry.string(gimli::DW_AT_name), declared.entry.number(gimli::DW_AT_decl_line));
                let count = earlier.entry(key).or_default();
                std::mem::replace(count, *count + 1)
            }));
        }
        if let Some(index) = self.declared[position] {
            return index;
        }
        let described = describe_variable(program, listed[position].entry, &self.function.file);
        let index = self.add(SourceVariable { ordinal: self.ordinals[position], ..described });
        self.declared[position] = Some(index);
        index
    }
}
