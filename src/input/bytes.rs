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
    /// Set if `owner` is a mapped file, whose pages can be given back.
    map: Option<Arc<Mmap>>,
}

struct SharedMap(Arc<Mmap>);

impl AsRef<[u8]> for SharedMap {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Bytes {
    pub fn new(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self { range: 0..owner.as_ref().len(), owner: Arc::new(owner), map: None }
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
        let map = Arc::new(unsafe { Mmap::map(&file) }?);
        Ok(Self { map: Some(map.clone()), ..Self::new(SharedMap(map)) })
    }

    /// Gives back the memory that `part` takes, if it lies in a mapped file. Reading it again maps it again.
    pub fn release(&self, part: &[u8]) {
        let Some(map) = &self.map else { return };
        if !map.as_ptr_range().contains(&part.as_ptr()) {
            return;
        }
        // SAFETY: the map is of a file and read-only, so its pages come back with the same contents. It is only
        // advice, so it may fail.
        #[cfg(unix)]
        #[allow(unsafe_code)]
        let _ = unsafe {
            map.unchecked_advise_range(
                memmap2::UncheckedAdvice::DontNeed,
                part.as_ptr().addr() - map.as_ptr().addr(),
                part.len(),
            )
        };
    }

    /// Shares `part`, which a parser cut from these bytes.
    pub fn share(&self, part: &[u8]) -> Self {
        if part.is_empty() {
            return Self::default();
        }
        let start = self.range.start + (part.as_ptr().addr() - self.as_ptr().addr());
        Self { range: start..start + part.len(), ..self.clone() }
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
