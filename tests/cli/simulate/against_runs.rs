//! The checker against `dbgstats verify`: nothing that it passes may be wrong when the program runs.
//!
//! The programs are straight lines of narrow arithmetic whose results are never used, so every local is salvaged or
//! killed. They have no undefined behaviour.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fmt::Write;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

use crate::support::Folder;
use crate::support::random::{Text, for_each};

const TYPES: [&str; 9] =
    ["int", "unsigned", "long", "unsigned long", "signed char", "unsigned char", "short", "unsigned short", "_Bool"];
/// Over two earlier values and a constant from 1 to 7. What could overflow is done without a sign.
const EXPRESSIONS: [&str; 18] = [
    "$a",
    "$a + $cu",
    "$a - 0ul - $b",
    "$a * 4$cu",
    "(unsigned)$a << $c",
    "$a >> $c",
    "$a / $c",
    "$a % $c",
    "$a / (1u | (unsigned)$b)",
    "$a & $b",
    "$a | $c",
    "$a ^ -$c",
    "~$a",
    "!$a",
    "$a < $b",
    "$a > -$c",
    "$a == -$c",
    "$a > $c ? $a : $b",
];
const ARGUMENTS: [&str; 8] = ["0", "1", "-1", "-7", "100", "-128", "0x7fffffff", "0x80000000fff0c0f3"];

#[derive(Clone, Debug)]
struct Local {
    ty: &'static str,
    expression: &'static str,
    operands: [Index; 2],
    constant: u8,
}

fn programs() -> impl Strategy<Value = Text> {
    let local = (select(&TYPES), select(&EXPRESSIONS), any::<[Index; 2]>(), 1..8u8)
        .prop_map(|(ty, expression, operands, constant)| Local { ty, expression, operands, constant });
    let function =
        ([select(&TYPES), select(&TYPES)], vec(local, 1..8), vec([select(&ARGUMENTS), select(&ARGUMENTS)], 3));
    vec(function, 1..40).prop_map(|functions| {
        let (mut text, mut calls) = (String::from("volatile long seen;\n"), String::new());
        for (number, ([first, second], locals, runs)) in functions.iter().enumerate() {
            writeln!(text, "__attribute__((noinline)) void f{number}({first} v0, {second} v1) {{").unwrap();
            for (Local { ty, expression, operands, constant }, count) in locals.iter().zip(2..) {
                let [a, b] = operands.map(|operand| format!("v{}", operand.index(count)));
                let value = expression.replace("$a", &a).replace("$b", &b).replace("$c", &constant.to_string());
                writeln!(text, "  {ty} v{count} = {value};").unwrap();
            }
            text += "  seen = 1;\n  seen = v0;\n  seen = v1;\n}\n";
            calls.extend(runs.iter().map(|[a, b]| format!("  f{number}({a}, {b});\n")));
        }
        Text(format!("{text}int main(void) {{\n{calls}}}\n"))
    })
}

/// The function and the variable of each row.
fn names<'r>(rows: impl IntoIterator<Item = &'r Value>) -> BTreeSet<String> {
    rows.into_iter().map(|row| format!("{} {}", row["function"], row["variable"])).collect()
}

#[test]
#[ignore = "needs clang-22, opt and llc"]
fn nothing_that_the_checker_passes_is_wrong_in_a_run() {
    let (folder, right_under_exact, wrong_under_llvm) = (Folder::new(), Cell::new(0), Cell::new(0));
    for_each(3, programs(), |program| {
        folder.write("a.c", program);
        folder.sh("clang -w -g a.c -o reference && clang -w -g -O2 -S -emit-llvm a.c");
        let hold = |check: &Value, object: &str, is_exact: bool| {
            folder.sh(&format!("gcc -no-pie {object} -o build"));
            let run = folder.run("verify reference build --format json").json();
            let wrong = names(run["rows"].as_array().unwrap());
            let lists = ["counterexamples", "unchecked_records"].map(|list| check[list].as_array().unwrap());
            let passed = &wrong - &names(lists.into_iter().flatten());
            assert!(
                passed.is_empty() && (!is_exact || wrong.is_empty()),
                "{object} shows {wrong:?} wrong; passed: {passed:?}"
            );
            if is_exact {
                right_under_exact.update(|sum| sum + run["totals"]["right"].as_u64().unwrap());
            } else {
                wrong_under_llvm.update(|sum| sum + wrong.len());
            }
        };
        for policy in ["llvm-22", "exact"] {
            let report =
                folder.run(&format!("salvage a.ll --policy {policy} --check -o {policy}.ll --format json")).json();
            folder.sh(&format!("llc -O2 -filetype=obj {policy}.ll"));
            hold(&report["check"], &format!("{policy}.o"), policy == "exact");
        }
        let options = "--before +udiv,+urem,+select --after exact --backend llc --check --keep kept --format json";
        let report = folder.run(&format!("simulate {options} -- clang-22 -w -g -O2 -c a.c")).json();
        for side in ["before", "after"] {
            hold(&report["simulation"][side]["check"], &format!("kept/{side}.o"), side == "after");
        }
    });
    assert!(
        right_under_exact.get() > 1000 && wrong_under_llvm.get() > 10,
        "{right_under_exact:?} {wrong_under_llvm:?}"
    );
}
