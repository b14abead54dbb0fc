//! What one type is, apart from its name and size.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(pub(super) u32);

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
    /// A vector of some multiple of this many elements. It is laid out as if that multiple were 1.
    Scalable(u64, TypeId),
    Array(u64, TypeId),
    Struct {
        fields: Vec<TypeId>,
        packed: bool,
    },
    /// `void`, labels, functions, and names that have no body.
    Unsized,
}
