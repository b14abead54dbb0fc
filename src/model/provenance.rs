//! What a build says of how it was made: from which sources, by which commands, and what was left undescribed.

use std::collections::BTreeMap;

use super::add;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// Half of the MD5 of each file that declares a function, where the line table has it.
    pub checksums: BTreeMap<String, u64>,
    /// By the unit's source, where the producer string does not hold it.
    pub command_lines: BTreeMap<String, String>,
    /// The code bytes of each source that was built with lines and no variables, as by `-g1`.
    pub terse_sources: BTreeMap<String, u64>,
    /// The functions that no unit describes, less the C runtime's and Rust's standard library's. Sorted.
    pub bare_functions: Vec<BareFunction>,
    /// The files and crates that the symbol table names and no unit does. Sorted.
    pub bare_files: Vec<String>,
    /// Whether some code has no symbols, so that `bare_functions` may miss any amount.
    pub lacks_symbols: bool,
}

/// A function that was built without debug info.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct BareFunction {
    pub symbol: String,
    /// The name of its file or crate, without folders. Empty if the symbol table does not say.
    pub file: String,
    pub bytes: u64,
}

impl Provenance {
    pub(super) fn absorb(&mut self, mut part: Self) {
        self.checksums.append(&mut part.checksums);
        self.command_lines.append(&mut part.command_lines);
        for (source, bytes) in part.terse_sources {
            add(self.terse_sources.entry(source).or_default(), bytes);
        }
        self.bare_functions.append(&mut part.bare_functions);
        self.bare_files.append(&mut part.bare_files);
        self.lacks_symbols |= part.lacks_symbols;
    }

    pub fn sort(&mut self) {
        self.bare_functions.sort_unstable();
        self.bare_files.sort_unstable();
    }

    pub fn map_paths(&mut self, mapped: impl Fn(&str) -> String) {
        fn rekey<T>(map: &mut BTreeMap<String, T>, mapped: impl Fn(&str) -> String) {
            *map = std::mem::take(map).into_iter().map(|(path, value)| (mapped(&path), value)).collect();
        }
        rekey(&mut self.checksums, &mapped);
        rekey(&mut self.command_lines, &mapped);
        rekey(&mut self.terse_sources, &mapped);
    }
}

/// `app` for `app.c936e7bd7686cff8-cgu.0`.
pub fn crate_of_part(part: &str) -> Option<&str> {
    part.split_once('.').filter(|(_, rest)| rest.contains("-cgu.")).map(|(name, _)| name)
}
