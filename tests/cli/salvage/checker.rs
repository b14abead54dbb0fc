//! `--check`, and the `exact` policy that passes it.

use std::cell::Cell;

use serde_json::{Value, json};

use super::{folder_with, generator, module};
use crate::support::Folder;
use crate::support::random::for_each;

fn wrong_functions(report: &Value) -> Vec<&str> {
    let counterexamples = report["check"]["counterexamples"].as_array().unwrap();
    counterexamples.iter().map(|wrong| wrong["function"].as_str().unwrap()).collect()
}

#[test]
fn a_salvaged_load_goes_wrong_after_a_store() {
    let load = "%v = load i64, ptr %p\n#dbg_value(i64 %v, !10, !DIExpression(), !9)\n";
    let check = |rest: &str| folder_with(&format!("{load}{rest}")).run("salvage in.ll --policy add-or --check");
    let wrong = check("store i64 77, ptr %p").exits(1).stdout;
    assert!(wrong.contains("shows as 77") && wrong.contains("after `store i64 77, ptr %p`"), "{wrong}");
    check("").exits(0);
    check("%next = getelementptr i64, ptr %p, i64 1\nstore i64 77, ptr %next").exits(0);
    check("#dbg_value(i64 77, !10, !DIExpression(), !9)\nstore i64 77, ptr %p").exits(0);
}

#[test]
fn what_was_not_checked_is_counted() {
    let counts = |body: &str| {
        let report = folder_with(body).json("salvage in.ll --policy llvm-22,+load --check");
        ["checked", "unchecked"].map(|count| report["check"][count].as_u64().unwrap())
    };
    let load_and = |calls| {
        let calls = "call void (...) @use()\n".repeat(calls);
        format!("%v = load i64, ptr %p\n#dbg_value(i64 %v, !10, !DIExpression(), !9)\n{calls}")
    };
    assert_eq!(counts(&load_and(0)), [1, 0]);
    // A call may write anywhere.
    assert_eq!(counts(&load_and(1)), [0, 1]);
    assert_eq!(counts(&(load_and(300) + "store i64 77, ptr %p")), [0, 1]);
    let sums: String = (0..500).map(|n| format!("%v{} = add i64 %v{n}, 1\n", n + 1)).collect();
    assert_eq!(counts(&format!("%v0 = add i64 %a, 1\n{sums}#dbg_value(i64 %v500, !10, !DIExpression(), !9)")), [0, 1]);

    let ambiguous = folder_with(
        "#dbg_value(!DIArgList(i64 %a, i64 %b), !11, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_lt, \
         DW_OP_stack_value), !9)\ncall void (...) @use(), !dbg !9",
    );
    assert!(ambiguous.run("salvage in.ll --check").exits(0).stdout.contains("1 that could not be checked"));
    assert_eq!(ambiguous.json("simulate in.ll --check")["check"]["unchecked"], 1);
}

#[test]
fn a_counterexample_names_its_file_and_function() {
    let folder = folder_with("");
    let body = "%v = ashr i32 %n, 1\n#dbg_value(i32 %v, !11, !DIExpression(), !9)\ncall void (...) @use(), !dbg !9";
    folder.write("half.ll", module("@_ZN4math4halfEi(i32 %n)", body));
    for command in ["salvage", "simulate"] {
        let text = folder.run(&format!("{command} in.ll half.ll --check")).exits(1).stdout;
        assert!(text.contains("half.ll: y in math::half (line 3)"), "{text}");
    }
    let report = folder.run("salvage in.ll half.ll --check --format json").exits(1).json();
    let names = ["input", "function", "demangled"].map(|field| &report["check"]["counterexamples"][0][field]);
    assert_eq!(names, ["half.ll", "_ZN4math4halfEi", "math::half"]);
}

#[test]
fn inputs_that_cannot_occur_are_not_counterexamples() {
    let check = |instructions: &str| {
        let folder = folder_with(&format!("{instructions}\n#dbg_value(i32 %v, !11, !DIExpression(), !9)"));
        folder.run("salvage in.ll --check")
    };
    check("%m = mul i32 %n, 16\n%v = lshr i32 %m, 4").exits(1);
    check("%m = mul nuw i32 %n, 16\n%v = lshr i32 %m, 4").exits(0);
    check("%v = ashr i32 %n, 1").exits(1);
    check("%byte = and i32 %n, 255\ncall void (...) @use(i32 %byte)\n%v = ashr i32 %byte, 1").exits(0);
}

#[test]
fn exact_is_never_wrong_and_keeps_more_than_llvm() {
    let folder = Folder::new();
    let [alive, checked, alive_in_llvm, wrong_in_llvm] = [0; 4].map(Cell::new);
    for_each(10, generator::modules(40), |module| {
        folder.write("in.ll", module);
        let exact = folder.json("salvage in.ll --policy exact --check");
        let llvm = folder.run("salvage in.ll --check --format json").json();
        assert_eq!((&exact["check"]["wrong"], &exact["check"]["unreadable"]), (&json!(0), &json!(0)));
        let add = |sum: &Cell<u64>, count: &Value| sum.set(sum.get() + count.as_u64().unwrap());
        add(&alive, &exact["records"]["alive"]);
        add(&checked, &exact["check"]["checked"]);
        add(&alive_in_llvm, &llvm["records"]["alive"]);
        add(&wrong_in_llvm, &llvm["check"]["wrong"]);
    });
    assert!(alive > alive_in_llvm && wrong_in_llvm.get() > 0);
    assert!(checked.get() > alive.get() * 9 / 10);
}

#[test]
#[ignore = "needs clang-22, llc and gdb"]
fn the_checker_and_gdb_agree_on_the_known_wrong_values() {
    let folder = Folder::new();
    folder.sh("clang -g -O0 -S -emit-llvm $corpora/wrong-values.c -o in.ll");
    let report = folder.run("salvage in.ll --check --format json -o llvm.ll").exits(1).json();
    let known = ["ashr32", "sdiv32", "srem64", "slt32", "ult64", "eq_minus_one", "wrap_then_shift"];
    assert_eq!((wrong_functions(&report), &report["check"]["checked"]), (known.into(), &json!(9)));
    assert_eq!(folder.json("salvage in.ll --policy exact --check -o exact.ll")["check"]["checked"], 9);

    let printed = |name: &str| -> Vec<String> {
        let session = folder.sh(&format!(
            "llc -O2 -relocation-model=pic -filetype=obj {name}.ll && clang {name}.o -o {name}
             gdb -nx -batch -ex run {} ./{name}",
            "-ex 'print x' -ex continue ".repeat(9)
        ));
        session
            .lines()
            .filter(|line| line.starts_with('$'))
            .map(|line| line.split(" = ").nth(1).unwrap().into())
            .collect()
    };
    let right = ["-4", "-2", "-1", "1", "0", "1", "1", "-2", "-7"];
    assert_eq!(printed("exact"), right);
    let agrees: Vec<_> = printed("llvm").iter().zip(right).map(|(shown, right)| shown == right).collect();
    assert_eq!(agrees, [false, false, false, false, false, false, false, true, true]);

    // In optimised IR the instructions are gone, and with them the signedness of the two `<`.
    folder.sh("clang -g -O2 -S -emit-llvm $corpora/wrong-values.c -o optimised.ll");
    let report = folder.run("salvage optimised.ll --check --format json").exits(1).json();
    assert_eq!(wrong_functions(&report), ["ashr32", "sdiv32", "srem64", "eq_minus_one"]);
    folder.run("salvage optimised.ll --policy exact --check -o repaired.ll").exits(0);
    let mut repaired = right;
    repaired[3..5].fill("<optimized out>");
    // The last is a sign extension into a signed variable, which may be only LLVM's guess.
    repaired[8] = "<optimized out>";
    assert_eq!(printed("repaired"), repaired);
}

/// A folder whose `a.ll` is this C at `-O2`.
fn optimised(source: &str) -> Folder {
    let folder = Folder::new();
    folder.write("a.c", source);
    folder.sh("clang -O2 -g -S -emit-llvm a.c");
    folder
}

/// For a `raw` of 64, `back` is 0 and gdb shows 64: the shift left overflowed, which its expression does not tell.
#[test]
#[ignore = "needs clang-22"]
fn a_record_that_rests_on_an_assumption_does_not_pass() {
    let folder = optimised(
        "volatile int out;
         int narrow(signed char raw) {
           signed char up = (signed char)((unsigned char)raw << 4);
           signed char back = up >> 4;
           out = 1;
           return back != raw;
         }",
    );
    for command in ["salvage", "simulate"] {
        let check = &folder.run(&format!("{command} a.ll --check --format json")).json()["check"];
        let mut doubted =
            ["counterexamples", "unchecked_records"].into_iter().flat_map(|it| check[it].as_array().unwrap());
        assert!(doubted.any(|record| record["variable"] == "back"), "{check}");
    }
}

/// LLVM narrows `flag` to one bit, and guesses from its signed type that the bit was sign-extended.
#[test]
#[ignore = "needs clang-22, llc and gdb"]
fn exact_does_not_keep_a_guessed_extension() {
    let folder = optimised(
        r#"#include <stdio.h>
        __attribute__((noinline)) void odd(void) { puts("odd"); }
        __attribute__((noinline)) void each(void) { puts("each"); }
        __attribute__((noinline)) int next(int i) { volatile int k = i; return k & 1; }
        __attribute__((noinline)) void run(int n) {
          int flag = 0;
          for (int i = 0; i < n; i++) {
            if (flag) odd();
            each();
            flag = (next(i) == 1);
          }
        }
        int main(int count, char **words) { run(count + 3); }"#,
    );
    let check = &folder.run("salvage a.ll --check -o llvm.ll --format json").json()["check"];
    assert_eq!(check["unchecked_records"][0]["reason"], "guessed_extension");
    folder.run("salvage a.ll --policy exact -o exact.ll").exits(0);
    let shows_only_flags = |name: &str| {
        let session = folder.sh(&format!(
            "llc -O2 -filetype=obj -relocation-model=pic {name}.ll && gcc {name}.o -o {name}
             gdb -nx -batch -ex 'break run' -ex run {} ./{name}",
            "-ex 'print flag' -ex nexti ".repeat(45)
        ));
        let shown = Vec::from_iter(session.lines().filter(|line| line.starts_with('$')));
        assert_eq!(shown.len(), 45);
        shown.iter().all(|line| ["= 0", "= 1", "= <optimized out>"].iter().any(|value| line.ends_with(value)))
    };
    assert_eq!(["llvm", "exact"].map(shows_only_flags), [false, true]);
}

#[test]
fn a_counterexample_is_a_value_that_the_variable_can_hold() {
    let check = |attachment: &str| {
        let folder = folder_with(&format!(
            "%flag = load i32, ptr %p{attachment}
             call void (...) @use(i32 %flag)
             %v = ashr i32 %flag, 1
             #dbg_value(i32 %v, !11, !DIExpression(), !9)"
        ));
        folder.write("in.ll", folder.read("in.ll") + "!20 = !{i32 0, i32 2}\n");
        folder.run("salvage in.ll --check")
    };
    check("").exits(1);
    check(", !range !20").exits(0);
}
