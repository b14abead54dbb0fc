//! The paths at which a file that another names may lie.

use std::path::{Path, PathBuf};

use crate::error::Result;

pub fn path_from(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// The folder that really holds a file, since links to it do not take its companions along.
pub fn folder_of(path: &Path) -> PathBuf {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    real.parent().map(Path::to_owned).unwrap_or_default()
}

/// `path` under `folder` and then with ever fewer of its leading folders, for a tree that has moved.
pub fn moved_under(folder: &Path, path: &Path) -> Vec<PathBuf> {
    let names: Vec<_> = path.components().filter(|part| matches!(part, std::path::Component::Normal(_))).collect();
    (0..names.len()).map(|skipped| folder.join(names[skipped..].iter().collect::<PathBuf>())).collect()
}

/// The first candidate that `accept` takes. If some exist and none is taken, why the first was not.
pub fn first_accepted<T>(
    candidates: impl IntoIterator<Item = PathBuf>,
    accept: impl Fn(&Path) -> Result<T>,
) -> Result<Option<T>> {
    let mut refusal = None;
    for path in candidates.into_iter().filter(|path| path.exists()) {
        match accept(&path) {
            Ok(found) => return Ok(Some(found)),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    refusal.map_or(Ok(None), Err)
}
