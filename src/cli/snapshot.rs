//! `dbgstats snapshot`

use std::path::PathBuf;

use super::options::InputArgs;
use super::{Outcome, files, loading};
use crate::error::{Error, Result};
use crate::model::{Build, Detail, snapshot};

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
    input: InputArgs,
}

impl Args {
    pub fn run(&self) -> Result<Outcome> {
        let loader = self.input.loader(&self.input.config()?)?;
        // Merging into an existing snapshot loses nothing, but replacing a program would.
        if !self.output.is_file() || !crate::input::Bytes::open(&self.output).is_ok_and(|it| snapshot::is_snapshot(&it))
        {
            files::refuse_overwrite(&self.output, &self.inputs)?;
        }
        let mut parts: Vec<Build> = Vec::new();
        for path in &self.inputs {
            let part = loading::load(&loader, path, Detail::Lines)?;
            if let Some(same) = parts.iter().find(|earlier| {
                earlier.functions == part.functions
                    && earlier.line_table == part.line_table
                    && earlier.globals == part.globals
            }) {
                return Err(Error::in_file(
                    path,
                    format_args!("is the same build as {}, and would count twice", same.name),
                ));
            }
            parts.push(part);
        }
        // The same shards give the same file in whatever order a glob lists them.
        parts.sort_by_cached_key(|part| {
            part.units.iter().map(|unit| (unit.path.clone(), unit.object.clone())).collect::<Vec<_>>()
        });
        let build = if parts.len() == 1 { parts.remove(0) } else { Build::merge(String::new(), parts) };
        files::save(&self.output, |out| snapshot::write(&build, out))?;
        std::mem::forget(build);
        Ok(Outcome::Passed)
    }
}
