//! Which member of which struct an instruction reaches through a pointer.
//!
//! Unoptimised code loads a pointer from its variable into a register, and uses it at once with the member's offset. So
//! the variable's type tells the member. The parent module, which defines taint, keeps one taint for each member,
//! shared by all objects of that type.

use std::hash::{Hash, Hasher};

use gimli::constants as dw;
use rustc_hash::{FxHashMap, FxHasher};

use crate::code::{Instruction, Register};
use crate::dwarf::{Entry, Program};
use crate::verify::frame_layout::{FrameLayout, Storage};
use crate::verify::function::Function;

/// A member of a struct, as a hash of the struct's name and the member's name and offset. It is the same in every unit
/// that declares the struct.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Field(u64);

pub struct FieldAccess {
    pub field: Field,
    pub is_store: bool,
}

pub struct FieldTracker<'a, 'p> {
    program: &'p Program<'p>,
    layout: &'a FrameLayout,
    /// What each pointer variable points to, by the offset of its slot.
    in_slots: FxHashMap<i64, Entry<'p>>,
    /// The type that each register points to, if it has just been loaded from a pointer variable or member.
    in_registers: FxHashMap<Register, Entry<'p>>,
}

/// What a variable or member points to, if it is a pointer or a reference.
fn pointee<'p>(program: &'p Program<'p>, holder: Entry<'p>) -> Option<Entry<'p>> {
    let own_type = program.type_of(holder)?;
    let is_pointer = matches!(own_type.tag(), dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type);
    if is_pointer { program.type_of(own_type) } else { None }
}

impl<'a, 'p> FieldTracker<'a, 'p> {
    pub fn new(program: &'p Program<'p>, function: &Function<'p>, layout: &'a FrameLayout) -> Self {
        let mut in_slots = FxHashMap::default();
        for (local, &storage) in function.locals.iter().zip(&layout.storage) {
            if let Storage::Slot(start) = storage
                && let Some(pointee) = pointee(program, local.variable.entry)
            {
                in_slots.insert(start, pointee);
            }
        }
        Self { program, layout, in_slots, in_registers: FxHashMap::default() }
    }

    /// Call this for each instruction in turn. Returns the member that the instruction loads or stores.
    pub fn step(&mut self, instruction: &Instruction) -> Option<FieldAccess> {
        let mut found = None;
        // If the instruction loads a pointer, the type that this points to.
        let mut loaded = None;
        if let Some(access) = instruction.accesses().find(|access| access.index.is_none()) {
            if let Some(bytes) = self.layout.base.bytes_accessed(access) {
                loaded = self.in_slots.get(&bytes.start).copied();
            } else if let Some(&holder) = self.in_registers.get(&access.base)
                && let Some((field, member)) = self.member_at(holder, access.offset)
            {
                found = Some(FieldAccess { field, is_store: access.stores });
                loaded = pointee(self.program, member);
            }
        }
        if instruction.is_call() {
            self.in_registers.clear();
        }
        for register in instruction.writes.iter() {
            self.in_registers.remove(&register);
            if let Some(pointee) = loaded
                && instruction.reads.is_empty()
            {
                self.in_registers.insert(register, pointee);
            }
        }
        found
    }

    /// Whether the instruction reaches a union that is large enough to hold an address. Call this before `step`.
    pub fn reaches_wide_union(&self, instruction: &Instruction) -> bool {
        instruction.accesses().any(|access| {
            let Some(&pointee) = self.in_registers.get(&access.base) else { return false };
            let Ok(offset) = u64::try_from(access.offset) else { return false };
            let Some(union) = self.union_at(pointee, 8 * offset) else { return false };
            self.program.types_for(union).size_in_bits(union).is_some_and(|bits| bits >= 64)
        })
    }

    /// The outermost union that holds this bit of a value of the type `holder`.
    fn union_at(&self, mut holder: Entry<'p>, mut bit: u64) -> Option<Entry<'p>> {
        const MAX_DEPTH: usize = 8;
        for _ in 0..MAX_DEPTH {
            if holder.tag() == dw::DW_TAG_union_type {
                return Some(holder);
            }
            let members = self.program.types_for(holder).members(holder)?;
            let member = members.iter().find(|member| (member.bits.start..member.bits.end).contains(&bit))?;
            holder = self.program.type_of(member.entry)?;
            bit -= member.bits.start;
        }
        None
    }

    /// The number or pointer that starts at this offset. A union is left out, since an address in one of its members
    /// would taint all the others.
    fn member_at(&self, holder: Entry<'p>, offset: i32) -> Option<(Field, Entry<'p>)> {
        let first_bit = 8 * u64::try_from(offset).ok()?;
        let members = self.program.types_for(holder).members(holder)?;
        let member = members.iter().find(|member| member.bits.start == first_bit)?.entry;
        if !matches!(self.program.type_of(member)?.tag(), dw::DW_TAG_base_type | dw::DW_TAG_pointer_type) {
            return None;
        }
        let mut hasher = FxHasher::default();
        (self.program.name(holder), self.program.name(member), offset).hash(&mut hasher);
        Some((Field(hasher.finish()), member))
    }
}
