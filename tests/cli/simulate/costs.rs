//! The figures beside the diff, and what `--function` does to them.

use serde_json::json;

use super::figures;
use crate::salvage::folder_with;
use crate::support::Folder;

const LIST_HEADER: u64 = 12;
/// `%a` moves to a callee-saved register, so a variable that holds it has a list of two entries.
const TWO_CALLS: &str = "call void (...) @use(), !dbg !9\ncall void (...) @use(i64 %a), !dbg !9";

/// A function whose variables all have one expression over `%a`.
fn with_variables(count: u64, expression: &str, code: &str) -> Folder {
    let numbers = 100..100 + count;
    let records = numbers.clone().map(|n| format!("#dbg_value(i64 %a, !{n}, !DIExpression({expression}), !9)\n"));
    let folder = folder_with(&(records.collect::<String>() + code));
    let variables =
        numbers.map(|n| format!("!{n} = !DILocalVariable(name: \"v{n}\", scope: !4, file: !0, line: {n}, type: !5)\n"));
    folder.write("in.ll", folder.read("in.ll") + &variables.collect::<String>());
    folder
}

#[test]
fn equal_lists_are_each_counted() {
    // An entry is its kind, two offsets, a length and a register. One more byte ends the list.
    let list = 2 * 5 + 1;
    for count in [1, 20] {
        let report = with_variables(count, "", TWO_CALLS).json("simulate in.ll --check");
        assert_eq!(figures(&report, "location_list_bytes"), [LIST_HEADER + count * list; 2]);
        assert_eq!(report["check"]["checked"], 2 * count);
    }
}

#[test]
fn calls_save_bytes_only_in_lists() {
    let expression = "DW_OP_constu, 123456789012, DW_OP_xor, DW_OP_constu, 1234567, DW_OP_mul, DW_OP_stack_value";
    let single = with_variables(20, expression, "store i64 %a, ptr %p, !dbg !9").json("simulate in.ll");
    assert_eq!(figures(&single, "variables_with_location"), [0, 20]);
    assert_eq!([figures(&single, "location_list_bytes"), figures(&single, "call_savings_bytes")], [[0, 0]; 2]);
    // 40 tails of 13 bytes become calls of 5, and one procedure of 2 + 13.
    let listed = with_variables(20, expression, TWO_CALLS).json("simulate in.ll");
    assert_eq!(figures(&listed, "call_savings_bytes"), [0, 40 * (13 - 5) - 15]);
}

#[test]
#[ignore = "needs llc, llvm-size and llvm-dwarfdump"]
fn the_sizes_are_those_of_the_kept_objects() {
    let folder = with_variables(20, "", TWO_CALLS);
    let dwarf_5 = "!llvm.module.flags = !{!3, !8}\n!8 = !{i32 7, !\"Dwarf Version\", i32 5}";
    folder.write("in.ll", folder.read("in.ll").replace("!llvm.module.flags = !{!3}", dwarf_5));
    folder.write("other.ll", folder.read("in.ll").replace("test.c", "other.c"));
    for (kept, backend) in [("model", ""), ("llc", "--llc llc-22")] {
        let report = folder.json(&format!("simulate in.ll other.ll --keep {kept} {backend}"));
        let objects = format!("{kept}/after*.o");
        for (figure, section) in [("location_list_bytes", ".debug_loc"), ("line_table_bytes", ".debug_line ")] {
            let size =
                folder.sh(&format!("llvm-size -A {objects} | awk '/^{section}/ {{ n += $2 }} END {{ print n }}'"));
            assert_eq!(size.trim().parse(), Ok(figures(&report, figure)[1]));
        }
        let lists = folder
            .sh(&format!("llvm-dwarfdump --verify --quiet {objects}; llvm-dwarfdump --debug-loclists -v {objects}"));
        assert_eq!(lists.matches("DW_LLE_end_of_list").count(), 40);
    }
}

/// `tiny` is inlined into `big`, and its `q` has a list.
fn inlined() -> Folder {
    let folder = Folder::new();
    folder.write(
        "in.c",
        "int g(int);
         static inline int tiny(int q) { return g(q) + g(q); }
         int big(int a, int b) { int s = g(a); return g(s + b) + tiny(b) + a + s; }",
    );
    folder.sh("clang -g -O2 -S -emit-llvm in.c");
    folder
}

#[test]
#[ignore = "needs clang-22"]
fn a_function_is_charged_only_for_its_own_variables() {
    let folder = inlined();
    let [whole, big, tiny] =
        ["", "--function big", "--function tiny"].map(|option| folder.json(&format!("simulate in.ll {option}")));
    let parts = |figure| [&whole, &big, &tiny].map(|report| figures(report, figure)[1]);
    let [all, own, inlined] = parts("assignable_bytes");
    assert_eq!((own + inlined, inlined), (all, parts("covered_bytes")[2]));
    let [all, own, inlined] = parts("location_list_bytes").map(|bytes| bytes.saturating_sub(LIST_HEADER));
    assert_eq!(own + inlined, all);
    assert!(whole["simulation"]["not_narrowed"].is_null());
    let wider = &tiny["simulation"]["not_narrowed"];
    assert_eq!(
        (&wider["line_table_bytes"], &wider["location_list_bytes"]),
        (&json!("enclosing_functions"), &json!(null))
    );
}

#[test]
#[ignore = "needs clang-22 and llc"]
fn what_llc_cannot_narrow_is_labelled() {
    let (folder, command) = (inlined(), "simulate in.ll --function tiny --llc llc-22");
    assert_eq!(folder.json(command)["simulation"]["not_narrowed"]["location_list_bytes"], "whole_files");
    let text = folder.run(&format!("{command} --details")).exits(0).stdout;
    assert!(text.contains("line-table bytes (whole files)"), "{text}");
}

#[test]
#[ignore = "needs clang-22"]
fn a_function_goes_by_the_names_that_other_commands_accept() {
    let folder = Folder::new();
    folder.write(
        "c.cpp",
        "int g(int); namespace { int twice(int q) { return g(q) + g(q); } } int f(int a) { return twice(a); }",
    );
    folder.write("r.rs", "pub struct Cup(u64); impl Clone for Cup { fn clone(&self) -> Self { Cup(self.0 + 1) } }");
    folder.sh("clang -g -O2 -S -emit-llvm c.cpp && rustc --crate-type lib -g -O -C link-dead-code --emit llvm-ir r.rs");
    for (file, name) in [("c.ll", "(anonymous namespace)::twice"), ("r.ll", "Cup::clone")] {
        let report = folder.run_args(["simulate", file, "--function", name, "--format", "json"]).exits(0).json();
        assert!((1..=figures(&report, "covered_bytes")[1]).contains(&figures(&report, "assignable_bytes")[1]));
    }
}

#[test]
fn globs_narrow_the_variables_and_label_the_rest() {
    let folder = with_variables(2, "", TWO_CALLS);
    folder.write("other.ll", with_variables(3, "", TWO_CALLS).read("in.ll").replace("test.c", "other.c"));
    let report = |options| folder.json(&format!("simulate in.ll other.ll {options}"));
    for (options, count) in [("", 5), ("--include other.c", 3), ("--exclude other.c", 2)] {
        assert_eq!(figures(&report(options), "variables_with_location"), [count; 2]);
    }
    let extents = |options| {
        let wider = &report(options)["simulation"]["not_narrowed"];
        json!([wider["covered_bytes"], wider["assignable_bytes"], wider["salvaged"]])
    };
    assert_eq!(extents("--exclude other.c"), json!([null, "whole_files", "whole_files"]));
    assert_eq!(extents("--exclude other.c --function f"), json!([null, "named_functions", "enclosing_functions"]));
    let error = folder.run("simulate in.ll --include other.c").exits(2).stderr;
    assert!(error.contains("in.ll: --include and --exclude leave no function"), "{error}");
}
