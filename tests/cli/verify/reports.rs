//! Refusals, filters, formats and the gate.

use super::*;

/// The two builds exit with different statuses, so no value of either can be trusted.
#[test]
fn a_saved_result_that_was_not_judged_is_refused() {
    let folder = processes::program("", "exit(PLANTED);");
    folder.run("verify old new -o unjudged.json").exits(1);
    let words = ["unjudged.json", "was not judged", "differ in their exit status"];
    folder.run("blame --from unjudged.json -- gcc -O2 -g -DPLANTED=2 a.c use.c -o new").refused(&words);
    folder.run("verify old new --baseline unjudged.json").refused(&words);
}

const TWO_FINDINGS: &str = "__attribute__((noinline)) void helper(void) {
  int minus = -PLANTED;
  use(0);
}
void unreached(int never) { use(never); }
int main(void) {
  int planted = PLANTED, fine = use(4);
  helper();
  return use(fine) - 4;
}
";

#[test]
fn what_cannot_be_verified_is_refused_by_name() {
    let folder = pair("gcc", TWO_FINDINGS);
    folder.sh("gcc -g -DPLANTED=1 -c a.c; gcc -g -shared -fPIC use.c -o lib.so; gcc -DPLANTED=1 a.c use.c -o bare");
    folder
        .sh("gcc -g -c use.c; gcc -g -O2 -DPLANTED=1 a.c use.o -o mixed; cp old locked; chmod -x locked; mkfifo pipe");
    folder.run("snapshot old -o old.dbgstats").exits(0);
    for (arguments, words) in [
        ("new old", "new: is optimised"),
        ("mixed new", "mixed: is optimised (a.c)"),
        ("a.o new", "a.o: is an object"),
        ("old lib.so", "lib.so: is an object, a library"),
        ("old.dbgstats new", "old.dbgstats: is a snapshot"),
        ("old .", "is a folder"),
        ("bare new", "no debug info"),
        ("locked new", "locked: cannot be run"),
        ("old new --stdin missing", "missing"),
        ("old new --stdin pipe", "pipe: is not a plain file"),
        ("old new --timeout 0", "seconds"),
        ("old new --function nothing", "match no function"),
    ] {
        folder.run(&format!("verify {arguments}")).refused(&[words]);
    }
}

#[test]
fn filters_groups_and_formats_agree() {
    let folder = pair("gcc", TWO_FINDINGS);
    let whole = report(&folder, "old new --by file,function");
    let groups = whole["groups"].as_array().unwrap();
    for verdict in ["right", "wrong", "values"] {
        assert_eq!(groups.iter().map(|group| group[verdict].as_u64().unwrap()).sum::<u64>(), count(&whole, verdict));
    }
    // All but `unreached` run.
    assert_eq!(whole["reach"]["functions"], serde_json::json!({"reached": 3, "all": 4}));
    let helper = report(&folder, "old new --function helper");
    assert_eq!(Vec::from_iter(found(&helper)), ["minus"]);
    assert_eq!(helper["totals"]["wrong"], groups.iter().find(|it| it["function"] == "helper").unwrap()["wrong"]);
    assert_eq!(count(&folder.json("verify old new --include use.c"), "wrong"), 0);

    let table = folder.run("verify old new --details -o r.csv -o r.md -o r.html").exits(1).stdout;
    for written in [table, folder.read("r.csv"), folder.read("r.md"), folder.read("r.html")] {
        assert!(["minus", "planted", "gdb -batch"].iter().all(|word| written.contains(word)), "{written}");
    }
    assert!(
        folder.run("verify old new --by file --format csv").stdout.starts_with("file,right,unassigned,stale,wrong")
    );
}

#[test]
fn a_limit_and_accepted_variables_let_known_bugs_pass() {
    let folder = pair("gcc", TWO_FINDINGS);
    folder.run("verify old new --max-wrong 99").exits(0);
    assert!(folder.run("verify old new --max-wrong 1").exits(1).stdout.contains("FAILED max-wrong 1"));
    folder.write("dbgstats.toml", "[[accept]]\nfunction = \"helper\"\nreason = \"known\"\n");
    assert!(folder.run("verify old new").exits(1).stdout.contains("Accepted 1 variable: known"));
    folder.write("dbgstats.toml", "max-wrong = 0\n[[accept]]\nvariable = [\"minus\", \"planted\"]\n");
    let report = folder.json("verify old new");
    assert!(report["gates"][0]["passed"] == true && rows(&report).iter().all(|row| row["accepted"] == true));
}

#[test]
#[ignore = "needs clang-22"]
fn a_reference_from_older_source_is_refused() {
    for (compiler, edit, evidence) in
        [("clang", "s/use(4)/use(5)/", "checksums differ"), ("gcc", "/minus/G", "main is at line 6")]
    {
        let folder = pair(compiler, TWO_FINDINGS);
        folder.sh(&format!("sed -i '{edit}' a.c; {compiler} -O2 -g -w -DPLANTED=1 a.c use.c -o new"));
        folder.run("verify old new").refused(&["old: is built from another version of a.c", evidence]);
    }
}

#[test]
fn a_function_that_the_preprocessor_chooses_is_no_sign_of_other_source() {
    let alternatives =
        "#if PLANTED == 1\nint last(int it) { return it; }\n#else\nint last(int it) { return -it; }\n#endif\n";
    assert_eq!(rows(&report(&pair("gcc", &format!("{TWO_FINDINGS}{alternatives}")), "old new")).len(), 2);
}

#[test]
fn a_filter_that_matches_nothing_is_refused_before_the_runs_unless_a_module_may_come_late() {
    for (statement, has_run) in [("", false), ("if (count > 1) system(words[1]);", true)] {
        let source = format!("int main(int count, char **words) {{\n fopen(\"ran\", \"w\");\n {statement}\n}}");
        let folder = pair("gcc", &source);
        for filter in ["--function nothing", "--include nothing.c"] {
            folder.run(&format!("verify old new {filter}")).refused(&["match no function"]);
            assert_eq!(folder.path("ran").exists(), has_run);
        }
    }
}
