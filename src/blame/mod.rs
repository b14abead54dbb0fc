//! Finding the compiler pass that loses a variable, with the user's own unmodified compiler.
//!
//! A [`CompileCommand`] is the user's command without its outputs, and a `Workshop` runs variants of it.
//! `llvm` bisects the passes of clang and rustc, `gcc` tries flags, and `survey` reads clang's IR dumps.

mod gcc;
mod ir_change;
mod llvm;
mod passes;
mod report;
mod search;
mod selection;
mod subject;
mod survey;
mod unit;

pub use self::llvm::Effort;
pub use self::subject::Wanted;
use self::unit::Unit;
use crate::compiler::{CompileCommand, Compiler, Workshop};
use crate::error::{Error, Result};
use crate::report::Report;

/// Coverage moves by a few points whenever the code around a variable changes size. Less is no loss.
const SMALLEST_LOSS: f64 = 5.0;
/// A prologue alone keeps a variable from 100%.
const NEARLY_WHOLE: f64 = 90.0;

/// `threshold` is the coverage, in percent, below which the variable counts as lost.
pub fn blame(
    workshop: &Workshop,
    command: &CompileCommand,
    wanted: &Wanted,
    threshold: Option<f64>,
    effort: Effort,
) -> Result<Box<dyn Report>> {
    let unit = Unit { workshop, command };
    Ok(match command.compiler() {
        Compiler::Gcc => Box::new(gcc::try_flags(&unit, wanted, threshold)?),
        _ => Box::new(llvm::bisect(&unit, wanted, threshold, effort)?),
    })
}

pub fn survey(workshop: &Workshop, command: &CompileCommand) -> Result<Box<dyn Report>> {
    if command.compiler() != Compiler::Clang {
        return Err(Error::new(format_args!("--survey needs clang, and this is {}", command.version())));
    }
    Ok(Box::new(survey::run(&Unit { workshop, command })?))
}
