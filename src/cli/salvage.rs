//! `dbgstats salvage`

use std::path::{Path, PathBuf};

use super::output::OutputArgs;
use super::{Outcome, files};
use crate::error::{Error, InFile, Result};
use crate::ir::Source;
use crate::sim::policy::Policy;
use crate::sim::{in_parallel, salvage_file};
use crate::view::sim::{Catalogue, SalvageReport};

/// Delete dead instructions from LLVM IR, and salvage their debug records under a policy
///
/// `-o` writes the rewritten IR when it names a .ll file, or a folder: one that exists, or a name that
/// ends in a slash. Any other name gets a copy of the report.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  clang -g -O2 -S -emit-llvm main.c
  dbgstats salvage main.ll --check                     find the values that a debugger shows wrong
  dbgstats salvage main.ll --policy exact -o fixed.ll  rewrite them so that they are right
  dbgstats salvage *.ll --policy llvm-22,-xor          count the records that need one rule
  dbgstats salvage --list                              see what a policy can name")]
pub struct Args {
    /// Textual LLVM IR with debug info, from clang or rustc
    #[arg(value_name = "IN.ll", required_unless_present = "list")]
    inputs: Vec<PathBuf>,

    /// A preset followed by changes, as in llvm-22,-xor,+udiv,max-operands=4
    #[arg(long, default_value = "llvm-22", allow_hyphen_values = true)]
    policy: Policy,

    /// Evaluate each salvaged record as a debugger would, and exit 1 if a value is wrong
    #[arg(long)]
    check: bool,

    /// Describe the presets, rules and settings
    #[arg(long, conflicts_with_all = ["inputs", "check"])]
    list: bool,

    #[command(flatten)]
    output: OutputArgs,
}

impl Args {
    pub fn run(mut self) -> Result<Outcome> {
        if self.list {
            self.output.resolve(&[])?.emit(&Catalogue)?;
            return Ok(Outcome::Passed);
        }
        let folders: Vec<_> = self.output.files.iter().filter(|path| is_folder(path)).cloned().collect();
        let destinations = self.take_ir_destinations()?;
        let output = self.output.resolve(&self.inputs)?;
        let salvage =
            |path: &PathBuf| salvage_file(&Source::read(path)?, &self.policy, self.check, !destinations.is_empty());
        let salvaged = in_parallel(self.inputs.iter().collect(), salvage)?;
        for folder in &folders {
            std::fs::create_dir_all(folder).in_file(folder)?;
        }
        for (input, path) in destinations {
            let text = salvaged[input].text.as_deref().unwrap_or_default();
            files::save(&path, |out| out.write_all(text.as_bytes()))?;
        }
        let report = SalvageReport::new(self.policy, salvaged, self.check);
        output.warn_if_csv(report.caveat());
        output.emit(&report)?;
        Ok(if report.found_wrong_values() { Outcome::Failed } else { Outcome::Passed })
    }

    /// Takes from `-o` the paths that are for IR and not for the report. Each comes with its input's index.
    fn take_ir_destinations(&mut self) -> Result<Vec<(usize, PathBuf)>> {
        let is_for_ir =
            |path: &mut PathBuf| is_folder(path) || path.extension().is_some_and(|end| end.eq_ignore_ascii_case("ll"));
        let mut destinations: Vec<(usize, PathBuf)> = Vec::new();
        for named in self.output.files.extract_if(.., is_for_ir) {
            if !is_folder(&named) && self.inputs.len() > 1 {
                return Err(Error::in_file(
                    named,
                    "cannot hold several modules; name a folder such as out/, or join them with llvm-link",
                ));
            }
            for (index, input) in self.inputs.iter().enumerate() {
                let path =
                    if is_folder(&named) { named.join(input.file_name().unwrap_or_default()) } else { named.clone() };
                files::refuse_overwrite(&path, &self.inputs)?;
                if destinations.iter().any(|(other_input, other_path)| *other_input != index && *other_path == path) {
                    return Err(Error::in_file(path, "would be written for two inputs that have the same name"));
                }
                destinations.push((index, path));
            }
        }
        Ok(destinations)
    }
}

fn is_folder(path: &Path) -> bool {
    path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator)
}
