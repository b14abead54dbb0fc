//! Code that has no variable information, and which of it is new.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::pairing::Pairing;
use super::spelling;
use crate::model::paths::{self, Root};
use crate::model::provenance::{Provenance, SymbolOnlyFunction};
use crate::model::{Build, CompileUnit, Filter, PathGlobs, SourceFunction, names};

const OLD_SNAPSHOT: &str = "not measured, since a snapshot is older than this gate; take the snapshot again";
const NO_SYMBOLS: &str =
    "not measured, since there are no symbols to find such code by; give the unstripped program, or its dSYM";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Missing {
    /// It has lines, as after `-g1` or Cargo's `debug = 1`.
    Variables,
    DebugInfo,
}

/// A source, or one function of it.
#[derive(Clone, Debug)]
pub struct Undescribed {
    /// What a report calls it: its crate or file, or failing those its function.
    pub label: String,
    pub missing: Missing,
    pub bytes: u64,
    /// Its file and name, for filters to match.
    pub function: SourceFunction,
    /// Whether the folder of its file is known. A symbol table has only the name, if that.
    pub is_placed: bool,
}

/// The code that has no variable information, or why that cannot be told.
pub type Finding = Result<Vec<Undescribed>, &'static str>;

/// What reports call a unit's source.
pub fn label<'a>(unit: &'a CompileUnit, root: &Root) -> &'a str {
    unit.crate_name().unwrap_or(root.relative(unit.source()))
}

impl Undescribed {
    fn of_source(unit: &CompileUnit, root: &Root, bytes: u64) -> Self {
        let function = SourceFunction { file: unit.source().into(), ..SourceFunction::default() };
        Self { label: label(unit, root).to_owned(), missing: Missing::Variables, bytes, function, is_placed: true }
    }

    fn of_function(function: &SymbolOnlyFunction, file: &str) -> Self {
        let name = names::demangle(&function.symbol);
        let label = if file.is_empty() { name.clone() } else { file.to_owned() };
        let described = SourceFunction { file: file.into(), name: name.into(), ..SourceFunction::default() };
        Self { label, missing: Missing::DebugInfo, bytes: function.bytes, function: described, is_placed: false }
    }

    /// If the folder of its file is not known, it may well lie in an included one. So only an exclusion leaves it out.
    pub fn is_kept(&self, filter: &Filter, root: &Root) -> bool {
        if self.is_placed || filter.include.is_empty() {
            filter.keeps(root, &self.function)
        } else {
            Filter { include: PathGlobs::default(), ..filter.clone() }.keeps(root, &self.function)
        }
    }
}

/// The bytes under each label, most first.
pub fn by_label<'a>(code: impl IntoIterator<Item = &'a Undescribed>) -> Vec<(&'a str, u64)> {
    let mut sums: BTreeMap<&str, u64> = BTreeMap::new();
    for code in code {
        crate::model::add(sums.entry(&code.label).or_default(), code.bytes);
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
    sums
}

fn provenance(build: &Build) -> Result<&Provenance, &'static str> {
    let provenance = build.provenance.as_ref().ok_or(OLD_SNAPSHOT)?;
    if provenance.lacks_symbols { Err(NO_SYMBOLS) } else { Ok(provenance) }
}

/// Each source that was built with lines only, has code, and has a unit for which `keep` is true.
fn lines_only(build: &Build, root: &Root, keep: impl Fn(usize, &CompileUnit) -> bool) -> Finding {
    let sources = &provenance(build)?.lines_only_sources;
    let mut seen = FxHashSet::default();
    let mut found = Vec::new();
    for (index, unit) in build.units.iter().enumerate() {
        let bytes = sources.get(unit.source()).copied().unwrap_or(0);
        if bytes > 0 && keep(index, unit) && seen.insert(unit.source()) {
            found.push(Undescribed::of_source(unit, root, bytes));
        }
    }
    Ok(found)
}

/// All such code of a build, except what comes prebuilt with its compiler.
pub fn of_build(build: &Build, root: &Root) -> Finding {
    let provenance = provenance(build)?;
    let only_file = if let [file] = &provenance.symbol_only_files[..] { file.as_str() } else { "" };
    let mut found = lines_only(build, root, |_, unit| !unit.is_prebuilt())?;
    let file = |function| file_of(function).unwrap_or(only_file);
    found.extend(
        provenance.symbol_only_functions.iter().map(|function| Undescribed::of_function(function, file(function))),
    );
    Ok(found)
}

fn file_of(function: &SymbolOnlyFunction) -> Option<&str> {
    Some(function.file.as_str()).filter(|file| !file.is_empty())
}

fn short_name(unit: &CompileUnit) -> &str {
    unit.crate_name().unwrap_or(paths::file_name(unit.source()))
}

impl Pairing<'_> {
    /// The code that lacks variable information now, and either had it or was not there. Code that is added to a
    /// file which already lacked it does not count.
    pub(super) fn newly_undescribed(&self) -> Finding {
        let (was, is) = (provenance(self.old)?, provenance(self.new)?);
        let mut new_files: Vec<&str> = surplus(&is.symbol_only_files, &was.symbol_only_files);
        let lines_only_before = self.old.units.iter().filter(|unit| self.old.is_lines_only(unit) == Some(true));
        let lines_only_before: FxHashSet<&str> = lines_only_before.map(short_name).collect();
        let were_symbol_only: FxHashSet<&str> =
            surplus(&was.symbol_only_files, &is.symbol_only_files).into_iter().collect();
        let is_new = |index: usize, unit: &CompileUnit| {
            self.units.is_newly_lines_only[index] && !were_symbol_only.contains(short_name(unit))
        };
        let mut found = lines_only(self.new, &self.new_root, is_new)?;

        let known: FxHashSet<String> =
            was.symbol_only_functions.iter().map(|it| spelling::symbol(&it.symbol)).collect();
        let described = self.unpaired_by_symbol();
        let lost_its_lines_too = new_files.iter().any(|file| lines_only_before.contains(file));
        new_files.retain(|file| !lines_only_before.contains(file));
        let only_file = if let [file] = new_files[..] { file } else { "" };
        // With no new file, a new function most likely joined one of the files that lacked debug info already.
        let may_be_in_old_file = new_files.is_empty() && (lost_its_lines_too || !was.symbol_only_functions.is_empty());
        for function in &is.symbol_only_functions {
            let (name, file) = (spelling::symbol(&function.symbol), file_of(function));
            let is_in_new_file = file.is_some_and(|file| new_files.binary_search(&file).is_ok());
            if known.contains(&name) && !is_in_new_file {
                continue;
            }
            let was_already_undescribed = match file {
                _ if is_in_new_file => false,
                Some(file) => lines_only_before.contains(file) || was.symbol_only_files.iter().any(|old| old == file),
                None => may_be_in_old_file,
            };
            match described.get(&name) {
                Some(&(_, unit)) if self.old.is_lines_only(unit) == Some(true) => {}
                Some(&(old, unit)) => {
                    let file = self.old_root.relative(&old.file).into();
                    found.push(Undescribed {
                        label: label(unit, &self.old_root).to_owned(),
                        function: SourceFunction { file, name: old.name.clone(), ..SourceFunction::default() },
                        is_placed: true,
                        ..Undescribed::of_function(function, "")
                    });
                }
                // Such names are the implementation's, like the helpers that it links for arithmetic.
                None if name.starts_with("__") && !is_in_new_file => {}
                None if was_already_undescribed => {}
                None => found.push(Undescribed::of_function(function, file.unwrap_or(only_file))),
            }
        }
        Ok(found)
    }

    /// The old functions with code of their own that the new debug info lacks, and a unit of each.
    fn unpaired_by_symbol(&self) -> FxHashMap<String, (&SourceFunction, &CompileUnit)> {
        let entry = |&index: &usize| {
            let function = &self.old.functions[index];
            let (unit, _) = function.by_unit.iter().find(|(_, code)| code.functions > 0)?;
            Some((spelling::symbol_of(function), (function, &self.old.units[*unit as usize])))
        };
        self.functions.old.iter().filter_map(entry).collect()
    }
}

/// The names that one sorted list holds more often than another.
fn surplus<'a>(names: &'a [String], others: &[String]) -> Vec<&'a str> {
    let count = |name: &String| others.partition_point(|it| it <= name) - others.partition_point(|it| it < name);
    names.chunk_by(|a, b| a == b).filter(|same| same.len() > count(&same[0])).map(|same| same[0].as_str()).collect()
}
