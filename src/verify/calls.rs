//! Call sites as gdb uses them: to find a parameter's value on entry, and the frames that tail calls took away.

use std::cell::RefCell;

use gimli::{DwAt, constants as dw};
use rustc_hash::{FxHashMap, FxHashSet};

use super::binary::Binary;
use super::function::Function;
use crate::dwarf::{Damage, Entry, Value};

/// The search for chains of tail calls gives up after this many steps.
const MOST_STEPS: u32 = 1 << 12;

pub struct CallSite<'p> {
    pub entry: Entry<'p>,
    pub return_address: u64,
    is_tail_call: bool,
}

/// The attribute's expression, under the name that DWARF 5 or GNU gives it.
pub fn expression<'p>(entry: &Entry<'p>, names: [DwAt; 2]) -> Option<&'p [u8]> {
    match names.into_iter().find_map(|name| entry.get(name))? {
        Value::Block(expression) => Some(expression),
        _ => None,
    }
}

impl<'p> CallSite<'p> {
    /// By return address. gdb ignores one that has none, as clang's tail calls in DWARF 5.
    pub fn all_of(function: Entry<'p>) -> Result<Vec<Self>, Damage> {
        let (mut cursor, mut sites) = (function.descendants()?, Vec::new());
        while let Some((entry, _)) = cursor.next()? {
            match entry.tag() {
                dw::DW_TAG_call_site | dw::DW_TAG_GNU_call_site => {
                    let address = entry.get(dw::DW_AT_call_return_pc).or(entry.get(dw::DW_AT_low_pc));
                    let is_tail_call = entry.has(dw::DW_AT_call_tail_call) || entry.has(dw::DW_AT_GNU_tail_call);
                    let address = address.and_then(|address| entry.unit.address(address));
                    sites.extend(address.map(|return_address| Self { entry, return_address, is_tail_call }));
                }
                dw::DW_TAG_subprogram => cursor.skip_children(&entry)?,
                _ => {}
            }
        }
        sites.sort_by_key(|site| site.return_address);
        Ok(sites)
    }

    pub fn computed_target(&self) -> Option<&'p [u8]> {
        expression(&self.entry, [dw::DW_AT_call_target, dw::DW_AT_GNU_call_site_target])
    }

    /// The expression for the argument whose entry passes the test.
    pub fn argument(&self, is_wanted: impl Fn(&Entry<'p>) -> bool) -> Option<&'p [u8]> {
        let mut cursor = self.entry.descendants().ok()?;
        let found = std::iter::from_fn(|| cursor.next().ok()?).find(|(entry, _)| is_wanted(entry))?.0;
        expression(&found, [dw::DW_AT_call_value, dw::DW_AT_GNU_call_site_value])
    }
}

impl<'p> Function<'p> {
    pub fn call_returning_to(&self, address: u64) -> Option<&CallSite<'p>> {
        Some(&self.calls[self.calls.binary_search_by_key(&address, |site| site.return_address).ok()?])
    }
}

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
