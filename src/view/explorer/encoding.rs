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
/// For each line. `explain` names all.
const MAX_HOLDERS: usize = 12;

/// The functions that listings name as holding a copy, each once.
#[derive(Default)]
pub struct Holders {
    pub names: Vec<String>,
    indices: FxHashMap<String, usize>,
}

impl Holders {
    fn index_of(&mut self, name: &str) -> usize {
        self.indices.get(name).copied().unwrap_or_else(|| {
            self.indices.insert(name.into(), self.names.len());
            self.names.push(printable(name).into());
            self.names.len() - 1
        })
    }
}

pub struct Encoder<'e> {
    pub listing: &'e Listing<'e>,
    pub excerpt: &'e Excerpt<'e>,
    pub figures_of: &'e dyn Fn(&Column<'_>) -> Vec<Figure>,
}

/// The marker's place in the alphabet, in upper case at a line that a diff counts as lost or gained.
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
        let numbers: Vec<u32> = rows.iter().map(|row| row.0).collect();
        let mut texts: Vec<String> = rows.iter().map(|row| source_line(row.1)).collect();
        texts.truncate(texts.iter().rposition(|text| !text.is_empty()).map_or(0, |last| last + 1));
        let variables: Vec<Value> = self.listing.columns.iter().map(|column| self.variable(column, holders)).collect();
        let unreached: Vec<usize> = self.listing.unreached_lines.iter().map(|&line| self.row_of(line)).collect();
        let why_no_source = no_source.map_or("", why_numbers_alone);
        json!([numbers, texts, variables, own_rows, unreached, why_no_source]).to_string()
    }

    fn row_of(&self, line: u32) -> usize {
        self.excerpt.rows.partition_point(|row| row.0 < line)
    }

    fn variable(&self, column: &Column<'_>, holders: &mut Holders) -> Value {
        let first = column.marks.first().map_or(0, |mark| self.row_of(mark.0));
        let end = column.marks.last().map_or(0, |mark| self.row_of(mark.0) + 1);
        let sides = || self.listing.sides();
        let rows = || self.excerpt.rows.iter().take(end).skip(first);
        let letters: Vec<String> =
            sides().map(|side| rows().map(|row| letter(column.at(row.0), side)).collect()).collect();
        let coverage = |side: usize| column.sides[side].map(|it| Cell::Percent(it.counts().coverage()).display());

        let mut copies: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for (line, mark) in column.marks.iter().filter(|(_, mark)| mark.marker(NEW) == Marker::InSomeCopies) {
            let lacking = column.lacking_at(*line).into_iter().take(MAX_HOLDERS);
            let lacking: Vec<_> = lacking.map(|(name, copies)| (holders.index_of(name), copies)).collect();
            let Some(share) = mark.copies else { continue };
            copies.entry((share.part, share.whole, lacking)).or_default().push(self.row_of(*line));
        }
        let copies: Vec<_> =
            copies.into_iter().map(|((part, whole, lacking), rows)| (rows, part, whole, lacking)).collect();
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
