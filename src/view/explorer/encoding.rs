//! A listing as the page reads it. Records are arrays, since a page holds a hundred thousand of them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::figures::Figure;
use crate::report::Cell;
use crate::report::text::{counted, printable, printable_lines};
use crate::view::excerpt::{Excerpt, why_numbers_alone};
use crate::view::listing::{Column, Listing, Mark, NEW, Remark};
use crate::view::marker::Marker;

const LONGEST_LINE: usize = 400;
/// How many functions are named at a line for holding copies that lack a variable. `explain` names them all.
const MAX_HOLDERS: usize = 12;

/// The names of the functions into which copies are inlined. The page has each name once, and listings give its index.
#[derive(Default)]
pub struct Holders {
    pub names: Vec<String>,
    indices: FxHashMap<String, usize>,
}

impl Holders {
    fn index_of(&mut self, name: &str) -> usize {
        if let Some(&index) = self.indices.get(name) {
            return index;
        }
        let index = self.names.len();
        self.indices.insert(name.into(), index);
        self.names.push(printable(name).into());
        index
    }
}

pub struct Encoder<'e> {
    pub listing: &'e Listing<'e>,
    pub excerpt: &'e Excerpt<'e>,
    pub figures_of: &'e dyn Fn(&Column<'_>) -> Vec<Figure>,
}

/// A mark as one letter: `a` for the first `Marker`, `b` for the second, and so on. It is in upper case at a line that
/// a diff counts as lost or gained.
fn letter(mark: Mark, side: usize) -> char {
    let first_letter = if mark.change.is_some() && side == NEW { b'A' } else { b'a' };
    char::from(first_letter + mark.marker(side) as u8)
}

fn source_line(text: &str) -> String {
    let text = text.replace('\t', "    ");
    match text.char_indices().nth(LONGEST_LINE) {
        None => printable(&text).into(),
        Some((end, _)) => {
            format!("{} ({})", printable(&text[..end]), counted(text[end..].chars().count() as u64, "more character"))
        }
    }
}

impl Encoder<'_> {
    pub fn encode(&self, holders: &mut Holders) -> String {
        let Excerpt { rows, own_rows, no_source } = self.excerpt;
        let numbers: Vec<u32> = rows.iter().map(|&(number, _)| number).collect();
        let mut texts: Vec<String> = rows.iter().map(|&(_, text)| source_line(text)).collect();
        // Empty lines at the end are left out. Without the source, that is all of them.
        while texts.last().is_some_and(String::is_empty) {
            texts.pop();
        }
        let variables: Vec<Value> = self.listing.columns.iter().map(|column| self.variable(column, holders)).collect();
        let unreached: Vec<usize> = self.listing.unreached_lines.iter().map(|&line| self.row_of(line)).collect();
        let why_no_source = no_source.map_or("", why_numbers_alone);
        json!([numbers, texts, variables, own_rows, unreached, why_no_source]).to_string()
    }

    fn row_of(&self, line: u32) -> usize {
        self.excerpt.rows.partition_point(|&(number, _)| number < line)
    }

    /// For the lines at which only some copies have the variable. Each entry has the rows that it is about, how many
    /// copies have the variable there and of how many, and the functions that hold the others.
    fn partly_missing(&self, column: &Column<'_>, holders: &mut Holders) -> Vec<Value> {
        let mut rows_by_state: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (line, mark) in column.marks.iter().filter(|(_, mark)| mark.marker(NEW) == Marker::InSomeCopies) {
            let lacking = column.lacking_at(*line).into_iter().take(MAX_HOLDERS);
            let lacking: Vec<_> = lacking.map(|(name, copies)| (holders.index_of(name), copies)).collect();
            let Some(share) = mark.copies else { continue };
            rows_by_state.entry((share.part, share.whole, lacking)).or_default().push(self.row_of(*line));
        }
        rows_by_state.into_iter().map(|((part, whole, lacking), rows)| json!([rows, part, whole, lacking])).collect()
    }

    fn variable(&self, column: &Column<'_>, holders: &mut Holders) -> Value {
        // The letters cover only the rows from the variable's first mark to its last.
        let first = column.marks.first().map_or(0, |&(line, _)| self.row_of(line));
        let end = column.marks.last().map_or(0, |&(line, _)| self.row_of(line) + 1);
        let sides = || self.listing.sides();
        let rows = || self.excerpt.rows.iter().take(end).skip(first);
        let letters_of = |side| rows().map(|&(line, _)| letter(column.at(line), side)).collect::<String>();
        let letters: Vec<String> = sides().map(letters_of).collect();
        let coverage = |side: usize| column.sides[side].map(|it| Cell::Percent(it.counts().coverage()).display());

        let copies = self.partly_missing(column, holders);
        let remark = |it: &Remark| json!([self.row_of(it.line), printable(&it.text), printable_lines(&it.command)]);
        let remarks: Vec<Value> = column.remarks.iter().map(remark).collect();

        let (variable, figures) = (column.variable, (self.figures_of)(column));
        let coverages: Vec<_> = sides().map(coverage).collect();
        json!([
            printable(&variable.name),
            variable.line,
            variable.ordinal,
            figures,
            coverages,
            first,
            letters,
            copies,
            remarks,
            u8::from(column.is_missing_unseen())
        ])
    }
}
