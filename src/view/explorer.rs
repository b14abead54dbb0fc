//! The data behind an HTML page's tables and listings, within a bound on its size.
//!
//! `report/page.js` declares the same shapes.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::json;

use super::listing::{Both, Listing};
use super::metrics::Metric;
use crate::diff::{Change, Diff, Score};
use crate::input::Sources;
use crate::model::paths::Root;
use crate::model::{Build, CodeCounts, Counts, SourceFunction};
use crate::report::Cell;
use crate::report::text::{elided, grouped, printable};

/// Together they keep a page under 20 MB.
const BYTES_FOR_ROWS: usize = 7 << 20;
const BYTES_FOR_LISTINGS: usize = 9 << 20;
const LONGEST_TEXT: usize = 240;

/// One function, before the bound is applied.
struct Item<'a> {
    function: &'a SourceFunction,
    root: &'a Root,
    /// One for each column.
    figures: Vec<Figure>,
    listing: Box<dyn Fn() -> Listing<'a> + 'a>,
}

/// A figure in a form that the page can add up by file and folder.
#[derive(Clone, Copy, Serialize)]
#[serde(untagged)]
enum Figure {
    Count(u64),
    /// A part and its whole.
    Share(i64, u64),
}

impl Figure {
    fn of(cell: &Cell) -> Self {
        match *cell {
            Cell::Percent(ratio) => Self::Share(ratio.part as i64, ratio.whole),
            Cell::Count(count) => Self::Count(count),
            _ => Self::Share(0, 0),
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Count(a), Self::Count(b)) => Self::Count(a.saturating_add(b)),
            (Self::Share(a, of_a), Self::Share(b, of_b)) => Self::Share(a.saturating_add(b), of_a.saturating_add(of_b)),
            _ => self,
        }
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Count,
    Percent,
    Points,
}

#[derive(Serialize)]
struct Column {
    title: &'static str,
    unit: Unit,
    /// Whether the table starts out sorted by it, greatest first.
    ranks: bool,
}

type DiffColumn = (&'static str, Unit, fn(&Score) -> Figure);

const DIFF_COLUMNS: [DiffColumn; 6] = [
    ("Old", Unit::Percent, |it| Figure::Share(it.old_covered as i64, it.weight)),
    ("New", Unit::Percent, |it| Figure::Share(it.new_covered as i64, it.weight)),
    ("Change", Unit::Points, |it| Figure::Share(it.bytes_gained(), it.weight)),
    ("Lines lost", Unit::Count, |it| Figure::Count(it.statements.lost)),
    ("Lines gained", Unit::Count, |it| Figure::Count(it.statements.gained)),
    ("Variables lost", Unit::Count, |it| Figure::Count(it.lost)),
];

/// Name, line, figures and listing.
#[derive(Serialize)]
struct Row(String, u32, Vec<Figure>, Option<Box<serde_json::value::RawValue>>);

fn shown(text: &str) -> String {
    elided(&printable(text), LONGEST_TEXT).into_owned()
}

/// The size of JSON once it is embedded, where `<` has to be escaped.
fn embedded_size(json: &str) -> usize {
    json.len() + 5 * json.matches('<').count()
}

pub fn of_build<'a>(build: &'a Build, root: &'a Root, sources: &Sources) -> String {
    let item = |function: &'a SourceFunction| {
        let mut counts = Counts::default();
        function.variables.iter().for_each(|variable| counts += &variable.counts());
        let figures = Metric::headed_ones().map(|it| Figure::of(&it.of_row(&CodeCounts::default(), &counts))).collect();
        (
            std::cmp::Reverse(counts.uncovered_bytes()),
            Item { function, root, figures, listing: Box::new(move || Listing::of(function)) },
        )
    };
    let column = |metric: &Metric| {
        let is_share = matches!(metric.of_row(&CodeCounts::default(), &Counts::default()), Cell::Percent(_));
        let unit = if is_share { Unit::Percent } else { Unit::Count };
        Some(Column { title: metric.heading?, unit, ranks: metric.field == "uncovered_bytes" })
    };
    assemble(
        "build",
        Metric::headed_ones().filter_map(column).collect(),
        build.functions.iter().filter(|function| !function.variables.is_empty()).map(item).collect(),
        sources,
    )
}

pub fn of_diff(diff: &Diff<'_>, sources: &Sources) -> String {
    let pairing = &diff.pairing;
    let functions =
        |change: &Change<'_>| [change.old.function, change.new.function].map(|it| it.map(std::ptr::from_ref));
    let mut items = Vec::new();
    for changes in diff.changes.chunk_by(|a, b| functions(a) == functions(b)) {
        let score: Score = changes.iter().map(|change| &change.score).sum();
        let listing = move || match (changes[0].old.function, changes[0].new.function) {
            (Some(old), Some(new)) => Listing::of_pair(&pairing.open(old, new)),
            (Some(old), None) => Listing::of_old(old),
            (None, new) => Listing { has_baseline: true, ..Listing::of(new.expect("a change has a function")) },
        };
        let (subject, root) = diff.shown(&changes[0], crate::model::groups::By::Function);
        let Some(function) = subject.function else { continue };
        let lines = &score.statements;
        let figures = DIFF_COLUMNS.map(|(_, _, figure)| figure(&score)).into();
        let is_unchanged = changes.iter().all(|change| change.score.is_unchanged());
        items.push((
            (is_unchanged, std::cmp::Reverse((score.live.lost, lines.lost)), score.net_gain()),
            Item { function, root, figures, listing: Box::new(listing) },
        ));
    }
    let columns = DIFF_COLUMNS.map(|(title, unit, _)| Column { title, unit, ranks: title == "Lines lost" });
    assemble("diff", columns.into(), items, sources)
}

/// Spends the room on the functions that rank first. The rest are summed up by file, so totals hold.
fn assemble<'a>(mode: &str, columns: Vec<Column>, mut items: Vec<(impl Ord, Item<'a>)>, sources: &Sources) -> String {
    items.sort_by(|a, b| a.0.cmp(&b.0));
    let mut files: BTreeMap<String, (Vec<Row>, Option<Row>)> = BTreeMap::new();
    let mut texts: BTreeMap<&str, Option<Vec<String>>> = BTreeMap::new();
    let (mut row_bytes, mut listing_bytes, mut rows, mut listings) = (0, 0, 0, 0);
    for (_, item) in &items {
        let (function, name) = (item.function, shown(&item.function.name));
        let mut path = shown(item.root.relative(&function.file));
        if !files.contains_key(&path) {
            row_bytes += embedded_size(&json!(path).to_string()) + 100;
            // Files may overrun the room for rows a little, so that nearly all keep their names.
            if row_bytes > BYTES_FOR_ROWS + BYTES_FOR_ROWS / 4 {
                path = "(other files)".into();
            }
        }
        let (own, rest) = files.entry(path).or_default();
        if row_bytes > BYTES_FOR_ROWS {
            match rest {
                Some(rest) => rest.2.iter_mut().zip(&item.figures).for_each(|(sum, figure)| *sum = sum.plus(*figure)),
                None => *rest = Some(Row("(other functions)".into(), 0, item.figures.clone(), None)),
            }
            continue;
        }
        let mut row = Row(name, function.line, item.figures.clone(), None);
        row_bytes += embedded_size(&json!(row).to_string());
        rows += 1;
        if listing_bytes < BYTES_FOR_LISTINGS {
            let source = texts.entry(&function.file).or_insert_with(|| sources.read(item.root, &function.file));
            let listing = encoded(&(item.listing)(), source.as_deref());
            let size = embedded_size(&listing);
            listing_bytes += size.min(BYTES_FOR_LISTINGS / 8);
            row.3 = serde_json::value::RawValue::from_string(listing).ok().filter(|_| size <= BYTES_FOR_LISTINGS / 8);
            listings += u64::from(row.3.is_some());
        }
        own.push(row);
    }

    let total = items.len() as u64;
    let [rows_text, listings_text, total_text] = [rows, listings, total].map(grouped);
    let left_out = (listings < total).then(|| {
        format!("To stay small, this page names the worst {rows_text} of {total_text} functions and lists the source of {listings_text}. Totals count all. Use --include for a part, or `dbgstats explain` for one function.")
    });
    let files: Vec<(String, Vec<Row>)> =
        files.into_iter().map(|(path, (own, rest))| (path, own.into_iter().chain(rest).collect())).collect();
    serde_json::to_string(&(mode, columns, left_out, files)).unwrap_or_default()
}

/// Lines as `[number, text]`, and variables as `[name, line, coverages, first row, a digit for each row on]`.
fn encoded(listing: &Listing<'_>, source: Option<&[String]>) -> String {
    let rows = listing.rows(source);
    let digit = |states: Both<bool>| {
        let [old, new] = states.map(|state| state.map_or(0, |is_available| 1 + u8::from(is_available)));
        char::from(b'0' + 3 * old + new)
    };
    let variables = listing.columns.iter().map(|column| {
        let row_of = |mark: Option<&(u32, _)>| mark.map_or(0, |mark| rows.partition_point(|row| row.0 < mark.0));
        let (first, last) = (row_of(column.marks.first()), row_of(column.marks.last()));
        let digits: String =
            rows.iter().take(last + 1).skip(first).map(|row| digit(column.at(row.0).available)).collect();
        let coverage =
            column.sides.map(|side| side.map_or("".into(), |it| Cell::Percent(it.counts().coverage()).display()));
        json!([shown(&column.variable.name), column.variable.line, coverage, first, digits])
    });
    let lines: Vec<_> = rows.iter().map(|(line, text)| (line, shown(&text.replace('\t', "    ")))).collect();
    json!([lines, variables.collect::<Vec<_>>()]).to_string()
}
