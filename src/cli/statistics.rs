//! `dbgstats --statistics FILE...`

use std::path::PathBuf;

use clap::Args;
use rayon::prelude::*;

use super::{Outcome, analyze, files};
use crate::compat;
use crate::error::Result;

/// The options of the ordinary summary. None of them has any effect on `--statistics`, so they are refused with it.
pub fn other_options() -> Vec<clap::Id> {
    let command = analyze::Args::augment_args(clap::Command::new("analyze"));
    command.get_arguments().filter(|option| !option.is_positional()).map(|option| option.get_id().clone()).collect()
}

/// Like llvm-dwarfdump, prints the objects that come before the first unusable one.
pub fn run(inputs: &[PathBuf]) -> Result<Outcome> {
    let measured: Vec<_> =
        inputs.par_iter().flat_map(|path| compat::objects(path)).map(|object| compat::statistics(&object?)).collect();
    for statistics in measured {
        let statistics = statistics?;
        statistics.warnings.iter().for_each(files::warn);
        files::print(|out| writeln!(out, "{:#}", statistics.json))?;
    }
    Ok(Outcome::Passed)
}
