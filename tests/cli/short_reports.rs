//! The default terminal report: it fits one screen, keeps what matters, and suggests commands that run.

use std::process::Command;

use crate::support::builds::{copy_lua, lua};
use crate::support::{Folder, Run};

/// As a terminal of 100 columns wraps it.
fn height(text: &str) -> usize {
    text.lines().map(|line| line.chars().count().div_ceil(100).max(1)).sum()
}

/// Each command stands indented under a line that says what it is for.
fn suggested(text: &str) -> Vec<&str> {
    let lines: Vec<&str> = text.lines().collect();
    let steps = lines.windows(2).filter(|pair| pair[0].starts_with("To ") && pair[0].ends_with(':'));
    steps.filter_map(|pair| pair[1].strip_prefix("  ")).collect()
}

/// Checks that the report fits, and that a shell can run each command that it suggests.
#[track_caller]
fn check(folder: &Folder, run: Run) -> String {
    assert!(matches!(run.code, Some(0 | 1)), "{}", run.stderr);
    assert!(height(&run.stdout) <= 40, "{} lines:\n{}", height(&run.stdout), run.stdout);
    let commands = suggested(&run.stdout);
    assert!(matches!(commands.len(), 1 | 2), "{}", run.stdout);
    for command in commands {
        let script = format!("dbgstats() {{ \"$binary\" \"$@\"; }}; {command}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script]).env("binary", env!("CARGO_BIN_EXE_dbgstats")).current_dir(folder.path(""));
        let output = shell.output().unwrap();
        // A gate or a check may fail. Bad usage or input is status 2.
        let ran = matches!(output.status.code(), Some(0 | 1));
        assert!(ran && !output.stdout.is_empty(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    }
    run.stdout
}

#[track_caller]
fn short(folder: &Folder, args: &str) -> String {
    check(folder, folder.run_args(shlex::split(args).unwrap()))
}

/// Lua from clang at -O0 and -O2, and from gcc, under names that a shell has to quote.
fn builds_of_lua() -> Folder {
    let folder = Folder::new();
    for (name, compiler) in [("plain", "clang-22 -O0 -g"), ("by clang", "clang-22 -O2 -g"), ("gcc's", "gcc -O2 -g")] {
        std::fs::copy(lua(compiler).path("lua"), folder.path(name)).unwrap();
    }
    folder
}

#[test]
#[ignore = "needs clang 22 and Lua's sources"]
fn reports_on_lua_fit_one_screen_and_their_commands_run() {
    let folder = builds_of_lua();
    assert!(short(&folder, "'by clang'").contains("luaV_execute"));
    assert!(short(&folder, "audit 'by clang'").contains("trap in luaV_execute"));
    assert!(short(&folder, r#"diff "gcc's" 'by clang' --max-drop 0.1"#).starts_with("FAILED max-drop 0.1"));
    for args in [
        r#"plain 'by clang' "gcc's""#,
        r#"diff "gcc's" plain 'by clang'"#,
        r#"diff plain 'by clang' "gcc's" --variants"#,
        r#"explain "gcc's" luaV_execute"#,
        r#"explain "gcc's" lvm.c:1217"#,
        r#"explain "gcc's" lvm.c:1217 ci --baseline 'by clang'"#,
        "repair 'by clang' --reference plain",
    ] {
        short(&folder, args);
    }
    assert!(height(&folder.run_args(["diff", "gcc's", "by clang", "--details"]).exits(0).stdout) > 80);
}

#[test]
#[ignore = "needs clang 22, gdb and Lua's sources"]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_run_of_lua_fits_one_screen_and_says_what_was_not_judged() {
    let folder = builds_of_lua();
    let report = short(&folder, "verify plain 'by clang' --hits 1 -- 'return 1'");
    assert!(report.contains("not judged") && report.contains("The rest is unchecked"), "{report}");
}

#[test]
#[ignore = "needs LLVM 22 and Lua's sources"]
fn reports_on_the_compiler_fit_one_screen_and_their_commands_run() {
    let folder = Folder::new();
    copy_lua(&folder);
    folder.sh("clang -O2 -g -S -emit-llvm lstrlib.c");
    folder.write(
        "compile_commands.json",
        serde_json::json!([{"directory": folder.path(""), "file": "lzio.c", "command": "clang-22 -O2 -g -c lzio.c"}])
            .to_string(),
    );
    for args in [
        "salvage lstrlib.ll",
        "salvage lstrlib.ll --check",
        "simulate lstrlib.ll",
        "blame --top 2 --compile-commands .",
        "blame --survey -- clang-22 -O2 -g -c lzio.c",
    ] {
        short(&folder, args);
    }
}

#[test]
#[ignore = "needs clang 22 and Lua's sources"]
fn the_blame_of_one_variable_and_of_a_diff_fit_one_screen() {
    let folder = Folder::new();
    copy_lua(&folder);
    folder.sh("clang -O0 -g -c lzio.c -o old.o; clang -O2 -g -c lzio.c -o new.o");
    folder.run("diff old.o new.o -o diff.json").exits(0);
    let report = short(&folder, "blame --from diff.json --top 2 -- clang-22 -O2 -g -c lzio.c");
    let one_variable = suggested(&report)[0].strip_prefix("dbgstats ").unwrap();
    let report = folder.run_args(shlex::split(one_variable).unwrap()).exits(0).stdout;
    assert!(height(&report) <= 40 && suggested(&report).len() == 1, "{report}");
}

#[test]
#[ignore = "needs clang 22 and gdb"]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn the_causes_of_wrong_values_fit_one_screen() {
    let folder = Folder::new();
    folder.sh("cp $corpora/verify/narrowed.c .; clang -O0 -g narrowed.c -o old; clang -O2 -g narrowed.c -o new");
    // One of the commands that this suggests saves verify.json.
    short(&folder, "verify old new");
    let report = short(&folder, "blame --from verify.json -- clang-22 -O2 -g narrowed.c -o new");
    assert!(report.contains("instcombine") && folder.path("bugs").is_dir(), "{report}");
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_run_of_rust_has_a_figure_for_own_code() {
    let folder = Folder::new();
    folder.sh("rustc -g $corpora/programs/words.rs -o old; rustc -g -O $corpora/programs/words.rs -o new");
    let count = |report: &serde_json::Value, name: &str| report["totals"][name].as_u64().unwrap();
    let own = folder.run("verify old new --include words.rs --format json").json();
    let judged = count(&own, "values") - count(&own, "not_judged");
    let report = folder.run("verify old new").stdout;
    assert!(height(&report) <= 40, "{report}");
    assert!(report.replace(',', "").contains(&format!("stale among {judged} judged")), "{judged}: {report}");
}

const VECTOR: &str = "#include <vector>
    #include <algorithm>
    void use(int);
    int get();
    void mine(std::vector<int> &numbers, int seed) {
        int twice = get() + seed;
        use(twice);
        std::sort(numbers.begin(), numbers.end());
        use(0);
    }";

#[test]
fn own_code_has_its_own_figure_and_comes_first() {
    let folder = Folder::new();
    folder.write("a.cpp", VECTOR);
    folder.sh("g++ -O0 -g -c a.cpp -o old.o; g++ -O2 -g -c a.cpp -o new.o");
    let first_row =
        |text: &str, header: &str| text.lines().skip_while(|line| !line.starts_with(header)).nth(1).unwrap().to_owned();

    // A filter is another way to the same figure.
    let own = folder.json("new.o --include a.cpp")["totals"]["coverage_percent"].as_f64().unwrap();
    let summary = short(&folder, "new.o");
    assert!(summary.contains(&format!("Your own code, without libraries: {own:.1}% coverage")), "{summary}");
    assert!(first_row(&summary, "Function").starts_with("mine"), "{summary}");
    assert!(short(&folder, "audit new.o").contains(&format!("without libraries: {own:.1}% claimed")));

    let diff = short(&folder, "diff old.o new.o");
    assert!(
        diff.contains("without libraries: coverage fell from 100.0%") && diff.contains("same 3 variables"),
        "{diff}"
    );
    assert!(first_row(&diff, "Variable ").contains("mine"), "{diff}");
    assert_ne!(folder.json("new.o --by function")["rows"][0]["function"], "mine");
}

#[test]
fn a_large_program_has_the_same_figure_for_own_code_and_names_only_that_code() {
    let folder = Folder::new();
    // One name, stored in its entry, makes the unit larger than 32 MB.
    folder.write("a.cpp", format!("{VECTOR}\ntypedef int {};", "x".repeat(33 << 20)));
    folder.sh("g++ -O2 -g -fno-merge-debug-strings -fno-eliminate-unused-debug-types -c a.cpp -o large.o");
    assert!(folder.json("large.o")["totals"]["sections"][".debug_info"].as_u64().unwrap() > 32 << 20);

    let own = folder.json("large.o --include a.cpp")["totals"]["coverage_percent"].as_f64().unwrap();
    let summary = short(&folder, "large.o");
    assert!(summary.contains(&format!("Your own code, without libraries: {own:.1}% coverage")), "{summary}");
    let table = summary.lines().skip_while(|line| !line.starts_with("Function")).skip(1);
    let names: Vec<&str> = table.map_while(|row| row.split_whitespace().next()).collect();
    assert_eq!(names, ["mine"], "{summary}");
}

#[test]
fn every_failed_gate_and_every_requested_row_is_shown() {
    let folder = Folder::new();
    let function = |n| format!("void f{n}(int a) {{ int b = get(); use(b + a); use({n}); }}\n");
    folder.write("a.c", "int get(void); void use(int);\n".to_owned() + &(0..60).map(function).collect::<String>());
    folder.sh("gcc -O2 -g -c a.c");
    assert_eq!(folder.run("a.o -n 50").exits(0).stdout.matches("a.c:").count(), 50);
    assert_eq!(folder.run("a.o --by function").exits(0).stdout.matches("a.c:").count(), 20);
    folder.write("dbgstats.toml", "[[budget]]\npath = 'a.c'\nmin-coverage = 100\n".repeat(45));
    assert_eq!(folder.run("a.o").exits(1).stdout.matches("FAILED min-coverage").count(), 45);
}

#[test]
fn a_snapshot_and_a_stripped_program_get_commands_that_run() {
    let folder = Folder::new();
    folder.sh("gcc -O2 -g $corpora/programs/ledger.c -o app; objcopy --only-keep-debug app 'the info'; strip app");
    folder.run_args(["snapshot", "app", "--debug-file", "the info", "-o", "app.dbgstats"]).exits(0);
    short(&folder, "app --debug-file 'the info'");
    short(&folder, "app.dbgstats");
}

#[test]
#[ignore = "needs clang 22 and gdb"]
fn the_warning_about_gdb_comes_exactly_when_gdb_loses_the_value() {
    let folder = Folder::new();
    folder.write("use.c", "volatile int seen; int use(int v) { return seen = v; }");
    folder.write(
        "a.c",
        "int use(int);
         __attribute__((noinline)) int first(int a) { use(1); return use(a) + a; }
         __attribute__((noinline)) int second(int b) { use(2); return use(b) + b; }
         int main(void) { return first(41) + second(42) == 0; }",
    );
    for compiler in ["clang -gsplit-dwarf", "clang -gsplit-dwarf -gdwarf-4", "clang", "gcc -gsplit-dwarf"] {
        folder.sh(&format!("gcc -O1 -c use.c; {compiler} -O2 -g -c a.c; gcc a.o use.o -o app"));
        let printed = folder.sh("gdb -nx -batch app -ex 'break use' -ex run -ex up -ex 'print a'");
        let warning = folder.run("app").exits(0).stderr;
        assert_eq!(warning.contains("-gdwarf-4"), !printed.contains("$1 = 41"), "{compiler}: {printed}{warning}");
    }
}

#[test]
#[ignore = "needs clang 22, gdb and Lua's sources"]
fn gdb_is_warned_of_even_if_it_reads_some_of_the_lists() {
    let folder = Folder::new();
    copy_lua(&folder);
    folder.sh("clang -O2 -g -gsplit-dwarf -c lapi.c; gcc -O0 -w lapi.o $(ls *.c | grep -vx lapi.c) -lm -o app");
    // A gdb that adds the base address prints no range that starts at 0.
    let is_misread = folder.sh("gdb -nx -batch app -ex 'info scope lua_checkstack'").contains("Range 0x0-");
    let warning = folder.run("app").exits(0).stderr;
    assert_eq!(warning.contains("-gdwarf-4"), is_misread, "{warning}");
}
