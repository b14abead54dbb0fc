//! An image as the processor sees it: its code and data by address, with symbols and call frame information.

use object::{Architecture, BinaryFormat, Object, ObjectKind, ObjectSection, ObjectSymbol, SectionKind, elf};
use rustc_hash::FxHashMap;

use super::code::{Symbol, function_symbols};
use super::placement::{Layout, Placement, is_code};
use super::{Bytes, Member, identify, link, sections, stored};
use crate::error::{InFile, Result};
use crate::model::Span;

/// Symbols that another file defines get addresses from here on, where nothing is mapped.
const FIRST_IMPORT: u64 = 1 << 62;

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
    /// Where pointers never change once they are loaded.
    pub(super) offset_tables: Vec<Span>,
    pub eh_frame: Region,
    pub debug_frame: Bytes,
}

impl Text {
    /// Takes code and data from `program`, and what stripping removes from `debug`. They may be one file.
    pub(super) fn read(program: &Member, debug: &Member) -> Result<Self> {
        let file = identify::parse(&program.name, &program.bytes)?;
        let debug_file = identify::parse(&debug.name, &debug.bytes)?;
        let placement = Placement::new(&debug_file, Layout::Spread);
        let is_object = file.kind() == ObjectKind::Relocatable;
        let mut text = Self {
            architecture: Some(file.architecture()).filter(|_| file.is_little_endian()),
            format: Some(file.format()),
            entry: file.entry(),
            is_unlinked: is_object && file.format() != BinaryFormat::Elf,
            symbols: function_symbols(&debug_file, &placement),
            ..Self::default()
        };
        let is_frame = |it: &object::Section<'_, '_>| it.name().ok().and_then(stored::dwarf_name) == Some("frame");
        if let Some(section) = debug_file.sections().find(is_frame) {
            text.debug_frame =
                sections::contents(&debug.bytes, &debug_file, &section, &placement).in_file(&debug.name)?;
        }
        if is_object {
            link::lay_out(&mut text, program, &file);
        } else {
            text.map(program, &file);
        }
        text.regions.sort_by_key(|region| region.address);
        text.symbols.sort_by_key(|symbol| symbol.address);
        Ok(text)
    }

    fn map(&mut self, program: &Member, file: &object::File<'_>) {
        for section in file.sections().filter(is_loaded) {
            let bytes = program.bytes.share(section.data().unwrap_or_default());
            self.add(&section, Region { address: section.address(), bytes, is_code: is_code(&section) });
        }
        let defined = file.dynamic_symbols().filter(|symbol| symbol.is_definition());
        self.exported.extend(defined.map(|symbol| symbol.address()));
        if file.format() != BinaryFormat::Elf {
            let global = file.symbols().filter(|symbol| symbol.is_global() && file.kind() == ObjectKind::Dynamic);
            self.exported.extend(global.map(|symbol| symbol.address()));
        }
        let symbols = file.dynamic_symbol_table();
        for (place, relocation) in file.dynamic_relocations().into_iter().flatten() {
            let name = match (relocation.target(), &symbols) {
                (object::RelocationTarget::Symbol(index), Some(symbols)) => {
                    object::ObjectSymbolTable::symbol_by_index(symbols, index).and_then(|it| it.name()).ok()
                }
                _ => None,
            };
            let is_relative = matches!(
                relocation.flags(),
                object::RelocationFlags::Elf { r_type: elf::R_X86_64_RELATIVE | elf::R_AARCH64_RELATIVE }
            );
            // Even a function of this file counts as imported here, since another file may stand in for it.
            let target = match is_relative {
                true => relocation.addend() as u64,
                false => self.import(name.unwrap_or_default(), FIRST_IMPORT + self.symbols.len() as u64),
            };
            self.loaded_pointers.insert(place, target);
        }
    }

    pub(super) fn add(&mut self, section: &object::Section<'_, '_>, region: Region) {
        match section.name().unwrap_or_default() {
            ".eh_frame" | "__eh_frame" => self.eh_frame = region,
            name => {
                if matches!(name, ".got" | ".got.plt") {
                    self.offset_tables.push(Span::sized(region.address, region.bytes.len() as u64));
                }
                self.regions.extend(Some(region).filter(|region| !region.bytes.is_empty()));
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
        Some(region).filter(|region| address - region.address < region.bytes.len() as u64)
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

    /// As `pointer_at`, if the program cannot change it.
    pub fn fixed_pointer_at(&self, address: u64) -> Option<u64> {
        let is_fixed = self.offset_tables.iter().any(|table| (table.start..table.end).contains(&address));
        self.pointer_at(address).filter(|_| is_fixed)
    }

    /// Every word of data that may be a pointer, apart from those that only direct calls go through.
    pub fn stored_pointers(&self) -> impl Iterator<Item = u64> {
        let is_free =
            |address: u64| !self.offset_tables.iter().any(|table| (table.start..table.end).contains(&address));
        let data = self.regions.iter().filter(move |region| !region.is_code && is_free(region.address));
        let words = data.flat_map(|region| region.bytes.as_chunks().0).map(|word| u64::from_le_bytes(*word));
        words.chain(self.loaded_pointers.iter().filter(move |it| is_free(*it.0)).map(|it| *it.1))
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
