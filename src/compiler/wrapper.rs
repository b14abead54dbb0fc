//! This program as Cargo's `RUSTC_WRAPPER`, which runs rustc and writes down what it was asked to run.
//!
//! A crate is *selected* if it belongs to a package that the user's Cargo command asks for, and is not a build script.
//! The wrapper writes a *note* of the rustc command for each such crate, which `cargo.rs` reads.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use serde::{Deserialize, Serialize};

use super::arguments::take_option;

/// The environment variable that names the folder for the wrapper's notes. The folder is new in each run, and the
/// selected crates are made to depend on this variable, so Cargo always compiles them again.
pub const NOTES: &str = "DBGSTATS_CARGO_NOTES";
/// The environment variable that holds a hash of the user's command. A crate that is not selected is made to depend on
/// it. A later command may select that crate, and Cargo then has to compile it again, so that the wrapper sees its
/// rustc command.
pub const SELECTION: &str = "DBGSTATS_CARGO_COMMAND";

/// The wrapper's note of one run of rustc.
#[derive(Serialize, Deserialize)]
pub struct Invocation {
    pub words: Vec<String>,
    pub folder: PathBuf,
    pub environment: BTreeMap<String, String>,
}

/// Runs rustc and returns its exit code, if this process was started by `commands_of` through Cargo.
pub fn run_as_rustc_wrapper() -> Option<ExitCode> {
    let notes = PathBuf::from(std::env::var_os(NOTES)?);
    Some(wrap(&notes).unwrap_or_else(|cause| {
        eprintln!("error: dbgstats, as Cargo's rustc wrapper: {cause}");
        ExitCode::FAILURE
    }))
}

fn wrap(notes: &Path) -> std::io::Result<ExitCode> {
    let mut given = std::env::args_os().skip(1);
    let status = Command::new(given.next().unwrap_or_default()).args(given).status()?;
    // Cargo and build scripts also ask rustc questions, which compile no crate of the build.
    if status.success()
        && let Ok(name) = std::env::var("CARGO_CRATE_NAME")
    {
        let words: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
        let is_selected = std::env::var_os("CARGO_PRIMARY_PACKAGE").is_some() && !name.starts_with("build_script_");
        depend_on(if is_selected { NOTES } else { SELECTION }, &name, &words)?;
        if is_selected && words.iter().any(|word| word.starts_with("--emit")) {
            let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
                name.into_string().ok().zip(value.into_string().ok())
            };
            let environment = std::env::vars_os().filter_map(text).collect();
            let note = Invocation { words, folder: std::env::current_dir()?, environment };
            std::fs::write(notes.join(std::process::id().to_string()), serde_json::to_vec(&note)?)?;
        }
    }
    Ok(ExitCode::from(status.code().map_or(1, |code| code as u8)))
}

/// Adds to rustc's dependency file the line that `env!` would, so that Cargo compiles again when the value changes.
fn depend_on(variable: &str, crate_name: &str, words: &[String]) -> std::io::Result<()> {
    let Some(folder) = take_option(&mut words.to_vec(), "--out-dir") else { return Ok(()) };
    let suffix = words.iter().find_map(|word| word.strip_prefix("extra-filename=")).unwrap_or_default();
    let path = Path::new(&folder).join(format!("{crate_name}{suffix}.d"));
    let value = std::env::var(variable).unwrap_or_default().replace('\\', "\\\\");
    if !path.is_file() {
        return Ok(());
    }
    writeln!(std::fs::OpenOptions::new().append(true).open(path)?, "# env-dep:{variable}={value}")
}
