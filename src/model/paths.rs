//! Source paths. They come from the machine that built the program, so they are text, never looked up.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::Build;

/// Stands for the file of a function whose debug info names none.
pub const UNKNOWN_FILE: &str = "<unknown>";
/// Sources below these came with a toolchain or a package manager.
const FOREIGN_FOLDERS: [&str; 6] = ["/rustc/", "/rust/deps/", "/.cargo/", "/.rustup/", "/lib/rustlib/", "/go/pkg/mod/"];
/// Cargo keeps packages in these, wherever its home is, each source in a folder whose name ends in a hash.
const CARGO_STORES: [&str; 2] = ["/registry/src/", "/git/checkouts/"];

pub(super) fn is_foreign(path: &str) -> bool {
    let is_hashed = |rest: &str| {
        let folder = rest.split('/').next().unwrap_or_default();
        let Some((_, hash)) = folder.rsplit_once('-') else { return false };
        hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    FOREIGN_FOLDERS.iter().any(|folder| path.contains(folder))
        || CARGO_STORES.iter().any(|store| path.split(store).skip(1).any(is_hashed))
}

/// A path as people see it. One in Rust's library or a Cargo registry loses its start, which only holds a hash.
pub fn abridged(path: &str) -> String {
    let after_hash = |folder: &str| {
        let (_, hash_and_rest) = path.split_once(folder)?;
        hash_and_rest.split_once('/').map(|(_, rest)| rest)
    };
    if path.starts_with("/rustc/")
        && let Some(rest) = after_hash("/rustc/")
    {
        return format!("/rustc/…/{rest}");
    }
    match after_hash(CARGO_STORES[0]) {
        Some(rest) if is_absolute(path) && is_foreign(path) => format!("…/{rest}"),
        _ => path.to_owned(),
    }
}

pub fn is_absolute(path: &str) -> bool {
    matches!(path.as_bytes(), [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..])
}

/// Joins parts from the last absolute one, with forward slashes and no `.` or needless `..`.
pub fn join<const N: usize>(parts: [&str; N]) -> String {
    let last_absolute = parts.iter().rposition(|part| is_absolute(part));
    let parts = &parts[last_absolute.unwrap_or(0)..];
    let is_rooted = parts[0].starts_with(['/', '\\']);
    let mut names = smallvec::SmallVec::<[&str; 16]>::new();
    for name in parts.iter().flat_map(|part| part.split(['/', '\\'])) {
        match name {
            "" | "." => {}
            ".." if names.last().is_some_and(|last| *last != "..") => {
                names.pop();
            }
            ".." if is_rooted => {}
            name => names.push(name),
        }
    }
    if is_rooted && names.is_empty() {
        return "/".to_owned();
    }
    if is_rooted {
        // An empty first name makes the joined path start with a slash.
        names.insert(0, "");
    }
    names.join("/")
}

pub fn parent(path: &str) -> &str {
    match path.rfind('/') {
        Some(0) => "/",
        Some(slash) => &path[..slash],
        None => "",
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// What follows `folder` in `path`, if the path lies in it.
pub fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if rest.is_empty() || folder.ends_with('/') { Some(rest) } else { rest.strip_prefix('/') }
}

fn common_folder<'a>(mut a: &'a str, b: &str) -> &'a str {
    while !matches!(a, "" | "/") && below(b, a).is_none() {
        a = parent(a);
    }
    a
}

/// The folder that a build's own sources are shown relative to.
#[derive(Clone, Debug, Default)]
pub struct Root(pub String);

impl Root {
    pub fn of(build: &Build) -> Self {
        Self::of_units(build.units.iter().map(|unit| (unit.directory.as_str(), unit.path.as_str())))
    }

    /// The deepest folder that holds both the sources and the folders they were compiled in. If only `/` does, the
    /// folder that most units agree on. Each unit is given as its folder of compilation and its source.
    pub fn of_units<'a>(units: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let own_units = units.filter(|(_, path)| !is_foreign(path));
        let (absolute, relative): (Vec<_>, Vec<_>) = own_units.partition(|(_, path)| is_absolute(path));
        // A reproducible build has mostly relative paths, which may still share a long start.
        if relative.len() > absolute.len() {
            let folders = relative.iter().map(|(directory, path)| common_folder(directory, path));
            let start = folders.reduce(common_folder).unwrap_or_default();
            if !start.is_empty() {
                return Self(start.to_owned());
            }
        }
        // Each unit votes for the folder that holds both its source and its compilation. A folder whose length is 1 or
        // less is `/` or empty, and says nothing.
        let mut votes: BTreeMap<&str, usize> = BTreeMap::new();
        for (directory, path) in absolute {
            let shared = common_folder(directory, path);
            let folder = if shared.len() > 1 { shared } else { parent(path) };
            *votes.entry(folder).or_default() += 1;
        }
        let shared = votes.keys().copied().reduce(common_folder).unwrap_or_default();
        if shared.len() > 1 {
            return Self(shared.to_owned());
        }
        match votes.into_iter().rev().max_by_key(|&(_, count)| count) {
            None | Some(("/", _)) => Self::default(),
            Some((folder, _)) => Self(folder.to_owned()),
        }
    }

    /// The path within the root, if it lies there. A relative path always does.
    pub fn inside<'a>(&self, path: &'a str) -> Option<&'a str> {
        if !self.0.is_empty()
            && let Some(rest) = below(path, &self.0)
        {
            return Some(rest);
        }
        if is_absolute(path) { None } else { Some(path) }
    }

    pub fn relative<'a>(&self, path: &'a str) -> &'a str {
        self.inside(path).unwrap_or(path)
    }
}

/// Rewrites the start of paths, as `FROM=TO` asks.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct PathMap {
    from: String,
    to: String,
}

impl TryFrom<String> for PathMap {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (from, to) = text.split_once('=').filter(|(from, _)| !from.is_empty()).ok_or("expected FROM=TO")?;
        Ok(Self { from: join([from]), to: to.to_owned() })
    }
}

impl PathMap {
    /// The path as the first map that applies rewrites it. FROM may match the whole path, or the part below the root.
    pub fn apply(maps: &[Self], root: &Root, path: &str) -> Option<String> {
        maps.iter().find_map(|map| {
            if let Some(rest) = below(path, &map.from) {
                return Some(join([&map.to, rest]));
            }
            let rest = below(root.inside(path)?, &map.from)?;
            Some(join([&root.0, &map.to, rest]))
        })
    }
}

impl Build {
    pub fn map_paths(&mut self, maps: &[PathMap]) {
        if maps.is_empty() {
            return;
        }
        let root = Root::of(self);
        let mapped = |path: &str| PathMap::apply(maps, &root, path).unwrap_or_else(|| path.to_owned());
        for unit in &mut self.units {
            unit.path = mapped(&unit.path);
            unit.directory = mapped(&unit.directory);
        }
        for function in &mut self.functions {
            function.file = mapped(&function.file).into();
            for file in function.variables.iter_mut().filter_map(|variable| variable.file.as_mut()) {
                *file = mapped(file).into();
            }
        }
        for (file, lines) in std::mem::take(&mut self.line_table.lines) {
            self.line_table.lines.entry(mapped(&file).into()).or_default().absorb(lines);
        }
        if let Some(provenance) = &mut self.provenance {
            provenance.map_paths(mapped);
        }
        // Two files may have become one, and the order has changed.
        let name = std::mem::take(&mut self.name);
        *self = Self::merge(name, [std::mem::take(self)]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joining_normalises_and_restarts_at_an_absolute_part() {
        assert_eq!(join(["/src/build", "../lib/.", "a.c"]), "/src/lib/a.c");
        assert_eq!(join(["/src", "/usr/include", "x.h"]), "/usr/include/x.h");
        assert_eq!(join([".", "../..", "x.h"]), "../../x.h");
        assert_eq!(join(["/src", "C:\\code", "x.h"]), "C:/code/x.h");
    }

    #[test]
    fn only_the_hashes_of_toolchains_and_registries_are_abridged() {
        assert_eq!(abridged("/rustc/59807616e1/library/core/src/cmp.rs"), "/rustc/…/library/core/src/cmp.rs");
        assert_eq!(
            abridged("/home/u/.cargo/registry/src/any-1949cf8c6b5b557f/hex-0.4.3/src/lib.rs"),
            "…/hex-0.4.3/src/lib.rs"
        );
        assert_eq!(abridged("/p/registry/src/store/a.rs"), "/p/registry/src/store/a.rs");
    }

    #[test]
    fn the_root_holds_sources_and_build_folder_but_not_the_toolchain() {
        let root = |units: &[(&str, &str)]| Root::of_units(units.iter().copied()).0;
        assert_eq!(root(&[("/p/build", "/p/src/a.c"), ("/p/build/x", "/p/src/x/b.c")]), "/p");
        assert_eq!(root(&[("/p", "/p/src/main.rs"), ("/rustc/1a", "/rustc/1a/library/std/src/lib.rs")]), "/p");
        assert_eq!(root(&[("/b", "/p/a.c"), ("/b", "/p/b.c"), ("/b", "/q/main.c")]), "/p");
        assert_eq!(root(&[("debian/b", "debian/b/fs/a.c"), ("debian/b", "debian/b/mm/b.c")]), "debian/b");
        for store in ["registry/src/index.example-0123456789abcdef/a-1.0.0", "git/checkouts/a-0123456789abcdef/1a2b3c4"]
        {
            let package = format!("/ci/cargo/{store}");
            assert_eq!(root(&[("/ci/p", "/ci/p/src/main.rs"), (&package, &format!("{package}/src/lib.rs"))]), "/ci/p");
        }
        assert_eq!(root(&[("/p", "/p/registry/src/lib.rs")]), "/p");
        assert_eq!(root(&[("io", "io/a.c"), ("math", "math/b.c")]), "");
        assert_eq!(Root("/p".into()).relative("/pq/a.c"), "/pq/a.c");
    }
}
