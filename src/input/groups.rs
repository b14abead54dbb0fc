//! COMDAT groups: sections of which a link keeps one copy, however many objects have them.

use object::{BinaryFormat, Object, ObjectComdat, ObjectSymbol, SectionIndex, SymbolFlags, pe};
use rustc_hash::{FxHashMap, FxHashSet};

/// Each section that is in a group, with the name of the group.
pub fn members<'d>(file: &object::File<'d>) -> Vec<(&'d [u8], SectionIndex)> {
    if file.format() == BinaryFormat::Coff {
        return coff_members(file);
    }
    let named = file.comdats().filter_map(|group| Some((group.name_bytes().ok()?, group)));
    named.flat_map(|(name, group)| group.sections().map(move |section| (name, section))).collect()
}

/// Finds all groups in one pass over the symbols. The `object` crate would take one pass for each group.
///
/// A section's own symbol says whether it leads a group or is associated with another section. The next symbol in a
/// leading section gives the group's name.
fn coff_members<'d>(file: &object::File<'d>) -> Vec<(&'d [u8], SectionIndex)> {
    // The leading sections that are still waiting for the symbol that names them.
    let mut unnamed = FxHashSet::default();
    let mut names = FxHashMap::default();
    // Pairs of a group's leading section and a section of that group.
    let mut members = Vec::new();
    for symbol in file.symbols() {
        let Some(section) = symbol.section_index() else { continue };
        if unnamed.remove(&section) {
            if let Ok(name) = symbol.name_bytes() {
                names.insert(section, name);
            }
        } else if let SymbolFlags::CoffSection { selection, associative_section, .. } = symbol.flags() {
            match selection {
                // COFF also uses groups, which never merge, to let the linker drop unused functions.
                pe::ComdatSelection(0) | pe::IMAGE_COMDAT_SELECT_NODUPLICATES => {}
                pe::IMAGE_COMDAT_SELECT_ASSOCIATIVE => {
                    if let Some(leader) = associative_section {
                        members.push((leader, section));
                    }
                }
                _ => {
                    unnamed.insert(section);
                    members.push((section, section));
                }
            }
        }
    }
    members.into_iter().filter_map(|(leader, section)| Some((*names.get(&leader)?, section))).collect()
}
