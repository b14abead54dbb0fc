//! Rows, filters, formats and the conventions of the command line.

use serde_json::Value;

use crate::support::Folder;
use crate::support::builds::{FIGURES, figures};

/// A real optimised program with thousands of variables, which needs no compiler but Rust's.
fn program() -> &'static Folder {
    static BUILD: std::sync::LazyLock<Folder> = std::sync::LazyLock::new(|| {
        let folder = Folder::shared("words");
        folder.sh("cp $corpora/programs/words.rs . && rustc -O -g --edition 2021 words.rs");
        folder
    });
    &BUILD
}

fn column<'a>(report: &'a Value, name: &'a str) -> impl Iterator<Item = &'a Value> {
    report["rows"].as_array().unwrap().iter().map(move |row| &row[name])
}

#[test]
fn rows_add_up_to_the_totals_at_every_level_worst_first() {
    let totals = figures(&program().json("words"));
    for by in [
        "object",
        "unit",
        "dir",
        "file",
        "namespace",
        "module",
        "function",
        "variable",
        "language",
        "producer",
        "file,function",
        "function,unit",
    ] {
        let report = program().json(&format!("words --by {by}"));
        assert_eq!(figures(&report), totals);
        for (name, total) in FIGURES.iter().zip(totals).skip(if by == "variable" { 2 } else { 0 }) {
            assert_eq!(column(&report, name).map(|it| it.as_u64().unwrap()).sum::<u64>(), total, "{name} by {by}");
        }
        assert!(by.contains(',') || column(&report, "uncovered_bytes").map(Value::as_u64).is_sorted_by(|a, b| a >= b));
    }
}

#[test]
fn kinds_and_buckets_partition_the_totals() {
    let report = program().json("words");
    let total = |name: &str| report["totals"][name].as_u64().unwrap();
    let kinds = ["register", "memory", "constant", "computed", "multi_register", "entry_value", "implicit_pointer"];
    assert_eq!(kinds.map(|kind| total(&format!("{kind}_bytes"))).iter().sum::<u64>(), total("covered_bytes"));
    let buckets =
        report["totals"]["histogram"].as_array().unwrap().iter().map(|bucket| bucket["variables"].as_u64().unwrap());
    assert_eq!(buckets.sum::<u64>(), total("parameters") + total("locals"));
}

#[test]
fn output_is_the_same_at_any_thread_count() {
    for args in
        ["", "--format json", "--by file,variable --format csv", "--by function --sort coverage --format markdown -n 0"]
    {
        let output = |threads: u32| program().run(&format!("words -j {threads} {args}")).exits(0).stdout;
        assert_eq!(output(1), output(8), "{args}");
    }
}

#[test]
fn rust_names_are_qualified_and_start_with_the_crate() {
    let crates = program().json("words --by namespace");
    assert!(["words", "core", "alloc"].iter().all(|name| column(&crates, "namespace").any(|it| it == name)));
    let main = &program().json("words --by function --function words::main")["rows"][0];
    assert_eq!(
        (&main["file"], &main["line"], &main["function"]),
        (&"words.rs".into(), &49.into(), &"words::main".into())
    );
}

#[test]
fn include_and_exclude_split_the_totals() {
    let [all, own, rest] = ["", "--include words.rs", "--exclude words.rs"]
        .map(|filter| figures(&program().json(&format!("words {filter}"))));
    assert!(own[0] > 0 && rest[0] > 0);
    assert_eq!(std::array::from_fn(|index| own[index] + rest[index]), all);
    program().run("words --include [").refused(&["bad glob"]);
}

#[test]
fn tables_show_twenty_rows_and_a_remainder_and_fit_the_terminal() {
    let output =
        program().command().args(["words", "--by", "variable", "--details"]).env("COLUMNS", "110").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert_eq!(text.lines().count(), 3 + 20 + 2);
    assert!(text.contains(" others)") && text.lines().all(|line| line.chars().count() <= 110), "{text}");
    assert!(program().run("words").stdout.lines().count() <= 40);
}

#[test]
fn each_output_file_takes_its_format_from_its_extension() {
    let (folder, words) = (Folder::new(), program().path("words"));
    let args = format!("{} --by file --details", words.display());
    let run = folder.run(&format!("{args} -o r.json -o r.csv -o r.md -o r.txt")).exits(0);
    for (file, format) in [("r.json", "json"), ("r.csv", "csv"), ("r.md", "markdown"), ("r.txt", "table")] {
        assert_eq!(folder.read(file), folder.run(&format!("{args} --format {format}")).stdout);
    }
    assert_eq!(run.stdout, folder.read("r.txt"));
    folder.run(&format!("{args} -o r.xls")).refused(&["r.xls", "--format"]);
    folder.run(&format!("{args} -o no/r.csv")).refused(&["no/r.csv", "folder"]);
}

#[test]
fn a_misplaced_option_or_an_idle_glob_is_pointed_out() {
    program().run("-j 1 explain words words::main").exits(0);
    program().run("--by file diff words words").refused(&["--by", "after `diff`"]);
    assert!(program().run("words --exclude src/**").exits(0).stderr.contains("src/** matches no function"));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let command =
        format!("{} words --by variable --format csv 2> errors | head -1; cat errors", env!("CARGO_BIN_EXE_dbgstats"));
    assert!(program().sh(&command).ends_with("coverage_percent\n"));
}

#[test]
fn several_inputs_get_a_column_each() {
    let folder = Folder::new();
    folder.write("shapes.c", crate::diff::SHAPES);
    folder.sh("cc -O0 -g shapes.c -o slow && cc -O2 -g shapes.c -o fast");
    let table = folder.run("slow fast --by function --details").exits(0).stdout;
    assert_eq!(table.lines().next().unwrap().split_whitespace().collect::<Vec<_>>(), ["slow", "fast"]);
    assert!(table.contains("Code bytes") && table.contains("shapes.c:3  100.0%"), "{table}");
    assert_eq!(folder.json("slow fast")["inputs"][1]["totals"], folder.json("fast")["totals"]);
}

#[test]
fn names_from_the_binary_stay_text() {
    let folder = Folder::new();
    folder.write("odd.c", "#line 1 \"=cmd|<b>\\033[2J`.c\"\nint f(int x) { return x; }");
    folder.sh("cc -g -c odd.c");
    let report = |format: &str| folder.run(&format!("odd.o --by file --format {format}")).exits(0).stdout;
    assert!(["table", "json", "csv", "markdown"].iter().all(|format| !report(format).contains('\x1b')));
    assert!(report("csv").contains("\n'=cmd|<b>\\u{1b}[2J`.c,"));
    assert!(report("markdown").contains("| ``=cmd\\|<b>\\u{1b}[2J`.c`` |"));
    assert_eq!(folder.json("odd.o --by file")["rows"][0]["file"], "=cmd|<b>\x1b[2J`.c");
}

#[test]
fn bad_input_gets_one_line_with_the_file_and_the_cause() {
    let folder = Folder::new();
    folder.write("shapes.c", crate::diff::SHAPES);
    folder.sh(": > empty; mkdir hollow; mkfifo pipe; cc shapes.c -o bare; cc -g shapes.c; head -c 3000 a.out > cut; gzip -k a.out");
    for (file, cause) in [
        ("missing", "no such file"),
        ("empty", "is empty"),
        ("hollow", "no object files"),
        ("pipe", "not a regular file"),
        ("bare", "build with -g"),
        ("cut", "truncated"),
        ("shapes.c", "not an object file"),
        ("a.out.gz", "decompress"),
    ] {
        let run = folder.run(file);
        assert_eq!(run.stderr.lines().count(), 1);
        run.refused(&[file, cause]);
    }
}

/// Assembled by hand, so that no compiler's version shows in it.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn the_summary_reads_well() {
    let folder = Folder::new();
    folder.sh("as --defsym CASE=1 $corpora/cases/src/lists.s -o half.o");
    insta::assert_snapshot!(folder.run("half.o --details").exits(0).stdout);
}

#[test]
fn every_command_has_examples_a_manual_page_and_completions() {
    let folder = Folder::new();
    folder.run("man --dir pages").exits(0);
    let main_page = folder.run("man").exits(0).stdout;
    assert!(main_page.contains(".SH EXAMPLES") && !main_page.contains("help(1)"), "{main_page}");
    let (help, completions) = (folder.run("--help").exits(0).stdout, folder.run("completions bash").exits(0).stdout);
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands: Vec<&str> = listed
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .filter(|it| !matches!(*it, "" | "help"))
        .collect();
    assert!(commands.contains(&"diff") && help.contains("Examples:"));
    for command in commands {
        assert!(folder.run(&format!("{command} --help")).exits(0).stdout.contains("Examples:"), "{command}");
        assert!(folder.read(&format!("pages/dbgstats-{command}.1")).contains(".TH") && completions.contains(command));
    }
}

#[test]
#[ignore = "needs clang 22"]
fn the_examples_in_the_readme_run() {
    let readme = std::fs::read_to_string(crate::support::repository().join("README.md")).unwrap();
    let script =
        readme.split("## Six questions").nth(1).unwrap().split("```").filter_map(|block| block.strip_prefix("sh"));
    let script = String::from_iter(script);
    let folder = Folder::new();
    let printed = folder.sh(&format!("PATH=$(dirname {}):$PATH{script}", env!("CARGO_BIN_EXE_dbgstats")));
    assert!(printed.contains("Passed max-drop 50") && folder.read("comment.md").starts_with("### Coverage"));
}

fn many_variables(count: usize) -> Folder {
    let folder = Folder::new();
    let locals: String = (0..count).map(|index| format!("int v{index} = 0;")).collect();
    folder.write("many.c", format!("void many(void) {{ {locals} }}"));
    folder.sh("cc -g -c many.c");
    folder
}

#[test]
fn asking_for_twenty_rows_is_not_taken_for_the_default() {
    let folder = many_variables(30);
    for (flag, remainder) in [("", "(25 others)"), ("-n 20", "(10 others)")] {
        assert!(folder.run(&format!("many.o --by file,variable {flag}")).exits(0).stdout.contains(remainder), "{flag}");
    }
}

#[test]
fn csv_and_json_hold_every_row_and_a_page_says_what_it_leaves_out() {
    let folder = many_variables(2500);
    folder.run("many.o --by variable -n 0 -o r.csv -o r.html").exits(0);
    assert_eq!(folder.read("r.csv").lines().count(), 2501);
    assert_eq!(folder.json("many.o --by variable")["rows"].as_array().unwrap().len(), 2500);
    assert!(folder.read("r.html").contains("1,501 more rows left out"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_stream_named_as_the_output_keeps_what_it_held() {
    let folder = many_variables(1);
    let dbgstats = env!("CARGO_BIN_EXE_dbgstats");
    for destination in ["- >>", "/dev/stdout >>", "/dev/fd/7 7>>"] {
        folder.sh(&format!("echo earlier > log; {dbgstats} many.o --format json -o {destination} log"));
        assert!(folder.read("log").starts_with("earlier\n{"), "{destination}");
    }
    folder.run("missing.o -o nowhere/r.md").refused(&["nowhere/r.md", "its folder does not exist"]);
}

#[test]
fn a_mistaken_command_line_is_pointed_to_the_right_command() {
    let folder = many_variables(1);
    folder.run("many.o --max-drop 1").refused(&["--max-drop is an option of `dbgstats diff`"]);
    folder.run("dif many.o many.o").refused(&["did you mean `dbgstats diff`"]);
    folder.run("many.o -o base.dbgstats").refused(&["`dbgstats snapshot`"]);
    folder.run("explain many.o many.c").refused(&["many.c:10"]);
}

#[test]
fn functions_without_variables_get_a_row_only_on_request() {
    let folder = many_variables(1);
    folder.sh("echo 'void bare(void) {}' >> many.c && cc -g -c many.c");
    let table = folder.run("many.o --by function").exits(0).stdout;
    assert!(table.contains("(1 other)") && !table.contains("bare"), "{table}");
    assert!(folder.run("many.o --by function -n 5").stdout.contains("bare"));
}
