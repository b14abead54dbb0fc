//! Finding the compiler pass that loses a variable, with the user's own unmodified compiler.
//!
//! A [`TranslationUnit`] compiles variants of one command, and measures each only once. `llvm` uses it to bisect the
//! passes of clang, rustc, opt and llc, and `gcc` uses it to search flags. Both give a [`Blame`]. `records` shows what
//! the blamed pass did, `reduce` makes a reproducer, and `top` blames the worst variables of a project. `survey` is
//! separate: it reads clang's IR dumps. `wrong` finds the pass behind a value that `verify` has found wrong.
//!
//! These terms are used throughout:
//!
//! - The *subject* is the variable under study. Its *namesakes* are the variables with the same name and line.
//! - A *limit* is a value of `-opt-bisect-limit`. Limit N runs passes 1 to N, and skips the optional ones after.
//! - A *trial* is one compile with some passes or flags off.
//! - A *fall* is a drop in the variable's coverage from one limit to a higher one.
//! - The *lines at stake* are the source lines at which its loss matters. [`Subject::lines_at_stake`] chooses them.
//! - A *record* is a debug record, such as a `#dbg_value`. It is *killed* if it gives its variable no value.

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
