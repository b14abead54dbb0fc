//! Finding the definition of a class that a unit only declares. Compilers describe one where its constructor
//! or virtual table is, and a debugger looks it up by name.

use std::hash::BuildHasher;

use gimli::constants as dw;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Damage, Entry, EntryId, Program, Unit};

/// Past this many classes with one name, as `iterator` has, the search gives up.
const MOST_NAMESAKES: usize = 64;

/// Classes by a hash of their unqualified name.
pub type Definitions = FxHashMap<u64, Vec<EntryId>>;

impl Program<'_> {
    /// The first call reads every unit.
    pub fn definition_of<'p>(&'p self, declared: Entry<'p>) -> Option<Entry<'p>> {
        let definitions = self.definitions.get_or_init(|| {
            let mut definitions = Definitions::default();
            // Damage is reported by the walk that measures the unit.
            self.units.iter().filter(|unit| !unit.is_c()).for_each(|unit| drop(add(unit, &mut definitions)));
            definitions
        });
        let name = self.function_name(declared).qualified;
        let mut namesakes = definitions.get(&key(declared)?)?.iter().filter_map(|&id| self.entry(id));
        namesakes.find(|&found| self.function_name(found).qualified == name)
    }
}

fn key(class: Entry<'_>) -> Option<u64> {
    Some(FxBuildHasher.hash_one(class.string(dw::DW_AT_name)?))
}

fn add(unit: &Unit<'_>, definitions: &mut Definitions) -> Result<(), Damage> {
    let mut cursor = unit.root()?.descendants()?;
    while let Some((entry, _)) = cursor.next()? {
        let is_class = matches!(entry.tag(), dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type);
        let is_defined = is_class && entry.has(dw::DW_AT_byte_size) && !entry.has(dw::DW_AT_declaration);
        if let Some(key) = is_defined.then(|| key(entry)).flatten() {
            let namesakes = definitions.entry(key).or_default();
            namesakes.extend((namesakes.len() < MOST_NAMESAKES).then(|| entry.id()));
        }
    }
    Ok(())
}
