//! Works out the state of each variable at an address of one function, and the reason for that state.
//!
//! A variable is in a *gap* if it has no location at the address, but has one elsewhere. The *audit* checks each
//! location against the machine code.

use super::location;
use super::stop::{FrameState, Reason, Status, Stop, VariableState};
use crate::audit::{Auditor, FunctionAudit, GapReason};
use crate::dwarf::{Body, Damage, DebuggerView, FrameAtAddress, Program, Row, Variable};
use crate::measure::coverage::{Coverage, LocationRange};
use crate::measure::describe::{describe_frame, describe_variable};
use crate::measure::frame_rows::FrameRows;
use crate::measure::lost_values::{Subject, last_known_at};
use crate::model::{LocationKind, SourceFunction, Span};

pub struct FunctionExplainer<'a, 'p> {
    program: &'p Program<'p>,
    body: &'a Body<'p>,
    view: DebuggerView<'p>,
    auditor: &'a Auditor,
    audit: FunctionAudit<'a, 'p>,
    coverage: Coverage<'p>,
    /// The source function of each frame.
    functions: Vec<SourceFunction>,
    frame_rows: FrameRows,
    /// Whether GCC made the function without variable tracking, so that its register locations mean little.
    is_untracked: bool,
}

impl<'a, 'p> FunctionExplainer<'a, 'p> {
    /// `line_table` holds the rows of the function's unit, by address.
    pub fn new(program: &'p Program<'p>, auditor: &'a Auditor, body: &'a Body<'p>, line_table: &[Row]) -> Self {
        let functions: Vec<_> = (0..body.frames.len()).map(|frame| describe_frame(program, body, frame)).collect();
        let mut frame_rows = FrameRows::default();
        let declaration_of = |frame: usize| (&functions[frame].file, functions[frame].line);
        frame_rows.read(body, body.frames[0].entry.unit, line_table, declaration_of);
        Self {
            program,
            body,
            view: DebuggerView::new(body, line_table),
            auditor,
            audit: FunctionAudit::new(auditor, program, body),
            coverage: Coverage::new(program),
            functions,
            frame_rows,
            is_untracked: program.is_untracked(body),
        }
    }

    pub fn at_address(&mut self, address: u64) -> Result<Stop, Damage> {
        self.stop(address, self.view.frames_at(address))
    }

    /// Given the rows of one line, finds where a debugger puts its breakpoints: at the first row in each scope.
    /// Returns the first `wanted` of those stops, and the number of them all.
    pub fn at_rows(&mut self, rows: &[Row], wanted: usize) -> Result<(Vec<Stop>, usize), Damage> {
        let mut scopes = std::collections::BTreeSet::new();
        let mut stops = Vec::new();
        for &row in rows {
            let scope = self.view.innermost_scope(row.address, self.frame_rows.owner(row));
            let is_first_in_scope = scopes.insert(scope);
            if is_first_in_scope && stops.len() < wanted {
                let frames = self.view.frames_from(self.body.scopes[scope].frame, Some(row));
                stops.push(self.stop(row.address, frames)?);
            }
        }
        Ok((stops, scopes.len()))
    }

    fn stop(&mut self, address: u64, frames: Vec<FrameAtAddress<'p>>) -> Result<Stop, Damage> {
        let frames = frames.into_iter().map(|frame| self.frame_state(frame, address)).collect::<Result<_, _>>()?;
        let image = self.program.image;
        let previous_byte = Span { start: address.saturating_sub(1), end: address };
        Ok(Stop {
            object: image.member.name.clone(),
            address: address.wrapping_sub(image.code.shift),
            frames,
            follows_call: !self.audit.calls_in(previous_byte).is_empty(),
            not_audited: self.auditor.why_no_code().map(String::from),
        })
    }

    fn frame_state(&mut self, here: FrameAtAddress<'p>, address: u64) -> Result<FrameState, Damage> {
        let in_scope = self.view.variables_at(here.frame, address);
        let mut variables: Vec<&Variable<'p>> = in_scope.into_iter().map(|index| &self.body.variables[index]).collect();
        variables.sort_by_key(|variable| (variable.scope, variable.declared.unwrap_or(usize::MAX)));
        let variables = variables.into_iter().map(|it| self.variable_state(it, address)).collect::<Result<_, _>>()?;
        let function = &self.functions[here.frame];
        Ok(FrameState {
            function: function.name.to_string(),
            file: here.file.unwrap_or(&function.file).clone(),
            line: here.line,
            inlined: self.body.frames[here.frame].parent.is_some(),
            variables,
            first_line: function.line,
        })
    }

    fn variable_state(&mut self, variable: &Variable<'p>, address: u64) -> Result<VariableState, Damage> {
        self.coverage.read(variable, self.body.scope_of(variable))?;
        let claimed = self.location_in_words(variable, address);
        if self.is_untracked {
            self.coverage.drop_untracked_registers();
        }
        self.coverage.judge(&mut self.audit, variable);
        let source = describe_variable(self.program, variable.entry, &self.functions[variable.frame].file);
        let status = match self.coverage.at(address) {
            Some(LocationRange { kind: LocationKind::EntryValue, .. }) => Status::EntryValue,
            Some(LocationRange { is_partial: true, .. }) => Status::Partial,
            Some(_) => Status::Available,
            None if variable.is_omitted => Status::Omitted,
            None if self.coverage.ranges.is_empty() => Status::NoLocation,
            None => Status::Gap,
        };
        let flaw = self.coverage.flaw_at(address);
        let subject = Subject::new(self.program, self.body, variable, &self.coverage);
        let mut state = VariableState {
            name: source.name.into(),
            status,
            kind: if source.is_parameter { "parameter" } else { "local" },
            line: source.line,
            location: claimed,
            last_line: None,
            next_line: None,
            cause: flaw.map(|flaw| flaw.cause()),
            reason: None,
            evidence: flaw.map(|flaw| self.audit.in_words(flaw, &self.view)),
            last_known_value: subject.and_then(|subject| last_known_at(self.body, &self.audit, &subject, address)),
            need: None,
        };
        if self.coverage.is_untracked {
            let register = state.location.take().unwrap_or_default();
            state.reason = Some(Reason::Untracked);
            state.evidence = Some(format!("GCC did not track this function, so {register} may hold anything here"));
        }
        if status == Status::Gap {
            (state.last_line, state.next_line) = self.lines_around_gap(variable, address);
            // The optimiser may have moved other code into the middle of the scope, and the variable's last range may
            // end in that code. So its locations are read again without regard to its scope.
            self.coverage.read(variable, &[Span::EVERYWHERE])?;
            (state.reason, state.evidence) = self.why_gap(variable, address).unzip();
        }
        Ok(state)
    }

    /// `coverage` must have just read this variable. The same goes for the methods below.
    fn location_in_words(&self, variable: &Variable<'p>, address: u64) -> Option<String> {
        Some(location::in_words(self.program, variable.location?, self.coverage.at(address)?))
    }

    fn why_gap(&self, variable: &Variable<'p>, address: u64) -> Option<(Reason, String)> {
        let expression_at = |address| self.coverage.at(address).map(|range| range.expression);
        Some(match self.audit.why_gap(variable, address, expression_at, &self.view)? {
            GapReason::NotYet => (Reason::NotYetLocated, "it has had no location yet, on any path here".into()),
            GapReason::Overwritten { last_located, by } => {
                let location = self.location_in_words(variable, last_located)?;
                (Reason::Overwritten, format!("its last location ({location}) is overwritten by {by}"))
            }
            GapReason::RangeEnded { last_located } => {
                let location = self.location_in_words(variable, last_located)?;
                let evidence = format!("its last location ({location}) is untouched, but the compiler ended the range");
                (Reason::RangeEnded, evidence)
            }
        })
    }

    /// The lines of the variable's own function at which it was last available, and at which it is next available.
    fn lines_around_gap(&self, variable: &Variable<'_>, address: u64) -> (Option<u32>, Option<u32>) {
        let rows: Vec<Row> = self.frame_rows.within(variable.frame, &[Span::EVERYWHERE]).collect();
        let line_at = |address: u64| {
            let before = &rows[..rows.partition_point(|row| row.address <= address)];
            before.last().or(rows.first()).map(|row| row.line)
        };
        let ranges = &self.coverage.ranges;
        let (before, after) = ranges.split_at(ranges.partition_point(|range| range.span.end <= address));
        let last_line = before.last().and_then(|range| line_at(range.span.end - 1));
        let next_line = after.first().and_then(|range| line_at(range.span.start));
        (last_line, next_line)
    }
}
