//! Comparing two builds.

use serde_json::Value;

use crate::support::Folder;
use crate::support::builds::{copy_lua, lua};

const CLANG_22: &str = "clang-22 -O2 -g";

pub const SHAPES: &str = "\
volatile int sink;
int unused(int idle) { sink = idle; return sink + idle; }
int area(int width, int height) {
  int product = width * height;
  sink = product;
  return product + sink;
}
int main(int count, char **words) { return area(count, words[0][0]); }
";

pub fn count(report: &Value, name: &str) -> u64 {
    report["pairing"][name].as_u64().unwrap()
}

/// The share of the old build's variables that pair, in percent.
fn paired_share(report: &Value) -> f64 {
    100.0 * count(report, "paired") as f64
        / ["paired", "lost", "removed"].map(|name| count(report, name)).iter().sum::<u64>() as f64
}

fn diff_lua(old: &str, new: &str) -> Value {
    Folder::new().json(&format!("diff {} {}", lua(old).path("lua").display(), lua(new).path("lua").display()))
}

pub fn statuses(report: &Value) -> Vec<(&str, &str)> {
    let rows = report["rows"].as_array().unwrap();
    let mut rows: Vec<_> =
        rows.iter().map(|row| (row["variable"].as_str().unwrap(), row["status"].as_str().unwrap())).collect();
    rows.sort();
    rows
}

#[test]
#[ignore = "needs clang 14 and 22, and Lua"]
fn the_worst_regression_between_compilers_comes_first() {
    let report = diff_lua("clang-14 -O2 -g", CLANG_22);
    let first = &report["rows"][0];
    assert_eq!(
        [&first["file"], &first["function"], &first["variable"], &first["status"]],
        ["lvm.c", "luaV_execute", "ci", "regressed"]
    );
    assert!(paired_share(&report) >= 99.0);
    assert!(report["verdict"]["change_points"].as_f64().unwrap() < -0.5);
}

#[test]
#[ignore = "needs clang 22 and Lua"]
fn variables_pair_across_compilers_and_levels() {
    assert!(paired_share(&diff_lua(CLANG_22, "gcc -O2 -g")) >= 98.0);
    let report = diff_lua("clang-22 -O0 -g", CLANG_22);
    assert!(paired_share(&report) >= 98.0);
    // An independent prototype found 64% of the lines kept, and 53% covered.
    let lines = &report["lines"]["statements"];
    let share = |name: &str| 100.0 * lines[name].as_f64().unwrap() / lines["lines"].as_f64().unwrap();
    assert!((share("kept") - 64.0).abs() < 2.0 && (share("new_available") - 53.0).abs() < 2.0, "{lines}");
}

#[test]
#[ignore = "needs clang 22 and Lua"]
fn comments_and_a_moved_checkout_change_nothing() {
    let moved = Folder::new();
    copy_lua(&moved);
    moved.sh(&format!(
        "for f in *.[ch]; do awk '{{ print }} /;$/ && NR % 7 < 3 {{ print \"\"; print \"// note\" }}' $f > edited; mv edited $f; done
         ls *.c | xargs -P2 -n6 {CLANG_22} -w -c && {CLANG_22} *.o -lm -o lua"
    ));
    let report = moved.json(&format!("diff {} lua --max-drop 0 --max-lost 0", lua(CLANG_22).path("lua").display()));
    assert_eq!(report["rows"], serde_json::json!([]));
    assert_eq!(paired_share(&report), 100.0);
}

#[test]
#[ignore = "needs clang 22 and Lua"]
fn a_unit_that_loses_its_debug_info_fails_the_gate_by_name() {
    let (base, folder) = (lua(CLANG_22).path(""), Folder::new());
    let base = base.display();
    let own =
        folder.json(&format!("{base}/lua --by variable --include lgc.c"))["rows"].as_array().unwrap().len() as u64;
    for flag in ["-gline-tables-only", "-g0"] {
        folder.sh(&format!(
            "clang-22 -O2 {flag} -c {base}/lgc.c && clang-22 $(ls {base}/l*.o | grep -v lgc.o) lgc.o -lm -o lua"
        ));
        let run = folder.run(&format!("diff {base}/lua lua --max-drop 1 --format json")).exits(1);
        assert!(run.stderr.contains("FAILED max-drop 1") && run.stderr.contains("mostly in lgc.c"), "{}", run.stderr);
        assert_eq!(["lost", "removed", "added"].map(|name| count(&run.json(), name)), [own, 0, 0], "{flag}");
    }
}

#[test]
#[ignore = "needs clang 22 and Lua"]
fn deleting_an_unused_function_passes_the_strictest_gates() {
    let (base, folder) = (lua(CLANG_22).path(""), Folder::new());
    let base = base.display();
    folder.sh(&format!(
        "cp {base}/*.h . && sed '/^LUALIB_API void luaL_unref/,/^}}/d' {base}/lauxlib.c > lauxlib.c
         {CLANG_22} $(ls {base}/l*.o | grep -v lauxlib.o) lauxlib.c -lm -o lua"
    ));
    let report = folder.json(&format!("diff {base}/lua lua --max-drop 0 --max-lost 0"));
    assert_eq!(statuses(&report), [("L", "removed"), ("ref", "removed"), ("t", "removed")]);
}

#[test]
#[ignore = "needs g++ and clang 22"]
fn templates_overloads_and_lambdas_pair_between_gcc_and_clang() {
    let folder = Folder::new();
    folder.sh("cp $corpora/programs/templates.cpp . && g++ -O2 -g templates.cpp -o gcc && clang++-22 -O2 -g templates.cpp -o clang");
    assert!(paired_share(&folder.json("diff gcc clang --include templates.cpp")) >= 95.0);
    // Each overload keeps its own variables.
    let overloads = folder.json("diff gcc clang --function weigh");
    assert_eq!(["lost", "removed", "uncertain"].map(|name| count(&overloads, name)), [0, 0, 0]);
}

#[test]
fn rust_pairs_whole_after_a_change_of_hashes_and_mangling() {
    let folder = Folder::new();
    folder.sh("build() { rustc -O -g --edition 2021 $corpora/programs/words.rs \"$@\"; }
         build -o a -C metadata=a & build -o b -C metadata=b -C symbol-mangling-version=v0; wait $!");
    let report = folder.json("diff a b");
    assert!(count(&report, "paired") > 1000);
    assert_eq!(["lost", "removed", "added"].map(|name| count(&report, name)), [0, 0, 0]);
}

#[test]
fn removed_and_added_code_moves_no_verdict() {
    let folder = Folder::new();
    folder.write("old/shapes.c", SHAPES);
    folder.write(
        "new/shapes.c",
        SHAPES.replace("int unused(int idle) { sink = idle; return sink + idle; }\n", "")
            + "int fresh(int n) { return n; }",
    );
    folder.sh("for d in old new; do (cd $d && cc -O0 -g shapes.c); done");
    let report = folder.json("diff old/a.out new/a.out --max-drop 0 --max-lost 0");
    assert_eq!(statuses(&report), [("idle", "removed"), ("n", "added")]);
    assert_eq!(report["verdict"]["change_points"], 0.0);
}

#[test]
fn same_named_statics_pair_with_their_own_file() {
    let folder = Folder::new();
    folder.sh("for d in old deep/new; do mkdir -p $d; cp -r $corpora/cases/src/[xy] $d; done
         (cd old && cc -O0 -g -shared x/util.c y/util.c) && (cd deep/new && cc -O0 -g -shared y/util.c x/util.c)");
    let report = folder.json("diff old/a.out deep/new/a.out");
    assert_eq!((count(&report, "paired"), statuses(&report)), (4, vec![]));
}

/// At -O0 every variable is covered throughout, so the drop is the lost variables' share of the scope.
#[test]
fn lost_variables_count_as_zero_though_the_plain_percentage_holds() {
    let folder = Folder::new();
    folder.write("a.c", "int kept(int x) { return x + 1; }");
    folder.write("b.c", "int dark(int y) { return y + 1; }");
    folder.sh("cc -g -c a.c b.c && cc -shared a.o b.o -o old && cc -c b.c && cc -shared a.o b.o -o new");
    let report = folder.json("diff old new");
    assert_eq!(statuses(&report), [("y", "lost")]);
    assert_eq!([&report["new"]["coverage_percent"], &report["verdict"]["change_points"]], [100.0, -50.0]);

    let by_file = folder.json("diff old new --by file,function");
    assert_eq!(
        [&by_file["rows"][0]["file"], &by_file["rows"][0]["function"], &by_file["rows"][0]["status"]],
        ["b.c", "dark", "lost"]
    );
    assert_eq!(statuses(&folder.json("diff old new --exclude b.c")), []);
}

#[test]
fn a_path_map_pairs_a_renamed_file_for_certain() {
    let folder = Folder::new();
    folder.write("before.c", SHAPES);
    folder.write("after.c", SHAPES);
    folder.sh("cc -g before.c -o old && cc -g after.c -o new");
    assert_eq!(count(&folder.json("diff old new"), "uncertain"), 6);
    let mapped = folder.json("diff old new --path-map before.c=after.c");
    assert_eq!([count(&mapped, "paired"), count(&mapped, "uncertain")], [6, 0]);
}

#[test]
#[ignore = "needs clang 22 and Lua"]
fn a_comment_leads_with_the_verdict_links_to_source_and_fits() {
    let (old, new) = (lua("clang-22 -O0 -g").path("lua"), lua(CLANG_22).path("lua"));
    let args = format!(
        "diff {} {} --format markdown -n 0 --source-url https://example.org/{{path}}#L{{line}}",
        old.display(),
        new.display()
    );
    let comment = Folder::new().run(&args).exits(0).stdout;
    assert!(comment.starts_with("### Coverage fell"));
    assert!(comment.len() <= 65_536 && comment.len() > 20_000);
    for part in ["[`lvm.c:1159`](https://example.org/lvm.c#L1159)", "<details>", "others)", "to fit in a comment"] {
        assert!(comment.contains(part), "{part}");
    }
}

#[test]
fn one_edited_function_does_not_darken_a_renamed_unit() {
    let folder = Folder::new();
    folder.write("before.c", SHAPES);
    folder.write("after.c", SHAPES.replace("int idle", "void").replace("idle", "1"));
    folder.sh("cc -g before.c -o old && cc -g after.c -o new");
    assert_eq!(statuses(&folder.json("diff old new")), [("idle", "removed")]);
}

#[test]
fn a_unit_that_leaves_no_trace_is_named() {
    let folder = Folder::new();
    folder.write("shapes.c", SHAPES);
    folder.sh("cp $corpora/cases/src/omitted.c . && cc -g shapes.c omitted.c -o old && cc -g shapes.c -o new");
    assert!(folder.run("diff old new --max-lost 0").exits(0).stdout.contains("Taken as removed: omitted.c"));
}

#[test]
fn a_new_closure_does_not_take_the_place_of_the_next() {
    let folder = Folder::new();
    let source = |extra: &str| {
        format!("pub fn run(n: u8) -> u8 {{\n{extra}let n = (|a: u8| a ^ 1)(n);\n(|b: u8, c: u8| b & c)(n, 2) }}")
    };
    folder.write("old/lib.rs", source(""));
    folder.write("new/lib.rs", source("(|fresh: u8| fresh)(n);\n"));
    folder.sh("for d in old new; do (cd $d && rustc -g --crate-type lib --emit obj lib.rs); done");
    // A closure also takes its environment, as an unnamed parameter.
    assert_eq!(statuses(&folder.json("diff old/lib.o new/lib.o")), [("(unnamed)", "added"), ("fresh", "added")]);
}

#[test]
fn a_huge_generated_function_keeps_its_bytes_and_drops_its_lines() {
    let folder = Folder::new();
    folder.write(
        "huge.c",
        format!("void f(void) {{\n{}}}", (0..3000).map(|n| format!("int v{n} = 1;\n")).collect::<String>()),
    );
    folder.sh("cc -g -c huge.c");
    let run = folder.run("diff huge.o huge.o --format json").exits(0);
    assert!(run.stderr.contains("line figures leave out 1 function"));
    assert_eq!([&run.json()["verdict"]["variables"], &run.json()["lines"]["any_rows"]["lines"]], [3000, 0]);
}

#[test]
#[ignore = "needs clang 22"]
fn an_inlined_function_is_lost_if_its_code_stays_and_removed_if_it_goes_or_is_renamed() {
    let folder = Folder::new();
    let source =
        "volatile int sink;\nstatic void put(int what) { sink = what; }\nvoid host(int n) { put(n); sink = 0; }\n";
    for (name, source, flags) in [
        ("old", source.to_owned(), ""),
        ("flat", source.to_owned(), "-gno-inline-line-tables"),
        ("renamed", source.replace("put", "store"), ""),
        ("deleted", source.replace("put(n);", ""), ""),
    ] {
        folder.write("host.c", source);
        folder.sh(&format!("{CLANG_22} {flags} -c host.c -o {name}.o"));
    }
    for (new, status) in [("flat", "lost"), ("renamed", "removed"), ("deleted", "removed")] {
        assert!(statuses(&folder.json(&format!("diff old.o {new}.o"))).contains(&("what", status)), "{new}");
    }
}
