//! Lists that cut across files and functions, such as the lost variables or the findings of one cause.

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::embedded_size;
use super::figures::{Figure, Heading};
use crate::model::paths::Root;
use crate::model::{SourceFunction, SourceVariable};
use crate::report::Target;
use crate::report::text::printable;

/// What the page calls a list, and its columns.
#[derive(Serialize)]
pub struct Label {
    /// Its name in links.
    pub name: &'static str,
    pub title: String,
    /// What each entry is, in the singular.
    pub noun: &'static str,
    /// The title of the column in the main table whose figures link to this list. Empty if none does.
    pub column: &'static str,
    pub headings: Vec<Heading>,
}

/// A row of a list, without its figures.
#[derive(Serialize)]
pub struct Entry {
    pub target: Target,
    pub place: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remark: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub command: String,
}

impl Entry {
    pub fn new(target: Target, file: &str, line: u32) -> Self {
        let place = if line == 0 { printable(file).into() } else { format!("{}:{line}", printable(file)) };
        Self { target, place, remark: String::new(), command: String::new() }
    }

    pub fn of_variable(root: &Root, function: &SourceFunction, variable: &SourceVariable) -> Self {
        let file = root.relative(function.file_of(variable));
        Self::new(Target::of_variable(root, function, variable), file, variable.line)
    }
}

/// A list before the bound on the page's size is applied. Entries are made only as far as there is room.
pub struct List<'a> {
    label: Label,
    count: usize,
    totals: Vec<Figure>,
    entries: Box<dyn Iterator<Item = (Entry, Vec<Figure>)> + 'a>,
}

/// `count` and `totals` are of the whole list, even if `entries` is cut short.
#[derive(Serialize)]
pub struct StoredList {
    #[serde(flatten)]
    label: Label,
    count: usize,
    totals: Vec<Figure>,
    entries: Vec<Box<RawValue>>,
}

impl<'a> List<'a> {
    /// `members` come worst first.
    pub fn new<T: 'a>(
        label: Label,
        members: Vec<T>,
        figures: impl Fn(&T) -> Vec<Figure> + 'a,
        entry: impl Fn(&T) -> Entry + 'a,
    ) -> Self {
        let add = |sum: Vec<Figure>, more: Vec<Figure>| sum.into_iter().zip(more).map(|(a, b)| a.plus(b)).collect();
        let totals = members.iter().map(&figures).reduce(add).unwrap_or_default();
        let count = members.len();
        let entries = Box::new(members.into_iter().map(move |member| (entry(&member), figures(&member))));
        Self { label, count, totals, entries }
    }
}

/// Cuts the lists to fit in `room` bytes, and leaves out the empty ones. Each list may take an equal share of the room
/// that is left. The shortest go first, so that what they do not need is left for the longer ones.
pub fn stored(lists: Vec<List<'_>>, mut room: usize) -> Vec<StoredList> {
    let mut waiting: Vec<_> = lists.into_iter().filter(|list| list.count > 0).enumerate().collect();
    waiting.sort_by_key(|(_, list)| std::cmp::Reverse(list.count));
    let mut served = Vec::new();
    while let Some((position, List { label, count, totals, entries })) = waiting.pop() {
        let left_for_others = room - room / (waiting.len() + 1);
        let mut kept = Vec::new();
        for entry in entries.filter_map(|entry| to_raw_value(&entry).ok()) {
            let size = embedded_size(entry.get());
            if room < left_for_others + size {
                break;
            }
            room -= size;
            kept.push(entry);
        }
        served.push((position, StoredList { label, count, totals, entries: kept }));
    }
    served.sort_by_key(|&(position, _)| position);
    served.into_iter().map(|(_, list)| list).collect()
}
