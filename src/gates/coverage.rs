//! The gate `min-coverage`, which fails a build if too little of its variables' scopes has a location. The parent
//! module defines gates and limits.

use super::{Causes, Caveat, GateResult, Limit, NOTHING_MEASURED, Reading};
use crate::diff::spelling;
use crate::model::paths::Root;
use crate::model::{Build, Counts, Filter};

impl Limit {
    pub(super) fn check_coverage(&self, build: &Build, filter: &Filter) -> GateResult {
        if let Some(result) = self.if_nothing_to_judge(&[build], filter) {
            return result;
        }
        let root = Root::of(build);
        let mut total = Counts::default();
        let mut uncovered = Causes::new();
        let mut caveat = None;
        for function in &build.functions {
            if !self.covers(&root, &function.file) || !filter.keeps(&root, function) {
                continue;
            }
            let uncovered_in_file = uncovered.entry(root.relative(&function.file)).or_default();
            for variable in &function.variables {
                if spelling::is_function_name(&variable.name) {
                    caveat = Some(Caveat::FunctionNames);
                    continue;
                }
                let counts = variable.counts();
                *uncovered_in_file += counts.uncovered_bytes() as f64;
                total += &counts;
            }
        }
        // From bytes to points of coverage, which is the gate's unit.
        for amount in uncovered.values_mut() {
            *amount *= 100.0 / total.scope_bytes as f64;
        }
        let reading = Reading::value_or(total.coverage().percent(), NOTHING_MEASURED);
        GateResult { caveat, ..self.result(reading.if_audited(&[build]).if_complete(&[build]), uncovered) }
    }
}
