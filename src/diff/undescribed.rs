//! Code that has no variable information, and which of it is new.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::pairing::Pairing;
use super::spelling;
use crate::model::paths::{self, Root};
use crate::model::provenance::{BareFunction, Provenance};
use crate::model::{Build, CompileUnit, Filter, PathGlobs, SourceFunction, names};

const OLD_SNAPSHOT: &str = "not measured, since a snapshot is older than this gate; take the snapshot again";
const NO_SYMBOLS: &str =
    "not measured, since there are no symbols to find such code by; give the unstripped program, or its dSYM";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lack {
    /// It has lines, as after `-g1` or Cargo's `debug = 1`.
    Variables,
    DebugInfo,
}

/// A source, or one function of it.
#[derive(Clone, Debug)]
pub struct Undescribed {
    /// What a report calls it: its crate or file, or failing those its function.
    pub label: String,
    pub lack: Lack,
    pub bytes: u64,
    /// Its file and name, for filters to match.
    pub function: SourceFunction,
    /// Whether the folder of its file is known. A symbol table has only the name, if that.
    pub is_placed: bool,
}

/// Or why it cannot be told.
pub type Finding = Result<Vec<Undescribed>, &'static str>;

/// What reports call a unit's source.
pub fn label<'a>(unit: &'a CompileUnit, root: &Root) -> &'a str {
    unit.crate_name().unwrap_or(root.relative(unit.source()))
}

impl Undescribed {
    fn of_source(unit: &CompileUnit, root: &Root, bytes: u64) -> Self {
        let function = SourceFunction { file: unit.source().into(), ..SourceFunction::default() };
        Self { label: label(unit, root).to_owned(), lack: Lack::Variables, bytes, function, is_placed: true }
    }

    fn of_function(bare: &BareFunction, file: &str) -> Self {
        let name = names::demangle(&bare.symbol);
        let label = if file.is_empty() { name.clone() } else { file.to_owned() };
        let function = SourceFunction { file: file.into(), name: name.into(), ..SourceFunction::default() };
        Self { label, lack: Lack::DebugInfo, bytes: bare.bytes, function, is_placed: false }
    }

    /// Code of unknown place may well be in an included folder, so only an exclusion leaves it out.
    pub fn is_kept(&self, filter: &Filter, root: &Root) -> bool {
        match self.is_placed || filter.include.is_empty() {
            true => filter.keeps(root, &self.function),
            false => Filter { include: PathGlobs::default(), ..filter.clone() }.keeps(root, &self.function),
        }
    }
}

/// The bytes under each label, most first.
pub fn by_label<'a>(code: impl IntoIterator<Item = &'a Undescribed>) -> Vec<(&'a str, u64)> {
    let mut sums: BTreeMap<&str, u64> = BTreeMap::new();
    code.into_iter().for_each(|it| crate::model::add(sums.entry(&it.label).or_default(), it.bytes));
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
    sums
}

fn provenance(build: &Build) -> Result<&Provenance, &'static str> {
    let provenance = build.provenance.as_ref().ok_or(OLD_SNAPSHOT)?;
    if provenance.lacks_symbols { Err(NO_SYMBOLS) } else { Ok(provenance) }
}

/// Each terse source once, by its first unit that passes the test.
fn terse(build: &Build, root: &Root, keep: impl Fn(usize, &CompileUnit) -> bool) -> Finding {
    let (sources, mut seen) = (&provenance(build)?.terse_sources, FxHashSet::default());
    let units = build.units.iter().enumerate().filter(|&(index, unit)| keep(index, unit) && seen.insert(unit.source()));
    let sized = units.filter_map(|(_, unit)| Some((unit, *sources.get(unit.source()).filter(|&&bytes| bytes > 0)?)));
    Ok(sized.map(|(unit, bytes)| Undescribed::of_source(unit, root, bytes)).collect())
}

/// All such code of a build, but for what comes prebuilt with its compiler.
pub fn of_build(build: &Build, root: &Root) -> Finding {
    let provenance = provenance(build)?;
    let only_file = if let [file] = &provenance.bare_files[..] { file.as_str() } else { "" };
    let mut found = terse(build, root, |_, unit| !unit.is_prebuilt())?;
    let file = |bare| file_of(bare).unwrap_or(only_file);
    found.extend(provenance.bare_functions.iter().map(|bare| Undescribed::of_function(bare, file(bare))));
    Ok(found)
}

fn file_of(bare: &BareFunction) -> Option<&str> {
    Some(bare.file.as_str()).filter(|file| !file.is_empty())
}

fn short_name(unit: &CompileUnit) -> &str {
    unit.crate_name().unwrap_or(paths::file_name(unit.source()))
}

impl Pairing<'_> {
    /// The code that had variable information or was not there. A file that lacked it before may grow.
    pub(super) fn newly_undescribed(&self) -> Finding {
        let (was, is) = (provenance(self.old)?, provenance(self.new)?);
        let mut new_files: Vec<&str> = surplus(&is.bare_files, &was.bare_files);
        let terse_before = self.old.units.iter().filter(|unit| self.old.is_terse(unit) == Some(true));
        let terse_before: FxHashSet<&str> = terse_before.map(short_name).collect();
        let were_bare: FxHashSet<&str> = surplus(&was.bare_files, &is.bare_files).into_iter().collect();
        let is_new = |index: usize, unit: &CompileUnit| {
            self.units.is_newly_terse[index] && !were_bare.contains(short_name(unit))
        };
        let mut found = terse(self.new, &self.new_root, is_new)?;

        let known: FxHashSet<String> = was.bare_functions.iter().map(|it| spelling::symbol(&it.symbol)).collect();
        let described = self.unpaired_by_symbol();
        let went_terse_to_bare = new_files.iter().any(|file| terse_before.contains(file));
        new_files.retain(|file| !terse_before.contains(file));
        let only_file = if let [file] = new_files[..] { file } else { "" };
        // With no new file, a new function most likely joined one of the files that were bare already.
        let has_old_home = new_files.is_empty() && (went_terse_to_bare || !was.bare_functions.is_empty());
        for bare in &is.bare_functions {
            let (name, file) = (spelling::symbol(&bare.symbol), file_of(bare));
            let is_in_new_file = file.is_some_and(|file| new_files.binary_search(&file).is_ok());
            if known.contains(&name) && !is_in_new_file {
                continue;
            }
            match described.get(&name) {
                Some(&(_, unit)) if self.old.is_terse(unit) == Some(true) => {}
                Some(&(function, unit)) => {
                    let file = self.old_root.relative(&function.file).into();
                    found.push(Undescribed {
                        label: label(unit, &self.old_root).to_owned(),
                        function: SourceFunction { file, name: function.name.clone(), ..SourceFunction::default() },
                        is_placed: true,
                        ..Undescribed::of_function(bare, "")
                    });
                }
                // Such names are the implementation's, like the helpers that it links for arithmetic.
                None if name.starts_with("__") && !is_in_new_file => {}
                None if file.map_or(has_old_home, |file| {
                    !is_in_new_file && (terse_before.contains(file) || was.bare_files.iter().any(|it| it == file))
                }) => {}
                None => found.push(Undescribed::of_function(bare, file.unwrap_or(only_file))),
            }
        }
        Ok(found)
    }

    /// The old functions with code of their own that the new debug info lacks, and a unit of each.
    fn unpaired_by_symbol(&self) -> FxHashMap<String, (&SourceFunction, &CompileUnit)> {
        let entry = |&index: &usize| {
            let function = &self.old.functions[index];
            let (unit, _) = function.by_unit.iter().find(|share| share.1.functions > 0)?;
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
