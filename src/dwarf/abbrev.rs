//! Abbreviation tables, compiled into a plan for skipping each kind of entry.
//!
//! Most entries are types that no figure needs, so the time goes into stepping over them. With its
//! size known in advance, most of them take one addition.

use gimli::{DwAt, DwForm, DwTag, Encoding, Reader, constants as dw};
use rustc_hash::FxHashMap;

use super::{Damage, Slice};

/// Stands for the size of a field whose form stores its own length.
pub const VARIABLE_SIZE: u8 = u8::MAX;
/// Real entries have a dozen attributes. Without a limit, ones that take no bytes could make a lookup slow.
const MAX_ATTRIBUTES: usize = 255;
/// An index past the fields of any abbreviation.
const NO_FIELD: u8 = MAX_ATTRIBUTES as u8;

/// A field's offset if it depends on the entry, or is too large to note.
pub const UNKNOWN_OFFSET: u8 = u8::MAX;

/// The attributes that are read for nearly every function, scope or variable. An abbreviation notes which of its
/// fields each one is, so that it need not be searched for.
const COMMON_ATTRIBUTES: [DwAt; 10] = [
    dw::DW_AT_name,
    dw::DW_AT_decl_file,
    dw::DW_AT_decl_line,
    dw::DW_AT_type,
    dw::DW_AT_abstract_origin,
    dw::DW_AT_location,
    dw::DW_AT_sibling,
    dw::DW_AT_low_pc,
    dw::DW_AT_high_pc,
    dw::DW_AT_ranges,
];

#[inline(always)]
fn position_among_common(name: DwAt) -> Option<usize> {
    COMMON_ATTRIBUTES.iter().position(|&common| common == name)
}

#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub name: DwAt,
    pub form: DwForm,
    pub size: u8,
    /// Where it starts, counted from the entry's first attribute. It is known if no variable field comes before it.
    pub offset: u8,
    /// For `DW_FORM_implicit_const`, an index into the table's constants.
    pub constant: u32,
}

/// The attributes whose forms store their own length. Most entries that have any have one name or one expression.
#[derive(Clone, Copy, Debug)]
pub enum VariablePart {
    None,
    /// A single `DW_FORM_string`, after this many bytes of other attributes.
    OneString(u8),
    /// A single `DW_FORM_exprloc`, after this many bytes of other attributes.
    OneExpression(u8),
    Other,
}

#[derive(Clone, Debug)]
pub struct Abbreviation {
    pub tag: DwTag,
    pub has_children: bool,
    /// The size of all attributes that are not variable.
    pub fixed_size: u16,
    pub variable_part: VariablePart,
    /// One bit for each attribute code below 128.
    present: [u64; 2],
    /// One bit for each higher code, modulo 32. Several codes share a bit.
    vendor: u32,
    first_field: u32,
    field_count: u8,
    /// For each of `COMMON_ATTRIBUTES` that it has, the index among its fields.
    common_fields: [u8; COMMON_ATTRIBUTES.len()],
}

impl Abbreviation {
    /// False only if the attribute is certainly absent. It is exact for codes below 128.
    #[inline(always)]
    pub fn may_have(&self, name: DwAt) -> bool {
        match self.present.get(usize::from(name.0 / 64)) {
            Some(bits) => bits >> (name.0 % 64) & 1 == 1,
            None => self.vendor >> (name.0 % 32) & 1 == 1,
        }
    }
}

#[derive(Debug, Default)]
pub struct Abbreviations {
    /// Codes 1, 2, 3 and so on, which is how compilers number them.
    dense: Vec<Abbreviation>,
    sparse: FxHashMap<u64, Abbreviation>,
    fields: Vec<Field>,
    constants: Vec<i64>,
    pub highest_code: u64,
    /// The number of bytes that it is stored in, without the zero that ends it.
    pub(super) stored_size: usize,
    /// Whether some function type has a `DW_AT_calling_convention`.
    pub has_function_type_with_convention: bool,
}

impl Abbreviations {
    pub fn parse(mut input: Slice<'_>, encoding: Encoding) -> Result<Self, Damage> {
        let mut table = Self::default();
        let available = input.len();
        while !input.is_empty() {
            let code = input.read_uleb128()?;
            if code == 0 {
                break;
            }
            let abbreviation = table.parse_one(&mut input, encoding)?;
            table.highest_code = table.highest_code.max(code);
            table.stored_size = available - input.len();
            table.has_function_type_with_convention |=
                abbreviation.tag == dw::DW_TAG_subroutine_type && abbreviation.may_have(dw::DW_AT_calling_convention);
            if code == table.dense.len() as u64 + 1 {
                table.dense.push(abbreviation);
            } else {
                table.sparse.insert(code, abbreviation);
            }
        }
        table.dense.shrink_to_fit();
        table.fields.shrink_to_fit();
        Ok(table)
    }

    fn parse_one(&mut self, input: &mut Slice<'_>, encoding: Encoding) -> Result<Abbreviation, Damage> {
        let tag = DwTag(input.read_uleb128_u16()?);
        let has_children = match gimli::DwChildren(input.read_u8()?) {
            dw::DW_CHILDREN_yes => true,
            dw::DW_CHILDREN_no => false,
            _ => return Err(Damage::new("an abbreviation says neither that it has children nor that it has none")),
        };
        let first_field = self.fields.len();
        let (mut present, mut vendor) = ([0; 2], 0);
        let mut fixed_size = 0u16;
        let mut variable_part = VariablePart::None;
        let mut common_fields = [NO_FIELD; COMMON_ATTRIBUTES.len()];
        loop {
            let (name, form) = match *input.slice() {
                [name @ 0..0x80, form @ 0..0x80, ..] => {
                    input.skip(2)?;
                    (name.into(), form.into())
                }
                _ => (input.read_uleb128_u16()?, input.read_uleb128_u16()?),
            };
            let (name, form) = (DwAt(name), DwForm(form));
            let field_count = self.fields.len() - first_field;
            if (name.0, form.0) == (0, 0) {
                let (first_field, field_count) = (first_field as u32, field_count as u8);
                return Ok(Abbreviation {
                    tag,
                    has_children,
                    fixed_size,
                    variable_part,
                    present,
                    vendor,
                    first_field,
                    field_count,
                    common_fields,
                });
            }
            if field_count == MAX_ATTRIBUTES {
                return Err(Damage::new(format_args!("an entry has more than {MAX_ATTRIBUTES} attributes")));
            }
            let constant = self.constants.len() as u32;
            if form == dw::DW_FORM_implicit_const {
                self.constants.push(input.read_sleb128()?);
            }
            match present.get_mut(usize::from(name.0 / 64)) {
                Some(bits) => *bits |= 1 << (name.0 % 64),
                None => vendor |= 1 << (name.0 % 32),
            }
            if let Some(position) = position_among_common(name) {
                // If an attribute repeats, the first counts.
                common_fields[position] = common_fields[position].min(field_count as u8);
            }
            let offset = match variable_part {
                VariablePart::None => u8::try_from(fixed_size).unwrap_or(UNKNOWN_OFFSET),
                _ => UNKNOWN_OFFSET,
            };
            let size = form_size(form, encoding);
            if size == VARIABLE_SIZE {
                variable_part = match (variable_part, form, u8::try_from(fixed_size)) {
                    (VariablePart::None, dw::DW_FORM_string, Ok(before)) => VariablePart::OneString(before),
                    (VariablePart::None, dw::DW_FORM_exprloc, Ok(before)) => VariablePart::OneExpression(before),
                    _ => VariablePart::Other,
                };
            } else {
                fixed_size += u16::from(size);
            }
            self.fields.push(Field { name, form, size, offset, constant });
        }
    }

    #[inline(always)]
    pub fn get(&self, code: u64) -> Option<&Abbreviation> {
        self.dense.get((code as usize).wrapping_sub(1)).or_else(|| self.sparse.get(&code))
    }

    #[inline(always)]
    pub fn fields(&self, abbreviation: &Abbreviation) -> &[Field] {
        &self.fields[abbreviation.first_field as usize..][..usize::from(abbreviation.field_count)]
    }

    /// The field of a common attribute, if the abbreviation has it. None for any other attribute.
    #[inline(always)]
    pub fn common_field(&self, abbreviation: &Abbreviation, name: DwAt) -> Option<Field> {
        let index = abbreviation.common_fields[position_among_common(name)?];
        self.fields(abbreviation).get(usize::from(index)).copied()
    }

    /// Brings the table into the processor's cache. Reading it once from start to end is far faster than taking a
    /// cache miss whenever an entry first needs a part of it.
    pub fn prefetch(&self) {
        std::hint::black_box(self.dense.iter().fold(0, |bits, abbreviation| bits | abbreviation.field_count));
        let one_per_cache_line = self.fields.iter().step_by(64 / size_of::<Field>());
        std::hint::black_box(one_per_cache_line.fold(0, |bits, field| bits | field.size));
    }

    /// None unless the field's form is `DW_FORM_implicit_const`.
    pub fn constant(&self, field: Field) -> Option<i64> {
        if field.form != dw::DW_FORM_implicit_const {
            return None;
        }
        self.constants.get(field.constant as usize).copied()
    }

    pub fn size(&self) -> usize {
        self.dense.len() + self.sparse.len() + self.fields.len()
    }
}

#[inline]
pub fn form_size(form: DwForm, encoding: Encoding) -> u8 {
    match form {
        dw::DW_FORM_flag_present | dw::DW_FORM_implicit_const => 0,
        dw::DW_FORM_data1 | dw::DW_FORM_flag | dw::DW_FORM_ref1 | dw::DW_FORM_strx1 | dw::DW_FORM_addrx1 => 1,
        dw::DW_FORM_data2 | dw::DW_FORM_ref2 | dw::DW_FORM_strx2 | dw::DW_FORM_addrx2 => 2,
        dw::DW_FORM_strx3 | dw::DW_FORM_addrx3 => 3,
        dw::DW_FORM_data4 | dw::DW_FORM_ref4 | dw::DW_FORM_ref_sup4 | dw::DW_FORM_strx4 | dw::DW_FORM_addrx4 => 4,
        dw::DW_FORM_data8 | dw::DW_FORM_ref8 | dw::DW_FORM_ref_sig8 | dw::DW_FORM_ref_sup8 => 8,
        dw::DW_FORM_data16 => 16,
        dw::DW_FORM_addr => encoding.address_size,
        dw::DW_FORM_ref_addr if encoding.version == 2 => encoding.address_size,
        dw::DW_FORM_ref_addr
        | dw::DW_FORM_sec_offset
        | dw::DW_FORM_strp
        | dw::DW_FORM_strp_sup
        | dw::DW_FORM_line_strp
        | dw::DW_FORM_GNU_ref_alt
        | dw::DW_FORM_GNU_strp_alt => encoding.format.word_size(),
        _ => VARIABLE_SIZE,
    }
}
