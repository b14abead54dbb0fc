//! A build's totals in JSON, and the notices of what they lack.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::metrics::Totals;
use crate::model::{BUCKETS, Build, Gap, GapKind, Measure, Ratio};
use crate::report::text::counted;
use crate::report::{Block, Cell, Line, Records};

pub fn json(build: &Build) -> Value {
    let mut totals: serde_json::Map<String, Value> =
        Totals::of(build).fields().into_iter().map(|(name, cell)| (name.into(), json!(cell))).collect();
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
        ("measure".into(), build.measure.name().into()),
    ]);
    if build.measure != Measure::Located {
        totals.insert("not_audited".into(), not_audited_json(build));
    }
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
    if gaps.is_empty() {
        return None;
    }
    let mut counts = serde_json::Map::new();
    for (kind, field, _) in GapKind::ALL {
        counts.insert(field.into(), gap_count(gaps, kind).into());
    }
    counts.insert("causes".into(), gaps.iter().map(|gap| gap.message.as_str()).collect());
    Some(("incomplete", counts.into()))
}

/// `2 missing split units, 1 corrupt unit`, or nothing.
pub fn gaps_in_words(gaps: &[Gap]) -> String {
    let counts = GapKind::ALL.iter().map(|&(kind, _, noun)| (gap_count(gaps, kind), noun));
    counts.filter(|&(count, _)| count > 0).map(|(count, noun)| counted(count, noun)).collect::<Vec<_>>().join(", ")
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

/// For any measure but the default, a note of what it counts, and one for each part of the code that was not audited.
pub fn measure_notes(builds: &[&Build]) -> Vec<Block> {
    let counted = match builds.first().map(|build| build.measure) {
        None | Some(Measure::Located) => return Vec::new(),
        Some(Measure::Usable) => {
            "Measure: usable. A byte is covered only if a debugger neither fails nor prints junk there."
        }
        Some(Measure::Backtrace) => {
            "Measure: backtrace. A scope has one byte for each call, covered if the variable is usable during it."
        }
    };
    [Line::new(counted).into()].into_iter().chain(builds.iter().flat_map(|build| not_audited_notes(build))).collect()
}

pub fn not_audited_notes(build: &Build) -> Vec<Block> {
    let all = build.not_audited.values().fold(build.audited_bytes, |sum, &bytes| sum.saturating_add(bytes));
    let note = |(reason, &bytes): (&String, &u64)| {
        let line = Line::new("Not audited: ").cell(Cell::Percent(Ratio::new(bytes, all))).text(" of the code of ");
        line.name(&build.name).text(format!(", since {reason}. Only its expressions were checked there.")).into()
    };
    build.not_audited.iter().map(note).collect()
}

pub fn not_audited_json(build: &Build) -> Value {
    build.not_audited.iter().map(|(reason, bytes)| json!({"reason": reason, "code_bytes": bytes})).collect()
}

/// CSV has no room for a notice. So every row gets a column for what is missing, and one for any measure but the
/// default.
pub fn marked_incomplete<'a>(mut records: Records<'a>, builds: &[&Build]) -> Records<'a> {
    if let Some(build) = builds.first().filter(|build| build.measure != Measure::Located) {
        records = records.with_constant("measure", Cell::text(build.measure.name()));
    }
    let gaps: Vec<String> =
        builds.iter().filter(|build| !build.is_complete()).map(|build| gaps_in_words(&build.gaps)).collect();
    if gaps.is_empty() { records } else { records.with_constant("incomplete", Cell::Text(gaps.join("; "))) }
}
