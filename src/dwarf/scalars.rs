//! A value broken down into the scalars that it is made of, each named as a debugger names it.

use gimli::constants as dw;

use super::Entry;
use super::types::{DEEPEST_TYPE, Types, children, is_member, signed};
use crate::model::Span;

/// A value with more scalars than this is left out altogether.
const MAX_SCALARS: usize = 24;
/// A longer array is left out.
const MAX_ELEMENTS: u64 = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ScalarKind {
    Integer {
        is_signed: bool,
    },
    Boolean,
    Float,
    Pointer,
    Reference,
    Enumeration {
        is_signed: bool,
        names: Vec<NamedValue>,
    },
    /// The bits that say which variant a Rust enum is.
    Discriminant(Vec<NamedValue>),
}

/// An enumerator, or a variant of a Rust enum.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedValue {
    /// None for the default variant, which has every value that no other variant has.
    pub value: Option<u64>,
    pub name: String,
}

/// One variant of a Rust enum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variant {
    /// The index of the scalar that says which variant is active. It comes before the scalars of the variants.
    pub discriminant: usize,
    /// This variant's index among those of the discriminant.
    pub index: usize,
}

#[derive(Clone, Debug)]
pub struct Scalar {
    /// Such as `.size`, `[2]` or `.Some.0`. Empty for a variable that is a scalar itself.
    pub path: String,
    /// The members and indices in `path`, without the names of variants, which gdb does not accept.
    pub members: Vec<String>,
    pub bits: Span,
    pub kind: ScalarKind,
    /// If this is set, the scalar exists only while that variant is active.
    pub variant: Option<Variant>,
    /// The bits of the outermost union that it is in.
    pub union: Option<Span>,
}

impl Scalar {
    pub fn is_in_array(&self) -> bool {
        self.path.contains('[')
    }

    /// A one for each bit of the scalar.
    pub fn mask(&self) -> u128 {
        u128::MAX >> (128 - self.bits.length())
    }

    /// Maps raw bits to a number that can be compared between builds. A pointer becomes 1 or, if it is null, 0. Every
    /// NaN becomes the same one, and a discriminant becomes the index of its variant.
    pub fn canonical(&self, raw: u128) -> u128 {
        match &self.kind {
            ScalarKind::Pointer | ScalarKind::Reference => (raw != 0).into(),
            // With every bit but the sign set, a float is a NaN.
            ScalarKind::Float if self.float(raw).is_nan() => self.mask() >> 1,
            ScalarKind::Discriminant(cases) => {
                let default_variant = || cases.iter().position(|case| case.value.is_none());
                self.index_of(cases, raw).or_else(default_variant).unwrap_or(cases.len()) as u128
            }
            _ => raw,
        }
    }

    fn index_of(&self, cases: &[NamedValue], raw: u128) -> Option<usize> {
        cases.iter().position(|case| case.value.is_some_and(|value| u128::from(value) & self.mask() == raw))
    }

    pub fn float(&self, raw: u128) -> f64 {
        if self.bits.length() == 32 { f32::from_bits(raw as u32).into() } else { f64::from_bits(raw as u64) }
    }

    /// The name that the source has for this canonical value, if it has one.
    pub fn name_of(&self, canonical: u128) -> Option<&str> {
        match &self.kind {
            ScalarKind::Boolean => ["false", "true"].get(usize::try_from(canonical).ok()?).copied(),
            ScalarKind::Enumeration { names, .. } => Some(&names[self.index_of(names, canonical)?].name),
            ScalarKind::Discriminant(cases) => {
                Some(cases.get(canonical as usize).map_or("no variant", |case| &case.name))
            }
            ScalarKind::Pointer | ScalarKind::Reference => Some(if canonical == 0 { "null" } else { "not null" }),
            _ => None,
        }
    }

    pub fn is_signed(&self) -> bool {
        matches!(self.kind, ScalarKind::Integer { is_signed: true } | ScalarKind::Enumeration { is_signed: true, .. })
    }

    pub fn in_words(&self, canonical: u128) -> String {
        let unused_bits = 128 - self.bits.length();
        match (self.name_of(canonical), &self.kind) {
            (Some(name), _) => name.to_owned(),
            (None, ScalarKind::Float) if self.bits.length() == 32 => format!("{:?}", f32::from_bits(canonical as u32)),
            (None, ScalarKind::Float) => format!("{:?}", self.float(canonical)),
            (None, _) if self.is_signed() => ((canonical.cast_signed() << unused_bits) >> unused_bits).to_string(),
            (None, _) => canonical.to_string(),
        }
    }
}

impl<'p> Types<'p> {
    /// The scalars of a type, except floats wider than a double. If there are too many, those in arrays and unions
    /// are left out too.
    pub fn scalars(self, of: Entry<'p>) -> Vec<Scalar> {
        self.find_scalars(of, true).or_else(|| self.find_scalars(of, false)).unwrap_or_default()
    }

    fn find_scalars(self, of: Entry<'p>, with_arrays_and_unions: bool) -> Option<Vec<Scalar>> {
        let whole = ValuePosition { bits: Span::sized(0, self.size_in_bits(of)?), ..ValuePosition::default() };
        let mut finder =
            ScalarFinder { types: self, with_arrays_and_unions, found: Vec::new(), steps_left: 16 * MAX_SCALARS };
        finder.add_value(of, whole);
        if finder.found.len() > MAX_SCALARS || finder.steps_left == 0 { None } else { Some(finder.found) }
    }

    /// None for a type that is not a scalar.
    fn kind_of(self, of: Entry<'p>) -> Option<ScalarKind> {
        let encoding = |of: Entry<'_>| Some(gimli::DwAte(of.number(dw::DW_AT_encoding)?.try_into().ok()?));
        let is_signed = |encoding| matches!(encoding, dw::DW_ATE_signed | dw::DW_ATE_signed_char);
        Some(match of.tag() {
            dw::DW_TAG_pointer_type => ScalarKind::Pointer,
            dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => ScalarKind::Reference,
            dw::DW_TAG_enumeration_type => {
                let case = |entry: Entry<'p>| {
                    let value = signed(entry.get(dw::DW_AT_const_value)?).map(i64::cast_unsigned);
                    Some(NamedValue { value, name: self.program.name(entry)?.into_owned() })
                };
                let is_signed = self.program.type_of(of).and_then(encoding).is_some_and(is_signed);
                let names = children(of).unwrap_or_default().into_iter().filter_map(case).collect();
                ScalarKind::Enumeration { is_signed, names }
            }
            dw::DW_TAG_base_type => match encoding(of)? {
                dw::DW_ATE_boolean => ScalarKind::Boolean,
                dw::DW_ATE_float if matches!(of.number(dw::DW_AT_byte_size), Some(4 | 8)) => ScalarKind::Float,
                dw::DW_ATE_unsigned | dw::DW_ATE_unsigned_char | dw::DW_ATE_UTF => {
                    ScalarKind::Integer { is_signed: false }
                }
                dw::DW_ATE_signed | dw::DW_ATE_signed_char => ScalarKind::Integer { is_signed: true },
                _ => return None,
            },
            _ => return None,
        })
    }
}

/// Where a value lies in its variable, and what it is called. The fields are those of [`Scalar`].
#[derive(Clone, Default)]
struct ValuePosition {
    path: String,
    members: Vec<String>,
    bits: Span,
    variant: Option<Variant>,
    union: Option<Span>,
}

/// Walks a type. Each method returns None when it meets something that it cannot describe, which is then left out.
struct ScalarFinder<'p> {
    types: Types<'p>,
    with_arrays_and_unions: bool,
    found: Vec<Scalar>,
    /// Bounds the work on a type that has many members and few scalars.
    steps_left: usize,
}

impl<'p> ScalarFinder<'p> {
    fn push(&mut self, kind: ScalarKind, ValuePosition { path, members, bits, variant, union }: ValuePosition) {
        self.found.push(Scalar { path, members, bits, kind, variant, union });
    }

    fn add_value(&mut self, of: Entry<'p>, position: ValuePosition) -> Option<()> {
        if self.steps_left == 0 || position.members.len() >= DEEPEST_TYPE {
            return None;
        }
        self.steps_left -= 1;
        if matches!(of.tag(), dw::DW_TAG_structure_type | dw::DW_TAG_class_type) {
            for child in children(of)? {
                if child.tag() == dw::DW_TAG_variant_part {
                    self.add_variants(child, &position);
                } else {
                    self.add_member(child, &position);
                }
            }
        } else if of.tag() == dw::DW_TAG_union_type && self.with_arrays_and_unions {
            let position = ValuePosition { union: position.union.or(Some(position.bits)), ..position };
            for child in children(of)? {
                self.add_member(child, &position);
            }
        } else if of.tag() == dw::DW_TAG_array_type && self.with_arrays_and_unions {
            self.add_elements(of, &position);
        } else if (1..=128).contains(&position.bits.length()) {
            self.push(self.types.kind_of(of)?, position);
        }
        Some(())
    }

    /// Only an array with one dimension that counts from 0 is described.
    fn add_elements(&mut self, array: Entry<'p>, parent: &ValuePosition) -> Option<()> {
        let counts_from_zero = array.unit.language.and_then(gimli::DwLang::default_lower_bound).unwrap_or(0) == 0;
        let count = self.types.element_count(array)?;
        if children(array)?.len() != 1 || !counts_from_zero || count > MAX_ELEMENTS {
            return None;
        }
        let element = self.types.program.type_of(array)?;
        let size = self.types.size_in_bits(element)?;
        for index in 0..count {
            let mut position = parent.clone();
            position.bits = Span::sized(parent.bits.start.checked_add(size.checked_mul(index)?)?, size);
            position.members.push(format!("[{index}]"));
            position.path = format!("{}[{index}]", parent.path);
            self.add_value(element, position);
        }
        Some(())
    }

    /// The position of a member, still under the name of the value that holds it.
    fn position_of(&self, member: Entry<'p>, parent: &ValuePosition) -> Option<ValuePosition> {
        let in_parent = self.types.bits_of(member)?;
        let bits = Span::sized(parent.bits.start.checked_add(in_parent.start)?, in_parent.length());
        Some(ValuePosition { bits, ..parent.clone() })
    }

    fn add_member(&mut self, member: Entry<'p>, parent: &ValuePosition) -> Option<()> {
        if !is_member(&member) || member.has(dw::DW_AT_artificial) || member.has(dw::DW_AT_virtuality) {
            return None;
        }
        let mut position = self.position_of(member, parent)?;
        if let Some(name) = self.types.program.name(member) {
            // Rust's debug info calls a tuple's fields `__0` and so on, and the source calls them `0` and so on.
            let is_rust = member.unit.language == Some(dw::DW_LANG_Rust);
            let name = match name.strip_prefix("__") {
                Some(number) if is_rust && number.parse::<u32>().is_ok() => number,
                _ => &name,
            };
            position.members.push(name.to_owned());
            position.path = format!("{}.{name}", position.path);
        }
        self.add_value(self.types.program.type_of(member)?, position)
    }

    fn add_variants(&mut self, variant_part: Entry<'p>, parent: &ValuePosition) -> Option<()> {
        let program = self.types.program;
        let position = self.position_of(program.follow(&variant_part, dw::DW_AT_discr)?, parent)?;
        if !(1..=64).contains(&position.bits.length()) {
            return None;
        }
        let (mut names, mut payloads) = (Vec::new(), Vec::new());
        for variant in children(variant_part)?.into_iter().filter(|child| child.tag() == dw::DW_TAG_variant) {
            let payload = *children(variant)?.first()?;
            let value = match variant.get(dw::DW_AT_discr_value) {
                Some(value) => Some(signed(value)?.cast_unsigned()),
                None => None,
            };
            names.push(NamedValue { value, name: program.name(payload)?.into_owned() });
            payloads.push(payload);
        }
        let discriminant = self.found.len();
        self.push(ScalarKind::Discriminant(names), position);
        for (index, payload) in payloads.into_iter().enumerate() {
            let path = format!("{}.{}", parent.path, program.name(payload)?);
            let variant = Some(Variant { discriminant, index });
            let position = ValuePosition { path, variant, ..self.position_of(payload, parent)? };
            self.add_value(program.type_of(payload)?, position);
        }
        Some(())
    }
}
