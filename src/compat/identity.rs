//! When two entries count as the same function or variable.
//!
//! LLVM builds a string for each. A 64-bit digest stands in for it here: among a million functions, or a
//! million variables of one function, the chance of any collision is below one in ten million.

use gimli::{DwAt, constants as dw};
use smallvec::{SmallVec, smallvec};

use super::digest::Digest;
use super::lines::LineTables;
use crate::dwarf::{Entry, Program};

/// A limit for corrupt input. Real entries inherit from at most three others.
const MAX_ANCESTORS: usize = 64;

/// Where a variable stands in its function, by the ordinals of the blocks and parameters that lead to it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Path(Digest);

impl Path {
    pub const GLOBAL: Self = Self(Digest(0));
    pub const FUNCTION: Self = Self(Digest(1));

    pub fn block(self, ordinal: u8) -> Self {
        Self(Digest::of((self.0, u16::from(ordinal))))
    }

    pub fn parameter(self, ordinal: u8) -> Self {
        Self(Digest::of((self.0, 0x100 | u16::from(ordinal))))
    }
}

/// An entry and those it inherits attributes from, in the order that they are searched.
pub struct Lineage<'p>(SmallVec<[Entry<'p>; 4]>);

impl<'p> Lineage<'p> {
    pub fn of(program: &'p Program<'p>, entry: Entry<'p>) -> Self {
        let mut found: SmallVec<[Entry<'p>; 4]> = SmallVec::new();
        let mut pending: SmallVec<[Entry<'p>; 4]> = smallvec![entry];
        while found.len() < MAX_ANCESTORS
            && let Some(entry) = pending.pop()
        {
            if found.iter().all(|seen| seen.id() != entry.id()) {
                found.push(entry);
                for link in [dw::DW_AT_abstract_origin, dw::DW_AT_specification, dw::DW_AT_signature] {
                    if entry.has(link) {
                        pending.extend(program.follow(&entry, link));
                    }
                }
            }
        }
        Self(found)
    }

    /// Whether the entry has no identifying attribute of its own. It then has the same identity as all other such
    /// instances of its abstract origin.
    pub fn is_plain_copy(entry: &Entry<'_>) -> bool {
        const OWN: [DwAt; 7] = [
            dw::DW_AT_name,
            dw::DW_AT_linkage_name,
            dw::DW_AT_decl_file,
            dw::DW_AT_decl_line,
            dw::DW_AT_specification,
            dw::DW_AT_signature,
            dw::DW_AT_MIPS_linkage_name,
        ];
        !OWN.into_iter().any(|name| entry.has(name))
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.0.iter().any(|entry| entry.has(name))
    }

    /// Finds the first entry that has any of `names`, and reads the first of them that it has. None if that is not a
    /// readable string.
    fn string(&self, names: &[DwAt]) -> Option<&'p [u8]> {
        let held = |entry: &Entry<'p>| Some((entry.unit, names.iter().find_map(|&name| entry.get(name))?));
        let (unit, value) = self.0.iter().find_map(held)?;
        unit.string(value)
    }

    fn number(&self, name: DwAt) -> Option<u64> {
        self.0.iter().find_map(|entry| entry.get(name)).map(|value| value.unsigned().unwrap_or(0))
    }

    pub fn name(&self) -> &'p [u8] {
        let linkage_name = self.string(&[dw::DW_AT_MIPS_linkage_name, dw::DW_AT_linkage_name]);
        linkage_name.or_else(|| self.string(&[dw::DW_AT_name])).unwrap_or_default()
    }

    /// The identity of a function or global with this name.
    pub fn declared(&self, name: &[u8], lines: &LineTables) -> Digest {
        // To match llvm-dwarfdump, the file number is looked up in this entry's unit, even when the number comes from
        // an entry in another unit.
        let file = self.number(dw::DW_AT_decl_file).and_then(|file| lines.base_name(self.0[0].unit.id, file));
        Digest::of((name, file, self.number(dw::DW_AT_decl_line).unwrap_or(0)))
    }

    pub fn variable(&self, name: &[u8], path: Path, lines: &LineTables) -> Digest {
        if path == Path::GLOBAL { self.declared(name, lines) } else { Digest::of((path.0, name)) }
    }
}
