//! Folding instances into source functions and variables as they are measured.

use std::sync::Arc;

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::Request;
use super::classes::ClassFinder;
use super::coverage::Coverage;
use super::describe::{describe_frame, describe_variable};
use super::frame_rows::{FrameRows, rows_in};
use super::lost_values::{AuditedFunction, Subject};
use super::variable_lines::{LineSetBuilder, mark_at_row};
use crate::audit::{Flaw, FunctionAudit};
use crate::dwarf::{Body, Damage, DebuggerView, Program, Row, SourceLine, Unit, Variable, steps_over};
use crate::model::{
    Classes, CodeCounts, CopyDetail, Counts, Detail, Finding, LineMark, LineSet, MissingCopy, SourceFunction,
    SourceVariable, Span, own_code, spans,
};

/// The limit on a function's rows times the variables in scope at each, which is quadratic in generated code.
const MAX_VARIABLE_ROWS: usize = 1 << 23;
/// How many rows can be added to a set of lines for the cost of one of the program's steps.
const ROWS_PER_STEP: u64 = 16;

/// One source function, as far as this run of functions shows it.
struct Record {
    function: SourceFunction,
    /// Where the function's part of the recorder's `variable_indices` starts.
    first_variable_index: usize,
}

pub struct Recorder<'p> {
    program: &'p Program<'p>,
    request: Request,
    /// Indexed like the body's origins.
    records: Vec<Option<Record>>,
    /// For each variable that a record's origin declares, its index among the function's variables.
    variable_indices: Vec<u32>,
    frame_rows: FrameRows,
    line_sets: LineSetBuilder,
    class_finder: ClassFinder,
    is_library_file: FxHashMap<&'p str, bool>,
    /// The name of the function just read, if missing copies are to be named.
    containing_function: Option<Arc<str>>,
    pub oversized_functions: u64,
}

/// What one frame adds to the counts of code.
pub fn code_of(body: &Body<'_>, index: usize) -> CodeCounts {
    let frame = &body.frames[index];
    let bytes = body.scopes[frame.scope].bytes;
    let call_sites = frame.call_sites;
    if index == 0 {
        CodeCounts { functions: 1, function_bytes: bytes, inlined_instances: 0, call_sites }
    } else {
        CodeCounts { inlined_instances: u64::from(bytes > 0), call_sites, ..CodeCounts::default() }
    }
}

impl<'p> Recorder<'p> {
    pub fn new(program: &'p Program<'p>, request: Request) -> Self {
        Self {
            program,
            request,
            records: Vec::new(),
            variable_indices: Vec::new(),
            frame_rows: FrameRows::default(),
            line_sets: LineSetBuilder::default(),
            class_finder: ClassFinder::default(),
            is_library_file: FxHashMap::default(),
            containing_function: None,
            oversized_functions: 0,
        }
    }

    /// Records the frames of the function just read, as code of the build's unit number `owner`.
    pub fn add_frames(&mut self, body: &Body<'p>, owner: u32, unit: &Unit<'_>, rows: &[Row]) -> Result<(), Damage> {
        for (index, frame) in body.frames.iter().enumerate() {
            if self.records.len() <= frame.origin {
                self.records.resize_with(frame.origin + 1, || None);
            }
            if self.records[frame.origin].is_none() {
                self.records[frame.origin] = Some(self.new_record(body, index));
            }
            record_of(&mut self.records, body, index).add_code(owner, &code_of(body, index));
        }
        if self.request.copies == CopyDetail::Named {
            self.containing_function = Some(Arc::from(&*record_of(&mut self.records, body, 0).function.name));
        }
        if self.request.detail == Detail::Lines { self.add_lines_of_frames(body, unit, rows) } else { Ok(()) }
    }

    /// Clears `has_no_lines` for the function of every frame, if this body has a statement row at all.
    pub fn note_lines_to_stop_on(&mut self, body: &Body<'p>, table: &[Row]) {
        let mut rows = body.spans(0).iter().flat_map(|&span| &table[rows_in(table, |row| row.address, span)]);
        if rows.any(|row| row.is_statement && row.line > 0) {
            for frame in 0..body.frames.len() {
                record_of(&mut self.records, body, frame).function.has_no_lines = false;
            }
        }
    }

    fn new_record(&mut self, body: &Body<'p>, frame: usize) -> Record {
        let mut function = match self.unnamed_library_file(body, frame) {
            Some(file) => SourceFunction::in_file(file.clone()),
            None => describe_frame(self.program, body, frame),
        };
        function.has_no_lines = self.request.detail == Detail::Lines;
        let first_variable_index = self.variable_indices.len();
        if self.request.detail >= Detail::Variables {
            self.declare_variables(body, frame, &mut function);
        }
        Record { function, first_variable_index }
    }

    /// The file of a frame's function, if that is a library's and the request does not name its functions.
    fn unnamed_library_file(&mut self, body: &Body<'p>, frame: usize) -> Option<&'p Arc<str>> {
        if self.request.names_library_functions {
            return None;
        }
        let file = self.program.function_declaration(body.origins.entry(body.frames[frame].origin)).file?;
        let is_library = *self.is_library_file.entry(file).or_insert_with(|| own_code::is_library_file(file));
        if is_library { Some(file) } else { None }
    }

    /// Gives the function all the variables that its origin declares, in source order.
    fn declare_variables(&mut self, body: &Body<'p>, frame: usize, function: &mut SourceFunction) {
        let listed = body.origins.variables(body.frames[frame].origin);
        let variables = &mut function.variables;
        variables.reserve_exact(listed.len());
        variables.extend(listed.iter().map(|declared| describe_variable(self.program, declared.entry, &function.file)));

        if self.request.detail == Detail::Lines {
            for (variable, declared) in variables.iter_mut().zip(listed) {
                variable.class = self.class_finder.class_of(self.program, declared.entry);
            }
        }

        // A variable's ordinal is the number of earlier entries with the same name and line. Only an entry's own
        // attributes are compared, not those that it inherits.
        let own_name_and_line = |position: usize| {
            let (entry, variable) = (listed[position].entry, &variables[position]);
            let line = entry.has(dw::DW_AT_decl_line).then_some(variable.line);
            (line, entry.has(dw::DW_AT_name).then_some(variable.name.as_str()))
        };
        let mut positions: Positions = (0..listed.len()).collect();
        positions.sort_by_key(|&position| own_name_and_line(position));
        let mut ordinals = Positions::from_elem(0, listed.len());
        for pair in positions.windows(2) {
            if own_name_and_line(pair[0]) == own_name_and_line(pair[1]) {
                ordinals[pair[1]] = ordinals[pair[0]] + 1;
            }
        }
        for (variable, ordinal) in variables.iter_mut().zip(ordinals) {
            variable.ordinal = ordinal as u32;
        }

        // The variables are put in source order, and `variable_indices` remembers where each one went.
        positions.sort_by(|&a, &b| variables[a].declaration().cmp(&variables[b].declaration()));
        let first = self.variable_indices.len();
        self.variable_indices.resize(first + listed.len(), 0);
        let indices = &mut self.variable_indices[first..];
        for (index, &position) in (0..).zip(&positions) {
            indices[position] = index;
        }
        move_to_indices(variables, indices);
    }

    fn add_lines_of_frames(&mut self, body: &Body<'p>, unit: &Unit<'_>, rows: &[Row]) -> Result<(), Damage> {
        let records = &self.records;
        let declared = |frame: usize| {
            let function = &records[body.frames[frame].origin].as_ref().expect("every frame is recorded").function;
            (&function.file, function.line)
        };
        let rows_visited = self.frame_rows.read(body, unit, rows, declared);
        if self.is_oversized(body) {
            self.frame_rows.clear();
            self.oversized_functions += 1;
        }
        self.line_sets.start_function();

        for frame in 0..body.frames.len() {
            let lines = self.line_sets.add_frame(self.frame_rows.of_frame(frame));
            record_of(&mut self.records, body, frame).function.lines.absorb_blocks(lines);
        }
        self.program.spend(steps_over(rows_visited))
    }

    fn is_oversized(&self, body: &Body<'_>) -> bool {
        let upper_bound = body.variables.len() * self.frame_rows.count();
        let rows_in_scope =
            |variable: &Variable<'_>| self.frame_rows.count_within(variable.frame, body.scope_of(variable));
        upper_bound > MAX_VARIABLE_ROWS && body.variables.iter().map(rows_in_scope).sum::<usize>() > MAX_VARIABLE_ROWS
    }

    /// Records one instance, which `coverage` has just read and which adds `counts`. If `needs_from` is
    /// given, the machine code is also asked where the variable is assigned, and at which lines its value is needed.
    pub fn add_variable(
        &mut self,
        body: &Body<'p>,
        variable: &Variable<'p>,
        coverage: &Coverage<'p>,
        (owner, counts): (u32, &Counts),
        mut needs_from: Option<(&mut FunctionAudit<'_, 'p>, &DebuggerView<'_>)>,
    ) -> Result<(), Damage> {
        let index = self.index_of(body, variable);
        let function = &mut record_of(&mut self.records, body, variable.frame).function;
        let assignments = needs_from.as_mut().and_then(|(audit, view)| {
            let rows: Vec<Row> = self.frame_rows.within(variable.frame, body.scope_of(variable)).collect();
            audit.assignments(variable, function, &rows, view)
        });
        let source = &mut function.variables[index];
        source.add_assignments(assignments.map(Box::new));
        source.by_unit.add(owner, counts);
        if self.request.detail < Detail::Lines {
            return Ok(());
        }

        source.is_untracked |= coverage.is_untracked;
        source.is_static_or_constant |= variable.location.is_some_and(|it| self.program.is_static_or_constant(it));
        let first_line = if source.file.is_none() { source.line } else { 0 };
        let mut lines = if needs_from.is_none() && coverage.flaws.is_empty() {
            self.program.spend(std::mem::take(&mut self.line_sets.work) / ROWS_PER_STEP)?;
            let blocks = self.line_sets.of_variable(body, variable, coverage, first_line);
            if self.request.copies == CopyDetail::Skipped {
                source.lines.absorb_blocks(blocks);
                return Ok(());
            }
            LineSet::from_blocks(blocks)
        } else {
            self.audited_lines(body, variable, coverage, first_line, needs_from)?
        };
        if self.request.copies >= CopyDetail::Counted {
            lines.count_as_one_copy();
        }
        if let Some(function) = &self.containing_function {
            let missing_copy = |mark: LineMark| MissingCopy {
                line: mark.line,
                is_statement: mark.has(LineMark::STATEMENT),
                containing_function: function.clone(),
            };
            lines.set_missing_copies(lines.iter().filter(|mark| !mark.is_available()).map(missing_copy).collect());
        }
        record_of(&mut self.records, body, variable.frame).function.variables[index].lines.absorb(lines);
        Ok(())
    }

    /// The index of the source variable that this is an instance of, which is added if need be.
    fn index_of(&mut self, body: &Body<'p>, variable: &Variable<'p>) -> usize {
        let Record { function, first_variable_index } = record_of(&mut self.records, body, variable.frame);
        let added = if self.request.detail == Detail::Functions {
            // One variable stands for all parameters, and one for all locals.
            let is_parameter = variable.is_parameter();
            if let Some(index) = function.variables.iter().position(|known| known.is_parameter == is_parameter) {
                return index;
            }
            SourceVariable { is_parameter, ..SourceVariable::default() }
        } else if let Some(position) = variable.declared {
            return self.variable_indices[*first_variable_index + position] as usize;
        } else {
            // The origin does not declare it, so each instance gets a record. Merging the build folds them.
            describe_variable(self.program, variable.entry, &function.file)
        };
        function.variables.push(added);
        function.variables.len() - 1
    }

    /// The slower way, row by row, for lines that have needs or causes.
    fn audited_lines(
        &self,
        body: &Body<'p>,
        variable: &Variable<'p>,
        coverage: &Coverage<'p>,
        first_line: u32,
        needs_from: Option<(&mut FunctionAudit<'_, 'p>, &DebuggerView<'_>)>,
    ) -> Result<LineSet, Damage> {
        let in_scope = self.frame_rows.within(variable.frame, body.scope_of(variable));
        let rows: Vec<Row> = in_scope.filter(|row| row.line >= first_line).collect();
        let mut steps = rows.len() as u64 / ROWS_PER_STEP;
        let mut needs = Vec::new();
        if let Some((audit, view)) = needs_from {
            needs.extend(audit.needs(variable, &rows, view));
            steps += std::mem::take(&mut audit.steps);
        }
        needs.resize(rows.len(), None);
        self.program.spend(steps)?;

        let mark = |(row, need): (&Row, _)| {
            let mut mark = LineMark { need, ..mark_at_row(row, coverage.at(row.address).is_some()) };
            if mark.has(LineMark::AVAILABLE) {
                mark.cause = coverage.flaw_at(row.address).map(Flaw::cause);
            }
            mark
        };
        Ok(rows.iter().zip(needs).map(mark).collect())
    }

    /// `in_machine` is the set of addresses at which the subject's last known value was found, if it was followed.
    pub fn add_findings(
        &mut self,
        &AuditedFunction { body, audit, .. }: &AuditedFunction<'_, 'p>,
        Subject { variable, flaws, .. }: &Subject<'p>,
        in_machine: Option<&[Span]>,
        unit: u32,
        view: &DebuggerView<'_>,
    ) {
        let function = &mut record_of(&mut self.records, body, variable.frame).function;
        let source = describe_variable(self.program, variable.entry, &function.file);
        let declared = SourceLine { file: source.file.as_ref().unwrap_or(&function.file), line: source.line };
        let mut previous: Option<(&Flaw, Arc<str>)> = None;
        for flaw in flaws {
            // Flaws in a row often have the same evidence, which is then put into words only once.
            let (worded, evidence) = match previous.take() {
                Some((worded, evidence)) if worded.reads_like(flaw) => (worded, evidence),
                _ => (flaw, audit.in_words(flaw, view).into()),
            };
            let place = view.line_of_frame(variable.frame, flaw.span.start).unwrap_or(declared);
            function.findings.push(Finding {
                cause: flaw.cause(),
                variable: source.name.as_str().into(),
                declared_line: source.line,
                unit,
                file: place.file.clone(),
                line: place.line,
                address: flaw.span.start.wrapping_sub(self.program.image.code.shift),
                bytes: flaw.span.length(),
                calls: audit.calls_in(flaw.span).len() as u64,
                is_only_in_backtrace: flaw.is_only_in_backtrace(),
                bytes_in_machine: in_machine.map(|set| spans::within(set, flaw.span).map(Span::length).sum()),
                evidence: evidence.clone(),
            });
            previous = Some((worded, evidence));
        }
    }

    pub fn finish(self) -> (Vec<SourceFunction>, Classes) {
        let mut functions = Vec::with_capacity(self.records.len());
        for Record { mut function, .. } in self.records.into_iter().flatten() {
            // A declared variable has no instance if none of its scopes has code.
            function.variables.retain(|variable| !variable.by_unit.is_empty());
            if !function.by_unit.is_empty() || !function.variables.is_empty() {
                functions.push(function);
            }
        }
        (functions, self.class_finder.classes)
    }
}

/// Most functions have few variables, so lists of their positions need no allocation.
type Positions = smallvec::SmallVec<[usize; 16]>;

/// Permutes the items in place, so that `items[i]` ends up at `indices[i]`.
fn move_to_indices<T>(items: &mut [T], indices: &[u32]) {
    let mut targets: Positions = indices.iter().map(|&index| index as usize).collect();
    for position in 0..items.len() {
        // Each swap puts one item in its final place.
        while targets[position] != position {
            let target = targets[position];
            items.swap(position, target);
            targets.swap(position, target);
        }
    }
}

fn record_of<'r>(records: &'r mut [Option<Record>], body: &Body<'_>, frame: usize) -> &'r mut Record {
    records[body.frames[frame].origin].as_mut().expect("every frame is recorded")
}

impl Record {
    fn add_code(&mut self, unit: u32, code: &CodeCounts) {
        if *code == CodeCounts::default() {
            return;
        }
        let by_unit = &mut self.function.by_unit;
        match by_unit.last_mut() {
            Some((last_unit, sum)) if *last_unit == unit => *sum += code,
            _ => {
                by_unit.reserve_exact(1);
                by_unit.push((unit, *code));
            }
        }
    }
}
