//! `dbgstats explain` against what gdb really prints.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use crate::support::Folder;
use crate::support::builds::lua;

/// For each frame of a stop, innermost first: its function, and each variable's name and printed value.
type Frames = Vec<(String, Vec<(String, String)>)>;

/// Runs the program, stopping once at each of up to `most` addresses that start a row of its line table.
fn stops_in_gdb(folder: &Folder, arguments: &str, most: usize) -> BTreeMap<String, Frames> {
    let table = folder.sh("objdump --dwarf=decodedline -w program");
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let addresses: BTreeSet<&str> =
        rows.filter(|row| row.len() > 2 && row[1] != "-" && row[2].starts_with("0x")).map(|row| row[2]).collect();
    let mut script =
        "set print frame-arguments none\nset print elements 4\nset width 0\nset breakpoint always-inserted on\n"
            .to_owned();
    for address in addresses.iter().step_by(addresses.len().div_ceil(most)) {
        script += &format!("tbreak *{address}\ncommands\necho \\nSTOP {address}\\n\n");
        script += "frame apply 8 -c info args\nframe apply 8 -c info locals\necho END\\n\ncontinue\nend\n";
    }
    folder.write("script.gdb", script + "run " + arguments);
    let printed = folder.sh("gdb -nx -batch -iex 'set debuginfod enabled off' -x script.gdb ./program");

    let mut stops = BTreeMap::new();
    for stop in printed.split("\nSTOP ").skip(1) {
        let (address, text) = stop.split_once('\n').unwrap();
        let (mut frames, mut current): (Frames, usize) = (Vec::new(), 0);
        for line in text.lines().take_while(|&line| line != "END") {
            if let Some((number, rest)) = line.strip_prefix('#').and_then(|header| header.split_once(' ')) {
                current = number.parse().unwrap();
                let function = rest.split(" (").next().unwrap().split_whitespace().last().unwrap();
                frames.extend((current == frames.len()).then(|| (function.to_owned(), Vec::new())));
            } else if let Some((name, value)) = line.split_once(" = ").filter(|it| !it.0.contains(char::is_whitespace))
            {
                frames[current].1.push((name.to_owned(), value.to_owned()));
            }
        }
        stops.insert(address.to_owned(), frames);
    }
    stops
}

#[derive(Default, Debug)]
struct Agreement {
    stops: usize,
    by_status: BTreeMap<String, usize>,
    disagreements: Vec<String>,
}

fn compare(folder: &Folder, arguments: &str, most: usize, agreement: &mut Agreement) {
    let stops = stops_in_gdb(folder, arguments, most);
    let reports: Vec<_> = stops
        .par_iter()
        .map(|(address, seen)| (address, seen, folder.json(&format!("explain program {address}"))))
        .collect();
    for (address, seen, report) in reports {
        agreement.stops += 1;
        let frames = report["frames"].as_array().unwrap();
        assert!(!frames.is_empty() && !seen.is_empty(), "{address} has no frame: {report}, and gdb has {seen:?}");
        for (frame, (function, values)) in frames.iter().zip(seen) {
            if frame["function"] != function.as_str() {
                agreement.disagreements.push(format!("{address}: gdb is in {function}, not {}", frame["function"]));
                break;
            }
            let variables = frame["variables"].as_array().unwrap();
            for variable in variables {
                let (name, status) = (variable["name"].as_str().unwrap(), variable["status"].as_str().unwrap());
                // A shadowed name is printed more than once, so the test is whether enough of them agree.
                let count = |statuses: &[&str]| {
                    variables
                        .iter()
                        .filter(|it| it["name"] == name && statuses.iter().any(|s| it["status"] == *s))
                        .count()
                };
                let shown = values.iter().filter(|it| it.0 == name && it.1 != "<optimized out>").count();
                let agrees = match status {
                    "available" => shown >= count(&["available"]),
                    "entry_value" | "partial" => continue,
                    _ => shown <= count(&["available", "entry_value", "partial"]),
                };
                *agreement.by_status.entry(status.to_owned()).or_default() += 1;
                let printed: Vec<_> = values.iter().filter(|it| it.0 == name).map(|it| &it.1).collect();
                agreement.disagreements.extend(
                    (!agrees).then(|| format!("{address} {function} {name}: {status}, gdb prints {printed:?}")),
                );
            }
        }
    }
}

#[test]
#[ignore = "needs gdb and clang 22"]
fn gdb_prints_exactly_the_variables_that_are_available() {
    let mut agreement = Agreement::default();
    for compiler in ["gcc", "clang-22"] {
        let folder = Folder::new();
        folder.sh(&format!("{compiler} -O2 -g -no-pie $corpora/programs/ledger.c -o program"));
        compare(&folder, "", usize::MAX, &mut agreement);
    }
    assert!(agreement.stops >= 200 && agreement.by_status.len() == 4, "{agreement:#?}");
    assert!(agreement.disagreements.is_empty(), "{agreement:#?}");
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
        compare(&folder, &format!("\"{WORK}\""), 500, &mut agreement);
    }
    println!("{agreement:#?}");
    assert!(agreement.stops >= 200 && agreement.disagreements.is_empty());
    assert!(agreement.by_status["available"] >= agreement.stops && agreement.by_status["gap"] > 0);
}
