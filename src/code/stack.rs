//! Following the stack's addresses through the registers, to learn which slots each instruction touches.
//!
//! Offsets are from the canonical frame address (CFA), so a slot has one whichever register reaches it.

use std::collections::BTreeMap;

use super::abi::Processor;
use super::instruction::{Access, Step};
use super::{Abi, Instruction, InstructionId, Register, Registers, Routine};
use crate::flow::Facts;
use crate::model::Span;

/// Where a stack pointer that was rounded down is taken to be. Nothing reached from the CFA is near.
const REALIGNED: i32 = -(1 << 30);

/// What a register holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Held {
    /// No address of this frame.
    Other,
    Offset(i32),
    /// Perhaps an address of this frame, but which is not known.
    Vague,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Load,
    Store,
    /// The address is put where it cannot be followed, so the slot may be read or written at any later time.
    Take,
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub at: InstructionId,
    pub touch: Touch,
    /// None if it is not known.
    pub offset: Option<i32>,
    pub size: u16,
    /// Whether something is added to the offset, so that it may reach into any array.
    pub is_indexed: bool,
}

/// Consecutive instructions at whose starts the stack and frame pointers hold the same.
#[derive(Clone, Copy)]
pub struct Run {
    pub span: Span,
    pub stack_pointer: Held,
    pub frame_pointer: Held,
}

impl Run {
    fn continues_to(&self, instruction: &Instruction, before: &Pointers, abi: &Abi) -> bool {
        (self.span.end, self.stack_pointer, self.frame_pointer)
            == (instruction.address, before.get(abi.stack_pointer), before.get(abi.frame_pointer))
    }

    /// Whether the offset lies beyond the stack pointer and the red zone, where a signal may overwrite it.
    pub fn has_given_up(&self, offset: i64, red_zone: i32) -> bool {
        let is_realigned = offset < i64::from(REALIGNED / 2);
        matches!(self.stack_pointer, Held::Offset(top) if !is_realigned && offset < i64::from(top) - i64::from(red_zone))
    }
}

pub struct Stack {
    /// By instruction.
    pub(super) events: Vec<Event>,
    /// By address, over the followed code.
    runs: Vec<Run>,
    /// What the stack pointer holds once the frame is in place, if that is clear.
    pub body_stack_pointer: Option<i32>,
    /// What the frame pointer holds then, if the function sets one up.
    pub body_frame_pointer: Option<i32>,
    /// Whether variables are reached through a stack pointer whose value is not known.
    pub(super) is_lost: bool,
}

#[derive(Clone, Default)]
struct Pointers {
    is_reached: bool,
    exact: Registers,
    vague: Registers,
    offsets: [i32; 32],
}

impl Pointers {
    fn get(&self, register: Register) -> Held {
        match (self.exact.has(register), self.vague.has(register)) {
            (true, _) => Held::Offset(self.offsets[usize::from(register.0)]),
            (_, true) => Held::Vague,
            _ => Held::Other,
        }
    }

    fn set(&mut self, register: Register, held: Held) {
        (self.exact, self.vague) = (self.exact - register, self.vague - register);
        match held {
            Held::Offset(offset) => {
                (self.exact, self.offsets[usize::from(register.0)]) = (self.exact | register, offset)
            }
            Held::Vague => self.vague |= register,
            Held::Other => {}
        }
    }

    fn step(&mut self, routine: &Routine, instruction: &Instruction) {
        let stack_pointer = routine.abi.stack_pointer;
        let result = match instruction.step {
            Step::Add { to, from, amount } => Some(match self.get(from) {
                Held::Offset(offset) => (to, offset.checked_add(amount).map_or(Held::Vague, Held::Offset)),
                other => (to, other),
            }),
            Step::Align => Some((stack_pointer, Held::Offset(REALIGNED))),
            Step::None => None,
        };
        let is_derived = !(instruction.reads & (self.exact | self.vague)).is_empty() && result.is_none();
        let written = if instruction.is_call() { routine.abi.results } else { instruction.writes } & Registers::GENERAL;
        self.exact = self.exact - written;
        self.vague = if is_derived { self.vague | written } else { self.vague - written };
        if let Some((register, held)) = result {
            self.set(register, held);
        }
        if !self.exact.has(stack_pointer) {
            self.vague |= stack_pointer;
        }
    }
}

impl Facts for Pointers {
    fn join(&mut self, other: &Self) -> bool {
        if !other.is_reached || !self.is_reached {
            return other.is_reached.then(|| self.clone_from(other)).is_some();
        }
        let either = self.exact | self.vague | other.exact | other.vague;
        let differing = (either - self.vague).iter().filter(|&it| self.get(it) != other.get(it));
        let differing = differing.fold(Registers::NONE, |all, register| all | register);
        (self.exact, self.vague) = (self.exact - differing, self.vague | differing);
        !differing.is_empty()
    }
}

impl Stack {
    pub fn new(routine: &Routine) -> Self {
        let abi = &routine.abi;
        let mut entry = Pointers { is_reached: true, ..Pointers::default() };
        entry.set(abi.stack_pointer, Held::Offset(abi.entry_offset));
        let starts = routine.graph.forward([(routine.entry, entry)], |block, pointers| {
            if pointers.is_reached {
                routine.block(block).for_each(|(_, instruction)| pointers.step(routine, instruction));
            }
        });

        let mut stack = Self {
            events: Vec::new(),
            runs: Vec::new(),
            body_stack_pointer: None,
            body_frame_pointer: None,
            is_lost: false,
        };
        let mut prologue = Prologue::default();
        // In the order in which they can run, so that a prologue is met first wherever it lies.
        for &block in routine.graph.order.iter().filter(|&&block| routine.is_followed[block]) {
            let mut pointers = starts[block].clone();
            for (id, instruction) in routine.block(block) {
                let followed = pointers.exact | pointers.vague;
                let is_idle = (followed & (instruction.uses() | instruction.writes)).is_empty()
                    && instruction.step == Step::None
                    && !instruction.is_call();
                // Most instructions neither use nor change an address of the frame.
                if let Some(run) =
                    stack.runs.last_mut().filter(|run| is_idle && run.continues_to(instruction, &pointers, abi))
                {
                    run.span.end = instruction.span().end;
                    continue;
                }
                let before = pointers.clone();
                pointers.step(routine, instruction);
                let was_in_prologue = !prologue.has_ended;
                let sets_up_frame = prologue.watch(routine, instruction, &before, &pointers);
                // A frame of one word is made by `push rax`, which stores nothing that is meant.
                if !(was_in_prologue && prologue.has_ended && instruction.reads == Register(0).into()) {
                    stack.add_events(routine, id, &before, sets_up_frame);
                }
                match stack.runs.last_mut().filter(|run| run.continues_to(instruction, &before, abi)) {
                    Some(run) => run.span.end = instruction.span().end,
                    None => {
                        let (stack_pointer, frame_pointer) =
                            (before.get(abi.stack_pointer), before.get(abi.frame_pointer));
                        stack.runs.push(Run { span: instruction.span(), stack_pointer, frame_pointer });
                    }
                }
            }
        }
        stack.events.sort_by_key(|event| event.at);
        stack.runs.sort_unstable_by_key(|run| run.span);
        stack.body_frame_pointer = prologue.frame_pointer;
        // Once an x86 function has a frame pointer, only arguments and `alloca` go by a stack pointer that moves.
        let has_own_base = abi.processor == Processor::X86_64 && prologue.frame_pointer.is_some();
        stack.is_lost = !has_own_base && stack.runs.iter().any(|run| run.stack_pointer == Held::Vague);
        stack.body_stack_pointer = stack.confirmed(routine, prologue.stack_pointer.unwrap_or(abi.entry_offset));
        stack
    }

    /// Pushed arguments can be mistaken for the end of a prologue, so its level has to be the commonest one too.
    fn confirmed(&self, routine: &Routine, level: i32) -> Option<i32> {
        let mut bytes: BTreeMap<i32, u64> = BTreeMap::new();
        for run in &self.runs {
            let Held::Offset(offset) = run.stack_pointer else { return None };
            *bytes.entry(offset).or_default() += if offset == routine.abi.entry_offset { 0 } else { run.span.length() };
        }
        let at_level = bytes.get(&level)?;
        bytes.values().all(|bytes| bytes <= at_level).then_some(level)
    }

    fn add_events(&mut self, routine: &Routine, at: InstructionId, before: &Pointers, sets_up_frame: bool) {
        let instruction = &routine[at];
        let mut add = |touch, held: Held, offset: i32, size, is_indexed: bool| match held {
            Held::Offset(base) => {
                self.events.push(Event { at, touch, offset: base.checked_add(offset), size, is_indexed })
            }
            Held::Vague => self.events.push(Event { at, touch, offset: None, size, is_indexed: true }),
            Held::Other => {}
        };
        for &Access { base, offset, index, size, loads, stores } in instruction.accesses.iter().flatten() {
            let index_held = index.map_or(Held::Other, |index| before.get(index));
            let held = if before.get(base) == Held::Other { index_held } else { before.get(base) };
            // A pop restores a register or gives up a word of the frame, and reads no variable.
            let loads = loads && !matches!(instruction.step, Step::Add { to, .. } if to == routine.abi.stack_pointer);
            let touches = if size == 0 {
                [Some(Touch::Take), None]
            } else {
                [loads.then_some(Touch::Load), stores.then_some(Touch::Store)]
            };
            touches.into_iter().flatten().for_each(|touch| add(touch, held, offset, size, index.is_some()));
        }
        let mut values = instruction.reads & (before.exact | before.vague);
        match instruction.step {
            Step::Add { to, from, amount } => {
                // A push stores a value besides moving the pointer.
                values = if instruction.accesses[0].is_some() { values } else { values - from };
                if to != routine.abi.stack_pointer && !sets_up_frame {
                    add(Touch::Take, before.get(from), amount, 0, false);
                }
            }
            _ if instruction.writes.has(routine.abi.stack_pointer) => return,
            _ => {}
        }
        // Arithmetic on an address, as opposed to storing it, can lead anywhere in an array.
        let is_indexed = !instruction.writes.is_empty() && instruction.step == Step::None;
        values.iter().for_each(|register| add(Touch::Take, before.get(register), 0, 0, is_indexed));
    }

    /// The runs that overlap `span`, clipped to it.
    pub fn within(&self, span: Span) -> impl Iterator<Item = Run> {
        let from_span = self.runs[self.runs.partition_point(|run| run.span.end <= span.start)..].iter();
        from_span
            .take_while(move |run| run.span.start < span.end)
            .map(move |run| Run { span: run.span.clipped_to(span), ..*run })
    }

    /// What one slot's history costs, for the limit on work.
    pub fn steps_per_slot(&self, routine: &Routine) -> u64 {
        crate::dwarf::steps_over(self.events.len() + routine.graph.order.len())
    }

    /// Whether some access goes to an offset that is not known.
    pub fn has_indexed_accesses(&self) -> bool {
        self.events.iter().any(|event| event.is_indexed)
    }

    /// The slots that this instruction stores to at known offsets.
    pub fn stores_of(&self, at: InstructionId) -> impl Iterator<Item = std::ops::Range<i64>> {
        let events =
            self.events[self.events.partition_point(|event| event.at < at)..].iter().take_while(move |it| it.at == at);
        let stores = events.filter(|it| it.touch == Touch::Store && !it.is_indexed);
        stores.filter_map(|it| it.offset.map(i64::from).map(|offset| offset..offset + i64::from(it.size)))
    }
}

/// What the function has done so far to set up its frame.
#[derive(Default)]
struct Prologue {
    /// The slot that holds the caller's frame pointer.
    saved_frame_pointer: Option<std::ops::Range<i32>>,
    frame_pointer: Option<i32>,
    stack_pointer: Option<i32>,
    has_ended: bool,
}

impl Prologue {
    /// Returns whether the instruction points the frame pointer at the frame, which takes no variable's address.
    fn watch(&mut self, routine: &Routine, instruction: &Instruction, before: &Pointers, after: &Pointers) -> bool {
        let abi = &routine.abi;
        let store = instruction.accesses[0].filter(|access| access.stores);
        if let (Held::Offset(from), Held::Offset(to)) = (before.get(abi.stack_pointer), after.get(abi.stack_pointer))
            && to < from
            && !self.has_ended
        {
            const PROBED_PAGE: i32 = 4096;
            let saves =
                store.is_some() && !instruction.reads.is_empty() && (instruction.reads & abi.scratch).is_empty();
            self.stack_pointer = Some(to.min(self.stack_pointer.unwrap_or(to)));
            // AArch64 pushes no arguments, so its frame is in place where the stack is deepest.
            self.has_ended = !saves
                && instruction.step != Step::Align
                && from.wrapping_sub(to) != PROBED_PAGE
                && abi.processor == Processor::X86_64;
        }
        if let Some(store) = store.filter(|_| instruction.reads.has(abi.frame_pointer))
            && let (Held::Offset(base), Held::Other) = (before.get(store.base), before.get(abi.frame_pointer))
        {
            let start = base.saturating_add(store.offset);
            self.saved_frame_pointer.get_or_insert(start..start.saturating_add(store.size.into()));
        }
        let Held::Offset(offset) = after.get(abi.frame_pointer) else { return false };
        let sets_up = instruction.writes.has(abi.frame_pointer)
            && self.saved_frame_pointer.as_ref().is_some_and(|saved| saved.contains(&offset));
        self.frame_pointer = self.frame_pointer.or(sets_up.then_some(offset));
        sets_up
    }
}
