//! Reads the values of IR constants from their text.

use super::{Operand, Type, Types, Value, sign_extended};

impl Types<'_> {
    /// The value of an integer constant, sign-extended. Of a wider one, only the low 128 bits are kept.
    pub fn integer(&self, operand: &Operand) -> Option<i128> {
        let (&Type::Integer(bits), Value::Constant(text)) = (self.get(operand.ty), operand.value) else {
            return None;
        };
        let value = match text {
            "true" => 1,
            "false" | "zeroinitializer" => 0,
            _ if text.starts_with("u0x") || text.starts_with("s0x") => {
                let add = |sum: i128, digit: char| Some(sum << 4 | i128::from(digit.to_digit(16)?));
                let value = text[3..].chars().try_fold(0, add)?;
                // The highest bit that is set is the sign, however many zeros are written before it.
                if text.starts_with('s') { sign_extended(value, 128 - value.leading_zeros()) } else { value }
            }
            _ => {
                let digits = text.strip_prefix('-').unwrap_or(text);
                let magnitude = digits.chars().try_fold(0i128, |sum, digit| {
                    Some(sum.wrapping_mul(10).wrapping_add(digit.to_digit(10)?.into()))
                })?;
                if digits.len() < text.len() { magnitude.wrapping_neg() } else { magnitude }
            }
        };
        Some(sign_extended(value, bits))
    }

    /// The bits of a constant that a compiler writes into debug info: an integer, `null`, or a
    /// `float` or `double`. Integers are sign-extended.
    pub fn literal(&self, operand: &Operand) -> Option<i128> {
        match (self.get(operand.ty), operand.value) {
            (Type::Pointer { .. }, Value::Constant("null")) => Some(0),
            (&Type::Float(bits @ (32 | 64)), Value::Constant(text)) => {
                // Both types are written as a double, in decimal or as its bits.
                let double = match text.strip_prefix("0x") {
                    Some(hex) => f64::from_bits(u64::from_str_radix(hex, 16).ok()?),
                    None => text.parse().ok()?,
                };
                let single = (double as f32).to_bits();
                Some(if bits == 32 { single.into() } else { double.to_bits().into() })
            }
            _ => self.integer(operand),
        }
    }
}
