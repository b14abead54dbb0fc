//! Types, interned by their text, and their sizes.

use rustc_hash::FxHashMap;

use super::layout::{DataLayout, TypeLayout};
use super::{Type, TypeId};

pub struct Types<'a> {
    entries: Vec<(&'a str, Type)>,
    by_text: FxHashMap<&'a str, TypeId>,
    type_layouts: Vec<Option<TypeLayout>>,
    pub(super) data_layout: DataLayout,
}

impl Default for Types<'_> {
    fn default() -> Self {
        Self {
            entries: vec![("void", Type::Unsized), ("i32", Type::Integer(32))],
            by_text: [("i32", TypeId::I32)].into_iter().collect(),
            type_layouts: Vec::new(),
            data_layout: DataLayout::default(),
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

    /// The type that is written like this, if the module uses it.
    pub fn find(&self, text: &str) -> Option<TypeId> {
        self.by_text.get(text).copied()
    }

    /// Gives a named type its body. Earlier uses of the name see it too.
    pub(super) fn define(&mut self, name: &'a str, body: TypeId) {
        let id = self.intern(name, Type::Unsized);
        self.entries[id.0 as usize].1 = self.get(body).clone();
    }

    /// Lays out every type, members first. One that contains itself is left without a size.
    pub(super) fn lay_out(&mut self) {
        self.type_layouts = vec![None; self.entries.len()];
        let mut seen = vec![false; self.entries.len()];
        let mut stack: Vec<_> = (0..self.entries.len()).map(|id| (id, false)).collect();
        while let Some((id, members_done)) = stack.pop() {
            let ty = &self.entries[id].1;
            if members_done {
                self.type_layouts[id] = self.data_layout.layout_of(ty, |member| self.layout_of(member));
            } else if !seen[id] {
                seen[id] = true;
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

    pub fn layout_of(&self, id: TypeId) -> Option<&TypeLayout> {
        self.type_layouts[id.0 as usize].as_ref()
    }

    /// The width of a value, or 0 if its type has no size.
    pub fn bits(&self, id: TypeId) -> u32 {
        self.layout_of(id).map_or(0, |layout| layout.bits)
    }

    /// The width of an address, and so of DWARF's expression stack.
    pub fn address_bits(&self) -> u32 {
        self.data_layout.pointer(0).bits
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
}
