//! Checks what a real pass has done to a variable's debug records, by running the function before the pass and after
//! it.
//!
//! Both runs get the same inputs. The records before the pass say which values the variable holds. The pass is at fault
//! if a debugger would read from a record after it a value that is none of those. The `verify` command judges running
//! programs by the same rule.

use std::collections::BTreeSet;

use super::arithmetic::{Computed, WIDEST, signed, truncated};
use super::execution::{Event, Execution, InitialMemory, SMALL_SEEDS};
use super::intent::{Intent, Interpretation};
use super::salvage::encode;
use crate::dwarf::evaluate::{self, BaseType, Found, Piece, Target};
use crate::ir::{Context, Fragment, Function, NodeId, Record, VariableType, describe_location};
use crate::sim::encode::ENCODING;
use crate::sim::findings::Counterexample;

const SEEDS: u64 = 2 * SMALL_SEEDS;
/// No new run starts once this many instructions have run, which bounds the cost of a function that never returns.
const MAX_TOTAL_STEPS: usize = 40_000;
/// How many of the right values a counterexample lists.
const EXAMPLES: usize = 8;

/// A function as it is either before the pass or after it.
#[derive(Clone, Copy)]
pub struct Side<'s, 'a> {
    pub function: &'s Function<'a>,
    pub context: &'s Context<'a>,
    /// The variable's `DILocalVariable`s in this module.
    pub variable: &'s [NodeId],
}

/// Register `n` holds a record's operand `n`, zero-extended as llc leaves it.
struct Operands(Vec<Computed>);

impl Target for Operands {
    fn register(&self, number: u16) -> Option<u128> {
        self.0.get(usize::from(number)).filter(|operand| operand.defined).map(|operand| operand.value)
    }

    fn memory(&self, _address: u64, _bytes: u32) -> Option<u128> {
        None
    }

    fn base_type(&self, offset: usize) -> Option<BaseType> {
        Some(BaseType::from_code(offset))
    }
}

fn operands_of(record: &Record<'_>, run: &Execution<'_, '_>) -> Operands {
    Operands(record.location.operands.iter().map(|operand| run.value(operand)).collect())
}

/// What a debugger reads from the record. None if that cannot be told, as for a variable in memory.
fn shown_by(record: &Record<'_>, run: &Execution<'_, '_>) -> Option<u128> {
    let (location, context) = (&record.location, run.context);
    let bits = record.bits(&context.metadata).filter(|&bits| bits <= WIDEST)?;
    // If the operand is narrower than the variable, a debugger also reads register bits that the IR does not define.
    let is_too_narrow = location.is_plain() && context.types.bits(location.operands[0].ty).next_multiple_of(8) < bits;
    if location.is_killed() || record.address_in(location).is_some() || is_too_narrow {
        return None;
    }
    let bytecode = encode(record, location, context)?;
    let encoding = gimli::Encoding { address_size: (context.types.address_bits() / 8) as u8, ..ENCODING };
    match evaluate::locate(&bytecode.0, encoding, &operands_of(record, run)).as_deref() {
        Ok(&[Piece { found: Found::Value(value), .. }]) => Some(truncated(value, bits)),
        _ => None,
    }
}

/// The value that the record stands for. None unless that is certain, and a debugger reads the same.
fn held_by(record: &Record<'_>, run: &Execution<'_, '_>) -> Option<u128> {
    let variable = VariableType::of(record, &run.context.metadata);
    let read_as = (variable, Interpretation::AsInstructions);
    let intent = Intent::of(record, &record.location, read_as, (run.function, &run.context.types)).ok()?;
    let (shown, intended) = (shown_by(record, run)?, intent.evaluate(&operands_of(record, run).0, &|_, _| 0)?);
    let is_certain = intent.unchecked_reason.is_none() && truncated(intended.value, variable.bits?) == shown;
    if is_certain { Some(shown) } else { None }
}

/// Some inputs on which the pass makes the variable wrong, if any are found.
pub fn check_across_pass(before: Side<'_, '_>, after: Side<'_, '_>) -> Option<Counterexample> {
    let mut steps = 0;
    for seed in 0..SEEDS {
        let found = counterexample(before, after, seed, &mut steps);
        if found.is_some() || steps > MAX_TOTAL_STEPS {
            return found;
        }
    }
    None
}

/// Adds to `steps` the number of instructions that run before the pass.
fn counterexample(before: Side<'_, '_>, after: Side<'_, '_>, seed: u64, steps: &mut usize) -> Option<Counterexample> {
    let mut memory = InitialMemory::default();
    let mut held: BTreeSet<(Fragment, u128)> = BTreeSet::new();
    let run = Execution::new(before.function, before.context, seed, &mut memory);
    let when = describe_inputs(&run);
    let effects = run.run(&mut |run, event| {
        match event {
            Event::Record(record)
                if before.variable.contains(&record.variable.node) && !record.location.is_killed() =>
            {
                held.insert((record.fragment(), held_by(record, run)?));
            }
            Event::Record(_) => {}
            Event::Instruction => *steps += 1,
        }
        Some(())
    })?;

    // A record counts only if it is still in force at the next instruction.
    let (mut in_force, mut wrong) = (None, None);
    let run = Execution::new(after.function, after.context, seed, &mut memory);
    let effects_after = run.run(&mut |run, event| {
        match event {
            Event::Record(record) if after.variable.contains(&record.variable.node) => {
                let is_described = held.iter().any(|&(fragment, _)| fragment == record.fragment());
                let never_held = shown_by(record, run).filter(|&shown| !held.contains(&(record.fragment(), shown)));
                in_force = if is_described { never_held.map(|shown| (record.clone(), shown)) } else { None };
            }
            Event::Instruction if wrong.is_none() => wrong = in_force.take(),
            _ => {}
        }
        Some(())
    })?;
    // If the two runs differ, the inputs have broken an assumption in the IR that the pass relied on, so they prove
    // nothing.
    if effects != effects_after {
        return None;
    }
    let (record, shown) = wrong?;

    let variable = VariableType::of(&record, &after.context.metadata);
    let bits = variable.bits?;
    let text = |value: u128| if variable.is_signed { signed(value, bits).to_string() } else { value.to_string() };
    let values = held.iter().filter(|&&(fragment, _)| fragment == record.fragment()).map(|&(_, value)| text(value));
    let mut expected: Vec<String> = values.collect();
    if expected.len() > EXAMPLES {
        let last = expected.len() - 1;
        expected.splice(EXAMPLES - 1..last, ["...".to_owned()]);
    }
    let location = describe_location(after.context, after.function, &record.location);
    Some(Counterexample { location, when, expected: expected.join(", "), shown: text(shown) })
}

/// The integer parameters. Empty if there are none.
fn describe_inputs(run: &Execution<'_, '_>) -> String {
    let (function, types) = (run.function, &run.context.types);
    let mut inputs = Vec::new();
    for parameter in function.parameter_ids() {
        let local = &function.locals[parameter];
        let value = run.value(&crate::ir::Operand::new(local.ty, crate::ir::Value::Local(parameter)));
        if value.defined && !types.is_pointer(local.ty) {
            let bits = types.bits(local.ty);
            inputs.push(format!(
                "{} = {}",
                local.name,
                if bits == 1 { value.value as i128 } else { signed(value.value, bits) }
            ));
        }
    }
    inputs.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Module;

    fn module(body: &str) -> String {
        format!(
            "define i8 @f(i8 %a, ptr %p) {{\n{body}\n}}\n\
             !1 = !DILocalVariable(name: \"x\", type: !2)\n\
             !2 = !DIBasicType(size: 8, encoding: DW_ATE_signed)\n"
        )
    }

    /// In the bodies, `X(OPERAND; OPERATIONS$` stands for a record of the variable.
    fn check(before: &str, after: &str) -> Option<Counterexample> {
        let texts = [before, after].map(|body| {
            let body =
                body.replace("X(", "#dbg_value(i8 ").replace("; ", ", !1, !DIExpression(").replace("$", "), !3)");
            module(&body)
        });
        let [before, after] = texts.each_ref().map(|text| Module::parse(text).unwrap());
        let variable = &[before.functions[0].records[0].variable.node];
        check_across_pass(
            Side { function: &before.functions[0], context: &before.context, variable },
            Side { function: &after.functions[0], context: &after.context, variable },
        )
    }

    const SHIFTED: &str = "%x = ashr i8 %a, 1\nX(%x; $\nret i8 %a";

    #[test]
    fn a_shift_in_64_bits_is_wrong_for_a_negative_byte_and_a_sum_is_right() {
        let found = check(SHIFTED, "X(%a; DW_OP_constu, 1, DW_OP_shra, DW_OP_stack_value$\nret i8 %a").unwrap();
        let input: i8 = found.when.strip_prefix("%a = ").unwrap().parse().unwrap();
        assert_eq!((found.expected, found.shown), ((input >> 1).to_string(), (input as u8 >> 1).to_string()));
        let sum = "%x = add i8 %a, 1\nX(%x; $\nret i8 %a";
        assert!(check(sum, "X(%a; DW_OP_plus_uconst, 1, DW_OP_stack_value$\nret i8 %a").is_none());
    }

    #[test]
    fn no_run_counts_that_is_undefined_or_endless_or_unlike_the_other() {
        assert!(check(SHIFTED, "X(99; $\nret i8 %a").is_some());
        for end in [
            "store i8 1, ptr null\nret i8 0",
            "%q = udiv i8 %a, 0\nret i8 0",
            "unreachable",
            "br label %l\nl:\nbr label %l",
        ] {
            assert!(check(&format!("X(%a; $\n{end}"), &format!("X(99; $\n{end}")).is_none(), "{end}");
        }
        assert!(check("X(%a; $\nret i8 0", "X(99; $\nret i8 1").is_none());
    }

    #[test]
    fn a_record_that_is_replaced_at_once_is_never_seen() {
        assert!(check("X(%a; $\nret i8 0", "X(99; $\nX(%a; $\nret i8 0").is_none());
    }
}
