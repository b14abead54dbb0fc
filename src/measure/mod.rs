//! From DWARF to counts, by the rules in `docs/metrics.md`.

pub mod coverage;
pub mod frame_rows;
mod functions;
mod image;
pub mod line_table;
mod marks;
pub mod plan;
mod provenance;
pub mod recorder;
mod repeats;
mod trim;
mod wholeness;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

pub use self::image::measure_only;
use self::image::{MeasuredImage, fingerprint};
use crate::dwarf::Unit;
use crate::error::{Error, Result};
use crate::input::{Image, Input, Member, Search};
use crate::model::{Build, Detail, Gap, GapKind, Measure};

/// What to measure, and how much of it to keep.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    pub detail: Detail,
    pub measure: Measure,
    /// Whether to keep the audit's findings and ledgers. They lie in functions, so `detail` must keep those.
    pub keeps_findings: bool,
    /// Whether to keep, with lines, which copies lack each variable. It takes memory, and only listings show it.
    pub keeps_lacks: bool,
}

impl Request {
    fn is_audited(self) -> bool {
        self.keeps_findings || self.measure != Measure::Located
    }
}

impl From<Detail> for Request {
    fn from(detail: Detail) -> Self {
        Self { detail, measure: Measure::Located, keeps_findings: false, keeps_lacks: false }
    }
}

/// Measures all that can be read. What cannot is in the build's gaps, unless that is everything.
pub fn measure(input: &Input, search: &Search, request: impl Into<Request>) -> Result<Build> {
    let request = request.into();
    let one = |member: &Member, is_supplied: &dyn Fn(&Unit<'_>) -> bool| -> Result<MeasuredImage> {
        let image = Image::load(member, search)?;
        if input.is_single && !image.has_dwarf() {
            return Err(image.why_no_dwarf());
        }
        let mut measured = image::measure(&image, request, is_supplied)?;
        if !image.has_dwarf() && image.code.size > 0 {
            measured.build.objects_without_debug_info.push(member.name.clone());
        }
        Ok(measured)
    };
    let mut results: Vec<_> = input.objects.par_iter().map(|member| one(member, &|_| false)).collect();
    // A debug map lists only what was linked, so nothing in it is a repeat.
    if input.mapped_program.is_none() {
        let repeats = repeats::repeated_units(&input.objects, &results, search);
        let repeating = results.par_iter_mut().zip(&input.objects).zip(repeats).filter(|(_, units)| !units.is_empty());
        repeating.for_each(|((result, member), units)| *result = one(member, &|unit| units.contains(&unit.id)));
    }
    let mut known = FxHashSet::default();
    let mut learned = 0;
    for member in &input.linked {
        known.extend(results[learned..].iter_mut().flatten().flat_map(|it| std::mem::take(&mut it.fingerprints)));
        learned = results.len();
        results.push(one(member, &|unit| known.contains(&fingerprint(unit))));
    }

    let results = input.missing.iter().cloned().map(Err).chain(results);
    let unreadable = |error| Build { gaps: vec![Gap::new(GapKind::Object, &error)], ..Build::default() };
    let program = input.mapped_program.as_ref();
    let unlisted = program
        .filter(|_| request.detail == Detail::Lines)
        .map(|program| Build { undescribed_symbols: program.unlisted_symbols.clone(), ..Build::default() });
    let parts = results.map(|result| result.map_or_else(unreadable, |it| it.build)).chain(unlisted);
    let mut build = Build::merge(input.name.clone(), parts);
    if let Some((provenance, program)) = build.provenance.as_mut().zip(program) {
        // A debug map has sizes only for the functions that it lists.
        provenance.lacks_symbols |= !program.unlisted_symbols.is_empty();
    }
    build.code_bytes = program.map_or(build.code_bytes, |program| program.code_bytes);
    match build.gaps.first() {
        _ if !build.units.is_empty() => Ok(build),
        Some(gap) => Err(Error::new(&gap.message)),
        None => Err(Error::in_file(&input.name, "has no debug info (stripped, or built without -g); build with -g")),
    }
}
