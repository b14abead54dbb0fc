//! Comparing two builds, variable by variable.
//!
//! The verdict is taken over a fixed set: the old build's variables that are still in the source and still
//! have code. Each keeps its old weight and a lost one counts as zero, so losing a variable can never improve it.

pub mod causes;
mod change;
mod deletion;
mod divergence;
mod files;
mod follow;
mod functions;
pub mod gates;
pub mod groups;
mod instances;
mod lines;
mod matching;
mod moves;
mod namesakes;
mod needs;
mod pairing;
mod score;
mod spelling;
mod survival;
pub mod undescribed;
mod units;

use std::collections::BTreeMap;

use rayon::prelude::*;

pub use change::{Change, Presence, Status};
pub use divergence::Divergence;
pub use follow::{FollowedLine, LineChange};
pub use instances::Comparable;
pub use matching::Side;
pub use needs::lend_needs;
pub use pairing::Pairing;
pub use score::{LineScore, Score};
pub use spelling::is_same_name;

use crate::model::paths::Root;
use crate::model::{Build, Filter, NamePatterns, SourceFunction, SourceVariable};

/// Code whose changes, for better or worse, the user has agreed to.
#[derive(Clone, Debug, Default)]
pub struct Acceptance {
    pub functions: Filter,
    pub variables: NamePatterns,
    pub reason: String,
}

pub struct Diff<'a> {
    pub pairing: Pairing<'a>,
    /// The totals of the functions that the filter keeps.
    pub old_totals: Build,
    pub new_totals: Build,
    /// Every variable that the filter keeps, changed or not. Those of a pair of functions are adjacent.
    pub changes: Vec<Change<'a>>,
    /// The sum of the changes, less the accepted and the exempt.
    pub verdict: Score,
    /// Each reason given for accepting, and how many changed variables it covers.
    pub reasons: BTreeMap<String, u64>,
    /// The code that newly has no variable information, less what is filtered out or accepted.
    pub undescribed: undescribed::Finding,
}

impl<'a> Diff<'a> {
    pub fn new(builds: &'a Comparable<'_>, filter: &Filter, accepted: &[Acceptance]) -> Self {
        let [old, new] = builds.builds();
        // Pairing sees everything, so that a filter cannot turn a moved function into a removed one.
        let pairing = Pairing::new(old, new);
        let keeps_old = |function: &&SourceFunction| filter.keeps(&pairing.old_root, function);
        let keeps_new = |function: &&SourceFunction| filter.keeps(&pairing.new_root, function);
        let functions = &pairing.functions;
        let paired = functions.pairs.par_iter().filter(|pair| keeps_old(&&old.functions[pair.old]));
        let mut changes: Vec<Change<'a>> = paired.flat_map_iter(|&pair| pairing.changes_in(pair)).collect();
        changes.extend(
            functions
                .old
                .iter()
                .map(|&index| &old.functions[index])
                .filter(keeps_old)
                .flat_map(|it| pairing.changes_in_old(it)),
        );
        changes.extend(
            functions
                .new
                .iter()
                .map(|&index| &new.functions[index])
                .filter(keeps_new)
                .flat_map(Pairing::changes_in_new),
        );

        pairing.pair_moved(&mut changes);

        let mut reasons = BTreeMap::new();
        for change in changes.iter_mut().filter(|it| it.score.paired + it.score.lost > 0) {
            change.exempt_if_meaningless();
            let (Some(function), Some(variable)) = (change.old.function, change.old.variable) else { continue };
            let Some(acceptance) = accepted.iter().find(|it| it.covers(&pairing.old_root, function, variable)) else {
                continue;
            };
            change.is_accepted = true;
            if !acceptance.reason.is_empty() && !change.score.is_unchanged() {
                *reasons.entry(acceptance.reason.clone()).or_default() += 1;
            }
        }
        let verdict = changes.iter().filter(|change| change.is_judged()).map(|change| &change.score).sum();
        let root = &pairing.new_root;
        let undescribed = pairing.newly_undescribed().map(|code| {
            let is_accepted =
                |function| accepted.iter().any(|it| it.variables.is_empty() && it.functions.keeps(root, function));
            code.iter().filter(|it| it.is_kept(filter, root) && !is_accepted(&it.function)).cloned().collect()
        });
        let (old_totals, new_totals) = match filter.is_empty() {
            true => (old.without_functions(), new.without_functions()),
            false => rayon::join(|| old.totals_of(|it| keeps_old(&it)), || new.totals_of(|it| keeps_new(&it))),
        };
        Self { pairing, old_totals, new_totals, changes, verdict, reasons, undescribed }
    }

    /// The sum of all changes.
    pub fn total(&self) -> Score {
        self.changes.iter().map(|change| &change.score).sum()
    }
}

impl Acceptance {
    pub fn matches_any(&self, build: &Build) -> bool {
        let root = Root::of(build);
        build.functions.iter().any(|function| function.variables.iter().any(|it| self.covers(&root, function, it)))
    }

    pub fn covers(&self, root: &Root, function: &SourceFunction, variable: &SourceVariable) -> bool {
        self.functions.keeps(root, function) && (self.variables.is_empty() || self.variables.matches(&variable.name))
    }
}
