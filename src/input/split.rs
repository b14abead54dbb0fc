//! Finding split DWARF: a package beside the program, or one `.dwo` file per unit.

use std::path::{Path, PathBuf};

use super::candidates::{first_accepted, folder_of, moved_under};
use super::{Image, SplitFile};
use crate::error::Result;

impl Image {
    pub fn find_package(&self) -> Result<Option<SplitFile>> {
        if !self.follows_moves {
            return Ok(SplitFile::open(format!("{}.dwp", self.member.name).as_ref()).ok());
        }
        let mut candidates = Vec::new();
        for owner in [&self.member.path, &self.debug_path] {
            let real = owner.canonicalize().unwrap_or_else(|_| owner.clone());
            // `program.debug` goes with `program.dwp`.
            let bare = owner.extension().is_some_and(|it| it == "debug").then(|| owner.with_extension(""));
            for stem in [owner.clone(), real].into_iter().chain(bare) {
                let mut name = stem.file_name().unwrap_or_default().to_owned();
                name.push(".dwp");
                candidates.push(stem.with_file_name(&name));
                candidates.extend(self.search.debug_dirs.iter().map(|dir| dir.join(&name)));
            }
        }
        first_accepted(candidates, SplitFile::open)
    }

    /// The `.dwo` file that passes `check`, where the compiler wrote it or where it may have moved.
    pub fn find_dwo(
        &self,
        directory: &Path,
        name: &Path,
        check: impl Fn(&SplitFile) -> Result<()>,
    ) -> Result<Option<SplitFile>> {
        let written = directory.join(name);
        let accept = |path: &Path| {
            let found = SplitFile::open(path)?;
            check(&found)?;
            Ok(found)
        };
        if !self.follows_moves {
            let has_package = matches!(self.package.get(), Some(Ok(Some(_))));
            return if has_package { Ok(None) } else { first_accepted([written], accept) };
        }
        // An rlib carries its split units as members.
        let sibling = name.file_name().and_then(|name| self.member.siblings.get(name.to_str()?));
        if let Some(found) = sibling.and_then(|member| SplitFile::read(member).ok()).filter(|it| check(it).is_ok()) {
            return Ok(Some(found));
        }
        let folder = folder_of(&self.member.path);
        let bases = self.search.debug_dirs.iter().map(PathBuf::as_path).chain(folder.ancestors());
        let moved = bases.flat_map(|base| std::iter::once(base.join(name)).chain(moved_under(base, &written)));
        first_accepted(std::iter::once(written.clone()).chain(moved), accept)
    }
}
