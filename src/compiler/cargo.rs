//! Learning from Cargo the rustc commands of a package, with the environment that it sets for them.
//!
//! Cargo runs the user's command with this program as its `RUSTC_WRAPPER`, which writes down what it is asked to run.
//! The build goes to the subfolder `dbgstats` of the target folder, and is kept: the commands that a report prints need
//! the dependencies and `OUT_DIR` there, and the next run need not build them again.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::arguments::take_option;
use super::command::CompileCommand;
use super::launch::Launch;
use super::scratch::ScratchFolder;
use super::wrapper::{Invocation, NOTES, SELECTION};
use crate::error::{Error, InFile, Result};

/// Environment variables that matter only while Cargo runs, and are left out of the commands that we repeat.
const ONLY_FOR_CARGO: [&str; 7] = [
    NOTES,
    SELECTION,
    "CARGO_MAKEFLAGS",
    "CARGO_TARGET_DIR",
    "CARGO_BUILD_BUILD_DIR",
    "RUSTC_WRAPPER",
    "RUSTC_WORKSPACE_WRAPPER",
];

/// The compiles that a command line stands for: one for each source file, or under Cargo one for each crate that it
/// selects.
pub fn commands_of(scratch: &ScratchFolder, words: Vec<String>) -> Result<Vec<CompileCommand>> {
    let (launch, arguments) = Launch::parse(words, None)?;
    if Path::new(&launch.program).file_stem().is_some_and(|name| name == "cargo") {
        return ask_cargo(scratch, &launch, arguments);
    }
    Ok(CompileCommand::launched(launch, arguments)?.for_each_source())
}

/// The folder in which Cargo would build. Removes `--target-dir` from the arguments, since we set a folder of our own.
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
    if let Some(path) = take_option(&mut arguments.clone(), "--manifest-path") {
        cargo.arg(format!("--manifest-path={path}"));
    }
    let output = cargo.output().map_err(|cause| super::identity::cannot_run(&cargo, cause))?;
    let failure = |_| Error::in_file(&launch.program, String::from_utf8_lossy(&output.stderr).trim());
    Ok(serde_json::from_slice::<Metadata>(&output.stdout).map_err(failure)?.target_directory)
}

fn ask_cargo(scratch: &ScratchFolder, launch: &Launch, mut arguments: Vec<String>) -> Result<Vec<CompileCommand>> {
    let mut cargos_own = arguments.iter().take_while(|&word| word != "--");
    if !cargos_own.any(|word| matches!(&**word, "build" | "b" | "rustc")) {
        return Err(Error::new("give `cargo build` or `cargo rustc`, with -p NAME in a workspace"));
    }
    let target = target_folder(launch, &mut arguments)?.join("dbgstats");
    let (wrapper, notes) = (std::env::current_exe().map_err(Error::new)?, scratch.subfolder()?);
    scratch.announce("Building with Cargo");
    let mut cargo = launch.command();
    cargo.args(&arguments).env("CARGO_TARGET_DIR", &target).env("CARGO_TERM_QUIET", "true");
    // With `build.build-dir` set, the crates would otherwise be built among the user's own.
    cargo.env("CARGO_BUILD_BUILD_DIR", &target);
    cargo.env("RUSTC_WRAPPER", wrapper).env("RUSTC_WORKSPACE_WRAPPER", "").env(NOTES, notes.path());
    let selection = format!("{:?}{arguments:?}", std::env::current_dir());
    cargo.env(SELECTION, crc32fast::hash(selection.as_bytes()).to_string());
    scratch.run_unconfined(cargo)?.succeeded()?;

    let read = |entry: std::io::Result<std::fs::DirEntry>| -> std::io::Result<Invocation> {
        Ok(serde_json::from_slice(&std::fs::read(entry?.path())?)?)
    };
    let mut found: Vec<Invocation> = notes.path().read_dir().and_then(|all| all.map(read).collect()).in_file(&notes)?;
    if found.is_empty() {
        return Err(Error::new("Cargo compiled no crate of the packages that the command selects"));
    }
    // Libraries come first, since most code is there.
    found.sort_by_key(|note| (note.environment.contains_key("CARGO_BIN_NAME"), note.words.clone()));
    found.into_iter().map(Invocation::into_command).collect()
}

impl Invocation {
    fn into_command(mut self) -> Result<CompileCommand> {
        let has_variables =
            |word: &String| word == "-g" || word.ends_with("debuginfo=2") || word.ends_with("debuginfo=full");
        let lacks_debug_info = !self.words.iter().any(has_variables);
        if lacks_debug_info {
            self.words.push("-Cdebuginfo=2".to_owned());
        }
        let (mut launch, arguments) = Launch::parse(self.words, Some(self.folder))?;
        // The wrapper has noted its whole environment. Only what Cargo has added to ours needs to be set again.
        for (name, value) in self.environment {
            let is_inherited = std::env::var(&name).as_ref() == Ok(&value);
            let is_transient = ONLY_FOR_CARGO.contains(&&*name) || matches!(&*name, "TMPDIR" | "_");
            if !is_inherited && !is_transient {
                launch.environment.insert(name, Some(value));
            }
        }
        for (name, _) in super::scratch::ENVIRONMENT {
            launch.environment.remove(name);
        }
        let mut command = CompileCommand::launched(launch, arguments)?;
        if lacks_debug_info {
            command
                .warnings
                .push("the Cargo profile describes no variables; compiling as if it had `debug = 2`".into());
        }
        Ok(command)
    }
}
