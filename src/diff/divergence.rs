//! Why the verdict and the plain total can move opposite ways.
//!
//! The way from one to the other has four steps, each of which lifts one rule of the verdict. The reason is the step
//! that moves furthest towards the plain total.

use super::{Change, Diff};
use crate::model::Ratio;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Divergence {
    /// The plain total includes accepted variables, and those that are never judged.
    Unjudged,
    /// It drops a lost variable, where the verdict counts zero.
    Lost,
    /// It weighs each variable by its new scope.
    Weights,
    /// It includes code that only one build has.
    AddedOrRemoved,
}

impl Diff<'_> {
    /// The change of the plain total in points, and the reason, if it goes against the verdict.
    pub fn divergence(&self) -> Option<(f64, Divergence)> {
        let plain = self.new_totals.tally().all().coverage().points_since(self.old_totals.tally().all().coverage())?;
        let verdict = self.verdict.change().filter(|change| change * plain < 0.0)?;
        let (mut before, mut lost_as_zero, mut without_lost, mut reweighed) = Default::default();
        let add = |sum: &mut Ratio, part: u64, whole: u64| {
            *sum = Ratio::new(sum.part.saturating_add(part), sum.whole.saturating_add(whole));
        };
        for Change { old, new, score, is_exempt, .. } in
            self.changes.iter().filter(|it| it.score.paired + it.score.lost > 0)
        {
            let [was, is] = [old, new].map(|side| side.variable.map(|it| it.counts()).unwrap_or_default());
            let covered = if *is_exempt { was.covered_bytes() * score.paired } else { score.new_covered };
            add(&mut before, was.covered_bytes(), was.scope_bytes);
            add(&mut lost_as_zero, covered, was.scope_bytes);
            add(&mut without_lost, covered, was.scope_bytes * score.paired);
            add(&mut reweighed, is.covered_bytes(), is.scope_bytes);
        }
        let [all, kept, paired] =
            [lost_as_zero, without_lost, reweighed].map(|it| it.points_since(before).unwrap_or(0.0));
        let steps = [
            (Divergence::Unjudged, all - verdict),
            (Divergence::Lost, kept - all),
            (Divergence::Weights, paired - kept),
            (Divergence::AddedOrRemoved, plain - paired),
        ];
        steps.into_iter().max_by(|a, b| (a.1 * plain).total_cmp(&(b.1 * plain))).map(|(reason, _)| (plain, reason))
    }
}
