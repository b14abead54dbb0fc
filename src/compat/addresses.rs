//! Range and location lists as LLVM resolves them: unmerged, in wrapping arithmetic, with few tombstones.

use gimli::{DwOp, Operation, RawLocListEntry, RawRngListEntry, constants as dw};

use crate::dwarf::{Entry, Program, Unit, Value, highest_address, steps_over};
use crate::model::Span;

/// LLVM 22 cannot step over these, so it never sees an entry value that follows one.
const UNKNOWN_OPERATIONS: [DwOp; 12] = [
    dw::DW_OP_const_type,
    dw::DW_OP_deref_type,
    dw::DW_OP_xderef_type,
    dw::DW_OP_reinterpret,
    dw::DW_OP_GNU_uninit,
    dw::DW_OP_GNU_parameter_ref,
    dw::DW_OP_GNU_variable_value,
    dw::DW_OP_GNU_const_type,
    dw::DW_OP_GNU_regval_type,
    dw::DW_OP_GNU_deref_type,
    dw::DW_OP_GNU_convert,
    dw::DW_OP_GNU_reinterpret,
];

/// The bytes that one variable's location covers.
#[derive(Clone, Copy, Default)]
pub struct CoveredBytes {
    pub in_parent: u64,
    pub in_any_scope: u64,
    pub by_entry_value: u64,
}

impl CoveredBytes {
    fn whole(scope_size: u64) -> Self {
        Self { in_parent: scope_size, in_any_scope: scope_size, by_entry_value: 0 }
    }
}

/// Reads the lists of one unit.
pub struct Lists<'p> {
    unit: &'p Unit<'p>,
    base: Option<u64>,
    /// -1 at the unit's address size.
    tombstone: u64,
    /// The work done since this was last taken.
    pub steps: usize,
}

impl<'p> Lists<'p> {
    pub fn new(program: &'p Program<'p>, unit: &'p Unit<'p>) -> Self {
        let holder = unit.skeleton.map_or(unit, |skeleton| program.unit(skeleton));
        let base = holder.root().ok().and_then(|root| root.get(dw::DW_AT_low_pc).or(root.get(dw::DW_AT_entry_pc)));
        let tombstone = highest_address(unit.data.encoding.address_size);
        Self { unit, base: base.and_then(|base| holder.address(base)), tombstone, steps: 0 }
    }

    /// Appends the entry's ranges, unless they are unreadable.
    pub fn ranges(&mut self, entry: &Entry<'_>, spans: &mut Vec<Span>) -> Option<()> {
        if let Some(span) = self.low_and_high(entry) {
            spans.push(span);
            return Some(());
        }
        let Some(list) = entry.get(dw::DW_AT_ranges) else { return Some(()) };
        let earlier = spans.len();
        if self.range_list(list, spans).is_err() {
            spans.truncate(earlier);
            return None;
        }
        Some(())
    }

    fn low_and_high(&self, entry: &Entry<'_>) -> Option<Span> {
        // LLVM does not read the expressions that clang can write for an address.
        let low = entry.get(dw::DW_AT_low_pc).filter(|low| !matches!(low, Value::Block(_)))?;
        let start = self.unit.address(low).filter(|&start| start != self.tombstone)?;
        let high = entry.get(dw::DW_AT_high_pc)?;
        let end = match self.unit.address(high) {
            Some(address) => address,
            None => start.wrapping_add(high.unsigned()?),
        };
        Some(Span { start, end })
    }

    fn range_list(&mut self, list: Value<'_>, spans: &mut Vec<Span>) -> gimli::Result<()> {
        let unit = self.unit;
        // In `.debug_ranges`, -1 already means a new base, so the tombstone there is -2.
        let tombstone = self.tombstone - u64::from(unit.data.encoding.version < 5);
        let address = |index| unit.indexed_address(index).unwrap_or(0);
        let mut base = self.base.unwrap_or(0);
        let mut list = unit.raw_ranges(list)?;
        while let Some(entry) = list.next()? {
            self.steps += 1;
            let span = match entry {
                RawRngListEntry::OffsetPair { begin, end } | RawRngListEntry::AddressOrOffsetPair { begin, end } => {
                    if begin == tombstone || base == tombstone {
                        continue;
                    }
                    offset_span(base, begin, end)
                }
                RawRngListEntry::StartEnd { begin, end } => Span { start: begin, end },
                RawRngListEntry::StartLength { begin, length } => offset_span(begin, 0, length),
                RawRngListEntry::StartxLength { begin, length } => offset_span(address(begin), 0, length),
                RawRngListEntry::StartxEndx { begin, end } => Span { start: address(begin), end: address(end) },
                RawRngListEntry::BaseAddress { addr } => {
                    base = addr;
                    continue;
                }
                RawRngListEntry::BaseAddressx { addr } => {
                    base = address(addr);
                    continue;
                }
            };
            if span.start != tombstone {
                spans.push(span);
            }
        }
        Ok(())
    }

    /// What a variable covers, if it has a location that can be read.
    pub fn coverage(&mut self, entry: &Entry<'_>, scope_size: u64, parent: &[Span]) -> Option<CoveredBytes> {
        if entry.has(dw::DW_AT_const_value) {
            return Some(CoveredBytes::whole(scope_size));
        }
        match entry.get(dw::DW_AT_location)? {
            Value::Block(_) => Some(CoveredBytes::whole(scope_size)),
            Value::Unsigned(_) if self.unit.data.encoding.version > 3 => None,
            list => self.location_list(list, scope_size, parent),
        }
    }

    fn location_list(&mut self, list: Value<'_>, scope_size: u64, parent: &[Span]) -> Option<CoveredBytes> {
        let unit = self.unit;
        let address = |index| unit.indexed_address(index).ok();
        let (mut base, mut coverage, mut has_default) = (self.base, CoveredBytes::default(), false);
        let mut list = unit.raw_locations(list).ok()?;
        while let Some(entry) = list.next().ok()? {
            self.steps += 1;
            let (span, expression) = match entry {
                RawLocListEntry::OffsetPair { begin, end, data }
                | RawLocListEntry::AddressOrOffsetPair { begin, end, data } => (offset_span(base?, begin, end), data),
                RawLocListEntry::StartEnd { begin, end, data } => (Span { start: begin, end }, data),
                RawLocListEntry::StartLength { begin, length, data } => (offset_span(begin, 0, length), data),
                RawLocListEntry::StartxLength { begin, length, data } => {
                    (offset_span(address(begin)?, 0, length), data)
                }
                RawLocListEntry::StartxEndx { begin, end, data } => {
                    (Span { start: address(begin)?, end: address(end)? }, data)
                }
                RawLocListEntry::DefaultLocation { .. } => {
                    has_default = true;
                    continue;
                }
                RawLocListEntry::BaseAddress { addr } => {
                    base = Some(addr);
                    continue;
                }
                RawLocListEntry::BaseAddressx { addr } => {
                    base = Some(address(addr)?);
                    continue;
                }
            };
            self.steps += steps_over(parent.len() + expression.0.len()) as usize;
            let overlap = parent.iter().map(|range| range.clipped_to(span).length()).fold(0, u64::wrapping_add);
            coverage.in_any_scope = coverage.in_any_scope.wrapping_add(wrapping_length(span));
            coverage.in_parent = coverage.in_parent.wrapping_add(overlap);
            if overlap > 0 && self.has_entry_value(expression.0.slice()) {
                coverage.by_entry_value = coverage.by_entry_value.wrapping_add(overlap);
            }
        }
        Some(if has_default { CoveredBytes::whole(scope_size) } else { coverage })
    }

    fn has_entry_value(&self, expression: &[u8]) -> bool {
        let is_entry_value = |&byte: &u8| matches!(DwOp(byte), dw::DW_OP_entry_value | dw::DW_OP_GNU_entry_value);
        if !expression.iter().any(is_entry_value) {
            return false;
        }
        let mut rest = self.unit.slice(expression);
        while let Some(opcode) = rest.slice().first() {
            if is_entry_value(opcode) {
                return true;
            }
            if UNKNOWN_OPERATIONS.contains(&DwOp(*opcode))
                || Operation::parse(&mut rest, self.unit.data.encoding).is_err()
            {
                break;
            }
        }
        false
    }
}

fn offset_span(base: u64, start: u64, end: u64) -> Span {
    Span { start: base.wrapping_add(start), end: base.wrapping_add(end) }
}

pub fn wrapping_length(span: Span) -> u64 {
    span.end.wrapping_sub(span.start)
}
