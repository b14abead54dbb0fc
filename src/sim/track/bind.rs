//! Ties debug records to virtual registers, as instruction selection does.
//!
//! A *key* is a variable or one fragment of it. A *binding* is an expression with its operands, and a *form* is the
//! expression alone. The trackers in this folder then follow each key through the machine code.

use index_vec::{IndexVec, define_index_type, index_vec};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::storage::is_declare_in_frame;
use crate::ir::{Context, Fragment, Function, Location, Op, Operand, Record, RecordId, Value};
use crate::sim::lowered_expression::LoweredExpression;
use crate::sim::machine::target::RegisterClass;
use crate::sim::machine::{MachineCode, Representation, Scopes, VariableId, VirtualId};
use crate::sim::policy::{IselSalvage, Lowering, Policy};
use crate::sim::salvage::{self, LIST, RuleSet, Rules, SalvageCounts};

define_index_type! {
    /// An index into [`Bindings::keys`].
    pub struct KeyId = u32;
}

define_index_type! {
    /// An index into [`Bindings::forms`].
    pub struct FormId = u32;
}

/// A variable, or one fragment of it: what a tracker follows.
pub struct FragmentKey {
    pub variable: VariableId,
    pub fragment: Fragment,
    /// Whether it is a whole parameter of the function itself, so that an entry value can stand for it.
    pub is_parameter: bool,
}

/// How an expression's result relates to its variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Meaning {
    /// The variable lives in the expression's only operand, where a debugger can assign to it.
    Operand,
    /// The result is the variable's value.
    Value,
    /// The result is the variable's address.
    Address,
}

/// An expression without its operands. Forms are interned, so that comparing two bindings is cheap.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    /// The operations, with an explicit [`Op::Arg`] for every operand.
    pub body: Vec<Op>,
    pub meaning: Meaning,
}

/// An expression and its operands. `T` is how the current stage names an operand: by its virtual register, by its
/// value or by where it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Binding<T> {
    pub form: FormId,
    pub operands: SmallVec<[T; 1]>,
}

impl<T> Binding<T> {
    pub fn try_map<U>(&self, convert: impl FnMut(&T) -> Option<U>) -> Option<Binding<U>> {
        Some(Binding { form: self.form, operands: self.operands.iter().map(convert).collect::<Option<_>>()? })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandSource {
    /// The sub-register of this width.
    Virtual(VirtualId, u32),
    StackPointer,
    Constant(i64),
}

/// From here on the key has this value, or none.
pub type KeyAssignment = (KeyId, Option<Binding<OperandSource>>);

#[derive(Default)]
pub struct Bindings {
    pub keys: IndexVec<KeyId, FragmentKey>,
    pub forms: IndexVec<FormId, Form>,
    pub assignments: IndexVec<RecordId, SmallVec<[KeyAssignment; 1]>>,
    /// The bindings of the variables that are declared in the frame. They hold throughout the function.
    pub fixed: Vec<(KeyId, Binding<OperandSource>)>,
}

impl Bindings {
    /// Whether an entry value may describe the key, provided that the form's only operand is the value that the
    /// parameter had on entry.
    pub fn allows_entry_value(&self, key: KeyId, form: FormId) -> bool {
        let Form { body, meaning } = &self.forms[form];
        self.keys[key].is_parameter && body.len() == 1 && *meaning != Meaning::Value
    }
}

/// A record can name a value only if the value has a register that is visible in the record's block. Any other record
/// is salvaged until it names only such values, or else is killed.
pub fn salvage_folded_values<'a>(
    function: &mut Function<'a>,
    code: &MachineCode,
    context: &Context<'a>,
    policy: &Policy,
    tally: &mut SalvageCounts,
) {
    let named = |names: &[&str]| RuleSet::named(names).expect("the names of rules");
    // LLVM's instruction selection salvages these operations by itself, so they are added whatever the policy's rules
    // are.
    let single = policy.rules.set.with(named(&["add", "sub", "gep", "noop-cast", "trunc"])).without(named(&[LIST]));
    let set = match policy.lowering.isel_salvage {
        IselSalvage::None => RuleSet::default(),
        IselSalvage::Single => single,
        IselSalvage::Variadic => single.with(named(&[LIST, "variable-gep"])),
    };
    let rules = Rules { set, ..policy.rules };
    for id in function.records.indices() {
        let (record, point) = (&function.records[id], code.order.records[id]);
        if record.deleted || record.location.is_killed() || is_declare_in_frame(record, function) {
            continue;
        }
        let (block, _) = point;
        let is_available = |local| match code.representations[local] {
            Representation::Virtual(register) => {
                code.virtuals[register].exported || code.virtuals[register].block == block
            }
            Representation::Frame(_) => true,
            Representation::Folded => false,
        };
        let mut location = record.location.clone();
        if location.locals().all(|local| code.order.is_defined_at(local, point, function)) {
            let describes = salvage::Describes::of(record, &context.metadata);
            salvage::walk_to_available(&mut location, describes, (function, context), rules, is_available, tally);
        } else {
            location.kill();
        }
        function.records[id].location = location;
    }
}

struct Binder<'b, 'a> {
    code: &'b MachineCode<'a>,
    context: &'b Context<'a>,
    direct: bool,
    bindings: Bindings,
    forms: FxHashMap<Form, FormId>,
    keys: IndexVec<VariableId, SmallVec<[KeyId; 1]>>,
}

impl Bindings {
    pub fn new<'a>(
        function: &Function<'a>,
        code: &MachineCode<'a>,
        scopes: &Scopes,
        context: &Context<'a>,
        settings: &Lowering,
    ) -> Self {
        let bindings = Self { assignments: index_vec![SmallVec::new(); function.records.len()], ..Self::default() };
        let keys = index_vec![SmallVec::new(); scopes.variables.len()];
        let mut binder = Binder { code, context, direct: settings.direct, bindings, forms: FxHashMap::default(), keys };
        let mut bound: Vec<(RecordId, VariableId)> = Vec::new();
        for (id, record) in function.records.iter_enumerated().filter(|(_, record)| !record.deleted) {
            let instance = record.instance(&context.metadata);
            let Some(variable) = scopes.variable(instance) else { continue };
            let is_parameter = instance.inlined_at.is_none() && context.metadata.number(instance.node, "arg").is_some();
            for (fragment, binding) in binder.parts(record).into_iter().flatten() {
                let key = binder.key(variable, fragment, is_parameter);
                if is_declare_in_frame(record, function) {
                    binder.bindings.fixed.push((key, binding));
                } else {
                    binder.bindings.assignments[id].push((key, Some(binding)));
                }
            }
            bound.push((id, variable));
        }
        // A record ends every fragment that it overlaps, which is also all that a killed one does.
        let Binder { mut bindings, keys, .. } = binder;
        for (id, variable) in bound {
            let (fragment, own) = (function.records[id].fragment(), &mut bindings.assignments[id]);
            for &key in &keys[variable] {
                if bindings.keys[key].fragment.overlaps(fragment) && !own.iter().any(|&(assigned, _)| assigned == key) {
                    own.push((key, None));
                }
            }
        }
        bindings
    }
}

impl<'a> Binder<'_, 'a> {
    fn key(&mut self, variable: VariableId, fragment: Fragment, is_parameter: bool) -> KeyId {
        let (keys, own) = (&mut self.bindings.keys, &mut self.keys[variable]);
        own.iter().copied().find(|&key| keys[key].fragment == fragment).unwrap_or_else(|| {
            own.push(keys.next_idx());
            keys.push(FragmentKey { variable, fragment, is_parameter: is_parameter && fragment == Fragment::WHOLE })
        })
    }

    /// The fragments that a record gives a value, with their bindings. There are two for a value in a pair of
    /// registers, and otherwise one.
    fn parts(&mut self, record: &Record<'a>) -> Option<Vec<(Fragment, Binding<OperandSource>)>> {
        if record.location.is_killed() {
            return None;
        }
        let address = record.address_in(&record.location);
        let location = address.as_ref().unwrap_or(&record.location);
        let LoweredExpression { body, constants } = LoweredExpression::of(location, self.context);
        let (form, fragment) = (self.form(location, body, address.is_some()), record.fragment());
        let widths = location.operands.iter().map(|operand| self.context.types.bits(operand.ty));
        let is_bare = form.meaning == Meaning::Operand;
        // The expression stack holds 64 bits. Only an operand that is used as it is can be wider.
        let widest_allowed = if is_bare { 128 } else { 64 };
        if widths.max() > Some(widest_allowed) {
            return None;
        }
        let form = *self.forms.entry(form).or_insert_with_key(|form| self.bindings.forms.push(form.clone()));
        let bind_half = |half| {
            let operands = location.operands.iter().zip(&constants);
            let sources = operands.map(|(operand, &constant)| self.source(operand, constant, half));
            Some(Binding { form, operands: sources.collect::<Option<_>>()? })
        };
        let bits = record.bits(&self.context.metadata).unwrap_or(0).min(128);
        match location.operands[..] {
            [only]
                if is_bare
                    && bits > 64
                    && RegisterClass::of(only.ty, &self.context.types) == RegisterClass::IntegerPair =>
            {
                let (low, high) =
                    (Fragment { bits: 64, ..fragment }, Fragment { offset: fragment.offset + 64, bits: bits - 64 });
                Some(vec![(low, bind_half(0)?), (high, bind_half(1)?)])
            }
            _ => Some(vec![(fragment, bind_half(0)?)]),
        }
    }

    fn source(&self, operand: &Operand, constant: Option<i128>, half: usize) -> Option<OperandSource> {
        let Value::Local(local) = operand.value else {
            // llc has no way to name a global's address here.
            return Some(OperandSource::Constant((constant? >> (64 * half)) as i64));
        };
        match self.code.representations[local] {
            Representation::Virtual(register) => {
                let class = self.code.virtuals[register].class;
                let width = class.width_for(self.context.types.bits(operand.ty));
                if half < class.registers() { Some(OperandSource::Virtual(register + half, width)) } else { None }
            }
            Representation::Frame(_) => Some(OperandSource::StackPointer),
            Representation::Folded => None,
        }
    }

    fn form(&self, location: &Location, lowered: Vec<Op>, is_address: bool) -> Form {
        let (mut body, mut in_frame) = (Vec::new(), false);
        for op in lowered {
            body.push(op);
            if let Op::Arg(index) = op
                && let Some(Representation::Frame(offset)) =
                    location.operands[index].value.local().map(|local| self.code.representations[local])
            {
                body.extend(Op::offset(offset as i64));
                in_frame = true;
            }
        }
        let is_bare = body == [Op::Arg(0)] && location.operands.len() == 1;
        if is_address {
            Form { body, meaning: Meaning::Address }
        } else if self.direct {
            reduce_direct(body, location.operands.len())
        } else if is_bare && !in_frame && !location.expression.is_implicit() {
            Form { body, meaning: Meaning::Operand }
        } else {
            Form { body, meaning: Meaning::Value }
        }
    }
}

/// `DW_OP_LLVM_direct` says only that the result is the variable's value. If that turns out to be a
/// bare operand or the content of an address, the variable is there, and can be assigned to.
fn reduce_direct(mut body: Vec<Op>, operands: usize) -> Form {
    if body.pop_if(|last| *last == Op::Deref).is_some() {
        return Form { body, meaning: Meaning::Address };
    }
    if operands == 1
        && let [Op::Arg(0), rest @ ..] = &body[..]
        && total_offset(rest) == Some(0)
    {
        return Form { body: vec![Op::Arg(0)], meaning: Meaning::Operand };
    }
    Form { body, meaning: Meaning::Value }
}

/// What these operations add to the top of the stack, if they only add and subtract constants.
fn total_offset(mut ops: &[Op]) -> Option<u64> {
    let mut sum = 0u64;
    loop {
        match ops {
            [] => return Some(sum),
            [Op::PlusUconst(addend), rest @ ..] => {
                sum = sum.wrapping_add(*addend);
                ops = rest;
            }
            [Op::Constu(subtrahend), Op::Plain(gimli::DW_OP_minus), rest @ ..] => {
                sum = sum.wrapping_sub(*subtrahend);
                ops = rest;
            }
            _ => return None,
        }
    }
}
