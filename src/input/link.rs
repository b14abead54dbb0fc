//! Linking one object in memory, so that its calls, jump tables and unwind tables read as a program's do.
//!
//! Code goes where the debug sections' relocations put it, and data goes after that.

use object::{Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationTarget, SectionIndex, SymbolIndex, elf};
use rustc_hash::FxHashMap;

use super::placement::{Placement, SectionLayout, is_code};
use super::text::{Region, Text, is_loaded};
use super::{Bytes, Member};
use crate::model::Span;

const POINTER_SIZE: u64 = 8;

struct Linker<'a, 'd> {
    text: &'a mut Text,
    file: &'a object::File<'d>,
    sections: FxHashMap<SectionIndex, u64>,
    /// The address of each symbol's entry in the offset table. An undefined symbol is placed just after its entry.
    entries: FxHashMap<SymbolIndex, u64>,
    next_address: u64,
}

pub fn lay_out(text: &mut Text, member: &Member, file: &object::File<'_>) {
    let placement = Placement::new(file, SectionLayout::Spread);
    let loaded = || file.sections().filter(is_loaded);
    let start = |section: &object::Section<'_, '_>| section.address().wrapping_add(placement.shift(section.index()));
    let code_end = loaded().filter(is_code).map(|section| start(&section).saturating_add(section.size())).max();
    let (sections, entries) = Default::default();
    let mut linker = Linker { text, file, sections, entries, next_address: code_end.unwrap_or(0) };
    for section in loaded() {
        let stored_size = section.data().map_or(0, <[u8]>::len) as u64;
        let address = if is_code(&section) { start(&section) } else { linker.reserve(stored_size) };
        linker.sections.insert(section.index(), address);
    }
    let first_entry = linker.next_address;
    for section in loaded() {
        let (address, stored) = (linker.sections[&section.index()], section.data().unwrap_or_default());
        let bytes = match section.relocations().next() {
            Some(_) => Bytes::new(linker.relocated(&section, address, stored)),
            None => member.bytes.share(stored),
        };
        linker.text.add(&section, Region { address, bytes, is_code: is_code(&section) });
    }
    linker.text.offset_tables.push(Span { start: first_entry, end: linker.next_address });
    let global = file.symbols().filter(|symbol| symbol.is_global() && symbol.is_definition());
    text.exported.extend(global.map(|symbol| placement.address_of(&symbol)));
}

impl Linker<'_, '_> {
    fn reserve(&mut self, size: u64) -> u64 {
        // The next multiple of 16, which always leaves a gap.
        let address = self.next_address.wrapping_add(16) & !15;
        self.next_address = address.wrapping_add(size);
        address
    }

    fn defined_address(&self, symbol: &object::Symbol<'_, '_>) -> Option<u64> {
        Some(self.sections.get(&symbol.section_index()?)?.wrapping_add(symbol.address()))
    }

    /// The address of the symbol's entry in the global offset table, which is made on first use.
    fn entry(&mut self, symbol: &object::Symbol<'_, '_>) -> u64 {
        if let Some(&entry) = self.entries.get(&symbol.index()) {
            return entry;
        }
        let entry = self.reserve(2 * POINTER_SIZE);
        let target = self.defined_address(symbol);
        let target = target.unwrap_or_else(|| self.text.import(symbol.name().unwrap_or(""), entry + POINTER_SIZE));
        self.text.loaded_pointers.insert(entry, target);
        self.entries.insert(symbol.index(), entry);
        entry
    }

    fn relocated(&mut self, section: &object::Section<'_, '_>, address: u64, stored: &[u8]) -> Vec<u8> {
        let mut bytes = stored.to_vec();
        for (offset, relocation) in section.relocations() {
            let (RelocationFlags::Elf { r_type }, RelocationTarget::Symbol(index)) =
                (relocation.flags(), relocation.target())
            else {
                continue;
            };
            let (Ok(symbol), Some(field)) = (self.file.symbol_by_index(index), bytes.get_mut(offset as usize..)) else {
                continue;
            };
            let is_through_table = matches!(
                r_type,
                elf::R_X86_64_GOTPCREL
                    | elf::R_X86_64_GOTPCRELX
                    | elf::R_X86_64_REX_GOTPCRELX
                    | elf::R_AARCH64_ADR_GOT_PAGE
                    | elf::R_AARCH64_LD64_GOT_LO12_NC
            );
            let target = match self.defined_address(&symbol) {
                _ if is_through_table => self.entry(&symbol),
                Some(address) => address,
                None => self.entry(&symbol) + POINTER_SIZE,
            };
            patch(field, r_type, address.wrapping_add(offset), target.wrapping_add_signed(relocation.addend()));
        }
        bytes
    }
}

/// Applies one relocation. x86-64 and AArch64 use different numbers for theirs, so one match serves both. Relocations
/// that are not listed affect no jump or call.
fn patch(field: &mut [u8], relocation: elf::RelocationType, place: u64, target: u64) -> Option<()> {
    let distance = target.wrapping_sub(place);
    let mut set = |mask: u32, bits: u64| {
        let word: &mut [u8; 4] = field.first_chunk_mut()?;
        let kept = u32::from_le_bytes(*word) & !mask;
        *word = (kept | (bits as u32 & mask)).to_le_bytes();
        Some(())
    };
    // `adr` and `adrp` keep the low two bits of their immediate apart from the rest.
    let split_immediate = |value: u64| (value & 3) << 29 | (value >> 2 & 0x7_ffff) << 5;
    match relocation {
        elf::R_X86_64_64 | elf::R_AARCH64_ABS64 => field.first_chunk_mut().map(|word| *word = target.to_le_bytes()),
        elf::R_X86_64_32 | elf::R_X86_64_32S | elf::R_AARCH64_ABS32 => set(!0, target),
        elf::R_X86_64_PC64 | elf::R_AARCH64_PREL64 => {
            field.first_chunk_mut().map(|word| *word = distance.to_le_bytes())
        }
        elf::R_X86_64_PC32
        | elf::R_X86_64_PLT32
        | elf::R_X86_64_GOTPCREL
        | elf::R_X86_64_GOTPCRELX
        | elf::R_X86_64_REX_GOTPCRELX
        | elf::R_AARCH64_PREL32 => set(!0, distance),
        elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => set(0x03ff_ffff, distance >> 2),
        elf::R_AARCH64_CONDBR19 => set(0x00ff_ffe0, distance >> 2 << 5),
        elf::R_AARCH64_TSTBR14 => set(0x0007_ffe0, distance >> 2 << 5),
        elf::R_AARCH64_ADR_PREL_LO21 => set(0x60ff_ffe0, split_immediate(distance)),
        elf::R_AARCH64_ADR_PREL_PG_HI21 | elf::R_AARCH64_ADR_GOT_PAGE => {
            set(0x60ff_ffe0, split_immediate((target >> 12).wrapping_sub(place >> 12)))
        }
        elf::R_AARCH64_ADD_ABS_LO12_NC => set(0x003f_fc00, target << 10),
        elf::R_AARCH64_LD64_GOT_LO12_NC => set(0x003f_fc00, (target & 0xfff) >> 3 << 10),
        _ => None,
    }
}
