//! Which entry values (`DW_OP_entry_value`) the calls in one executable, library or object can supply. A debugger can
//! evaluate one only if the caller's call-site entry records that argument.
//!
//! The calls are found in the machine code, because many have no call-site entry. Each is then matched with its
//! entry, if it has one, by address.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::common_location::registers_read;
use crate::code::{Flow, Machine, Registers};
use crate::dwarf::call_site::{Argument, CallSite};
use crate::dwarf::{Program, Unit};
use crate::model::Span;

/// What a call-site entry says about one argument.
#[derive(Clone, Copy)]
struct RecordedArgument {
    argument: Argument,
    /// The caller's registers from which its value is computed.
    inputs: Registers,
}

/// A call-site entry that records at least one argument.
struct RecordedCall {
    /// The address after the call, or the address of the jump for clang's tail calls.
    address: u64,
    /// A debugger uses the arguments only if it can tell which function is called.
    identifies_callee: bool,
    /// Whether the source calls through a pointer. The code may do so by a direct call to a thunk.
    is_indirect: bool,
    arguments: SmallVec<[RecordedArgument; 2]>,
}

struct DirectCall {
    instruction: Span,
    target: u64,
}

/// What all the direct calls to one function supply.
#[derive(Default)]
struct IncomingCalls {
    calls: u32,
    supplied: SmallVec<[Argument; 3]>,
    /// The arguments that some call records only in terms of a register that the call itself clobbers.
    clobbered: Vec<Argument>,
    is_address_taken: bool,
    /// Set if the function is exported, or has more arguments than are tracked.
    may_be_supplied_anything: bool,
}

/// Why no call can supply an argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unsupplied {
    /// The number of direct calls to the function.
    pub calls: u32,
    /// Whether a call does record the argument, but in a register that it clobbers.
    pub is_clobbered: bool,
}

pub struct Callers {
    /// By the function's entry address.
    callees: FxHashMap<u64, IncomingCalls>,
    /// The arguments that any indirect call records. Such a call may reach any function whose address is taken.
    supplied_indirectly: FxHashSet<Argument>,
}

impl Callers {
    pub fn survey(program: &Program<'_>, machine: &Machine) -> Self {
        let read_entries = || -> Vec<Vec<RecordedCall>> {
            let units = program.code_units.par_iter().with_max_len(8);
            units.map(|&id| recorded_calls(program, program.unit(id), machine)).collect()
        };
        let scan_code = || -> Vec<CodeReferences> {
            machine.extents.par_chunks(64).map(|extents| CodeReferences::find(machine, extents)).collect()
        };
        let scan_data =
            || -> Vec<u64> { machine.text.stored_pointers().filter(|&word| machine.text.is_code(word)).collect() };
        let ((in_data, recorded), in_code) = rayon::join(|| rayon::join(scan_data, read_entries), scan_code);

        // The call-site entries that no direct call has claimed yet, by address.
        let mut unmatched: FxHashMap<u64, &RecordedCall> = FxHashMap::default();
        unmatched.reserve(recorded.iter().map(Vec::len).sum());
        unmatched.extend(recorded.iter().flatten().map(|entry| (entry.address, entry)));
        let mut callees: FxHashMap<u64, IncomingCalls> = FxHashMap::default();
        let mut add_call = |call: &DirectCall, entry_addresses: &[u64]| {
            let callee = callees.entry(call.target).or_default();
            callee.calls = callee.calls.saturating_add(1);
            for entry in entry_addresses.iter().filter_map(|address| unmatched.remove(address)) {
                for argument in &entry.arguments {
                    callee.add(machine, call.target, argument);
                }
            }
        };
        // A jump that follows a call starts at that call's return address. So the calls claim their entries first.
        for call in in_code.iter().flat_map(|found| &found.calls) {
            add_call(call, &[call.instruction.end]);
        }
        for jump in in_code.iter().flat_map(|found| &found.tail_calls) {
            add_call(jump, &[jump.instruction.end, jump.instruction.start]);
        }
        for &address in in_code.iter().flat_map(|found| &found.addresses_taken).chain(&in_data) {
            callees.entry(address).and_modify(|callee| callee.is_address_taken = true);
        }
        for &address in &machine.text.exported {
            callees.entry(address).and_modify(|callee| callee.may_be_supplied_anything = true);
        }
        // An entry that no direct call has claimed belongs to an indirect call.
        let indirect = unmatched.into_values().filter(|entry| entry.identifies_callee);
        let indirect = indirect.chain(recorded.iter().flatten().filter(|entry| entry.is_indirect));
        let supplied_indirectly = indirect.flat_map(|entry| &entry.arguments).map(|it| it.argument).collect();
        Self { callees, supplied_indirectly }
    }

    /// Returns None if some call may supply the argument to the function at `entry`. That call may be in this image,
    /// in another image, or one that was not found.
    pub fn unsupplied(&self, entry: u64, argument: Argument) -> Option<Unsupplied> {
        let callee = self.callees.get(&entry)?;
        let may_be_supplied = callee.may_be_supplied_anything
            || callee.supplied.contains(&argument)
            || (callee.is_address_taken && self.supplied_indirectly.contains(&argument));
        if may_be_supplied {
            return None;
        }
        Some(Unsupplied { calls: callee.calls, is_clobbered: callee.clobbered.contains(&argument) })
    }
}

impl IncomingCalls {
    fn add(&mut self, machine: &Machine, entry: u64, &RecordedArgument { argument, inputs }: &RecordedArgument) {
        /// No real function has more arguments than this. The limit keeps a file that says otherwise from costing
        /// quadratic time.
        const MAX_ARGUMENTS: usize = 256;
        if self.supplied.contains(&argument) || self.may_be_supplied_anything {
            return;
        }
        let caller_saved = inputs & machine.abi.scratch;
        if caller_saved.is_empty() || machine.clobbers(Some(entry), caller_saved).registers.is_empty() {
            self.supplied.push(argument);
        } else if !self.clobbered.contains(&argument) {
            self.clobbered.push(argument);
        }
        self.may_be_supplied_anything = self.supplied.len() + self.clobbered.len() > MAX_ARGUMENTS;
    }
}

/// The ways in which some functions refer to other code.
#[derive(Default)]
struct CodeReferences {
    calls: Vec<DirectCall>,
    /// Jumps that leave their function.
    tail_calls: Vec<DirectCall>,
    /// Addresses of code that the functions compute or load.
    addresses_taken: Vec<u64>,
}

impl CodeReferences {
    fn find(machine: &Machine, extents: &[Span]) -> Self {
        let mut found = Self::default();
        for &extent in extents {
            machine.decode(extent, false, |instruction| match instruction.flow {
                Flow::Call(Some(target)) => found.calls.push(DirectCall { instruction: instruction.span(), target }),
                Flow::Jump(Some(target)) | Flow::Branch(target) => {
                    if !(extent.start..extent.end).contains(&target) {
                        found.tail_calls.push(DirectCall { instruction: instruction.span(), target });
                    }
                }
                _ if instruction.reference == 0 => {}
                _ => {
                    let address = machine.text.fixed_pointer_at(instruction.reference).unwrap_or(instruction.reference);
                    if machine.text.is_code(address) {
                        found.addresses_taken.push(address);
                    }
                }
            });
        }
        found
    }
}

/// The unit's call-site entries that record an argument. Corrupt debug info is ignored here, because the pass that
/// measures the unit reports it.
fn recorded_calls<'p>(program: &Program<'_>, unit: &'p Unit<'p>, machine: &Machine) -> Vec<RecordedCall> {
    let mut calls = Vec::new();
    program.will_read(&unit.header);
    _ = CallSite::each_in_unit(unit, |site| {
        let mut arguments = SmallVec::new();
        _ = site.each_argument(program, |argument, value| {
            let (inputs, can_be_evaluated) = registers_read(&machine.abi, unit, value);
            if can_be_evaluated {
                arguments.push(RecordedArgument { argument, inputs });
            }
        });
        if !arguments.is_empty()
            && let Some(address) = site.return_address().or_else(|| site.call_address())
        {
            let is_indirect = site.computed_target().is_some();
            calls.push(RecordedCall { address, identifies_callee: site.identifies_callee(), is_indirect, arguments });
        }
    });
    calls
}
