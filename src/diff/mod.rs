//! Comparing two builds, variable by variable.
//!
//! The verdict is taken over a fixed set: the old build's variables that are still in the source and still
//! have code. Each keeps its old weight and a lost one counts as zero, so losing a variable can never improve it.
//! A variable that the old build had lost joins the set with its new weight.

mod acceptance;
pub mod causes;
mod change;
mod comparable;
mod deletion;
mod divergence;
mod files;
mod follow;
mod functions;
pub mod groups;
mod hidden;
mod line_map;
mod line_outcomes;
mod matching;
mod moves;
mod namesakes;
mod needs;
mod pairing;
mod restored;
mod score;
pub mod spelling;
mod survival;
pub mod undescribed;
mod units;
mod variables;

use std::collections::BTreeMap;

use rayon::prelude::*;

pub use acceptance::Acceptance;
pub use change::{Change, Presence, Status};
pub use comparable::Comparable;
pub use divergence::Divergence;
pub use follow::{FollowedLine, LineChange};
pub use matching::Side;
pub use needs::lend_needs;
pub use pairing::Pairing;
pub use score::{LineScore, Score};
pub use spelling::is_same_name;

use self::matching::Pair;
use crate::model::{Build, Filter, SourceFunction};
use crate::timing;

const FUNCTIONS_PER_JOB: usize = 256;

pub struct Diff<'a> {
    pub pairing: Pairing<'a>,
    /// From the new build to the old, which shows the variables that were restored.
    backwards: Pairing<'a>,
    /// The totals of the functions that the filter keeps.
    pub old_totals: Build,
    pub new_totals: Build,
    /// The variables that the filter keeps, except those summed up in `unchanged`.
    pub changes: Vec<Change<'a>>,
    /// Most variables have the same locations as before, and only their sums are needed. So each `Change` here stands
    /// for several such variables of one function and unit: it names the first, and its score is the sum of all.
    /// There is one inner list for each parallel job, since joining them would take a pass on a single thread.
    unchanged: Vec<Vec<Change<'a>>>,
    /// The sum of the variables that are judged, which leaves out the accepted and the exempt.
    pub verdict: Score,
    /// The sum of all variables.
    pub total: Score,
    /// Each reason given for accepting, and how many changed variables it covers.
    pub reasons: BTreeMap<String, u64>,
    /// The code that newly has no variable information, except what is filtered out or accepted.
    pub undescribed: undescribed::Finding,
    filter: Filter,
}

impl<'a> Diff<'a> {
    pub fn new(builds: &'a Comparable<'_>, filter: &Filter, accepted: &[Acceptance]) -> Self {
        let [old, new] = builds.builds();
        // Pairing sees everything, so that a filter cannot turn a moved function into a removed one.
        let pair_both_ways = || rayon::join(|| Pairing::new(old, new), || Pairing::new(new, old));
        let (pairing, backwards) = timing::phase("pair the functions", pair_both_ways);
        timing::phase("score the variables", || Self::of_pairing(pairing, backwards, filter, accepted))
    }

    fn of_pairing(pairing: Pairing<'a>, backwards: Pairing<'a>, filter: &Filter, accepted: &[Acceptance]) -> Self {
        let (old, new) = (pairing.old, pairing.new);
        let scorer = Scorer { pairing: &pairing, backwards: &backwards, filter, accepted, sums_unchanged: true };
        let (changes, unchanged) = scorer.run();
        let reasons = acceptance::count_reasons(accepted, &pairing, &changes);

        let root = &pairing.new_root;
        let mut undescribed = pairing.newly_undescribed();
        if let Ok(code) = &mut undescribed {
            let is_accepted = |function: &SourceFunction| accepted.iter().any(|it| it.covers_whole(root, function));
            code.retain(|code| code.is_kept(filter, root) && !is_accepted(&code.function));
        }
        let totals = |build: &Build, root| {
            if filter.is_empty() {
                build.without_functions()
            } else {
                build.totals_of(|function| filter.keeps(root, function))
            }
        };
        let (old_totals, new_totals) =
            rayon::join(|| totals(old, &pairing.old_root), || totals(new, &pairing.new_root));

        let (verdict, total, filter) = (Score::default(), Score::default(), filter.clone());
        let diff = Self {
            pairing,
            backwards,
            old_totals,
            new_totals,
            changes,
            unchanged,
            verdict,
            total,
            reasons,
            undescribed,
            filter,
        };
        let (verdict, total) = rayon::join(|| diff.sum_of(Change::is_judged), || diff.sum_of(|_| true));
        Self { verdict, total, ..diff }
    }

    /// The changes and the sums of unchanged variables, which between them count every variable once.
    pub fn all_scores(&self) -> impl Iterator<Item = &Change<'a>> {
        self.changes.iter().chain(self.unchanged.iter().flatten())
    }

    pub fn sum_of(&self, counts: impl Fn(&Change<'a>) -> bool) -> Score {
        self.all_scores().filter(|change| counts(change)).map(|change| &change.score).sum()
    }

    /// Scores the builds again, with a change of its own for every variable. None of them is accepted.
    pub fn every_variable(&self) -> Vec<Change<'a>> {
        let Self { pairing, backwards, filter, .. } = self;
        let (changes, _) = Scorer { pairing, backwards, filter, accepted: &[], sums_unchanged: false }.run();
        changes
    }
}

#[derive(Default)]
struct Scored<'a> {
    changes: Vec<Change<'a>>,
    unchanged: Vec<Change<'a>>,
}

struct Scorer<'s, 'a> {
    pairing: &'s Pairing<'a>,
    backwards: &'s Pairing<'a>,
    filter: &'s Filter,
    accepted: &'s [Acceptance],
    sums_unchanged: bool,
}

impl<'a> Scorer<'_, 'a> {
    /// Returns a diff's `changes` and `unchanged`.
    fn run(&self) -> (Vec<Change<'a>>, Vec<Vec<Change<'a>>>) {
        let Self { pairing, filter, .. } = *self;
        let functions = &pairing.functions;
        let parts: Vec<Scored<'a>> =
            functions.pairs.par_chunks(FUNCTIONS_PER_JOB).map(|pairs| self.score_pairs(pairs)).collect();
        let mut changes = Vec::with_capacity(parts.iter().map(|part| part.changes.len()).sum());
        let mut unchanged = Vec::new();
        for mut part in parts {
            changes.append(&mut part.changes);
            unchanged.push(part.unchanged);
        }

        for function in functions.old.iter().map(|&index| &pairing.old.functions[index]) {
            if filter.keeps(&pairing.old_root, function) {
                changes.extend(pairing.changes_in_old(function));
            }
        }
        for function in functions.new.iter().map(|&index| &pairing.new.functions[index]) {
            if filter.keeps(&pairing.new_root, function) {
                changes.extend(Pairing::changes_in_new(function));
            }
        }
        pairing.pair_moved(&mut changes);
        pairing.find_restored(self.backwards, &mut changes);
        changes.par_iter_mut().for_each(|change| self.mark_if_accepted(change));
        (changes, unchanged)
    }

    fn score_pairs(&self, pairs: &[Pair]) -> Scored<'a> {
        let pairing = self.pairing;
        let mut scored = Scored::default();
        for &pair in pairs {
            if !self.filter.keeps(&pairing.old_root, &pairing.old.functions[pair.old]) {
                continue;
            }
            pairing.each_change_in_pair(pair, |change| {
                let is_unchanged = change.has_same_locations && !change.is_exempt && change.score.is_unchanged();
                if self.sums_unchanged && is_unchanged {
                    self.add_unchanged(&mut scored.unchanged, change);
                } else {
                    scored.changes.push(change);
                }
            });
        }
        scored
    }

    /// Adds the variable to the last sum if no table could put the two in different rows. Otherwise starts a new sum.
    fn add_unchanged(&self, sums: &mut Vec<Change<'a>>, mut change: Change<'a>) {
        self.mark_if_accepted(&mut change);
        let group = |it: &Change<'a>| (it.old.function_id(), it.old.variable.map(groups::main_unit), it.is_accepted);
        match sums.last_mut() {
            Some(sum) if group(sum) == group(&change) => sum.score += &change.score,
            _ => sums.push(change),
        }
    }

    fn mark_if_accepted(&self, change: &mut Change<'a>) {
        change.is_accepted = acceptance::of_change(self.accepted, self.pairing, change).is_some();
    }
}
