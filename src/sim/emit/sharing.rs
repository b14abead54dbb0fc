//! An estimate of what `DW_OP_call` could save in location lists.
//!
//! A salvaged expression repeats in every entry of its list, with only the register in front changing. The *tail*,
//! which is all that follows the first operation, could be written once, in a `DW_TAG_dwarf_procedure`, and called.

use gimli::Operation;
use rustc_hash::FxHashMap;

use crate::sim::encode::operations;
use crate::sim::track::ListEntry;

/// `DW_OP_call4` and its offset.
const CALL_BYTES: u64 = 5;
/// The procedure's abbreviation code and the length of its expression.
const PROCEDURE_BYTES: u64 = 2;

pub fn savings_from_calls<'e>(entries: impl Iterator<Item = &'e ListEntry>) -> u64 {
    let mut tails: FxHashMap<&[u8], u64> = FxHashMap::default();
    for bytecode in entries.map(|entry| &entry.bytecode.0[..]).filter(|bytecode| bytecode.len() as u64 > CALL_BYTES) {
        let (mut tail_start, mut end) = (None, 0);
        let mut count = |start: Option<usize>, end| {
            if let Some(start) = start {
                *tails.entry(&bytecode[start..end]).or_default() += 1;
            }
        };
        for (operation, bytes) in operations(bytecode) {
            // These end a location, which a procedure cannot do.
            if matches!(operation, Operation::StackValue | Operation::Piece { .. }) {
                count(tail_start.take(), end);
            } else {
                tail_start.get_or_insert(end + bytes.len());
            }
            end += bytes.len();
        }
        count(tail_start, end);
    }
    let saving = |(tail, uses): (&[u8], u64)| {
        let length = tail.len() as u64;
        (uses * length).saturating_sub(uses * CALL_BYTES + length + PROCEDURE_BYTES)
    };
    tails.into_iter().map(saving).sum()
}
