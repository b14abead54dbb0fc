//! Pairing units, to tell whether each was built the same way as before.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::files::FileNumbers;
use super::matching::{Matching, Side};
use crate::model::toolchain::Toolchain;
use crate::model::{Build, CompileUnit};

/// In a source with fewer functions than this, an edit can easily change most of them.
const FEWEST_FUNCTIONS: u64 = 4;

/// One source of the old build: a file, or all the units of a crate.
pub struct SourcePair<'a> {
    pub old: &'a CompileUnit,
    /// None if the new build has no trace of it.
    pub new: Option<&'a CompileUnit>,
    pub old_toolchain: Arc<Toolchain>,
    pub new_toolchain: Option<Arc<Toolchain>>,
    /// Whether its flags are not recorded and most of its functions changed, as they would with other flags.
    pub seems_rebuilt: bool,
    /// Whether all the evidence is that compiler and flags are the same.
    pub is_built_alike: bool,
}

pub struct UnitPairing<'a> {
    pub sources: Vec<SourcePair<'a>>,
    /// For each old unit, its index in `sources`.
    source_of: Vec<usize>,
    /// For each new unit, whether it has lines only, while its source had variables or was not in the old build.
    pub is_newly_lines_only: Vec<bool>,
}

/// One source of the old build, while its partner is being found.
struct OldSource<'a> {
    first_unit: &'a CompileUnit,
    partner: Option<&'a CompileUnit>,
    /// Its paired functions that are in only one unit, and how many of them have other code now.
    functions: u64,
    changed_functions: u64,
}

/// Thousands of units share a few toolchains, each with a hundred flags, so each is parsed once.
#[derive(Default)]
struct Toolchains<'a>(FxHashMap<(&'a str, Option<&'a str>), Arc<Toolchain>>);

impl<'a> Toolchains<'a> {
    fn of(&mut self, build: &'a Build, unit: &'a CompileUnit) -> Arc<Toolchain> {
        let (producer, command_line) = (unit.producer.as_str(), build.command_line_of(unit));
        self.0.entry((producer, command_line)).or_insert_with(|| Toolchain::new(producer, command_line).into()).clone()
    }
}

impl<'a> UnitPairing<'a> {
    pub fn new(old: &'a Build, new: &'a Build, files: &FileNumbers<'_>, functions: &Matching) -> Self {
        let (mut sources, source_of) = pair_by_file(old, new, files);
        let taken: FxHashSet<&str> = sources.iter().filter_map(|source| Some(source.partner?.source())).collect();
        for pair in &functions.pairs {
            let (was, is) = (&old.functions[pair.old], &new.functions[pair.new]);
            let (&[(old_unit, old_code)], &[(new_unit, new_code)]) = (&was.by_unit[..], &is.by_unit[..]) else {
                continue;
            };
            let source = &mut sources[source_of[old_unit as usize]];
            source.functions += 1;
            source.changed_functions += u64::from(old_code != new_code);
            // A renamed file is found by its functions.
            let new_unit = &new.units[new_unit as usize];
            if source.partner.is_none() && old_code.functions > 0 && !taken.contains(new_unit.source()) {
                source.partner = Some(new_unit);
            }
        }

        let mut toolchains = Toolchains::default();
        // The new build's are parsed first, so that for now the cache holds only those.
        for unit in &new.units {
            toolchains.of(new, unit);
        }
        let in_new_build: FxHashSet<Arc<Toolchain>> = toolchains.0.values().cloned().collect();
        let pair = |source: OldSource<'a>| {
            let old_toolchain = toolchains.of(old, source.first_unit);
            let new_toolchain = source.partner.map(|unit| toolchains.of(new, unit));
            let seems_rebuilt = old_toolchain.flags.is_none()
                && source.functions >= FEWEST_FUNCTIONS
                && 2 * source.changed_functions > source.functions;
            // A source that is gone counts as built alike if any other is still built as it was.
            let counterpart = new_toolchain.as_ref().or_else(|| in_new_build.get(&old_toolchain));
            let is_built_alike = !seems_rebuilt && counterpart.is_some_and(|it| it.is_like(&old_toolchain));
            let (old, new) = (source.first_unit, source.partner);
            SourcePair { old, new, old_toolchain, new_toolchain, seems_rebuilt, is_built_alike }
        };
        let sources: Vec<_> = sources.into_iter().map(pair).collect();
        let is_newly_lines_only = newly_lines_only(old, new, &sources);
        Self { sources, source_of, is_newly_lines_only }
    }

    pub fn of_old(&self, unit: u32) -> &SourcePair<'a> {
        &self.sources[self.source_of[unit as usize]]
    }
}

/// The old build's sources, each with the first new unit of the same file, and the index of each old unit's source.
fn pair_by_file<'a>(old: &'a Build, new: &'a Build, files: &FileNumbers<'_>) -> (Vec<OldSource<'a>>, Vec<usize>) {
    let mut new_by_file: FxHashMap<usize, &CompileUnit> = FxHashMap::default();
    for unit in &new.units {
        if let Some(file) = files.of(Side::New, unit.source()) {
            new_by_file.entry(file).or_insert(unit);
        }
    }
    let mut indices: FxHashMap<&str, usize> = FxHashMap::default();
    let (mut sources, mut source_of) = (Vec::new(), Vec::new());
    for unit in &old.units {
        let index = *indices.entry(unit.source()).or_insert(sources.len());
        if index == sources.len() {
            let partner = files.of(Side::Old, unit.source()).and_then(|file| new_by_file.get(&file).copied());
            sources.push(OldSource { first_unit: unit, partner, functions: 0, changed_functions: 0 });
        }
        source_of.push(index);
    }
    (sources, source_of)
}

fn newly_lines_only(old: &Build, new: &Build, sources: &[SourcePair<'_>]) -> Vec<bool> {
    let (was, is) = (lines_only_sources(old), lines_only_sources(new));
    let already: FxHashSet<&str> =
        sources.iter().filter(|pair| was[pair.old.source()]).filter_map(|pair| Some(pair.new?.source())).collect();
    new.units.iter().map(|unit| is[unit.source()] && !already.contains(unit.source()) && !unit.is_prebuilt()).collect()
}

/// Whether each source was built with lines only. If a snapshot does not say, one without variables counts as such.
fn lines_only_sources(build: &Build) -> BTreeMap<&str, bool> {
    let mut sources = BTreeMap::new();
    for unit in &build.units {
        let is_lines_only = build.is_lines_only(unit).unwrap_or_else(|| unit.tally.all().variables() == 0);
        *sources.entry(unit.source()).or_insert(true) &= is_lines_only;
    }
    sources
}
