//! Comparing a result of `verify` with an earlier one, the *baseline*, to tell the newly wrong variables from the known
//! ones.
//!
//! The earlier result lists the functions that had wrong variables. We make a small `Build` of those, and pair it with
//! the new build as a diff would. So a variable is still known after an edit has moved it.

use std::collections::BTreeSet;

use super::findings::Verification;
use super::saved::{SavedFunction, SavedVariable};
use crate::diff::Pairing;
use crate::model::{Build, FunctionId, SourceFunction, SourceVariable, VariableId};

/// What has become of a variable that was wrong in the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum BaselineOutcome {
    StillWrong,
    /// It was shown with a right value, and never with a wrong one.
    Mended,
    /// The run showed no right or wrong value for it. It may be gone, optimised out, or not reached.
    NotSeen,
}

pub struct KnownVariable {
    pub function: String,
    pub variable: String,
    /// The file and line that declared it when the baseline was made.
    pub file: String,
    pub line: u32,
    pub outcome: BaselineOutcome,
}

impl Verification {
    fn is_wrong(&self, variable: VariableId) -> bool {
        self.by_variable.get(&variable).is_some_and(|tally| tally.wrong > 0)
    }

    /// What a later run needs in order to use this one as its baseline.
    pub fn declarations(&self) -> Vec<SavedFunction> {
        let wrong = self.by_variable.keys().filter(|&&id| self.is_wrong(id));
        let functions: BTreeSet<FunctionId> = wrong.map(|id| id.function).collect();
        let saved_variable = |variable: &SourceVariable| SavedVariable {
            name: variable.name.to_string(),
            line: variable.line,
            parameter: variable.is_parameter,
            wrong: self.is_wrong(variable.id),
        };
        let saved_function = |function: &SourceFunction| SavedFunction {
            name: function.name.to_string(),
            symbol: function.linkage_name.to_string(),
            file: self.root.relative(&function.file).to_owned(),
            line: function.line,
            variables: function.variables.iter().map(saved_variable).collect(),
        };
        functions.into_iter().map(|id| saved_function(self.build.function(id))).collect()
    }

    /// Marks the findings that the baseline has too, and says what became of each of its wrong variables.
    pub fn compare_with(&mut self, baseline: &[SavedFunction]) {
        let old = build_of(baseline);
        let pairing = Pairing::new(&old, &self.build);
        let (mut known, mut known_ids) = (Vec::new(), BTreeSet::new());
        for (saved, function) in baseline.iter().zip(&old.functions) {
            let partners = pairing.partners_of_variables(function);
            for (variable, partner) in saved.variables.iter().zip(partners) {
                if !variable.wrong {
                    continue;
                }
                let outcome = match partner.and_then(|id| self.by_variable.get(&id)) {
                    Some(tally) if tally.wrong > 0 => BaselineOutcome::StillWrong,
                    Some(tally) if tally.right > 0 && self.is_judged() => BaselineOutcome::Mended,
                    _ => BaselineOutcome::NotSeen,
                };
                known_ids.extend(partner);
                known.push(KnownVariable {
                    function: saved.name.clone(),
                    variable: variable.name.clone(),
                    file: saved.file.clone(),
                    line: variable.line,
                    outcome,
                });
            }
        }
        for finding in &mut self.findings {
            finding.is_known = known_ids.contains(&finding.variable);
        }
        self.baseline = Some(known);
    }
}

/// A build with only the baseline's functions. They need no sorting, since they were saved in the order of a build.
fn build_of(baseline: &[SavedFunction]) -> Build {
    let variable = |saved: &SavedVariable| SourceVariable {
        name: saved.name.as_str().into(),
        line: saved.line,
        is_parameter: saved.parameter,
        ..SourceVariable::default()
    };
    let function = |saved: &SavedFunction| SourceFunction {
        name: saved.name.as_str().into(),
        linkage_name: saved.symbol.as_str().into(),
        file: saved.file.as_str().into(),
        line: saved.line,
        variables: saved.variables.iter().map(variable).collect(),
        ..SourceFunction::default()
    };
    let mut functions: Vec<SourceFunction> = baseline.iter().map(function).collect();
    SourceFunction::assign_ids(&mut functions);
    Build { functions, ..Build::default() }
}
