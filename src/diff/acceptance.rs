//! Code whose changes, for better or worse, the user has agreed to.

use std::collections::BTreeMap;

use super::{Change, Pairing};
use crate::model::paths::Root;
use crate::model::{Build, Filter, NamePatterns, SourceFunction, SourceVariable};

/// One `[[accept]]` of the configuration.
#[derive(Clone, Debug, Default)]
pub struct Acceptance {
    pub functions: Filter,
    /// If empty, all variables of those functions are accepted.
    pub variables: NamePatterns,
    pub reason: String,
}

impl Acceptance {
    pub fn matches_any(&self, build: &Build) -> bool {
        let root = Root::of(build);
        build.variables().any(|variable| self.covers(&root, build.function(variable.id.function), variable))
    }

    pub fn covers(&self, root: &Root, function: &SourceFunction, variable: &SourceVariable) -> bool {
        self.functions.keeps(root, function) && (self.variables.is_empty() || self.variables.matches(&variable.name))
    }

    pub(super) fn covers_whole(&self, root: &Root, function: &SourceFunction) -> bool {
        self.variables.is_empty() && self.functions.keeps(root, function)
    }
}

/// The first acceptance that covers a compared variable. Removed and added ones are not judged anyway.
pub(super) fn of_change<'a>(
    accepted: &'a [Acceptance],
    pairing: &Pairing<'_>,
    change: &Change<'_>,
) -> Option<&'a Acceptance> {
    if change.score.compared() == 0 {
        return None;
    }
    let (side, root) =
        if change.score.restored > 0 { (change.new, &pairing.new_root) } else { (change.old, &pairing.old_root) };
    let (function, variable) = (side.function?, side.variable?);
    accepted.iter().find(|acceptance| acceptance.covers(root, function, variable))
}

/// How many changed variables each reason covers.
pub(super) fn count_reasons(
    accepted: &[Acceptance],
    pairing: &Pairing<'_>,
    changes: &[Change<'_>],
) -> BTreeMap<String, u64> {
    let mut reasons = BTreeMap::new();
    for change in changes.iter().filter(|change| change.is_accepted && !change.score.is_unchanged()) {
        if let Some(acceptance) = of_change(accepted, pairing, change)
            && !acceptance.reason.is_empty()
        {
            *reasons.entry(acceptance.reason.clone()).or_default() += 1;
        }
    }
    reasons
}
