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

fn is_foreign(path: &str) -> bool {
    let is_hashed = |rest: &str| {
        let hash = rest.split('/').next().and_then(|source| source.rsplit_once('-')).map_or("", |parts| parts.1);
        hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())
    };
    FOREIGN_FOLDERS.iter().any(|folder| path.contains(folder))
        || CARGO_STORES.iter().any(|store| path.split(store).skip(1).any(is_hashed))
}

/// For people: a path in Rust's library or a Cargo registry, without the start that only holds a hash.
pub fn abridged(path: &str) -> String {
    let after_hash = |folder: &str| Some(path.split_once(folder)?.1.split_once('/')?.1);
    let of_library =
        after_hash("/rustc/").filter(|_| path.starts_with("/rustc/")).map(|rest| format!("/rustc/…/{rest}"));
    let of_package = || {
        after_hash(CARGO_STORES[0]).filter(|_| is_absolute(path) && is_foreign(path)).map(|rest| format!("…/{rest}"))
    };
    of_library.or_else(of_package).unwrap_or_else(|| path.to_owned())
}

pub fn is_absolute(path: &str) -> bool {
    matches!(path.as_bytes(), [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..])
}

/// Joins parts from the last absolute one, with forward slashes and no `.` or needless `..`.
pub fn join<const N: usize>(parts: [&str; N]) -> String {
    let parts = &parts[parts.iter().rposition(|part| is_absolute(part)).unwrap_or(0)..];
    let is_rooted = parts[0].starts_with(['/', '\\']);
    let mut names = smallvec::SmallVec::<[&str; 16]>::new();
    for name in parts.iter().flat_map(|part| part.split(['/', '\\'])) {
        match name {
            "" | "." => {}
            ".." if names.last().is_some_and(|last| *last != "..") => drop(names.pop()),
            ".." if is_rooted => {}
            name => names.push(name),
        }
    }
    if is_rooted {
        names.insert_many(0, std::iter::repeat_n("", if names.is_empty() { 2 } else { 1 }));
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

    /// The deepest folder that holds both the sources and the folders they were compiled in. Where only
    /// `/` would, the one that most units agree on.
    pub fn of_units<'a>(units: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let (absolute, relative): (Vec<_>, Vec<_>) =
            units.filter(|unit| !is_foreign(unit.1)).partition(|unit| is_absolute(unit.1));
        // A reproducible build has mostly relative paths, which may still share a long start.
        let start = relative.iter().map(|(directory, path)| common_folder(directory, path)).reduce(common_folder);
        if let Some(start) = start.filter(|start| !start.is_empty() && relative.len() > absolute.len()) {
            return Self(start.to_owned());
        }
        let mut votes: BTreeMap<&str, usize> = BTreeMap::new();
        for (directory, path) in absolute {
            let shared = common_folder(directory, path);
            *votes.entry(if shared.len() > 1 { shared } else { parent(path) }).or_default() += 1;
        }
        let shared = votes.keys().copied().reduce(common_folder).filter(|shared| shared.len() > 1);
        let most_voted = || votes.iter().rev().max_by_key(|vote| vote.1).map(|vote| *vote.0);
        Self(shared.or_else(most_voted).filter(|&root| root != "/").unwrap_or_default().to_owned())
    }

    /// The path within the root, if it lies there.
    pub fn inside<'a>(&self, path: &'a str) -> Option<&'a str> {
        below(path, &self.0).filter(|_| !self.0.is_empty()).or(Some(path).filter(|path| !is_absolute(path)))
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
    /// The path under the first map that applies to it, whole or relative to the root.
    pub fn apply(maps: &[Self], root: &Root, path: &str) -> Option<String> {
        maps.iter().find_map(|map| match below(path, &map.from) {
            Some(rest) => Some(join([&map.to, rest])),
            None => Some(join([&root.0, &map.to, below(root.inside(path)?, &map.from)?])),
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
            (unit.path, unit.directory) = (mapped(&unit.path), mapped(&unit.directory));
        }
        for function in &mut self.functions {
            let files = function.variables.iter_mut().filter_map(|variable| variable.file.as_mut());
            files.chain([&mut function.file]).for_each(|file| *file = mapped(file).into());
        }
        for by_file in self.line_table.line_lists() {
            for (file, lines) in std::mem::take(by_file) {
                by_file.entry(mapped(&file).into()).or_default().extend(lines);
            }
        }
        self.provenance.iter_mut().for_each(|provenance| provenance.map_paths(mapped));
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
