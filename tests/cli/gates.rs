//! Gates, and the configuration file that holds them.

use crate::support::Folder;

/// Two functions of equal size at -O0. `new` has lost the variable of the one in `vendor`.
pub fn builds() -> Folder {
    let folder = Folder::new();
    folder.write("core/a.c", "int kept(int x) { return x + 1; }");
    folder.write("vendor/b.c", "int dark(int y) { return y + 1; }");
    folder.sh("cc -g -c core/a.c vendor/b.c && cc -shared a.o b.o -o old && cc -g1 -c vendor/b.c && cc -shared a.o b.o -o new");
    folder
}

#[test]
fn a_failed_gate_says_by_how_much_and_why_after_writing_the_report() {
    let folder = builds();
    let run = folder.run("diff old new --max-drop 20 -o report.md").exits(1);
    let sentence =
        "FAILED max-drop 20: coverage dropped 50.0 points, 30.0 too many; mostly in vendor/b.c (50.0 points)";
    assert!(run.stdout.contains(sentence) && run.stderr.contains(sentence), "{}", run.stdout);
    assert!(folder.read("report.md").contains("FAILED max-drop"));
}

#[test]
fn limits_are_inclusive() {
    let folder = builds();
    for (gate, code) in [
        ("--max-drop 50", 0),
        ("--max-drop 49.99", 1),
        ("--max-lost 1", 0),
        ("--max-lost 0", 1),
        ("--max-size-growth 50", 0),
    ] {
        folder.run(&format!("diff old new {gate}")).exits(code);
    }
    folder.run("diff old old --max-size-growth 0").exits(0);
    folder.sh("cc -g3 -shared core/a.c vendor/b.c -o macros");
    assert!(folder.run("diff old macros --max-size-growth 50%").exits(1).stderr.contains(".debug_macro"));
    folder.run("old --min-coverage 100").exits(0);
    folder.run("old --min-coverage 101").refused(&["0 to 100"]);
    folder.run("diff old new --max-drop NaN").refused(&["0 or more"]);
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn a_minimum_fails_a_half_covered_build() {
    let folder = Folder::new();
    folder.sh("as --defsym CASE=1 $corpora/cases/src/lists.s -o half.o");
    folder.run("half.o --min-coverage 50").exits(0);
    assert!(
        folder.run("half.o --min-coverage 50.001").exits(1).stderr.contains("coverage is 50.0%, 0.001 points short")
    );
}

#[test]
fn nothing_measured_never_passes() {
    let folder = builds();
    folder.run("old --include nowhere --min-coverage 0").refused(&["match no function"]);
    folder.run("diff old new --function nobody --max-drop 100").refused(&["match no function"]);
    folder.run("b.o --min-coverage 0").exits(1);
    folder.run("diff a.o b.o --exclude nowhere --max-drop 100").exits(1);
    folder.write("dbgstats.toml", "[[budget]]\npath = 'nowhere/**'\nmax-drop = 100\n");
    assert!(folder.run("diff old new").exits(1).stderr.contains("its path matches no function"));
}

#[test]
fn incomplete_input_never_passes() {
    let folder = builds();
    folder.sh("cc -g -gsplit-dwarf -c vendor/b.c && cc -shared a.o b.o -o part && rm b.dwo");
    folder.run("part --min-coverage 0").refused(&["b.dwo"]);
    assert!(folder.run("part --min-coverage 0 --allow-incomplete").exits(1).stderr.contains("the input is incomplete"));
    folder.run("diff old part --max-drop 100 --allow-incomplete").exits(1);
}

#[test]
fn budgets_apply_to_their_paths_and_flags_override_the_file() {
    let folder = builds();
    folder.write("dbgstats.toml", "max-drop = 10\n[[budget]]\npath = 'core/**'\nmax-lost = 0\nmin-coverage = 100\n");
    folder.run("diff old new").exits(1);
    folder.run("diff old new --max-drop 60").exits(0);
    folder.write("strict.toml", "[[budget]]\npath = ['vendor']\nmax-lost = 0\n");
    assert!(folder.run("diff old new --config strict.toml").exits(1).stderr.contains("FAILED max-lost 0 for vendor"));
}

#[test]
fn an_accepted_regression_is_listed_and_not_judged() {
    let folder = builds();
    let config = |variable: &str| {
        format!(
            "max-drop = 0\nmax-lost = 0\n[[accept]]\nfunction = 'dark'\nvariable = '{variable}'\nreason = 'vendored'\n"
        )
    };
    folder.write("dbgstats.toml", config("y"));
    assert_eq!(folder.json("diff old new")["rows"][0]["accepted"], true);
    assert!(folder.run("diff old new --details").stdout.contains("Accepted regressions (1)"));
    assert!(folder.run("diff old new").stdout.contains("on the same 1 variable, leaving out 1 accepted\n"));
    folder.write("dbgstats.toml", config("z"));
    folder.run("diff old new").exits(1);
}

#[test]
fn accepted_gains_hide_no_drop_elsewhere() {
    let folder = Folder::new();
    for name in ["a", "b"] {
        let body = "{ int x = use(n); use(x); use(1); use(2); use(3); return 0; }";
        folder.write(&format!("{name}.c"), format!("int use(long); int {name}(int n) {body}"));
    }
    folder.sh("gcc -O2 -g -fPIC -c a.c; gcc -O0 -g -fPIC -c b.c; gcc -shared a.o b.o -o old
         gcc -O0 -g -fPIC -c a.c; gcc -O2 -g -fPIC -c b.c; gcc -shared a.o b.o -o new");
    folder.run("diff old new --max-drop 15").exits(0);
    let of_b = folder.json("diff old new --include b.c")["verdict"].clone();
    folder.write("dbgstats.toml", "[[accept]]\npath = 'a.c'\n");
    assert_eq!(folder.run("diff old new --max-drop 15 --format json").exits(1).json()["verdict"], of_b);
}

#[test]
fn a_faulty_configuration_is_refused_at_its_line() {
    let folder = builds();
    for (text, words) in [
        ("rows = 5\n\nmax-dorp = 1\n", ["dbgstats.toml:3", "unknown key `max-dorp`"]),
        ("[[budget]]\npath = 'a'\nmax_lost = 1\n", ["dbgstats.toml:3", "max-lost"]),
        ("\nmin-coverage = 120\n", ["dbgstats.toml:2", "0 to 100"]),
        ("[budget]\npath = 'a'\n", ["dbgstats.toml:1", "[[budget]]"]),
        ("max-drop = '1%'\n", ["dbgstats.toml:1", "a number, without quotes"]),
        ("by = 'files'\n", ["dbgstats.toml:1", "`file`"]),
        ("[[accept]]\nreason = 'all'\n", ["dbgstats.toml", "needs path, function or variable"]),
    ] {
        folder.write("dbgstats.toml", text);
        folder.run("old").refused(&words);
    }
    folder.run("old --config missing.toml").refused(&["missing.toml"]);
}

#[test]
fn a_configuration_saved_on_windows_reads_the_same() {
    let folder = builds();
    folder.write("dbgstats.toml", "\u{feff}max-drop = 10\r\nexclude = \"vendor/**\"\r\n");
    assert_eq!(folder.json("diff old new")["gates"][0]["value"], 0.0);
}

#[test]
fn a_budget_lets_through_the_change_that_adds_its_path() {
    let folder = builds();
    folder.write("dbgstats.toml", "[[budget]]\npath = 'vendor/**'\nmax-lost = 0\n");
    folder.run("diff a.o old").exits(0);
}

#[test]
fn a_budget_passes_when_its_code_is_removed_or_filtered_out_but_not_when_it_goes_dark() {
    let folder = builds();
    folder.write("dbgstats.toml", "[[budget]]\npath = 'vendor/**'\nmin-coverage = 90\nmax-lost = 0\n");
    assert!(
        folder
            .run("diff old a.o")
            .exits(0)
            .stdout
            .contains("Passed min-coverage 90 for vendor/**: its code was removed")
    );
    folder.run("diff old new --include core").exits(0);
    folder.run("new --include core").exits(0);
    assert!(folder.run("diff old new").exits(1).stderr.contains("FAILED min-coverage"));
}

#[test]
fn the_file_takes_values_as_flags_do_and_points_out_idle_entries() {
    let folder = builds();
    folder.write("dbgstats.toml", "by = 'file, function'\nformat = 'md'\n");
    assert!(folder.run("old").exits(0).stdout.contains("| File / function"));
    folder.write("dbgstats.toml", "rows = 1\nexclude = ['a', 'b[']\n");
    folder.run("old").refused(&["dbgstats.toml:2", "bad glob"]);
    folder
        .write("dbgstats.toml", "[[accept]]\nfunction = 'dark'\nreason = 'vendored'\n[[accept]]\nfunction = 'drak'\n");
    let run = folder.run("diff old new --details").exits(0);
    assert!(run.stdout.contains("1 variable: vendored"), "{}", run.stdout);
    assert_eq!(run.stderr, "dbgstats: warning: [[accept]] number 2 matches no variable of old\n");
}
