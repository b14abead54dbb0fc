//! `target datalayout`: the sizes, alignments and field offsets of types.

use std::collections::BTreeMap;

use super::{Type, TypeId};

#[derive(Clone, Debug)]
pub struct TypeLayout {
    /// The width of a value, or `u32::MAX` if it is wider than that.
    pub bits: u32,
    /// The distance between array elements, in bytes.
    pub stride: u64,
    pub alignment: u64,
    pub field_offsets: Vec<u64>,
}

#[derive(Clone, Copy)]
pub struct PointerLayout {
    pub bits: u32,
    alignment: u64,
}

/// Each of the first three maps gives the alignment in bytes for a width in bits. `pointers` is keyed by address space.
pub struct DataLayout {
    integers: BTreeMap<u32, u64>,
    floats: BTreeMap<u32, u64>,
    vectors: BTreeMap<u32, u64>,
    pointers: BTreeMap<u32, PointerLayout>,
}

impl Default for DataLayout {
    /// The language reference's defaults.
    fn default() -> Self {
        let pointer = PointerLayout { bits: 64, alignment: 8 };
        Self {
            integers: [(1, 1), (8, 1), (16, 2), (32, 4), (64, 4)].into(),
            floats: BTreeMap::new(),
            vectors: BTreeMap::new(),
            pointers: [(0, pointer)].into(),
        }
    }
}

impl DataLayout {
    pub fn parse(text: &str) -> Option<Self> {
        let mut layout = Self::default();
        for specification in text.split('-') {
            let Some((kind @ ("i" | "f" | "v" | "p"), rest)) = specification.split_at_checked(1) else {
                continue;
            };
            // A pointer's address space may follow flag letters, and defaults to 0.
            let mut fields = rest.trim_start_matches(char::is_alphabetic).split(':');
            let key = match fields.next()? {
                "" => 0,
                number => number.parse().ok()?,
            };
            let mut bits = || fields.next()?.parse::<u32>().ok().filter(|&bits| bits >= 8);
            let table = match kind {
                "i" => &mut layout.integers,
                "f" => &mut layout.floats,
                "v" => &mut layout.vectors,
                _ => {
                    let pointer = PointerLayout { bits: bits()?, alignment: u64::from(bits()? / 8) };
                    layout.pointers.insert(key, pointer);
                    continue;
                }
            };
            table.insert(key, u64::from(bits()? / 8));
        }
        // DWARF has no address wider than 64 bits.
        if layout.pointer(0).bits <= 64 { Some(layout) } else { None }
    }

    pub fn pointer(&self, address_space: u32) -> PointerLayout {
        *self.pointers.get(&address_space).unwrap_or(&self.pointers[&0])
    }

    pub fn layout_of<'s>(&self, ty: &Type, member: impl Fn(TypeId) -> Option<&'s TypeLayout>) -> Option<TypeLayout> {
        let listed_or_natural = |table: &BTreeMap<u32, u64>, bits: u32| {
            let natural = u64::from(bits.div_ceil(8)).next_power_of_two();
            table.get(&bits).copied().unwrap_or(natural)
        };
        let (bits, alignment) = match *ty {
            Type::Integer(bits) => {
                // An unlisted width takes the next wider one's alignment, or else the widest's.
                let wider = self.integers.range(bits..).next();
                (bits, *wider.or(self.integers.last_key_value())?.1)
            }
            Type::Float(bits) => (bits, listed_or_natural(&self.floats, bits)),
            Type::Pointer { address_space } => {
                let pointer = self.pointer(address_space);
                (pointer.bits, pointer.alignment)
            }
            Type::Vector(count, element) | Type::Scalable(count, element) => {
                let bits = u32::try_from(count).ok()?.checked_mul(member(element)?.bits)?;
                (bits, listed_or_natural(&self.vectors, bits))
            }
            Type::Array(count, element) => {
                let element = member(element)?;
                return aggregate(element.stride.checked_mul(count)?, element.alignment, vec![]);
            }
            Type::Struct { ref fields, packed } => {
                let (mut end, mut alignment, mut offsets) = (0u64, 1, Vec::new());
                for &field in fields {
                    let field = member(field)?;
                    let field_alignment = if packed { 1 } else { field.alignment };
                    let offset = end.checked_next_multiple_of(field_alignment)?;
                    offsets.push(offset);
                    end = offset.checked_add(field.stride)?;
                    alignment = alignment.max(field_alignment);
                }
                return aggregate(end, alignment, offsets);
            }
            Type::Unsized => return None,
        };
        let padded = aggregate(bits.div_ceil(8).into(), alignment, Vec::new())?;
        Some(TypeLayout { bits, ..padded })
    }
}

fn aggregate(bytes: u64, alignment: u64, field_offsets: Vec<u64>) -> Option<TypeLayout> {
    let stride = bytes.checked_next_multiple_of(alignment)?;
    let bits = u32::try_from(stride.saturating_mul(8)).unwrap_or(u32::MAX);
    Some(TypeLayout { bits, stride, alignment, field_offsets })
}
