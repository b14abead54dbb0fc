//! Which bits of a variable hold data, so that pieces which leave out only padding count as whole.

use gimli::constants as dw;

use super::{Entry, Program, Value};
use crate::model::{Span, spans};

/// Past these, the rest of a type is taken to be data throughout.
const DEEPEST_TYPE: usize = 24;
const MOST_MEMBERS: usize = 512;

/// A data member, or a base class.
pub struct Member<'p> {
    pub entry: Entry<'p>,
    pub bits: Span,
}

impl Program<'_> {
    /// The type of a variable or member, without typedefs and qualifiers.
    pub fn type_of<'p>(&'p self, entry: Entry<'p>) -> Option<Entry<'p>> {
        let mut found = self.follow(&self.holder(entry, dw::DW_AT_type)?, dw::DW_AT_type)?;
        for _ in 0..DEEPEST_TYPE {
            found = match found.tag() {
                dw::DW_TAG_typedef
                | dw::DW_TAG_const_type
                | dw::DW_TAG_volatile_type
                | dw::DW_TAG_restrict_type
                | dw::DW_TAG_atomic_type
                | dw::DW_TAG_template_alias => self.follow(&found, dw::DW_AT_type)?,
                _ if found.has(dw::DW_AT_signature) => self.follow(&found, dw::DW_AT_signature)?,
                _ => return Some(found),
            };
        }
        None
    }

    fn size_in_bits(&self, of: Entry<'_>, depth: usize) -> Option<u64> {
        if let Some(bytes) = of.number(dw::DW_AT_byte_size) {
            return bytes.checked_mul(8);
        }
        let inner = || self.size_in_bits(self.type_of(of).filter(|_| depth < DEEPEST_TYPE)?, depth + 1);
        match of.tag() {
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
                Some(u64::from(of.unit.data.encoding.address_size) * 8)
            }
            dw::DW_TAG_enumeration_type => inner(),
            dw::DW_TAG_array_type => children(of)?.iter().try_fold(inner()?, |size, dimension| {
                let from_bound = || dimension.number(dw::DW_AT_upper_bound)?.checked_add(1);
                size.checked_mul(dimension.number(dw::DW_AT_count).or_else(from_bound)?)
            }),
            _ => None,
        }
    }

    /// The members of a structure or class, if all of them lie at known places.
    pub fn members<'p>(&'p self, of: Entry<'p>) -> Option<Vec<Member<'p>>> {
        if !matches!(of.tag(), dw::DW_TAG_structure_type | dw::DW_TAG_class_type) {
            return None;
        }
        let mut members = Vec::new();
        for entry in children(of)? {
            match entry.tag() {
                dw::DW_TAG_variant_part => return None,
                dw::DW_TAG_member | dw::DW_TAG_inheritance if !entry.has(dw::DW_AT_declaration) => {
                    members.push(Member { entry, bits: self.member_bits(entry)? });
                }
                _ => {}
            }
        }
        Some(members)
    }

    fn member_bits(&self, member: Entry<'_>) -> Option<Span> {
        if let Some(start) = member.number(dw::DW_AT_data_bit_offset) {
            return Some(Span::sized(start, member.number(dw::DW_AT_bit_size)?));
        }
        let start = member.get(dw::DW_AT_data_member_location).map_or(Some(0), Value::unsigned)?.checked_mul(8)?;
        Some(Span::sized(start, self.size_in_bits(self.type_of(member)?, 0)?))
    }

    /// The set of bits that hold data in a value of this type, if its size is known.
    pub fn data_bits(&self, of: Entry<'_>) -> Option<Vec<Span>> {
        let mut bits = Vec::new();
        let mut pending = vec![(Some(of), Span::sized(0, self.size_in_bits(of, 0)?))];
        let mut expanded = 0;
        while let Some((of, place)) = pending.pop() {
            let Some(members) = of.filter(|_| expanded < MOST_MEMBERS).and_then(|of| self.members(of)) else {
                bits.push(place);
                continue;
            };
            expanded += members.len();
            pending.extend(members.iter().map(|member| {
                (
                    self.type_of(member.entry),
                    Span::sized(place.start.saturating_add(member.bits.start), member.bits.length()),
                )
            }));
        }
        spans::normalize(&mut bits);
        Some(bits)
    }
}

fn children(parent: Entry<'_>) -> Option<Vec<Entry<'_>>> {
    let mut cursor = parent.descendants().ok()?;
    let mut children = Vec::new();
    while let Some((child, _)) = cursor.next().ok()? {
        children.push(Some(child).filter(|_| children.len() < MOST_MEMBERS)?);
        cursor.skip_children(&child).ok()?;
    }
    Some(children)
}
