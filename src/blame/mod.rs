//! Finding the compiler pass that loses a variable, with the user's own unmodified compiler.
//!
//! A [`CompileCommand`] is the user's command without its outputs, and a `Workshop` runs variants of it.
//! `llvm` bisects the passes of clang and rustc, `gcc` tries flags, and `survey` reads clang's IR dumps.

mod arguments;
mod command;
mod database;
mod gcc;
mod ir_change;
mod llvm;
mod passes;
mod report;
mod search;
mod selection;
mod subject;
mod survey;
mod workshop;

pub use self::command::CompileCommand;
use self::command::Compiler;
pub use self::database::command_for;
pub use self::llvm::Effort;
pub use self::subject::Wanted;
use self::workshop::Workshop;
use crate::error::{Error, Result};
use crate::report::Report;

/// Coverage moves by a few points whenever the code around a variable changes size. Less is no loss.
const SMALLEST_LOSS: f64 = 5.0;
/// A prologue alone keeps a variable from 100%.
const NEARLY_WHOLE: f64 = 90.0;

/// `threshold` is the coverage, in percent, below which the variable counts as lost.
pub fn blame(
    command: &CompileCommand,
    wanted: &Wanted,
    threshold: Option<f64>,
    effort: Effort,
) -> Result<Box<dyn Report>> {
    Workshop::with(command, |workshop| -> Result<Box<dyn Report>> {
        Ok(match command.compiler {
            Compiler::Clang | Compiler::Rustc => Box::new(llvm::bisect(workshop, wanted, threshold, effort)?),
            Compiler::Gcc => Box::new(gcc::try_flags(workshop, wanted, threshold)?),
        })
    })
}

pub fn survey(command: &CompileCommand) -> Result<Box<dyn Report>> {
    if command.compiler != Compiler::Clang {
        return Err(Error::new(format_args!("--survey needs clang, and this is {}", command.version)));
    }
    Ok(Box::new(Workshop::with(command, survey::run)?))
}
