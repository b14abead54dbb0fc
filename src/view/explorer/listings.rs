//! Gives functions their listings, with the source, for as long as there is room.

use rustc_hash::FxHashMap;
use serde_json::json;
use serde_json::value::RawValue;

use super::encoding::{Encoder, Holders};
use super::figures::Figure;
use super::{Item, embedded_size};
use crate::input::{NoSource, Source, Sources};
use crate::model::SourceFunction;
use crate::model::names::without_template_arguments;
use crate::view::excerpt::{Excerpt, text_of};
use crate::view::listing::Column;

const LARGEST_LISTING: usize = 1 << 20;

pub struct Listings<'a> {
    sources: Sources,
    figures_of: &'a dyn Fn(&Column<'_>) -> Vec<Figure>,
    /// How many more bytes the page may spend on listings.
    room: usize,
    /// By path and checksum, since the builds of a diff may have two versions of a file.
    texts: FxHashMap<(&'a str, Option<u64>), Source>,
    pub holders: Holders,
    /// How many listings have been made.
    pub count: u64,
    /// How many of those have no source, because the file was not found.
    pub without_file: u64,
    /// How many have none, because the file that was found is not the one that was compiled.
    pub with_other_file: u64,
}

impl<'a> Listings<'a> {
    pub fn new(sources: &Sources, figures_of: &'a dyn Fn(&Column<'_>) -> Vec<Figure>, room: usize) -> Self {
        Self {
            sources: sources.clone(),
            figures_of,
            room,
            texts: FxHashMap::default(),
            holders: Holders::default(),
            count: 0,
            without_file: 0,
            with_other_file: 0,
        }
    }

    /// The line at which the listing starts, and its JSON. None if there is no room for it.
    pub fn encode(&mut self, item: &Item<'a>) -> Option<(u32, Box<RawValue>)> {
        if self.room == 0 {
            return None;
        }
        let (function, listing) = (item.function, (item.listing)());
        let checksum = item.build.checksum_of(&function.file);
        let read = || self.sources.read(item.root, &function.file, checksum);
        let mut text = text_of(self.texts.entry((&function.file, checksum)).or_insert_with(read));
        // Without a checksum, the only sign of an edit is that the function is no longer at its line.
        if item.may_be_edited && checksum.is_none() && text.is_ok_and(|text| has_moved(listing.function, text)) {
            text = Err(NoSource::Edited);
        }
        let excerpt = Excerpt::new(&listing, item.build, text);

        let known_holders = self.holders.names.len();
        let encoder = Encoder { listing: &listing, excerpt: &excerpt, figures_of: self.figures_of };
        let encoded = encoder.encode(&mut self.holders);
        let size = embedded_size(&encoded);
        let size_of_holders = embedded_size(&json!(self.holders.names[known_holders..]).to_string());
        let fits = size <= LARGEST_LISTING.min(self.room);
        // One that is too large uses up some room too, which bounds the time spent on such listings.
        let used = if fits { size } else { LARGEST_LISTING.min(self.room.div_ceil(4)) };
        self.room = self.room.saturating_sub(used + size_of_holders);
        if !fits {
            return None;
        }
        self.count += 1;
        match excerpt.no_source {
            Some(NoSource::NotFound) => self.without_file += 1,
            Some(NoSource::OtherChecksum | NoSource::Edited) => self.with_other_file += 1,
            None => {}
        }
        Some((listing.function.line, RawValue::from_string(encoded).ok()?))
    }
}

/// Whether the line that should declare the function lacks its name. Lambdas and operators have none to look for.
fn has_moved(function: &SourceFunction, text: &[String]) -> bool {
    let qualified = without_template_arguments(&function.name);
    let name = qualified.rsplit([':', '.', '~']).next().unwrap_or_default();
    let is_identifier = name.chars().all(|c| c.is_alphanumeric() || c == '_');
    let declaration = (function.line as usize).checked_sub(1).and_then(|index| text.get(index));
    is_identifier && declaration.is_some_and(|line| !line.contains(name))
}
