//! Telling code that lost its debug info from code that was removed.
//!
//! A function still has code if the new build describes it or has a symbol for it. When a unit's functions are still
//! there and none has variables, all of that unit's variables are lost. A function that is only ever inlined has no
//! symbol. It can be lost only if its unit has no new function and exactly as much code as before. Writing a helper
//! out by hand, or making it a macro, does that too. So its file must also be unchanged, or the unit must have no
//! inlined instance left while the lines around the function were not edited.

use rustc_hash::{FxHashMap, FxHashSet};

use super::files::FileNumbers;
use super::matching::{Matching, Side};
use super::spelling;
use super::units::UnitPairing;
use crate::model::{Build, CodeCounts, CompileUnit, SourceFunction};

pub struct Survival {
    /// The functions that the new build has a symbol for and no longer describes.
    undescribed: UndescribedSymbols,
    /// For each old unit, whether its code is still there without its variables.
    lost_variables: Vec<bool>,
    /// For each old unit.
    missing_instances: Vec<MissingInstances>,
    /// Old units of which the new build has no trace. Under LTO, one built without `-g` leaves none either.
    pub vanished_units: Vec<usize>,
}

/// The inlined instances that a unit's debug info no longer has, though its code is as large as it was.
#[derive(Clone, Copy, PartialEq, Eq)]
enum MissingInstances {
    Nothing,
    Part,
    All,
}

/// What is known of the source of an old function that the new build does not describe.
#[derive(Clone, Copy)]
pub enum SourceEvidence {
    /// Its file has the same checksum in both builds.
    Unchanged,
    /// The functions before it and after it have moved by different numbers of lines.
    Edited,
    Unknown,
}

struct UndescribedSymbols(FxHashSet<String>);

impl UndescribedSymbols {
    fn has(&self, function: &SourceFunction) -> bool {
        !self.0.is_empty() && self.0.contains(&spelling::symbol_of(function))
    }
}

/// Both builds, as far as they are paired before any variable is.
struct Builds<'b> {
    old: &'b Build,
    new: &'b Build,
    files: &'b FileNumbers<'b>,
    functions: &'b Matching,
}

impl Survival {
    pub fn new(
        old: &Build,
        new: &Build,
        files: &FileNumbers<'_>,
        functions: &Matching,
        units: &UnitPairing<'_>,
    ) -> Self {
        let builds = Builds { old, new, files, functions };
        let newly = new.undescribed_symbols.iter().filter(|name| old.undescribed_symbols.binary_search(name).is_err());
        let undescribed = UndescribedSymbols(newly.map(|name| spelling::symbol(name)).collect());

        let mut lost_variables = builds.units_whose_functions_lost_variables(&undescribed);
        // Where the new unit says how it was built, that settles the matter.
        let lines_only = new.units.iter().zip(&units.is_newly_lines_only).filter(|&(_, &is_so)| is_so);
        let lines_only: FxHashSet<&str> = lines_only.map(|(unit, _)| unit.source()).collect();
        for (index, unit) in old.units.iter().enumerate() {
            if let Some(partner) = units.of_old(index as u32).new
                && (new.provenance.is_some() || unit.language == "Rust")
            {
                lost_variables[index] = lines_only.contains(partner.source()) && has_variables(unit);
            }
        }
        let vanished_units = builds.vanished_units(&lost_variables);
        Self { undescribed, lost_variables, missing_instances: builds.missing_instances(), vanished_units }
    }

    /// Whether the code of this old unit is still there without its variables.
    #[inline]
    pub fn has_lost_variables(&self, unit: u32) -> bool {
        self.lost_variables[unit as usize]
    }

    /// Whether an old function that the new debug info lacks is still in the new code.
    pub fn still_has_code(&self, function: &SourceFunction, source: SourceEvidence) -> bool {
        let is_still_inlined_in = |unit: u32| match source {
            SourceEvidence::Unchanged => self.missing_instances[unit as usize] != MissingInstances::Nothing,
            SourceEvidence::Unknown => self.missing_instances[unit as usize] == MissingInstances::All,
            SourceEvidence::Edited => false,
        };
        let is_still_in_unit = |&(unit, code): &(u32, CodeCounts)| {
            let is_only_inlined = code.functions == 0;
            self.has_lost_variables(unit) || (is_only_inlined && is_still_inlined_in(unit))
        };
        function.by_unit.iter().any(is_still_in_unit) || self.undescribed.has(function)
    }
}

fn has_variables(unit: &CompileUnit) -> bool {
    unit.tally.all().variables() > 0
}

impl Builds<'_> {
    fn file(&self, side: Side, unit: &CompileUnit) -> Option<usize> {
        self.files.of(side, unit.source())
    }

    /// Each paired function that has code in only one old unit, as that unit and the new function.
    fn partners_by_unit(&self) -> impl Iterator<Item = (usize, &SourceFunction)> {
        self.functions.pairs.iter().filter_map(|pair| match self.old.functions[pair.old].by_unit[..] {
            [(unit, _)] => Some((unit as usize, &self.new.functions[pair.new])),
            _ => None,
        })
    }

    /// For each old unit, whether one of its functions is still there without variables, and none has kept them.
    fn units_whose_functions_lost_variables(&self, undescribed: &UndescribedSymbols) -> Vec<bool> {
        let Self { old, new, functions, .. } = self;
        let described = new.units.iter().filter(|unit| has_variables(unit));
        let described: FxHashSet<_> = described.map(|unit| self.file(Side::New, unit)).collect();
        let emptied = functions.pairs.iter().filter(|pair| new.functions[pair.new].variables.is_empty());
        let emptied = emptied.map(|pair| &old.functions[pair.old]);
        let symbol_only = functions.old.iter().map(|&index| &old.functions[index]).filter(|it| undescribed.has(it));

        let mut has_lost = vec![false; old.units.len()];
        for function in emptied.chain(symbol_only).filter(|function| !function.variables.is_empty()) {
            for &(unit, code) in &function.by_unit {
                let unit = unit as usize;
                has_lost[unit] |= code.functions > 0 && !described.contains(&self.file(Side::Old, &old.units[unit]));
            }
        }
        // If any function of the unit has kept its variables, those that lost theirs were only edited.
        for (unit, partner) in self.partners_by_unit() {
            has_lost[unit] &= partner.variables.is_empty();
        }
        has_lost
    }

    fn vanished_units(&self, lost_variables: &[bool]) -> Vec<usize> {
        let mut is_found = lost_variables.to_vec();
        for (unit, _) in self.partners_by_unit() {
            is_found[unit] = true;
        }
        let listed: FxHashSet<_> = self.new.units.iter().map(|unit| self.file(Side::New, unit)).collect();
        let has_vanished = |&index: &usize| {
            let unit = &self.old.units[index];
            let is_found = is_found[index] || listed.contains(&self.file(Side::Old, unit));
            // A crate's units come and go with what the linker keeps of it.
            !is_found && unit.language != "Rust" && has_variables(unit)
        };
        (0..self.old.units.len()).filter(has_vanished).collect()
    }

    /// An inlined function has no symbol. What shows that it is still there is that the code around it kept its size.
    fn missing_instances(&self) -> Vec<MissingInstances> {
        let Self { old, new, functions, .. } = self;
        let code_by_file = |side, build: &Build| {
            let mut code: FxHashMap<_, CodeCounts> = FxHashMap::default();
            for unit in &build.units {
                *code.entry(self.file(side, unit)).or_default() += &unit.tally.code;
            }
            code
        };
        let (old_code, new_code) = (code_by_file(Side::Old, old), code_by_file(Side::New, new));
        // A function that is new to a unit may be the old one under another name.
        let added = functions.new.iter().flat_map(|&index| &new.functions[index].by_unit);
        let edited: FxHashSet<_> = added.map(|&(unit, _)| self.file(Side::New, &new.units[unit as usize])).collect();
        let missing_in = |unit| {
            let file = self.file(Side::Old, unit);
            let (Some(was), Some(is)) = (old_code.get(&file), new_code.get(&file)) else {
                return MissingInstances::Nothing;
            };
            let has_same_code = was.functions == is.functions && was.function_bytes == is.function_bytes;
            if !has_same_code || is.inlined_instances >= was.inlined_instances || edited.contains(&file) {
                MissingInstances::Nothing
            } else if is.inlined_instances > 0 {
                MissingInstances::Part
            } else {
                MissingInstances::All
            }
        };
        old.units.iter().map(missing_in).collect()
    }
}
