//! Editing location lists, and writing them into the debug sections.
//!
//! New lists go at the end of their section, and each variable's attribute is pointed at its new list. No entry of
//! `.debug_info` moves, so accelerator tables stay valid.

use gimli::{Reader, SectionId, constants as dw, leb128::write::Leb128};

use super::subject::Subject;
use crate::dwarf::{Damage, Entry, ListEntry, Program, ReplacedLists, Value};
use crate::model::{Span, spans};

/// The subject's list without its junk, and with these locations. None if the list has a default entry, which would
/// apply wherever something is taken away.
pub fn edited(subject: &Subject<'_>, added: &[ListEntry]) -> Result<Option<Vec<ListEntry>>, Damage> {
    let mut cut: Vec<Span> = added.iter().map(|entry| entry.span).chain(subject.junk.iter().copied()).collect();
    spans::normalize(&mut cut);
    let (mut entries, mut has_default) = (Vec::new(), false);
    subject.holder.unit.each_location(list_of(subject.holder)?, |span, expression| {
        let entry = |span| ListEntry { span, expression: expression.into() };
        match span {
            None => has_default = true,
            // GCC's empty ranges hold between two statements at one address. gdb reads the one at a function's start.
            Some(span) if span.is_empty() => {
                let is_cut = span.start == subject.variable.function_start && spans::contains(&cut, span.start);
                if span.start == span.end && !is_cut {
                    entries.push(entry(span));
                }
            }
            Some(span) => entries.extend(spans::outside(&cut, span).map(entry)),
        }
    })?;
    entries.extend_from_slice(added);
    entries.sort_by_key(|entry| entry.span.start);
    Ok(if has_default { None } else { Some(entries) })
}

fn list_of(holder: Entry<'_>) -> Result<Value<'_>, Damage> {
    holder.get(dw::DW_AT_location).ok_or_else(|| Damage::new("a variable has lost its location"))
}

/// A section as it is, with some bytes overwritten and some appended.
pub struct EditedSection<'p> {
    pub id: SectionId,
    original: &'p [u8],
    /// An offset in the section, and the 32-bit number to write there.
    patches: Vec<(usize, u32)>,
    appended: Vec<u8>,
}

impl<'p> EditedSection<'p> {
    fn new(program: &'p Program<'p>, id: SectionId) -> Self {
        Self { id, original: program.image.sections.get(id), patches: Vec::new(), appended: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.original.len() + self.appended.len()
    }

    fn end(&self) -> Result<u32, Damage> {
        self.len().try_into().map_err(|_| Damage::new("its location lists would pass the 4 GiB of 32-bit DWARF"))
    }

    pub fn write(&self, out: &mut dyn std::io::Write) -> std::io::Result<()> {
        let mut done = 0;
        for &(offset, number) in &self.patches {
            out.write_all(&self.original[done..offset])?;
            out.write_all(&number.to_le_bytes())?;
            done = offset + size_of::<u32>();
        }
        out.write_all(&self.original[done..])?;
        out.write_all(&self.appended)
    }

    /// Sorts the patches, which `write` relies on.
    fn check_patches(&mut self) -> Result<(), Damage> {
        self.patches.sort_unstable();
        let starts = self.patches.iter().map(|&(offset, _)| offset).chain([self.original.len()]);
        let is_sound = Vec::from_iter(starts).is_sorted_by(|a, b| a + size_of::<u32>() <= *b);
        if is_sound { Ok(()) } else { Err(Damage::new("two variables share one index of a location list")) }
    }
}

/// The header of a DWARF 5 table of lists: its length, which is filled in later, the version, 8-byte addresses, no
/// segments, and no offsets.
const TABLE_HEADER: [u8; 12] = [0, 0, 0, 0, 5, 0, 8, 0, 0, 0, 0, 0];

/// The sections that change. The program has to be little-endian, with 8-byte addresses.
pub fn edited_sections<'p>(program: &'p Program<'p>, lists: &ReplacedLists) -> Result<Vec<EditedSection<'p>>, Damage> {
    let [mut info, mut version_4, mut version_5] =
        [SectionId::DebugInfo, SectionId::DebugLoc, SectionId::DebugLocLists].map(|id| EditedSection::new(program, id));
    let mut lists = Vec::from_iter(lists);
    lists.sort_unstable_by_key(|(id, _)| **id);
    for (&id, entries) in lists {
        let holder = program.entry(id).ok_or_else(|| Damage::new("a variable's entry is malformed"))?;
        let unit = holder.unit;
        if unit.skeleton.is_some() {
            return Err(Damage::new("it has split DWARF; build without -gsplit-dwarf"));
        }
        if unit.header.version() < 4 || unit.header.format() != gimli::Format::Dwarf32 || unit.file != 0 {
            return Err(Damage::new("only 32-bit DWARF 4 and 5 are written; build with -gdwarf-5"));
        }
        let section = if unit.header.version() == 4 { &mut version_4 } else { &mut version_5 };
        if section.id == SectionId::DebugLocLists && section.appended.is_empty() {
            section.appended.extend(TABLE_HEADER);
        }
        if let Some(attribute) = holder.offset_in_section(dw::DW_AT_GNU_locviews) {
            info.patches.push((attribute, section.end()?));
            append_views(section, holder, entries)?;
        }
        match (list_of(holder)?, holder.offset_in_section(dw::DW_AT_location)) {
            (Value::ListIndex(index), _) => {
                // The unit's table has an offset for each index, counted from the table's start.
                let table = unit.location_table();
                section.patches.push((table + size_of::<u32>() * index as usize, section.end()? - table as u32));
            }
            (_, Some(attribute)) => info.patches.push((attribute, section.end()?)),
            (_, None) => return Err(Damage::new("a variable names its location list in an unusual form")),
        }
        if section.id == SectionId::DebugLoc {
            append_version_4(&mut section.appended, entries);
        } else {
            append_version_5(&mut section.appended, entries);
        }
    }
    if let Some((length, table)) = version_5.appended.split_first_chunk_mut() {
        *length = (table.len() as u32).to_le_bytes();
    }
    let mut sections = vec![info, version_4, version_5];
    sections.retain(|section| !section.patches.is_empty() || !section.appended.is_empty());
    sections.iter_mut().try_for_each(EditedSection::check_patches)?;
    Ok(sections)
}

/// GCC keeps a pair of view numbers for each entry of a list. An end that has not moved keeps its view. Any other has
/// view 0, which is the first at its address.
fn append_views(section: &mut EditedSection<'_>, holder: Entry<'_>, entries: &[ListEntry]) -> Result<(), Damage> {
    let offset = holder.get(dw::DW_AT_GNU_locviews).and_then(Value::section_offset).unwrap_or(usize::MAX);
    let mut views = holder.unit.slice(section.original.get(offset..).unwrap_or_default());
    let mut originals = Vec::new();
    holder.unit.each_location(list_of(holder)?, |span, expression| {
        let pair = [(); 2].map(|()| views.read_uleb128().unwrap_or(0));
        originals.extend(span.map(|span| (span, expression, pair)));
    })?;
    originals.sort_by_key(|(span, ..)| span.start);
    let mut unused = &originals[..];
    for entry in entries {
        let is_source = |(span, expression, _): &(Span, &[u8], _)| {
            span.start <= entry.span.start && entry.span.end <= span.end && *expression == &entry.expression[..]
        };
        let mut pair = [0, 0];
        let mut candidates = unused.iter().take_while(|(span, ..)| span.start <= entry.span.start);
        if let Some(index) = candidates.position(is_source) {
            let (span, _, [first, last]) = unused[index];
            pair = [
                if span.start == entry.span.start { first } else { 0 },
                if span.end == entry.span.end { last } else { 0 },
            ];
            unused = &unused[index + usize::from(span.end == entry.span.end)..];
        }
        pair.into_iter().for_each(|view| section.appended.extend(Leb128::unsigned(view).bytes()));
    }
    Ok(())
}

fn append_version_4(out: &mut Vec<u8>, entries: &[ListEntry]) {
    // This entry makes the base address zero, so that the others can give whole addresses.
    out.extend([u64::MAX, 0].map(u64::to_le_bytes).as_flattened());
    for ListEntry { span, expression } in entries {
        out.extend([span.start, span.end].map(u64::to_le_bytes).as_flattened());
        out.extend((expression.len() as u16).to_le_bytes());
        out.extend(expression);
    }
    out.extend([0; 16]);
}

fn append_version_5(out: &mut Vec<u8>, entries: &[ListEntry]) {
    let base = entries.first().map_or(0, |first| first.span.start);
    if !entries.is_empty() {
        out.push(dw::DW_LLE_base_address.0);
        out.extend(base.to_le_bytes());
    }
    for ListEntry { span, expression } in entries {
        out.push(dw::DW_LLE_offset_pair.0);
        for number in [span.start - base, span.end - base, expression.len() as u64] {
            out.extend(Leb128::unsigned(number).bytes());
        }
        out.extend(expression);
    }
    out.push(dw::DW_LLE_end_of_list.0);
}
