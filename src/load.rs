//! From a path to a build, whether the path holds code or a snapshot.

use std::path::Path;

use crate::error::{Error, InFile, Result};
use crate::input::{Bytes, Image, Input, Search};
use crate::measure::{Request, measure};
use crate::model::paths::PathMap;
use crate::model::{Build, CopyDetail, Detail, Gap, GapKind, Measure, snapshot};

#[derive(Clone, Debug, Default)]
pub struct Loader {
    pub search: Search,
    pub allow_incomplete: bool,
    pub path_maps: Vec<PathMap>,
    /// None takes a snapshot as it is, and measures code by its locations.
    pub measure: Option<Measure>,
    /// For `dbgstats audit`.
    pub keeps_findings: bool,
    pub copies: CopyDetail,
    /// For the short form of the summary. See [`Request::prefers_functions`].
    pub prefers_functions: bool,
}

impl Loader {
    pub fn load(&self, path: &Path, detail: Detail) -> Result<Build> {
        let request = Request {
            measure: self.measure.unwrap_or_default(),
            keeps_findings: self.keeps_findings,
            copies: self.copies,
            prefers_functions: self.prefers_functions,
            ..detail.into()
        };
        let mut build = match self.snapshot(path)? {
            Some(build) => Build { is_from_snapshot: true, ..build },
            None => measure(&Input::open(path, &self.search)?, &self.search, request)?,
        };
        build.name = path.display().to_string();
        self.check(&build.name, &build.gaps)?;
        build.map_paths(&self.path_maps);
        Ok(build)
    }

    /// The snapshot at `path`, if it is one, and holds what was asked for.
    pub fn snapshot(&self, path: &Path) -> Result<Option<Build>> {
        let Some(build) = read_snapshot(path)? else { return Ok(None) };
        match self.measure {
            _ if self.keeps_findings => {
                Err(Error::in_file(path, "is a snapshot, which has no code to audit; give the program"))
            }
            Some(wanted) if wanted != build.measure => {
                let (held, wanted) = (build.measure.name(), wanted.name());
                let remedy = format_args!("use --measure {held}, or take the snapshot again with --measure {wanted}");
                Err(Error::in_file(path, format_args!("is a snapshot of {held} bytes, not {wanted} ones; {remedy}")))
            }
            _ => Ok(Some(build)),
        }
    }

    /// Every object with debug info that the path stands for, and those that cannot be read.
    pub fn images(&self, path: &Path) -> Result<(Vec<Image>, Vec<Gap>)> {
        let input = Input::open(path, &self.search)?;
        let (mut images, mut failures) = (Vec::new(), input.missing);
        for member in input.objects.iter().chain(&input.linked) {
            match Image::load(member, &self.search) {
                Ok(image) if image.has_dwarf() => images.push(image),
                Ok(image) if input.is_single => failures.push(image.why_no_dwarf()),
                Ok(_) => {}
                Err(error) => failures.push(error),
            }
        }
        if images.is_empty() {
            let first = failures.into_iter().next();
            return Err(first.unwrap_or_else(|| Error::in_file(path, "has no debug info; build with -g")));
        }
        Ok((images, failures.iter().map(|error| Gap::new(GapKind::Object, error)).collect()))
    }

    /// Refuses an input with gaps, unless the user allows them.
    pub fn check(&self, name: &str, gaps: &[Gap]) -> Result<()> {
        if self.allow_incomplete {
            return Ok(());
        }
        let Some((first, rest)) = gaps.split_first() else { return Ok(()) };
        let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
        let source = if first.message.starts_with(name) { String::new() } else { format!("{name}: ") };
        Err(Error::new(format_args!("{source}{}{more}; --allow-incomplete measures the rest", first.message)))
    }
}

/// Refuses builds whose figures would not compare or add up.
pub fn check_one_measure<'b>(builds: impl IntoIterator<Item = &'b Build>) -> Result<()> {
    let mut builds = builds.into_iter();
    let Some(first) = builds.next() else { return Ok(()) };
    let Some(other) = builds.find(|build| build.measure != first.measure) else { return Ok(()) };
    // The build whose measure is not the default must be a snapshot, since `--measure` would have applied to both.
    let (stored, other) = if first.measure == Measure::Located { (other, first) } else { (first, other) };
    let (measure, other_measure, other) = (stored.measure.name(), other.measure.name(), &other.name);
    let remedy = format_args!("add --measure {measure}, and take any other snapshot again with it");
    Err(Error::in_file(&stored.name, format_args!("counts {measure} bytes and {other} {other_measure} ones; {remedy}")))
}

/// The snapshot at `path`, if it is one or is named like one.
pub fn read_snapshot(path: &Path) -> Result<Option<Build>> {
    if path.is_dir() {
        return Ok(None);
    }
    let bytes = Bytes::open(path)?;
    if !snapshot::is_snapshot(&bytes) && !snapshot::is_named_like_one(path) {
        return Ok(None);
    }
    crate::timing::phase("read the snapshot", || snapshot::read(&bytes)).in_file(path).map(Some)
}
