//! One function's frames, lines and variables, ready to be asked about any of its addresses.

use std::rc::Rc;
use std::sync::Arc;

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use crate::audit::{Auditor, FunctionAudit};
use crate::dwarf::call_site::CallSite;
use crate::dwarf::{Body, Damage, Entry, EntryId, Program, Row, Scalar, Value, Variable};
use crate::measure::coverage::{Coverage, Stretch};
use crate::measure::frame_rows::rows_in;
use crate::measure::recorder::{describe_frame, describe_variable};
use crate::model::{Cause, SourceFunction, SourceVariable, Span, paths, spans};

/// A source line, the same in builds from different folders.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Line {
    /// A checksum of the file's last name.
    file: u32,
    pub number: u32,
}

impl Line {
    pub fn is_at_or_above(self, other: Self) -> bool {
        self.file == other.file && self.number <= other.number
    }

    pub fn new(file: &str, number: u32) -> Self {
        Self { file: crc32fast::hash(paths::file_name(file).as_bytes()), number }
    }
}

/// One copy of a variable.
pub struct Local<'p> {
    pub variable: Variable<'p>,
    pub source: SourceVariable,
    /// An index into the body's frames.
    pub frame: usize,
    /// An index into the body's scopes.
    pub scope: usize,

    pub stretches: Vec<Stretch<'p>>,
    pub scalars: Rc<[Scalar]>,
}

/// A frame that a debugger lists at some address: the function itself, or an instance inlined there.
pub struct Level<'p> {
    pub frame: usize,
    pub file: Option<&'p Arc<str>>,
    pub line: Line,
}

pub struct Function<'p> {
    pub entry: Entry<'p>,
    pub start: u64,
    pub body: Body<'p>,
    /// For each frame.
    pub sources: Vec<SourceFunction>,
    /// In the order of the body's variables.
    pub locals: Vec<Local<'p>>,
    pub calls: Vec<CallSite<'p>>,
    /// Whether gdb ends a backtrace here.
    pub is_main: bool,
    rows: Rc<[Row]>,
}

impl<'p> Local<'p> {
    pub fn stretch_at(&self, address: u64) -> Option<&Stretch<'p>> {
        let index = self.stretches.partition_point(|stretch| stretch.span.end <= address);
        self.stretches.get(index).filter(|stretch| stretch.span.start <= address)
    }
}

impl<'p> Function<'p> {
    pub fn read(program: &'p Program<'p>, id: EntryId, start: u64, rows: Rc<[Row]>) -> Result<Self, Damage> {
        let (mut body, mut coverage) = (Body::new(program), Coverage::new(program));
        body.read(id)?;
        let sources: Vec<_> = (0..body.frames.len()).map(|frame| describe_frame(program, &body, frame)).collect();
        let mut locals = Vec::new();
        for variable in &body.variables {
            let Some(scope) = variable.scope else { continue };
            coverage.read(variable, body.scope_of(variable))?;
            let source = describe_variable(program, variable.entry, &sources[variable.frame].file);
            // Compilers give names of their own to what they make up, such as a loop's range.
            let is_made_up =
                source.name.starts_with("__") && program.holder(variable.entry, dw::DW_AT_artificial).is_some();
            let of_type = program.type_of(variable.entry).filter(|_| !source.name.is_empty() && !is_made_up);
            locals.push(Local {
                scalars: of_type.map(|it| program.types_for(variable.entry).scalars(it)).unwrap_or_default().into(),
                source,
                frame: variable.frame,
                scope,
                variable: *variable,
                stretches: coverage.stretches.clone(),
            });
        }
        let entry = body.frames[0].entry;
        let is_main = &*sources[0].name == "main" || program.holder(entry, dw::DW_AT_main_subprogram).is_some();
        Ok(Self { entry, start, calls: CallSite::all_of(entry)?, body, sources, locals, is_main, rows })
    }

    pub fn spans(&self) -> &[Span] {
        self.body.spans(0)
    }

    pub fn frame_base(&self, address: u64) -> Option<&'p [u8]> {
        let mut found = None;
        match self.entry.get(dw::DW_AT_frame_base)? {
            Value::Block(expression) => found = Some(expression),
            list => {
                let holds = |span: Span| (span.start..span.end).contains(&address);
                let visit =
                    |span: Option<Span>, expression| found = found.or(span.is_none_or(holds).then_some(expression));
                self.entry.unit.each_location(list, visit).ok()?;
            }
        }
        found
    }

    /// The rows that start the instructions around this address. GCC writes one for each statement that has no code.
    pub fn rows_at(&self, address: u64) -> &[Row] {
        let last = self.rows[..self.rows.partition_point(|row| row.address <= address)].last();
        last.map_or(&[], |last| &self.rows[rows_in(&self.rows, |row| row.address, Span::sized(last.address, 1))])
    }

    pub fn line_of(&self, row: &Row) -> Line {
        Line::new(self.entry.unit.file_path(row.file.into()).map_or("", |file| file), row.line)
    }

    /// Innermost first, each with the line that gdb gives it.
    pub fn levels_at(&self, address: u64) -> Vec<Level<'p>> {
        let scopes = &self.body.scopes;
        let innermost = (0..scopes.len()).rfind(|&scope| spans::contains(self.body.spans(scope), address));
        let rows = self.rows_at(address);
        let row = rows.iter().rfind(|row| row.is_statement).or(rows.last());
        let mut place = row.map_or((None, 0), |row| (self.entry.unit.file_path(row.file.into()), row.line));
        let frames =
            std::iter::successors(Some(scopes[innermost.unwrap_or(0)].frame), |&it| self.body.frames[it].parent);
        let level = |frame: usize| {
            let (file, line) = std::mem::replace(&mut place, self.body.frames[frame].entry.call_place());
            Level { frame, file, line: Line::new(file.map_or("", |file| file), line) }
        };
        frames.map(level).collect()
    }

    pub fn call_returning_to(&self, address: u64) -> Option<&CallSite<'p>> {
        Some(&self.calls[self.calls.binary_search_by_key(&address, |site| site.return_address).ok()?])
    }

    /// What the audit of the machine code has against a local's location at this address.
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

    /// The indices of the frame's locals that a debugger finds by their names here.
    pub fn visible_at(&self, frame: usize, address: u64) -> Vec<usize> {
        let is_in_scope =
            |local: &Local<'_>| local.frame == frame && spans::contains(self.body.spans(local.scope), address);
        let in_scope: Vec<usize> = (0..self.locals.len()).filter(|&index| is_in_scope(&self.locals[index])).collect();
        // For each name, its innermost scope, and how many have it there.
        let mut innermost: FxHashMap<&str, (usize, u32)> = FxHashMap::default();
        for local in in_scope.iter().map(|&index| &self.locals[index]) {
            let (scope, count) = innermost.entry(&local.source.name).or_default();
            if local.scope > *scope {
                (*scope, *count) = (local.scope, 0);
            }
            *count += u32::from(local.scope == *scope);
        }
        let is_visible = |local: &Local<'_>| innermost[&*local.source.name] == (local.scope, 1);
        in_scope.iter().copied().filter(|&index| is_visible(&self.locals[index])).collect()
    }
}
