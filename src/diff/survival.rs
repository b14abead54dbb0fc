//! Telling code that lost its debug info from code that was removed.

use rustc_hash::{FxHashMap, FxHashSet};

use super::files::FileNumbers;
use super::matching::{Matching, Side};
use super::spelling;
use super::units::UnitPairing;
use crate::model::{Build, CodeCounts, CompileUnit, SourceFunction};

pub struct Survival {
    /// Functions that the new build has a symbol for and no longer describes.
    undescribed: FxHashSet<String>,
    /// For each old unit, whether its code is still there without its variables.
    dark_units: Vec<bool>,
    /// For each old unit, whether its code is as it was while its debug info has fewer inlined functions.
    flattened_units: Vec<bool>,
    /// Old units of which the new build has no trace. Under LTO, one built without `-g` leaves none either.
    pub vanished_units: Vec<usize>,
}

impl Survival {
    pub fn new(
        old: &Build,
        new: &Build,
        files: &FileNumbers<'_>,
        functions: &Matching,
        units: &UnitPairing<'_>,
    ) -> Self {
        let newly = new.undescribed_symbols.iter().filter(|name| old.undescribed_symbols.binary_search(name).is_err());
        let mut survival = Self {
            undescribed: newly.map(|name| spelling::symbol(name)).collect(),
            dark_units: vec![false; old.units.len()],
            flattened_units: flattened_units(old, new, files, functions),
            vanished_units: Vec::new(),
        };

        let described = new.units.iter().filter(|unit| unit.tally.all().variables() > 0);
        let described: FxHashSet<_> = described.map(|unit| files.of(Side::New, unit.source())).collect();
        let emptied =
            functions.pairs.iter().filter(|pair| new.functions[pair.new].variables.is_empty()).map(|pair| pair.old);
        let bare = functions.old.iter().copied().filter(|&index| survival.has_symbol(&old.functions[index]));
        let witnesses: Vec<usize> =
            emptied.chain(bare).filter(|&index| !old.functions[index].variables.is_empty()).collect();
        for (unit, code) in witnesses.into_iter().flat_map(|index| &old.functions[index].by_unit) {
            let unit = *unit as usize;
            survival.dark_units[unit] |=
                code.functions > 0 && !described.contains(&files.of(Side::Old, old.units[unit].source()));
        }
        // One function that lost its variables may have been edited. A unit is dark only if none kept them.
        let mut has_partner = vec![false; old.units.len()];
        for pair in &functions.pairs {
            if let [(unit, _)] = old.functions[pair.old].by_unit[..] {
                survival.dark_units[unit as usize] &= new.functions[pair.new].variables.is_empty();
                has_partner[unit as usize] = true;
            }
        }
        // A unit that says how it was built settles the matter.
        let terse = new.units.iter().zip(&units.is_newly_terse).filter(|it| *it.1);
        let terse: FxHashSet<&str> = terse.map(|(unit, _)| unit.source()).collect();
        for ((index, unit), is_dark) in (0..).zip(&old.units).zip(&mut survival.dark_units) {
            let Some(partner) = units.of_old(index).new else { continue };
            if new.provenance.is_some() || unit.language == "Rust" {
                *is_dark = terse.contains(partner.source()) && unit.tally.all().variables() > 0;
            }
        }
        let listed: FxHashSet<_> = new.units.iter().map(|unit| files.of(Side::New, unit.source())).collect();
        let has_vanished = |&(index, unit): &(usize, &CompileUnit)| {
            let is_found = has_partner[index]
                || survival.dark_units[index]
                || listed.contains(&files.of(Side::Old, unit.source()));
            // A crate's units come and go with what the linker keeps of it.
            !is_found && unit.language != "Rust" && unit.tally.all().variables() > 0
        };
        survival.vanished_units = old.units.iter().enumerate().filter(has_vanished).map(|(index, _)| index).collect();
        survival
    }

    fn has_symbol(&self, function: &SourceFunction) -> bool {
        !self.undescribed.is_empty() && self.undescribed.contains(&spelling::symbol_of(function))
    }

    pub fn is_dark(&self, unit: u32) -> bool {
        self.dark_units[unit as usize]
    }

    /// Whether an old function that the new debug info lacks is still in the new code.
    pub fn still_has_code(&self, function: &SourceFunction) -> bool {
        let is_there = |&(unit, code): &(u32, CodeCounts)| {
            self.is_dark(unit) || code.functions == 0 && self.flattened_units[unit as usize]
        };
        function.by_unit.iter().any(is_there) || self.has_symbol(function)
    }
}

/// An inlined function has no symbol. What shows that it is still there is that the code around it kept its size.
fn flattened_units(old: &Build, new: &Build, files: &FileNumbers<'_>, functions: &Matching) -> Vec<bool> {
    let file = |side, unit: &CompileUnit| files.of(side, unit.source());
    let [was, is] = [(Side::Old, old), (Side::New, new)].map(|(side, build)| {
        let mut code: FxHashMap<_, CodeCounts> = FxHashMap::default();
        build.units.iter().for_each(|unit| *code.entry(file(side, unit)).or_default() += &unit.tally.code);
        code
    });
    // A function that is new to a unit may be the old one under another name.
    let added = functions.new.iter().flat_map(|&index| &new.functions[index].by_unit);
    let edited: FxHashSet<_> = added.map(|share| file(Side::New, &new.units[share.0 as usize])).collect();
    let is_flattened = |unit| {
        let file = file(Side::Old, unit);
        was.get(&file).zip(is.get(&file)).is_some_and(|(was, is)| {
            (was.functions, was.function_bytes) == (is.functions, is.function_bytes)
                && is.inlined_instances < was.inlined_instances
                && !edited.contains(&file)
        })
    };
    old.units.iter().map(is_flattened).collect()
}
