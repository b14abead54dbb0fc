//! Telling which relative paths of a unit were absolute before `-ffile-prefix-map` rewrote them.
//!
//! DWARF has a relative path start in the folder of the compilation. A map such as Debian's `ROOT=.` makes
//! paths that start at the root instead, and nothing marks them: in `./src/a`, `./include` may come from
//! `-IROOT/include` or from `-I./include`. So we go by what else the unit says.
//!
//! A path starts at the root in these cases:
//! - It starts with the same name as the folder of the compilation.
//! - The unit's source has such a path too, as with CMake.
//! - The unit names no folder that is plainly relative, such as `.` or `../x`. For clang, a unit compiled in another
//!   folder must also name it.
//!
//! `.` itself is the folder of the compilation, unless that is Debian's `obj-*`.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::paths;

/// What a unit with a relative folder of compilation says about its paths.
pub struct PrefixMap<'a> {
    directory: &'a str,
    name: &'a str,
}

/// `a` for `./a/b` and `a/b`, but none for a path that starts by going up.
fn first_name(path: &str) -> Option<&str> {
    path.split('/').find(|name| !matches!(*name, "" | ".")).filter(|&name| name != "..")
}

/// Whether a folder reads `./NAME`, as does any below a root that was mapped to `.`.
fn is_below_dot(folder: &str) -> bool {
    folder.starts_with("./") && first_name(folder).is_some()
}

impl<'a> PrefixMap<'a> {
    /// None unless the unit was compiled below a root that became a relative path.
    pub fn of(directory: &'a str, name: &'a str) -> Option<Self> {
        (!paths::is_absolute(directory) && first_name(directory).is_some()).then_some(Self { directory, name })
    }

    /// Whether the unit's own folder and name show that this folder starts at the root.
    pub fn shows_rooted(&self, folder: &str) -> bool {
        let top = first_name(self.directory);
        if !self.directory.starts_with("./") {
            return folder.split('/').next() == top;
        }
        // Debian runs CMake, which writes only absolute paths, in `obj-TRIPLE`.
        let is_cmake = top.is_some_and(|top| top.starts_with("obj-")) && is_below_dot(self.name);
        if is_cmake {
            return folder == "." || is_below_dot(folder);
        }
        is_below_dot(folder) && (first_name(folder) == top || is_below_dot(paths::parent(self.name)))
    }

    /// Whether nothing in the unit speaks against this folder starting at the root. `has_relative_options` is
    /// whether [`is_plainly_relative`] holds for any of the unit's folders.
    pub fn may_be_rooted(&self, folder: &str, has_relative_options: bool) -> bool {
        self.directory.starts_with("./") && is_below_dot(folder) && !has_relative_options
    }
}

/// Whether no map could have made this folder, as with `..` and `./../include`.
pub fn is_plainly_relative(folder: &str) -> bool {
    !folder.is_empty() && !paths::is_absolute(folder) && first_name(folder).is_none()
}

/// The folders that are named from more than one place. Each pair is a compilation's folder and a folder that it names.
pub fn shared_folders<'a>(named: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> FxHashSet<&'a [u8]> {
    let mut first_user = FxHashMap::default();
    let mut shared = FxHashSet::default();
    for (user, folder) in named {
        let first = *first_user.entry(folder).or_insert(user);
        if user != first {
            shared.insert(folder);
        }
    }
    shared
}
