//! Choosing functions by source path and by name.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::paths::Root;
use super::{Build, names};
use crate::error::{Error, Result};

/// Path globs as in `.gitignore`: one without a slash matches at any depth, and a folder matches all below it.
#[derive(Clone, Debug, Default)]
pub struct PathGlobs(Vec<PathGlob>);

#[derive(Clone, Debug)]
struct PathGlob {
    pattern: String,
    globs: GlobSet,
}

impl PathGlob {
    fn new(pattern: &str) -> Result<Self> {
        let bare = pattern.trim_end_matches('/');
        let anchored = match bare.strip_prefix("./") {
            Some(from_root) => from_root.to_owned(),
            None if pattern.contains('/') && !bare.starts_with("*/") => bare.to_owned(),
            // A leading `*/` is how users of `find` and `lcov` say "anywhere".
            None => format!("**/{}", bare.strip_prefix("*/").unwrap_or(bare)),
        };
        let mut set = GlobSetBuilder::new();
        for glob in [format!("{anchored}/**"), anchored] {
            let glob = GlobBuilder::new(&glob).literal_separator(true).build();
            set.add(glob.map_err(|cause| Error::new(format_args!("bad glob {pattern:?}: {}", cause.kind())))?);
        }
        Ok(Self { pattern: pattern.to_owned(), globs: set.build().map_err(Error::new)? })
    }

    /// A bare name never matches the folders above the root, which depend on where the checkout lies.
    fn matches(&self, root: &Root, path: &str) -> bool {
        self.globs.is_match(root.relative(path)) || (self.pattern.contains('/') && self.globs.is_match(path))
    }
}

impl PathGlobs {
    pub fn new(patterns: &[String]) -> Result<Self> {
        patterns.iter().map(|pattern| PathGlob::new(pattern)).collect::<Result<_>>().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, root: &Root, path: &str) -> bool {
        self.0.iter().any(|glob| glob.matches(root, path))
    }
}

/// Names of functions or variables: a trailing part of the qualified name, or a glob with `*` and `?`.
#[derive(Clone, Debug, Default)]
pub struct NamePatterns {
    names: Vec<String>,
    globs: GlobSet,
}

impl NamePatterns {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let mut globs = GlobSetBuilder::new();
        // In `operator*` and `f<char *>` the star is part of the name.
        let is_glob = |it: &&String| it.contains(['*', '?']) && !it.contains("operator*") && !it.contains('<');
        for pattern in patterns.iter().filter(is_glob) {
            // Brackets and braces occur in names, so they are quoted.
            let literal: String =
                pattern.chars().map(|c| if "[]{}".contains(c) { format!("[{c}]") } else { c.into() }).collect();
            for glob in [format!("*::{literal}"), literal] {
                globs.add(globset::Glob::new(&glob).map_err(Error::new)?);
            }
        }
        Ok(Self { names: patterns.to_vec(), globs: globs.build().map_err(Error::new)? })
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub fn matches(&self, name: &str) -> bool {
        self.names.iter().any(|wanted| names::is_called(name, wanted)) || self.globs.is_match(name)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub include: PathGlobs,
    pub exclude: PathGlobs,
    pub functions: NamePatterns,
}

impl Filter {
    pub fn has_globs(&self) -> bool {
        !self.include.is_empty() || !self.exclude.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        !self.has_globs() && self.functions.is_empty()
    }

    pub fn keeps(&self, root: &Root, function: &super::SourceFunction) -> bool {
        let is_included = self.include.is_empty() || self.include.matches(root, &function.file);
        if !is_included || self.exclude.matches(root, &function.file) {
            return false;
        }
        self.functions.is_empty()
            || self.functions.globs.is_match(&*function.name)
            || self.functions.names.iter().any(|name| function.goes_by(name))
    }

    /// The globs that start at the root and match no function, which suggests that the root is not where
    /// the user thinks.
    pub fn idle_globs<'a>(&'a self, build: &Build, root: &Root) -> Vec<&'a str> {
        let all = self.include.0.iter().chain(&self.exclude.0);
        let from_root = all.filter(|glob| glob.pattern.contains('/') && !glob.pattern.starts_with(['/', '*']));
        let is_idle = |glob: &&PathGlob| !build.functions.iter().any(|function| glob.matches(root, &function.file));
        from_root.filter(is_idle).map(|glob| glob.pattern.as_str()).collect()
    }

    /// The build must have been measured down to functions.
    pub fn apply(&self, build: &mut Build) {
        if !self.is_empty() {
            let root = Root::of(build);
            build.retain(|function| self.keeps(&root, function));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_with_a_slash_start_at_the_root() {
        let matches =
            |pattern: &str, path| PathGlobs::new(&[pattern.into()]).unwrap().matches(&Root("/p".into()), path);
        assert!(matches("src/**", "/p/src/a/b.rs"));
        assert!(matches("src/", "/p/src/a/b.rs"));
        assert!(!matches("src/**", "/rustc/1a/library/core/src/b.rs"));
        assert!(matches("/rustc", "/rustc/1a/library/core/src/b.rs"));
        assert!(matches("/usr/*", "/usr/include/c++/vector"));
        assert!(matches("*.h", "/usr/include/stdio.h"));
        assert!(matches("*/include/*", "/usr/include/stdio.h"));
        assert!(!matches("p", "/p/a.c"));
        assert!(!matches("gc.c", "/p/lgc.c"));
    }

    #[test]
    fn braces_in_names_are_literal() {
        let patterns = NamePatterns::new(&["main::{closure*".into(), "luaV_*".into()]).unwrap();
        assert!(patterns.matches("app::main::{closure#0}"));
        assert!(patterns.matches("luaV_execute"));
        assert!(!patterns.matches("luaD_call"));
    }
}
