//! One object with its debug info found and loaded.

use std::path::PathBuf;
use std::sync::OnceLock;

use object::{Architecture, Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::code::{Code, Symbol, function_symbols};
use super::companion::DebugFile;
use super::data::Data;
use super::placement::{Placement, SectionLayout};
use super::sections::{Flavor, Sections, has_units, stored_sizes};
use super::{Member, Search, SplitFile, companion, identify, wasm};
use crate::error::{Error, InFile, Result};
use crate::model::names;

pub struct Image {
    pub member: Member,
    /// The file that holds the DWARF: the member itself, or its debug file.
    pub(super) debug: Member,
    pub(super) debug_path: PathBuf,
    pub(super) search: Search,
    /// Whether split DWARF is also sought where it may have moved, or only where the file says.
    pub(super) follows_moves: bool,
    /// Why debuginfod has no debug file for it, if it was asked.
    refusal: Option<String>,
    pub architecture: Architecture,
    pub code: Code,
    pub data: Data,
    every_function: OnceLock<Option<Vec<Symbol>>>,
    pub sections: Sections,
    pub section_sizes: Vec<(String, u64)>,
    /// What dwz moved to a shared file, or why that file cannot be read.
    pub supplement: Result<Option<Sections>>,
    /// Filled once the skeleton units have said which files they need. They live here to outlive those units.
    pub package: OnceLock<Result<Option<SplitFile>>>,
    pub dwo_files: OnceLock<Vec<Result<SplitFile>>>,
}

impl Image {
    /// Loads `member`, whose sections are empty if it has no debug info and names none.
    pub fn load(member: &Member, search: &Search) -> Result<Self> {
        let file = identify::parse(&member.name, &member.bytes)?;
        if file.kind() == object::ObjectKind::Relocatable
            && !has_units(&file, Flavor::Main)
            && identify::is_gcc_ir(&file)
        {
            return Err(Error::in_file(&member.name, identify::why_no_dwarf(&file, None)));
        }
        let is_elsewhere = search.debug_file.is_some() || !has_units(&file, Flavor::Main);
        let debug_file = if is_elsewhere { Some(companion::debug_file(member, &file, search)?) } else { None };
        let mut image = match debug_file {
            Some(DebugFile::Found(debug)) => Self::read(member, &debug, search, SectionLayout::Spread)?,
            Some(DebugFile::Unnamed { refusal }) => {
                Self { refusal, ..Self::read(member, member, search, SectionLayout::Spread)? }
            }
            None => Self::read(member, member, search, SectionLayout::Spread)?,
        };
        image.supplement = image.read_supplement();
        Ok(image)
    }

    /// Loads `member` exactly as it is stored: sections keep their addresses, and nothing is searched for.
    pub fn literal(member: &Member) -> Result<Self> {
        Ok(Self { follows_moves: false, ..Self::read(member, member, &Search::default(), SectionLayout::AsStored)? })
    }

    /// Loads the DWARF in `debug` alone, following no link.
    pub fn read(member: &Member, debug: &Member, search: &Search, layout: SectionLayout) -> Result<Self> {
        let file = identify::parse(&debug.name, &debug.bytes)?;
        let placement = Placement::new(&file, layout);
        let sections = Sections::read(&debug.bytes, &file, &placement, Flavor::Main).in_file(&debug.name)?;
        let mut section_sizes = stored_sizes(&file);
        // With -gsplit-dwarf=single they are counted when the object is opened again as its own split file.
        section_sizes.retain(|(name, _)| !name.ends_with(".dwo"));
        // A WebAssembly debug file has no code section, so the extent of the code comes from the module itself.
        let module =
            if wasm::is_debug_file(&file) { Some(identify::parse(&member.name, &member.bytes)?) } else { None };
        Ok(Self {
            member: member.clone(),
            debug: debug.clone(),
            debug_path: debug.path.clone(),
            search: search.clone(),
            follows_moves: true,
            refusal: None,
            architecture: file.architecture(),
            code: Code::read(module.as_ref().unwrap_or(&file), &placement, &member.kept),
            data: Data::read(&file),
            every_function: OnceLock::new(),
            sections,
            section_sizes,
            supplement: Ok(None),
            package: OnceLock::new(),
            dwo_files: OnceLock::new(),
        })
    }

    fn read_supplement(&self) -> Result<Option<Sections>> {
        let file = identify::parse(&self.debug.name, &self.debug.bytes)?;
        let Some(shared) = companion::supplement(&self.debug, &file, &self.search)? else { return Ok(None) };
        let file = identify::parse(&shared.name, &shared.bytes)?;
        let placement = Placement::new(&file, SectionLayout::Spread);
        Sections::read(&shared.bytes, &file, &placement, Flavor::Main).in_file(&shared.name).map(Some)
    }

    pub fn debug_bytes(&self) -> &[u8] {
        &self.debug.bytes
    }

    /// Gives back the memory that this part of the program or of its debug file takes.
    pub fn release(&self, part: &[u8]) {
        self.member.bytes.release(part);
        self.debug.bytes.release(part);
    }

    /// The name of the file that holds the DWARF.
    pub fn debug_name(&self) -> &str {
        &self.debug.name
    }

    pub fn has_dwarf(&self) -> bool {
        !self.sections.get(gimli::SectionId::DebugInfo).is_empty()
    }

    pub fn why_no_dwarf(&self) -> Error {
        match identify::parse(&self.member.name, &self.member.bytes) {
            Ok(file) => Error::in_file(&self.member.name, identify::why_no_dwarf(&file, self.refusal.as_deref())),
            Err(error) => error,
        }
    }

    /// The same as [`Self::symbols`], but only if the symbol table lists every function. That is taken to hold for an
    /// ELF table that still has local symbols.
    pub fn every_function(&self) -> Option<&[Symbol]> {
        let read = || {
            let file = object::File::parse(&*self.debug.bytes).ok()?;
            let is_static = |it: object::Symbol<'_, '_>| {
                it.is_local() && it.kind() == SymbolKind::Text && self.code.contains(it.address())
            };
            if file.format() == object::BinaryFormat::Elf && file.symbols().any(is_static) {
                Some(self.symbols())
            } else {
                None
            }
        };
        self.every_function.get_or_init(read).as_deref()
    }

    /// A checksum of the machine code, and in an object also of the symbols that its relocations name. None if the file
    /// holds no code, as with a separate debug file.
    pub fn code_checksum(&self) -> Option<u32> {
        let file = object::File::parse(&*self.member.bytes).ok()?;
        let (mut hasher, mut has_code) = (crc32fast::Hasher::new(), false);
        for section in file.sections().filter(super::placement::is_code) {
            let code = section.data().ok()?;
            has_code |= !code.is_empty();
            hasher.update(code);
            self.member.bytes.release(code);
            if self.code.is_linked {
                continue;
            }
            for (_, relocation) in section.relocations() {
                if let object::RelocationTarget::Symbol(index) = relocation.target() {
                    hasher.update(file.symbol_by_index(index).ok()?.name_bytes().ok()?);
                }
                hasher.update(&relocation.addend().to_le_bytes());
            }
        }
        if has_code { Some(hasher.finalize()) } else { None }
    }

    pub fn text(&self) -> Result<super::Text> {
        super::Text::read(&self.member, &self.debug)
    }

    /// The start of the code section with this name. If there is none, the address of each function with this symbol,
    /// or failing that, with this demangled name.
    pub fn addresses_of(&self, name: &str) -> Vec<u64> {
        let Ok(file) = object::File::parse(&*self.debug.bytes) else { return Vec::new() };
        if let Some(section) = file.section_by_name(name).filter(super::placement::is_code) {
            return vec![
                section.address().wrapping_add(Placement::new(&file, SectionLayout::Spread).shift(section.index())),
            ];
        }
        let symbols = self.symbols();
        let addresses_where = |is_match: &dyn Fn(&str) -> bool| -> Vec<u64> {
            symbols.iter().filter(|symbol| is_match(&symbol.name)).map(|symbol| symbol.address).collect()
        };
        let mut addresses = addresses_where(&|symbol| symbol == name);
        if addresses.is_empty() {
            let without_parameters = name.split_once('(').map_or(name, |(function, _)| function);
            addresses = addresses_where(&|symbol| names::demangle(symbol) == without_parameters);
        }
        addresses.dedup();
        addresses
    }

    /// The functions that the symbol table lists in live code.
    pub fn symbols(&self) -> Vec<Symbol> {
        let Ok(file) = object::File::parse(&*self.debug.bytes) else { return Vec::new() };
        let mut symbols = function_symbols(&file, &Placement::new(&file, SectionLayout::Spread));
        symbols.retain(|symbol| self.code.contains(symbol.address));
        symbols
    }
}
