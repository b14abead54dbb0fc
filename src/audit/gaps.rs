//! Why a variable has no location at an address, when it has one elsewhere. Such an address is in a *gap*.
//!
//! The search goes back along every path to the last instructions at which it had one, and then looks at what
//! those paths do to that location.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use super::FunctionAudit;
use super::demands::Demands;
use super::function::DecodedFunction;
use crate::code::{InstructionId, Routine};
use crate::dwarf::{DebuggerView, Variable};
use crate::model::Span;

/// An interpreter's loop can be reached from the ends of hundreds of ranges. Only this many of the nearest are
/// examined.
const MAX_ENDS: usize = 16;

pub enum GapReason {
    /// It has had no location on any path here.
    NotYet,
    /// The location that it had at this address is overwritten by this instruction.
    Overwritten { last_located: u64, by: String },
    /// Nothing has touched the location that it had at this address.
    RangeEnded { last_located: u64 },
}

/// An instruction at which the variable has a location for the last time before the gap.
struct RangeEnd<'p> {
    instruction: InstructionId,
    last_located: u64,
    expression: &'p [u8],
}

/// The paths that lead to an address from the places where a variable last had a location.
struct PathsToGap<'p> {
    /// The nearest come first.
    ends: Vec<RangeEnd<'p>>,
    /// For each instruction on the paths, those on the paths that can run next.
    successors: BTreeMap<InstructionId, Vec<InstructionId>>,
    /// False if a path passes through a block that no known path from the entry reaches, so that there may be further
    /// paths.
    are_complete: bool,
}

impl<'p> PathsToGap<'p> {
    /// Searches backwards from `address`, which lies in the instruction `here`.
    fn find(
        routine: &Routine,
        here: InstructionId,
        address: u64,
        expression_at: impl Fn(u64) -> Option<&'p [u8]>,
    ) -> Self {
        let mut paths = Self { ends: Vec::new(), successors: BTreeMap::from([(here, Vec::new())]), are_complete: true };
        let mut pending = VecDeque::from([here]);
        while let Some(id) = pending.pop_front() {
            // The last byte is tried first, because GCC moves a value to its next location at the last byte of a call.
            let bytes = [routine[id].span().end - 1, routine[id].address];
            let mut bytes_before_gap = bytes.into_iter().filter(|&byte| id != here || byte < address);
            if let Some((last_located, expression)) =
                bytes_before_gap.find_map(|byte| Some((byte, expression_at(byte)?)))
            {
                paths.ends.push(RangeEnd { instruction: id, last_located, expression });
                continue;
            }
            paths.are_complete &= routine.is_followed[routine.block_of(id)];
            for before in routine.before(id) {
                if !paths.successors.contains_key(&before) {
                    pending.push_back(before);
                }
                paths.successors.entry(before).or_default().push(id);
            }
        }
        paths
    }

    /// The nearest instruction that passes the test, on the paths from `start` to `here`.
    fn search(
        &self,
        start: InstructionId,
        here: InstructionId,
        test: impl Fn(InstructionId) -> bool,
    ) -> Option<InstructionId> {
        let (mut seen, mut pending) = (BTreeSet::from([start]), VecDeque::from([start]));
        while let Some(id) = pending.pop_front() {
            if test(id) {
                return Some(id);
            }
            if id == here {
                continue;
            }
            for &next in &self.successors[&id] {
                if seen.insert(next) {
                    pending.push_back(next);
                }
            }
        }
        None
    }
}

impl<'p> FunctionAudit<'_, 'p> {
    /// `expression_at` gives the variable's location at an address, whether or not that address is in its scope.
    /// Returns None if the code does not show the reason.
    pub fn why_gap(
        &self,
        variable: &Variable<'p>,
        address: u64,
        expression_at: impl Fn(u64) -> Option<&'p [u8]>,
        view: &DebuggerView<'_>,
    ) -> Option<GapReason> {
        let code = self.code().filter(|code| !code.routine.has_unknown_edges)?;
        let routine = code.routine;
        let here = routine.at(address)?;
        let paths = PathsToGap::find(routine, here, address, expression_at);
        let Some(nearest) = paths.ends.first() else {
            return if paths.are_complete { Some(GapReason::NotYet) } else { None };
        };

        // An instruction that starts at the address has not run yet.
        let has_run = |id: InstructionId| id != here || address > routine[id].address;
        let mut is_all_checked = paths.ends.len() <= MAX_ENDS;
        for end in paths.ends.iter().take(MAX_ENDS) {
            let demands = Demands::of(variable.location?.unit, end.expression);
            let slots = self.slots_read(code, variable, &demands, routine[end.instruction].span());
            is_all_checked &= slots.len() == demands.reads.len();
            let overwrites = |id| has_run(id) && self.overwrites(code, id, &demands, &slots);
            if let Some(writer) = paths.search(end.instruction, here, overwrites) {
                let by = self.instruction_in_words(writer, view);
                return Some(GapReason::Overwritten { last_located: end.last_located, by });
            }
        }
        is_all_checked.then_some(GapReason::RangeEnded { last_located: nearest.last_located })
    }

    /// The stack slots that a location reads. Any other memory that it reads is left out.
    fn slots_read(
        &self,
        code: DecodedFunction<'_>,
        variable: &Variable<'p>,
        demands: &Demands,
        at: Span,
    ) -> Vec<Range<i64>> {
        let slots = demands.reads.iter().filter_map(|read| {
            let offset = self.frame(code).offset(read.address?, at)?;
            self.stack_object(variable, read.bytes, true)?.slot_at(offset)
        });
        slots.map(|slot| slot.bytes).collect()
    }

    /// Whether the instruction writes one of the registers or slots that a location reads.
    fn overwrites(
        &self,
        code: DecodedFunction<'_>,
        id: InstructionId,
        demands: &Demands,
        slots: &[Range<i64>],
    ) -> bool {
        let written = match self.undefined_registers(code).call(id) {
            Some(call) => call.clobbers,
            None => code.routine[id].writes,
        };
        let writes_register = !(written & code.routine.abi.registers(&demands.registers)).is_empty();
        let overlaps_a_slot =
            |store: Range<i64>| slots.iter().any(|slot| store.start < slot.end && slot.start < store.end);
        writes_register || self.frame(code).stack.stores_of(id).any(overlaps_a_slot)
    }
}
