//! The debug sections of the repaired copy.
//!
//! The sections of location lists are laid out again, unit by unit, as a compiler would. They then hold no list that
//! nothing refers to, and each list lies in its own unit's table. A list that has not changed is copied as it is
//! stored. In `.debug_info` bytes are only overwritten. No entry moves, so accelerator tables stay valid.

use std::io::{self, Write};

use gimli::{DwAt, SectionId, constants as dw};
use rayon::prelude::*;

use super::entries::{EntryRewriter, ListName};
use super::lists;
use crate::dwarf::{Damage, Entry, ListEntry, Program, ReplacedLists, Unit, Value, steps_over};
use crate::model::GapKind;

/// The attributes that can name a location list (DWARF 5, table 7.5).
const LIST_ATTRIBUTES: [DwAt; 9] = [
    dw::DW_AT_location,
    dw::DW_AT_string_length,
    dw::DW_AT_return_addr,
    dw::DW_AT_data_member_location,
    dw::DW_AT_frame_base,
    dw::DW_AT_segment,
    dw::DW_AT_static_link,
    dw::DW_AT_use_location,
    dw::DW_AT_vtable_elem_location,
];
const OFFSET_SIZE: usize = size_of::<u32>();
/// A DWARF 5 table of lists starts with its length, the version, the sizes of an address and a segment, and the
/// number of its offsets.
const TABLE_HEADER_SIZE: usize = 12;

/// What changes in one unit.
struct UnitEdit<'p> {
    unit: &'p Unit<'p>,
    /// The unit's part of the new `.debug_loc` or `.debug_loclists`.
    lists: Vec<u8>,
    /// The attributes that point into that section. Each is given by its offset in the unit, with the position in
    /// `lists` that it must point to.
    pointers: Vec<(u32, u32)>,
    /// The entries that are rewritten, each with its offset in the unit.
    entries: Vec<(u32, Vec<u8>)>,
    /// A table of abbreviations to use in place of its own, or empty if it keeps its own.
    abbreviations: Vec<u8>,
}

pub struct EditedSections<'p> {
    program: &'p Program<'p>,
    /// In file order.
    units: Vec<UnitEdit<'p>>,
}

impl<'p> EditedSections<'p> {
    pub fn new(program: &'p Program<'p>, lists: &ReplacedLists) -> Result<Self, Damage> {
        if lists.is_empty() {
            return Ok(Self { program, units: Vec::new() });
        }
        if lists.keys().any(|id| program.unit(id.unit).skeleton.is_some()) {
            return Err(Damage::new("it has split DWARF; build without -gsplit-dwarf"));
        }
        if lists.keys().map(|id| program.unit(id.unit)).any(|unit| unit.header.version() < 4 || unit.file != 0) {
            return Err(unsupported_dwarf());
        }
        if program.gaps.iter().any(|gap| gap.kind == GapKind::CorruptUnit) {
            return Err(Damage::new("it has a corrupt unit, whose location lists would be lost"));
        }
        let is_in_info = |unit: &&Unit<'_>| unit.file == 0 && unit.header.section() == SectionId::DebugInfo;
        let edit = |unit| UnitWriter::new(program, unit, lists).run();
        let units: Vec<_> = program.units.par_iter().filter(is_in_info).map(edit).collect();
        let sections = Self { program, units: units.into_iter().collect::<Result<_, _>>()? };
        if sections.changed().any(|id| u32::try_from(sections.len(id)).is_err() && id != SectionId::DebugInfo) {
            return Err(Damage::new("its location lists would pass the 4 GiB of 32-bit DWARF"));
        }
        Ok(sections)
    }

    /// The sections whose contents differ in the copy.
    pub fn changed(&self) -> impl Iterator<Item = SectionId> {
        let all = [SectionId::DebugInfo, SectionId::DebugAbbrev, SectionId::DebugLoc, SectionId::DebugLocLists];
        all.into_iter().filter(|&id| match id {
            SectionId::DebugInfo => !self.units.is_empty(),
            _ => self.units.iter().any(|edit| !edit.part_of(id).is_empty()),
        })
    }

    /// What stays of the section as it was. The units' parts follow it.
    fn kept(&self, id: SectionId) -> &'p [u8] {
        match id {
            SectionId::DebugLoc | SectionId::DebugLocLists => &[],
            _ => self.program.image.sections.get(id),
        }
    }

    pub fn len(&self, id: SectionId) -> usize {
        self.kept(id).len() + self.units.iter().map(|edit| edit.part_of(id).len()).sum::<usize>()
    }

    pub fn write(&self, id: SectionId, out: &mut dyn Write) -> io::Result<()> {
        if id == SectionId::DebugInfo {
            return self.write_info(out);
        }
        out.write_all(self.kept(id))?;
        self.units.iter().try_for_each(|edit| out.write_all(edit.part_of(id)))
    }

    fn write_info(&self, out: &mut dyn Write) -> io::Result<()> {
        let original = self.kept(SectionId::DebugInfo);
        // How much of the original has been written.
        let mut done = 0;
        let mut bytes = Vec::new();
        // Where the next unit's lists start, in `.debug_loc` and in `.debug_loclists`.
        let (mut version_4_end, mut version_5_end) = (0, 0);
        let mut abbreviations_end = self.kept(SectionId::DebugAbbrev).len();
        for edit in &self.units {
            let header = &edit.unit.header;
            self.program.will_read(header);
            edit.unit.data.bytes.clone_into(&mut bytes);
            let mut overwrite = |offset: u32, new: &[u8]| bytes[offset as usize..][..new.len()].copy_from_slice(new);
            for (offset, entry) in &edit.entries {
                overwrite(*offset, entry);
            }
            let lists_end = if header.version() < 5 { &mut version_4_end } else { &mut version_5_end };
            for &(offset, position) in &edit.pointers {
                overwrite(offset, &(*lists_end + position).to_le_bytes());
            }
            *lists_end += edit.lists.len() as u32;
            if !edit.abbreviations.is_empty() {
                // The table's offset follows the length and the version, and in DWARF 5 two more bytes.
                overwrite(if header.version() < 5 { 6 } else { 8 }, &(abbreviations_end as u32).to_le_bytes());
                abbreviations_end += edit.abbreviations.len();
            }
            out.write_all(&original[done..header.offset().0])?;
            out.write_all(&bytes)?;
            done = header.offset().0 + bytes.len();
        }
        out.write_all(&original[done..])
    }
}

impl UnitEdit<'_> {
    fn part_of(&self, id: SectionId) -> &[u8] {
        match id {
            SectionId::DebugAbbrev => &self.abbreviations,
            _ if id == self.unit.list_section() => &self.lists,
            _ => &[],
        }
    }
}

fn unsupported_dwarf() -> Damage {
    Damage::new("only 32-bit DWARF 4 and 5 are written; build with -gdwarf-5")
}

/// Makes the edit of one unit.
struct UnitWriter<'a, 'p> {
    program: &'p Program<'p>,
    replaced: &'a ReplacedLists,
    rewriter: EntryRewriter<'p>,
    edit: UnitEdit<'p>,
    /// For each index of the unit's table, the list that replaces the one there, if any does.
    indexed: Vec<Option<&'a [ListEntry]>>,
}

impl<'a, 'p> UnitWriter<'a, 'p> {
    fn new(program: &'p Program<'p>, unit: &'p Unit<'p>, replaced: &'a ReplacedLists) -> Self {
        let edit =
            UnitEdit { unit, lists: Vec::new(), pointers: Vec::new(), entries: Vec::new(), abbreviations: Vec::new() };
        let indexed = vec![None; unit.indexed_list_count().unwrap_or(0) as usize];
        Self { program, replaced, rewriter: EntryRewriter::new(unit), edit, indexed }
    }

    fn run(mut self) -> Result<UnitEdit<'p>, Damage> {
        let unit = self.edit.unit;
        let (encoding, root) = (unit.data.encoding, unit.root()?);
        if encoding.format != gimli::Format::Dwarf32 || encoding.address_size != 8 || unit.data.big_endian {
            return Err(unsupported_dwarf());
        }
        self.program.will_read(&unit.header);
        self.program.spend(steps_over(self.indexed.len()))?;
        let mut cursor = root.descendants()?;
        while let Some((entry, _)) = cursor.next()? {
            self.add_lists_of(entry)?;
        }
        let base = root.attributes().find(|(field, _)| field.name == dw::DW_AT_loclists_base);
        if encoding.version >= 5 && (base.is_some() || !self.edit.lists.is_empty()) {
            self.make_table()?;
            if let Some((_, range)) = base.filter(|(_, range)| range.len() == OFFSET_SIZE) {
                self.edit.pointers.push((range.start as u32, TABLE_HEADER_SIZE as u32));
            }
        }
        self.edit.abbreviations = self.rewriter.abbreviations();
        self.program.spend(self.edit.abbreviations.len() as u64)?;
        self.edit.lists.shrink_to_fit();
        self.edit.pointers.shrink_to_fit();
        Ok(self.edit)
    }

    /// Adds each list that the entry names to the unit's lists, as a copy or as its replacement.
    fn add_lists_of(&mut self, entry: Entry<'p>) -> Result<(), Damage> {
        let replacement = if entry.has(dw::DW_AT_location) { self.replaced.get(&entry.id()) } else { None };
        // Before DWARF 4, an offset in another section had the form of a plain number.
        let offset_form = if entry.unit.header.version() < 4 { dw::DW_FORM_data4 } else { dw::DW_FORM_sec_offset };
        match (replacement, entry.get(dw::DW_AT_location)) {
            (Some(list), Some(Value::Block(_))) => return self.add_first_list(entry, list),
            (Some(list), Some(Value::ListIndex(index))) => match self.indexed.get_mut(index as usize) {
                Some(slot @ None) => *slot = Some(list),
                _ => return Err(Damage::new("a variable has no index of its own for its location list")),
            },
            // These need nothing here: no list at all, an unchanged one in the unit's table, and one that is named by
            // its offset, which the loop below moves.
            (_, None | Some(Value::Block(_))) => {}
            (None, Some(Value::ListIndex(index))) if index < self.indexed.len() as u64 => {}
            _ if entry.attributes().any(|(it, _)| (it.name, it.form) == (dw::DW_AT_location, offset_form)) => {}
            // The list would move, and the variable would still point to where it was.
            _ => return Err(Damage::new("a variable names its location list in an unusual form")),
        }
        if !entry.has_form(offset_form) {
            return Ok(());
        }
        let offsets = || entry.attributes().filter(|(field, _)| field.form == offset_form);
        for (field, range) in offsets().filter(|(field, _)| LIST_ATTRIBUTES.contains(&field.name)) {
            let Some(list) = entry.get(field.name) else { continue };
            let is_location = field.name == dw::DW_AT_location;
            let replacement = if is_location { replacement } else { None };
            if is_location && let Some((_, views)) = offsets().find(|(field, _)| field.name == dw::DW_AT_GNU_locviews) {
                self.point_here(views.start);
                match replacement {
                    Some(entries) => lists::append_views(&mut self.edit.lists, self.program, entry, entries)?,
                    None => lists::copy_views(&mut self.edit.lists, self.program, entry)?,
                }
            }
            self.point_here(range.start);
            match replacement {
                Some(entries) => lists::append(&mut self.edit.lists, entry.unit, entries),
                None => lists::copy(&mut self.edit.lists, self.program, entry.unit, list)?,
            }
        }
        Ok(())
    }

    /// Gives a list to a variable that had a single expression.
    fn add_first_list(&mut self, entry: Entry<'p>, list: &'a [ListEntry]) -> Result<(), Damage> {
        let rewritten = self.rewriter.rewrite(entry).ok_or_else(|| Damage::new("an entry has no room for a list"))?;
        let offset = entry.id().offset;
        match rewritten.list {
            ListName::NextIndex => self.indexed.push(Some(list)),
            ListName::OffsetAt(position) => {
                self.point_here(offset as usize + position);
                lists::append(&mut self.edit.lists, entry.unit, list);
            }
        }
        self.edit.entries.push((offset, rewritten.bytes));
        Ok(())
    }

    /// Makes the attribute at this offset in the unit point to what is appended next.
    fn point_here(&mut self, attribute: usize) {
        self.edit.pointers.push((attribute as u32, self.edit.lists.len() as u32));
    }

    /// Makes the unit's DWARF 5 table. It has a header, an offset for each index, the lists that are named by index,
    /// and last the lists that have been added so far, which are named by offset.
    fn make_table(&mut self) -> Result<(), Damage> {
        let unit = self.edit.unit;
        let mut table = vec![0; TABLE_HEADER_SIZE + OFFSET_SIZE * self.indexed.len()];
        for (index, replacement) in self.indexed.iter().enumerate() {
            let offset = (table.len() - TABLE_HEADER_SIZE) as u32;
            table[TABLE_HEADER_SIZE + OFFSET_SIZE * index..][..OFFSET_SIZE].copy_from_slice(&offset.to_le_bytes());
            match replacement {
                Some(entries) => lists::append(&mut table, unit, entries),
                None => lists::copy(&mut table, self.program, unit, Value::ListIndex(index as u64))?,
            }
        }
        for (_, position) in &mut self.edit.pointers {
            *position += table.len() as u32;
        }
        table.append(&mut self.edit.lists);
        let length = (table.len() - OFFSET_SIZE) as u32;
        // Version 5 in two bytes, addresses of 8 bytes, and no segment selectors.
        let format = [5, 0, 8, 0];
        let count = self.indexed.len() as u32;
        table[..TABLE_HEADER_SIZE].copy_from_slice([length.to_le_bytes(), format, count.to_le_bytes()].as_flattened());
        self.edit.lists = table;
        Ok(())
    }
}
