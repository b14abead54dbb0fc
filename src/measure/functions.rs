//! Measuring a run of one unit's functions.

use gimli::constants as dw;

use super::coverage::Coverage;
use super::recorder::Recorder;
use crate::dwarf::{Body, Damage, Function, Program, Row, Unit};
use crate::model::{CodeCounts, Detail, Oddities, SourceFunction, Span, Tally};

#[derive(Default)]
pub struct Measured {
    /// By the build's unit number.
    pub tallies: Vec<(u32, Tally)>,
    pub functions: Vec<SourceFunction>,
    /// The code of the functions. Only kept with lines.
    pub spans: Vec<Span>,
    pub oddities: Oddities,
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

pub struct Job<'a> {
    pub program: &'a Program<'a>,
    pub unit: &'a Unit<'a>,
    pub rows: &'a [Row],
    pub detail: Detail,
    /// The build's number for each unit of the program that it lists.
    pub unit_numbers: &'a [Option<u32>],
}

impl Job<'_> {
    pub fn measure(&self, functions: &[Function]) -> Result<Measured, Damage> {
        let program = self.program;
        let mut measured = Measured::default();
        let (mut body, mut coverage) = (Body::new(program), Coverage::new(program));
        let mut recorder = (self.detail > Detail::Units).then(|| Recorder::new(program, self.detail));
        for function in functions {
            body.read(function.id)?;
            let owner = self.owner(&body);
            if measured.tallies.last().is_none_or(|last| last.0 != owner) {
                measured.tallies.push((owner, Tally::default()));
            }
            let last = measured.tallies.len() - 1;
            let tally = &mut measured.tallies[last].1;
            (0..body.frames.len()).for_each(|frame| tally.code += &code_of(&body, frame));
            let source = body.origins.entry(body.frames[0].origin);
            measured.oddities.bad_file_indices +=
                u64::from(source.has(dw::DW_AT_decl_file) && program.declaration(source).has_bad_file);
            if let Some(recorder) = &mut recorder {
                recorder.add_frames(&body, owner, self.unit, self.rows)?;
            }
            if self.detail == Detail::Lines {
                measured.spans.extend_from_slice(body.spans(0));
            }
            for variable in &body.variables {
                coverage.read(variable, body.scope_of(variable))?;
                let scope_bytes = variable.scope.map_or(0, |scope| body.scopes[scope].bytes);
                coverage.add_to(tally.counts_mut(variable.is_parameter()), variable, scope_bytes);
                if let Some(recorder) = &mut recorder {
                    recorder.add_variable(&body, variable, &coverage, owner)?;
                }
            }
        }
        measured.oddities += &body.oddities;
        measured.oddities += &coverage.oddities;
        measured.oddities.oversized_functions = recorder.as_ref().map_or(0, |recorder| recorder.oversized_functions);
        measured.functions = recorder.map(Recorder::finish).unwrap_or_default();
        Ok(measured)
    }

    /// Under GCC's LTO all code lies in artificial units, and goes back to the unit of its source.
    fn owner(&self, body: &Body<'_>) -> u32 {
        let number = |unit: &Unit<'_>| self.unit_numbers[unit.id.0 as usize];
        let source = body.origins.entry(body.frames[0].origin).unit;
        number(source).filter(|_| self.unit.name == b"<artificial>").or(number(self.unit)).unwrap_or(0)
    }
}
