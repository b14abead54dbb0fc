//! Tail calls, followed through call-site entries as gdb follows them. gdb needs them to decide whether an entry
//! value can be trusted, and to rebuild the frames that tail calls have removed.

use std::cell::RefCell;

use gimli::constants as dw;
use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::Binary;
use crate::dwarf::call_site::CallSite;

/// The search for chains of tail calls gives up after this many steps.
const MOST_STEPS: u32 = 1 << 12;

/// Each function is known here by its first address.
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

    /// Where a call to a named function of this program goes.
    pub fn fixed_target(&self, site: &CallSite<'p>) -> Option<u64> {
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
        sites.map(|(return_address, site)| Some((*return_address, self.fixed_target(site)?))).collect()
    }

    /// Whether tail calls might lead from a function back to itself. If so, the arguments that its caller passed may
    /// not be those that it was last entered with.
    pub fn may_reenter(&self, start: u64) -> bool {
        *self.may_reenter.borrow_mut().entry(start).or_insert_with(|| self.search_for_reentry(start))
    }

    fn search_for_reentry(&self, start: u64) -> bool {
        let (mut seen, mut pending) = (FxHashSet::default(), vec![start]);
        while let Some(function) = pending.pop() {
            let Some(tail_calls) = self.tail_calls_of(function) else { return true };
            for (_, target) in tail_calls {
                if seen.insert(target) {
                    pending.push(target);
                }
            }
        }
        seen.contains(&start)
    }

    /// How many frames gdb rebuilds when a call to `from` has ended up in the function `to`. Several chains of tail
    /// calls may lead there, and gdb shows the calls at the start and at the end on which all of them agree.
    pub fn frames_between(&self, from: u64, to: u64) -> usize {
        let mut search = ChainSearch::default();
        if self.find_chains(from, to, &mut search).is_none() {
            return 0;
        }
        let Some(first) = search.found.first() else { return 0 };
        let common_start = |chain: &Vec<u64>| first.iter().zip(chain).take_while(|(a, b)| a == b).count();
        let common_end =
            |chain: &Vec<u64>| first.iter().rev().zip(chain.iter().rev()).take_while(|(a, b)| a == b).count();
        let at_start = search.found.iter().map(common_start).min().unwrap_or(0);
        let at_end = search.found.iter().map(common_end).min().unwrap_or(0);
        (at_start + at_end).min(first.len())
    }

    /// Returns None if the search has to give up.
    fn find_chains(&self, from: u64, to: u64, search: &mut ChainSearch) -> Option<()> {
        search.steps += 1;
        if search.steps >= MOST_STEPS {
            return None;
        }
        if from == to {
            search.found.push(search.current.clone());
            return Some(());
        }
        for (site, target) in self.tail_calls_of(from)? {
            if !search.current.contains(&site) {
                search.current.push(site);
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
