//! What an object records about how it was built, outside its debug info: file symbols and command lines.

use object::{Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolKind};
use rustc_hash::FxHashMap;

use super::Image;
use super::placement::{Placement, SectionLayout};

/// The source files that a symbol table names.
#[derive(Default)]
pub struct FileSymbols {
    pub names: Vec<String>,
    /// For the address of a function, the index of its file's name.
    pub owners: FxHashMap<u64, usize>,
}

impl Image {
    /// A file symbol owns the local symbols that follow it. Global ones come last, so their file is known
    /// only in an object that has just one.
    pub fn file_symbols(&self) -> FileSymbols {
        let mut found = FileSymbols::default();
        let Ok(file) = object::File::parse(&*self.debug.bytes) else { return found };
        let placement = Placement::new(&file, SectionLayout::Spread);
        let is_object = file.kind() == ObjectKind::Relocatable;
        for symbol in file.symbols() {
            match symbol.kind() {
                SymbolKind::File => {
                    found.names.push(String::from_utf8_lossy(symbol.name_bytes().unwrap_or_default()).into())
                }
                SymbolKind::Text if symbol.section_index().is_some() => {
                    let is_owned = symbol.is_local() || (is_object && found.names.len() == 1);
                    if is_owned && let Some(owner) = found.names.len().checked_sub(1) {
                        found.owners.insert(placement.address_of(&symbol), owner);
                    }
                }
                _ => {}
            }
        }
        found
    }

    /// What `-frecord-gcc-switches` or `-frecord-command-line` left. The linker keeps each distinct line once.
    pub fn command_lines(&self) -> Vec<String> {
        let Ok(file) = object::File::parse(&*self.member.bytes) else { return Vec::new() };
        let bytes = file.section_by_name(".GCC.command.line").and_then(|section| section.data().ok());
        let lines = bytes.unwrap_or_default().split(|&byte| byte == 0).filter(|line| !line.is_empty());
        lines.map(|line| String::from_utf8_lossy(line).into_owned()).collect()
    }
}
