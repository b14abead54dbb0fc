//! Following the stack's addresses through the registers, to learn which slots each instruction touches.
//!
//! Offsets are from the canonical frame address (CFA), so a slot has the same offset whichever register reaches it.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;

use super::abi::InstructionSet;
use super::access_index::AccessIndex;
use super::instruction::AddressArithmetic;
use super::prologue::Prologue;
use super::{Abi, FrameRegister, Instruction, InstructionId, Register, Registers, Routine, Slot};
use crate::flow::Facts;
use crate::model::Span;

/// The offset that stands for a stack pointer that has been rounded down, whose real distance from the CFA is not
/// fixed. It is far from every real offset, so slots reached from it never overlap those reached from the CFA.
const REALIGNED: i32 = -(1 << 30);

/// A part of the stack. No object spans two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackRegion {
    /// The arguments, above the CFA.
    Callers,
    Own,
    /// What lies below a stack pointer that has been rounded down.
    Realigned,
}

impl StackRegion {
    pub const COUNT: usize = 3;

    pub fn of(offset: i32) -> Self {
        match offset {
            0.. => Self::Callers,
            _ if offset < REALIGNED / 2 => Self::Realigned,
            _ => Self::Own,
        }
    }
}

/// Whether a register holds an address in the function's frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterValue {
    NotInFrame,
    CfaOffset(i32),
    /// It may hold an address in the frame, but which one is not known.
    UnknownOffset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessKind {
    Load,
    Store,
    /// The address is put where it cannot be followed, so the slot may be read or written at any later time.
    AddressTaken,
}

#[derive(Clone, Copy, Debug)]
pub struct StackAccess {
    pub at: InstructionId,
    pub kind: AccessKind,
    /// None if it is not known.
    pub offset: Option<i32>,
    pub size: u16,
    /// Whether an unknown amount is added to the offset, so that the access may reach into any array.
    pub is_indexed: bool,
}

/// Consecutive instructions that all start with the same stack pointer and the same frame pointer.
#[derive(Clone, Copy)]
pub struct PointerRange {
    pub span: Span,
    pub stack_pointer: RegisterValue,
    pub frame_pointer: RegisterValue,
}

impl PointerRange {
    /// The offset that this register holds, if it is the stack or frame pointer and that is known.
    pub fn cfa_offset_in(&self, abi: &Abi, register: Register) -> Option<i32> {
        match (self.stack_pointer, self.frame_pointer) {
            (RegisterValue::CfaOffset(offset), _) if register == abi.stack_pointer => Some(offset),
            (_, RegisterValue::CfaOffset(offset)) if register == abi.frame_pointer => Some(offset),
            _ => None,
        }
    }

    /// Whether the offset lies below the stack pointer and the red zone, where a signal may overwrite it.
    pub fn is_beyond_stack(&self, offset: i64, red_zone: i32) -> bool {
        let RegisterValue::CfaOffset(top) = self.stack_pointer else { return false };
        let is_realigned = offset < i64::from(REALIGNED / 2);
        !is_realigned && offset < i64::from(top) - i64::from(red_zone)
    }
}

/// The value of each general register at one point.
#[derive(Clone, Default)]
pub struct RegisterFile {
    is_reached: bool,
    /// The registers whose values are in `offsets`.
    known: Registers,
    /// The registers that may point anywhere in the frame.
    unknown: Registers,
    offsets: [i32; 32],
    frame_pointer_copy: FramePointerCopy,
}

/// Where the function has put its own frame pointer aside, as inline assembly does in order to use the register.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum FramePointerCopy {
    #[default]
    None,
    /// Both are offsets from the CFA.
    InSlot {
        slot: i32,
        value: i32,
    },
    Elsewhere,
}

impl RegisterFile {
    pub fn get(&self, register: Register) -> RegisterValue {
        if self.known.has(register) {
            RegisterValue::CfaOffset(self.offsets[register.index()])
        } else if self.unknown.has(register) {
            RegisterValue::UnknownOffset
        } else {
            RegisterValue::NotInFrame
        }
    }

    fn set(&mut self, register: Register, value: RegisterValue) {
        self.known = self.known - register;
        self.unknown = self.unknown - register;
        match value {
            RegisterValue::CfaOffset(offset) => {
                self.known |= register;
                self.offsets[register.index()] = offset;
            }
            RegisterValue::UnknownOffset => self.unknown |= register,
            RegisterValue::NotInFrame => {}
        }
    }

    /// The registers that may point into the frame.
    fn in_frame(&self) -> Registers {
        self.known | self.unknown
    }

    /// Whether the instruction neither uses nor changes an address in the frame, which is true of most.
    fn is_unaffected_by(&self, instruction: &Instruction) -> bool {
        (self.in_frame() & (instruction.uses() | instruction.writes)).is_empty()
            && instruction.address_arithmetic == AddressArithmetic::None
            && !instruction.is_call()
            && self.frame_pointer_copy == FramePointerCopy::None
    }

    /// The offset from the CFA of the instruction's first memory access, if that is known.
    fn slot_accessed(&self, instruction: &Instruction) -> Option<i32> {
        let access = instruction.accesses[0].filter(|access| access.index.is_none())?;
        let RegisterValue::CfaOffset(slot) = self.get(access.base).plus(access.offset) else { return None };
        Some(slot)
    }

    /// Notes an instruction that puts the frame pointer aside. For one that may bring it back, returns its new value.
    fn follow_frame_pointer(&mut self, abi: &Abi, instruction: &Instruction) -> Option<RegisterValue> {
        /// On x86-64, rbp is a frame pointer only if it points just below the return address.
        const X86_64_FRAME_POINTER: i32 = -16;
        if instruction.adjusts(abi.frame_pointer) {
            return None;
        }
        if instruction.writes.has(abi.frame_pointer) {
            return match self.frame_pointer_copy {
                FramePointerCopy::InSlot { slot, value } if self.slot_accessed(instruction) == Some(slot) => {
                    Some(RegisterValue::CfaOffset(value))
                }
                FramePointerCopy::Elsewhere => Some(RegisterValue::UnknownOffset),
                _ => None,
            };
        }
        let is_followed =
            instruction.accesses[0].is_none() && instruction.address_arithmetic != AddressArithmetic::None;
        if instruction.reads.has(abi.frame_pointer)
            && !is_followed
            && let RegisterValue::CfaOffset(value) = self.get(abi.frame_pointer)
            && (abi.processor != InstructionSet::X86_64 || value == X86_64_FRAME_POINTER)
        {
            self.frame_pointer_copy = match self.slot_accessed(instruction) {
                Some(slot) => FramePointerCopy::InSlot { slot, value },
                None => FramePointerCopy::Elsewhere,
            };
        }
        None
    }

    fn step(&mut self, abi: &Abi, instruction: &Instruction) {
        let restored_frame_pointer = self.follow_frame_pointer(abi, instruction);
        let result = match instruction.address_arithmetic {
            AddressArithmetic::Add { to, from, amount } => Some((to, self.get(from).plus(amount))),
            AddressArithmetic::Align => Some((abi.stack_pointer, RegisterValue::CfaOffset(REALIGNED))),
            AddressArithmetic::None => None,
        };
        let written = if instruction.is_call() { abi.results } else { instruction.writes };
        let written = written & Registers::GENERAL;
        let computes_with_address = result.is_none() && !(instruction.reads & self.in_frame()).is_empty();
        self.known = self.known - written;
        self.unknown = if computes_with_address { self.unknown | written } else { self.unknown - written };
        if let Some((register, value)) = result {
            self.set(register, value);
        }
        if let Some(value) = restored_frame_pointer {
            self.set(abi.frame_pointer, value);
        }
        if !self.known.has(abi.stack_pointer) {
            self.unknown |= abi.stack_pointer;
        }
    }
}

impl RegisterValue {
    fn plus(self, amount: i32) -> Self {
        match self {
            Self::CfaOffset(offset) => offset.checked_add(amount).map_or(Self::UnknownOffset, Self::CfaOffset),
            other => other,
        }
    }
}

impl Facts for RegisterFile {
    fn join(&mut self, other: &Self) -> bool {
        if !other.is_reached {
            return false;
        }
        if !self.is_reached {
            self.clone_from(other);
            return true;
        }
        let candidates = (self.in_frame() | other.in_frame()) - self.unknown;
        let differing: Registers =
            candidates.iter().filter(|&register| self.get(register) != other.get(register)).collect();
        self.known = self.known - differing;
        self.unknown |= differing;
        let old_copy = self.frame_pointer_copy;
        self.frame_pointer_copy = match (old_copy, other.frame_pointer_copy) {
            (copy, FramePointerCopy::None) | (FramePointerCopy::None, copy) => copy,
            (ours, theirs) if ours == theirs => ours,
            _ => FramePointerCopy::Elsewhere,
        };
        !differing.is_empty() || self.frame_pointer_copy != old_copy
    }
}

#[derive(Default)]
pub struct Stack {
    /// Sorted by instruction.
    pub(super) accesses: Vec<StackAccess>,
    access_index: OnceCell<AccessIndex>,
    /// By address, over the followed blocks.
    ranges: Vec<PointerRange>,
    /// The stack pointer's offset once the frame is in place, if that is clear.
    body_stack_pointer: Option<i32>,
    /// The frame pointer's offset once the frame is in place, if the function sets one up.
    body_frame_pointer: Option<i32>,
    /// Whether variables are reached through a stack pointer whose value is not known, or by an outlined helper.
    pub(super) has_untracked_accesses: bool,
}

impl Stack {
    pub fn new(routine: &Routine) -> Self {
        let abi = &routine.abi;
        let mut at_entry = RegisterFile { is_reached: true, ..RegisterFile::default() };
        at_entry.set(abi.stack_pointer, RegisterValue::CfaOffset(abi.entry_offset));
        let at_block_starts = routine.graph.forward([(routine.entry, at_entry)], |block, registers| {
            if registers.is_reached {
                for (_, instruction) in routine.block(block) {
                    registers.step(abi, instruction);
                }
            }
        });

        let (mut stack, mut prologue) = (Self::default(), Prologue::default());
        // The blocks are taken in an order in which they can run, so that the prologue comes first wherever it lies.
        for &block in routine.graph.order.iter().filter(|&&block| routine.is_followed[block]) {
            let mut registers = at_block_starts[block].clone();
            for (id, instruction) in routine.block(block) {
                stack.add_range(abi, instruction.span(), &registers);
                if registers.is_unaffected_by(instruction) {
                    continue;
                }
                let before = registers.clone();
                registers.step(abi, instruction);
                let was_in_prologue = !prologue.has_ended;
                let sets_frame_pointer = prologue.follow(abi, instruction, &before, &registers);
                // Compilers allocate a frame of one word with `push rax`, and the value that this stores means nothing.
                let ends_prologue = was_in_prologue && prologue.has_ended;
                let only_allocates = ends_prologue && instruction.reads == abi.integer_result.into();
                if !only_allocates {
                    stack.add_loads_and_stores(routine, id, &before);
                    stack.add_taken_addresses(routine, id, &before, sets_frame_pointer);
                }
            }
        }
        stack.accesses.sort_by_key(|access| access.at);
        stack.ranges.sort_unstable_by_key(|range| range.span);
        stack.body_frame_pointer = prologue.frame_pointer;
        // An x86-64 function with a frame pointer reaches its variables through that. It uses the stack pointer only
        // for outgoing arguments and `alloca`, so it does no harm to lose track of the stack pointer.
        let uses_frame_pointer = abi.processor == InstructionSet::X86_64 && prologue.frame_pointer.is_some();
        let loses_stack_pointer = stack.ranges.iter().any(|range| range.stack_pointer == RegisterValue::UnknownOffset);
        stack.has_untracked_accesses = (loses_stack_pointer && !uses_frame_pointer) || routine.shares_frame;
        let after_prologue = prologue.stack_pointer.unwrap_or(abi.entry_offset);
        if stack.is_commonest_stack_pointer(abi, after_prologue) {
            stack.body_stack_pointer = Some(after_prologue);
        }
        stack
    }

    fn add_range(&mut self, abi: &Abi, span: Span, registers: &RegisterFile) {
        let (stack_pointer, frame_pointer) = (registers.get(abi.stack_pointer), registers.get(abi.frame_pointer));
        match self.ranges.last_mut() {
            Some(last)
                if last.span.end == span.start
                    && last.stack_pointer == stack_pointer
                    && last.frame_pointer == frame_pointer =>
            {
                last.span.end = span.end;
            }
            _ => self.ranges.push(PointerRange { span, stack_pointer, frame_pointer }),
        }
    }

    /// Whether the stack pointer is always known, and is at `candidate` for more code than at any other offset.
    /// Pushing an argument can look like the end of a prologue, and this check rules that out.
    fn is_commonest_stack_pointer(&self, abi: &Abi, candidate: i32) -> bool {
        let mut bytes_at_offset: BTreeMap<i32, u64> = BTreeMap::new();
        for range in &self.ranges {
            let RegisterValue::CfaOffset(offset) = range.stack_pointer else { return false };
            // Code that runs without any frame, such as an early return, does not compete.
            let bytes = if offset == abi.entry_offset { 0 } else { range.span.length() };
            *bytes_at_offset.entry(offset).or_default() += bytes;
        }
        let Some(at_candidate) = bytes_at_offset.get(&candidate) else { return false };
        bytes_at_offset.values().all(|bytes| bytes <= at_candidate)
    }

    /// Records an access whose offset is counted from `base`, unless `base` is not in the frame.
    fn add_access(&mut self, base: RegisterValue, access: StackAccess) {
        match base {
            RegisterValue::CfaOffset(base) => {
                let offset = access.offset.and_then(|offset| base.checked_add(offset));
                self.accesses.push(StackAccess { offset, ..access });
            }
            RegisterValue::UnknownOffset => {
                self.accesses.push(StackAccess { offset: None, is_indexed: true, ..access })
            }
            RegisterValue::NotInFrame => {}
        }
    }

    fn add_loads_and_stores(&mut self, routine: &Routine, at: InstructionId, before: &RegisterFile) {
        let instruction = &routine[at];
        for memory in instruction.accesses() {
            let base = match (before.get(memory.base), memory.index) {
                (RegisterValue::NotInFrame, Some(index)) => before.get(index),
                (base, _) => base,
            };
            let (offset, size, is_indexed) = (Some(memory.offset), memory.size, memory.index.is_some());
            let mut add = |kind| self.add_access(base, StackAccess { at, kind, offset, size, is_indexed });
            if size == 0 {
                // Without a fixed size, it is not known which bytes are touched.
                add(AccessKind::AddressTaken);
                continue;
            }
            // A pop restores a register or frees a word of the frame. It reads no variable.
            if memory.loads && !instruction.adjusts(routine.abi.stack_pointer) {
                add(AccessKind::Load);
            }
            if memory.stores {
                add(AccessKind::Store);
            }
        }
    }

    fn add_taken_addresses(
        &mut self,
        routine: &Routine,
        at: InstructionId,
        before: &RegisterFile,
        sets_frame_pointer: bool,
    ) {
        let (instruction, stack_pointer) = (&routine[at], routine.abi.stack_pointer);
        let taken = |offset, is_indexed| StackAccess {
            at,
            kind: AccessKind::AddressTaken,
            offset: Some(offset),
            size: 0,
            is_indexed,
        };
        let mut used_as_values = instruction.reads & before.in_frame();
        if let AddressArithmetic::Add { to, from, amount } = instruction.address_arithmetic {
            if to != stack_pointer && !sets_frame_pointer {
                self.add_access(before.get(from), taken(amount, false));
            }
            // The addition accounts for `from`, unless this is a push, which may also store that register's value.
            if instruction.accesses[0].is_none() {
                used_as_values = used_as_values - from;
            }
        } else if instruction.writes.has(stack_pointer) {
            return;
        }
        // Arithmetic on an address, as opposed to storing it, can lead anywhere in an array.
        let is_indexed = !instruction.writes.is_empty() && instruction.address_arithmetic == AddressArithmetic::None;
        for register in used_as_values.iter() {
            self.add_access(before.get(register), taken(0, is_indexed));
        }
    }

    /// The value that this register has in the function's body, if it is the stack or frame pointer and that is known.
    pub fn frame_register(&self, abi: &Abi, register: Register) -> Option<FrameRegister> {
        let cfa_offset = if register == abi.stack_pointer {
            self.body_stack_pointer?
        } else if register == abi.frame_pointer {
            self.body_frame_pointer?
        } else {
            return None;
        };
        Some(FrameRegister { register, cfa_offset: cfa_offset.into() })
    }

    /// None in code that is not followed.
    pub fn at(&self, address: u64) -> Option<PointerRange> {
        self.within(Span::sized(address, 1)).next()
    }

    /// The ranges that overlap `span`, clipped to it.
    pub fn within(&self, span: Span) -> impl Iterator<Item = PointerRange> {
        let first = self.ranges.partition_point(|range| range.span.end <= span.start);
        let overlapping = self.ranges[first..].iter().take_while(move |range| range.span.start < span.end);
        overlapping.map(move |range| PointerRange { span: range.span.clipped_to(span), ..*range })
    }

    fn access_index(&self) -> &AccessIndex {
        self.access_index.get_or_init(|| AccessIndex::new(&self.accesses))
    }

    /// The accesses that may concern the slot, sorted by instruction. A few that do not may be among them.
    pub(super) fn accesses_near(&self, slot: &Slot) -> impl Iterator<Item = &StackAccess> {
        self.access_index().positions_near(slot).into_iter().map(|position| &self.accesses[position])
    }

    /// Whether some access goes to an offset that is not known.
    pub fn has_indexed_accesses(&self) -> bool {
        self.access_index().has_indexed_accesses()
    }

    /// The bytes that this instruction stores to at known offsets.
    pub fn stores_of(&self, at: InstructionId) -> impl Iterator<Item = Range<i64>> {
        let first = self.accesses.partition_point(|access| access.at < at);
        let own = self.accesses[first..].iter().take_while(move |access| access.at == at);
        own.filter(|access| access.kind == AccessKind::Store && !access.is_indexed).filter_map(|store| {
            let start = i64::from(store.offset?);
            Some(start..start + i64::from(store.size))
        })
    }
}
