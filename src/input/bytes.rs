//! Shared, immutable bytes: a mapped file, a part of one, or a buffer made from one.

use std::fs::File;
use std::io::{self, Read};
use std::ops::{Deref, Range};
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;

use crate::error::{Error, Result};

/// Smaller files are read, since a process may hold only some 65,000 mappings and a build has more objects.
const SMALLEST_MAPPED_FILE: u64 = 1 << 16;

#[derive(Clone)]
pub struct Bytes {
    owner: Arc<dyn AsRef<[u8]> + Send + Sync>,
    range: Range<usize>,
}

impl Bytes {
    pub fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { range: 0..owner.as_ref().len(), owner: Arc::new(owner) }
    }

    pub fn open(path: &Path) -> Result<Self> {
        Self::map(path).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::in_file(path, "no such file; check the path"),
            _ => Error::in_file(path, format_args!("cannot read: {cause}")),
        })
    }

    fn map(path: &Path) -> io::Result<Self> {
        // Checked before opening, which would wait forever on a pipe.
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file; save it to one first"));
        }
        let mut file = File::open(path)?;
        if metadata.len() < SMALLEST_MAPPED_FILE {
            let mut content = Vec::new();
            file.read_to_end(&mut content)?;
            return Ok(Self::new(content));
        }
        // SAFETY: the map is read-only. As with any tool that maps its input, the file must not be
        // rewritten in place meanwhile.
        #[allow(unsafe_code)]
        let map = unsafe { Mmap::map(&file) }?;
        Ok(Self::new(map))
    }

    /// Shares `part`, which a parser cut from these bytes.
    pub fn share(&self, part: &[u8]) -> Self {
        if part.is_empty() {
            return Self::default();
        }
        let start = self.range.start + (part.as_ptr().addr() - self.as_ptr().addr());
        Self { owner: self.owner.clone(), range: start..start + part.len() }
    }
}

impl Default for Bytes {
    fn default() -> Self {
        Self::new([])
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}
