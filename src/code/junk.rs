//! Where a register holds nothing of the function's own.
//!
//! A register is junk at an instruction only if it is on *every* path there: either still the caller's, or
//! overwritten by a call and not set since. That a register is written proves nothing, since `i++` does that.

use super::callees::Overwrites;
use super::{Flow, InstructionId, Machine, Register, Registers, Routine};
use crate::flow::Facts;
use crate::model::Span;

#[derive(Clone, Copy, Default)]
struct State {
    /// Those that hold a value of the function's on some path.
    meaningful: Registers,
    /// Those that an instruction or a call has written on some path.
    written: Registers,
}

impl Facts for State {
    fn join(&mut self, other: &Self) -> bool {
        self.meaningful.0.join(&other.meaningful.0) | self.written.0.join(&other.written.0)
    }
}

pub struct Call {
    pub id: InstructionId,
    /// Where a backtrace looks up the frame that made it.
    pub last_byte: u64,
    /// Those that are not safe while the callee runs.
    pub overwrites: Registers,
    /// Whether the callee may have a convention of its own, so that a compiler that trusts a register across the call
    /// may be right.
    pub is_unusual: bool,
}

/// Consecutive instructions with the same junk.
pub struct Run {
    pub span: Span,
    pub registers: Registers,
    /// Those of them that no instruction or call has written.
    pub untouched: Registers,
}

pub struct Junk {
    /// Every call, by address.
    pub calls: Vec<Call>,
    /// For each register, the indices of the runs in which it is junk. Filled on first use.
    by_register: [std::cell::OnceCell<Vec<Run>>; 64],
    runs: Vec<Run>,
}

impl Junk {
    /// `arguments` adds to the ABI's those in which the debug info says that parameters arrive.
    pub fn new(machine: &Machine, routine: &Routine, arguments: Registers) -> Self {
        let abi = &routine.abi;
        let calls = calls(machine, routine);
        let step = |state: &mut State, id: InstructionId| {
            state.meaningful |= routine[id].writes;
            state.written |= routine[id].writes;
            if routine[id].is_call() {
                let call = &calls[calls.partition_point(|call| call.id < id)];
                let lost = if call.is_unusual { Registers::NONE } else { call.overwrites };
                state.written |= lost;
                state.meaningful = (state.meaningful - lost) | abi.results;
            }
        };
        let entry = State { meaningful: abi.arguments | arguments | abi.stack_pointer, written: Registers::NONE };
        let anything = State { meaningful: Registers::ALL, written: Registers::ALL };
        let entries = routine.strays.iter().map(|&block| (block, anything)).chain([(routine.entry, entry)]);
        let starts =
            routine.graph.forward(entries, |block, state| routine.block(block).for_each(|it| step(state, it.0)));

        let mut runs: Vec<Run> = Vec::new();
        for block in routine.followed().filter(|_| !routine.has_unknown_edges) {
            let mut state = starts[block];
            for (id, instruction) in routine.block(block) {
                let registers = Registers::ALL - state.meaningful;
                extend(&mut runs, Run { span: instruction.span(), registers, untouched: registers - state.written });
                step(&mut state, id);
            }
        }
        Self { calls, runs, by_register: std::array::from_fn(|_| Default::default()) }
    }

    /// The parts of `span` in which the register is junk, either as the caller left it or as a call did.
    pub fn within(&self, register: Register, span: Span, is_untouched: bool) -> impl Iterator<Item = Span> {
        let runs = self.by_register[usize::from(register.0)].get_or_init(|| {
            let mut own = Vec::new();
            for run in self.runs.iter().filter(|run| run.registers.has(register)) {
                let registers = Registers::from(register);
                extend(&mut own, Run { span: run.span, registers, untouched: run.untouched & registers });
            }
            own
        });
        let from_span = runs[runs.partition_point(|run| run.span.end <= span.start)..].iter();
        from_span
            .take_while(move |run| run.span.start < span.end)
            .filter(move |run| run.untouched.is_empty() != is_untouched)
            .map(move |run| run.span.clipped_to(span))
    }

    /// The calls whose last bytes lie in `span`.
    pub fn calls_in(&self, span: Span) -> &[Call] {
        let from_span = &self.calls[self.calls.partition_point(|call| call.last_byte < span.start)..];
        &from_span[..from_span.partition_point(|call| call.last_byte < span.end)]
    }

    pub fn call(&self, id: InstructionId) -> Option<&Call> {
        self.calls.binary_search_by_key(&id, |call| call.id).ok().map(|index| &self.calls[index])
    }

    /// The call that has overwritten the register, on the shortest path back from this instruction.
    pub fn spoiler(&self, routine: &Routine, register: Register, at: InstructionId) -> Option<InstructionId> {
        let mut seen = std::collections::BTreeSet::from([at]);
        let mut pending = std::collections::VecDeque::from([at]);
        while let Some(id) = pending.pop_front() {
            for before in routine.before(id).into_iter().filter(|&before| seen.insert(before)) {
                if self.call(before).is_some_and(|call| !call.is_unusual && call.overwrites.has(register)) {
                    return Some(before);
                }
                pending.push_back(before);
            }
        }
        None
    }
}

fn extend(runs: &mut Vec<Run>, run: Run) {
    match runs.last_mut() {
        Some(last)
            if (last.span.end, last.registers, last.untouched) == (run.span.start, run.registers, run.untouched) =>
        {
            last.span.end = run.span.end;
        }
        _ => runs.push(run),
    }
}

/// A register that the function reads again after a call survives that call, whatever the ABI says.
fn calls(machine: &Machine, routine: &Routine) -> Vec<Call> {
    let abi = &routine.abi;
    let is_doubtful = |block, id: InstructionId| id.index() + 1 == routine.bounds(block).end.index();
    let step = |live: &mut u64, block, id: InstructionId| {
        let instruction = &routine[id];
        let lost = match instruction.flow {
            // If it never returns, the code after it has nothing to say.
            Flow::Call(_) if is_doubtful(block, id) => abi.scratch,
            Flow::Call(_) => abi.results,
            _ => instruction.writes,
        };
        *live = ((Registers(*live) - lost) | (instruction.uses() & Registers::GENERAL)).0;
    };
    let ends = routine.graph.backward(|block, live| routine.block(block).rev().for_each(|it| step(live, block, it.0)));

    let mut calls = Vec::new();
    for (block, mut live) in ends.into_iter_enumerated() {
        for (id, instruction) in routine.block(block).rev() {
            if let Flow::Call(target) = instruction.flow {
                let overwrites @ Overwrites { registers, .. } = machine.overwrites(target, abi.scratch);
                let kept = if is_doubtful(block, id) {
                    Registers::NONE
                } else {
                    Registers(live) - abi.results - instruction.writes
                };
                let is_unusual = !(kept & registers).is_empty() || machine.has_own_convention(target, overwrites);
                calls.push(Call {
                    id,
                    last_byte: instruction.span().end - 1,
                    overwrites: (registers - kept) | instruction.writes,
                    is_unusual,
                });
            }
            step(&mut live, block, id);
        }
    }
    calls.sort_unstable_by_key(|call| call.id);
    calls
}
