//! `dbgstats simulate`

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod against_runs;
mod baseline;
mod costs;
mod examples;
mod large;
mod pipeline;
mod programs;
mod random;

use serde_json::Value;

/// One of a report's own figures, before and after.
fn figures(report: &Value, name: &str) -> [u64; 2] {
    ["before", "after"].map(|side| report["simulation"][side][name].as_u64().unwrap())
}
