//! Snapshots stand in for builds.

use crate::diff::SHAPES;
use crate::support::builds::figures;
use crate::support::{Folder, repository};

fn builds() -> Folder {
    let folder = Folder::new();
    folder.write("shapes.c", SHAPES);
    folder.sh("cp $corpora/cases/src/omitted.c . && cc -O0 -g shapes.c omitted.c -o slow
         cc -O2 -g -c shapes.c omitted.c && cc shapes.o omitted.o -o fast && ar rc both.a omitted.o shapes.o");
    folder
}

#[test]
fn a_snapshot_gives_the_same_reports_as_its_build() {
    let folder = builds();
    folder.run("snapshot slow -o slow.dbgstats").exits(0);
    folder.run("snapshot fast -o fast.dbgstats").exits(0);
    for args in ["", "--by unit,producer", "--by file,function", "--by variable --exclude omitted.c", "--function area"]
    {
        assert_eq!(folder.json(&format!("fast.dbgstats {args}")), folder.json(&format!("fast {args}")), "{args}");
        let from_builds = folder.json(&format!("diff slow fast {args}"));
        assert_eq!(folder.json(&format!("diff slow.dbgstats fast {args}")), from_builds, "{args}");
        assert_eq!(folder.json(&format!("diff slow.dbgstats fast.dbgstats {args}")), from_builds, "{args}");
    }
}

#[test]
fn shards_merge_into_the_whole_in_any_order() {
    let folder = builds();
    for args in [
        "shapes.o -o a.dbgstats",
        "omitted.o -o b.dbgstats",
        "a.dbgstats b.dbgstats -o ab.dbgstats",
        "omitted.o a.dbgstats -o ba.dbgstats -j 8",
    ] {
        folder.run(&format!("snapshot {args}")).exits(0);
    }
    folder.sh("cmp ab.dbgstats ba.dbgstats");
    assert_eq!(folder.json("ab.dbgstats --by variable"), folder.json("both.a --by variable"));
    folder.run("snapshot a.dbgstats ./shapes.o -o twice.dbgstats").refused(&["shapes.o", "count twice"]);
    folder.run("snapshot a.dbgstats ab.dbgstats b.dbgstats -o ab.dbgstats").refused(&["a.dbgstats", "already part of"]);
    folder.sh("cmp ab.dbgstats ba.dbgstats && cc -O1 -g -c shapes.c");
    assert!(folder.run("snapshot shapes.o ab.dbgstats -o stale.dbgstats").exits(0).stderr.contains("both count"));
}

#[test]
fn a_damaged_foreign_or_newer_snapshot_is_refused() {
    let folder = builds();
    folder.run("snapshot fast -o good.dbgstats").exits(0);
    let good = std::fs::read(folder.path("good.dbgstats")).unwrap();
    for length in [9, 16, 20, good.len() / 2, good.len() - 1] {
        folder.write("bad.dbgstats", &good[..length]);
        folder.run("bad.dbgstats").refused(&["bad.dbgstats", "truncated or corrupt"]);
    }
    let changed = |at: usize, byte: u8| [&good[..at], &[byte], &good[at + 1..]].concat();
    folder.write("bad.dbgstats", changed(good.len() / 2, !good[good.len() / 2]));
    folder.run("bad.dbgstats").refused(&["corrupt"]);
    folder.write("bad.dbgstats", changed(12, 3));
    folder.run("diff bad.dbgstats fast").refused(&["bad.dbgstats", "version 3", "upgrade"]);
    folder.write("bad.dbgstats", "{}");
    folder.run("bad.dbgstats").refused(&["not a dbgstats snapshot"]);
}

#[test]
fn a_failure_leaves_existing_files_alone() {
    let folder = builds();
    folder.write("base.dbgstats", "precious");
    folder.run("snapshot fast missing -o base.dbgstats").refused(&["missing"]);
    assert_eq!(folder.read("base.dbgstats"), "precious");
    folder.run("snapshot fast -o ./fast").refused(&["also an input"]);
}

/// The file was made from the case `same-plain`, whose figures are in `expected.tsv`. Never make it again.
#[test]
fn version_1_still_opens_whole() {
    let folder = Folder::new();
    std::fs::copy(repository().join("tests/data/version-1.dbgstats"), folder.path("old.dbgstats")).unwrap();
    let report = folder.json("old.dbgstats --by variable");
    assert_eq!(figures(&report), [3, 72, 34, 28, 0, 411, 345, 8]);
    let worst = &report["rows"][0];
    assert_eq!([&worst["file"], &worst["function"], &worst["variable"]], ["dwz.h", "store", "unset"]);
    let diff = folder.json("diff old.dbgstats old.dbgstats");
    // The sources declare ten variables, each in a function of one line. One has no name, so its line is not judged.
    assert_eq!([&diff["pairing"]["paired"], &diff["lines"]["any_rows"]["lines"]], [10, 9]);
}

/// Forty functions with the same 150 variables on the same 1,500 lines compress several thousand times.
#[test]
fn a_snapshot_that_packs_well_is_read_again() {
    let folder = Folder::new();
    let variables: String = (0..150).map(|index| format!("int v{index} = a; ")).collect();
    let instances: String = (0..40).map(|index| format!("template void step<{index}>(int);")).collect();
    let body = "\nuse(a);".repeat(1500);
    folder.write(
        "a.cpp",
        format!("void use(int); template <int K> void step(int a) {{ {variables}{body} }} {instances}"),
    );
    folder.sh("c++ -g -c a.cpp");
    folder.run("snapshot a.o -o a.dbgstats").exits(0);
    assert_eq!(folder.json("a.dbgstats")["totals"]["variables"], 40 * 151);
}
