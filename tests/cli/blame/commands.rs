//! The kinds of command that people have.

use super::{assert_reproduces, blame, corpus, write_script};
use crate::support::Folder;

#[test]
#[ignore = "needs clang 22"]
fn launchers_and_options_that_cancel_out_change_nothing() {
    let folder = corpus();
    folder.write("flags", r#"'-DUNUSED=\'x\'' -O1 "-Dcolumn=third""#);
    let command =
        "env LC_ALL=C nice -n 1 clang-22 @flags -flto -fno-lto -Wp,-MD,deps,-Dlocate=find -g -c reassociated.c";
    let run = folder.run(&format!("blame --function find --variable slot --format json -- {command}")).exits(0);
    assert_eq!(run.json()["pass"], "reassociate");
    assert!(run.json()["ir_diff"].to_string().contains("%third"));
    assert!(!run.stderr.contains("LTO") && !folder.path("deps").exists());
}

#[test]
#[ignore = "needs clang 22 and LLVM 22"]
fn opt_and_llc_are_bisected_like_the_clang_that_they_stand_for() {
    let folder = corpus();
    folder.sh("clang -O1 -g -S -emit-llvm -Xclang -disable-llvm-passes reassociated.c
         clang --target=x86_64-linux-gnu -O2 -g -c -emit-llvm counter.c");
    let report = blame(&folder, "locate", "slot", "opt-22 -passes=default<O1> reassociated.ll -S -o out.ll");
    assert_eq!(report["pass"], "reassociate");
    assert_reproduces(&folder, &report);
    let report = blame(&folder, "strided", "at", "llc-22 -O2 counter.bc -o out.s");
    assert_eq!(report["pass"], "Loop Strength Reduction");
    assert_reproduces(&folder, &report);
    assert!(!folder.path("out.ll").exists() && !folder.path("out.s").exists());
    // Nothing is left for opt to do, so the loss is llc's.
    assert_eq!(blame(&folder, "strided", "at", "opt-22 -passes=dce counter.bc")["pass"], "llc");
}

#[test]
#[ignore = "needs gcc"]
fn a_gcc_that_is_not_installed_finds_its_parts() {
    let folder = corpus();
    let parts = folder.sh("mkdir bin; cp $(realpath $(command -v gcc)) bin/xgcc; dirname $(gcc -print-prog-name=cc1)");
    let command = format!("bin/xgcc -B{} -O2 -g -c constant-argument.c", parts.trim());
    assert_eq!(blame(&folder, "step", "saved", &command)["flag"], "-fno-ipa-cp");
}

#[test]
#[ignore = "needs a rustc with LLVM 22"]
fn cargo_supplies_the_environment_and_the_build_scripts_output() {
    let folder = Folder::new();
    folder.write("Cargo.toml", "[workspace]\nmembers = ['lossy']\nresolver = '3'\n");
    folder.write("lossy/Cargo.toml", "[package]\nname = 'lossy'\nversion = '1.0.0'\nedition = '2024'\n");
    let build = r#"std::fs::copy("report.rs", std::env::var("OUT_DIR").unwrap() + "/made.rs").unwrap();"#;
    folder.write("lossy/build.rs", format!("fn main() {{ {build} }}"));
    let library = r#"pub const NAME: &str = env!("CARGO_PKG_NAME"); include!(concat!(env!("OUT_DIR"), "/made.rs"));"#;
    folder.write("lossy/src/lib.rs", library);
    folder.sh("cp $corpora/blame/dead-load.rs lossy/report.rs");
    // The second run finds the crate already built.
    for command in ["cargo build --release -p lossy", "cargo rustc --release -p lossy -- -g"] {
        let report = blame(&folder, "report", "loaded", &command.replace("-p", "--target-dir out -p"));
        assert_eq!([&report["pass"], &report["function"]], ["ipsccp", "lossy::report"]);
        assert_reproduces(&folder, &report);
    }
    let elsewhere = "blame --function absent --variable v -- cargo build --release --target-dir out -p lossy";
    folder.run(elsewhere).refused(&["package lossy", "-p NAME"]);
}

#[test]
fn a_long_run_prints_progress_without_a_terminal() {
    let folder = corpus();
    write_script(&folder, "slow", "[ $1 = --version ] && exec echo clang version 22\nsleep 16; exit 1");
    let run = folder.run("-j2 blame --function f --variable v -- ./slow inlined.c");
    run.refused(&["Compiling inlined.c (compiles: 0, "]);
}
