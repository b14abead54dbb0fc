//! Finding the compiler pass that loses a variable, with the user's own unmodified compiler.
//!
//! A [`TranslationUnit`] compiles variants of one command, and measures each only once. `llvm` uses it to bisect the
//! passes of clang, rustc, opt and llc, and `gcc` uses it to search flags. Both give a [`Blame`]. `records` shows what
//! the blamed pass did, `reduce` makes a reproducer, and `top` blames the worst variables of a project. `survey` is
//! separate: it reads clang's IR dumps. `wrong` asks the same of values that `verify` has found wrong.

pub mod fall;
pub mod flag_search;
pub mod gcc;
pub mod llvm;
mod measurement;
mod outcome;
pub mod passes;
mod question;
pub mod records;
pub mod reduce;
mod selection;
mod subject;
pub mod survey;
pub mod switches;
pub mod top;
mod unit;
pub mod wrong;

pub use self::measurement::{Measurement, SMALLEST_LOSS};
pub use self::outcome::{Blame, Investigation, Verdict};
pub use self::question::{Effort, Question};
pub use self::subject::{Subject, VariableQuery};
pub use self::unit::TranslationUnit;
