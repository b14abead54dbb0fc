//! Following values through a function's copies, widenings, spills, reloads and additions of a constant.
//!
//! Values are followed one width at a time. At a width of 32 bits, two places are equal if their low 32 bits are, so
//! a widening is just a copy.
//!
//! Only *private* stack slots are followed: those that the function itself reads back, and that no pointer can reach.
//! Neither a call nor a store through a pointer can then change one.

use std::ops::Range;

use smallvec::SmallVec;

use super::moves::Storage;
use super::stack::{AccessKind, StackRegion};
use super::{InstructionId, Machine, Register, RegisterValue, Registers, Routine, Stack, UndefinedRegisters};
use crate::flow::{Equalities, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Register(Register),
    /// The stack slot at this offset from the CFA.
    Slot(i32),
}

/// What can have a value: a place in the machine, or a label that the user of the analysis attaches to a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder<L> {
    Place(Place),
    Label(L),
}

/// `to = from + addend`, on the low `bits` bits.
struct Transfer {
    to: Place,
    from: Place,
    bits: u16,
    addend: i64,
}

/// What one instruction does to the places that are followed.
struct Effect {
    transfers: SmallVec<[Transfer; 1]>,
    overwritten: Registers,
    /// The smallest range of the stack that holds all its stores.
    stored: Range<i64>,
    /// The slots below this offset are not the function's while the instruction runs.
    stack_floor: i64,
}

pub struct ValueFlow {
    /// One for each instruction of the routine.
    effects: Vec<Effect>,
    /// Sorted.
    private_slots: Vec<i32>,
}

impl ValueFlow {
    /// `objects` are the arrays and structures that are known to lie on the stack.
    ///
    /// Returns None if control can arrive in ways that the code does not show.
    pub fn new(
        machine: &Machine,
        routine: &Routine,
        stack: &Stack,
        calls: &UndefinedRegisters,
        objects: &[Range<i64>],
    ) -> Option<Self> {
        if routine.has_unknown_edges || !routine.returning_twice.is_empty() {
            return None;
        }
        let mut flow = Self { effects: Vec::new(), private_slots: private_slots(stack, objects) };
        let effect = |id| flow.effect(machine, routine, stack, calls, id);
        flow.effects = (0..routine.instructions().len()).map(InstructionId::new).map(effect).collect();
        Some(flow)
    }

    fn effect(
        &self,
        machine: &Machine,
        routine: &Routine,
        stack: &Stack,
        calls: &UndefinedRegisters,
        id: InstructionId,
    ) -> Effect {
        let (abi, instruction) = (&routine.abi, &routine[id]);
        let Some(pointers) = stack.at(instruction.address) else {
            // The stack is not known in code that no known edge reaches, so its stores may go anywhere.
            return Effect {
                transfers: SmallVec::new(),
                overwritten: Registers::ALL,
                stored: 0..0,
                stack_floor: i64::MAX,
            };
        };
        let place = |storage| match storage {
            Storage::Register(register) => Some(Place::Register(register)),
            Storage::Memory { base, offset } => self.slot(pointers.cfa_offset_in(abi, base)?.checked_add(offset)?),
        };
        let transfers = machine.moves(instruction).into_iter().filter_map(|it| {
            Some(Transfer { to: place(it.to)?, from: place(it.from)?, bits: it.bits, addend: it.addend })
        });
        let (overwritten, red_zone) = if instruction.is_call() {
            (calls.call(id).map_or(Registers::ALL, |call| call.may_overwrite), 0)
        } else {
            (instruction.writes, abi.red_zone)
        };
        let stack_floor = match pointers.stack_pointer {
            RegisterValue::CfaOffset(top) => i64::from(top) - i64::from(red_zone),
            _ => i64::MIN,
        };
        let stored = stack.stores_of(id).reduce(|all, store| all.start.min(store.start)..all.end.max(store.end));
        Effect { transfers: transfers.collect(), overwritten, stored: stored.unwrap_or(0..0), stack_floor }
    }

    /// None unless the slot is private.
    pub fn slot(&self, offset: i32) -> Option<Place> {
        self.private_slots.binary_search(&offset).is_ok().then_some(Place::Slot(offset))
    }

    /// Carries what is known about the low `bytes` of each place from before an instruction to after it.
    pub fn step<L: Copy + Ord>(&self, id: InstructionId, bytes: u8, known: &mut Equalities<Holder<L>>) {
        let effect = &self.effects[id.index()];
        let wide_enough = effect.transfers.iter().filter(|transfer| transfer.bits >= 8 * u16::from(bytes));
        // All sources are read before anything is written, as an exchange of two registers requires.
        let results: SmallVec<[(Place, Value); 3]> = wide_enough
            .map(|transfer| (transfer.to, known.value_of(Holder::Place(transfer.from)).plus(transfer.addend)))
            .collect();
        known.forget(|holder| match holder {
            Holder::Place(Place::Register(register)) => effect.overwritten.has(register),
            Holder::Place(Place::Slot(offset)) => {
                let slot = i64::from(offset)..i64::from(offset) + i64::from(bytes);
                let is_stored_to = slot.start.max(effect.stored.start) < slot.end.min(effect.stored.end);
                is_stored_to || slot.start < effect.stack_floor
            }
            Holder::Label(_) => false,
        });
        for (place, value) in results {
            known.set(Holder::Place(place), value);
        }
    }
}

/// The sorted offsets of the slots that no pointer can reach.
///
/// When an address is taken, the size of the object there is not known, so every slot above it counts as reachable.
/// So does every slot in one of the known `objects`, since a pointer may also start at an object's end and walk down.
///
/// A slot that is never read back is left out too. It may be an outgoing argument, which the callee can overwrite.
fn private_slots(stack: &Stack, objects: &[Range<i64>]) -> Vec<i32> {
    if stack.has_untracked_accesses {
        return Vec::new();
    }
    let mut lowest_reachable = [i32::MAX; StackRegion::COUNT];
    let mut loaded = Vec::new();
    for access in &stack.accesses {
        let Some(offset) = access.offset else { continue };
        if access.kind == AccessKind::AddressTaken || access.is_indexed {
            let lowest = &mut lowest_reachable[StackRegion::of(offset) as usize];
            *lowest = offset.min(*lowest);
        } else if access.kind == AccessKind::Load {
            loaded.push(offset);
        }
    }
    loaded.sort_unstable();
    loaded.dedup();
    loaded.retain(|&offset| {
        offset < lowest_reachable[StackRegion::of(offset) as usize]
            && !objects.iter().any(|object| object.contains(&offset.into()))
    });
    loaded
}
