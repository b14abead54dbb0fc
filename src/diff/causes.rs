//! What changed about how the program is built.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::{FxHashMap, FxHashSet};

use super::hidden::has_lost_lines;
use super::matching::Side;
use super::pairing::Pairing;
use super::undescribed::label;
use crate::model::SourceFunction;
use crate::model::toolchain::{Family, Toolchain};

/// The units, or crates, that a change applies to.
pub type Labels<'a> = Vec<&'a str>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CompilerChange<'a> {
    pub old: &'a str,
    pub new: &'a str,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FlagChange<'a> {
    pub added: Vec<&'a str>,
    pub removed: Vec<&'a str>,
}

impl<'a> FlagChange<'a> {
    fn between(old: &'a Toolchain, new: &'a Toolchain) -> Option<Self> {
        let (was, is) = (old.flags.as_ref()?, new.flags.as_ref()?);
        // Only GCC spells out its defaults, so its flags cannot be compared with another compiler's.
        let is_comparable = (old.family == Family::Gcc) == (new.family == Family::Gcc);
        if !is_comparable || was == is {
            return None;
        }
        let added = is.difference(was).map(String::as_str).collect();
        let removed = was.difference(is).map(String::as_str).collect();
        Some(Self { added, removed })
    }
}

/// Each list has the change that applies to most units first.
#[derive(Default)]
pub struct Causes<'a> {
    pub compilers: Vec<(CompilerChange<'a>, Labels<'a>)>,
    pub flags: Vec<(FlagChange<'a>, Labels<'a>)>,
    /// The units in which most functions changed under the same compiler, and whose flags are not recorded.
    pub seem_rebuilt: Labels<'a>,
    /// The units that had variables, and still have code but no variables.
    pub lost_variables: Labels<'a>,
    /// The functions that GCC no longer tracks, and those that no longer have a line to stop on.
    pub untracked: Vec<&'a str>,
    pub without_lines: Vec<&'a str>,
    /// The functions that had code of their own, and now share another's.
    pub folded: Vec<&'a str>,
}

fn commonest_first<K>(changes: BTreeMap<K, Labels<'_>>) -> Vec<(K, Labels<'_>)> {
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|(_, units)| std::cmp::Reverse(units.len()));
    changes
}

impl Pairing<'_> {
    pub fn causes(&self) -> Causes<'_> {
        let mut compilers: BTreeMap<_, Labels<'_>> = BTreeMap::new();
        let mut flags: BTreeMap<_, Labels<'_>> = BTreeMap::new();
        let mut seem_rebuilt = Vec::new();
        for source in &self.units.sources {
            let (old, Some(new)) = (&source.old_toolchain, &source.new_toolchain) else { continue };
            let name = label(source.old, &self.old_root);
            if old.compiler != new.compiler {
                compilers.entry(CompilerChange { old: &old.compiler, new: &new.compiler }).or_default().push(name);
            } else if source.seems_rebuilt && !source.old.is_prebuilt() {
                seem_rebuilt.push(name);
            }
            if let Some(change) = FlagChange::between(old, new) {
                flags.entry(change).or_default().push(name);
            }
        }
        let lost = (0..).zip(&self.old.units).filter(|&(index, _)| self.survival.has_lost_variables(index));
        let lost: BTreeSet<&str> = lost.map(|(_, unit)| label(unit, &self.old_root)).collect();
        seem_rebuilt.retain(|name| !lost.contains(name));
        Causes {
            compilers: commonest_first(compilers),
            flags: commonest_first(flags),
            seem_rebuilt,
            lost_variables: Vec::from_iter(lost),
            untracked: self.newly_untracked(),
            without_lines: self.names_of_pairs(|old, new| has_lost_lines(new, old)),
            folded: self.newly_folded(),
        }
    }

    /// The new names of the pairs of functions that pass the test.
    fn names_of_pairs(&self, test: impl Fn(&SourceFunction, &SourceFunction) -> bool) -> Vec<&str> {
        let pairs = self.functions.pairs.iter().map(|it| (&self.old.functions[it.old], &self.new.functions[it.new]));
        pairs.filter(|(old, new)| test(old, new)).map(|(_, new)| &*new.name).collect()
    }

    fn newly_untracked(&self) -> Vec<&str> {
        if self.old.untracked_functions.is_none() || self.new.untracked_functions == Some(0) {
            return Vec::new();
        }
        let is_untracked = |function: &SourceFunction| function.variables.iter().any(|it| it.is_untracked);
        self.names_of_pairs(|old, new| is_untracked(new) && !is_untracked(old))
    }

    /// Aliases share code too. What shows folding is that the old build had a separate function for each symbol.
    fn newly_folded(&self) -> Vec<&str> {
        let Some(provenance) = &self.new.provenance else { return Vec::new() };
        let sharing: FxHashSet<&str> = provenance.symbols_sharing_code.iter().flatten().map(String::as_str).collect();
        let mut by_symbol: FxHashMap<&str, &SourceFunction> = FxHashMap::default();
        for function in &self.old.functions {
            let symbol = function.symbol();
            if sharing.contains(symbol) && function.code().functions > 0 {
                by_symbol.insert(symbol, function);
            }
        }
        let has_own_code = |old| self.partner(Side::Old, old).is_some_and(|new| new.code().functions > 0);
        let mut folded = Vec::new();
        for symbols in &provenance.symbols_sharing_code {
            let functions: Vec<_> = symbols.iter().filter_map(|symbol| by_symbol.get(symbol.as_str())).collect();
            if functions.len() > 1 {
                folded.extend(functions.into_iter().filter(|old| !has_own_code(old)).map(|old| &*old.name));
            }
        }
        folded
    }
}
