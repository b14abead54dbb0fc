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
pub use follow::FollowedLine;
pub use instances::Comparable;
pub use matching::Side;
pub use needs::lend_needs;
pub use pairing::Pairing;
pub use score::{LineChange, LineScore, Score};
pub use spelling::is_same_name;

use crate::model::paths::Root;
use crate::model::{Build, Filter, NamePatterns, SourceFunction, SourceVariable};

const FUNCTIONS_PER_BATCH: usize = 4096;
const CHANGES_PER_SUM: usize = 4096;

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
    /// The sum of all changes.
    pub total: Score,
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
        let paired = Vec::from_iter(functions.pairs.iter().filter(|pair| keeps_old(&&old.functions[pair.old])));
        // Room for all is never outgrown, and in batches the changes are not held twice.
        let all_variables = [old, new].into_iter().flat_map(|it| &it.functions).map(|it| it.variables.len()).sum();
        let mut changes: Vec<Change<'a>> = Vec::with_capacity(all_variables);
        for batch in paired.chunks(FUNCTIONS_PER_BATCH) {
            changes.par_extend(batch.par_iter().flat_map_iter(|&&pair| pairing.changes_in(pair)));
        }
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

        changes.par_iter_mut().for_each(Change::exempt_if_meaningless);
        let mut reasons = BTreeMap::new();
        for change in changes.iter_mut().filter(|it| !accepted.is_empty() && it.score.paired + it.score.lost > 0) {
            let (Some(function), Some(variable)) = (change.old.function, change.old.variable) else { continue };
            let Some(acceptance) = accepted.iter().find(|it| it.covers(&pairing.old_root, function, variable)) else {
                continue;
            };
            change.is_accepted = true;
            if !acceptance.reason.is_empty() && !change.score.is_unchanged() {
                *reasons.entry(acceptance.reason.clone()).or_default() += 1;
            }
        }
        let (verdict, total) = (sum(&changes, Change::is_judged), sum(&changes, |_| true));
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
        Self { pairing, old_totals, new_totals, changes, verdict, total, reasons, undescribed }
    }

    pub fn sum_of(&self, counts: impl Fn(&Change<'a>) -> bool + Sync) -> Score {
        sum(&self.changes, counts)
    }
}

fn sum<'a>(changes: &[Change<'a>], counts: impl Fn(&Change<'a>) -> bool + Sync) -> Score {
    let of_part = |part: &[Change<'a>]| part.iter().filter(|it| counts(it)).map(|change| &change.score).sum();
    changes.par_chunks(CHANGES_PER_SUM).map(of_part).collect::<Vec<Score>>().iter().sum()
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
