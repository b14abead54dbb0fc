//! Writing results to files and to standard output without losing anything.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::error::{Error, InFile, Result};
use crate::input::files_read;
use crate::interrupt;
use crate::report::text::printable_lines;

const STANDARD_OUTPUT: [&str; 4] = ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"];
const IS_AN_INPUT: &str = "is also an input; choose another name for the output";
/// These lead to files that the shell has opened, perhaps to append to.
const OPEN_FILES: [&str; 3] = ["/dev/stderr", "/dev/fd", "/proc"];

/// Replaces `path` in one step, so that a failure leaves the old file as it was. Refuses a file that this run has read.
pub fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    if is_standard_output(path) {
        return print(write);
    }
    replace(path, None, write).map_err(|cause| cannot_write(path, cause))
}

/// As `save`, for a copy of `original`, which gets that file's permissions to read and to run.
pub fn save_like(path: &Path, original: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let permissions = fs::metadata(original).in_file(original)?.permissions();
    // The copy belongs to whoever makes it, so it must not inherit set-user-ID. Its owner may replace it.
    #[cfg(unix)]
    let permissions = {
        use std::os::unix::fs::PermissionsExt;
        Permissions::from_mode(permissions.mode() & 0o777 | 0o200)
    };
    replace(path, Some(permissions), write).map_err(|cause| cannot_write(path, cause))
}

pub fn is_standard_output(path: &Path) -> bool {
    STANDARD_OUTPUT.iter().any(|name| path == Path::new(name))
}

fn replace(
    path: &Path,
    permissions: Option<Permissions>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    let is_open = OPEN_FILES.iter().any(|name| path.starts_with(name));
    if is_open || existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        // A stream, pipe or device must be written to, not replaced.
        return buffered(File::options().append(true).open(path)?, write);
    }
    check_writable(path)?;
    let target = if existing.is_some() { fs::canonicalize(path)? } else { std::path::absolute(path)? };
    let folder = folder_of(&target)?;
    // Ctrl-C takes effect only once the draft has been renamed or removed.
    interrupt::deferred(|| {
        // It gets the mode of any new file. A temporary file's usual mode would keep others from reading it.
        let draft = tempfile::Builder::new().prefix(".dbgstats").make_in(folder, |name| File::create_new(name))?;
        if let Some(permissions) = permissions.or(existing.map(|metadata| metadata.permissions())) {
            draft.as_file().set_permissions(permissions)?;
        }
        buffered(Interruptible(draft.as_file()), write)?;
        // Checked last, since writing a page reads the sources that it shows.
        if is_among(&target, &files_read::all()) {
            return Err(io::Error::other(format!("it {IS_AN_INPUT}")));
        }
        draft.as_file().sync_data()?;
        interrupt::check()?;
        draft.persist(&target)?;
        Ok(())
    })?
}

/// A file to which every write fails after Ctrl-C, so that a long report stops early.
struct Interruptible<'f>(&'f File);

impl Write for Interruptible<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        interrupt::check()?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// A rename needs permission only on the folder, and would replace a read-only file. So we check the file ourselves.
fn check_writable(path: &Path) -> io::Result<()> {
    match fs::metadata(path).ok().filter(|metadata| metadata.is_file()) {
        Some(metadata) if metadata.permissions().readonly() => Err(io::Error::other("it is read-only")),
        Some(_) => File::options().write(true).open(path).map(drop),
        None => Ok(()),
    }
}

fn folder_of(absolute: &Path) -> io::Result<&Path> {
    absolute.parent().filter(|folder| folder.is_dir()).ok_or_else(|| io::Error::other("its folder does not exist"))
}

/// Finds the commonest reasons why `save` would fail, before the work that it would waste.
pub fn check_folder(path: &Path) -> Result<()> {
    let is_stream = STANDARD_OUTPUT.iter().chain(&OPEN_FILES).any(|name| path.starts_with(name));
    let check = || {
        folder_of(&std::path::absolute(path)?)?;
        if is_stream { Ok(()) } else { check_writable(path) }
    };
    check().map_err(|cause| cannot_write(path, cause))
}

fn cannot_write(path: &Path, cause: io::Error) -> Error {
    Error::in_file(path, format_args!("cannot write: {cause}"))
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

/// Refuses an output that would replace one of the inputs, or any other file that has been read so far.
pub fn refuse_overwrite(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    if is_among(output, inputs) || is_among(output, &files_read::all()) {
        return Err(Error::in_file(output, IS_AN_INPUT));
    }
    Ok(())
}

/// Whether the file exists, and one of the paths leads to it.
fn is_among(file: &Path, paths: &[PathBuf]) -> bool {
    let Ok(file) = fs::canonicalize(file) else { return false };
    paths.iter().any(|path| fs::canonicalize(path).is_ok_and(|path| path == file))
}

pub fn warn(message: impl std::fmt::Display) {
    tell("warning", message);
}

pub fn tell(label: &str, message: impl std::fmt::Display) {
    // With standard error gone there is nowhere left to complain.
    let _ = writeln!(io::stderr(), "dbgstats: {label}: {}", printable_lines(&message.to_string()));
}
