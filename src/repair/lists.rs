//! Editing location lists and encoding them, for a little-endian program with 8-byte addresses.
//!
//! *Junk* is a part of a location in which the audit has proved that a debugger would show a wrong value. A variable's
//! *holder* is the debug entry that has its `DW_AT_location`.

use gimli::{Reader, constants as dw, leb128::write::Leb128};

use crate::dwarf::{Damage, Entry, ListEntry, Program, Slice, Unit, Value, steps_over};
use crate::measure::lost_values::Subject;
use crate::model::{Span, spans};

/// The variable's location list with its junk cut out, and with the `added` entries. A single expression is treated as
/// a list that covers all the address ranges of its `function`.
///
/// Returns None if the list has a default entry, since that entry would then apply wherever junk has been cut out.
pub fn edited(subject: &Subject<'_>, function: &[Span], added: &[ListEntry]) -> Result<Option<Vec<ListEntry>>, Damage> {
    let mut cut: Vec<Span> = added.iter().map(|entry| entry.span).chain(subject.junk.iter().copied()).collect();
    spans::normalize(&mut cut);
    let (mut entries, mut has_default) = (Vec::new(), false);
    let mut keep = |span: Option<Span>, expression: &[u8]| {
        let entry = |span| ListEntry { span, expression: expression.into() };
        match span {
            None => has_default = true,
            // GCC gives an empty range to a location that holds between two statements at one address. These are kept,
            // with one exception: gdb does read such a range at a function's start, so there it goes with the junk.
            Some(span) if span.is_empty() => {
                let is_cut = span.start == subject.variable.function_start && spans::contains(&cut, span.start);
                if span.start == span.end && !is_cut {
                    entries.push(entry(span));
                }
            }
            Some(span) => entries.extend(spans::outside(&cut, span).map(entry)),
        }
    };
    match list_of(subject.holder)? {
        Value::Block(expression) => {
            for &span in function {
                keep(Some(span), expression);
            }
        }
        list => _ = subject.holder.unit.each_location(list, keep)?,
    }
    entries.extend_from_slice(added);
    entries.sort_by_key(|entry| entry.span.start);
    Ok(if has_default { None } else { Some(entries) })
}

fn list_of(holder: Entry<'_>) -> Result<Value<'_>, Damage> {
    holder.get(dw::DW_AT_location).ok_or_else(|| Damage::new("a variable has lost its location"))
}

/// Appends a list as it is stored.
pub fn copy(out: &mut Vec<u8>, program: &Program<'_>, unit: &Unit<'_>, list: Value<'_>) -> Result<(), Damage> {
    let stored = unit.stored_list(program.image.sections.get(unit.list_section()), list)?;
    out.extend(stored);
    end_list(out, unit);
    program.spend(steps_over(stored.len()))
}

/// The bytes from the variable's `DW_AT_GNU_locviews` to the end of the section. Nothing marks where its view numbers
/// end: the caller reads one pair for each entry of the variable's list.
fn views_of<'p>(program: &'p Program<'p>, holder: Entry<'p>) -> Slice<'p> {
    let offset = holder.get(dw::DW_AT_GNU_locviews).and_then(Value::section_offset).unwrap_or(usize::MAX);
    holder.unit.slice(program.image.sections.get(holder.unit.list_section()).get(offset..).unwrap_or_default())
}

pub fn copy_views<'p>(out: &mut Vec<u8>, program: &'p Program<'p>, holder: Entry<'p>) -> Result<(), Damage> {
    let mut views = views_of(program, holder);
    holder.unit.each_location(list_of(holder)?, |span, _| {
        if span.is_some() {
            append_pair(out, read_pair(&mut views));
        }
    })?;
    Ok(())
}

fn read_pair(views: &mut Slice<'_>) -> [u64; 2] {
    let at_start = views.read_uleb128().unwrap_or(0);
    let at_end = views.read_uleb128().unwrap_or(0);
    [at_start, at_end]
}

fn append_pair(out: &mut Vec<u8>, pair: [u64; 2]) {
    for view in pair {
        out.extend(Leb128::unsigned(view).bytes());
    }
}

/// Appends the view numbers for an edited list. GCC keeps two for each entry, one for the start of its range and one
/// for the end. A start or end that has not moved keeps its view. Any other gets view 0, which is the first at its
/// address.
pub fn append_views<'p>(
    out: &mut Vec<u8>,
    program: &'p Program<'p>,
    holder: Entry<'p>,
    entries: &[ListEntry],
) -> Result<(), Damage> {
    let mut views = views_of(program, holder);
    let mut originals = Vec::new();
    holder.unit.each_location(list_of(holder)?, |span, expression| {
        if let Some(span) = span {
            originals.push((span, expression, read_pair(&mut views)));
        }
    })?;
    originals.sort_by_key(|(span, ..)| span.start);
    let mut unused = &originals[..];
    for entry in entries {
        // Whether the entry is this original one, or a part of it.
        let is_source = |(span, expression, _): &(Span, &[u8], _)| {
            span.start <= entry.span.start && entry.span.end <= span.end && *expression == &entry.expression[..]
        };
        let mut pair = [0, 0];
        let mut candidates = unused.iter().take_while(|(span, ..)| span.start <= entry.span.start);
        if let Some(index) = candidates.position(is_source) {
            let (span, _, [view_at_start, view_at_end]) = unused[index];
            if span.start == entry.span.start {
                pair[0] = view_at_start;
            }
            if span.end == entry.span.end {
                pair[1] = view_at_end;
                unused = &unused[index + 1..];
            } else {
                // A later entry may be another part of the same original.
                unused = &unused[index..];
            }
        }
        append_pair(out, pair);
    }
    Ok(())
}

/// Appends these entries as one list, in the format of the unit's DWARF version.
pub fn append(out: &mut Vec<u8>, unit: &Unit<'_>, entries: &[ListEntry]) {
    if unit.header.version() < 5 {
        append_version_4(out, entries);
    } else {
        append_version_5(out, entries);
    }
    end_list(out, unit);
}

fn end_list(out: &mut Vec<u8>, unit: &Unit<'_>) {
    if unit.header.version() < 5 {
        out.extend([0; 16]);
    } else {
        out.push(dw::DW_LLE_end_of_list.0);
    }
}

fn append_version_4(out: &mut Vec<u8>, entries: &[ListEntry]) {
    // This entry makes the base address zero, so that the others can give whole addresses.
    out.extend([u64::MAX, 0].map(u64::to_le_bytes).as_flattened());
    for ListEntry { span, expression } in entries {
        out.extend([span.start, span.end].map(u64::to_le_bytes).as_flattened());
        out.extend((expression.len() as u16).to_le_bytes());
        out.extend(expression);
    }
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
}
