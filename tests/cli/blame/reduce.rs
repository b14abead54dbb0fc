//! Reproducers. Their own scripts are the judge, run away from everything else.

use serde_json::Value;

use super::{corpus, write_script};
use crate::support::Folder;
use crate::support::builds::copy_lua;

const DELETED_STORE: &str = "--function run --variable s";
const CLANG: &str = "clang-22 --target=x86_64-linux-gnu -O2 -g -c";

fn reduce(folder: &Folder, options: &str, command: &str) -> Value {
    folder.run(&format!("blame {options} --reduce out --format json -- {command}")).exits(0).json()["reproducer"].take()
}

/// What show.sh prints of the variable before the pass and after it, in a folder that holds only it and the IR.
fn shown(folder: &Folder, reproducer: &Value) -> [String; 2] {
    let (ir, empty) = (folder.path(reproducer["file"].as_str().unwrap()), Folder::new());
    let printed = empty.sh(&format!("cp {} {} .; ./show.sh", ir.display(), ir.with_file_name("show.sh").display()));
    let (before, after) = printed.split_once("== after").unwrap();
    [before.to_owned(), after.to_owned()]
}

fn passes_its_test(folder: &Folder, ir: &str) -> bool {
    let program = env!("CARGO_BIN_EXE_dbgstats");
    folder.sh(&format!("DBGSTATS={program} out/test.sh {ir} && echo yes || true")) == "yes\n"
}

#[test]
#[ignore = "needs clang 22 and LLVM 22"]
fn the_deleted_store_stays_the_cause_in_its_reproducer() {
    let folder = corpus();
    let reproducer = reduce(&folder, DELETED_STORE, &format!("{CLANG} deleted-store.c"));
    assert!(reproducer["status"] == "reduced" && reproducer["lines"].as_u64().unwrap() < 60, "{reproducer}");
    let [before, after] = shown(&folder, &reproducer);
    assert!(before.contains("DW_OP_fbreg") && after.contains("DW_TAG_variable") && !after.contains("DW_OP_fbreg"));
    let report = folder.read("out/report.md");
    for part in ["`dse` loses", "opt -S -passes=dse reduced.ll", "LLVM version 22", "clang version 22", "-  store "] {
        assert!(report.contains(part), "{part} is not in {report}");
    }
    // Once the pass has run, it has nothing left to lose.
    folder.sh("opt -S -passes=dse out/reduced.ll -o after.ll");
    assert!(passes_its_test(&folder, "out/reduced.ll") && !passes_its_test(&folder, "after.ll"));
}

#[test]
#[ignore = "needs clang 22, LLVM 22 and Lua's sources"]
fn a_loss_in_lua_is_brought_under_sixty_lines() {
    let folder = Folder::new();
    copy_lua(&folder);
    // llvm-reduce repeats its passes up to five times. One round has to be enough here, which takes a quarter as long.
    // The deleted store's test runs them all.
    folder.sh("mkdir bin; for tool in opt llc llvm-extract llvm-dwarfdump; do ln -s $(command -v $tool) bin; done");
    write_script(&folder, "bin/llvm-reduce", "exec llvm-reduce-22 --max-pass-iterations=1 \"$@\"");
    write_script(&folder, "bin/cc", "exec clang-22 \"$@\"");
    let reproducer =
        reduce(&folder, "--function db_getinfo --variable arg --timeout 3000", "bin/cc -O2 -g -c ldblib.c");
    assert_eq!(reproducer["status"], "reduced");
    assert!(reproducer["lines"].as_u64().unwrap() < 60, "{reproducer}");
    let [before, after] = shown(&folder, &reproducer);
    assert!(before.contains("DW_AT_location") && after.contains("(\"arg\")"));
    assert!(passes_its_test(&folder, "out/reduced.ll") && folder.read("out/show.sh").contains("-passes=early-cse"));
}

#[test]
#[ignore = "needs clang 14 and 22, LLVM 14 and 22, and a rustc with LLVM 22"]
fn every_kind_of_pass_has_a_reproducer_even_when_the_time_is_up() {
    for (variable, command) in [
        ("--function step --variable saved", "clang-14 -O2 -g -c constant-argument.c"),
        ("--function strided --variable at", &format!("{CLANG} counter.c")),
        ("--function main --variable floor", "clang-14 --target=x86_64-linux-gnu -O2 -g -c scheduled.c"),
        ("--function report --variable loaded", "rustc -O -g --edition 2024 --crate-type lib dead-load.rs"),
    ] {
        let folder = corpus();
        let reproducer = reduce(&folder, &format!("{variable} --timeout 0"), command);
        assert_eq!(reproducer["status"], "timed_out", "{command}: {reproducer}");
        let [before, after] = shown(&folder, &reproducer);
        assert!(before.contains("DW_AT_location") && passes_its_test(&folder, "out/reduced.ll"), "{before}{after}");
    }
}

#[test]
#[ignore = "needs clang 22 and LLVM 22"]
fn without_llvm_reduce_the_function_and_the_test_are_left() {
    let folder = corpus();
    folder.write("two.c", folder.read("deleted-store.c") + "void other(void) { use(1); }");
    folder
        .sh("mkdir bin; for tool in opt llc llvm-extract llvm-dwarfdump bash; do ln -s $(command -v $tool) bin; done");
    write_script(&folder, "bin/cc", "exec /usr/bin/clang-22 \"$@\"");
    let path = folder.path("bin");
    let run =
        folder.run(&format!("blame {DELETED_STORE} --reduce out -- env PATH={} cc -O2 -g -c two.c", path.display()));
    assert!(run.exits(0).stdout.contains("there is no llvm-reduce"));
    let ir = folder.read("out/extracted.ll");
    assert!(ir.contains("@run(") && !ir.contains("@other(") && passes_its_test(&folder, "out/extracted.ll"));
}

#[test]
#[ignore = "needs gcc, clang 22 and LLVM 22"]
fn what_cannot_be_reduced_is_said() {
    let folder = corpus();
    let run = |place: &str, command: &str| folder.run(&format!("blame {DELETED_STORE} --reduce {place} -- {command}"));
    run("out", "gcc -O2 -g -c deleted-store.c").refused(&["LLVM IR"]);
    run("inlined.c/out", "clang-22 -O2 -g -c deleted-store.c").refused(&["inlined.c", "not a folder"]);
    folder.sh("clang -O2 -g -S -emit-llvm deleted-store.c -o reduced.ll");
    run(".", "llc-22 reduced.ll").refused(&["reduced.ll", "also an input"]);
    let reproducer = reduce(&folder, "--function consume --variable sum", "clang-22 -O2 -g -c dead-values.c");
    assert!(reproducer["status"] == "none" && !folder.path("out").exists());
}

#[test]
#[ignore = "needs clang 22 and LLVM 22"]
fn each_of_the_worst_gets_a_folder() {
    let folder = corpus();
    folder.run(&format!("blame --top 2 --reduce out --timeout 0 -- {CLANG} deleted-store.c")).exits(0);
    assert_eq!(folder.sh("ls out/?-s"), "reduced.ll\nreport.md\nshow.sh\ntest.sh\n");
}
