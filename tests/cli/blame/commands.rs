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
#[ignore = "needs a rustc with LLVM 22"]
fn cargos_build_dir_is_left_alone() {
    let folder = Folder::new();
    folder.write("Cargo.toml", "[package]\nname = 'lossy'\nversion = '1.0.0'\nedition = '2024'\n[workspace]\n");
    folder.write(".cargo/config.toml", "[build]\nbuild-dir = 'mine'\n");
    folder.sh("mkdir src; cp $corpora/blame/dead-load.rs src/lib.rs");
    let report = blame(&folder, "report", "loaded", "cargo build --release --target-dir out");
    assert_eq!(report["pass"], "ipsccp");
    assert!(!folder.path("mine").exists());
}

#[test]
#[ignore = "needs clang 22"]
fn precompiled_headers_assembly_and_hash_signs_are_ordinary() {
    let folder = corpus();
    folder.write("all.h", "extern int unused;");
    folder.write("table.S", ".data\n");
    folder.sh("clang -O1 -g -x c-header all.h -o all.pch");
    let command = "clang-22 -O1 -I #none -DCOLOUR=#fff -g -c reassociated.c";
    let database = serde_json::json!([{"directory": ".", "file": "reassociated.c", "command": command}]);
    folder.write("compile_commands.json", database.to_string());
    for command in [
        "-- clang-22 -O1 -g -include-pch all.pch -c reassociated.c",
        "-- clang-22 -O1 -g -include all.h -shared reassociated.c table.S -o a.so",
        "--compile-commands .",
    ] {
        let report = folder.run(&format!("blame --top 2 --format json {command}")).exits(0).json();
        // `reassociate` takes both from the same lines.
        assert_eq!([&report["rows"][0]["variable"], &report["rows"][1]["variable"]], ["row", "slot"], "{command}");
    }
}

#[test]
fn gcc_finds_the_profile_that_the_users_command_does() {
    let folder = Folder::new();
    folder.write(
        "a.c",
        "volatile int sink;
         int main(int count, char **words) {
           for (int i = 0; i < 1000 * count; i++) { int twice = 2 * i; if (i > 5000) sink = twice; else sink += i; }
         }",
    );
    folder.sh("mkdir out; gcc -O2 -fprofile-generate -c a.c -o out/x.o; gcc -fprofile-generate out/x.o; ./a.out");
    let command = "gcc -O2 -g -fprofile-use -c a.c -o out/x.o";
    let warnings = || folder.run(&format!("blame --function main --variable twice -- {command}")).exits(0).stderr;
    folder.sh(command);
    assert_eq!(warnings(), "");
    // The object that was built without the profile is another one.
    folder.sh(&command.replace("-fprofile-use", ""));
    assert!(warnings().contains("out/x.o has other code"));
}

/// A library that puts a process's clocks forward by 16 seconds once the file `later` exists.
#[cfg(target_os = "linux")]
const FAST_FORWARD: &str = "#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *time) {
  int result = syscall(SYS_clock_gettime, clock, time);
  if (result == 0 && access(\"later\", F_OK) == 0) time->tv_sec += 16;
  return result;
}";

#[test]
#[cfg(target_os = "linux")]
fn a_long_run_prints_progress_without_a_terminal() {
    let folder = corpus();
    folder.write("clock.c", FAST_FORWARD);
    folder.sh("cc -shared -fPIC clock.c -o clock.so");
    // This compiler lets the time pass, and runs until the line has been printed.
    let compiler = "[ $1 = --version ] && exec echo clang version 22
        touch later
        for try in $(seq 200); do grep -q compiles: errors && break; sleep 0.05; done
        exit 1";
    write_script(&folder, "slow", compiler);
    let dbgstats = env!("CARGO_BIN_EXE_dbgstats");
    folder.sh(&format!(
        "DBGSTATS_WRITABLE=$PWD LD_PRELOAD=$PWD/clock.so {dbgstats} -j2 blame --function f --variable v -- ./slow inlined.c 2> errors || [ $? = 2 ]"
    ));
    let errors = folder.read("errors");
    assert!(errors.contains("Compiling inlined.c (compiles: 0, "), "{errors}");
}
