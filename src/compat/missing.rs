//! Variables that an abstract function lists and an instance gives no location.
//!
//! LLVM takes the raw value of `DW_AT_abstract_origin` for an offset in the section. A unit-relative reference is such
//! an offset only in the first unit. In later units the lookup finds nothing, or the variables of an unrelated
//! function. LLVM tries it three times: on meeting the instance, at the end of its unit, and after all units.

use std::ops::Range;

use gimli::constants as dw;
use rustc_hash::FxHashMap;

use super::StepBatcher;
use super::totals::{Kind, Totals};
use crate::dwarf::{Damage, Entry, Program, Unit, UnitId, Value};
use crate::input::Image;

/// Finds a unit's offset in the section that stored it, which loading may have joined to others or cut up.
pub struct SectionOffsets {
    /// Where in memory each section begins.
    starts: Vec<usize>,
}

impl SectionOffsets {
    pub fn new(image: &Image) -> Self {
        let package = image.package.get().into_iter().flatten().flatten();
        let split = package.chain(image.dwo_files.get().into_iter().flatten().flatten()).map(|file| &file.sections);
        let parts = split.chain([&image.sections]).flat_map(|sections| sections.info_parts());
        let mut starts: Vec<usize> = parts.filter(|part| !part.is_empty()).map(|part| part.as_ptr().addr()).collect();
        starts.sort_unstable();
        Self { starts }
    }

    fn of(&self, unit: &Unit<'_>) -> u64 {
        let address = unit.data.bytes.as_ptr().addr();
        let start = self.starts[..self.starts.partition_point(|&start| start <= address)].last();
        start.map_or(0, |start| address - start) as u64
    }
}

/// An index into a unit's instances.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instance(u32);

/// One unit's abstract functions, and the instances that name an origin.
pub struct UnitOrigins {
    unit: UnitId,
    unit_offset: u64,
    /// Each abstract function's offset in the section, and its part of `variables`. In file order.
    functions: Vec<(u64, Range<usize>)>,
    /// Offsets in the unit.
    variables: Vec<u32>,
    /// The raw origin of each instance that is not yet settled.
    instances: Vec<Option<u64>>,
    /// The raw origin of each variable that has a location.
    located: Vec<(Instance, u64)>,
}

impl UnitOrigins {
    pub fn new(unit: &Unit<'_>, offsets: &SectionOffsets) -> Self {
        let unit_offset = offsets.of(unit);
        Self { unit: unit.id, unit_offset, functions: vec![], variables: vec![], instances: vec![], located: vec![] }
    }

    pub fn add_function(&mut self, function: &Entry<'_>) {
        let end = self.variables.len();
        self.functions.push((self.unit_offset + u64::from(function.id().offset), end..end));
    }

    /// Lists a variable under the last function added.
    pub fn add_variable(&mut self, variable: &Entry<'_>) {
        if let Some((_, list)) = self.functions.last_mut() {
            self.variables.push(variable.id().offset);
            list.end += 1;
        }
    }

    pub fn add_instance(&mut self, origin: u64) -> Instance {
        self.instances.push(Some(origin));
        Instance(self.instances.len() as u32 - 1)
    }

    pub fn add_located(&mut self, instance: Instance, variable: &Entry<'_>) {
        if variable.has(dw::DW_AT_location) || variable.has(dw::DW_AT_const_value) {
            let Some(origin) = raw_origin(variable) else { return };
            self.located.push((instance, origin));
        }
    }

    /// The variables of the function at this offset, if it has been met and has any.
    pub fn list(&self, origin: u64) -> Option<&[u32]> {
        let index = self.functions.binary_search_by_key(&origin, |&(offset, _)| offset).ok()?;
        let (_, variables) = &self.functions[index];
        if variables.is_empty() { None } else { Some(&self.variables[variables.clone()]) }
    }

    pub fn settle_within_unit(&mut self, program: &Program<'_>, totals: &mut Totals) -> Result<(), Damage> {
        self.located.sort_unstable();
        let mut steps = StepBatcher::new(program);
        for index in 0..self.instances.len() {
            if let Some(list) = self.instances[index].and_then(|origin| self.list(origin)) {
                steps.take(list.len())?;
                let offsets = list.iter().map(|&offset| self.unit_offset + u64::from(offset));
                self.count_missing(index, offsets, self, program, totals);
                self.instances[index] = None;
            }
        }
        Ok(())
    }

    /// Counts the variables at these section offsets that the instance does not locate. `owner` gives their kind.
    fn count_missing(
        &self,
        instance: usize,
        offsets: impl Iterator<Item = u64>,
        owner: &Self,
        program: &Program<'_>,
        totals: &mut Totals,
    ) {
        let instance = Instance(instance as u32);
        for offset in offsets.filter(|&offset| self.located.binary_search(&(instance, offset)).is_err()) {
            let entry = Entry::at(program.unit(owner.unit), offset.wrapping_sub(owner.unit_offset) as u32);
            let kind = match entry.map(|entry| entry.tag()) {
                Some(dw::DW_TAG_formal_parameter) => Kind::Parameter,
                Some(dw::DW_TAG_variable) => Kind::Local,
                _ => Kind::Other,
            };
            totals.family(kind).histogram.0[0] += 1;
        }
    }
}

/// The last lookup. It stops at the program's limit on steps, which the caller checks.
pub fn settle_across_units(program: &Program<'_>, units: &[&UnitOrigins], totals: &mut Totals) {
    // Functions in different .dwo files can have one offset. Their lists are then joined.
    let mut holders: FxHashMap<u64, smallvec::SmallVec<[u32; 2]>> = FxHashMap::default();
    for (position, unit) in units.iter().enumerate() {
        for &(offset, _) in &unit.functions {
            holders.entry(offset).or_default().push(position as u32);
        }
    }
    let mut steps = StepBatcher::new(program);
    for unit in units {
        for (index, &origin) in unit.instances.iter().enumerate() {
            let Some(origin) = origin else { continue };
            let Some(holders) = holders.get(&origin) else { continue };
            let Some(last) = holders.last() else { continue };
            for holder in holders.iter().map(|&position| units[position as usize]) {
                let list = holder.list(origin).unwrap_or_default();
                if steps.take(1 + list.len()).is_err() {
                    return;
                }
                let offsets = list.iter().map(|&offset| holder.unit_offset + u64::from(offset));
                unit.count_missing(index, offsets, units[*last as usize], program, totals);
            }
        }
    }
}

#[inline]
pub fn raw_origin(entry: &Entry<'_>) -> Option<u64> {
    match entry.get(dw::DW_AT_abstract_origin)? {
        Value::UnitReference(raw) | Value::InfoReference(raw) | Value::SupplementReference(raw) => Some(raw),
        other => other.unsigned(),
    }
}
