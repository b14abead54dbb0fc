//! A folder that the user names for files whose names we choose, as with `--reduce` and `--keep`.
//!
//! A file there is replaced only if an earlier run wrote it and nobody has changed it since. A hidden list in the
//! folder has the checksum of each file that was written.

use std::path::Path;

use super::files;
use crate::error::{Error, InFile, Result};

const LIST: &str = ".dbgstats-files";

pub struct OutputFolder<'f> {
    pub path: &'f Path,
    /// The option that names it, for messages.
    pub option: &'static str,
}

fn list_line(name: &str, content: &[u8]) -> String {
    format!("{:08x} {} {name}", crc32fast::hash(content), content.len())
}

impl OutputFolder<'_> {
    /// The names of what the folder holds now. Fails if it could not be a folder.
    pub fn names(&self) -> Result<Vec<String>> {
        if let Some(file) = self.path.ancestors().find(|it| it.exists())
            && !file.is_dir()
        {
            return Err(Error::in_file(file, format_args!("is not a folder, which {} needs", self.option)));
        }
        let entries = self.path.read_dir().into_iter().flatten().flatten();
        let mut names: Vec<String> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort_unstable();
        Ok(names)
    }

    fn list(&self) -> String {
        std::fs::read_to_string(self.path.join(LIST)).unwrap_or_default()
    }

    /// Fails if saving under this name would replace a file of the user's.
    pub fn check(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        let Ok(metadata) = path.symlink_metadata() else { return Ok(()) };
        if metadata.is_file() {
            let line = list_line(name, &std::fs::read(&path).in_file(&path)?);
            if self.list().lines().any(|listed| listed == line) {
                return Ok(());
            }
        }
        let cause = format_args!(
            "would be replaced, and is not as an earlier run left it; move it, or choose another folder for {}",
            self.option
        );
        Err(Error::in_file(path, cause))
    }

    pub fn save(&self, name: &str, content: &[u8]) -> Result<()> {
        self.check(name)?;
        std::fs::create_dir_all(self.path).in_file(self.path)?;
        // The list is written first, and keeps its old lines. So if the run is cut off between the two writes, the list
        // still has the line of whichever version of the file is there.
        let (list, line) = (self.list(), list_line(name, content));
        if !list.lines().any(|listed| listed == line) {
            files::save(&self.path.join(LIST), |out| writeln!(out, "{list}{line}"))?;
        }
        files::save(&self.path.join(name), |out| out.write_all(content))
    }
}
