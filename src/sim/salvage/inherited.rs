//! Applies a policy's salvage rules to the debug records that LLVM had already salvaged in the input.
//!
//! A policy weaker than LLVM's would have lost those that need a rule it lacks, so they are killed. A policy with
//! `arithmetic=exact` would have written them differently, so they are written again.
//!
//! To find the rules that a record needs, its expression is turned back into the IR instructions that it came from (a
//! [`Formula`]). Where that fails, the record needs the rule of each of its operations.

use super::exact;
use super::fold::fold;
use super::recipe::Recipe;
use super::rules::{LIST, Rule, Rules};
use super::tally::{Miss, SalvageCounts, SalvageStage};
use crate::ir::{Context, Formula, Function, Location, Op, Operation, Term, VariableType, separate_steps};

pub fn apply_rules(function: &mut Function, context: &Context, rules: Rules, tally: &mut SalvageCounts) {
    for id in function.records.indices() {
        let record = &function.records[id];
        if record.deleted || !record.location.is_salvaged() {
            continue;
        }
        let (mut location, variable) = (record.location.clone(), VariableType::of(record, &context.metadata));
        let (rule, outcome) = hold_to_rules(&mut location, variable, (function, context), rules);
        tally.count(SalvageStage::Input, rule, outcome);
        if outcome.is_err() {
            location.kill();
        }
        let record = &mut function.records[id];
        record.changed |= !location.is_same_as(&record.location);
        record.location = location;
    }
}

/// Decides whether a location that LLVM salvaged can stay under these rules, and returns the outcome with the name of
/// the rule to count it under. Under an exact policy the location is also rewritten.
pub fn hold_to_rules(
    location: &mut Location,
    variable: VariableType,
    (function, context): (&Function, &Context),
    rules: Rules,
) -> (&'static str, Result<(), Miss>) {
    let formula = Formula::of(location, variable, function, &context.types);
    let mut needed = Vec::new();
    match &formula {
        Some(formula) => rules_needed(&formula.term, &mut needed),
        None => {
            let steps = separate_steps(location, &context.types);
            needed.extend(steps.iter().rev().filter_map(Rule::of).map(|rule| rule.name));
        }
    }
    // A formula reads `DW_OP_not` as an `xor`. But instcombine writes that itself when it inverts a comparison, and
    // would do so without the rule. Salvage always writes `DW_OP_xor`.
    if !location.expression.body().contains(&Op::Plain(gimli::DW_OP_xor)) {
        needed.retain(|&rule| rule != "xor");
    }
    if location.operands.len() > 1 {
        needed.push(LIST);
    }
    if let Some(lacking) = needed.iter().find(|rule| !rules.set.has(rule)) {
        return (lacking, Err(Miss::NoRule));
    }
    let outermost = needed.first().copied().unwrap_or("other");
    if rules.exact {
        let rewritten = formula
            .filter(|formula| formula.ambiguity.is_none())
            .ok_or(Miss::Ambiguous)
            .and_then(|formula| rewrite(location, &formula.term, context));
        if rewritten.is_err() {
            return (outermost, rewritten);
        }
    }
    let outcome = if rules.max_elements.is_some_and(|limit| location.expression.elements() > limit) {
        Err(Miss::TooLong)
    } else if rules.max_operands.is_some_and(|limit| location.operands.len() > limit) {
        Err(Miss::TooManyOperands)
    } else {
        Ok(())
    };
    (outermost, outcome)
}

/// Adds the rules that `term` needs, the outermost first.
fn rules_needed(term: &Term, needed: &mut Vec<&'static str>) {
    if let Term::Apply(computation, inputs) = term {
        // LLVM no longer salvages loads: this one was part of the location from the start.
        if computation.operation != Operation::Load {
            needed.extend(Rule::of(computation).map(|rule| rule.name));
        }
        inputs.iter().for_each(|input| rules_needed(input, needed));
    }
}

fn rewrite(location: &mut Location, term: &Term, context: &Context) -> Result<(), Miss> {
    let mut body = exact_ops(term, context.types.address_bits())?;
    if let Term::Apply(outermost, _) = term {
        body.extend(exact::finish(outermost));
    }
    let old = &mut location.expression;
    if old.named_operands() == 0 && body.first() == Some(&Op::Arg(0)) {
        body.remove(0);
    }
    *old = old.with_body(body);
    fold(old);
    Ok(())
}

fn exact_ops(term: &Term, stack_bits: u32) -> Result<Recipe, Miss> {
    Ok(match term {
        Term::Operand(index) => vec![Op::Arg(*index)],
        Term::Constant(value) => vec![Op::Constu(*value)],
        Term::Apply(computation, inputs) => {
            let mut ops = exact_ops(&inputs[0], stack_bits)?;
            for op in exact::recipe(computation, stack_bits)? {
                match op {
                    Op::Arg(input) => ops.extend(exact_ops(&inputs[input], stack_bits)?),
                    _ => ops.push(op),
                }
            }
            ops
        }
    })
}
