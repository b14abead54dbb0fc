//! Pairing units, to tell whether each was built the same way as before.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::files::FileNumbers;
use super::matching::{Matching, Side};
use crate::model::toolchain::Toolchain;
use crate::model::{Build, CompileUnit};

/// With fewer functions, an edit can easily change most of them.
const FEWEST_WITNESSES: u64 = 4;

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
    /// For each new unit, whether it has no variable information, and was not already so.
    pub is_newly_terse: Vec<bool>,
}

#[derive(Clone, Copy, Default)]
struct Witnesses {
    functions: u64,
    changed: u64,
}

impl<'a> UnitPairing<'a> {
    pub fn new(old: &'a Build, new: &'a Build, files: &FileNumbers<'_>, functions: &Matching) -> Self {
        let mut numbers: FxHashMap<&str, usize> = FxHashMap::default();
        let mut firsts = Vec::new();
        let number = |unit: &'a CompileUnit| {
            *numbers.entry(unit.source()).or_insert_with(|| {
                firsts.push(unit);
                firsts.len() - 1
            })
        };
        let source_of: Vec<usize> = old.units.iter().map(number).collect();

        let by_file: FxHashMap<usize, &CompileUnit> =
            new.units.iter().rev().filter_map(|unit| Some((files.of(Side::New, unit.source())?, unit))).collect();
        let partner = |unit: &&CompileUnit| by_file.get(&files.of(Side::Old, unit.source())?).copied();
        let mut partners: Vec<Option<&CompileUnit>> = firsts.iter().map(partner).collect();
        let taken: FxHashSet<&str> = partners.iter().flatten().map(|unit| unit.source()).collect();
        let mut witnesses = vec![Witnesses::default(); firsts.len()];
        for pair in &functions.pairs {
            let (was, is) = (&old.functions[pair.old], &new.functions[pair.new]);
            let (&[(old_unit, old_code)], &[(new_unit, new_code)]) = (&was.by_unit[..], &is.by_unit[..]) else {
                continue;
            };
            let (source, new_unit) = (source_of[old_unit as usize], &new.units[new_unit as usize]);
            witnesses[source].functions += 1;
            witnesses[source].changed += u64::from(old_code != new_code);
            // A renamed file is found by its functions.
            if old_code.functions > 0 && !taken.contains(new_unit.source()) {
                partners[source].get_or_insert(new_unit);
            }
        }

        // Thousands of units share a few toolchains, each with a hundred flags.
        let mut known: FxHashMap<_, Arc<Toolchain>> = FxHashMap::default();
        let mut toolchain_of = |build: &'a Build, unit: &'a CompileUnit| {
            let (producer, command_line) = (unit.producer.as_str(), build.command_line_of(unit));
            known
                .entry((producer, command_line))
                .or_insert_with(|| Toolchain::new(producer, command_line).into())
                .clone()
        };
        let mut in_use = Vec::from_iter(new.units.iter().map(|unit| toolchain_of(new, unit)));
        in_use.dedup_by(|a, b| Arc::ptr_eq(a, b));
        let in_use = FxHashSet::from_iter(in_use);
        let pair = |((old_unit, new_unit), witnesses): ((&'a CompileUnit, Option<&'a CompileUnit>), Witnesses)| {
            let (old_toolchain, new_toolchain) =
                (toolchain_of(old, old_unit), new_unit.map(|it| toolchain_of(new, it)));
            let seems_rebuilt = old_toolchain.flags.is_none()
                && witnesses.functions >= FEWEST_WITNESSES
                && 2 * witnesses.changed > witnesses.functions;
            let is_like =
                new_toolchain.as_ref().or(in_use.get(&old_toolchain)).is_some_and(|it| it.is_like(&old_toolchain));
            let is_built_alike = is_like && !seems_rebuilt;
            SourcePair { old: old_unit, new: new_unit, old_toolchain, new_toolchain, seems_rebuilt, is_built_alike }
        };
        let sources: Vec<_> = firsts.into_iter().zip(partners).zip(witnesses).map(pair).collect();
        let is_newly_terse = newly_terse(old, new, &sources);
        Self { sources, source_of, is_newly_terse }
    }

    pub fn of_old(&self, unit: u32) -> &SourcePair<'a> {
        &self.sources[self.source_of[unit as usize]]
    }
}

fn newly_terse(old: &Build, new: &Build, sources: &[SourcePair<'_>]) -> Vec<bool> {
    let (was, is) = (terse_sources(old), terse_sources(new));
    let already: FxHashSet<&str> =
        sources.iter().filter(|pair| was[pair.old.source()]).filter_map(|pair| Some(pair.new?.source())).collect();
    new.units.iter().map(|unit| is[unit.source()] && !already.contains(unit.source()) && !unit.is_prebuilt()).collect()
}

/// Where a snapshot does not say, a source without variables is taken for one.
fn terse_sources(build: &Build) -> BTreeMap<&str, bool> {
    let mut sources = BTreeMap::new();
    for unit in &build.units {
        let is_terse = build.is_terse(unit).unwrap_or_else(|| unit.tally.all().variables() == 0);
        *sources.entry(unit.source()).or_insert(true) &= is_terse;
    }
    sources
}
