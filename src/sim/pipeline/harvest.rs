//! After a stage: makes each record what it would be under the policy, and takes the twins out.
//!
//! A twin stands in for a killed record only if that takes a rule which LLVM lacks. Otherwise some pass did not
//! salvage, and no rule would have changed that.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::assignments::{Assignments, Before};
use super::history::{Cause, Histories, History, Reason};
use super::rebuild::{Probes, Rebuilder, Rebuilt, Wanted, native};
use super::twins::{Planted, Sighting, Subject, is_followed, is_twin, sightings};
use crate::ir::{
    Ambiguity, Context, Expression, Fragment, Function, Instance, Location, Metadata, Module, Op, Operand, Record,
    RecordId, Reference, TypeId, Value, Variable,
};
use crate::sim::check::{Claim, Reading};
use crate::sim::findings::{Doubt, Verdict};
use crate::sim::salvage::{Miss, Rules, hold_to_rules};

/// A variable's name and line, by which it is known from one stage to the next.
type Declaration<'a> = (Cow<'a, str>, Option<u64>);

fn declaration<'a>(record: &Record, metadata: &Metadata<'a>) -> Declaration<'a> {
    (metadata.string(record.variable.node, "name").unwrap_or_default(), metadata.number(record.variable.node, "line"))
}

/// Returns a history for each record of each function. `planted` is `None` for the front end's IR.
pub fn harvest<'a>(
    module: &mut Module<'a>,
    planted: Option<&Planted<'a>>,
    rules: Rules,
    checks: bool,
) -> Vec<Histories> {
    let mut own_expressions: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (planted, group) in planted.iter().flat_map(|planted| planted.groups.iter().map(move |group| (planted, group)))
    {
        if let Subject::Record(id, history @ History { provenance: Some(_), .. }) = &group.subject {
            let record = &planted.module.functions[group.function].records[*id];
            let own = own_expressions.entry(declaration(record, &planted.module.context.metadata)).or_default();
            if !own.iter().any(|(known, _)| *known == &record.location.expression) {
                own.push((&record.location.expression, history));
            }
        }
    }
    let harvester = Harvester { planted, context: &module.context, rules, checks, own_expressions };
    module.functions.iter_mut().map(|function| harvester.function(function)).collect()
}

struct Harvester<'h, 'a> {
    planted: Option<&'h Planted<'a>>,
    context: &'h Context<'a>,
    rules: Rules,
    checks: bool,
    /// The expressions whose provenance was known before the stage. Passes copy records without their twins.
    own_expressions: FxHashMap<Declaration<'a>, Vec<(&'h Expression, &'h History)>>,
}

/// What becomes of a record.
enum Fate<'a> {
    Kept(History),
    Rewritten(Location<'a>, History),
    Killed(Cause),
}

impl<'a> Harvester<'_, 'a> {
    fn function(&self, function: &mut Function<'a>) -> Histories {
        let metadata = &self.context.metadata;
        let mut fates = FxHashMap::default();
        let mut restored = Vec::new();
        if let Some(planted) = self.planted {
            let (cfg, sightings) = (function.cfg(), sightings(function, metadata, &planted.groups));
            let rebuilder = Rebuilder::new(planted, (function, self.context, &cfg), &sightings, self.rules);
            let assignments = Assignments::of(function, &cfg, metadata);
            for sighting in &sightings {
                let group = &planted.groups[sighting.group];
                let (Subject::Record(id, history), Some(variable)) = (&group.subject, sighting.variable) else {
                    continue;
                };
                let before = &planted.module.functions[group.function].records[*id];
                let fate = |now| self.fate(&rebuilder, sighting, (before, history), now);
                if let Some(original) =
                    sighting.original.filter(|&id| function.records[id].fragment() == before.fragment())
                {
                    fates.insert(original, fate(Some(&function.records[original])));
                    continue;
                }
                // LLVM drops a kill that follows a kill. Once the first has a stand-in, the second is needed again.
                let instance = Instance { node: variable, ..function.records[sighting.anchor].instance(metadata) };
                match assignments.before(instance, before.fragment(), sighting) {
                    Before::Kills => {
                        fates.insert(sighting.anchor, fate(None));
                        restored.push((sighting.anchor, variable, before.fragment()));
                    }
                    Before::KillBeside(kill) => drop(fates.insert(kill, Fate::Kept(History::default()))),
                    Before::Other => {}
                }
            }
        }
        for (id, record) in function.records.iter_enumerated() {
            if is_followed(record) && record.location.is_salvaged() && !is_twin(record, metadata) {
                fates.entry(id).or_insert_with(|| self.fate_without_twins(id, function));
            }
        }
        function.records.iter_mut().for_each(|record| record.deleted |= is_twin(record, metadata));
        for (anchor, variable, fragment) in restored {
            let expression =
                Expression(Vec::from_iter((fragment != Fragment::WHOLE).then_some(Op::Fragment(fragment))));
            let record = &mut function.records[anchor];
            record.location = Location::new(Operand::new(TypeId::I32, Value::POISON), expression);
            (record.variable, record.deleted, record.changed) = (Reference::to(variable), false, true);
        }
        let settle = |(id, record): (RecordId, &mut Record<'a>)| match fates.remove(&id) {
            None => History::default(),
            Some(Fate::Kept(history)) => history,
            Some(Fate::Rewritten(location, history)) => {
                (record.location, record.changed) = (location, true);
                history
            }
            Some(Fate::Killed(cause)) => {
                record.changed |= !record.location.is_killed();
                record.location.kill();
                History::killed_by(cause)
            }
        };
        function.records.iter_mut_enumerated().map(settle).collect()
    }

    /// `now` is `None` for a record that was killed and then dropped.
    fn fate(
        &self,
        rebuilder: &Rebuilder<'_, 'a>,
        sighting: &Sighting,
        (before, history): (&Record<'a>, &History),
        now: Option<&Record<'a>>,
    ) -> Fate<'a> {
        if before.location.is_killed() {
            return Fate::Kept(history.clone());
        }
        let alive = now.filter(|now| !now.location.is_killed());
        if let Some(history) = alive.and_then(|now| self.if_unchanged(&before.location, &now.location, history)) {
            return Fate::Kept(history);
        }
        let reading = Reading::given(&history.provenance);
        let rebuild = |probes, checks| rebuilder.rebuild(sighting, Wanted { record: before, reading, probes, checks });
        // An expression can be vouched for if it started out plain or vouched for, and its new steps are known.
        let earlier = history.provenance.clone().or((!before.location.is_salvaged()).then_some(Verdict::Right));
        let verdict_on = |location: &Location<'a>| {
            let same = self.checks.then(|| rebuild(Probes::Plain, true).ok())??;
            same.location.is_same_as(location).then(|| Some(earlier.clone()?.or_worse(same.verdict)))?
        };
        let not_seen = Verdict::Unchecked(Doubt::SalvagedAgain);

        let mut lacking = None;
        if let Some(now) = alive.filter(|_| !self.rules.exact) {
            match self.hold_to_rules(now, rebuilder.function).1 {
                Ok(()) => {
                    let provenance = verdict_on(&now.location).or(history.saved_by.map(|_| not_seen));
                    return Fate::Kept(History { provenance, ..history.clone() });
                }
                Err(cause) => lacking = Some(cause),
            }
        }
        let rebuilt = match self.rules.exact {
            true => rebuild(Probes::Plain, self.checks).or_else(|_| rebuild(Probes::Salvaged, self.checks)),
            false => rebuild(Probes::Salvaged, false),
        };
        match rebuilt {
            Ok(Rebuilt { location, new_rule, verdict, .. })
                if new_rule.is_some() || (alive.is_some() && (self.rules.exact || history.saved_by.is_some())) =>
            {
                let verdict = match self.rules.exact {
                    true => earlier.clone().map(|earlier| earlier.or_worse(verdict)),
                    false => verdict_on(&location),
                };
                let (provenance, saved_by) = (verdict.or(Some(not_seen)), history.saved_by.or(new_rule));
                Fate::Rewritten(location, History { provenance, saved_by, cause: None })
            }
            Ok(Rebuilt { opcode, .. }) => {
                Fate::Killed(lacking.unwrap_or(Cause::new(opcode.unwrap_or("other"), Reason::NotSalvaged)))
            }
            Err(cause) if alive.is_some() && self.rules.exact => {
                Fate::Killed(Cause { reason: Reason::Missed(Miss::Ambiguous), ..cause })
            }
            Err(cause) => Fate::Killed(lacking.unwrap_or(cause)),
        }
    }

    /// The record's history, if the stage has done no more than rename or widen its operands.
    fn if_unchanged(&self, before: &Location, now: &Location, history: &History) -> Option<History> {
        let types = &self.planted?.module.context.types;
        let widths = || {
            let pairs = std::iter::zip(&before.operands, &now.operands);
            pairs.map(|(before, now)| types.bits(before.ty).cmp(&self.context.types.bits(now.ty)))
        };
        (before.expression == now.expression && widths().all(|order| order.is_le())).then_some(())?;
        let is_widened = !self.rules.exact && widths().any(|order| order.is_lt());
        let doubt = Verdict::unless(is_widened.then_some(Doubt::Ambiguous(Ambiguity::Widths)));
        Some(History { provenance: history.provenance.clone().map(|it| it.or_worse(doubt)), ..history.clone() })
    }

    fn hold_to_rules(&self, record: &Record<'a>, function: &Function<'a>) -> (Location<'a>, Result<(), Cause>) {
        let (mut location, variable) = (record.location.clone(), Variable::of(record, &self.context.metadata));
        if !location.is_salvaged() {
            return (location, Ok(()));
        }
        let (rule, outcome) = hold_to_rules(&mut location, variable, (function, self.context), native(self.rules));
        let reason = |miss| if miss == Miss::NoRule { Reason::Lacks(rule) } else { Reason::Missed(miss) };
        (location, outcome.map_err(|miss| Cause::new(rule, reason(miss))))
    }

    /// For a salvaged record that the stage made or copied.
    fn fate_without_twins(&self, id: RecordId, function: &Function<'a>) -> Fate<'a> {
        let record = &function.records[id];
        let own = self.own_expressions.get(&declaration(record, &self.context.metadata)).map_or(&[][..], |own| own);
        if let Some((_, history)) = own.iter().find(|(expression, _)| **expression == record.location.expression) {
            return Fate::Kept((*history).clone());
        }
        // It may have grown from one of those, which cannot be read back.
        let may_be_own = own.iter().any(|(_, history)| self.rules.exact || history.saved_by.is_some());
        match self.hold_to_rules(record, function) {
            (_, Err(cause)) => Fate::Killed(cause),
            _ if self.rules.exact && may_be_own => Fate::Killed(Cause::new("other", Reason::Missed(Miss::Ambiguous))),
            (now, Ok(())) if self.rules.exact => {
                let (variable, original) = (Variable::of(record, &self.context.metadata), &record.location);
                let claim = Claim { record, place: Some(id), variable, original, reading: Reading::Back, now: &now };
                let verdict = if self.checks { claim.judge(function, self.context) } else { Verdict::Right };
                Fate::Rewritten(now, History { provenance: Some(verdict), ..History::default() })
            }
            _ => {
                let provenance = may_be_own.then_some(Verdict::Unchecked(Doubt::SalvagedAgain));
                Fate::Kept(History { provenance, ..History::default() })
            }
        }
    }
}
