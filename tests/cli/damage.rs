//! Corrupt and hostile input: a clear error, or figures marked incomplete, and never a crash or a hang.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::time::Duration;

use object::{Object, ObjectSection};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use serde_json::Value;

use crate::support::Folder;
use crate::support::builds::figures;

fn damaged(case: u32) -> Folder {
    let folder = Folder::new();
    folder.sh(&format!("as --defsym CASE={case} $corpora/damaged.s -o damaged.o"));
    folder
}

#[test]
fn a_corrupt_unit_is_refused_or_left_out_on_request() {
    for (case, cause) in
        [(1, "header"), (2, "malformed"), (3, "cycle"), (4, "limit of 65536 levels"), (5, "location list")]
    {
        let folder = damaged(case);
        folder.run("damaged.o").refused(&["damaged.o", "corrupt", cause, "--allow-incomplete"]);
        let report = folder.json("damaged.o --allow-incomplete");
        assert_eq!(figures(&report), [1, 10, 1, 1, 0, 10, 10, 0], "case {case}");
        assert_eq!(report["totals"]["incomplete"]["corrupt_units"], 1);
    }
}

#[test]
fn entries_that_a_stray_null_cuts_off_are_not_lost_in_silence() {
    let folder = Folder::new();
    folder.write("a.c", "int first(int a) { return a; }\nint second(int b) { return b + 1; }\n");
    // A second null after the children of one function ends the tree, and hides the other function.
    folder.sh("cc -O2 -g -dA -S a.c
        sed -i '0,/end of children of DIE/s//end of children\\n\\t.byte 0 #/' a.s
        cc -c a.s");
    folder.run("a.o").refused(&["a.o", "corrupt", "end early"]);
    assert!(folder.run("--statistics a.o").exits(0).stderr.contains("end early"));
}

#[test]
fn every_format_and_a_snapshot_say_that_they_are_incomplete() {
    let folder = damaged(2);
    for format in ["table", "markdown", "csv", "html"] {
        for command in ["damaged.o", "damaged.o --by function"] {
            let report = folder.run(&format!("{command} --allow-incomplete --format {format}")).exits(0).stdout;
            assert!(report.to_lowercase().contains("incomplete") && report.contains("1 corrupt unit"), "{report}");
        }
    }
    folder.run("snapshot damaged.o --allow-incomplete -o part.dbgstats").exits(0);
    folder.run("part.dbgstats").refused(&["part.dbgstats", "corrupt"]);
    assert_eq!(folder.json("diff part.dbgstats damaged.o --allow-incomplete")["old"]["complete"], false);
    folder.run("explain damaged.o sound").refused(&["corrupt"]);
}

#[test]
fn oddities_cost_only_their_entry_and_share_one_warning() {
    let run = damaged(7).run("damaged.o --format json").exits(0);
    assert_eq!(figures(&run.json()), [2, 40, 4, 2, 0, 100, 40, 0]);
    assert_eq!(
        run.stderr,
        "dbgstats: warning: damaged.o: ignored 1 undecodable expression, 1 bad file number, 1 broken origin reference\n"
    );
}

#[test]
fn quadratic_sharing_is_refused() {
    damaged(6).run("damaged.o --allow-incomplete").refused(&["damaged.o", "limit of 64 steps per byte"]);
}

fn section_range(file: &[u8], name: &str) -> std::ops::Range<usize> {
    let (start, size) = object::File::parse(file).unwrap().section_by_name(name).unwrap().file_range().unwrap();
    start as usize..(start + size) as usize
}

#[test]
fn a_false_size_is_refused_before_it_is_allocated() {
    let folder = Folder::new();
    folder.sh("cc -O2 -g -gz $corpora/programs/ledger.c");
    let sound = std::fs::read(folder.path("a.out")).unwrap();
    let size_field = section_range(&sound, ".debug_info").start + 8;
    for (size, cause) in [(1u64 << 40, "past the limit"), (1 << 20, "not the 1048576"), (16, "cannot decompress")] {
        folder.write("false", [&sound[..size_field], &size.to_le_bytes(), &sound[size_field + 8..]].concat());
        folder.run("false").refused(&["false", ".debug_info", cause]);
    }
}

/// All that binutils reads in `mutant`: headers, symbols, relocations and DWARF, with any complaints.
fn seen_by_readelf(folder: &Folder) -> String {
    folder.sh("timeout 20 readelf --all --wide --debug-dump=info,abbrev,rawline,loc,Ranges mutant 2>&1 | head -c 1000000 || true")
}

/// Whatever the damage, a variable cannot be covered beyond its scope, and the rows have to add up to the totals.
fn assert_figures_add_up(report: &Value) {
    let rows = report["rows"].as_array().unwrap();
    for figure in ["scope_bytes", "covered_bytes"] {
        let sum: u128 = rows.iter().map(|row| u128::from(row[figure].as_u64().unwrap())).sum();
        assert_eq!(sum, report["totals"][figure].as_u64().unwrap().into(), "{figure}");
    }
    for row in rows {
        assert!(row["covered_bytes"].as_u64() <= row["scope_bytes"].as_u64(), "{row}");
    }
}

#[test]
fn mutated_files_are_refused_or_give_sound_figures() {
    let folder = Folder::new();
    folder.sh("cc -O2 -g -c $corpora/programs/ledger.c && cc -O2 -gdwarf-4 $corpora/programs/ledger.c");
    let commands = [
        "mutant --by variable --format json",
        "diff a.out mutant --format html",
        "explain mutant ledger.c:73",
        "explain mutant settle",
    ];
    for (name, lists) in
        [("ledger.o", [".debug_loclists", ".rela.debug_info"]), ("a.out", [".debug_loc", ".debug_ranges"])]
    {
        let sound = std::fs::read(folder.path(name)).unwrap();
        folder.write("mutant", &sound);
        let sound_dump = seen_by_readelf(&folder);
        let sound_reports =
            commands.map(|command| folder.run(&format!("{command} --allow-incomplete")).exits(0).stdout);
        let sections = [".debug_info", ".debug_abbrev", ".debug_line"]
            .into_iter()
            .chain(lists)
            .map(|name| section_range(&sound, name));
        let place = proptest::strategy::Union::new(sections.chain([0..64, sound.len() - 2000..sound.len()]));
        let byte = prop_oneof![any::<u8>(), Just(0), Just(0xff), Just(0x80)];
        let config = Config { cases: 200, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(
            &(prop::collection::vec((place, byte), 1..6), 0..commands.len()),
            |(edits, command)| {
                let mut mutant = sound.clone();
                edits.iter().for_each(|&(at, byte)| mutant[at] = byte);
                folder.write("mutant", mutant);
                let output = folder
                    .command()
                    .args(commands[command].split(' '))
                    .arg("--allow-incomplete")
                    .timeout(Duration::from_secs(120))
                    .output()
                    .unwrap();
                let (stdout, stderr) =
                    (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
                if output.status.code() != Some(0) {
                    prop_assert!(
                        output.status.code() == Some(2) && stdout.is_empty() && stderr.contains("mutant"),
                        "{}",
                        stderr
                    );
                } else if command == 0 {
                    assert_figures_add_up(&serde_json::from_str(&stdout).unwrap());
                }
                if output.status.success() && stdout != sound_reports[command] {
                    prop_assert!(
                        seen_by_readelf(&folder) != sound_dump,
                        "the report changed, but readelf sees no damage"
                    );
                }
                Ok(())
            },
        );
        outcome.unwrap();
    }
}
