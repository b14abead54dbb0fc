//! The lines of source that a listing shows.

use super::listing::Listing;
use crate::input::{NoSource, Source};
use crate::model::Build;

/// A longer run of lines without code is left out.
const LONGEST_RUN_WITHOUT_CODE: u32 = 30;

pub struct Excerpt<'s> {
    /// Line numbers in order, each with its text.
    pub rows: Vec<(u32, &'s str)>,
    /// How many of the rows are the function's own. The rest are lines of later functions, which the line table puts in
    /// this function's code.
    pub own_rows: usize,
    /// Set if the rows have no text.
    pub no_source: Option<NoSource>,
}

/// The sentence that says why a listing has only line numbers, and no text.
pub fn why_numbers_alone(reason: NoSource) -> &'static str {
    match reason {
        NoSource::NotFound => "The source was not found; --source-dir or --path-map says where it is.",
        NoSource::OtherChecksum => {
            "The source file differs from the one that was compiled, by its checksum, so it is not shown. \
             --source-dir says where the right one is."
        }
        NoSource::Edited => {
            "The source file seems to have been edited since the build, so it is not shown. \
             --source-dir says where the right one is."
        }
    }
}

impl<'s> Excerpt<'s> {
    /// Takes the lines that have code. If the source was found, it also takes the short runs of lines between them.
    /// `build` is the one that has the function.
    pub fn new(listing: &Listing<'_>, build: &Build, source: Result<&'s [String], NoSource>) -> Self {
        let function = listing.function;
        let marked = listing.columns.iter().flat_map(|column| column.marks.iter().map(|&(line, _)| line));
        let mut lines: Vec<u32> = function.lines.numbers().chain(marked).chain([function.line]).collect();
        lines.retain(|&line| line > 0);
        lines.sort_unstable();
        lines.dedup();
        let end = build.end_of_own_lines(function).unwrap_or(u32::MAX);
        let (own, foreign) = lines.split_at(lines.partition_point(|&line| line < end));

        // A file that ends before the function does is not the one that was compiled.
        let is_too_short = |text: &[String]| lines.last().is_some_and(|&last| last as usize > text.len());
        let source = if source.is_ok_and(is_too_short) { Err(NoSource::Edited) } else { source };
        let own = if source.is_ok() { with_short_gaps_filled(own) } else { own.to_vec() };
        let row = |&line: &u32| (line, source.map_or("", |text| text[line as usize - 1].as_str()));
        Self { rows: own.iter().chain(foreign).map(row).collect(), own_rows: own.len(), no_source: source.err() }
    }
}

/// Borrows the lines of a source.
pub fn text_of(source: &Source) -> Result<&[String], NoSource> {
    source.as_deref().map_err(|&reason| reason)
}

fn with_short_gaps_filled(lines: &[u32]) -> Vec<u32> {
    let mut filled = Vec::new();
    for (index, &line) in lines.iter().enumerate() {
        match lines.get(index + 1) {
            Some(&next) if next - line <= LONGEST_RUN_WITHOUT_CODE => filled.extend(line..next),
            _ => filled.push(line),
        }
    }
    filled
}
