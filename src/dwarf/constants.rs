//! Constants that the debug info gives in place of a location.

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
    /// The number in these bits of the variable, if this constant covers them. There must be at most 64.
    pub(super) fn at(&self, wanted: Span) -> Option<u64> {
        let own = match self.bits {
            Some(bits) => bits,
            // A big-endian value is counted from its end, and the size of the whole variable is not known here.
            None if self.big_endian => return None,
            None => Span { start: 0, end: 128 },
        };
        if own.clipped_to(wanted) != wanted {
            return None;
        }
        let shift = if self.big_endian { own.end - wanted.end } else { wanted.start - own.start };
        let shifted = self.value.checked_shr(shift.try_into().ok()?)? as u64;
        Some(shifted & (u64::MAX >> (64 - wanted.length())))
    }
}

impl Unit<'_> {
    fn number_in(&self, bytes: &[u8]) -> Option<u128> {
        let append = |value: u128, &byte: &u8| (value << 8) | u128::from(byte);
        let value = if self.data.big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) };
        (bytes.len() <= size_of::<u128>()).then_some(value)
    }

    /// The parts of a location that are plain constants.
    pub fn constants(&self, expression: &[u8]) -> Vec<Constant> {
        let big_endian = self.data.big_endian;
        let mut found = Vec::new();
        // Where the current piece starts in the variable.
        let mut bit = 0;
        // The constant on top of the stack, and the constant that the current piece has been given as its value.
        let (mut top, mut value) = (None, None);
        let mut input = self.slice(expression);
        while let Ok(operation) = Operation::parse(&mut input, self.data.encoding) {
            (top, value) = match operation {
                Operation::UnsignedConstant { value } => (Some(u128::from(value)), None),
                Operation::SignedConstant { value } => (Some(i128::from(value).cast_unsigned()), None),
                Operation::TypedLiteral { value, .. } => (self.number_in(&value), None),
                // LLVM writes a value of all ones as `DW_OP_lit0, DW_OP_not`.
                Operation::Not => (top.map(|top: u128| !top), None),
                Operation::StackValue => (None, top),
                Operation::ImplicitValue { data } => (None, self.number_in(&data)),
                Operation::Piece { size_in_bits, bit_offset } => {
                    let bits = Span::sized(bit, size_in_bits);
                    if let Some(value) = value
                        && bit_offset.unwrap_or(0) == 0
                    {
                        found.push(Constant { bits: Some(bits), value, big_endian });
                    }
                    bit = bits.end;
                    (None, None)
                }
                _ => (None, None),
            };
        }
        let has_pieces = bit > 0;
        if !has_pieces && let Some(value) = value {
            found.push(Constant { bits: None, value, big_endian });
        }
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
        if !is_float(of) {
            return None;
        }
        match of.number(dw::DW_AT_byte_size)? {
            4 => Some(format!("{:?}", f32::from_bits(bits as u32))),
            8 => Some(format!("{:?}", f64::from_bits(bits as u64))),
            _ if self.is_extended_float(of) => wide_float(bits >> 64, bits as u64),
            // IEEE's quadruple format implies the leading bit. PowerPC has another format of this size.
            16 if self.program.image.architecture != object::Architecture::PowerPc64 => {
                let is_zero = bits << 1 == 0;
                let leading_bit = if is_zero { 0 } else { 1 << 63 };
                wide_float(bits >> 112, (bits >> 49) as u64 | leading_bit)
            }
            _ => None,
        }
    }
}

/// Prints a float with a 15-bit exponent, rounded to a double. Returns None if a double cannot hold it. The highest
/// bit of `significand` stands for one.
fn wide_float(sign_and_exponent: u128, significand: u64) -> Option<String> {
    const BIAS: i32 = 16383;
    let exponent = (sign_and_exponent & 0x7fff) as i32 - BIAS;
    let magnitude = significand as f64 / 2f64.powi(63) * 2f64.powi(exponent);
    if !magnitude.is_normal() && significand != 0 {
        return None;
    }
    let is_negative = sign_and_exponent & 0x8000 != 0;
    Some(format!("{:?}", if is_negative { -magnitude } else { magnitude }))
}
