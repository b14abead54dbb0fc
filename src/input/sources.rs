//! Finding the source files that debug info names.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use md5::{Digest, Md5};

use super::candidates::moved_under;
use crate::model::paths::Root;
use crate::model::provenance::short_checksum;

/// Larger files are generated tables, or not source at all.
const LARGEST_SOURCE: u64 = 16 << 20;
/// For a file outside the build's root, at least this many path components must match. With fewer, the user's `mod.rs`
/// could be taken for a library's.
const SHORTEST_FOREIGN_MATCH: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub folders: Vec<PathBuf>,
}

/// Why a listing shows line numbers alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoSource {
    NotFound,
    /// No file that was found has the checksum that the compiler recorded.
    OtherChecksum,
    /// There is no checksum, but the file does not fit the lines of a function.
    Edited,
}

/// The lines of a file.
pub type Source = Result<Vec<String>, NoSource>;

impl Sources {
    /// Looks in the given folders, then where the file was compiled, then in the current folder. If the debug info
    /// has its checksum, a file with another is passed over.
    pub fn read(&self, root: &Root, file: &str, checksum: Option<u64>) -> Source {
        let mut problem = NoSource::NotFound;
        for path in self.candidates(root, file).into_iter().filter(|path| may_be_source(path)) {
            super::files_read::note(&path);
            let Ok(bytes) = std::fs::read(path) else { continue };
            if checksum.is_none_or(|checksum| has_checksum(&bytes, checksum)) {
                let text = String::from_utf8_lossy(&bytes);
                return Ok(text.trim_start_matches('\u{feff}').lines().map(String::from).collect());
            }
            problem = NoSource::OtherChecksum;
        }
        Err(problem)
    }

    fn candidates(&self, root: &Root, file: &str) -> Vec<PathBuf> {
        let inside = root.inside(file);
        let under = |folder: &PathBuf| {
            let mut places = moved_under(folder, Path::new(file));
            if inside.is_none() {
                // The last candidates keep the fewest components of the path.
                places.truncate((places.len() + 1).saturating_sub(SHORTEST_FOREIGN_MATCH));
            }
            inside.map(|relative| folder.join(relative)).into_iter().chain(places)
        };
        let as_recorded = std::iter::once(file).chain(inside).map(PathBuf::from);
        self.folders.iter().flat_map(under).chain(as_recorded).collect()
    }
}

fn may_be_source(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && (1..=LARGEST_SOURCE).contains(&it.len()))
}

/// Git may give two checkouts of one commit different line endings, so both kinds are tried.
fn has_checksum(bytes: &[u8], checksum: u64) -> bool {
    let matches = |bytes: &[u8]| short_checksum(Md5::digest(bytes).into()) == checksum;
    if matches(bytes) {
        return true;
    }
    let with_line_feeds = bytes.replace("\r\n", "\n");
    matches(&with_line_feeds) || matches(&with_line_feeds.replace("\n", "\r\n"))
}
