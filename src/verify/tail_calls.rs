//! Tail calls, followed through call-site entries as gdb follows them. gdb needs them to decide whether an entry
//! value can be trusted, and to rebuild the frames that tail calls have removed.

use std::cell::RefCell;

use gimli::constants as dw;
use rustc_hash::{FxHashMap, FxHashSet};

use super::executable::Executable;
use super::run::{Address, ModuleId};
use crate::dwarf::call_site::CallSite;

/// The search for chains of tail calls gives up after this many steps.
const MAX_STEPS: u32 = 1 << 12;

/// The program's graph of tail calls. A function is identified by the start of its first address range.
pub struct TailCalls<'b, 'p> {
    executable: &'b Executable<'p>,
    /// The functions with debug info in each module, which is an executable or a shared library, by name.
    symbols: Vec<FxHashMap<&'b str, Address>>,
    may_reenter: RefCell<FxHashMap<Address, bool>>,
}

impl<'b, 'p> TailCalls<'b, 'p> {
    pub fn new(executable: &'b Executable<'p>) -> Self {
        let mut symbols = Vec::new();
        for binary in &executable.binaries {
            let described = binary.machine.text.symbols.iter().filter(|it| binary.function_at(it.address).is_some());
            symbols.push(described.map(|symbol| (symbol.name.as_str(), binary.id.at(symbol.address))).collect());
        }
        Self { executable, symbols, may_reenter: RefCell::default() }
    }

    /// The callee's address, if this call in this module is a direct one to a function in a watched module.
    pub fn direct_target(&self, module: ModuleId, site: &CallSite<'p>) -> Option<Address> {
        let program = self.executable.binary(module).program;
        let callee = site.callee(program)?;
        if callee.flag(dw::DW_AT_declaration) && !callee.has(dw::DW_AT_specification) {
            // The callee is defined in another unit, so it is looked up by its symbol.
            let name = program.linkage_name(callee).or(program.name(callee))?;
            let mut own_module_first = std::iter::once(&self.symbols[module.0]).chain(&self.symbols);
            return own_module_first.find_map(|symbols| symbols.get(&*name).copied());
        }
        let mut ranges = Vec::new();
        program.live_ranges(&callee, &mut ranges).ok()?;
        Some(module.at(ranges.first()?.start))
    }

    /// The return address and the target of each of a function's tail calls. None if any target is not known.
    fn tail_calls_of(&self, start: Address) -> Option<Vec<(Address, Address)>> {
        let function = self.executable.function_at(start)?;
        let mut tail_calls = Vec::new();
        for (return_address, site) in &function.calls {
            if site.is_tail_call() {
                tail_calls.push((start.module.at(*return_address), self.direct_target(start.module, site)?));
            }
        }
        Some(tail_calls)
    }

    /// Whether tail calls might lead from a function back to itself. If so, the arguments that its caller passed may
    /// not be those that it was last entered with.
    pub fn may_reenter(&self, start: Address) -> bool {
        *self.may_reenter.borrow_mut().entry(start).or_insert_with(|| self.search_for_reentry(start))
    }

    fn search_for_reentry(&self, start: Address) -> bool {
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
    pub fn frames_between(&self, from: Address, to: Address) -> usize {
        let mut search = ChainSearch::default();
        if self.find_chains(from, to, &mut search).is_none() {
            return 0;
        }
        let Some(first) = search.found.first() else { return 0 };
        let common_prefix = |chain: &Vec<Address>| first.iter().zip(chain).take_while(|(a, b)| a == b).count();
        let common_suffix =
            |chain: &Vec<Address>| first.iter().rev().zip(chain.iter().rev()).take_while(|(a, b)| a == b).count();
        let prefix_length = search.found.iter().map(common_prefix).min().unwrap_or(0);
        let suffix_length = search.found.iter().map(common_suffix).min().unwrap_or(0);
        // The two can overlap: with one chain, each is the whole chain.
        (prefix_length + suffix_length).min(first.len())
    }

    /// Returns None if the search has to give up.
    fn find_chains(&self, from: Address, to: Address, search: &mut ChainSearch) -> Option<()> {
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
    current: Vec<Address>,
    found: Vec<Vec<Address>>,
    steps: u32,
}
