//! Finding the functions and units that matter to one question, without measuring the rest.

use std::sync::Arc;

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::{Damage, Entry, EntryId, Program, Unit};
use crate::model::Span;

impl Program<'_> {
    /// The unit's subprograms with code that are, or hold an inlined instance of, a wanted source function.
    pub fn hosts(&self, unit: &Unit<'_>, mut is_wanted: impl FnMut(Entry<'_>) -> bool) -> Result<Vec<EntryId>, Damage> {
        let mut hosts = Vec::new();
        let mut known: FxHashMap<EntryId, bool> = FxHashMap::default();
        let mut open: Vec<(usize, EntryId)> = Vec::new();
        self.will_read(&unit.header);
        let mut cursor = unit.root()?.descendants()?;
        while let Some((entry, depth)) = cursor.next()? {
            while open.last().is_some_and(|function| function.0 >= depth) {
                open.pop();
            }
            match entry.tag() {
                dw::DW_TAG_subprogram if entry.has(dw::DW_AT_low_pc) || entry.has(dw::DW_AT_ranges) => {
                    open.push((depth, entry.id()))
                }
                dw::DW_TAG_inlined_subroutine => {}
                dw::DW_TAG_structure_type | dw::DW_TAG_enumeration_type if unit.is_c() => {
                    cursor.jump_to_sibling(&entry);
                    continue;
                }
                _ => continue,
            }
            let named = self.reference(&entry, dw::DW_AT_abstract_origin).unwrap_or(entry.id());
            if *known.entry(named).or_insert_with(|| is_wanted(entry)) {
                hosts.extend(open.last().map(|function| function.1));
            }
        }
        hosts.sort_unstable();
        hosts.dedup();
        Ok(hosts)
    }

    /// False only if the unit lists its code and the address is not in it.
    pub fn may_hold(&self, unit: &Unit<'_>, address: u64) -> bool {
        let mut ranges: Vec<Span> = Vec::new();
        let listed =
            unit.skeleton.map_or(unit, |skeleton| self.unit(skeleton)).root().and_then(|root| root.ranges(&mut ranges));
        listed.is_err() || ranges.is_empty() || ranges.iter().any(|span| (span.start..span.end).contains(&address))
    }
}

impl<'p> Entry<'p> {
    /// The file and line of the call that an inlined instance stands for.
    pub fn call_place(&self) -> (Option<&'p Arc<str>>, u32) {
        let file = self.number(dw::DW_AT_call_file).and_then(|index| self.unit.file_path(index));
        (file, self.number(dw::DW_AT_call_line).unwrap_or(0) as u32)
    }
}
