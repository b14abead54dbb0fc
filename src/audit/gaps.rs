//! Why a variable has no location at an address, when it has one elsewhere.
//!
//! The search goes back along every path to the last instructions at which it had one, and then looks at what
//! those paths do to that location.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::FunctionAudit;
use super::demands::Demands;
use super::function::Code;
use crate::code::InstructionId;
use crate::dwarf::{Places, Variable};
use crate::model::Span;

/// An interpreter's loop can be reached from hundreds of places, and the nearest ones tell enough.
const MOST_ENDS: usize = 16;

pub enum GapReason {
    /// It has had no location on any path here.
    NotYet,
    /// The location that it had at this address is overwritten by this instruction.
    Overwritten { last_located: u64, by: String },
    /// Nothing has touched the location that it had at this address.
    RangeEnded { last_located: u64 },
}

impl<'p> FunctionAudit<'_, 'p> {
    /// `expression_at` gives the variable's location at an address, whether or not that is in its scope.
    pub fn why_gap(
        &self,
        variable: &Variable<'p>,
        address: u64,
        expression_at: impl Fn(u64) -> Option<&'p [u8]>,
        places: &Places<'_>,
    ) -> Option<GapReason> {
        let code @ Code { routine, .. } = self.code().filter(|code| !code.routine.has_unknown_edges)?;
        let here = routine.at(address)?;
        // For each instruction of the gap that leads here, and each just before the gap, those that it leads to.
        let mut leads_to: BTreeMap<InstructionId, Vec<InstructionId>> = BTreeMap::from([(here, Vec::new())]);
        let (mut ends, mut pending, mut is_followed) = (Vec::new(), VecDeque::from([here]), true);
        while let Some(id) = pending.pop_front() {
            // GCC moves a value to its next location at the last byte of a call.
            let bytes = [routine[id].span().end - 1, routine[id].address];
            let mut passed = bytes.into_iter().filter(|&byte| id != here || byte < address);
            if let Some((last_located, expression)) = passed.find_map(|byte| Some((byte, expression_at(byte)?))) {
                ends.push((id, last_located, expression));
                continue;
            }
            is_followed &= routine.is_followed[routine.block_of(id)];
            for before in routine.before(id) {
                pending.extend((!leads_to.contains_key(&before)).then_some(before));
                leads_to.entry(before).or_default().push(id);
            }
        }

        let mut is_untouched = ends.len() <= MOST_ENDS;
        for &(end, last_located, expression) in ends.iter().take(MOST_ENDS) {
            let demands = Demands::of(variable.location?.unit, expression);
            let slots = self.slots_read(code, variable, &demands, routine[end].span());
            is_untouched &= slots.len() == demands.reads.len();
            let (mut seen, mut pending) = (BTreeSet::from([end]), VecDeque::from([end]));
            while let Some(id) = pending.pop_front() {
                // The instruction at the address itself has not run yet.
                let has_run = id != here || address > routine[id].address;
                if has_run && self.overwrites(code, id, &demands, &slots) {
                    return Some(GapReason::Overwritten { last_located, by: self.instruction_in_words(id, places) });
                }
                pending.extend(leads_to[&id].iter().filter(|&&next| id != here && seen.insert(next)));
            }
        }
        match ends.first() {
            None => is_followed.then_some(GapReason::NotYet),
            Some(&(_, last_located, _)) => is_untouched.then_some(GapReason::RangeEnded { last_located }),
        }
    }

    fn slots_read(
        &self,
        code: Code<'_>,
        variable: &Variable<'p>,
        demands: &Demands,
        at: Span,
    ) -> Vec<std::ops::Range<i64>> {
        let slots = demands.reads.iter().filter_map(|read| {
            self.tenant(variable, read.bytes, true)?.slot_at(self.frame(code).offset(read.address?, at)?)
        });
        slots.map(|slot| slot.bytes).collect()
    }

    fn overwrites(&self, code: Code<'_>, id: InstructionId, demands: &Demands, slots: &[std::ops::Range<i64>]) -> bool {
        let written = self.junk(code).call(id).map_or(code.routine[id].writes, |call| call.overwrites);
        let mut stores = self.frame(code).stack.stores_of(id);
        !(written & code.routine.abi.registers(&demands.registers)).is_empty()
            || stores.any(|store| slots.iter().any(|slot| store.start < slot.end && slot.start < store.end))
    }
}
