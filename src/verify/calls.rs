//! Call sites as gdb uses them: to find a parameter's value on entry, and the frames that tail calls took away.

use std::cell::RefCell;

use gimli::constants as dw;
use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::Binary;
use crate::dwarf::call_site::CallSite;

/// The search for chains of tail calls gives up after this many steps.
const MOST_STEPS: u32 = 1 << 12;

/// The tail calls between functions, each known by its first address.
pub struct Calls<'b, 'p> {
    binary: &'b Binary<'p>,
    symbols: FxHashMap<&'b str, u64>,
    may_reenter: RefCell<FxHashMap<u64, bool>>,
}

impl<'b, 'p> Calls<'b, 'p> {
    pub fn new(binary: &'b Binary<'p>) -> Self {
        let symbols = binary.machine.text.symbols.iter().filter(|symbol| binary.function_at(symbol.address).is_some());
        let symbols = symbols.map(|symbol| (symbol.name.as_str(), symbol.address)).collect();
        Self { binary, symbols, may_reenter: RefCell::default() }
    }

    /// Where a call to a named function of this program goes.
    pub fn fixed_target(&self, site: &CallSite<'p>) -> Option<u64> {
        let program = self.binary.program;
        let origins = [dw::DW_AT_call_origin, dw::DW_AT_abstract_origin];
        let callee = origins.into_iter().find_map(|name| program.follow(&site.entry, name))?;
        if callee.flag(dw::DW_AT_declaration) && !callee.has(dw::DW_AT_specification) {
            return self.symbols.get(&*program.linkage_name(callee).or(program.name(callee))?).copied();
        }
        let mut ranges = Vec::new();
        program.live_ranges(&callee, &mut ranges).ok()?;
        Some(ranges.first()?.start)
    }

    /// Each tail call's return address and target. None if one of the targets is not known.
    fn tail_calls(&self, start: u64) -> Option<Vec<(u64, u64)>> {
        let function = self.binary.function(self.binary.function_at(start)?)?;
        let sites = function.calls.iter().filter(|site| site.is_tail_call);
        sites.map(|site| Some((site.return_address, self.fixed_target(site)?))).collect()
    }

    /// Whether tail calls might lead from a function back to it. Its caller's arguments then say nothing.
    pub fn may_reenter(&self, start: u64) -> bool {
        let is_safe = || {
            let (mut seen, mut pending) = (FxHashSet::default(), vec![start]);
            while let Some(function) = pending.pop() {
                pending.extend(self.tail_calls(function)?.into_iter().map(|call| call.1).filter(|&it| seen.insert(it)));
            }
            (!seen.contains(&start)).then_some(())
        };
        *self.may_reenter.borrow_mut().entry(start).or_insert_with(|| is_safe().is_none())
    }

    /// How many frames gdb makes up between a call to `from` and the function `to`: those at either end on which
    /// all chains of tail calls agree.
    pub fn frames_between(&self, from: u64, to: u64) -> usize {
        let (mut chains, mut steps) = (Vec::new(), 0);
        let searched = self.extend_chain(from, to, &mut Vec::new(), &mut chains, &mut steps);
        let Some(first) = chains.first().filter(|_| searched.is_some()) else { return 0 };
        let leading = |chain: &Vec<u64>| first.iter().zip(chain).take_while(|(a, b)| a == b).count();
        let trailing =
            |chain: &Vec<u64>| first.iter().rev().zip(chain.iter().rev()).take_while(|(a, b)| a == b).count();
        let shared = chains.iter().map(leading).min().unwrap_or(0) + chains.iter().map(trailing).min().unwrap_or(0);
        shared.min(first.len())
    }

    fn extend_chain(
        &self,
        from: u64,
        to: u64,
        chain: &mut Vec<u64>,
        found: &mut Vec<Vec<u64>>,
        steps: &mut u32,
    ) -> Option<()> {
        *steps = Some(*steps + 1).filter(|&steps| steps < MOST_STEPS)?;
        if from == to {
            found.push(chain.clone());
            return Some(());
        }
        for (site, target) in self.tail_calls(from)? {
            if !chain.contains(&site) {
                chain.push(site);
                self.extend_chain(target, to, chain, found, steps)?;
                chain.pop();
            }
        }
        Some(())
    }
}
