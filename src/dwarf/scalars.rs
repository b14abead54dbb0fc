//! A value as the numbers that it is made of, named as a debugger names them.

use gimli::constants as dw;

use super::Entry;
use super::types::{DEEPEST_TYPE, Types, children, is_member, signed};
use crate::model::Span;

/// A value with more is not small, and is left out whole.
const MOST_SCALARS: usize = 24;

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
        names: Vec<Case>,
    },
    /// The bits that say which variant a Rust enum is.
    Selector(Vec<Case>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    /// None for the variant that has every value which no other has.
    pub value: Option<u64>,
    pub name: String,
}

/// A scalar exists only while the selector at this index, which is an earlier one, picks this case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Guard {
    pub selector: usize,
    pub case: usize,
}

#[derive(Clone, Debug)]
pub struct Scalar {
    /// Such as `.size` or `.Some.0`. Empty for a variable that is a scalar itself.
    pub path: String,
    /// The same without the variants, as a debugger wants it.
    pub members: Vec<String>,
    pub bits: Span,
    pub kind: ScalarKind,
    pub guard: Option<Guard>,
}

impl Scalar {
    pub fn mask(&self) -> u128 {
        u128::MAX >> (128 - self.bits.length())
    }

    /// One number for all the bits that mean the same: for a pointer whether it is set, and for a selector its case.
    pub fn meaning(&self, raw: u128) -> u128 {
        match &self.kind {
            ScalarKind::Pointer | ScalarKind::Reference => (raw != 0).into(),
            ScalarKind::Float if self.float(raw).is_nan() => self.mask() >> 1,
            ScalarKind::Selector(cases) => {
                let other = || cases.iter().position(|case| case.value.is_none());
                self.case_of(cases, raw).or_else(other).unwrap_or(cases.len()) as u128
            }
            _ => raw,
        }
    }

    fn case_of(&self, cases: &[Case], raw: u128) -> Option<usize> {
        cases.iter().position(|case| case.value.is_some_and(|value| u128::from(value) & self.mask() == raw))
    }

    pub fn float(&self, raw: u128) -> f64 {
        if self.bits.length() == 32 { f32::from_bits(raw as u32).into() } else { f64::from_bits(raw as u64) }
    }

    /// The word that the source has for this meaning, if it has one.
    pub fn name_of(&self, meaning: u128) -> Option<&str> {
        match &self.kind {
            ScalarKind::Boolean => ["false", "true"].get(usize::try_from(meaning).ok()?).copied(),
            ScalarKind::Enumeration { names, .. } => Some(&names[self.case_of(names, meaning)?].name),
            ScalarKind::Selector(cases) => Some(cases.get(meaning as usize).map_or("no variant", |case| &case.name)),
            ScalarKind::Pointer | ScalarKind::Reference => Some(if meaning == 0 { "null" } else { "not null" }),
            _ => None,
        }
    }

    pub fn is_signed(&self) -> bool {
        matches!(self.kind, ScalarKind::Integer { is_signed: true } | ScalarKind::Enumeration { is_signed: true, .. })
    }

    pub fn in_words(&self, meaning: u128) -> String {
        let unused = 128 - self.bits.length();
        match (self.name_of(meaning), &self.kind) {
            (Some(name), _) => name.to_owned(),
            (None, ScalarKind::Float) if self.bits.length() == 32 => format!("{:?}", f32::from_bits(meaning as u32)),
            (None, ScalarKind::Float) => format!("{:?}", self.float(meaning)),
            (None, _) if self.is_signed() => (meaning.cast_signed() << unused >> unused).to_string(),
            (None, _) => meaning.to_string(),
        }
    }
}

impl<'p> Types<'p> {
    /// Arrays, unions and floats wider than a double are left out.
    pub fn scalars(self, of: Entry<'p>) -> Vec<Scalar> {
        let mut found = Vec::new();
        let whole = self.size_in_bits(of).map(|size| Scalar {
            path: String::new(),
            members: Vec::new(),
            bits: Span::sized(0, size),
            kind: ScalarKind::Boolean,
            guard: None,
        });
        let mut budget = 16 * MOST_SCALARS;
        whole.and_then(|whole| self.add_scalars(of, whole, &mut found, &mut budget));
        if found.len() > MOST_SCALARS || budget == 0 { Vec::new() } else { found }
    }

    /// `place` says where the value lies and what it is called.
    fn add_scalars(self, of: Entry<'p>, place: Scalar, found: &mut Vec<Scalar>, budget: &mut usize) -> Option<()> {
        *budget = budget.checked_sub(1).filter(|_| place.members.len() < DEEPEST_TYPE)?;
        if matches!(of.tag(), dw::DW_TAG_structure_type | dw::DW_TAG_class_type) {
            for child in children(of)? {
                match child.tag() {
                    dw::DW_TAG_variant_part => self.add_variants(child, &place, found, budget),
                    _ => self.add_member(child, &place, found, budget),
                };
            }
            return Some(());
        }
        let kind = self.kind_of(of).filter(|_| (1..=128).contains(&place.bits.length()))?;
        found.push(Scalar { kind, ..place });
        Some(())
    }

    fn within(self, member: Entry<'p>, holder: &Scalar) -> Option<Scalar> {
        let bits = self.bits_of(member)?;
        Some(Scalar { bits: Span::sized(holder.bits.start.checked_add(bits.start)?, bits.length()), ..holder.clone() })
    }

    fn add_member(self, member: Entry<'p>, holder: &Scalar, found: &mut Vec<Scalar>, budget: &mut usize) -> Option<()> {
        let is_plain = is_member(&member) && !member.has(dw::DW_AT_artificial) && !member.has(dw::DW_AT_virtuality);
        let mut place = self.within(member, holder).filter(|_| is_plain)?;
        if let Some(name) = self.program.name(member) {
            // Rust's debug info calls a tuple's fields `__0` and so on.
            let is_rust = member.unit.language == Some(dw::DW_LANG_Rust);
            let number = name.strip_prefix("__").filter(|rest| is_rust && rest.parse::<u32>().is_ok());
            place.members.push(number.unwrap_or(&name).to_owned());
            place.path = format!("{}.{}", place.path, number.unwrap_or(&name));
        }
        self.add_scalars(self.program.type_of(member)?, place, found, budget)
    }

    fn add_variants(self, part: Entry<'p>, holder: &Scalar, found: &mut Vec<Scalar>, budget: &mut usize) -> Option<()> {
        let place = self.within(self.program.follow(&part, dw::DW_AT_discr)?, holder)?;
        let (mut cases, mut payloads) = (Vec::new(), Vec::new());
        for variant in children(part)?.into_iter().filter(|child| child.tag() == dw::DW_TAG_variant) {
            let payload = *children(variant)?.first()?;
            let value = match variant.get(dw::DW_AT_discr_value) {
                Some(value) => Some(signed(value)?.cast_unsigned()),
                None => None,
            };
            cases.push(Case { value, name: self.program.name(payload)?.into_owned() });
            payloads.push(payload);
        }
        let selector = Some(found.len()).filter(|_| (1..=64).contains(&place.bits.length()))?;
        found.push(Scalar { kind: ScalarKind::Selector(cases), ..place });
        for (case, payload) in payloads.into_iter().enumerate() {
            let path = format!("{}.{}", holder.path, self.program.name(payload)?);
            let place = Scalar { path, guard: Some(Guard { selector, case }), ..self.within(payload, holder)? };
            self.add_scalars(self.program.type_of(payload)?, place, found, budget);
        }
        Some(())
    }

    fn kind_of(self, of: Entry<'p>) -> Option<ScalarKind> {
        let encoding = |of: Entry<'_>| Some(gimli::DwAte(of.number(dw::DW_AT_encoding)?.try_into().ok()?));
        let is_signed = |encoding| matches!(encoding, dw::DW_ATE_signed | dw::DW_ATE_signed_char);
        Some(match of.tag() {
            dw::DW_TAG_pointer_type => ScalarKind::Pointer,
            dw::DW_TAG_reference_type | dw::DW_TAG_rvalue_reference_type => ScalarKind::Reference,
            dw::DW_TAG_enumeration_type => {
                let case = |entry: Entry<'p>| {
                    let value = signed(entry.get(dw::DW_AT_const_value)?).map(i64::cast_unsigned);
                    Some(Case { value, name: self.program.name(entry)?.into_owned() })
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
                other => is_signed(other).then_some(ScalarKind::Integer { is_signed: true })?,
            },
            _ => return None,
        })
    }
}
