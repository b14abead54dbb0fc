//! Which bits of a value hold data, so that a location which leaves out only padding counts as whole.
//!
//! Padding is left out at any depth of structures, unions and arrays. Past 512 members and elements, the rest of a type
//! is taken to be data. For a Rust enum, the bits of every variant count unless the discriminant is a constant.

use gimli::constants as dw;

use super::constants::Constant;
use super::types::{DEEPEST_TYPE, MAX_MEMBERS, Types, children, is_member, signed};
use super::{Entry, Value};
use crate::model::{Span, spans};

const EXTENDED_FLOAT_BITS: u64 = 80;

#[derive(Default)]
pub struct Layout {
    /// The bits that hold data in every value.
    data: Vec<Span>,
    variant_parts: Vec<VariantPart>,
}

/// A part that is one of several variants, as in a Rust enum.
struct VariantPart {
    /// The bits that say which variant is active. None if there are none, or their values are in a form we do not read.
    discriminant: Option<Span>,
    variants: Vec<VariantLayout>,
}

struct VariantLayout {
    /// None for the variant that has every value which no other has.
    value: Option<u64>,
    layout: Layout,
}

impl Layout {
    pub fn has_variants(&self) -> bool {
        !self.variant_parts.is_empty()
    }

    /// The set of bits that hold data in a value with these constant parts. If the constants do not say which variant
    /// the value is, the bits of every variant count.
    pub fn data_bits(&self, constants: &[Constant]) -> Vec<Span> {
        let mut bits = Vec::new();
        self.collect(constants, &mut bits);
        spans::normalize(&mut bits);
        bits
    }

    /// Whether the set `located` has all of `data_bits`.
    pub fn is_within(&self, located: &[Span], constants: &[Constant]) -> bool {
        let holds =
            |data: &[Span]| spans::intersection(located, data).map(Span::length).sum::<u64>() == spans::length(data);
        if self.has_variants() { holds(&self.data_bits(constants)) } else { holds(&self.data) }
    }

    fn collect(&self, constants: &[Constant], bits: &mut Vec<Span>) {
        bits.extend_from_slice(&self.data);
        for variant_part in &self.variant_parts {
            match variant_part.active_variant(constants) {
                Some(variant) => variant.layout.collect(constants, bits),
                None => {
                    for variant in &variant_part.variants {
                        variant.layout.collect(constants, bits);
                    }
                }
            }
        }
    }
}

impl VariantPart {
    fn active_variant(&self, constants: &[Constant]) -> Option<&VariantLayout> {
        let place = self.discriminant?;
        let value = constants.iter().find_map(|constant| constant.at(place))?;
        let mask = u64::MAX >> (64 - place.length());
        let listed = self.variants.iter().find(|variant| variant.value.is_some_and(|own| own & mask == value));
        listed.or_else(|| self.variants.iter().find(|variant| variant.value.is_none()))
    }
}

struct Builder<'p> {
    types: Types<'p>,
    /// How many more members and elements may be looked into.
    budget: usize,
}

impl<'p> Types<'p> {
    /// None if the type's size is unknown.
    pub fn layout(self, of: Entry<'p>) -> Option<Layout> {
        let mut layout = Layout::default();
        let whole = Span::sized(0, self.size_in_bits(of)?);
        Builder { types: self, budget: MAX_MEMBERS }.add(&mut layout, Some(of), whole, 0);
        spans::normalize(&mut layout.data);
        Some(layout)
    }
}

impl<'p> Builder<'p> {
    /// Adds a value that lies at `place`. What cannot be taken apart is data throughout.
    fn add(&mut self, layout: &mut Layout, of: Option<Entry<'p>>, place: Span, depth: usize) {
        let is_within_limits = self.budget > 0 && depth < DEEPEST_TYPE;
        self.budget = self.budget.saturating_sub(1);
        let is_taken_apart =
            is_within_limits && of.is_some_and(|of| self.add_parts(layout, of, place, depth).is_some());
        if !is_taken_apart {
            layout.data.push(place);
        }
    }

    fn add_parts(&mut self, layout: &mut Layout, of: Entry<'p>, place: Span, depth: usize) -> Option<()> {
        match of.tag() {
            dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type => {
                self.add_members(layout, of, place.start, depth + 1)
            }
            dw::DW_TAG_array_type => self.add_elements(layout, of, place.start, depth + 1),
            _ if self.types.is_extended_float(of) => {
                layout.data.push(Span::sized(place.start, EXTENDED_FLOAT_BITS));
                Some(())
            }
            _ => None,
        }
    }

    fn add_members(&mut self, layout: &mut Layout, of: Entry<'p>, start: u64, depth: usize) -> Option<()> {
        for child in children(of)? {
            if child.tag() == dw::DW_TAG_variant_part {
                let variant_part = self.variant_part(layout, child, start, depth)?;
                layout.variant_parts.push(variant_part);
            } else if is_member(&child) {
                let place = self.place_of(child, start)?;
                self.add(layout, self.types.program.type_of(child), place, depth);
            }
        }
        Some(())
    }

    fn place_of(&self, member: Entry<'p>, start: u64) -> Option<Span> {
        let bits = self.types.bits_of(member)?;
        Some(Span::sized(start.checked_add(bits.start)?, bits.length()))
    }

    fn variant_part(&mut self, layout: &mut Layout, part: Entry<'p>, start: u64, depth: usize) -> Option<VariantPart> {
        let member = self.types.program.follow(&part, dw::DW_AT_discr);
        let mut discriminant = member.and_then(|member| self.place_of(member, start));
        layout.data.extend(discriminant);
        let mut variants = Vec::new();
        for entry in children(part)?.into_iter().filter(|child| child.tag() == dw::DW_TAG_variant) {
            let value = entry.get(dw::DW_AT_discr_value);
            if entry.has(dw::DW_AT_discr_list) || matches!(value, Some(Value::Block(_))) {
                discriminant = None;
            }
            if self.budget == 0 || depth >= DEEPEST_TYPE {
                return None;
            }
            self.budget -= 1;
            let mut layout = Layout::default();
            self.add_members(&mut layout, entry, start, depth + 1)?;
            variants.push(VariantLayout { value: value.and_then(signed).map(i64::cast_unsigned), layout });
        }
        Some(VariantPart { discriminant: discriminant.filter(|place| (1..=64).contains(&place.length())), variants })
    }

    fn add_elements(&mut self, layout: &mut Layout, array: Entry<'p>, start: u64, depth: usize) -> Option<()> {
        if array.has(dw::DW_AT_byte_stride) || array.has(dw::DW_AT_bit_stride) {
            return None;
        }
        let element = self.types.program.type_of(array)?;
        let (count, stride) = (self.types.element_count(array)?, self.types.size_in_bits(element)?);
        let end = start.checked_add(count.checked_mul(stride)?)?;
        let has_parts = element.has_children() && element.tag() != dw::DW_TAG_enumeration_type;
        let mut next = start;
        while next < end && self.budget > 0 && (has_parts || self.types.is_extended_float(element)) {
            self.add(layout, Some(element), Span::sized(next, stride), depth);
            next += stride;
        }
        // The elements that were not taken apart are data throughout.
        layout.data.push(Span { start: next, end });
        Some(())
    }
}
