//! Finding where a source file lies within its checkout, which is how a link to a code host names it.
//!
//! A build's root holds its sources and its build folder. If the two are side by side, the root is above the checkout.
//! The debug info cannot tell that from a build folder within the checkout, so we look at this machine's files.

use std::path::{Path, PathBuf};

use crate::model::paths::Root;

const REPOSITORY_MARKERS: [&str; 3] = [".git", ".hg", ".jj"];
/// Without version control, the outermost folder that has one of these is taken for the top of the project.
const PROJECT_MARKERS: [&str; 6] =
    ["dbgstats.toml", "CMakeLists.txt", "meson.build", "configure", "Makefile", "Cargo.toml"];

#[derive(Clone, Debug, Default)]
pub struct Checkouts {
    /// The repositories of the current folder and the source folders, for a build that was made somewhere else.
    local: Vec<PathBuf>,
}

fn has_any(folder: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| folder.join(name).exists())
}

fn repository_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|folder| has_any(folder, &REPOSITORY_MARKERS))
}

/// Each way to cut a path into its leading folders and the rest, starting with no folder.
fn splits(path: &str) -> impl Iterator<Item = (&str, &str)> {
    let after_slashes = path.match_indices('/').map(|(slash, _)| slash + 1);
    [0].into_iter().chain(after_slashes).map(|at| path.split_at(at))
}

impl Checkouts {
    pub fn around(source_folders: &[PathBuf]) -> Self {
        let folders = source_folders.iter().map(PathBuf::as_path).chain([Path::new(".")]);
        let top_of = |folder: &Path| {
            let folder = folder.canonicalize().ok()?;
            match repository_of(&folder) {
                Some(repository) => Some(repository.to_owned()),
                None => Some(folder.ancestors().take_while(|it| has_any(it, &PROJECT_MARKERS)).last()?.to_owned()),
            }
        };
        Self { local: folders.filter_map(top_of).collect() }
    }

    /// Takes the folders that are above the checkout off a path that is relative to the root.
    pub fn path_within<'p>(&self, root: &Root, path: &'p str) -> &'p str {
        let root = Path::new(&root.0);
        let was_built_here = root.is_absolute() && root.join(path).is_file();
        if !was_built_here {
            let exists = |ending: &&str| self.local.iter().any(|checkout| checkout.join(ending).is_file());
            return splits(path).map(|(_, ending)| ending).find(exists).unwrap_or(path);
        }
        if repository_of(root).is_some() {
            return path;
        }
        let below_marker = |markers: &[&str]| splits(path).find(|(folder, _)| has_any(&root.join(folder), markers));
        let cut = below_marker(&REPOSITORY_MARKERS).or_else(|| below_marker(&PROJECT_MARKERS));
        cut.map_or(path, |(_, ending)| ending)
    }
}
