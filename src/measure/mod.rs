//! From DWARF to counts, by the rules in `docs/metrics.md`.

mod classes;
pub mod coverage;
pub mod describe;
pub mod frame_rows;
mod functions;
mod image;
pub mod line_table;
pub mod lost_values;
pub mod plan;
mod provenance;
pub mod recorder;
mod repeats;
mod trim;
mod units;
mod variable_lines;
mod wholeness;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

pub use self::image::measure_only;
use self::image::{MeasuredImage, fingerprint};
use self::lost_values::AuditedFunction;
pub use self::provenance::checksums;
use crate::dwarf::{Damage, ReplacedLists, Unit};
use crate::error::{Error, Result};
use crate::input::{Image, Input, Member, Search};
use crate::model::{Build, CopyDetail, Detail, Gap, GapKind, Measure};
use crate::timing;

/// What to measure, and how much of it to keep.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub detail: Detail,
    pub measure: Measure,
    /// Whether to keep the audit's findings and ledgers. They lie in functions, so `detail` must keep those.
    pub keeps_findings: bool,
    /// Whether [`Measure::Usable`] counts the last byte of a call that overwrites the variable's register. It usually
    /// does, since no breakpoint can be there. `repair` turns this off: it removes the location at that byte, which
    /// must not look like a loss.
    pub counts_junk_at_calls: bool,
    /// Matters only with [`Detail::Lines`].
    pub copies: CopyDetail,
    /// Whether to keep functions even if `detail` does not, where that is worth its cost.
    pub prefers_functions: bool,
    /// If false, the functions in each file of a library are summed up in one that has no name. They are most of a
    /// C++ program's functions, and have the longest names.
    pub names_library_functions: bool,
}

impl Request {
    fn is_audited(self) -> bool {
        self.keeps_findings || self.measure != Measure::Located
    }
}

impl From<Detail> for Request {
    fn from(detail: Detail) -> Self {
        Self {
            detail,
            measure: Measure::Located,
            keeps_findings: false,
            counts_junk_at_calls: true,
            copies: CopyDetail::default(),
            prefers_functions: false,
            names_library_functions: true,
        }
    }
}

/// Measures all that can be read, and lists the rest in the build's gaps. It fails only if nothing can be read.
pub fn measure(input: &Input, search: &Search, request: impl Into<Request>) -> Result<Build> {
    let request = request.into();
    let mut parts = Vec::new();
    for result in input.missing.iter().cloned().map(Err).chain(measure_members(input, search, request)) {
        parts.push(match result {
            Ok(measured) => measured.build,
            Err(error) => Build { gaps: vec![Gap::new(GapKind::Object, &error)], ..Build::default() },
        });
    }
    if let Some(program) = &input.mapped_program
        && request.detail == Detail::Lines
    {
        parts.push(Build { undescribed_symbols: program.unlisted_symbols.clone(), ..Build::default() });
    }
    let mut build = timing::phase("merge the units", || Build::merge(input.name.clone(), parts));
    if let Some(program) = &input.mapped_program {
        build.code_bytes = program.code_bytes;
        if let Some(provenance) = &mut build.provenance {
            // A debug map has sizes only for the functions that it lists.
            provenance.lacks_symbols |= !program.unlisted_symbols.is_empty();
        }
    }
    match build.gaps.first() {
        _ if !build.units.is_empty() => Ok(build),
        Some(gap) => Err(Error::new(&gap.message)),
        None => Err(Error::in_file(&input.name, "has no debug info (stripped, or built without -g); build with -g")),
    }
}

pub type Inspect<'a> = dyn Fn(&AuditedFunction<'_, '_>) -> Result<(), Damage> + Sync + 'a;

/// How `repair` takes part in a measurement.
#[derive(Clone, Copy, Default)]
pub struct Hooks<'a> {
    /// The image is measured as if it had these lists.
    pub replaced_lists: Option<&'a ReplacedLists>,
    /// Sees each audited function that has a subject, in no fixed order, while its decoded code is at hand.
    pub inspect: Option<&'a Inspect<'a>>,
}

/// The result is a part for [`Build::merge`].
pub fn measure_image(image: &Image, request: Request, hooks: Hooks<'_>) -> Result<Build> {
    Ok(image::measure(image, request, hooks, &|_| false)?.build)
}

/// Measures the objects and then the linked files, so that each unit counts once, in the first file that has it.
fn measure_members(input: &Input, search: &Search, request: Request) -> Vec<Result<MeasuredImage>> {
    let measure_one = |member: &Member, is_supplied: &dyn Fn(&Unit<'_>) -> bool| -> Result<MeasuredImage> {
        let image = timing::phase("map and inflate", || Image::load(member, search))?;
        if input.is_single && !image.has_dwarf() {
            return Err(image.why_no_dwarf());
        }
        let mut measured = image::measure(&image, request, Hooks::default(), is_supplied)?;
        if !image.has_dwarf() && image.code.size > 0 {
            measured.build.objects_without_debug_info.push(member.name.clone());
        }
        Ok(measured)
    };
    let mut results: Vec<_> = input.objects.par_iter().map(|member| measure_one(member, &|_| false)).collect();

    // A debug map lists only what was linked, so nothing in it is a repeat.
    if input.mapped_program.is_none() {
        let repeats = repeats::repeated_units(&input.objects, &results, search);
        results.par_iter_mut().zip(&input.objects).zip(repeats).for_each(|((result, member), repeated)| {
            if !repeated.is_empty() {
                *result = measure_one(member, &|unit| repeated.contains(&unit.id));
            }
        });
    }

    // `known` holds the fingerprints of the units in `results[..results_known]`.
    let mut known = FxHashSet::default();
    let mut results_known = 0;
    for member in &input.linked {
        for measured in results[results_known..].iter_mut().flatten() {
            known.extend(std::mem::take(&mut measured.fingerprints));
        }
        results_known = results.len();
        results.push(measure_one(member, &|unit| known.contains(&fingerprint(unit))));
    }
    results
}
