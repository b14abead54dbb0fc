//! One unit: its entries' bytes, and the bases that give its indices meaning.

use std::sync::{Arc, OnceLock};

use gimli::{
    DebugAddrBase, DebugAddrIndex, DebugLocListsBase, DebugRngListsBase, DebugStrOffsetsBase, DebugStrOffsetsIndex,
    DwLang, Section, SectionId, UnitType, constants as dw,
};
use rustc_hash::FxHashSet;

use super::abbrev::Abbreviations;
use super::files::FileTable;
use super::form::Encoded;
use super::lines::FileChange;
use super::nesting::Nesting;
use super::optimised::CompilationFacts;
use super::{Damage, Entry, Slice, Value};

/// An index into a program's units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UnitId(pub u32);

pub type Dwarf<'d> = gimli::Dwarf<Slice<'d>>;
pub type Header<'d> = gimli::UnitHeader<Slice<'d>, usize>;

pub struct Unit<'d> {
    pub id: UnitId,
    /// Which of the program's files holds it.
    pub file: usize,
    pub dwarf: Arc<Dwarf<'d>>,
    pub header: Header<'d>,
    pub data: Encoded<'d>,
    pub abbreviations: Arc<Abbreviations>,
    pub root_offset: u32,
    pub name: &'d [u8],
    pub directory: &'d [u8],
    pub producer: &'d [u8],
    pub language: Option<DwLang>,
    pub dwo_id: Option<u64>,
    pub low_pc: u64,
    /// The sections that hold its line table, and the table's offset. A split unit has its skeleton's.
    pub line_table: Option<(Arc<Dwarf<'d>>, usize)>,
    pub skeleton: Option<UnitId>,
    pub(super) bases: Bases,
    pub(super) files: OnceLock<FileTable>,
    /// The folders that units compiled in different places all name. Only clang's units need them.
    pub(super) shared_folders: Option<Arc<FxHashSet<&'d [u8]>>>,
    pub(super) file_changes: OnceLock<Vec<FileChange>>,
    pub(super) nesting: OnceLock<Nesting>,
    pub(super) compilation: CompilationFacts,
}

#[derive(Clone, Copy)]
pub(super) struct Bases {
    pub strings: DebugStrOffsetsBase,
    pub addresses: DebugAddrBase,
    pub locations: DebugLocListsBase,
    pub ranges: DebugRngListsBase,
}

impl<'d> Unit<'d> {
    pub(super) fn new(
        dwarf: Arc<Dwarf<'d>>,
        header: Header<'d>,
        abbreviations: Arc<Abbreviations>,
    ) -> Result<Self, Damage> {
        let is_types = header.section() == SectionId::DebugTypes;
        let section = *if is_types { dwarf.debug_types.reader() } else { dwarf.debug_info.reader() };
        let bytes = &section.slice()[header.offset().0..][..header.length_including_self()];
        if u32::try_from(bytes.len()).is_err() {
            return Err(Damage::new("it is past the limit of 4 GiB for one unit"));
        }
        let (encoding, file_type) = (header.encoding(), dwarf.file_type);
        let big_endian = gimli::Endianity::is_big_endian(gimli::Reader::endian(&section));
        let mut unit = Self {
            id: UnitId(0),
            file: 0,
            data: Encoded { bytes, encoding, big_endian },
            abbreviations,
            root_offset: header.header_size() as u32,
            name: &[],
            directory: &[],
            producer: &[],
            language: None,
            dwo_id: None,
            low_pc: 0,
            line_table: None,
            skeleton: None,
            bases: Bases {
                strings: DebugStrOffsetsBase::default_for_encoding_and_file(encoding, file_type),
                addresses: DebugAddrBase(0),
                locations: DebugLocListsBase::default_for_encoding_and_file(encoding, file_type),
                ranges: DebugRngListsBase::default_for_encoding_and_file(encoding, file_type),
            },
            files: OnceLock::new(),
            shared_folders: None,
            file_changes: OnceLock::new(),
            nesting: OnceLock::new(),
            compilation: CompilationFacts::default(),
            dwarf,
            header,
        };
        unit.read_root()?;
        Ok(unit)
    }

    fn read_root(&mut self) -> Result<(), Damage> {
        let root = self.root()?;
        // This fails if the root's attributes are malformed.
        root.descendants()?;
        let offset = |name| root.get(name).and_then(Value::section_offset);
        let old = self.bases;
        let bases = Bases {
            strings: offset(dw::DW_AT_str_offsets_base).map_or(old.strings, DebugStrOffsetsBase),
            addresses: offset(dw::DW_AT_addr_base)
                .or(offset(dw::DW_AT_GNU_addr_base))
                .map_or(old.addresses, DebugAddrBase),
            locations: offset(dw::DW_AT_loclists_base).map_or(old.locations, DebugLocListsBase),
            ranges: offset(dw::DW_AT_rnglists_base)
                .or(offset(dw::DW_AT_GNU_ranges_base))
                .map_or(old.ranges, DebugRngListsBase),
        };
        let line_table = offset(dw::DW_AT_stmt_list).map(|offset| (self.dwarf.clone(), offset));
        let language = root.number(dw::DW_AT_language).map(|code| DwLang(code as u16));
        self.bases = bases;
        self.line_table = line_table;
        self.language = language;

        self.name = self.root_string(dw::DW_AT_name).unwrap_or_default();
        self.directory = self.root_string(dw::DW_AT_comp_dir).unwrap_or_default();
        self.producer = self.root_string(dw::DW_AT_producer).unwrap_or_default();
        self.dwo_id = match self.header.type_() {
            UnitType::Skeleton(id) | UnitType::SplitCompilation(id) => Some(id.0),
            _ => self.root()?.number(dw::DW_AT_GNU_dwo_id),
        };
        self.low_pc = self.root()?.get(dw::DW_AT_low_pc).and_then(|value| self.address(value)).unwrap_or(0);
        Ok(())
    }

    /// Gives a split unit its skeleton's addresses and line table, since it has none of its own.
    pub(super) fn adopt(&mut self, skeleton: &Self) {
        self.skeleton = Some(skeleton.id);
        self.low_pc = skeleton.low_pc;
        self.bases.addresses = skeleton.bases.addresses;
        if self.header.version() < 5 {
            self.bases.ranges = skeleton.bases.ranges;
        }
        self.line_table.clone_from(&skeleton.line_table);
        if !skeleton.directory.is_empty() {
            self.directory = skeleton.directory;
        }
    }

    pub fn root(&self) -> Result<Entry<'_>, Damage> {
        let is_unit = |root: &Entry<'_>| {
            matches!(
                root.tag(),
                dw::DW_TAG_compile_unit | dw::DW_TAG_partial_unit | dw::DW_TAG_type_unit | dw::DW_TAG_skeleton_unit
            )
        };
        Entry::at(self, self.root_offset).filter(is_unit).ok_or_else(|| Damage::new("its first entry is malformed"))
    }

    /// Unlike `Entry::string`, the result outlives this borrow of the unit.
    pub fn root_string(&self, name: gimli::DwAt) -> Option<&'d [u8]> {
        match self.root().ok()?.get(name)? {
            Value::String(text) => {
                let offset = text.as_ptr().addr() - self.data.bytes.as_ptr().addr();
                self.data.bytes.get(offset..offset + text.len())
            }
            indirect => self.table_string(indirect),
        }
    }

    /// The bytes of its table of abbreviations, without the zero that ends it.
    pub fn stored_abbreviations(&self) -> &'d [u8] {
        &self.dwarf.debug_abbrev.reader().slice()[self.header.debug_abbrev_offset().0..]
            [..self.abbreviations.stored_size]
    }

    pub fn is_type_unit(&self) -> bool {
        matches!(self.header.type_(), UnitType::Type { .. } | UnitType::SplitType { .. })
    }

    pub fn is_from_gcc(&self) -> bool {
        self.producer.starts_with(b"GNU ") && !self.producer.starts_with(b"GNU AS")
    }

    /// Whether GCC's link-time optimiser made it, to hold the code of several sources.
    pub fn is_artificial(&self) -> bool {
        self.name == b"<artificial>"
    }

    pub fn dwo_name(&self) -> Option<&'d [u8]> {
        self.root_string(dw::DW_AT_dwo_name).or_else(|| self.root_string(dw::DW_AT_GNU_dwo_name))
    }

    /// Whether the unit has a function type that declares its calling convention.
    pub fn declares_conventions_of_pointers(&self) -> bool {
        self.abbreviations.has_function_type_with_convention
    }

    /// Whether GCC's recorded flags change the calling convention of all that the unit defines and calls.
    pub fn has_own_convention(&self) -> bool {
        const FLAGS: [&str; 3] = [" -mabi=ms", " -fcall-saved-", " -fcall-used-"];
        let has_flag = |start: &str| memchr::memmem::find(self.producer, start.as_bytes()).is_some();
        *self.compilation.has_own_convention.get_or_init(|| FLAGS.into_iter().any(has_flag))
    }

    /// In C, types hold no functions and names need no qualifying, which lets several walks take short cuts.
    pub fn is_c(&self) -> bool {
        matches!(
            self.language,
            Some(dw::DW_LANG_C | dw::DW_LANG_C89 | dw::DW_LANG_C99 | dw::DW_LANG_C11 | dw::DW_LANG_C17)
        )
    }

    pub fn string<'a>(&self, value: Value<'a>) -> Option<&'a [u8]>
    where
        'd: 'a,
    {
        match value {
            Value::String(text) => Some(text),
            indirect => self.table_string(indirect),
        }
    }

    fn table_string(&self, value: Value<'_>) -> Option<&'d [u8]> {
        let dwarf = &self.dwarf;
        let (section, offset) = match value {
            Value::StringOffset(offset) => (dwarf.debug_str.reader(), offset as usize),
            Value::LineStringOffset(offset) => (dwarf.debug_line_str.reader(), offset as usize),
            Value::SupplementStringOffset(offset) => (dwarf.sup()?.debug_str.reader(), offset as usize),
            Value::StringIndex(index) => {
                let index = DebugStrOffsetsIndex(u32::try_from(index).ok()? as usize);
                let offset = dwarf.debug_str_offsets.get_str_offset(self.header.format(), self.bases.strings, index);
                (dwarf.debug_str.reader(), offset.ok()?.0)
            }
            _ => return None,
        };
        // gimli would look for the terminator one byte at a time, and a C++ name can have thousands of bytes.
        let rest = section.slice().get(offset..)?;
        Some(&rest[..memchr::memchr(0, rest)?])
    }

    #[inline]
    pub fn address(&self, value: Value<'_>) -> Option<u64> {
        match value {
            Value::Address(address) => Some(address),
            Value::AddressIndex(index) => self.indexed_address(DebugAddrIndex(index as usize)).ok(),
            other => {
                let (index, offset) = self.index_and_offset(other)?;
                Some(self.indexed_address(index).ok()?.wrapping_add(offset))
            }
        }
    }

    /// Clang's `-minimize-addr-in-v5` gives an address as a distance from another, in a form or an expression.
    pub(super) fn index_and_offset(&self, value: Value<'_>) -> Option<(DebugAddrIndex, u64)> {
        use gimli::Operation::{AddressIndex, Plus, PlusConstant, UnsignedConstant};
        let mut input = match value {
            Value::AddressIndexPlus(index, offset) => return Some((DebugAddrIndex(index as usize), offset.into())),
            Value::Block(expression) => self.slice(expression),
            _ => return None,
        };
        let operations = [(); 3].map(|()| gimli::Operation::parse(&mut input, self.data.encoding).ok());
        match operations {
            _ if !input.is_empty() => None,
            [Some(AddressIndex { index }), None, None] => Some((index, 0)),
            [Some(AddressIndex { index }), Some(PlusConstant { value }), None]
            | [Some(AddressIndex { index }), Some(UnsignedConstant { value }), Some(Plus)] => Some((index, value)),
            _ => None,
        }
    }

    pub fn indexed_address(&self, index: DebugAddrIndex) -> gimli::Result<u64> {
        let index = DebugAddrIndex(index.0.min(u32::MAX as usize));
        self.dwarf.debug_addr.get_address(self.data.encoding.address_size, self.bases.addresses, index)
    }
}
