//! Which namespace, type or function an entry lies in. DWARF has no link from a child to its parent.

use gimli::constants as dw;

use super::{Damage, Entry, Unit};

/// Offsets at which the innermost container changes, and the container's own offset from there on.
#[derive(Default)]
pub struct Nesting(Vec<(u32, Option<u32>)>);

impl<'p> Entry<'p> {
    pub fn container(&self) -> Option<Entry<'p>> {
        let unit = self.unit;
        if unit.is_c() {
            return None;
        }
        // Damage is reported by the walk that measures the unit.
        let changes = &unit.nesting.get_or_init(|| read(unit).unwrap_or_default()).0;
        let changes_so_far = changes.partition_point(|&(offset, _)| offset <= self.id().offset);
        let (_, container) = changes[..changes_so_far].last()?;
        Entry::at(unit, (*container)?)
    }
}

fn read(unit: &Unit<'_>) -> Result<Nesting, Damage> {
    let mut reader = NestingReader::default();
    let mut cursor = unit.root()?.descendants()?;
    while let Some((entry, depth)) = cursor.next()? {
        reader.visit(&entry, depth);
    }
    Ok(reader.nesting)
}

/// Learns a unit's nesting from a walk over all its entries, which may be made for another purpose.
#[derive(Default)]
pub(super) struct NestingReader {
    pub nesting: Nesting,
    /// The depth and offset of each container around the cursor.
    open: Vec<(usize, u32)>,
}

impl NestingReader {
    #[inline(always)]
    pub fn visit(&mut self, entry: &Entry<'_>, depth: usize) {
        while self.open.last().is_some_and(|&(open_depth, _)| open_depth >= depth) {
            self.open.pop();
        }
        let can_be_named = matches!(
            entry.tag(),
            dw::DW_TAG_subprogram
                | dw::DW_TAG_namespace
                | dw::DW_TAG_module
                | dw::DW_TAG_class_type
                | dw::DW_TAG_structure_type
                | dw::DW_TAG_union_type
                | dw::DW_TAG_enumeration_type
        );
        if !can_be_named {
            return;
        }
        let container = self.open.last().map(|&(_, offset)| offset);
        let changes = &mut self.nesting.0;
        if changes.last().is_none_or(|&(_, last)| last != container) {
            changes.push((entry.id().offset, container));
        }
        if entry.has_children() {
            self.open.push((depth, entry.id().offset));
        }
    }
}
