//! One function's frames, variables and call sites, read once so that they can be asked about at every stop.
//!
//! A *frame* here is the function itself, which is frame 0, or one of the calls that are inlined into it.

use std::rc::Rc;
use std::sync::Arc;

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::run::{Address, ModuleId};
use crate::audit::{Auditor, FunctionAudit};
use crate::dwarf::call_site::CallSite;
use crate::dwarf::{Body, Damage, DebuggerView, Entry, EntryId, Program, Row, Scalar, Value, Variable};
use crate::measure::coverage::{Coverage, LocationRange};
use crate::measure::describe::{describe_frame, describe_variable};
use crate::model::{Cause, SourceFunction, SourceVariable, Span, paths, spans};

/// A source line, in a form that is the same for builds made in different folders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    /// A checksum of the file's name, without its folder.
    file: u32,
    /// 0 for code that belongs to no line.
    pub number: u32,
}

impl Line {
    fn new(file: Option<&Arc<str>>, number: u32) -> Self {
        let name = file.map_or("", |file| paths::file_name(file));
        Self { file: crc32fast::hash(name.as_bytes()), number }
    }

    /// Whether this is the same line as `other`, or an earlier one in the same file.
    pub fn is_at_or_above(self, other: Self) -> bool {
        self.file == other.file && self.number <= other.number
    }
}

/// One copy of a variable. A function that is inlined twice has two copies of each of its variables.
pub struct Local<'p> {
    pub variable: Variable<'p>,
    pub source: SourceVariable,
    /// Where it has a location, by address.
    pub locations: Vec<LocationRange<'p>>,
    /// The numbers and pointers that it consists of, which are compared one by one. Empty if it is not compared at all.
    pub scalars: Rc<[Scalar]>,
}

impl<'p> Local<'p> {
    pub fn location_at(&self, address: u64) -> Option<&LocationRange<'p>> {
        spans::item_at(&self.locations, |range| range.span, address)
    }
}

/// A frame at some address, with the line at which its values are compared.
pub struct FrameLine<'p> {
    /// An index into the body's frames.
    pub frame: usize,
    pub file: Option<&'p Arc<str>>,
    pub line: Line,
}

pub struct Function<'p> {
    pub entry: Entry<'p>,
    pub module: ModuleId,
    pub start: u64,
    pub body: Body<'p>,
    pub view: DebuggerView<'p>,
    /// The source function of each frame.
    pub sources: Vec<SourceFunction>,
    /// One for each of the body's variables.
    pub locals: Vec<Local<'p>>,
    /// Each call site with its return address, sorted by that. gdb ignores a call site that has none.
    pub calls: Vec<(u64, CallSite<'p>)>,
    /// Whether gdb ends a backtrace here.
    pub is_main: bool,
}

impl<'p> Function<'p> {
    /// `line_table` holds the rows of the function's unit, by address.
    pub fn read(program: &'p Program<'p>, id: EntryId, start: Address, line_table: &[Row]) -> Result<Self, Damage> {
        let (mut body, mut coverage) = (Body::new(program), Coverage::new(program));
        body.read(id)?;
        let sources: Vec<_> = (0..body.frames.len()).map(|frame| describe_frame(program, &body, frame)).collect();
        let mut locals = Vec::with_capacity(body.variables.len());
        for variable in &body.variables {
            coverage.read(variable, body.scope_of(variable))?;
            let source = describe_variable(program, variable.entry, &sources[variable.frame].file);
            let scalars = scalars_to_compare(program, variable, &source.name).into();
            locals.push(Local { variable: *variable, source, locations: coverage.ranges.clone(), scalars });
        }
        let entry = body.frames[0].entry;
        let sites = CallSite::all_in_function(entry)?;
        let mut calls: Vec<_> = sites.into_iter().filter_map(|site| Some((site.return_address()?, site))).collect();
        calls.sort_by_key(|&(return_address, _)| return_address);
        let is_main = &*sources[0].name == "main" || program.holder(entry, dw::DW_AT_main_subprogram).is_some();
        let view = DebuggerView::new(&body, line_table);
        Ok(Self { entry, module: start.module, start: start.offset, body, view, sources, locals, calls, is_main })
    }

    pub fn start_address(&self) -> Address {
        self.module.at(self.start)
    }

    /// Whether it is the body of a C++ coroutine or a Rust `async` function, going by the variable that clang, GCC or
    /// rustc adds to one.
    pub fn is_coroutine(&self) -> bool {
        self.locals
            .iter()
            .any(|local| matches!(&*local.source.name, "__coro_frame" | "_Coro_promise" | "_task_context"))
    }

    pub fn spans(&self) -> &[Span] {
        self.body.spans(0)
    }

    /// The expression for the frame base at this address.
    pub fn frame_base(&self, address: u64) -> Option<&'p [u8]> {
        let list = match self.entry.get(dw::DW_AT_frame_base)? {
            Value::Block(expression) => return Some(expression),
            list => list,
        };
        let mut found = None;
        let visit = |span: Option<Span>, expression| {
            if span.is_none_or(|span| (span.start..span.end).contains(&address)) {
                found.get_or_insert(expression);
            }
        };
        self.entry.unit.each_location(list, visit).ok()?;
        found
    }

    /// The lines of all the rows that cover this address.
    pub fn lines_of_rows_at(&self, address: u64) -> Vec<Line> {
        let line_of = |row: &Row| Line::new(self.entry.unit.file_path(row.file.into()), row.line);
        self.view.rows_at(address).iter().map(line_of).collect()
    }

    /// The frames at this address, innermost first.
    pub fn frames_at(&self, address: u64) -> Vec<FrameLine<'p>> {
        let mut frames = self.view.frames_at(address);
        // For code that belongs to no line, gdb goes on naming the line before it. A value there need not be one that
        // the variable has at that line, so it is compared at line 0, where no value is ever reported as wrong.
        let rows = self.view.rows_at(address);
        if let Some(row) = rows.last()
            && rows.iter().all(|row| row.line == 0)
        {
            frames[0].file = self.entry.unit.file_path(row.file.into());
            frames[0].line = 0;
        }
        frames
            .iter()
            .map(|it| FrameLine { frame: it.frame, file: it.file, line: Line::new(it.file, it.line) })
            .collect()
    }

    pub fn call_returning_to(&self, address: u64) -> Option<CallSite<'p>> {
        let index = self.calls.binary_search_by_key(&address, |&(return_address, _)| return_address).ok()?;
        Some(self.calls[index].1)
    }

    /// What the audit of the machine code finds wrong with a local's location at this address.
    pub fn cause_at(
        &self,
        program: &'p Program<'p>,
        auditor: &Auditor,
        local: &Local<'p>,
        address: u64,
    ) -> Option<Cause> {
        let mut coverage = Coverage::new(program);
        coverage.read(&local.variable, self.body.scope_of(&local.variable)).ok()?;
        coverage.judge(&mut FunctionAudit::new(auditor, program, &self.body), &local.variable);
        Some(coverage.flaw_at(address)?.cause())
    }

    /// The indices of the frame's locals that a debugger finds by their names here. A local is hidden by one of the
    /// same name in an inner scope. If one scope has two of the same name, neither counts as visible.
    pub fn visible_at(&self, frame: usize, address: u64) -> Vec<usize> {
        let mut in_scope = self.view.variables_at(frame, address);
        // For each name, the innermost scope that has it, and the number of locals with that name there.
        let mut innermost: FxHashMap<&str, (Option<usize>, u32)> = FxHashMap::default();
        for local in in_scope.iter().map(|&index| &self.locals[index]) {
            let (scope, count) = innermost.entry(&local.source.name).or_default();
            if local.variable.scope > *scope {
                (*scope, *count) = (local.variable.scope, 1);
            } else if local.variable.scope == *scope {
                *count += 1;
            }
        }
        in_scope.retain(|&index| {
            let local = &self.locals[index];
            innermost[&*local.source.name] == (local.variable.scope, 1)
        });
        in_scope
    }
}

fn scalars_to_compare<'p>(program: &'p Program<'p>, variable: &Variable<'p>, name: &str) -> Vec<Scalar> {
    // A variable that the compiler has made up, such as the range of a `for` loop, need not mean the same in both
    // builds. Those have reserved names.
    let is_artificial = name.starts_with("_Coro_")
        || (name.starts_with("__") && program.holder(variable.entry, dw::DW_AT_artificial).is_some());
    if name.is_empty() || is_artificial || variable.scope.is_none() {
        return Vec::new();
    }
    let Some(of_type) = program.type_of(variable.entry) else { return Vec::new() };
    program.types_for(variable.entry).scalars(of_type)
}
