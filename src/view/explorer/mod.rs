//! The data behind an HTML page's tables and listings, within a bound on its size.
//!
//! `report/page/data.js` declares the same shapes.

mod encoding;
mod figures;
mod kinds;

use std::collections::{BTreeMap, BTreeSet};

pub use kinds::{of_audit, of_build, of_diff, of_run};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use self::encoding::{Encoder, Holders};
use self::figures::{Figure, Heading};
use super::listing::{COPIES_NOT_MEASURED, Column, Listing};
use super::marker::Marker;
use crate::input::Sources;
use crate::model::paths::Root;
use crate::model::{Build, SourceFunction, SourceVariable};
use crate::report::text::{counted, grouped, printable};
use crate::report::{Cell, Explorer, RowLimit, Table};

/// With the summary's tables, they keep a page under 20 MB.
const BYTES_FOR_ROWS: usize = 6 << 20;
const BYTES_FOR_LATE_FILES: usize = 1 << 20;
const BYTES_FOR_LISTINGS: usize = 9 << 20;
const LARGEST_LISTING: usize = 1 << 20;

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Build,
    Audit,
    Diff,
    Run,
}

/// All that a page could show, before the bound is applied.
struct Contents<'a> {
    kind: Kind,
    /// The new one of a diff.
    build: &'a Build,
    headings: Vec<Heading>,
    /// The worst first.
    items: Vec<Item<'a>>,
    figures_of: &'a dyn Fn(&Column<'_>) -> Vec<Figure>,
}

struct Item<'a> {
    function: &'a SourceFunction,
    root: &'a Root,
    variables: Vec<&'a SourceVariable>,
    /// One for each heading.
    figures: Vec<Figure>,
    listing: Box<dyn Fn() -> Listing<'a> + 'a>,
}

impl<'a> Item<'a> {
    fn new(
        function: &'a SourceFunction,
        root: &'a Root,
        figures: Vec<Figure>,
        listing: impl Fn() -> Listing<'a> + 'a,
    ) -> Self {
        Self { function, root, variables: function.variables.iter().collect(), figures, listing: Box::new(listing) }
    }
}

/// One function. The page gets it as an array, which saves repeating the names.
struct Row {
    name: String,
    line: u32,
    figures: Vec<Figure>,
    /// Its listing, or else the names of its variables.
    detail: Option<Box<RawValue>>,
}

impl Serialize for Row {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (&self.name, self.line, &self.figures, &self.detail).serialize(serializer)
    }
}

#[derive(Default)]
struct File {
    rows: Vec<Row>,
    /// The sum of the functions that found no room.
    rest: Option<Vec<Figure>>,
}

/// How many functions the page names, how many of those it lists line by line, and how many of those with their source.
#[derive(Default)]
struct Extent {
    named: u64,
    listed: u64,
    with_source: u64,
}

#[derive(Serialize)]
struct Data {
    kind: Kind,
    columns: Vec<Heading>,
    looks: [Value; Marker::ALL.len()],
    notes: Vec<String>,
    holders: Vec<String>,
    files: Vec<(String, Vec<Row>)>,
}

/// The size of text once it is embedded, where `<` has to be escaped.
fn embedded_size(json: &str) -> usize {
    json.len() + 5 * json.matches('<').count()
}

impl Contents<'_> {
    /// Spends the room on the functions that rank first. The rest are summed up by file, so totals hold.
    fn explorer(self, sources: &Sources) -> Explorer {
        let mut files: BTreeMap<String, File> = BTreeMap::new();
        let mut texts: BTreeMap<&str, Option<Vec<String>>> = BTreeMap::new();
        let (mut holders, mut extent) = (Holders::default(), Extent::default());
        let (mut row_bytes, mut listing_bytes) = (0, 0);
        for item in &self.items {
            let function = item.function;
            let mut path = printable(item.root.relative(&function.file)).into_owned();
            if !files.contains_key(&path) {
                row_bytes += embedded_size(&json!(path).to_string()) + 100;
                if row_bytes > BYTES_FOR_ROWS + BYTES_FOR_LATE_FILES {
                    path = "(other files)".into();
                }
            }
            let file = files.entry(path).or_default();
            if row_bytes > BYTES_FOR_ROWS {
                match &mut file.rest {
                    Some(rest) => rest.iter_mut().zip(&item.figures).for_each(|(sum, it)| *sum = sum.plus(*it)),
                    None => file.rest = Some(item.figures.clone()),
                }
                continue;
            }
            let mut row = Row {
                name: printable(&function.name).into(),
                line: function.line,
                figures: item.figures.clone(),
                detail: None,
            };
            row_bytes += embedded_size(&json!(row).to_string());
            extent.named += 1;
            if listing_bytes < BYTES_FOR_LISTINGS - LARGEST_LISTING {
                let source = texts.entry(&function.file).or_insert_with(|| sources.read(item.root, &function.file));
                let (listing, known_holders) = ((item.listing)(), holders.names.len());
                let rows = &listing.rows(source.as_deref());
                let encoded = Encoder { listing: &listing, rows, figures_of: self.figures_of }.encode(&mut holders);
                let size = embedded_size(&encoded);
                listing_bytes += size.min(LARGEST_LISTING);
                listing_bytes += embedded_size(&json!(holders.names[known_holders..]).to_string());
                row.line = listing.function.line;
                if size <= LARGEST_LISTING {
                    row.detail = RawValue::from_string(encoded).ok();
                    extent.listed += 1;
                    extent.with_source += u64::from(rows.iter().any(|(_, text)| !text.is_empty()));
                }
            }
            if row.detail.is_none() {
                let names: BTreeSet<_> = item.variables.iter().map(|it| printable(&it.name)).collect();
                row.detail = serde_json::value::to_raw_value(&Vec::from_iter(names).join(" ")).ok();
                row_bytes += row.detail.as_ref().map_or(0, |names| embedded_size(names.get()));
            }
            file.rows.push(row);
        }

        let whole = |(path, mut file): (String, File)| {
            file.rows.extend(file.rest.map(|figures| Row {
                name: "(other functions)".into(),
                line: 0,
                figures,
                detail: None,
            }));
            (path, file.rows)
        };
        let (worst, notes) = (self.worst(), self.notes(&extent));
        let looks = Marker::ALL.map(|it| json!({"name": it, "symbol": it.symbol(), "meaning": it.meaning()}));
        let files = files.into_iter().map(whole).collect();
        let data = Data { kind: self.kind, columns: self.headings, looks, notes, holders: holders.names, files };
        Explorer { data: serde_json::to_string(&data).unwrap_or_default(), worst }
    }

    /// What the page lacks.
    fn notes(&self, &Extent { named, listed, with_source }: &Extent) -> Vec<String> {
        let total = self.items.len() as u64;
        let mut notes = Vec::new();
        if listed < total {
            let [named, listed, total] = [named, listed, total].map(grouped);
            notes.push(format!(
                "To stay small, this page names the worst {named} of {total} functions and shows {listed} line by line. \
                 Totals count all. Use --include for a part, or dbgstats explain for one function."
            ));
        }
        if with_source < listed {
            let (with_source, listed) = (grouped(with_source), counted(listed, "function"));
            notes.push(format!("The source was found for {with_source} of {listed}; --source-dir says where it is."));
        }
        if self.build.variables().any(|variable| variable.lines.has_uncounted_copies()) {
            notes.push(COPIES_NOT_MEASURED.into());
        }
        notes
    }

    fn worst(&self) -> Table {
        let titles = ["Function", "Declared"].into_iter().chain(self.headings.iter().map(|it| it.title));
        let mut table = Table::new(titles).titled("The worst functions");
        for Item { function, root, figures, .. } in RowLimit::Unset.split(&self.items).0 {
            let place = super::SourceLinks::default().place(root.relative(&function.file), function.line);
            let figures = figures.iter().zip(&self.headings).map(|(figure, heading)| figure.cell(heading.unit));
            table.row([Cell::name(&*function.name), place].into_iter().chain(figures));
        }
        table
    }
}
