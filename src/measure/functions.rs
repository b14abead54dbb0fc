//! Measuring a run of one unit's functions.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use gimli::constants as dw;

use super::coverage::Coverage;
use super::lost_values::{AuditedFunction, Subject};
use super::recorder::{Recorder, code_of};
use super::trim::{Trim, rows_at_calls};
use super::{Inspect, Request};
use crate::audit::{Auditor, FunctionAudit};
use crate::dwarf::{Body, Damage, DebuggerView, Function, Program, Row, Unit};
use crate::model::{Classes, Counts, Detail, Measure, Oddities, SourceFunction, Span, Tally, add};

/// What was found in some functions that follow one another in the file.
#[derive(Default)]
pub struct Measured {
    /// By the build's unit number.
    pub tallies: Vec<(u32, Tally)>,
    pub functions: Vec<SourceFunction>,
    /// The code of the functions. Only kept with lines.
    pub spans: Vec<Span>,
    pub oddities: Oddities,
    pub classes: Classes,
    pub untracked_functions: u64,
    pub audited_bytes: u64,
    pub not_audited: BTreeMap<String, u64>,
}

impl Measured {
    /// Adds what was found in the functions that come next.
    pub fn absorb(&mut self, mut next: Self) {
        self.tallies.append(&mut next.tallies);
        self.functions.append(&mut next.functions);
        self.spans.append(&mut next.spans);
        self.oddities += &next.oddities;
        self.classes.absorb(next.classes);
        add(&mut self.untracked_functions, next.untracked_functions);
        add(&mut self.audited_bytes, next.audited_bytes);
        for (reason, bytes) in next.not_audited {
            add(self.not_audited.entry(reason).or_default(), bytes);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub program: &'a Program<'a>,
    pub unit: &'a Unit<'a>,
    pub rows: &'a [Row],
    pub request: Request,
    /// None unless the request is audited or `has_needs` is set. Only those require the unit's machine code.
    pub auditor: Option<&'a Auditor>,
    pub inspect: Option<&'a Inspect<'a>>,
    /// Whether to find out, for each line of each variable, if the program needs its value there. Only unoptimised
    /// code shows that.
    pub has_needs: bool,
    /// The build's number for each unit of the program that it lists.
    pub unit_numbers: &'a [Option<u32>],
}

/// The state that is reused from one function of a run to the next.
struct RunState<'p> {
    coverage: Coverage<'p>,
    trim: Trim<'p>,
    recorder: Option<Recorder<'p>>,
}

impl<'a> Job<'a> {
    pub fn measure(&self, functions: &[Function]) -> Result<Measured, Damage> {
        let program = self.program;
        let mut measured = Measured::default();
        let mut body = Body::new(program);
        let recorder = (self.request.detail > Detail::Units).then(|| Recorder::new(program, self.request));
        let mut state = RunState { coverage: Coverage::new(program), trim: Trim::default(), recorder };
        for function in functions {
            body.read(function.id)?;
            self.measure_body(&body, &mut state, &mut measured)?;
        }
        measured.oddities += &body.oddities;
        measured.oddities += &state.coverage.oddities;
        if let Some(recorder) = state.recorder {
            measured.oddities.oversized_functions = recorder.oversized_functions;
            (measured.functions, measured.classes) = recorder.finish();
        }
        Ok(measured)
    }

    fn measure_body(&self, body: &Body<'a>, state: &mut RunState<'a>, measured: &mut Measured) -> Result<(), Damage> {
        let Self { program, request, .. } = *self;
        let RunState { coverage, trim, recorder } = state;
        let owner = self.owner(body);
        let tally = tally_of(&mut measured.tallies, owner);
        for frame in 0..body.frames.len() {
            tally.code += &code_of(body, frame);
        }
        let source = body.origins.entry(body.frames[0].origin);
        if source.has(dw::DW_AT_decl_file) && program.declaration(source).has_bad_file {
            measured.oddities.bad_file_indices += 1;
        }
        if request.detail == Detail::Lines {
            measured.spans.extend_from_slice(body.spans(0));
        }

        let mut audit = self.auditor.map(|auditor| FunctionAudit::new(auditor, program, body));
        let view = LazyCell::new(|| DebuggerView::new(body, self.rows));
        if let Some(recorder) = recorder {
            match &audit {
                Some(audit) if request.measure == Measure::Backtrace => {
                    recorder.add_frames(body, owner, self.unit, &rows_at_calls(audit, body, self.rows))?
                }
                _ => recorder.add_frames(body, owner, self.unit, self.rows)?,
            }
            recorder.note_lines_to_stop_on(body, self.rows);
        }
        let is_untracked = program.is_untracked(body);
        measured.untracked_functions += u64::from(is_untracked);
        // Where GCC did not track variables, a register location need not hold at any given address. So no value can
        // be followed from it.
        let inspect = if is_untracked { None } else { self.inspect };
        let mut subjects = Vec::new();
        for variable in &body.variables {
            let scope = body.scope_of(variable);
            coverage.read(variable, scope)?;
            if is_untracked {
                coverage.drop_untracked_registers();
            }
            coverage.scope_bytes = body.scope_bytes_of(variable);
            if request.is_audited()
                && let Some(audit) = &mut audit
            {
                coverage.judge(audit, variable);
                if inspect.is_some() || (request.keeps_findings && !coverage.flaws.is_empty()) {
                    subjects.extend(Subject::new(program, body, variable, coverage));
                }
                trim.apply(request, audit, scope, coverage);
                program.spend(std::mem::take(&mut audit.steps))?;
            }
            coverage.add_to(tally.counts_mut(variable.is_parameter()), variable);
            let Some(recorder) = recorder else { continue };
            let mut counts = Counts::default();
            coverage.add_to(&mut counts, variable);
            let needs_from = match &mut audit {
                Some(audit) if self.has_needs => Some((audit, &*view)),
                _ => None,
            };
            recorder.add_variable(body, variable, coverage, (owner, &counts), needs_from)?;
        }
        if !subjects.is_empty()
            && let Some(audit) = &audit
        {
            let function = AuditedFunction { program, body, audit, rows: self.rows, subjects: &subjects };
            if let Some(inspect) = inspect {
                inspect(&function)?;
            }
            if request.keeps_findings
                && let Some(recorder) = recorder
            {
                for (subject, in_machine) in subjects.iter().zip(function.in_machine()?) {
                    recorder.add_findings(&function, subject, in_machine.as_deref(), owner, &view);
                }
            }
        }
        if request.is_audited()
            && !body.variables.is_empty()
            && let Some(audit) = audit
        {
            let mut audited_bytes = body.scopes[0].bytes;
            if let Some((reason, bytes)) = audit.not_audited() {
                add(measured.not_audited.entry(reason.to_owned()).or_default(), bytes);
                audited_bytes = audited_bytes.saturating_sub(bytes);
            }
            add(&mut measured.audited_bytes, audited_bytes);
        }
        Ok(())
    }

    /// The build's number for the unit that the function counts in.
    fn owner(&self, body: &Body<'_>) -> u32 {
        let number = |unit: &Unit<'_>| self.unit_numbers[unit.id.0 as usize];
        // Under GCC's LTO all code lies in artificial units. It goes back to the unit of its source.
        if self.unit.is_artificial()
            && let Some(source) = number(body.origins.entry(body.frames[0].origin).unit)
        {
            return source;
        }
        number(self.unit).unwrap_or(0)
    }
}

/// The last tally if it is this unit's, and otherwise a new one.
fn tally_of(tallies: &mut Vec<(u32, Tally)>, unit: u32) -> &mut Tally {
    if tallies.last().is_none_or(|&(last_unit, _)| last_unit != unit) {
        tallies.push((unit, Tally::default()));
    }
    let last = tallies.len() - 1;
    &mut tallies[last].1
}
