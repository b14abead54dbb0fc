//! Where a register holds no value of the function's own.
//!
//! A register is undefined at an instruction only if it is so on *every* path there. On each path it must either
//! still hold what the caller left in it, or have been clobbered by a call and not set since. An ordinary write never
//! makes a register undefined, since it may be an assignment to the variable that lives there, as in `i++`.

use std::collections::{BTreeSet, VecDeque};

use super::routine::BlockId;
use super::{Abi, Flow, Instruction, InstructionId, Machine, Register, Registers, Routine};
use crate::flow::Facts;
use crate::model::Span;

/// A search passes over this many ranges at once if none of them has a register that it wants.
const RANGES_PER_CHUNK: usize = 32;

#[derive(Clone, Copy, Default)]
struct State {
    /// The registers that hold a value of the function's on some path.
    defined: Registers,
    /// The registers that an instruction or a call has written on some path.
    written: Registers,
}

impl Facts for Registers {
    fn join(&mut self, other: &Self) -> bool {
        self.0.join(&other.0)
    }
}

impl Facts for State {
    fn join(&mut self, other: &Self) -> bool {
        // `|` and not `||`, since both fields have to be joined.
        self.defined.join(&other.defined) | self.written.join(&other.written)
    }
}

pub struct Call {
    pub id: InstructionId,
    /// The address at which a backtrace looks up the frame that made the call.
    pub last_byte: u64,
    /// The registers whose values may be lost while the callee runs.
    pub clobbers: Registers,
    /// Whether the callee may have a calling convention of its own. If so, a compiler that trusts a register across
    /// the call may be right.
    pub may_have_own_convention: bool,
    /// Every register that the call may have overwritten when it returns. That is all of them if the callee's
    /// convention is not known. `clobbers` errs on the other side, and holds only what the audit can show.
    pub may_overwrite: Registers,
    /// The registers in which the callee may leave a value for its caller.
    results: Registers,
}

/// Gives the convention of the callee of a call instruction, or None if it is not known.
pub type CalleeConvention<'a> = &'a dyn Fn(&Instruction) -> Option<Abi>;

impl Call {
    fn new(
        machine: &Machine,
        routine: &Routine,
        id: InstructionId,
        target: Option<u64>,
        convention: Option<Abi>,
        live_after: Registers,
    ) -> Self {
        let instruction = &routine[id];
        let unknown = Self {
            id,
            last_byte: instruction.span().end - 1,
            clobbers: instruction.writes,
            may_have_own_convention: true,
            may_overwrite: Registers::ALL,
            results: Registers::ALL,
        };
        let Some(abi) = convention else { return unknown };
        if target.is_some_and(|target| machine.breaks_convention(&abi, target) || routine.is_past_entry(target)) {
            return unknown;
        }
        let clobbers = machine.clobbers(target, abi.scratch);
        let preserved = live_after - abi.results - instruction.writes;
        let preserves_more_than_expected = !(preserved & clobbers.registers).is_empty();
        Self {
            clobbers: (clobbers.registers - preserved) | instruction.writes,
            may_have_own_convention: preserves_more_than_expected || machine.has_own_convention(target, clobbers),
            may_overwrite: machine.may_overwrite(&abi, target),
            // The code relies on a live register, so either the callee has kept it or it has set it.
            results: abi.results | (preserved & abi.scratch),
            ..unknown
        }
    }
}

/// Consecutive instructions at whose starts the same registers are undefined.
#[derive(Clone, Copy)]
pub struct UndefinedRange {
    pub span: Span,
    /// The registers that still hold what the caller left in them.
    pub never_written: Registers,
    /// The registers that a call has clobbered.
    pub clobbered: Registers,
}

impl UndefinedRange {
    fn registers(&self) -> Registers {
        self.never_written | self.clobbered
    }
}

pub struct UndefinedRegisters {
    /// Every call, by address.
    calls: Vec<Call>,
    /// By address.
    ranges: Vec<UndefinedRange>,
    /// For each chunk of the ranges, the registers that are undefined in any of them.
    chunks: Vec<Registers>,
}

impl UndefinedRegisters {
    /// `arguments` are the registers in which the debug info says that parameters arrive. They count as defined at
    /// the entry, as the ABI's argument registers do.
    pub fn new(machine: &Machine, routine: &Routine, arguments: Registers, convention: CalleeConvention<'_>) -> Self {
        let calls = find_calls(machine, routine, convention);
        let ranges = if routine.has_unknown_edges { Vec::new() } else { find_ranges(routine, &calls, arguments) };
        let union = |chunk: &[UndefinedRange]| chunk.iter().fold(Registers::NONE, |all, range| all | range.registers());
        let chunks = ranges.chunks(RANGES_PER_CHUNK).map(union).collect();
        Self { calls, ranges, chunks }
    }

    /// The parts of `span` in which any of these registers is undefined.
    pub fn within(&self, span: Span, registers: Registers) -> Vec<UndefinedRange> {
        let mut found = Vec::new();
        let mut index = self.ranges.partition_point(|range| range.span.end <= span.start);
        while let Some(range) = self.ranges.get(index)
            && range.span.start < span.end
        {
            let chunk = index / RANGES_PER_CHUNK;
            if (self.chunks[chunk] & registers).is_empty() {
                index = (chunk + 1) * RANGES_PER_CHUNK;
                continue;
            }
            if !(range.registers() & registers).is_empty() {
                found.push(UndefinedRange { span: range.span.clipped_to(span), ..*range });
            }
            index += 1;
        }
        found
    }

    /// The calls whose last bytes lie in `span`.
    pub fn calls_in(&self, span: Span) -> &[Call] {
        let from_span = &self.calls[self.calls.partition_point(|call| call.last_byte < span.start)..];
        // Most spans are short, and end before the next call.
        if from_span.first().is_none_or(|call| call.last_byte >= span.end) {
            return &[];
        }
        &from_span[..from_span.partition_point(|call| call.last_byte < span.end)]
    }

    pub fn call(&self, id: InstructionId) -> Option<&Call> {
        find_call(&self.calls, id)
    }

    /// The call that has clobbered the register, on the shortest path back from this instruction.
    pub fn clobbering_call(&self, routine: &Routine, register: Register, at: InstructionId) -> Option<InstructionId> {
        let mut seen = BTreeSet::from([at]);
        let mut pending = VecDeque::from([at]);
        while let Some(id) = pending.pop_front() {
            for before in routine.before(id) {
                if !seen.insert(before) {
                    continue;
                }
                if self.call(before).is_some_and(|call| !call.may_have_own_convention && call.clobbers.has(register)) {
                    return Some(before);
                }
                pending.push_back(before);
            }
        }
        None
    }
}

fn find_call(calls: &[Call], id: InstructionId) -> Option<&Call> {
    let index = calls.binary_search_by_key(&id, |call| call.id).ok()?;
    Some(&calls[index])
}

/// The registers whose values on entry the code computes with. They carry arguments, whatever the ABI says.
fn used_on_entry(routine: &Routine) -> Registers {
    let abi = &routine.abi;
    let step_back = |block: BlockId, live: &mut Registers| {
        for (_, instruction) in routine.block(block).rev() {
            let killed = if instruction.is_call() { abi.scratch } else { instruction.writes };
            *live = (*live - killed) | (instruction.uses() - instruction.saves(abi));
        }
    };
    let mut live = routine.graph.backward(step_back)[routine.entry];
    step_back(routine.entry, &mut live);
    live
}

fn find_ranges(routine: &Routine, calls: &[Call], arguments: Registers) -> Vec<UndefinedRange> {
    let abi = &routine.abi;
    let step = |state: &mut State, id: InstructionId| {
        let instruction = &routine[id];
        state.defined |= instruction.writes;
        state.written |= instruction.writes;
        if instruction.is_call()
            && let Some(call) = find_call(calls, id)
        {
            let lost = if call.may_have_own_convention { Registers::NONE } else { call.clobbers };
            state.written |= lost;
            state.defined = (state.defined - lost) | call.results;
        }
    };
    let arguments = abi.arguments | arguments | used_on_entry(routine);
    let at_entry = State { defined: arguments | abi.stack_pointer, written: Registers::NONE };
    let at_orphan = State { defined: Registers::ALL, written: Registers::ALL };
    let entries = routine.orphans.iter().map(|&block| (block, at_orphan)).chain([(routine.entry, at_entry)]);
    let at_block_starts = routine.graph.forward(entries, |block, state| {
        for (id, _) in routine.block(block) {
            step(state, id);
        }
    });

    let mut ranges: Vec<UndefinedRange> = Vec::with_capacity(routine.instructions.len() / 4);
    for block in routine.followed() {
        let mut state = at_block_starts[block];
        for (id, instruction) in routine.block(block) {
            let undefined = Registers::ALL - state.defined;
            let span = instruction.span();
            let never_written = undefined - state.written;
            let clobbered = undefined & state.written;
            match ranges.last_mut() {
                Some(last)
                    if last.span.end == span.start
                        && last.never_written == never_written
                        && last.clobbered == clobbered =>
                {
                    last.span.end = span.end;
                }
                _ => ranges.push(UndefinedRange { span, never_written, clobbered }),
            }
            step(&mut state, id);
        }
    }
    ranges
}

/// Finds what each call clobbers. A register that is live after a call must survive it, whatever the ABI says.
fn find_calls(machine: &Machine, routine: &Routine, convention: CalleeConvention<'_>) -> Vec<Call> {
    let mut calls = Vec::new();
    if !routine.instructions.iter().any(|instruction| instruction.is_call()) {
        return calls;
    }
    let abi = &routine.abi;
    // A call that ends its block may never return. The code after it then says nothing about what the call preserves.
    let may_not_return = |block: BlockId, id: InstructionId| id.index() + 1 == routine.bounds(block).end.index();
    let step_back = |live: &mut Registers, block: BlockId, id: InstructionId| {
        let instruction = &routine[id];
        let killed = match instruction.flow {
            Flow::Call(_) if may_not_return(block, id) => abi.scratch,
            Flow::Call(_) => abi.results,
            _ => instruction.writes,
        };
        *live = (*live - killed) | instruction.uses();
    };
    let live_at_block_ends = routine.graph.backward(|block, live| {
        for (id, _) in routine.block(block).rev() {
            step_back(live, block, id);
        }
    });

    for (block, mut live) in live_at_block_ends.into_iter_enumerated() {
        for (id, instruction) in routine.block(block).rev() {
            if let Flow::Call(target) = instruction.flow {
                let live_after = if may_not_return(block, id) { Registers::NONE } else { live };
                calls.push(Call::new(machine, routine, id, target, convention(instruction), live_after));
            }
            step_back(&mut live, block, id);
        }
    }
    calls.sort_unstable_by_key(|call| call.id);
    calls
}
