//! Writing results to files and to standard output without losing anything.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, InFile, Result};
use crate::report::text::printable_lines;

/// Replaces `path` in one step, so that a failure leaves the old file as it was.
pub fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    replace(path, write).map_err(|cause| Error::in_file(path, format_args!("cannot write: {cause}")))
}

fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        // A pipe or device must be written to, not replaced.
        return buffered(File::create(path)?, write);
    }
    let target = if existing.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let folder = target.parent().unwrap_or(&target);
    if !folder.is_dir() {
        return Err(io::Error::other("its folder does not exist"));
    }
    // Created like any other file, since a temporary file's default mode would hide it from others.
    let mut draft = tempfile::Builder::new().prefix(".dbgstats").make_in(folder, |name| File::create_new(name))?;
    if let Some(metadata) = existing {
        draft.as_file().set_permissions(metadata.permissions())?;
    }
    buffered(draft.as_file_mut(), write)?;
    draft.as_file().sync_data()?;
    draft.persist(&target)?;
    Ok(())
}

fn buffered(out: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    write(&mut out)?;
    out.flush()
}

/// Writes to standard output. A reader that has seen enough and closed the pipe is no failure.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    match buffered(io::stdout().lock(), write) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.in_file("standard output"),
    }
}

/// Refuses an output that would replace one of the inputs.
pub fn refuse_overwrite(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    let Ok(target) = fs::canonicalize(output) else { return Ok(()) };
    if inputs.iter().any(|input| fs::canonicalize(input).is_ok_and(|input| input == target)) {
        return Err(Error::in_file(output, "is also an input; choose another name for -o"));
    }
    Ok(())
}

pub fn warn(message: impl std::fmt::Display) {
    tell("warning", message);
}

pub fn tell(label: &str, message: impl std::fmt::Display) {
    // With standard error gone there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "dbgstats: {label}: {}", printable_lines(&message.to_string()));
}
