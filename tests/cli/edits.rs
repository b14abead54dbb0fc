//! Telling an edit of the source from a regression.

use serde_json::Value;

use crate::diff::{count, statuses};
use crate::support::Folder;

const STRICT: &str = "--max-drop 0.5 --max-lost 0";
const COMPILERS: [&str; 2] = ["gcc -O2 -g", "clang-22 -O2 -g"];

const RUN: &str = "\
int use(long);
int run(int n) {
  int debugging = use(1);
  use(debugging);
  int result = use(n);
  use(result);
  int last = use(2);
  use(last);
  return result + n + last;
}
";

const SUM: &str = "\
int run(int *p, int n) {
  int sum = 0;
  for (int i = 0; i < n; i++) sum += use(p[i]);
  return sum;
}
";

/// `old.o` and `new.o`, each from its command and its text of `a.c`.
fn built(old: (&str, &str), new: (&str, &str)) -> Folder {
    let folder = Folder::new();
    for (name, (compiler, source)) in [("old", old), ("new", new)] {
        folder.write("a.c", source);
        folder.sh(&format!("{compiler} -c a.c -o {name}.o"));
    }
    folder
}

fn edited(compiler: &str, old: &str, new: &str) -> Folder {
    built((compiler, old), (compiler, new))
}

fn without(source: &str, word: &str) -> String {
    source.split_inclusive('\n').filter(|line| !line.contains(word)).collect()
}

fn named<'a>(report: &'a Value, status: &str) -> Vec<&'a str> {
    statuses(report).into_iter().filter(|row| row.1 == status).map(|row| row.0).collect()
}

#[test]
#[ignore = "needs clang 22"]
fn a_deleted_variable_is_removed() {
    for compiler in COMPILERS {
        let report = edited(compiler, RUN, &without(RUN, "debugging")).json("diff old.o new.o --max-lost 0");
        assert_eq!(named(&report, "removed"), ["debugging"], "{compiler}");
    }
}

#[test]
#[ignore = "needs clang 22"]
fn everyday_edits_lose_nothing() {
    let timed = RUN.replace(
        "  return",
        "  int start = use(3);\n  use(4);\n  use(5);\n  int stop = use(3);\n  use(stop - start);\n  return",
    );
    let inlined = without(&without(RUN, "int debugging"), "int last")
        .replace("(debugging)", "(use(1))")
        .replace("(last)", "(use(2))");
    for (old, new) in [
        (&*timed, without(&without(&timed, "start"), "stop")),
        (RUN, inlined.replace(" + last", "")),
        (
            RUN,
            without(&without(RUN, "debugging"), "(last)").replace("  int last = use(2);\n", "").replace(" + last", ""),
        ),
        (RUN, RUN.replace("debugging", "renamed")),
        (RUN, without(RUN, "debugging").replace("  int result", "  // One.\n  // Two.\n  int result")),
        (RUN, RUN.replace("int n)", "void)").replace("(n)", "(0)").replace(" + n", "")),
    ] {
        for compiler in COMPILERS {
            assert_eq!(
                named(&edited(compiler, old, &new).json("diff old.o new.o"), "lost"),
                [""; 0],
                "{compiler}: {new}"
            );
        }
    }
}

#[test]
#[ignore = "needs clang 22"]
fn a_deletion_excuses_no_loss_in_the_same_function() {
    for hidden in ["result", "last"] {
        let new = without(RUN, "debugging")
            .replace(&format!("int {hidden}"), &format!("__attribute__((nodebug)) int {hidden}"));
        let folder = edited(COMPILERS[1], RUN, &new);
        let report = folder.run("diff old.o new.o --max-lost 0 --format json").exits(1).json();
        assert_eq!([named(&report, "removed"), named(&report, "lost")], [["debugging"], [hidden]]);
    }
}

#[test]
#[ignore = "needs clang 22"]
fn a_deletion_excuses_no_loss_in_the_same_file() {
    let old = format!("{RUN}{}", SUM.replace("run", "total"));
    let new = without(&old, "debugging").replace("int total", "__attribute__((nodebug)) int total");
    let report = edited(COMPILERS[1], &old, &new).json("diff old.o new.o");
    assert_eq!(named(&report, "removed"), ["debugging"]);
    assert_eq!(named(&report, "lost"), ["i", "n", "p", "sum"]);
}

#[test]
#[ignore = "needs clang 22"]
fn a_deletion_excuses_no_change_of_flags() {
    for compiler in COMPILERS {
        let folder = built((compiler, RUN), (&format!("{compiler} -g1"), &without(RUN, "debugging")));
        let report = folder.run("diff old.o new.o --max-lost 0 --format json").exits(1).json();
        assert!(["last", "n", "result"].iter().all(|name| named(&report, "lost").contains(name)), "{compiler}");
    }
    let old = RUN.replace("  return", "  int constant = 7;\n  return");
    let untracked = ("gcc -O2 -g -fno-var-tracking-assignments", &*without(&old, "debugging"));
    let run = built((COMPILERS[0], &old), untracked).run(&format!("diff old.o new.o {STRICT} --format json")).exits(1);
    assert_eq!(named(&run.json(), "removed"), ["debugging"]);
    assert!(named(&run.json(), "regressed").contains(&"constant"));
}

#[test]
#[ignore = "needs clang 22"]
fn variables_that_move_with_their_code_pair_there() {
    let old = format!("int use(long);\n{SUM}");
    let new = old.replace("int run", "static int run_all") + "int run(int *p, int n) { return run_all(p, n); }\n";
    for compiler in COMPILERS {
        let report = edited(compiler, &old, &new).json(&format!("diff old.o new.o {STRICT}"));
        assert_eq!(["paired", "lost", "removed"].map(|name| count(&report, name)), [4, 0, 0], "{compiler}");
        assert_eq!(named(&report, "added"), ["n", "p"]);
    }
}

#[test]
fn a_move_excuses_no_loss_in_the_moved_code() {
    let old = format!("int use(long);\n{SUM}");
    let new = old.replace("int run", "int renamed");
    let folder = built((COMPILERS[0], &old), ("gcc -O2 -g -fno-var-tracking", &new));
    let report = folder.run("diff old.o new.o --max-drop 0.5 --format json").exits(1).json();
    assert_eq!(count(&report, "paired"), 4);
}

#[test]
fn a_namesake_added_above_others_takes_the_place_of_none() {
    let source = |extra: &str| {
        format!(
            "int use(long); int get(void);\nvoid run(int a, int b) {{\n{extra}\
             if (b) {{ int r = get(); use(r); use(r); use(r); use(r); }}\n\
             if (a > 5) {{ int r = get(); use(r); use(1); use(2); use(3); }}\n}}\n"
        )
    };
    let extra = "if (a == 3) {\nint r = get(); use(r); use(7); use(8); use(9); use(10); }\n";
    let report = edited(COMPILERS[0], &source(""), &source(extra)).json("diff old.o new.o");
    let added = report["rows"].as_array().unwrap().iter().filter(|row| row["status"] == "added");
    assert_eq!(added.map(|row| &row["line"]).collect::<Vec<_>>(), [4]);
}

#[test]
fn a_function_name_that_goes_with_its_assert_is_not_judged() {
    let old = format!("#include <assert.h>\nint use(long);\n{}", SUM.replace("  int sum", "  assert(p);\n  int sum"));
    let report =
        edited(COMPILERS[0], &old, &old.replace("  assert(p);", "")).json(&format!("diff old.o new.o {STRICT}"));
    assert_eq!([&report["verdict"]["variables"], &report["old"]["variables"], &report["new"]["variables"]], [4, 5, 4]);
}

#[test]
fn a_deleted_file_takes_its_static_initialiser_with_it() {
    let folder = Folder::new();
    for part in ["a", "b", "c"] {
        let source = format!("#include <iostream>\nint {part}(int x) {{ std::cout << x; return x; }}\n");
        folder.write(&format!("{part}.cc"), source);
    }
    folder.sh("g++ -O2 -g -fPIC -c ?.cc && g++ -shared a.o b.o c.o -o old && g++ -shared a.o b.o -o new");
    assert_eq!(folder.json(&format!("diff old new {STRICT}"))["verdict"]["change_points"], 0.0);
}

#[test]
fn a_binding_deleted_from_rust_is_removed() {
    let folder = Folder::new();
    let source = "use std::hint::black_box;\n#[unsafe(no_mangle)]\npub fn run(n: u32) -> u32 {\n\
                  let debugging = black_box(1);\nblack_box(debugging);\nlet result = black_box(n);\nblack_box(result) + n\n}\n";
    for (name, source) in [("old", source), ("new", &without(source, "debugging"))] {
        folder.write("lib.rs", source);
        folder.sh(&format!("rustc -O -g --edition 2021 --crate-type lib --emit obj lib.rs -o {name}.o"));
    }
    assert!(named(&folder.json("diff old.o new.o --max-lost 0"), "removed").contains(&"debugging"));
}
