//! The gate on code that has no variable information.

use serde_json::json;

use crate::support::{Folder, repository};

/// `a.c`, `lib/b.c` and `c.c` hold one function each, all of the same size.
fn sources() -> Folder {
    let folder = Folder::new();
    for (path, name) in [("a.c", "a"), ("lib/b.c", "b"), ("c.c", "c")] {
        folder.write(path, format!("int {name}(int n) {{ int twice = 2 * n; return twice; }}"));
    }
    folder
}

/// Links the first sources, each compiled at its level of `-g`.
fn link(folder: &Folder, compiler: &str, name: &str, levels: &[u8]) {
    let compile =
        |(source, level)| format!("{compiler} -g{level} -fPIC -c {source} -o objects/{level}$(basename {source}).o\n");
    let commands: String = ["a.c", "lib/b.c", "c.c"].iter().zip(levels).map(compile).collect();
    folder.sh(&format!("mkdir objects\n{commands}{compiler} -shared objects/*.o -o {name} && rm -r objects"));
}

fn share(folder: &Folder, args: &str) -> f64 {
    folder.json(&format!("{args} --max-undescribed 100"))["gates"][0]["value"].as_f64().unwrap()
}

#[test]
#[ignore = "needs clang 22"]
fn a_new_file_without_variables_fails_by_name() {
    for compiler in ["gcc", "clang-22"] {
        let folder = sources();
        link(&folder, compiler, "old", &[2]);
        link(&folder, compiler, "new", &[2, 2]);
        assert_eq!([share(&folder, "diff old new"), share(&folder, "new")], [0.0; 2]);
        for (level, cause) in [(1, "built with lines only"), (0, "built without -g")] {
            link(&folder, compiler, "new", &[2, level]);
            assert_eq!([share(&folder, "diff old new"), share(&folder, "new")], [50.0; 2], "{compiler} -g{level}");
            assert!(folder.run("diff old new --max-undescribed 0").exits(1).stderr.contains("b.c (50.0%)"));
            let ungated = folder.run("diff old new").exits(0).stdout;
            assert!(ungated.contains("b.c, ") && ungated.contains(cause), "{ungated}");
            assert!(folder.run("diff old new --format csv").exits(0).stderr.contains(cause));
        }
    }
}

#[test]
#[ignore = "needs clang 14 and 22"]
fn call_sites_do_not_pass_for_variable_information() {
    let folder = Folder::new();
    folder.write("a.c", "int use(long); int run(int n) { use(n); return use(1) + n; }");
    for compiler in
        ["gcc", "gcc -x c++", "clang-14", "clang-22", "clang-22 -x c++", "clang-22 --target=aarch64-linux-gnu"]
    {
        folder.sh(&format!("{compiler} -O2 -g -c a.c -o old.o && {compiler} -O2 -g1 -c a.c -o new.o"));
        assert_eq!(share(&folder, "diff old.o new.o"), 100.0, "{compiler}");
        assert!(folder.run("diff old.o new.o").exits(0).stdout.contains("built with lines only"), "{compiler}");
    }
}

#[test]
fn a_diff_judges_only_what_is_newly_so() {
    let folder = sources();
    for before in [0, 1] {
        link(&folder, "gcc", "old", &[2, before, 2]);
        for (now, of_c) in [(0, 2), (1, 2), (before, 0), (before, 1)] {
            link(&folder, "gcc", "new", &[2, now, of_c]);
            let expected = if of_c == 2 { 0.0 } else { 100.0 / 3.0 };
            assert!((share(&folder, "diff old new") - expected).abs() < 0.01, "{before} {now} {of_c}");
        }
    }
}

#[test]
#[ignore = "needs clang 22"]
fn a_file_that_declares_no_variable_is_described() {
    for compiler in ["gcc", "clang-22"] {
        let folder = sources();
        folder.write("lib/b.c", "void b(void) {}");
        link(&folder, compiler, "new", &[2, 2]);
        assert_eq!(share(&folder, "new"), 0.0, "{compiler}");
    }
}

#[test]
fn budgets_filters_and_acceptances_apply() {
    let folder = sources();
    link(&folder, "gcc", "old", &[2]);
    link(&folder, "gcc", "new", &[2, 1]);
    assert_eq!(share(&folder, "diff old new --exclude lib"), 0.0);
    for (config, code) in [
        ("[[budget]]\npath = 'lib/**'\nmax-undescribed = 99", 1),
        ("[[budget]]\npath = 'a.c'\nmax-undescribed = 0", 0),
        ("max-undescribed = 49", 1),
        ("max-undescribed = 0\n[[accept]]\npath = 'lib/**'", 0),
    ] {
        folder.write("dbgstats.toml", config);
        folder.run("diff old new").exits(code);
    }
}

#[test]
fn a_crate_with_lines_only_is_named_and_the_standard_library_is_not() {
    let folder = Folder::new();
    folder.sh("cp $corpora/programs/words.rs app.rs
         for level in 2 1; do mkdir $level; rustc -O -C debuginfo=$level --edition 2021 app.rs --out-dir $level; done");
    let run = folder.run("diff 2/app 1/app --max-undescribed 0 --max-drop 0.5 --format json").exits(1);
    assert_eq!(run.stderr.matches("mostly in app (").count(), 2, "{}", run.stderr);
    let code = run.json()["build_changes"]["newly_undescribed"].clone();
    assert_eq!(code.as_array().unwrap().iter().map(|it| &it["name"]).collect::<Vec<_>>(), ["app"]);
}

#[test]
fn more_of_rusts_standard_library_is_no_fault_and_a_crate_without_debug_info_is() {
    let folder = Folder::new();
    folder.write("dep.rs", "#[inline(never)] pub fn work(n: usize) -> usize { n.pow(n as u32) }");
    folder.write("old.rs", "fn main() { let n = std::env::args().count(); println!(\"{n}\"); }");
    folder.write(
        "new.rs",
        "fn main() { let n = std::env::args().count();
             let map: std::collections::HashMap<_, _> = (0..n).map(|i| (i, u128::MAX / dep::work(i) as u128)).collect();
             println!(\"{map:?}\"); }",
    );
    folder.sh("build() { rustc -O --edition 2021 \"$@\"; }; build -g old.rs
         for level in 0 2; do build -C debuginfo=$level --crate-type lib dep.rs; build -g new.rs --extern dep=libdep.rlib -o new$level; done");
    assert_eq!([share(&folder, "diff old new2"), share(&folder, "new2")], [0.0; 2]);
    assert!(folder.run("diff old new0 --max-undescribed 0").exits(1).stderr.contains("mostly in dep"));
}

#[test]
fn what_cannot_be_measured_does_not_pass() {
    let folder = sources();
    link(&folder, "gcc", "new", &[2, 0]);
    folder.sh("objcopy --strip-all --keep-section='.debug_*' new nameless");
    assert!(folder.run("nameless --max-undescribed 100").exits(1).stderr.contains("not measured"));

    std::fs::copy(repository().join("tests/data/version-1.dbgstats"), folder.path("old.dbgstats")).unwrap();
    let run = folder.run("diff old.dbgstats new --max-undescribed 100 --format json").exits(1);
    assert!(run.stderr.contains("not measured"), "{}", run.stderr);
    assert_eq!(run.json()["build_changes"]["newly_undescribed"], json!(null));
}

#[test]
fn a_snapshot_keeps_what_the_gate_needs() {
    let folder = sources();
    link(&folder, "gcc", "old", &[2]);
    link(&folder, "gcc", "new", &[2, 1, 0]);
    folder.run("snapshot old -o old.dbgstats").exits(0);
    folder.run("snapshot new -o new.dbgstats").exits(0);
    assert!((share(&folder, "diff old.dbgstats new.dbgstats") - 200.0 / 3.0).abs() < 0.01);
}
