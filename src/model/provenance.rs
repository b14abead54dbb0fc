//! What a build says of how it was made: from which sources, by which commands, and what was left undescribed.

use std::collections::BTreeMap;

use super::add;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// Half of the MD5 of each file that declares a function, where the line table has it.
    pub checksums: BTreeMap<String, u64>,
    /// The command line of each source whose producer string does not hold it.
    pub command_lines: BTreeMap<String, String>,
    /// The code bytes of each source that was built with lines and no variables, as by `-g1`.
    pub lines_only_sources: BTreeMap<String, u64>,
    /// The functions that have a symbol and no debug info, except those of the C runtime and of Rust's standard
    /// library. Sorted.
    pub symbol_only_functions: Vec<SymbolOnlyFunction>,
    /// The files and crates that the symbol table names and no unit does. Sorted.
    pub symbol_only_files: Vec<String>,
    /// Each set of function symbols that share an address, as aliases and folded functions do. Sorted.
    pub symbols_sharing_code: Vec<Vec<String>>,
    /// Whether some code has no symbols, so that `symbol_only_functions` may miss any amount.
    pub lacks_symbols: bool,
}

/// A function that was built without debug info.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SymbolOnlyFunction {
    pub symbol: String,
    /// The name of its file or crate, without folders. Empty if the symbol table does not say.
    pub file: String,
    pub bytes: u64,
}

impl Provenance {
    pub(super) fn absorb(&mut self, mut part: Self) {
        self.checksums.append(&mut part.checksums);
        self.command_lines.append(&mut part.command_lines);
        for (source, bytes) in part.lines_only_sources {
            add(self.lines_only_sources.entry(source).or_default(), bytes);
        }
        self.symbol_only_functions.append(&mut part.symbol_only_functions);
        self.symbol_only_files.append(&mut part.symbol_only_files);
        self.symbols_sharing_code.append(&mut part.symbols_sharing_code);
        self.lacks_symbols |= part.lacks_symbols;
    }

    pub fn sort(&mut self) {
        self.symbol_only_functions.sort_unstable();
        self.symbol_only_files.sort_unstable();
        self.symbols_sharing_code.sort_unstable();
    }

    pub fn map_paths(&mut self, mapped: impl Fn(&str) -> String) {
        fn rekey<T>(map: &mut BTreeMap<String, T>, mapped: impl Fn(&str) -> String) {
            *map = std::mem::take(map).into_iter().map(|(path, value)| (mapped(&path), value)).collect();
        }
        rekey(&mut self.checksums, &mapped);
        rekey(&mut self.command_lines, &mapped);
        rekey(&mut self.lines_only_sources, &mapped);
    }
}

/// The first half of an MD5, which is all that a build keeps.
pub fn short_checksum(md5: [u8; 16]) -> u64 {
    u128::from_le_bytes(md5) as u64
}

/// `app` for `app.c936e7bd7686cff8-cgu.0`.
pub fn crate_of_part(part: &str) -> Option<&str> {
    part.split_once('.').filter(|(_, rest)| rest.contains("-cgu.")).map(|(name, _)| name)
}
