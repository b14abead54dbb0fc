//! The small cases, against figures worked out from the definitions.

use crate::support::builds::{FIGURES, cases, figures};
use crate::support::{Folder, repository};

#[test]
#[ignore = "needs gcc 12, LLVM 22 and dwz"]
fn every_case_has_its_expected_figures() {
    let table = std::fs::read_to_string(repository().join("corpora/cases/expected.tsv")).unwrap();
    let mut rows = table.lines().map(|line| line.split('\t').collect::<Vec<_>>());
    assert_eq!(rows.next().unwrap()[1..], FIGURES);
    let rows: Vec<_> = rows.collect();
    assert!(rows.len() > 50);
    for row in rows {
        let expected: Vec<u64> = row[1..].iter().map(|figure| figure.parse().unwrap()).collect();
        assert_eq!(figures(&cases().json(row[0]))[..], expected, "{}", row[0]);
    }
}

#[test]
#[ignore = "needs gcc 12, LLVM 22 and dwz"]
fn unusable_files_are_refused_with_their_cause() {
    cases().run("refuse-stripped").refused(&["refuse-stripped", "stripped", "--debug-file"]);
    cases().run("refuse-missing-dwo").refused(&["refuse-missing-dwo", "gone-main.dwo", "not found"]);
    cases().run("refuse-truncated").refused(&["refuse-truncated", "truncated"]);
    cases().run("refuse-text").refused(&["refuse-text", "not an object file"]);
}

#[test]
#[ignore = "needs gcc 12, LLVM 22 and dwz"]
fn packaging_changes_no_row_and_no_line_figure() {
    let described = |name: &str| {
        let report = cases().json(&format!("{name} --by variable"));
        let totals = ["line_rows", "statement_rows", "distinct_lines", "globals", "inlined_instances", "call_sites"];
        (report["rows"].clone(), totals.map(|name| report["totals"][name].clone()))
    };
    let same = ["v4-types", "dwarf64", "dwz", "dwz-multi", "zlib", "zlib-gnu", "zstd", "debuglink"];
    for name in same.map(|name| format!("same-{name}")).into_iter().chain(["same.a".into(), "same-thin.a".into()]) {
        assert_eq!(described(&name), described("same-plain"), "{name}");
    }
    let families: [&[&str]; 5] = [
        &["order-second", "split-v4", "split-v5", "split-dwp"],
        &["lto-off", "lto-on"],
        &["comdat-bfd", "comdat-lld"],
        &[
            "dead-v4-bfd",
            "dead-v4-gold",
            "dead-v4-lld",
            "dead-v4-minus2",
            "dead-v5-bfd",
            "dead-v5-gold",
            "dead-v5-minus2",
        ],
        &["macho.o", "macho.dylib"],
    ];
    for family in families {
        family[1..].iter().for_each(|name| assert_eq!(described(name), described(family[0]), "{name}"));
    }
}

#[test]
#[ignore = "needs gcc 12, LLVM 22 and dwz"]
fn discarded_folded_and_partial_are_counted_apart() {
    let total = |name: &str, field: &str| cases().json(name)["totals"][field].as_u64().unwrap();
    assert_eq!(total("dead-v5-bfd", "discarded_functions"), 1);
    assert_eq!(total("comdat-bfd", "folded_functions"), 1);
    // `q` has one of its four members over all five bytes of the function.
    assert_eq!(total("pieces", "partial_bytes"), 5);
}

/// Needs only an assembler, so that a plain `cargo test` checks the core rules.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn overlapping_empty_and_reversed_entries_cover_what_they_should() {
    let folder = Folder::new();
    for (case, covered) in [(1, 50), (2, 10), (3, 0), (4, 20)] {
        folder.sh(&format!("as --defsym CASE={case} $corpora/cases/src/lists.s -o lists.o && ld lists.o -o lists"));
        let run = folder.run("lists --format json").exits(0);
        assert_eq!(figures(&run.json()), [1, 100, 1, u64::from(covered > 0), 0, 100, covered, 0]);
        assert_eq!(run.stderr.contains("1 reversed range"), case == 4);
    }
}
