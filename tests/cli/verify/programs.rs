//! Real programs.

use super::*;
use crate::support::builds::lua;
use crate::support::{repository, sources};

fn verify_lua(reference: &str, build: &str) -> (&'static Folder, Value) {
    let [reference, build] = [reference, build].map(|compiler| lua(&format!("{compiler} -g")));
    let script = std::fs::read_to_string(repository().join("corpora/verify/short.lua")).unwrap();
    let reference = reference.path("lua").display().to_string();
    (build, build.run_args(["verify", &reference, "lua", "--timeout=1800", "--format", "json", "--", &script]).json())
}

#[test]
#[ignore = "needs clang-22, gdb and Lua's sources"]
fn gdb_confirms_every_finding_in_lua() {
    let (folder, report) = verify_lua("clang-22 -O0", "clang-22 -O2");
    for (variable, function) in [("oldsize", "addk"), ("i", "luaH_resize"), ("i", "luaK_int")] {
        let is_it =
            |row: &Value| row["variable"] == variable && row["function"] == function && row["verdict"] == "wrong";
        assert!(rows(&report).iter().any(is_it), "{variable} in {function}");
    }
    // The audit knows by the code alone that a call may overwrite these registers.
    assert!(rows(&report).iter().any(|row| row["frame"] == "outer" && row["cause"] == "clobbered_by_call"));
    confirm_in_gdb(folder, &report);
    let (folder, report) = verify_lua("gcc -O0", "gcc -O2");
    assert!(count(&report, "right") > 100 * count(&report, "wrong"));
    confirm_in_gdb(folder, &report);
}

#[test]
#[ignore = "needs clang-22, and the sources of Lua and zlib"]
fn unoptimised_builds_of_two_compilers_agree() {
    let folder = Folder::new();
    let zlib = sources("zlib").display().to_string();
    for (c, cpp) in [("gcc", "g++"), ("clang-22", "clang++")] {
        folder
            .sh(&format!("{c} -g -w -I{zlib} $(ls {zlib}/*.c | grep -v /gz) $corpora/verify/zlib-main.c -o zlib-{c}"));
        folder.sh(&format!("{cpp} -g -w -std=c++17 $corpora/programs/templates.cpp -o templates-{c}"));
    }
    for (one, other) in [("gcc", "clang-22"), ("clang-22", "gcc")] {
        let small = ["zlib", "templates"].map(|name| report(&folder, &format!("{name}-{one} {name}-{other}")));
        for report in small.into_iter().chain([verify_lua(&format!("{one} -O0"), &format!("{other} -O0")).1]) {
            assert!(count(&report, "wrong") == 0 && count(&report, "right") > 1000, "{report:#}");
            assert_eq!(report["misleading_stops"], serde_json::json!([]));
            assert!(report["judged"] == true && count(&report, "right") > 2 * count(&report, "not_judged"));
        }
    }
}

/// `fvswap` in blocksort.c is a macro that declares and assigns its locals.
#[test]
#[ignore = "needs clang-22 and bzip2's sources"]
fn the_locals_of_a_macro_are_not_wrong_between_two_compilers() {
    let folder = Folder::new();
    folder.sh("$corpora/../scripts/verify-builds bzip2_gcc_-O0 bzip2_clang-22_-O0; seq 300 > input");
    let report = report(&folder, "bzip2_clang-22_-O0 bzip2_gcc_-O0 --function fallbackQSort3 --stdin input -- -1");
    assert!(count(&report, "wrong") == 0 && count(&report, "right") > 100, "{report:#}");
}

#[test]
#[ignore = "needs bzip2's sources"]
fn turning_off_variable_tracking_comes_out_far_worse() {
    let folder = Folder::new();
    folder.sh(&format!(
        "cp {}/*.[ch] . && rm bzip2recover.c dlltest.c mk251.c spewG.c unzcrash.c",
        sources("bzip2").display()
    ));
    folder.sh("for flags in -O0 -O2 '-O2 -fno-var-tracking'; do gcc -g -w $flags *.c -o \"bzip2${flags// /}\"; done");
    let [tracked, untracked] = ["bzip2-O2", "bzip2-O2-fno-var-tracking"].map(|build| {
        let arguments =
            ["verify", "bzip2-O0", build, "--timeout=1800", "--format", "json", "--stdin"].map(String::from);
        let input = repository().join("corpora/verify/short.lua").display().to_string();
        let report = folder.run_args(arguments.into_iter().chain([input, "--".into(), "-1".into()])).json();
        count(&report, "wrong") as f64 / count(&report, "values") as f64
    });
    assert!(untracked > 0.1 && untracked > 5.0 * tracked, "{tracked} {untracked}");
}

#[test]
#[ignore = "needs clang-22 and gdb"]
fn gdb_confirms_every_finding_in_cpp_and_rust() {
    let folder = Folder::new();
    folder.sh("for level in 0 2; do
        clang++ -g -w -O$level -std=c++17 $corpora/programs/templates.cpp -o cpp-$level
        rustc --edition 2021 -g -Copt-level=$level $corpora/programs/words.rs -o rust-$level
    done");
    for program in ["cpp", "rust"] {
        let report = report(&folder, &format!("{program}-0 {program}-2 -- 3 one three one seventeen"));
        assert!(count(&report, "right") > 500 && count(&report, "right") > 10 * count(&report, "wrong"), "{report:#}");
        confirm_in_gdb(&folder, &report);
    }
}
