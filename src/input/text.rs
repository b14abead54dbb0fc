//! An image as the processor sees it: its code and data by address, with symbols and call frame information.

use object::{Architecture, BinaryFormat, ObjectSection, SectionKind, elf};
use rustc_hash::FxHashMap;

use super::{Bytes, Symbol, stored};
use crate::model::Span;

#[derive(Clone, Default)]
pub struct Region {
    pub address: u64,
    pub bytes: Bytes,
    pub is_code: bool,
}

#[derive(Default)]
pub struct Text {
    pub architecture: Option<Architecture>,
    pub format: Option<BinaryFormat>,
    /// Whether relocations in its code are left unapplied, so that the targets of calls are not known.
    pub is_unlinked: bool,
    /// Where a program starts, or 0.
    pub entry: u64,
    /// By address.
    pub regions: Vec<Region>,
    /// Functions by address, those of other files included.
    pub symbols: Vec<Symbol>,
    /// The functions that other files can call.
    pub exported: Vec<u64>,
    /// What the loader will store at each address.
    pub loaded_pointers: FxHashMap<u64, u64>,
    /// The global offset tables, whose pointers never change once they are loaded.
    pub(super) offset_tables: Vec<Span>,
    pub eh_frame: Region,
    pub debug_frame: Bytes,
}

impl Text {
    pub(super) fn add(&mut self, section: &object::Section<'_, '_>, region: Region) {
        match section.name().unwrap_or_default() {
            ".eh_frame" | "__eh_frame" => self.eh_frame = region,
            name => {
                if matches!(name, ".got" | ".got.plt") {
                    self.offset_tables.push(Span::sized(region.address, region.bytes.len() as u64));
                }
                if !region.bytes.is_empty() {
                    self.regions.push(region);
                }
            }
        }
    }

    pub(super) fn import(&mut self, name: &str, address: u64) -> u64 {
        self.symbols.push(Symbol { name: name.to_owned(), address, size: 0 });
        address
    }

    pub fn has_code(&self) -> bool {
        self.regions.iter().any(|region| region.is_code)
    }

    fn region_at(&self, address: u64) -> Option<&Region> {
        let region = self.regions[..self.regions.partition_point(|region| region.address <= address)].last()?;
        if address - region.address < region.bytes.len() as u64 { Some(region) } else { None }
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.region_at(address).is_some_and(|region| region.is_code)
    }

    /// The bytes from here to the end of the section.
    pub fn bytes_at(&self, address: u64) -> &[u8] {
        self.region_at(address).map_or(&[], |region| &region.bytes[(address - region.address) as usize..])
    }

    /// The pointer that is stored here once the image is loaded.
    pub fn pointer_at(&self, address: u64) -> Option<u64> {
        let stored = || self.bytes_at(address).first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
        self.loaded_pointers.get(&address).copied().or_else(stored)
    }

    fn is_in_offset_table(&self, address: u64) -> bool {
        self.offset_tables.iter().any(|table| (table.start..table.end).contains(&address))
    }

    /// The pointer that is stored here, if the program cannot change it.
    pub fn fixed_pointer_at(&self, address: u64) -> Option<u64> {
        if self.is_in_offset_table(address) { self.pointer_at(address) } else { None }
    }

    /// Every word of data that may be a pointer. The offset tables are left out, since only direct calls use them.
    pub fn stored_pointers(&self) -> impl Iterator<Item = u64> {
        let data = self.regions.iter().filter(|region| !region.is_code && !self.is_in_offset_table(region.address));
        let words = data.flat_map(|region| region.bytes.as_chunks().0).map(|word| u64::from_le_bytes(*word));
        let loaded = self.loaded_pointers.iter().filter(|(place, _)| !self.is_in_offset_table(**place));
        words.chain(loaded.map(|(_, &target)| target))
    }

    /// The last symbol at or before this address.
    pub fn symbol_before(&self, address: u64) -> Option<&Symbol> {
        self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)].last()
    }
}

pub(super) fn is_loaded(section: &object::Section<'_, '_>) -> bool {
    match section.flags() {
        object::SectionFlags::Elf { sh_flags, .. } => {
            sh_flags.contains(elf::SHF_ALLOC) && !matches!(section.kind(), SectionKind::Metadata | SectionKind::Note)
        }
        _ => section.name().is_ok_and(|name| stored::dwarf_name(name).is_none()),
    }
}
