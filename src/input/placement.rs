//! Where each section of a file lies, in memory or within the debug section of its name.
//!
//! In a relocatable ELF or COFF file every section starts at 0. They are spread out here as a linker
//! would, so that addresses in different sections never compare equal.

use object::{BinaryFormat, Object, ObjectKind, ObjectSection, ObjectSymbol, SectionFlags, SectionIndex, SectionKind};
use rustc_hash::FxHashMap;

use super::stored::{dwarf_name, stored_form};

/// Not 0, where an empty range would read as the end of a DWARF 4 list.
const FIRST_ADDRESS: u64 = 0x1_0000;
/// AVR's DWARF has addresses of two bytes.
const FIRST_SHORT_ADDRESS: u64 = 0x10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SectionLayout {
    /// Each section has addresses of its own.
    Spread,
    /// Sections keep the addresses in their headers, and LEB128 fields the values that the assembler wrote.
    AsStored,
}

pub struct Placement {
    pub layout: SectionLayout,
    /// What to add to an address in each section.
    shifts: FxHashMap<SectionIndex, u64>,
}

impl Placement {
    pub fn new(file: &object::File<'_>, layout: SectionLayout) -> Self {
        let mut shifts = FxHashMap::default();
        let overlaid =
            file.kind() == ObjectKind::Relocatable && matches!(file.format(), BinaryFormat::Elf | BinaryFormat::Coff);
        if !overlaid {
            return Self { layout, shifts };
        }
        let mut next_address =
            if file.architecture() == object::Architecture::Avr { FIRST_SHORT_ADDRESS } else { FIRST_ADDRESS };
        let mut debug_lengths: FxHashMap<&str, u64> = FxHashMap::default();
        for section in file.sections() {
            if let Some(name) = section.name().ok().and_then(dwarf_name) {
                let length = debug_lengths.entry(name).or_default();
                shifts.insert(section.index(), *length);
                *length = length.wrapping_add(stored_form(&section).map_or(0, |data| data.uncompressed_size));
            } else if layout == SectionLayout::Spread && is_code(&section) {
                shifts.insert(section.index(), next_address.wrapping_sub(section.address()));
                // The gap keeps the end of one section from being the start of the next.
                next_address = next_address.wrapping_add(section.size()).wrapping_add(16) & !15;
            }
        }
        Self { layout, shifts }
    }

    pub fn shift(&self, section: SectionIndex) -> u64 {
        self.shifts.get(&section).copied().unwrap_or(0)
    }

    pub fn address_of(&self, symbol: &object::Symbol<'_, '_>) -> u64 {
        symbol.address().wrapping_add(symbol.section_index().map_or(0, |section| self.shift(section)))
    }
}

/// This looks at the flags, since a separate debug file keeps its code sections without contents.
pub fn is_code(section: &object::Section<'_, '_>) -> bool {
    match section.flags() {
        SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(object::elf::SHF_EXECINSTR),
        SectionFlags::MachO { flags, .. } => {
            flags.intersects(object::macho::S_ATTR_PURE_INSTRUCTIONS | object::macho::S_ATTR_SOME_INSTRUCTIONS)
                || section.kind() == SectionKind::Text
        }
        _ => section.kind() == SectionKind::Text,
    }
}
