//! A build's totals under the field names that JSON and CSV share.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::{BUCKETS, Build, CodeCounts, Counts, Gap, GapKind, LocationKind};
use crate::report::text::counted;
use crate::report::{Block, Cell, Line, Records};

pub type Named = Vec<(&'static str, Cell)>;

pub const COUNT_COLUMNS: [&str; 9] = [
    "variables",
    "variables_with_location",
    "omitted_variables",
    "scope_bytes",
    "covered_bytes",
    "uncovered_bytes",
    "entry_value_bytes",
    "partial_bytes",
    "coverage_percent",
];

pub fn count_cells(counts: &Counts) -> [Cell; 9] {
    [
        Cell::Count(counts.variables()),
        Cell::Count(counts.with_location()),
        Cell::Count(counts.omitted),
        Cell::Count(counts.scope_bytes),
        Cell::Count(counts.covered_bytes()),
        Cell::Count(counts.uncovered_bytes()),
        Cell::Count(counts.bytes_of(LocationKind::EntryValue)),
        Cell::Count(counts.partial_bytes),
        Cell::Percent(counts.coverage()),
    ]
}

pub const CODE_COLUMNS: [&str; 4] = ["functions", "function_bytes", "inlined_instances", "call_sites"];

pub fn code_cells(code: &CodeCounts) -> [Cell; 4] {
    [code.functions, code.function_bytes, code.inlined_instances, code.call_sites].map(Cell::Count)
}

/// Every total that is one number.
pub fn flat(build: &Build) -> Named {
    let tally = build.tally();
    let (all, lines) = (tally.all(), &build.line_table);
    let mut named: Named = CODE_COLUMNS.into_iter().zip(code_cells(&tally.code)).collect();
    named.extend(COUNT_COLUMNS.into_iter().zip(count_cells(&all)));
    named.push(("coverage_without_entry_values_percent", Cell::Percent(all.coverage_without_entry_values())));
    let kinds = LocationKind::ALL.into_iter().filter(|kind| kind.0 != LocationKind::EntryValue);
    let counts = [
        ("parameters", tally.parameters.variables()),
        ("parameters_with_location", tally.parameters.with_location()),
        ("parameter_scope_bytes", tally.parameters.scope_bytes),
        ("parameter_covered_bytes", tally.parameters.covered_bytes()),
        ("locals", tally.locals.variables()),
        ("locals_with_location", tally.locals.with_location()),
        ("local_scope_bytes", tally.locals.scope_bytes),
        ("local_covered_bytes", tally.locals.covered_bytes()),
        ("discarded_functions", build.discarded_functions),
        ("folded_functions", build.folded_functions),
        ("globals", build.globals.len() as u64),
        ("globals_with_location", build.globals_with_location()),
        ("line_rows", lines.rows),
        ("statement_rows", lines.statement_rows),
        ("distinct_lines", lines.distinct_lines()),
        ("line_table_covered_bytes", lines.bytes),
        ("line_zero_bytes", lines.line_zero_bytes),
        ("code_bytes", build.code_bytes),
        ("debug_bytes", build.debug_bytes()),
    ];
    let counts = kinds.map(|(kind, name, _)| (name, all.bytes_of(kind))).chain(counts);
    named.extend(counts.map(|(name, count)| (name, Cell::Count(count))));
    named
}

pub fn json(build: &Build) -> Value {
    let mut totals: serde_json::Map<String, Value> =
        flat(build).into_iter().map(|(name, cell)| (name.into(), json!(cell))).collect();
    let buckets = BUCKETS.iter().zip(build.tally().all().histogram);
    let histogram: Vec<Value> =
        buckets.map(|(bucket, count)| json!({"coverage": bucket, "variables": count})).collect();
    let producers: Vec<Value> =
        producers(build).iter().map(|(name, units)| json!({"producer": name, "units": units})).collect();
    totals.extend([
        ("histogram".into(), histogram.into()),
        ("sections".into(), json!(build.sections)),
        ("producers".into(), producers.into()),
        ("complete".into(), build.is_complete().into()),
    ]);
    totals.extend(gaps_field(&build.gaps).map(|(name, gaps)| (name.into(), gaps)));
    totals.into()
}

/// Each producer with its number of units, most first.
pub fn producers(build: &Build) -> Vec<(&str, u64)> {
    let mut units: BTreeMap<&str, u64> = BTreeMap::new();
    for unit in build.units.iter().filter(|unit| !unit.producer.is_empty()) {
        *units.entry(&unit.producer).or_default() += 1;
    }
    let mut producers: Vec<_> = units.into_iter().collect();
    producers.sort_by_key(|producer| std::cmp::Reverse(producer.1));
    producers
}

fn gap_count(gaps: &[Gap], kind: GapKind) -> u64 {
    gaps.iter().filter(|gap| gap.kind == kind).count() as u64
}

pub fn gaps_field(gaps: &[Gap]) -> Option<(&'static str, Value)> {
    let mut counts: serde_json::Map<_, _> =
        GapKind::ALL.iter().map(|it| (it.1.into(), gap_count(gaps, it.0).into())).collect();
    counts.insert("causes".into(), gaps.iter().map(|gap| gap.message.as_str()).collect());
    (!gaps.is_empty()).then(|| ("incomplete", counts.into()))
}

/// `2 missing split units, 1 corrupt unit`, or nothing.
pub fn gaps_in_words(gaps: &[Gap]) -> String {
    let counts = GapKind::ALL.iter().map(|&(kind, _, noun)| (gap_count(gaps, kind), noun));
    counts.filter(|count| count.0 > 0).map(|(count, noun)| counted(count, noun)).collect::<Vec<_>>().join(", ")
}

/// A notice for each incomplete build, to go above its figures.
pub fn incomplete_notices<'a>(builds: impl IntoIterator<Item = &'a Build>) -> Vec<Block> {
    let notice = |build: &Build| {
        Block::Headline(
            Line::new("INCOMPLETE: ")
                .name(&build.name)
                .text(format!(" was measured with {}", gaps_in_words(&build.gaps))),
        )
    };
    builds.into_iter().filter(|build| !build.is_complete()).map(notice).collect()
}

/// CSV has no room for a notice, so every row of an incomplete report carries one.
pub fn marked_incomplete<'a>(records: Records<'a>, builds: &[&Build]) -> Records<'a> {
    let gaps: Vec<String> =
        builds.iter().filter(|build| !build.is_complete()).map(|build| gaps_in_words(&build.gaps)).collect();
    if gaps.is_empty() { records } else { records.with_constant("incomplete", Cell::Text(gaps.join("; "))) }
}
