//! Whether a run of `verify` passes. The gate `max-wrong` limits the share of values that a debugger shows wrongly.

use super::{Causes, Gate, GateResult, Limit, Reading};
use crate::verify::Verification;

/// Returns whether the run passes, and the gate's result if the user gave a limit in percent.
/// Without one, any wrong value fails the run, unless an `[[accept]]` or the baseline covers it. A run that judged
/// nothing never passes.
pub fn check_wrong_values(run: &Verification, limit: Option<f64>) -> (bool, Option<GateResult>) {
    let wrong = run.unaccepted_wrong();
    let Some(limit) = limit else { return (run.is_judged() && wrong.part == 0, None) };
    let percent = if run.is_judged() { wrong.percent() } else { None };
    let reading = Reading::value_or(percent, "the values could not be judged");
    let result = Limit { gate: Gate::MaxWrong, limit, paths: None }.result(reading, Causes::new());
    (result.passed(), Some(result))
}
