//! `dbgstats explain` and the audit against what gdb really prints, in first frames and in their callers.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde_json::Value;

use crate::support::Folder;
use crate::support::builds::lua;
use crate::support::debugger::{PROCESSORS, Processor, Seen, SeenFrame, SeenVariable, frames_in_gdb, row_addresses};

#[derive(Default, Debug)]
struct Agreement {
    /// g++ marks some locations with `DW_OP_GNU_uninit`. They cover nothing, though gdb prints them with a warning.
    has_uninitialised_marks: bool,
    first_frames: usize,
    callers: usize,
    /// The variables compared, by their cause or else their status.
    compared: BTreeMap<String, usize>,
    disagreements: Vec<String>,
}

/// About `most` rows of the line table, and one in each finding that says that gdb will fail.
fn breakpoints(folder: &Folder, most: usize) -> BTreeSet<u64> {
    let rows = row_addresses(folder);
    let audit = folder.json("audit program");
    let failing = audit["rows"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["cause"] == "unreadable" || it["cause"] == "no_caller_value");
    let in_findings = failing.filter_map(|finding| {
        let start = u64::from_str_radix(&finding["address"].as_str().unwrap()[2..], 16).unwrap();
        rows.range(start..start + finding["bytes"].as_u64().unwrap()).next()
    });
    rows.iter().step_by(rows.len().div_ceil(most)).chain(in_findings).copied().collect()
}

/// The value that `explain` gives a variable and the one that gdb prints, if it is a constant. Only 0 to 127 are taken,
/// since those read the same in every integer type.
fn constants(ours: &Value, printed: &SeenVariable) -> Option<(i64, i64)> {
    let constant: i64 = ours["location"].as_str()?.strip_prefix("constant ")?.parse().ok()?;
    // gdb follows a character's number with the character.
    let number = printed.value.split(' ').next()?.parse().ok()?;
    if (0..128).contains(&constant) { Some((constant, number)) } else { None }
}

impl Agreement {
    fn add_run(&mut self, folder: &Folder, processor: Processor, arguments: &str, most: usize) {
        let seen = frames_in_gdb(folder, processor, arguments, &breakpoints(folder, most));
        let reports: Vec<Value> =
            seen.par_iter().map(|it| folder.json(&format!("explain program {}", it.place()))).collect();
        for (seen, report) in seen.iter().zip(reports) {
            if seen.is_caller {
                self.callers += 1;
            } else {
                self.first_frames += 1;
            }
            let frames = report["frames"].as_array().unwrap();
            // At the first instruction of an inlined call, gdb makes as if the call had not been entered.
            let Some(unentered) = frames.len().checked_sub(seen.frames.len()) else {
                self.disagreements.push(format!("{}: gdb has more frames than {report}", seen.place()));
                continue;
            };
            frames[unentered..].iter().zip(&seen.frames).for_each(|(ours, theirs)| self.add_frame(seen, ours, theirs));
        }
    }

    fn add_frame(&mut self, seen: &Seen, ours: &Value, theirs: &SeenFrame) {
        let variables = ours["variables"].as_array().unwrap();
        for variable in variables {
            let namesakes =
                variables.iter().filter(|it| it["name"] == variable["name"] && it["line"] == variable["line"]);
            let mut printed =
                theirs.variables.iter().filter(|it| variable["name"] == *it.name && variable["line"] == it.line);
            if variable["name"] == "" || namesakes.count() > 1 {
                continue;
            }
            let printed = printed.next();
            let verdict = variable["cause"].as_str().or(variable["status"].as_str()).unwrap();
            let agrees = match verdict {
                "available" => match printed.and_then(|it| constants(variable, it)) {
                    Some((ours, theirs)) => {
                        *self.compared.entry("constant".to_owned()).or_default() += 1;
                        ours == theirs
                    }
                    // The target of a pointer may itself be only partly there.
                    None => printed.is_some_and(|it| !it.has_failed() || it.value.starts_with("<synthetic")),
                },
                "partial" | "entry_value" => printed.is_some_and(|it| !it.value.starts_with("<error")),
                // These mean that gdb shows junk as if it were the value. The junk may be a pointer that it cannot
                // follow.
                "no_frame" | "unwritten" | "clobbered_by_call" => {
                    printed.is_some_and(|it| !it.has_failed() || it.value.contains("Cannot access memory"))
                }
                "gap" | "no_location" if self.has_uninitialised_marks => continue,
                _ => printed.is_none_or(|it| it.has_failed() || !it.has_data()),
            };
            *self.compared.entry(verdict.to_owned()).or_default() += 1;
            let place = format!("{} {} (line {})", seen.place(), ours["function"], theirs.line);
            if !agrees {
                self.disagreements.push(format!("{place}: {variable}, but gdb has {printed:?}"));
            }
        }
    }

    #[track_caller]
    fn holds_for(&self, verdicts: &[&str]) {
        println!("{self:#?}");
        assert!(self.disagreements.is_empty() && self.first_frames >= 50 && self.callers >= 5);
        assert!(verdicts.iter().all(|verdict| self.compared.contains_key(*verdict)));
    }
}

#[test]
#[ignore = "needs gdb, qemu, clang 22 and the AArch64 cross compiler"]
fn gdb_prints_exactly_the_variables_that_are_usable() {
    for processor in PROCESSORS {
        let mut agreement = Agreement::default();
        for compiler in [processor.gcc(), processor.clang()] {
            let folder = Folder::new();
            folder.sh(&format!("{compiler} -O2 -g $corpora/programs/ledger.c -o program"));
            agreement.add_run(&folder, processor, "", usize::MAX);
        }
        agreement.holds_for(&["available", "constant", "gap", "no_location"]);
    }
}

#[test]
#[ignore = "needs gdb, clang 22 and Lua"]
fn gdb_agrees_on_lua() {
    const WORK: &str = "local t = {} for i = 1, 2000 do t[i] = ('%d:%s'):format(i * 7 % 31, i / 3):gsub('%d', '%0x') end \
                        table.sort(t) collectgarbage() print(#table.concat(t), pcall(error), coroutine.wrap(math.max)(1, 2))";
    let mut agreement = Agreement::default();
    for compiler in ["gcc -O2 -g", "clang-22 -O2 -g"] {
        let folder = Folder::new();
        folder.sh(&format!("{compiler} -no-pie {}/l*.o -lm -o program", lua(compiler).path("").display()));
        agreement.add_run(&folder, Processor::X86_64, &format!("\"{WORK}\""), stops_wanted());
    }
    agreement.holds_for(&["available", "constant", "gap", "unreadable", "no_caller_value", "clobbered_by_call"]);
}

#[test]
#[ignore = "needs gdb and clang 22"]
fn gdb_agrees_on_cpp_and_rust() {
    for command in [
        "g++ -O2 -g -no-pie $corpora/programs/templates.cpp",
        "clang++-22 -O2 -g -no-pie $corpora/programs/templates.cpp",
        "rustc -O -g -C relocation-model=static $corpora/programs/words.rs",
    ] {
        let folder = Folder::new();
        let mut agreement = Agreement { has_uninitialised_marks: command.starts_with("g++"), ..Agreement::default() };
        folder.sh(&format!("{command} -o program"));
        // Most rows of a Rust program lie in parts of the standard library that never run.
        let share = if command.starts_with("rustc") { 6 } else { 2 };
        agreement.add_run(&folder, Processor::X86_64, "", share * stops_wanted());
        agreement.holds_for(&["available"]);
    }
}

/// `GDB_STOPS=100000` stops at every row, which takes minutes.
fn stops_wanted() -> usize {
    std::env::var("GDB_STOPS").map_or(300, |stops| stops.parse().unwrap())
}
