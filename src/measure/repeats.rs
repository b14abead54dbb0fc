//! Finding the units that several objects hold, as a partial link (`ld -r`) and its parts do.
//!
//! A fingerprint is not enough here: builds compile one file several times, with macros that rename its
//! functions, and those units can have the same length.

use std::hash::{Hash, Hasher};

use gimli::constants as dw;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::image::{Fingerprint, MeasuredImage, fingerprint};
use crate::dwarf::{Program, Unit, UnitId, Value, steps_over};
use crate::error::Result;
use crate::input::{Image, Member, Search};

/// For each object, its units that an earlier one has. Only those with a fingerprint in common are read again.
pub fn repeated_units(
    objects: &[Member],
    measured: &[Result<MeasuredImage>],
    search: &Search,
) -> Vec<FxHashSet<UnitId>> {
    let mut counts: FxHashMap<&Fingerprint, usize> = FxHashMap::default();
    for fingerprint in measured.iter().flatten().flat_map(|image| &image.fingerprints) {
        *counts.entry(fingerprint).or_default() += 1;
    }
    let is_common = |fingerprint: &Fingerprint| counts.get(fingerprint).is_some_and(|&count| count > 1);
    let suspects = |(member, measured): (&Member, &Result<MeasuredImage>)| {
        if objects.len() == 1 || !measured.as_ref().ok()?.fingerprints.iter().any(is_common) {
            return None;
        }
        let image = Image::load(member, search).ok()?;
        let program = Program::open(&image);
        let identify = |&id: &UnitId| {
            let unit = program.unit(id);
            let fingerprint = fingerprint(unit);
            if !is_common(&fingerprint) {
                return None;
            }
            let identity = (fingerprint, digest(&program, unit)?);
            Some((id, identity))
        };
        Some(program.code_units.iter().filter_map(identify).collect::<Vec<_>>())
    };
    let suspects: Vec<_> = objects.par_iter().zip(measured).map(suspects).collect();

    let mut seen = FxHashSet::default();
    let repeats = |units: Option<Vec<_>>| {
        let (repeated, new): (Vec<_>, Vec<_>) = units.into_iter().flatten().partition(|(_, it)| seen.contains(it));
        seen.extend(new.into_iter().map(|(_, identity)| identity));
        repeated.into_iter().map(|(id, _)| id).collect()
    };
    suspects.into_iter().map(repeats).collect()
}

/// A hash of the unit's names, code sizes and constants, none of which a partial link changes.
fn digest(program: &Program<'_>, unit: &Unit<'_>) -> Option<u64> {
    let mut hasher = FxHasher::default();
    let mut cursor = unit.root().ok()?.descendants().ok()?;
    while let Some((entry, _)) = cursor.next().ok()? {
        let names = [dw::DW_AT_name, dw::DW_AT_linkage_name].map(|name| entry.string(name));
        // Entries can share one long string.
        program.spend(names.iter().flatten().map(|name| steps_over(name.len())).sum()).ok()?;
        names.hash(&mut hasher);
        for name in [dw::DW_AT_high_pc, dw::DW_AT_const_value] {
            match entry.get(name) {
                Some(Value::Unsigned(number)) => number.hash(&mut hasher),
                Some(Value::Signed(number)) => number.hash(&mut hasher),
                _ => {}
            }
        }
    }
    Some(hasher.finish())
}
