//! The class that each variable has or points to, and whether its unit defines that class.

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use crate::dwarf::{Entry, EntryId, Program};
use crate::model::{ClassKey, Classes, class_key};

/// Real types have a few qualifiers and typedefs. A longer chain is a cycle.
const LONGEST_CHAIN: usize = 32;

#[derive(Default)]
pub struct ClassFinder {
    pub classes: Classes,
    by_type: FxHashMap<EntryId, Option<ClassKey>>,
}

impl ClassFinder {
    pub fn class_of(&mut self, program: &Program<'_>, variable: Entry<'_>) -> Option<ClassKey> {
        // rustc has no way to leave types out. The few that it only declares change with its hashes.
        if variable.unit.language == Some(dw::DW_LANG_Rust) {
            return None;
        }
        let of_type = program.reference(&program.holder(variable, dw::DW_AT_type)?, dw::DW_AT_type)?;
        let classes = &mut self.classes;
        *self.by_type.entry(of_type).or_insert_with(|| find_class(program, program.entry(of_type)?, classes))
    }
}

/// Follows a type to its class, if it has one, and notes in `classes` what the unit says of that.
fn find_class<'p>(program: &'p Program<'p>, mut entry: Entry<'p>, classes: &mut Classes) -> Option<ClassKey> {
    let mut is_behind_pointer = false;
    // An anonymous class goes by the name of its typedef.
    let mut typedef = None;
    for _ in 0..LONGEST_CHAIN {
        if entry.has(dw::DW_AT_signature) {
            entry = program.follow(&entry, dw::DW_AT_signature)?;
        }
        if entry.is_class() {
            let named = if entry.has(dw::DW_AT_name) { entry } else { typedef? };
            let key = class_key(named.string(dw::DW_AT_name)?);
            if !entry.has(dw::DW_AT_declaration) {
                classes.defined.insert(key);
                return Some(key);
            }
            classes.declared.entry(key).or_insert_with(|| program.function_name(named).qualified);
            if !is_behind_pointer || entry.has_children() {
                classes.seen_whole.insert(key);
            }
            return Some(key);
        }
        match entry.tag() {
            dw::DW_TAG_typedef => typedef = Some(entry),
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
                is_behind_pointer = true;
                typedef = None;
            }
            dw::DW_TAG_const_type
            | dw::DW_TAG_volatile_type
            | dw::DW_TAG_restrict_type
            | dw::DW_TAG_atomic_type
            | dw::DW_TAG_array_type => {}
            _ => return None,
        }
        entry = program.follow(&entry, dw::DW_AT_type)?;
    }
    None
}
