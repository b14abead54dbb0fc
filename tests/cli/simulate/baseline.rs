//! The method adds no change of its own. opt and llc, run directly, are the oracle.

use serde_json::{Value, json};

use super::figures;
use crate::support::{Folder, sources};

const RAW: &str = "-w -DHAVE_UNISTD_H -O2 -g -S -emit-llvm -Xclang -disable-llvm-passes";

/// Runs llc with every record killed that is not in opt's own result. The records stay where the method put them.
const LLC_WITHOUT_SAVED_VALUES: &str = r#"#!/bin/bash
input=${*: -3:1}
awk 'NR == FNR { own[$0]; next } /#dbg_value/ && !($0 in own) { gsub(/%[-.A-Za-z0-9_]+/, "poison") } 1' \
  "$(dirname "$0")/own.ll" "$input" > "$input.ll" || exit
exec llc-22 "${@:1:$#-3}" "$input.ll" "${@: -2}"
"#;

/// Checks on `raw.ll` that the first side is LLVM's own, that equal policies give no row, and that adding rules loses
/// no byte. Returns the number of variables that gain from the rules.
fn assert_method_is_neutral(folder: &Folder) -> usize {
    folder.sh("opt -S -passes='default<O2>' raw.ll -o own.ll && llc -O2 -filetype=obj own.ll -o own.o");
    let debug_info = |object: &str| folder.sh(&format!("llvm-dwarfdump --debug-info - < {object}"));
    let simulate =
        |options: &str| folder.run(&format!("simulate raw.ll --opt opt-22 --keep kept --format json {options}")).json();
    assert_eq!(simulate("--before llvm-22 --after llvm-22 --check")["rows"], json!([]));
    for side in ["kept/before.o", "kept/after.o"] {
        assert!(debug_info(side) == debug_info("own.o"), "{side} is not what opt and llc give");
    }
    assert_eq!(simulate("--before -add,+select --after -add,+select")["rows"], json!([]));

    let more_rules = "--after +udiv,+urem,+select,+freeze,+load";
    let report = simulate(more_rules);
    assert!(debug_info("kept/before.o") == debug_info("own.o"));
    assert!(report["rows"].as_array().unwrap().iter().all(|row| row["lines_lost"] == 0), "{}", report["rows"]);
    // llc may put a saved record earlier than the kill that it replaces, as it would with a real rule. That depends on
    // the record's operands. So without them, any change is the method's own.
    folder.write("llc-without-saved-values", LLC_WITHOUT_SAVED_VALUES);
    folder.sh("chmod +x llc-without-saved-values");
    assert_eq!(simulate(&format!("{more_rules} --llc ./llc-without-saved-values"))["rows"], json!([]));
    // The model moves no record, so any byte that is lost there is lost to the method.
    let report = simulate(&format!("{more_rules} --backend model"));
    let rows = report["rows"].as_array().unwrap();
    let bytes = |row: &Value, side: &str| row[format!("{side}_covered_bytes")].as_u64().unwrap_or(0);
    for row in rows {
        assert!(bytes(row, "new") >= bytes(row, "old") && row["lines_lost"] == 0, "{row}");
    }
    rows.iter().filter(|row| bytes(row, "new") > bytes(row, "old")).count()
}

fn linked(program: &str, files: &str) -> Folder {
    let folder = Folder::new();
    folder.sh(&format!("clang {RAW} {}/{files}.c && llvm-link -S *.ll -o raw.ll", sources(program).display()));
    folder
}

#[test]
#[ignore = "needs clang-22, opt and llc"]
fn twins_do_not_disturb_the_records_of_an_inlined_loop() {
    let folder = Folder::new();
    folder.write(
        "a.c",
        "void use(long);
         static inline int follow(const int *links, int at, int limit) {
           int hop = at + 3;
           while (hop <= limit) {
             if (links[hop] < links[at]) hop++;
             use(links[hop]);
             at = hop;
             hop = at + 3;
           }
           return at;
         }
         int chase(const int *links, int limit) {
           int end = 0;
           for (int start = limit / 2; start >= 1; start--)
             end += follow(links, start, limit);
           return end + follow(links, 1, limit);
         }",
    );
    folder.sh(&format!("clang {RAW} a.c -o raw.ll"));
    assert_method_is_neutral(&folder);
}

/// llc has no register for a comparison that only feeds a branch, so a record over it gives no value. llc also puts
/// that record just after its other operand, which ends the variable's old value earlier than a kill does.
#[test]
#[ignore = "needs clang-22, opt and llc"]
fn a_new_rule_loses_in_llc_just_what_one_of_llvms_own_does() {
    let folder = Folder::new();
    folder.write(
        "a.c",
        "long next(void);
         void use(long);
         void run(long a) {
           long x = a;
           use(x);
           long n = next();
           long is_two = n == 2;
           x = UNUSED_VALUE;
           if (is_two) use(n);
           use(a);
         }",
    );
    let location_of_x = |object: &str| {
        let dump = folder.sh(&format!("llvm-dwarfdump --name x {object}"));
        Vec::from_iter(dump.lines().filter(|line| line.contains("[0x")).map(String::from))
    };
    let by_opt_and_llc = |value: &str| {
        folder.sh(&format!("clang {RAW} '-DUNUSED_VALUE={value}' a.c -o raw.ll"));
        folder.sh("opt -passes='default<O2>' raw.ll | llc -O2 -filetype=obj -o own.o");
        location_of_x("own.o")
    };
    let salvaged = by_opt_and_llc("is_two ^ n");
    let killed = by_opt_and_llc("is_two ? n : a");
    assert_ne!(salvaged, killed);

    let report = folder.json("simulate raw.ll --opt opt-22 --after +select --keep kept");
    assert_eq!([location_of_x("kept/before.o"), location_of_x("kept/after.o")], [killed, salvaged]);
    // `cmp $2, %rax` takes four bytes.
    let [before, after] = figures(&report, "covered_bytes");
    assert_eq!(before - after, 4);
}

#[test]
#[ignore = "needs clang-22, opt, llc and Lua's sources"]
fn the_method_is_neutral_on_lua() {
    assert!(assert_method_is_neutral(&linked("lua", "lstrlib")) > 0);
}

#[test]
#[ignore = "needs clang-22, opt, llc and zlib's sources"]
fn the_method_is_neutral_on_zlib() {
    assert!(assert_method_is_neutral(&linked("zlib", "trees")) > 0);
}
