//! From a path to a build, whether the path holds code or a snapshot.

use std::path::Path;

use crate::error::{Error, InFile, Result};
use crate::input::{Bytes, Input, Search};
use crate::measure::measure;
use crate::model::paths::PathMap;
use crate::model::{Build, Detail, snapshot};

#[derive(Clone, Debug, Default)]
pub struct Loader {
    pub search: Search,
    pub allow_incomplete: bool,
    pub path_maps: Vec<PathMap>,
}

impl Loader {
    pub fn load(&self, path: &Path, detail: Detail) -> Result<Build> {
        let mut build = match read_snapshot(path)? {
            Some(build) => build,
            None => measure(&Input::open(path, &self.search)?, &self.search, detail)?,
        };
        build.name = path.display().to_string();
        if let Some((first, rest)) = build.gaps.split_first().filter(|_| !self.allow_incomplete) {
            let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
            let source =
                if first.message.starts_with(&build.name) { String::new() } else { format!("{}: ", build.name) };
            return Err(Error::new(format_args!(
                "{source}{}{more}; --allow-incomplete measures the rest",
                first.message
            )));
        }
        build.map_paths(&self.path_maps);
        Ok(build)
    }
}

/// The snapshot at `path`, if it is one or is named like one.
pub fn read_snapshot(path: &Path) -> Result<Option<Build>> {
    if path.is_dir() {
        return Ok(None);
    }
    let bytes = Bytes::open(path)?;
    let is_meant = snapshot::is_snapshot(&bytes) || path.extension().is_some_and(|extension| extension == "dbgstats");
    is_meant.then(|| snapshot::read(&bytes).in_file(path)).transpose()
}
