//! Reading the commands in a compilation database, `compile_commands.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Deserialize;

use super::command::CompileCommand;
use crate::error::{Error, InFile, Result};

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

pub struct Database {
    pub path: PathBuf,
    /// The entries, by the canonical path of the source. Every list has at least one entry.
    entries: BTreeMap<PathBuf, Vec<Entry>>,
}

impl Database {
    /// `path` is the file, or the folder that has it.
    pub fn read(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { path.join("compile_commands.json") } else { path.to_owned() };
        let text = std::fs::read_to_string(&path).in_file(&path)?;
        let listed: Vec<Entry> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|cause| Error::in_file(&path, format_args!("is not a compilation database: {cause}")))?;
        let home = std::path::absolute(&path).in_file(&path)?.with_file_name("");
        let mut entries: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for mut entry in listed {
            entry.directory = home.join(&entry.directory);
            entries.entry(real(entry.directory.join(&entry.file))).or_default().push(entry);
        }
        Ok(Self { path, entries })
    }

    /// The command for `source`, which is a path from the current folder, or else the end of a path in the database.
    pub fn command_for(&self, source: &Path) -> Result<CompileCommand> {
        if let Some(entries) = self.entries.get(&real(source.to_owned())) {
            return self.first_of(entries);
        }
        let mut found =
            self.entries.iter().filter(|(path, entries)| path.ends_with(source) || entries[0].file.ends_with(source));
        let name = source.display();
        let cause = match (found.next(), found.next()) {
            (Some((_, entries)), None) => return self.first_of(entries),
            (Some((first, _)), Some((other, _))) => {
                format!("{name} could be {} or {}; give more of the path", first.display(), other.display())
            }
            (None, _) => format!("has no command for {name}; name a file that is compiled"),
        };
        Err(Error::in_file(&self.path, cause))
    }

    /// Each source in the order of their paths, with its command or the reason why that cannot be used.
    pub fn commands(&self) -> Vec<(&Path, Result<CompileCommand>)> {
        self.entries.par_iter().map(|(source, entries)| (source.as_path(), self.first_of(entries))).collect()
    }

    fn first_of(&self, entries: &[Entry]) -> Result<CompileCommand> {
        let (entry, count) = (&entries[0], entries.len());
        let name = entry.file.display();
        let words = entry.arguments.clone().or_else(|| split_command(entry.command.as_ref()?));
        let unreadable = || Error::in_file(&self.path, format_args!("the command for {name} is unreadable"));
        let mut command = CompileCommand::new(words.ok_or_else(unreadable)?, Some(entry.directory.clone()))?;
        if count > 1 {
            command.warnings.push(format!("{}: {name} has {count} commands; using the first", self.path.display()));
        }
        Ok(command)
    }
}

/// Splits as a shell does, except that `#` starts no comment. To hide it from shlex, it is replaced by a NUL meanwhile,
/// which no argument can hold.
fn split_command(command: &str) -> Option<Vec<String>> {
    let words = shlex::split(&command.replace('#', "\0"))?;
    Some(words.iter().map(|word| word.replace('\0', "#")).collect())
}

fn real(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}
