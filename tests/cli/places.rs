//! Each function is filed under a source file that exists.

use crate::support::Folder;

const HEADER: &str = "int use(long); static inline int twice(int n) { int m = use(n); return use(m) + n; }\n";

fn files(folder: &Folder, input: &str) -> Vec<String> {
    let report = folder.json(&format!("{input} --by file --sort name"));
    report["rows"].as_array().unwrap().iter().map(|row| row["file"].as_str().unwrap().to_owned()).collect()
}

/// Builds `src/a` and `src/b` into `plain.so` and, with Debian's prefix map, `mapped.so`.
fn build_twins(folder: &Folder, include: &str, compile: &str) {
    for part in ["a", "b"] {
        folder.write(
            &format!("src/{part}/{part}.c"),
            format!("#include \"{include}\"\nint {part}(int x) {{ return twice(x); }}\n"),
        );
    }
    folder.write("top.c", "int top(int x) { return x; }");
    folder.sh(&format!(
        "root=$PWD
         for name in plain mapped; do
           map=; [ $name = plain ] || map=-ffile-prefix-map=$root=.
           for part in a b; do (mkdir -p build/$part; {compile} -O2 -g $map -c -o $root/$part.o); done
           gcc -g $map -c top.c; gcc -shared a.o b.o top.o -o $name.so
         done"
    ));
}

#[test]
#[ignore = "needs clang 22"]
fn a_prefix_map_changes_no_path() {
    for compiler in ["gcc", "gcc -gdwarf-4", "clang-22"] {
        for (header, compile) in [
            ("include/h.h", "cd src/$part; CC -I$root/include $part.c"),
            ("include/h.h", "cd src/$part; CC -I../../include $part.c"),
            ("include/h.h", "cd build/$part; CC -I$root/include $root/src/$part/$part.c"),
            ("src/common/h.h", "cd src/$part; CC -I$root/src/common $part.c"),
        ] {
            let folder = Folder::new();
            folder.write(header, HEADER);
            build_twins(&folder, "h.h", &compile.replace("CC", compiler));
            assert!(files(&folder, "plain.so").contains(&header.to_owned()));
            assert_eq!(files(&folder, "mapped.so"), files(&folder, "plain.so"), "{compiler}: {compile}");
        }
    }
}

#[test]
#[ignore = "needs clang 22"]
fn headers_beside_their_sources_stay_apart_under_a_prefix_map() {
    for compiler in ["gcc", "clang-22"] {
        let folder = Folder::new();
        ["a", "b"].iter().for_each(|part| folder.write(&format!("src/{part}/h.h"), HEADER));
        build_twins(&folder, "h.h", &format!("cd src/$part; {compiler} -I. $part.c"));
        assert_eq!(files(&folder, "mapped.so"), files(&folder, "plain.so"), "{compiler}");
    }
}

#[test]
#[ignore = "needs g++ and clang 22"]
fn a_function_that_names_no_file_takes_its_units_or_its_codes() {
    let folder = Folder::new();
    for name in ["a", "b"] {
        folder.write(
            &format!("{name}.cpp"),
            format!("int get(); int {name} = get();\nint twice_{name}(int n) {{ return 2 * n; }}\n"),
        );
    }
    for compiler in ["g++ -O0", "g++ -O2", "g++ -O2 -flto", "clang++-22 -O0"] {
        folder.sh(&format!("{compiler} -g -fPIC -shared a.cpp b.cpp -o lib.so"));
        assert_eq!(files(&folder, "lib.so"), ["a.cpp", "b.cpp"], "{compiler}");
    }
    // Here no function names a file, as in Zig's debug builds.
    folder.write("h.h", HEADER);
    folder.write("c.c", "#include \"h.h\"\nint c(int x) { return use(twice(x)) + 1; }");
    folder.sh("clang-22 -O2 -fPIC -g -c a.cpp; for g in -g -gline-tables-only; do clang-22 -O2 -fPIC $g -c c.c; ld.lld -shared a.o c.o -o lib$g; done");
    for library in ["lib-g", "lib-gline-tables-only"] {
        folder.run(&format!("explain {library} twice@h.h")).exits(0);
        folder.run(&format!("explain {library} c@c.c")).exits(0);
    }
}

#[test]
#[ignore = "needs gcc 12"]
fn a_version_1_snapshot_compares_as_unchanged_with_its_own_build() {
    let folder = Folder::new();
    folder.sh("$corpora/cases/refiled .; cp $corpora/../tests/data/refiled-version-1.dbgstats old.dbgstats");
    assert!(files(&folder, "old.dbgstats").contains(&"<unknown>".to_owned()));
    assert_eq!(files(&folder, "refiled.so"), ["a/a.cpp", "b/b.cpp", "include/h.h"]);
    for sides in ["old.dbgstats refiled.so", "refiled.so old.dbgstats"] {
        let report = folder.json(&format!("diff {sides} --by variable"));
        assert_eq!(report["rows"], serde_json::json!([]), "{sides}");
    }
    for step in folder.json("diff old.dbgstats refiled.so old.dbgstats")["rows"].as_array().unwrap().iter().skip(1) {
        assert_eq!(["lost", "removed", "added"].map(|name| step[name].as_u64()), [Some(0); 3]);
    }
    let [old, new] = ["old.dbgstats", "refiled.so"].map(|name| dbgstats::analyze(folder.path(name)).unwrap());
    assert_eq!(dbgstats::diff(&old, &new).changes, []);
}
