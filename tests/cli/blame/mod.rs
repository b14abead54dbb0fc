//! `dbgstats blame`, on programs whose losses are known from what the passes do.

mod answers;
mod commands;
mod decoys;
mod reduce;
mod top;
mod wrong_values;

use serde_json::{Value, json};

use crate::support::Folder;
use crate::support::builds::copy_lua;

const SAVED: &str = "blame --function step --variable saved";

fn corpus() -> Folder {
    let folder = Folder::new();
    folder.sh("cp $corpora/blame/* .");
    folder
}

fn blame(folder: &Folder, function: &str, variable: &str, command: &str) -> Value {
    folder.run(&format!("blame --function {function} --variable {variable} --format json -- {command}")).exits(0).json()
}

fn diff_of(report: &Value) -> String {
    report["ir_diff"].as_array().unwrap().iter().map(|line| format!("{}\n", line.as_str().unwrap())).collect()
}

/// Runs the two commands of a report, and checks that their objects have the coverage that it claims.
fn assert_reproduces(folder: &Folder, report: &Value) {
    for side in ["before", "after"] {
        folder.sh(report["commands"][side].as_str().unwrap());
        let measured =
            folder.json(&format!("{side}.o --by variable --function {}", report["function"].as_str().unwrap()));
        let row = measured["rows"].as_array().unwrap().iter().find(|row| row["variable"] == report["variable"]);
        assert_eq!(row.unwrap()["coverage_percent"], report[format!("{side}_percent")]);
    }
}

fn write_script(folder: &Folder, name: &str, body: &str) {
    // Written by a child, so that no thread of ours has it open for writing when it is run.
    folder.sh(&format!("cat > {name} <<'END'\n#!/bin/bash\n{body}\nEND\nchmod +x {name}"));
}

#[test]
#[ignore = "needs clang 14, 19 and 22"]
fn clang_blames_the_pass_that_removes_the_last_use() {
    let folder = corpus();
    for (compiler, pass) in [("clang-22", "ipsccp"), ("clang-19", "IPSCCPPass"), ("clang-14", "IPSCCPPass")] {
        let report = blame(&folder, "step", "saved", &format!("{compiler} -O2 -g -c constant-argument.c"));
        assert_eq!([&report["pass"], &report["verdict"]], [pass, "one_drop"]);
        assert_eq!(report["after_percent"], 0.0);
        // The four calls between the variable's definition and its use.
        let lines = report["lines_lost"].as_array().unwrap();
        assert!((8..=11).all(|line| lines.contains(&json!(line))), "{lines:?}");
        assert!(diff_of(&report).contains("-  call void @use(i32 noundef %call)  ; line 13"), "{report}");
        assert_reproduces(&folder, &report);
    }
    let markdown = folder.run(&format!("{SAVED} --format md -- clang-22 -O2 -g constant-argument.c")).exits(0).stdout;
    assert!(markdown.starts_with("### `ipsccp` loses `saved` in `step`"), "{markdown}");
    assert!(markdown.contains("without a use") && markdown.contains("```\nclang-22 -O2 -g constant-argument.c"));
}

#[test]
#[ignore = "needs clang 22"]
fn the_code_generators_ir_passes_show_their_change_too() {
    let report = blame(&corpus(), "strided", "at", "clang-22 --target=x86_64-linux-gnu -O2 -g -c counter.c");
    assert_eq!(report["pass"], "Loop Strength Reduction");
    assert!(diff_of(&report).contains("+    #dbg_value(!DIArgList(ptr %lsr.iv"), "{report}");
}

#[test]
#[ignore = "needs clang 22"]
fn a_fall_that_salvage_undoes_is_not_blamed() {
    let report = blame(&corpus(), "consume", "sum", "clang-22 -O2 -g -c dead-values.c");
    assert_eq!([&report["pass"], &report["verdict"]], [&Value::Null, &json!("no_drop")]);
    assert!(report["rows"][0]["undone_by"].is_u64());
}

#[test]
#[ignore = "needs clang 22"]
fn a_fall_that_is_only_partly_undone_is_blamed() {
    let folder = corpus();
    let report = blame(&folder, "f", "sum", "clang-22 --target=x86_64-linux-gnu -O2 -g -c partly-back.c");
    assert_eq!([&report["pass"], &report["verdict"]], ["sroa", "one_drop"]);
    assert!((50.0..80.0).contains(&report["coverage_percent"].as_f64().unwrap()), "{report}");
    assert_reproduces(&folder, &report);
}

#[test]
#[ignore = "needs clang 19 and 22"]
fn an_unused_parameter_is_judged_with_the_whole_code_generator() {
    let folder = corpus();
    folder.sh("mkdir src; mv unused-parameter.c src");
    let options = "--target=x86_64-linux-gnu -O2 -g -Werror -c src/unused-parameter.c";
    for (compiler, pass) in [("clang-22", "deadargelim"), ("clang-19", "DeadArgumentEliminationPass")] {
        let report = blame(&folder, "dropped", "unused", &format!("{compiler} {options}"));
        assert_eq!([&report["pass"], &report["verdict"]], [pass, "one_drop"]);
        assert_eq!([&report["before_percent"], &report["after_percent"]], [100.0, 0.0]);
        assert_eq!([&report["file"], &report["path"]], ["unused-parameter.c", "src/unused-parameter.c"]);
        assert_eq!(report["confirmed"], true);
        // A plain limit would mean that the input shows no false fall.
        let after = report["commands"]["after"].as_str().unwrap();
        assert!(after.contains(if compiler == "clang-22" { "-opt-bisect=1-" } else { "-x ir after.ll" }), "{after}");
        assert_reproduces(&folder, &report);
        let report = blame(&folder, "kept", "unused", &format!("{compiler} {options}"));
        assert_eq!([&report["verdict"], &report["rows"]], [&json!("no_drop"), &json!([])]);
    }
    // The compiler's own word that this pass is the one.
    folder.sh(&format!("clang-22 {options} -mllvm -opt-disable=deadargelim -o without.o"));
    let rows = &folder.json("without.o --by variable --function dropped")["rows"];
    assert_eq!(
        rows.as_array().unwrap().iter().find(|it| it["variable"] == "unused").unwrap()["coverage_percent"],
        100.0
    );
}

#[test]
#[ignore = "needs clang 22"]
fn a_fall_that_cannot_be_checked_is_said_to_be_unconfirmed() {
    let folder = corpus();
    write_script(&folder, "limited", "case \"$*\" in *-opt-bisect=* | *'-x ir'*) exit 1 ;; esac\nexec clang-22 \"$@\"");
    let command = "./limited --target=x86_64-linux-gnu -O2 -g -c unused-parameter.c";
    assert_eq!(blame(&folder, "dropped", "unused", command)["confirmed"], false);
    let run = folder.run(&format!("blame --function dropped --variable unused -- {command}")).exits(0);
    assert!(run.stdout.contains("Unconfirmed"), "{}", run.stdout);
}

#[test]
#[ignore = "needs clang 22"]
fn commands_with_operands_after_dashes_or_options_that_need_lto_work() {
    let folder = corpus();
    for options in ["-c --", "-flto -fvisibility=hidden -fsanitize=cfi -fvirtual-function-elimination -c"] {
        let report = blame(&folder, "step", "saved", &format!("clang-22 -O2 -g {options} constant-argument.c"));
        assert_eq!(report["pass"], "ipsccp");
        assert_reproduces(&folder, &report);
    }
}

#[test]
#[ignore = "needs clang 22"]
fn a_variable_without_a_line_goes_by_that_of_its_function() {
    let folder = corpus();
    let run = |choice: &str| {
        folder.run(&format!("blame --variable this {choice} --format json -- clang-22 -O2 -g -c overloads.cpp"))
    };
    run("--function S::f").refused(&["overloads.cpp:4 in S::f (_ZN1S1fEi)", "overloads.cpp:5", "--line"]);
    run("--function S::f --line 2").refused(&["not declared at that line", "overloads.cpp:4"]);
    assert_eq!(run("--function S::f --line 5").exits(0).json()["line"], 5);
    assert_eq!(run("--function _ZN1S1fEi").exits(0).json()["line"], 4);
}

#[test]
#[ignore = "needs clang 22"]
fn a_survey_of_unreadable_dumps_says_so_in_csv() {
    let folder = corpus();
    folder.write("two.c", folder.read("dead-values.c") + "int other(int a) { return a; }");
    write_script(&folder, "garbling", "clang-22 \"$@\" 2>&1 | sed 's/^define.*@other.*/&\\n  % = = ?/'");
    let csv = |compiler| folder.run(&format!("blame --survey --format csv -- {compiler} -O2 -g two.c")).exits(0).stdout;
    assert!(!csv("clang-22").contains("incomplete"));
    let marked = csv("./garbling");
    let (heading, rows) = marked.split_once('\n').unwrap();
    assert!(heading.ends_with(",incomplete") && rows.contains("EarlyCSEPass"), "{marked}");
    assert!(rows.lines().all(|row| row.contains("unreadable change")), "{marked}");
}

#[test]
#[ignore = "needs clang 22"]
fn a_function_that_is_inlined_away_is_said_to_be() {
    let run = corpus().run("blame --function twice --variable n --thorough -- clang-22 -O2 -g -c inlined.c").exits(0);
    assert!(run.stdout.contains("no code is left") && run.stdout.contains("inlined away"), "{}", run.stdout);
}

#[test]
#[ignore = "needs clang 22"]
fn limits_that_never_compile_leave_the_answer_open() {
    let folder = corpus();
    let command = "-O2 -g -c constant-argument.c";
    let culprit = &blame(&folder, "step", "saved", &format!("clang-22 {command}"))["pass_number"];
    let script = format!("case \"$* \" in *limit={culprit}\\ * | *-opt-bisect=*) exit 1 ;; esac\nexec clang-22 \"$@\"");
    write_script(&folder, "fragile", &script);
    let report = blame(&folder, "step", "saved", &format!("./fragile {command}"));
    assert_eq!([&report["pass"], &report["verdict"]], [&Value::Null, &json!("undecided")]);
    assert!(report["rows"][0]["pass"].as_str().unwrap().starts_with("ipsccp or "));
}

#[test]
#[ignore = "needs clang 22 and Lua's sources"]
fn luas_known_losses_are_found() {
    let folder = Folder::new();
    copy_lua(&folder);
    let lua = |function, variable, file| blame(&folder, function, variable, &format!("clang-22 -O2 -g -c {file}"));
    assert_eq!(lua("db_getinfo", "arg", "ldblib.c")["pass"], "early-cse");
    let report = lua("match", "s", "lstrlib.c");
    assert_eq!([&report["pass"], &report["verdict"]], ["licm", "several_drops"]);
    // Clang crashes from this pass until stack-coloring, which runs on both sides here and so is not to blame.
    let report = lua("luaV_execute", "ci", "lvm.c");
    assert_eq!([&report["pass"], &report["verdict"]], ["x86-isel", "unskippable"]);
    assert_reproduces(&folder, &report);
}

#[test]
#[ignore = "needs a rustc with LLVM 22"]
fn rustc_is_bisected_and_writes_nothing_of_its_own() {
    let folder = corpus();
    let files = folder.sh("ls -R");
    let command = "rustc -O -g --edition 2024 --crate-type lib dead-load.rs --emit=dep-info,link -C incremental=cache";
    let report = blame(&folder, "report", "loaded", command);
    assert_eq!([&report["pass"], &report["function"]], ["ipsccp", "dead_load::report"]);
    assert_eq!(folder.sh("ls -R"), files);
    assert_reproduces(&folder, &report);
}

#[test]
fn gcc_names_the_flag_or_says_that_there_is_none() {
    let folder = corpus();
    let report = blame(&folder, "step", "saved", "gcc -O2 -g -c constant-argument.c");
    assert_eq!([&report["pass"], &report["flag"]], ["ipa-cp", "-fno-ipa-cp"]);
    assert_reproduces(&folder, &report);
    assert_eq!(blame(&folder, "consume", "loaded", "gcc -O2 -g -c dead-values.c")["verdict"], "unskippable");
}

#[test]
#[ignore = "needs clang 19 and 22"]
fn the_survey_finds_a_known_salvage_and_a_known_kill() {
    let folder = corpus();
    let report = folder.run("blame --survey --format json -- clang-22 -O2 -g -c dead-values.c").exits(0).json();
    let row = |opcode, salvaged, killed| {
        json!({"pass": "EarlyCSEPass", "opcode": opcode, "salvaged": salvaged, "killed": killed,
            "replaced": 0, "vanished": 0, "born_dead": 0})
    };
    assert_eq!(report["rows"], json!([row("load", 0, 1), row("add", 1, 0)]));
    assert!(folder.run("blame --survey -- clang-22 -O2 -g dead-values.c").stdout.contains("heuristic"));
    folder.run("blame --survey -- clang-19 -O2 -g -c dead-values.c").refused(&["-print-inst-addrs"]);
    folder.run("blame --survey -- clang-22 -O2 -c dead-values.c").refused(&["-g"]);
    folder.run("blame --survey -- clang-22 -O2 -g -c absent.c").refused(&["absent.c"]);
    folder.run("blame --survey -- gcc -O2 -g -c dead-values.c").refused(&["needs clang"]);
}

#[test]
#[ignore = "needs clang 22"]
fn a_database_command_runs_in_its_folder_without_a_shell_and_touches_nothing() {
    let folder = corpus();
    folder.write("my build/a.o", "object");
    folder.write("my build/a.d", "dependencies");
    folder.write("my build/flags", "-O2 -g -MD -MF a.d\r\n");
    let command = "ccache clang-22 @flags '-DX=$(touch ran); y' -save-temps -flto -o a.o -c ../constant-argument.c";
    let entries = json!([{"directory": folder.path("my build"), "file": "../constant-argument.c", "command": command}]);
    folder.write("compile_commands.json", format!("\u{feff}{entries}"));
    let state = || folder.sh("find . -type f -exec cksum {} + | sort");
    let before = state();
    let run = folder.run(&format!("{SAVED} --format json --compile-commands . constant-argument.c")).exits(0);
    assert_eq!(run.json()["pass"], "ipsccp");
    assert!(run.stderr.contains("without LTO"));
    assert_eq!(state(), before);
    folder.sh(&format!(
        "{}; cd 'my build'; test -s after.o -a ! -e ran",
        run.json()["commands"]["after"].as_str().unwrap()
    ));
    folder.run(&format!("{SAVED} --compile-commands . other.c")).refused(&["no command for other.c"]);
}

#[test]
fn mistakes_are_refused_with_their_cause() {
    let folder = corpus();
    folder.write("broken.c", "int f(void) { return undeclared_name; }");
    let refused = |options: &str, words| folder.run(&format!("blame {options}")).refused(words);
    refused("--function f --variable v -- cc -O2 -g -c broken.c", &["compile failed", "undeclared_name"]);
    refused("--function shadowed --variable n -- cc -O2 -c inlined.c", &["add -g"]);
    refused("--function shadow --variable n -- cc -O2 -g -c inlined.c", &["did you mean", "  shadowed"]);
    refused("--function zzz --variable n -- cc -O2 -g -c inlined.c", &["it has", "  shadowed", "  twice"]);
    refused("--function shadowed --variable k -- cc -O2 -g -c inlined.c", &["no variable k", "  i\n  n"]);
    refused("--function shadowed --variable i -- cc -O2 -g -c inlined.c", &["inlined.c:8", "inlined.c:10", "--line"]);
    refused("--function f --variable v -- ./absent", &["cannot be run"]);
    refused("--function f --variable v -- cargo check", &["cargo build"]);
    refused("--function f --variable v -o inlined.c --format md -- cc -g inlined.c", &["also an input"]);
    refused("--function f --variable v --compile-commands inlined.c a.c", &["not a compilation database"]);
    refused("--function f -- cc -g inlined.c", &["--variable"]);
}

/// Sends these signals to a blame that waits for its compiler, and returns the one that ended it.
#[cfg(target_os = "linux")]
fn signalled(folder: &Folder, launcher: &[&str], signals: &str) -> Option<i32> {
    use std::os::unix::process::ExitStatusExt;
    let script =
        "[ $1 = --version ] && exec echo clang version 22\ntouch $TMPDIR/partial\nsleep 100 &\necho $! >> pids\nwait";
    write_script(folder, "slow", script);
    folder.sh("mkdir tmp");
    // The tests themselves may have been started with signals ignored.
    let mut command = std::process::Command::new("env");
    command.arg("--default-signal").args(launcher).arg(env!("CARGO_BIN_EXE_dbgstats"));
    command.args(SAVED.split(' ')).args(["--", "./slow", "a.c"]);
    command.env("DBGSTATS_WRITABLE", folder.path(""));
    let mut child = command.current_dir(folder.path("")).env("TMPDIR", folder.path("tmp")).spawn().unwrap();
    folder.sh(&format!(
        "timeout 60 bash -c 'until [ -s pids ]; do sleep 0.05; done'
         for signal in {signals}; do sleep 0.5; kill -$signal {}; done",
        child.id()
    ));
    child.wait().unwrap().signal()
}

#[test]
#[cfg(target_os = "linux")]
fn a_hang_up_ends_blame_unless_it_is_ignored() {
    assert_eq!(signalled(&Folder::new(), &[], "HUP"), Some(1));
    assert_eq!(signalled(&Folder::new(), &["nohup"], "HUP TERM"), Some(15));
}

#[test]
#[cfg(target_os = "linux")]
fn an_interrupt_stops_the_compilers_and_leaves_no_files() {
    let folder = Folder::new();
    assert_eq!(signalled(&folder, &[], "INT"), Some(2));
    assert_eq!(folder.sh("ls -A tmp"), "");
    for pid in folder.read("pids").lines() {
        // Without an init process to reap it, a killed orphan stays as a zombie.
        let status = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        assert!(!status.contains("(sleep) S"), "{status}");
    }
}
