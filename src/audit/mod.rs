//! Checks locations against the machine code. It finds each range of addresses in which a debugger cannot use a
//! location, and the cause. For an unoptimised function it also finds whether each variable is live at each line,
//! which is called its *need*. `docs/audit.md` has the definitions.
//!
//! The audit calls a location unusable only if it can prove that. Wherever the code or the debug info leaves room for
//! doubt, the location counts as usable.

mod assignments;
mod callers;
mod common_location;
mod conventions;
mod demands;
mod evidence;
mod frame;
mod function;
mod gaps;
mod judge;
mod needs;
mod places;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

pub use evidence::Flaw;
pub use frame::FrameBase;
pub use function::FunctionAudit;
pub use gaps::GapReason;
pub use places::{Placed, Places, Recipe};

use self::callers::Callers;
use crate::code::Machine;
use crate::dwarf::Program;
use crate::model::Span;

/// The debug info's statement that, over `span`, a variable is where `expression` says.
#[derive(Clone, Copy)]
pub struct Claim<'p> {
    pub span: Span,
    /// Where its list entry ends, which may be past the variable's scope.
    pub listed_end: u64,
    pub expression: &'p [u8],
}

/// What the audits of all the functions in one executable, library or object share.
pub struct Auditor {
    /// The image's code, or the reason why it cannot be read.
    machine: Result<Arc<Machine>, String>,
    callers: OnceLock<Callers>,
    has_skipped_entry_value: AtomicBool,
}

impl Auditor {
    pub fn new(program: &Program<'_>) -> Self {
        let text = program.image.text().map_err(|error| error.to_string());
        let machine = text.and_then(|text| Machine::new(text).map_err(String::from));
        Self::of(machine.map(Arc::new))
    }

    pub fn of(machine: Result<Arc<Machine>, String>) -> Self {
        Self { machine, callers: OnceLock::new(), has_skipped_entry_value: AtomicBool::new(false) }
    }

    pub fn why_no_code(&self) -> Option<&str> {
        self.machine.as_ref().err().map(String::as_str)
    }

    /// Finds every call in the image. Until this has run, entry values are not judged.
    ///
    /// It cannot run lazily on first use. It does parallel work, and a thread that waits for that takes up other
    /// tasks meanwhile. One of those could wait for the same initialiser, and deadlock.
    pub fn survey_callers(&self, program: &Program<'_>) {
        if let Ok(machine) = &self.machine
            && self.callers.get().is_none()
        {
            _ = self.callers.set(Callers::survey(program, machine));
        }
    }

    /// Whether an entry value has been left unjudged because `survey_callers` had not run.
    pub fn wants_callers(&self) -> bool {
        self.has_skipped_entry_value.load(Ordering::Relaxed) && self.callers.get().is_none()
    }

    fn callers(&self) -> Option<&Callers> {
        if self.callers.get().is_none() && self.machine.is_ok() {
            self.has_skipped_entry_value.store(true, Ordering::Relaxed);
        }
        self.callers.get()
    }
}
