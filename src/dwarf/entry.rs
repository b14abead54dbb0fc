//! Debugging information entries, and a cursor that walks them without decoding attributes.

use std::ops::Range;

use gimli::{DwAt, DwTag, constants as dw};

use super::abbrev::{Abbreviation, Field, UNKNOWN_OFFSET, VARIABLE_SIZE, VariablePart};
use super::{Damage, Unit, UnitId, Value};

/// Rust opens a block for every `let`, so real nesting reaches thousands.
pub const DEEPEST_NESTING: usize = 65_536;

/// Names an entry anywhere in a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId {
    pub unit: UnitId,
    /// From the start of the unit's header.
    pub offset: u32,
}

#[derive(Clone, Copy)]
pub struct Entry<'p> {
    pub unit: &'p Unit<'p>,
    abbreviation: &'p Abbreviation,
    /// The offsets in the unit of the entry, and of its first attribute.
    offset: u32,
    attributes: u32,
}

impl<'p> Entry<'p> {
    /// The entry at `offset`, if the bytes there can start one.
    #[inline]
    pub fn at(unit: &'p Unit<'p>, offset: u32) -> Option<Self> {
        if offset < unit.root_offset {
            return None;
        }
        let (code, attributes) = unit.data.uleb128(offset as usize)?;
        Some(Self { unit, abbreviation: unit.abbreviations.get(code)?, offset, attributes: attributes as u32 })
    }

    #[inline]
    pub fn id(&self) -> EntryId {
        EntryId { unit: self.unit.id, offset: self.offset }
    }

    #[inline]
    pub fn tag(&self) -> DwTag {
        self.abbreviation.tag
    }

    #[inline]
    pub fn is_class(&self) -> bool {
        matches!(self.tag(), dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type)
    }

    /// Whether this is a function, and not only the declaration of one.
    #[inline]
    pub fn is_function_definition(&self) -> bool {
        self.tag() == dw::DW_TAG_subprogram && !self.has(dw::DW_AT_declaration)
    }

    /// Whether this function says that each of its calls has a call-site entry.
    pub fn describes_all_calls(&self) -> bool {
        self.has(dw::DW_AT_call_all_calls) || self.has(dw::DW_AT_GNU_all_call_sites)
    }

    #[inline]
    pub fn has_children(&self) -> bool {
        self.abbreviation.has_children
    }

    #[inline(always)]
    pub fn has(&self, name: DwAt) -> bool {
        self.abbreviation.may_have(name) && (name.0 < 128 || self.find(name).is_some())
    }

    #[inline(always)]
    pub fn get(&self, name: DwAt) -> Option<Value<'p>> {
        if !self.abbreviation.may_have(name) {
            return None;
        }
        match self.unit.abbreviations.common_field(self.abbreviation, name) {
            Some(field) if field.offset != UNKNOWN_OFFSET => {
                self.read(field, self.attributes as usize + usize::from(field.offset))
            }
            _ => self.find(name),
        }
    }

    #[inline(always)]
    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.get(name)?.unsigned()
    }

    #[inline]
    pub fn flag(&self, name: DwAt) -> bool {
        self.number(name).is_some_and(|flag| flag != 0)
    }

    #[inline(always)]
    pub fn string(&self, name: DwAt) -> Option<&'p [u8]> {
        self.unit.string(self.get(name)?)
    }

    /// Reads an attribute whose offset is not known, by stepping over the fields before it.
    fn find(&self, name: DwAt) -> Option<Value<'p>> {
        let mut at = self.attributes as usize;
        for &field in self.unit.abbreviations.fields(self.abbreviation) {
            if field.name == name {
                return self.read(field, at);
            }
            at = match field.size {
                VARIABLE_SIZE => self.unit.data.read_variable(field.form, at)?.1,
                size => at + usize::from(size),
            };
        }
        None
    }

    /// The value of a field that starts at this offset in the unit.
    #[inline(always)]
    fn read(&self, field: Field, at: usize) -> Option<Value<'p>> {
        if field.size == VARIABLE_SIZE {
            Some(self.unit.data.read_variable(field.form, at)?.0)
        } else if field.form == dw::DW_FORM_implicit_const {
            self.unit.abbreviations.constant(field).map(Value::Signed)
        } else {
            self.unit.data.read_fixed(field.form, field.size, at)
        }
    }

    #[inline]
    pub fn has_form(&self, form: gimli::DwForm) -> bool {
        self.unit.abbreviations.fields(self.abbreviation).iter().any(|field| field.form == form)
    }

    /// Each attribute with the offsets in the unit of its bytes. It stops at one that is malformed.
    pub fn attributes(&self) -> impl Iterator<Item = (Field, Range<usize>)> + use<'p> {
        let (unit, mut end) = (self.unit, self.attributes as usize);
        unit.abbreviations.fields(self.abbreviation).iter().map_while(move |&field| {
            let start = end;
            end = match field.size {
                VARIABLE_SIZE => unit.data.read_variable(field.form, start)?.1,
                size => start + usize::from(size),
            };
            (end <= unit.data.bytes.len()).then_some((field, start..end))
        })
    }

    /// The offset after the attributes.
    #[inline(always)]
    fn end(&self) -> Option<usize> {
        let mut at = self.attributes as usize;
        let fixed_size = usize::from(self.abbreviation.fixed_size);
        match self.abbreviation.variable_part {
            VariablePart::None => return Some(at + fixed_size),
            VariablePart::OneString(before) => return self.end_with_one(dw::DW_FORM_string, before),
            VariablePart::OneExpression(before) => return self.end_with_one(dw::DW_FORM_exprloc, before),
            VariablePart::Other => {}
        }
        for field in self.unit.abbreviations.fields(self.abbreviation) {
            at = match field.size {
                VARIABLE_SIZE => self.unit.data.read_variable(field.form, at)?.1,
                size => at + usize::from(size),
            };
        }
        Some(at)
    }

    /// As `end`, for an entry whose only field of variable size has this form and starts after `before` bytes.
    #[inline(always)]
    fn end_with_one(&self, form: gimli::DwForm, before: u8) -> Option<usize> {
        let (_, next) = self.unit.data.read_variable(form, self.attributes as usize + usize::from(before))?;
        Some(next + usize::from(self.abbreviation.fixed_size) - usize::from(before))
    }

    /// A walk of this entry's descendants.
    #[inline]
    pub fn descendants(&self) -> Result<Cursor<'p>, Damage> {
        let position = self.end().ok_or_else(|| malformed(self.offset as usize))?;
        Ok(Cursor { unit: self.unit, position, depth: usize::from(self.has_children()) })
    }
}

/// Visits entries in file order.
pub struct Cursor<'p> {
    unit: &'p Unit<'p>,
    position: usize,
    depth: usize,
}

impl<'p> Cursor<'p> {
    /// The next entry and its depth, which is 1 for a child of the entry that the walk began at.
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<(Entry<'p>, usize)>, Damage> {
        self.next_below(0)
    }

    #[inline(always)]
    fn next_below(&mut self, floor: usize) -> Result<Option<(Entry<'p>, usize)>, Damage> {
        let data = &self.unit.data;
        while self.depth > floor {
            let offset = self.position;
            let Some((code, attributes)) = data.uleb128(offset) else {
                // Some producers leave out the null entries that would end the unit.
                return if offset == data.bytes.len() { Ok(None) } else { Err(malformed(offset)) };
            };
            self.position = attributes;
            if code == 0 {
                self.depth -= 1;
                continue;
            }
            let abbreviation = self.unit.abbreviations.get(code).ok_or_else(|| malformed(offset))?;
            let entry = Entry { unit: self.unit, abbreviation, offset: offset as u32, attributes: attributes as u32 };
            self.position = entry.end().ok_or_else(|| malformed(offset))?;
            let depth = self.depth;
            self.depth += usize::from(abbreviation.has_children);
            if depth > DEEPEST_NESTING {
                return Err(too_deep());
            }
            return Ok(Some((entry, depth)));
        }
        Ok(None)
    }

    /// Moves past the children of `entry`, which `next` just returned.
    #[inline]
    pub fn skip_children(&mut self, entry: &Entry<'p>) -> Result<(), Damage> {
        if entry.has_children() && !self.jump_to_sibling(entry) {
            let floor = self.depth - 1;
            while self.next_below(floor)?.is_some() {}
        }
        Ok(())
    }

    /// Moves past the children of `entry` by its `DW_AT_sibling`. Returns false, and stays put, if it has no valid one.
    #[inline]
    pub fn jump_to_sibling(&mut self, entry: &Entry<'p>) -> bool {
        let Some(Value::UnitReference(sibling)) = entry.get(dw::DW_AT_sibling) else { return false };
        let sibling = sibling as usize;
        // A sound sibling lies ahead, right after the null entry that ends the children.
        let follows_children =
            entry.has_children() && sibling > self.position && self.unit.data.bytes.get(sibling - 1) == Some(&0);
        if follows_children {
            self.position = sibling;
            self.depth -= 1;
        }
        follows_children
    }

    /// After a walk of a whole unit, only padding may be left. Anything else means that damage has ended the tree
    /// early, and hidden the entries that follow.
    pub fn check_end_of_unit(&self) -> Result<(), Damage> {
        let rest = self.unit.data.bytes.get(self.position..).unwrap_or_default();
        match rest.iter().position(|&byte| byte != 0) {
            Some(index) => {
                let offset = self.position + index;
                Err(Damage::new(format_args!("its entries end early, before the bytes at unit offset {offset:#x}")))
            }
            None => Ok(()),
        }
    }

    /// The offset of the first byte not yet read.
    pub fn position(&self) -> usize {
        self.position
    }
}

#[cold]
fn malformed(offset: usize) -> Damage {
    Damage::new(format_args!("the entry at unit offset {offset:#x} is malformed"))
}

#[cold]
fn too_deep() -> Damage {
    Damage::new(format_args!("entries nest past the limit of {DEEPEST_NESTING} levels"))
}
