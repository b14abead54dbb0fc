//! Mistakes that clap cannot explain, since any first word might be a file.

use std::path::PathBuf;

use clap::CommandFactory;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use super::Cli;
use crate::error::{Error, Result};

/// Names the command that has an unknown flag, in place of the tip to pass it as a value.
pub fn with_owner_of_flag(mut error: clap::Error, cli: &clap::Command) -> clap::Error {
    if error.kind() != ErrorKind::UnknownArgument {
        return error;
    }
    let Some(ContextValue::String(flag)) = error.get(ContextKind::InvalidArg) else { return error };
    let Some(name) = flag.strip_prefix("--") else { return error };
    let has_flag = |command: &&clap::Command| command.get_arguments().any(|it| it.get_long() == Some(name));
    let owners: Vec<_> = cli
        .get_subcommands()
        .filter(|it| !it.is_hide_set())
        .filter(has_flag)
        .map(|it| format!("`dbgstats {}`", it.get_name()))
        .collect();
    if !owners.is_empty() {
        let tip = format!("{flag} is an option of {}", owners.join(" and "));
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}

/// Refuses a first input that is no file, and whose name is close to that of a command.
pub fn refuse_misspelt_command(inputs: &[PathBuf]) -> Result<()> {
    let missing_file = inputs.first().filter(|path| !path.exists());
    let Some(word) = missing_file.and_then(|path| path.to_str()) else { return Ok(()) };
    let is_close = |name: &&str| strsim::damerau_levenshtein(word, name) <= name.len() / 3;
    match Cli::command().get_subcommands().map(clap::Command::get_name).find(is_close) {
        Some(name) => {
            Err(Error::in_file(word, format_args!("no such file or command; did you mean `dbgstats {name}`?")))
        }
        None => Ok(()),
    }
}
