//! The source files that a unit's line table names.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use gimli::{DebugLineOffset, IncompleteLineProgram};

use super::line_program::LineHeader;
use super::{Slice, Unit};
use crate::model::paths;

/// Paths by file index. Each is joined on first use, as most are headers that only declare types.
#[derive(Default)]
pub struct FileTable {
    /// Every name, end to end.
    text: Vec<u8>,
    directories: Vec<Range<usize>>,
    files: Vec<File>,
}

#[derive(Default)]
struct File {
    directory: usize,
    name: Option<Range<usize>>,
    path: OnceLock<Arc<str>>,
}

impl FileTable {
    fn add(&mut self, name: &[u8]) -> Range<usize> {
        self.text.extend_from_slice(name);
        self.text.len() - name.len()..self.text.len()
    }

    fn name(&self, file: &File) -> Option<Cow<'_, str>> {
        Some(String::from_utf8_lossy(&self.text[file.name.clone()?]))
    }

    fn directory(&self, index: usize) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.text[self.directories.get(index).cloned().unwrap_or_default()])
    }
}

impl<'d> Unit<'d> {
    pub fn line_program(&self) -> Option<gimli::Result<IncompleteLineProgram<Slice<'d>>>> {
        let (dwarf, offset) = self.line_table.as_ref()?;
        Some(dwarf.debug_line.program(DebugLineOffset(*offset), self.data.encoding.address_size, None, None))
    }

    /// The normalised path that a file index stands for.
    pub fn file_path(&self, index: u64) -> Option<&Arc<str>> {
        let table = self.file_table();
        let file = table.files.get(usize::try_from(index).ok()?).filter(|file| file.name.is_some())?;
        Some(file.path.get_or_init(|| {
            // Directory 0 is the compilation directory, and the others are relative to it.
            let base = if file.directory == 0 { Cow::default() } else { table.directory(0) };
            paths::join([&base, &table.directory(file.directory), &table.name(file).unwrap_or_default()]).into()
        }))
    }

    /// The index and path of each file whose last name passes the test.
    pub fn files_named(&self, keep: &(dyn Fn(&str) -> bool + Sync)) -> Vec<(u32, Arc<str>)> {
        let table = self.file_table();
        let is_kept = |file| table.name(file).is_some_and(|name| name.rsplit(['/', '\\']).next().is_some_and(keep));
        let kept = (0..).zip(&table.files).filter(|(_, file)| is_kept(file));
        kept.filter_map(|(index, _)| Some((index, self.file_path(u64::from(index))?.clone()))).collect()
    }

    fn file_table(&self) -> &FileTable {
        self.files.get_or_init(|| match self.line_program() {
            Some(Ok(program)) => self.read_file_table(program.header()),
            _ => FileTable::default(),
        })
    }

    /// Saves parsing the header a second time.
    pub(super) fn learn_files(&self, header: &LineHeader<'d>) {
        self.files.get_or_init(|| self.read_file_table(header));
    }

    pub fn directory_path(&self) -> String {
        paths::join([&String::from_utf8_lossy(self.directory)])
    }

    /// The path of the file that was compiled.
    pub fn source_path(&self) -> String {
        paths::join([&String::from_utf8_lossy(self.directory), &String::from_utf8_lossy(self.name)])
    }

    fn read_file_table(&self, header: &LineHeader<'d>) -> FileTable {
        let text = |value| Some(self.line_table.as_ref()?.0.attr_line_string(value).ok()?.slice());
        let mut table = FileTable::default();
        let is_first_implied = header.version() < 5;
        let listed = header.include_directories().iter().map(|&value| text(value).unwrap_or_default());
        for name in is_first_implied.then_some(&[][..]).into_iter().chain(listed) {
            let name = table.add(if name.is_empty() && table.directories.is_empty() { self.directory } else { name });
            table.directories.push(name);
        }
        table.files.reserve_exact(header.file_names().len() + 1);
        table.files.extend(is_first_implied.then(File::default));
        for file in header.file_names() {
            let name = text(file.path_name()).map(|name| table.add(name));
            table.files.push(File { directory: file.directory_index() as usize, name, path: OnceLock::new() });
        }
        table
    }
}
