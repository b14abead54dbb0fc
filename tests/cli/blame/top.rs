//! Many variables at once.

use serde_json::{Value, json};

use super::corpus;
use crate::support::Folder;

const CLANG: &str = "clang-22 --target=x86_64-linux-gnu -O2 -g -c";

/// `saved` is declared in a header that only the second file uses. The third does not compile.
fn project() -> Folder {
    let folder = corpus();
    folder.sh("mv constant-argument.c step.h; echo '#include \"step.h\"' > steps.c; echo 'int x = ;' > broken.c");
    let entry = |file| json!({"directory": folder.path(""), "file": file, "command": format!("{CLANG} {file}")});
    folder.write("compile_commands.json", json!(["deleted-store.c", "steps.c", "broken.c"].map(entry)).to_string());
    folder
}

fn row<'a>(report: &'a Value, variable: &str) -> &'a Value {
    let rows = report["rows"].as_array().unwrap();
    rows.iter().find(|row| row["variable"] == variable).unwrap_or_else(|| panic!("no {variable} in {report}"))
}

#[test]
#[ignore = "needs clang 22"]
fn each_of_the_worst_has_the_answer_of_a_single_run() {
    let folder = project();
    let report = folder.json("blame --top 6 --compile-commands .");
    assert_eq!([&row(&report, "saved")["pass"], &row(&report, "s")["pass"]], ["ipsccp", "dse"]);
    assert_eq!([&row(&report, "saved")["file"], &row(&report, "saved")["source"]], ["step.h", "steps.c"]);
    assert_eq!(report["left_out"][0]["what"], "broken.c");
    for row in ["saved", "s"].map(|variable| row(&report, variable)) {
        let [function, variable, source] = ["function", "variable", "source"].map(|it| row[it].as_str().unwrap());
        let single =
            folder.json(&format!("blame --function {function} --variable {variable} --compile-commands . {source}"));
        for (name, value) in single.as_object().unwrap() {
            assert!(["schema", "rows", "compiles"].contains(&&**name) || row[name] == *value, "{name} of {variable}");
        }
    }
    assert_eq!(folder.json("-j1 blame --top 6 --compile-commands ."), report);
}

#[test]
#[ignore = "needs clang 22"]
fn lines_after_the_last_use_do_not_count() {
    // `p` is lost at more lines than `saved`, but nothing reads it after the first. `saved` is read at the end.
    let report = project().json("blame --top 1 --function step --compile-commands .");
    assert_eq!([&report["lines_counted"], &report["rows"][0]["variable"]], ["live", "saved"]);
    assert_eq!(report["rows"][0]["lines_at_stake"], 4);
}

#[test]
#[ignore = "needs clang 22"]
fn a_switch_is_named_only_for_what_it_brings_back() {
    let folder = project();
    let run = folder.run("blame --top 6 --compile-commands . -o top.json -o top.csv").exits(0);
    let report: Value = serde_json::from_str(&folder.read("top.json")).unwrap();
    let tracking = |variable| row(&report, variable)["switches"][0].clone();
    // Without assignment tracking `s` simply has its stack slot. `saved` has none, and needs a use to keep it.
    assert_eq!(
        [&tracking("s")["name"], &tracking("s")["coverage_percent"]],
        [&json!("assignment tracking off"), &json!(100.0)]
    );
    assert_eq!([&tracking("s")["brings_back"], &tracking("saved")["brings_back"]], [true, false]);
    assert_eq!(row(&report, "saved")["switches"][2]["brings_back"], true);
    assert!(run.stdout.contains("assignment tracking off (1)") && run.stdout.contains("Left out: broken.c"));
    assert!(folder.read("top.csv").lines().next().unwrap().ends_with("brought_back_by,incomplete"));
}

#[test]
#[ignore = "needs clang 22"]
fn the_variables_of_one_file_share_their_compiles() {
    let folder = corpus();
    let source = folder.read("deleted-store.c").replace("Triple s;", "Triple s, t; init(&t);");
    folder.write("two.c", source.replace("s.b = 0;", "use(t.a); s.b = t.b = 0;"));
    let lost = |name| json!({"file": "two.c", "line": 6, "function": "run", "variable": name, "status": "lost", "lines_lost": 3});
    folder.write("diff.json", json!({"rows": [lost("s"), lost("t")]}).to_string());
    let compiles = |count| {
        let report =
            folder.run(&format!("blame --from diff.json --top {count} --format json -- {CLANG} two.c")).exits(0).json();
        assert_eq!([&report["groups"][0]["pass"], &report["groups"][0]["variables"]], [&json!("dse"), &json!(count)]);
        report["compiles"].as_u64().unwrap()
    };
    assert!(compiles(2) <= compiles(1) + 1);
}

#[test]
#[ignore = "needs clang 22"]
fn a_diff_can_choose_the_variables() {
    let folder = project();
    folder.sh(&format!(
        "for level in 0 2; do mkdir $level; (cd $level; {CLANG} -O$level ../steps.c ../deleted-store.c); done"
    ));
    folder.run("diff 0 2 -o diff.json").exits(0);
    let report = folder.json("blame --from diff.json --top 6 --compile-commands .");
    assert_eq!([&row(&report, "saved")["pass"], &row(&report, "saved")["source"]], ["ipsccp", "steps.c"]);
    assert_eq!(row(&report, "s")["pass"], "dse");

    folder.run("diff 0 2 --by file -o files.json").exits(0);
    folder.run("blame --from files.json --compile-commands .").refused(&["files.json", "--by variable"]);
    folder.run(&format!("blame --from diff.json -- {CLANG} inlined.c")).refused(&["has code for its function"]);
    folder.run("diff 2 2 -o same.json").exits(0);
    assert_eq!(folder.json("blame --from same.json --compile-commands .")["rows"], json!([]));
}

#[test]
fn options_that_do_not_go_together_are_refused() {
    let folder = corpus();
    let refused = |options: &str, words| folder.run(&format!("blame {options}")).refused(words);
    refused("--top 0 -- cc inlined.c", &["--top"]);
    refused("--top 3 --variable v -- cc inlined.c", &["--variable"]);
    refused("--top 3 --at 4 -- cc inlined.c", &["--at"]);
    refused("--top 3 -- cc -O2 -c inlined.c", &["add -g"]);
    refused("--function f --variable v --include src -- cc inlined.c", &["--include"]);
    refused("--function f --variable v --timeout 3 -- cc inlined.c", &["--reduce"]);
    refused("--function f --variable v --compile-commands .", &["SOURCE"]);
    folder.write("compile_commands.json", "[]");
    refused("--top 3 --compile-commands .", &["has no commands"]);
}

#[test]
#[ignore = "needs clang 22"]
fn globs_start_at_the_root_of_the_project() {
    let folder = corpus();
    folder.sh("mkdir src lib; mv deleted-store.c src; mv constant-argument.c lib; echo > lib/empty.c");
    let entry =
        |(dir, file)| json!({"directory": folder.path(dir), "file": file, "command": format!("{CLANG} {file}")});
    let files = [("lib", "empty.c"), ("src", "deleted-store.c"), ("lib", "constant-argument.c")];
    folder.write("compile_commands.json", json!(files.map(entry)).to_string());
    for (option, source) in [("--include", "deleted-store.c"), ("--exclude", "constant-argument.c")] {
        let report = folder.json(&format!("blame --top 1 {option} src/** --compile-commands ."));
        assert_eq!(report["rows"][0]["source"], source);
    }
    folder.run("blame --top 1 --include nowhere/** --compile-commands .").refused(&["match no function"]);
}

#[test]
fn a_command_that_can_show_no_loss_is_refused() {
    let folder = corpus();
    folder.run("blame --top 1 -- cc -g -c inlined.c").refused(&["inlined.c", "add -O2"]);
    folder.run("blame --top 1 -- cc -O2 -g1 -c inlined.c").refused(&["no variables", "-g1"]);
    folder.run("blame --top 1 --function nosuch -- cc -O2 -g -c inlined.c").refused(&["match no function"]);
}

#[test]
#[ignore = "needs clang 22"]
fn a_command_that_builds_a_whole_program_serves_and_unknown_needs_are_not_zero() {
    let folder = project();
    folder.write("empty.c", "");
    let lost = |file, line, function, variable, live: Value| json!({"file": file, "line": line, "function": function, "variable": variable, "status": "lost", "lines_lost": 3, "live_lines_lost": live});
    let saved = super::blame(&folder, "step", "saved", &format!("{CLANG} empty.c steps.c -o app"));
    let rows = [
        lost("step.h", saved["line"].clone(), "step", "saved", json!(2)),
        lost("deleted-store.c", json!(6), "run", "s", Value::Null),
    ];
    folder.write("diff.json", json!({"rows": rows}).to_string());
    let report = folder
        .run(&format!("blame --from diff.json --format json -- {CLANG} empty.c deleted-store.c steps.c"))
        .exits(0)
        .json();
    assert_eq!(
        [&saved["pass"], &row(&report, "saved")["pass"], &row(&report, "s")["pass"]],
        ["ipsccp", "ipsccp", "dse"]
    );
    assert_eq!(
        [&row(&report, "saved")["lines_at_stake"], &row(&report, "s")["lines_at_stake"]],
        [&json!(2), &Value::Null]
    );
}

#[test]
#[ignore = "needs clang 22"]
fn a_pass_is_charged_only_with_the_lines_that_it_loses() {
    // The quotient is gone at once, and is missed at two calls. The sum lasts until the loop is folded, and is missed
    // at three.
    let folder = Folder::new();
    folder.write(
        "a.c",
        "void use(int);
         int run(int *p, unsigned a) {
           unsigned v = a / 7;
           use(1);
           use(2);
           if (a > a) use(v);
           v = *p + 1;
           use(3);
           use(4);
           use(5);
           int k = 0;
           for (int i = 0; i < 2; i++) k += i;
           if (k > 5) use(v);
           return 0;
         }",
    );
    folder.sh(&format!("{CLANG} -O0 a.c -o old.o; {CLANG} a.c -o new.o"));
    folder.run("diff old.o new.o -o diff.json").exits(0);
    let report = folder.run(&format!("blame --from diff.json --top 1 --format json -- {CLANG} a.c")).exits(0).json();
    assert_eq!(row(&report, "v")["lines_at_stake"], 5);
    assert_eq!([&report["groups"][0]["pass"], &report["groups"][0]["lines_at_stake"]], [&json!("indvars"), &json!(3)]);
}
