//! The source files that a unit's line table names.

use std::sync::{Arc, OnceLock};

use gimli::{DebugLineOffset, IncompleteLineProgram};

use super::{Slice, Unit};
use crate::model::paths;

/// Paths by file index. Each is joined on first use, as most are headers that only declare types.
#[derive(Default)]
pub struct FileTable {
    directories: Vec<Box<str>>,
    files: Vec<File>,
}

#[derive(Default)]
struct File {
    directory: usize,
    name: Option<Box<str>>,
    path: OnceLock<Arc<str>>,
}

impl<'d> Unit<'d> {
    pub fn line_program(&self) -> Option<gimli::Result<IncompleteLineProgram<Slice<'d>>>> {
        let (dwarf, offset) = self.line_table.as_ref()?;
        Some(dwarf.debug_line.program(DebugLineOffset(*offset), self.data.encoding.address_size, None, None))
    }

    /// The normalised path that a file index stands for.
    pub fn file_path(&self, index: u64) -> Option<&Arc<str>> {
        let table = self.file_table();
        let file = table.files.get(usize::try_from(index).ok()?)?;
        let name = file.name.as_ref()?;
        Some(file.path.get_or_init(|| {
            let directory = table.directories.get(file.directory).map_or("", |directory| directory);
            // Directory 0 is the compilation directory, and the others are relative to it.
            let base = if file.directory == 0 { "" } else { table.directories.first().map_or("", |base| base) };
            paths::join([base, directory, name]).into()
        }))
    }

    /// The index and path of each file whose last name passes the test.
    pub fn files_named(&self, keep: &(dyn Fn(&str) -> bool + Sync)) -> Vec<(u32, Arc<str>)> {
        let is_kept =
            |file: &File| file.name.as_ref().and_then(|name| name.rsplit(['/', '\\']).next()).is_some_and(keep);
        let kept = (0..).zip(&self.file_table().files).filter(|(_, file)| is_kept(file));
        kept.filter_map(|(index, _)| Some((index, self.file_path(u64::from(index))?.clone()))).collect()
    }

    fn file_table(&self) -> &FileTable {
        self.files.get_or_init(|| self.read_file_table().unwrap_or_default())
    }

    pub fn directory_path(&self) -> String {
        paths::join([&String::from_utf8_lossy(self.directory)])
    }

    /// The path of the file that was compiled.
    pub fn source_path(&self) -> String {
        paths::join([&String::from_utf8_lossy(self.directory), &String::from_utf8_lossy(self.name)])
    }

    fn read_file_table(&self) -> Option<FileTable> {
        let (dwarf, _) = self.line_table.as_ref()?;
        let program = self.line_program()?.ok()?;
        let header = program.header();
        let text = |value: gimli::AttributeValue<Slice<'d>>| {
            Some(Box::from(dwarf.attr_line_string(value).ok()?.to_string_lossy()))
        };
        let mut table = FileTable::default();
        if header.version() < 5 {
            table.directories.push(Box::default());
            table.files.push(File::default());
        }
        table.directories.extend(header.include_directories().iter().map(|&value| text(value).unwrap_or_default()));
        if let Some(base) = table.directories.first_mut().filter(|base| base.is_empty()) {
            *base = String::from_utf8_lossy(self.directory).into();
        }
        table.files.extend(header.file_names().iter().map(|file| File {
            directory: file.directory_index() as usize,
            name: text(file.path_name()),
            path: OnceLock::new(),
        }));
        Some(table)
    }
}
