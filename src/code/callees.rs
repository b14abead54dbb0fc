//! Which registers a call clobbers, and whether it returns.
//!
//! GCC keeps values in caller-saved registers across a call when it knows that the callee does not touch them
//! (`-fipa-ra`). So a callee in the same image is decoded, along with the functions that it calls. For any other
//! callee, the ABI says what is clobbered.

use std::sync::OnceLock;

use smallvec::SmallVec;

use super::{Flow, Machine, Registers, tables};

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
    /// The registers that it pushes and pops again.
    restores: Registers,
    /// The functions that it calls or jumps to, as indices into the machine's extents.
    callees: Vec<usize>,
    /// Whether control may also go to code that cannot be decoded.
    reaches_unknown_code: bool,
    /// Whether it has a return, or a jump that may be a tail call.
    may_return: bool,
}

impl Machine {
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

    fn summary(&self, extent: usize) -> &Summary {
        self.callees[extent].summary.get_or_init(|| self.summarise(extent))
    }

    fn summarise(&self, extent: usize) -> Summary {
        let span = self.extents[extent];
        let mut summary = Summary::default();
        let (mut pushed, mut popped) = (Registers::NONE, Registers::NONE);
        let (mut has_indirect_jump, mut runs_off_the_end) = (false, true);
        self.decode(span, true, |instruction| {
            summary.writes |= instruction.writes;
            if instruction.adjusts(self.abi.stack_pointer) {
                match instruction.accesses[0] {
                    Some(access) if access.stores => pushed |= instruction.reads,
                    Some(_) => popped |= instruction.writes,
                    None => {}
                }
            }
            match instruction.flow {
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
        summary.restores = pushed & popped;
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
            has_reserved_name,
        }
    }
}
