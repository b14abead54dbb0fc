//! What a comment says first: the failure, its cause, and little else.

use serde_json::json;

use crate::gates::builds;
use crate::support::Folder;

const SOURCE: &str = "int use(long); int run(int n) { int a = n * 3, b = 7; use(n); use(1); return use(n); }";

fn compiled(old: &str, new: &str) -> Folder {
    let folder = Folder::new();
    folder.write("a.c", SOURCE);
    folder.sh(&format!("{old} -c a.c -o old.o && {new} -c a.c -o new.o"));
    folder
}

fn first_lines(text: &str, count: usize) -> String {
    text.split_inclusive('\n').take(count).collect()
}

#[test]
fn a_failed_gate_comes_first_and_the_flag_within_five_lines() {
    let folder = compiled("gcc -O2 -g", "gcc -O2 -g -Wall -fno-var-tracking-assignments");
    let comment = folder.run("diff old.o new.o --max-drop 0.5 --max-lost 9 --format markdown").exits(1).stdout;
    assert!(comment.starts_with("### FAILED max-drop 0.5\n"), "{comment}");
    assert!(first_lines(&comment, 5).contains("added `-fno-var-tracking-assignments` in 1 unit"), "{comment}");
    let flags = json!([{"added": ["-fno-var-tracking-assignments"], "removed": [], "units": ["a.c"]}]);
    assert_eq!(folder.json("diff old.o new.o")["build_changes"]["flags"], flags);
}

#[test]
#[ignore = "needs clang 14 and 22"]
fn clangs_version_and_recorded_flags_are_named() {
    let changes = compiled("clang-14 -O2 -g", "clang-22 -O2 -g").json("diff old.o new.o")["build_changes"].clone();
    let version = |side: &str| changes["compilers"][0][side].as_str().unwrap();
    assert!(version("old").contains("version 14.") && version("new").contains("version 22."), "{changes}");
    for record in ["-grecord-command-line", "-frecord-command-line"] {
        let folder = compiled(&format!("clang-22 -O1 -g {record}"), &format!("clang-22 -O2 -g {record}"));
        let changes = folder.json("diff old.o new.o")["build_changes"].clone();
        assert_eq!(changes["flags"], json!([{"added": ["-O2"], "removed": ["-O1"], "units": ["a.c"]}]), "{record}");
        assert_eq!(changes["compilers"], json!([]));
    }
}

#[test]
fn a_comment_that_passes_has_ten_lines_at_most_before_its_fold() {
    let folder = builds();
    let budgets: String = (0..20).map(|limit| format!("[[budget]]\npath = 'core'\nmax-lost = {limit}\n")).collect();
    folder.write("dbgstats.toml", format!("max-drop = 50\n{budgets}"));
    let comment = folder.run("diff old new --format markdown").exits(0).stdout;
    let (open, folded) = comment.split_once("<details>").unwrap();
    assert!(open.lines().count() <= 10 && open.contains("vendor/b.c"), "{open}");
    assert!(folded.ends_with("</details>\n") && folded.matches("<details>").count() == 0, "{folded}");
}

/// A statement more adds a few bytes to a long scope, in which `late` is covered only at the end.
#[test]
fn a_row_that_barely_moved_is_summed_for_people_and_kept_for_programs() {
    let folder = Folder::new();
    for (name, calls) in [("old", 100), ("new", 101)] {
        let calls = "use(0); ".repeat(calls);
        let tail = "use(1); ".repeat(100);
        folder
            .write("a.c", format!("int use(long); int run(void) {{ {calls} int late = use(2); {tail} return late; }}"));
        folder.sh(&format!("gcc -O2 -g -c a.c -o {name}.o"));
    }
    assert_eq!(folder.json("diff old.o new.o")["rows"][0]["status"], "regressed");
    assert!(!folder.run("diff old.o new.o").exits(0).stdout.contains("late"));
    assert!(folder.run("diff old.o new.o -n 0").exits(0).stdout.contains("late"));
}

#[test]
fn a_headline_neither_repeats_a_figure_nor_contradicts_the_total_in_silence() {
    let folder = Folder::new();
    folder.write("big.c", format!("int use(long); int big(int n) {{ {} return n; }}", "use(n); ".repeat(40_000)));
    folder.write("a.c", SOURCE);
    folder.sh("cp a.c b.c && sed -i s/run/other/ b.c && build() { gcc -O2 -g -fPIC -c \"$@\"; }
         build -O0 big.c && build a.c -o good.o && build -fno-var-tracking-assignments a.c b.c
         gcc -shared good.o b.o big.o -o old && gcc -shared good.o b.o -o half && gcc -shared a.o b.o big.o -o new");
    let headline =
        |args| first_lines(&folder.run(&format!("{args} --format markdown")).exits(0).stdout, 1).replace("&gt;", ">");
    assert!(headline("diff old new").contains("Coverage is steady at >99.9% (-0.0"));
    let diverging = headline("diff half new");
    assert!(
        diverging.contains("fell from")
            && diverging.contains("; coverage of the whole build rose because variables were added")
    );
}
