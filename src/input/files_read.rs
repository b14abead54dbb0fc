//! The files that this run has read, so that no output replaces one.
//!
//! A command can check the paths that the user gave it. It cannot foresee the files that those lead to: debug files,
//! split DWARF, the objects of a folder, sources and the configuration. So each is noted where it is opened.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

static PATHS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub fn note(path: &Path) {
    PATHS.lock().unwrap_or_else(PoisonError::into_inner).insert(path.to_owned());
}

pub fn all() -> Vec<PathBuf> {
    PATHS.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
}
