//! Recognising the instructions with which a function sets up its frame.

use std::ops::Range;

use super::abi::InstructionSet;
use super::instruction::AddressArithmetic;
use super::stack::RegisterFile;
use super::{Abi, Instruction, RegisterValue};

/// A large frame is allocated in steps of this size, so that each page of the stack is touched in turn.
const PROBED_PAGE: i32 = 4096;

/// What the function has done so far to set up its frame. All offsets are from the CFA.
#[derive(Default)]
pub struct Prologue {
    /// The slot that holds the caller's frame pointer.
    saved_frame_pointer: Option<Range<i32>>,
    pub frame_pointer: Option<i32>,
    pub stack_pointer: Option<i32>,
    pub has_ended: bool,
}

impl Prologue {
    /// Takes in the next instruction, with the registers before and after it. Returns whether it points the frame
    /// pointer at the frame, which must not be mistaken for taking a variable's address.
    pub fn follow(
        &mut self,
        abi: &Abi,
        instruction: &Instruction,
        before: &RegisterFile,
        after: &RegisterFile,
    ) -> bool {
        let store = instruction.accesses[0].filter(|access| access.stores);
        if !self.has_ended
            && let RegisterValue::CfaOffset(old_top) = before.get(abi.stack_pointer)
            && let RegisterValue::CfaOffset(new_top) = after.get(abi.stack_pointer)
            && new_top < old_top
        {
            self.stack_pointer = Some(self.stack_pointer.map_or(new_top, |deepest| deepest.min(new_top)));
            let saves_register =
                store.is_some() && !instruction.reads.is_empty() && (instruction.reads & abi.scratch).is_empty();
            let realigns = instruction.address_arithmetic == AddressArithmetic::Align;
            let probes = old_top.wrapping_sub(new_top) == PROBED_PAGE;
            // On x86-64, any other growth allocates the locals and is the prologue's last. AArch64 pushes no
            // arguments, so there the frame is simply in place where the stack is deepest.
            self.has_ended = abi.processor == InstructionSet::X86_64 && !saves_register && !realigns && !probes;
        }
        if let Some(store) = store
            && instruction.reads.has(abi.frame_pointer)
            && before.get(abi.frame_pointer) == RegisterValue::NotInFrame
            && let RegisterValue::CfaOffset(base) = before.get(store.base)
        {
            let start = base.saturating_add(store.offset);
            self.saved_frame_pointer.get_or_insert(start..start.saturating_add(store.size.into()));
        }
        // A frame pointer points at the slot in which the caller's frame pointer is saved.
        let RegisterValue::CfaOffset(offset) = after.get(abi.frame_pointer) else { return false };
        let sets_frame_pointer = instruction.writes.has(abi.frame_pointer)
            && self.saved_frame_pointer.as_ref().is_some_and(|saved| saved.contains(&offset));
        if sets_frame_pointer {
            self.frame_pointer.get_or_insert(offset);
        }
        sets_frame_pointer
    }
}
