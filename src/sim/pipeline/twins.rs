//! *Twins* are extra debug records that show which values survive a stage of the optimiser (see [`super::stages`]).
//! This file adds, or *plants*, them before a stage, and finds them again after it.
//!
//! Each value record is followed by a group of records for a twin variable: an *anchor*, which is a constant and so
//! marks the place whatever happens, and a *probe* for each value *behind* the record, which is any value that salvage
//! could rewrite the record over. Passes move, copy and salvage these like any record, so afterwards the probes tell
//! which of those values survive there, and under what names. A call that may be inlined gets a group too, for the
//! values behind its arguments.
//!
//! Each twin describes a one-bit fragment of the twin variable. The fragment's offset encodes the twin's group and its
//! index there. So no two twins are alike, and LLVM never drops one as redundant.
//!
//! Twins follow at most 31 values behind a record, and do not follow declares.

use rustc_hash::{FxHashMap, FxHashSet};

use super::history::{Histories, RecordHistory};
use crate::ir::{
    self, Block, BlockId, Context, Expression, Fragment, Function, Instruction, InstructionId, Item, Kind, Location,
    Metadata, Module, NewNodes, NodeId, Op, Operand, Record, RecordId, RecordKind, Reference, TypeId, Value,
};
use crate::sim::salvage::{Rewrite, Rules};

/// The name of every twin variable, as IR writes it.
const TWIN: &str = "\"dbgstats.twin\"";
/// How many records a group can have, counting its anchor. Values further back than these are not followed.
const SLOTS: u32 = 32;

/// A module with its twins, as it was before a stage.
pub struct Planted<'a> {
    pub module: Module<'a>,
    pub groups: Vec<TwinGroup<'a>>,
}

pub struct TwinGroup<'a> {
    /// The index of its function in the module.
    pub function: usize,
    pub target: TwinTarget,
    pub probes: Vec<Operand<'a>>,
}

/// The record or the call that a group of twins is for.
pub enum TwinTarget {
    Record(RecordId, RecordHistory),
    Call(InstructionId),
}

/// Whether a record gets twins. Declares do not, since they hold for a whole scope and not from one place on.
pub fn gets_twins(record: &Record) -> bool {
    matches!(record.kind, RecordKind::Value | RecordKind::Assign)
}

/// Adds the twins, and also returns the text to run the stage on. `histories` has an entry for each record of each
/// function.
pub fn plant<'a>(
    mut module: Module<'a>,
    histories: &[Histories],
    rules: Rules,
    inlines: bool,
) -> (Planted<'a>, String) {
    let mut nodes = NewNodes::after(&module.context.metadata);
    // The twins' type has no size, so that any fragment fits, and no signedness, so that LLVM guesses no extension for
    // it.
    let ty = nodes.define(format_args!("!DIBasicType(tag: DW_TAG_unspecified_type, name: {TWIN})"));
    let inlinable =
        if inlines { module.functions.iter().map(|function| function.name).collect() } else { FxHashSet::default() };
    let context = &module.context;
    let mut planter =
        Planter { context, rules, nodes, ty, inlinable, variables: FxHashMap::default(), groups: Vec::new() };
    for (index, function) in module.functions.iter_mut().enumerate() {
        planter.function(index, function, &histories[index]);
    }
    let Planter { nodes, groups, .. } = planter;
    let text = ir::write(&module) + &nodes.text;
    (Planted { module, groups }, text)
}

struct Planter<'p, 'a> {
    context: &'p Context<'a>,
    rules: Rules,
    nodes: NewNodes,
    ty: NodeId,
    inlinable: FxHashSet<&'a str>,
    /// The twin of each variable, and the one for the calls in each scope.
    variables: FxHashMap<NodeId, NodeId>,
    groups: Vec<TwinGroup<'a>>,
}

impl<'a> Planter<'_, 'a> {
    fn function(&mut self, index: usize, function: &mut Function<'a>, histories: &Histories) {
        for block in function.blocks.indices() {
            let mut items = Vec::new();
            for item in std::mem::take(&mut function.blocks[block].items) {
                let twins = match item {
                    Item::Record(id) => self.for_record(index, function, id, &histories[id]),
                    Item::Instruction(id) => self.for_call(index, function, id),
                };
                let twins = twins.into_iter().flatten().map(|twin| function.add_record(twin));
                match item {
                    Item::Record(_) => items.extend([item].into_iter().chain(twins)),
                    Item::Instruction(_) => items.extend(twins.chain([item])),
                }
            }
            function.blocks[block].items = items;
        }
    }

    fn for_record(
        &mut self,
        index: usize,
        function: &Function<'a>,
        id: RecordId,
        history: &RecordHistory,
    ) -> Option<Vec<Record<'a>>> {
        let record = &function.records[id];
        if record.deleted || !gets_twins(record) {
            return None;
        }
        let (original, location) = (record.variable.node, &record.location);
        let variable = self.variable(self.context.metadata.node(original, "scope")?, Some(original))?;
        let mut probes = self.values_behind(location.operands.to_vec(), function);
        // A lone probe would only repeat its record. A policy with `arithmetic=exact` still needs it, because LLVM
        // never guesses an extension for a probe as it may for the record.
        let repeats = location.is_plain() && probes.len() == 1 && !self.rules.exact;
        if location.is_killed() || location.locals().next().is_none() || repeats {
            probes.clear();
        }
        let group = TwinGroup { function: index, target: TwinTarget::Record(id, history.clone()), probes };
        self.group(group, variable, record.debug_location)
    }

    fn for_call(&mut self, index: usize, function: &Function<'a>, id: InstructionId) -> Option<Vec<Record<'a>>> {
        let call = &function.instructions[id];
        let is_inlinable = self.inlinable.contains(callee_of(call)?);
        // The callee would see a copy of a `byval` argument, not the caller's value.
        if !is_inlinable || call.span?.of(self.context.text).contains(" byval") {
            return None;
        }
        let location = call.debug_location.filter(|location| location.is_numbered())?;
        let variable = self.variable(self.context.metadata.node(location, "scope")?, None)?;
        // The callee's own records follow the arguments themselves.
        let behind = call.operands[1..].iter().flat_map(|argument| self.operands_of(argument, function)).collect();
        let group =
            TwinGroup { function: index, target: TwinTarget::Call(id), probes: self.values_behind(behind, function) };
        self.group(group, variable, Reference::to(location))
    }

    /// What salvage would put in place of a value.
    fn operands_of(&self, operand: &Operand<'a>, function: &Function<'a>) -> Vec<Operand<'a>> {
        let rewrite = |definition| Rewrite::new(function, definition, self.context, self.rules).ok();
        function.definition(operand.value).and_then(rewrite).map_or(Vec::new(), |rewrite| rewrite.operands().collect())
    }

    /// These values and all that salvage could walk back to, the nearest first.
    fn values_behind(&self, first: Vec<Operand<'a>>, function: &Function<'a>) -> Vec<Operand<'a>> {
        let (mut found, mut pending) = (Vec::<Operand>::new(), std::collections::VecDeque::from(first));
        while found.len() + 1 < SLOTS as usize
            && let Some(next) = pending.pop_front()
        {
            if !found.iter().any(|seen| (seen.value, seen.ty) == (next.value, next.ty)) {
                pending.extend(self.operands_of(&next, function));
                found.push(next);
            }
        }
        found
    }

    /// The twin variable of `original`, or the one for the calls in `scope`. It refers to its original through
    /// `annotations`, because LLVM keeps that field up to date when it clones a function.
    fn variable(&mut self, scope: NodeId, original: Option<NodeId>) -> Option<NodeId> {
        let key = original.unwrap_or(scope);
        if !key.is_numbered() || !scope.is_numbered() {
            return None;
        }
        Some(*self.variables.entry(key).or_insert_with(|| {
            let link = original.map(|original| format!(", annotations: !{{{original}}}")).unwrap_or_default();
            self.nodes.define(format_args!("!DILocalVariable(name: {TWIN}, scope: {scope}, type: {}{link})", self.ty))
        }))
    }

    fn group(&mut self, group: TwinGroup<'a>, variable: NodeId, location: Reference<'a>) -> Option<Vec<Record<'a>>> {
        // Every offset of the group has to fit in 32 bits.
        let end = u32::try_from(self.groups.len() + 1).ok()?.checked_mul(SLOTS)?;
        let first = end - SLOTS;
        let anchor = Operand::new(TypeId::I32, Value::Constant("0"));
        let twins = [anchor].into_iter().chain(group.probes.iter().copied()).zip(first..).map(|(operand, offset)| {
            let expression = Expression(vec![Op::Fragment(Fragment { offset, bits: 1 })]);
            Record::new(Location::new(operand, expression), variable, location)
        });
        let twins = twins.collect();
        self.groups.push(group);
        Some(twins)
    }
}

pub fn callee_of<'a>(instruction: &Instruction<'a>) -> Option<&'a str> {
    if let Kind::Call(call) = &instruction.kind { call.callee } else { None }
}

pub fn is_twin(record: &Record, metadata: &Metadata) -> bool {
    metadata.word(record.variable.node, "name") == Some(TWIN)
}

/// One copy of a group, as a stage has left it.
pub struct SurvivingGroup {
    /// An index into [`Planted::groups`].
    pub group: usize,
    pub block: BlockId,
    /// The anchor's index among the block's items.
    pub position: usize,
    pub anchor: RecordId,
    /// The variable that the group is for, unless it is for a call.
    pub variable: Option<NodeId>,
    /// The record that it was planted after, unless a pass has dropped or moved that.
    pub original: Option<RecordId>,
    /// The record that each of the group's probes has become, if it is still there.
    pub probes: Vec<Option<RecordId>>,
}

/// Finds every copy of every group, in the order of the text. A probe that has strayed from its anchor says nothing
/// about that place, and is left out.
pub fn surviving_groups(function: &Function, metadata: &Metadata, groups: &[TwinGroup]) -> Vec<SurvivingGroup> {
    let mut found: Vec<SurvivingGroup> = Vec::new();
    for (block, Block { items, .. }) in function.blocks.iter_enumerated() {
        let (mut previous, mut is_in_group) = (None, false);
        for (position, &item) in items.iter().enumerate() {
            let Item::Record(id) = item else {
                previous = None;
                is_in_group = false;
                continue;
            };
            let record = &function.records[id];
            let Fragment { offset, bits } = record.fragment();
            let (group, slot) = ((offset / SLOTS) as usize, (offset % SLOTS) as usize);
            if !is_twin(record, metadata) || bits != 1 || group >= groups.len() {
                is_in_group = false;
            } else if slot == 0 {
                let variable = metadata.elements(record.variable.node, "annotations").next();
                let is_original = |&other: &RecordId| {
                    let other = &function.records[other];
                    Some(other.variable.node) == variable && other.debug_location.node == record.debug_location.node
                };
                let (original, probes) = (previous.filter(is_original), vec![None; groups[group].probes.len()]);
                found.push(SurvivingGroup { group, block, position, anchor: id, variable, original, probes });
                is_in_group = true;
            } else if let Some(own) = found.last_mut().filter(|last| is_in_group && last.group == group)
                && function.records[own.anchor].debug_location.node == record.debug_location.node
                && let Some(probe) = own.probes.get_mut(slot - 1)
            {
                probe.get_or_insert(id);
            }
            previous = Some(id);
        }
    }
    found
}
