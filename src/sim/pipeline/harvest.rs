//! After a stage of the optimiser, makes each debug record what it would be under the policy, and removes the twins.
//! [`super::stages`] explains *stages*, and [`super::twins`] explains *twins*, *anchors* and *probes*.
//!
//! A killed record is rebuilt from its twins only if that takes a salvage rule which LLVM lacks. If LLVM's rules would
//! have been enough, then some pass did not try to salvage, and a new rule would not have helped.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::history::{Histories, KillCause, KillReason, RecordHistory};
use super::rebuild::{Probes, RebuildRequest, Rebuilder, Rebuilt};
use super::twins::{Planted, SurvivingGroup, TwinTarget, gets_twins, is_twin, surviving_groups};
use super::variable_records::{StateAtAnchor, VariableRecords};
use crate::ir::{
    Ambiguity, Context, Expression, Fragment, Function, Instance, Location, Metadata, Module, NodeId, Record, RecordId,
    Reference, VariableType,
};
use crate::sim::check::{Claim, Interpretation};
use crate::sim::findings::{UncheckedReason, Verdict};
use crate::sim::salvage::{Miss, Rules, hold_to_rules};

/// A variable's name and line, by which it is known from one stage to the next.
type Declaration<'a> = (Cow<'a, str>, Option<u64>);

fn declaration<'a>(record: &Record, metadata: &Metadata<'a>) -> Declaration<'a> {
    (metadata.string(record.variable.node, "name").unwrap_or_default(), metadata.number(record.variable.node, "line"))
}

/// Returns a history for each record of each function. `planted` is `None` for a module without twins.
pub fn harvest<'a>(
    module: &mut Module<'a>,
    planted: Option<&Planted<'a>>,
    rules: Rules,
    checks: bool,
) -> Vec<Histories> {
    let mut known_expressions: FxHashMap<_, Vec<_>> = FxHashMap::default();
    if let Some(planted) = planted {
        for group in &planted.groups {
            let TwinTarget::Record(id, history @ RecordHistory { provenance: Some(_), .. }) = &group.target else {
                continue;
            };
            let record = &planted.module.functions[group.function].records[*id];
            let own = known_expressions.entry(declaration(record, &planted.module.context.metadata)).or_default();
            if !own.iter().any(|(known, _)| *known == &record.location.expression) {
                own.push((&record.location.expression, history));
            }
        }
    }
    let harvester = Harvester { planted, context: &module.context, rules, checks, known_expressions };
    module.functions.iter_mut().map(|function| harvester.function(function)).collect()
}

struct Harvester<'h, 'a> {
    planted: Option<&'h Planted<'a>>,
    context: &'h Context<'a>,
    rules: Rules,
    checks: bool,
    /// The expressions whose provenance was known before the stage. A pass can copy a record without its twins, and the
    /// copy is then recognised by its expression.
    known_expressions: FxHashMap<Declaration<'a>, Vec<(&'h Expression, &'h RecordHistory)>>,
}

/// What becomes of a record.
enum RecordChange<'a> {
    Kept(RecordHistory),
    Rewritten(Location<'a>, RecordHistory),
    Killed(KillCause),
}

#[derive(Default)]
struct Decisions<'a> {
    changes: FxHashMap<RecordId, RecordChange<'a>>,
    /// The anchors that take the place of a dropped record, each with that record's variable and fragment.
    restored: Vec<(RecordId, NodeId, Fragment)>,
}

impl<'a> Harvester<'_, 'a> {
    fn function(&self, function: &mut Function<'a>) -> Histories {
        let metadata = &self.context.metadata;
        let Decisions { mut changes, restored } = match self.planted {
            Some(planted) => self.decide_from_twins(planted, function),
            None => Decisions::default(),
        };
        for (id, record) in function.records.iter_enumerated() {
            if gets_twins(record) && record.location.is_salvaged() && !is_twin(record, metadata) {
                changes.entry(id).or_insert_with(|| self.change_without_twins(id, function));
            }
        }
        for record in &mut function.records {
            record.deleted |= is_twin(record, metadata);
        }
        for (anchor, variable, fragment) in restored {
            let record = &mut function.records[anchor];
            record.location = Location::killed(fragment);
            record.variable = Reference::to(variable);
            record.deleted = false;
            record.changed = true;
        }
        let settle = |(id, record): (RecordId, &mut Record<'a>)| match changes.remove(&id) {
            None => RecordHistory::default(),
            Some(RecordChange::Kept(history)) => history,
            Some(RecordChange::Rewritten(location, history)) => {
                record.location = location;
                record.changed = true;
                history
            }
            Some(RecordChange::Killed(cause)) => {
                let was_alive = !record.location.is_killed();
                record.changed |= was_alive;
                record.location.kill();
                RecordHistory::killed_by(cause, was_alive)
            }
        };
        function.records.iter_mut_enumerated().map(settle).collect()
    }

    /// Decides what becomes of each record whose twins are still in the function.
    fn decide_from_twins(&self, planted: &Planted<'a>, function: &Function<'a>) -> Decisions<'a> {
        let (metadata, cfg) = (&self.context.metadata, function.cfg());
        let groups = surviving_groups(function, metadata, &planted.groups);
        let rebuilder = Rebuilder::new(planted, (function, self.context, &cfg), &groups, self.rules);
        let variable_records = VariableRecords::of(function, &cfg, metadata);
        let mut decisions = Decisions::default();
        for surviving in &groups {
            let group = &planted.groups[surviving.group];
            let (TwinTarget::Record(id, history), Some(variable)) = (&group.target, surviving.variable) else {
                continue;
            };
            let before = &planted.module.functions[group.function].records[*id];
            let change = |now| self.change(&rebuilder, surviving, (before, history), now);
            if let Some(original) = surviving.original
                && function.records[original].fragment() == before.fragment()
            {
                decisions.changes.insert(original, change(Some(&function.records[original])));
                continue;
            }
            // The record is gone. LLVM drops a kill that follows another kill, but if the first is brought back to
            // life, the second is needed again. The anchor is turned into that record.
            let instance = Instance { node: variable, ..function.records[surviving.anchor].instance(metadata) };
            match variable_records.state_at(instance, before.fragment(), surviving) {
                StateAtAnchor::KilledOnEveryPath => {
                    decisions.changes.insert(surviving.anchor, change(None));
                    decisions.restored.push((surviving.anchor, variable, before.fragment()));
                }
                StateAtAnchor::AdjacentKill(kill) => {
                    decisions.changes.insert(kill, RecordChange::Kept(RecordHistory::default()));
                }
                StateAtAnchor::MayHaveValue => {}
            }
        }
        decisions
    }

    /// Decides what becomes of one record, given what it was `before` the stage and what LLVM has made of it `now`.
    /// `now` is `None` for a record that was killed and then dropped.
    fn change(
        &self,
        rebuilder: &Rebuilder<'_, 'a>,
        surviving: &SurvivingGroup,
        (before, history): (&Record<'a>, &RecordHistory),
        now: Option<&Record<'a>>,
    ) -> RecordChange<'a> {
        if before.location.is_killed() {
            return RecordChange::Kept(history.clone());
        }
        let alive = now.filter(|now| !now.location.is_killed());
        if let Some(history) = alive.and_then(|now| self.history_if_unchanged(&before.location, &now.location, history))
        {
            return RecordChange::Kept(history);
        }
        let interpretation = Interpretation::given(&history.provenance);
        let rebuild = |probes, checks| {
            rebuilder.rebuild(surviving, RebuildRequest { record: before, interpretation, probes, checks })
        };
        // The verdict on the record before this stage. One that was not salvaged then is right by definition.
        let earlier_verdict = match &history.provenance {
            None if !before.location.is_salvaged() => Some(Verdict::Right),
            provenance => provenance.clone(),
        };
        // A location gets a verdict only if rebuilding it step by step gives the very same location.
        let verdict_on = |location: &Location<'a>| {
            if !self.checks {
                return None;
            }
            let stepwise = rebuild(Probes::Plain, true).ok()?;
            if !stepwise.location.is_same_as(location) {
                return None;
            }
            Some(earlier_verdict.clone()?.or_worse(stepwise.verdict))
        };
        let salvaged_again = Verdict::Unchecked(UncheckedReason::SalvagedAgain);
        // What LLVM salvaged can stay if the policy has the rules for it. A policy with `arithmetic=exact` writes every
        // expression again.
        let mut why_not_kept = None;
        if !self.rules.exact
            && let Some(now) = alive
        {
            match self.hold_to_rules(now, rebuilder.function) {
                (_, Ok(())) => {
                    let mut provenance = verdict_on(&now.location);
                    if provenance.is_none() && history.saved_by.is_some() {
                        provenance = Some(salvaged_again);
                    }
                    return RecordChange::Kept(RecordHistory { provenance, ..history.clone() });
                }
                (_, Err(cause)) => why_not_kept = Some(cause),
            }
        }
        let rebuilt = if self.rules.exact {
            rebuild(Probes::Plain, self.checks).or_else(|_| rebuild(Probes::Salvaged, self.checks))
        } else {
            rebuild(Probes::Salvaged, false)
        };
        // A rebuilt location that needs no new rule must not revive a dead record. It may replace a live one under an
        // exact policy, or if a new rule saved that record in an earlier stage.
        let may_replace = alive.is_some() && (self.rules.exact || history.saved_by.is_some());
        match rebuilt {
            Ok(Rebuilt { location, new_rule, verdict, .. }) if new_rule.is_some() || may_replace => {
                let verdict = if self.rules.exact {
                    earlier_verdict.clone().map(|earlier_verdict| earlier_verdict.or_worse(verdict))
                } else {
                    verdict_on(&location)
                };
                let (provenance, saved_by) = (verdict.or(Some(salvaged_again)), history.saved_by.or(new_rule));
                RecordChange::Rewritten(location, RecordHistory { provenance, saved_by, ..RecordHistory::default() })
            }
            Ok(Rebuilt { opcode, .. }) => RecordChange::Killed(
                why_not_kept.unwrap_or(KillCause::new(opcode.unwrap_or("other"), KillReason::NotSalvaged)),
            ),
            Err(cause) if alive.is_some() && self.rules.exact => {
                RecordChange::Killed(KillCause { reason: KillReason::Missed(Miss::Ambiguous), ..cause })
            }
            Err(cause) => RecordChange::Killed(why_not_kept.unwrap_or(cause)),
        }
    }

    /// The record's history, if the stage has done no more than rename or widen its operands.
    fn history_if_unchanged(
        &self,
        before: &Location,
        now: &Location,
        history: &RecordHistory,
    ) -> Option<RecordHistory> {
        let types = &self.planted?.module.context.types;
        let widths = || {
            let pairs = std::iter::zip(&before.operands, &now.operands);
            pairs.map(|(before, now)| types.bits(before.ty).cmp(&self.context.types.bits(now.ty)))
        };
        if before.expression != now.expression || widths().any(|order| order.is_gt()) {
            return None;
        }
        let is_widened = !self.rules.exact && widths().any(|order| order.is_lt());
        let widening =
            if is_widened { Verdict::Unchecked(UncheckedReason::Ambiguous(Ambiguity::Widths)) } else { Verdict::Right };
        Some(RecordHistory {
            provenance: history.provenance.clone().map(|it| it.or_worse(widening)),
            ..history.clone()
        })
    }

    fn hold_to_rules(&self, record: &Record<'a>, function: &Function<'a>) -> (Location<'a>, Result<(), KillCause>) {
        let (mut location, variable) = (record.location.clone(), VariableType::of(record, &self.context.metadata));
        if !location.is_salvaged() {
            return (location, Ok(()));
        }
        let (rule, outcome) =
            hold_to_rules(&mut location, variable, (function, self.context), self.rules.left_to_llvm());
        let reason = |miss| if miss == Miss::NoRule { KillReason::Lacks(rule) } else { KillReason::Missed(miss) };
        (location, outcome.map_err(|miss| KillCause::new(rule, reason(miss))))
    }

    /// Decides what becomes of a salvaged record that has no twins, because the stage made or copied it.
    fn change_without_twins(&self, id: RecordId, function: &Function<'a>) -> RecordChange<'a> {
        let record = &function.records[id];
        let own = self.known_expressions.get(&declaration(record, &self.context.metadata)).map_or(&[][..], |own| own);
        if let Some((_, history)) = own.iter().find(|(expression, _)| **expression == record.location.expression) {
            return RecordChange::Kept((*history).clone());
        }
        // LLVM may have salvaged it further from an expression that the simulator wrote. The instructions behind such
        // an expression cannot be worked out from it.
        let may_be_own = own.iter().any(|(_, history)| self.rules.exact || history.saved_by.is_some());
        match self.hold_to_rules(record, function) {
            (_, Err(cause)) => RecordChange::Killed(cause),
            _ if self.rules.exact && may_be_own => {
                RecordChange::Killed(KillCause::new("other", KillReason::Missed(Miss::Ambiguous)))
            }
            (now, Ok(())) if self.rules.exact => {
                let (variable, original) = (VariableType::of(record, &self.context.metadata), &record.location);
                let claim = Claim {
                    record,
                    starts_at: Some(id),
                    variable,
                    original,
                    interpretation: Interpretation::AsInstructions,
                    now: &now,
                };
                let verdict = if self.checks { claim.judge(function, self.context) } else { Verdict::Right };
                RecordChange::Rewritten(now, RecordHistory { provenance: Some(verdict), ..RecordHistory::default() })
            }
            _ => {
                let provenance = may_be_own.then_some(Verdict::Unchecked(UncheckedReason::SalvagedAgain));
                RecordChange::Kept(RecordHistory { provenance, ..RecordHistory::default() })
            }
        }
    }
}
