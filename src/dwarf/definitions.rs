//! Finding the definition of a class that a unit only declares. Compilers describe a class only in the unit that has
//! its constructor or its virtual table, and a debugger looks it up there by name.

use std::hash::BuildHasher;

use gimli::constants as dw;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Damage, Entry, EntryId, Program, Unit};

/// Only this many classes with one unqualified name are kept. A name such as `iterator` has far more.
const MAX_WITH_SAME_NAME: usize = 64;

/// Classes by a hash of their unqualified name.
pub type ClassDefinitions = FxHashMap<u64, Vec<EntryId>>;

impl Program<'_> {
    /// The first call reads every unit.
    pub fn definition_of<'p>(&'p self, declared: Entry<'p>) -> Option<Entry<'p>> {
        let definitions = self.definitions.get_or_init(|| {
            let mut definitions = ClassDefinitions::default();
            for unit in self.units.iter().filter(|unit| !unit.is_c()) {
                // Any damage is reported by the walk that measures the unit.
                _ = add_definitions(unit, &mut definitions);
            }
            definitions
        });
        let name = self.function_name(declared).qualified;
        let mut same_name = definitions.get(&key(declared)?)?.iter().filter_map(|&id| self.entry(id));
        same_name.find(|&found| self.function_name(found).qualified == name)
    }
}

fn key(class: Entry<'_>) -> Option<u64> {
    Some(FxBuildHasher.hash_one(class.string(dw::DW_AT_name)?))
}

fn add_definitions(unit: &Unit<'_>, definitions: &mut ClassDefinitions) -> Result<(), Damage> {
    let mut cursor = unit.root()?.descendants()?;
    while let Some((entry, _)) = cursor.next()? {
        let is_defined = entry.is_class() && entry.has(dw::DW_AT_byte_size) && !entry.has(dw::DW_AT_declaration);
        if is_defined && let Some(key) = key(entry) {
            let same_name = definitions.entry(key).or_default();
            if same_name.len() < MAX_WITH_SAME_NAME {
                same_name.push(entry.id());
            }
        }
    }
    Ok(())
}
