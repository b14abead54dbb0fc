//! Telling what a linker dropped from what it kept, where the address that it left could be a real one.
//!
//! A dropped section's own start becomes a tombstone, such as 0. What lies further in can become the tombstone
//! plus its offset: gold writes that outright, and clang describes a function by its distance from another.
//! In a small or position-independent program, such an address lands in live code.
//!
//! Such functions are found by the unit's own ranges. Where a live range of the same unit overlaps them, the symbol
//! table decides. Address 0 is real in objects, and in firmware for the function that the symbol table puts there.

use std::collections::BTreeSet;

use gimli::{Operation, RawRngListEntry, constants as dw};

use super::{Damage, Entry, Function, Program, Unit, Value, highest_address};
use crate::input::Symbol;
use crate::model::{Span, spans};

/// The most padding between two functions of one section.
const WIDEST_GAP: u64 = 64;

/// What a unit's own list of ranges says about the addresses of its functions.
#[derive(Default)]
struct UnitCode {
    /// The set of addresses at which a function of a dropped section could appear.
    maybe_discarded: Vec<Span>,
    /// The ranges that start in live code, in order.
    maybe_live: Vec<Span>,
}

impl Program<'_> {
    /// Takes out the functions that only seem to have live code, from a unit that is known to have lost some.
    pub(super) fn take_discarded(
        &self,
        unit: &Unit<'_>,
        functions: &mut Vec<Function>,
    ) -> Result<Vec<Function>, Damage> {
        let code = &self.image.code;
        let listed = self.unit_code(unit)?;
        let is_live = |function: &Function| {
            let Some(entry) = self.entry(function.id) else { return true };
            let span = function.first;
            if base_address(&entry).is_some_and(|base_address| !code.contains(base_address)) {
                return false;
            }
            if !spans::contains(&listed.maybe_discarded, span.start) {
                return true;
            }
            let earlier_ranges = listed.maybe_live.partition_point(|range| range.start <= span.start);
            let around = listed.maybe_live[..earlier_ranges].last();
            match self.image.every_function() {
                Some(symbols) => {
                    let from_here = &symbols[symbols.partition_point(|symbol| symbol.address < span.start)..];
                    let mut here = from_here.iter().take_while(|symbol| symbol.address == span.start);
                    here.any(|symbol| {
                        let fills_its_range = around == Some(&span) && symbol.size == span.length();
                        fills_its_range || self.is_symbol_of(&entry, span, symbol)
                    })
                }
                None => around.is_some_and(|range| span.end <= range.end),
            }
        };
        Ok(functions.extract_if(.., |function| !is_live(function)).collect())
    }

    fn unit_code(&self, unit: &Unit<'_>) -> Result<UnitCode, Damage> {
        let code = &self.image.code;
        let mut ranges = Vec::new();
        // No figure needs this list, so an unreadable one only leaves us without its evidence.
        let steps = unit.skeleton.map_or(unit, |id| self.unit(id)).root()?.ranges(&mut ranges).unwrap_or(0);
        self.spend(steps)?;
        ranges.sort_unstable();
        let (mut listed, mut suspect_ends) = (UnitCode::default(), BTreeSet::new());
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            let is_in_code = code.contains(range.start);
            // Clang lists one section as several ranges if it wrote other sections in between.
            let continues_suspect_range =
                suspect_ends.range(range.start.saturating_sub(WIDEST_GAP)..=range.start).next().is_some();
            let may_be_tombstone = range.start == 0 && code.at_zero.is_some();
            if !is_in_code || continues_suspect_range || may_be_tombstone {
                listed.maybe_discarded.push(range);
                suspect_ends.insert(range.end);
            }
            if is_in_code {
                listed.maybe_live.push(range);
            }
        }
        spans::normalize(&mut listed.maybe_discarded);
        Ok(listed)
    }

    /// Whether the symbol has the size of this range of the function, and its name.
    pub(super) fn is_symbol_of(&self, function: &Entry<'_>, span: Span, symbol: &Symbol) -> bool {
        if symbol.size != 0 && symbol.size != span.length() {
            return false;
        }
        let name = self.name(*function).unwrap_or_default();
        // A suffix such as `.cold` names a part or a clone of the function.
        let stem = symbol.name.split('.').next().unwrap_or_default();
        if stem.starts_with("_Z") || stem.starts_with("_R") {
            // A mangled name holds the plain one, except that of a destructor, a closure or an operator.
            let identifier = name.split('<').next().unwrap_or_default();
            let is_encoded = identifier.starts_with(['~', '{']) || identifier.starts_with("operator");
            if is_encoded || symbol.name.contains(identifier) {
                return true;
            }
        }
        name == stem || name == *symbol.name || self.linkage_name(*function).is_some_and(|linkage| linkage == stem)
    }

    /// Whether this location is that of a static or global variable which the linker dropped.
    #[inline]
    pub fn is_discarded_data(&self, variable: Entry<'_>, expression: &[u8]) -> bool {
        const STARTS: [u8; 3] = [dw::DW_OP_addr.0, dw::DW_OP_addrx.0, dw::DW_OP_GNU_addr_index.0];
        expression.first().is_some_and(|first| STARTS.contains(first))
            && self.has_only_discarded_addresses(variable, expression)
    }

    fn has_only_discarded_addresses(&self, variable: Entry<'_>, expression: &[u8]) -> bool {
        let unit = variable.unit;
        let mut input = unit.slice(expression);
        while !input.is_empty() {
            let address = match Operation::parse(&mut input, unit.data.encoding) {
                Ok(Operation::Address { address }) => Some(address),
                Ok(Operation::AddressIndex { index }) => unit.indexed_address(index).ok(),
                Ok(Operation::PlusConstant { .. } | Operation::Piece { .. }) => continue,
                // Then the number need not be an address in this file: it may be a thread's offset.
                _ => None,
            };
            if address.is_none_or(|address| self.may_be_at(variable, address)) {
                return false;
            }
        }
        true
    }

    /// Whether the address can be the variable's real one, as opposed to a tombstone.
    fn may_be_at(&self, variable: Entry<'_>, address: u64) -> bool {
        let data = &self.image.data;
        if let (0, Some(names)) = (address, &data.names_at_zero) {
            let own = self.name(variable).unwrap_or_default();
            return names.iter().any(|name| name.contains(&*own));
        }
        // Fortran's common blocks and equivalences put several variables in one symbol.
        let is_fortran =
            variable.unit.language.and_then(|it| it.static_string()).is_some_and(|it| it.contains("Fortran"));
        let least_tombstone = highest_address(variable.unit.data.encoding.address_size) - 1;
        address < least_tombstone && data.may_hold(address, is_fortran)
    }
}

/// The address in `.debug_addr` from which a function's own address is an offset. If the function was kept, it lies
/// in the function's section.
fn base_address(function: &Entry<'_>) -> Option<u64> {
    let unit = function.unit;
    let index = match function.get(dw::DW_AT_ranges) {
        Some(list) => match unit.raw_ranges(list).ok()?.next().ok()?? {
            RawRngListEntry::BaseAddressx { addr } => addr,
            _ => return None,
        },
        None => match function.get(dw::DW_AT_low_pc)? {
            value @ (Value::AddressIndexPlus(..) | Value::Block(_)) => unit.index_and_offset(value)?.0,
            _ => return None,
        },
    };
    unit.indexed_address(index).ok()
}
