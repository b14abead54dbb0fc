//! `dbgstats completions` and `dbgstats man`, both made from the definition of the command line.

use std::path::PathBuf;

use clap::CommandFactory;

use super::{Cli, Outcome, files};
use crate::error::{InFile, Result};

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats completions bash > ~/.local/share/bash-completion/completions/dbgstats
  dbgstats completions fish > ~/.config/fish/completions/dbgstats.fish")]
pub struct CompletionsArgs {
    shell: clap_complete::Shell,
}

impl CompletionsArgs {
    pub fn run(&self) -> Result<Outcome> {
        // Buffered, because the generator panics if its pipe closes.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "dbgstats", &mut script);
        files::print(|out| out.write_all(&script)).map(|()| Outcome::Passed)
    }
}

#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  dbgstats man | man -l -                       Read the main page
  dbgstats man --dir ~/.local/share/man/man1    Install a page for each command")]
pub struct ManArgs {
    /// Write a page for each command into this folder
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

impl ManArgs {
    pub fn run(&self) -> Result<Outcome> {
        match &self.dir {
            Some(dir) => std::fs::create_dir_all(dir)
                .and_then(|()| clap_mangen::generate_to(Cli::command(), dir))
                .in_file(dir)?,
            None => files::print(|out| clap_mangen::Man::new(Cli::command()).render(out))?,
        }
        Ok(Outcome::Passed)
    }
}
