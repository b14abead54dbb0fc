//! The reports of `dbgstats blame`: on one variable, on the worst of a project, and on a file's debug records.

mod bisection;
mod fields;
mod flags;
mod left_out;
mod reproducer;
mod survey;
mod top;
mod variable;
mod wording;
mod wrong;

pub use self::reproducer::{Saved, bug_report_on_loss};
pub use self::top::TopReport;
pub use self::variable::VariableReport;
pub use self::wrong::{WrongValuesReport, bug_report as bug_report_on_wrong_value};
