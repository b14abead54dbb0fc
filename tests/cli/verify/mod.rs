//! `dbgstats verify`.
//!
//! Most programs here have a variable set to `PLANTED`, which is 1 in the reference and 2 in the build. That is a
//! wrong value which needs no compiler bug, and finding it shows that a clean result elsewhere is no blindness.

mod addresses;
mod alarms;
mod coroutines;
mod modules;
mod processes;
mod programs;
mod reports;
mod stops;
mod suites;
mod threads;
mod values;

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::Folder;

const PRELUDE: &str = "#include <setjmp.h>\n#include <signal.h>\n#include <stdint.h>\n#include <stdio.h>\n\
    #include <stdlib.h>\n#include <string.h>\n#include <sys/wait.h>\n#include <time.h>\n#include <unistd.h>\n\
    #ifdef __cplusplus\nextern \"C\"\n#endif\nint use(long);\n#line 1\n";

/// A folder with `old`, which is unoptimised, and `new`, both built by a command such as `gcc -no-pie`.
fn pair(compiler: &str, source: &str) -> Folder {
    let folder = Folder::new();
    let name = if compiler.contains("++") { "a.cpp" } else { "a.c" };
    let library = if compiler.contains("++") { "-lstdc++" } else { "" };
    folder.write(name, format!("{PRELUDE}{source}"));
    folder.write("use.c", "volatile long seen;\nint use(long value) {\n  seen = value;\n  return value;\n}\n");
    for (flags, program) in [("-O0 -DPLANTED=1", "old"), ("-O2 -DPLANTED=2", "new")] {
        folder.sh(&format!("{compiler} {flags} -g -w {name} -x c use.c -o {program} {library}"));
    }
    folder
}

fn report(folder: &Folder, arguments: &str) -> Value {
    let run = folder.run(&format!("verify --format json {arguments}"));
    assert!(matches!(run.code, Some(0 | 1)), "{run:?}");
    run.json()
}

fn rows(report: &Value) -> &[Value] {
    report["rows"].as_array().unwrap()
}

fn text<'a>(row: &'a Value, field: &str) -> &'a str {
    row[field].as_str().unwrap_or_default()
}

fn count(report: &Value, verdict: &str) -> u64 {
    report["totals"][verdict].as_u64().unwrap()
}

/// Each row's variable, with its member if it has one.
fn found(report: &Value) -> BTreeSet<String> {
    rows(report).iter().map(|row| format!("{}{}", text(row, "variable"), text(row, "member"))).collect()
}

#[track_caller]
fn finds_only_the_planted(folder: &Folder) -> Value {
    let report = report(folder, "old new");
    assert_eq!(Vec::from_iter(found(&report)), ["planted"], "{report:#}");
    report
}

/// Runs each row's command, which has to print the row's value.
#[track_caller]
fn confirm_in_gdb(folder: &Folder, report: &Value) {
    for row in rows(report) {
        // Run with the environment that dbgstats had, since junk can be an address on the stack.
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", text(row, "command")]).current_dir(folder.path(".")).env_remove("COLUMNS");
        let output = shell.env("NO_COLOR", "1").output().unwrap();
        let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        let printed = stdout.lines().find_map(|line| line.strip_prefix("$1 = "));
        let printed = printed.unwrap_or_else(|| panic!("{row:#}\n{stdout}\n{stderr}"));
        let agrees = match text(row, "shown") {
            "null" => printed == "0x0",
            "not null" => printed != "0x0" && printed.starts_with("0x"),
            shown if shown.contains('.') => {
                let [shown, printed] = [shown, printed].map(|number| number.parse::<f64>().unwrap());
                shown == printed || shown as f32 == printed as f32
            }
            // gdb qualifies the names of variants, and prints their contents.
            shown => printed.split(['(', '{']).next().unwrap().replace("::", " ").split(' ').any(|word| word == shown),
        };
        assert!(agrees, "gdb prints {printed} for {row:#}");
    }
}
