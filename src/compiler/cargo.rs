//! Learning from Cargo the rustc commands of a package, with the environment that it sets for them.
//!
//! Cargo runs the user's command with this program as its `RUSTC_WRAPPER`, which writes down what it is asked to
//! run. The build goes to `dbgstats` in the target folder, and stays: the commands that a report prints need the
//! dependencies and `OUT_DIR` there, and the next run need not build them again.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use serde::{Deserialize, Serialize};

use super::command::CompileCommand;
use super::launch::Launch;
use super::workshop::Workshop;
use crate::error::{Error, InFile, Result};

/// The folder for the wrapper's notes, which is new in each run. A crate that depends on it is never fresh.
const NOTES: &str = "DBGSTATS_CARGO_NOTES";
/// The user's command. Every other crate depends on this, since another command may select it.
const SELECTION: &str = "DBGSTATS_CARGO_COMMAND";
/// What only the run under Cargo has use for.
const PASSING: [&str; 6] =
    [NOTES, SELECTION, "CARGO_MAKEFLAGS", "CARGO_TARGET_DIR", "RUSTC_WRAPPER", "RUSTC_WORKSPACE_WRAPPER"];

#[derive(Serialize, Deserialize)]
struct Note {
    words: Vec<String>,
    folder: PathBuf,
    environment: BTreeMap<String, String>,
}

/// The compiles that a command line stands for: itself, or under Cargo one for each crate that it selects.
pub fn commands_of(workshop: &Workshop, words: Vec<String>) -> Result<Vec<CompileCommand>> {
    let (launch, arguments) = Launch::parse(words, None)?;
    if Path::new(&launch.program).file_stem().is_some_and(|name| name == "cargo") {
        return ask_cargo(workshop, &launch, arguments);
    }
    Ok(vec![CompileCommand::launched(launch, arguments)?])
}

/// Removes `NAME VALUE` or `NAME=VALUE` from before any `--`.
fn take_option(arguments: &mut Vec<String>, name: &str) -> Option<String> {
    let mut own = arguments.iter().take_while(|&word| word != "--");
    let position = own.position(|word| word.split('=').next() == Some(name))?;
    let joined = arguments.remove(position).split_once('=').map(|it| it.1.to_owned());
    joined.or_else(|| (position < arguments.len()).then(|| arguments.remove(position)))
}

fn target_folder(launch: &Launch, arguments: &mut Vec<String>) -> Result<PathBuf> {
    if let Some(folder) = take_option(arguments, "--target-dir") {
        return Ok(folder.into());
    }
    #[derive(Deserialize)]
    struct Metadata {
        target_directory: PathBuf,
    }
    let mut cargo = launch.command();
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    cargo.args(take_option(&mut arguments.clone(), "--manifest-path").map(|path| format!("--manifest-path={path}")));
    let output = cargo.output().map_err(|cause| super::identity::cannot_run(&cargo, cause))?;
    let failure = |_| Error::in_file(&launch.program, String::from_utf8_lossy(&output.stderr).trim());
    Ok(serde_json::from_slice::<Metadata>(&output.stdout).map_err(failure)?.target_directory)
}

fn ask_cargo(workshop: &Workshop, launch: &Launch, mut arguments: Vec<String>) -> Result<Vec<CompileCommand>> {
    if !arguments.iter().take_while(|&word| word != "--").any(|word| matches!(&**word, "build" | "b" | "rustc")) {
        return Err(Error::new("give `cargo build` or `cargo rustc`, with -p NAME in a workspace"));
    }
    let target = target_folder(launch, &mut arguments)?.join("dbgstats");
    let (wrapper, notes) = (std::env::current_exe().map_err(Error::new)?, workshop.scratch_folder()?);
    workshop.announce("Building with Cargo");
    let mut cargo = launch.command();
    cargo.args(&arguments).env("CARGO_TARGET_DIR", target).env("CARGO_TERM_QUIET", "true");
    cargo.env("RUSTC_WRAPPER", wrapper).env("RUSTC_WORKSPACE_WRAPPER", "").env(NOTES, notes.path());
    cargo.env(SELECTION, crc32fast::hash(format!("{:?}{arguments:?}", std::env::current_dir()).as_bytes()).to_string());
    workshop.run(|_| Ok(cargo))?.succeeded()?;

    let read = |entry: std::io::Result<std::fs::DirEntry>| -> std::io::Result<Note> {
        Ok(serde_json::from_slice(&std::fs::read(entry?.path())?)?)
    };
    let mut found: Vec<Note> = notes.path().read_dir().and_then(|all| all.map(read).collect()).in_file(&notes)?;
    if found.is_empty() {
        return Err(Error::new("Cargo compiled no crate of the packages that the command selects"));
    }
    // Libraries come first, since most code is there.
    found.sort_by_key(|note| (note.environment.contains_key("CARGO_BIN_NAME"), note.words.clone()));
    found.into_iter().map(Note::into_command).collect()
}

impl Note {
    fn into_command(mut self) -> Result<CompileCommand> {
        let has_variables =
            |word: &String| word == "-g" || word.ends_with("debuginfo=2") || word.ends_with("debuginfo=full");
        let lacks_debug_info = !self.words.iter().any(has_variables);
        self.words.extend(lacks_debug_info.then(|| "-Cdebuginfo=2".to_owned()));
        let (mut launch, arguments) = Launch::parse(self.words, Some(self.folder))?;
        let is_from_cargo = |(name, value): &(String, String)| {
            !PASSING.contains(&&**name)
                && !matches!(&**name, "TMPDIR" | "_")
                && std::env::var(name).as_ref() != Ok(value)
        };
        launch.environment.extend(self.environment.into_iter().filter(is_from_cargo).map(|it| (it.0, Some(it.1))));
        launch.environment.retain(|name, _| !super::workshop::ENVIRONMENT.iter().any(|it| it.0 == name));
        let mut command = CompileCommand::launched(launch, arguments)?;
        let warning = "the Cargo profile describes no variables; compiling as if it had `debug = 2`";
        command.warnings.extend(lacks_debug_info.then(|| warning.to_owned()));
        Ok(command)
    }
}

/// Runs rustc and returns its exit code, if this process was started by [`commands_of`] through Cargo.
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
    if let (true, Ok(name)) = (status.success(), std::env::var("CARGO_CRATE_NAME")) {
        let words: Vec<String> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
        let is_selected = std::env::var_os("CARGO_PRIMARY_PACKAGE").is_some() && !name.starts_with("build_script_");
        depend_on(if is_selected { NOTES } else { SELECTION }, &name, &words)?;
        if is_selected && words.iter().any(|word| word.starts_with("--emit")) {
            let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
                name.into_string().ok().zip(value.into_string().ok())
            };
            let environment = std::env::vars_os().filter_map(text).collect();
            let note = Note { words, folder: std::env::current_dir()?, environment };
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
    match path.is_file() {
        true => writeln!(std::fs::OpenOptions::new().append(true).open(path)?, "# env-dep:{variable}={value}"),
        false => Ok(()),
    }
}
