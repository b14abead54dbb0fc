//! Gives each variable a location list of its own.
//!
//! gimli writes equal lists only once, but llc writes every copy. Without this, the simulator would understate the size
//! of the location lists.

use gimli::SectionId;
use gimli::write::{EndianVec, RelocationTarget, Result, Writer};

use super::Section;

/// The header of a unit in `.debug_loclists`: the length, the version, two sizes and an empty table of offsets.
const HEADER_BYTES: usize = 12;
const LENGTH_BYTES: usize = 4;

/// Rewrites `lists` with a copy for each reference in `info`. Lists hold no relocations, so they can move.
pub fn unshare_lists(info: &mut Section, lists: &mut Section) -> Result<()> {
    let old = std::mem::replace(&mut lists.bytes, EndianVec::new(gimli::LittleEndian)).into_vec();
    let (new, target) = (&mut lists.bytes, RelocationTarget::Section(SectionId::DebugLocLists));
    let mut references: Vec<_> = info.relocations.iter_mut().filter(|reference| reference.target == target).collect();
    references.sort_by_key(|reference| reference.addend);
    let (mut references, mut unit) = (&mut references[..], 0);
    while let Some(&length) = old[unit..].first_chunk::<LENGTH_BYTES>() {
        let (unit_end, new_unit) = (unit + LENGTH_BYTES + u32::from_le_bytes(length) as usize, new.len());
        new.write(&old[unit..][..HEADER_BYTES])?;
        while let Some(start) = references.first().map(|first| first.addend as usize).filter(|&at| at < unit_end) {
            let sharing = references.partition_point(|it| it.addend as usize == start);
            let (sharers, later) = references.split_at_mut(sharing);
            references = later;
            let end = references.first().map_or(unit_end, |next| unit_end.min(next.addend as usize));
            for reference in sharers {
                reference.addend = new.len() as i64;
                new.write(&old[start..end])?;
            }
        }
        new.write_udata_at(new_unit, (new.len() - new_unit - LENGTH_BYTES) as u64, LENGTH_BYTES as u8)?;
        unit = unit_end;
    }
    Ok(())
}
