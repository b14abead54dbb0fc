//! Where to look for a file that another file refers to, such as a debug file or a `.dwo` file.

use std::path::{Path, PathBuf};

use crate::error::Result;

pub fn path_from(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// The folder that holds a file, after following links. Its debug files lie beside the real file, not beside a link.
pub fn folder_of(path: &Path) -> PathBuf {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    real.parent().map(Path::to_owned).unwrap_or_default()
}

/// Where `path` may be if its tree has moved to `folder`. For `a/b/c` these are `folder/a/b/c`, `folder/b/c` and
/// `folder/c`.
pub fn moved_under(folder: &Path, path: &Path) -> Vec<PathBuf> {
    let names: Vec<_> = path.components().filter(|part| matches!(part, std::path::Component::Normal(_))).collect();
    (0..names.len()).map(|skipped| folder.join(names[skipped..].iter().collect::<PathBuf>())).collect()
}

/// The first candidate that `accept` takes. If it refuses all that exist, the result is its first error.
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
