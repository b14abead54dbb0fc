//! What changed about how the program is built.

use std::collections::{BTreeMap, BTreeSet};

use super::pairing::Pairing;
use super::undescribed::label;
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
        }
    }
}
