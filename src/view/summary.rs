//! The whole summary of a build, and the table that sets several side by side.

use super::metrics::Totals;
use super::totals;
use crate::model::{BUCKETS, Build, Counts, LocationKind, Ratio, Tally, toolchain};
use crate::report::text::counted;
use crate::report::{Block, Cell, Line, Table};

const SECTIONS_SHOWN: usize = 5;
const PRODUCERS_SHOWN: usize = 3;

pub const COVERAGE_MEANING: &str =
    "Coverage is the share of a variable's scope, in bytes of code, where a debugger can find its value.";

pub fn headline(build: &Build) -> Block {
    let all = build.tally().all();
    let line = Line::default().name(&build.name).text(": ").cell(Cell::Percent(all.coverage())).text(" coverage, ");
    Block::Headline(line.cell(Cell::Percent(all.located())).text(" of variables with location"))
}

pub fn blocks(build: &Build, is_filtered: bool) -> Vec<Block> {
    let tally = build.tally();
    let all = tally.all();
    let copies = "A variable counts once for each copy of its function, inlined or not.";
    let mut blocks = vec![
        Line::new(format!("{COVERAGE_MEANING} {copies}")).into(),
        variables(&tally).into(),
        Block::Beside(vec![histogram(&all), kinds(&all)]),
        Block::Beside(vec![code(build, &tally), lines(build), sections(build)]),
    ];
    let producers = producers(build);
    if !producers.rows.is_empty() {
        blocks.push(producers.into());
    }
    blocks.extend(untracked_note(build).map(Block::from));
    if is_filtered {
        blocks.push(
            Line::new("Filters do not apply to discarded and folded functions, globals, the line table or sizes.")
                .into(),
        );
    }
    blocks
}

pub fn untracked_note(build: &Build) -> Option<Line> {
    let count = build.untracked_functions.filter(|&count| count > 0)?;
    Some(Line::new(format!(
        "GCC did not track the variables of {}, so their registers cover nothing. The cause is -fno-var-tracking, \
         or a function past --param max-vartrack-size.",
        counted(count, "function")
    )))
}

fn variables(tally: &Tally) -> Table {
    let mut table = Table::new(["", "Variables", "With location", "", "Bytes in scope", "Covered", ""]);
    for (label, counts) in [("All", &tally.all()), ("Parameters", &tally.parameters), ("Locals", &tally.locals)] {
        table.row([
            Cell::text(label),
            Cell::Count(counts.variables()),
            Cell::Count(counts.with_location()),
            Cell::Percent(counts.located()),
            Cell::Count(counts.scope_bytes),
            Cell::Count(counts.covered_bytes()),
            Cell::Percent(counts.coverage()),
        ]);
    }
    table
}

fn histogram(all: &Counts) -> Table {
    let mut table = Table::new(["Coverage", "Variables", ""]);
    let tallest = all.histogram.iter().max().map_or(0, |&count| count.into());
    for (bucket, count) in BUCKETS.into_iter().zip(all.histogram) {
        table.row([Cell::text(bucket), Cell::Count(count.into()), Cell::Bar(Ratio::new(count.into(), tallest))]);
    }
    table
}

fn kinds(all: &Counts) -> Table {
    let mut table = Table::new(["Covered by", "Bytes", "Share"]);
    let row = |label: &str, ratio: Ratio| [Cell::text(label), Cell::Count(ratio.part), Cell::Percent(ratio)];
    for (kind, _, label) in LocationKind::ALL {
        table.row(row(label, Ratio::new(all.bytes_of(kind), all.scope_bytes)));
    }
    table.row(row("nothing", Ratio::new(all.uncovered_bytes(), all.scope_bytes)));
    table.row([]);
    table.row(row("without entry values", all.coverage_without_entry_values()));
    table.row(row("only in part", Ratio::new(all.partial_bytes, all.scope_bytes)));
    table
}

fn figures<const N: usize>(header: [&str; 2], rows: [(&str, u64); N]) -> Table {
    let mut table = Table::new(header);
    for (label, count) in rows {
        table.row([Cell::text(label), Cell::Count(count)]);
    }
    table
}

fn code(build: &Build, tally: &Tally) -> Table {
    let rows = [
        ("functions", tally.code.functions),
        ("inlined copies", tally.code.inlined_instances),
        ("omitted variables", tally.all().omitted),
        ("call sites", tally.code.call_sites),
        ("discarded functions", build.discarded_functions),
        ("folded functions", build.folded_functions),
        ("globals", build.globals.len() as u64),
    ];
    figures(["Entries", ""], rows)
}

fn lines(build: &Build) -> Table {
    let table = &build.line_table;
    let rows = [
        ("rows", table.rows),
        ("statement rows", table.statement_rows),
        ("distinct lines", table.distinct_lines()),
        ("line-0 bytes", table.line_zero_bytes),
        ("code bytes", build.code_bytes),
    ];
    figures(["Line table", ""], rows)
}

fn sections(build: &Build) -> Table {
    let mut sizes: Vec<(&String, u64)> = build.sections.iter().map(|(name, &size)| (name, size)).collect();
    sizes.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
    // A remainder row for one section would save no room.
    let shown_count = if sizes.len() <= SECTIONS_SHOWN + 1 { sizes.len() } else { SECTIONS_SHOWN };
    let (shown, rest) = sizes.split_at(shown_count);
    let mut table = Table::new(["Section", "Bytes"]);
    for &(name, size) in shown {
        table.row([Cell::name(name.trim_start_matches(".debug_")), Cell::Count(size)]);
    }
    if !rest.is_empty() {
        let size = rest.iter().map(|(_, size)| size).sum();
        table.row([Cell::text(format!("{} more", rest.len())), Cell::Count(size)]);
    }
    table.row([Cell::text("all debug"), Cell::Count(build.debug_bytes())]);
    table
}

/// Each compiler with its `-O` level, and its number of units, the most first. A producer string may end in the whole
/// command line, which differs from unit to unit, so the rest of that is cut off.
fn compilers(build: &Build) -> Vec<(String, u64)> {
    /// A name is sought only among this many, so that a build with thousands of producers does not take quadratic time.
    const MAX_SEARCHED: usize = 64;
    let mut compilers: Vec<(String, u64)> = Vec::new();
    for (producer, units) in totals::producers(build) {
        let mut name = toolchain::without_command(producer).to_owned();
        if let Some(level) = producer.split(' ').rfind(|flag| flag.starts_with("-O")) {
            name = format!("{name} {level}");
        }
        match compilers.iter_mut().take(MAX_SEARCHED).find(|(known, _)| *known == name) {
            Some((_, count)) => *count += units,
            None => compilers.push((name, units)),
        }
    }
    compilers.sort_by_key(|&(_, units)| std::cmp::Reverse(units));
    compilers
}

fn producers(build: &Build) -> Table {
    let compilers = compilers(build);
    let (shown, rest) = compilers.split_at(compilers.len().min(PRODUCERS_SHOWN));
    let mut table = Table::new(["Producer", "Units"]);
    for (name, units) in shown {
        table.row([Cell::name(name), Cell::Count(*units)]);
    }
    if !rest.is_empty() {
        table.row([Cell::text(counted(rest.len() as u64, "other")), Cell::Count(rest.iter().map(|it| it.1).sum())]);
    }
    table
}

/// The cell for a row's label. A label that starts with a space is shown nested under the row above.
pub fn label(text: &str) -> Cell {
    Cell::Nested(usize::from(text.starts_with(' ')), Box::new(Cell::text(text.trim_start())))
}

pub fn side_by_side(builds: &[Build]) -> Table {
    let mut table = Table::new(std::iter::once("").chain(builds.iter().map(|build| build.name.as_str())));
    let columns: Vec<_> = builds.iter().map(|build| Totals::of(build).comparable()).collect();
    for (row, (text, _)) in columns[0].iter().enumerate() {
        table.row(std::iter::once(label(text)).chain(columns.iter().map(|column| column[row].1.clone())));
    }
    table
}
