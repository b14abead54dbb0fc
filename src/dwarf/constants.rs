//! The values that debug info states outright.

use gimli::{Operation, constants as dw};

use super::types::{Types, is_float};
use super::{Entry, Unit, Value};
use crate::model::Span;

/// The value of a variable, or of one piece of it.
#[derive(Clone, Copy, Debug)]
pub struct Constant {
    /// None for the whole variable.
    pub bits: Option<Span>,
    pub value: u128,
    big_endian: bool,
}

impl Constant {
    /// The number in these bits of the variable, at most 64, if they are part of this constant.
    pub(super) fn at(&self, place: Span) -> Option<u64> {
        let own = self.bits.or((!self.big_endian).then_some(Span { start: 0, end: 128 }))?;
        if own.clipped_to(place) != place {
            return None;
        }
        let shift = if self.big_endian { own.end - place.end } else { place.start - own.start };
        Some(self.value.checked_shr(shift.try_into().ok()?)? as u64 & u64::MAX >> (64 - place.length()))
    }
}

impl Unit<'_> {
    fn number_in(&self, bytes: &[u8]) -> Option<u128> {
        let append = |value: u128, &byte: &u8| value << 8 | u128::from(byte);
        let value = if self.data.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) };
        (bytes.len() <= size_of::<u128>()).then_some(value)
    }

    /// The parts of a location that are plain constants.
    pub fn constants(&self, expression: &[u8]) -> Vec<Constant> {
        let big_endian = self.data.big_endian;
        let (mut found, mut bit) = (Vec::new(), 0);
        let (mut top, mut value) = (None, None);
        let mut input = self.slice(expression);
        while let Ok(operation) = Operation::parse(&mut input, self.data.encoding) {
            (top, value) = match operation {
                Operation::UnsignedConstant { value } => (Some(u128::from(value)), None),
                Operation::SignedConstant { value } => (Some(i128::from(value).cast_unsigned()), None),
                Operation::TypedLiteral { value, .. } => (self.number_in(&value), None),
                // LLVM's short way to write all ones.
                Operation::Not => (top.map(|top: u128| !top), None),
                Operation::StackValue => (None, top),
                Operation::ImplicitValue { data } => (None, self.number_in(&data)),
                Operation::Piece { size_in_bits, bit_offset } => {
                    let bits = Span::sized(bit, size_in_bits);
                    let value = value.filter(|_| bit_offset.unwrap_or(0) == 0);
                    found.extend(value.map(|value| Constant { bits: Some(bits), value, big_endian }));
                    bit = bits.end;
                    (None, None)
                }
                _ => (None, None),
            };
        }
        found.extend(value.filter(|_| bit == 0).map(|value| Constant { bits: None, value, big_endian }));
        found
    }
}

impl Entry<'_> {
    /// The bits of its `DW_AT_const_value`.
    pub fn constant(&self) -> Option<u128> {
        match self.get(dw::DW_AT_const_value)? {
            Value::Unsigned(value) => Some(value.into()),
            Value::Signed(value) => Some(i128::from(value).cast_unsigned()),
            Value::Block(bytes) => self.unit.number_in(bytes),
            _ => None,
        }
    }
}

impl Types<'_> {
    /// The number that these bits stand for, if the type is a float of a format that we know.
    pub fn float_in_words(self, of: Entry<'_>, bits: u128) -> Option<String> {
        match of.number(dw::DW_AT_byte_size).filter(|_| is_float(of))? {
            4 => Some(format!("{:?}", f32::from_bits(bits as u32))),
            8 => Some(format!("{:?}", f64::from_bits(bits as u64))),
            _ if self.is_extended_float(of) => wide_float(bits >> 64, bits as u64),
            // IEEE's quadruple format implies the leading bit. PowerPC has another format of this size.
            16 if self.program.image.architecture != object::Architecture::PowerPc64 => {
                wide_float(bits >> 112, (bits >> 49) as u64 | u64::from(bits << 1 != 0) << 63)
            }
            _ => None,
        }
    }
}

/// Rounded to a double, if one can hold it. `top` has the sign and 15 bits of exponent, and the first bit of
/// `digits` stands for one.
fn wide_float(top: u128, digits: u64) -> Option<String> {
    const BIAS: i32 = 16383;
    let size = digits as f64 / 2f64.powi(63) * 2f64.powi((top & 0x7fff) as i32 - BIAS);
    (size.is_normal() || digits == 0).then(|| format!("{:?}", if top & 0x8000 == 0 { size } else { -size }))
}
