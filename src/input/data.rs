//! Where a linked file can have a variable, by its headers and symbols.

use object::{
    BinaryFormat, Object, ObjectKind, ObjectSection, ObjectSymbol, SectionFlags, SectionKind, SymbolKind, elf,
};

use crate::model::{Span, spans};

/// The default allows any address, as in an object that no linker has dropped anything from.
#[derive(Default)]
pub struct Data {
    /// Where the first section that is loaded starts.
    lowest: u64,
    /// Set if address 0 is ambiguous, because it holds real data and is also the linker's mark for a dropped variable.
    /// These are the symbols that really lie there.
    pub names_at_zero: Option<Vec<String>>,
    /// Set for gold, which leaves a dropped variable at its offset in the dropped section.
    allowed: Option<AllowedAddresses>,
}

/// Where the symbols and sections allow a variable to start. Each field is a set of addresses.
struct AllowedAddresses {
    /// Where a data symbol starts.
    starts: Vec<Span>,
    /// The sections of constants, which need have no symbol.
    constants: Vec<Span>,
    /// Each data symbol but for its first byte.
    insides: Vec<Span>,
}

impl Data {
    pub fn read(file: &object::File<'_>) -> Self {
        if file.kind() == ObjectKind::Relocatable || file.format() == BinaryFormat::Wasm {
            return Self::default();
        }
        let loaded = || file.sections().filter(|section| section.size() > 0 && is_loaded(section));
        let lowest = loaded().map(|section| section.address()).min().unwrap_or(0);
        // AVR's debug info may leave out the bits that tell data addresses from code.
        let is_avr = file.architecture() == object::Architecture::Avr;
        let names_at_zero = if lowest == 0 && file.symbol_table().is_some() && !is_avr {
            let at_zero =
                defined_symbols(file).filter(|symbol| symbol.address() == 0 && symbol.kind() != SymbolKind::Text);
            Some(at_zero.filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect())
        } else {
            None
        };
        let is_from_gold = file.section_by_name(".note.gnu.gold-version").is_some();
        let has_locals = || defined_symbols(file).any(|symbol| symbol.is_local() && symbol.kind() == SymbolKind::Text);
        let allowed = if is_from_gold && has_locals() { Some(AllowedAddresses::read(file)) } else { None };
        Self { lowest, names_at_zero, allowed }
    }

    /// Whether a variable can start here. With `shares_symbols`, it can also lie within another's symbol.
    pub fn may_hold(&self, address: u64, shares_symbols: bool) -> bool {
        address >= self.lowest && self.allowed.as_ref().is_none_or(|allowed| allowed.allows(address, shares_symbols))
    }
}

impl AllowedAddresses {
    fn read(file: &object::File<'_>) -> Self {
        let mut allowed = Self { starts: Vec::new(), constants: Vec::new(), insides: Vec::new() };
        for symbol in defined_symbols(file).filter(|symbol| symbol.kind() == SymbolKind::Data) {
            allowed.starts.push(Span::sized(symbol.address(), 1));
            allowed.insides.push(Span::sized(symbol.address().saturating_add(1), symbol.size().saturating_sub(1)));
        }
        for section in file.sections().filter(|section| section.size() > 0 && is_loaded(section)) {
            if section.name().is_ok_and(|name| name.contains("rodata") || name.contains("rel.ro")) {
                allowed.constants.push(Span::sized(section.address(), section.size()));
            }
        }
        for set in [&mut allowed.starts, &mut allowed.constants, &mut allowed.insides] {
            spans::normalize(set);
        }
        allowed
    }

    fn allows(&self, address: u64, shares_symbols: bool) -> bool {
        if spans::contains(&self.starts, address) {
            true
        } else if spans::contains(&self.insides, address) {
            shares_symbols
        } else {
            spans::contains(&self.constants, address)
        }
    }
}

fn defined_symbols<'d, 'f>(file: &'f object::File<'d>) -> impl Iterator<Item = object::Symbol<'d, 'f>> {
    file.symbols().filter(|symbol| symbol.section_index().is_some())
}

fn is_loaded(section: &object::Section<'_, '_>) -> bool {
    match section.flags() {
        SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(elf::SHF_ALLOC),
        _ => section.kind() != SectionKind::Debug,
    }
}
