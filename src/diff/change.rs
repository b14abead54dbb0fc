//! One source variable in either build or both.

use super::deletion::Evidence;
use super::lines::LineMap;
use super::matching::Pair;
use super::pairing::Pairing;
use super::score::{NetGain, Score};
use super::spelling;
use crate::model::{SourceFunction, SourceVariable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// It is still in the source and its function still has code, but the debug info no longer has it.
    Lost,
    Regressed,
    /// It gained as many lines as it lost.
    Changed,
    Improved,
    Removed,
    Added,
    Unchanged,
}

impl Status {
    /// Of one variable, or of the sum of several.
    pub fn of(score: &Score) -> Self {
        match score.net_gain().cmp(&NetGain::NONE) {
            _ if score.is_unchanged() => Self::Unchanged,
            _ if score.paired == 0 && score.lost > 0 => Self::Lost,
            std::cmp::Ordering::Less => Self::Regressed,
            std::cmp::Ordering::Greater => Self::Improved,
            _ if score.statements.lost > 0 || score.removed > 0 && score.added > 0 => Self::Changed,
            _ if score.removed > 0 => Self::Removed,
            _ => Self::Added,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::Regressed => "regressed",
            Self::Changed => "changed",
            Self::Improved => "improved",
            Self::Removed => "removed",
            Self::Added => "added",
            Self::Unchanged => "unchanged",
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Presence<'a> {
    pub function: Option<&'a SourceFunction>,
    pub variable: Option<&'a SourceVariable>,
}

#[derive(Clone, Copy, Default)]
pub struct Change<'a> {
    pub old: Presence<'a>,
    pub new: Presence<'a>,
    pub score: Score,
    /// Whether the configuration accepts it, which keeps it out of the verdict.
    pub is_accepted: bool,
    /// Whether it is of a kind that is never judged. Its score then has no bytes or lines.
    pub is_exempt: bool,
}

impl Change<'_> {
    pub fn is_judged(&self) -> bool {
        !self.is_accepted && !self.is_exempt
    }

    /// Nobody can stop in a scope that has no bytes, unless its lines still have code outside it.
    pub(super) fn exempt_if_meaningless(&mut self) {
        let score = self.score;
        if score.paired + score.lost == 0 {
            return;
        }
        let has_no_scope_now =
            score.any_rows.kept == 0 && self.new.variable.is_some_and(|it| it.counts().scope_bytes == 0);
        self.is_exempt = score.weight == 0
            || has_no_scope_now
            || self.old.variable.is_some_and(|it| spelling::is_function_name(&it.name));
        if self.is_exempt {
            self.score = Score { paired: score.paired, lost: score.lost, ..Score::default() };
        }
    }
}

impl<'a> Pairing<'a> {
    pub(super) fn changes_in(&self, pair: Pair) -> Vec<Change<'a>> {
        let function = self.open(&self.old.functions[pair.old], &self.new.functions[pair.new]);
        let (old, new) = (function.old, function.new);
        // Without a place of its own it has no lines to look in, though its code is still there.
        let identity = new.lines.is_empty().then(|| LineMap::identity(old)).filter(|_| new.line == 0);
        let (code, lines) = identity.as_ref().map_or((new, &function.lines), |identity| (old, identity));
        let change = |was: Option<&'a SourceVariable>, is: Option<&'a SourceVariable>, is_uncertain: bool| {
            let mut score = was.map_or(Score { added: 1, ..Score::default() }, |was| self.score(was, is, code, lines));
            score.uncertain = u64::from(is_uncertain);
            let (old, new) =
                (Presence { function: Some(old), variable: was }, Presence { function: Some(new), variable: is });
            Change { old, new, score, ..Change::default() }
        };
        let variables = &function.variables;
        let paired = variables.pairs.iter().map(|it| {
            change(Some(&old.variables[it.old]), Some(&new.variables[it.new]), it.is_uncertain || pair.is_uncertain)
        });
        let evidence = std::cell::LazyCell::new(|| Evidence::new(self, &function));
        let gone = variables.old.iter().map(|&index| &old.variables[index]).map(|variable| {
            let lost = change(Some(variable), None, false);
            let removed = Change { score: Score { removed: 1, ..Score::default() }, ..lost };
            if evidence.shows_removal_of(variable) { removed } else { lost }
        });
        paired
            .chain(gone)
            .chain(variables.new.iter().map(|&index| change(None, Some(&new.variables[index]), false)))
            .collect()
    }

    pub(super) fn changes_in_old(&self, function: &'a SourceFunction) -> Vec<Change<'a>> {
        let lines = self.survival.still_has_code(function).then(|| LineMap::identity(function));
        let change = |variable| {
            let score = lines
                .as_ref()
                .map_or(Score { removed: 1, ..Score::default() }, |lines| self.score(variable, None, function, lines));
            Change { old: Presence { function: Some(function), variable: Some(variable) }, score, ..Change::default() }
        };
        function.variables.iter().map(change).collect()
    }

    pub(super) fn changes_in_new(function: &'a SourceFunction) -> Vec<Change<'a>> {
        let score = Score { added: 1, ..Score::default() };
        let change = |variable| Change {
            new: Presence { function: Some(function), variable: Some(variable) },
            score,
            ..Change::default()
        };
        function.variables.iter().map(change).collect()
    }

    pub(super) fn score(
        &self,
        old: &SourceVariable,
        new: Option<&SourceVariable>,
        code: &SourceFunction,
        lines: &LineMap<'_>,
    ) -> Score {
        let (was, is) = (old.counts(), new.map(SourceVariable::counts).unwrap_or_default());
        // Copies in a unit that lost its debug info count as zero, however the others fare.
        let dark = old.by_unit.iter().filter(|share| self.survival.is_dark(share.unit));
        let lit = dark.fold(was.scope_bytes, |lit, share| lit.saturating_sub(share.counts().scope_bytes));
        let scaled =
            u128::from(lit).saturating_mul(is.covered_bytes().into()).saturating_add(u128::from(is.scope_bytes / 2));
        let mut score = Score {
            paired: u64::from(new.is_some()),
            lost: u64::from(new.is_none()),
            old_located: u64::from(was.with_location() > 0),
            new_located: u64::from(is.with_location() > 0),
            weight: was.scope_bytes,
            old_covered: was.covered_bytes(),
            new_covered: scaled.checked_div(is.scope_bytes.into()).unwrap_or(0) as u64,
            ..Score::default()
        };
        score.count_lines(old, new, code, lines, new.is_some() && was == is);
        score
    }
}
