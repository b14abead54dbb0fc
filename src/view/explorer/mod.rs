//! The data behind an HTML page's tables and listings, within a bound on its size.
//!
//! `report/page/data.js` declares the same shapes.

mod audit;
mod build;
mod diff;
mod encoding;
mod figures;
mod listings;
mod lists;
mod run;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub use self::audit::of_audit;
pub use self::build::of_build;
pub use self::diff::{DiffOptions, of_diff};
use self::figures::{Figure, Heading};
use self::listings::Listings;
use self::lists::{List, StoredList};
pub use self::run::{of_run, target_of_finding};
use super::listing::{COPIES_NOT_MEASURED, Column, Listing};
use super::marker::Marker;
use crate::input::Sources;
use crate::model::paths::Root;
use crate::model::{Build, SourceFunction, SourceVariable};
use crate::report::text::{counted, grouped, printable};
use crate::report::{Cell, Explorer, RowLimit, Table};

// Together with the summary's tables, these four limits keep a page under 20 MB.
const BYTES_FOR_ROWS: usize = 5 << 20;
/// Once there is no room for the rows of more functions, this is left for naming the files that have those functions.
const BYTES_FOR_LATE_FILES: usize = 1 << 20;
const BYTES_FOR_LISTINGS: usize = 8 << 20;
const BYTES_FOR_LISTS: usize = 2 << 20;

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
    /// In a diff, this is the new build.
    build: &'a Build,
    headings: Vec<Heading>,
    /// The worst first.
    items: Vec<Item<'a>>,
    figures_of: &'a dyn Fn(&Column<'_>) -> Vec<Figure>,
    lists: Vec<List<'a>>,
    notes: Vec<String>,
    leads_with_gains: bool,
    /// How many explorers share the page's room. A trend has one for each step.
    explorers: usize,
}

/// One function, before it is known whether the page has room for it.
struct Item<'a> {
    /// The build that has the function.
    build: &'a Build,
    /// Whether a later build is known, whose source may have replaced this one's.
    may_be_edited: bool,
    function: &'a SourceFunction,
    root: &'a Root,
    variables: Vec<&'a SourceVariable>,
    /// One for each heading.
    figures: Vec<Figure>,
    listing: Box<dyn Fn() -> Listing<'a> + 'a>,
}

impl<'a> Item<'a> {
    fn new(
        build: &'a Build,
        function: &'a SourceFunction,
        root: &'a Root,
        figures: Vec<Figure>,
        listing: impl Fn() -> Listing<'a> + 'a,
    ) -> Self {
        let variables = function.variables.iter().collect();
        Self { build, may_be_edited: false, function, root, variables, figures, listing: Box::new(listing) }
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

impl File {
    fn add_to_rest(&mut self, figures: &[Figure]) {
        match &mut self.rest {
            Some(rest) => {
                for (sum, figure) in rest.iter_mut().zip(figures) {
                    *sum = sum.plus(*figure);
                }
            }
            None => self.rest = Some(figures.to_vec()),
        }
    }

    fn into_rows(mut self) -> Vec<Row> {
        if let Some(figures) = self.rest {
            self.rows.push(Row { name: "(other functions)".into(), line: 0, figures, detail: None });
        }
        self.rows
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data {
    kind: Kind,
    leads_with_gains: bool,
    columns: Vec<Heading>,
    /// The name, symbol and meaning of each marker.
    looks: [Value; Marker::ALL.len()],
    notes: Vec<String>,
    holders: Vec<String>,
    files: Vec<(String, Vec<Row>)>,
    lists: Vec<StoredList>,
}

/// The size of JSON once it is embedded in the page, where each `<` becomes the six characters of `\u003c`.
fn embedded_size(json: &str) -> usize {
    json.len() + 5 * json.matches('<').count()
}

fn worst_first<'a>(items: impl Iterator<Item = (impl Ord, Item<'a>)>) -> Vec<Item<'a>> {
    let mut items = Vec::from_iter(items);
    items.sort_by(|(rank_a, _), (rank_b, _)| rank_a.cmp(rank_b));
    items.into_iter().map(|(_, item)| item).collect()
}

impl<'a> Contents<'a> {
    fn new(
        kind: Kind,
        build: &'a Build,
        headings: Vec<Heading>,
        items: Vec<Item<'a>>,
        figures_of: &'a dyn Fn(&Column<'_>) -> Vec<Figure>,
    ) -> Self {
        let (lists, notes) = (Vec::new(), Vec::new());
        Self { kind, build, headings, items, figures_of, lists, notes, leads_with_gains: false, explorers: 1 }
    }

    fn explorer(self, sources: &Sources) -> Explorer {
        let mut listings = Listings::new(sources, self.figures_of, BYTES_FOR_LISTINGS / self.explorers);
        let (files, named) = self.files(&mut listings);
        let (worst, notes) = (self.worst(), self.notes(named, &listings));
        let data = Data {
            kind: self.kind,
            leads_with_gains: self.leads_with_gains,
            columns: self.headings,
            looks: Marker::ALL.map(|it| json!({"name": it, "symbol": it.symbol(), "meaning": it.meaning()})),
            notes,
            holders: listings.holders.names,
            files: files.into_iter().map(|(path, file)| (path, file.into_rows())).collect(),
            lists: lists::stored(self.lists, BYTES_FOR_LISTS / self.explorers),
        };
        Explorer { data: vec![serde_json::to_string(&data).unwrap_or_default()], worst }
    }

    /// Gives each function a row, the worst first, until the room is used up. The rest are summed by file, so that the
    /// totals stay right. Also returns how many functions got a row.
    fn files(&self, listings: &mut Listings<'a>) -> (BTreeMap<String, File>, u64) {
        let [room_for_rows, room_for_late_files] = [BYTES_FOR_ROWS, BYTES_FOR_LATE_FILES].map(|it| it / self.explorers);
        let mut files: BTreeMap<String, File> = BTreeMap::new();
        let (mut bytes, mut named) = (0, 0);
        for item in &self.items {
            let function = item.function;
            let mut path = printable(item.root.relative(&function.file)).into_owned();
            if !files.contains_key(&path) {
                bytes += embedded_size(&json!(path).to_string()) + 100;
                if bytes > room_for_rows + room_for_late_files {
                    path = "(other files)".into();
                }
            }
            let file = files.entry(path).or_default();
            if bytes > room_for_rows {
                file.add_to_rest(&item.figures);
                continue;
            }
            let name = printable(&function.name).into();
            let mut row = Row { name, line: function.line, figures: item.figures.clone(), detail: None };
            bytes += embedded_size(&json!(row).to_string());
            named += 1;
            if let Some((line, listing)) = listings.encode(item) {
                row.line = line;
                row.detail = Some(listing);
            } else {
                let names: BTreeSet<_> = item.variables.iter().map(|it| printable(&it.name)).collect();
                row.detail = serde_json::value::to_raw_value(&Vec::from_iter(names).join(" ")).ok();
                bytes += row.detail.as_ref().map_or(0, |names| embedded_size(names.get()));
            }
            file.rows.push(row);
        }
        (files, named)
    }

    /// What the page lacks.
    fn notes(&self, named: u64, listings: &Listings<'_>) -> Vec<String> {
        let (total, listed) = (self.items.len() as u64, listings.count);
        let mut notes = self.notes.clone();
        if listed < total {
            let [named, listed, total] = [named, listed, total].map(grouped);
            notes.push(format!(
                "To stay small, this page names the worst {named} of {total} functions and shows {listed} line by line. \
                 Totals count all. Use --include for a part, or dbgstats explain for one function."
            ));
        }
        if listings.without_file > 0 {
            let (found, listed) = (grouped(listed - listings.without_file), counted(listed, "function"));
            notes.push(format!("The source was found for {found} of {listed}; --source-dir says where it is."));
        }
        if listings.with_other_file > 0 {
            let functions = counted(listings.with_other_file, "function");
            notes.push(format!("The source of {functions} is not the one that was compiled, and is not shown."));
        }
        if self.build.variables().any(|variable| variable.lines.has_uncounted_copies()) {
            notes.push(COPIES_NOT_MEASURED.into());
        }
        notes
    }

    /// The first few functions, as a plain table.
    fn worst(&self) -> Table {
        let titles = ["Function", "Declared"].into_iter().chain(self.headings.iter().map(|it| it.title));
        let title = if self.leads_with_gains { "The functions that gained most" } else { "The worst functions" };
        let mut table = Table::new(titles).titled(title);
        for Item { function, root, figures, .. } in RowLimit::Unset.split(&self.items).0 {
            let place = super::SourceLinks::default().place(root, root.relative(&function.file), function.line);
            let figures = figures.iter().zip(&self.headings).map(|(figure, heading)| figure.cell(heading.unit));
            table.row([Cell::name(&*function.name), place].into_iter().chain(figures));
        }
        table
    }
}
