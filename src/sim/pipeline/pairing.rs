//! Finds the same values and variables in two copies of a function, which have the same code but other metadata.

use rustc_hash::FxHashMap;

use crate::ir::{Context, Function, Instance, LocalId, Location, Metadata, NodeId, Operand, Record, Value};

/// What tells a variable from the others in a function. The metadata nodes are those of the target copy (see
/// [`Pairing`]).
#[derive(PartialEq, Eq, Hash)]
struct VariableKey<'a> {
    scope: NodeId,
    inlined_at: Option<NodeId>,
    declaration: [Option<&'a str>; 3],
}

impl<'a> VariableKey<'a> {
    /// `translate` gives the target's node for one of `metadata`.
    fn of(record: &Record, metadata: &Metadata<'a>, translate: impl Fn(NodeId) -> Option<NodeId>) -> Option<Self> {
        let Instance { node, inlined_at } = record.instance(metadata);
        let inlined_at = match inlined_at {
            Some(call) => Some(translate(call)?),
            None => None,
        };
        let declaration = ["name", "line", "arg"].map(|field| metadata.word(node, field));
        Some(Self { scope: translate(metadata.node(node, "scope")?)?, inlined_at, declaration })
    }
}

/// Translates from the *source* copy to the *target* copy.
pub struct Pairing<'p, 'a> {
    source: &'p Context<'a>,
    target: &'p Context<'a>,
    locals: FxHashMap<LocalId, LocalId>,
    /// The target's node for each `DILocation` and scope of the source's instructions. A scope without instructions has
    /// no bytes, so its variables do not matter.
    nodes: FxHashMap<NodeId, NodeId>,
    /// The target's variable for each key. `None` where several variables have one key, as when a macro declares them.
    variables: FxHashMap<VariableKey<'a>, Option<Instance>>,
}

impl<'p, 'a> Pairing<'p, 'a> {
    pub fn new(
        (from, source): (&Function<'a>, &'p Context<'a>),
        (to, target): (&Function<'a>, &'p Context<'a>),
    ) -> Self {
        let locals = from.parameter_ids().zip(to.parameter_ids()).collect();
        let mut pairing = Self { source, target, locals, nodes: FxHashMap::default(), variables: FxHashMap::default() };
        for (ours, theirs) in from.instructions.iter().zip(&to.instructions) {
            pairing.locals.extend(ours.result.zip(theirs.result));
            if let Some(locations) = ours.debug_location.zip(theirs.debug_location) {
                pairing.pair_nodes(locations);
            }
        }
        for record in &to.records {
            let Some(key) = VariableKey::of(record, &target.metadata, Some) else { continue };
            let instance = Some(record.instance(&target.metadata));
            let known = pairing.variables.entry(key).or_insert(instance);
            if *known != instance {
                *known = None;
            }
        }
        pairing
    }

    /// Pairs two locations, and the scopes and calls that they lie in.
    fn pair_nodes(&mut self, locations: (NodeId, NodeId)) {
        let mut pending = vec![locations];
        while let Some((ours, theirs)) = pending.pop() {
            if self.nodes.contains_key(&ours) {
                continue;
            }
            self.nodes.insert(ours, theirs);
            for field in ["scope", "inlinedAt"] {
                pending.extend(self.source.metadata.node(ours, field).zip(self.target.metadata.node(theirs, field)));
            }
        }
    }

    /// The target's variable for a record of the source.
    pub fn variable(&self, record: &Record) -> Option<Instance> {
        let key = VariableKey::of(record, &self.source.metadata, |node| self.nodes.get(&node).copied())?;
        *self.variables.get(&key)?
    }

    pub fn location(&self, location: &Location<'a>) -> Option<Location<'a>> {
        let operands = location.operands.iter().map(|operand| self.operand(operand)).collect::<Option<_>>()?;
        Some(Location { operands, ..location.clone() })
    }

    fn operand(&self, operand: &Operand<'a>) -> Option<Operand<'a>> {
        let value = match operand.value {
            Value::Local(local) => Value::Local(*self.locals.get(&local)?),
            // A global may have another suffix in the other copy.
            Value::Constant(text) if text.contains('@') => return None,
            constant => constant,
        };
        Some(Operand::new(self.target.types.find(self.source.types.text(operand.ty))?, value))
    }
}
