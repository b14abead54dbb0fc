//! What a debugger finds when it stops at one address.

use std::sync::Arc;

use serde::Serialize;

use crate::dwarf::{Body, Damage, EntryId, Program, Row, Variable};
use crate::measure::coverage::{Coverage, Stretch};
use crate::measure::frame_rows::FrameRows;
use crate::measure::recorder::{describe_frame, describe_variable};
use crate::model::{LocationKind, SourceFunction, Span, spans};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Available,
    EntryValue,
    Partial,
    /// It has a location elsewhere in this copy of its scope.
    Gap,
    Omitted,
    NoLocation,
}

#[derive(Clone, Debug, Serialize)]
pub struct VariableState {
    pub name: String,
    pub status: Status,
    pub kind: &'static str,
    pub line: u32,
    /// Where it is, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    /// For a gap, the nearest lines in address order at which it is available.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_line: Option<u32>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FrameState {
    pub function: String,
    pub file: Arc<str>,
    /// The line that is running, or that called the frame inside this one.
    pub line: u32,
    pub inlined: bool,
    /// Outermost scope first.
    pub variables: Vec<VariableState>,
    /// The line at which the function is declared.
    #[serde(skip)]
    pub first_line: u32,
}

#[derive(Clone, Debug)]
pub struct Stop {
    pub object: String,
    pub address: u64,
    /// Innermost first.
    pub frames: Vec<FrameState>,
}

/// One function, read so that it can be asked about any of its addresses.
pub struct Probe<'p> {
    program: &'p Program<'p>,
    body: Body<'p>,
    coverage: Coverage<'p>,
    /// For each frame.
    functions: Vec<SourceFunction>,
    frame_rows: FrameRows,
    table: &'p [Row],
}

impl<'p> Probe<'p> {
    /// `table` holds the rows of the function's unit, by address.
    pub fn new(program: &'p Program<'p>, function: EntryId, table: &'p [Row]) -> Result<Self, Damage> {
        let mut body = Body::new(program);
        body.read(function)?;
        let functions: Vec<_> = (0..body.frames.len()).map(|frame| describe_frame(program, &body, frame)).collect();
        let mut frame_rows = FrameRows::default();
        frame_rows
            .read(&body, program.unit(function.unit), table, |frame| (&functions[frame].file, functions[frame].line));
        Ok(Self { program, body, coverage: Coverage::new(program), functions, frame_rows, table })
    }

    fn innermost_scope(&self, address: u64, frame: Option<usize>) -> usize {
        let holds = |&scope: &usize| {
            frame.is_none_or(|it| it == self.body.scopes[scope].frame)
                && spans::contains(self.body.spans(scope), address)
        };
        (0..self.body.scopes.len()).rfind(holds).unwrap_or(0)
    }

    pub fn at_address(&mut self, address: u64) -> Result<Stop, Damage> {
        let frame = self.body.scopes[self.innermost_scope(address, None)].frame;
        let row = self.table[..self.table.partition_point(|row| row.address <= address)].last();
        self.stop(address, frame, row.copied())
    }

    /// One stop for each scope that has some of these rows of one line, at its first: where a debugger puts
    /// its breakpoints.
    pub fn at_rows(&mut self, rows: &[Row], wanted: usize) -> Result<(Vec<Stop>, usize), Damage> {
        let mut scopes = Vec::new();
        let mut stops = Vec::new();
        for &row in rows {
            let frame = self.frame_rows.owner(row);
            let scope = self.innermost_scope(row.address, frame);
            if !scopes.contains(&scope) {
                scopes.push(scope);
                if stops.len() < wanted {
                    stops.push(self.stop(row.address, self.body.scopes[scope].frame, Some(row))?);
                }
            }
        }
        Ok((stops, scopes.len()))
    }

    fn stop(&mut self, address: u64, innermost: usize, row: Option<Row>) -> Result<Stop, Damage> {
        let unit = self.body.frames[0].entry.unit;
        let mut place = row.map_or((None, 0), |row| (unit.file_path(row.file.into()), row.line));
        let mut frames = Vec::new();
        let mut next = Some(innermost);
        while let Some(index) = next {
            let in_scope = |it: &&Variable<'p>| it.frame == index && spans::contains(self.body.scope_of(it), address);
            let mut variables: Vec<Variable<'p>> = self.body.variables.iter().filter(in_scope).copied().collect();
            variables.sort_by_key(|variable| (variable.scope, variable.declared.unwrap_or(usize::MAX)));
            let variables = variables.iter().map(|variable| self.state(variable, address)).collect::<Result<_, _>>()?;
            let (frame, function) = (self.body.frames[index], &self.functions[index]);
            frames.push(FrameState {
                function: function.name.to_string(),
                file: place.0.unwrap_or(&function.file).clone(),
                line: place.1,
                inlined: frame.parent.is_some(),
                variables,
                first_line: function.line,
            });
            place = frame.entry.call_place();
            next = frame.parent;
        }
        let image = self.program.image;
        Ok(Stop { object: image.member.name.clone(), address: address.wrapping_sub(image.code.shift), frames })
    }

    fn state(&mut self, variable: &Variable<'p>, address: u64) -> Result<VariableState, Damage> {
        self.coverage.read(variable, self.body.scope_of(variable))?;
        let source = describe_variable(self.program, variable.entry, &self.functions[variable.frame].file);
        let stretch = self.coverage.at(address);
        let status = match stretch {
            Some(Stretch { kind: LocationKind::EntryValue, .. }) => Status::EntryValue,
            Some(Stretch { is_partial: true, .. }) => Status::Partial,
            Some(_) => Status::Available,
            None if variable.is_omitted => Status::Omitted,
            None if self.coverage.stretches.is_empty() => Status::NoLocation,
            None => Status::Gap,
        };
        let (last_line, next_line) =
            if status == Status::Gap { self.lines_around(variable, address) } else { (None, None) };
        Ok(VariableState {
            name: source.name.into(),
            status,
            kind: if source.is_parameter { "parameter" } else { "local" },
            line: source.line,
            location: stretch
                .and_then(|stretch| Some(super::parts::in_words(self.program, variable.location?, stretch))),
            last_line,
            next_line,
        })
    }

    fn lines_around(&self, variable: &Variable<'_>, address: u64) -> (Option<u32>, Option<u32>) {
        let everywhere = [Span { start: 0, end: u64::MAX }];
        let rows: Vec<Row> = self.frame_rows.within(variable.frame, &everywhere).collect();
        let line_at = |address: u64| {
            rows[..rows.partition_point(|row| row.address <= address)].last().or(rows.first()).map(|row| row.line)
        };
        let stretches = &self.coverage.stretches;
        let (before, after) = stretches.split_at(stretches.partition_point(|stretch| stretch.span.end <= address));
        (before.last().and_then(|it| line_at(it.span.end - 1)), after.first().and_then(|it| line_at(it.span.start)))
    }
}
