//! Pairing source files by the ends of their paths, which no checkout folder changes.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::matching::{Matching, Side, if_alone};
use crate::model::Build;
use crate::model::paths::{Root, UNKNOWN_FILE};

/// A number for each file, the same on both sides for files that pair.
pub struct FileNumbers<'a> {
    old: FxHashMap<&'a str, usize>,
    new: FxHashMap<&'a str, usize>,
}

fn files_of(build: &Build) -> Vec<&str> {
    let declaring = build.functions.chunk_by(|a, b| a.file == b.file).map(|same| &*same[0].file);
    let files: BTreeSet<&str> = declaring.chain(build.units.iter().map(|unit| unit.source())).collect();
    files.into_iter().filter(|&file| file != UNKNOWN_FILE).collect()
}

/// The last `names` components, if the path has that many.
fn tail(path: &str, names: usize) -> Option<&str> {
    let start = path.rmatch_indices('/').map(|(slash, _)| slash + 1).chain([0]).nth(names - 1)?;
    Some(&path[start..])
}

/// Drops the hash from `/rustc/<hash>/` and the version from a crate's folder.
fn without_versions(path: &str) -> String {
    path.split('/').map(without_version).collect::<Vec<_>>().join("/")
}

fn without_version(name: &str) -> &str {
    let is_hash = name.len() == 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_hash {
        return "";
    }
    let is_version = |text: &str| text.starts_with(|c: char| c.is_ascii_digit()) && text.matches('.').count() >= 2;
    match name.match_indices('-').find(|&(dash, _)| is_version(&name[dash + 1..])) {
        Some((dash, _)) => &name[..dash],
        None => name,
    }
}

impl<'a> FileNumbers<'a> {
    pub fn new((old, old_root): (&'a Build, &Root), (new, new_root): (&'a Build, &Root)) -> Self {
        const LONGEST_TAIL: usize = 16;
        let (old_files, new_files) = rayon::join(|| files_of(old), || files_of(new));
        let path = |side: Side, index: usize| side.of(&old_files, &new_files)[index];
        let root = |side: Side| side.of(old_root, new_root);
        let mut matching = Matching::new(old_files.len(), new_files.len());
        let alone = |old: &[usize], new: &[usize]| if_alone(old, new, false);
        matching.round(|side, index| Some(path(side, index)), alone);
        matching.round(|side, index| root(side).inside(path(side, index)), alone);
        matching.round(|side, index| Some(without_versions(path(side, index))), alone);
        for names in (1..=LONGEST_TAIL).rev() {
            matching.round(|side, index| tail(path(side, index), names), alone);
        }

        let old: FxHashMap<&str, usize> = old_files.iter().copied().zip(0..).collect();
        let mut new: FxHashMap<&str, usize> = new_files.iter().copied().zip(old_files.len()..).collect();
        new.extend(matching.pairs.iter().map(|pair| (new_files[pair.new], pair.old)));
        Self { old, new }
    }

    pub fn of(&self, side: Side, file: &str) -> Option<usize> {
        side.of(&self.old, &self.new).get(file).copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn toolchain_hashes_and_crate_versions_are_ignored() {
        assert_eq!(without_versions(&format!("/rustc/{}/library/a.rs", "5".repeat(40))), "/rustc//library/a.rs");
        assert_eq!(without_versions("/c/serde-json-1.0.12/src/x86-64.rs"), "/c/serde-json/src/x86-64.rs");
    }
}
