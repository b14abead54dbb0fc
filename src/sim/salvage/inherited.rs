//! Records that an optimiser salvaged before we saw them.
//!
//! A policy weaker than LLVM's would have lost those that need a rule it lacks, so they are killed.
//! An exact policy would have written them differently, so they are written again.

use super::fold::fold;
use super::rules::{LIST, Recipe, Rule};
use super::{Miss, Rules, Stage, Tally, exact};
use crate::sim::ir::{Context, Formula, Function, Location, Op, Operation, Record, Term};

pub fn apply_rules(function: &mut Function, context: &Context, rules: Rules, tally: &mut Tally) {
    for record in function.records.iter_mut().filter(|record| !record.deleted) {
        let Location { expression, .. } = &record.location;
        if record.location.is_killed() || !expression.is_implicit() || !expression.computes() {
            continue;
        }
        let (rule, outcome) = judge(record, context, rules);
        tally.count(Stage::Input, rule, outcome);
        if outcome.is_err() {
            record.location.kill();
            record.changed = true;
        }
    }
}

/// The outcome, and the rule to credit or blame.
fn judge(record: &mut Record, context: &Context, rules: Rules) -> (&'static str, Result<(), Miss>) {
    let llvm = Rules::llvm();
    let Some(formula) = Formula::of(&record.location, record.bits(&context.metadata), &context.types) else {
        let as_strong_as_llvm = rules.set.includes(llvm.set) && !rules.exact;
        return ("other", if as_strong_as_llvm { Ok(()) } else { Err(Miss::NoRule) });
    };
    let mut needed = Vec::new();
    rules_needed(&formula.term, &mut needed);
    if record.location.operands.len() > 1 {
        needed.push(LIST);
    }
    if let Some(lacking) = needed.iter().find(|rule| !rules.set.has(rule)) {
        return (lacking, Err(Miss::NoRule));
    }
    let outermost = needed.first().copied().unwrap_or("other");
    if rules.exact {
        let rewritten = if formula.certain { rewrite(record, &formula.term, context) } else { Err(Miss::Ambiguous) };
        if rewritten.is_err() {
            return (outermost, rewritten);
        }
    }
    // Other passes than salvage write expressions, and LLVM's own limits do not bind those.
    let exceeds = |size, limit, llvm_limit| size > limit && limit != llvm_limit;
    let outcome = if exceeds(record.location.expression.elements(), rules.max_elements, llvm.max_elements) {
        Err(Miss::TooLong)
    } else if exceeds(record.location.operands.len(), rules.max_operands, llvm.max_operands) {
        Err(Miss::TooManyOperands)
    } else {
        Ok(())
    };
    (outermost, outcome)
}

/// Outermost first.
fn rules_needed(term: &Term, needed: &mut Vec<&'static str>) {
    if let Term::Apply(computation, inputs) = term {
        // LLVM no longer salvages loads: this one was part of the location from the start.
        if computation.operation != Operation::Load {
            needed.extend(Rule::of(computation).map(|rule| rule.name));
        }
        inputs.iter().for_each(|input| rules_needed(input, needed));
    }
}

fn rewrite(record: &mut Record, term: &Term, context: &Context) -> Result<(), Miss> {
    let mut body = exact_ops(term, context.types.address_bits())?;
    if let Term::Apply(outermost, _) = term {
        body.extend(exact::finish(outermost));
    }
    let old = &mut record.location.expression;
    if old.named_operands() == 0 && body.first() == Some(&Op::Arg(0)) {
        body.remove(0);
    }
    let mut expression = old.with_body(body);
    fold(&mut expression);
    record.changed |= expression != *old;
    *old = expression;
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
