//! `dbgstats completions` and `dbgstats man`, both made from the definition of the command line.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::CommandFactory;
use clap_mangen::Man;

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
        let mut cli = Cli::command().disable_help_subcommand(true);
        cli.build();
        let Some(dir) = &self.dir else {
            return files::print(|out| write_page(&Man::new(cli), out)).map(|()| Outcome::Passed);
        };
        std::fs::create_dir_all(dir).in_file(dir)?;
        for page in cli.get_subcommands().filter(|it| !it.is_hide_set()).chain([&cli]).cloned().map(Man::new) {
            files::save(&dir.join(page.get_filename()), |out| write_page(&page, out))?;
        }
        Ok(Outcome::Passed)
    }
}

/// clap files the examples under a heading of its own choosing.
fn write_page(page: &Man, out: &mut dyn Write) -> io::Result<()> {
    let mut roff = Vec::new();
    page.render(&mut roff)?;
    out.write_all(String::from_utf8_lossy(&roff).replace(".SH EXTRA\nExamples:", ".SH EXAMPLES").as_bytes())
}
