//! The one error type: a line that names the file, the cause and what to do.

use std::fmt::Display;
use std::path::Path;

/// Why an input could not be read or a request could not be met.
///
/// Its text is meant for people and may change between releases.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self { message: message.to_string() }
    }

    pub(crate) fn in_file(file: impl AsRef<Path>, cause: impl Display) -> Self {
        Self::new(format_args!("{}: {cause}", file.as_ref().display()))
    }
}

/// Attaches a file's name to a failure that lacks one.
pub(crate) trait InFile<T> {
    fn in_file(self, file: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Display> InFile<T> for Result<T, E> {
    fn in_file(self, file: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::in_file(file, cause))
    }
}
