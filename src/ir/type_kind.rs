//! The structure of one IR type. Its name and size are kept in [`Types`](super::Types).

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(pub(super) u32);

impl TypeId {
    pub const UNKNOWN: Self = Self(0);
    /// The type `i32`. Every module has this id, whether or not its text does.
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
