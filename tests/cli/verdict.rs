//! The default verdict on changes that teams make to a build: worse debug info fails, and a harmless change passes.

use serde_json::json;

use crate::support::Folder;
use crate::support::builds::with_source;

const SHARED_REGISTERS: &str = "
__attribute__((noinline)) long mix(long *cells, int rounds) {
  long a = get(), b = get(), c = get();
  use(a); use(b); use(c);
  use(a * b * c);
  long d = get(), e = get(), f = get();
  use(d); use(e); use(f);
  use(d * e * f);
  int width = get() + 3;
  long sum = 0;
  for (int round = 0; round < rounds; round++)
    for (int at = 0; at < width; at++)
      sum += cells[at] * use(round + at);
  use(sum);
  return sum;
}
int main(void) { long cells[8] = {1, 2, 3}; return mix(cells, 2) == 0; }
";

const ONE_LOCAL: &str = "int main(void) {\n  int n = get();\n  use(n);\n  return use(n + 2) == 0;\n}\n";

#[test]
fn the_registers_of_an_untracked_function_cover_nothing() {
    let folder = with_source(SHARED_REGISTERS);
    folder.sh("gcc -O2 -g -c a.c -o old.o");
    assert_eq!(folder.json("old.o")["totals"]["untracked_functions"], 0);
    let by_size = "--param max-vartrack-size=1 -gno-record-gcc-switches";
    for flags in ["-fno-var-tracking", by_size, &format!("{by_size} -gdwarf-4")] {
        folder.sh(&format!("gcc -O2 -g {flags} -c a.c -o new.o"));
        for measure in ["located", "usable", "backtrace"] {
            let totals = &folder.json(&format!("new.o --measure {measure}"))["totals"];
            assert_eq!((&totals["untracked_functions"], &totals["register_bytes"]), (&json!(1), &json!(0)), "{flags}");
        }
        let report = folder.run("diff old.o new.o --max-drop 0.5").exits(1).stdout;
        assert!(report.contains("GCC no longer tracks the variables of 1 function: mix"), "{report}");
        assert!(folder.run("new.o").exits(0).stdout.contains("did not track the variables of 1 function"));
        assert!(folder.run("explain new.o a.c:7").exits(0).stdout.contains("GCC did not track this function"));
    }
}

/// A snapshot of an earlier release counts those registers, and lacks the column that says how many functions have them.
#[test]
fn an_older_snapshot_says_what_is_left_out() {
    let snapshot = crate::support::repository().join("tests/data/version-1.dbgstats");
    let report = Folder::new().run(&format!("diff {0} {0} --max-drop 0", snapshot.display())).exits(0).stdout;
    assert!(report.contains("is a snapshot from an earlier release"), "{report}");
}

#[test]
fn a_register_that_really_holds_its_variable_throughout_still_counts() {
    let folder = with_source("int first(int *cells) { return cells[0]; }");
    folder.write("b.c", "int use(long); int run(void) { register int kept = 3; use(kept); return use(kept); }");
    for record in ["", "-gno-record-gcc-switches"] {
        folder.sh(&format!("gcc -O2 -g {record} -c a.c && gcc -O0 -g {record} -c b.c"));
        for object in ["a.o", "b.o"] {
            let totals = &folder.json(object)["totals"];
            assert_eq!(totals["untracked_functions"], 0, "{object} {record}");
            assert_eq!(totals["register_bytes"], totals["scope_bytes"], "{object} {record}");
        }
    }
}

#[test]
fn a_variable_whose_type_the_build_leaves_out_is_lost() {
    let folder = with_source(
        "#include \"box.h\"
         __attribute__((noinline)) int area(struct Box *box, Pair *pair, int scale) {
           return box->width * pair->left * scale;
         }",
    );
    folder.write("box.h", "struct Box { int width; }; typedef struct { int left; } Pair;");
    folder.sh("gcc -O1 -g -c a.c -o old.o && gcc -O1 -g -femit-struct-debug-baseonly -c a.c -o new.o");
    folder.run("snapshot old.o -o old.dbgstats").exits(0);
    for old in ["old.o", "old.dbgstats"] {
        let report = folder.run(&format!("diff {old} new.o --max-drop 0.5 --format json")).exits(1).json();
        assert_eq!(report["build_changes"]["lost_types"], json!(["Box", "Pair"]));
        assert_eq!((&report["verdict"]["lost"], &report["pairing"]["paired"]), (&json!(2), &json!(1)));
    }
    assert_eq!(folder.json("diff new.o old.o")["verdict"]["restored"], 2);
}

#[test]
fn an_edit_that_makes_a_type_opaque_passes() {
    let folder = with_source("#include \"box.h\"\nint pass(struct Box *box) { return use((long)box) + 1; }");
    for (name, header) in [("old", "struct Box { int width; };"), ("new", "struct Box;")] {
        folder.write("box.h", header);
        folder.sh(&format!("gcc -O2 -g -c a.c -o {name}.o"));
    }
    assert_eq!(
        folder.json("diff old.o new.o --max-drop 0 --max-lost 0")["build_changes"]["lost_types"],
        json!(["Box"])
    );
}

/// Clang describes a class only in the unit that has its constructor, unless it is told otherwise.
#[test]
#[ignore = "needs clang 22"]
fn a_class_that_clang_leaves_to_another_library_is_lost() {
    let folder = Folder::new();
    folder.write("a.cc", "struct Shape { Shape(); int sides; }; int count() { Shape shape; return shape.sides; }");
    folder.sh("clang-22 -O1 -g -fstandalone-debug -c a.cc -o old.o && clang-22 -O1 -g -c a.cc -o new.o");
    assert!(folder.run("diff old.o new.o --max-lost 0").exits(1).stdout.contains("1 type: Shape"));
    folder.sh("clang-22 -O1 -g -fstandalone-debug -fdebug-types-section -shared a.cc -o types.so");
    assert_eq!(folder.json("diff old.o types.so --max-lost 0")["build_changes"]["lost_types"], json!([]));
}

#[test]
#[ignore = "needs clang 22"]
fn a_function_without_a_line_to_stop_on_has_lost_its_variables() {
    let folder = with_source(ONE_LOCAL);
    folder.sh(r"clang-22 -O2 -g -S a.c -o old.s
        sed -E 's/^(\s*\.loc\s+[0-9]+) [0-9]+ [0-9]+/\1 0 0/' old.s > new.s
        clang-22 -c old.s new.s");
    let report = folder.run("diff old.o new.o --max-drop 0.5 --format json").exits(1).json();
    assert_eq!(report["build_changes"]["newly_without_lines"], json!(["main"]));
    assert_eq!(report["rows"][0]["status"], "lost");
    assert_eq!(folder.json("diff new.o old.o")["rows"][0]["status"], "restored");
}

#[test]
#[ignore = "needs clang 22, lld and gold"]
fn folding_is_named_under_the_verdict_and_an_alias_is_not() {
    let folder = with_source(
        "__attribute__((noinline)) int apples(int count) { use(count); return use(count + 1) + 1; }
         __attribute__((noinline)) int pears(int weight) { use(weight); return use(weight + 1) + 1; }
         int fruit(int) __attribute__((alias(\"apples\")));
         int main(void) { return apples(1) + pears(2) == 0; }",
    );
    for linker in ["lld", "gold"] {
        let build = format!("clang-22 -O2 -g -ffunction-sections -fuse-ld={linker} a.c stubs.c");
        folder.sh(&format!("{build} -o old && {build} -Wl,--icf=all -o new"));
        assert_eq!(folder.json("diff old new")["build_changes"]["newly_folded"], json!(["pears"]), "{linker}");
        assert!(folder.run("diff old new").exits(0).stdout.contains("A breakpoint in one also stops"));
        for same in ["diff old old", "diff new new"] {
            assert_eq!(folder.json(same)["build_changes"]["newly_folded"], json!([]));
        }
    }
}

#[test]
fn a_gate_on_usable_coverage_fails_without_code() {
    let folder = with_source(ONE_LOCAL);
    folder.sh("gcc -O2 -g a.c stubs.c -o app && objcopy --only-keep-debug app app.debug");
    folder.run("app --measure usable --min-coverage 10").exits(0);
    for command in ["app.debug --min-coverage 10", "diff app app.debug --max-drop 50"] {
        let report = folder.run(&format!("{command} --measure usable")).exits(1).stdout;
        assert!(report.contains("no code could be audited"), "{report}");
    }
}

#[test]
fn the_nearest_configuration_in_the_repository_applies() {
    let folder = with_source(ONE_LOCAL);
    folder.write("dbgstats.toml", "min-coverage = 100\noutput = 'report.json'");
    folder.sh("mkdir -p build/deep && gcc -O2 -g -c a.c -o build/deep/a.o");
    let status = || folder.command().current_dir(folder.path("build/deep")).arg("a.o").output().unwrap().status.code();
    assert_eq!(status(), Some(0), "outside a repository");
    folder.sh("mkdir .git");
    assert_eq!(status(), Some(1));
    assert!(folder.path("report.json").exists());
    folder.write("build/dbgstats.toml", "min-coverage = 1");
    assert_eq!(status(), Some(0));
}

#[test]
fn statics_and_constants_do_not_decide_the_verdict() {
    let folder = with_source(
        "__attribute__((noinline)) int walk(int steps) {
           static const int stride[2] = {3, 5};
           int at = get();
           while (steps-- > 0)
             at += use(at) ? stride[0] : stride[1];
           return at;
         }
         int main(void) { return walk(get() + 2) == 0; }",
    );
    folder.sh("gcc -O2 -g -c stubs.c && gcc -O2 -g a.c stubs.o -o old && gcc -O2 -g -flto a.c stubs.o -o new");
    let report = folder.run("diff old new --max-drop 5 --max-lost 0 --details").exits(0).stdout;
    let (_, apart) = report.split_once("statics and constants that are gone").unwrap();
    assert!(apart.contains("stride"), "{report}");
}

#[test]
#[ignore = "needs clang 22"]
fn variables_without_a_name_do_not_decide_the_verdict() {
    // For the profiler's sake, clang describes the pointer behind each `->` with a variable that has no name.
    let folder = with_source(
        "struct Node { struct Node *next; long value; };
         void walk(struct Node *node) { while (node) { use(node->next->value); node = node->next->next; } }",
    );
    folder.sh("clang-22 -O2 -g -fdebug-info-for-profiling -c a.c -o old.o; clang-22 -O2 -g -c a.c -o new.o");
    let variables = |build: &str| folder.json(build)["totals"]["variables"].as_u64().unwrap();
    assert!(variables("old.o") > 1 && variables("new.o") == 1);
    for builds in ["old.o new.o", "new.o old.o"] {
        let report = folder.json(&format!("diff {builds} --max-drop 0 --max-lost 0"));
        assert_eq!(report["verdict"]["variables"], 1, "{builds}");
        assert_eq!(report["verdict"]["change_points"], 0.0, "{builds}");
    }
}

#[test]
#[ignore = "needs clang 22"]
fn a_helper_that_is_written_out_or_made_a_macro_is_not_lost() {
    let helper = "static inline void put(long what) { use(what); use(0); }\n";
    let other = "static inline void log_it(long code) { use(code); use(1); }\n";
    let edits = [
        // The only inlined function goes, and the line after it moves up.
        (format!("{helper}void run(long a) {{ put(a); }}"), "void run(long a) { use(a); use(0); }".to_owned()),
        // No line moves.
        (
            format!("{helper}{other}void run(long a) {{ put(a); log_it(2); }}"),
            format!("#define put(what) use(what), use(0)\n{other}void run(long a) {{ put(a); log_it(2); }}"),
        ),
    ];
    for (old, new) in &edits {
        for compiler in ["gcc", "clang-22"] {
            let folder = Folder::new();
            for (name, source) in [("old", old), ("new", new)] {
                folder.write("a.c", format!("int use(long);\n{source}"));
                folder.sh(&format!("{compiler} -O2 -g -c a.c -o {name}.o"));
            }
            let report = folder.json("diff old.o new.o --max-lost 0");
            assert_eq!(report["old"]["function_bytes"], report["new"]["function_bytes"]);
            assert_eq!([&report["verdict"]["lost"], &report["pairing"]["removed"]], [0, 1], "{compiler}: {new}");
            assert_eq!(folder.json("diff new.o old.o")["verdict"]["restored"], 0, "{compiler}: {new}");
        }
    }
}

#[test]
fn linking_the_standard_library_dynamically_leaves_no_code_undescribed() {
    let folder = Folder::new();
    folder.write("main.rs", r#"fn main() { println!("{}", std::env::args().count()); }"#);
    folder.sh("rustc -O -g main.rs -o old && rustc -O -g -C prefer-dynamic main.rs -o new");
    folder.run("diff old new --max-undescribed 0").exits(0);
}

#[test]
fn fat_lto_does_not_make_the_standard_library_the_users_code() {
    let folder = Folder::new();
    folder.write("main.rs", r#"fn main() { println!("{}", std::env::args().collect::<Vec<_>>().join(",")); }"#);
    folder.sh("rustc -O -g main.rs -o old && rustc -O -g -C lto=fat -C codegen-units=1 main.rs -o new");
    folder.run("diff old new --max-undescribed 0").exits(0);
}

#[test]
#[ignore = "needs clang 22 and lld"]
fn a_build_folder_with_lto_objects_is_measured_by_its_program() {
    for compiler in ["gcc -flto", "clang-22 -flto=thin -fuse-ld=lld -Qunused-arguments"] {
        let folder = with_source(ONE_LOCAL);
        folder.sh(&format!("mkdir build && cd build && {compiler} -O2 -g -c ../*.c && ar rc libstubs.a stubs.o"));
        folder.run("build").refused(&["linked program"]);
        folder.sh(&format!("cd build && {compiler} -O2 -g *.o -o app"));
        assert_eq!(folder.json("build")["totals"], folder.json("build/app")["totals"], "{compiler}");
    }
}

#[test]
#[ignore = "needs clang 22"]
fn a_reference_is_told_by_its_scalars_and_not_by_arrays_or_structures() {
    let sources = [
        "int main(int n, char **words) { int row[n]; row[0] = n; return row[0] == 0; }",
        "struct Big { long a, b, c; }; struct Big make(void) { struct Big big = {1, 2, 3}; use(1); return big; }
         int main(void) { return make().a != 1; }",
    ];
    for source in sources {
        let folder = with_source(source);
        for compiler in ["clang-22", "gcc -gno-record-gcc-switches"] {
            folder.sh(&format!("for o in 0 2; do {compiler} -O$o -g -c a.c -o O$o.o; done"));
            folder.run("diff O2.o O2.o --reference O0.o").exits(0);
            folder.run("diff O2.o O2.o --reference O2.o").refused(&["-O0"]);
        }
    }
}

#[test]
fn unoptimised_rust_is_a_reference_even_if_most_of_its_variables_are_the_librarys() {
    let folder = Folder::new();
    folder.write(
        "a.rs",
        "fn main() { let worker = std::thread::spawn(|| 4); println!(\"{}\", worker.join().unwrap()); }",
    );
    folder.sh("rustc -g a.rs -o plain; rustc -g -O a.rs -o optimised");
    folder.run("diff optimised optimised --reference plain").exits(0);
    folder.run("diff optimised optimised --reference optimised").refused(&["optimised"]);
}

#[test]
fn a_mended_loss_is_a_rise_and_a_round_trip_is_no_change() {
    let folder = with_source(ONE_LOCAL);
    folder.sh("for g in 0 1 2; do gcc -O2 -g$g -c a.c; gcc -O2 -g a.o stubs.c -o g$g; done; gcc -O0 -g *.c -o O0");
    let points = |builds: &str| folder.json(&format!("diff {builds}"))["verdict"]["change_points"].as_f64().unwrap();
    for bad in ["g0", "g1"] {
        assert!(points(&format!("g2 {bad}")) < 0.0);
        assert_eq!(points(&format!("{bad} g2")), -points(&format!("g2 {bad}")));
        assert_eq!(folder.json(&format!("diff {bad} g2"))["rows"][0]["status"], "restored");
    }
    assert_eq!(folder.json("diff g2 g1 O0 g2")["rows"][3]["cumulative_points"], 0.0);
}

#[test]
fn variants_stand_beside_one_baseline() {
    let folder = with_source(SHARED_REGISTERS);
    folder.sh("for level in 0 2 g; do gcc -O$level -g a.c stubs.c -o O$level; done");
    let rows = folder.json("diff O0 O2 Og --variants")["rows"].clone();
    for (row, name) in [(&rows[1], "O2"), (&rows[2], "Og")] {
        assert_eq!(row["change_points"], folder.json(&format!("diff O0 {name}"))["verdict"]["change_points"]);
        let totals = &folder.json(&format!("{name} --measure backtrace"))["totals"];
        assert_eq!(row["backtrace_coverage_percent"], totals["coverage_percent"]);
        assert_eq!((&row["code_bytes"], &row["debug_bytes"]), (&totals["code_bytes"], &totals["debug_bytes"]));
    }
    folder.run("diff O0 O2 Og --variants --max-drop 1").exits(1);
}
