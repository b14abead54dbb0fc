//! `dbgstats snapshot`

use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::options::{InputArgs, MeasureArgs};
use super::{Outcome, files, loading};
use crate::error::{Error, Result};
use crate::model::{Build, CompileUnit, Detail, snapshot};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats snapshot app -o base.dbgstats             Keep a baseline for `dbgstats diff`
  dbgstats snapshot a.dbgstats b.dbgstats -o all.dbgstats   Merge the shards of a CI matrix")]
pub struct Args {
    /// Builds or snapshots. Several are merged into one
    #[arg(value_name = "FILE", required = true)]
    inputs: Vec<PathBuf>,

    /// The snapshot to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    #[command(flatten)]
    measure: MeasureArgs,
    #[command(flatten)]
    input: InputArgs,
}

impl Args {
    pub fn run(&self) -> Result<Outcome> {
        let config = self.input.config()?;
        let loader = self.measure.applied_to(self.input.loader(&config)?, &config);
        // Merging into an existing snapshot loses nothing, but replacing a program would.
        let is_snapshot = crate::input::Bytes::open(&self.output).is_ok_and(|bytes| snapshot::is_snapshot(&bytes));
        if !is_snapshot {
            files::refuse_overwrite(&self.output, &self.inputs)?;
        }
        files::check_folder(&self.output)?;
        let load = |path: &PathBuf| loading::load(&loader, path, Detail::Lines);
        let mut parts = self.inputs.iter().map(load).collect::<Result<Vec<Build>>>()?;
        crate::load::check_one_measure(&parts)?;
        let shards: Vec<Shard<'_>> = parts.iter().map(Shard::of).collect();
        for (index, shard) in shards.iter().enumerate() {
            for earlier in &shards[..index] {
                check_overlap(earlier, shard)?;
            }
        }
        // The same shards give the same file in whatever order a glob lists them.
        parts.sort_by_cached_key(|part| {
            part.units.iter().map(|unit| (unit.path.clone(), unit.object.clone())).collect::<Vec<_>>()
        });
        let mut build = if parts.len() == 1 { parts.remove(0) } else { Build::merge(String::new(), parts) };
        crate::timing::phase("write the snapshot", || {
            files::save(&self.output, |out| snapshot::write(&mut build, out))
        })?;
        // Freeing millions of records one by one would only delay the exit.
        std::mem::forget(build);
        Ok(Outcome::Passed)
    }
}

/// One of the builds that are merged.
struct Shard<'b> {
    build: &'b Build,
    /// Its units by object and source path.
    by_name: FxHashMap<(&'b String, &'b String), Vec<&'b CompileUnit>>,
}

impl<'b> Shard<'b> {
    fn of(build: &'b Build) -> Self {
        let mut by_name: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for unit in &build.units {
            by_name.entry((&unit.object, &unit.path)).or_default().push(unit);
        }
        Self { build, by_name }
    }
}

/// Merging adds figures up. So this refuses a build that is given twice, or that is also part of an earlier merge.
fn check_overlap<'b>(a: &Shard<'b>, b: &Shard<'b>) -> Result<()> {
    let (smaller, larger) = if a.build.units.len() < b.build.units.len() { (a, b) } else { (b, a) };
    let (part, whole) = (smaller.build, larger.build);
    let namesakes_of = |unit: &'b CompileUnit| larger.by_name.get(&(&unit.object, &unit.path));
    let is_in_whole = |unit: &'b CompileUnit| namesakes_of(unit).is_some_and(|namesakes| namesakes.contains(&unit));
    let is_part = part.units.len() < whole.units.len() && part.units.iter().all(is_in_whole);
    let is_same =
        part.functions == whole.functions && part.line_table == whole.line_table && part.globals == whole.globals;
    if is_same || is_part {
        let relation = if is_same { "the same build as" } else { "already part of" };
        return Err(Error::in_file(&part.name, format_args!("is {relation} {}, and would count twice", whole.name)));
    }
    if part.units.iter().all(|unit| namesakes_of(unit).is_some()) {
        files::warn(format_args!(
            "{}: {} holds another build of the same objects, and both count",
            part.name, whole.name
        ));
    }
    Ok(())
}
