//! All the units of one image, and the references between them.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use gimli::{DwAt, Reader, Section, SectionId, UnitType, constants as dw};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::abbrev::Abbreviations;
use super::definitions::ClassDefinitions;
use super::unit::{Dwarf, Header};
use super::{Damage, Entry, EntryId, ReplacedLists, Slice, Unit, UnitId, Value};
use crate::error::Error;
use crate::input::{Image, Sections};
use crate::model::{Gap, GapKind};

/// Real chains of origins and specifications have at most four links.
const LONGEST_CHAIN: usize = 64;
/// Lists and origins can be shared, so a small file could ask for quadratic work. Real ones need about
/// one step per byte.
const STEPS_PER_BYTE: u64 = 64;
const FREE_STEPS: u64 = 1 << 24;

/// A step is the decoding of one list entry. Passing over a byte or an array's element costs about an eighth of that.
pub fn steps_over(items: usize) -> u64 {
    items as u64 / 8
}

/// One file's share of the units.
pub(super) struct File {
    pub name: String,
    /// Its units in `.debug_info`, in order.
    pub info_units: Range<usize>,
}

pub struct Program<'d> {
    pub image: &'d Image,
    pub units: Vec<Unit<'d>>,
    /// The units that describe the image's code, in file order. A split unit stands in for its skeleton.
    pub code_units: Vec<UnitId>,
    /// Debug info that should be there and is not.
    pub gaps: Vec<Gap>,
    /// The sections of split files.
    pub split_sizes: Vec<(String, u64)>,
    pub replaced_lists: Option<&'d ReplacedLists>,
    pub(super) main: Arc<Dwarf<'d>>,
    pub(super) files: Vec<File>,
    pub(super) definitions: OnceLock<ClassDefinitions>,
    supplement: Option<usize>,
    types: FxHashMap<u64, EntryId>,
    steps_allowed: u64,
    steps_taken: AtomicU64,
}

pub(super) fn dwarf_of(sections: &Sections) -> Dwarf<'_> {
    let Ok(dwarf) = Dwarf::load(|id| Ok::<_, std::convert::Infallible>(Slice::new(sections.get(id), sections.endian)));
    dwarf
}

impl<'d> Program<'d> {
    pub fn open(image: &'d Image) -> Self {
        let mut program = Self::without_split_units(image);
        program.attach_split_units();
        program.find_shared_folders();
        program
    }

    /// Leaves skeleton units as they are.
    pub fn without_split_units(image: &'d Image) -> Self {
        let supplement = image.supplement.as_ref().ok().and_then(Option::as_ref);
        let mut main = dwarf_of(&image.sections);
        main.sup = supplement.map(|sections| Arc::new(dwarf_of(sections)));
        let mut gaps = Vec::new();
        if let Err(error) = &image.supplement {
            gaps.push(Gap::new(GapKind::SupplementaryFile, error));
        }
        let mut program = Self {
            image,
            units: Vec::new(),
            code_units: Vec::new(),
            gaps,
            split_sizes: Vec::new(),
            replaced_lists: None,
            main: Arc::new(main),
            files: Vec::new(),
            definitions: OnceLock::new(),
            supplement: None,
            types: FxHashMap::default(),
            steps_allowed: FREE_STEPS,
            steps_taken: AtomicU64::new(0),
        };
        program.allow_steps_for(&image.sections);
        let units = program.read_units(&program.main);
        let own = program.add_file(image.debug_name().to_owned(), units);
        program.code_units =
            program.units[own].iter().filter(|unit| !unit.is_type_unit()).map(|unit| unit.id).collect();
        if let (Some(sections), Some(dwarf)) = (supplement, program.main.sup.clone()) {
            program.allow_steps_for(sections);
            program.supplement = Some(program.files.len());
            let units = program.read_units(&dwarf);
            program.add_file(format!("{} (supplementary file)", image.debug_name()), units);
        }
        program
    }

    pub(super) fn allow_steps_for(&mut self, sections: &Sections) {
        self.steps_allowed += sections.total_size() * STEPS_PER_BYTE;
    }

    /// Counts work that the file's size does not bound, and fails once the total passes the program's limit.
    #[inline]
    pub fn spend(&self, steps: u64) -> Result<(), Damage> {
        // A small amount is within the allowance for the bytes of the entry that causes it. It is not counted, since
        // threads would contend for the counter.
        if steps <= STEPS_PER_BYTE {
            return Ok(());
        }
        self.steps_taken.fetch_add(steps, Ordering::Relaxed);
        self.check_steps()
    }

    #[inline]
    pub fn check_steps(&self) -> Result<(), Damage> {
        if self.steps_taken.load(Ordering::Relaxed) <= self.steps_allowed {
            return Ok(());
        }
        Err(Damage::new(format_args!(
            "its entries share lists or origins past the limit of {STEPS_PER_BYTE} steps per byte"
        )))
    }

    /// To be called for each unit by a pass over all of them, so that the file does not stay in memory whole.
    pub fn will_read(&self, unit: &Header<'_>) {
        self.image.sections.release_after(unit.length_including_self());
    }

    /// Each unit in these sections, or its offset and what is wrong with it.
    pub(super) fn read_units(&self, dwarf: &Arc<Dwarf<'d>>) -> Vec<Result<Unit<'d>, (usize, Damage)>> {
        let mut headers = Vec::new();
        let units = dwarf.units().inspect(|header| header.iter().for_each(|it| self.will_read(it)));
        collect_headers(units, dwarf.debug_info.reader(), &mut headers);
        collect_headers(dwarf.type_units(), dwarf.debug_types.reader(), &mut headers);

        let key = |header: &Header<'d>| (header.debug_abbrev_offset().0, header.encoding());
        // Units can share a table, so each is parsed once. The empty error only holds its place until then.
        let mut tables: FxHashMap<_, _> =
            headers.iter().flatten().map(|header| (key(header), Err(Damage::new("")))).collect();
        tables.par_iter_mut().for_each(|(&(offset, encoding), table)| {
            let parsed = self.read_abbreviations(dwarf, offset, encoding);
            *table = parsed.map_err(|cause| Damage::new(format_args!("its abbreviations are unreadable ({cause})")));
        });
        let open = |header: Result<Header<'d>, _>| {
            let header = header?;
            self.will_read(&header);
            let table = tables[&key(&header)].clone();
            table.and_then(|table| Unit::new(dwarf.clone(), header, table)).map_err(|cause| (header.offset().0, cause))
        };
        headers.into_par_iter().map(open).collect()
    }

    fn read_abbreviations(
        &self,
        dwarf: &Dwarf<'d>,
        offset: usize,
        encoding: gimli::Encoding,
    ) -> Result<Arc<Abbreviations>, Damage> {
        self.check_steps()?;
        let mut input = *dwarf.debug_abbrev.reader();
        input.skip(offset)?;
        match Abbreviations::parse(input, encoding) {
            Ok(table) => {
                // Weighted, because these steps also take memory.
                self.spend(table.size() as u64 * 16)?;
                Ok(Arc::new(table))
            }
            Err(damage) => {
                // It may have read to the end of the section. The next table finds out if that passed the limit.
                let _ = self.spend(steps_over(input.len()));
                Err(damage)
            }
        }
    }

    /// Returns the indices of the units that were sound.
    pub(super) fn add_file(&mut self, name: String, units: Vec<Result<Unit<'d>, (usize, Damage)>>) -> Range<usize> {
        let first = self.units.len();
        for unit in units {
            let mut unit = match unit {
                Ok(unit) => unit,
                Err((offset, cause)) => {
                    self.gaps.push(corrupt_unit(&name, offset, &[], &cause));
                    continue;
                }
            };
            unit.id = UnitId(self.units.len() as u32);
            unit.file = self.files.len();
            if let UnitType::Type { type_signature, type_offset }
            | UnitType::SplitType { type_signature, type_offset } = unit.header.type_()
            {
                self.types.entry(type_signature.0).or_insert(EntryId { unit: unit.id, offset: type_offset.0 as u32 });
            }
            self.units.push(unit);
        }
        let in_info = self.units[first..].partition_point(|unit| unit.header.section() == SectionId::DebugInfo);
        self.files.push(File { name, info_units: first..first + in_info });
        first..self.units.len()
    }

    pub fn corrupt(&self, unit: &Unit<'_>, cause: &Damage) -> Gap {
        corrupt_unit(&self.files[unit.file].name, unit.header.offset().0, unit.name, cause)
    }

    #[inline]
    pub fn unit(&self, id: UnitId) -> &Unit<'d> {
        &self.units[id.0 as usize]
    }

    #[inline]
    pub fn entry(&self, id: EntryId) -> Option<Entry<'_>> {
        Entry::at(self.unit(id.unit), id.offset)
    }

    /// What an attribute of `entry` refers to.
    #[inline(always)]
    pub fn reference(&self, entry: &Entry<'_>, name: DwAt) -> Option<EntryId> {
        match entry.get(name)? {
            Value::UnitReference(offset) => Some(EntryId { unit: entry.unit.id, offset: offset.try_into().ok()? }),
            Value::InfoReference(offset) => self.locate(entry.unit.file, offset),
            Value::SupplementReference(offset) => self.locate(self.supplement?, offset),
            Value::Signature(signature) => self.types.get(&signature).copied(),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn follow(&self, entry: &Entry<'_>, name: DwAt) -> Option<Entry<'_>> {
        self.entry(self.reference(entry, name)?)
    }

    /// The entry that an expression of this unit names by its offset in the section.
    pub fn entry_in_section(&self, from: &Unit<'_>, offset: gimli::DebugInfoOffset) -> Option<Entry<'_>> {
        self.entry(self.locate(from.file, offset.0 as u64)?)
    }

    fn locate(&self, file: usize, offset: u64) -> Option<EntryId> {
        let units = &self.units[self.files[file].info_units.clone()];
        let units_so_far = units.partition_point(|unit| unit.header.offset().0 as u64 <= offset);
        let unit = units[..units_so_far].last()?;
        Some(EntryId { unit: unit.id, offset: (offset - unit.header.offset().0 as u64).try_into().ok()? })
    }

    /// The end of the chain of abstract origins: the entry that stands for the source's declaration.
    pub fn source_of<'p>(&'p self, mut entry: Entry<'p>) -> Result<Entry<'p>, Damage> {
        for _ in 0..LONGEST_CHAIN {
            match self.follow(&entry, dw::DW_AT_abstract_origin) {
                // GCC has been seen to make an entry its own origin.
                Some(origin) if origin.id() != entry.id() => entry = origin,
                _ => return Ok(entry),
            }
        }
        Err(Damage::new(format_args!("abstract origins form a cycle, or a chain past the limit of {LONGEST_CHAIN}")))
    }

    /// `entry`, then those it inherits attributes from.
    pub fn lineage<'p>(&'p self, entry: Entry<'p>) -> impl Iterator<Item = Entry<'p>> {
        std::iter::successors(Some(entry), |last| self.ancestor(last)).take(LONGEST_CHAIN)
    }

    fn ancestor(&self, entry: &Entry<'_>) -> Option<Entry<'_>> {
        let inherited = self.follow(entry, dw::DW_AT_abstract_origin);
        inherited
            .or_else(|| self.follow(entry, dw::DW_AT_specification))
            .or_else(|| self.follow(entry, dw::DW_AT_signature))
    }

    /// The first entry in the lineage that has this attribute.
    #[inline]
    pub fn holder<'p>(&'p self, mut entry: Entry<'p>, name: DwAt) -> Option<Entry<'p>> {
        for _ in 0..LONGEST_CHAIN {
            if entry.has(name) {
                return Some(entry);
            }
            entry = self.ancestor(&entry)?;
        }
        None
    }
}

fn collect_headers<'d>(
    iterator: impl Iterator<Item = gimli::Result<Header<'d>>>,
    section: &Slice<'d>,
    headers: &mut Vec<Result<Header<'d>, (usize, Damage)>>,
) {
    let mut offset = 0;
    for header in iterator {
        match header {
            Ok(header) => {
                offset = header.offset().0 + header.length_including_self();
                headers.push(Ok(header));
            }
            // Linkers may pad the section.
            Err(_) if offset > 0 && section[offset..].iter().all(|&byte| byte == 0) => {
                break;
            }
            Err(gimli::Error::UnknownVersion(version @ 6..=9)) => {
                let cause = format_args!("it is DWARF {version}, and only 2 to 5 are read; build with -gdwarf-5");
                headers.push(Err((offset, Damage::unsupported(cause))));
                break;
            }
            Err(cause) => {
                let cause =
                    format_args!("its header is unreadable ({}), which hides the units after it", Damage::from(cause));
                headers.push(Err((offset, Damage::new(cause))));
                break;
            }
        }
    }
}

fn corrupt_unit(file: &str, offset: usize, name: &[u8], cause: &Damage) -> Gap {
    let name = if name.is_empty() { String::new() } else { format!(" ({})", String::from_utf8_lossy(name)) };
    let fault = if cause.is_unsupported { "is unsupported, and hides any after it" } else { "is corrupt" };
    Gap::new(
        GapKind::CorruptUnit,
        &Error::in_file(file, format_args!("the unit at {offset:#x}{name} {fault}: {cause}")),
    )
}
