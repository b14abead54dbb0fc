//! Finding the compiler pass that loses a variable, with the user's own unmodified compiler.
//!
//! A [`Unit`] compiles variants of one command, and measures each only once. On that, `llvm` bisects the passes of
//! clang, rustc, opt and llc, and `gcc` searches flags. Both end in a [`Blame`]. `records` shows what the blamed pass
//! did, `reduce` makes a reproducer of it, and `top` blames the worst variables of a project. `survey` stands apart,
//! and reads clang's IR dumps.

pub mod fall;
pub mod gcc;
pub mod llvm;
mod outcome;
pub mod passes;
mod question;
mod reading;
pub mod records;
pub mod reduce;
mod selection;
mod subject;
pub mod survey;
pub mod top;
mod unit;

pub use self::outcome::{Blame, Finding, Verdict};
pub use self::question::{Effort, Question};
pub use self::reading::{Reading, SMALLEST_LOSS};
pub use self::subject::{Subject, Wanted};
pub use self::unit::Unit;
