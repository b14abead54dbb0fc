//! Range and location lists, as stored: nothing is dropped, merged or taken for a tombstone.

use gimli::{
    DebugLocListsIndex, DebugRngListsIndex, DwarfFileType, LocationListsOffset, RangeListsOffset, RawLocListEntry,
    RawRngListEntry, Reader, constants as dw,
};

use super::{Damage, Entry, Slice, Unit, Value, highest_address};
use crate::model::Span;

impl<'d> Unit<'d> {
    fn span(&self, base: u64, start: u64, end: u64) -> Span {
        let mask = highest_address(self.data.encoding.address_size);
        // An offset from a tombstone must not wrap round into real code.
        if base >= mask - 1 {
            return Span { start: base, end: base };
        }
        Span { start: base.wrapping_add(start) & mask, end: base.wrapping_add(end) & mask }
    }

    pub fn raw_ranges(&self, value: Value<'_>) -> gimli::Result<gimli::RawRngListIter<Slice<'d>>> {
        let (lists, encoding) = (&self.dwarf.ranges, self.data.encoding);
        let offset = match value {
            Value::ListIndex(index) => {
                lists.get_offset(encoding, self.bases.ranges, DebugRngListsIndex(index as u32 as usize))?
            }
            _ => {
                let offset = value.section_offset().ok_or(gimli::Error::UnsupportedOffset)?;
                let is_gnu_split = self.dwarf.file_type == DwarfFileType::Dwo && encoding.version < 5;
                RangeListsOffset(offset.wrapping_add(if is_gnu_split { self.bases.ranges.0 } else { 0 }))
            }
        };
        lists.raw_ranges(offset, encoding)
    }

    pub fn raw_locations(&self, value: Value<'_>) -> gimli::Result<gimli::RawLocListIter<Slice<'d>>> {
        self.locations_at(self.location_offset(value)?)
    }

    /// The section that holds the unit's location lists.
    pub fn list_section(&self) -> gimli::SectionId {
        if self.data.encoding.version < 5 { gimli::SectionId::DebugLoc } else { gimli::SectionId::DebugLocLists }
    }

    /// The number of offsets in the unit's table of location lists. None if it has no table, or a damaged one.
    pub fn indexed_list_count(&self) -> Option<u64> {
        let base = self.root().ok()?.get(dw::DW_AT_loclists_base)?.section_offset()?;
        // The count is the last field of the header, which ends at the base.
        let mut input = self.loclists_section();
        input.skip(base.checked_sub(size_of::<u32>())?).ok()?;
        let count = input.read_u32().ok()?;
        (count as usize <= input.len() / size_of::<u32>()).then_some(count.into())
    }

    fn loclists_section(&self) -> Slice<'d> {
        // gimli has no accessor for the section, but `borrow` passes `.debug_loc` and then `.debug_loclists` to this
        // closure. The one passed last stays in `section`.
        let mut section = self.slice(&[]);
        self.dwarf.locations.borrow(|lent| std::mem::replace(&mut section, *lent));
        section
    }

    /// The bytes of a list up to the end of its last expression. `section` is the one that holds it.
    pub fn stored_list<'s>(&self, section: &'s [u8], list: Value<'_>) -> Result<&'s [u8], Damage> {
        let start = self.location_offset(list)?.0;
        let mut end = start;
        self.each_location(list, |_, expression| {
            // The expression is a slice of the section, so the difference of their pointers is an offset.
            end = expression.as_ptr_range().end.addr() - section.as_ptr().addr();
        })?;
        section.get(start..end).ok_or_else(|| Damage::new("a location list lies outside its section"))
    }

    fn location_offset(&self, value: Value<'_>) -> gimli::Result<LocationListsOffset> {
        match value {
            Value::ListIndex(index) => {
                let index = DebugLocListsIndex(index as u32 as usize);
                self.dwarf.locations.get_offset(self.data.encoding, self.bases.locations, index)
            }
            _ => value.section_offset().map(LocationListsOffset).ok_or(gimli::Error::UnsupportedOffset),
        }
    }

    fn locations_at(&self, offset: LocationListsOffset) -> gimli::Result<gimli::RawLocListIter<Slice<'d>>> {
        match self.dwarf.file_type {
            DwarfFileType::Main => self.dwarf.locations.raw_locations(offset, self.data.encoding),
            DwarfFileType::Dwo => self.dwarf.locations.raw_locations_dwo(offset, self.data.encoding),
        }
    }

    /// The offset after a list's next `DW_LLE_GNU_view_pair`, which GCC can put before each entry.
    ///
    /// gimli fails at a view pair without saying where it is. So the search starts after `last`, the last expression
    /// that was read, or at `start` if none was. Only base address entries can come in between.
    #[cold]
    fn after_view_pair(
        &self,
        start: LocationListsOffset,
        last: Option<Slice<'d>>,
    ) -> gimli::Result<LocationListsOffset> {
        let section = self.loclists_section();
        if self.data.encoding.version < 5 {
            return Err(gimli::Error::UnknownLocListsEntry(dw::DW_LLE_GNU_view_pair));
        }
        let mut input = section;
        input.skip(last.map_or(start.0, |last| last.offset_from(section) + last.len()))?;
        loop {
            match gimli::DwLle(input.read_u8()?) {
                dw::DW_LLE_base_address => input.skip(self.data.encoding.address_size.into())?,
                dw::DW_LLE_base_addressx => input.skip_leb128()?,
                _ => {
                    input.skip_leb128()?;
                    input.skip_leb128()?;
                    return Ok(LocationListsOffset(input.offset_from(section)));
                }
            }
        }
    }

    /// Returns the number of entries read.
    fn each_range(&self, value: Value<'_>, spans: &mut Vec<Span>) -> gimli::Result<u64> {
        let (mut base, mut count) = (self.low_pc, 0);
        let mut list = self.raw_ranges(value)?;
        while let Some(entry) = list.next()? {
            count += 1;
            spans.push(match entry {
                RawRngListEntry::OffsetPair { begin, end } | RawRngListEntry::AddressOrOffsetPair { begin, end } => {
                    self.span(base, begin, end)
                }
                RawRngListEntry::StartEnd { begin, end } => Span { start: begin, end },
                RawRngListEntry::StartLength { begin, length } => self.span(begin, 0, length),
                RawRngListEntry::StartxLength { begin, length } => self.span(self.indexed_address(begin)?, 0, length),
                RawRngListEntry::StartxEndx { begin, end } => {
                    Span { start: self.indexed_address(begin)?, end: self.indexed_address(end)? }
                }
                RawRngListEntry::BaseAddress { addr } => {
                    base = addr;
                    continue;
                }
                RawRngListEntry::BaseAddressx { addr } => {
                    base = self.indexed_address(addr)?;
                    continue;
                }
            });
        }
        Ok(count)
    }

    /// Calls `visit` with each entry's span and expression. A default entry has no span. Returns the number of entries.
    #[inline]
    pub fn each_location(
        &self,
        value: Value<'_>,
        mut visit: impl FnMut(Option<Span>, &'d [u8]),
    ) -> Result<u64, Damage> {
        let mut read = || -> gimli::Result<u64> {
            let (mut base, mut count) = (self.low_pc, 0);
            let (mut start, mut last) = (self.location_offset(value)?, None);
            let mut list = self.locations_at(start)?;
            loop {
                let entry = match list.next() {
                    Ok(Some(entry)) => entry,
                    Ok(None) => break,
                    Err(gimli::Error::UnknownLocListsEntry(dw::DW_LLE_GNU_view_pair)) => {
                        start = self.after_view_pair(start, last.take())?;
                        list = self.locations_at(start)?;
                        count += 1;
                        continue;
                    }
                    Err(cause) => return Err(cause),
                };
                count += 1;
                let (span, expression) = match entry {
                    RawLocListEntry::OffsetPair { begin, end, data }
                    | RawLocListEntry::AddressOrOffsetPair { begin, end, data } => {
                        (Some(self.span(base, begin, end)), data)
                    }
                    RawLocListEntry::StartEnd { begin, end, data } => (Some(Span { start: begin, end }), data),
                    RawLocListEntry::StartLength { begin, length, data } => (Some(self.span(begin, 0, length)), data),
                    RawLocListEntry::StartxLength { begin, length, data } => {
                        (Some(self.span(self.indexed_address(begin)?, 0, length)), data)
                    }
                    RawLocListEntry::StartxEndx { begin, end, data } => {
                        (Some(Span { start: self.indexed_address(begin)?, end: self.indexed_address(end)? }), data)
                    }
                    RawLocListEntry::DefaultLocation { data } => (None, data),
                    RawLocListEntry::BaseAddress { addr } => {
                        base = addr;
                        continue;
                    }
                    RawLocListEntry::BaseAddressx { addr } => {
                        base = self.indexed_address(addr)?;
                        continue;
                    }
                };
                last = Some(expression.0);
                visit(span, expression.0.slice());
            }
            Ok(count)
        };
        read().map_err(|cause| Damage::new(format_args!("a location list is unreadable ({})", Damage::from(cause))))
    }
}

impl Entry<'_> {
    /// Appends the entry's address ranges. Returns the number of list entries read.
    #[inline]
    pub fn ranges(&self, spans: &mut Vec<Span>) -> Result<u64, Damage> {
        let unit = self.unit;
        if let Some(list) = self.get(dw::DW_AT_ranges) {
            let unreadable = |cause| Damage::new(format_args!("a range list is unreadable ({})", Damage::from(cause)));
            return unit.each_range(list, spans).map_err(unreadable);
        }
        let (Some(low), Some(high)) = (self.get(dw::DW_AT_low_pc), self.get(dw::DW_AT_high_pc)) else { return Ok(0) };
        let address = |value| unit.address(value).ok_or_else(|| Damage::new("an address is missing from .debug_addr"));
        spans.push(match high.unsigned() {
            Some(size) => unit.span(address(low)?, 0, size),
            None => Span { start: address(low)?, end: address(high)? },
        });
        Ok(1)
    }
}
