//! Giving a location list to a variable whose debug entry has a single expression.
//!
//! No entry may move, since references, expressions and accelerator tables all hold offsets. So the entry gets a new
//! abbreviation, under which it takes exactly as many bytes as before. Two things can change in size to make that so:
//! the index of a list is an LEB128 number, which may be padded, and a reference within the unit has forms of every
//! size. The abbreviation code is never padded, because lldb works out its size from its value.

use gimli::{DwAt, DwForm, constants as dw, leb128::write::Leb128};

use crate::dwarf::{Entry, Unit, Value};

/// The longest LEB128 number that is written. Readers differ in what they make of one that passes 64 bits.
const LONGEST_PADDED: usize = 9;

/// How a rewritten entry names its list.
pub enum ListName {
    /// By the next free index of its unit's table.
    NextIndex,
    /// By an offset in the section, which is still to be written at this position in the entry.
    OffsetAt(usize),
}

pub struct RewrittenEntry {
    pub bytes: Vec<u8>,
    pub list: ListName,
}

struct Attribute {
    name: DwAt,
    form: DwForm,
    /// The value of a `DW_FORM_implicit_const`, which the abbreviation holds.
    constant: Option<i64>,
    bytes: Vec<u8>,
}

/// Rewrites the entries of one unit. The same entries in the same order always give the same result.
pub struct EntryRewriter<'p> {
    unit: &'p Unit<'p>,
    /// The encoded declarations of the new abbreviations, without their codes. They get the codes after the unit's
    /// highest, in this order.
    declarations: Vec<Vec<u8>>,
    /// The next free index in the unit's table of lists. None if the unit names its lists by offset.
    next_index: Option<u64>,
}

impl<'p> EntryRewriter<'p> {
    pub fn new(unit: &'p Unit<'p>) -> Self {
        Self { unit, declarations: Vec::new(), next_index: unit.indexed_list_count() }
    }

    /// Returns None, and changes nothing, if no encoding has the entry's size.
    pub fn rewrite(&mut self, entry: Entry<'p>) -> Option<RewrittenEntry> {
        let (mut attributes, mut end) = (Vec::new(), 0);
        for (field, range) in entry.attributes() {
            let constant = self.unit.abbreviations.constant(field);
            end = range.end;
            let bytes = self.unit.data.bytes.get(range)?.to_vec();
            attributes.push(Attribute { name: field.name, form: field.form, constant, bytes });
        }
        let size = end.checked_sub(entry.id().offset as usize)?;
        let location =
            attributes.iter().position(|it| (it.name, it.form) == (dw::DW_AT_location, dw::DW_FORM_exprloc))?;
        attributes[location].form =
            if self.next_index.is_some() { dw::DW_FORM_loclistx } else { dw::DW_FORM_sec_offset };
        attributes[location].bytes.clear();
        if let Some(rewritten) = self.fit(entry, &attributes, location, size) {
            return Some(rewritten);
        }

        // The list's index or offset cannot take up exactly the bytes that are left. Try each other size for the
        // entry's first reference.
        let target_of = |attribute: &Attribute| match entry.get(attribute.name)? {
            Value::UnitReference(target) => Some(target),
            _ => None,
        };
        let reference = attributes.iter().position(|attribute| target_of(attribute).is_some())?;
        let target = target_of(&attributes[reference])?;
        encodings_of_reference(target).into_iter().find_map(|(form, bytes)| {
            attributes[reference].form = form;
            attributes[reference].bytes = bytes;
            self.fit(entry, &attributes, location, size)
        })
    }

    /// Encodes the entry in exactly `size` bytes. Returns None unless the index or offset of its list can fill the room
    /// that the other attributes leave. `location` is the position of `DW_AT_location` among the attributes.
    fn fit(
        &mut self,
        entry: Entry<'p>,
        attributes: &[Attribute],
        location: usize,
        size: usize,
    ) -> Option<RewrittenEntry> {
        let declaration = declaration(entry, attributes);
        let position = self.declarations.iter().position(|known| *known == declaration);
        let code = Leb128::unsigned(self.code(position.unwrap_or(self.declarations.len())));
        let taken = code.bytes().len() + attributes.iter().map(|it| it.bytes.len()).sum::<usize>();
        let room = size.checked_sub(taken)?;
        let name = match self.next_index {
            Some(index) => padded(index, room)?,
            None if room == size_of::<u32>() => vec![0; room],
            None => return None,
        };

        if position.is_none() {
            self.declarations.push(declaration);
        }
        let mut bytes = code.bytes().to_vec();
        bytes.extend(attributes[..location].iter().flat_map(|it| &it.bytes));
        let list = match &mut self.next_index {
            Some(index) => {
                *index += 1;
                ListName::NextIndex
            }
            None => ListName::OffsetAt(bytes.len()),
        };
        bytes.extend(name);
        bytes.extend(attributes[location..].iter().flat_map(|it| &it.bytes));
        Some(RewrittenEntry { bytes, list })
    }

    fn code(&self, position: usize) -> u64 {
        self.unit.abbreviations.highest_code.saturating_add(1 + position as u64)
    }

    /// The unit's table of abbreviations with the new ones. It is empty if there are none.
    pub fn abbreviations(&self) -> Vec<u8> {
        if self.declarations.is_empty() {
            return Vec::new();
        }
        let mut table = self.unit.stored_abbreviations().to_vec();
        for (position, declaration) in self.declarations.iter().enumerate() {
            table.extend(Leb128::unsigned(self.code(position)).bytes());
            table.extend(declaration);
        }
        table.push(0);
        table
    }
}

fn declaration(entry: Entry<'_>, attributes: &[Attribute]) -> Vec<u8> {
    let mut out = Leb128::unsigned(entry.tag().0.into()).bytes().to_vec();
    out.push(entry.has_children().into());
    for Attribute { name, form, constant, .. } in attributes {
        out.extend(Leb128::unsigned(name.0.into()).bytes());
        out.extend(Leb128::unsigned(form.0.into()).bytes());
        if let Some(constant) = constant {
            out.extend(Leb128::signed(*constant).bytes());
        }
    }
    out.extend([0, 0]);
    out
}

/// The ways to refer to this offset in the unit, those of a fixed size first.
fn encodings_of_reference(target: u64) -> Vec<(DwForm, Vec<u8>)> {
    let mut encodings = Vec::new();
    for (form, size) in [(dw::DW_FORM_ref4, 4), (dw::DW_FORM_ref2, 2), (dw::DW_FORM_ref1, 1)] {
        if target >> (8 * size) == 0 {
            encodings.push((form, target.to_le_bytes()[..size].to_vec()));
        }
    }
    encodings.extend((1..=LONGEST_PADDED).filter_map(|size| Some((dw::DW_FORM_ref_udata, padded(target, size)?))));
    encodings
}

/// An unsigned LEB128 number of exactly this many bytes.
fn padded(number: u64, size: usize) -> Option<Vec<u8>> {
    if !(1..=LONGEST_PADDED).contains(&size) || number >> (7 * size) != 0 {
        return None;
    }
    // Each byte has seven bits of the number. Its top bit says that another byte follows.
    let mut bytes: Vec<u8> = (0..size).map(|index| (number >> (7 * index)) as u8 | 0x80).collect();
    bytes[size - 1] &= 0x7f;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::padded;

    #[test]
    fn a_number_is_padded_to_any_size_that_holds_it() {
        assert_eq!(padded(5, 1), Some(vec![0x05]));
        assert_eq!(padded(5, 3), Some(vec![0x85, 0x80, 0x00]));
        assert_eq!(padded(128, 2), Some(vec![0x80, 0x01]));
        assert_eq!([padded(128, 1), padded(0, 0), padded(0, 10)], [None, None, None]);
    }
}
