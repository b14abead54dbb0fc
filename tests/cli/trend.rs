//! Three or more builds as a series.

use serde_json::{Value, json};

use crate::gates::builds;
use crate::support::Folder;

/// Of two equal functions, `new` has lost the variable of one, and `same` is `new` again.
fn series() -> Folder {
    let folder = builds();
    folder.sh("cp new same && cp old '<first>'");
    folder.run("snapshot old -o old.dbgstats").exits(0);
    folder
}

fn column(report: &Value, name: &str) -> Value {
    report["rows"].as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[test]
fn each_step_is_the_diff_of_its_two_builds() {
    let folder = series();
    let report = folder.json("diff <first> old.dbgstats new same");
    assert_eq!(column(&report, "change_points"), json!([null, 0.0, -50.0, 0.0]));
    assert_eq!(column(&report, "cumulative_points"), json!([0.0, 0.0, -50.0, -50.0]));
    assert_eq!(column(&report, "lost"), json!([null, 0, 1, 0]));
    let step = folder.json("diff old new");
    assert_eq!(report["steps"][1]["verdict"], step["verdict"]);
    assert_eq!(report["rows"][2]["debug_bytes"], step["new"]["debug_bytes"]);
    let csv = folder.run("diff old new same --format csv").exits(0).stdout;
    assert!(csv.starts_with("build,change_points,") && csv.lines().count() == 4, "{csv}");
}

#[test]
fn markdown_has_a_sparkline_and_the_plot_leads_to_each_step() {
    let folder = series();
    folder.run("diff <first> old new same -o trend.md -o trend.html").exits(0);
    assert!(folder.read("trend.md").contains(": ██▁▁ "));
    let page = folder.read("trend.html");
    assert!(page.contains("<a href=\"#step-2\">") && !page.contains("<first>"));
    let step = page.split("<section id=\"step-2\">").nth(1).unwrap().split("</section>").next().unwrap();
    assert!(step.contains("vendor/b.c") && step.contains("dark"), "{step}");
}

#[test]
fn gates_judge_every_step() {
    let folder = series();
    let run = folder.run("diff old new same --max-drop 1").exits(1);
    assert!(run.stderr.contains("FAILED max-drop 1 for new") && !run.stderr.contains("same"), "{}", run.stderr);
    folder.run("diff new same new --max-drop 0").exits(0);
    folder.run("diff old new missing").refused(&["missing"]);
}

#[test]
fn a_step_with_nothing_to_compare_leaves_the_rest_unknown() {
    let folder = series();
    folder.write("other.c", "int other(long z) { return z; }");
    folder.sh("cc -g -shared other.c -o other");
    assert_eq!(column(&folder.json("diff old other other"), "cumulative_points"), json!([0.0, null, null]));
}
