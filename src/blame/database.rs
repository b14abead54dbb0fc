//! `compile_commands.json`

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::CompileCommand;
use crate::error::{Error, InFile, Result};

#[derive(Deserialize)]
struct Entry {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

/// The command for `source`, which is a path from here or else the end of one in the database.
pub fn command_for(database: &Path, source: &Path) -> Result<CompileCommand> {
    let database = if database.is_dir() { database.join("compile_commands.json") } else { database.to_owned() };
    let text = std::fs::read_to_string(&database).in_file(&database)?;
    let mut entries: Vec<Entry> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| Error::in_file(&database, format_args!("is not a compilation database: {cause}")))?;
    let home = std::path::absolute(&database).in_file(&database)?.with_file_name("");
    entries.retain(|entry| entry.file.file_name() == source.file_name());
    for entry in &mut entries {
        entry.directory = home.join(&entry.directory);
        entry.file = real(entry.directory.join(&entry.file));
    }
    let here = real(source.to_owned());
    let is_exact = entries.iter().any(|entry| entry.file == here);
    entries.retain(|entry| if is_exact { entry.file == here } else { entry.file.ends_with(source) });

    let (name, count) = (source.display(), entries.len());
    if let Some(other) = entries.iter().find(|entry| entry.file != entries[0].file) {
        let (first, other) = (entries[0].file.display(), other.file.display());
        return Err(Error::in_file(
            database,
            format_args!("{name} could be {first} or {other}; give more of the path"),
        ));
    }
    let Some(entry) = entries.into_iter().next() else {
        return Err(Error::in_file(database, format_args!("has no command for {name}; name a file that is compiled")));
    };
    let words = entry.arguments.or_else(|| shlex::split(&entry.command?));
    let words = words.ok_or_else(|| Error::in_file(&database, format_args!("the command for {name} is unreadable")))?;
    let mut command = CompileCommand::new(words, Some(entry.directory))?;
    if count > 1 {
        command.warnings.push(format!("{}: {name} has {count} commands; using the first", database.display()));
    }
    Ok(command)
}

fn real(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}
