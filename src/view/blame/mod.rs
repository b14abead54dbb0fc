//! The reports of `dbgstats blame`: on one variable, on the worst of a project, and on a file's debug records.

mod bisection;
mod fields;
mod flags;
mod reproducer;
mod survey;
mod top;
mod variable;
mod wording;

pub use self::reproducer::{BugReport, Saved};
pub use self::top::TopReport;
pub use self::variable::VariableReport;
