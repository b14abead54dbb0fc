//! Telling code that lost its debug info from code that was removed.

use rustc_hash::FxHashSet;

use super::files::FileNumbers;
use super::matching::{Matching, Side};
use super::spelling;
use crate::model::{Build, SourceFunction};

pub struct Survival {
    /// Functions that the new build has a symbol for and no longer describes.
    undescribed: FxHashSet<String>,
    /// For each old unit, whether its code is still there without its variables.
    dark_units: Vec<bool>,
}

impl Survival {
    pub fn new(old: &Build, new: &Build, files: &FileNumbers<'_>, functions: &Matching) -> Self {
        let newly = new.undescribed_symbols.iter().filter(|name| old.undescribed_symbols.binary_search(name).is_err());
        let mut survival = Self {
            undescribed: newly.map(|name| spelling::symbol(name)).collect(),
            dark_units: vec![false; old.units.len()],
        };

        let described = new.units.iter().filter(|unit| unit.tally.all().variables() > 0);
        let described: FxHashSet<_> = described.map(|unit| files.of(Side::New, &unit.path)).collect();
        let emptied =
            functions.pairs.iter().filter(|pair| new.functions[pair.new].variables.is_empty()).map(|pair| pair.old);
        let bare = functions.old.iter().copied().filter(|&index| survival.has_symbol(&old.functions[index]));
        let witnesses: Vec<usize> =
            emptied.chain(bare).filter(|&index| !old.functions[index].variables.is_empty()).collect();
        for (unit, code) in witnesses.into_iter().flat_map(|index| &old.functions[index].by_unit) {
            let unit = *unit as usize;
            survival.dark_units[unit] |=
                code.functions > 0 && !described.contains(&files.of(Side::Old, &old.units[unit].path));
        }
        survival
    }

    fn has_symbol(&self, function: &SourceFunction) -> bool {
        let spelled = || {
            if function.linkage_name.is_empty() {
                spelling::template(&function.name)
            } else {
                spelling::symbol(&function.linkage_name)
            }
        };
        !self.undescribed.is_empty() && self.undescribed.contains(&spelled())
    }

    pub fn is_dark(&self, unit: u32) -> bool {
        self.dark_units[unit as usize]
    }

    /// Whether an old function that the new debug info lacks is still in the new code.
    pub fn still_has_code(&self, function: &SourceFunction) -> bool {
        function.by_unit.iter().any(|share| self.is_dark(share.0)) || self.has_symbol(function)
    }
}
