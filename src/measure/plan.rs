//! Deciding which functions count, before any is measured.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dwarf::{EntryId, Function, Program, UnitId};
use crate::model::Gap;

pub struct UnitPlan {
    pub unit: UnitId,
    /// Those whose code no earlier function has.
    pub functions: Vec<Function>,
    /// Where the unit describes code that an earlier unit supplies.
    pub foreign_starts: FxHashSet<u64>,
    pub globals: Vec<EntryId>,
}

#[derive(Default)]
pub struct Plan {
    pub units: Vec<UnitPlan>,
    pub discarded_functions: u64,
    pub folded_functions: u64,
    pub gaps: Vec<Gap>,
}

impl Plan {
    /// Plans these units and the partial units that they import.
    pub fn new(program: &Program<'_>, units: &[UnitId]) -> Self {
        let mut plan = Self::default();
        let mut owners = FxHashMap::default();
        let mut known: FxHashSet<UnitId> = program.code_units.iter().copied().collect();
        let mut pending = units.to_vec();
        let mut ranges = Vec::new();
        while !pending.is_empty() {
            let outlines: Vec<_> =
                pending.par_iter().with_max_len(1).map(|&id| program.outline(program.unit(id))).collect();
            for (unit, outline) in std::mem::take(&mut pending).into_iter().zip(outlines) {
                let mut outline = match outline {
                    Ok(outline) => outline,
                    Err(cause) => {
                        plan.gaps.push(program.corrupt(program.unit(unit), &cause));
                        continue;
                    }
                };
                let mut foreign_starts = FxHashSet::default();
                let listed = outline.functions.len();
                outline.functions.retain(|function| {
                    let owner = *owners.entry(function.first.start).or_insert(function.id);
                    if owner.unit != unit
                        && program
                            .entry(function.id)
                            .is_some_and(|entry| program.live_ranges(&entry, &mut ranges).is_ok())
                    {
                        foreign_starts.extend(ranges.iter().map(|span| span.start));
                    }
                    owner == function.id
                });
                plan.folded_functions += (listed - outline.functions.len()) as u64;
                plan.discarded_functions += outline.discarded;
                pending.extend(outline.imports.into_iter().filter(|&import| known.insert(import)));
                plan.units.push(UnitPlan {
                    unit,
                    functions: outline.functions,
                    foreign_starts,
                    globals: outline.globals,
                });
            }
        }
        plan
    }
}
