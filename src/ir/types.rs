//! Types, interned by their text, and their sizes.

use rustc_hash::FxHashMap;

use super::layout::{DataLayout, Shape};
use super::{Operand, Value, sign_extended};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(u32);

impl TypeId {
    pub const UNKNOWN: Self = Self(0);
    /// Every module has it, whether or not its text does.
    pub const I32: Self = Self(1);
}

#[derive(Clone, Debug)]
pub enum Type {
    Integer(u32),
    Float(u32),
    Pointer {
        address_space: u32,
    },
    Vector(u64, TypeId),
    /// A multiple of this many elements. Its shape is that of the least.
    Scalable(u64, TypeId),
    Array(u64, TypeId),
    Struct {
        fields: Vec<TypeId>,
        packed: bool,
    },
    /// `void`, labels, functions, and names that have no body.
    Unsized,
}

pub struct Types<'a> {
    entries: Vec<(&'a str, Type)>,
    by_text: FxHashMap<&'a str, TypeId>,
    shapes: Vec<Option<Shape>>,
    pub(super) layout: DataLayout,
}

impl Default for Types<'_> {
    fn default() -> Self {
        Self {
            entries: vec![("void", Type::Unsized), ("i32", Type::Integer(32))],
            by_text: [("i32", TypeId::I32)].into_iter().collect(),
            shapes: Vec::new(),
            layout: DataLayout::default(),
        }
    }
}

impl<'a> Types<'a> {
    pub(super) fn intern(&mut self, text: &'a str, ty: Type) -> TypeId {
        *self.by_text.entry(text).or_insert_with(|| {
            self.entries.push((text, ty));
            TypeId(self.entries.len() as u32 - 1)
        })
    }

    pub(super) fn is_known(&self, text: &str) -> bool {
        self.by_text.contains_key(text)
    }

    /// Gives a named type its body. Earlier uses of the name see it too.
    pub(super) fn define(&mut self, name: &'a str, body: TypeId) {
        let id = self.intern(name, Type::Unsized);
        self.entries[id.0 as usize].1 = self.get(body).clone();
    }

    /// Lays out every type, members first. One that contains itself is left without a size.
    pub(super) fn lay_out(&mut self) {
        self.shapes = vec![None; self.entries.len()];
        let mut seen = vec![false; self.entries.len()];
        let mut stack: Vec<_> = (0..self.entries.len()).map(|id| (id, false)).collect();
        while let Some((id, members_done)) = stack.pop() {
            let ty = &self.entries[id].1;
            if members_done {
                self.shapes[id] = self.layout.shape(ty, |member| self.shape(member));
            } else if !std::mem::replace(&mut seen[id], true) {
                stack.push((id, true));
                let members = match ty {
                    Type::Vector(_, element) | Type::Scalable(_, element) | Type::Array(_, element) => &[*element],
                    Type::Struct { fields, .. } => fields.as_slice(),
                    _ => &[],
                };
                stack.extend(members.iter().map(|member| (member.0 as usize, false)));
            }
        }
    }

    pub fn get(&self, id: TypeId) -> &Type {
        &self.entries[id.0 as usize].1
    }

    pub fn text(&self, id: TypeId) -> &'a str {
        self.entries[id.0 as usize].0
    }

    pub fn shape(&self, id: TypeId) -> Option<&Shape> {
        self.shapes[id.0 as usize].as_ref()
    }

    /// The width of a value, or 0 if its type has no size.
    pub fn bits(&self, id: TypeId) -> u32 {
        self.shape(id).map_or(0, |shape| shape.bits)
    }

    /// The width of an address, and so of DWARF's expression stack.
    pub fn address_bits(&self) -> u32 {
        self.layout.pointer(0).bits
    }

    pub fn is_pointer(&self, id: TypeId) -> bool {
        matches!(self.get(id), Type::Pointer { .. })
    }

    pub fn is_vector(&self, id: TypeId) -> bool {
        matches!(self.get(id), Type::Vector(..) | Type::Scalable(..))
    }

    pub fn is_integer_or_pointer(&self, id: TypeId) -> bool {
        matches!(self.get(id), Type::Integer(_) | Type::Pointer { .. })
    }

    /// The value of an integer constant, sign-extended. Beyond 128 bits, only the low ones.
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
