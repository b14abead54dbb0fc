//! The stops at which a debugger misleads although no value is wrong.

use serde_json::json;

use super::*;

fn stops(report: &Value) -> &[Value] {
    report["misleading_stops"].as_array().unwrap()
}

fn finds_none_in_a_second_unoptimised_build(folder: &Folder, compiler: &str) {
    folder.sh(&format!("{compiler} -DPLANTED=1 -fstack-protector-all -g -w a.c use.c -o same"));
    let report = folder.json("verify old same");
    assert!(stops(&report).is_empty() && count(&report, "right") > 0, "{report:#}");
}

/// The build has no inner `level`, which is how a lost scope looks in the debug info.
#[test]
#[ignore = "needs clang-22 and gdb"]
fn an_outer_namesake_that_shows_through_a_lost_scope_is_reported() {
    let source = "int main(void) {
          volatile int level = use(1);
          {
            use(level);
            #if PLANTED == 1
            int level = use(2);
            #endif
            use(0);
          }
          return use(level) - 1;
        }";
    for compiler in ["gcc", "clang"] {
        let folder = pair(compiler, source);
        let report = folder.json("verify old new");
        let [stop] = stops(&report) else { panic!("{report:#}") };
        let fields = ["kind", "variable", "line", "lost_declaration", "shown"].map(|field| stop[field].clone());
        assert_eq!(json!(fields), json!(["outer_namesake", "level", 8, 6, "1"]));
        assert!(folder.sh(text(stop, "command")).contains("$1 = 1"));
        assert!(folder.sh("gdb -batch old -ex 'break a.c:8' -ex run -ex 'print level'").contains("$1 = 2"));
        assert!(folder.run("verify old new").stdout.contains("level at a.c:8"));
        finds_none_in_a_second_unoptimised_build(&folder, compiler);
    }
}

/// gcc keeps one copy of the two branches' common tail, with the line of one of them.
#[test]
#[ignore = "needs gdb"]
fn a_stop_on_a_line_that_the_reference_never_runs_is_reported() {
    let source = "volatile int first, second;
        int main(int count, char **words) {
          if (count == 1) {
            first = 1;
            use(7);
            use(8);
          } else {
            second = 2;
            use(7);
            use(8);
          }
          return use(count) < 0;
        }";
    let folder = pair("gcc", source);
    folder.sh("gcc -Os -g -w a.c use.c -o new");
    let mut total = 0;
    for (arguments, lines_not_run) in [("", 8..=10), ("word", 4..=6)] {
        let report = report(&folder, &format!("old new -- {arguments}"));
        for stop in stops(&report) {
            let line = stop["line"].as_u64().unwrap();
            assert!(stop["kind"] == "line_never_run" && lines_not_run.contains(&line), "{stop:#}");
            assert!(folder.sh(text(stop, "command")).contains(&format!("at a.c:{line}\n")));
            let in_reference = folder.sh(&format!("gdb -batch old -ex 'break a.c:{line}' -ex 'run {arguments}'"));
            assert!(in_reference.contains("exited normally"), "{in_reference}");
            total += 1;
        }
    }
    assert!(total > 0);
    finds_none_in_a_second_unoptimised_build(&folder, "gcc");
}
