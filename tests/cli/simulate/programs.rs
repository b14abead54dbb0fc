//! Real programs, with llvm-dwarfdump and llc as oracles.

use serde_json::{Value, json};

use super::figures;
use crate::support::{Folder, sources};

/// Every function of `in.ll` lowers to an object that verifies, and no tracker gives a wrong value.
fn lowers_soundly(folder: &Folder) {
    let report = folder.json("simulate in.ll --check --before exact,tracker=none --after exact --keep kept");
    let defined =
        folder.read("in.ll").lines().filter(|line| line.starts_with("define") && line.contains("!dbg")).count();
    assert_eq!((&report["simulation"]["functions"], &report["check"]["wrong"]), (&json!(defined), &json!(0)));
    assert!(report["check"]["checked"].as_u64().unwrap() > 1000);
    folder.sh("llvm-dwarfdump --verify --quiet kept/before.o kept/after.o");
}

fn c_program(name: &str, files: &str) -> Folder {
    let (folder, sources) = (Folder::new(), sources(name));
    folder.sh(&format!(
        "clang -w -DHAVE_UNISTD_H -g -O2 -S -emit-llvm {}/{files}.c && llvm-link -S *.ll -o in.ll",
        sources.display()
    ));
    folder
}

#[test]
#[ignore = "needs clang-22, llvm-dwarfdump and Lua's sources"]
fn c_lowers_soundly() {
    lowers_soundly(&c_program("lua", "{lstrlib,ltable,ldo}"));
}

#[test]
#[ignore = "needs clang-22 and llvm-dwarfdump"]
fn cpp_lowers_soundly() {
    let folder = Folder::new();
    folder.sh("clang -g -O2 -S -emit-llvm -std=c++20 $corpora/ir/coroutines.cpp -o in.ll");
    lowers_soundly(&folder);
    let narrowed = folder.json("simulate in.ll --function mix --before tracker=none");
    assert_eq!(narrowed["simulation"]["functions"], 1);
}

#[test]
#[ignore = "needs llvm-dwarfdump"]
fn rust_lowers_soundly() {
    let folder = Folder::new();
    folder.sh("rustc --edition 2021 --crate-type lib -g -O --emit llvm-ir $corpora/ir/words.rs -o in.ll");
    lowers_soundly(&folder);
}

/// The copies on the loop's edge reuse the register of `count`, which the allocator still names as its home.
#[test]
fn a_register_that_an_edge_reuses_is_not_taken_for_the_variable() {
    let folder = Folder::new();
    folder.write(
        "in.rs",
        "pub fn differences(a: &str, b: &str) -> Option<usize> {
        let (mut left, mut right, mut count) = (a.chars(), b.chars(), 0);
        loop {
            match (left.next(), right.next()) {
                (Some(x), Some(y)) => count += usize::from(x != y),
                (None, None) => return Some(count),
                _ => return None,
            }
        }
    }",
    );
    folder.sh("rustc --edition 2021 --crate-type lib -g -O --emit llvm-ir in.rs");
    let check = &folder.json("simulate in.ll --check --before exact --after exact,tracker=none")["check"];
    assert_eq!(check["wrong"], 0);
    assert!(check["checked"].as_u64().unwrap() > 50);
}

#[test]
#[ignore = "needs clang-22, llc and zlib's sources"]
fn the_model_follows_llc() {
    let folder = c_program("zlib", "{deflate,trees,gzread,gzwrite,gzlib}");
    let change = |report: &Value| {
        let [before, after] = figures(report, "covered_bytes").map(|bytes| bytes as f64);
        (before / after - 1.0, 100.0 * after / figures(report, "scope_bytes")[1] as f64)
    };
    for before in ["none", "entry-values=off"] {
        let run = |backend| change(&folder.json(&format!("simulate in.ll --before {before} {backend}")));
        let ((model, model_coverage), (llc, llc_coverage)) = (run(""), run("--llc llc-22"));
        assert!((model_coverage - llc_coverage).abs() < 8.0, "{model_coverage} {llc_coverage}");
        assert!((0.5..2.0).contains(&(model / llc)), "{before}: {model} {llc}");
    }
}

#[test]
#[ignore = "needs clang-22 and llc"]
fn llc_is_told_a_tracker_only_by_the_policy_that_names_one() {
    let folder = Folder::new();
    folder.write("in.c", "int g(int); int f(int a, int b) { int s = 0; while (a--) s += g(s + b); return s; }");
    folder.sh("clang --target=aarch64-linux-gnu -g -O2 -S -emit-llvm in.c");
    let locations = |object: &str| folder.sh(&format!("llvm-dwarfdump --debug-loclists - < {object}"));
    let from_llc = |flag: &str| {
        folder.sh(&format!("llc -O2 -filetype=obj {flag} in.ll"));
        locations("in.o")
    };
    let (default, instr_ref) = (from_llc(""), from_llc("-experimental-debug-variable-locations=true"));
    assert_ne!(default, instr_ref);
    // A policy means the same whatever the other side says.
    for (policies, expected) in [
        ("--before llvm-22 --after llvm-22", [&default; 2]),
        ("--before llvm-22 --after tracker=varloc", [&default; 2]),
        ("--before llvm-22 --after tracker=instr-ref", [&default, &instr_ref]),
        ("--before tracker=instr-ref --after llvm-22", [&instr_ref, &default]),
    ] {
        folder.json(&format!("simulate in.ll {policies} --llc llc-22 --keep kept"));
        assert_eq!([&locations("kept/before.o"), &locations("kept/after.o")], expected, "{policies}");
    }
}

#[test]
#[ignore = "needs clang-22"]
fn a_long_double_parameter_gets_no_wrong_value() {
    let folder = Folder::new();
    folder.write("in.c", "void g(void); long double f(long double a, long double b) { g(); return b; }");
    folder.sh("clang -g -O2 -S -emit-llvm in.c");
    let check = &folder.json("simulate in.ll --check --before exact,tracker=none --after exact")["check"];
    assert_eq!((&check["checked"], &check["wrong"]), (&json!(4), &json!(0)));
}

#[test]
#[ignore = "needs llc"]
fn only_llc_is_asked_about_varloc() {
    let folder = Folder::new();
    folder.sh("cp $corpora/ir/spill.ll in.ll");
    assert_eq!(folder.json("simulate in.ll --before tracker=varloc")["backend"], "llc");
    for options in ["--backend model", "--trace f", "--check", "--after direct=on"] {
        folder.run(&format!("simulate in.ll --before tracker=varloc {options}")).refused(&["only llc has"]);
    }
}
