//! Location lists that stand in for those of the file, so that a repair can be measured without being written.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Damage, Entry, EntryId, Program, Value};
use crate::model::Span;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListEntry {
    pub span: Span,
    pub expression: SmallVec<[u8; 16]>,
}

/// By the entry whose `DW_AT_location` each replaces.
pub type ReplacedLists = FxHashMap<EntryId, Vec<ListEntry>>;

impl Program<'_> {
    /// Whether a list replaces `holder`'s location, even if that is a single expression.
    #[inline]
    pub fn has_replaced_list(&self, holder: Entry<'_>) -> bool {
        self.replaced_lists.is_some_and(|lists| lists.contains_key(&holder.id()))
    }

    /// As [`super::Unit::each_location`], for the list that is `holder`'s location, or the one that replaces it.
    #[inline]
    pub fn each_location<'p>(
        &'p self,
        holder: Entry<'p>,
        list: Value<'p>,
        mut visit: impl FnMut(Option<Span>, &'p [u8]),
    ) -> Result<u64, Damage> {
        let Some(entries) = self.replaced_lists.and_then(|lists| lists.get(&holder.id())) else {
            return holder.unit.each_location(list, visit);
        };
        for entry in entries {
            visit(Some(entry.span), &entry.expression);
        }
        Ok(entries.len() as u64)
    }
}
