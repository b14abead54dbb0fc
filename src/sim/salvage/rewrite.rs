//! Rewrites one debug record's location over the operands of an instruction that is going away.
//!
//! Deletion, instruction selection and the walk to a coroutine's frame all come through here.
//!
//! A *list* is a `DIArgList`, which gives a record several operands. A [`Recipe`] is the DWARF operations that stand
//! for the instruction. An *exact* policy is one with `arithmetic=exact` (see [`super::exact`]).

use smallvec::SmallVec;

use super::exact;
use super::fold::fold;
use super::recipe::Recipe;
use super::rules::{LIST, Rule, Rules};
use super::tally::Miss;
use crate::ir::{
    Computation, Context, Expression, Function, Instruction, LocalId, Location, Metadata, Op, Operand, Record,
    RecordKind, Value,
};
use crate::stack_machine::is_comparison;

/// What a location's expression leaves on the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Describes {
    /// The variable's value, of this many bits if that is known.
    Value(Option<u32>),
    /// The variable's address. This is a declare, and cannot take a list.
    Address,
}

impl Describes {
    pub fn of(record: &Record, metadata: &Metadata) -> Self {
        if record.kind == RecordKind::Declare { Self::Address } else { Self::Value(record.bits(metadata)) }
    }
}

/// How to compute one instruction's result from its operands. It serves every record that uses it.
pub struct Rewrite<'a> {
    pub rule: &'static str,
    result: LocalId,
    computation: Computation,
    first: Operand<'a>,
    first_can_be_address: bool,
    /// `Op::Arg(k)` in the recipe stands for the k-th of these.
    additional: SmallVec<[Operand<'a>; 2]>,
    recipe: Recipe,
    rules: Rules,
    stack_bits: u32,
}

impl<'a> Rewrite<'a> {
    pub fn new(
        function: &Function<'a>,
        instruction: &Instruction<'a>,
        context: &Context,
        rules: Rules,
    ) -> Result<Self, Miss> {
        let types = &context.types;
        let result = instruction.result.ok_or(Miss::NoRule)?;
        let (computation, operands) = function.computation(instruction, types).ok_or(Miss::NoRule)?;
        let rule = Rule::of(&computation).filter(|rule| rules.set.has(rule.name)).ok_or(Miss::NoRule)?;
        let stack_bits = types.address_bits();
        let mut recipe = rule.recipe(&computation, rules.exact, stack_bits)?;
        // Renumber the inputs that the recipe names, in the order of their first use.
        let mut named = SmallVec::<[usize; 2]>::new();
        for op in &mut recipe {
            if let Op::Arg(input) = op {
                *input = named.iter().position(|seen| seen == input).unwrap_or_else(|| {
                    named.push(*input);
                    named.len() - 1
                });
            }
        }
        // Most releases that print debug intrinsics reject a comparison in an expression.
        let compares = |op: &Op| matches!(*op, Op::Plain(opcode) if is_comparison(opcode));
        if (!named.is_empty() && !rules.set.has(LIST)) || (context.debug_intrinsics && recipe.iter().any(compares)) {
            return Err(Miss::NoRule);
        }
        let additional = named.iter().map(|&input| operands[input]).collect();
        let (first, first_can_be_address) = (operands[0], types.is_integer_or_pointer(operands[0].ty));
        Ok(Self {
            rule: rule.name,
            result,
            computation,
            first,
            first_can_be_address,
            additional,
            recipe,
            rules,
            stack_bits,
        })
    }

    /// The operands that take the result's place.
    pub fn operands(&self) -> impl Iterator<Item = Operand<'a>> {
        [self.first].into_iter().chain(self.additional.iter().copied())
    }

    fn needs_list(&self) -> bool {
        !self.additional.is_empty()
    }

    /// Rewrites every occurrence of the result. If it cannot, the location is killed.
    pub fn apply(&self, location: &mut Location<'a>, describes: Describes) -> Result<(), Miss> {
        if describes == Describes::Address && !self.first_can_be_address {
            // LLVM goes ahead, and then fails its own verifier.
            location.kill();
            return Err(Miss::NoRule);
        }
        let rewritten = self.rewritten(location, describes);
        // The operand is replaced even if the location is then killed, so that the kill has the same type as LLVM's.
        for operand in location.operands.iter_mut().filter(|operand| operand.value == Value::Local(self.result)) {
            *operand = self.first;
        }
        match rewritten {
            Ok((expression, added_operands)) => {
                location.is_list |= !added_operands.is_empty();
                location.operands.extend(added_operands);
                location.expression = expression;
                Ok(())
            }
            Err(miss) => {
                location.kill();
                Err(miss)
            }
        }
    }

    /// The new expression, and the operands to add.
    fn rewritten(&self, location: &Location<'a>, describes: Describes) -> Result<(Expression, Vec<Operand<'a>>), Miss> {
        let old = &location.expression;
        let mut recipe = self.recipe.clone();
        if self.rules.exact && !old.computes() {
            recipe.extend(exact::finish(&self.computation));
        }
        let (mut body, mut added) = (location.explicit_body(), Vec::new());
        let was_variadic = old.named_operands() > 0;
        for (index, operand) in location.operands.iter().enumerate() {
            if operand.value != Value::Local(self.result) {
                continue;
            }
            let first_new = location.operands.len() + added.len();
            let renumbered = |&op| if let Op::Arg(k) = op { Op::Arg(first_new + k) } else { op };
            let mut spliced = Vec::new();
            for op in body {
                spliced.push(op);
                if op == Op::Arg(index) {
                    spliced.extend(recipe.iter().map(renumbered));
                }
            }
            body = spliced;
            added.extend(self.additional.iter().copied());
        }
        if !was_variadic && added.is_empty() {
            body.remove(0);
        }
        let mut expression = old.with_body(body);
        if let Describes::Value(bits) = describes {
            // LLVM turns a memory location into a value, which is right only if the expression ends by loading all of
            // the variable. An exact policy leaves the variable in memory, except in a list, which must be a value.
            let stays_in_memory = self.rules.exact && old.computes() && !old.is_implicit();
            if stays_in_memory && (was_variadic || self.needs_list()) {
                if old.body().last() != Some(&Op::Deref) || bits.is_none_or(|bits| bits > self.stack_bits) {
                    return Err(Miss::TooWide);
                }
                expression.make_implicit();
            } else if !stays_in_memory && (was_variadic || !recipe.is_empty()) {
                expression.make_implicit();
            }
        }
        fold(&mut expression);
        if expression.elements() > self.rules.most_elements() {
            Err(Miss::TooLong)
        } else if self.needs_list() && describes == Describes::Address {
            Err(Miss::DeclareNeedsList)
        } else if self.needs_list() && location.operands.len() + added.len() > self.rules.most_operands() {
            Err(Miss::TooManyOperands)
        } else {
            Ok((expression, added))
        }
    }
}
