//! From DWARF to counts, by the rules in `docs/metrics.md`.

pub mod coverage;
pub mod frame_rows;
mod functions;
mod image;
pub mod line_table;
pub mod plan;
pub mod recorder;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

pub use self::image::measure_only;
use self::image::{Fingerprint, MeasuredImage};
use crate::error::{Error, Result};
use crate::input::{Image, Input, Member, Search};
use crate::model::{Build, Detail, Gap, GapKind};

/// Measures all that can be read. What cannot is in the build's gaps, unless that is everything.
pub fn measure(input: &Input, search: &Search, detail: Detail) -> Result<Build> {
    let one = |member: &Member, known: &FxHashSet<Fingerprint>| -> Result<MeasuredImage> {
        let image = Image::load(member, search)?;
        if input.is_single && !image.has_dwarf() {
            return Err(image.why_no_dwarf());
        }
        let mut measured = image::measure(&image, detail, known)?;
        if !image.has_dwarf() && image.code.size > 0 {
            measured.build.objects_without_debug_info.push(member.name.clone());
        }
        Ok(measured)
    };
    let mut known = FxHashSet::default();
    let mut results: Vec<_> = input.objects.par_iter().map(|member| one(member, &known)).collect();
    let mut learned = 0;
    for member in &input.linked {
        known.extend(results[learned..].iter_mut().flatten().flat_map(|it| std::mem::take(&mut it.fingerprints)));
        learned = results.len();
        results.push(one(member, &known));
    }

    let results = input.missing.iter().cloned().map(Err).chain(results);
    let unreadable = |error| Build { gaps: vec![Gap::new(GapKind::Object, &error)], ..Build::default() };
    let build = Build::merge(input.name.clone(), results.map(|result| result.map_or_else(unreadable, |it| it.build)));
    match build.gaps.first() {
        _ if !build.units.is_empty() => Ok(build),
        Some(gap) => Err(Error::new(&gap.message)),
        None => Err(Error::in_file(&input.name, "has no debug info (stripped, or built without -g); build with -g")),
    }
}
