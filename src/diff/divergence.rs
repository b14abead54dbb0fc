//! Why the verdict and the plain total can move opposite ways.
//!
//! The verdict differs from the plain total in four ways, one for each [`Divergence`]. We go from the first figure to
//! the second in four steps, each of which undoes one difference. The reason given is the step that moves the figure
//! furthest in the plain total's direction.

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

/// The coverage of all paired and lost variables, in the old build and after each of the first three steps.
#[derive(Default)]
struct CoverageAtSteps {
    old: Ratio,
    with_unjudged: Ratio,
    without_lost: Ratio,
    with_new_weights: Ratio,
}

impl CoverageAtSteps {
    fn add(&mut self, change: &Change<'_>) {
        let [was, is] = [change.old, change.new].map(|side| side.variable.map(|it| it.counts().coverage()));
        let Some(was) = was else {
            // A restored variable is part of the verdict, so it is part of every step.
            self.old += change.score.old_coverage();
            for step in [&mut self.with_unjudged, &mut self.without_lost, &mut self.with_new_weights] {
                *step += change.score.new_coverage();
            }
            return;
        };
        // An exempt variable's score has no bytes, so it counts as unchanged unless it is lost.
        let covered = if change.is_exempt && is.is_some() { was.part } else { change.score.new_covered };
        self.old += was;
        self.with_unjudged += Ratio::new(covered, was.whole);
        if let Some(is) = is {
            self.without_lost += Ratio::new(covered, was.whole);
            self.with_new_weights += is;
        }
    }
}

impl Diff<'_> {
    /// The change of the plain total in points, and the reason, if it goes against the verdict.
    pub fn divergence(&self) -> Option<(f64, Divergence)> {
        let plain = self.new_totals.tally().all().coverage().points_since(self.old_totals.tally().all().coverage())?;
        let verdict = self.verdict.change()?;
        let have_opposite_signs = verdict * plain < 0.0;
        if !have_opposite_signs {
            return None;
        }

        let mut unchanged = Ratio::default();
        for sum in self.unchanged.iter().flatten() {
            unchanged += sum.score.old_coverage();
        }
        let mut steps = CoverageAtSteps {
            old: unchanged,
            with_unjudged: unchanged,
            without_lost: unchanged,
            with_new_weights: unchanged,
        };
        for change in self.changes.iter().filter(|change| change.score.compared() > 0) {
            steps.add(change);
        }

        let points = |step: Ratio| step.points_since(steps.old).unwrap_or(0.0);
        let moves = [
            (Divergence::Unjudged, points(steps.with_unjudged) - verdict),
            (Divergence::Lost, points(steps.without_lost) - points(steps.with_unjudged)),
            (Divergence::Weights, points(steps.with_new_weights) - points(steps.without_lost)),
            (Divergence::AddedOrRemoved, plain - points(steps.with_new_weights)),
        ];
        // Multiplying by the plain change makes a move in its direction positive.
        let (reason, _) = moves.into_iter().max_by(|(_, a), (_, b)| (a * plain).total_cmp(&(b * plain)))?;
        Some((plain, reason))
    }
}
