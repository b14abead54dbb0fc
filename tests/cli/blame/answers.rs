//! Which fall is blamed, and what is shown of it.

use serde_json::json;

use super::{assert_reproduces, blame, corpus, diff_of};
use crate::support::{Folder, repository, succeed};

#[test]
#[ignore = "needs clang 14"]
fn the_fall_that_loses_the_line_is_blamed_with_or_without_asking_for_it() {
    let folder = corpus();
    let command = "--format json -- clang-14 --target=x86_64-linux-gnu -O2 -g -c scheduled.c";
    let run = |place: &str| folder.run(&format!("blame --function main --variable floor {place} {command}"));
    for place in ["", "--at 10"] {
        let report = run(place).exits(0).json();
        assert_eq!(report["pass"], "Machine Instruction Scheduler");
        assert!(report["lines_lost"].as_array().unwrap().contains(&json!(10)), "{report}");
    }
    run("--at 3").refused(&["no statement at line 3", "nearest"]);
}

#[test]
#[ignore = "needs clang 22"]
fn a_store_that_is_tied_to_the_variable_is_shown() {
    let report = blame(&corpus(), "run", "s", "clang-22 -O2 -g -c deleted-store.c");
    assert_eq!(report["pass"], "dse");
    assert!(diff_of(&report).contains("-  store i64 0, ptr %b, align 8  ; line 10"), "{report}");
}

#[test]
#[ignore = "needs clang 22"]
fn namesakes_on_one_line_are_told_apart() {
    let folder = corpus();
    let run = |choice: &str| {
        folder.run(&format!("blame --function run --variable t {choice} -- clang-22 -O2 -g -c namesakes.c"))
    };
    let (worst, volatile) = (run("--format json").exits(0).json(), run("--format json --nth 2").exits(0).json());
    assert_eq!([&worst["nth"], &worst["namesakes"]], [1, 2]);
    assert!(worst["coverage_percent"].as_f64().unwrap() < 40.0, "{worst}");
    assert_eq!([&volatile["coverage_percent"], &volatile["verdict"]], [&json!(100.0), &json!("no_drop")]);
    assert!(run("--nth 2").stdout.contains("declares 2 variables of this name"));
    run("--nth 3").refused(&["at most 2"]);
}

#[test]
#[ignore = "needs clang 22"]
fn a_record_that_the_pass_kills_is_not_followed() {
    let report = blame(&corpus(), "locate", "slot", "clang-22 -O1 -g -c reassociated.c");
    assert!(diff_of(&report).contains("+    #dbg_value(i32 poison") && report["dies_in"].is_null(), "{report}");
}

#[test]
#[ignore = "needs clang 22 and zstd's sources"]
fn a_record_that_outlives_the_pass_is_followed_to_where_it_dies() {
    let mut fetch = std::process::Command::new(repository().join("corpora/fetch"));
    let sources = succeed(fetch.args(["crate", "zstd-sys", "2.2.1"]));
    let command = format!("clang-22 -O2 -g -c {}/zstd/lib/compress/zstd_ldm.c", sources.trim());
    let report = blame(&Folder::new(), "ZSTD_ldm_generateSequences_internal", "params", &command);
    assert_eq!(report["dies_in"], "livedebugvalues");
    assert!(report["machine_ir"].to_string().contains("DBG_"), "{report}");
}

#[test]
#[ignore = "needs a rustc with LLVM 22"]
fn a_loss_before_llvm_is_put_down_to_the_mir_optimisations() {
    let folder = corpus();
    let report = blame(&folder, "shifted", "add", "rustc -O -g --edition 2024 --crate-type lib before-llvm.rs");
    assert_eq!([&report["lost_in_mir"], &report["verdict"]], [&json!(true), &json!("unskippable")]);
}

#[test]
fn gccs_flags_are_searched_by_halves() {
    let folder = corpus();
    let report = blame(&folder, "step", "saved", "gcc -O2 -g -c constant-argument.c");
    assert!(report["flag"] == "-fno-ipa-cp" && report["compiles"].as_u64().unwrap() < 40, "{report}");
    let at_line = "blame --function step --variable saved --at 10 --format json -- gcc -O2 -g -c constant-argument.c";
    let report = folder.run(at_line).exits(0).json();
    assert_eq!(report["flag"], "-fno-ipa-cp");
    assert_reproduces(&folder, &report);
}
