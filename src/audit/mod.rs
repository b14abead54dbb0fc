//! Locations held against machine code: a cause for each stretch that a debugger cannot use, and a need for
//! each line of an unoptimised function. `docs/audit.md` has the definitions.
//!
//! The audit takes off only what it can show. Wherever the code or the debug info leaves a doubt, the location
//! stays usable.

mod callers;
mod demands;
mod evidence;
mod frame;
mod function;
mod gaps;
mod judge;
mod needs;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

pub use evidence::Flaw;
pub use function::FunctionAudit;
pub use gaps::GapReason;

use self::callers::Callers;
use crate::code::Machine;
use crate::dwarf::Program;
use crate::model::Span;

/// That the debug info puts a variable somewhere over some addresses.
#[derive(Clone, Copy)]
pub struct Claim<'p> {
    pub span: Span,
    /// Where its list entry ends, which may be past the variable's scope.
    pub listed_end: u64,
    pub expression: &'p [u8],
}

/// What the audits of one image's functions share.
pub struct Auditor {
    /// Or why there is no code to read.
    machine: Result<Arc<Machine>, String>,
    callers: OnceLock<Callers>,
    has_missed_callers: AtomicBool,
}

impl Auditor {
    pub fn new(program: &Program<'_>) -> Self {
        let text = program.image.text().map_err(|error| error.to_string());
        let machine = text.and_then(|text| Machine::new(text).map_err(String::from));
        Self::of(machine.map(Arc::new))
    }

    pub fn of(machine: Result<Arc<Machine>, String>) -> Self {
        Self { machine, callers: OnceLock::new(), has_missed_callers: AtomicBool::new(false) }
    }

    pub fn why_no_code(&self) -> Option<&str> {
        self.machine.as_ref().err().map(String::as_str)
    }

    /// Finds every call in the image, without which entry values are not judged.
    ///
    /// This is no lazy initialiser, because a thread that waits for parallel work takes up other work meanwhile,
    /// which could then wait for the initialiser.
    pub fn survey_callers(&self, program: &Program<'_>) {
        if let (Ok(machine), None) = (&self.machine, self.callers.get()) {
            _ = self.callers.set(Callers::survey(program, machine));
        }
    }

    /// Whether an entry value has gone unjudged for want of `survey_callers`.
    pub fn wants_callers(&self) -> bool {
        self.has_missed_callers.load(Ordering::Relaxed) && self.callers.get().is_none()
    }

    fn callers(&self) -> Option<&Callers> {
        if self.callers.get().is_none() && self.machine.is_ok() {
            self.has_missed_callers.store(true, Ordering::Relaxed);
        }
        self.callers.get()
    }
}
