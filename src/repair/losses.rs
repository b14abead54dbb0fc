//! How much of what each variable has lost is still in the machine. A compiler could mend that much by tracking alone,
//! unless the source assigns the variable again.

use compact_str::CompactString;
use rustc_hash::FxHashMap;

use super::grounds::Ground;
use super::subject::Subject;
use super::tracer::{Followed, Tracer};
use crate::audit::{Auditor, FunctionAudit};
use crate::dwarf::{Body, Damage, Program};
use crate::input::Image;
use crate::measure::describe::{describe_frame, describe_variable};
use crate::measure::plan::Plan;
use crate::model::{Detail, Ratio, spans};

/// By the line of a function, and the name and line of its variable.
#[derive(Default)]
pub struct Losses(FxHashMap<(u32, CompactString, u32), Ratio>);

impl Losses {
    /// None if the image's code or debug info cannot be read.
    pub fn of(image: &Image) -> Option<Self> {
        let program = Program::open(image);
        let auditor = Auditor::new(&program);
        if auditor.why_no_code().is_some() {
            return None;
        }
        let (mut losses, mut body) = (Self::default(), Body::new(&program));
        for unit in Plan::new(&program, &program.code_units, Detail::Units).units {
            for function in unit.functions {
                body.read(function.id).ok()?;
                losses.add(&program, &auditor, &body).ok()?;
            }
        }
        Some(losses)
    }

    /// Of the bytes in which the variable has no usable location, the share in which its last known value is in a
    /// register or a stack slot. None if it has no known value to follow, or its code cannot be followed.
    pub fn share_in_machine(&self, function_line: u32, variable: &str, line: u32) -> Option<Ratio> {
        self.0.get(&(function_line, variable.into(), line)).copied()
    }

    fn add<'p>(&mut self, program: &'p Program<'p>, auditor: &Auditor, body: &Body<'p>) -> Result<(), Damage> {
        let mut audit = FunctionAudit::new(auditor, program, body);
        let mut subjects = Subject::all_in(program, body, &mut audit)?;
        subjects.retain(|subject| subject.bytes.is_some());
        let Some(places) = audit.places() else { return Ok(()) };
        let followed =
            Vec::from_iter(subjects.iter().map(|subject| Followed { subject, ground: Some(Ground::LastKnown) }));
        for (subject, found) in subjects.iter().zip(Tracer::new(body, &places, &[]).trace(&followed).locations) {
            let function = describe_frame(program, body, subject.variable.frame);
            let variable = describe_variable(program, subject.variable.entry, &function.file);
            let in_machine = found.iter().map(|found| found.span.length()).sum();
            *self.0.entry((function.line, variable.name, variable.line)).or_default() +=
                Ratio::new(in_machine, spans::length(&subject.gaps));
        }
        Ok(())
    }
}
