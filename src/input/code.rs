//! Which addresses hold code, by the file's headers and symbols rather than by its debug info.

use object::{Architecture, BinaryFormat, Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashSet;

use super::placement::{Placement, is_code};
use super::{groups, wasm};
use crate::model::{Span, spans};

#[derive(Clone, Debug)]
pub struct Symbol {
    pub name: String,
    pub address: u64,
    /// Zero where the format records none.
    pub size: u64,
}

/// What a link keeps of one object.
#[derive(Clone, Debug, Default)]
pub enum KeptCode {
    #[default]
    All,
    /// Not these COMDAT groups or weak functions, which an earlier object supplies.
    AllBut(FxHashSet<Vec<u8>>),
    /// Only these functions, with their sizes, as a Mach-O debug map lists them.
    Only(Vec<(Vec<u8>, u64)>),
}

pub struct Code {
    live: Vec<Span>,
    /// Set if address 0 is ambiguous, because it holds real code and is also where the linker puts discarded code.
    /// These are the functions that really start there.
    pub at_zero: Option<Vec<Symbol>>,
    /// What `Placement` added to the addresses of an object's first code section. Reports subtract it again.
    pub shift: u64,
    pub size: u64,
    /// Whether a linker has set its addresses, and so may have left tombstones.
    pub is_linked: bool,
}

impl Code {
    pub fn read(file: &object::File<'_>, placement: &Placement, kept: &KeptCode) -> Self {
        let dropped_sections: FxHashSet<_> = match kept {
            KeptCode::AllBut(names) => {
                let dropped = groups::members(file).into_iter().filter(|(group, _)| names.contains(*group));
                dropped.map(|(_, section)| section).collect()
            }
            _ => FxHashSet::default(),
        };
        let sections = || file.sections().filter(is_code);
        let mut live: Vec<Span> = sections()
            .filter(|section| !dropped_sections.contains(&section.index()))
            .map(|section| {
                Span::sized(section.address().wrapping_add(placement.shift(section.index())), section.size())
            })
            .collect();
        spans::normalize(&mut live);
        if file.format() == BinaryFormat::MachO {
            live = kept_by_symbol(live, &function_symbols(file, placement), kept);
        }

        let zero_is_ambiguous = file.kind() != ObjectKind::Relocatable && spans::contains(&live, 0);
        let has_symbols = file.symbol_table().is_some() || file.format() == BinaryFormat::Wasm;
        let at_zero = if zero_is_ambiguous && has_symbols {
            Some(function_symbols(file, placement).into_iter().filter(|symbol| symbol.address == 0).collect())
        } else {
            None
        };
        let shift = sections().find(|section| section.size() > 0).map_or(0, |section| placement.shift(section.index()));
        let size = spans::length(&live);
        if wasm::is_debug_file(file) {
            // A separate debug file has no code section to check addresses against, so every address below the
            // tombstones is live, and none counts in `size`. No function is at 0, where the section has a count.
            live = vec![Span { start: 1, end: wasm::LEAST_TOMBSTONE }];
        }
        Self { size, live, at_zero, shift, is_linked: file.kind() != ObjectKind::Relocatable }
    }

    /// The length of the first contiguous range of live code within this span.
    pub fn length_of_first_range_in(&self, span: Span) -> u64 {
        spans::within(&self.live, span).next().map_or(0, Span::length)
    }

    pub fn contains(&self, address: u64) -> bool {
        spans::contains(&self.live, address)
    }
}

/// Mach-O has no groups: its linker keeps or drops the code from one symbol to the next.
fn kept_by_symbol(sections: Vec<Span>, symbols: &[Symbol], kept: &KeptCode) -> Vec<Span> {
    let names: FxHashSet<&[u8]> = match kept {
        KeptCode::All => return sections,
        KeptCode::AllBut(names) => names.iter().map(Vec::as_slice).collect(),
        KeptCode::Only(functions) => functions.iter().map(|(name, _)| name.as_slice()).collect(),
    };
    let atoms: Vec<&[Symbol]> = symbols.chunk_by(|a, b| a.address == b.address).collect();
    let mut chosen = Vec::new();
    for (index, aliases) in atoms.iter().enumerate() {
        // `kept` has the names as they are stored, so the underscore that `function_symbols` removed is put back.
        let listed = aliases.iter().any(|symbol| names.contains(format!("_{}", symbol.name).as_bytes()));
        let is_kept = if matches!(kept, KeptCode::Only(_)) { listed } else { !listed };
        if is_kept {
            let end = atoms.get(index + 1).map_or(u64::MAX, |next| next[0].address);
            chosen.push(Span { start: aliases[0].address, end });
        }
    }
    spans::normalize(&mut chosen);
    spans::intersection(&chosen, &sections).collect()
}

/// The names under which several objects may each hold a copy of the same code.
pub fn shareable_names<'d>(file: &object::File<'d>) -> Vec<&'d [u8]> {
    if file.format() == BinaryFormat::MachO {
        let weak = file.symbols().filter(|symbol| symbol.is_weak() && symbol.kind() == SymbolKind::Text);
        return weak.filter_map(|symbol| symbol.name_bytes().ok()).collect();
    }
    groups::members(file).into_iter().map(|(name, _)| name).collect()
}

/// Defined functions in address order, named as DWARF names them.
pub fn function_symbols(file: &object::File<'_>, placement: &Placement) -> Vec<Symbol> {
    let underscored = file.format() == BinaryFormat::MachO
        || (file.architecture() == Architecture::I386 && file.format() != BinaryFormat::Elf);
    let thumb_bit = u64::from(file.architecture() == Architecture::Arm);
    let defined = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.section_index().is_some());
    let convert = |symbol: object::Symbol<'_, '_>| {
        let name = String::from_utf8_lossy(symbol.name_bytes().ok()?);
        let name = match name.strip_prefix('_') {
            Some(bare) if underscored => bare.to_owned(),
            _ => name.into_owned(),
        };
        Some(Symbol { name, address: placement.address_of(&symbol) & !thumb_bit, size: symbol.size() })
    };
    let mut symbols: Vec<Symbol> = defined.filter_map(convert).collect();
    symbols.sort_by_key(|symbol| symbol.address);
    symbols
}
