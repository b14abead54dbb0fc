//! Deciding which functions count, before any is measured.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::frame_rows::rows_in;
use crate::dwarf::{Damage, EntryId, Function, KnownClassNames, Outline, Program, Row, Unit, UnitId};
use crate::model::{ClassKey, Detail, Gap};

/// Neighbouring units mostly include the same headers, so they are worked on in batches that share what is learnt.
const BATCH_BYTES: usize = 4 << 20;

pub struct UnitPlan {
    pub unit: UnitId,
    /// The unit's functions, except those that were folded into an earlier one.
    pub functions: Vec<Function>,
    /// The start addresses of the ranges of this unit's functions that were folded into an earlier unit's.
    pub foreign_starts: FxHashSet<u64>,
    /// The addresses that the linker left for discarded functions. A live function may really start at one.
    pub false_starts: FxHashSet<u64>,
    pub globals: Vec<EntryId>,
    /// Whether this is one of dwz's partial units, which holds entries that several units share. Its line table
    /// belongs to one of those units, so it is not counted here.
    pub is_shared: bool,
}

impl UnitPlan {
    /// The functions that hold some of these rows, which are sorted by address, each with its rows.
    pub fn rows_by_function(&self, program: &Program<'_>, rows: &[Row]) -> Result<Vec<(EntryId, Vec<Row>)>, Damage> {
        let (mut found, mut ranges) = (Vec::new(), Vec::new());
        for entry in self.functions.iter().filter_map(|function| program.entry(function.id)) {
            program.live_ranges(&entry, &mut ranges)?;
            let own: Vec<Row> =
                ranges.iter().flat_map(|&span| &rows[rows_in(rows, |row| row.address, span)]).copied().collect();
            if !own.is_empty() {
                found.push((entry.id(), own));
            }
        }
        Ok(found)
    }
}

#[derive(Default)]
pub struct Plan {
    pub units: Vec<UnitPlan>,
    pub discarded_functions: u64,
    pub folded_functions: u64,
    pub defined_classes: FxHashSet<ClassKey>,
    pub gaps: Vec<Gap>,
}

impl Plan {
    /// Plans these units and the partial units that they import.
    pub fn new(program: &Program<'_>, units: &[UnitId], detail: Detail) -> Self {
        let mut plan = Self::default();
        let mut owners = FxHashMap::default();
        let mut known: FxHashSet<UnitId> = program.code_units.iter().copied().collect();
        let mut pending = units.to_vec();
        let mut ranges = Vec::new();
        while !pending.is_empty() {
            let batches = batches(&pending, |&id| program.unit(id));
            let outlines: Vec<_> = batches
                .par_iter()
                .with_max_len(1)
                .flat_map_iter(|batch| outline_each(program, batch, detail))
                .collect();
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
                    // The first function that starts at an address owns the code there.
                    let owner = *owners.entry(function.first.start).or_insert(function.id);
                    if owner.unit != unit
                        && let Some(entry) = program.entry(function.id)
                        && program.live_ranges(&entry, &mut ranges).is_ok()
                    {
                        foreign_starts.extend(ranges.iter().map(|span| span.start));
                    }
                    owner == function.id
                });
                plan.folded_functions += (listed - outline.functions.len()) as u64;
                plan.discarded_functions += outline.discarded;
                plan.defined_classes.extend(outline.classes);

                pending.extend(outline.imports.into_iter().filter(|&import| known.insert(import)));
                plan.units.push(UnitPlan {
                    unit,
                    is_shared: outline.is_partial_unit && outline.functions.is_empty(),
                    functions: outline.functions,
                    foreign_starts,
                    false_starts: outline.false_starts,
                    globals: outline.globals,
                });
            }
        }
        plan
    }
}

fn outline_each(program: &Program<'_>, units: &[UnitId], detail: Detail) -> Vec<Result<Outline, Damage>> {
    let mut known = KnownClassNames::default();
    let mut outlines = Vec::new();
    for &id in units {
        let outline = program.outline(program.unit(id), detail, &mut known);
        if outline.is_err() {
            // The classes of a damaged unit are dropped with it, so the next unit has to list them again.
            known = KnownClassNames::default();
        }
        outlines.push(outline);
    }
    outlines
}

/// Cuts a list into batches whose units have about `BATCH_BYTES` of entries.
pub fn batches<'l, 'u, T>(items: &'l [T], unit_of: impl Fn(&T) -> &'u Unit<'u>) -> Vec<&'l [T]> {
    let mut batches = Vec::new();
    let (mut start, mut bytes) = (0, 0);
    for (index, item) in items.iter().enumerate() {
        bytes += unit_of(item).data.bytes.len();
        if bytes >= BATCH_BYTES || index + 1 == items.len() {
            batches.push(&items[start..=index]);
            (start, bytes) = (index + 1, 0);
        }
    }
    batches
}
