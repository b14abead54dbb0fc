//! What changed about how the program is built.

use std::collections::{BTreeMap, BTreeSet};

use super::pairing::Pairing;
use super::undescribed::label;
use crate::model::toolchain::Family;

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

/// Each list has the change that applies to most units first.
#[derive(Default)]
pub struct Causes<'a> {
    pub compilers: Vec<(CompilerChange<'a>, Labels<'a>)>,
    pub flags: Vec<(FlagChange<'a>, Labels<'a>)>,
    /// Most of their functions changed under the same compiler, and their flags are not recorded.
    pub seem_rebuilt: Labels<'a>,
    /// They had variables, and still have code but no variables.
    pub dark: Labels<'a>,
}

fn commonest_first<K>(changes: BTreeMap<K, Labels<'_>>) -> Vec<(K, Labels<'_>)> {
    let mut changes = Vec::from_iter(changes);
    changes.sort_by_key(|(_, units)| std::cmp::Reverse(units.len()));
    changes
}

impl Pairing<'_> {
    pub fn causes(&self) -> Causes<'_> {
        let (mut compilers, mut flags) = (BTreeMap::<_, Labels<'_>>::new(), BTreeMap::<_, Labels<'_>>::new());
        let mut seem_rebuilt = Vec::new();
        for source in &self.units.sources {
            let (old, Some(new)) = (&source.old_toolchain, &source.new_toolchain) else { continue };
            let name = label(source.old, &self.old_root);
            if old.compiler != new.compiler {
                compilers.entry(CompilerChange { old: &old.compiler, new: &new.compiler }).or_default().push(name);
            } else if source.seems_rebuilt && !source.old.is_prebuilt() {
                seem_rebuilt.push(name);
            }
            // Each family has its own defaults, which only GCC spells out.
            let is_comparable = old != new && (old.family == Family::Gcc) == (new.family == Family::Gcc);
            if let Some((was, is)) =
                old.flags.as_ref().zip(new.flags.as_ref()).filter(|(was, is)| is_comparable && was != is)
            {
                let (added, removed) = (is.difference(was).map(String::as_str), was.difference(is).map(String::as_str));
                flags.entry(FlagChange { added: added.collect(), removed: removed.collect() }).or_default().push(name);
            }
        }
        let dark = (0..).zip(&self.old.units).filter(|&(index, _)| self.survival.is_dark(index));
        let dark: BTreeSet<&str> = dark.map(|(_, unit)| label(unit, &self.old_root)).collect();
        seem_rebuilt.retain(|name| !dark.contains(name));
        Causes {
            compilers: commonest_first(compilers),
            flags: commonest_first(flags),
            seem_rebuilt,
            dark: Vec::from_iter(dark),
        }
    }
}
