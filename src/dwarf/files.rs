//! The source files that a unit's line table names.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::sync::{Arc, OnceLock};

use gimli::{DebugLineOffset, IncompleteLineProgram};

use super::line_program::LineHeader;
use super::prefix_map::{self, PrefixMap};
use super::{Program, Slice, Unit};
use crate::model::paths;
use crate::model::provenance::short_checksum;

/// Paths by file index. Each is joined on first use, as most are headers that only declare types.
#[derive(Default)]
pub struct FileTable {
    /// Every name, each after a zero byte.
    text: Vec<u8>,
    directories: Vec<Option<Name>>,
    files: Vec<FileEntry>,
    /// Whether some folder shows that the compiler was given relative paths.
    has_relative_options: bool,
    has_checksums: bool,
    /// The unit's own source, which the table need not list.
    source: OnceLock<Arc<str>>,
}

/// Where a name starts in the table's text.
#[derive(Clone, Copy)]
struct Name(NonZeroU32);

/// A kernel's units list a million files between them, so this is kept small.
#[derive(Default)]
struct FileEntry {
    directory: u32,
    /// None if it cannot be read.
    name: Option<Name>,
    path: OnceLock<Arc<str>>,
}

impl FileTable {
    fn add(&mut self, name: &[u8]) -> Option<Name> {
        let start = NonZeroU32::new(u32::try_from(self.text.len() + 1).ok()?)?;
        self.text.push(0);
        self.text.extend_from_slice(name);
        Some(Name(start))
    }

    fn text(&self, name: Name) -> Cow<'_, str> {
        let rest = &self.text[name.0.get() as usize..];
        String::from_utf8_lossy(&rest[..memchr::memchr(0, rest).unwrap_or(rest.len())])
    }

    fn name(&self, file: &FileEntry) -> Option<Cow<'_, str>> {
        Some(self.text(file.name?))
    }

    fn directory(&self, index: usize) -> Cow<'_, str> {
        self.directories.get(index).copied().flatten().map_or(Cow::default(), |name| self.text(name))
    }
}

impl Program<'_> {
    /// Finds the include folders that are named by clang units compiled in different folders.
    ///
    /// A folder `./sub` may come from a prefix map, but clang also writes it for a plain `#include "sub/x.h"`. If a
    /// unit compiled elsewhere names it too, it must come from the map.
    pub(super) fn find_shared_folders(&mut self) {
        let is_concerned = |unit: &Unit<'_>| {
            let producer = || String::from_utf8_lossy(unit.producer);
            unit.directory.starts_with(b"./") && producer().contains("clang")
        };
        let concerned = self.units.iter().filter(|unit| is_concerned(unit));
        let named = concerned.flat_map(|unit| unit.listed_folders().into_iter().map(|folder| (unit.directory, folder)));
        let shared = Arc::new(prefix_map::shared_folders(named));
        for unit in self.units.iter_mut().filter(|unit| is_concerned(unit)) {
            unit.shared_folders = Some(shared.clone());
        }
    }
}

impl<'d> Unit<'d> {
    pub fn line_program(&self) -> Option<gimli::Result<IncompleteLineProgram<Slice<'d>>>> {
        let (dwarf, offset) = self.line_table.as_ref()?;
        Some(dwarf.debug_line.program(DebugLineOffset(*offset), self.data.encoding.address_size, None, None))
    }

    /// The normalised path that a file index stands for.
    #[inline]
    pub fn file_path(&self, index: u64) -> Option<&Arc<str>> {
        let table = self.file_table();
        let file = table.files.get(usize::try_from(index).ok()?).filter(|file| file.name.is_some())?;
        Some(file.path.get_or_init(|| {
            // Directory 0 is the compilation directory, and the others are relative to it.
            let (base, name) = (table.directory(0), table.name(file).unwrap_or_default());
            let folder = if file.directory == 0 { Cow::default() } else { table.directory(file.directory as usize) };
            let written = if folder.is_empty() { paths::parent(&name) } else { &folder };
            let prefix = if self.is_rooted(&base, written) { "" } else { &*base };
            paths::join([prefix, &folder, &name]).into()
        }))
    }

    /// Whether a folder in the table starts at the root of a prefix map, and not at `base`.
    fn is_rooted(&self, base: &str, folder: &str) -> bool {
        let name = String::from_utf8_lossy(self.name);
        let Some(map) = PrefixMap::of(base, &name) else { return false };
        if map.shows_rooted(folder) {
            return true;
        }
        map.may_be_rooted(folder, self.file_table().has_relative_options)
            && self.shared_folders.as_ref().is_none_or(|shared| shared.contains(folder.as_bytes()))
    }

    /// The index and path of each file whose last name passes the test.
    pub fn files_named(&self, keep: &(dyn Fn(&str) -> bool + Sync)) -> Vec<(u32, Arc<str>)> {
        let table = self.file_table();
        let is_kept = |file| table.name(file).is_some_and(|name| name.rsplit(['/', '\\']).next().is_some_and(keep));
        let kept = (0..).zip(&table.files).filter(|(_, file)| is_kept(file));
        kept.filter_map(|(index, _)| Some((index, self.file_path(u64::from(index))?.clone()))).collect()
    }

    pub fn has_checksums(&self) -> bool {
        self.file_table().has_checksums
    }

    /// Half of the MD5 of the file with this index, if the table has it.
    pub fn checksum(&self, index: u32) -> Option<u64> {
        if !self.has_checksums() {
            return None;
        }
        let checksum = short_checksum(*self.line_program()?.ok()?.header().file(index.into())?.md5());
        (checksum != 0).then_some(checksum)
    }

    #[inline]
    fn file_table(&self) -> &FileTable {
        self.files.get_or_init(|| match self.line_program() {
            Some(Ok(program)) => self.read_file_table(program.header()),
            _ => FileTable::default(),
        })
    }

    /// Fills the file table from a header that is already parsed, which saves parsing it a second time.
    pub(super) fn learn_files(&self, header: &LineHeader<'d>) {
        self.files.get_or_init(|| self.read_file_table(header));
    }

    pub fn directory_path(&self) -> String {
        paths::join([&String::from_utf8_lossy(self.directory)])
    }

    /// The path of the file that was compiled.
    pub fn source_path(&self) -> String {
        let (directory, name) = (String::from_utf8_lossy(self.directory), String::from_utf8_lossy(self.name));
        let is_rooted = PrefixMap::of(&directory, &name).is_some_and(|map| map.shows_rooted(paths::parent(&name)));
        paths::join([if is_rooted { "" } else { &directory }, &name])
    }

    /// As `source_path`, unless the unit has no name or a link-time optimiser made it.
    pub fn source_file(&self) -> Option<&Arc<str>> {
        if self.name.is_empty() || self.is_artificial() {
            return None;
        }
        Some(self.file_table().source.get_or_init(|| self.source_path().into()))
    }

    fn listed_folders(&self) -> Vec<&'d [u8]> {
        let (Some(Ok(program)), Some((dwarf, _))) = (self.line_program(), &self.line_table) else { return Vec::new() };
        let listed = program.header().include_directories().iter();
        listed.filter_map(|&value| Some(dwarf.attr_line_string(value).ok()?.slice())).collect()
    }

    fn read_file_table(&self, header: &LineHeader<'d>) -> FileTable {
        let text = |value| Some(self.line_table.as_ref()?.0.attr_line_string(value).ok()?.slice());
        let mut table = FileTable { has_checksums: header.file_has_md5(), ..FileTable::default() };
        // Before version 5, directory 0 and file 0 are not stored in the header.
        let is_first_implied = header.version() < 5;
        let listed = header.include_directories().iter().map(|&value| text(value).unwrap_or_default());
        let implied: Option<&[u8]> = if is_first_implied { Some(&[]) } else { None };
        for name in implied.into_iter().chain(listed) {
            // An empty first directory stands for that of the compilation.
            let is_compilation_directory = name.is_empty() && table.directories.is_empty();
            let name = table.add(if is_compilation_directory { self.directory } else { name });
            table.directories.push(name);
        }
        table.has_relative_options = self.directory.starts_with(b"./")
            && (1..table.directories.len()).any(|index| prefix_map::is_plainly_relative(&table.directory(index)));
        table.files.reserve_exact(header.file_names().len() + 1);
        if is_first_implied {
            table.files.push(FileEntry::default());
        }
        for file in header.file_names() {
            let name = text(file.path_name()).and_then(|name| table.add(name));
            let directory = file.directory_index().try_into().unwrap_or(u32::MAX);
            table.files.push(FileEntry { directory, name, path: OnceLock::new() });
        }
        table.text.shrink_to_fit();
        table
    }
}
