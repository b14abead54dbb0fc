//! Tail calls, followed through call-site entries as gdb follows them. gdb needs them to decide whether an entry
//! value can be trusted, and to rebuild the frames that tail calls have removed.

use std::cell::RefCell;

use gimli::constants as dw;
use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::Binary;
use crate::dwarf::call_site::CallSite;

/// The search for chains of tail calls gives up after this many steps.
const MAX_STEPS: u32 = 1 << 12;

/// The program's graph of tail calls. A function is identified by the start of its first address range.
pub struct TailCalls<'b, 'p> {
    binary: &'b Binary<'p>,
    symbols: FxHashMap<&'b str, u64>,
    may_reenter: RefCell<FxHashMap<u64, bool>>,
}

impl<'b, 'p> TailCalls<'b, 'p> {
    pub fn new(binary: &'b Binary<'p>) -> Self {
        let symbols = binary.machine.text.symbols.iter().filter(|symbol| binary.function_at(symbol.address).is_some());
        let symbols = symbols.map(|symbol| (symbol.name.as_str(), symbol.address)).collect();
        Self { binary, symbols, may_reenter: RefCell::default() }
    }

    /// The callee's address, if this is a direct call to a function in this program.
    pub fn direct_target(&self, site: &CallSite<'p>) -> Option<u64> {
        let program = self.binary.program;
        let callee = site.callee(program)?;
        if callee.flag(dw::DW_AT_declaration) && !callee.has(dw::DW_AT_specification) {
            let name = program.linkage_name(callee).or(program.name(callee))?;
            return self.symbols.get(&*name).copied();
        }
        let mut ranges = Vec::new();
        program.live_ranges(&callee, &mut ranges).ok()?;
        Some(ranges.first()?.start)
    }

    /// The return address and the target of each of a function's tail calls. None if any target is not known.
    fn tail_calls_of(&self, start: u64) -> Option<Vec<(u64, u64)>> {
        let function = self.binary.function(self.binary.function_at(start)?)?;
        let sites = function.calls.iter().filter(|(_, site)| site.is_tail_call());
        sites.map(|(return_address, site)| Some((*return_address, self.direct_target(site)?))).collect()
    }

    /// Whether tail calls might lead from a function back to itself. If so, the arguments that its caller passed may
    /// not be those that it was last entered with.
    pub fn may_reenter(&self, start: u64) -> bool {
        *self.may_reenter.borrow_mut().entry(start).or_insert_with(|| self.search_for_reentry(start))
    }

    fn search_for_reentry(&self, start: u64) -> bool {
        let (mut seen, mut pending) = (FxHashSet::default(), vec![start]);
        while let Some(function) = pending.pop() {
            let Some(tail_calls) = self.tail_calls_of(function) else {
                // An unknown target could lead back to the start.
                return true;
            };
            for (_, target) in tail_calls {
                if seen.insert(target) {
                    pending.push(target);
                }
            }
        }
        seen.contains(&start)
    }

    /// How many frames gdb rebuilds when a call to `from` has ended up in the function `to`. If several chains of
    /// tail calls lead there, gdb shows only their common prefix and suffix.
    pub fn frames_between(&self, from: u64, to: u64) -> usize {
        let mut search = ChainSearch::default();
        if self.find_chains(from, to, &mut search).is_none() {
            return 0;
        }
        let Some(first) = search.found.first() else { return 0 };
        let common_prefix = |chain: &Vec<u64>| first.iter().zip(chain).take_while(|(a, b)| a == b).count();
        let common_suffix =
            |chain: &Vec<u64>| first.iter().rev().zip(chain.iter().rev()).take_while(|(a, b)| a == b).count();
        let prefix_length = search.found.iter().map(common_prefix).min().unwrap_or(0);
        let suffix_length = search.found.iter().map(common_suffix).min().unwrap_or(0);
        // The two can overlap: with one chain, each is the whole chain.
        (prefix_length + suffix_length).min(first.len())
    }

    /// Returns None if the search has to give up.
    fn find_chains(&self, from: u64, to: u64, search: &mut ChainSearch) -> Option<()> {
        search.steps += 1;
        if search.steps >= MAX_STEPS {
            return None;
        }
        if from == to {
            search.found.push(search.current.clone());
            return Some(());
        }
        for (return_address, target) in self.tail_calls_of(from)? {
            if !search.current.contains(&return_address) {
                search.current.push(return_address);
                self.find_chains(target, to, search)?;
                search.current.pop();
            }
        }
        Some(())
    }
}

/// A depth-first search for chains of tail calls. A chain lists the return addresses of its calls.
#[derive(Default)]
struct ChainSearch {
    current: Vec<u64>,
    found: Vec<Vec<u64>>,
    steps: u32,
}
