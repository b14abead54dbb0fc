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
    /// The symbols at address 0, if that is both real and the linker's mark for a dropped variable.
    pub names_at_zero: Option<Vec<String>>,
    /// Set for gold, which leaves a dropped variable at its offset in the dropped section.
    exact: Option<Exact>,
}

/// Each is a set of addresses.
struct Exact {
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
        let defined = || file.symbols().filter(|symbol| symbol.section_index().is_some());
        let names_at_zero = (lowest == 0 && file.symbol_table().is_some()).then(|| {
            let at_zero = defined().filter(|symbol| symbol.address() == 0 && symbol.kind() != SymbolKind::Text);
            at_zero.filter_map(|symbol| Some(symbol.name().ok()?.to_owned())).collect()
        });
        // AVR's debug info may leave out the bits that tell data addresses from code.
        let names_at_zero = names_at_zero.filter(|_| file.architecture() != object::Architecture::Avr);
        let has_locals = || defined().any(|symbol| symbol.is_local() && symbol.kind() == SymbolKind::Text);
        let exact = file.section_by_name(".note.gnu.gold-version").filter(|_| has_locals()).map(|_| {
            let objects = || defined().filter(|symbol| symbol.kind() == SymbolKind::Data);
            let constants =
                loaded().filter(|it| it.name().is_ok_and(|name| name.contains("rodata") || name.contains("rel.ro")));
            let mut exact = Exact {
                starts: objects().map(|it| Span::sized(it.address(), 1)).collect(),
                constants: constants.map(|it| Span::sized(it.address(), it.size())).collect(),
                insides: objects()
                    .map(|it| Span::sized(it.address().saturating_add(1), it.size().saturating_sub(1)))
                    .collect(),
            };
            [&mut exact.starts, &mut exact.constants, &mut exact.insides].into_iter().for_each(spans::normalize);
            exact
        });
        Self { lowest, names_at_zero, exact }
    }

    /// Whether a variable can start here. With `shares_symbols`, it can also lie within another's symbol.
    pub fn may_hold(&self, address: u64, shares_symbols: bool) -> bool {
        let allows = |exact: &Exact| {
            let is_in = |set: &[Span]| spans::contains(set, address);
            is_in(&exact.starts) || if is_in(&exact.insides) { shares_symbols } else { is_in(&exact.constants) }
        };
        address >= self.lowest && self.exact.as_ref().is_none_or(allows)
    }
}

fn is_loaded(section: &object::Section<'_, '_>) -> bool {
    match section.flags() {
        SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(elf::SHF_ALLOC),
        _ => section.kind() != SectionKind::Debug,
    }
}
