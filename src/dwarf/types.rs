//! The sizes of types, and where their members lie.

use gimli::{DwLang, Operation, constants as dw};

use super::{Entry, Program, Shape, Value};
use crate::model::{LocationKind, Span};

/// A type that nests deeper than this, or has more members, is not looked into. All of its bits are assumed to be
/// data.
pub(super) const DEEPEST_TYPE: usize = 24;
pub(super) const MAX_MEMBERS: usize = 512;

/// A data member, or a base class.
pub struct Member<'p> {
    pub entry: Entry<'p>,
    pub bits: Span,
}

/// Reads types on behalf of one variable.
#[derive(Clone, Copy)]
pub struct Types<'p> {
    pub(super) program: &'p Program<'p>,
    /// The variable's language. It stands in for that of a type which dwz has moved to a unit that names no language.
    language: Option<DwLang>,
}

impl Program<'_> {
    pub fn types_for<'p>(&'p self, variable: Entry<'_>) -> Types<'p> {
        Types { program: self, language: variable.unit.language }
    }

    /// Whether this entry, which gives a local its location or value, makes it a static or a named constant.
    /// No optimiser tracks those: they are shown throughout their scope, or nowhere.
    #[inline]
    pub fn is_static_or_constant(&self, variable: Entry<'_>) -> bool {
        match variable.get(dw::DW_AT_location) {
            Some(Value::Block(expression)) => is_static_address(variable, expression),
            Some(_list) => false,
            // An inlined instance has a constant value whenever its caller passed one.
            None if variable.has(dw::DW_AT_abstract_origin) => false,
            None => variable.has(dw::DW_AT_const_value) && self.is_const_local(variable),
        }
    }

    fn is_const_local(&self, variable: Entry<'_>) -> bool {
        if variable.tag() == dw::DW_TAG_formal_parameter {
            return false;
        }
        let first = self.follow(&variable, dw::DW_AT_type);
        let chain = std::iter::successors(first, |of| self.follow(of, dw::DW_AT_type)).take(DEEPEST_TYPE);
        let is_typedef_or_array = |tag| tag == dw::DW_TAG_typedef || tag == dw::DW_TAG_array_type;
        chain.map(|of| of.tag()).find(|&tag| !is_typedef_or_array(tag)) == Some(dw::DW_TAG_const_type)
    }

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
}

impl<'p> Types<'p> {
    pub fn size_in_bits(self, of: Entry<'p>) -> Option<u64> {
        self.size_at_depth(of, 0)
    }

    fn size_at_depth(self, of: Entry<'p>, depth: usize) -> Option<u64> {
        if let Some(bytes) = of.number(dw::DW_AT_byte_size) {
            return bytes.checked_mul(8);
        }
        if depth > DEEPEST_TYPE {
            return None;
        }
        let inner = || self.size_at_depth(self.program.type_of(of)?, depth + 1);
        match of.tag() {
            dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => {
                Some(u64::from(of.unit.data.encoding.address_size) * 8)
            }
            dw::DW_TAG_enumeration_type => inner(),
            dw::DW_TAG_array_type => inner()?.checked_mul(self.element_count(of)?),
            _ => None,
        }
    }

    /// The number of elements in an array, over all of its dimensions.
    pub(super) fn element_count(self, array: Entry<'p>) -> Option<u64> {
        let language = array.unit.language.or(self.language);
        let first_index = language.and_then(DwLang::default_lower_bound).unwrap_or(0) as i64;
        let length = |dimension: &Entry<'_>| {
            if dimension.has(dw::DW_AT_count) {
                return dimension.number(dw::DW_AT_count);
            }
            let lower = dimension.get(dw::DW_AT_lower_bound).map_or(Some(first_index), signed)?;
            let upper = signed(dimension.get(dw::DW_AT_upper_bound)?)?;
            upper.checked_sub(lower)?.checked_add(1)?.try_into().ok()
        };
        children(array)?.iter().try_fold(1u64, |count, dimension| count.checked_mul(length(dimension)?))
    }

    /// The members of a structure or class, if all of them lie at known places.
    pub fn members(self, of: Entry<'p>) -> Option<Vec<Member<'p>>> {
        if !matches!(of.tag(), dw::DW_TAG_structure_type | dw::DW_TAG_class_type) {
            return None;
        }
        let children = children(of)?;
        if children.iter().any(|child| child.tag() == dw::DW_TAG_variant_part) {
            return None;
        }
        children.into_iter().filter(is_member).map(|entry| Some(Member { entry, bits: self.bits_of(entry)? })).collect()
    }

    /// The bits that a member occupies in the structure that holds it.
    pub(super) fn bits_of(self, member: Entry<'p>) -> Option<Span> {
        if let Some(start) = member.number(dw::DW_AT_data_bit_offset) {
            return Some(Span::sized(start, member.number(dw::DW_AT_bit_size)?));
        }
        let start = byte_offset(member)?.checked_mul(8)?;
        let of = self.program.type_of(member)?;
        let Some(width) = member.number(dw::DW_AT_bit_size) else {
            return match self.size_in_bits(of) {
                Some(size) => Some(Span::sized(start, size)),
                None if is_flexible_array(of) => Some(Span::sized(start, 0)),
                None => None,
            };
        };
        // The older form of a bit field counts from the most significant bit of its storage unit.
        let from_top = member.get(dw::DW_AT_bit_offset).map_or(Some(0), signed)?;
        if member.unit.data.big_endian || !member.has(dw::DW_AT_bit_offset) {
            return Some(Span::sized(start.checked_add_signed(from_top)?, width));
        }
        let storage = match member.number(dw::DW_AT_byte_size) {
            Some(bytes) => bytes.checked_mul(8)?,
            None => self.size_in_bits(of)?,
        };
        let end = start.checked_add(storage)?.checked_add_signed(from_top.checked_neg()?)?;
        Some(Span { start: end.checked_sub(width)?, end })
    }

    /// The type of the scalar that has exactly these bits of a value.
    pub fn scalar_at(self, mut of: Entry<'p>, mut bits: Span) -> Option<Entry<'p>> {
        for _ in 0..DEEPEST_TYPE {
            let (inner, start) = match of.tag() {
                dw::DW_TAG_base_type => {
                    let whole = Span::sized(0, self.size_in_bits(of)?);
                    return if bits == whole { Some(of) } else { None };
                }
                dw::DW_TAG_array_type => {
                    let element = self.program.type_of(of)?;
                    let offset_in_element = bits.start.checked_rem(self.size_in_bits(element)?)?;
                    (element, bits.start - offset_in_element)
                }
                _ => {
                    let member = self.members(of)?.into_iter().find(|member| member.bits.clipped_to(bits) == bits)?;
                    (self.program.type_of(member.entry)?, member.bits.start)
                }
            };
            of = inner;
            bits = Span::sized(bits.start - start, bits.length());
        }
        None
    }

    /// Whether this is x86's 80-bit float, which is stored in 12 or 16 bytes.
    pub(super) fn is_extended_float(self, of: Entry<'_>) -> bool {
        use object::Architecture::{I386, X86_64, X86_64_X32};
        const NAMES: [&[u8]; 4] = [b"long double", b"__float80", b"_Float64x", b"real(kind=10)"];
        is_float(of)
            && matches!(self.program.image.architecture, I386 | X86_64 | X86_64_X32)
            && of.number(dw::DW_AT_byte_size) > Some(8)
            && of.string(dw::DW_AT_name).is_some_and(|name| NAMES.contains(&name))
    }
}

/// Whether the expression gives memory at a fixed address, or at a fixed place in each thread's storage.
#[inline]
fn is_static_address(variable: Entry<'_>, expression: &[u8]) -> bool {
    let Some(&first) = expression.first() else { return false };
    let starts_with_number = matches!(
        gimli::DwOp(first),
        dw::DW_OP_addr
            | dw::DW_OP_addrx
            | dw::DW_OP_GNU_addr_index
            | dw::DW_OP_const4u
            | dw::DW_OP_const8u
            | dw::DW_OP_constx
            | dw::DW_OP_GNU_const_index
    );
    // With `DW_OP_stack_value` it is an ordinary local, whose value is that number.
    starts_with_number && variable.unit.shape(expression, &mut Vec::new()) == Shape::Whole(LocationKind::Memory)
}

/// Whether this is an array without a length, as the last member of a C structure may be.
fn is_flexible_array(of: Entry<'_>) -> bool {
    let has_no_length =
        |dimension: &Entry<'_>| !dimension.has(dw::DW_AT_count) && !dimension.has(dw::DW_AT_upper_bound);
    of.tag() == dw::DW_TAG_array_type && children(of).is_some_and(|dimensions| dimensions.iter().any(has_no_length))
}

pub fn is_float(of: Entry<'_>) -> bool {
    of.tag() == dw::DW_TAG_base_type && of.number(dw::DW_AT_encoding) == Some(dw::DW_ATE_float.0.into())
}

pub(super) fn is_member(entry: &Entry<'_>) -> bool {
    matches!(entry.tag(), dw::DW_TAG_member | dw::DW_TAG_inheritance) && !entry.has(dw::DW_AT_declaration)
}

pub(super) fn signed(value: Value<'_>) -> Option<i64> {
    match value {
        Value::Signed(number) => Some(number),
        Value::Unsigned(number) => Some(number.cast_signed()),
        _ => None,
    }
}

/// DWARF 2 writes a member's offset as an expression that adds it to the address of the whole.
fn byte_offset(member: Entry<'_>) -> Option<u64> {
    match member.get(dw::DW_AT_data_member_location) {
        None => Some(0),
        Some(Value::Block(expression)) => {
            let mut input = member.unit.slice(expression);
            match Operation::parse(&mut input, member.unit.data.encoding) {
                Ok(Operation::PlusConstant { value }) if input.is_empty() => Some(value),
                _ => None,
            }
        }
        Some(number) => number.unsigned(),
    }
}

/// None if the entry is damaged, or has more than `MAX_MEMBERS` children.
pub(super) fn children(parent: Entry<'_>) -> Option<Vec<Entry<'_>>> {
    let mut cursor = parent.descendants().ok()?;
    let mut children = Vec::new();
    while let Some((child, _)) = cursor.next().ok()? {
        if children.len() == MAX_MEMBERS {
            return None;
        }
        children.push(child);
        cursor.skip_children(&child).ok()?;
    }
    Some(children)
}
