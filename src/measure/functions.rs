//! Measuring a run of one unit's functions.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use gimli::constants as dw;

use super::Request;
use super::coverage::Coverage;
use super::recorder::{Recorder, code_of};
use super::trim::{Trim, rows_at_calls};
use crate::audit::{Auditor, FunctionAudit};
use crate::dwarf::{Body, Damage, DebuggerView, Function, Program, Row, Unit};
use crate::model::{Detail, Measure, Oddities, SourceFunction, Span, Tally, add};

#[derive(Default)]
pub struct Measured {
    /// By the build's unit number.
    pub tallies: Vec<(u32, Tally)>,
    pub functions: Vec<SourceFunction>,
    /// The code of the functions. Only kept with lines.
    pub spans: Vec<Span>,
    pub oddities: Oddities,
    pub audited_bytes: u64,
    pub not_audited: BTreeMap<String, u64>,
}

pub struct Job<'a> {
    pub program: &'a Program<'a>,
    pub unit: &'a Unit<'a>,
    pub rows: &'a [Row],
    pub request: Request,
    /// Only if the measure or the unit's needs call for its code.
    pub auditor: Option<&'a Auditor>,
    pub has_needs: bool,
    /// The build's number for each unit of the program that it lists.
    pub unit_numbers: &'a [Option<u32>],
}

/// What the functions of a run are measured with, one after another.
struct Instruments<'p> {
    coverage: Coverage<'p>,
    trim: Trim<'p>,
    recorder: Option<Recorder<'p>>,
}

impl<'a> Job<'a> {
    pub fn measure(&self, functions: &[Function]) -> Result<Measured, Damage> {
        let (program, detail) = (self.program, self.request.detail);
        let (mut measured, mut body) = (Measured::default(), Body::new(program));
        let recorder = (detail > Detail::Units).then(|| Recorder::new(program, self.request));
        let mut instruments = Instruments { coverage: Coverage::new(program), trim: Trim::default(), recorder };
        for function in functions {
            body.read(function.id)?;
            self.measure_body(&body, &mut instruments, &mut measured)?;
        }
        let Instruments { coverage, recorder, .. } = instruments;
        measured.oddities += &body.oddities;
        measured.oddities += &coverage.oddities;
        measured.oddities.oversized_functions = recorder.as_ref().map_or(0, |recorder| recorder.oversized_functions);
        measured.functions = recorder.map(Recorder::finish).unwrap_or_default();
        Ok(measured)
    }

    fn measure_body(
        &self,
        body: &Body<'a>,
        instruments: &mut Instruments<'a>,
        measured: &mut Measured,
    ) -> Result<(), Damage> {
        let (program, request, owner) = (self.program, self.request, self.owner(body));
        let Instruments { coverage, trim, recorder } = instruments;
        if measured.tallies.last().is_none_or(|last| last.0 != owner) {
            measured.tallies.push((owner, Tally::default()));
        }
        let last = measured.tallies.len() - 1;
        let tally = &mut measured.tallies[last].1;
        (0..body.frames.len()).for_each(|frame| tally.code += &code_of(body, frame));
        let source = body.origins.entry(body.frames[0].origin);
        measured.oddities.bad_file_indices +=
            u64::from(source.has(dw::DW_AT_decl_file) && program.declaration(source).has_bad_file);
        if request.detail == Detail::Lines {
            measured.spans.extend_from_slice(body.spans(0));
        }

        let mut audit = self.auditor.map(|auditor| FunctionAudit::new(auditor, program, body));
        let places = LazyCell::new(|| DebuggerView::new(body, self.rows));
        if let Some(recorder) = recorder {
            let at_calls = audit.as_ref().filter(|_| request.measure == Measure::Backtrace);
            let at_calls = at_calls.map(|audit| rows_at_calls(audit, body, self.rows));
            recorder.add_frames(body, owner, self.unit, at_calls.as_deref().unwrap_or(self.rows))?;
        }
        for variable in &body.variables {
            let scope = body.scope_of(variable);
            coverage.read(variable, scope)?;
            coverage.scope_bytes = variable.scope.map_or(0, |scope| body.scopes[scope].bytes);
            if let Some(audit) = audit.as_mut().filter(|_| request.is_audited()) {
                trim.apply(request, audit, variable, scope, coverage);
                program.spend(std::mem::take(&mut audit.steps))?;
            }
            coverage.add_to(tally.counts_mut(variable.is_parameter()), variable);
            let Some(recorder) = recorder else { continue };
            let needs = audit.as_mut().filter(|_| self.has_needs).map(|audit| (audit, &*places));
            recorder.add_variable(body, variable, coverage, owner, needs)?;
            if let Some(audit) = audit.as_ref().filter(|_| request.keeps_findings && !coverage.flaws.is_empty()) {
                recorder.add_findings(body, variable, owner, audit, &coverage.flaws, &places);
            }
        }
        if let Some(audit) = audit.filter(|_| request.is_audited() && !body.variables.is_empty()) {
            let left_out = audit.not_audited();
            add(&mut measured.audited_bytes, body.scopes[0].bytes.saturating_sub(left_out.map_or(0, |it| it.1)));
            if let Some((reason, bytes)) = left_out {
                add(measured.not_audited.entry(reason.to_owned()).or_default(), bytes);
            }
        }
        Ok(())
    }

    /// Under GCC's LTO all code lies in artificial units, and goes back to the unit of its source.
    fn owner(&self, body: &Body<'_>) -> u32 {
        let number = |unit: &Unit<'_>| self.unit_numbers[unit.id.0 as usize];
        let source = body.origins.entry(body.frames[0].origin).unit;
        number(source).filter(|_| self.unit.name == b"<artificial>").or(number(self.unit)).unwrap_or(0)
    }
}
