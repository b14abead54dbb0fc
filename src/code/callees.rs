//! Which registers a call clobbers, and whether it returns.
//!
//! GCC keeps values in caller-saved registers across a call when it knows that the callee does not touch them
//! (`-fipa-ra`). So a callee in the same image is decoded, along with the functions that it calls. For any other
//! callee, the ABI says what is clobbered.
//!
//! If the code goes on using a register after an indirect call, or after a call to a run-time helper, the call is
//! trusted to spare it. A call through a retpoline is an indirect call. An outlined helper may set anything, and so may
//! a function that returns with a callee-saved register changed.

use std::sync::OnceLock;

use smallvec::SmallVec;

use super::instruction::AddressArithmetic;
use super::{Abi, Flow, Instruction, Machine, Registers, tables};
use crate::model::Span;

/// If a callee leads to more functions than this, the search stops and the ABI is assumed.
const MAX_FUNCTIONS: usize = 64;

/// The registers that a call may overwrite.
#[derive(Clone, Copy, Debug)]
pub struct Clobbers {
    pub registers: Registers,
    /// Whether this is only what the ABI allows, because some of the callee's code was not seen.
    pub is_assumed: bool,
}

/// What has been learned about calling one function. Each part is worked out when it is first needed.
#[derive(Default)]
pub(super) struct Callee {
    summary: OnceLock<Summary>,
    /// The registers written by the function and all that it calls, or None if some of that code was not seen.
    transitive_writes: OnceLock<Option<Registers>>,
}

/// What a function's own instructions do, without those of its callees.
#[derive(Default)]
struct Summary {
    writes: Registers,
    /// The registers that it stores in its frame.
    saves: Registers,
    /// The registers that it saves, and loads again before it returns.
    restores: Registers,
    /// Whether it reads, writes or takes the address of anything on the stack.
    uses_stack: bool,
    /// The sum of the constants that it adds to the stack pointer. It means something only for code without branches.
    stack_adjustment: i64,
    /// The functions that it calls or jumps to, as indices into the machine's extents.
    callees: Vec<usize>,
    /// Whether control may also go to code that cannot be decoded.
    reaches_unknown_code: bool,
    /// Whether it has a return, or a jump that may be a tail call.
    may_return: bool,
}

/// What a callee may do to the frame of its caller.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FrameEffect {
    None,
    /// It may reach the caller's slots without being given their addresses.
    UsesSlots,
    /// It may set up or take down the caller's frame.
    MovesFrame,
}

/// Finds the registers that a function saves and restores, from its instructions in address order.
#[derive(Default)]
struct SavedRegisters {
    saved: Registers,
    /// Those that were saved before any write, and so with the caller's value.
    saved_unchanged: Registers,
    written: Registers,
    pushed: Registers,
    popped: Registers,
    /// Those that have been loaded from the frame, with no call or other write since.
    just_loaded: Registers,
    /// Those that were in `just_loaded` at a return or a jump.
    loaded_at_exit: Registers,
}

impl SavedRegisters {
    fn follow(&mut self, abi: &Abi, instruction: &Instruction) {
        let saves = instruction.saves(abi);
        self.saved |= saves;
        self.saved_unchanged |= saves - self.written;
        self.written |= instruction.writes;
        let loads_from_frame = instruction.accesses().any(|access| access.loads && abi.is_frame_base(access.base));
        if instruction.adjusts(abi.stack_pointer) {
            self.pushed |= saves;
            if loads_from_frame {
                self.popped |= instruction.writes;
            }
        }
        match instruction.flow {
            Flow::Return | Flow::Jump(_) => self.loaded_at_exit |= std::mem::take(&mut self.just_loaded),
            Flow::Call(_) => self.just_loaded = Registers::NONE,
            _ if loads_from_frame => self.just_loaded |= instruction.writes,
            _ => self.just_loaded = self.just_loaded - instruction.writes - instruction.uses(),
        }
    }

    fn restored(&self) -> Registers {
        (self.pushed & self.popped) | (self.saved_unchanged & self.loaded_at_exit)
    }
}

impl Machine {
    /// Every register that a call to `target` may have overwritten when it returns, as far as the code tells.
    ///
    /// Only debug info tells the convention of a callee in another image, or behind a pointer, so such a callee is
    /// taken to follow `abi`. [`Call::may_overwrite`](super::Call::may_overwrite) takes the debug info into account.
    pub fn may_overwrite(&self, abi: &Abi, target: Option<u64>) -> Registers {
        let Some(target) = target else { return abi.unprotected() };
        if self.breaks_convention(abi, target) || self.known_behaviour(target).has_own_convention {
            return Registers::ALL;
        }
        abi.unprotected()
    }

    /// Whether this callee is known not to follow `abi`. Either it is a few instructions that the outliner has taken
    /// out of its callers, or it returns with a callee-saved register changed.
    pub(super) fn breaks_convention(&self, abi: &Abi, target: u64) -> bool {
        if self.known_behaviour(target).is_outlined {
            return true;
        }
        let Some(summary) = self.summary_at(target) else { return false };
        let changed = summary.writes - summary.saves - abi.unprotected() - abi.stack_pointer;
        summary.may_return && !changed.is_empty()
    }

    /// An outlined helper has no frame of its own, and works on its caller's.
    pub(super) fn frame_effect(&self, target: u64) -> FrameEffect {
        if !self.known_behaviour(target).is_outlined {
            return FrameEffect::None;
        }
        let Some(summary) = self.summary_at(target) else { return FrameEffect::MovesFrame };
        if summary.stack_adjustment != 0 || (summary.writes - summary.restores).has(self.abi.frame_pointer) {
            FrameEffect::MovesFrame
        } else if summary.uses_stack {
            FrameEffect::UsesSlots
        } else {
            FrameEffect::None
        }
    }

    /// Gives a call or jump to a thunk the flow of the instruction that the thunk stands for.
    pub(super) fn see_through_thunk(&self, instruction: &mut Instruction) {
        let (Flow::Call(Some(target)) | Flow::Jump(Some(target))) = instruction.flow else { return };
        if self.symbol_start(target).is_some() && self.known_behaviour(target).is_indirect_thunk {
            instruction.flow = if instruction.is_call() { Flow::Call(None) } else { Flow::Jump(None) };
        }
    }

    /// Which of the `scratch` registers a call to `target` may overwrite.
    pub fn clobbers(&self, target: Option<u64>, scratch: Registers) -> Clobbers {
        let Some(extent) = target.and_then(|target| self.symbol_start(target)?.extent) else {
            return Clobbers { registers: scratch, is_assumed: true };
        };
        let writes = *self.callees[extent].transitive_writes.get_or_init(|| self.transitive_writes(extent));
        let registers = (writes.unwrap_or(scratch) & scratch) - self.summary(extent).restores;
        Clobbers { registers, is_assumed: writes.is_none() }
    }

    fn transitive_writes(&self, first: usize) -> Option<Registers> {
        let mut found = SmallVec::<[usize; MAX_FUNCTIONS]>::from_slice(&[first]);
        // `found` is the queue of a breadth-first search, and `visited` is the position of its head.
        let (mut written, mut visited) = (Registers::NONE, 0);
        while let Some(&extent) = found.get(visited) {
            let summary = self.summary(extent);
            visited += 1;
            written |= summary.writes;
            if summary.reaches_unknown_code || found.len() + summary.callees.len() > MAX_FUNCTIONS {
                return None;
            }
            for &callee in &summary.callees {
                if !found.contains(&callee) {
                    found.push(callee);
                }
            }
        }
        Some(written)
    }

    /// Whether a call to this address never returns, going by the callee's name or by its code.
    pub(super) fn never_returns(&self, target: u64) -> bool {
        if self.known_behaviour(target).never_returns {
            return true;
        }
        let Some(extent) = self.extent_at(target) else { return false };
        self.extents[extent].start == target && !self.summary(extent).may_return
    }

    /// Whether this callee may return a second time, as `setjmp` does.
    pub fn returns_twice(&self, target: u64) -> bool {
        self.known_behaviour(target).returns_twice
    }

    /// Whether this callee may follow a calling convention of its own. Profiling hooks, stack probes and the helpers
    /// that inline assembly calls all do.
    pub(super) fn has_own_convention(&self, target: Option<u64>, clobbers: Clobbers) -> bool {
        let Some(target) = target else { return true };
        let known = self.known_behaviour(target);
        known.has_own_convention || (known.has_reserved_name && clobbers.is_assumed)
    }

    /// Whether the instruction at this address takes one word off the stack.
    fn drops_return_address(&self, address: u64) -> bool {
        const LONGEST_INSTRUCTION: u64 = 15;
        let mut first = None;
        self.decode(Span::sized(address, LONGEST_INSTRUCTION), true, |instruction| {
            first.get_or_insert(instruction.address_arithmetic);
        });
        let stack_pointer = self.abi.stack_pointer;
        matches!(first, Some(AddressArithmetic::Add { to, from, amount: 8 }) if to == stack_pointer && from == to)
    }

    fn summary_at(&self, target: u64) -> Option<&Summary> {
        Some(self.summary(self.symbol_start(target)?.extent?))
    }

    fn summary(&self, extent: usize) -> &Summary {
        self.callees[extent].summary.get_or_init(|| self.summarise(extent))
    }

    fn summarise(&self, extent: usize) -> Summary {
        let span = self.extents[extent];
        let mut summary = Summary::default();
        let mut saved_registers = SavedRegisters::default();
        let (mut has_indirect_jump, mut runs_off_the_end) = (false, true);
        self.decode(span, true, |instruction| {
            summary.writes |= instruction.writes;
            saved_registers.follow(&self.abi, &instruction);
            let uses = instruction.uses();
            summary.uses_stack |= uses.has(self.abi.stack_pointer) || uses.has(self.abi.frame_pointer);
            if let AddressArithmetic::Add { to, from, amount } = instruction.address_arithmetic {
                summary.uses_stack |= self.abi.is_frame_base(from);
                if to == self.abi.stack_pointer {
                    summary.stack_adjustment += i64::from(amount);
                }
            }
            match instruction.flow {
                Flow::Jump(Some(target)) if self.known_behaviour(target).is_return_thunk => summary.may_return = true,
                Flow::Call(Some(target)) | Flow::Jump(Some(target)) | Flow::Branch(target)
                    if !(span.start..span.end).contains(&target) =>
                {
                    match self.extent_at(target) {
                        Some(callee) => summary.callees.push(callee),
                        None => summary.reaches_unknown_code = true,
                    }
                    summary.may_return |= !instruction.is_call();
                }
                Flow::Jump(None) => has_indirect_jump = true,
                Flow::Call(None) => summary.reaches_unknown_code = true,
                // A retpoline calls into itself, replaces the return address, and so returns to any address.
                // An inlined return thunk calls into itself too, but only drops that address.
                Flow::Call(Some(target)) if target != span.start => {
                    summary.reaches_unknown_code |= !self.drops_return_address(target)
                }
                Flow::Return => summary.may_return = true,
                Flow::Unknown => {
                    summary.reaches_unknown_code = true;
                    summary.may_return = true;
                }
                _ => {}
            }
            if instruction.flow != Flow::Nop {
                runs_off_the_end = !matches!(instruction.flow, Flow::Call(_) | Flow::Jump(_) | Flow::Trap);
            }
        });
        if has_indirect_jump && !summary.reaches_unknown_code {
            // Without a jump table, the jump is probably a tail call through a pointer.
            summary.reaches_unknown_code = tables::targets(self, &self.instructions(&[span])).is_empty();
        }
        summary.may_return |= has_indirect_jump || runs_off_the_end;
        summary.saves = saved_registers.saved;
        summary.restores = saved_registers.restored();
        summary.callees.sort_unstable();
        summary.callees.dedup();
        summary
    }
}

/// What a function's name says about calls to it.
#[derive(Clone, Copy, Default)]
pub(super) struct KnownBehaviour {
    never_returns: bool,
    returns_twice: bool,
    has_own_convention: bool,
    is_outlined: bool,
    /// Whether it only jumps to the address in a register, in a way that is safe from speculation.
    is_indirect_thunk: bool,
    /// Whether it only returns, in such a way.
    is_return_thunk: bool,
    /// Whether the name starts with two underscores, as the names of a compiler's own helpers do.
    has_reserved_name: bool,
}

const NEVER_RETURNING: [&str; 16] = [
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
    "pthread_exit",
    "longjmp",
    "_longjmp",
    "siglongjmp",
    "__longjmp_chk",
    "__assert_fail",
    "__stack_chk_fail",
    "__cxa_throw",
    "__cxa_rethrow",
    "_Unwind_Resume",
    "_ZSt9terminatev",
];
const INDIRECT_THUNK_PREFIXES: [&str; 6] = [
    "__x86_indirect_thunk",
    "__llvm_retpoline_",
    "__llvm_external_retpoline_",
    "__llvm_lvi_thunk_",
    "__llvm_slsblr_thunk_",
    "__call_indirect_x",
];
const RETURNING_TWICE: [&str; 5] = ["setjmp", "sigsetjmp", "vfork", "getcontext", "savectx"];

impl KnownBehaviour {
    pub fn of(name: &str) -> Self {
        let throws_in_cpp = name.starts_with("_ZSt") && name.contains("__throw_");
        let panics_in_rust = name.contains("4core9panicking");
        let is_go_helper = name.starts_with("runtime.gcWriteBarrier") || name.starts_with("runtime.duff");
        let is_profiling_hook = name.ends_with("mcount") || name == "__fentry__";
        let has_reserved_name = name.starts_with("__");
        let is_thunk = has_reserved_name && name.contains("thunk");
        Self {
            never_returns: NEVER_RETURNING.contains(&name) || throws_in_cpp || panics_in_rust,
            returns_twice: RETURNING_TWICE.contains(&name.trim_start_matches('_')),
            has_own_convention: is_go_helper || is_profiling_hook || is_thunk,
            is_outlined: name.contains("OUTLINED_FUNCTION_"),
            is_indirect_thunk: INDIRECT_THUNK_PREFIXES.iter().any(|prefix| name.starts_with(prefix)),
            is_return_thunk: name == "__x86_return_thunk",
            has_reserved_name,
        }
    }
}
