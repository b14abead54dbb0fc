//! Which registers a call overwrites.
//!
//! GCC keeps values in scratch registers across a call when it knows that the callee spares them (`-fipa-ra`).
//! So a callee in the same image is decoded, along with those that it calls. Any other goes by the ABI.

use smallvec::SmallVec;

use super::instruction::Step;
use super::summary::{Reach, Summary};
use super::{Flow, Machine, Registers, tables};

/// Past this many functions, a callee goes by the ABI.
const MOST_FUNCTIONS: usize = 64;

/// The registers that a call may overwrite.
#[derive(Clone, Copy, Debug)]
pub struct Overwrites {
    pub registers: Registers,
    /// Whether the callee's own code was not all seen, so that only the ABI says so.
    pub is_assumed: bool,
}

impl Machine {
    pub fn overwrites(&self, target: Option<u64>, scratch: Registers) -> Overwrites {
        let Some(extent) = target.and_then(|target| self.start_at(target)?.extent) else {
            return Overwrites { registers: scratch, is_assumed: true };
        };
        let reach = || Reach { writes: self.writes_below(extent), restores: self.summary(extent).restores };
        let Reach { writes, restores } = *self.reaches[extent].get_or_init(reach);
        Overwrites { registers: (writes.unwrap_or(scratch) & scratch) - restores, is_assumed: writes.is_none() }
    }

    fn writes_below(&self, first: usize) -> Option<Registers> {
        let mut found = SmallVec::<[usize; MOST_FUNCTIONS]>::from_slice(&[first]);
        let (mut written, mut done) = (Registers::NONE, 0);
        while let Some(&extent) = found.get(done) {
            let summary = self.summary(extent);
            done += 1;
            written |= summary.writes;
            if summary.leaves_sight || found.len() + summary.callees.len() > MOST_FUNCTIONS {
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

    /// Whether this is the start of a function whose own code shows that it never returns.
    pub(super) fn has_no_way_out(&self, target: u64) -> bool {
        self.extent_at(target).is_some_and(|it| self.extents[it].start == target && !self.summary(it).may_return)
    }

    fn summary(&self, extent: usize) -> &Summary {
        self.summaries[extent].get_or_init(|| self.summarise(extent))
    }

    fn summarise(&self, extent: usize) -> Summary {
        let span = self.extents[extent];
        let instructions = self.instructions(&[span]);
        let mut summary = Summary::default();
        let (mut pushed, mut popped, mut jumps_blindly) = (Registers::NONE, Registers::NONE, false);
        for instruction in &instructions {
            summary.writes |= instruction.writes;
            if matches!(instruction.step, Step::Add { to, .. } if to == self.abi.stack_pointer) {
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
                    summary.callees.extend(self.extent_at(target));
                    summary.leaves_sight |= self.extent_at(target).is_none();
                    summary.may_return |= !instruction.is_call();
                }
                Flow::Jump(None) => jumps_blindly = true,
                Flow::Call(None) | Flow::Unknown => summary.leaves_sight = true,
                _ => {}
            }
        }
        summary.leaves_sight |= jumps_blindly && tables::targets(self, &instructions).is_empty();
        let last = instructions.iter().rfind(|it| it.flow != Flow::Filler).map(|it| it.flow);
        summary.may_return |= jumps_blindly
            || instructions.iter().any(|it| matches!(it.flow, Flow::Return | Flow::Unknown))
            || !matches!(last, Some(Flow::Call(_) | Flow::Jump(_) | Flow::Trap));
        summary.restores = pushed & popped;
        summary.callees.sort_unstable();
        summary.callees.dedup();
        summary
    }

    /// Whether calls to this may follow a convention of their own, as those that profilers, stack probes and
    /// inline assembly make do.
    pub(super) fn has_own_convention(&self, target: Option<u64>, overwrites: Overwrites) -> bool {
        let Some(name) = target.and_then(|target| self.name_of(target)) else { return target.is_none() };
        ["runtime.gcWriteBarrier", "runtime.duff"].iter().any(|start| name.starts_with(start))
            || name.ends_with("mcount")
            || name == "__fentry__"
            || name.starts_with("__") && (overwrites.is_assumed || name.contains("thunk"))
    }
}
