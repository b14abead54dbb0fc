//! A file's DWARF sections, ready to parse: inflated, relocated, and joined where a name repeats.

use std::sync::atomic::{AtomicUsize, Ordering};

use gimli::{RunTimeEndian, SectionId};
use object::{CompressionFormat, Object, ObjectSection};
use rayon::prelude::*;

use super::placement::Placement;
use super::stored::{dwarf_name, stored_form};
use super::{Bytes, inflate, relocate};
use crate::error::{Error, Result};

/// Every section that a figure depends on. No other is inflated.
const NEEDED: [SectionId; 14] = [
    SectionId::DebugInfo,
    SectionId::DebugTypes,
    SectionId::DebugAbbrev,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugAddr,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugCuIndex,
    SectionId::DebugTuIndex,
];

/// How much is read of a mapped section before its pages are given back. Smaller sections keep theirs.
const RELEASE_PERIOD: usize = 12 << 20;

/// Which set of a file's sections to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Main,
    /// Those named `.dwo`.
    Split,
}

pub struct Sections {
    pub endian: RunTimeEndian,
    data: Vec<(SectionId, Bytes)>,
    /// The lengths of the sections that were joined into `.debug_info`.
    info_lengths: Vec<usize>,
    bytes_read: AtomicUsize,
}

impl Sections {
    pub fn read(bytes: &Bytes, file: &object::File<'_>, placement: &Placement, flavor: Flavor) -> Result<Self> {
        let wanted = |section| Some((identify(&section, flavor)?, section));
        let mut found: Vec<_> = file.sections().filter_map(wanted).enumerate().collect();
        // Inflating a section is serial, so the largest starts first and the others fill the remaining cores.
        found.sort_by_key(|(_, (_, section))| std::cmp::Reverse(section.size()));
        let read = |(order, (id, section)): (usize, (SectionId, object::Section<'_, '_>))| {
            let data = contents(bytes, file, &section, placement);
            (order, id, data.map_err(|cause| Error::new(format_args!("section {}: {cause}", id.name()))))
        };
        let mut parts: Vec<_> = found.into_iter().par_bridge().map(read).collect();
        parts.sort_by_key(|&(order, id, _)| (id, order));

        let (mut data, mut info_lengths) = (Vec::new(), Vec::new());
        for same_name in parts.chunk_by(|(_, a, _), (_, b, _)| a == b) {
            let (_, id, _) = same_name[0];
            let pieces = same_name.iter().map(|(.., data)| data.clone()).collect::<Result<Vec<Bytes>>>()?;
            let joined = match &pieces[..] {
                [only] => only.clone(),
                several => Bytes::new(several.iter().map(|piece| &piece[..]).collect::<Vec<_>>().concat()),
            };
            if id == SectionId::DebugInfo {
                info_lengths = pieces.iter().map(|piece| piece.len()).collect();
            }
            data.push((id, joined));
        }
        let endian = if file.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Ok(Self { endian, data, info_lengths, bytes_read: AtomicUsize::new(0) })
    }

    pub fn get(&self, id: SectionId) -> &[u8] {
        self.data.iter().find(|(own, _)| *own == id).map_or(&[], |(_, bytes)| bytes)
    }

    /// Counts these bytes as read, and now and then gives back the pages of the large mapped sections.
    pub fn release_after(&self, bytes: usize) {
        let before = self.bytes_read.fetch_add(bytes, Ordering::Relaxed);
        if before % RELEASE_PERIOD + bytes >= RELEASE_PERIOD {
            let large = self.data.iter().map(|(_, bytes)| bytes).filter(|bytes| bytes.len() > RELEASE_PERIOD);
            for section in large {
                section.release(section);
            }
        }
    }

    /// `.debug_info`, cut into the sections that the file stores.
    pub fn info_parts(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = self.get(SectionId::DebugInfo);
        self.info_lengths.iter().map_while(move |&length| rest.split_off(..length))
    }

    /// Drops the section that a file stores under this name.
    pub fn forget(&mut self, name: &str) {
        self.data.retain(|(id, _)| dwarf_name(id.name()) != dwarf_name(name));
    }

    pub fn total_size(&self) -> u64 {
        self.data.iter().map(|(_, bytes)| bytes.len() as u64).sum()
    }
}

fn identify(section: &object::Section<'_, '_>, flavor: Flavor) -> Option<SectionId> {
    let name = dwarf_name(section.name().ok()?)?;
    NEEDED.into_iter().find(|id| {
        let full_name = if flavor == Flavor::Split { id.dwo_name() } else { Some(id.name()) };
        full_name.and_then(dwarf_name) == Some(name)
    })
}

pub fn has_units(file: &object::File<'_>, flavor: Flavor) -> bool {
    let has_contents = |section: &object::Section<'_, '_>| section.file_range().is_some_and(|(_, size)| size > 0);
    file.sections().any(|section| identify(&section, flavor) == Some(SectionId::DebugInfo) && has_contents(&section))
}

/// Each debug section's size in the file, under its ELF name.
pub fn stored_sizes(file: &object::File<'_>) -> Vec<(String, u64)> {
    let size = |section: object::Section<'_, '_>| {
        Some((format!(".debug_{}", dwarf_name(section.name().ok()?)?), section.file_range()?.1))
    };
    file.sections().filter_map(size).collect()
}

pub(super) fn contents(
    bytes: &Bytes,
    file: &object::File<'_>,
    section: &object::Section<'_, '_>,
    placement: &Placement,
) -> Result<Bytes> {
    let stored = stored_form(section)?;
    let plain = if stored.format == CompressionFormat::None {
        bytes.share(stored.data)
    } else {
        let inflated = inflate::inflate(&stored)?;
        bytes.release(stored.data);
        inflated
    };
    if !relocate::needs_relocation(file, section) {
        return Ok(plain);
    }
    let mut copy = plain.to_vec();
    relocate::relocate(file, section, placement, &mut copy)?;
    Ok(Bytes::new(copy))
}
