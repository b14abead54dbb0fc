//! One function, read so that it can be asked about any of its addresses.

use super::parts;
use super::stop::{FrameState, Reason, Status, Stop, VariableState};
use crate::audit::{Auditor, FunctionAudit, GapReason};
use crate::dwarf::{Body, Damage, EntryId, Places, Program, Row, Variable};
use crate::measure::coverage::{Coverage, Stretch};
use crate::measure::frame_rows::FrameRows;
use crate::measure::recorder::{describe_frame, describe_variable};
use crate::model::{LocationKind, SourceFunction, Span, spans};

pub struct Probe<'a, 'p> {
    program: &'p Program<'p>,
    body: &'a Body<'p>,
    auditor: &'a Auditor,
    audit: FunctionAudit<'a, 'p>,
    coverage: Coverage<'p>,
    /// For each frame.
    functions: Vec<SourceFunction>,
    frame_rows: FrameRows,
    places: Places<'p>,
    table: &'p [Row],
}

/// Puts questions to one function. `table` holds the rows of its unit, by address.
pub fn probe<'p, T>(
    program: &'p Program<'p>,
    auditor: &Auditor,
    function: EntryId,
    table: &'p [Row],
    ask: impl FnOnce(Probe<'_, 'p>) -> Result<T, Damage>,
) -> Result<T, Damage> {
    let mut body = Body::new(program);
    body.read(function)?;
    let functions: Vec<_> = (0..body.frames.len()).map(|frame| describe_frame(program, &body, frame)).collect();
    let mut frame_rows = FrameRows::default();
    frame_rows.read(&body, program.unit(function.unit), table, |frame| (&functions[frame].file, functions[frame].line));
    let (audit, places) = (FunctionAudit::new(auditor, program, &body), Places::new(&body, table));
    ask(Probe {
        program,
        body: &body,
        auditor,
        audit,
        coverage: Coverage::new(program),
        functions,
        frame_rows,
        places,
        table,
    })
}

impl<'p> Probe<'_, 'p> {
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
        Ok(Stop {
            object: image.member.name.clone(),
            address: address.wrapping_sub(image.code.shift),
            frames,
            follows_call: !self.audit.calls_in(Span { start: address.saturating_sub(1), end: address }).is_empty(),
            not_audited: self.auditor.why_no_code().map(String::from),
        })
    }

    fn state(&mut self, variable: &Variable<'p>, address: u64) -> Result<VariableState, Damage> {
        self.coverage.read(variable, self.body.scope_of(variable))?;
        self.coverage.judge(&mut self.audit, variable);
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
        let flaw = self.coverage.flaw_at(address);
        let mut state = VariableState {
            name: source.name.into(),
            status,
            kind: if source.is_parameter { "parameter" } else { "local" },
            line: source.line,
            location: stretch.and_then(|stretch| Some(parts::in_words(self.program, variable.location?, stretch))),
            last_line,
            next_line,
            cause: flaw.map(|flaw| flaw.cause()),
            reason: None,
            evidence: flaw.map(|flaw| self.audit.in_words(flaw, &self.places)),
            need: None,
        };
        if status == Status::Gap {
            // A range may end outside the scope, in code that the optimiser has moved into the middle of it.
            self.coverage.read(variable, &[Span::EVERYWHERE])?;
            (state.reason, state.evidence) = self.why_gap(variable, address).unzip();
        }
        Ok(state)
    }

    fn why_gap(&self, variable: &Variable<'p>, address: u64) -> Option<(Reason, String)> {
        let expression_at = |address| self.coverage.at(address).map(|stretch| stretch.expression);
        let location_at = |address| Some(parts::in_words(self.program, variable.location?, self.coverage.at(address)?));
        Some(match self.audit.why_gap(variable, address, expression_at, &self.places)? {
            GapReason::NotYet => (Reason::NotYetLocated, "it has had no location yet, on any path here".into()),
            GapReason::Overwritten { last_located, by } => (
                Reason::Overwritten,
                format!("its last location ({}) is overwritten by {by}", location_at(last_located)?),
            ),
            GapReason::RangeEnded { last_located } => {
                let location = location_at(last_located)?;
                (
                    Reason::RangeEnded,
                    format!("its last location ({location}) is untouched, but the compiler ended the range"),
                )
            }
        })
    }

    fn lines_around(&self, variable: &Variable<'_>, address: u64) -> (Option<u32>, Option<u32>) {
        let rows: Vec<Row> = self.frame_rows.within(variable.frame, &[Span::EVERYWHERE]).collect();
        let line_at = |address: u64| {
            rows[..rows.partition_point(|row| row.address <= address)].last().or(rows.first()).map(|row| row.line)
        };
        let stretches = &self.coverage.stretches;
        let (before, after) = stretches.split_at(stretches.partition_point(|stretch| stretch.span.end <= address));
        (before.last().and_then(|it| line_at(it.span.end - 1)), after.first().and_then(|it| line_at(it.span.start)))
    }
}
