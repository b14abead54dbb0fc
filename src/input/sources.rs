//! Finding the source files that debug info names.

use std::path::{Path, PathBuf};

use super::candidates::moved_under;
use crate::model::paths::Root;

/// Larger files are generated tables, or not source at all.
const LARGEST_SOURCE: u64 = 16 << 20;
/// For a file outside the build's root, at least this many path components must match. With fewer, the user's `mod.rs`
/// could be taken for a library's.
const SHORTEST_FOREIGN_MATCH: usize = 3;

#[derive(Clone, Debug, Default)]
pub struct Sources {
    pub folders: Vec<PathBuf>,
}

impl Sources {
    /// The lines of the file, from the given folders, or where it was compiled, or the current folder.
    pub fn read(&self, root: &Root, file: &str) -> Option<Vec<String>> {
        let inside = root.inside(file);
        let under = |folder: &PathBuf| {
            let mut places = moved_under(folder, Path::new(file));
            if inside.is_none() {
                places.truncate((places.len() + 1).saturating_sub(SHORTEST_FOREIGN_MATCH));
            }
            inside.map(|relative| folder.join(relative)).into_iter().chain(places)
        };
        let in_given_folders = self.folders.iter().flat_map(under);
        let as_recorded = std::iter::once(file).chain(inside).map(PathBuf::from);
        let is_source =
            |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && (1..=LARGEST_SOURCE).contains(&it.len()));
        let found = in_given_folders.chain(as_recorded).find(is_source)?;
        Some(String::from_utf8_lossy(&std::fs::read(found).ok()?).lines().map(String::from).collect())
    }
}
