//! Telling a variable that came back from one that an edit added.
//!
//! The builds are compared again the other way round. A variable that would then be lost is restored, so mending a
//! loss is a rise of the same size.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Change, Pairing, Score};
use crate::model::{FunctionId, VariableId};

impl<'a> Pairing<'a> {
    /// `backwards` pairs the same builds, with the new one as the old.
    pub(super) fn find_restored(&self, backwards: &Self, changes: &mut [Change<'a>]) {
        if changes.iter().all(|change| change.score.added == 0) {
            return;
        }
        // A new function that variables moved into was made by an edit, so its other variables are added ones.
        let paired = changes.iter().filter(|change| change.score.paired > 0);
        let with_paired_variables: FxHashSet<FunctionId> = paired.filter_map(|it| it.new.function_id()).collect();
        let mut added: FxHashMap<VariableId, &mut Change<'a>> = FxHashMap::default();
        for change in changes.iter_mut().filter(|change| change.score.added > 0) {
            if let Some(variable) = change.new.variable {
                added.insert(variable.id, change);
            }
        }

        let mut functions: Vec<FunctionId> = added.keys().map(|variable| variable.function).collect();
        functions.sort_unstable();
        functions.dedup();

        let mut restore_if_lost = |undone: Change<'a>| {
            if undone.score.lost > 0
                && !undone.is_exempt
                && let Some(change) = undone.old.variable.and_then(|variable| added.get_mut(&variable.id))
            {
                change.score = restoring(&undone.score);
            }
        };
        for function in functions {
            match backwards.pair_of(function) {
                Some(pair) => backwards.each_change_in_pair(pair, &mut restore_if_lost),
                None if with_paired_variables.contains(&function) => {}
                None => {
                    for undone in backwards.changes_in_old(self.new.function(function)) {
                        restore_if_lost(undone);
                    }
                }
            }
        }
    }
}

/// The score of a variable that comes back, from the score of losing it.
fn restoring(loss: &Score) -> Score {
    let mut score = Score {
        restored: 1,
        new_located: loss.old_located,
        weight: loss.weight,
        new_covered: loss.old_covered,
        ..Score::default()
    };
    score.statements.gained = loss.statements.lost;
    score.any_rows.gained = loss.any_rows.lost;
    score
}
