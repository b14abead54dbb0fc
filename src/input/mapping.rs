//! Laying out a program's code and data as its loader would.

use object::{BinaryFormat, Object, ObjectKind, ObjectSection, ObjectSymbol, elf};

use super::code::function_symbols;
use super::placement::{Placement, SectionLayout, is_code};
use super::text::{Region, Text, is_loaded};
use super::{Member, identify, link, sections, stored};
use crate::error::{InFile, Result};

/// Symbols that another file defines get addresses from here on, where nothing is mapped.
const FIRST_IMPORT: u64 = 1 << 62;

impl Text {
    /// Takes code and data from `program`, and what stripping removes from `debug`. They may be one file.
    pub(super) fn read(program: &Member, debug: &Member) -> Result<Self> {
        let file = identify::parse(&program.name, &program.bytes)?;
        let debug_file = identify::parse(&debug.name, &debug.bytes)?;
        let placement = Placement::new(&debug_file, SectionLayout::Spread);
        let is_object = file.kind() == ObjectKind::Relocatable;
        let mut text = Self {
            architecture: if file.is_little_endian() { Some(file.architecture()) } else { None },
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
            let target = if is_relative {
                relocation.addend() as u64
            } else {
                self.import(name.unwrap_or_default(), FIRST_IMPORT + self.symbols.len() as u64)
            };
            self.loaded_pointers.insert(place, target);
        }
    }
}
