//! Rewrites a debug record over the values that have survived a stage of the optimiser. The record's *probes* tell
//! which those are. [`super::twins`] explains probes, and the *groups* that they are *planted* in.
//!
//! The rewrite walks back from the record's value to the surviving ones. It goes through the instructions as they stood
//! before the stage, so it has their widths and flags. Each operand that it ends at is then replaced by what has become
//! of its probe.

use rustc_hash::FxHashMap;

use super::history::{KillCause, KillReason};
use super::twins::{Planted, SurvivingGroup, TwinTarget, callee_of};
use crate::flow::Cfg;
use crate::ir::{
    Ambiguity, BlockId, Context, Expression, Function, Instruction, LocalId, Location, Metadata, NodeId, Op, Operand,
    Record, Value, VariableType,
};
use crate::sim::check::{Claim, Interpretation};
use crate::sim::findings::{UncheckedReason, Verdict};
use crate::sim::salvage::{Blocked, Describes, LIST, Miss, Rule, RuleSet, Rules, fold, hold_to_rules, walk_back};

/// A parameter is followed out through at most this many inlined calls.
const DEEPEST_CALLER: usize = 32;

/// The probes that a record may be rebuilt over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Probes {
    /// Only those that still name a value with no arithmetic on it, so that every step is the simulator's own, and can
    /// be checked.
    Plain,
    /// Also those that LLVM has salvaged.
    Salvaged,
}

pub struct Rebuilt<'a> {
    pub location: Location<'a>,
    /// The first rule that the walk back used and LLVM lacks.
    pub new_rule: Option<&'static str>,
    /// The opcode of the first instruction that the walk went back through.
    pub opcode: Option<&'a str>,
    pub verdict: Verdict,
}

/// Identifies a call. It is the same whether it is read from the call's own location or from its callee's `inlinedAt`.
#[derive(PartialEq, Eq, Hash)]
struct CallSite {
    position: [Option<u64>; 2],
    scope: Option<NodeId>,
    inlined_at: Option<NodeId>,
}

impl CallSite {
    fn at(location: NodeId, metadata: &Metadata) -> Self {
        let position = ["line", "column"].map(|field| metadata.number(location, field));
        Self { position, scope: metadata.node(location, "scope"), inlined_at: metadata.node(location, "inlinedAt") }
    }
}

/// Rebuilds the records of one function, as a stage has left it.
pub struct Rebuilder<'r, 'a> {
    planted: &'r Planted<'a>,
    pub function: &'r Function<'a>,
    context: &'r Context<'a>,
    cfg: &'r Cfg<BlockId>,
    rules: Rules,
    calls: FxHashMap<CallSite, Vec<&'r SurvivingGroup>>,
}

/// What to rebuild, and how.
#[derive(Clone, Copy)]
pub struct RebuildRequest<'w, 'a> {
    /// The record as it was before the stage.
    pub record: &'w Record<'a>,
    pub interpretation: Interpretation,
    pub probes: Probes,
    pub checks: bool,
}

impl<'r, 'a> Rebuilder<'r, 'a> {
    pub fn new(
        planted: &'r Planted<'a>,
        (function, context, cfg): (&'r Function<'a>, &'r Context<'a>, &'r Cfg<BlockId>),
        surviving_groups: &'r [SurvivingGroup],
        rules: Rules,
    ) -> Self {
        let mut calls: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for call in surviving_groups.iter().filter(|surviving| surviving.variable.is_none()) {
            let location = function.records[call.anchor].debug_location.node;
            calls.entry(CallSite::at(location, &context.metadata)).or_default().push(call);
        }
        Self { planted, function, context, cfg, rules, calls }
    }

    pub fn rebuild(
        &self,
        surviving: &SurvivingGroup,
        request: RebuildRequest<'_, 'a>,
    ) -> Result<Rebuilt<'a>, KillCause> {
        let variable = VariableType::of(request.record, &self.planted.module.context.metadata);
        let mut rebuilt = self.rebuild_in(surviving, (&request.record.location, variable), request, 0)?;
        let too_large = |miss| KillCause::new(rebuilt.opcode.unwrap_or("other"), KillReason::Missed(miss));
        self.rules.allow(&rebuilt.location).map_err(too_large)?;
        if rebuilt.location.is_list && !self.rules.set.has(LIST) {
            return Err(KillCause::new(LIST, KillReason::Lacks(LIST)));
        }
        if !self.rules.exact && Rules::llvm().allow(&rebuilt.location).is_err() {
            rebuilt.new_rule.get_or_insert("limits");
        }
        Ok(rebuilt)
    }

    /// The operands of `original` are values of the function in which the group was planted.
    fn rebuild_in(
        &self,
        surviving: &SurvivingGroup,
        (original, variable): (&Location<'a>, VariableType),
        request: RebuildRequest<'_, 'a>,
        depth: usize,
    ) -> Result<Rebuilt<'a>, KillCause> {
        let (group, context) = (&self.planted.groups[surviving.group], &self.planted.module.context);
        let function = &self.planted.module.functions[group.function];
        let mut survivors = Vec::new();
        for (planted, probe) in std::iter::zip(&group.probes, &surviving.probes) {
            let Some(probe) = *probe else { continue };
            let bits = context.types.bits(planted.ty);
            if let Some(survivor) = self.survivor(&self.function.records[probe].location, bits, request.probes) {
                survivors.push((planted, survivor));
            }
        }
        let argument =
            |local: LocalId| if depth < DEEPEST_CALLER { self.argument(surviving, function, local) } else { None };
        let is_available = |local| {
            survivors.iter().any(|(planted, _)| planted.value == Value::Local(local)) || argument(local).is_some()
        };

        let (mut location, mut opcode, mut new_rule) = (original.clone(), None, None);
        let llvms_rules = RuleSet::llvm().without(self.rules.by_twins);
        let describes = Describes::Value(variable.bits);
        let mut verdict = Verdict::Right;
        let mut reads_memory = false;
        let note_step = |instruction: &Instruction<'a>, rule| {
            opcode.get_or_insert(instruction.opcode);
            if !llvms_rules.has(rule) {
                new_rule.get_or_insert(rule);
            }
            reads_memory |= instruction.opcode == "load";
        };
        let walked = walk_back(&mut location, describes, (function, context), self.rules, is_available, note_step);
        walked.map_err(|blocked| self.cause(blocked, function))?;
        if request.checks && opcode.is_some() {
            let starts_at = if let TwinTarget::Record(id, _) = group.target { Some(id) } else { None };
            let claim = Claim {
                record: request.record,
                starts_at,
                variable,
                original,
                interpretation: request.interpretation,
                now: &location,
            };
            verdict = claim.judge(function, context);
            // Later passes may move a store across the record.
            if reads_memory {
                verdict = verdict.or_worse(Verdict::Unchecked(UncheckedReason::Memory));
            }
        }

        // Replace each operand with what has become of it.
        let mut parts = Vec::new();
        for operand in &location.operands {
            let is_own = |planted: &Operand| planted.value == operand.value && planted.ty == operand.ty;
            let bits = context.types.bits(operand.ty);
            let part = if let Some((_, survivor)) = survivors.iter().find(|(planted, _)| is_own(planted)) {
                survivor.clone()
            } else if let Some((call, argument)) = operand.value.local().and_then(argument) {
                // The operand is a parameter of an inlined function, so the walk goes on in the caller.
                let passed = Location::new(argument, Expression::default());
                let outer = self.rebuild_in(call, (&passed, VariableType::untyped(bits)), request, depth + 1)?;
                opcode = opcode.or(outer.opcode);
                new_rule = new_rule.or(outer.new_rule);
                verdict = verdict.or_worse(outer.verdict);
                outer.location
            } else {
                return Err(KillCause::new(opcode.unwrap_or("constant"), KillReason::NotSalvaged));
            };
            // The checker tried LLVM's recipes on zero-extended operands. A widened or salvaged one may have other high
            // bits.
            let is_clean = part.is_plain() && self.context.types.bits(part.operands[0].ty) == bits;
            if !self.rules.exact && !is_clean && location.expression.computes() {
                verdict = verdict.or_worse(Verdict::Unchecked(UncheckedReason::Ambiguous(Ambiguity::Widths)));
            }
            parts.push(part);
        }
        let needs_list = || KillCause::new(opcode.unwrap_or("other"), KillReason::Missed(Miss::DeclareNeedsList));
        Ok(Rebuilt { location: splice(&location, &parts).ok_or_else(needs_list)?, new_rule, opcode, verdict })
    }

    /// What a probe for a value of `bits` has become, if that can be used.
    fn survivor(&self, probe: &Location<'a>, bits: u32, allowed: Probes) -> Option<Location<'a>> {
        let (types, mut location) = (&self.context.types, probe.clone());
        location.expression.0.pop_if(|op| matches!(op, Op::Fragment(_)));
        if location.is_plain() && !location.is_killed() {
            // A pass that widens a value keeps it in the low bits.
            let now = types.bits(location.operands[0].ty);
            return (now == bits || (bits..=types.address_bits()).contains(&now)).then_some(location);
        }
        if allowed != Probes::Salvaged || !location.is_salvaged() {
            return None;
        }
        let within = (self.function, self.context);
        let (_, outcome) = hold_to_rules(&mut location, VariableType::untyped(bits), within, self.rules.left_to_llvm());
        if outcome.is_ok() { Some(location) } else { None }
    }

    /// If `local` is a parameter of `callee`, and the stage has inlined `callee`, returns the call's group and the
    /// argument that it passed.
    fn argument(
        &self,
        inside: &SurvivingGroup,
        callee: &Function<'a>,
        local: LocalId,
    ) -> Option<(&'r SurvivingGroup, Operand<'a>)> {
        let metadata = &self.context.metadata;
        if local >= callee.parameters {
            return None;
        }
        // The record may have been inlined into the callee by an earlier stage.
        let (start, group) = (&self.planted.module, &self.planted.groups[inside.group]);
        let planted_at = match group.target {
            TwinTarget::Record(id, _) => callee.records[id].debug_location.node,
            TwinTarget::Call(id) => callee.instructions[id].debug_location?,
        };
        let frames = start.context.metadata.chain(planted_at, "inlinedAt").count();
        let site = metadata.chain(self.function.records[inside.anchor].debug_location.node, "inlinedAt").nth(frames)?;
        let copies = self.calls.get(&CallSite::at(site, metadata))?;
        let precedes = |call: &&&SurvivingGroup| call.block == inside.block && call.position < inside.position;
        // Of several copies in other blocks, there is no telling which one ran last.
        let call = match (copies.iter().rfind(precedes), &copies[..]) {
            (Some(call), _) => *call,
            (None, [only]) if only.block != inside.block && self.cfg.dominates(only.block, inside.block) => *only,
            _ => return None,
        };
        let group = &self.planted.groups[call.group];
        let TwinTarget::Call(id) = group.target else { return None };
        let instruction = &start.functions[group.function].instructions[id];
        let argument = instruction.operands.get(1 + local.index()).filter(|it| it.ty == callee.locals[local].ty)?;
        if callee_of(instruction) == Some(callee.name) { Some((call, *argument)) } else { None }
    }

    fn cause(&self, Blocked { local, miss }: Blocked, function: &Function<'a>) -> KillCause {
        let Some(instruction) = function.definition(Value::Local(local)) else {
            return KillCause::new("parameter", KillReason::Missed(miss));
        };
        let computation = function.computation(instruction, &self.planted.module.context.types);
        let rule = match computation {
            Some((computation, _)) if computation.scalar => Rule::of(&computation),
            _ => None,
        };
        let lacking = rule.and_then(|rule| [rule.name, LIST].into_iter().find(|name| !self.rules.set.has(name)));
        let reason = match lacking {
            Some(rule) if miss == Miss::NoRule => KillReason::Lacks(rule),
            _ => KillReason::Missed(miss),
        };
        KillCause::new(instruction.opcode, reason)
    }
}

/// `outer` with each operand replaced by one of `parts`. Fails if an address would need a list.
fn splice<'a>(outer: &Location<'a>, parts: &[Location<'a>]) -> Option<Location<'a>> {
    let mut spliced =
        Location { is_list: outer.is_list || parts.iter().any(|part| part.is_list), ..Location::default() };
    let mut bodies = Vec::new();
    for part in parts {
        let renumbered = |op| if let Op::Arg(index) = op { Op::Arg(spliced.operands.len() + index) } else { op };
        bodies.push(part.explicit_body().into_iter().map(renumbered).collect::<Vec<_>>());
        spliced.operands.extend(part.operands.iter().copied());
    }
    let mut body = Vec::new();
    for op in outer.explicit_body() {
        match op {
            Op::Arg(index) => body.extend(bodies.get(index)?),
            _ => body.push(op),
        }
    }
    if !spliced.is_list && body.first() == Some(&Op::Arg(0)) && !body[1..].contains(&Op::Arg(0)) {
        body.remove(0);
    }
    spliced.expression = outer.expression.with_body(body);
    if outer.expression.computes() && !outer.expression.is_implicit() {
        if spliced.is_list {
            return None;
        }
    } else if parts.iter().any(|part| part.expression.is_implicit()) {
        spliced.expression.make_implicit();
    }
    if parts.iter().any(|part| part.expression.computes()) {
        fold(&mut spliced.expression);
    }
    Some(spliced)
}
