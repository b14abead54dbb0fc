//! Finding the functions and units that matter to one question, without measuring the rest.

use std::sync::Arc;

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::{Damage, Entry, EntryId, Program, Unit};
use crate::model::Span;

impl Program<'_> {
    /// The unit's subprograms that hold code of a wanted source function, either as their own or inlined.
    pub fn hosts(&self, unit: &Unit<'_>, mut is_wanted: impl FnMut(Entry<'_>) -> bool) -> Result<Vec<EntryId>, Damage> {
        let mut hosts = Vec::new();
        let mut is_origin_wanted: FxHashMap<EntryId, bool> = FxHashMap::default();
        // The subprograms around the cursor, each with its depth.
        let mut enclosing: Vec<(usize, EntryId)> = Vec::new();
        self.will_read(&unit.header);
        let mut cursor = unit.root()?.descendants()?;
        while let Some((entry, depth)) = cursor.next()? {
            while enclosing.last().is_some_and(|&(function_depth, _)| function_depth >= depth) {
                enclosing.pop();
            }
            match entry.tag() {
                dw::DW_TAG_subprogram if entry.has(dw::DW_AT_low_pc) || entry.has(dw::DW_AT_ranges) => {
                    enclosing.push((depth, entry.id()))
                }
                dw::DW_TAG_inlined_subroutine => {}
                dw::DW_TAG_structure_type | dw::DW_TAG_enumeration_type if unit.is_c() => {
                    cursor.jump_to_sibling(&entry);
                    continue;
                }
                _ => continue,
            }
            let origin = self.reference(&entry, dw::DW_AT_abstract_origin).unwrap_or(entry.id());
            if *is_origin_wanted.entry(origin).or_insert_with(|| is_wanted(entry))
                && let Some(&(_, host)) = enclosing.last()
            {
                hosts.push(host);
            }
        }
        hosts.sort_unstable();
        hosts.dedup();
        Ok(hosts)
    }

    /// False only if the unit lists its code and the address is not in it.
    pub fn may_hold(&self, unit: &Unit<'_>, address: u64) -> bool {
        let mut ranges: Vec<Span> = Vec::new();
        // The ranges of a split unit are in its skeleton.
        let unit = unit.skeleton.map_or(unit, |skeleton| self.unit(skeleton));
        if unit.root().and_then(|root| root.ranges(&mut ranges)).is_err() {
            return true;
        }
        ranges.is_empty() || ranges.iter().any(|span| (span.start..span.end).contains(&address))
    }
}

impl<'p> Entry<'p> {
    /// The file and line of the call that an inlined instance stands for.
    pub fn call_place(&self) -> (Option<&'p Arc<str>>, u32) {
        let file = self.number(dw::DW_AT_call_file).and_then(|index| self.unit.file_path(index));
        (file, self.number(dw::DW_AT_call_line).unwrap_or(0) as u32)
    }
}
